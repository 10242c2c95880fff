use tracing::{info, warn};
use weir_engine::Letter;
use weir_model::{Error, Result};

use crate::{console, subject::Subject};

/// List the rows and messages that were rejected, or load the rows again
#[derive(clap::Args)]
pub(crate) struct DeadLetters {
    #[command(flatten)]
    pub subject: Subject,
    /// Try them again, and list those that are left
    #[arg(long)]
    replay: bool,
    /// Give them up
    #[arg(long, conflicts_with = "replay")]
    discard: bool,
    /// Only this letter; may be repeated [default: all]
    #[arg(long = "id", value_name = "ID")]
    ids: Vec<String>,
    /// Print a JSON object for each, one to a line
    #[arg(long)]
    json: bool,
}

impl DeadLetters {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let (ends, ids) = (self.subject.load()?, Some(&self.ids[..]).filter(|it| !it.is_empty()));
        let mut letters = ends.letters(ids).await?;
        if let Some(id) = self.ids.iter().find(|id| letters.iter().all(|it| it.1.id != **id)) {
            return Err(Error::invalid(format!("there is no dead letter `{id}`"))
                .help("`weir dead-letters FILE` lists them"));
        }
        if (self.replay || self.discard) && !letters.is_empty() {
            match self.subject.serve(&ends.dispose(&letters, self.replay).await?).await? {
                0 => {
                    let before = std::mem::replace(&mut letters, ends.letters(ids).await?).len();
                    let done = before.saturating_sub(letters.len()) as u64;
                    let verb = if self.replay { "loaded" } else { "discarded" };
                    info!("{verb} {}", console::count(done, "dead letter"));
                }
                code => return Ok(code),
            }
        }
        for found @ (index, letter) in &letters {
            console::print(match self.json {
                true => serde_json::to_string(&ends.listing(found)).map_err(Error::fatal)?,
                false => {
                    console::prefix(ends.plan.branches[*index].label.as_deref()) + &describe(letter)
                }
            });
        }
        if !self.json {
            console::print(console::count(letters.len() as u64, "dead letter"));
        }
        if self.replay && letters.iter().any(|(_, letter)| letter.message().is_some()) {
            warn!(
                "a message that could not be read is not replayed: mend it, send it again, and `--discard` its letter"
            );
        }
        Ok(u8::from(self.replay && !letters.is_empty()))
    }
}

fn describe(
    letter @ Letter { id, route, position, rejected_at, key, cause, row, .. }: &Letter,
) -> String {
    const SHOWN: usize = 500;
    if let Some(message) = letter.message() {
        let value = String::from_utf8_lossy(&message.value()).replace(char::is_control, "\u{fffd}");
        return format!(
            "{id}  {}\n  at {position}, rejected {rejected_at}\n  cause: {cause}\n  message: {value:.SHOWN$}",
            route.source
        );
    }
    let row = if row.is_empty() { String::new() } else { format!("\n  row: {row:.SHOWN$}") };
    format!(
        "{id}  {} → {}  {key}\n  at {position}, rejected {rejected_at}\n  cause: {cause}{row}",
        route.source, route.target
    )
}

use serde_json::json;
use weir_engine::{Comparison, Difference, Request};
use weir_manager::findings;
use weir_manifest::Branch;
use weir_model::Result;

use crate::{console, subject::Subject};

/// Compare the target with plugins(source), and name the keys that differ
#[derive(clap::Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    pub subject: Subject,
    /// Resync the tables that differ
    #[arg(long)]
    repair: bool,
    /// Print the findings as JSON
    #[arg(long, conflicts_with = "repair")]
    json: bool,
}

impl Verify {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let (ends, plugins) = (self.subject.load()?, self.subject.plugins());
        let (mut errands, mut repaired, mut rejected) = (Vec::new(), Vec::new(), false);
        let mut tables = Vec::new();
        for (index, (branch, operator)) in ends.each().into_iter().enumerate() {
            if branch.is_unverifiable_in(&ends.plan) {
                if !self.json {
                    let whose = console::prefix(branch.label.as_deref());
                    console::print(format_args!(
                        "{whose}not compared, as its target cannot be read back"
                    ));
                }
                continue;
            }
            let verification =
                ends.verification(index, plugins.logic(&branch.logic.inward()).await?);
            let mut comparisons = verification.run().await.map_err(|it| branch.blame(it))?;
            match self.json {
                true => {
                    tables.extend(comparisons.iter().map(|it| findings::comparison(it, branch)))
                }
                false => comparisons.iter().for_each(|it| show(it, branch)),
            }
            rejected |= comparisons.iter().any(|it| it.rejected > 0);
            comparisons.retain(|it| it.different > 0);
            if !comparisons.is_empty() {
                // One that has never run has nowhere to take a request.
                if self.repair {
                    operator.standing().await.map_err(|it| branch.blame(it))?;
                }
                let sources = comparisons.iter().flat_map(|it| &it.sources);
                errands.push((operator, Request::resync(sources.map(ToString::to_string))));
            }
            repaired.extend(comparisons.into_iter().map(|it| (index, it)));
        }
        let ok = !rejected && errands.is_empty();
        if self.json {
            console::print(format_args!("{:#}", json!({ "ok": ok, "tables": tables })));
        }
        if errands.is_empty() || !self.repair {
            return Ok(u8::from(!ok));
        }
        let code = self.subject.serve(&errands).await?;
        if code != 0 {
            return Ok(code);
        }
        let mut letters = ends.letters(None).await?;
        letters.retain(|(of, letter)| {
            repaired.iter().any(|(index, it)| index == of && it.target == letter.route.target)
        });
        let left = (!letters.is_empty())
            .then(|| format!(", but for {}", console::count(letters.len() as u64, "dead letter")));
        let tables =
            console::count(repaired.iter().map(|it| it.1.sources.len() as u64).sum(), "table");
        console::print(format_args!("resynced {tables}{}", left.unwrap_or_default()));
        Ok(u8::from(rejected || !letters.is_empty()))
    }
}

fn show(comparison: &Comparison, branch: &Branch) {
    let Comparison {
        target,
        sources,
        stale,
        is_history,
        rejected,
        equal,
        in_flux,
        different,
        examples,
    } = comparison;
    let sources = Vec::from_iter(sources.iter().map(ToString::to_string)).join(", ");
    let route = format!(
        "{}{sources} → {target}{}",
        console::prefix(branch.label.as_deref()),
        if *stale { " (stale)" } else { "" }
    );
    if *is_history {
        return console::print(format_args!("{route}: not compared, as its mode is `append`"));
    }
    let others = [(in_flux, "changed meanwhile"), (rejected, "rejected by a filter")];
    let others: String = others
        .iter()
        .filter(|it| *it.0 > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    console::print(format_args!("{route}: {equal} equal, {different} different{others}"));
    for (row, difference) in examples {
        console::print(match difference {
            Difference::Missing => format!("  {row}: missing from the target"),
            Difference::Extra => format!("  {row}: only in the target"),
            Difference::Columns(names) => format!("  {row}: differs in {}", names.join(", ")),
        });
    }
}

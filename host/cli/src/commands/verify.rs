use weir_engine::{Comparison, Difference, Verification};
use weir_manifest::TablePattern;
use weir_model::Result;

use crate::{
    console,
    subject::{Parts, Subject},
};

/// Compare the target with plugins(source), and name the keys that differ
#[derive(clap::Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    pub subject: Subject,
    /// Resync the tables that differ
    #[arg(long)]
    repair: bool,
}

impl Verify {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let parts = self.subject.load()?;
        let Parts { plan, source, loader } = &parts;
        let logic = self.subject.plugins().logic(&plan.logic.inward()).await?;
        let comparisons =
            Verification { name: &plan.name, source: &**source, loader: loader.clone(), logic }
                .run()
                .await?;
        comparisons.iter().for_each(show);

        let rejected = comparisons.iter().any(|it| it.rejected > 0);
        let differing = comparisons.iter().filter(|it| it.different > 0).flat_map(|it| &it.sources);
        let tables: Vec<_> = differing.map(TablePattern::exactly).collect();
        if tables.is_empty() || !self.repair {
            return Ok(u8::from(rejected || !tables.is_empty()));
        }
        let code = self.subject.serve(&parts, &parts.operator().resync(&tables).await?).await?;
        if code != 0 {
            return Ok(code);
        }
        let was_repaired =
            |target| comparisons.iter().any(|it| it.different > 0 && it.target == target);
        let letters =
            parts.operator().letters(|it| was_repaired(it.route.target.clone())).await?.len();
        let left = (letters > 0)
            .then(|| format!(", but for {}", console::count(letters as u64, "dead letter")));
        let tables = console::count(tables.len() as u64, "table");
        console::print(format_args!("resynced {tables}{}", left.unwrap_or_default()));
        Ok(u8::from(rejected || letters > 0))
    }
}

fn show(comparison: &Comparison) {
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
    let route = format!("{sources} → {target}{}", if *stale { " (stale)" } else { "" });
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

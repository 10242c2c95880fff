use std::path::{Path, PathBuf};

use weir_engine::{Comparison, Difference, ResyncRequest, Verification};
use weir_manifest::TablePattern;
use weir_model::Result;

use super::run::Run;
use crate::{
    assemble::{self, Plugins},
    console,
};

/// Compare the target with plugins(source), and name the keys that differ
#[derive(clap::Args)]
pub(crate) struct Verify {
    /// A manifest
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// Resync the tables that differ, in place of any running pipeline
    #[arg(long)]
    repair: bool,
    /// Where to keep compiled plugins [default: .weir beside the manifest]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl Verify {
    pub(crate) async fn execute(self) -> Result<u8> {
        let Self { path, repair, state } = self;
        let plan = assemble::resumed(&weir_manifest::load(&path)?);
        let plugins = Plugins::in_state(state.as_deref(), path.parent().unwrap_or(Path::new("")));
        let (source, loader, logic) =
            (assemble::source(&plan), assemble::loader(&plan), plugins.logic(&plan).await?);
        let comparisons =
            Verification { name: &plan.name, source: &*source, loader, logic }.run().await?;
        comparisons.iter().for_each(show);

        let differing = comparisons.iter().filter(|it| it.different > 0).flat_map(|it| &it.sources);
        let tables: Vec<_> = differing.map(TablePattern::exactly).collect();
        if tables.is_empty() || !repair {
            return Ok(u8::from(!tables.is_empty()));
        }
        Run { path, once: true, state, resync: Some(ResyncRequest { tables, from_now: false }) }
            .execute()
            .await
    }
}

fn show(Comparison { target, sources, stale, equal, in_flux, different, examples }: &Comparison) {
    let sources = Vec::from_iter(sources.iter().map(ToString::to_string)).join(", ");
    let in_flux =
        if *in_flux > 0 { format!(", {in_flux} changed meanwhile") } else { String::new() };
    let stale = if *stale { " (stale)" } else { "" };
    console::print(format_args!(
        "{sources} → {target}{stale}: {equal} equal, {different} different{in_flux}"
    ));
    for (row, difference) in examples {
        console::print(match difference {
            Difference::Missing => format!("  {row}: missing from the target"),
            Difference::Extra => format!("  {row}: only in the target"),
            Difference::Columns(names) => format!("  {row}: differs in {}", names.join(", ")),
        });
    }
}

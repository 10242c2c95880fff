use std::path::PathBuf;

use weir_engine::ResyncRequest;
use weir_manifest::{SourcePlan, TablePattern};
use weir_model::{Error, Result};

use super::run::Run;

/// Read tables again and remove the rows that the source lacks, in place of any running pipeline
#[derive(clap::Args)]
pub(crate) struct Resync {
    /// A manifest
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// A source table, or a glob; may be repeated [default: all]
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<String>,
    /// Give up the checkpoint, as after a purged binlog, and go on from the log's present end
    #[arg(long, conflicts_with = "tables")]
    from_now: bool,
    /// Where to keep compiled plugins [default: .weir beside the manifest]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl Resync {
    pub(crate) async fn execute(self) -> Result<u8> {
        let Self { path, tables, from_now, state } = self;
        let source = weir_manifest::load(&path)?.source;
        if matches!(source.value, SourcePlan::File(_)) {
            return Err(Error::invalid("a file source has no tables to read again")
                .help("drop the target's tables, and give the pipeline a new `name`")
                .at(&source.place));
        }
        let tables = tables.iter().map(|text| TablePattern::parse(text)).collect::<Result<_>>()?;
        Run { path, once: true, state, resync: Some(ResyncRequest { tables, from_now }) }
            .execute()
            .await
    }
}

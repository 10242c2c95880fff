//! What a target remembers about the rows that it holds. These types are a stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Position, Scope, TransactionId};

/// Stored with every pipeline's checkpoints. Raise it when an older weir would misread them.
pub const CHECKPOINT_FORMAT: i64 = 1;

/// The way from one source table to one target table. Each has a checkpoint of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    pub source: String,
    pub target: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The transactions that the target holds whole.
    pub done: Position,
    /// Those that it holds in part, with how many of the source table's changes it has of each.
    pub partial: Vec<(TransactionId, u64)>,
    pub copy: CopyState,
    pub resync: Resync,
    /// A hash of the filters, `where` and mapping that made the newest rows.
    pub logic: String,
    /// Older rows came from other logic, or are missing.
    pub stale: bool,
    /// The pipeline no longer writes this route.
    pub retired: bool,
    /// Its source table has been dropped, and what `on_drop` asked then is done.
    pub dropped: bool,
    pub scope: Scope,
    /// A filter has written to the key, so a source row's key does not say which rows it gave.
    pub rekeyed: bool,
    /// The source's columns that the filters have read or written, once they have kept a whole row.
    /// Only for a source that cannot look rows up.
    pub used: Option<BTreeSet<String>>,
    /// How many rows a history has been given.
    pub sequence: u64,
    /// Changes have been missed or will come again, which a history is yet to say.
    pub gap: bool,
}

impl Checkpoint {
    /// Whether a log that is at this position has passed all that the target holds.
    pub fn is_within(&self, position: &Position) -> bool {
        position.covers(&self.done) && self.partial.iter().all(|(id, _)| position.contains(id))
    }
}

/// How much of the source table's snapshot the target holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopyState {
    /// Nothing has been written.
    #[default]
    Pending,
    /// Some rows have been written: at least those up to the cursor, if there is one.
    Begun(Option<Cursor>),
    Done,
}

/// A copy into a table that has rows, which ends by removing those that the source lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resync {
    #[default]
    None,
    Wanted,
    Running,
    /// Running, and wanted again after that.
    RunningAndWanted,
}

impl Resync {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running | Self::RunningAndWanted)
    }
}

/// The key of the last row copied, as only its source needs to understand it.
pub type Cursor = Vec<String>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let stored = r#"{"done":{"a":[[1,5],[7,7]]},"partial":[[{"partition":"a","number":8},120]],"copy":{"begun":["42"]},"resync":"running","logic":"9f","stale":true,"retired":false,"dropped":false,"scope":[["shard","eu"]],"rekeyed":false,"used":["flag"],"sequence":3,"gap":false}"#;
        let checkpoint: Checkpoint = serde_json::from_str(stored).unwrap();
        assert_eq!(checkpoint.done.last("a"), Some(7));
        assert_eq!(checkpoint.copy, CopyState::Begun(Some(vec!["42".into()])));
        assert_eq!(serde_json::to_string(&checkpoint).unwrap(), stored);
    }
}

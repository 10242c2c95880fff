//! What the engine needs of a target.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;

use crate::{Batch, Reshape, Reshaped, Result, Route, Rows, Schema};

#[async_trait]
pub trait Loader: Send + Sync {
    /// How many writers can usefully work at once.
    fn max_writers(&self) -> usize;

    /// Checks that the target can take these tables, and says where each goes. Changes nothing.
    async fn inspect(&self, tables: &[Arc<Schema>]) -> Result<Vec<Placement>>;

    /// Raises the pipeline's epoch and returns its checkpoints. Once this has returned, no
    /// writer of an earlier epoch can commit, so the checkpoints are final.
    async fn claim(&self, claim: &Claim) -> Result<Claimed>;

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>>;

    /// A pipeline's checkpoints as they stand, with no claim on it.
    async fn checkpoints(&self, pipeline: &str) -> Result<BTreeMap<Route, String>>;

    /// Sends a table's rows within a scope, under this schema. A missing table has none.
    async fn scan(
        &self,
        table: &Arc<Schema>,
        scope: &Scope,
        rows: mpsc::Sender<Rows>,
    ) -> Result<()>;

    /// A batch's rows as a scan would give them back, where the target replaces some values.
    fn as_stored(&self, batch: &Batch) -> Result<Rows>;
}

/// One connection's worth of writing. After an error it is dropped, which abandons whatever it
/// had not committed.
#[async_trait]
pub trait Writer: Send {
    /// Creates the table, or the columns that it lacks. Called only between commits.
    async fn prepare(&mut self, table: &Arc<Schema>) -> Result<()>;

    /// Alters a table, unless fenced off, to take effect with the next commit. A target that cannot
    /// wait for that commits `intent` first. Called only between commits.
    async fn reshape(
        &mut self,
        plan: &Reshape,
        intent: &BTreeMap<Route, String>,
    ) -> Result<Reshaped>;

    /// Creates an empty table for keys of `table`, in place of any of that name. Likewise.
    async fn reset_marks(&mut self, table: &Arc<Schema>, marks: &Schema) -> Result<()>;

    /// Leaves the target as if each change were applied in turn. An insert replaces a row of the
    /// same key, an update creates a missing row, and deleting a missing row does nothing.
    /// Accepted is not durable: nothing shows until [`Self::commit`].
    async fn write(&mut self, writes: &[Write]) -> Result<()>;

    /// Makes the writes and these checkpoints durable, all or none, unless fenced off.
    async fn commit(&mut self, checkpoints: &BTreeMap<Route, String>) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Tables of one group share a writer, which gets their changes in source order. A group is
    /// one table under all its names, or several that foreign keys tie together.
    pub group: String,
    /// As [`SourceTable::address`](crate::SourceTable::address), if a source could read the table.
    pub address: Option<String>,
    pub has_rows: bool,
}

pub struct Claim {
    pub pipeline: String,
    /// Drawn at random by each run.
    pub owner: String,
    /// This owner has held the pipeline before, and must not take it back from a newer one.
    pub renewal: bool,
}

pub struct Claimed {
    pub fence: Fence,
    pub checkpoints: BTreeMap<Route, String>,
    /// For each other pipeline, its entries whose source starts with `*` and has more to it.
    pub foreign: Vec<BTreeMap<Route, String>>,
}

/// A writer's right to commit, which the next claim takes away.
#[derive(Clone, Debug)]
pub struct Fence {
    pub pipeline: String,
    pub epoch: i64,
}

#[derive(Clone, Debug)]
pub enum Write {
    Changes(Batch),
    /// Removes a table's rows within a scope. With no scope that is all of them, which a loader
    /// refuses if it knows that another pipeline writes there.
    Clear {
        table: String,
        scope: Scope,
    },
    /// As `Clear`, but keeps the rows whose keys are in `marks`, and then discards those.
    Sweep {
        table: String,
        scope: Scope,
        marks: Arc<Schema>,
    },
}

/// Columns, with the values that mark a row of a merged table as one source table's.
pub type Scope = Vec<(String, String)>;

//! What the engine needs of a target.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;

use crate::{
    Batch, Conditions, Error, Provenance, Reshape, Reshaped, Result, Route, Rows, Schema, Sink,
    Stamp,
};

pub const DEAD_LETTERS: &str = "_weir_dead_letters";

/// What a pipeline keeps in its target: checkpoints, and notes under routes that start with `*`.
pub type Entries = BTreeMap<Route, String>;

#[async_trait]
pub trait Loader: Send + Sync {
    /// How many writers can usefully work at once.
    fn max_writers(&self) -> usize;

    /// The most bytes of rows that are worth gathering for one write. For a target that folds
    /// changes or is a round trip away, that is as many as there is memory for.
    fn max_write_bytes(&self) -> usize {
        usize::MAX
    }

    /// For each table, the columns that the target's cannot be given as it is. Changes nothing.
    async fn unwritable(&self, tables: &[Arc<Schema>]) -> Result<Vec<Unwritable>>;

    /// Checks that the target can take these tables, and says where each goes. Changes nothing.
    /// If a writer `may_widen` them, their types are left for it to check.
    async fn inspect(&self, tables: &[Arc<Schema>], may_widen: bool) -> Result<Vec<Placement>>;

    /// The columns and the key of the table with this one's name, if it exists. A column whose type
    /// says nothing, or that is as it would be made for the given one, is not typed by the target.
    async fn describe(&self, _table: &Schema) -> Result<Option<Schema>> {
        Ok(None)
    }

    /// Whether a claim may be for some partitions.
    fn can_share(&self) -> bool {
        false
    }

    /// Raises the pipeline's epoch and returns its checkpoints. Once this has returned, no
    /// writer of an earlier epoch can commit, so the checkpoints are final.
    async fn claim(&self, claim: &Claim) -> Result<Claimed>;

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>>;

    /// A pipeline's checkpoints as they stand, with no claim on it.
    async fn checkpoints(&self, pipeline: &str) -> Result<Entries>;

    /// Only for a pipeline that has been claimed at some time.
    async fn mailbox(&self, pipeline: &str) -> Result<Box<dyn Mailbox>>;

    /// Sends a table's live rows within a scope, under this schema. A missing table has none.
    async fn scan(
        &self,
        table: &Arc<Schema>,
        scope: &Scope,
        rows: mpsc::Sender<Rows>,
    ) -> Result<()>;

    /// A batch as a scan would give it back, where the target replaces values or leaves rows out.
    async fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        Ok(batch.clone())
    }

    /// Hears that a pipeline is about to run, where a command would only look.
    fn attend(&self, _conditions: &Conditions) -> Result<()> {
        Ok(())
    }

    /// Hears that the pipeline has ended, for whatever reason. Nothing may depend on it.
    async fn leave(&self) {}

    /// Whether it holds its rows in memory, and has yet to be given them all by a resync.
    fn needs_rows_again(&self) -> bool {
        false
    }

    /// For a loader that writes after it commits: waits until it has, and fails if it cannot.
    async fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Takes back what the target has only for as long as the pipeline exists.
    async fn withdraw(&self) -> Result<()> {
        Ok(())
    }
}

/// One text, empty at first, by which commands reach whichever process runs a pipeline.
#[async_trait]
pub trait Mailbox: Send {
    async fn read(&mut self) -> Result<String>;

    /// Does nothing, and returns false, unless the text is still `old`.
    async fn swap(&mut self, old: &str, new: &str) -> Result<bool>;
}

/// One connection's worth of writing. After an error other than a rejection it is dropped, which
/// abandons whatever it had not committed. The defaults suit a target that takes messages.
#[async_trait]
pub trait Writer: Send {
    /// As of when the writer was made.
    fn has_table(&self, _name: &str) -> bool {
        true
    }

    /// Creates the table, or the columns that it lacks. Called only between commits.
    async fn prepare(&mut self, _table: &Arc<Schema>) -> Result<()> {
        Ok(())
    }

    /// Gives these columns their types, where that keeps their values. It commits by itself.
    async fn widen(&mut self, _table: &Arc<Schema>, _columns: &[usize]) -> Result<()> {
        Ok(())
    }

    /// Alters a table, unless fenced off, to take effect with the next commit. A target that cannot
    /// wait for that commits `intent` first. Called only between commits.
    async fn reshape(&mut self, plan: &Reshape, _intent: &Entries) -> Result<Reshaped> {
        Ok(plan.unapplied())
    }

    /// Creates an empty table for keys of `table`, in place of any of that name. Likewise.
    async fn reset_marks(&mut self, _table: &Arc<Schema>, _marks: &Schema) -> Result<()> {
        Ok(())
    }

    /// Removes a table's rows within a scope, and the table itself if there is none. Likewise.
    async fn discard(&mut self, _table: &str, _scope: &Scope) -> Result<()> {
        Ok(())
    }

    /// For a loader that is a plugin: flushes the sink that it has, and sends later rows to this one.
    async fn switch(&mut self, _sink: Box<dyn Sink>) -> Result<()> {
        Ok(())
    }

    /// Leaves the target as if each change were applied in turn. An insert replaces a row of the
    /// same key, an update creates a missing row, and deleting a missing row does nothing. A
    /// partial new image only updates a row that exists, and leaves its absent columns alone.
    /// Accepted is not durable: nothing shows until [`Self::commit`], and a rejection may not either.
    async fn write(&mut self, writes: &[Write]) -> Result<()> {
        self.attempt(writes).await
    }

    /// As [`Self::write`], but any rejection shows at once, and undoes just these writes.
    async fn attempt(&mut self, writes: &[Write]) -> Result<()>;

    /// Undoes all since the last commit.
    async fn abandon(&mut self) -> Result<()>;

    /// Makes the writes and these checkpoints durable, all or none, unless fenced off.
    async fn commit(&mut self, checkpoints: &Entries) -> Result<()>;
}

/// Indices of a schema's columns. A table that does not exist yet has none of either kind.
#[derive(Clone, Default)]
pub struct Unwritable {
    pub missing: Vec<usize>,
    /// The target computes these itself.
    pub generated: Vec<usize>,
    /// It has no way to leave a column as it was.
    pub needs_whole_rows: bool,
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

impl Placement {
    /// For a target that takes messages. Tables that it does not keep apart keep the source's order.
    pub fn unseen(table: &Schema, is_apart: bool) -> Self {
        let group = if is_apart { table.name.to_string() } else { String::new() };
        Self { group, address: None, has_rows: false }
    }
}

pub struct Claim {
    pub pipeline: String,
    /// Drawn at random by each run.
    pub owner: String,
    /// This owner has held the pipeline before, and must not take it back from a newer one.
    pub renewal: bool,
    /// Confines the claim to these partitions, so that it fences off no one who holds only others.
    pub shares: Option<Vec<String>>,
}

pub struct Claimed {
    pub fence: Fence,
    pub checkpoints: Entries,
    /// For each other pipeline, its entries whose source starts with `*` and has more to it.
    pub foreign: Vec<Entries>,
}

/// A writer's right to commit, which the next claim takes away.
#[derive(Clone, Debug)]
pub struct Fence {
    pub pipeline: String,
    pub epoch: i64,
    /// Each partition has an epoch too.
    pub shares: Vec<(String, i64)>,
}

impl Fence {
    pub fn taken_over(pipeline: &str) -> Error {
        Error::new(crate::ErrorKind::Fenced, format!("another run of pipeline `{pipeline}` has taken over the target, so this one is fenced off"))
            .help("if they are different pipelines, give each its own `name`")
    }
}

#[derive(Clone, Debug)]
pub enum Write {
    Changes(Batch),
    Clear(Clear),
    /// Deletes each live row within the scope that has a new image's values in a unique index, but
    /// another key, unless that key is in `marks`. It is out of step with the stream, and will come again.
    Displace {
        batch: Batch,
        scope: Scope,
        marks: Option<Arc<Schema>>,
    },
}

impl Write {
    pub fn letters(&self) -> Option<&Batch> {
        match self {
            Self::Changes(batch) if batch.provenance.is_none() && batch.schema.holds_letters() => {
                Some(batch)
            }
            _ => None,
        }
    }
}

impl Schema {
    /// Whether it is the one table that every target must keep, and give back to a scan.
    pub fn holds_letters(&self) -> bool {
        *self.name.table == *DEAD_LETTERS
    }

    /// For the scan of a target that keeps no other.
    pub fn require_letters(&self) -> Result<()> {
        self.holds_letters().then_some(()).ok_or_else(|| {
            Error::invalid("messages cannot be compared with their source")
                .help("`weir verify` needs a SQL database or a service registry as its target")
        })
    }
}

/// Deletes a table's rows within a scope. With no scope that is all of them, which a loader
/// refuses if it knows that another pipeline writes there.
#[derive(Clone, Debug)]
pub struct Clear {
    pub table: Arc<Schema>,
    pub scope: Scope,
    /// Makes it a sweep: rows whose keys are in this table stay, and then the table goes.
    pub marks: Option<Arc<Schema>>,
    /// Its time is the value for [`Schema::deleted_at`].
    pub stamp: Stamp,
    pub provenance: Provenance,
}

/// Columns, with the values that mark a row of a merged table as one source table's.
pub type Scope = Vec<(String, String)>;

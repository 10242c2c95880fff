//! Writing changes to a target of any kind.

use crate::{Config, Record, Result, Table};

/// Writes changes at least once: after a crash, whatever followed the last `flush` comes again.
///
/// ```
/// use weir_sdk::{Batch, Loader, NoConfig, Result, Table};
///
/// struct Print;
///
/// impl Loader for Print {
///     type Config = NoConfig;
///
///     fn new(_: NoConfig) -> Result<Self> {
///         Ok(Self)
///     }
///
///     fn prepare(&self, batch: &Batch) -> Result<Vec<u8>> {
///         Ok(serde_json::to_vec(&Vec::from_iter(batch.changes.iter().map(|it| it.after)))?)
///     }
///
///     fn load(&mut self, table: &Table, prepared: Vec<u8>) -> Result<()> {
///         Ok(println!("{}: {}", table.name(), String::from_utf8(prepared)?))
///     }
/// }
///
/// weir_sdk::loader!(Print);
/// ```
pub trait Loader: Sized + 'static {
    /// The manifest's `config`: anything that serde can deserialise, or [`NoConfig`](crate::NoConfig).
    type Config: Config;

    fn new(config: Self::Config) -> Result<Self>;

    /// Encodes changes for `load`. Calls run in parallel, on any instance, and must write nothing.
    fn prepare(&self, batch: &Batch<'_>) -> Result<Vec<u8>>;

    /// Sends what `prepare` made. A table's calls come in source order.
    fn load(&mut self, table: &Table, prepared: Vec<u8>) -> Result<()>;

    /// Returns once all that was loaded is durable.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Changes from one source table to one target table, in source order.
#[non_exhaustive]
pub struct Batch<'a> {
    /// As `database.table`. Positions count within it.
    pub source: String,
    pub table: &'a Table,
    /// The columns and values that mark the source's rows in a merged table. A truncate removes
    /// only those.
    pub scope: Vec<(String, String)>,
    pub changes: Vec<Change<'a>>,
}

#[non_exhaustive]
pub struct Change<'a> {
    pub operation: Operation,
    /// It may have only the key.
    pub before: Option<Record<'a>>,
    pub after: Option<Record<'a>>,
    /// A snapshot's rows and replayed dead letters have none.
    pub position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
    /// A row read by a snapshot.
    Snapshot,
    /// Has no row.
    Truncate,
}

/// Names a change the same way each time that it comes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// A server, a topic's partition or a file.
    pub partition: String,
    pub transaction: u64,
    /// Counts the source table's changes within the transaction.
    pub row: u64,
    /// Counts the changes that filters made of that one.
    pub output: u32,
}

/// Makes this crate a plugin, given its [`Loader`].
#[macro_export]
macro_rules! loader {
    ($loader:ty) => {
        $crate::export!(loader, export_loader, $loader as Loader: new, prepare, load, flush);
    };
}

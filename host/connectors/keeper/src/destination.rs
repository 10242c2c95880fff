//! Where the rows go.

use std::{fs::File, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;
use weir_model::{Batch, Conditions, Result, Rows, Schema, Sink, Unwritable};

use crate::Catalog;

/// The methods with a default are those of [`Loader`](weir_model::Loader).
#[async_trait]
pub trait Destination: Send + Sync {
    /// As [`weir_model::Loader::max_write_bytes`].
    const MAX_WRITE_BYTES: usize = usize::MAX;

    /// Another address is another target, which starts afresh.
    fn address(&self) -> String;

    fn unwritable(&self) -> Unwritable;

    /// Whether its tables need no order between them.
    fn keeps_tables_apart(&self) -> bool;

    /// No other run writes for as long as `lock` is held. `None` waits for
    /// [`Writer::switch`](weir_model::Writer::switch).
    fn open(&self, pipeline: &str, lock: Arc<File>) -> Option<Box<dyn Sink>>;

    /// Only a database has one. It answers in place of `inspect` and `scan`.
    fn catalog(&self) -> Option<&dyn Catalog> {
        None
    }

    async fn inspect(&self, _tables: &[Arc<Schema>]) -> Result<()> {
        Ok(())
    }

    async fn scan(&self, table: &Arc<Schema>, _rows: mpsc::Sender<Rows>) -> Result<()> {
        table.require_letters()
    }

    async fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        Ok(batch.clone())
    }

    fn attend(&self, _conditions: &Conditions) -> Result<()> {
        Ok(())
    }

    fn needs_rows_again(&self) -> bool {
        false
    }

    async fn settle(&self) -> Result<()> {
        Ok(())
    }

    async fn withdraw(&self) -> Result<()> {
        Ok(())
    }
}

/// A user's loader. The engine brings each version's sink.
pub struct Plugin;

impl Destination for Plugin {
    fn address(&self) -> String {
        "plugin".to_owned()
    }

    fn unwritable(&self) -> Unwritable {
        Unwritable { needs_whole_rows: true, ..Unwritable::default() }
    }

    fn keeps_tables_apart(&self) -> bool {
        true
    }

    fn open(&self, _: &str, _: Arc<File>) -> Option<Box<dyn Sink>> {
        None
    }
}

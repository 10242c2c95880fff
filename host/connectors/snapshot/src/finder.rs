//! Reads rows by their keys, for the values that a log leaves out.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use tokio::sync::Mutex;
use weir_model::{Batch, BatchBuilder, Cursor, ErrorKind, Lookup, Result, Rows, TableName};

use crate::Table;

const KEYS_IN_A_STATEMENT: usize = 500;

/// What a [`Finder`] needs of a database.
#[async_trait]
pub trait Database: Send + Sync {
    type Table: Table;
    type Connection: Send;

    async fn connect(&self) -> Result<Self::Connection>;

    /// The rows with these keys, no older than anything read from the log so far.
    async fn select(
        &self,
        connection: &mut Self::Connection,
        table: &Self::Table,
        keys: &[Cursor],
    ) -> Result<Batch>;

    async fn is_unaltered(connection: &mut Self::Connection, table: &Self::Table) -> Result<bool>;
}

pub struct Finder<D: Database> {
    database: D,
    tables: BTreeMap<TableName, Arc<D::Table>>,
    /// Made at the first need, which for most pipelines never comes.
    idle: Mutex<Option<D::Connection>>,
}

impl<D: Database> Finder<D> {
    pub fn new(database: D, tables: BTreeMap<TableName, Arc<D::Table>>) -> Self {
        Self { database, tables, idle: Mutex::default() }
    }

    async fn read(
        &self,
        connection: &mut D::Connection,
        table: &D::Table,
        mut keys: Vec<Cursor>,
    ) -> Result<Rows> {
        keys.sort_unstable();
        keys.dedup();
        let mut found = BatchBuilder::new(table.schema().clone()).finish()?.rows;
        for keys in keys.chunks(KEYS_IN_A_STATEMENT) {
            let batch = self.database.select(connection, table, keys).await?;
            found = found.concat(&batch.rows)?;
        }
        Ok(found)
    }
}

#[async_trait]
impl<D: Database> Lookup for Finder<D> {
    async fn rows(&self, table: &TableName, rows: &Rows, images: &[u32]) -> Result<Option<Rows>> {
        let (mut idle, table) = (self.idle.lock().await, &*self.tables[table]);
        let mut connection = match idle.take() {
            Some(connection) => connection,
            None => self.database.connect().await?,
        };
        let keys = Vec::from_iter(images.iter().map(|&image| table.key(rows, image)));
        let found = self.read(&mut connection, table, keys).await;
        if found.as_ref().is_err_and(|error| error.kind == ErrorKind::Transient) {
            return found.map(Some);
        }
        // Asked after the read, so that it speaks for those rows, and explains a failure.
        let found = D::is_unaltered(&mut connection, table).await?.then_some(found).transpose()?;
        *idle = Some(connection);
        Ok(found)
    }
}

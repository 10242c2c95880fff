//! A loader for any SQL database, given its [`Dialect`] and a way to connect.
//!
//! - `catalog` finds, creates and widens tables, and binds a schema to one as a `table`.
//! - `reshape` alters one to follow its source.
//! - `plan` turns changes into few statements, which `script` spells and `writer` sends.
//! - `unfit` replaces the values that a database cannot hold, and `scan` reads rows back.
//! - `bookkeeping` keeps epochs and checkpoints beside the rows, and `mailbox` requests.
//! - [`poll`] makes a source of the same database.

mod bookkeeping;
mod catalog;
mod dialect;
mod mailbox;
mod plan;
pub mod poll;
mod reshape;
mod scan;
mod script;
mod table;
mod unfit;
mod writer;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use catalog::Catalog;
pub use dialect::{
    Connection, Dialect, Locking, Question, Rename, Retype, Target, TextRow, holds_checked, quote,
    upsert_excluded,
};
pub use scan::Scan;
pub use script::{Parameter, Script};
pub use table::{Binding, Row, Table};
use tokio::sync::mpsc;
pub use unfit::Substitute;
use weir_model::{
    Batch, Claim, Claimed, Entries, Error, Fence, Loader, Mailbox, Placement, Result, Rows, Schema,
    Scope, Unwritable, Writer,
};
use writer::SqlWriter;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct SqlLoader<T>(pub T);

impl<T: Target> SqlLoader<T> {
    async fn connect(&self, to_write: bool) -> Result<T::Connection> {
        let connected = open(&self.0, self.0.connect(to_write)).await;
        connected.map_err(|error| error.help("check the loader's address, and that it is up"))
    }
}

/// Waits for a connection, though not for long.
async fn open<T: Target>(
    target: &T,
    connecting: impl Future<Output = Result<T::Connection>>,
) -> Result<T::Connection> {
    let late = |_| Err(Error::transient(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs())));
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.unwrap_or_else(late);
    connected.map_err(|error| error.within(format_args!("cannot open {}", target.address())))
}

#[async_trait]
impl<T: Target> Loader for SqlLoader<T> {
    fn max_writers(&self) -> usize {
        self.0.max_writers()
    }

    async fn unwritable(&self, tables: &[Arc<Schema>]) -> Result<Vec<Unwritable>> {
        let mut connection = self.connect(false).await?;
        let catalog =
            Catalog::read(&mut connection).await.map_err(|error| error.within(self.0.address()))?;
        let mut unwritable = Vec::new();
        for schema in tables {
            unwritable.push(catalog.unwritable(&mut connection, schema).await?);
        }
        connection.close().await;
        Ok(unwritable)
    }

    fn can_share(&self) -> bool {
        true
    }

    async fn describe(&self, table: &Schema) -> Result<Option<Schema>> {
        let mut connection = self.connect(false).await?;
        let described =
            Catalog::read(&mut connection).await?.describe(&mut connection, table).await?;
        connection.close().await;
        Ok(described)
    }

    async fn inspect(&self, tables: &[Arc<Schema>], may_widen: bool) -> Result<Vec<Placement>> {
        let mut connection = self.connect(false).await?;
        let catalog =
            Catalog::read(&mut connection).await.map_err(|error| error.within(self.0.address()))?;
        let mut placements = Vec::new();
        for schema in tables.iter().chain(&bookkeeping::schemas()) {
            catalog.check(&mut connection, schema, may_widen).await?;
            placements.push(catalog.place(&mut connection, &schema.name.table).await?);
        }
        connection.close().await;
        placements.truncate(tables.len());
        Ok(placements)
    }

    async fn claim(&self, claim: &Claim) -> Result<Claimed> {
        let mut connection = self.connect(true).await?;
        let claimed = bookkeeping::claim(&mut connection, claim).await?;
        connection.close().await;
        Ok(claimed)
    }

    async fn checkpoints(&self, pipeline: &str) -> Result<Entries> {
        let mut connection = self.connect(false).await?;
        let catalog = Catalog::read(&mut connection).await?;
        if catalog.find(bookkeeping::PIPELINES).is_some() {
            bookkeeping::check_format(&mut connection, pipeline).await?;
        }
        let checkpoints = match catalog.find(bookkeeping::CHECKPOINTS) {
            Some(_) => bookkeeping::read(&mut connection, pipeline).await?,
            None => Entries::new(),
        };
        connection.close().await;
        Ok(checkpoints)
    }

    async fn mailbox(&self, pipeline: &str) -> Result<Box<dyn Mailbox>> {
        let (connection, pipeline) = (self.connect(true).await?, pipeline.to_owned());
        Ok(Box::new(mailbox::SqlMailbox { connection, pipeline }))
    }

    async fn scan(
        &self,
        schema: &Arc<Schema>,
        scope: &Scope,
        rows: mpsc::Sender<Rows>,
    ) -> Result<()> {
        let mut connection = self.connect(false).await?;
        if let Some(table) =
            Catalog::read(&mut connection).await?.existing(&mut connection, schema).await?
        {
            let columns: Vec<_> = table.columns.iter().map(T::Connection::as_text).collect();
            let sql = format!(
                "SELECT {} FROM {} WHERE {}",
                columns.join(", "),
                table.quoted,
                table.live_within::<T::Connection>(scope)?
            );
            let mut scan = Scan::new(&table, rows);
            connection.stream(sql, &mut scan).await?;
            scan.send().await?;
        }
        connection.close().await;
        Ok(())
    }

    async fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        match self.0.substitutes() {
            true => Ok(Batch { rows: unfit::as_stored::<T::Connection>(batch)?, ..batch.clone() }),
            false => Ok(batch.clone()),
        }
    }

    async fn leave(&self) {
        self.0.leave().await;
    }

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>> {
        Ok(Box::new(
            SqlWriter::new(self.connect(true).await?, fence.clone(), self.0.substitutes()).await?,
        ))
    }
}

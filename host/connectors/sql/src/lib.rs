//! A loader for any SQL database, given its [`Dialect`] and a way to connect.
//!
//! - `catalog` finds, creates and widens tables, and binds a schema to one as a `table`.
//! - `reshape` alters one to follow its source.
//! - `plan` turns changes into few statements, which `script` spells and `writer` sends.
//! - `bookkeeping` keeps epochs and checkpoints beside the rows.

mod bookkeeping;
mod catalog;
mod dialect;
mod plan;
mod reshape;
mod script;
mod table;
mod unfit;
mod writer;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use catalog::Catalog;
pub use dialect::{
    Connection, Dialect, Question, Retype, Target, TextRow, holds, upsert_excluded, widens,
};
pub use script::{Parameter, Script};
pub use table::{Binding, Row, Table};
pub use unfit::Substitute;
use weir_model::{Claim, Claimed, Error, Fence, Loader, Placement, Result, Schema, Writer};
use writer::SqlWriter;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct SqlLoader<T>(pub T);

impl<T: Target> SqlLoader<T> {
    async fn connect(&self, to_write: bool) -> Result<T::Connection> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.0.connect(to_write)).await;
        let connected = connected.unwrap_or_else(|_| Err(Error::transient("no answer in 10 s")));
        connected.map_err(|error| {
            error
                .within(format_args!("cannot open {}", self.0.address()))
                .help("check the loader's address, and that it is up")
        })
    }
}

#[async_trait]
impl<T: Target> Loader for SqlLoader<T> {
    fn max_writers(&self) -> usize {
        T::MAX_WRITERS
    }

    async fn inspect(&self, tables: &[Arc<Schema>]) -> Result<Vec<Placement>> {
        let mut connection = self.connect(false).await?;
        let catalog =
            Catalog::read(&mut connection).await.map_err(|error| error.within(self.0.address()))?;
        let mut placements = Vec::new();
        for schema in tables.iter().chain(&bookkeeping::schemas()) {
            catalog.check(&mut connection, schema).await?;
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

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>> {
        Ok(Box::new(
            SqlWriter::new(self.connect(true).await?, fence.clone(), self.0.substitutes()).await?,
        ))
    }
}

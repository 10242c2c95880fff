//! Loads by ODBC, into Oracle, Db2, SQL Server, PostgreSQL, MySQL or SQLite.
//!
//! The loader is `weir_sql`'s, and this is one more of its connections.
//!
//! - `driver` is the driver manager, loaded at run time. Its calls block.
//! - A `session` runs the `commands` of a script on it, and a `connection` gives that a thread.
//!   `errors` says what a diagnostic means for a pipeline.
//! - `statements` write rows as arrays of the cells that `values` makes.
//! - `dialect` is what the shared loader sees: `oracle`'s rules for values, or the `generic` ones.
//! - `products` holds each database's own SQL, and `types` its columns' types.
//! - `poll` lets the same connection serve the polling source.

mod commands;
mod connection;
mod dialect;
mod driver;
mod errors;
mod generic;
mod oracle;
mod poll;
mod products;
mod session;
mod statements;
mod types;
mod values;

use std::{
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use connection::Odbc;
use dialect::Rules;
use generic::Generic;
use oracle::Oracle;
use weir_manifest::{DataSource, OdbcDialect, OdbcLoaderPlan, OnUnfit, PollSourcePlan};
use weir_model::{Loader, Result, Source};
use weir_sql::{SqlLoader, Target, poll::PollSource};

const MAX_WRITERS: usize = 4;

pub fn loader(OdbcLoaderPlan { source, on_unfit }: OdbcLoaderPlan) -> Arc<dyn Loader> {
    match source.dialect {
        OdbcDialect::Generic => {
            Arc::new(SqlLoader(Database::<Generic> { on_unfit, ..Database::new(source) }))
        }
        OdbcDialect::Oracle => {
            Arc::new(SqlLoader(Database::<Oracle> { on_unfit, ..Database::new(source) }))
        }
    }
}

pub fn poll(source: DataSource, plan: PollSourcePlan) -> Arc<dyn Source> {
    match source.dialect {
        OdbcDialect::Generic => Arc::new(PollSource::new(Database::<Generic>::new(source), plan)),
        OdbcDialect::Oracle => Arc::new(PollSource::new(Database::<Oracle>::new(source), plan)),
    }
}

/// `R` is [`Generic`] or [`Oracle`], as the source's `dialect` says.
struct Database<R> {
    source: DataSource,
    on_unfit: OnUnfit,
    /// Known from the first connection on.
    has_one_writer: OnceLock<bool>,
    rules: PhantomData<R>,
}

impl<R: Rules> Database<R> {
    fn new(source: DataSource) -> Self {
        Self {
            source,
            on_unfit: OnUnfit::Stop,
            has_one_writer: OnceLock::new(),
            rules: PhantomData,
        }
    }
}

#[async_trait]
impl<R: Rules> Target for Database<R> {
    type Connection = Odbc<R>;

    fn max_writers(&self) -> usize {
        if self.has_one_writer.get() == Some(&false) { MAX_WRITERS } else { 1 }
    }

    fn address(&self) -> String {
        self.source.address()
    }

    fn substitutes(&self) -> bool {
        self.on_unfit == OnUnfit::Replace
    }

    async fn connect(&self, _to_write: bool) -> Result<Odbc<R>> {
        let connection = Odbc::open(self.source.clone()).await?;
        self.has_one_writer.get_or_init(|| connection.product.has_one_writer);
        Ok(connection)
    }
}

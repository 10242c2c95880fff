//! Loads into PostgreSQL.

mod arrays;
mod binary;
mod copy;
mod dialect;
mod poll;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection as _, Executor, PgConnection, Row as _, postgres::PgRow};
use weir_manifest::{OnUnfit, PollSourcePlan, ServerUrl};
use weir_model::{ErrorKind, Loader, Result, Source, TableName};
use weir_sql::{
    Connection, Row, Scan, Script, SqlLoader, Table, Target, TextRow, poll::PollSource,
};

use crate::client::{self, classify};

/// A wait for a lock shows in the log, and a weir that has frozen loses the locks that it holds.
const SETTINGS: [(&str, &str); 2] =
    [("lock_timeout", "20s"), ("idle_in_transaction_session_timeout", "2min")];

const HOME: &str = "SELECT system_identifier::text, current_database()::text, current_schema()::text FROM pg_control_system()";

pub fn loader(url: ServerUrl, on_unfit: OnUnfit) -> Arc<dyn Loader> {
    Arc::new(SqlLoader(Server { url, on_unfit }))
}

pub fn poll(url: ServerUrl, plan: PollSourcePlan) -> Arc<dyn Source> {
    Arc::new(PollSource::new(Server { url, on_unfit: OnUnfit::default() }, plan))
}

pub(crate) struct Server {
    url: ServerUrl,
    on_unfit: OnUnfit,
}

#[async_trait]
impl Target for Server {
    type Connection = Postgres;

    fn address(&self) -> String {
        self.url.to_string()
    }

    fn substitutes(&self) -> bool {
        self.on_unfit == OnUnfit::Replace
    }

    async fn connect(&self, _to_write: bool) -> Result<Postgres> {
        let connection = client::connect(&self.url, &SETTINGS).await?;
        let mut postgres = Postgres { connection, home: None };
        // Some servers do not tell, and then a pipeline that feeds itself goes unnoticed.
        match postgres.query(HOME.into()).await {
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            home => postgres.home = home.ok().and_then(|mut it| it.pop()?.try_into().ok()),
        }
        Ok(postgres)
    }
}

pub(crate) struct Postgres {
    connection: PgConnection,
    /// As [`HOME`] gives it.
    home: Option<[String; 3]>,
}

#[async_trait]
impl Connection for Postgres {
    async fn run(&mut self, script: Script) -> Result<Vec<TextRow>> {
        let rows = self
            .connection
            .fetch_all(sqlx::raw_sql(AssertSqlSafe(script.sql)))
            .await
            .map_err(classify)?;
        let text = |row: &PgRow| {
            (0..row.len()).map(|index| row.try_get_unchecked(index).unwrap_or_default()).collect()
        };
        Ok(rows.iter().map(text).collect())
    }

    async fn stream(&mut self, sql: String, scan: &mut Scan<'_>) -> Result<()> {
        let mut rows = self.connection.fetch(sqlx::raw_sql(AssertSqlSafe(sql)));
        while let Some(row) = rows.try_next().await.map_err(classify)? {
            scan.push_texts(client::cells(&row));
            scan.send_if_full().await?;
        }
        Ok(())
    }

    fn can_append(&self, table: &Table) -> bool {
        binary::encodings(table).is_some()
    }

    async fn append(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        copy::check_types(self, table).await?;
        match copy::send(&mut self.connection, table, rows).await.map_err(classify) {
            Err(error) if error.kind != ErrorKind::Transient => Ok(false),
            sent => sent,
        }
    }

    fn can_replace(&self, table: &Table) -> bool {
        arrays::can_send(table)
    }

    async fn replace(&mut self, table: &Table, rows: &mut &[Row<'_>]) -> Result<()> {
        arrays::send(&mut self.connection, table, rows).await.map_err(classify)
    }

    fn address(&self, table: &str) -> Option<String> {
        let [system, database, schema] = self.home.as_ref()?;
        Some(client::address(system, database, &TableName::new(schema, table)))
    }

    async fn close(self) {
        drop(self.connection.close().await);
    }
}

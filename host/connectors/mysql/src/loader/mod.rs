//! Loads into MySQL.

mod dialect;
mod infile;
mod json;
mod poll;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use mysql_async::{Conn, Value, prelude::Queryable};
use weir_manifest::{PollSourcePlan, ServerUrl};
use weir_model::{Error, ErrorKind, Loader, Result, Source};
use weir_sql::{
    Connection, Parameter, Row, Scan, Script, SqlLoader, Table, Target, TextRow, poll::PollSource,
};

use crate::client;

/// Strict, so that nothing is cut to fit, yet taking the zero ids and dates that a source may hold.
const SETTINGS: &str = "sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'";
/// Without gap locks, so that lanes do not wait for each other.
const SURVEY: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT @@local_infile, DATABASE(); SELECT collation_name FROM information_schema.collations";
/// Under the first of these that a server has, the fewest different texts are equal.
const EXACT_COLLATIONS: [&str; 2] = ["utf8mb4_0900_bin", "utf8mb4_nopad_bin"];
const GRANTS: &str =
    "the user needs CREATE, ALTER, DROP, SELECT, INSERT, UPDATE and DELETE on the database";

pub fn loader(url: ServerUrl) -> Arc<dyn Loader> {
    Arc::new(SqlLoader(Server(url)))
}

pub fn poll(url: ServerUrl, plan: PollSourcePlan) -> Arc<dyn Source> {
    Arc::new(PollSource::new(Server(url), plan))
}

pub(crate) struct Server(ServerUrl);

#[async_trait]
impl Target for Server {
    type Connection = MySql;

    fn address(&self) -> String {
        self.0.to_string()
    }

    async fn connect(&self, _to_write: bool) -> Result<MySql> {
        let mut connection = client::connect(&self.0, SETTINGS).await?;
        let mut survey = client::query(&mut connection, SURVEY).await?.concat().into_iter();
        let [local_infile, database] = [(); 2].map(|()| survey.next().unwrap_or_default());
        let (identity, collations) = (client::identity(&mut connection).await?, survey.collect());
        Ok(MySql { connection, local_infile: local_infile == "1", database, identity, collations })
    }
}

pub(crate) struct MySql {
    connection: Conn,
    local_infile: bool,
    database: String,
    identity: String,
    /// Other versions have others.
    collations: BTreeSet<String>,
}

impl MySql {
    fn exact_collation(&self) -> &'static str {
        EXACT_COLLATIONS
            .into_iter()
            .find(|it| self.collations.contains(*it))
            .unwrap_or("utf8mb4_bin")
    }

    async fn set_variables(&mut self, parameters: Vec<Parameter>) -> Result<()> {
        for (nth, parameter) in parameters.into_iter().enumerate() {
            let (expression, value) = match parameter {
                Parameter::Float(value) => ("?", Value::from(value)),
                Parameter::Text(text) => ("CONVERT(? USING utf8mb4)", text.into()),
                Parameter::Bytes(bytes) => ("CAST(? AS BINARY)", bytes.into()),
            };
            let sql = format!("SET {} = {expression}", dialect::variable(nth));
            self.connection.exec_drop(sql, vec![value]).await.map_err(client::classify)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Connection for MySql {
    async fn run(&mut self, script: Script) -> Result<Vec<TextRow>> {
        self.set_variables(script.parameters).await?;
        client::query(&mut self.connection, script.sql).await.map_err(|error| match error.kind {
            ErrorKind::Misconfigured if error.message.contains("denied") => error.help(GRANTS),
            // The error that `upsert` provokes.
            _ if error.message.ends_with("error 1242)") => Error::rejected(
                "two rows with different keys clash on a unique index of the target",
            ),
            _ => error,
        })
    }

    async fn stream(&mut self, sql: String, scan: &mut Scan<'_>) -> Result<()> {
        let mut result = self.connection.query_iter(sql).await.map_err(client::classify)?;
        while let Some(row) = result.next().await.map_err(client::classify)? {
            scan.push((0..row.len()).map(|index| match row.as_ref(index) {
                Some(Value::Bytes(bytes)) => weir_model::Value::Bytes(bytes),
                _ => weir_model::Value::Null,
            }));
            scan.send_if_full().await?;
        }
        Ok(())
    }

    fn can_append(&self, table: &Table) -> bool {
        self.local_infile && infile::can_encode(table)
    }

    async fn append(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        match infile::send(&mut self.connection, table, rows).await.map_err(client::classify) {
            Err(error) if error.kind != ErrorKind::Transient => Ok(false),
            sent => sent,
        }
    }

    fn address(&self, table: &str) -> Option<String> {
        Some(client::address(&self.identity, &self.database, table))
    }

    async fn close(self) {
        drop(self.connection.disconnect().await);
    }
}

//! Loads into MySQL.

mod dialect;
mod infile;
mod json;

use async_trait::async_trait;
use mysql_async::{Conn, Value, prelude::Queryable};
use weir_manifest::ServerUrl;
use weir_model::{Error, ErrorKind, Result};
use weir_sql::{Connection, Row, Scan, Script, SqlLoader, Table, Target, TextRow};

use crate::client;

/// Strict, so that nothing is cut to fit, yet taking the zero ids and dates that a source may hold.
const SETTINGS: &str = "sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'";
/// Without gap locks, so that lanes do not wait for each other.
const SURVEY: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT @@local_infile, DATABASE(), COALESCE(MAX(collation_name), 'utf8mb4_bin') FROM information_schema.collations
    WHERE collation_name IN ('utf8mb4_0900_bin', 'utf8mb4_nopad_bin');
    SHOW VARIABLES LIKE 'server_uuid'";
const GRANTS: &str =
    "the user needs CREATE, ALTER, DROP, SELECT, INSERT, UPDATE and DELETE on the database";

pub fn loader(url: ServerUrl) -> SqlLoader<Server> {
    SqlLoader(Server(url))
}

pub struct Server(ServerUrl);

#[async_trait]
impl Target for Server {
    type Connection = MySql;
    const MAX_WRITERS: usize = 4;

    fn address(&self) -> String {
        self.0.to_string()
    }

    async fn connect(&self, _to_write: bool) -> Result<MySql> {
        let mut connection = client::connect(&self.0, SETTINGS).await?;
        let mut survey = client::query(&mut connection, SURVEY).await?.concat().into_iter();
        let [local_infile, database, exact_collation, _, uuid] =
            [(); 5].map(|()| survey.next().unwrap_or_default());
        Ok(MySql { connection, local_infile: local_infile == "1", database, exact_collation, uuid })
    }
}

pub struct MySql {
    connection: Conn,
    local_infile: bool,
    database: String,
    uuid: String,
    /// Under which no two different texts are equal.
    exact_collation: String,
}

#[async_trait]
impl Connection for MySql {
    async fn run(&mut self, script: Script) -> Result<Vec<TextRow>> {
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
                Some(Value::Bytes(bytes)) => Some(str::from_utf8(bytes).unwrap_or("\u{fffd}")),
                _ => None,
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
        Some(client::address(&self.uuid, &self.database, table))
    }

    async fn close(self) {
        drop(self.connection.disconnect().await);
    }
}

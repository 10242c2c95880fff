//! Loads into an SQLite file, or lets one be polled.

mod dialect;
mod poll;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Row as _, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteRow},
};
use weir_manifest::PollSourcePlan;
use weir_model::{Error, Loader, Result, Source, Value};
use weir_sql::{
    Binding, Connection, Dialect, Parameter, Scan, Script, SqlLoader, Target, TextRow,
    poll::PollSource,
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub fn loader(path: PathBuf) -> Arc<dyn Loader> {
    Arc::new(SqlLoader(File(path)))
}

pub fn poll(path: PathBuf, plan: PollSourcePlan) -> Arc<dyn Source> {
    Arc::new(PollSource::new(File(path), plan))
}

pub(crate) struct File(PathBuf);

#[async_trait]
impl Target for File {
    type Connection = Sqlite;

    fn max_writers(&self) -> usize {
        1
    }

    fn address(&self) -> String {
        self.0.display().to_string()
    }

    async fn connect(&self, to_write: bool) -> Result<Sqlite> {
        let unusable =
            |error| Error::misconfigured(error).help("check `path`, and its folder's permissions");
        // An absolute path cannot be taken for a `file:` URI or for `:memory:`.
        let path = std::path::absolute(&self.0).map_err(unusable)?;
        let options =
            SqliteConnectOptions::new().busy_timeout(BUSY_TIMEOUT).disable_statement_logging();
        let options = if to_write {
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unusable)?;
            options.filename(&path).create_if_missing(true).journal_mode(SqliteJournalMode::Wal)
        } else if path.exists() {
            options.filename(&path)
        } else {
            options.in_memory(true)
        };
        let connection = options.connect().await.map_err(classify)?;
        Ok(Sqlite { connection, file: path.canonicalize().ok() })
    }

    /// Moves the log's rows into the file, so that a copy of it alone is whole. A connection that is
    /// dropped does so too, but on a thread that the process does not wait for.
    async fn leave(&self) {
        if let Ok(mut connection) = self.connect(false).await {
            drop(connection.query("PRAGMA wal_checkpoint(PASSIVE)".into()).await);
            connection.close().await;
        }
    }
}

pub(crate) struct Sqlite {
    connection: SqliteConnection,
    /// `None` if an empty database stands in for one that does not exist yet.
    file: Option<PathBuf>,
}

#[async_trait]
impl Connection for Sqlite {
    async fn run(&mut self, script: Script) -> Result<Vec<TextRow>> {
        let mut query = sqlx::query(AssertSqlSafe(script.sql)).persistent(false);
        for parameter in script.parameters {
            query = match parameter {
                Parameter::Float(value) => query.bind(value),
                Parameter::Text(text) => query.bind(text),
                Parameter::Bytes(bytes) => query.bind(bytes),
            };
        }
        let text = |row: &SqliteRow| {
            (0..row.len()).map(|index| row.try_get_unchecked(index).unwrap_or_default()).collect()
        };
        Ok(query
            .fetch_all(&mut self.connection)
            .await
            .map_err(classify)?
            .iter()
            .map(text)
            .collect())
    }

    async fn stream(&mut self, sql: String, scan: &mut Scan<'_>) -> Result<()> {
        let mut rows = sqlx::query(AssertSqlSafe(sql)).fetch(&mut self.connection);
        while let Some(row) = rows.try_next().await.map_err(classify)? {
            let cell = |index| row.try_get_unchecked::<Option<_>, _>(index).unwrap_or_default();
            scan.push((0..row.len()).map(|index| cell(index).map_or(Value::Null, Value::Bytes)));
            scan.send_if_full().await?;
        }
        Ok(())
    }

    /// SQLite cannot alter a column, so the table is made again from the text that made it.
    async fn rebuild(&mut self, table: &str, column: &Binding, declared: &str) -> Result<()> {
        let (name, old) = (Self::quote(table), format!("{} {} ", column.quoted, column.declared));
        let select = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL AND tbl_name =";
        let ddl = self
            .query(format!("{select} {} ORDER BY type <> 'table'", Self::text(table)))
            .await?
            .concat();
        let Some((create, others)) =
            ddl.split_first().filter(|(it, _)| it.matches(&old).count() == 1)
        else {
            return Err(Error::misconfigured(format!(
                "its column {} is not one that weir made",
                column.quoted
            )));
        };
        let (create, others) =
            (create.replace(&old, &format!("{} {declared} ", column.quoted)), others.join(";"));
        let rebuild = format!(
            "CREATE TABLE _weir_rebuilt AS SELECT * FROM {name}; DROP TABLE {name}; {create};
            INSERT INTO {name} SELECT * FROM _weir_rebuilt; DROP TABLE _weir_rebuilt; {others}"
        );
        self.query(rebuild).await.map(drop)
    }

    fn address(&self, table: &str) -> Option<String> {
        Some(format!("{} {}", self.file.as_ref()?.display(), table.to_ascii_lowercase()))
    }

    async fn close(self) {
        drop(self.connection.close().await);
    }
}

fn classify(error: sqlx::Error) -> Error {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    const IO: u32 = 10;
    const FULL: u32 = 13;
    const TOO_BIG: u32 = 18;
    const CONSTRAINT: u32 = 19;
    const MISMATCH: u32 = 20;
    let Some(error) = error.as_database_error() else { return Error::fatal(error) };
    match error.code().and_then(|code| code.parse::<u32>().ok()).unwrap_or(0) & 0xff {
        BUSY | LOCKED | IO | FULL => Error::transient(error.message()),
        TOO_BIG | CONSTRAINT | MISMATCH => Error::rejected(error.message()),
        _ => Error::misconfigured(error.message())
            .help("check that `path` names an SQLite file that weir may write"),
    }
}

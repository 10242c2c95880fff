//! The source's settings, and where its log ends.

use std::collections::BTreeMap;

use mysql_async::Conn;
use weir_manifest::ServerUrl;
use weir_model::{Error, Position, Result};
use weir_sql::TextRow;

use super::{
    definition::Definition,
    position::{Numbering, Point, parse_gtids},
};
use crate::client;

/// A stalled pipeline stops reading and asking, and should not be cut off for it.
pub(super) const PATIENT: &str = "wait_timeout = 2000000, net_write_timeout = 2000000";
/// No mode, so that CHAR is not padded and zero dates can be compared.
const SETTINGS: &str = "sql_mode = '', sql_select_limit = 18446744073709551615, lock_wait_timeout = 60 \
    /*!50708 , max_execution_time = 0 */ /*!80003 , information_schema_stats_expiry = 0 */";
const SURVEY: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;
    SHOW GLOBAL VARIABLES WHERE variable_name IN ('version', 'server_uuid', 'gtid_mode', 'log_bin',
        'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'binlog_order_commits',
        'lower_case_table_names', 'log_replica_updates', 'log_slave_updates')";
const REQUIRED: [(&str, &str); 3] =
    [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", "")];
/// A transaction is counted by one of these from just before it is logged until it is visible.
const IN_FLIGHT: &str =
    "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'; SELECT @@GLOBAL.gtid_owned";

pub(super) struct Server {
    pub url: ServerUrl,
    pub connection: Conn,
    pub uuid: String,
    pub gtids: bool,
    pub ignores_case: bool,
    /// Transactions become visible in the order of the log.
    pub ordered_commits: bool,
    status_query: &'static str,
}

pub(super) struct Status {
    pub end: Point,
    only_databases: String,
    ignored_databases: String,
    executed: String,
}

/// The end of the log, and how many transactions may be in it without being visible yet.
pub(super) struct Frontier {
    pub end: Point,
    pub in_flight: u64,
}

impl Server {
    pub(super) async fn connect(url: &ServerUrl) -> Result<Self> {
        let connected = client::connect(url, &format!("{PATIENT}, {SETTINGS}")).await;
        let mut connection = connected
            .map_err(|error| error.help("check the source's address, and that it is up"))?;
        let variables = client::query(&mut connection, SURVEY).await?;
        let variables: BTreeMap<_, _> = variables.iter().map(|row| (&*row[0], &*row[1])).collect();
        let variable = |name| variables.get(name).copied().unwrap_or_default();
        if variable("version").contains("MariaDB") || connection.server_version() < (5, 7, 0) {
            return Err(Error::misconfigured(format!(
                "weir cannot follow version {}",
                variable("version")
            ))
            .help("the source must be MySQL 5.7 or later"));
        }
        if variable("log_bin") != "ON" {
            return Err(Error::misconfigured("the binlog is off (`log_bin`)")
                .help("restart the server with `--log-bin`"));
        }
        if let Some((name, wanted)) =
            REQUIRED.into_iter().find(|(name, wanted)| variable(name) != *wanted)
        {
            return Err(Error::misconfigured(format!(
                "`{name}` is '{}', and weir needs '{wanted}'",
                variable(name)
            ))
            .help(format!(
                "run `SET PERSIST {name} = '{wanted}'`, then reconnect the clients that write"
            )));
        }
        let renamed = connection.server_version() >= (8, 2, 0);
        if [variable("log_replica_updates"), variable("log_slave_updates")].contains(&"OFF") {
            let sources = client::query(
                &mut connection,
                if renamed { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" },
            );
            if !sources.await.map_err(explain_denial)?.is_empty() {
                return Err(Error::misconfigured(
                    "the server is a replica, and leaves replicated changes out of its binlog",
                )
                .help("restart it with `--log-replica-updates`, or read from its source"));
            }
        }
        Ok(Self {
            url: url.clone(),
            connection,
            uuid: variable("server_uuid").to_owned(),
            gtids: variable("gtid_mode") == "ON",
            ignores_case: variable("lower_case_table_names") != "0",
            ordered_commits: variable("binlog_order_commits") == "ON",
            status_query: if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" },
        })
    }

    pub(super) async fn query(&mut self, sql: impl AsRef<str>) -> Result<Vec<TextRow>> {
        client::query(&mut self.connection, sql).await.map_err(explain_denial)
    }

    pub(super) async fn status(&mut self) -> Result<Status> {
        Status::read(self.query(self.status_query).await?.first())
    }

    pub(super) async fn frontier(&mut self) -> Result<Frontier> {
        Frontier::read(&self.query(format!("{}; {IN_FLIGHT}", self.status_query)).await?)
    }

    /// Begins a transaction with a consistent view. Returns the frontier just before, and the
    /// log's end just after. It is one round trip, to keep those close.
    pub(super) async fn open_view(&mut self) -> Result<(Frontier, Point)> {
        let status = self.status_query;
        let begin = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
        let rows = self.query(format!("{status}; {IN_FLIGHT}; {begin}; {status}")).await?;
        Ok((Frontier::read(&rows)?, Status::read(rows.last())?.end))
    }

    pub(super) async fn close(self) {
        drop(self.connection.disconnect().await);
    }
}

impl Status {
    fn read(row: Option<&TextRow>) -> Result<Self> {
        let Some([file, offset, only, ignored, executed]) = row.map(Vec::as_slice) else {
            return Err(Error::misconfigured("the server does not say where its binlog ends"));
        };
        Ok(Self {
            end: Point::new(file, offset.parse().map_err(Error::fatal)?)?,
            only_databases: only.clone(),
            ignored_databases: ignored.clone(),
            executed: executed.clone(),
        })
    }

    pub(super) fn position(&self, numbering: Numbering) -> Result<Position> {
        match numbering {
            Numbering::Gtid => parse_gtids(&self.executed),
            Numbering::Offset => Ok(self.end.position()),
        }
    }

    /// Refuses tables whose changes the server leaves out of its log.
    pub(super) fn check_logged(&self, tables: &[Definition]) -> Result<()> {
        let logged = |database: &str| match &*self.only_databases {
            "" => self.ignored_databases.split(',').all(|ignored| ignored != database),
            only => only.split(',').any(|kept| kept == database),
        };
        tables.iter().find(|table| !logged(&table.database)).map_or(Ok(()), |table| {
            Err(Error::misconfigured(format!(
                "the binlog leaves out the database `{}`",
                table.database
            ))
            .help("change the server's `binlog-do-db` or `binlog-ignore-db`"))
        })
    }
}

impl Frontier {
    fn read(rows: &[TextRow]) -> Result<Self> {
        let [status, anonymous, owned, ..] = rows else {
            return Err(Error::misconfigured(
                "the server does not say how many transactions are committing",
            ));
        };
        let anonymous: u64 = anonymous[1].parse().map_err(Error::fatal)?;
        let in_flight = anonymous + owned[0].matches('#').count() as u64;
        Ok(Self { end: Status::read(Some(status))?.end, in_flight })
    }
}

pub(super) fn explain_denial(error: Error) -> Error {
    match error.message.contains("denied") {
        true => Error {
            help: Some("run `GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO …` for the URL's user".into()),
            ..error
        },
        false => error,
    }
}

//! What each statement in the log does.
//!
//! Whenever the log does not tell the whole story of a table, the follower *doubts* it. The table
//! is forgotten when the transaction ends, and the session ends there too. The next one reads the
//! table's definition from the catalog under a new version, and so the engine resyncs it.

use std::sync::Arc;

use mysql_async::binlog::{
    StatusVarKey,
    events::{Event, QueryEvent, StatusVarVal},
};
use sqlparser::tokenizer::Token;
use tracing::warn;
use weir_model::{Result, TableName, Transaction, TransactionId};

use super::{Follower, Open};
use crate::source::{
    alter, binlog,
    definition::Table,
    pending::Piece,
    position::Numbering,
    statement::{self, Statement},
    tables::selects,
    words::Words,
};

impl Follower {
    pub(super) fn query(&mut self, event: &Event, start: u64) -> Result<()> {
        let query: QueryEvent<'_> = event.read_event().map_err(|_| binlog::damaged())?;
        if self.open.is_none() && self.numbering == Numbering::Offset {
            let id = TransactionId { partition: self.point.base.clone(), number: start };
            let committed = Some(i64::from(event.header().timestamp()) * 1_000_000);
            self.open = Some(Open::new(Transaction { id, committed }));
        }
        let statement = match statement::read(&query.query(), &query.schema()) {
            // Names in another character set cannot be matched, so any such table may be meant.
            statement if !statement.tables().is_empty() && !self.is_readable(&query) => {
                let mut names: Vec<_> = self
                    .tables
                    .known
                    .keys()
                    .filter(|it| !it.to_string().is_ascii())
                    .cloned()
                    .collect();
                names.extend_from_slice(statement.tables());
                Statement::Replace(names)
            }
            statement => statement,
        };
        let pieces = self.pending.len();
        let open = self.open()?;
        let mut ends = !open.begun;
        match statement {
            Statement::Begin { xa } => (open.begun, open.xa, ends) = (true, xa, false),
            Statement::Commit => ends = true,
            Statement::Savepoint(name) => open.savepoints.push((name, Some(pieces))),
            Statement::XaEnd(xid) => open.xid = xid,
            Statement::Rollback(savepoint) => {
                ends |= savepoint.is_none();
                self.roll_back(savepoint.as_deref())?;
            }
            other => self.statement(other)?,
        }
        if ends {
            self.commit();
        }
        Ok(())
    }

    fn is_readable(&self, query: &QueryEvent<'_>) -> bool {
        let variable = query.status_vars().get_status_var(StatusVarKey::Charset);
        let client = variable.as_ref().and_then(|it| match it.get_value() {
            Ok(StatusVarVal::Charset { charset_client, .. }) => {
                self.tables.collations.charset_with_id(charset_client)
            }
            _ => None,
        });
        query.query_raw().is_ascii() || client.is_some_and(|charset| charset.starts_with("utf8"))
    }

    /// Rows that are still at hand are taken back. If some have been sent, their tables are doubted.
    fn roll_back(&mut self, savepoint: Option<&str>) -> Result<()> {
        let open = self.open()?;
        let (id, changed) = (open.transaction.id.clone(), open.changed.clone());
        let mark = match savepoint {
            Some(name) => open.savepoints.iter().rfind(|(it, _)| it == name).map(|(_, mark)| *mark),
            None => None,
        };
        // A savepoint set before any change is not logged.
        let mark = mark.unwrap_or((!open.cut).then_some(0));
        let undoable = |name: &TableName| self.tables.known[name].definition.transactional;
        match mark.filter(|_| changed.iter().all(undoable)) {
            Some(mark) => self.pending.roll_back(&id, mark),
            None => changed
                .iter()
                .try_for_each(|name| self.doubt(name, "had logged rows rolled back"))?,
        }
        Ok(())
    }

    fn statement(&mut self, statement: Statement) -> Result<()> {
        let id = self.open()?.transaction.id.clone();
        let followed =
            |name: &TableName| self.tables.named(name).filter(|table| !table.skips(&id)).cloned();
        let mut doubted = Vec::new();
        match &statement {
            Statement::Truncate(name) => {
                return followed(name).map_or(Ok(()), |table| {
                    self.push(&table.schema.name, Piece::Truncate(table.clone()))
                });
            }
            Statement::Alter(name, clauses) => {
                return followed(name).map_or(Ok(()), |table| self.alter(&table, clauses));
            }
            Statement::Replace(names) => doubted.extend(names.iter().filter_map(followed)),
            Statement::DropDatabase(database) => {
                let within = |name: &&TableName| name.database.eq_ignore_ascii_case(database);
                doubted.extend(self.tables.known.keys().filter(within).filter_map(followed));
            }
            Statement::Opaque(names) => {
                for table in names.iter().filter_map(followed).collect::<Vec<_>>() {
                    // Its text is not shown, since it may hold any of the table's values.
                    let cause = "was changed by a statement that was logged without its rows; keep `binlog_format = ROW` in every session";
                    self.doubt(&table.schema.name, cause)?;
                }
                return Ok(());
            }
            Statement::XaCommit(xid) | Statement::XaRollback(xid) => {
                return self.decide(xid, matches!(statement, Statement::XaCommit(_)));
            }
            _ => {}
        }
        self.met_ddl |= !doubted.is_empty();
        let is_new = |name: &TableName| {
            selects(&self.tables.patterns, name) && self.tables.named(name).is_none()
        };
        if !doubted.is_empty()
            || !self.tables.surveyed.contains(&id) && statement.tables().iter().any(is_new)
        {
            let memo = self.revise();
            doubted.iter().for_each(|table| memo.forget(&table.schema.name));
        }
        Ok(())
    }

    fn alter(&mut self, table: &Arc<Table>, clauses: &[Token]) -> Result<()> {
        let (old, name) = (&table.definition, &table.schema.name);
        match alter::apply(
            old,
            Words { rest: clauses, database: &name.database },
            &self.tables.collations,
        ) {
            Some(new) if new.version == old.version && new.collation == old.collation => {}
            Some(new) => self
                .revise()
                .tables
                .iter_mut()
                .filter(|it| it.name() == *name)
                .for_each(|it| *it = new.clone()),
            None => self.revise().forget(name),
        }
        self.met_ddl |= self.revised.is_some();
        Ok(())
    }

    /// Ends an XA transaction that was prepared earlier.
    fn decide(&mut self, xid: &str, commits: bool) -> Result<()> {
        let Some(tables) = self.tables.memo.prepared.get(xid).cloned() else { return Ok(()) };
        self.revise().prepared.remove(xid);
        for (database, table) in tables.iter().filter(|_| commits) {
            self.doubt(&TableName::new(database, table), "was changed by an XA transaction")?;
        }
        Ok(())
    }

    pub(super) fn doubt(&mut self, name: &TableName, cause: &str) -> Result<()> {
        if self.open()?.doubted.insert(name.clone()) {
            warn!("{name} will be resynced, as it {cause}");
            self.revise().forget(name);
        }
        Ok(())
    }
}

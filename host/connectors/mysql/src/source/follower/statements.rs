//! What each statement in the log does.
//!
//! Whenever the log does not tell the whole story of a table, the follower *doubts* it. The table
//! is forgotten when the transaction ends, and the session ends there too. The next one reads the
//! table's definition from the catalog under a new version, and so the engine resyncs it.

use std::{slice, sync::Arc};

use sqlparser::tokenizer::Token;
use tracing::warn;
use weir_model::{Result, TableName, TransactionId};

use super::{Follower, pending::Piece};
use crate::source::{
    alter,
    definition::Table,
    log::Author,
    statement::Statement,
    tables::{Memo, SYSTEM_DATABASES, Tables, selects},
    words::Words,
};

impl Follower {
    pub(super) fn query(&mut self, statement: Statement, author: Author, at: u64) -> Result<()> {
        let is_utf8 = |id| {
            self.tables.collations.charset_with_id(id).is_some_and(|it| it.starts_with("utf8"))
        };
        let pieces = self.pending.len();
        match statement {
            // Names in another character set cannot be matched, so any such table may be meant.
            statement
                if !statement.tables().is_empty() && !author.collation.is_none_or(is_utf8) =>
            {
                let foreign = self.tables.known.keys().filter(|it| !it.to_string().is_ascii());
                let names = foreign.chain(statement.tables()).cloned().collect();
                self.statement(match statement {
                    Statement::Opaque(_) => Statement::Opaque(names),
                    _ => Statement::Replace(names),
                })
            }
            Statement::Truncate(name) => {
                let id = self.open()?.transaction.id.clone();
                if let Some(table) = self.tables.named(&name).filter(|it| !it.skips(&id)).cloned() {
                    self.push(
                        &table.schema.name,
                        Piece::Truncate(table.clone(), author, self.point(at)),
                    );
                }
                Ok(())
            }
            Statement::Savepoint(name) => {
                self.open().map(|open| open.savepoints.push((name, Some(pieces))))
            }
            Statement::Rollback(savepoint) => self.roll_back(savepoint.as_deref()),
            other => self.statement(other),
        }
    }

    /// Rows that are still at hand are taken back. If some have been sent, their tables are doubted.
    fn roll_back(&mut self, savepoint: Option<&str>) -> Result<()> {
        let open = self.open()?;
        let (id, changed) = (open.transaction.id.clone(), open.changed.clone());
        let mark = match savepoint {
            Some(name) => open.savepoints.iter().rfind(|(it, _)| it == name).map(|(_, mark)| *mark),
            None => None,
        };
        // A savepoint set before any change is not logged. But another spelling may mean one that is.
        let is_whole = savepoint.is_none() || open.savepoints.is_empty();
        let mark = mark.unwrap_or((is_whole && !open.cut).then_some(0));
        let undoable = |name: &TableName| self.tables.known[name].definition.transactional;
        match mark.filter(|_| changed.iter().all(undoable)) {
            Some(mark) => self.pending.roll_back(&id, mark),
            None => changed.iter().for_each(|name| self.doubt(name, "had logged rows rolled back")),
        }
        Ok(())
    }

    fn statement(&mut self, statement: Statement) -> Result<()> {
        let id = self.open()?.transaction.id.clone();
        let followed =
            |name: &TableName| self.tables.named(name).filter(|table| !table.skips(&id)).cloned();
        match &statement {
            Statement::Alter(name, clauses) if let Some(table) = followed(name) => {
                self.alter(&table, clauses)
            }
            Statement::Create { table, unless_exists: false }
                if let Some(table) = followed(table)
                    && !self.tables.memo.overlap.contains(&id) =>
            {
                self.doubt(&table.schema.name, "was created again");
            }
            Statement::Create { table, .. } => self.look_for(slice::from_ref(table), &id),
            Statement::Replace(names) => {
                self.replace(|tables, name| tables.includes(names, name));
                self.look_for(names, &id);
            }
            Statement::DropDatabase(database) => {
                self.replace(|tables, name| tables.means(database, &name.database))
            }
            Statement::Opaque(names) => self.write(names),
            _ => {}
        }
        Ok(())
    }

    /// Ends the session, if one of these tables may have come into being since the catalog was read.
    fn look_for(&mut self, names: &[TableName], id: &TransactionId) {
        let is_new =
            |name| selects(&self.tables.patterns, name) && self.tables.named(name).is_none();
        if !self.tables.surveyed.contains(id) && names.iter().any(is_new) {
            self.revise();
        }
    }

    fn replace(&mut self, is_meant: impl Fn(&Tables, &TableName) -> bool) {
        let Memo { missing, dropped, .. } = &self.tables.memo;
        let mut names = self.followed();
        names.extend(missing.difference(dropped).cloned());
        names.retain(|name| is_meant(&self.tables, name));
        for name in names {
            self.met_ddl = true;
            self.revise().forget(&name);
            self.revise().dropped.insert(name);
        }
    }

    /// A view, a trigger or a function may have taken the write to any table of the same database.
    /// The statement's text is not shown, since it may hold any of their values.
    fn write(&mut self, names: &[TableName]) {
        const REMEDY: &str = "keep `binlog_format = ROW` in every session";
        let mut reached = self.followed();
        reached
            .retain(|name| names.iter().any(|it| self.tables.means(&it.database, &name.database)));
        for name in &reached {
            self.doubt(name, &format!("may have been changed by a statement that was logged without its rows; {REMEDY}"));
        }
        let is_elsewhere =
            reached.is_empty() && !names.iter().any(|it| SYSTEM_DATABASES.contains(&&*it.database));
        if is_elsewhere && !std::mem::replace(&mut self.met_statement, true) {
            warn!(
                "a write to another database was logged as a statement, so whatever its triggers and functions did here is not seen; {REMEDY}"
            );
        }
    }

    fn alter(&mut self, table: &Arc<Table>, clauses: &[Token]) {
        let (old, name) = (&table.definition, &table.schema.name);
        let new = alter::apply(
            old,
            Words { rest: clauses, database: &name.database },
            &self.tables.collations,
        );
        let is_changed = new
            .as_ref()
            .is_none_or(|new| new.version != old.version || new.collation != old.collation);
        match new {
            Some(new) if is_changed => self.revise().learn(new),
            // A new session warns of a new cascade.
            Some(_)
                if clauses.iter().any(|it| it.to_string().eq_ignore_ascii_case("REFERENCES")) =>
            {
                _ = self.revise()
            }
            Some(_) => {}
            None => self.revise().forget(name),
        }
        self.met_ddl |= is_changed;
    }

    pub(super) fn doubt(&mut self, name: &TableName, cause: &str) {
        if self.open.as_mut().is_none_or(|open| open.doubted.insert(name.clone())) {
            warn!("{name} will be resynced, as it {cause}");
            self.revise().forget(name);
        }
    }
}

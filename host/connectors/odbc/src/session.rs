//! One connection's commands, on the thread that may block for them.
//!
//! The driver never commits by itself. A script outside a transaction is committed at its end.
//!
//! **DDL that commits by itself** needs a lock that outlasts a commit, and few databases offer one
//! to every user. So a second connection inserts a row for the pipeline into `_weir_pipelines`, and
//! never commits it. Whoever inserts the same key waits until that connection ends.

use std::sync::Once;

use tracing::warn;
use weir_manifest::DataSource;
use weir_model::{Error, ErrorKind, Result};
use weir_sql::{Script, TextRow, quote};

use crate::{
    commands::{self, ASK, Command, LOCK, UNLOCK},
    driver::{Array, Cell, Fault, Link},
    errors,
    products::{self, Product},
};

pub(crate) type Cells = Vec<Cell<'static>>;

pub(crate) struct Session {
    link: Link,
    source: DataSource,
    pub product: &'static Product,
    in_transaction: bool,
    /// A statement has failed since the last rollback. A driver or a server may then have undone more
    /// than that statement, and begun another transaction unseen.
    is_spoiled: bool,
    lock: Option<Box<Self>>,
}

impl Session {
    pub(crate) fn open(source: DataSource) -> Result<Self> {
        let refused = |fault| conceal(&source, errors::connecting(&fault));
        let mut link = Link::open(source.connection_string().expose()).map_err(refused)?;
        let (name, version) = link.product().map_err(refused)?;
        let product = products::find(source.dialect, &name, &version)?;
        link.wire = product.wire;
        let session =
            Self { link, source, product, in_transaction: false, is_spoiled: false, lock: None };
        // Before there is a transaction, whose rollback could undo them.
        let unsuited = |error: Error| match error.kind {
            ErrorKind::Transient => error,
            _ => Error::misconfigured(error.message)
                .help("check `dialect`, and that the driver is the one for Unicode"),
        };
        for setting in product.settings {
            session.query(setting, &[]).map_err(unsuited)?;
        }
        session.check_unicode()?;
        session.link.hold_commits().map_err(|fault| session.error(&fault))?;
        Ok(session)
    }

    /// A driver or a database with a smaller character set puts `?` for what it lacks, with no error.
    fn check_unicode(&self) -> Result<()> {
        const SAMPLE: &str = "é中😀";
        static WARNING: Once = Once::new();
        match self.query(self.product.echo, &[Cell::Text(SAMPLE.into())]) {
            Ok(rows) if rows.concat() == [SAMPLE] => {}
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            _ => WARNING.call_once(|| {
                warn!(
                    "{} or its driver does not keep all of Unicode, and may replace the characters that it lacks; choose UTF-8 for both",
                    self.source.address()
                );
            }),
        }
        Ok(())
    }

    pub(crate) fn run(&mut self, Script { sql, parameters, .. }: Script) -> Result<Vec<TextRow>> {
        let commands = commands::split(&sql, parameters, self.product)?;
        let rows: Result<Vec<_>> = commands.iter().map(|command| self.obey(command)).collect();
        self.settle(rows).map(|rows| rows.concat())
    }

    /// Runs one query that is in the product's own SQL already.
    pub(crate) fn look(&mut self, sql: &str, parameters: &[Cell<'_>]) -> Result<Vec<TextRow>> {
        let rows = self.query(sql, parameters);
        self.settle(rows)
    }

    /// Hands each row of a query to `take`, until that returns false.
    pub(crate) fn stream(&mut self, sql: &str, mut take: impl FnMut(Cells) -> bool) -> Result<()> {
        let commands = commands::split(sql, Vec::new(), self.product)?;
        let streamed = commands.iter().try_for_each(|Command { sql, parameters }| {
            self.each_row(sql, &self.bind(parameters), &mut take)
                .map_err(|fault| self.error(&fault))
        });
        self.settle(streamed)
    }

    /// Runs a statement for each value in the arrays. Returns whether it gave a row.
    pub(crate) fn execute(&mut self, sql: &str, arrays: &[Array]) -> Result<bool> {
        let mut has_rows = false;
        let outcome = self.each_row(sql, arrays, &mut |_| {
            has_rows = true;
            true
        });
        self.settle(outcome.map(|()| has_rows).map_err(|fault| self.error(&fault)))
    }

    fn obey(&mut self, command: &Command) -> Result<Vec<TextRow>> {
        let (sql, savepoints) = (&*command.sql, &self.product.savepoints);
        let verbs = [
            ("SAVEPOINT ", savepoints.set),
            ("ROLLBACK TO SAVEPOINT ", savepoints.undo),
            ("RELEASE SAVEPOINT ", savepoints.release),
        ];
        if let Some((name, statements)) =
            verbs.iter().find_map(|(verb, it)| Some((sql.strip_prefix(verb)?, it)))
        {
            statements
                .iter()
                .try_for_each(|it| self.query(&it.replace("{}", name), &[]).map(drop))?;
            self.is_spoiled &= !sql.starts_with("ROLLBACK");
            return Ok(Vec::new());
        }
        if let Some((question, table)) = command.argument(ASK) {
            return self.answer(question, &table);
        }
        if let Some((_, pipeline)) = command.argument(LOCK) {
            return self.take_lock(&pipeline).map(|()| vec![vec!["1".to_owned()]]);
        }
        match sql {
            UNLOCK => self.lock = None,
            "BEGIN" => self.in_transaction = true,
            "COMMIT" if self.is_spoiled => {
                return Err(Error::transient(
                    "a transaction cannot commit after one of its statements has failed",
                ));
            }
            "COMMIT" | "ROLLBACK" => self.end(sql == "COMMIT")?,
            _ => return self.query(sql, &command.parameters),
        }
        Ok(Vec::new())
    }

    fn answer(&mut self, question: &str, table: &str) -> Result<Vec<TextRow>> {
        if question == "CannotWrite" {
            self.check_grants(table)?;
        }
        let Some(sql) = self.product.catalog.query(question) else { return Ok(Vec::new()) };
        self.query(sql, &vec![Cell::Text(table.into()); sql.matches('?').count()])
    }

    /// Tries each kind of statement on no rows, and rolls back. A file has no grants, only a lock.
    fn check_grants(&mut self, name: &str) -> Result<()> {
        let columns = self.answer("Columns", name)?;
        let column =
            columns.iter().rfind(|it| it[2] != "1").filter(|_| !self.product.has_one_writer);
        let Some(column) = column else { return Ok(()) };
        let (table, column) = (quote(name), quote(&column[0]));
        for sql in [
            format!("INSERT INTO {table} ({column}) SELECT {column} FROM {table} WHERE 1 = 0"),
            format!("UPDATE {table} SET {column} = {column} WHERE 1 = 0"),
            format!("DELETE FROM {table} WHERE 1 = 0"),
        ] {
            let outcome = self.each_row(&sql, &[], &mut |_| true);
            self.end(false)?;
            if let Some(fault) = outcome.err().filter(|it| self.product.codes.is_denial(it)) {
                let help = Some(format!(
                    "grant SELECT, INSERT, UPDATE and DELETE on {table} to the connection's user"
                ));
                return Err(Error { help, ..self.error(&fault) });
            }
        }
        Ok(())
    }

    fn take_lock(&mut self, pipeline: &str) -> Result<()> {
        if !self.product.has_transactional_ddl && self.lock.is_none() {
            let holder = Self::open(self.source.clone())?;
            let insert = r#"INSERT INTO "_weir_pipelines" (pipeline) VALUES (?)"#;
            holder.query(insert, &[Cell::Text(format!("{pipeline}/*").into())]).map_err(
                |error| {
                    error.within("cannot wait for another run of this pipeline to alter a table")
                },
            )?;
            self.lock = Some(Box::new(holder));
        }
        Ok(())
    }

    /// Ends what a script began that asked for no transaction.
    fn settle<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.is_spoiled |= outcome.is_err();
        let ended = if self.in_transaction { Ok(()) } else { self.end(outcome.is_ok()) };
        outcome.and_then(|value| ended.map(|()| value))
    }

    fn end(&mut self, commit: bool) -> Result<()> {
        (self.in_transaction, self.is_spoiled) = (false, false);
        self.link.end(commit).map_err(|fault| self.error(&fault))
    }

    fn query(&self, sql: &str, parameters: &[Cell<'_>]) -> Result<Vec<TextRow>> {
        let mut rows = Vec::new();
        let outcome = self.each_row(sql, &self.bind(parameters), &mut |row| {
            rows.push(row.into_iter().map(Cell::into_text).collect());
            true
        });
        outcome.map(|()| rows).map_err(|fault| self.error(&fault))
    }

    fn bind(&self, parameters: &[Cell<'_>]) -> Vec<Array> {
        parameters.chunks(1).map(|cell| Array::new(cell, false, self.product.wire)).collect()
    }

    fn each_row(
        &self,
        sql: &str,
        arrays: &[Array],
        take: &mut dyn FnMut(Cells) -> bool,
    ) -> Result<(), Fault> {
        let mut statement = self.link.execute(sql, arrays)?;
        while statement.next_row()?.is_some_and(&mut *take) {}
        Ok(())
    }

    fn error(&self, fault: &Fault) -> Error {
        let error = self.product.codes.classify(fault);
        // Drivers have many ways to say that the connection is lost.
        let is_lost = error.kind != ErrorKind::Transient && self.link.is_dead();
        conceal(&self.source, if is_lost { Error::transient(error.message) } else { error })
    }
}

fn conceal(source: &DataSource, error: Error) -> Error {
    Error { message: source.conceal(&error.message), ..error }
}

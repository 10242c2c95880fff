//! A session on a thread of its own, so that no async thread waits for a driver.
//!
//! When the connection is dropped, the thread finishes the call that it is in, rolls back and ends.

use std::{marker::PhantomData, sync::mpsc as blocking};

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};
use weir_manifest::DataSource;
use weir_model::{Error, ErrorKind, Result, Value};
use weir_sql::{Connection, Row, Scan, Script, Table, TextRow};

use crate::{
    Rules,
    driver::Cell,
    products::Product,
    session::{Cells, Session},
    statements::{Statement, Statements},
};

/// Drivers are written for the stack of a C program's main thread.
const STACK_BYTES: usize = 8 << 20;
/// A query's rows cross from the thread in parcels of about this size.
const PARCEL_BYTES: usize = 64 << 10;

type Job = Box<dyn FnOnce(&mut Session) + Send>;

pub(crate) struct Odbc<R> {
    jobs: blocking::Sender<Job>,
    /// Closes when the session has ended.
    ended: oneshot::Receiver<()>,
    pub(crate) product: &'static Product,
    rules: PhantomData<R>,
}

impl<R: Rules> Odbc<R> {
    pub(crate) async fn open(source: DataSource) -> Result<Self> {
        let (jobs, inbox) = blocking::channel::<Job>();
        let ((opened, opening), (alive, ended)) = (oneshot::channel(), oneshot::channel());
        let serve = move || {
            let (_alive, session) = (alive, Session::open(source));
            drop(opened.send(session.as_ref().map(|it| it.product).map_err(Error::clone)));
            if let Ok(mut session) = session {
                inbox.iter().for_each(|job| job(&mut session));
            }
        };
        let thread = std::thread::Builder::new().name("odbc".into()).stack_size(STACK_BYTES);
        thread.spawn(serve).map_err(Error::transient)?;
        Ok(Self { jobs, ended, product: opening.await.map_err(lost)??, rules: PhantomData })
    }

    /// The job starts at once, rather than when its outcome is awaited.
    pub(crate) fn start<T, J>(&self, job: J) -> impl Future<Output = Result<T>> + use<R, T, J>
    where
        T: Send + 'static,
        J: FnOnce(&mut Session) -> Result<T> + Send + 'static,
    {
        let (done, outcome) = oneshot::channel();
        drop(self.jobs.send(Box::new(move |session| drop(done.send(job(session))))));
        async { outcome.await.map_err(lost)? }
    }

    /// Runs a statement for each row in turn. Returns whether it found any.
    async fn each(&self, statement: &Statement<'_>, mut rows: &[Row<'_>]) -> Result<bool> {
        let mut found = false;
        while !rows.is_empty() {
            let (sql, arrays) =
                (statement.sql.clone(), statement.bind::<R>(self.product, &mut rows)?);
            found |= self.start(move |session| session.execute(&sql, &arrays)).await?;
        }
        Ok(found)
    }
}

fn lost(_: oneshot::error::RecvError) -> Error {
    Error::fatal("internal error: the thread of an ODBC connection has ended")
}

#[async_trait]
impl<R: Rules> Connection for Odbc<R> {
    const BINDS_ARRAYS: bool = true;

    async fn run(&mut self, script: Script) -> Result<Vec<TextRow>> {
        self.start(|session| session.run(script)).await
    }

    async fn stream(&mut self, sql: String, scan: &mut Scan<'_>) -> Result<()> {
        let (sender, mut parcels) = mpsc::channel::<Vec<Cells>>(2);
        let outcome = self.start(move |session| {
            let (mut parcel, mut bytes) = (Vec::new(), 0);
            session.stream(&sql, |row| {
                bytes += row.iter().map(Cell::size).sum::<usize>();
                parcel.push(row);
                bytes < PARCEL_BYTES || {
                    bytes = 0;
                    sender.blocking_send(std::mem::take(&mut parcel)).is_ok()
                }
            })?;
            drop(sender.blocking_send(parcel));
            Ok(())
        });
        while let Some(parcel) = parcels.recv().await {
            for mut row in parcel {
                // The scan knows what type each number should be of.
                for cell in row.iter_mut().filter(|it| matches!(it, Cell::Float(_))) {
                    *cell = Cell::Text(cell.clone().into_text().into());
                }
                scan.push(row.iter().map(|cell| match cell {
                    Cell::Text(text) => Value::Text(text),
                    Cell::Bytes(bytes) => Value::Bytes(bytes),
                    Cell::Null | Cell::Float(_) => Value::Null,
                }));
                scan.send_if_full().await?;
            }
        }
        outcome.await
    }

    fn can_append(&self, table: &Table) -> bool {
        !table.schema.key.is_empty() && self.product.upsert.is_slower_than_insert(table)
    }

    async fn append(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        match self.each(&Statements::<R>::new(table, self.product).insert(), rows).await {
            Err(error) if error.kind == ErrorKind::Rejected => Ok(false),
            inserted => inserted.map(|_| true),
        }
    }

    async fn put(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<()> {
        let statements = Statements::<R>::new(table, self.product);
        if table.schema.key.is_empty() {
            return self.each(&statements.insert(), rows).await.map(drop);
        }
        let upsert = statements.upsert();
        for rows in rows.chunk_by(|&a, &b| statements.can_upsert(a) == statements.can_upsert(b)) {
            if statements.can_upsert(rows[0]) {
                self.each(&upsert, rows).await?;
                continue;
            }
            let (find, update, insert) =
                (statements.find(), statements.update(), statements.insert());
            for row in rows.chunks(1) {
                let write =
                    if self.each(&find, row).await? { update.as_ref() } else { Some(&insert) };
                if let Some(write) = write {
                    self.each(write, row).await?;
                }
            }
        }
        Ok(())
    }

    async fn delete(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<()> {
        let (statements, identity) =
            (Statements::<R>::new(table, self.product), table.schema.identity());
        if !table.schema.key.is_empty() {
            return self.each(&statements.delete(), rows).await.map(drop);
        }
        let is_null = |row: &Row<'_>, column| row.get(column) == Value::Null;
        for rows in
            rows.chunk_by(|a, b| identity.iter().all(|&it| is_null(a, it) == is_null(b, it)))
        {
            self.each(&statements.delete_one_like(rows[0]), rows).await?;
        }
        Ok(())
    }

    async fn close(self) {
        drop(self.jobs);
        _ = self.ended.await;
    }
}

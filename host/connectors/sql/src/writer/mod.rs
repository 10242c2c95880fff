//! One connection's transactions.

mod removal;
mod schema;

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use foldhash::HashMap;
use weir_model::{
    Batch, Clear, Entries, Error, ErrorKind, Fence, Reshape, Reshaped, Result, Schema, Scope,
    Write, Writer,
};

use crate::{
    Connection, Row, Script, Table, TextRow, bookkeeping,
    catalog::Catalog,
    plan::{Step, only_inserts, plan},
    unfit::Substitutions,
};

/// Fewer rows than this are not worth a bulk path's extra round trips.
const BULK_ROWS: usize = 200;

pub(crate) struct SqlWriter<C> {
    connection: C,
    fence: Fence,
    catalog: Catalog,
    checkpoints: Arc<Table>,
    tables: HashMap<Arc<Schema>, Arc<Table>>,

    in_transaction: bool,
    /// Statements not yet sent, and the tables that they change.
    script: Script,
    scripted: BTreeSet<String>,
    /// Tables of marks to drop after the commit.
    swept: Vec<Arc<Schema>>,
    substitutions: Option<Substitutions>,
}

impl<C: Connection> SqlWriter<C> {
    pub(crate) async fn new(mut connection: C, fence: Fence, substitutes: bool) -> Result<Self> {
        bookkeeping::mark_writer(&mut connection, &fence).await?;
        let mut catalog = Catalog::read(&mut connection).await?;
        let [_, checkpoints] = bookkeeping::schemas();
        let checkpoints = Arc::new(catalog.prepare(&mut connection, &checkpoints).await?);
        let (tables, in_transaction, script, scripted, swept) = Default::default();
        Ok(Self {
            connection,
            fence,
            catalog,
            checkpoints,
            tables,
            in_transaction,
            script,
            scripted,
            swept,
            substitutions: substitutes.then(Substitutions::default),
        })
    }

    fn table(&self, write: &Write) -> Result<Arc<Table>> {
        let table = self.tables.get(match write {
            Write::Changes(batch) | Write::Displace { batch, .. } => &batch.schema,
            Write::Clear(clear) => &clear.table,
        });
        table.cloned().ok_or_else(|| {
            Error::fatal("internal error: a table was written before it was prepared")
        })
    }

    fn begin(&mut self) {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.script.statement(C::BEGIN);
        }
    }

    /// The script, with room for a statement on `table`.
    async fn script_for(&mut self, table: &Table) -> Result<&mut Script> {
        if self.script.is_full() {
            self.flush().await?;
        }
        self.begin();
        if !self.scripted.contains(&table.name) && !table.name.starts_with("_weir_seen_") {
            self.scripted.insert(table.name.clone());
        }
        Ok(&mut self.script)
    }

    /// The connection, once it has had the script, for rows of `table` that go by another way.
    async fn connection_for(&mut self, table: &Table) -> Result<&mut C> {
        self.script_for(table).await?;
        self.flush().await?;
        Ok(&mut self.connection)
    }

    async fn flush(&mut self) -> Result<Vec<TextRow>> {
        let tables = Vec::from_iter(std::mem::take(&mut self.scripted));
        if self.script.sql.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.connection.run(std::mem::take(&mut self.script)).await;
        rows.and_then(Script::check_patches).map_err(|error| loading(&tables, error))
    }

    /// Sends the script, and holds the epoch until the transaction ends.
    async fn check_epoch(&mut self) -> Result<()> {
        self.begin();
        self.script.statement(&bookkeeping::hold_epoch::<C>(&self.fence));
        bookkeeping::check_epoch(&self.flush().await?, &self.fence)
    }

    async fn apply(&mut self, table: &Table, batches: &[&Batch]) -> Result<()> {
        // A copy or a bulk insert needs no plan, unless the target finds a key taken.
        let inserts = only_inserts(table, batches);
        if let Some(rows) = &inserts
            && self.append(table, rows).await?
        {
            return Ok(());
        }
        let fit = |&batch| match &mut self.substitutions {
            // A letter reads the same with NULL as with an empty text.
            Some(_) if C::EMPTY_IS_NULL && table.schema.holds_letters() => Ok(Cow::Borrowed(batch)),
            Some(substitutions) => substitutions.apply::<C>(table, batch),
            None => Ok(Cow::Borrowed(batch)),
        };
        let batches: Vec<_> = batches.iter().map(fit).collect::<Result<_>>()?;
        let untried =
            inserts.is_none() || batches.iter().any(|batch| matches!(batch, Cow::Owned(_)));
        for step in plan(table, &Vec::from_iter(batches.iter().map(Cow::as_ref)))? {
            match step {
                Step::Delete(rows) => self.delete(table, &rows).await?,
                Step::Write { rows, new } => {
                    if !(new && untried && self.append(table, &rows).await?) {
                        self.put(table, &rows).await?;
                    }
                }
                Step::Patch(row) => self.script_for(table).await?.patch::<C>(table, row)?,
                Step::Move { old, new } => {
                    self.script_for(table).await?.move_row::<C>(table, old, new)?
                }
            }
        }
        Ok(())
    }

    async fn put(&mut self, table: &Table, mut rows: &[Row<'_>]) -> Result<()> {
        if rows.len() >= BULK_ROWS && self.connection.can_replace(table) {
            self.begin();
            self.flush().await?;
            self.connection.replace(table, &mut rows).await.map_err(loading_into(table))?;
        }
        if C::BINDS_ARRAYS && !rows.is_empty() {
            let connection = self.connection_for(table).await?;
            return connection.put(table, rows).await.map_err(loading_into(table));
        }
        while !rows.is_empty() {
            self.script_for(table).await?.write::<C>(table, &mut rows)?;
        }
        Ok(())
    }

    async fn delete(&mut self, table: &Table, mut rows: &[Row<'_>]) -> Result<()> {
        if C::BINDS_ARRAYS && !rows.is_empty() {
            let connection = self.connection_for(table).await?;
            return connection.delete(table, rows).await.map_err(loading_into(table));
        }
        while !rows.is_empty() {
            self.script_for(table).await?.delete::<C>(table, &mut rows)?;
        }
        Ok(())
    }

    async fn append(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        if rows.len() < BULK_ROWS || !self.connection.can_append(table) {
            return Ok(false);
        }
        self.script_for(table).await?.statement("SAVEPOINT appending");
        self.flush().await?;
        let appended = self.connection.append(table, rows).await.map_err(loading_into(table))?;
        if !appended {
            self.script.statement("ROLLBACK TO SAVEPOINT appending");
        }
        self.script.statement("RELEASE SAVEPOINT appending");
        Ok(appended)
    }

    async fn write_by_table(&mut self, writes: &mut [(Arc<Table>, &Write)]) -> Result<()> {
        // Each table's writes come together, except that tables with foreign keys stay interleaved.
        writes.sort_by(|(a, _), (b, _)| {
            (!a.tied).then_some(&a.name).cmp(&(!b.tied).then_some(&b.name))
        });
        for run in writes.chunk_by(|(a, _), (b, _)| Arc::ptr_eq(a, b)) {
            let (table, mut batches) = (&run[0].0, Vec::new());
            for (_, write) in run {
                match write {
                    Write::Changes(batch) => batches.push(batch),
                    Write::Clear(clear) => {
                        self.apply(table, &std::mem::take(&mut batches)).await?;
                        self.clear(table, clear).await?;
                    }
                    Write::Displace { batch, scope, marks } => {
                        self.displace(table, batch, scope, marks.as_ref()).await?
                    }
                }
            }
            self.apply(table, &batches).await?;
        }
        Ok(())
    }

    /// Forgets the statements not yet sent, and runs this one instead.
    async fn undo(&mut self, sql: &str) -> Result<()> {
        (self.script, self.scripted) = Default::default();
        self.connection.query(C::after_rejection(sql)).await.map(drop)
    }
}

#[async_trait]
impl<C: Connection> Writer for SqlWriter<C> {
    fn has_table(&self, name: &str) -> bool {
        self.catalog.find(name).is_some()
    }

    async fn prepare(&mut self, schema: &Arc<Schema>) -> Result<()> {
        if !self.tables.contains_key(schema) {
            let table = Arc::new(self.catalog.prepare(&mut self.connection, schema).await?);
            self.tables.insert(schema.clone(), table);
        }
        Ok(())
    }

    async fn widen(&mut self, table: &Arc<Schema>, columns: &[usize]) -> Result<()> {
        let help = "change the column's type by hand, and run again";
        self.grow(table, columns)
            .await
            .map_err(|error| error.within(format_args!("cannot widen {}", table.name)).help(help))
    }

    async fn reshape(&mut self, plan: &Reshape, intent: &Entries) -> Result<Reshaped> {
        self.alter(plan, intent)
            .await
            .map_err(|error| error.within(format_args!("cannot alter {}", plan.table.name)))
    }

    async fn reset_marks(&mut self, table: &Arc<Schema>, marks: &Schema) -> Result<()> {
        self.under_lock(&Entries::new(), async |it| it.create_marks(table, marks).await).await
    }

    async fn discard(&mut self, table: &str, scope: &Scope) -> Result<()> {
        self.remove(table, scope)
            .await
            .map_err(|error| error.within(format_args!("cannot drop {table}")))
    }

    async fn write(&mut self, writes: &[Write]) -> Result<()> {
        let mut writes: Vec<_> =
            writes.iter().map(|it| Ok((self.table(it)?, it))).collect::<Result<_>>()?;
        // Deleting a row that others refer to could take them with it.
        writes.retain(|(table, it)| {
            !matches!(it, Write::Displace { .. }) || !table.rival_keys.is_empty() && !table.tied
        });
        // Whatever reads the marks must follow all those that came before it.
        let stands_alone = |write: &Write| {
            matches!(write, Write::Displace { .. } | Write::Clear(Clear { marks: Some(_), .. }))
        };
        for writes in writes.chunk_by_mut(|a, b| !stands_alone(a.1) && !stands_alone(b.1)) {
            self.write_by_table(writes).await?;
        }
        Ok(())
    }

    async fn attempt(&mut self, writes: &[Write]) -> Result<()> {
        self.begin();
        self.script.statement("SAVEPOINT attempt");
        self.flush().await?;
        let swept = self.swept.len();
        let attempted = async {
            self.write(writes).await?;
            self.flush().await.map(drop)
        };
        let outcome = attempted.await;
        if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Rejected) {
            self.swept.truncate(swept);
            self.undo("ROLLBACK TO SAVEPOINT attempt").await?;
        }
        // It goes with the next script, since this one's result may be what rejects it.
        self.script.statement("RELEASE SAVEPOINT attempt");
        outcome
    }

    async fn abandon(&mut self) -> Result<()> {
        (self.in_transaction, self.swept) = (false, Vec::new());
        self.undo(C::ROLLBACK).await
    }

    async fn commit(&mut self, checkpoints: &Entries) -> Result<()> {
        self.begin();
        let table = self.checkpoints.clone();
        let batch = bookkeeping::checkpoint_rows::<C>(&table.schema, &self.fence, checkpoints)?;
        let rows: Vec<_> =
            (0..batch.len() as u32).map(|index| Row { rows: &batch, index }).collect();
        let (mut rows, tables) = (&rows[..], Vec::from_iter(self.scripted.clone()));
        if C::BINDS_ARRAYS {
            self.put(&table, std::mem::take(&mut rows)).await?;
        }
        while !rows.is_empty() {
            self.script.write::<C>(&table, &mut rows)?;
        }
        self.check_epoch().await?;
        self.connection.query("COMMIT".into()).await.map_err(|error| loading(&tables, error))?;
        self.in_transaction = false;
        for marks in std::mem::take(&mut self.swept) {
            self.connection.query(format!("DROP TABLE {}", C::quote(&marks.name.table))).await?;
        }
        Ok(())
    }
}

fn loading_into(table: &Table) -> impl FnOnce(Error) -> Error {
    move |error| loading(std::slice::from_ref(&table.name), error)
}

fn loading(tables: &[String], error: Error) -> Error {
    let error = match tables {
        [] => error.within("cannot store a checkpoint"),
        tables => error.within(format_args!("cannot load {}", tables.join(" or "))),
    };
    match error.kind {
        ErrorKind::Rejected => error.help(
            "change the target's table, or the row with `where` or a filter, and run again; nothing is lost meanwhile",
        ),
        _ => error,
    }
}

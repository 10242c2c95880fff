//! One connection's transactions.

mod schema;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use foldhash::HashMap;
use weir_model::{
    Batch, Column, Error, ErrorKind, Fence, Reshape, Reshaped, Result, Route, Schema, Scope, Write,
    Writer,
};

use crate::{
    Binding, Connection, Row, Script, Table, TextRow, bookkeeping,
    catalog::Catalog,
    plan::{Step, only_inserts, plan},
    unfit::Substitutions,
};

/// Fewer new rows than this are not worth the bulk path's extra round trips.
const BULK_ROWS: usize = 200;

pub(crate) struct SqlWriter<C> {
    connection: C,
    fence: Fence,
    catalog: Catalog,
    checkpoints: Arc<Table>,
    tables: HashMap<Arc<Schema>, Arc<Table>>,
    /// Each prepared table under the name that the pipeline calls it.
    by_name: HashMap<Arc<str>, Arc<Table>>,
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
        let mut catalog = Catalog::read(&mut connection).await?;
        let [_, checkpoints] = bookkeeping::schemas();
        let checkpoints = Arc::new(catalog.prepare(&mut connection, &checkpoints).await?);
        let (tables, by_name, in_transaction, script, scripted, swept) = Default::default();
        Ok(Self {
            connection,
            fence,
            catalog,
            checkpoints,
            tables,
            by_name,
            in_transaction,
            script,
            scripted,
            swept,
            substitutions: substitutes.then(Substitutions::default),
        })
    }

    fn table(&self, write: &Write) -> Result<Arc<Table>> {
        let table = match write {
            Write::Changes(batch) => self.tables.get(&batch.schema),
            Write::Clear { table, .. } | Write::Sweep { table, .. } => {
                self.by_name.get(table.as_str())
            }
        };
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
        if !Arc::ptr_eq(&table.schema, &self.checkpoints.schema)
            && !self.scripted.contains(&table.name)
        {
            self.scripted.insert(table.name.clone());
        }
        Ok(&mut self.script)
    }

    async fn flush(&mut self) -> Result<Vec<TextRow>> {
        let tables = Vec::from_iter(std::mem::take(&mut self.scripted));
        self.connection
            .run(std::mem::take(&mut self.script))
            .await
            .map_err(|error| loading(&tables, error))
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
            Some(substitutions) => substitutions.apply::<C>(table, batch),
            None => Ok(Cow::Borrowed(batch)),
        };
        let batches: Vec<_> = batches.iter().map(fit).collect::<Result<_>>()?;
        let untried =
            inserts.is_none() || batches.iter().any(|batch| matches!(batch, Cow::Owned(_)));
        for step in plan(table, &Vec::from_iter(batches.iter().map(Cow::as_ref)))? {
            match step {
                Step::Delete(rows) => {
                    let mut rows = &rows[..];
                    while !rows.is_empty() {
                        self.script_for(table).await?.delete::<C>(table, &mut rows)?;
                    }
                }
                Step::Write { rows, new } => {
                    let appended = new && untried && self.append(table, &rows).await?;
                    let mut rows = if appended { &[] } else { &rows[..] };
                    while !rows.is_empty() {
                        self.script_for(table).await?.write::<C>(table, &mut rows)?;
                    }
                }
                Step::Move { old, new } => {
                    self.script_for(table).await?.move_row::<C>(table, old, new)?
                }
            }
        }
        Ok(())
    }

    async fn append(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        if rows.len() < BULK_ROWS || !self.connection.can_append(table) {
            return Ok(false);
        }
        self.script_for(table).await?.statement("SAVEPOINT bulk");
        self.flush().await?;
        let appended = self.connection.append(table, rows).await;
        let appended =
            appended.map_err(|error| loading(std::slice::from_ref(&table.name), error))?;
        if !appended {
            self.script.statement("ROLLBACK TO SAVEPOINT bulk");
        }
        self.script.statement("RELEASE SAVEPOINT bulk");
        Ok(appended)
    }

    async fn write_by_table(&mut self, writes: &[Write]) -> Result<()> {
        let mut writes: Vec<_> =
            writes.iter().map(|it| Ok((self.table(it)?, it))).collect::<Result<_>>()?;
        // Each table's writes come together, except that tables with foreign keys stay interleaved.
        writes.sort_by(|(a, _), (b, _)| {
            (!a.tied).then_some(&a.name).cmp(&(!b.tied).then_some(&b.name))
        });
        for run in writes.chunk_by(|(a, _), (b, _)| Arc::ptr_eq(a, b)) {
            let (table, mut batches) = (&run[0].0, Vec::new());
            for (_, write) in run {
                let (scope, marks) = match write {
                    Write::Changes(batch) => {
                        batches.push(batch);
                        continue;
                    }
                    Write::Clear { scope, .. } => (scope, None),
                    Write::Sweep { scope, marks, .. } => (scope, Some(marks)),
                };
                self.apply(table, &std::mem::take(&mut batches)).await?;
                self.clear(table, scope, marks).await?;
            }
            self.apply(table, &batches).await?;
        }
        Ok(())
    }

    async fn clear(
        &mut self,
        table: &Table,
        scope: &Scope,
        marks: Option<&Arc<Schema>>,
    ) -> Result<()> {
        if scope.is_empty() {
            let others = bookkeeping::other_writers::<C>(&self.fence, &table.schema.name.table);
            self.script_for(table).await?.statement(&others);
            if let Some(other) = self.flush().await?.concat().first() {
                return Err(Error::fatal(format!("emptying {} would remove the rows of pipeline `{other}`", table.name))
                    .help("set `scope` in both pipelines; or, if that one is gone, delete its rows from `_weir_checkpoints`"));
            }
        }
        let mut sql =
            format!("DELETE FROM {} WHERE 1 = 1{}", table.quoted, table.within::<C>(scope, "AND")?);
        if let Some(marks) = marks {
            let equal = |(key, mark): (&Binding, &Column)| {
                format!("m.{} = {}.{}", mark.name, table.quoted, key.quoted)
            };
            let equal: Vec<_> = table.key().zip(&marks.columns).map(equal).collect();
            sql += &format!(
                " AND NOT EXISTS (SELECT 1 FROM {} m WHERE {})",
                marks.name,
                equal.join(" AND ")
            );
            self.swept.push(marks.clone());
        }
        self.script_for(table).await?.statement(&sql);
        Ok(())
    }
}

#[async_trait]
impl<C: Connection> Writer for SqlWriter<C> {
    async fn prepare(&mut self, schema: &Arc<Schema>) -> Result<()> {
        if !self.tables.contains_key(schema) {
            let table = Arc::new(self.catalog.prepare(&mut self.connection, schema).await?);
            self.by_name.insert(schema.name.table.clone(), table.clone());
            self.tables.insert(schema.clone(), table);
        }
        Ok(())
    }

    async fn reshape(
        &mut self,
        plan: &Reshape,
        intent: &BTreeMap<Route, String>,
    ) -> Result<Reshaped> {
        self.alter(plan, intent)
            .await
            .map_err(|error| error.within(format_args!("cannot alter {}", plan.table.name)))
    }

    async fn reset_marks(&mut self, table: &Arc<Schema>, marks: &Schema) -> Result<()> {
        self.create_marks(table, marks).await
    }

    async fn write(&mut self, writes: &[Write]) -> Result<()> {
        // A sweep must follow all the marks that came before it.
        let is_sweep = |write: &Write| matches!(write, Write::Sweep { .. });
        for writes in writes.chunk_by(|a, b| !is_sweep(a) && !is_sweep(b)) {
            self.write_by_table(writes).await?;
        }
        Ok(())
    }

    async fn commit(&mut self, checkpoints: &BTreeMap<Route, String>) -> Result<()> {
        self.begin();
        self.script.statement(&bookkeeping::hold_epoch::<C>(&self.fence));
        let table = self.checkpoints.clone();
        let batch = bookkeeping::checkpoint_rows(&table.schema, &self.fence, checkpoints)?;
        let rows: Vec<_> =
            (0..batch.len() as u32).map(|index| Row { rows: &batch, index }).collect();
        let mut rows = &rows[..];
        while !rows.is_empty() {
            self.script.write::<C>(&table, &mut rows)?;
        }
        let tables = Vec::from_iter(self.scripted.clone());
        bookkeeping::check_epoch(&self.flush().await?, &self.fence)?;
        self.connection.query("COMMIT".into()).await.map_err(|error| loading(&tables, error))?;
        self.in_transaction = false;
        for marks in std::mem::take(&mut self.swept) {
            self.connection.query(format!("DROP TABLE {}", marks.name)).await?;
        }
        Ok(())
    }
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

//! A writer's changes to tables themselves.

use std::{collections::BTreeMap, sync::Arc};

use weir_model::{Error, Layout, Reshape, Reshaped, Result, Route, Schema, Value, Writer};

use super::SqlWriter;
use crate::{Connection, Script, Table, bookkeeping, reshape::Reshaper};

impl<C: Connection> SqlWriter<C> {
    pub(super) async fn alter(
        &mut self,
        plan: &Reshape,
        intent: &BTreeMap<Route, String>,
    ) -> Result<Reshaped> {
        // A claim takes the same lock, so none can come between the check of the epoch and the DDL.
        self.connection
            .query(C::lock_pipeline(&self.fence.pipeline, true))
            .await
            .and_then(bookkeeping::check_lock)?;
        if C::TRANSACTIONAL_DDL {
            self.begin();
            self.script.statement(&bookkeeping::hold_epoch::<C>(&self.fence));
            bookkeeping::check_epoch(&self.flush().await?, &self.fence)?;
        } else {
            self.commit(intent).await?;
        }
        let outcome = match self.catalog.find(&plan.table.name.table).map(str::to_owned) {
            Some(name) => {
                Reshaper {
                    connection: &mut self.connection,
                    catalog: &mut self.catalog,
                    plan,
                    name,
                }
                .run()
                .await?
            }
            None => Reshaped::NeedsResync,
        };
        self.tables.clear();
        self.prepare(&plan.table).await?;
        self.connection.query(C::lock_pipeline(&self.fence.pipeline, false)).await?;

        let table = self.tables[&plan.table].clone();
        let blanks = Vec::from_iter(plan.blanked.iter().map(|name| C::quote(name)));
        for quoted in &blanks {
            let sql = format!(
                "UPDATE {} SET {quoted} = NULL{}",
                table.quoted,
                table.within::<C>(&plan.scope, "WHERE")?
            );
            self.script_for(&table).await?.statement(&sql);
        }
        for (column, value) in &plan.filled {
            let script = self.script_for(&table).await?;
            fill::<C>(&table, *column, value, script)?;
            script.statement(&table.within::<C>(&plan.scope, "WHERE")?);
        }
        Ok(outcome)
    }

    /// The marks' columns get the very types of the table's, so that the two compare as equals.
    pub(super) async fn create_marks(
        &mut self,
        schema: &Arc<Schema>,
        marks: &Schema,
    ) -> Result<()> {
        self.prepare(schema).await?;
        let (name, names) =
            (&marks.name.table, Vec::from_iter(marks.columns.iter().map(|it| it.name.as_str())));
        let columns = self.tables[schema]
            .key()
            .zip(&names)
            .map(|(column, name)| format!("{name} {}, ", column.declared));
        let (columns, key) = (columns.collect::<String>(), names.join(", "));
        let create =
            format!("CREATE TABLE {name} ({columns}PRIMARY KEY ({key})){}", C::TABLE_OPTIONS);
        let created = self.connection.query(format!("DROP TABLE IF EXISTS {name}; {create}")).await;
        created
            .map(drop)
            .map_err(|error| error.within(format_args!("cannot begin a resync of {}", schema.name)))
    }
}

fn fill<C: Connection>(
    table: &Table,
    column: usize,
    text: &str,
    script: &mut Script,
) -> Result<()> {
    let binding = &table.columns[column];
    let value = match binding.ty.layout() {
        Layout::Int => text.parse().ok().map(Value::Int),
        Layout::UInt => text.parse().ok().map(Value::UInt),
        _ => Some(Value::Text(text)),
    };
    script.push(&format!("UPDATE {} SET {} = ", table.quoted, binding.quoted));
    value
        .ok_or("it is not a number")
        .and_then(|value| C::write_value(binding, value, script))
        .map_err(|cause| {
            Error::rejected(format!(
                "the new column {} cannot take its default, {text:?}: {cause}",
                binding.quoted
            ))
        })
}

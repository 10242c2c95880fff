//! A writer's changes to tables themselves.

use std::sync::Arc;

use tracing::{info, warn};
use weir_model::{
    Column, Entries, Error, Layout, Reshape, Reshaped, Result, Schema, Type, Typing, Value, Writer,
};

use super::SqlWriter;
use crate::{
    Binding, Connection, Question, Retype, Script, Substitute, Table, bookkeeping,
    catalog::{self, Catalog},
    reshape::{self, Reshaper},
};

/// A column that can take its new type with no loss.
struct Narrow<'a> {
    column: &'a Column,
    existing: Binding,
    /// The new type, in the target's words.
    declared: String,
    retype: Retype,
}

impl<C: Connection> SqlWriter<C> {
    /// A claim takes the same lock, so none can come between the check of the epoch and the DDL.
    pub(super) async fn under_lock<T>(
        &mut self,
        intent: &Entries,
        ddl: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let locked = self.connection.query(C::lock_pipeline(&self.fence.pipeline, true)).await;
        locked.and_then(bookkeeping::check_lock)?;
        match self.connection.has_transactional_ddl() {
            true => self.check_epoch().await?,
            false => self.commit(intent).await?,
        }
        self.tables.clear();
        let outcome = ddl(self).await?;
        self.connection.query(C::lock_pipeline(&self.fence.pipeline, false)).await.map(|_| outcome)
    }

    pub(super) async fn alter(&mut self, plan: &Reshape, intent: &Entries) -> Result<Reshaped> {
        let reshape = async |writer: &mut Self| {
            let Self { connection, catalog, .. } = writer;
            let outcome = match catalog.find(&plan.table.name.table).map(str::to_owned) {
                Some(name) => Reshaper { connection, catalog, plan, name }.run().await?,
                None => Reshaped::NeedsResync,
            };
            writer.prepare(&plan.table).await.map(|()| outcome)
        };
        let outcome = self.under_lock(intent, reshape).await?;

        let table = self.tables[&plan.table].clone();
        for name in &plan.blanked {
            let Some(column) = reshape::column(&mut self.connection, &table.name, name).await?
            else {
                continue;
            };
            let sql = format!(
                "UPDATE {} SET {} = NULL WHERE {}",
                table.quoted,
                C::quote(&column[0]),
                table.within::<C>(&plan.scope)?
            );
            self.script_for(&table).await?.statement(&sql);
        }
        for (column, default) in &plan.filled {
            let Some(value) = self.fit_default(&table, *column, default) else { continue };
            let script = self.script_for(&table).await?;
            fill::<C>(&table, *column, &value, script)?;
            script.statement(&format!(" WHERE {}", table.within::<C>(&plan.scope)?));
        }
        Ok(outcome)
    }

    /// What older rows get for a new column's default, as any row would. `None` for NULL.
    fn fit_default(&self, table: &Table, column: usize, default: &str) -> Option<String> {
        let may_replace = self.substitutions.is_some() && !table.schema.key.contains(&column);
        match C::substitute(&table.columns[column], default).filter(|_| may_replace) {
            Some(Substitute { text, how_and_why }) => {
                let (table, column) = (&table.name, &table.schema.columns[column].name);
                warn!(
                    "the older rows' values in column `{column}` of {table} were replaced {how_and_why}"
                );
                text
            }
            None => Some(default.to_owned()),
        }
    }

    pub(super) async fn grow(&mut self, schema: &Arc<Schema>, columns: &[usize]) -> Result<()> {
        // Another process may have created the table.
        if self.catalog.find(&schema.name.table).is_none() {
            self.catalog = Catalog::read(&mut self.connection).await?;
        }
        let Some(name) = self.catalog.find(&schema.name.table).map(str::to_owned) else {
            return Ok(());
        };
        if self.narrow_columns(&name, schema, columns).await?.is_empty() {
            return Ok(());
        }
        let bound = Vec::from_iter(self.tables.keys().cloned());
        let widen = async |writer: &mut Self| {
            for narrow in writer.narrow_columns(&name, schema, columns).await? {
                writer.widen_column(&name, narrow).await?;
            }
            Ok(())
        };
        self.under_lock(&Entries::new(), widen).await?;
        self.commit(&Entries::new()).await?;
        for schema in &bound {
            self.prepare(schema).await?;
        }
        Ok(())
    }

    async fn widen_column(&mut self, name: &str, narrow: Narrow<'_>) -> Result<()> {
        let Narrow { column, existing, declared, retype } = narrow;
        let (table, quoted) = (C::quote(name), &existing.quoted);
        info!("column {quoted} of {name} goes from {} to {declared}", existing.declared);
        match retype {
            Retype::By(clause) => {
                self.connection.query(format!("ALTER TABLE {table} {clause}")).await?;
            }
            _ if self.catalog.is_tied(name) => {
                return Err(Error::misconfigured("it has foreign keys"));
            }
            _ => self.connection.rebuild(name, &existing, &declared).await?,
        }
        // The padding was the column's, and no part of any value.
        let is_now_text = (column.ty, column.typing) == (Type::Text, Typing::Inferred);
        if is_now_text && matches!(existing.stored, Some(Type::Decimal { scale: 1.., .. })) {
            // Databases agree only on how to trim spaces.
            let trim = |text: &str, end: char| {
                format!("REPLACE(RTRIM(REPLACE({text}, '{end}', ' ')), ' ', '{end}')")
            };
            let trimmed = trim(&trim(quoted, '0'), '.');
            self.connection.query(format!("UPDATE {table} SET {quoted} = {trimmed}")).await?;
        }
        Ok(())
    }

    async fn narrow_columns<'a>(
        &mut self,
        table: &str,
        schema: &'a Schema,
        columns: &[usize],
    ) -> Result<Vec<Narrow<'a>>> {
        let mut narrow = Vec::new();
        for described in catalog::ask(&mut self.connection, Question::Columns(table)).await? {
            let Some(index) = schema.find(&described[0]).filter(|it| columns.contains(it)) else {
                continue;
            };
            let (column, in_key) = (&schema.columns[index], schema.key.contains(&index));
            let existing = catalog::binding::<C>(column, &described);
            let retype = self.connection.retype(&existing, column, in_key, true);
            let any_value = format!("{} WHERE {} IS NOT NULL", C::quote(table), existing.quoted);
            let any_value = self.connection.any_row(&any_value);
            let grows = match existing.stored {
                _ if matches!(retype, Retype::Needless)
                    || C::implied_type(&existing.declared).is_none() =>
                {
                    false
                }
                Some(stored)
                    if reshape::widens(&self.connection, stored, column, in_key)
                        || column.ty == Type::Text =>
                {
                    stored != Type::Bytes || column.ty == stored
                }
                // It was made when it had had nothing but NULL.
                Some(Type::Text) => self.connection.query(any_value).await?.is_empty(),
                _ => false,
            };
            if grows {
                let declared = self.connection.declare(column, in_key);
                narrow.push(Narrow { column, existing, declared, retype });
            }
        }
        Ok(narrow)
    }

    /// The marks' columns get the very types of the table's, so that the two compare as equals.
    pub(super) async fn create_marks(
        &mut self,
        schema: &Arc<Schema>,
        marks: &Schema,
    ) -> Result<()> {
        self.prepare(schema).await?;
        let (name, names) = (
            C::quote(&marks.name.table),
            Vec::from_iter(marks.columns.iter().map(|it| it.name.as_str())),
        );
        let columns = self.tables[schema]
            .key()
            .zip(&names)
            .map(|(column, name)| format!("{name} {}, ", column.declared));
        let (columns, key) = (columns.collect::<String>(), names.join(", "));
        let create =
            format!("CREATE TABLE {name} ({columns}PRIMARY KEY ({key})){}", C::TABLE_OPTIONS);
        // Not every database has `IF EXISTS`.
        let exists = Catalog::read(&mut self.connection).await?.find(&marks.name.table).is_some();
        let sql = if exists { format!("DROP TABLE {name}; {create}") } else { create };
        let created = self.connection.query(sql).await;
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

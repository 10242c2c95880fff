//! Alters a table to follow its source.
//!
//! Each step first looks at the table as it is, so one that has been taken already, by another
//! shard or before a crash, does nothing.

use std::collections::BTreeSet;

use tracing::warn;
use weir_model::{Column, Error, ErrorKind, Reshape, Reshaped, Result, Type, names};

use crate::{
    Connection, Question, Rename, Retype, TextRow,
    catalog::{self, Catalog, ask},
};

pub(crate) struct Reshaper<'a, C> {
    pub connection: &'a mut C,
    pub catalog: &'a mut Catalog,
    pub plan: &'a Reshape,
    /// As the target spells it.
    pub name: String,
}

impl<C: Connection> Reshaper<'_, C> {
    /// Leaves only new columns to be added.
    pub(crate) async fn run(mut self) -> Result<Reshaped> {
        let Reshape { table, dropped, retyped, .. } = self.plan;
        if self.plan.rekeyed && !self.has_the_key().await? {
            return self.start_again("its key").await;
        }
        for name in dropped {
            if let Some(column) = self.column(name).await? {
                self.alter(format!("DROP COLUMN {}", C::quote(&column[0]))).await?;
            }
        }
        self.rename().await?;
        let mut outcome = Reshaped::Whole;
        for &index in retyped {
            let column = &table.columns[index];
            let Some(existing) = self.column(&column.name).await? else { continue };
            if self.convert(index, &existing).await? {
                continue;
            }
            if table.key.contains(&index) || self.plan.shared {
                return self.start_again(&format!("the type of `{}`", column.name)).await;
            }
            self.alter(format!("DROP COLUMN {}", C::quote(&existing[0]))).await?;
            outcome = Reshaped::NeedsResync;
        }
        Ok(outcome)
    }

    /// Whether the table's unique indexes suit the new key, once the columns have their new names.
    async fn has_the_key(&mut self) -> Result<bool> {
        let Reshape { table, renamed, dropped, .. } = self.plan;
        let new_name = |old: &str| match renamed
            .iter()
            .find(|(from, _)| from.to_lowercase() == old.to_lowercase())
        {
            Some((_, new)) => new.to_lowercase(),
            None if dropped.iter().any(|it| it.to_lowercase() == old.to_lowercase()) => {
                String::new()
            }
            None => old.to_lowercase(),
        };
        let key: Vec<_> =
            table.key.iter().map(|&index| table.columns[index].name.to_lowercase()).collect();
        let parts = ask(self.connection, Question::UniqueKeys(&self.name)).await?;
        let indexes = catalog::unique_keys(&parts);
        let is_key = |index: &BTreeSet<&str>| {
            index.len() == key.len() && index.iter().all(|it| key.contains(&new_name(it)))
        };
        Ok(if key.is_empty() { indexes.is_empty() } else { indexes.iter().any(is_key) })
    }

    /// Through passing names, in case two columns swap theirs.
    async fn rename(&mut self) -> Result<()> {
        let mut renamed = self.plan.renamed.clone();
        // A history keeps a column that its source has dropped, whose name may now be wanted.
        for (_, new) in self.plan.renamed.iter().filter(|_| self.plan.shared) {
            if names::find(new, renamed.iter().map(|(old, _)| old.as_str())).is_none() {
                let mut aside = format!("{new}_dropped");
                while self.column(&aside).await?.is_some() {
                    aside.push('_');
                }
                renamed.push((new.clone(), aside));
            }
        }
        let mut renames = Vec::new();
        for (old, new) in &renamed {
            let Some(column) = self.column(old).await? else { continue };
            let (old, new) = (C::quote(&column[0]), C::quote(&self.connection.spell(new)));
            renames.push(Rename { old, new, declared: column[1].clone() });
        }
        if !renames.is_empty()
            && let Some(clauses) = self.connection.rename_at_once(&renames)
        {
            return self.alter(clauses).await;
        }
        let table = C::quote(&self.name);
        for is_back in [false, true] {
            for (nth, Rename { old, new, .. }) in renames.iter().enumerate() {
                let passing = &C::quote(&format!("_weir_renaming_{nth}"));
                let (from, to) = if is_back { (passing, new) } else { (old, passing) };
                self.connection.query(self.connection.rename(&table, from, to)).await?;
            }
        }
        Ok(())
    }

    /// False if the column's values cannot be converted where they are.
    async fn convert(&mut self, index: usize, existing: &TextRow) -> Result<bool> {
        let Reshape { table, shared, .. } = self.plan;
        let (column, in_key) = (&table.columns[index], table.key.contains(&index));
        let binding = catalog::binding::<C>(column, existing);
        // The others' values may need all the room that there is.
        if *shared
            && binding
                .stored
                .is_some_and(|stored| stored != column.ty && column.ty.widens_to(stored))
        {
            return Ok(true);
        }
        let clause = match self.connection.retype(&binding, column, in_key, *shared) {
            Retype::Needless => return Ok(true),
            Retype::By(clause)
                if !shared
                    || binding
                        .stored
                        .is_none_or(|stored| widens(&*self.connection, stored, column, in_key)) =>
            {
                clause
            }
            _ => return Ok(false),
        };
        self.guard("SAVEPOINT retype").await?;
        match self.alter(clause).await {
            Err(error) if error.kind != ErrorKind::Transient => {
                warn!("{}", error.message);
                self.guard("ROLLBACK TO SAVEPOINT retype").await.map(|()| false)
            }
            altered => altered.map(|()| true),
        }
    }

    /// DDL that commits by itself needs no savepoint, and would end one.
    async fn guard(&mut self, statement: &str) -> Result<()> {
        if self.connection.has_transactional_ddl() {
            self.connection.query(statement.to_owned()).await?;
        }
        Ok(())
    }

    /// Drops the table, to be created again, if it holds nothing but what weir gave it.
    async fn start_again(&mut self, change: &str) -> Result<Reshaped> {
        let Self { connection, plan, name, .. } = self;
        let known = |column: &TextRow| {
            let old = plan.dropped.iter().chain(plan.renamed.iter().map(|(old, _)| old));
            let names = plan.table.columns.iter().map(|it| &it.name).chain(old);
            names::find(&column[0], names.map(String::as_str)).is_some()
        };
        let own_columns = !ask(*connection, Question::Columns(name)).await?.iter().all(known);
        let parts = ask(*connection, Question::UniqueKeys(name)).await?;
        let own_indexes = catalog::unique_keys(&parts).len() > 1;
        let triggers = !ask(*connection, Question::Triggers(name)).await?.is_empty();
        let keeps_deleted = plan.table.deleted_at.is_some();
        if plan.shared
            || keeps_deleted
            || own_columns
            || own_indexes
            || triggers
            || self.catalog.is_tied(name)
        {
            return Err(Error::misconfigured(format!("{change} has changed, and weir would have to create the table again"))
                .help("it holds a history or others' rows, or has columns, constraints or triggers of its own, so make that change by hand"));
        }
        warn!(
            "{name} is created again, as {change} has changed; any index or grant that it was given is gone"
        );
        connection.query(format!("DROP TABLE {}", C::quote(name))).await?;
        self.catalog.forget(name);
        Ok(Reshaped::NeedsResync)
    }

    async fn column(&mut self, name: &str) -> Result<Option<TextRow>> {
        column(self.connection, &self.name, name).await
    }

    async fn alter(&mut self, clause: String) -> Result<()> {
        self.connection
            .query(format!("ALTER TABLE {} {clause}", C::quote(&self.name)))
            .await
            .map(drop)
    }
}

/// A column's name and type, as its table has them now.
pub(crate) async fn column<C: Connection>(
    connection: &mut C,
    table: &str,
    name: &str,
) -> Result<Option<TextRow>> {
    let mut columns = ask(connection, Question::Columns(table)).await?;
    Ok(names::find(name, columns.iter().map(|row| &*row[0]))
        .map(|index| columns.swap_remove(index)))
}

/// Whether a new declaration holds every `stored` value. Oracle's integers are stored as decimals.
pub(crate) fn widens<C: Connection>(
    connection: &C,
    stored: Type,
    column: &Column,
    in_key: bool,
) -> bool {
    let declared = C::stored_type(&connection.declare(column, in_key));
    stored.widens_to(column.ty)
        || matches!(declared, Some(it @ Type::Decimal { .. }) if stored.widens_to(it))
}

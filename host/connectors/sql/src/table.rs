//! A schema bound to a table of the target.

use std::sync::Arc;

use weir_model::{Column, Error, Result, Rows, Schema, Scope, TableName, Type, Value};

use crate::Dialect;

pub struct Table {
    pub schema: Arc<Schema>,
    /// As the target spells it.
    pub name: String,
    pub quoted: String,
    /// One for each of the schema's columns.
    pub columns: Vec<Binding>,
    /// Has a unique index besides the key.
    pub other_unique: bool,
    /// The columns of each such index that has none but weir's.
    pub(crate) rival_keys: Vec<Vec<usize>>,
    /// Refers to a table, or is referred to, by a foreign key.
    pub(crate) tied: bool,
    /// Only each key's last state matters: no constraint, trigger or column of the target's own
    /// could tell how the row came to it.
    pub(crate) foldable: bool,
}

pub struct Binding {
    pub quoted: String,
    /// Of the values that come.
    pub ty: Type,
    /// The target's type, in its words and, if possible, in weir's.
    pub declared: String,
    pub stored: Option<Type>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) rows: &'a Rows,
    pub(crate) index: u32,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn get(self, column: usize) -> Value<'a> {
        self.rows.get(self.index, column)
    }

    pub(crate) fn is_whole(self) -> bool {
        self.rows.absence(self.index).is_none()
    }
}

impl Table {
    /// With no constraint but its key, and not to be folded.
    pub(crate) fn new(
        schema: Arc<Schema>,
        name: String,
        quoted: String,
        columns: Vec<Binding>,
    ) -> Self {
        let (other_unique, rival_keys, tied, foldable) = Default::default();
        Self { schema, name, quoted, columns, other_unique, rival_keys, tied, foldable }
    }

    pub fn key(&self) -> impl Iterator<Item = &Binding> {
        self.schema.key.iter().map(|&index| &self.columns[index])
    }

    /// `t (a, b)`
    pub fn with_columns(&self) -> String {
        let columns: Vec<_> = self.columns.iter().map(|column| column.quoted.as_str()).collect();
        format!("{} ({})", self.quoted, columns.join(", "))
    }

    /// The condition that a row is within a scope.
    pub(crate) fn within<D: Dialect>(&self, scope: &Scope) -> Result<String> {
        let mut sql = String::from("1 = 1");
        for (column, value) in scope {
            let (before, after) = D::equals(&self.columns[self.schema.column(column)?]);
            sql.extend([" AND ", &before, &D::text(value), after]);
        }
        Ok(sql)
    }

    /// Likewise, and that it has not been deleted.
    pub(crate) fn live_within<D: Dialect>(&self, scope: &Scope) -> Result<String> {
        let live =
            self.schema.deleted_at.map(|it| format!(" AND {} IS NULL", self.columns[it].quoted));
        Ok(self.within::<D>(scope)? + &live.unwrap_or_default())
    }

    /// Just enough of a table to find the rows within a scope.
    pub(crate) fn scope_schema(name: &str, scope: &Scope) -> Schema {
        let columns = scope.iter().map(|(column, _)| Column::new(column, Type::Text)).collect();
        Schema::new(TableName::new("", name), columns, Vec::new())
    }

    pub fn reject(&self, row: Row<'_>, column: usize, cause: &str) -> Error {
        let (table, name) = (&self.name, &self.schema.columns[column].name);
        let (value, row) = (row.get(column), row.rows.describe(row.index, &self.schema));
        Error::rejected(format!("column `{name}` of {table} cannot take {value} in the row with {row}: {cause}"))
            .help("change the value in a filter, or leave it out with `where` or `drop`; nothing is lost meanwhile")
    }
}

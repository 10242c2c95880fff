//! Changes to rows that are picked by their values. Kudu writes only by key, so each is a scan.
//!
//! To drop a table and create it again would empty it sooner, but lose its ranges, encodings and
//! grants, and fail whoever reads it meanwhile.

use std::sync::Arc;

use weir_model::{ArrayBuilder, Clear, Error, Result};

use super::marks::Marks;
use crate::{
    binding::{self, Binding},
    catalog::Cluster,
    cell::Cell,
    client::Client,
    kind::Kind,
    outbox::Outbox,
    proto::{Column, tablet::Predicate},
    row::{Layout, Row, Verb},
    scan::Scanner,
    table::Table,
};

/// Deletes rows, or sets one column of theirs.
struct Editor<'a> {
    table: Arc<Table>,
    key: Layout,
    outbox: Outbox,
    /// `None` deletes.
    value: Option<Cell<'a>>,
    /// The index of the column that is set.
    place: usize,
}

impl<'a> Editor<'a> {
    fn new(table: Table, edit: Option<(&str, Cell<'a>)>) -> Result<Self> {
        let (name, value) = edit.unzip();
        let description = &table.description;
        // Every request must name the columns that an insert would need.
        let is_named = |it: &&Column| it.is_key || it.is_required() || Some(&*it.name) == name;
        let layout = Layout::new(description.schema.columns.iter().filter(is_named))?;
        let place = layout.columns.iter().position(|it| Some(&*it.name) == name).unwrap_or(0);
        let (key, table) = (Layout::new(description.key())?, Arc::new(table));
        Ok(Self { outbox: Outbox::new(table.clone(), layout), table, key, value, place })
    }

    fn push(&mut self, key: &Row<'_>) {
        match self.value.clone() {
            Some(value) => self.set(key, value),
            None => _ = self.outbox.push(Verb::DeleteIfPresent, key),
        }
    }

    fn set(&mut self, key: &Row<'_>, value: Cell<'_>) {
        let mut row = key.to_vec();
        row.resize(self.place, None);
        row.push(Some(value));
        self.outbox.push(Verb::UpdateIfPresent, &row);
    }

    /// Spares the rows that are marked.
    async fn run(
        mut self,
        client: &Client,
        predicates: Vec<Predicate>,
        mut marks: Option<(&mut Marks, &Binding)>,
    ) -> Result<()> {
        let (table, key) = (self.table.clone(), self.key.clone());
        let mut scanner = Scanner::new(client, &table, &key, predicates);
        while let Some(cells) = scanner.next().await? {
            let keys = Vec::from_iter(cells.chunks(key.key));
            match &mut marks {
                Some((marks, binding)) => {
                    let rows = binding.rows(keys.iter().copied())?;
                    let unseen = marks.lacking(client, &rows, &binding.schema).await?;
                    unseen.into_iter().for_each(|index| self.push(keys[index]));
                }
                None => keys.into_iter().for_each(|key| self.push(key)),
            }
            self.outbox.flush(client).await?;
        }
        Ok(())
    }
}

pub(super) async fn delete(
    client: &Client,
    table: Table,
    predicates: Vec<Predicate>,
) -> Result<()> {
    Editor::new(table, None)?.run(client, predicates, None).await
}

/// Gives a column this value, in its one spelling, or NULL.
pub(super) async fn set(
    client: &Client,
    table: Table,
    predicates: Vec<Predicate>,
    (column, value): (&weir_model::Column, Option<&str>),
) -> Result<()> {
    let (name, cell) = assignment(&table, column, value)?;
    Editor::new(table, Some((&name, cell)))?.run(client, predicates, None).await
}

pub(super) async fn clear(
    cluster: &Cluster,
    clear: &Clear,
    marks: Option<&mut Marks>,
) -> Result<()> {
    let Clear { table: schema, scope, stamp, provenance, .. } = clear;
    let Some(table) = cluster.open(&schema.name.table).await? else {
        return Err(Error::transient("the table is gone"));
    };
    let binding = Binding::new(schema, &table.description)?;
    let predicates = binding::live_within(schema, &table.description, scope)?;
    let time = provenance.origin.time(*stamp);
    let stamp = schema.deleted_at.map(|it| assignment(&table, &schema.columns[it], Some(&time)));
    let (name, cell) = stamp.transpose()?.unzip();
    let editor = Editor::new(table, name.as_deref().zip(cell))?;
    editor.run(&cluster.client, predicates, marks.map(|it| (it, &binding))).await
}

/// Copies one column's values to another, whose type holds them all.
pub(super) async fn copy(
    client: &Client,
    table: Table,
    from: &Column,
    to: (&str, Kind),
) -> Result<()> {
    let layout = Layout::new(table.description.key().chain([from]))?;
    let (width, old, new) = (layout.key + 1, layout.kinds[layout.key], to.1);
    let mut editor = Editor::new(table, Some((to.0, Cell::Null)))?;
    let table = editor.table.clone();
    let mut scanner = Scanner::new(client, &table, &layout, vec![Predicate::not_null(from)]);
    while let Some(cells) = scanner.next().await? {
        let mut values = ArrayBuilder::new(old.implied().layout());
        let olds = cells.chunks(width).filter_map(|row| row[layout.key].as_ref());
        olds.for_each(|cell| cell.push(old, old.implied(), &mut values));
        let values = values.finish()?;
        for (index, row) in cells.chunks(width).enumerate() {
            let cell = Cell::new(values.get(index), old.implied(), new).map_err(|cause| {
                Error::misconfigured(format!("{new} cannot take {}: {cause}", values.get(index)))
            })?;
            editor.set(&row[..layout.key], cell);
        }
        editor.outbox.flush(client).await?;
    }
    Ok(())
}

/// The column's name in Kudu, and the value as that takes it.
fn assignment<'a>(
    table: &Table,
    column: &weir_model::Column,
    value: Option<&'a str>,
) -> Result<(String, Cell<'a>)> {
    let found = table.description.typed(&column.name);
    let assigned = found.ok_or("it is missing").and_then(|(found, kind)| {
        let cell = match value {
            Some(text) => Cell::parse(text, column.ty, kind)?,
            None if found.is_nullable => Cell::Null,
            None => return Err("it is NOT NULL"),
        };
        if found.is_key { Err("it is in the key") } else { Ok((found.name.clone(), cell)) }
    });
    assigned.map_err(|cause| {
        let (name, value) = (&column.name, value.unwrap_or("NULL"));
        Error::misconfigured(format!("column `{name}` cannot be set to {value}: {cause}"))
    })
}

//! What some messages show of their tables: the columns, the narrowest types that hold them, the key.

use std::{collections::BTreeMap, rc::Rc};

use foldhash::{HashMap, HashSet};
use tracing::warn;
use weir_model::{ArrayBuilder, Column, Result, Sketch, TableName, Type, Typing};

use super::{
    Builtin, cell, debezium,
    record::{Layout, Op, Record},
};
use crate::json::Cell;

/// Above what any target takes.
const MAX_COLUMNS: usize = 4096;

pub(super) struct Survey<'c> {
    converter: &'c Builtin,
    tables: BTreeMap<TableName, Table>,
}

#[derive(Default)]
struct Table {
    sketch: Sketch,
    /// In lower case.
    by_name: HashMap<String, usize>,
    layout: Option<Rc<Layout>>,
    /// For each declared column, how many of its values in the table's first message are not of its
    /// type, and how many are. `None` once that message has ended.
    trial: Option<BTreeMap<usize, [usize; 2]>>,
}

impl<'c> Survey<'c> {
    pub(super) fn new(converter: &'c Builtin) -> Self {
        Self { converter, tables: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, record: &Record<'_>) -> Result<()> {
        let name = record.name()?;
        if matches!(record.op, Op::Unfollowed(_)) || !self.converter.wanted.contains(&name) {
            return Ok(());
        }
        let table = self
            .tables
            .entry(name)
            .or_insert_with(|| Table { trial: Some(BTreeMap::new()), ..Table::default() });
        if record.says_key && record.op != Op::Truncate {
            // No table can have a column in its key twice.
            let mut seen = HashSet::default();
            let names = record.key.iter().filter(|name| seen.insert(name.to_lowercase()));
            table.sketch.key = Some(names.map(|name| name.to_string()).collect());
        }
        table.sketch.has_insert |= record.op == Op::Insert;
        if table.layout.as_ref().map(Rc::as_ptr) != record.layout.as_ref().map(Rc::as_ptr) {
            table.layout.clone_from(&record.layout);
            for (column, _) in record.layout.as_deref().into_iter().flatten() {
                table.join(column);
            }
        }
        for (name, cell) in
            record.cells[record.after.clone()].iter().chain(&record.cells[record.before.clone()])
        {
            let ty = cell::infer(cell)
                .filter(|_| !debezium::is_unavailable(cell, self.converter.format));
            let typing = if ty.is_some() { Typing::Inferred } else { Typing::Untyped };
            table.join(&Column { typing, ..Column::new(&**name, ty.unwrap_or(Type::Text)) });
            table.try_value(name, cell);
        }
        Ok(())
    }

    /// Where a message has several values for a column and none is of the declared type, it is the
    /// declaration that is wrong.
    pub(super) fn end_message(&mut self) {
        for (name, table) in &mut self.tables {
            let tried = table.trial.take().into_iter().flatten();
            for (index, _) in tried.filter(|&(_, [misfits, fits])| misfits > 1 && fits == 0) {
                let column = &mut table.sketch.columns[index];
                warn!(
                    "column `{}` of {name} is declared as {}, but its values are not, so it is loaded as text",
                    column.name, column.ty
                );
                *column = Column::new(&column.name, Type::Text);
            }
        }
    }

    pub(super) fn finish(self) -> Vec<Sketch> {
        self.tables.into_iter().map(|(name, table)| Sketch { name, ..table.sketch }).collect()
    }
}

impl Table {
    fn join(&mut self, column: &Column) {
        let columns = &mut self.sketch.columns;
        match self.by_name.get(&column.name.to_lowercase()) {
            Some(&index) => columns[index] = columns[index].join(column),
            None if columns.len() == MAX_COLUMNS => {}
            None => {
                self.by_name.insert(column.name.to_lowercase(), columns.len());
                columns.push(column.clone());
            }
        }
    }

    fn try_value(&mut self, name: &str, cell: &Cell<'_>) {
        let (Some(trial), Some(layout), Cell::Text(_)) = (&mut self.trial, &self.layout, cell)
        else {
            return;
        };
        let declared = layout
            .iter()
            .find(|(column, _)| column.name == name && column.ty.widens_to(Type::Number));
        if let (Some((column, wire)), Some(&index)) =
            (declared, self.by_name.get(&name.to_lowercase()))
        {
            let fits =
                cell::push(cell, wire, column.ty, &mut ArrayBuilder::new(column.ty.layout()));
            trial.entry(index).or_default()[usize::from(fits.is_some())] += 1;
        }
    }
}

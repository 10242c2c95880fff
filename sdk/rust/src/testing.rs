//! Runs a plugin natively, for unit tests.
//!
//! ```
//! use weir_sdk::{Result, Row, Type, Verdict, row, testing::Input};
//!
//! fn adults(row: &mut Row) -> Result<Verdict> {
//!     Ok(Verdict::keep_if(row.get::<i64>("age")? >= Some(18)))
//! }
//!
//! let people = Input::new("people").key("id", Type::Int64).column("age", Type::Int32);
//! let tables = people.rows([row![1, 17], row![2, 18], row![3, None::<i64>]]).apply(adults)?;
//! assert_eq!(tables["people"], [row![2, 18]]);
//! # Ok::<(), weir_sdk::Error>(())
//! ```

use std::collections::BTreeMap;

use crate::{
    Changes, Config, Converter, Field, Filter, Message, Result, Row, Table, Type, Value, Verdict,
    changes::{Change, Images},
    columns::{Columns, Emitted, Values},
    table::{Output, Slot},
};

/// A row's values, in column order.
pub type Cells = Vec<Value<'static>>;

/// Makes [`Cells`](crate::testing::Cells) of anything that can be a value.
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { ::std::vec![$($crate::Value::from($value).into_owned()),*] };
}

/// A table and its rows, to put through a filter.
#[derive(Clone, Default)]
pub struct Input {
    name: String,
    fields: Vec<Field>,
    key: Vec<usize>,
    rows: Vec<Cells>,
}

impl Input {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Adds a column that is part of the key.
    #[must_use]
    pub fn key(mut self, name: &str, ty: Type) -> Self {
        self.key.push(self.fields.len());
        self.column(name, ty)
    }

    #[must_use]
    pub fn column(mut self, name: &str, ty: Type) -> Self {
        self.fields.push(Field::new(name, ty));
        self
    }

    #[must_use]
    pub fn rows(mut self, rows: impl IntoIterator<Item = Cells>) -> Self {
        self.rows.extend(rows);
        self
    }

    /// Returns each output's rows under its name. Panics if a row does not fit the columns.
    pub fn apply(
        &self,
        function: impl Fn(&mut Row<'_>) -> Result<Verdict>,
    ) -> Result<BTreeMap<String, Vec<Cells>>> {
        self.outputs(&self.table(), function)
    }

    /// As [`Self::apply`], for a [`Filter`] with this config in JSON.
    pub fn run<F: Filter>(&self, config: &str) -> Result<BTreeMap<String, Vec<Cells>>> {
        let mut table = self.table();
        let filter = F::declare(&F::Config::from_json(config)?, &mut table)?;
        self.outputs(&table, |row| filter.apply(row))
    }

    fn table(&self) -> Table {
        Table::new("test".to_owned(), self.name.clone(), self.fields.clone(), &self.key)
    }

    fn outputs(
        &self,
        table: &Table,
        apply: impl Fn(&mut Row<'_>) -> Result<Verdict>,
    ) -> Result<BTreeMap<String, Vec<Cells>>> {
        let fetch = |column: usize| {
            let (Field { name, ty, .. }, mut nulls) = (&self.fields[column], Vec::new());
            let mut values = Values::new(ty);
            for (row, index) in self.rows.iter().zip(0..) {
                values
                    .push(&row[column])
                    .unwrap_or_else(|| panic!("{:?} does not fit `{name}`", row[column]));
                nulls.extend((row[column] == Value::Null).then_some(index));
            }
            (values, nulls)
        };
        let emitted = Columns::new(table, &fetch, &|_| Vec::new()).run(self.rows.len(), apply)?;
        let output = |(output, emitted): (&Output, Emitted)| {
            output.key_places()?;
            Ok((output.name.clone(), self.materialise(output, emitted)))
        };
        table.outputs.iter().zip(emitted).map(output).collect()
    }

    fn materialise(&self, output: &Output, Emitted { inputs, edits }: Emitted) -> Vec<Cells> {
        let start = |&input: &u32| {
            let cell = |slot: &Slot| {
                slot.source.map_or(Value::Null, |it| self.rows[input as usize][it].clone())
            };
            output.slots.iter().map(cell).collect()
        };
        let mut rows: Vec<Cells> = inputs.iter().map(start).collect();
        for edit in edits {
            for (nth, &row) in edit.rows.iter().enumerate() {
                rows[row as usize][edit.slot] = edit.values.get(nth).into_owned();
            }
            edit.nulls.iter().for_each(|&row| rows[row as usize][edit.slot] = Value::Null);
        }
        let kept = |row: Cells| {
            row.into_iter().zip(&output.slots).filter(|it| !it.1.removed).map(|it| it.0).collect()
        };
        rows.into_iter().map(kept).collect()
    }
}

/// One change that a converter gave. An image has the columns that are not absent.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Converted {
    /// The index of its message.
    pub message: usize,
    pub table: String,
    pub before: Option<Vec<(String, Value<'static>)>>,
    pub after: Option<Vec<(String, Value<'static>)>>,
    pub committed: Option<i64>,
}

/// Puts messages through a [`Converter`] with this config in JSON.
pub fn convert<C: Converter>(
    config: &str,
    messages: impl IntoIterator<Item = Message>,
) -> Result<Vec<Converted>> {
    let Changes { tables, list, .. } =
        Changes::of(&C::new(C::Config::from_json(config)?)?, messages.into_iter())?;
    let converted = |Change { message, table, before, after, committed }| {
        let Images { schema, columns, .. } = &tables[table as usize];
        let image = |row: u32| {
            let present =
                schema.fields.iter().zip(columns).filter(|(_, cells)| !cells.absent.contains(&row));
            present
                .map(|(field, cells)| {
                    (
                        field.name.clone(),
                        cells
                            .rows
                            .binary_search(&row)
                            .map_or(Value::Null, |nth| cells.values.get(nth).into_owned()),
                    )
                })
                .collect()
        };
        Converted {
            message: message as usize,
            table: schema.name.clone(),
            before: before.map(image),
            after: after.map(image),
            committed,
        }
    };
    Ok(list.into_iter().map(converted).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes() -> Input {
        let rows = [row![1, "a"], row![2, "b"], row![3, "c"]];
        Input::new("t").key("id", Type::Int64).column("Note", Type::Text).rows(rows)
    }

    #[test]
    fn an_update_builds_on_the_last_write_and_a_dropped_row_leaves_none_behind() {
        let tables = notes().apply(|row| {
            let id = row.get::<i64>("id")?;
            if id != Some(3) {
                row.set("note", None::<&str>)?;
                row.set("note", "first")?;
                row.update("note", str::to_uppercase)?;
            }
            Ok(Verdict::keep_if(id != Some(2)))
        });
        assert_eq!(tables.unwrap()["t"], [row![1, "FIRST"], row![3, "c"]]);
    }

    #[test]
    fn an_error_names_the_row_and_the_column() {
        let error = notes().apply(|row| row.set("id", "x").map(|()| Verdict::Keep)).unwrap_err();
        assert_eq!(
            error.to_string(),
            "in the row with id = 1: column `id` is Int64, and cannot hold `x`"
        );
    }
}

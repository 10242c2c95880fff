//! A row-at-a-time view of a batch.

use std::ops::Deref;

use crate::{
    Column, Error, FromValue, OutputId, Record, Result, Value, columns::Emitted, table::Output,
};

/// Whether a row goes on to the filter's own output. Rows emitted for it go on either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    Drop,
}

impl Verdict {
    pub fn keep_if(keep: bool) -> Self {
        if keep { Self::Keep } else { Self::Drop }
    }
}

/// A column's name, or the faster [`Column`].
pub trait Locate: Copy {
    #[doc(hidden)]
    fn locate(self, by_name: impl FnOnce(&str) -> Result<Column>) -> Result<Column>;
}

impl Locate for Column {
    fn locate(self, _: impl FnOnce(&str) -> Result<Column>) -> Result<Column> {
        Ok(self)
    }
}

impl Locate for &str {
    fn locate(self, by_name: impl FnOnce(&str) -> Result<Column>) -> Result<Column> {
        by_name(self)
    }
}

/// One row image. Reading gives the values that came in, and writing changes those that go out.
pub struct Row<'a> {
    pub(crate) input: Record<'a>,
    pub(crate) emitted: &'a mut [Emitted],
}

impl<'a> Deref for Row<'a> {
    type Target = Record<'a>;

    fn deref(&self) -> &Record<'a> {
        &self.input
    }
}

impl<'a> Row<'a> {
    /// `None` writes NULL.
    #[inline]
    pub fn set<'v>(&mut self, column: impl Locate, value: impl Into<Value<'v>>) -> Result<()> {
        self.last_of(0).set(column, value)
    }

    /// Replaces a value with what `change` makes of it. NULL stays NULL, and a value that a partial update left out stays so.
    #[inline]
    pub fn update<'v, T: FromValue<'a>, U: Into<Value<'v>>>(
        &mut self,
        column: impl Locate,
        change: impl FnOnce(T) -> U,
    ) -> Result<()> {
        let input = self.input.find(column)?;
        if !self.has(input)? {
            return Ok(());
        }
        self.get(input)?.map_or(Ok(()), |value| self.set(column, change(value)))
    }

    /// Adds a row to a table from [`Table::add_output`](crate::Table::add_output).
    pub fn emit(&mut self, table: OutputId) -> Result<NewRow<'_>> {
        let emitted = self.emitted.get_mut(table.0).filter(|_| table.0 != 0);
        emitted
            .ok_or_else(|| Error::fatal("rows can be emitted only to an added output"))?
            .push(self.input.index);
        Ok(self.last_of(table.0))
    }

    #[inline]
    fn last_of(&mut self, output: usize) -> NewRow<'_> {
        NewRow {
            output: &self.input.columns.table.outputs[output],
            emitted: &mut self.emitted[output],
        }
    }
}

/// A row just emitted.
pub struct NewRow<'a> {
    output: &'a Output,
    emitted: &'a mut Emitted,
}

impl NewRow<'_> {
    #[inline]
    pub fn set<'v>(&mut self, column: impl Locate, value: impl Into<Value<'v>>) -> Result<()> {
        let Column { output, index } = column.locate(|name| self.output.find(name))?;
        let slot = self
            .output
            .slots
            .get(index)
            .filter(|slot| OutputId(output) == self.output.id() && !slot.removed);
        let field = &slot
            .ok_or_else(|| Error::fatal(format!("that column is not in {}", self.output.name)))?
            .field;
        let value = value.into();
        self.emitted.set(index, &field.ty, &value).ok_or_else(|| {
            Error::reject(format!(
                "column `{}` is {:?}, and cannot hold `{value}`",
                field.name, field.ty
            ))
        })
    }
}

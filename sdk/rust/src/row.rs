//! A row-at-a-time view of a batch.

use std::{cell::OnceCell, ops::Deref};

use crate::{
    Column, Error, Field, FromValue, OutputId, Record, Result, Value,
    columns::Emitted,
    record::misread,
    table::{Output, Slot},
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
    // The name's length is then a constant, and comparing it needs no call.
    #[inline(always)]
    fn locate(self, by_name: impl FnOnce(&str) -> Result<Column>) -> Result<Column> {
        by_name(self)
    }
}

/// One row image. Reading gives the values that came in, and writing changes those that go out.
pub struct Row<'a> {
    pub(crate) input: Record<'a>,
    pub(crate) emitted: &'a mut [Emitted],
    pub(crate) stash: &'a Stash,
}

/// Lends values for as long as a row lasts.
#[derive(Default)]
pub(crate) struct Stash(OnceCell<Box<(Value<'static>, Self)>>);

impl Stash {
    #[cold]
    fn lend(&self, value: Value<'_>) -> Value<'_> {
        if let Some(taken) = self.0.get() {
            return taken.1.lend(value);
        }
        match &self.0.get_or_init(|| Box::new((value.into_owned(), Self::default()))).0 {
            Value::Text(text) => (&**text).into(),
            Value::Bytes(bytes) => (&**bytes).into(),
            other => other.clone(),
        }
    }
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

    /// Replaces the value that would go out with what `change` makes of it. NULL stays NULL, and a
    /// value that a partial update left out stays so.
    #[inline(always)]
    pub fn update<'v, T: FromValue<'a>, U: Into<Value<'v>>>(
        &mut self,
        column: impl Locate,
        change: impl FnOnce(T) -> U,
    ) -> Result<()> {
        let (columns, row) = (self.input.columns, self.input.index);
        let (index, slot) = columns.table.outputs[0].slot(column)?;
        let value = match (self.emitted[0].latest(index), slot.source) {
            (Some(written), _) => Some(self.stash.lend(written)),
            (None, Some(source)) if columns.has(source, row) => columns.get(source, row),
            (None, _) => None,
        };
        let value = match value {
            None | Some(Value::Null) => return Ok(()),
            Some(value) => T::from_value(value).ok_or_else(|| misread::<T>(&slot.field))?,
        };
        self.last_of(0).write(index, &slot.field, &change(value).into())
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

impl Output {
    #[inline(always)]
    fn slot(&self, column: impl Locate) -> Result<(usize, &Slot)> {
        let Column { output, index } = column.locate(|name| self.find(name))?;
        let slot = self.slots.get(index).filter(|it| OutputId(output) == self.id() && !it.removed);
        Ok((
            index,
            slot.ok_or_else(|| Error::fatal(format!("that column is not in {}", self.name)))?,
        ))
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
        let (index, slot) = self.output.slot(column)?;
        self.write(index, &slot.field, &value.into())
    }

    #[inline(always)]
    fn write(&mut self, index: usize, field: &Field, value: &Value<'_>) -> Result<()> {
        self.emitted.set(index, &field.ty, value).ok_or_else(|| {
            Error::reject(format!(
                "column `{}` is {:?}, and cannot hold `{value}`",
                field.name, field.ty
            ))
        })
    }
}

//! Gathers a converter's changes into columns.

use chrono::{DateTime, Utc};

use crate::{Converter, Error, Message, Result, Schema, Value, columns::Values};

/// Some of a row's columns, each with its value.
pub type Image<'a> = [(&'a str, Value<'a>)];

/// Takes the changes that a converter finds in a message.
#[derive(Default)]
pub struct Changes {
    pub(crate) tables: Vec<Images>,
    pub(crate) list: Vec<Change>,
    message: u32,
    committed: Option<i64>,
}

pub(crate) struct Change {
    pub message: u32,
    pub table: u32,
    pub before: Option<u32>,
    pub after: Option<u32>,
    pub committed: Option<i64>,
}

pub(crate) struct Images {
    pub schema: Schema,
    /// The message that each is from.
    pub messages: Vec<u32>,
    pub columns: Vec<Cells>,
}

/// A row that is in neither list has NULL.
pub(crate) struct Cells {
    pub rows: Vec<u32>,
    pub values: Values,
    pub absent: Vec<u32>,
}

impl Changes {
    /// Adds a row, in place of any with its key. The columns left out are NULL.
    pub fn insert(&mut self, table: &Schema, row: &Image<'_>) -> Result<()> {
        self.add(table, None, Some(row))
    }

    /// `before` needs no more than the key. The columns left out of `after` keep their values.
    pub fn update(&mut self, table: &Schema, before: &Image<'_>, after: &Image<'_>) -> Result<()> {
        self.add(table, Some(before), Some(after))
    }

    /// `row` needs no more than the key.
    pub fn delete(&mut self, table: &Schema, row: &Image<'_>) -> Result<()> {
        self.add(table, Some(row), None)
    }

    pub fn truncate(&mut self, table: &Schema) -> Result<()> {
        self.add(table, None, None)
    }

    /// Says when the source committed the message's changes that follow.
    pub fn set_commit_time(&mut self, time: DateTime<Utc>) {
        self.committed = Some(time.timestamp_micros());
    }

    pub(crate) fn of(
        converter: &impl Converter,
        messages: impl Iterator<Item = Message>,
    ) -> Result<Self> {
        let mut changes = Self::default();
        for (message, index) in messages.zip(0..) {
            (changes.message, changes.committed) = (index, None);
            converter.convert(&message, &mut changes)?;
        }
        Ok(changes)
    }

    fn add(
        &mut self,
        schema: &Schema,
        before: Option<&Image<'_>>,
        after: Option<&Image<'_>>,
    ) -> Result<()> {
        let table = self.tables.iter().position(|it| it.schema == *schema).unwrap_or_else(|| {
            let columns = schema.fields.iter().map(|it| Cells {
                rows: Vec::new(),
                values: Values::new(&it.ty),
                absent: Vec::new(),
            });
            self.tables.push(Images {
                schema: schema.clone(),
                messages: Vec::new(),
                columns: columns.collect(),
            });
            self.tables.len() - 1
        });
        let (images, is_partial) = (&mut self.tables[table], before.is_some());
        let old = before.map(|row| images.push(self.message, row, &[], true)).transpose()?;
        let new = after
            .map(|row| images.push(self.message, row, before.unwrap_or_default(), is_partial))
            .transpose()?;
        self.list.push(Change {
            message: self.message,
            table: table as u32,
            before: old,
            after: new,
            committed: self.committed,
        });
        Ok(())
    }
}

impl Images {
    /// A value that `row` lacks comes from `earlier`.
    fn push(
        &mut self,
        message: u32,
        row: &Image<'_>,
        earlier: &Image<'_>,
        is_partial: bool,
    ) -> Result<u32> {
        let (index, fields) = (self.messages.len() as u32, &self.schema.fields);
        self.messages.push(message);
        if let Some((name, _)) =
            row.iter().find(|(name, _)| fields.iter().all(|it| it.name != *name))
        {
            return Err(Error::reject(format!("column `{name}` is not in {}", self.schema.name)));
        }
        for (field, cells) in fields.iter().zip(&mut self.columns) {
            let own = row.iter().find(|(name, _)| *name == field.name);
            match own.or_else(|| earlier.iter().find(|(name, _)| *name == field.name)) {
                None => cells.absent.extend(is_partial.then_some(index)),
                Some((_, Value::Null)) => {}
                Some((name, value)) => {
                    let misfit = || {
                        Error::reject(format!(
                            "column `{name}` is {:?}, and cannot hold `{value}`",
                            field.ty
                        ))
                    };
                    cells.values.push(value).ok_or_else(misfit)?;
                    cells.rows.push(index);
                }
            }
        }
        Ok(index)
    }
}

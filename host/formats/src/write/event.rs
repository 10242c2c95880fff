//! Changes, cut to what one message holds.

use weir_manifest::Format;
use weir_model::{Change, Error, Origin, Result, Rows, Stamp, Value};

use super::{Table, value};

/// One write's changes, as a format has them.
#[derive(Clone, Copy)]
pub(super) struct Events<'a> {
    pub table: &'a Table,
    pub rows: &'a Rows,
    pub changes: &'a [Change],
    pub origin: &'a Origin,
    pub now: i64,
    pub format: Format,
    pub splits_keys: bool,
}

/// One message's worth of change. A truncate has neither image.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub table: &'a Table,
    pub rows: &'a Rows,
    pub old: Option<u32>,
    pub new: Option<u32>,
    /// The image that the other half of a change of key has.
    pub other: Option<u32>,
    pub stamp: Stamp,
    pub origin: &'a Origin,
    /// When it is written, in microseconds since 1970.
    pub now: i64,
}

impl Events<'_> {
    pub(super) fn each(&self, mut take: impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        let Self { table, rows, changes, origin, now, format, splits_keys } = *self;
        let is_moved =
            |(old, new)| table.schema.key.iter().any(|&it| rows.get(old, it) != rows.get(new, it));
        for &Change { old, new, stamp } in changes {
            let splits = splits_keys && old.zip(new).is_some_and(is_moved);
            if new.is_some_and(|it| rows.absence(it).is_some())
                && (splits || format != Format::OggJson)
            {
                return Err(Error::rejected("an update lacks values that its message must have")
                    .help("have the source send whole rows"));
            }
            let event = Event { table, rows, old, new, other: None, stamp, origin, now };
            if splits {
                take(Event { new: None, other: new, ..event })?;
                take(Event { old: None, other: old, ..event })?;
            } else {
                take(event)?;
            }
        }
        Ok(())
    }
}

impl Event<'_> {
    /// The image that says which row it is.
    pub(super) fn row(&self) -> Option<u32> {
        self.new.or(self.old)
    }

    /// The key's values, with `_` between them.
    pub(super) fn joined_key(&self) -> Option<String> {
        let (row, schema) = (self.row()?, &self.table.schema);
        let parts =
            schema.key.iter().map(|&it| value::text(self.rows.get(row, it), schema.columns[it].ty));
        (!schema.key.is_empty()).then(|| Vec::from_iter(parts).join("_"))
    }

    /// The columns that an image has.
    pub(super) fn present(&self, row: u32) -> impl Iterator<Item = usize> {
        (0..self.table.quoted.len()).filter(move |&it| self.rows.has(row, it))
    }

    /// Those whose old values are known to differ from the new.
    pub(super) fn changed(&self, old: u32, new: u32) -> impl Iterator<Item = usize> {
        self.present(old).filter(move |&it| self.rows.get(old, it) != self.rows.get(new, it))
    }

    /// Appends a JSON object, with what `write` appends as each column's value.
    pub(super) fn members(
        &self,
        columns: impl Iterator<Item = usize>,
        out: &mut String,
        mut write: impl FnMut(usize, &mut String) -> Result<()>,
    ) -> Result<()> {
        out.push('{');
        for (nth, column) in columns.enumerate() {
            if nth > 0 {
                out.push(',');
            }
            out.push_str(&self.table.quoted[column]);
            out.push(':');
            write(column, out)?;
        }
        out.push('}');
        Ok(())
    }

    /// Likewise of a row, for a format that can write every value. `write` is given no NULL.
    pub(super) fn object(
        &self,
        row: u32,
        columns: impl Iterator<Item = usize>,
        out: &mut String,
        write: impl Fn(usize, Value<'_>, &mut String),
    ) -> Result<()> {
        self.members(columns, out, |column, out| {
            match self.rows.get(row, column) {
                Value::Null => out.push_str("null"),
                value => write(column, value, out),
            }
            Ok(())
        })
    }

    /// The names of the key's columns, as a JSON array.
    pub(super) fn key_names(&self) -> String {
        format!(
            "[{}]",
            Vec::from_iter(self.table.schema.key.iter().map(|&it| &*self.table.quoted[it]))
                .join(",")
        )
    }
}

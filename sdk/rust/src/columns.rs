//! Rows travel as columns. Each is fetched when it is first read, and only written cells return.

use std::cell::OnceCell;

use crate::{Record, Result, Row, Table, Type, Value, Verdict, row::Stash};

/// One column's values.
pub(crate) enum Values {
    Ints(Vec<i64>),
    UInts(Vec<u64>),
    Floats(Vec<f64>),
    /// Value `i` lies between offsets `i` and `i + 1`.
    Texts(Vec<u32>, String),
    Bytes(Vec<u32>, Vec<u8>),
}

impl Values {
    pub(crate) fn new(ty: &Type) -> Self {
        match ty {
            Type::Bool | Type::Int16 | Type::Int32 | Type::Int64 => Self::Ints(Vec::new()),
            Type::UInt64 => Self::UInts(Vec::new()),
            Type::Float32 | Type::Float64 => Self::Floats(Vec::new()),
            Type::Bytes => Self::Bytes(vec![0], Vec::new()),
            _ => Self::Texts(vec![0], String::new()),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Value<'_> {
        let span = |offsets: &[u32]| offsets[index] as usize..offsets[index + 1] as usize;
        match self {
            Self::Ints(values) => values[index].into(),
            Self::UInts(values) => values[index].into(),
            Self::Floats(values) => values[index].into(),
            Self::Texts(offsets, data) => data[span(offsets)].into(),
            Self::Bytes(offsets, data) => data[span(offsets)].into(),
        }
    }

    /// NULL goes in as zero or empty. `None` if the value is of another kind.
    #[inline(always)]
    pub(crate) fn push(&mut self, value: &Value<'_>) -> Option<()> {
        match (self, value) {
            (Self::Ints(values), &Value::Int(value)) => values.push(value),
            (Self::Ints(values), &Value::UInt(value)) => values.push(value.try_into().ok()?),
            (Self::UInts(values), &Value::UInt(value)) => values.push(value),
            (Self::UInts(values), &Value::Int(value)) => values.push(value.try_into().ok()?),
            (Self::Floats(values), &Value::Float(value)) => values.push(value),
            (Self::Texts(offsets, data), Value::Text(text)) => {
                data.push_str(text);
                offsets.push(data.len() as u32);
            }
            (Self::Bytes(offsets, data), Value::Bytes(bytes)) => {
                data.extend_from_slice(bytes);
                offsets.push(data.len() as u32);
            }
            (Self::Ints(values), Value::Null) => values.push(0),
            (Self::UInts(values), Value::Null) => values.push(0),
            (Self::Floats(values), Value::Null) => values.push(0.0),
            (Self::Texts(offsets, _) | Self::Bytes(offsets, _), Value::Null) => {
                offsets.push(*offsets.last()?)
            }
            _ => return None,
        }
        Some(())
    }

    fn truncate(&mut self, length: usize) {
        match self {
            Self::Ints(values) => values.truncate(length),
            Self::UInts(values) => values.truncate(length),
            Self::Floats(values) => values.truncate(length),
            Self::Texts(offsets, data) => {
                offsets.truncate(length + 1);
                data.truncate(offsets[length] as usize);
            }
            Self::Bytes(offsets, data) => {
                offsets.truncate(length + 1);
                data.truncate(offsets[length] as usize);
            }
        }
    }
}

/// A column's values, and the rows where it is NULL, ascending.
pub(crate) type Fetched = (Values, Vec<u32>);

pub(crate) struct Columns<'a> {
    pub table: &'a Table,
    fetch: &'a dyn Fn(usize) -> Fetched,
    /// Gives the rows that lack a column. Once it is asked, the host leaves those rows to the guest.
    fetch_absent: &'a dyn Fn(usize) -> Vec<u32>,
    columns: Vec<Lazy>,
}

#[derive(Default)]
struct Lazy {
    fetched: OnceCell<Fetched>,
    absent: OnceCell<Vec<u32>>,
}

impl<'a> Columns<'a> {
    pub(crate) fn new(
        table: &'a Table,
        fetch: &'a dyn Fn(usize) -> Fetched,
        fetch_absent: &'a dyn Fn(usize) -> Vec<u32>,
    ) -> Self {
        let columns = table.fields().iter().map(|_| Lazy::default()).collect();
        Self { table, fetch, fetch_absent, columns }
    }

    #[inline(always)]
    pub(crate) fn has(&self, column: usize, row: usize) -> bool {
        !lists(self.columns[column].absent.get_or_init(|| (self.fetch_absent)(column)), row)
    }

    /// `None` if the cell is absent, which is known only once `has` has been asked of the column.
    #[inline(always)]
    pub(crate) fn get(&self, column: usize, row: usize) -> Option<Value<'_>> {
        let Lazy { fetched, absent } = &self.columns[column];
        let (values, nulls) = fetched.get_or_init(|| (self.fetch)(column));
        match absent.get() {
            Some(absent) if lists(absent, row) => None,
            _ if lists(nulls, row) => Some(Value::Null),
            _ => Some(values.get(row)),
        }
    }

    /// Returns what became of the first `size` rows, for each of the table's outputs.
    pub(crate) fn run(
        &self,
        size: usize,
        apply: impl Fn(&mut Row<'_>) -> Result<Verdict>,
    ) -> Result<Vec<Emitted>> {
        let mut emitted: Vec<_> = self.table.outputs.iter().map(|_| Emitted::default()).collect();
        for index in 0..size {
            emitted[0].push(index);
            let (input, stash) = (Record { columns: self, index }, &Stash::default());
            let verdict = apply(&mut Row { input, emitted: &mut emitted, stash });
            if verdict.map_err(|error| error.within(self.describe(index)))? == Verdict::Drop {
                emitted[0].pop();
            }
        }
        Ok(emitted)
    }

    fn describe(&self, row: usize) -> String {
        let cell = |column: usize| {
            let value = self.get(column, row).unwrap_or(Value::Null);
            format!("{} = {value}", self.table.fields()[column].name)
        };
        let key: Vec<_> = self.table.key().iter().map(|column| cell(column.index)).collect();
        if key.is_empty() {
            "in a row".to_owned()
        } else {
            format!("in the row with {}", key.join(", "))
        }
    }
}

#[inline(always)]
fn lists(ascending: &[u32], row: usize) -> bool {
    !ascending.is_empty() && ascending.binary_search(&(row as u32)).is_ok()
}

/// One output's rows: where each came from, and the cells written.
#[derive(Default)]
pub(crate) struct Emitted {
    pub inputs: Vec<u32>,
    pub edits: Vec<Edits>,
}

/// The cells written in one column. No row is in both lists.
pub(crate) struct Edits {
    pub slot: usize,
    pub rows: Vec<u32>,
    pub values: Values,
    pub nulls: Vec<u32>,
}

impl Emitted {
    #[inline(always)]
    pub(crate) fn push(&mut self, input: usize) {
        self.inputs.push(input as u32);
    }

    fn pop(&mut self) {
        self.inputs.pop();
        self.edits.iter_mut().for_each(|edits| edits.forget(self.inputs.len() as u32));
    }

    /// What has been written to the last row, if anything.
    #[inline(always)]
    pub(crate) fn latest(&self, slot: usize) -> Option<Value<'_>> {
        let Edits { rows, values, nulls, .. } = self.edits.iter().find(|it| it.slot == slot)?;
        let has_it = |rows: &[u32]| rows.last() == Some(&(self.inputs.len() as u32 - 1));
        match (has_it(rows), has_it(nulls)) {
            (true, _) => Some(values.get(rows.len() - 1)),
            (_, true) => Some(Value::Null),
            _ => None,
        }
    }

    /// Writes to the last row. `None` if the value is of another kind than the column.
    #[inline(always)]
    pub(crate) fn set(&mut self, slot: usize, ty: &Type, value: &Value<'_>) -> Option<()> {
        let place = self.edits.iter().position(|edits| edits.slot == slot).unwrap_or_else(|| {
            self.edits.push(Edits {
                slot,
                rows: Vec::new(),
                values: Values::new(ty),
                nulls: Vec::new(),
            });
            self.edits.len() - 1
        });
        let (edits, row) = (&mut self.edits[place], self.inputs.len() as u32 - 1);
        edits.forget(row);
        match value {
            Value::Null => edits.nulls.push(row),
            value => edits.values.push(value).map(|()| edits.rows.push(row))?,
        }
        Some(())
    }
}

impl Edits {
    #[inline(always)]
    fn forget(&mut self, last_row: u32) {
        self.nulls.pop_if(|row| *row == last_row);
        if self.rows.pop_if(|row| *row == last_row).is_some() {
            self.values.truncate(self.rows.len());
        }
    }
}

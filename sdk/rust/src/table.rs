//! The table that goes into a filter, and those that come out.

use std::rc::Rc;

use crate::{Error, Result, names::Names};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    Bool,
    Int16,
    Int32,
    Int64,
    UInt64,
    Float32,
    Float64,
    /// Text, like `-12.50`.
    Decimal {
        precision: u16,
        scale: u16,
    },
    /// A decimal of any size.
    Number,
    Text,
    Bytes,
    Json,
    /// Text, like `2024-02-29`.
    Date,
    /// Text, like `23:59:58.120`, with `digits` decimals. It may be negative or pass 24 hours.
    Time {
        digits: u8,
    },
    /// Text, like `2024-02-29T23:59:58.120`, in no zone.
    DateTime {
        digits: u8,
    },
    /// Text, like `2024-02-29T23:59:58.120Z`.
    Timestamp {
        digits: u8,
    },
    /// Text, of a type that a later weir knows by this name.
    Other(String),
}

/// A column's description.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
    /// Not a function of the row, and so never used to recognise one.
    pub volatile: bool,
}

impl Field {
    pub(crate) fn new(name: &str, ty: Type) -> Self {
        Self { name: name.to_owned(), ty, nullable: true, volatile: false }
    }
}

/// A column found once, to be read or written in every row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    pub(crate) output: usize,
    pub(crate) index: usize,
}

/// Names an [`Output`] to [`Row::emit`](crate::Row::emit).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputId(pub(crate) usize);

/// The table whose rows a filter or a loader gets.
pub struct Table {
    pub(crate) database: String,
    name: String,
    fields: Rc<[Field]>,
    names: Names,
    key: Vec<Column>,
    /// The first takes the rows that are kept. Its columns begin with the input's.
    pub(crate) outputs: Vec<Output>,
}

impl Table {
    pub(crate) fn new(database: String, name: String, fields: Vec<Field>, key: &[usize]) -> Self {
        let key: Vec<_> = key.iter().map(|&index| Column { output: 0, index }).collect();
        let slot = |(index, field): (usize, &Field)| Slot {
            field: field.clone(),
            source: Some(index),
            removed: false,
        };
        let slots = fields.iter().enumerate().map(slot).collect();
        let fields: Rc<[Field]> = fields.into();
        let kept = Output {
            id: 0,
            name: name.clone(),
            input: fields.clone(),
            names: Names::default(),
            slots,
            key: key.clone(),
        };
        Self { database, name, fields, names: Names::default(), key, outputs: vec![kept] }
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Empty if the table has no key.
    pub fn key(&self) -> &[Column] {
        &self.key
    }

    /// Finds a column, in any letter case where that is unambiguous.
    #[inline(always)]
    pub fn column(&self, name: &str) -> Result<Column> {
        self.names
            .find(name, self.fields.iter().enumerate())
            .map(|index| Column { output: 0, index })
    }

    /// The table that kept rows go to. It starts as a copy of this one.
    pub fn output(&mut self) -> &mut Output {
        &mut self.outputs[0]
    }

    /// Adds a table to emit rows to. It starts with no columns and no key.
    pub fn add_output(&mut self, name: &str) -> &mut Output {
        let (id, input) = (self.outputs.len(), self.fields.clone());
        self.outputs.push(Output {
            id,
            name: name.to_owned(),
            input,
            names: Names::default(),
            slots: Vec::new(),
            key: Vec::new(),
        });
        &mut self.outputs[id]
    }
}

/// A table that comes out of a filter.
pub struct Output {
    id: usize,
    input: Rc<[Field]>,
    names: Names,
    pub(crate) name: String,
    /// A removed column keeps its slot, so that no [`Column`] shifts.
    pub(crate) slots: Vec<Slot>,
    pub(crate) key: Vec<Column>,
}

pub(crate) struct Slot {
    pub field: Field,
    pub source: Option<usize>,
    pub removed: bool,
}

impl Output {
    pub fn id(&self) -> OutputId {
        OutputId(self.id)
    }

    pub fn rename(&mut self, name: &str) {
        name.clone_into(&mut self.name);
    }

    /// Adds a column that is NULL unless it is set.
    pub fn add(&mut self, name: &str, ty: Type) -> Column {
        self.push(Field::new(name, ty), None)
    }

    /// Adds a column whose value is not a function of the row, such as the time of day.
    pub fn add_volatile(&mut self, name: &str, ty: Type) -> Column {
        self.push(Field { volatile: true, ..Field::new(name, ty) }, None)
    }

    /// Adds a column that starts with the values of one of the input's.
    pub fn copy(&mut self, source: Column) -> Result<Column> {
        let field = self.input.get(source.index).filter(|_| source.output == 0).cloned();
        let field =
            field.ok_or_else(|| Error::fatal("only a column of the input can be copied"))?;
        Ok(self.push(field, Some(source.index)))
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        let index = self.find(name)?.index;
        (self.slots[index].removed, self.names) = (true, Names::default());
        Ok(())
    }

    /// With no columns, the table is a bag of rows.
    pub fn set_key(&mut self, columns: impl IntoIterator<Item = Column>) {
        self.key = columns.into_iter().collect();
    }

    #[inline(always)]
    pub(crate) fn find(&self, name: &str) -> Result<Column> {
        let fields = self.slots.iter().enumerate().filter(|(_, slot)| !slot.removed);
        self.names
            .find(name, fields.map(|(index, slot)| (index, &slot.field)))
            .map(|index| Column { output: self.id, index })
    }

    /// The key, as places among the columns that are not removed.
    pub(crate) fn key_places(&self) -> Result<Vec<usize>> {
        let place = |column: &Column| match self.slots.get(column.index) {
            Some(slot) if column.output == self.id && !slot.removed => {
                Ok(self.slots[..column.index].iter().filter(|slot| !slot.removed).count())
            }
            _ => Err(Error::fatal(format!(
                "the key of {} holds a column that the table lacks",
                self.name
            ))),
        };
        self.key.iter().map(place).collect()
    }

    fn push(&mut self, field: Field, source: Option<usize>) -> Column {
        self.slots.push(Slot { field, source, removed: false });
        Column { output: self.id, index: self.slots.len() - 1 }
    }
}

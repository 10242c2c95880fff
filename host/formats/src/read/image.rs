//! A record's cells as images of its table's rows. The formats differ in what they leave out.
//!
//! | A column that is missing from | Canal | Debezium | GoldenGate | Maxwell |
//! |---|---|---|---|---|
//! | an insert | NULL | NULL | NULL | NULL |
//! | an update's new image | absent, if declared or large | NULL | as before, or absent | NULL |
//! | an update's old image | as after | NULL, or absent with the whole image | absent | as after |
//!
//! Canal declares only the columns that the binlog has. One that it no longer declares has been dropped,
//! unless it is of a kind that `NOBLOB` leaves out. In any format, a delete may have just the key.

use std::rc::Rc;

use foldhash::HashMap;
use tracing::warn;
use weir_manifest::Format;
use weir_model::{
    Absence, BatchBuilder, Column, Error, Event, EventsBuilder, Known, Result, Schema, TableName,
    Tables, Type, Typing, Value,
};

use super::{
    Builtin,
    cell::{self, Wire},
    debezium,
    record::{Layout, Op, Record},
};
use crate::json::Cell;

pub(super) struct Assembler<'t> {
    pub outgrown: bool,
    converter: &'t Builtin,
    tables: &'t Tables,
    /// The last record's is first. `None` for a table that is not wanted.
    bindings: Vec<(TableName, Option<Binding<'t>>)>,
    events: EventsBuilder,
}

/// A table, matched with what its messages declare.
struct Binding<'t> {
    known: &'t Known,
    layout: Option<Rc<Layout>>,
    /// For each column. `None` while it may hold only NULL.
    wires: Vec<Option<Wire>>,
    format: Format,
    /// For each column, whether Canal's leaving it out means that it is absent.
    may_be_absent: Vec<bool>,
    by_name: HashMap<&'t str, usize>,
    old: Vec<Slot>,
    new: Vec<Slot>,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    /// The record has no such member.
    Missing,
    Absent,
    Null,
    /// An index into the record's cells.
    At(usize),
}

impl<'t> Assembler<'t> {
    pub(super) fn new(converter: &'t Builtin, tables: &'t Tables) -> Self {
        Self {
            outgrown: false,
            converter,
            tables,
            bindings: Vec::new(),
            events: EventsBuilder::default(),
        }
    }

    pub(super) fn add(&mut self, record: &Record<'_>, transaction: u32) -> Result<()> {
        match self.bindings.iter().position(|(name, _)| record.is_of(name)) {
            Some(index) => self.bindings.swap(0, index),
            None if self.bind(record)? => {}
            None => return Ok(()),
        }
        let outgrown = &mut self.outgrown;
        let Some(binding) = &mut self.bindings[0].1 else { return Ok(()) };
        let schema = &binding.known.schema;
        match record.op {
            Op::Truncate => return self.events.truncate(schema, transaction),
            Op::Unfollowed(how) => {
                warn!("{} was {how} in the source, which leaves the target as it is", schema.name);
                return Ok(());
            }
            _ => {}
        }
        *outgrown |= !binding.follow(record);
        binding.fill(record).inspect_err(|_| *outgrown = true)?;
        let mut once = Some(&*binding);
        self.events.changes(schema, transaction, |batch| {
            let Some(binding) = once.take() else { return Ok(None) };
            let mut push = |is_new| binding.push(record, is_new, batch, outgrown);
            let old = (record.op != Op::Insert).then(|| push(false)).transpose()?;
            let new = (record.op != Op::Delete).then(|| push(true)).transpose()?;
            Ok(Some((old, new)))
        })
    }

    pub(super) fn finish(self) -> Result<Vec<Event>> {
        self.events.finish()
    }

    /// False if the record has nothing to do to a table that has had no rows.
    fn bind(&mut self, record: &Record<'_>) -> Result<bool> {
        let name = record.name()?;
        let binding = match self.tables.get(&name) {
            _ if !self.converter.wanted.contains(&name) => None,
            Some(known) => Some(Binding::new(known, self.converter.format)),
            None => {
                self.outgrown = true;
                let has_rows = matches!(record.op, Op::Insert | Op::Update | Op::Delete);
                return if has_rows { Err(Error::rejected("it holds no row")) } else { Ok(false) };
            }
        };
        self.bindings.insert(0, (name, binding));
        Ok(true)
    }
}

impl<'t> Binding<'t> {
    fn new(known: &'t Known, format: Format) -> Self {
        let columns = &known.schema.columns;
        let wire = |column: &Column| match column.typing {
            Typing::Untyped => None,
            Typing::Inferred => Some(Wire::Inferred),
            Typing::Declared | Typing::Target => Some(Wire::of(format, column.ty)),
        };
        Self {
            known,
            layout: None,
            wires: columns.iter().map(wire).collect(),
            format,
            may_be_absent: columns.iter().map(is_large).collect(),
            by_name: columns.iter().map(|it| it.name.as_str()).zip(0..).collect(),
            old: vec![Slot::Missing; columns.len()],
            new: vec![Slot::Missing; columns.len()],
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().or_else(|| self.known.schema.find(name))
    }

    /// Takes on what the record declares. False if the table has yet to.
    fn follow(&mut self, record: &Record<'_>) -> bool {
        let (Known { schema, is_complete }, mut fits) = (self.known, true);
        if self.layout.as_ref().map(Rc::as_ptr) != record.layout.as_ref().map(Rc::as_ptr) {
            *self = Self { layout: record.layout.clone(), ..Self::new(self.known, self.format) };
            for (declared, wire) in record.layout.iter().flat_map(|layout| layout.iter()) {
                let index = self.find(&declared.name);
                fits &=
                    index.is_some_and(|it| schema.columns[it].join(declared) == schema.columns[it]);
                if let Some(index) = index {
                    self.may_be_absent[index] = true;
                    // The column may have changed its type since.
                    self.wires[index] = match (declared.ty, schema.columns[index].ty) {
                        (Type::Bytes | Type::Json, Type::Bytes) if !matches!(wire, Wire::Plain) => {
                            Some(wire.clone())
                        }
                        (Type::Bytes, ty) => (ty == Type::Bytes).then(|| wire.clone()),
                        (_, Type::Bytes) => Some(Wire::Utf8),
                        _ => Some(wire.clone()),
                    };
                }
            }
        }
        let is_keyed_so = record.key.len() == schema.key.len()
            && record.key.iter().zip(&schema.key).all(|(name, &it)| {
                schema.columns[it].name == **name
                    || self.find(name).is_some_and(|it| schema.key.contains(&it))
            });
        fits && (record.key.is_empty() || is_keyed_so) && (*is_complete || record.op != Op::Insert)
    }

    fn fill(&mut self, record: &Record<'_>) -> Result<()> {
        use Slot::*;
        let format = self.format;
        let (mut old, mut new) = (std::mem::take(&mut self.old), std::mem::take(&mut self.new));
        let before = self.place(record, record.before.clone(), &mut old);
        let after = self.place(record, record.after.clone(), &mut new);
        (self.old, self.new) = (old, new);
        before.and(after)?;

        let key = &self.known.schema.key;
        let is_blank = |slot: &Slot| match *slot {
            At(cell) => match &record.cells[cell].1 {
                Cell::Text(text) => text.is_empty(),
                cell => matches!(cell, Cell::Null | Cell::Bool(false) | Cell::Number("0" | "0.0")),
            },
            _ => true,
        };
        let is_padding =
            |slot: &Slot| *slot == Missing || record.before_is_padded && is_blank(slot);
        let has_only_key = record.before.is_empty()
            || record.op == Op::Delete
                && !key.is_empty()
                && self.known.schema.besides_key().all(|it| is_padding(&self.old[it]));
        for (index, (old, new)) in self.old.iter_mut().zip(&mut self.new).enumerate() {
            let is_left_out = match format {
                Format::OggJson => record.op != Op::Insert,
                Format::CanalJson => record.op != Op::Insert && self.may_be_absent[index],
                _ => false,
            };
            let missing = if is_left_out { Absent } else { Null };
            *new = match (*new, *old) {
                (Missing, At(cell)) if is_left_out => At(cell),
                (Absent, At(cell)) => At(cell),
                (Missing, _) => missing,
                (new, _) => new,
            };
            if record.op == Op::Insert {
                continue;
            }
            let as_after = matches!(format, Format::CanalJson | Format::MaxwellJson);
            *old = match *old {
                Missing if record.op == Op::Update && (as_after || key.contains(&index)) => *new,
                _ if has_only_key && !key.contains(&index) => Absent,
                Missing => missing,
                old => old,
            };
        }
        self.require_key(record)
    }

    /// In the image that says which row has changed.
    fn require_key(&self, record: &Record<'_>) -> Result<()> {
        let (cells, slots, when) = match record.op {
            Op::Delete => (&record.before, &self.old, "before"),
            _ => (&record.after, &self.new, "after"),
        };
        if cells.is_empty() {
            return Err(Error::rejected(format!("it holds no row {when} the change"))
                .help("for a delete from PostgreSQL, keep each message's key, or give the table a REPLICA IDENTITY"));
        }
        let Schema { name, columns, key, .. } = &*self.known.schema;
        match key.iter().find(|&&it| !matches!(slots[it], Slot::At(_))) {
            Some(&column) => Err(Error::rejected(format!(
                "its row lacks `{}`, which is in the key of {name}",
                columns[column].name
            ))),
            None => Ok(()),
        }
    }

    fn place(
        &self,
        record: &Record<'_>,
        cells: std::ops::Range<usize>,
        slots: &mut [Slot],
    ) -> Result<()> {
        let (columns, mut next) = (&self.known.schema.columns, 0);
        slots.fill(Slot::Missing);
        for (index, (name, cell)) in cells.clone().zip(&record.cells[cells]) {
            // Members mostly come in the order of the columns.
            let column = columns
                .get(next)
                .filter(|it| it.name == **name)
                .map(|_| next)
                .or_else(|| self.find(name));
            let column = column.filter(|&it| slots[it] == Slot::Missing).ok_or_else(|| {
                Error::rejected(format!(
                    "its row has `{name:.100}` twice, or has over 4,096 columns"
                ))
                .help("give each column a name of its own; letter case does not tell two apart")
            })?;
            slots[column] = if debezium::is_unavailable(cell, self.format) {
                Slot::Absent
            } else {
                Slot::At(index)
            };
            next = column + 1;
        }
        Ok(())
    }

    /// Returns the index of the image.
    fn push(
        &self,
        record: &Record<'_>,
        is_new: bool,
        batch: &mut BatchBuilder,
        outgrown: &mut bool,
    ) -> Result<u32> {
        let (Known { schema, is_complete }, mut absent) = (self.known, Vec::new());
        let slots = if is_new { &self.new } else { &self.old };
        for (index, (slot, builder)) in slots.iter().zip(&mut batch.columns).enumerate() {
            let column = &schema.columns[index];
            match (*slot, &self.wires[index]) {
                (Slot::At(cell), wire) if record.cells[cell].1 != Cell::Null => {
                    let cell = &record.cells[cell].1;
                    let is_ambiguous = |wire: &Wire| {
                        record.has_decimal_commas && cell::may_be_grouped(cell, wire, column.ty)
                    };
                    let wire = wire.as_ref().filter(|wire| !is_ambiguous(wire));
                    if wire.and_then(|wire| cell::push(cell, wire, column.ty, builder)).is_none() {
                        *outgrown |= matches!(column.typing, Typing::Inferred | Typing::Untyped);
                        return Err(misfit(cell, column, &schema.name));
                    }
                }
                (slot, _) => {
                    absent.extend((slot == Slot::Absent).then_some(index));
                    builder.push(Value::Null);
                }
            }
        }
        let is_padded = absent.is_empty()
            && record.before_is_padded
            && record.op == Op::Delete
            && !schema.key.is_empty();
        Ok(match absent.is_empty() && !is_padded && (*is_complete || record.op == Op::Insert) {
            true => batch.end_image(),
            false => batch.end_partial_image(Absence {
                unchanged: is_new && record.op == Op::Update,
                is_padded,
                ..Absence::of(absent)
            }),
        })
    }
}

fn is_large(column: &Column) -> bool {
    let is_text = |(declared, _): (&str, _)| declared.ends_with("text");
    matches!(column.ty, Type::Bytes | Type::Json) || column.in_mysql().is_some_and(is_text)
}

fn misfit(cell: &Cell<'_>, Column { name, ty, typing, .. }: &Column, table: &TableName) -> Error {
    let value = match cell {
        Cell::Text(text) => Value::Text(text).to_string(),
        Cell::Number(text) | Cell::Nested(text) => format!("{text:.64}"),
        Cell::Bool(truth) => truth.to_string(),
        Cell::Null => Value::Null.to_string(),
    };
    Error::rejected(format!("column `{name}` of {table} holds {value}, which is not surely a value of type {ty}")).help(match typing {
        Typing::Target => "that is its type in the target: change that, or write values like `1234.50` and `2024-02-29 23:59:58`",
        _ => "write values like `1234.50` and `2024-02-29 23:59:58`, in the years 0 to 9999",
    })
}

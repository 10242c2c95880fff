//! Row events, and their images.

use mysql_async::binlog::events::Event;
use weir_formats::mysql::Kind;
use weir_model::{Absence, ArrayBuilder, BatchBuilder, Error, EventsBuilder, Result, Value};

use super::{Input, TableMap, damaged, inflate, json, json_diff, table_number, value};

/// The driver's event is not kept, as it is several times the size of a small row.
pub(in crate::source) struct RowsEvent {
    data: Box<[u8]>,
    pub server: u32,
    form: RowsForm,
    /// The target may lack a row that an update changes, so a partial image is not enough.
    pub needs_whole_rows: bool,
    /// That of the client, which only MySQL logs.
    pub thread: Option<u32>,
}

#[derive(Clone, Copy)]
pub(in crate::source) struct RowsForm {
    action: Action,
    /// It has the header of version 2.
    extended: bool,
    compressed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Insert,
    Update,
    Delete,
    /// An update whose JSON values may be differences.
    Amend,
}

/// `None` for an image that the action does not have.
type Bitmap<'a> = Option<&'a [u8]>;

/// Where an image has a column's value.
#[derive(Clone, Copy)]
enum Cell<'a> {
    Absent,
    Null,
    At(&'a [u8]),
}

impl RowsForm {
    /// Of an event's type. Each version has three in a row, and the compressed ones are MariaDB's.
    pub(in crate::source) fn of(kind: u8) -> Option<Self> {
        const VERSIONS: [(u8, bool, bool); 4] =
            [(30, true, false), (23, false, false), (166, false, true), (169, true, true)];
        const PARTIAL_UPDATE: u8 = 39;
        let of_version = |(first, extended, compressed): (u8, bool, bool)| {
            let action = [Action::Insert, Action::Update, Action::Delete]
                .get(usize::from(kind.checked_sub(first)?));
            Some(Self { action: *action?, extended, compressed })
        };
        match kind {
            PARTIAL_UPDATE => {
                Some(Self { action: Action::Amend, extended: true, compressed: false })
            }
            _ => VERSIONS.into_iter().find_map(of_version),
        }
    }
}

impl RowsEvent {
    pub(in crate::source) fn new(event: &Event, form: RowsForm, thread: Option<u32>) -> Self {
        let (data, server) = (event.data().into(), event.header().server_id());
        Self { data, server, form, needs_whole_rows: false, thread }
    }

    pub(in crate::source) fn table_number(&self) -> Result<u64> {
        table_number(&self.data).map(|(number, _)| number)
    }

    pub(in crate::source) fn len(&self) -> usize {
        self.data.len()
    }

    /// For the old images and the new, a bitmap of the columns that they have. Then the images.
    fn body(&self, columns: usize) -> Option<([Bitmap<'_>; 2], &[u8])> {
        let mut input = Input(self.data.get(8..)?);
        if self.form.extended {
            let extra = input.little(2)?;
            input.take((extra as usize).checked_sub(2)?)?;
        }
        let length = input.packed().filter(|&count| count == columns)?.div_ceil(8);
        let mut bitmap = |unless| {
            if self.form.action == unless { Some(None) } else { input.take(length).map(Some) }
        };
        Some(([bitmap(Action::Insert)?, bitmap(Action::Delete)?], input.0))
    }
}

impl TableMap {
    /// An insert of nothing but defaults may take no bytes, so that its rows cannot even be counted.
    pub(in crate::source) fn is_blank(&self, event: &RowsEvent) -> bool {
        let count = self.widths.len() + self.hidden;
        matches!(event.body(count), Some(([None, Some(new)], _)) if !(0..count).any(|it| is_set(new, it)))
    }

    pub(in crate::source) fn decode(
        &self,
        event: &RowsEvent,
        transaction: u32,
        events: &mut EventsBuilder,
    ) -> Result<()> {
        let count = self.widths.len() + self.hidden;
        let ([old, new], images) = event.body(count).ok_or_else(damaged)?;
        let inflated =
            event.form.compressed.then(|| inflate(images).ok_or_else(damaged)).transpose()?;
        let mut input = Input(inflated.as_deref().unwrap_or(images));
        let is_whole = |bitmap: &[u8]| (0..count).all(|column| is_set(bitmap, column));
        let is_partial = !old.into_iter().chain(new).all(is_whole);
        let is_plain = self.is_plain && event.form.action != Action::Amend && !is_partial;
        events.changes(&self.table.schema, transaction, |batch| {
            let left = input.0.len();
            if left == 0 {
                return Ok(None);
            }
            if is_plain {
                let mut image =
                    |wanted: Option<_>| wanted.map(|_| self.image(&mut input, batch)).transpose();
                return Ok(Some((image(old)?, image(new)?)));
            }
            let mut reader = Irregular { map: self, event, input: &mut input, before: Vec::new() };
            let wrong = if is_partial { &self.miscomputed[..] } else { &[] };
            let images = (
                old.map(|it| reader.image(it, &[], batch)).transpose()?,
                new.map(|it| reader.image(it, wrong, batch)).transpose()?,
            );
            if input.0.len() < left { Ok(Some(images)) } else { Err(damaged()) }
        })
    }

    fn image(&self, input: &mut Input<'_>, batch: &mut BatchBuilder) -> Result<u32> {
        let nulls = input.take(self.widths.len().div_ceil(8)).ok_or_else(damaged)?;
        let columns = self.table.fields.iter().zip(&self.widths).zip(&mut batch.columns);
        for (index, ((field, &width), column)) in columns.enumerate() {
            if is_set(nulls, index) {
                column.push(Value::Null);
            } else if value::decode(field, width, input, column).is_none() {
                return Err(self.undecodable(index));
            }
        }
        Ok(batch.end_image())
    }

    fn undecodable(&self, column: usize) -> Error {
        let (table, column) = (&self.table.schema.name, &self.table.schema.columns[column].name);
        Error::fatal(format!("column `{column}` of {table} holds a value that weir cannot decode"))
            .help("check that its bytes are valid in the column's character set")
    }
}

/// Reads one change whose images may lack columns, or have values that take more than decoding.
struct Irregular<'a, 'i> {
    map: &'a TableMap,
    event: &'a RowsEvent,
    input: &'a mut Input<'i>,
    /// The old image, once it has been read.
    before: Vec<Cell<'i>>,
}

impl Irregular<'_, '_> {
    /// The columns in `wrong` are absent, whatever the log has for them.
    fn image(&mut self, present: &[u8], wrong: &[usize], batch: &mut BatchBuilder) -> Result<u32> {
        let Self { map, event, input, before } = self;
        let (fields, is_update) = (&map.table.fields, !before.is_empty());
        let documents = fields.iter().filter(|field| field.kind == Kind::Json).count();
        let has_diffs = is_update
            && event.form.action == Action::Amend
            && input.packed().ok_or_else(damaged)? & 1 == 1;
        let mut diffs = bits(input, if has_diffs { documents } else { 0 })?;
        let mut nulls =
            bits(input, (0..fields.len() + map.hidden).filter(|&it| is_set(present, it)).count())?;

        let (mut cells, mut absent, mut unchanged) =
            (Vec::new(), Vec::new(), is_update && !event.needs_whole_rows && wrong.is_empty());
        for (index, column) in batch.columns.iter_mut().enumerate() {
            let old = before.get(index).copied().unwrap_or(Cell::Absent);
            let is_diff = fields[index].kind == Kind::Json && diffs.next() == Some(true);
            let cell = match is_set(present, index) {
                true if nulls.next() == Some(true) => Cell::Null,
                true => Cell::At(input.0),
                false => Cell::Absent,
            };
            let is_known = match (cell, old) {
                (Cell::At(_), _) if is_diff => amend(old, map.widths[index], input, column),
                (Cell::At(_), _) => map.value(index, input, column),
                (Cell::Absent, Cell::At(bytes)) => map.value(index, &mut Input(bytes), column),
                (Cell::Null, _) | (Cell::Absent, Cell::Null | Cell::Absent) => {
                    column.push(Value::Null);
                    Some(!matches!((cell, old), (Cell::Absent, Cell::Absent)))
                }
            };
            if !is_known.ok_or_else(|| map.undecodable(index))? || wrong.contains(&index) {
                absent.push(index);
                unchanged &= matches!(cell, Cell::Absent);
            }
            cells.push(cell);
        }
        input.take(8 * nulls.filter(|is_null| !is_null).count()).ok_or_else(damaged)?;
        *before = cells;
        Ok(match absent.is_empty() {
            true => batch.end_image(),
            false => batch.end_partial_image(Absence { unchanged, ..Absence::of(absent) }),
        })
    }
}

impl TableMap {
    /// Pushes a value. If that is not to be had from the log, it pushes NULL and returns false.
    fn value(
        &self,
        index: usize,
        input: &mut Input<'_>,
        column: &mut ArrayBuilder,
    ) -> Option<bool> {
        let (field, width) = (&self.table.fields[index], self.widths[index]);
        if self.compressed.contains(&index) {
            let bytes = match input.prefixed(width)? {
                stored @ [0x80..=0xff, ..] => inflate(stored)?,
                stored => stored.get(1..).unwrap_or_default().to_vec(),
            };
            return column.push_with(|out| field.charset.decode(&bytes, out)).map(|()| true);
        }
        if !field.has_unsure_labels {
            return value::decode(field, width, input, column).map(|()| true);
        }
        let mut labels = Vec::new();
        field.kind.write_labels(input.little(width)?, &mut labels)?;
        let is_sure = !labels.contains(&b'?');
        column.push(if is_sure { Value::Bytes(&labels) } else { Value::Null });
        Some(is_sure)
    }
}

/// As [`TableMap::value`], for the differences from an old JSON document.
fn amend(
    old: Cell<'_>,
    width: usize,
    input: &mut Input<'_>,
    column: &mut ArrayBuilder,
) -> Option<bool> {
    let (diffs, mut document) = (input.prefixed(width)?, Vec::new());
    let Cell::At(old) = old else {
        column.push(Value::Null);
        return Some(false);
    };
    json::write(Input(old).prefixed(width)?, &mut document)?;
    column.push(Value::Text(&json_diff::apply(String::from_utf8(document).ok()?, diffs)?));
    Some(true)
}

fn bits<'a>(input: &mut Input<'a>, count: usize) -> Result<impl Iterator<Item = bool> + use<'a>> {
    let bitmap = input.take(count.div_ceil(8)).ok_or_else(damaged)?;
    Ok((0..count).map(|index| is_set(bitmap, index)))
}

fn is_set(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

//! Table maps and row events, decoded straight into columns.

mod bytes;
mod json;
mod value;

use std::sync::Arc;

use bytes::Input;
use mysql_async::{
    binlog::{
        EventType::{self, *},
        events::Event,
    },
    consts::ColumnType::{self, *},
};
use weir_formats::mysql::Kind;
use weir_model::{BatchBuilder, Error, EventsBuilder, Result, TableName, Value};

use super::definition::Table;

/// A table, checked against what the log says of its columns.
pub(super) struct TableMap {
    pub table: Arc<Table>,
    /// For each column, the bytes in its length or its label's number, if it has one.
    widths: Vec<usize>,
}

/// The server's number for a map's or row event's table, and what follows the flags.
pub(super) fn table_number(data: &[u8]) -> Result<(u64, &[u8])> {
    let mut input = Input(data);
    let number = input.little(6).filter(|_| input.take(2).is_some()).ok_or_else(damaged)?;
    Ok((number, input.0))
}

pub(super) fn table_name(map: &[u8]) -> Result<TableName> {
    read_name(&mut Input(map)).ok_or_else(damaged)
}

fn read_name(input: &mut Input<'_>) -> Option<TableName> {
    let mut name = || {
        let length = input.packed()?;
        str::from_utf8(&input.take(length.checked_add(1)?)?[..length]).ok()
    };
    Some(TableName::new(name()?, name()?))
}

impl TableMap {
    pub(super) fn new(table: Arc<Table>, map: &[u8]) -> Result<Self> {
        let mut input = Input(map);
        let mut parts =
            || Some((read_name(&mut input)?, input.packed_bytes()?, input.packed_bytes()?));
        let (name, types, metadata) = parts().ok_or_else(damaged)?;
        if types.len() != table.fields.len() {
            let (logged, known) = (types.len(), table.fields.len());
            return Err(Error::fatal(format!(
                "the log has {logged} columns for {name}, whose definition has {known}"
            )));
        }
        let (mut metadata, mut widths) = (Input(metadata), Vec::new());
        for ((field, column), &logged) in table.fields.iter().zip(&table.schema.columns).zip(types)
        {
            let width = ColumnType::try_from(logged)
                .ok()
                .and_then(|it| width(&field.kind, it, &mut metadata));
            widths.push(width.ok_or_else(|| {
                Error::fatal(format!(
                    "the log has another type for column `{}` of {name} than its definition",
                    column.name
                ))
            })?);
        }
        Ok(Self { table, widths })
    }

    pub(super) fn has_whole_images(&self, event: &Event) -> Result<bool> {
        let count = self.widths.len();
        let (_, present) = self.body(event).ok_or_else(damaged)?;
        let whole = |bitmap: &[u8]| {
            bitmap.iter().map(|byte| byte.count_ones() as usize).sum::<usize>() >= count
                && (0..count).all(|column| is_set(bitmap, column))
        };
        Ok(present.chunks(count.div_ceil(8)).all(whole))
    }

    pub(super) fn decode(
        &self,
        event: &Event,
        transaction: u32,
        events: &mut EventsBuilder,
    ) -> Result<()> {
        let (mut input, _) = self.body(event).ok_or_else(damaged)?;
        let (has_old, has_new) = images(event);
        events.changes(&self.table.schema, transaction, |batch| {
            if input.0.is_empty() {
                return Ok(None);
            }
            let mut image =
                |wanted: bool| wanted.then(|| self.image(&mut input, batch)).transpose();
            Ok(Some((image(has_old)?, image(has_new)?)))
        })
    }

    /// A row event's images, and the bitmaps of the columns that they have.
    fn body<'a>(&self, event: &'a Event) -> Option<(Input<'a>, &'a [u8])> {
        let mut input = Input(event.data().get(8..)?);
        if event.header().event_type_raw() >= WRITE_ROWS_EVENT as u8 {
            let extra = input.little(2)?;
            input.take((extra as usize).checked_sub(2)?)?;
        }
        let bitmap = input.packed().filter(|&count| count == self.widths.len())?.div_ceil(8);
        let present =
            input.take(if images(event) == (true, true) { 2 * bitmap } else { bitmap })?;
        Some((input, present))
    }

    fn image(&self, input: &mut Input<'_>, batch: &mut BatchBuilder) -> Result<u32> {
        let nulls = input.take(self.widths.len().div_ceil(8)).ok_or_else(damaged)?;
        let columns = self.table.fields.iter().zip(&self.widths).zip(&mut batch.columns);
        for (index, ((field, &width), column)) in columns.enumerate() {
            if is_set(nulls, index) {
                column.push(Value::Null);
            } else if value::decode(field, width, input, column).is_none() {
                let schema = &self.table.schema;
                let message = format!(
                    "column `{}` of {} holds a value that weir cannot decode",
                    schema.columns[index].name, schema.name
                );
                return Err(Error::fatal(message)
                    .help("check that its bytes are valid in the column's character set"));
            }
        }
        Ok(batch.end_image())
    }
}

/// Whether a row event's changes have an old image, and whether a new one.
fn images(event: &Event) -> (bool, bool) {
    match EventType::try_from(event.header().event_type_raw()) {
        Ok(WRITE_ROWS_EVENT | WRITE_ROWS_EVENT_V1) => (false, true),
        Ok(DELETE_ROWS_EVENT | DELETE_ROWS_EVENT_V1) => (true, false),
        _ => (true, true),
    }
}

fn is_set(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

/// Reads a column's metadata. `None` if the log's type is not the definition's.
fn width(kind: &Kind, logged: ColumnType, metadata: &mut Input<'_>) -> Option<usize> {
    let prefix_for = |most_bytes: u64| if most_bytes > 255 { 2 } else { 1 };
    let mut is = |expected: &[u8]| (metadata.take(expected.len())? == expected).then_some(0);
    match (kind, logged) {
        (Kind::Integer { bytes: 1, .. }, MYSQL_TYPE_TINY)
        | (Kind::Integer { bytes: 2, .. }, MYSQL_TYPE_SHORT)
        | (Kind::Integer { bytes: 3, .. }, MYSQL_TYPE_INT24)
        | (Kind::Integer { bytes: 4, .. }, MYSQL_TYPE_LONG)
        | (Kind::Integer { bytes: 8, .. }, MYSQL_TYPE_LONGLONG)
        | (Kind::Year, MYSQL_TYPE_YEAR)
        | (Kind::Date, MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE) => Some(0),
        (Kind::Float, MYSQL_TYPE_FLOAT) => is(&[4]),
        (Kind::Double, MYSQL_TYPE_DOUBLE) => is(&[8]),
        (&Kind::Decimal { precision, scale }, MYSQL_TYPE_NEWDECIMAL) => {
            is(&[precision as u8, scale as u8])
        }
        (&Kind::Bit { bits }, MYSQL_TYPE_BIT) => is(&[(bits % 8) as u8, (bits / 8) as u8]),
        (&Kind::Time { digits }, MYSQL_TYPE_TIME2)
        | (&Kind::DateTime { digits }, MYSQL_TYPE_DATETIME2)
        | (&Kind::Timestamp { digits }, MYSQL_TYPE_TIMESTAMP2) => is(&[digits]),
        (Kind::Text | Kind::Bytes, MYSQL_TYPE_VARCHAR) => Some(prefix_for(metadata.little(2)?)),
        (Kind::Text | Kind::Bytes, MYSQL_TYPE_BLOB)
        | (Kind::Json, MYSQL_TYPE_JSON)
        | (Kind::Geometry, MYSQL_TYPE_GEOMETRY) => {
            Some(metadata.little(1).filter(|&it| it <= 4)? as usize)
        }
        (_, MYSQL_TYPE_STRING) => {
            // Two bits of the real type, inverted, hold the top of the length.
            let (real, length) = (metadata.little(1)?, metadata.little(1)?);
            match (kind, ColumnType::try_from(real as u8 | 0x30).ok()?) {
                (Kind::Enum(_), MYSQL_TYPE_ENUM) | (Kind::Set(_), MYSQL_TYPE_SET)
                    if length <= 8 =>
                {
                    Some(length as usize)
                }
                (Kind::Text | Kind::Binary { .. }, MYSQL_TYPE_STRING) => {
                    Some(prefix_for((!real & 0x30) << 4 | length))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// An event's data, less its last four bytes if they are its checksum.
pub(super) fn without_checksum(event: &Event) -> &[u8] {
    let data = event.data();
    let Some((body, stated)) = data.split_last_chunk() else { return data };
    let mut whole = Vec::new();
    let written = event.write(mysql_async::binlog::BinlogVersion::Version4, &mut whole);
    let summed = written
        .ok()
        .and_then(|()| whole.split_last_chunk::<4>())
        .map(|(it, _)| crc32fast::hash(it));
    if summed == Some(u32::from_le_bytes(*stated)) { body } else { data }
}

pub(super) fn damaged() -> Error {
    Error::fatal("an event of the binlog is damaged").help("check the file with `mysqlbinlog`")
}

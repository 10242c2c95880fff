//! Table maps and row events, decoded straight into columns.
//!
//! A [`TableMap`] takes an event's `rows` apart, and hands each cell to `value`.

mod bytes;
#[cfg(test)]
mod fuzz;
mod json;
mod json_diff;
mod rows;
mod value;

use std::{io::Read, sync::Arc};

pub(super) use bytes::Input;
use flate2::read::{DeflateDecoder, ZlibDecoder};
use mysql_async::consts::ColumnType::{self, *};
pub(super) use rows::{RowsEvent, RowsForm};
use weir_formats::mysql::Kind;
use weir_model::{Error, Result, TableName};

use super::definition::Table;

/// MariaDB's types for compressed columns, each with the one that it stands for.
const COMPRESSED: [(u8, ColumnType); 2] = [(140, MYSQL_TYPE_BLOB), (141, MYSQL_TYPE_VARCHAR)];

/// A table, checked against what the log says of its columns.
pub(super) struct TableMap {
    pub table: Arc<Table>,
    /// For each column, the bytes in its length or its label's number, if it has one.
    widths: Vec<usize>,
    compressed: Vec<usize>,
    /// How many hashes follow the columns. MariaDB keeps one for each unique index on long values.
    hidden: usize,
    /// MariaDB computes a virtual column for a partial image from values that it has not read.
    miscomputed: Vec<usize>,
    /// Each of its values is simply decoded.
    is_plain: bool,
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
    pub(super) fn new(table: Arc<Table>, map: &[u8], of_mariadb: bool) -> Result<Self> {
        let mut input = Input(map);
        let mut parts =
            || Some((read_name(&mut input)?, input.packed_bytes()?, input.packed_bytes()?));
        let (name, types, metadata) = parts().ok_or_else(damaged)?;
        let is_hash = |&logged: &u8| of_mariadb && logged == MYSQL_TYPE_LONGLONG as u8;
        let Some(hidden) = types.get(table.fields.len()..).filter(|rest| rest.iter().all(is_hash))
        else {
            let (logged, known) = (types.len(), table.fields.len());
            return Err(Error::fatal(format!(
                "the log has {logged} columns for {name}, whose definition has {known}"
            )));
        };
        let (mut metadata, mut widths, mut compressed) = (Input(metadata), Vec::new(), Vec::new());
        for (index, (field, &logged)) in table.fields.iter().zip(types).enumerate() {
            let inflated = COMPRESSED.iter().find(|it| it.0 == logged).map(|it| it.1);
            compressed.extend(inflated.map(|_| index));
            let logged = inflated.or(ColumnType::try_from(logged).ok());
            widths.push(logged.and_then(|it| width(&field.kind, it, &mut metadata)).ok_or_else(|| {
                let column = &table.schema.columns[index].name;
                Error::fatal(format!("the log has another type for column `{column}` of {name} than its definition"))
            })?);
        }
        let is_plain = hidden.is_empty()
            && compressed.is_empty()
            && !table.fields.iter().any(|it| it.has_unsure_labels);
        let columns = &table.definition.columns;
        let miscomputed =
            (0..columns.len()).filter(|&it| of_mariadb && columns[it].is_virtual).collect();
        Ok(Self { table, widths, compressed, hidden: hidden.len(), miscomputed, is_plain })
    }
}

/// What MariaDB compresses begins with a byte of flags, and then its full length.
pub(super) fn inflate(stored: &[u8]) -> Option<Vec<u8>> {
    const LENGTH_BYTES: u64 = 7;
    const UNWRAPPED: u64 = 8;
    let (mut input, mut bytes) = (Input(stored), Vec::new());
    let flags = input.little(1)?;
    let length = input.big((flags & LENGTH_BYTES) as usize)?;
    let read = match flags & UNWRAPPED {
        0 => ZlibDecoder::new(input.0).take(length + 1).read_to_end(&mut bytes),
        _ => DeflateDecoder::new(input.0).take(length + 1).read_to_end(&mut bytes),
    };
    (read.ok()? as u64 == length).then_some(bytes)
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
        | (Kind::Vector, MYSQL_TYPE_VECTOR)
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
                (
                    Kind::Text | Kind::Binary { .. } | Kind::Uuid | Kind::Inet4 | Kind::Inet6,
                    MYSQL_TYPE_STRING,
                ) => Some(prefix_for((!real & 0x30) << 4 | length)),
                _ => None,
            }
        }
        _ => None,
    }
}

pub(super) fn damaged() -> Error {
    Error::fatal("an event of the binlog is damaged").help("check the file with `mysqlbinlog`")
}

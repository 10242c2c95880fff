//! MySQL's binary JSON, printed as MySQL prints it, so that a logged value equals a copied one.

use std::io::Write;

use base64::Engine;
use mysql_async::consts::ColumnType::{self, *};

use super::{
    bytes::Input,
    value::{decimal, unpack_datetime, unpack_time},
};

/// MySQL's own limit is 100.
pub(super) const MAX_DEPTH: usize = 128;
/// No byte prints as more than this many, unless entries point at the same value.
const MAX_GROWTH: usize = 16;

const SMALL_OBJECT: u8 = 0x00;
const LARGE_OBJECT: u8 = 0x01;
const SMALL_ARRAY: u8 = 0x02;
const LARGE_ARRAY: u8 = 0x03;
const LITERAL: u8 = 0x04;
const INT16: u8 = 0x05;
const UINT16: u8 = 0x06;
const INT32: u8 = 0x07;
const UINT32: u8 = 0x08;
const INT64: u8 = 0x09;
const UINT64: u8 = 0x0a;
const DOUBLE: u8 = 0x0b;
const STRING: u8 = 0x0c;
const OPAQUE: u8 = 0x0f;

/// How much deeper a document may nest, and how long the output may get.
#[derive(Clone, Copy)]
struct Room {
    depth: usize,
    length: usize,
}

pub(super) fn write(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let room = Room { depth: MAX_DEPTH, length: out.len() + MAX_GROWTH * document.len() };
    match document.split_first() {
        Some((&kind, data)) => value(kind, data, room, out),
        // What a NOT NULL column gets when it is given nothing.
        None => out.write_all(b"null").ok(),
    }
}

fn value(kind: u8, data: &[u8], room: Room, out: &mut Vec<u8>) -> Option<()> {
    let mut input = Input(data);
    let written = match kind {
        SMALL_OBJECT..=LARGE_ARRAY => {
            return container(kind, data, Room { depth: room.depth.checked_sub(1)?, ..room }, out);
        }
        LITERAL => {
            out.write_all(["null", "true", "false"].get(input.little(1)? as usize)?.as_bytes())
        }
        INT16 => write!(out, "{}", i16::from_le_bytes(input.array()?)),
        UINT16 => write!(out, "{}", input.little(2)?),
        INT32 => write!(out, "{}", i32::from_le_bytes(input.array()?)),
        UINT32 => write!(out, "{}", input.little(4)?),
        INT64 => write!(out, "{}", i64::from_le_bytes(input.array()?)),
        UINT64 => write!(out, "{}", input.little(8)?),
        DOUBLE => return double(f64::from_le_bytes(input.array()?), out),
        STRING => return string(counted(&mut input)?, out),
        OPAQUE => return opaque(input.little(1)? as u8, counted(&mut input)?, out),
        _ => return None,
    };
    written.ok()
}

/// A count and a size, an entry for each key, an entry for each value, and what the entries point at.
fn container(kind: u8, data: &[u8], room: Room, out: &mut Vec<u8>) -> Option<()> {
    let is_object = matches!(kind, SMALL_OBJECT | LARGE_OBJECT);
    let width = if matches!(kind, SMALL_OBJECT | SMALL_ARRAY) { 2 } else { 4 };
    let mut entries = Input(data);
    let (count, _size) = (entries.little(width)? as usize, entries.little(width)?);
    let mut keys = Input(entries.take(if is_object { count * (width + 2) } else { 0 })?);
    out.push(if is_object { b'{' } else { b'[' });
    for index in 0..count {
        out.extend(if index == 0 { "" } else { ", " }.bytes());
        if is_object {
            let (offset, length) = (keys.little(width)? as usize, keys.little(2)? as usize);
            string(data.get(offset..offset + length)?, out)?;
            out.extend(b": ");
        }
        let (kind, entry) = (entries.little(1)? as u8, entries.take(width)?);
        let inline = matches!((kind, width), (LITERAL | INT16 | UINT16, _) | (INT32 | UINT32, 4));
        let data = if inline { entry } else { data.get(Input(entry).little(width)? as usize..)? };
        value(kind, data, room, out).filter(|()| out.len() <= room.length)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Some(())
}

/// Bytes after their length, which comes seven bits at a time.
fn counted<'a>(input: &mut Input<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = input.little(1)?;
        length |= (byte & 0x7f) << shift;
        if byte < 0x80 {
            return input.take(length as usize);
        }
    }
    None
}

fn string(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(bytes).ok()?).ok()
}

fn double(value: f64, out: &mut Vec<u8>) -> Option<()> {
    let (scientific, plain) = (format!("{value:e}"), value.to_string());
    let exponent: i32 = scientific.split_once('e')?.1.parse().ok()?;
    match (exponent, plain.contains('.')) {
        (-15.., true) => write!(out, "{plain}"),
        (-15..15, false) => write!(out, "{plain}.0"),
        _ => write!(out, "{scientific}"),
    }
    .ok()
}

/// A value of an SQL type that JSON lacks.
fn opaque(kind: u8, data: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (mut input, mut text) = (Input(data), Vec::new());
    match ColumnType::try_from(kind) {
        Ok(MYSQL_TYPE_NEWDECIMAL) => {
            let [precision, scale] = input.array()?;
            return decimal(precision.into(), scale.into(), &mut input, out);
        }
        Ok(MYSQL_TYPE_TIME) => unpack_time(i64::from_le_bytes(input.array()?))?.write(6, &mut text),
        Ok(kind @ (MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP)) => {
            let time = unpack_datetime(i64::from_le_bytes(input.array()?))?;
            time.write_date(&mut text);
            if kind != MYSQL_TYPE_DATE {
                text.push(b' ');
                time.clock.write(6, &mut text);
            }
        }
        Ok(MYSQL_TYPE_VAR_STRING) => text.extend(data),
        _ => {
            const BYTES_IN_A_LINE: usize = 57;
            let encode = |line| base64::engine::general_purpose::STANDARD.encode(line);
            let lines: Vec<_> = data.chunks(BYTES_IN_A_LINE).map(encode).collect();
            return write!(out, "\"base64:type{kind}:{}\"", lines.join(r"\n")).ok();
        }
    }
    string(&text, out)
}

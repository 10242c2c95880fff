//! One value of a row image, in MySQL's storage formats.

use std::net::{Ipv4Addr, Ipv6Addr};

use weir_formats::mysql::Kind;
use weir_model::{
    ArrayBuilder, Value,
    text::{Civil, Clock, write_digits},
};

use super::{bytes::Input, json};
use crate::source::{definition::Field, position::spell_uuid};

#[inline]
pub(super) fn decode(
    field: &Field,
    width: usize,
    input: &mut Input<'_>,
    column: &mut ArrayBuilder,
) -> Option<()> {
    match field.kind {
        Kind::Integer { bytes: 8, unsigned: true } => column.push(Value::UInt(input.little(8)?)),
        Kind::Integer { bytes, unsigned } => {
            let (raw, unused) = (input.little(bytes.into())?.cast_signed(), 64 - 8 * bytes);
            column.push(Value::Int(if unsigned { raw } else { raw << unused >> unused }));
        }
        Kind::Float => column.push(Value::Float(f32::from_le_bytes(input.array()?).into())),
        Kind::Double => column.push(Value::Float(f64::from_le_bytes(input.array()?))),
        Kind::Decimal { precision, scale } => {
            column.push_with(|out| decimal(precision, scale, input, out))?
        }
        // A signed and an unsigned column hold the same word.
        Kind::Bit { bits } => column.push(Value::UInt(input.big(bits.div_ceil(8).into())?)),
        Kind::Year => column.push(Value::Int(match input.little(1)?.cast_signed() {
            0 => 0,
            since_1900 => 1900 + since_1900,
        })),
        Kind::Date => {
            let packed = input.little(3)? as u32;
            let date = Civil {
                year: packed >> 9,
                month: packed >> 5 & 15,
                day: packed & 31,
                ..Civil::default()
            };
            let date = plausible(date)?;
            column.push_with(|out| date.write_date(out));
        }
        Kind::Time { digits } => {
            let time = unpack_time(packed_time(3, digits, input)?)?;
            column.push_with(|out| time.write(digits, out));
        }
        Kind::DateTime { digits } => {
            let time = unpack_datetime(packed_time(5, digits, input)?)?;
            column.push_with(|out| time.write(digits, out));
        }
        Kind::Timestamp { digits } => {
            let (bytes, unit) = fraction(digits);
            let time = match input.big(4)? * 1_000_000 + input.big(bytes)? * unit {
                0 => Civil::default(),
                micros => Civil::from_unix_micros(micros.cast_signed())?,
            };
            column.push_with(|out| time.write_utc(digits, out));
        }
        Kind::Uuid => column.push(Value::Text(&spell_uuid(&padded(input.prefixed(width)?)?))),
        Kind::Inet4 => column
            .push(Value::Text(&Ipv4Addr::from(padded::<4>(input.prefixed(width)?)?).to_string())),
        Kind::Inet6 => column
            .push(Value::Text(&Ipv6Addr::from(padded::<16>(input.prefixed(width)?)?).to_string())),
        Kind::Text | Kind::Bytes | Kind::Geometry | Kind::Vector => {
            let bytes = input.prefixed(width)?;
            column.push_with(|out| field.charset.decode(bytes, out))?;
        }
        Kind::Binary { length } => {
            let bytes = input.prefixed(width)?;
            let padding = std::iter::repeat_n(&0, usize::from(length).checked_sub(bytes.len())?);
            column.push_with(|out| out.extend(bytes.iter().chain(padding)));
        }
        Kind::Json => column.push_with(|out| json::write(input.prefixed(width)?, out))?,
        Kind::Enum(_) | Kind::Set(_) => {
            column.push_with(|out| field.kind.write_labels(input.little(width)?, out))?
        }
    }
    Some(())
}

/// The log leaves out trailing zeros.
fn padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut all = [0; N];
    all.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(all)
}

/// Groups of nine digits, outward from the point, big-endian. The first bit is set for a positive
/// number, and a negative one has all its bits inverted.
pub(super) fn decimal(
    precision: u16,
    scale: u16,
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
) -> Option<()> {
    const BYTES_FOR_DIGITS: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
    let negative = input.0.first()? & 0x80 == 0;
    let mut first = true;
    let mut group = |digits: usize, out: &mut Vec<u8>| {
        let bits = 8 * BYTES_FOR_DIGITS[digits];
        let mut value = input.big(BYTES_FOR_DIGITS[digits])?;
        if digits > 0 && std::mem::take(&mut first) {
            value ^= 1 << (bits - 1);
        }
        if negative {
            value ^= (1 << bits) - 1;
        }
        (value < 10_u64.pow(digits as u32)).then(|| write_digits(value as u32, digits, out))
    };
    let (whole, scale) = (usize::from(precision.checked_sub(scale)?), usize::from(scale));
    out.extend(negative.then_some(b'-'));
    let start = out.len();
    out.push(b'0');
    group(whole % 9, out)?;
    (0..whole / 9).try_for_each(|_| group(9, out))?;
    let zeros = out[start..out.len() - 1].iter().take_while(|&&digit| digit == b'0').count();
    out.drain(start..start + zeros);
    out.extend((scale > 0).then_some(b'.'));
    (0..scale / 9).try_for_each(|_| group(9, out))?;
    group(scale % 9, out)?;
    if negative && out[start..].iter().all(|byte| b"0.".contains(byte)) {
        out.remove(start - 1);
    }
    Some(())
}

/// The bytes that hold `digits` decimals of a second, and the microseconds that they count in.
fn fraction(digits: u8) -> (usize, u64) {
    let bytes = digits.div_ceil(2);
    (bytes.into(), 100_u64.pow(3 - u32::from(bytes)))
}

/// A stored time and its fraction are one number, offset by half its range. Returns it in MySQL's
/// packed form: signed, with the microseconds in the low 24 bits of its magnitude.
fn packed_time(whole_bytes: usize, digits: u8, input: &mut Input<'_>) -> Option<i64> {
    let (bytes, unit) = fraction(digits);
    let half = 1 << (8 * (whole_bytes + bytes) - 1);
    let signed = input.big(whole_bytes + bytes)?.wrapping_sub(half).cast_signed();
    let (magnitude, bits) = (signed.unsigned_abs(), 8 * bytes);
    let mut units = magnitude % (1 << bits);
    // A byte has room for two digits, of which the type may show only one.
    if digits % 2 == 1 {
        units -= units % 10;
    }
    Some(signed.signum() * i64::try_from((magnitude >> bits << 24) + units * unit).ok()?)
}

pub(super) fn unpack_time(packed: i64) -> Option<Clock> {
    let magnitude = packed.unsigned_abs();
    let bits = |shift: u32, count: u32| (magnitude >> shift) as u32 % (1 << count);
    let (hours, minutes, seconds, micros) = (bits(36, 10), bits(30, 6), bits(24, 6), bits(0, 24));
    let is_time = magnitude >> 46 == 0 && minutes < 60 && seconds < 60 && micros < 1_000_000;
    is_time.then(|| Clock { negative: packed < 0, hours, minutes, seconds, nanos: micros * 1000 })
}

pub(super) fn unpack_datetime(packed: i64) -> Option<Civil> {
    let (date, clock) = (u32::try_from(packed >> 41).ok()?, unpack_time(packed % (1 << 41))?);
    plausible(Civil { year: (date >> 5) / 13, month: (date >> 5) % 13, day: date & 31, clock })
}

/// The bits have room for more than any `sql_mode` lets in.
fn plausible(time: Civil) -> Option<Civil> {
    (time.year <= 9999 && time.month <= 12 && time.clock.hours < 24).then_some(time)
}

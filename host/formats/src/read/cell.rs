//! One value, from its message into its column. Nothing is rounded or guessed.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use bigdecimal::{BigDecimal, num_bigint::BigInt};
use weir_manifest::Format;
use weir_model::{
    ArrayBuilder, Type, Value,
    text::{self, Civil, Clock, Decimal},
};

use crate::{
    json::{self, Cell, Json},
    mysql::Kind,
};

const NANOS: i128 = 1_000_000_000;
/// Of a decimal's bytes, or its scale. Writing one out takes time that grows with the square.
const MAX_DECIMAL: usize = 16_383;

/// How a column's values are written.
#[derive(Clone, Debug)]
pub(super) enum Wire {
    /// As JSON or as text. Bytes are in base64.
    Plain,
    /// As plain, but its type comes from its values, so it takes only those of that kind.
    Inferred,
    /// As plain, but a string is a JSON value, and not the text of one.
    Embedded,
    /// Text, for a column that has come to hold bytes.
    Utf8,
    /// A character for each byte.
    Latin1,
    /// An ENUM's index, or a SET's mask.
    Labels(Kind),
    /// Base64 of a big-endian integer, in units of the scale. Or else a number.
    Unscaled { scale: i32, is_declared: bool },
    /// An object of such a `value` and its `scale`.
    Scaled,
    /// Base64 of a little-endian integer.
    Bits,
    /// Since 1970.
    Days,
    /// A count of units, each of which is this many decimals of a second.
    Span { digits: u8 },
    /// Likewise, since 1970.
    Moment { digits: u8 },
    /// As a moment, but only the target's column hints at the unit.
    Guessed { digits: u8 },
    /// An object with `wkb` and `srid`.
    Geometry,
    /// As plain, or as a spreadsheet has it.
    Typed,
}

impl Wire {
    /// For a column whose type the message does not give.
    pub(super) fn of(format: Format, ty: Type) -> Self {
        match (format, ty) {
            (Format::Csv, _) => Self::Typed,
            (Format::CanalJson, Type::Bytes) => Self::Latin1,
            (Format::MaxwellJson | Format::Jsonl, Type::Json) => Self::Embedded,
            (Format::DebeziumJson, Type::Decimal { scale, .. }) => {
                Self::Unscaled { scale: scale.into(), is_declared: false }
            }
            (Format::DebeziumJson, Type::Number) => Self::Scaled,
            (Format::DebeziumJson, Type::Bytes) => Self::Geometry,
            (Format::DebeziumJson, Type::Date) => Self::Days,
            (Format::DebeziumJson, Type::Time { .. }) => Self::Span { digits: 6 },
            (Format::DebeziumJson, Type::DateTime { digits } | Type::Timestamp { digits }) => {
                Self::Guessed { digits: digits.max(1).next_multiple_of(3) }
            }
            _ => Self::Plain,
        }
    }
}

/// The narrowest type that holds a value. `None` for NULL.
pub(super) fn infer(cell: &Cell<'_>) -> Option<Type> {
    Some(match cell {
        Cell::Null => return None,
        Cell::Bool(_) => Type::Bool,
        Cell::Number(digits) if digits.parse::<i64>().is_ok() => Type::Int64,
        Cell::Number(_) => Type::Number,
        Cell::Text(_) => Type::Text,
        Cell::Nested(_) => Type::Json,
    })
}

/// Whether a number such as `1.200` is meant for a target's column of numbers, where it may be 1200.
pub(super) fn may_be_grouped(cell: &Cell<'_>, wire: &Wire, ty: Type) -> bool {
    let (Cell::Number(digits), Wire::Typed, true) = (cell, wire, ty.widens_to(Type::Number)) else {
        return false;
    };
    let parts = digits.trim_start_matches('-').split_once('.');
    parts.is_some_and(|(whole, fraction)| whole != "0" && whole.len() <= 3 && fraction.len() == 3)
}

/// `None` if the value is not one of the type.
#[inline]
pub(super) fn push(
    cell: &Cell<'_>,
    wire: &Wire,
    ty: Type,
    column: &mut ArrayBuilder,
) -> Option<()> {
    match (wire, cell, ty) {
        (_, Cell::Null, _) => column.push(Value::Null),
        (Wire::Plain | Wire::Inferred | Wire::Typed, Cell::Text(text), Type::Text) => {
            column.push_bytes(text.as_bytes())
        }
        (Wire::Plain, Cell::Number(digits), Type::Int16 | Type::Int32 | Type::Int64)
            if let Some(number) = digits.parse().ok().filter(|it| ty.integers().contains(it)) =>
        {
            column.push(Value::Int(number))
        }
        (Wire::Inferred, Cell::Number(digits), Type::Int64) => {
            column.push(Value::Int(digits.parse().ok()?))
        }
        (Wire::Inferred, Cell::Number(_), Type::Number)
        | (Wire::Inferred, Cell::Bool(_), Type::Bool)
        | (Wire::Inferred, Cell::Nested(_), Type::Json)
        | (Wire::Inferred, _, Type::Text)
        | (Wire::Plain, ..) => return plain(cell, ty, column),
        (Wire::Inferred, ..) => return None,
        _ => return encoded(cell, wire, ty, column),
    }
    Some(())
}

fn encoded(cell: &Cell<'_>, wire: &Wire, ty: Type, column: &mut ArrayBuilder) -> Option<()> {
    let nanos = |count: &str, digits: u8| {
        Some(i128::from(count.parse::<i64>().ok()?) * 10_i128.pow(9 - u32::from(digits)))
    };
    match (wire, cell) {
        (Wire::Embedded, Cell::Text(text)) => {
            from_text(&serde_json::Value::from(&**text).to_string(), ty, column)
        }
        (Wire::Latin1, Cell::Text(text)) if ty == Type::Bytes => column.push_with(|out| {
            text.chars().try_for_each(|c| c.try_into().ok().map(|it| out.push(it)))
        }),
        // Until the table has grown, its column may still be one of numbers.
        (Wire::Labels(kind), Cell::Text(text))
            if ty == Type::Text
                && let Ok(number) = text.parse() =>
        {
            column.push_with(|out| kind.write_labels(number, out))
        }
        (Wire::Utf8, Cell::Text(text)) => {
            column.push_bytes(text.as_bytes());
            Some(())
        }
        // Without a schema it may be plain digits. Base64 has no point, and is seldom all digits.
        (&Wire::Unscaled { scale, is_declared }, Cell::Text(text))
            if is_declared
                || scale > 0 && !text.contains('.')
                || Decimal::parse(text).is_none() =>
        {
            push_unscaled(text, scale, ty, column)
        }
        (Wire::Scaled, Cell::Nested(object)) => {
            let (Cell::Text(value), Cell::Number(scale)) =
                (member(object, "value")?, member(object, "scale")?)
            else {
                return None;
            };
            push_unscaled(&value, scale.parse().ok()?, ty, column)
        }
        (Wire::Bits, Cell::Text(text)) => {
            let bytes = BASE64.decode(&**text).ok().filter(|bytes| bytes.len() <= 8)?;
            from_text(
                &bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)).to_string(),
                ty,
                column,
            )
        }
        (Wire::Days, Cell::Number(days)) => {
            moment(nanos(days, 0)?.checked_mul(86_400)?, None, ty, column)
        }
        (&Wire::Moment { digits } | &Wire::Guessed { digits }, Cell::Number(count)) => {
            let nanos = nanos(count, digits)?;
            // Read in too fine a unit, any likely time would fall within two months of 1970.
            let is_unlikely = matches!(wire, Wire::Guessed { digits: 4.. })
                && (1..NANOS * 5_000_000).contains(&nanos.abs());
            (!is_unlikely).then(|| moment(nanos, Some(digits), ty, column))?
        }
        (&Wire::Span { digits }, Cell::Number(count)) => {
            let clock = Clock::from_nanos(nanos(count, digits)?.try_into().ok()?)?;
            let kept = if let Type::Time { digits } = ty { digits } else { digits };
            (clock.fits(kept) && ty.layout() == Type::Text.layout())
                .then(|| column.push_with(|out| clock.write(kept, out)))
        }
        (Wire::Geometry, Cell::Nested(object)) if ty == Type::Bytes => {
            let Cell::Text(wkb) = member(object, "wkb")? else { return None };
            let srid = if let Some(Cell::Number(srid)) = member(object, "srid") {
                srid.parse().ok()?
            } else {
                0_u32
            };
            column.push_with(|out| {
                out.extend(srid.to_le_bytes());
                BASE64.decode_vec(&*wkb, out).ok()
            })
        }
        (Wire::Typed, Cell::Text(text)) => match super::csv::respell(text, ty)? {
            text if text.is_empty() && ty != Type::Bytes => push(&Cell::Null, wire, ty, column),
            text => from_text(&text, ty, column),
        },
        _ => plain(cell, ty, column),
    }
}

/// A date, if there are no `digits`.
fn moment(nanos: i128, digits: Option<u8>, ty: Type, column: &mut ArrayBuilder) -> Option<()> {
    let mut time = Civil::from_unix_micros(nanos.div_euclid(1000).try_into().ok()?)?;
    time.clock.nanos = nanos.rem_euclid(NANOS) as u32;
    match (ty, digits) {
        (Type::Date | Type::Text, None) => column.push_with(|out| time.write_date(out)),
        (Type::DateTime { digits }, _) | (Type::Text, Some(digits)) if time.clock.fits(digits) => {
            column.push_with(|out| time.write(digits, out))
        }
        (Type::Timestamp { digits }, _) if time.clock.fits(digits) => {
            column.push_with(|out| time.write_utc(digits, out))
        }
        _ => return None,
    }
    Some(())
}

fn push_unscaled(base64: &str, scale: i32, ty: Type, column: &mut ArrayBuilder) -> Option<()> {
    // Nearly all fit in a word, and have their column's scale.
    let mut bytes = [0; 9];
    if let (Ok(length @ 1..=8), Type::Decimal { precision, scale: places }) =
        (BASE64.decode_slice(base64, &mut bytes), ty)
        && i32::from(places) == scale
    {
        let unscaled = i64::from_be_bytes(*bytes.first_chunk()?) >> (64 - 8 * length);
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
        let places = usize::from(places);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        return (digits.len() <= precision.into()).then(|| {
            column.push_with(|out| {
                out.extend((unscaled < 0).then_some(b'-'));
                out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
                out.extend((places > 0).then_some(b'.'));
                out.resize(out.len() + places - fraction.len(), b'0');
                out.extend_from_slice(fraction);
            })
        });
    }
    from_text(&unscale(base64, scale)?, ty, column)
}

fn unscale(base64: &str, scale: i32) -> Option<String> {
    let bytes = BASE64.decode(base64).ok().filter(|it| (1..MAX_DECIMAL).contains(&it.len()))?;
    let is_small = scale.unsigned_abs() as usize <= MAX_DECIMAL;
    is_small.then(|| {
        BigDecimal::new(BigInt::from_signed_bytes_be(&bytes), scale.into()).to_plain_string()
    })
}

fn member<'a>(object: &'a str, wanted: &str) -> Option<Cell<'a>> {
    let mut found = None;
    Json::new(object)
        .members(|name, json| {
            json.cell().map(|cell| found = found.take().or((name == wanted).then_some(cell)))
        })
        .ok()?;
    found
}

#[inline]
fn plain(cell: &Cell<'_>, ty: Type, column: &mut ArrayBuilder) -> Option<()> {
    match (cell, ty) {
        (Cell::Nested(json), Type::Json | Type::Text) => {
            column.push_with(|out| json::compact(json).for_each(|it| out.extend(it.as_bytes())));
            Some(())
        }
        (&Cell::Bool(truth), Type::Json | Type::Text) => {
            from_text(if truth { "true" } else { "false" }, ty, column)
        }
        (&Cell::Bool(truth), _) => from_text(if truth { "1" } else { "0" }, ty, column),
        (Cell::Number(digits), _) => from_text(digits, ty, column),
        (Cell::Text(text), _) => from_text(text, ty, column),
        (Cell::Null | Cell::Nested(_), _) => None,
    }
}

#[inline]
fn from_text(text: &str, ty: Type, column: &mut ArrayBuilder) -> Option<()> {
    // `1.0` is whole too.
    let whole =
        || text.split_once('.').filter(|(_, it)| it.bytes().all(|it| it == b'0')).map(|it| it.0);
    // A number that is too large for a float would become infinite.
    let float = |value: f64| {
        (value.is_finite() || !text.contains(|c: char| c.is_ascii_digit()))
            .then_some(Value::Float(value))
    };
    let value = match ty {
        Type::Bool => Value::Int(match &*text.to_lowercase() {
            "0" | "false" | "f" | "no" | "n" => 0,
            "1" | "true" | "t" | "yes" | "y" => 1,
            _ => return None,
        }),
        Type::Int16 | Type::Int32 | Type::Int64 => Value::Int(
            text.parse()
                .ok()
                .or_else(|| whole()?.parse().ok())
                .filter(|it| ty.integers().contains(it))?,
        ),
        Type::UInt64 => Value::UInt(text.parse().ok().or_else(|| whole()?.parse().ok())?),
        Type::Float32 => float(text.parse::<f32>().ok()?.into())?,
        Type::Float64 => float(text.parse().ok()?)?,
        Type::Bytes => return column.push_with(|out| BASE64.decode_vec(text, out).ok()),
        Type::Json => json::is_valid(text).then_some(Value::Text(text))?,
        Type::Date | Type::Time { .. } | Type::DateTime { .. } => {
            return column.push_with(|out| text::normalise(ty, text.trim_end_matches('Z'), out));
        }
        _ => return column.push_with(|out| text::normalise(ty, text, out)),
    };
    column.push(value);
    Some(())
}

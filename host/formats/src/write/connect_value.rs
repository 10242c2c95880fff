//! Values in the forms that Kafka Connect's schemas give them.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use bigdecimal::BigDecimal;
use weir_model::{
    Type, Value,
    text::{Civil, Clock},
};

use super::{connect::Logical, value};
use crate::json;

/// The values that Debezium's snapshot spells otherwise than its stream.
pub(super) fn as_copied(value: Value<'_>, logical: Logical) -> Option<String> {
    match (logical, value) {
        (Logical::Json, Value::Text(json)) => Some(json.to_owned()),
        (Logical::Zoned, Value::Text(time)) if time.contains('.') => Civil::parse(time)?
            .unix_micros()
            .map(|_| time.trim_end_matches(['Z', '0']).trim_end_matches('.').to_owned() + "Z"),
        _ => None,
    }
}

pub(super) fn stand_in(logical: Logical) -> &'static str {
    match logical {
        Logical::Boolean => "false",
        Logical::Plain("string" | "bytes") | Logical::Bits(_) => r#""""#,
        Logical::Decimal { .. } => r#""AA==""#,
        Logical::VariableDecimal => r#"{"scale":0,"value":"AA=="}"#,
        Logical::Zoned => r#""1970-01-01T00:00:00Z""#,
        Logical::Json => r#""{}""#,
        Logical::Geometry { is_point: false } => r#"{"wkb":"","srid":null}"#,
        Logical::Geometry { is_point: true } => r#"{"x":0.0,"y":0.0,"wkb":"","srid":null}"#,
        _ => "0",
    }
}

/// Writes nothing, and returns `None`, if the value has no such form.
pub(super) fn write(value: Value<'_>, ty: Type, logical: Logical, out: &mut String) -> Option<()> {
    match (logical, value) {
        (Logical::Plain(_), Value::Int(number)) => out.push_str(itoa::Buffer::new().format(number)),
        (Logical::Plain(_), Value::Text(text)) if ty == Type::Text => json::write_string(text, out),
        (Logical::Timestamp(digits @ ..=6), Value::Text(text)) => {
            let count = Civil::parse(text)?.unix_micros()? / 10_i64.pow((6 - digits).into());
            out.push_str(itoa::Buffer::new().format(count));
        }
        (Logical::Decimal { .. }, Value::Text(text)) if let Some(digits) = unscaled(text) => {
            let bits = 64 - (digits ^ digits >> 63).leading_zeros();
            out.push('"');
            BASE64.encode_string(&digits.to_be_bytes()[7 - bits as usize / 8..], out);
            out.push('"');
        }
        _ => return convert(value, ty, logical, out),
    }
    Some(())
}

/// A decimal without its point, if that is a small enough integer.
fn unscaled(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let mut digits = digits.bytes().filter(|&byte| byte != b'.');
    let number = digits.try_fold(0_i64, |sum, byte| {
        sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })?;
    Some(if text.starts_with('-') { -number } else { number })
}

/// As [`write`], for any value, by way of its text.
fn convert(value: Value<'_>, ty: Type, logical: Logical, out: &mut String) -> Option<()> {
    let text = value::text(value, ty);
    let base64 = |bytes: &[u8]| ["\"", &BASE64.encode(bytes), "\""].concat();
    let decimal = || {
        text.parse::<BigDecimal>()
            .ok()
            .map(BigDecimal::into_bigint_and_scale)
            .map(|(digits, scale)| (base64(&digits.to_signed_bytes_be()), scale))
    };
    let nanos = || {
        Civil::parse(&text).and_then(|it| {
            Some(i128::from(it.unix_micros()?) * 1000 + i128::from(it.clock.nanos % 1000))
        })
    };
    let count = |nanos: i128, digits: u8| {
        i64::try_from(nanos / 10_i128.pow(9 - u32::from(digits))).ok().map(|it| it.to_string())
    };
    let written = match (logical, value) {
        (Logical::Boolean, _) => (value != Value::Int(0)).to_string(),
        (Logical::Bits(bits), _) => {
            base64(text.parse::<u64>().ok()?.to_le_bytes().get(..usize::from(bits.div_ceil(8)))?)
        }
        (Logical::Decimal { .. }, _) => decimal()?.0,
        (Logical::VariableDecimal, _) => {
            decimal().map(|(value, scale)| format!(r#"{{"scale":{scale},"value":{value}}}"#))?
        }
        (Logical::Date, _) => count(nanos()? / 86_400, 0)?,
        (Logical::Time(digits), _) => count(Clock::parse(&text)?.total_nanos().into(), digits)?,
        (Logical::Timestamp(digits), _) => count(nanos()?, digits)?,
        (Logical::Zoned, _) => nanos().map(|_| value::quote(&text))?,
        (Logical::Json, _) => value::quote(&String::from_iter(json::compact(&text))),
        (Logical::Geometry { is_point }, Value::Bytes(bytes)) => {
            let (srid, wkb) = bytes.split_first_chunk()?;
            let coordinate = |at: usize| {
                wkb.get(at..)?
                    .first_chunk()
                    .copied()
                    .map(f64::from_le_bytes)
                    .filter(|it| it.is_finite())
            };
            let point = if is_point {
                format!(r#""x":{:?},"y":{:?},"#, coordinate(5)?, coordinate(13)?)
            } else {
                String::new()
            };
            let srid = Some(u32::from_le_bytes(*srid))
                .filter(|&it| it != 0)
                .map_or("null".to_owned(), |it| it.to_string());
            let more = if is_point { "" } else { r#","extensions":null"# };
            format!(r#"{{{point}"wkb":{},"srid":{srid}{more}}}"#, base64(wkb))
        }
        _ => {
            value::write(&text, ty, out);
            return Some(());
        }
    };
    out.push_str(&written);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_ways_write_what_the_general_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let number = random.i64(..) >> random.u8(..64);
            let decimal = BigDecimal::new(number.into(), 2).to_plain_string();
            let (digits, mut time) = ([3, 6][random.usize(..2)], Vec::new());
            Civil::from_unix_micros(number >> 8).unwrap().write(digits, &mut time);
            let time = String::from_utf8(time).unwrap();
            for (text, logical) in [
                (decimal, Logical::Decimal { precision: 20, scale: 2 }),
                (time, Logical::Timestamp(digits)),
            ] {
                let [short, general] = [write, convert].map(|way| {
                    let mut out = String::new();
                    way(Value::Text(&text), Type::Text, logical, &mut out).map(|()| out).unwrap()
                });
                assert_eq!(short, general, "{text}");
            }
        }
    }
}

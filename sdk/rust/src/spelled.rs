//! Decimals and times, which travel as text.

use bigdecimal::BigDecimal;
use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, TimeDelta, Utc};

use crate::{FromValue, Value};

macro_rules! spelled {
    ($($ty:ty: $read:expr, $write:expr;)+) => {$(
        impl FromValue<'_> for $ty {
            fn from_value(value: Value<'_>) -> Option<Self> {
                let (Value::Text(text), read) = (value, $read) else { return None };
                read(&text)
            }
        }

        impl From<$ty> for Value<'_> {
            fn from(value: $ty) -> Self {
                let write: fn($ty) -> String = $write;
                write(value).into()
            }
        }
    )+};
}

spelled! {
    BigDecimal: parse, |it| it.to_plain_string();
    NaiveDate: parse, |it| it.to_string();
    NaiveDateTime: parse, |it| it.to_string();
    DateTime<Utc>: parse, |it| it.to_rfc3339_opts(SecondsFormat::AutoSi, true);
    TimeDelta: read_span, write_span;
}

fn parse<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn read_span(text: &str) -> Option<TimeDelta> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = clock.trim_start_matches('-').split(':');
    let seconds = parts.try_fold(0_i64, |sum, part| sum.checked_mul(60)?.checked_add(parse(part)?));
    let span = TimeDelta::new(seconds?, parse(&format!("{fraction:0<9}"))?)?;
    Some(if text.starts_with('-') { -span } else { span })
}

fn write_span(span: TimeDelta) -> String {
    let sign = if span < TimeDelta::zero() { "-" } else { "" };
    let (seconds, nanos) = (span.abs().num_seconds(), span.abs().subsec_nanos());
    format!("{sign}{}:{:02}:{:02}.{nanos:09}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

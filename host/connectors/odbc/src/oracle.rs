//! Oracle's rules for values. Each conversion names its format, so that no NLS setting bears on it.

use std::borrow::Cow;

use weir_model::{Type, text::Decimal};
use weir_sql::Binding;

use crate::{Rules, types::Declared};

const SECONDS: &str = "YYYY-MM-DD HH24:MI:SS";
/// A NUMBER rounds what has more digits, and is zero or overflows beyond these powers of ten.
const MAX_DIGITS: usize = 38;
const MAX_WHOLE_DIGITS: usize = 126;
const MAX_DECIMALS: usize = 130;

pub(crate) struct Oracle;

impl Rules for Oracle {
    const EMPTY_IS_NULL: bool = true;
    // The driver would pass them through NUMBER, whose range is smaller.
    const BINDS_FLOATS: bool = false;

    fn stored_type(declared: &Declared) -> Option<Type> {
        Some(match &*declared.name {
            "number" => declared.decimal(),
            "float" => Type::Number,
            "binary_float" => Type::Float32,
            "binary_double" => Type::Float64,
            "varchar2" | "nvarchar2" | "char" | "nchar" | "clob" | "nclob" | "long" => Type::Text,
            "raw" | "blob" | "long raw" => Type::Bytes,
            // It has a time of day.
            "date" => Type::DateTime { digits: 0 },
            "timestamp" => Type::DateTime { digits: declared.digits(6) },
            "timestamp with time zone" | "timestamp with local time zone" => {
                Type::Timestamp { digits: declared.digits(6) }
            }
            _ => return None,
        })
    }

    /// A text becomes a NUMBER only by losing its spelling.
    fn is_safe(ty: Type, declared: &Declared) -> bool {
        ty != Type::Text || Self::stored_type(declared) != Some(Type::Number)
    }

    fn fit<'a>(declared: &Declared, text: Cow<'a, str>) -> Result<Cow<'a, str>, &'static str> {
        match &*declared.name {
            "number" | "float" if is_rounded(declared, &text) => Err("Oracle would round it"),
            // Its calendar is Julian until then, and lacks these days.
            name if (name == "date" || name.starts_with("timestamp"))
                && ("1582-10-05".."1582-10-15").contains(&&*text) =>
            {
                Err("Oracle's calendar has no such day")
            }
            // A bound text equals a CHAR only with the same padding.
            _ if declared.is_padded() && has_known_length(declared, &text) => {
                Ok(format!("{text:0$}", declared.length().unwrap_or(0)).into())
            }
            _ => Ok(text),
        }
    }

    fn check_key(declared: &Declared, text: &str) -> Result<(), &'static str> {
        match declared.is_padded() && !has_known_length(declared, text) {
            true => Err("a key that is a CHAR of so many bytes must be ASCII"),
            false => Ok(()),
        }
    }

    fn convert(column: &Binding, value: &str) -> String {
        let format =
            |digits| if digits == 0 { SECONDS.to_owned() } else { format!("{SECONDS}.FF") };
        match column.stored {
            Some(Type::Decimal { .. } | Type::Number) => format!("CAST({value} AS NUMBER)"),
            Some(Type::Float32 | Type::Float64) => format!("CAST({value} AS {})", column.declared),
            // Against a TIMESTAMP, a DATE's index would go unused.
            _ if column.declared == "DATE" => format!("TO_DATE({value}, '{SECONDS}')"),
            // An instant takes the session's zone, which is UTC.
            Some(Type::DateTime { digits } | Type::Timestamp { digits }) => {
                format!("TO_TIMESTAMP({value}, '{}')", format(digits))
            }
            _ => value.to_owned(),
        }
    }

    fn as_text(Binding { quoted, stored, declared, .. }: &Binding) -> String {
        match stored {
            Some(Type::Decimal { .. } | Type::Number) => format!("TO_CHAR({quoted}, 'TM9')"),
            _ if declared == "DATE" => format!("TO_CHAR({quoted}, '{SECONDS}')"),
            Some(Type::DateTime { .. }) => format!("TO_CHAR({quoted}, '{SECONDS}.FF9')"),
            Some(Type::Timestamp { .. }) => {
                format!("TO_CHAR({quoted} AT TIME ZONE 'UTC', '{SECONDS}.FF9')")
            }
            _ => quoted.clone(),
        }
    }
}

/// How many bytes other characters take depends on the database's character set.
fn has_known_length(declared: &Declared, text: &str) -> bool {
    text.is_ascii() || declared.counts_characters || declared.is_national()
}

fn is_rounded(declared: &Declared, text: &str) -> bool {
    let Some(Decimal { whole, fraction, .. }) = Decimal::parse(text) else { return true };
    let digits = format!("{whole}{fraction}").trim_matches('0').len();
    let zeros = whole.len() - whole.trim_end_matches('0').len();
    let is_off_scale = match (&*declared.name, &declared.numbers[..]) {
        // Its precision is in bits.
        ("float", &[bits]) => digits as i64 > bits * 30_103 / 100_000 + 1,
        (_, &[_, scale]) if scale < 0 => {
            digits > 0 && (!fraction.is_empty() || (zeros as i64) < -scale)
        }
        _ => false,
    };
    is_off_scale
        || digits > MAX_DIGITS
        || whole.len() > MAX_WHOLE_DIGITS
        || fraction.len() > MAX_DECIMALS
}

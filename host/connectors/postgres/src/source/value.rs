//! Values as the server prints them, which is the same in the log and in a SELECT.

use weir_model::{ArrayBuilder, Column, NativeType, Type, Value, text};
use weir_sql::Dialect;

use super::server::literal;
use crate::loader::Postgres;

pub(super) fn column(name: &str, declared: &str) -> Column {
    let ty = ty(declared);
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " _,()[]\"".contains(letter);
    let is_fit = declared.chars().all(is_plain) && ty != Type::Number;
    let native = is_fit.then(|| NativeType::Postgres { declared: declared.into() });
    Column { native, ..Column::new(name, ty) }
}

fn ty(declared: &str) -> Type {
    match Postgres::stored_type(declared) {
        _ if declared == "oid" => Type::Int64,
        // It has months and days too.
        _ if declared.starts_with("interval") => Type::Text,
        Some(Type::Decimal { precision, scale }) if scale > precision => Type::Number,
        None if declared.starts_with("numeric") && !declared.ends_with(']') => Type::Number,
        ty => ty.unwrap_or(Type::Text),
    }
}

/// How a column's text becomes its value.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    AsItIs,
    /// Without the spaces that fill it up, which the server ignores too.
    Unpadded,
    Bool,
    Int,
    Float32,
    Float64,
    Hex,
    Time(Type),
}

impl Reading {
    pub(super) fn of(declared: &str) -> Self {
        let is_padded =
            declared == "bpchar" || declared.starts_with("character(") && declared.ends_with(')');
        match ty(declared) {
            _ if is_padded => Self::Unpadded,
            Type::Bool => Self::Bool,
            Type::Int16 | Type::Int32 | Type::Int64 => Self::Int,
            Type::Float32 => Self::Float32,
            Type::Float64 => Self::Float64,
            Type::Bytes => Self::Hex,
            ty @ (Type::Time { .. } | Type::DateTime { .. } | Type::Timestamp { .. }) => {
                Self::Time(ty)
            }
            _ => Self::AsItIs,
        }
    }

    /// `None` if it is no value of this type.
    #[inline]
    pub(super) fn push(self, cell: Option<&[u8]>, column: &mut ArrayBuilder) -> Option<()> {
        let Some(bytes) = cell else {
            column.push(Value::Null);
            return Some(());
        };
        let text = || str::from_utf8(bytes).ok();
        match self {
            Self::AsItIs => column.push_bytes(bytes),
            Self::Unpadded => {
                column.push_bytes(
                    &bytes[..bytes.iter().rposition(|&it| it != b' ').map_or(0, |it| it + 1)],
                );
            }
            Self::Bool => {
                column.push(Value::Int([b"f", b"t"].iter().position(|it| *it == bytes)? as i64))
            }
            Self::Int => column.push(Value::Int(text()?.parse().ok()?)),
            Self::Float32 => column.push(Value::Float(text()?.parse::<f32>().ok()?.into())),
            Self::Float64 => column.push(Value::Float(text()?.parse().ok()?)),
            Self::Hex => {
                let digits = bytes.strip_prefix(br"\x")?;
                column.push_with(|out| {
                    let start = out.len();
                    out.resize(start + digits.len() / 2, 0);
                    hex::decode_to_slice(digits, &mut out[start..]).ok()
                })?;
            }
            Self::Time(ty) => {
                let time = text()?;
                // One that is infinite, or beyond the years 1 to 9999, keeps the server's spelling.
                column.push_with(|out| {
                    text::normalise(ty, time.strip_suffix("+00").unwrap_or(time), out)
                        .unwrap_or_else(|| out.extend_from_slice(bytes));
                });
            }
        }
        Some(())
    }

    /// As [`Descent::Added`](weir_model::Descent::Added) holds a value, if it can.
    pub(super) fn filling(self, text: &str, ty: Type) -> Option<String> {
        let mut column = ArrayBuilder::new(ty.layout());
        self.push(Some(text.as_bytes()), &mut column)?;
        match column.finish().ok()?.get(0) {
            Value::Int(number) => Some(number.to_string()),
            Value::Text(text) => Some(text.to_owned()),
            _ => None,
        }
    }
}

/// As the server reads it for a column of its type.
pub(super) fn spell(value: Value<'_>) -> String {
    match value {
        Value::Text(text) => text.to_owned(),
        Value::Bytes(bytes) => format!(r"\x{}", hex::encode(bytes)),
        Value::Float(number) => format!("{number:?}"),
        Value::Null | Value::Int(_) | Value::UInt(_) => value.to_string(),
    }
}

/// A row of literals.
pub(super) fn tuple(values: &[String]) -> String {
    format!("({})", Vec::from_iter(values.iter().map(|it| literal(it))).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_comes_in_its_one_spelling() {
        for (declared, printed, expected) in [
            ("character(4)", "a b ", "a b"),
            ("character(4)[]", "{\"a   \"} ", "{\"a   \"} "),
            ("boolean", "t", "1"),
            ("time(3) without time zone", "24:00:00", "24:00:00.000"),
            ("timestamp(0) without time zone", "2024-02-29 23:59:58", "2024-02-29T23:59:58"),
            ("timestamp with time zone", "2024-02-29 23:59:58.5+00", "2024-02-29T23:59:58.500000Z"),
            ("time(255) without time zone", "12:00:00.5", "12:00:00.500000"),
            ("timestamp with time zone", "-infinity", "-infinity"),
            ("timestamp with time zone", "0044-03-15 12:00:00+00 BC", "0044-03-15 12:00:00+00 BC"),
            ("timestamp with time zone", "12345-01-01 00:00:00+00", "12345-01-01 00:00:00+00"),
            ("interval", "1 mon 00:00:01", "1 mon 00:00:01"),
            ("numeric(5,-2)", "NaN", "NaN"),
        ] {
            let found = Reading::of(declared).filling(printed, ty(declared));
            assert_eq!(found.as_deref(), Some(expected), "{declared}");
        }
    }
}

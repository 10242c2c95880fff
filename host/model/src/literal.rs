//! Types and values as people write them, in a manifest's tests and in recorded samples.

use std::str::FromStr;

use crate::{Absence, ArrayBuilder, BatchBuilder, Column, Error, Result, Type, Value, names, text};

const TYPES: [&str; 16] = [
    "bool",
    "int16",
    "int32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "decimal",
    "number",
    "text",
    "bytes",
    "json",
    "date",
    "time",
    "datetime",
    "timestamp",
];

/// A cell of a row that is written out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    Absent,
    Null,
    Text(String),
}

impl Literal {
    /// Equal values of one type give equal literals.
    pub fn of(value: Value<'_>, ty: Type) -> Self {
        Self::Text(match value {
            Value::Null => return Self::Null,
            Value::Int(value) if ty == Type::Bool => (value != 0).to_string(),
            Value::Int(value) => value.to_string(),
            Value::UInt(value) => value.to_string(),
            Value::Float(value) if ty == Type::Float32 => format!("{:?}", value as f32),
            Value::Float(value) => format!("{value:?}"),
            Value::Text(text) => text.to_owned(),
            Value::Bytes(bytes) => format!("0x{}", hex::encode(bytes)),
        })
    }

    /// As [`Self::of`] would spell it.
    pub fn normalise(&self, column: &Column) -> Result<Self> {
        let mut array = ArrayBuilder::new(column.ty.layout());
        self.push(column, &mut array)?;
        Ok(Self::of(array.finish()?.get(0), column.ty))
    }

    fn push(&self, Column { name, ty, .. }: &Column, array: &mut ArrayBuilder) -> Result<()> {
        let Self::Text(text) = self else {
            array.push(Value::Null);
            return Ok(());
        };
        push_text(text, *ty, array).ok_or_else(|| {
            Error::invalid(format!(
                "column `{name}` is {ty}, and cannot hold {}",
                Value::Text(text)
            ))
        })
    }
}

fn push_text(text: &str, ty: Type, array: &mut ArrayBuilder) -> Option<()> {
    let value = match ty {
        Type::Bool if text.eq_ignore_ascii_case("true") => Value::Int(1),
        Type::Bool if text.eq_ignore_ascii_case("false") => Value::Int(0),
        Type::Bool | Type::Int16 | Type::Int32 | Type::Int64 => {
            Value::Int(text.parse().ok().filter(|it| ty.integers().contains(it))?)
        }
        Type::UInt64 => Value::UInt(text.parse().ok()?),
        Type::Float32 => Value::Float(text.parse::<f32>().ok()?.into()),
        Type::Float64 => Value::Float(text.parse().ok()?),
        Type::Bytes => {
            let bytes = text.strip_prefix("0x").map_or_else(|| Ok(text.into()), hex::decode);
            return bytes.ok().map(|bytes| array.push_bytes(&bytes));
        }
        _ => return array.push_with(|out| text::normalise(ty, text, out)),
    };
    array.push(value);
    Some(())
}

impl BatchBuilder {
    /// Pushes an image, and returns its index. `is_update` says that it is an update's new one.
    pub fn push_literals(&mut self, cells: &[Literal], is_update: bool) -> Result<u32> {
        let schema = self.schema().clone();
        for ((cell, column), array) in cells.iter().zip(&schema.columns).zip(&mut self.columns) {
            cell.push(column, array)?;
        }
        let absence = Absence::of((0..cells.len()).filter(|&it| cells[it] == Literal::Absent));
        Ok(match absence.columns.is_empty() {
            true => self.end_image(),
            false => self.end_partial_image(Absence { unchanged: is_update, ..absence }),
        })
    }
}

/// Reads what `Display` writes. A time with no digits given has six.
impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let mut words = lower.split(['(', ',', ')', ' ']).filter(|it| !it.is_empty());
        let name = words.next().unwrap_or_default();
        let numbers: Option<Vec<u16>> = words.map(|it| it.parse().ok()).collect();
        let digits = numbers.iter().flatten().next().map_or(6, |&it| it as u8);
        Ok(match (name, numbers.as_deref()) {
            ("bool", Some([])) => Self::Bool,
            ("int16", Some([])) => Self::Int16,
            ("int32", Some([])) => Self::Int32,
            ("int64", Some([])) => Self::Int64,
            ("uint64", Some([])) => Self::UInt64,
            ("float32", Some([])) => Self::Float32,
            ("float64", Some([])) => Self::Float64,
            ("decimal", Some(&[precision @ 1..=1000, scale])) if scale <= precision => {
                Self::Decimal { precision, scale }
            }
            ("number", Some([])) => Self::Number,
            ("text", Some([])) => Self::Text,
            ("bytes", Some([])) => Self::Bytes,
            ("json", Some([])) => Self::Json,
            ("date", Some([])) => Self::Date,
            ("time", Some([] | [0..=9])) => Self::Time { digits },
            ("datetime", Some([] | [0..=9])) => Self::DateTime { digits },
            ("timestamp", Some([] | [0..=9])) => Self::Timestamp { digits },
            _ => {
                let help = match TYPES.contains(&name) {
                    true => "write digits as in `\"decimal(12,2)\"` or `datetime(3)`".to_owned(),
                    false => names::suggest(name, TYPES.into_iter()),
                };
                return Err(Error::invalid(format!("`{text}` is not a type")).help(help));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back_from_its_name() {
        for name in TYPES.map(|it| it.replace("decimal", "Decimal(12, 2)")) {
            let ty: Type = name.parse().unwrap();
            assert_eq!(ty.to_string().parse::<Type>().unwrap(), ty);
        }
        assert!("decimal(2,3)".parse::<Type>().is_err() && "time(10)".parse::<Type>().is_err());
    }

    #[test]
    fn every_number_and_byte_reads_back_from_its_literal() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (word, bytes) = (random.u64(..), Vec::from_iter((0..4).map(|_| random.u8(..))));
            for (ty, value) in [
                (Type::Int64, Value::Int(word.cast_signed())),
                (Type::UInt64, Value::UInt(word)),
                (Type::Float64, Value::Float(f64::from_bits(word >> 2))),
                (Type::Float32, Value::Float(f32::from_bits(word as u32 >> 2).into())),
                (Type::Bytes, Value::Bytes(&bytes)),
            ] {
                let mut array = ArrayBuilder::new(ty.layout());
                Literal::of(value, ty).push(&Column::new("c", ty), &mut array).unwrap();
                assert_eq!(array.finish().unwrap().get(0), value);
            }
        }
    }
}

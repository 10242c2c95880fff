//! Kafka Connect's schemas, with Debezium's logical types.

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_model::{Column, Error, Result, Type};

use super::{cell::Wire, record::Layout};

/// For a decimal whose schema gives none. It is the most that MySQL takes.
const DEFAULT_PRECISION: u16 = 65;
const MAX_PRECISION: u16 = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Field {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    field: String,
    fields: Vec<Field>,
    parameters: Option<BTreeMap<String, String>>,
}

/// `None` for the schema of a message that holds no rows.
pub(super) fn layout(schema: &str) -> Result<Option<Layout>> {
    let envelope: Field = serde_json::from_str(schema)
        .map_err(|error| Error::rejected(error).within("in its `schema`"))?;
    let row = envelope.fields.iter().find(|it| it.field == "after" || it.field == "before");
    let column = |field: &Field| {
        let (ty, wire) = field.logical().unwrap_or_else(|| field.primitive());
        (Column::new(&field.field, ty), wire)
    };
    Ok(row.map(|row| row.fields.iter().map(column).collect()))
}

impl Field {
    fn logical(&self) -> Option<(Type, Wire)> {
        let name = self.name.as_deref()?;
        let parameter = |name| self.parameters.as_ref()?.get(name)?.parse::<i32>().ok();
        let time = |digits| (Type::Time { digits }, Wire::Span { digits });
        let moment = |digits| (Type::DateTime { digits }, Wire::Moment { digits });
        Some(match name.rsplit('.').next()? {
            _ if name.contains(".geometry.") => (Type::Json, Wire::Geometry),
            "Decimal" => {
                let scale = parameter("scale")?;
                let precision = parameter("connect.decimal.precision");
                let digits = u16::try_from(precision.unwrap_or(DEFAULT_PRECISION.into()))
                    .ok()
                    .zip(u16::try_from(scale).ok());
                let digits = digits.filter(|&(precision, scale)| {
                    (scale.max(1)..=MAX_PRECISION).contains(&precision)
                });
                (
                    digits.map_or(Type::Number, |(precision, scale)| Type::Decimal {
                        precision,
                        scale,
                    }),
                    Wire::Unscaled { scale, is_declared: true },
                )
            }
            "VariableScaleDecimal" => (Type::Number, Wire::Scaled),
            "Bits" if parameter("length")? < 64 => (Type::Int64, Wire::Bits),
            "Bits" if parameter("length")? == 64 => (Type::UInt64, Wire::Bits),
            "Json" => (Type::Json, Wire::Plain),
            "Date" => (Type::Date, Wire::Days),
            "Time" => time(3),
            "MicroTime" | "MicroDuration" => time(6),
            "NanoTime" | "NanoDuration" => time(9),
            "Timestamp" => moment(3),
            "MicroTimestamp" => moment(6),
            "NanoTimestamp" => moment(9),
            "ZonedTimestamp" => (Type::Timestamp { digits: 6 }, Wire::Plain),
            "IsoDate" => (Type::Date, Wire::Plain),
            "IsoTime" => (Type::Time { digits: 6 }, Wire::Plain),
            "IsoTimestamp" => (Type::DateTime { digits: 6 }, Wire::Plain),
            _ => return None,
        })
    }

    fn primitive(&self) -> (Type, Wire) {
        let ty = match &*self.kind {
            "boolean" => Type::Bool,
            "int8" | "int16" => Type::Int16,
            "int32" => Type::Int32,
            "int64" => Type::Int64,
            "float" | "float32" => Type::Float32,
            "double" | "float64" => Type::Float64,
            "bytes" => Type::Bytes,
            "struct" | "array" | "map" => Type::Json,
            _ => Type::Text,
        };
        (ty, Wire::Plain)
    }
}

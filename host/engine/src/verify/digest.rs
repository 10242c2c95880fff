//! A row, reduced to what it takes to find it, name it, and tell which columns differ.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde_json::Value as Json;
use weir_model::{Result, Rows, Schema, Type, Value};

#[derive(Clone, Copy)]
pub(super) struct Digest<'a> {
    pub key: u128,
    /// In UTF-8.
    pub description: &'a [u8],
    /// A hash of each compared column.
    pub cells: &'a [u8],
}

pub(super) const CELL_BYTES: usize = 8;

pub(super) struct Digester {
    /// The names of the columns that are compared.
    pub compared: Vec<String>,
}

impl Digester {
    pub(super) fn new(schema: &Schema) -> Self {
        Self {
            compared: schema
                .columns
                .iter()
                .filter(|it| !it.volatile)
                .map(|it| it.name.clone())
                .collect(),
        }
    }

    /// Another shard may have the columns in another order, or lack some.
    pub(super) fn each(
        &self,
        schema: &Schema,
        rows: &Rows,
        images: impl Iterator<Item = u32>,
        mut take: impl FnMut(Digest<'_>) -> Result<()>,
    ) -> Result<()> {
        let compared: Vec<_> = self.compared.iter().map(|name| schema.find(name)).collect();
        let (mut cells, mut identity, mut description) = (Vec::new(), Vec::new(), String::new());
        let naming = schema.identity();
        let has_loose_key = schema.key.iter().any(|&it| schema.columns[it].ty == Type::Number);
        for row in images {
            let cell = |column: &Option<usize>| {
                column.map_or(0, |it| hash_value(schema.columns[it].ty, rows.get(row, it)))
            };
            cells.clear();
            cells.extend(compared.iter().map(|column| cell(column).to_le_bytes()));
            identity.clear();
            match has_loose_key {
                true => {
                    identity.extend(schema.key.iter().flat_map(|&it| cell(&Some(it)).to_le_bytes()))
                }
                false => rows.write_identity(row, &schema.key, &mut identity),
            }
            let identity = if schema.key.is_empty() { cells.as_flattened() } else { &identity };
            let key = u128::from(hash(1, identity)) << 64 | u128::from(hash(2, identity));
            description.clear();
            rows.write_description(row, schema, &naming, &mut description);
            take(Digest { key, description: description.as_bytes(), cells: cells.as_flattened() })?;
        }
        Ok(())
    }
}

#[inline]
fn hash(seed: u64, value: impl Hash) -> u64 {
    FixedState::with_seed(seed).hash_one(value)
}

/// Targets keep neither the layout of JSON, the sign of a zero, nor the zeros that end a number of no
/// fixed scale. NULL is 0.
#[inline]
fn hash_value(ty: Type, value: Value<'_>) -> u64 {
    1 | match value {
        Value::Null => return 0,
        Value::Int(number) => hash(0, number),
        Value::UInt(number) => hash(0, number),
        Value::Float(number) => hash(0, (number + 0.0).to_bits()),
        Value::Text(text) if ty == Type::Json => {
            hash(0, canonical(text).as_deref().unwrap_or(text).as_bytes())
        }
        Value::Text(text) if ty == Type::Number && text.contains('.') => {
            hash(0, text.trim_end_matches('0').trim_end_matches('.').as_bytes())
        }
        Value::Text(text) => hash(0, text.as_bytes()),
        Value::Bytes(bytes) => hash(0, bytes),
    }
}

fn canonical(json: &str) -> Option<String> {
    let mut json = serde_json::from_str::<Json>(json).ok()?;
    unify_numbers(&mut json);
    json.sort_all_objects();
    Some(json.to_string())
}

/// `1.0` is `1`, and `1e3` is `1000`.
fn unify_numbers(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(unify_numbers),
        Json::Object(members) => members.values_mut().for_each(unify_numbers),
        Json::Number(number) if number.is_f64() => {
            let whole = number
                .as_f64()
                .filter(|it| it.fract() == 0.0)
                .and_then(|it| it.to_string().parse().ok());
            whole.into_iter().for_each(|whole| *number = whole);
        }
        _ => {}
    }
}

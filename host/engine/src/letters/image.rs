//! The change that a letter holds. It is a stored format.

use serde::{Deserialize, Serialize};
use weir_model::{Absence, Batch, BatchBuilder, Change, Schema, Value};

#[derive(Serialize, Deserialize)]
pub(super) struct Held {
    holding: Holding,
    /// Has only the columns that are held.
    pub schema: Schema,
    old: Option<Vec<Cell>>,
    new: Option<Vec<Cell>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Holding {
    Change,
    /// The source can look the rest up.
    Key,
    Nothing,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Cell {
    Absent,
    Null,
    Int(i64),
    UInt(u64),
    /// Its bits, since JSON has no infinity.
    Float(u64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Held {
    pub(super) fn new(
        Batch { schema, rows, .. }: &Batch,
        change: Change,
        holding: Holding,
    ) -> Self {
        let mut schema = Schema::clone(schema);
        let mut kept = Vec::from_iter(0..schema.columns.len());
        if holding != Holding::Change {
            kept = std::mem::take(&mut schema.key);
            kept.retain(|&column| {
                holding == Holding::Key && change.images().all(|image| rows.has(image, column))
            });
            schema.columns = kept.iter().map(|&index| schema.columns[index].clone()).collect();
        }
        let cell = |image, column| {
            if rows.has(image, column) { Cell::new(rows.get(image, column)) } else { Cell::Absent }
        };
        let cells = |image| kept.iter().map(|&column| cell(image, column)).collect();
        Self { holding, old: change.old.map(cells), new: change.new.map(cells), schema }
    }

    /// Pushes the images as they were, if they fit the batch, and returns the old and the new.
    pub(super) fn push(&self, batch: &mut BatchBuilder) -> (Option<u32>, Option<u32>) {
        if self.holding != Holding::Change || self.schema.columns != batch.schema().columns {
            return self.push_unknown(batch);
        }
        let mut push = |cells: &Option<Vec<Cell>>, unchanged| {
            let cells = cells.as_ref()?;
            batch
                .columns
                .iter_mut()
                .zip(cells)
                .for_each(|(column, cell)| column.push(cell.value()));
            let absence =
                Absence::of((0..cells.len()).filter(|&it| matches!(cells[it], Cell::Absent)));
            Some(match absence.columns.is_empty() {
                true => batch.end_image(),
                false => batch.end_partial_image(Absence { unchanged, ..absence }),
            })
        };
        (push(&self.old, false), push(&self.new, self.old.is_some()))
    }

    /// Pushes an update of the row with this key to values unknown, under the batch's schema.
    fn push_unknown(&self, batch: &mut BatchBuilder) -> (Option<u32>, Option<u32>) {
        let cells =
            self.new.as_ref().or(self.old.as_ref()).filter(|_| self.holding == Holding::Key);
        let schema = batch.schema().clone();
        let cell = |index: usize| {
            let column = &schema.columns[index];
            let found = self.schema.find(&column.name)?;
            cells?.get(found).filter(|_| self.schema.columns[found].ty == column.ty)
        };
        let absence = Absence::of((0..schema.columns.len()).filter(|&index| cell(index).is_none()));
        let mut push = || {
            for (index, column) in batch.columns.iter_mut().enumerate() {
                column.push(cell(index).map_or(Value::Null, Cell::value));
            }
            Some(batch.end_partial_image(absence.clone()))
        };
        (push(), push())
    }
}

impl Cell {
    fn new(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(value) => Self::Int(value),
            Value::UInt(value) => Self::UInt(value),
            Value::Float(value) => Self::Float(value.to_bits()),
            Value::Text(text) => Self::Text(text.to_owned()),
            Value::Bytes(bytes) => Self::Bytes(bytes.to_owned()),
        }
    }

    fn value(&self) -> Value<'_> {
        match self {
            Self::Absent | Self::Null => Value::Null,
            Self::Int(value) => Value::Int(*value),
            Self::UInt(value) => Value::UInt(*value),
            Self::Float(bits) => Value::Float(f64::from_bits(*bits)),
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let column = r#"{"name":"n","ty":{"decimal":{"precision":4,"scale":1}},"native":{"mysql":{"declared":"decimal(4,1)","collation":null}},"typing":"declared","nullable":true,"volatile":false}"#;
        let stored = format!(
            r#"{{"holding":"change","schema":{{"name":{{"database":"d","table":"t"}},"columns":[{column}],"key":[0]}},"old":["absent","null",{{"int":-1}},{{"uint":1}},{{"float":0}},{{"bytes":[255]}}],"new":[{{"text":"1.5"}}]}}"#
        );
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Held>(&stored).unwrap()).unwrap(),
            stored
        );
    }
}

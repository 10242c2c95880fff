//! Samples as JSON lines. It is a stored format, and one that people edit.
//!
//! The first line has the format's number. A table's line comes before its changes, and each of those
//! is as a manifest's `tests` write one. A column that an image leaves out is absent, unless
//! `before` has it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use weir_model::{
    Batch, BatchBuilder, Change, Column, Error, Layout, Literal, Message, Result, Schema, Stamp,
    TableName, TransactionId,
};

use super::Sample;

const FORMAT: u32 = 1;

/// Numbers stay as they were written.
type Row = IndexMap<String, Box<RawValue>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<Table>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Envelope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    insert: Option<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    update: Option<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delete: Option<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Row>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    database: String,
    name: String,
    columns: IndexMap<String, String>,
    key: Vec<String>,
}

/// Bytes are text if they can be, and otherwise `0x` and hexadecimal.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    origin: String,
    key: Option<String>,
    value: Option<String>,
    #[serde(default)]
    headers: Vec<(String, String)>,
}

#[derive(Default)]
pub struct SampleWriter {
    has_begun: bool,
    table: Option<Arc<Schema>>,
}

impl SampleWriter {
    /// The lines that add a sample to those written so far.
    pub fn write(&mut self, Sample { messages, batches }: &Sample) -> Result<String> {
        let mut lines = Vec::new();
        if !std::mem::replace(&mut self.has_begun, true) {
            lines.push(Line { format: Some(FORMAT), ..Line::default() });
        }
        lines.extend(messages.iter().map(|it| Line { message: Some(seal(it)), ..Line::default() }));
        for Batch { schema, rows, changes, .. } in
            batches.iter().filter(|it| !it.changes.is_empty())
        {
            if self.table.replace(schema.clone()).as_ref() != Some(schema) {
                lines.push(Line { table: Some(describe(schema)), ..Line::default() });
            }
            for change in changes {
                let [old, new] = [change.old, change.new]
                    .map(|it| Some(row(rows.literals(it?, schema), schema)));
                lines.push(match (old, new) {
                    (None, insert) => Line { insert, ..Line::default() },
                    (delete, None) => Line { delete, ..Line::default() },
                    (before, update) => Line { update, before, ..Line::default() },
                });
            }
        }
        lines
            .iter()
            .map(|line| Ok(serde_json::to_string(line).map_err(Error::fatal)? + "\n"))
            .collect()
    }
}

#[derive(Default)]
pub struct SampleReader {
    sample: Sample,
    open: Option<BatchBuilder>,
}

impl SampleReader {
    pub fn read(&mut self, line: &str) -> Result<()> {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(());
        }
        let Line { format, table, message, insert, update, delete, before } =
            serde_json::from_str(line)
                .map_err(|error| Error::invalid(error.to_string().replace(" line 1", "")))?;
        match (format, table, message, (insert, update, delete, before)) {
            (Some(FORMAT), None, None, (None, None, None, None)) => Ok(()),
            (Some(other), None, None, (None, None, None, None)) => {
                Err(Error::other_format(other, FORMAT))
            }
            (None, Some(table), None, (None, None, None, None)) => {
                self.close(Some(resolve(table)?))
            }
            (None, None, Some(envelope), (None, None, None, None)) => {
                self.sample.messages.push(unseal(envelope)?);
                Ok(())
            }
            (None, None, None, (new @ Some(_), None, None, old @ None))
            | (None, None, None, (None, new @ Some(_), None, old @ Some(_)))
            | (None, None, None, (None, new @ None, old @ Some(_), None)) => self.change(old, new),
            _ => Err(Error::invalid(
                "a line has one of `table`, `message`, `insert`, `delete`, or `update` with `before`",
            )),
        }
    }

    /// What has been read since the last call.
    pub fn take(&mut self) -> Result<Sample> {
        self.close(self.open.as_ref().map(|it| it.schema().clone()))?;
        Ok(std::mem::take(&mut self.sample))
    }

    fn close(&mut self, next: Option<Arc<Schema>>) -> Result<()> {
        let closed = std::mem::replace(&mut self.open, next.map(BatchBuilder::new));
        self.sample.batches.extend(
            closed.filter(|it| !it.changes.is_empty()).map(BatchBuilder::finish).transpose()?,
        );
        Ok(())
    }

    fn change(&mut self, old: Option<Row>, new: Option<Row>) -> Result<()> {
        let batch = self
            .open
            .as_mut()
            .ok_or_else(|| Error::invalid("the change comes before any `table`"))?;
        let (schema, is_update) = (batch.schema().clone(), old.is_some());
        let old = old.map(|row| literals(row, &schema, None)).transpose()?;
        let new = new.map(|row| literals(row, &schema, old.as_deref())).transpose()?;
        let mut push = |cells: Option<Vec<Literal>>, is_update| {
            cells.map(|cells| batch.push_literals(&cells, is_update)).transpose()
        };
        let (old, new) = (push(old, false)?, push(new, is_update)?);
        let stamp = Stamp { transaction: 0, order: batch.changes.len() as u32 };
        batch.changes.push(Change { old, new, stamp });
        Ok(())
    }
}

fn describe(schema: &Schema) -> Table {
    Table {
        database: schema.name.database.to_string(),
        name: schema.name.table.to_string(),
        columns: schema.columns.iter().map(|it| (it.name.clone(), it.ty.to_string())).collect(),
        key: schema.key.iter().map(|&it| schema.columns[it].name.clone()).collect(),
    }
}

fn resolve(Table { database, name, columns, key }: Table) -> Result<Arc<Schema>> {
    let columns = columns.into_iter().map(|(name, ty)| Ok(Column::new(name, ty.parse()?)));
    let mut schema =
        Schema::new(TableName::new(&database, &name), columns.collect::<Result<_>>()?, Vec::new());
    schema.key = key.iter().map(|name| schema.column(name)).collect::<Result<_>>()?;
    schema.validate().map(|()| Arc::new(schema))
}

fn row(cells: Vec<Literal>, schema: &Schema) -> Row {
    let cell = |(cell, column): (Literal, &Column)| {
        let json = match cell {
            Literal::Absent => return None,
            Literal::Null => RawValue::NULL.to_owned(),
            Literal::Text(text) => {
                let is_number = !matches!(column.ty.layout(), Layout::Text | Layout::Bytes);
                let bare = is_number.then(|| RawValue::from_string(text.clone()).ok()).flatten();
                bare.or_else(|| to_raw_value(&text).ok())?
            }
        };
        Some((column.name.clone(), json))
    };
    cells.into_iter().zip(&schema.columns).filter_map(cell).collect()
}

fn literals(row: Row, schema: &Schema, earlier: Option<&[Literal]>) -> Result<Vec<Literal>> {
    let mut cells =
        earlier.map_or_else(|| vec![Literal::Absent; schema.columns.len()], <[_]>::to_vec);
    for (name, json) in row {
        let text = serde_json::from_str(json.get()).unwrap_or_else(|_| Some(json.get().to_owned()));
        cells[schema.column(&name)?] = text.map_or(Literal::Null, Literal::Text);
    }
    Ok(cells)
}

fn seal(Message { origin, key, value, headers, .. }: &Message) -> Envelope {
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) if !text.starts_with("0x") => text.to_owned(),
        _ => format!("0x{}", hex::encode(bytes)),
    };
    let headers = headers.iter().map(|(name, value)| (name.clone(), text(value))).collect();
    Envelope {
        origin: origin.to_string(),
        key: key.as_deref().map(text),
        value: value.as_deref().map(text),
        headers,
    }
}

fn unseal(Envelope { origin, key, value, headers }: Envelope) -> Result<Message> {
    let bytes = |text: String| match text.strip_prefix("0x") {
        Some(digits) => hex::decode(digits).map(Into::into).map_err(Error::invalid),
        None => Ok(text.into()),
    };
    let headers = headers.into_iter().map(|(name, value)| Ok((name, bytes(value)?)));
    let id = TransactionId { partition: "".into(), number: 0 };
    Ok(Message {
        key: key.map(bytes).transpose()?,
        headers: headers.collect::<Result<_>>()?,
        ..Message::new(id, origin.into(), value.map(bytes).transpose()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let stored = r#"{"format":1}
{"message":{"origin":"t","key":"0xff","value":"a \"b\"","headers":[["h","0x3078"]]}}
{"table":{"database":"d","name":"t","columns":{"id":"uint64","f":"float64","d":"decimal(4,2)","b":"bytes","ok":"bool"},"key":["id"]}}
{"insert":{"id":18446744073709551615,"f":0.1,"d":"1.50","b":"0x00ff","ok":true}}
{"update":{"id":1,"f":"NaN","d":null},"before":{"id":2}}
{"delete":{"id":1}}
"#;
        let mut reader = SampleReader::default();
        stored.lines().try_for_each(|line| reader.read(line)).unwrap();
        assert_eq!(SampleWriter::default().write(&reader.take().unwrap()).unwrap(), stored);
    }
}

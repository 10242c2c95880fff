//! Canal's flat JSON messages.
//!
//! Reading takes two steps. [`Catalog::read`] goes through the messages in order, because a
//! TRUNCATE names no columns and so needs an earlier message's. [`Message::decode`] does the rest,
//! in any order.

mod members;
mod table;

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use members::Members;
use serde::Deserialize;
use serde_json::value::RawValue;
pub use table::Outline;
use table::Table;
use tracing::warn;
use weir_model::{Error, EventsBuilder, Result, TableName};

/// Types of message that change no row.
const INERT: &[&str] =
    &["CREATE", "ALTER", "CINDEX", "DINDEX", "QUERY", "GTID", "XACOMMIT", "MHEARTBEAT"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object")]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: Cow<'a, str>,
    database: Option<Cow<'a, str>>,
    table: Option<Cow<'a, str>>,
    es: Option<&'a RawValue>,
    pk_names: Option<Vec<String>>,
    #[serde(borrow)]
    mysql_type: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    old: Option<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Insert,
    Update,
    Delete,
    Truncate,
}

/// Each table as its latest message described it.
#[derive(Default)]
pub struct Catalog {
    tables: BTreeMap<TableName, Arc<Table>>,
}

impl Catalog {
    pub fn new(outlines: Vec<Outline>) -> Result<Self> {
        let entry = |outline| Table::new(outline).map(|it| (it.schema.name.clone(), Arc::new(it)));
        Ok(Self { tables: outlines.into_iter().map(entry).collect::<Result<_>>()? })
    }

    pub fn outlines(&self) -> Vec<Outline> {
        self.tables.values().map(|table| table.outline.clone()).collect()
    }

    /// `None` if the message changes no row of a wanted table.
    pub fn read(
        &mut self,
        text: &str,
        wanted: impl Fn(&TableName) -> bool,
    ) -> Result<Option<Message>> {
        let Some(envelope) = parse::<Option<Envelope<'_>>>(text)? else { return Ok(None) };
        let (database, table) = (envelope.database.as_deref(), envelope.table.as_deref());
        let name = TableName::new(database.unwrap_or_default(), table.unwrap_or_default());
        let operation = match &*envelope.kind.to_uppercase() {
            kind if INERT.contains(&kind) => return Ok(None),
            _ if !wanted(&name) && table.is_some() => return Ok(None),
            "INSERT" | "INIT" => Operation::Insert,
            "UPDATE" => Operation::Update,
            "DELETE" => Operation::Delete,
            "TRUNCATE" if self.tables.contains_key(&name) => Operation::Truncate,
            kind @ ("TRUNCATE" | "ERASE" | "RENAME" | "XAROLLBACK") => {
                warn!("a {kind} message for `{name}` leaves the target as it is");
                return Ok(None);
            }
            kind => return Err(malformed(format_args!("`{kind}` is not a type of message"))),
        };
        if name.table.is_empty() {
            return Err(malformed("it names no `table`"));
        }
        let table = match self.tables.get(&name) {
            Some(known) if operation == Operation::Truncate || known.outline.fits(&envelope) => {
                known.clone()
            }
            _ => {
                let table = Arc::new(Table::new(Outline::new(&name, &envelope)?)?);
                self.tables.insert(name, table.clone());
                table
            }
        };
        let span = |raw: &RawValue| {
            let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + raw.get().len()
        };
        Ok(Some(Message {
            committed: envelope.es.map(micros).transpose()?,
            table,
            operation,
            data: envelope.data.map(span),
            old: envelope.old.map(span),
        }))
    }
}

pub struct Message {
    /// In microseconds since 1970.
    pub committed: Option<i64>,
    table: Arc<Table>,
    operation: Operation,
    data: Option<Range<usize>>,
    old: Option<Range<usize>>,
}

impl Message {
    /// `text` is what the message was read from.
    pub fn decode(&self, text: &str, transaction: u32, events: &mut EventsBuilder) -> Result<()> {
        let table = &*self.table;
        if self.operation == Operation::Truncate {
            return events.truncate(&table.schema, transaction);
        }
        let data = self.data.clone().ok_or_else(|| malformed("it has no `data`"))?;
        let rows: Vec<Members<'_>> = parse(&text[data])?;
        let olds: Vec<Option<Members<'_>>> = match self.old.clone() {
            Some(old) if self.operation == Operation::Update => parse(&text[old])?,
            _ => Vec::new(),
        };
        if !olds.is_empty() && olds.len() != rows.len() {
            return Err(malformed("`old` and `data` differ in length"));
        }
        let (mut rows, mut olds, mut cells) = (rows.iter(), olds.iter(), Vec::new());
        events.changes(&table.schema, transaction, |batch| {
            let Some(row) = rows.next() else { return Ok(None) };
            cells.clear();
            table.overlay(row, &mut cells)?;
            let image = Some(table.push(&cells, batch)?);
            Ok(Some(match self.operation {
                Operation::Insert => (None, image),
                Operation::Update => {
                    // `old` lists only the columns that changed.
                    olds.next()
                        .into_iter()
                        .flatten()
                        .try_for_each(|old| table.overlay(old, &mut cells))?;
                    (Some(table.push(&cells, batch)?), image)
                }
                _ => (image, None),
            }))
        })
    }
}

/// From whole milliseconds, as a number or as text.
fn micros(millis: &RawValue) -> Result<i64> {
    let text = members::text(millis)?.unwrap_or_default();
    let micros =
        text.trim_end_matches(".0").parse::<i64>().ok().and_then(|millis| millis.checked_mul(1000));
    micros.ok_or_else(|| malformed("`es` is not a time in milliseconds"))
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        // The text is one line, whose true number only the caller knows.
        malformed(error.to_string().replace(" at line 1 column ", " at column "))
    })
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::rejected(format!("not a canal-json message: {cause}"))
        .help("each line must hold one whole message, as Canal writes with `flatMessage=true`")
}

#[cfg(test)]
mod tests;

//! Changes into messages.

mod canal;
mod connect;
mod connect_value;
mod debezium;
mod event;
mod lines;
mod maxwell;
mod ogg;
mod plain;
mod value;

use std::sync::Arc;

use event::{Event, Events};
use foldhash::HashMap;
pub use lines::Lines;
use tracing::warn;
use weir_manifest::{Encoding, Format};
use weir_model::{
    Batch, Change, Clear, Column, Error, Provenance, Result, Rows, Schema, TableName, Write,
};

use crate::mysql::{Declaration, Kind};

#[derive(Debug, Default)]
pub struct Outgoing {
    pub key: Option<String>,
    /// `None` for a tombstone.
    pub value: Option<String>,
    pub headers: Vec<(&'static str, String)>,
}

/// One write's messages.
pub struct Encoded<M = Vec<Outgoing>> {
    pub table: TableName,
    /// The line that CSV begins with. Empty in any other format.
    pub header: String,
    pub messages: M,
}

/// Spells the events of one write, in one format.
trait Writer {
    /// What every value begins with.
    fn opening(&self) -> &str {
        ""
    }

    /// Appends the rest of a value.
    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()>;

    fn key(&mut self, event: Event<'_>) -> Result<Option<String>> {
        Ok(event.joined_key())
    }

    fn message(&mut self, event: Event<'_>) -> Result<Outgoing> {
        let mut value = self.opening().to_owned();
        self.value(event, &mut value)?;
        Ok(Outgoing { key: self.key(event)?, value: Some(value), headers: Vec::new() })
    }

    fn messages(&mut self, event: Event<'_>, out: &mut Vec<Outgoing>) -> Result<()> {
        self.message(event).map(|it| out.push(it))
    }
}

pub struct Encoder {
    encoding: Encoding,
    pipeline: String,
    /// Each key has an order of its own, so a change of key is written as a delete and an insert.
    splits_keys: bool,
    tables: HashMap<(TableName, Arc<Schema>), Arc<Table>>,
    /// How many messages have been written, for the formats that number them.
    count: u64,
    /// How many values have had a stand-in.
    replaced: u64,
}

/// What is the same in all of a table's messages.
struct Table {
    /// The source's database, and the target's table.
    name: TableName,
    schema: Arc<Schema>,
    /// For each column, MySQL's type if it came with one, and its name as JSON.
    kinds: Vec<Option<Kind>>,
    quoted: Vec<String>,
    /// Debezium's schemas for keys and for values, or Canal's two lists of types.
    described: [String; 2],
}

impl Encoder {
    pub fn new(encoding: Encoding, pipeline: &str, splits_keys: bool) -> Self {
        Self {
            encoding,
            pipeline: pipeline.to_owned(),
            splits_keys,
            tables: HashMap::default(),
            count: 0,
            replaced: 0,
        }
    }

    /// `None` for a write of weir's own.
    pub fn encode(&mut self, write: &Write) -> Result<Option<Encoded>> {
        self.with_events(write, |writer, events| {
            let mut messages = Vec::new();
            events.each(|it| writer.messages(it, &mut messages)).map(|()| messages)
        })
    }

    /// Likewise, with no keys, headers or tombstones.
    pub fn encode_lines(&mut self, write: &Write) -> Result<Option<Encoded<Lines>>> {
        self.with_events(write, |writer, events| {
            let mut lines = Lines::new(writer.opening(), events.changes.len());
            events.each(|it| lines.push(|out| writer.value(it, out))).map(|()| lines)
        })
    }

    fn with_events<M>(
        &mut self,
        write: &Write,
        encode: impl FnOnce(&mut dyn Writer, Events<'_>) -> Result<M>,
    ) -> Result<Option<Encoded<M>>> {
        let none = Rows::new(Vec::new());
        let (schema, rows, changes, Provenance { table, origin, .. }) = match write {
            Write::Changes(Batch { schema, rows, changes, provenance: Some(provenance) }) => {
                (schema, rows, &changes[..], provenance)
            }
            Write::Clear(clear @ Clear { table, provenance, stamp, .. })
                if self.can_clear(clear)? =>
            {
                (table, &none, &[Change { old: None, new: None, stamp: *stamp }][..], provenance)
            }
            _ => return Ok(None),
        };
        let (table, format) = (&*self.table(table, schema), self.encoding.format);
        let now = chrono::Utc::now().timestamp_micros();
        let splits_keys = self.splits_keys || format == Format::DebeziumJson;
        let events = Events { table, rows, changes, origin, now, format, splits_keys };
        let messages = encode(&mut *self.writer(table, now), events)
            .map_err(|error| error.within(format_args!("cannot write {}", table.name)))?;
        let header =
            if format == Format::Csv { plain::csv_header(schema) + "\n" } else { String::new() };
        Ok(Some(Encoded { table: table.name.clone(), header, messages }))
    }

    fn can_clear(&self, Clear { table, scope, marks, .. }: &Clear) -> Result<bool> {
        let (name, format) = (&table.name, self.encoding.format);
        if marks.is_some() {
            warn!(
                "{name} has been sent again, but no message says which of its older rows the source now lacks"
            );
        } else if !scope.is_empty() || table.deleted_at.is_some() {
            return Err(Error::fatal(format!(
                "no message can say that only some rows of {name} are removed"
            ))
            .help("give each source table its own `to`, and use `mode: mirror` or `append`"));
        } else if let Format::MaxwellJson | Format::Jsonl | Format::Csv = format {
            warn!("{name} has been emptied, which {} has no way to say", format.name());
        } else {
            return Ok(true);
        }
        Ok(false)
    }

    fn table(&mut self, source: &TableName, schema: &Arc<Schema>) -> Arc<Table> {
        let describe = || {
            let kind = |it: &Column| Some(Declaration::parse(it.in_mysql()?.0).ok()?.kind);
            let mut table = Table {
                name: TableName {
                    database: source.database.clone(),
                    table: schema.name.table.clone(),
                },
                schema: schema.clone(),
                kinds: schema.columns.iter().map(kind).collect(),
                quoted: schema.columns.iter().map(|it| value::quote(&it.name)).collect(),
                described: Default::default(),
            };
            match self.encoding.format {
                Format::CanalJson => table.described = canal::types(&table),
                Format::DebeziumJson if self.encoding.schemas => {
                    table.described = connect::schemas(&table, &self.pipeline)
                }
                _ => {}
            }
            Arc::new(table)
        };
        self.tables.entry((source.clone(), schema.clone())).or_insert_with(describe).clone()
    }

    fn writer<'a>(&'a mut self, table: &'a Table, now: i64) -> Box<dyn Writer + 'a> {
        match self.encoding.format {
            Format::CanalJson => Box::new(canal::Canal { count: &mut self.count }),
            Format::DebeziumJson => Box::new(debezium::Debezium::new(table, self, now)),
            Format::MaxwellJson => Box::new(maxwell::Maxwell),
            Format::OggJson => Box::new(ogg::Ogg),
            Format::Jsonl => Box::new(plain::Json),
            Format::Csv => Box::new(plain::Csv),
        }
    }
}

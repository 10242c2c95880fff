//! Messages into columns.
//!
//! A format's parser gives each change as a `record`, whose cells point into the message. An `image`
//! matches those to a table's columns, and `cell` decodes each straight into its column. Where the
//! tables do not fit, a `survey` of the same records says how they must grow.

mod canal;
mod cell;
mod connect;
pub mod csv;
mod debezium;
#[cfg(test)]
mod fuzz;
mod image;
mod maxwell;
mod ogg;
mod record;
mod survey;

use std::collections::BTreeMap;

use async_trait::async_trait;
pub(crate) use debezium::{KEYLESS, PADDED};
use image::Assembler;
use record::{Emit, Layouts, Op, Record};
use survey::Survey;
use weir_manifest::{Format, TableSet};
use weir_model::{Converted, Converter, Error, Message, Result, Sketch, Tables};

use crate::json::Json;

/// The converter for a format that weir knows.
pub struct Builtin {
    pub format: Format,
    pub wanted: TableSet,
}

#[async_trait]
impl Converter for Builtin {
    fn identity(&self) -> &str {
        self.format.name()
    }

    async fn convert(&self, messages: &[Message], tables: &Tables) -> Result<Converted> {
        self.read(messages, tables)
    }

    fn survey(&self, messages: &[Message]) -> Vec<Sketch> {
        let (mut survey, mut parser) = (Survey::new(self), Parser::new(self.format));
        for message in messages {
            // The conversion that follows reports whatever is wrong.
            drop(parser.parse(message, &mut |record| survey.add(record)));
            survey.end_message();
        }
        survey.finish()
    }
}

impl Builtin {
    fn read(&self, messages: &[Message], tables: &Tables) -> Result<Converted> {
        // A fault may leave half a row in the columns, so they are built again without its message.
        let first = self.pass(messages, tables, BTreeMap::new())?;
        match first.faults.is_empty() {
            true => Ok(first),
            false => Ok(Converted {
                outgrown: first.outgrown,
                ..self.pass(messages, tables, first.faults)?
            }),
        }
    }

    /// Leaves out the messages in `faults`. Gives no events if it finds more.
    fn pass(
        &self,
        messages: &[Message],
        tables: &Tables,
        mut faults: BTreeMap<usize, Error>,
    ) -> Result<Converted> {
        let (mut assembler, mut parser) = (Assembler::new(self, tables), Parser::new(self.format));
        let (known_faults, mut committed) = (faults.len(), vec![None; messages.len()]);
        for (index, message) in messages.iter().enumerate() {
            if faults.contains_key(&index) {
                continue;
            }
            let parsed = parser.parse(message, &mut |record| {
                committed[index] = record.committed;
                assembler.add(record, index as u32)
            });
            faults.extend(parsed.err().map(|error| (index, self.explain(error))));
        }
        let outgrown = assembler.outgrown;
        let events = if faults.len() == known_faults { assembler.finish()? } else { Vec::new() };
        Ok(Converted { events, committed, faults, outgrown })
    }

    fn explain(&self, error: Error) -> Error {
        let name = self.format.name();
        error.within(format_args!("cannot read this as {name}")).help(match self.format {
            Format::Csv => "give each row a value for each name of the header",
            Format::CanalJson => "check `converter`, that each message is whole, and that Canal has `flatMessage=true`",
            _ => "check `converter`, and that each message is whole; in a file, each takes one line",
        })
    }
}

struct Parser<'a> {
    format: Format,
    layouts: Layouts<'a>,
    header: csv::Header<'a>,
    record: Record<'a>,
}

impl<'a> Parser<'a> {
    fn new(format: Format) -> Self {
        Self {
            format,
            layouts: Layouts::default(),
            header: csv::Header::default(),
            record: Record::default(),
        }
    }

    fn parse(&mut self, message: &'a Message, emit: Emit<'_, 'a>) -> Result<()> {
        let Self { format, layouts, header, record } = self;
        let text = utf8(message.value.as_deref().unwrap_or_default())?;
        if *format == Format::Csv {
            return csv::parse(text, message, header, record, emit);
        }
        // A producer may put several changes in one message, one after another.
        let mut json = Json::new(text.trim_start_matches('\u{feff}'));
        while json.peek().is_some() {
            record.clear();
            match format {
                _ if json.take("null") => {}
                Format::CanalJson => canal::parse(&mut json, layouts, record, emit)?,
                Format::DebeziumJson => debezium::parse(&mut json, message, layouts, record, emit)?,
                Format::MaxwellJson => maxwell::parse(&mut json, message, record, emit)?,
                Format::OggJson => ogg::parse(&mut json, record, emit)?,
                Format::Jsonl | Format::Csv => {
                    (record.op, record.table) = (Op::Insert, record::table_of(message).into());
                    record.after = record.read_image(&mut json)?;
                    emit(record)?;
                }
            }
        }
        Ok(())
    }
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    // The fast check does not say where the fault is.
    simdutf8::basic::from_utf8(bytes).or_else(|_| str::from_utf8(bytes)).map_err(|error| {
        Error::rejected(error)
            .help("it must be plain text in UTF-8; in a spreadsheet, save as \"CSV UTF-8\"")
    })
}

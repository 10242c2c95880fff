//! Rows and nothing else, as JSON or CSV.

use weir_model::{Error, Result, Schema, Value};

use super::{Event, Writer, value};

pub(super) struct Json;

impl Writer for Json {
    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()> {
        let row = new_row(event)?;
        event.object(row, event.present(row), out, |column, value, out| {
            let ty = event.table.schema.columns[column].ty;
            value::embed(&value::text(value, ty), ty, out);
        })
    }
}

pub(super) struct Csv;

impl Writer for Csv {
    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()> {
        let row = new_row(event)?;
        let cell = |column: usize| match event.rows.get(row, column) {
            Value::Null => String::new(),
            value => field(&value::text(value, event.table.schema.columns[column].ty)),
        };
        out.push_str(&Vec::from_iter(event.present(row).map(cell)).join(","));
        Ok(())
    }
}

pub(super) fn csv_header(schema: &Schema) -> String {
    Vec::from_iter(schema.columns.iter().map(|column| field(&column.name))).join(",")
}

fn field(text: &str) -> String {
    match text.is_empty()
        || text.trim() != text
        || text.contains([',', ';', '\t', '|', '"', '\r', '\n', '\u{feff}'])
    {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.to_owned(),
    }
}

fn new_row(event: Event<'_>) -> Result<u32> {
    event.new.ok_or_else(|| {
        Error::rejected("a plain row cannot say that it is deleted")
            .help("give the table `mode: append` or `soft-delete`, or use a format of changes, such as `debezium-json`")
    })
}

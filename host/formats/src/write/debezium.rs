//! Debezium's envelopes, as its MySQL connector writes them.

use tracing::warn;
use weir_manifest::OnUnfit;
use weir_model::{Error, Result, Value};

use super::{
    Encoder, Event, Outgoing, Table, Writer,
    connect::{self, Logical},
    connect_value::{as_copied, stand_in, write},
    value,
};
use crate::{
    json,
    read::{KEYLESS, PADDED},
};

/// For one write. It spells once what the write's messages share.
pub(super) struct Debezium<'a> {
    table: &'a Table,
    pipeline: &'a str,
    on_unfit: OnUnfit,
    replaced: &'a mut u64,
    logicals: Vec<Logical>,
    opening: String,
    /// What follows `op`.
    ending: String,
    source: Option<SourceBlock>,
}

/// `source`, but for its `row`, which is all that differs within one event of a binlog.
struct SourceBlock {
    /// The transaction, and the site's first change.
    of: (u32, Option<u32>),
    head: String,
    tail: String,
}

fn enclosure(schema: &str) -> [&str; 3] {
    if schema.is_empty() { [""; 3] } else { [r#"{"schema":"#, schema, r#","payload":"#] }
}

impl Writer for Debezium<'_> {
    fn opening(&self) -> &str {
        &self.opening
    }

    fn key(&mut self, event: Event<'_>) -> Result<Option<String>> {
        self.key_of(event, event.row())
    }

    fn messages(&mut self, event: Event<'_>, messages: &mut Vec<Outgoing>) -> Result<()> {
        let Event { table, rows, old, new, other, .. } = event;
        let Outgoing { key, value, mut headers } = self.message(event)?;
        headers.extend(self.key_of(event, other)?.map(|key| {
            (if new.is_none() { "__debezium.newkey" } else { "__debezium.oldkey" }, key)
        }));
        headers.extend(table.schema.key.is_empty().then(|| (KEYLESS, "true".to_owned())));
        let deleted = old.filter(|_| new.is_none());
        headers
            .extend(deleted.and_then(|row| rows.absence(row)).map(|_| (PADDED, "true".to_owned())));
        let tombstone = (deleted.is_some() && key.is_some()).then(|| Outgoing {
            key: key.clone(),
            value: None,
            headers: headers.clone(),
        });
        messages.push(Outgoing { key, value, headers });
        messages.extend(tombstone);
        Ok(())
    }

    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()> {
        let Event { table, rows, old, new, origin, .. } = event;
        let op = match (old, new) {
            (None, None) => "t",
            _ if origin.is_copy() => "r",
            (None, _) => "c",
            (_, None) => "d",
            _ => "u",
        };
        // Debezium has no way to leave out part of an update's old image.
        let old = old.filter(|&row| new.is_none() || rows.absence(row).is_none());
        for (name, row) in [(r#"{"before":"#, old), (r#","after":"#, new)] {
            out.push_str(name);
            match row {
                Some(row) => self.image(event, row, 0..table.quoted.len(), out)?,
                None => out.push_str("null"),
            }
        }
        let (stamp, first) = (event.stamp, origin.site(event.stamp).map(|it| it.first));
        let of = (stamp.transaction, first);
        self.source.take_if(|it| it.of != of);
        let SourceBlock { head, tail, .. } =
            self.source.get_or_insert_with(|| SourceBlock::new(of, event, self.pipeline));
        let mut digits = itoa::Buffer::new();
        let row = digits.format(first.map_or(0, |first| stamp.order - first));
        out.extend([head, row, tail, r#","transaction":null,"op":""#, op, &self.ending]);
        Ok(())
    }
}

impl<'a> Debezium<'a> {
    pub(super) fn new(table: &'a Table, encoder: &'a mut Encoder, now: i64) -> Self {
        let Encoder { encoding, pipeline, replaced, .. } = encoder;
        let closing = if table.described[1].is_empty() { "" } else { "}" };
        Self {
            table,
            pipeline,
            on_unfit: encoding.on_unfit,
            replaced,
            logicals: (0..table.quoted.len()).map(|it| Logical::of(table, it)).collect(),
            opening: enclosure(&table.described[1]).concat(),
            ending: format!(
                r#"","ts_ms":{},"ts_us":{now},"ts_ns":{now}000}}{closing}"#,
                now / 1000
            ),
            source: None,
        }
    }

    fn key_of(&mut self, event: Event<'_>, row: Option<u32>) -> Result<Option<String>> {
        let Table { schema, described: [described, _], .. } = self.table;
        let Some(row) = row.filter(|_| !schema.key.is_empty()) else { return Ok(None) };
        let mut key = enclosure(described).concat();
        self.image(event, row, schema.key.iter().copied(), &mut key)?;
        Ok(Some(if described.is_empty() { key } else { key + "}" }))
    }

    fn image(
        &mut self,
        event: Event<'_>,
        row: u32,
        columns: impl Iterator<Item = usize>,
        out: &mut String,
    ) -> Result<()> {
        let Event { table, rows, origin, .. } = event;
        event.members(columns, out, |column, out| {
            let logical = self.logicals[column];
            match rows.get(row, column) {
                // A consumer would refuse a null where the schema allows none.
                _ if !rows.has(row, column) && !connect::is_optional(table, column) => {
                    out.push_str(stand_in(logical));
                }
                Value::Null => out.push_str("null"),
                value
                    if origin.is_copy()
                        && let Some(text) = as_copied(value, logical) =>
                {
                    json::write_string(&text, out);
                }
                value => write(value, table.schema.columns[column].ty, logical, out)
                    .map_or_else(|| self.replace(column, value, logical, out), Ok)?,
            }
            Ok(())
        })
    }

    /// Writes what Debezium does for a day that the calendar lacks.
    fn replace(
        &mut self,
        column: usize,
        value: Value<'_>,
        logical: Logical,
        out: &mut String,
    ) -> Result<()> {
        let table = self.table;
        let name = &table.schema.columns[column].name;
        let is_time = matches!(logical, Logical::Date | Logical::Timestamp(_) | Logical::Zoned);
        if !is_time || self.on_unfit == OnUnfit::Stop || table.schema.key.contains(&column) {
            return Err(Error::rejected(format!(
                "column `{name}` holds {value}, which debezium-json has no way to write"
            ))
            .help("change the value in a filter, or use `format: canal-json`"));
        }
        *self.replaced += 1;
        if self.replaced.is_power_of_two() {
            warn!(
                "so far, {} days that the calendar lacks were replaced by null or 1970, the last in column `{name}` of {}; `on_unfit: stop` in the loader would stop instead",
                self.replaced, table.name
            );
        }
        out.push_str(if connect::is_optional(table, column) { "null" } else { stand_in(logical) });
        Ok(())
    }
}

impl SourceBlock {
    fn new(of: (u32, Option<u32>), event: Event<'_>, pipeline: &str) -> Self {
        let Event { table, stamp, origin, .. } = event;
        // Debezium treats a truncate as DDL, of which it notes less.
        let (site, is_ddl) = (origin.site(stamp), event.row().is_none());
        let micros = if is_ddl { origin.micros(stamp) / 1000 * 1000 } else { origin.micros(stamp) };
        let at = site.map(|site| (site.spell)(&site.at)).unwrap_or_default();
        let (file, offset) = at.rsplit_once(':').unwrap_or(("", "0"));
        let has_gtid = site
            .zip(origin.transaction(stamp))
            .is_some_and(|(site, it)| site.at.partition != it.id.partition);
        let gtid = if has_gtid { value::quote(&origin.position(stamp)) } else { "null".to_owned() };
        let thread = site
            .and_then(|site| site.thread)
            .filter(|_| !is_ddl)
            .map_or("null".to_owned(), |it| it.to_string());
        let [name, database, table, file] =
            [pipeline, &table.name.database, &table.name.table, file].map(value::quote);
        let head = format!(
            r#","source":{{"version":"weir-{}","connector":"mysql","name":{name},"ts_ms":{},"snapshot":"{}","db":{database},"sequence":null,"ts_us":{micros},"ts_ns":{},"table":{table},"server_id":{},"gtid":{gtid},"file":{file},"pos":{offset},"row":"#,
            env!("CARGO_PKG_VERSION"),
            micros / 1000,
            origin.is_copy(),
            i128::from(micros) * 1000,
            site.map_or(0, |site| site.server),
        );
        Self { of, head, tail: format!(r#","thread":{thread},"query":null}}"#) }
    }
}

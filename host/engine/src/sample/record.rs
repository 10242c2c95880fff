//! Takes a sample from a source. It claims nothing and acknowledges nothing.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::mpsc::Receiver;
use tokio_util::task::AbortOnDropHandle;
use weir_manifest::{LogicPlan, Suite, TableSet};
use weir_model::{
    Assignment, Content, Converter, CopyMethod, CopyRequest, Event, Outlet, Reader, Result, Schema,
    Segment, Source, SourceTable, TableName,
};

use super::Sample;
use crate::{
    Logic, Plugins,
    convert::{Conversion, Turns},
};

/// The most that is read of a log, or of one table.
const MAX_BYTES: usize = 16 << 20;
/// Of those that no one has named.
const MAX_TABLES: usize = 20;

/// The first `count` rows of a database's tables, or the first `count` changes to each table in a log.
/// With no `converter`, that is the log's first `count` messages.
pub async fn record(
    suite: &Suite,
    source: &dyn Source,
    converter: Option<Arc<dyn Converter>>,
    named: Option<&TableSet>,
    count: usize,
) -> Result<Sample> {
    let opened = source.open(None).await?;
    let mut taken = Taken { sample: Sample::default(), counts: BTreeMap::new(), named, count };
    if let Some(tables) = &opened.tables {
        for schema in choose(&suite.logic, tables, named) {
            let method = if schema.key.is_empty() {
                CopyMethod::Whole
            } else {
                CopyMethod::Chunks { after: Vec::new() }
            };
            let copy = CopyRequest { table: schema.name.clone(), method, groups: Vec::new() };
            let assignment = Assignment { segment_rows: count, ..Assignment::once(vec![copy]) };
            let mut glimpse = Glimpse::new(source.open(None).await?.reader, assignment);
            while taken.counts.get(&schema.name) < Some(&count)
                && let Some(segment) = glimpse.next().await?
            {
                let events = segment.content.decode()?.events;
                taken.add(events.into_iter().filter(|it| matches!(it, Event::Copied(..))))?;
            }
        }
        return Ok(taken.sample);
    }
    let logic = Logic::new(&suite.logic, Plugins { converter, ..Plugins::default() });
    let (conversion, mut turns) = (Conversion::lenient(MAX_BYTES), Turns::default());
    let mut glimpse = Glimpse::new(opened.reader, Assignment::once(Vec::new()));
    while taken.sample.messages.len() < count
        && let Some(segment) = glimpse.next().await?
    {
        match segment.content {
            Content::Messages(more) if logic.converter.is_none() => {
                let messages = &mut taken.sample.messages;
                messages.extend(more.messages.into_iter().take(count - messages.len()));
            }
            content => {
                let (decoded, _) = conversion.run(content, turns.next(), &logic, None).await?;
                taken.add(decoded.events)?;
            }
        }
    }
    Ok(taken.sample)
}

/// The first [`MAX_BYTES`] that a reader gives.
pub(crate) struct Glimpse {
    segments: Receiver<Segment>,
    reading: AbortOnDropHandle<Result<()>>,
    bytes: usize,
}

impl Glimpse {
    pub(crate) fn new(reader: Box<dyn Reader>, assignment: Assignment) -> Self {
        let (outlet, segments) = Outlet::new();
        let reading = tokio::spawn(async { reader.read(assignment, outlet).await.map(drop) });
        Self { segments, reading: AbortOnDropHandle::new(reading), bytes: 0 }
    }

    /// Not to be called again after `None`.
    pub(crate) async fn next(&mut self) -> Result<Option<Segment>> {
        if self.bytes >= MAX_BYTES {
            return Ok(None);
        }
        let Some(segment) = self.segments.recv().await else {
            return (&mut self.reading).await?.map(|()| None);
        };
        self.bytes += segment.bytes;
        Ok(Some(segment))
    }
}

/// The tables that are named, or else those that the logic does something to, or else any.
fn choose<'a>(
    plan: &LogicPlan,
    tables: &'a [SourceTable],
    named: Option<&TableSet>,
) -> Vec<&'a Schema> {
    let all = || tables.iter().map(|it| &*it.schema);
    if let Some(named) = named {
        return all().filter(|it| named.contains(&it.name)).collect();
    }
    let is_changed = |table: &&Schema| {
        plan.filters.iter().any(|it| it.tables.contains(&table.name))
            || plan.rules.iter().any(|it| it.pattern.value.matches(&table.name))
    };
    let is_any_changed = all().any(|it| is_changed(&it));
    all().filter(|it| !is_any_changed || is_changed(it)).take(MAX_TABLES).collect()
}

struct Taken<'a> {
    sample: Sample,
    counts: BTreeMap<TableName, usize>,
    named: Option<&'a TableSet>,
    count: usize,
}

impl Taken<'_> {
    fn add(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        for event in events {
            let (Event::Changes(batch) | Event::Copied(batch, _)) = event else { continue };
            let so_far = self.counts.entry(batch.schema.name.clone()).or_default();
            let changes = &batch.changes[..batch.changes.len().min(self.count - *so_far)];
            if !changes.is_empty() && self.named.is_none_or(|it| it.contains(&batch.schema.name)) {
                *so_far += changes.len();
                self.sample.batches.push(batch.extract(changes)?);
            }
        }
        Ok(())
    }
}

//! Compares the target with plugins(source), while both may be changing.
//!
//! First it waits for the pipeline to load what the log already holds. Then the source's tables
//! are copied through the logic while the target's are scanned, and the log is followed until both
//! are done. A row that the log did not touch in that time has one right value throughout, so any
//! difference in it is real. A row that the log did touch is counted, and not compared.

mod digest;
mod spill;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use digest::Digester;
use spill::{Side, Spill};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use weir_model::{
    Assignment, Bookmark, Checkpoint, CopyMethod, CopyRequest, CopyState, Error, Loader, Opened,
    Outlet, Rest, Result, Route, Rows, Schema, Segment, Source, TableName, TransactionId,
};

use crate::{
    Logic,
    floor::{Floor, unreadable},
    logic::Generation,
    shape::Shape,
    transform::{self, Effect, Output, Transform},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A pipeline that is behind, and has committed nothing for this long, is taken to be stopped.
const STALL: Duration = Duration::from_secs(5);

pub struct Verification<'a> {
    pub name: &'a str,
    pub source: &'a dyn Source,
    pub loader: Arc<dyn Loader>,
    pub logic: Arc<Logic>,
}

/// How one target table compares, or one scope of it.
#[derive(Default)]
pub struct Comparison {
    pub target: String,
    pub sources: Vec<TableName>,
    /// Its checkpoint says that older rows came from other logic, or that a copy is unfinished.
    pub stale: bool,
    pub equal: u64,
    /// Rows that changed in the source meanwhile.
    pub in_flux: u64,
    pub different: u64,
    /// The first of those.
    pub examples: Vec<(String, Difference)>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Missing,
    Extra,
    Columns(Vec<String>),
}

/// The routes that write one table within one scope. They are compared as one.
struct Group<'a> {
    output: &'a Output,
    digester: Digester,
    comparison: Comparison,
}

impl Verification<'_> {
    pub async fn run(self) -> Result<Vec<Comparison>> {
        let opened = self.source.open(self.catch_up().await?.as_ref()).await?;
        let tables = opened.tables.as_ref().ok_or_else(|| {
            Error::invalid("this source has no tables to read again")
                .help("`verify` needs a database as its source")
        })?;
        let schemas: Vec<_> = tables.iter().map(|table| table.schema.clone()).collect();
        let transforms = Transform::all(&self.logic, &schemas).await?;
        let generation =
            Generation::new(self.logic.clone(), transforms, self.loader.clone()).await?;
        let (bound, checkpoints) = (generation.all().await, self.checkpoints().await?.1);

        let (mut groups, mut places, mut copies) =
            (Vec::<Group<'_>>::new(), BTreeMap::new(), Vec::new());
        for Transform { input, outputs, identity, .. } in bound.iter().map(|table| &table.transform)
        {
            let keyless =
                input.key.is_empty() || outputs.iter().any(|output| output.schema.key.is_empty());
            let method =
                if keyless { CopyMethod::Whole } else { CopyMethod::Chunks { after: Vec::new() } };
            copies.push(CopyRequest { table: input.name.clone(), method });
            for output in outputs {
                let together = |group: &Group<'_>| {
                    (&group.output.route.target, &group.output.scope)
                        == (&output.route.target, &output.scope)
                };
                let place = groups.iter().position(together).unwrap_or_else(|| {
                    let comparison =
                        Comparison { target: output.route.target.clone(), ..Comparison::default() };
                    groups.push(Group {
                        output,
                        digester: Digester::new(&output.schema),
                        comparison,
                    });
                    groups.len() - 1
                });
                let is_sound = |it: &Checkpoint| {
                    !it.stale && it.logic == *identity && it.copy == CopyState::Done
                };
                groups[place].comparison.stale |=
                    !checkpoints.get(&output.route).is_some_and(is_sound);
                groups[place].comparison.sources.push(input.name.clone());
                places.insert(&output.route, place);
            }
        }

        let work = Work {
            loader: &*self.loader,
            generation: &generation,
            groups: &groups,
            places,
            spill: Mutex::new(Spill::new()?),
        };
        let (end, ()) = tokio::try_join!(work.read_source(opened, copies), work.scan_target())?;
        // The target may have been ahead of the copy.
        work.read_source(self.source.open(Some(&end)).await?, Vec::new()).await?;
        let spill = work.spill.into_inner().unwrap_or_else(PoisonError::into_inner);
        spill.join(&mut groups)?;
        Ok(groups.into_iter().map(|group| group.comparison).collect())
    }

    /// Waits until the pipeline has loaded the log up to its present end, and returns that.
    async fn catch_up(&self) -> Result<Option<Bookmark>> {
        let (Some(floor), _) = self.checkpoints().await? else { return Ok(None) };
        let mut last = BTreeMap::<String, TransactionId>::new();
        let end = read(self.source.open(Some(&floor)).await?, Vec::new(), async |segment| {
            let decoded = (segment.decode)()?;
            for event in &decoded.events {
                let id = event
                    .last_stamp()
                    .map(|stamp| decoded.transactions[stamp.transaction as usize].id.clone());
                last.extend(id.map(|id| (event.schema().name.to_string(), id)));
            }
            Ok(())
        })
        .await?;
        let (mut seen, mut moved) = (BTreeMap::new(), Instant::now());
        loop {
            let checkpoints = self.checkpoints().await?.1;
            let lacks = |(route, it): (&Route, &Checkpoint)| {
                !it.retired && last.get(&route.source).is_some_and(|id| !it.done.contains(id))
            };
            if !checkpoints.iter().any(lacks) {
                return Ok(Some(end));
            }
            if checkpoints != seen {
                (seen, moved) = (checkpoints, Instant::now());
            } else if moved.elapsed() > STALL {
                warn!("the pipeline is behind the source, and does not seem to be running");
                return Ok(Some(end));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn checkpoints(&self) -> Result<(Option<Bookmark>, BTreeMap<Route, Checkpoint>)> {
        let mut entries = self.loader.checkpoints(self.name).await?;
        let floor = Floor::take(&mut entries)?;
        Shape::take(&mut entries)?;
        let read = |(route, text): (Route, String)| {
            Ok((route, serde_json::from_str(&text).map_err(|e| unreadable(&e))?))
        };
        Ok((floor, entries.into_iter().map(read).collect::<Result<_>>()?))
    }
}

struct Work<'a> {
    loader: &'a dyn Loader,
    generation: &'a Arc<Generation>,
    groups: &'a [Group<'a>],
    places: BTreeMap<&'a Route, usize>,
    spill: Mutex<Spill>,
}

impl Work<'_> {
    async fn read_source(&self, opened: Opened, copies: Vec<CopyRequest>) -> Result<Bookmark> {
        read(opened, copies, async |segment| {
            for step in transform::segment(segment, self.generation.clone()).await?.steps {
                for (index, output) in step.table.transform.outputs.iter().enumerate() {
                    let group = self.places[&output.route];
                    let (batch, side) = match &step.effect {
                        Effect::Copied(batches, _) => (&batches[index], Side::Source),
                        Effect::Changes(batches) => (&batches[index], Side::Touched),
                        Effect::Truncate => {
                            return Err(try_again(format_args!(
                                "{} was truncated",
                                output.route.source
                            )));
                        }
                    };
                    let images = batch
                        .changes
                        .iter()
                        .flat_map(|change| change.old.into_iter().chain(change.new));
                    self.add(group, side, &self.loader.as_stored(batch)?, images, &batch.schema)?;
                }
            }
            Ok(())
        })
        .await
    }

    async fn scan_target(&self) -> Result<()> {
        for (group, Group { output, .. }) in self.groups.iter().enumerate() {
            let (sender, mut batches) = tokio::sync::mpsc::channel(2);
            let digesting = async {
                while let Some(rows) = batches.recv().await {
                    self.add(
                        group,
                        Side::Target,
                        &rows,
                        0..Rows::len(&rows) as u32,
                        &output.schema,
                    )?;
                }
                Ok(())
            };
            tokio::try_join!(self.loader.scan(&output.schema, &output.scope, sender), digesting)?;
        }
        Ok(())
    }

    fn add(
        &self,
        group: usize,
        side: Side,
        rows: &Rows,
        images: impl Iterator<Item = u32>,
        schema: &Schema,
    ) -> Result<()> {
        let mut spill = self.spill.lock().unwrap_or_else(PoisonError::into_inner);
        self.groups[group]
            .digester
            .each(schema, rows, images, |digest| spill.add(group, side, digest))
    }
}

/// Reads up to the log's present end, with these copies, and returns that end.
async fn read(
    opened: Opened,
    copies: Vec<CopyRequest>,
    mut each: impl AsyncFnMut(Segment) -> Result<()>,
) -> Result<Bookmark> {
    let (mut end, (outlet, mut segments)) = (opened.start, Outlet::new());
    let assignment = Assignment { copies, once: true, segment_rows: usize::MAX };
    let reading = AbortOnDropHandle::new(tokio::spawn(opened.reader.read(assignment, outlet)));
    while let Some(segment) = segments.recv().await {
        end.clone_from(&segment.end);
        each(segment).await?;
    }
    match reading.await?? {
        Rest::None => Ok(end),
        Rest::AfterReopening => {
            Err(try_again("a table has been created or altered since the pipeline's checkpoint"))
        }
    }
}

fn try_again(cause: impl std::fmt::Display) -> Error {
    Error::fatal(format!("cannot compare, as {cause}"))
        .help("let the pipeline catch up, and verify again")
}

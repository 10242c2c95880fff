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
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use digest::Digester;
use spill::{Side, Spill};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use weir_manifest::Mode;
use weir_model::{
    Assignment, Bookmark, Checkpoint, CopyRequest, CopyState, Error, Loader, Opened, Outlet, Rest,
    Result, Route, Rows, Schema, Segment, Source, TableName, TransactionId,
};

use crate::{
    Logic,
    stored::Stored,
    transform::{self, Effect, Generation, Output, Step, Transform},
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
    /// It holds every change, and so is not compared.
    pub is_history: bool,
    /// Source rows that a filter rejects.
    pub rejected: u64,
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
    /// A source row's key says which row it gave.
    follows_key: bool,
    digester: Digester,
    comparison: Comparison,
}

impl Verification<'_> {
    pub async fn run(self) -> Result<Vec<Comparison>> {
        let opened = self.source.open(self.catch_up().await?.as_ref()).await?;
        let tables = opened.tables.as_ref().ok_or_else(no_tables)?;
        let schemas: Vec<_> = tables.iter().map(|table| table.schema.clone()).collect();
        let generation = Generation::of(self.logic.clone(), &schemas, self.loader.clone()).await?;
        let bound = generation.all().await;
        let transforms: Vec<_> = bound.iter().map(|table| &table.transform).collect();
        let (mut groups, places) = group(&transforms, &self.stored().await?.routes);
        let copy = |transform: &&Transform| {
            let compared = || transform.outputs.iter().filter(|output| output.mode != Mode::Append);
            let (table, method) = (transform.input.name.clone(), transform.copy_method(compared()));
            compared().next().map(|_| CopyRequest { table, method, groups: Vec::new() })
        };
        let copies = transforms.iter().filter_map(copy).collect();

        let findings =
            Mutex::new(Findings { spill: Spill::new()?, rejected: vec![0; groups.len()] });
        let work = Work {
            loader: &*self.loader,
            generation: &generation,
            groups: &groups,
            places,
            findings,
        };
        let (end, ()) = tokio::try_join!(work.read_source(opened, copies), work.scan_target())?;
        // The target may have been ahead of the copy.
        work.read_source(self.source.open(Some(&end)).await?, Vec::new()).await?;
        let Findings { spill, rejected } =
            work.findings.into_inner().unwrap_or_else(PoisonError::into_inner);
        spill.join(&mut groups)?;
        Ok(groups
            .into_iter()
            .zip(rejected)
            .map(|(group, rejected)| Comparison { rejected, ..group.comparison })
            .collect())
    }

    /// Waits until the pipeline has loaded the log up to its present end, and returns that.
    async fn catch_up(&self) -> Result<Option<Bookmark>> {
        let Some(floor) = self.stored().await?.floor else { return Ok(None) };
        let mut last = BTreeMap::<String, TransactionId>::new();
        let opened = self.source.open(Some(&floor)).await?;
        let in_step = opened.in_step;
        let end = read(opened, Vec::new(), async |segment| {
            let decoded = segment.content.decode()?;
            for event in &decoded.events {
                let id = event.last_stamp().map(|stamp| {
                    decoded.origin.transactions[stamp.transaction as usize].id.clone()
                });
                last.extend(id.map(|id| (event.schema().name.to_string(), id)));
            }
            Ok(())
        })
        .await?;
        let (mut seen, mut moved) = (BTreeMap::new(), Instant::now());
        loop {
            let Stored { routes: checkpoints, floor, .. } = self.stored().await?;
            let lacks = |(route, it): (&Route, &Checkpoint)| {
                !it.retired && last.get(&route.source).is_some_and(|id| !it.done.contains(id))
            };
            if !checkpoints.iter().any(lacks) {
                // Two readers may number such a log differently, but its floor is exact.
                return Ok(floor.filter(|_| in_step).or(Some(end)));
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

    async fn stored(&self) -> Result<Stored> {
        Stored::read(self.loader.checkpoints(self.name).await?)
    }
}

/// Also returns the index of each compared route's group.
fn group<'a>(
    transforms: &[&'a Transform],
    checkpoints: &BTreeMap<Route, Checkpoint>,
) -> (Vec<Group<'a>>, BTreeMap<&'a Route, usize>) {
    let (mut groups, mut by_scope, mut places) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for Transform { input, outputs, identity, .. } in transforms {
        for output @ Output { route, scope, table, mode, .. } in outputs {
            let is_history = *mode == Mode::Append;
            let place = *by_scope.entry((&route.target, scope)).or_insert_with(|| {
                let comparison = Comparison {
                    target: route.target.clone(),
                    is_history,
                    ..Comparison::default()
                };
                groups.push(Group {
                    output,
                    follows_key: true,
                    digester: Digester::new(table),
                    comparison,
                });
                groups.len() - 1
            });
            let is_sound =
                |it: &Checkpoint| !it.stale && it.logic == *identity && it.copy == CopyState::Done;
            groups[place].comparison.stale |= !checkpoints.get(route).is_some_and(is_sound);
            groups[place].follows_key &=
                output.follows_key && checkpoints.get(route).is_none_or(|it| !it.rekeyed);
            groups[place].comparison.sources.push(input.name.clone());
            places.extend((!is_history).then_some((route, place)));
        }
    }
    (groups, places)
}

struct Work<'a> {
    loader: &'a dyn Loader,
    generation: &'a Arc<Generation>,
    groups: &'a [Group<'a>],
    places: BTreeMap<&'a Route, usize>,
    findings: Mutex<Findings>,
}

struct Findings {
    spill: Spill,
    /// By group.
    rejected: Vec<u64>,
}

impl Work<'_> {
    async fn read_source(&self, opened: Opened, copies: Vec<CopyRequest>) -> Result<Bookmark> {
        let lookup = opened.lookup.clone();
        read(opened, copies, async |segment| {
            let (steps, _) =
                transform::events(segment.content.decode()?, self.generation, lookup.as_deref())
                    .await?;
            for step in &steps {
                self.note(step).await?;
            }
            Ok(())
        })
        .await
    }

    async fn note(&self, Step { table, effect, .. }: &Step) -> Result<()> {
        for (index, output) in table.transform.outputs.iter().enumerate() {
            let Some(&group) = self.places.get(&output.route) else { continue };
            let (outcome, side) = match effect {
                Effect::Copied(outcome, _) => {
                    self.findings().rejected[group] += outcome.rejected.len() as u64;
                    (outcome, Side::Source)
                }
                Effect::Changes(outcome)
                    if !outcome
                        .doubts
                        .iter()
                        .any(|(_, it)| it.spoils(self.groups[group].follows_key, |_| true)) =>
                {
                    (outcome, Side::Touched)
                }
                _ => {
                    return Err(try_again(format_args!(
                        "{} was truncated, or changed in a way that needs a resync",
                        output.route.source
                    )));
                }
            };
            let batch = self.loader.as_stored(&outcome.outputs[index].batch).await?;
            let images = batch.changes.iter().flat_map(|change| change.images());
            self.add(group, side, &batch.rows, images, &batch.schema)?;
        }
        Ok(())
    }

    async fn scan_target(&self) -> Result<()> {
        for (group, Group { output, .. }) in
            self.groups.iter().enumerate().filter(|it| !it.1.comparison.is_history)
        {
            let (sender, mut batches) = tokio::sync::mpsc::channel(2);
            let (loader, table, scope) =
                (self.generation.loader.clone(), output.table.clone(), output.scope.clone());
            let scanning = AbortOnDropHandle::new(tokio::spawn(async move {
                loader.scan(&table, &scope, sender).await
            }));
            while let Some(rows) = batches.recv().await {
                self.add(group, Side::Target, &rows, 0..Rows::len(&rows) as u32, &output.table)?;
            }
            scanning.await??;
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
        let spill = &mut self.findings().spill;
        self.groups[group]
            .digester
            .each(schema, rows, images, |digest| spill.add(group, side, digest))
    }

    fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads up to the log's present end, with these copies, and returns that end.
async fn read(
    opened: Opened,
    copies: Vec<CopyRequest>,
    mut each: impl AsyncFnMut(Segment) -> Result<()>,
) -> Result<Bookmark> {
    opened.tables.ok_or_else(no_tables)?;
    let (mut end, (outlet, mut segments)) = (opened.start, Outlet::new());
    let assignment = Assignment::once(copies);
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

fn no_tables() -> Error {
    Error::invalid("this source has no tables to read again")
        .help("`verify` needs a database or a registry as its source")
}

fn try_again(cause: impl std::fmt::Display) -> Error {
    Error::fatal(format!("cannot compare, as {cause}"))
        .help("let the pipeline catch up, and verify again")
}

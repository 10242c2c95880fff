//! One attempt at running a pipeline: claim the target, open the source, and move rows.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZero,
    sync::Arc,
};

use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{Instrument, info, warn};
use weir_manifest::Order;
use weir_model::{Assignment, Claim, Claimed, Outlet, Reader, Rest, Result, Segment};

use crate::{
    Pipeline, ResyncRequest,
    budget::Budget,
    check,
    evolve::Evolution,
    floor::Floor,
    lanes::Lanes,
    ledger::Ledger,
    logic::Generation,
    reload::Reloader,
    sequencer::{Item, Sequencer},
    shape::Shape,
    transform,
};

/// With a rate limit, this many segments pass each second.
const PACED_SEGMENTS: u64 = 20;

pub(crate) enum Ended {
    /// The source has ended, or the pipeline was asked to stop.
    Finished,
    /// A source table has changed, or a reload calls for a copy. The next session sees to it.
    ToGoOn,
}

/// What lasts from one session to the next.
pub(crate) struct Run {
    pub claim: Claim,
    pub reloader: Reloader,
    /// Until it has been stored.
    pub request: Option<ResyncRequest>,
}

struct Started {
    reader: Box<dyn Reader>,
    assignment: Assignment,
    generation: Arc<Generation>,
    sequencer: Sequencer,
}

pub(crate) async fn run(pipeline: &Pipeline, run: &mut Run) -> Result<Ended> {
    let started = pipeline.stop.run_until_cancelled(start(pipeline, run)).await;
    let Some(Started { reader, assignment, generation, sequencer }) = started.transpose()? else {
        return Ok(Ended::Finished);
    };
    let (outlet, segments) = Outlet::new();
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let (items, ordered) = mpsc::channel(2 * cores);
    let (swaps, proposed) = mpsc::channel(1);
    let reading =
        AbortOnDropHandle::new(tokio::spawn(reader.read(assignment, outlet).in_current_span()));
    let halt = pipeline.stop.child_token();

    // Whichever way the feed ends, it closes `items`, and the sequencer loads what came before.
    let feed = halt.run_until_cancelled(async {
        let dispatcher = Dispatcher { pipeline, generation: generation.clone(), items };
        tokio::select! {
            () = dispatcher.run(segments, proposed) => reading.await?,
            error = run.reloader.run(generation, swaps) => Err(error),
        }
    });
    let (fed, sequenced) = tokio::join!(feed, sequence(sequencer, ordered, &halt));
    let ended = sequenced?;
    Ok(if fed.transpose()? == Some(Rest::AfterReopening) { Ended::ToGoOn } else { ended })
}

async fn sequence(
    sequencer: Sequencer,
    items: mpsc::Receiver<Item>,
    halt: &CancellationToken,
) -> Result<Ended> {
    let _halt_the_feed = halt.drop_guard_ref();
    sequencer.run(items).await
}

async fn start(pipeline: &Pipeline, run: &mut Run) -> Result<Started> {
    let Claimed { fence, mut checkpoints, mut foreign } = pipeline.loader.claim(&run.claim).await?;
    run.claim.renewal = true;
    let stored = Floor::take(&mut checkpoints)?;
    let from_now = run.request.as_ref().is_some_and(|request| request.from_now);
    let opened = pipeline.source.open(stored.as_ref().filter(|_| !from_now)).await?;
    let tables = opened.tables.as_deref().unwrap_or_default();
    let mut ledger = Ledger::new(&pipeline.name, checkpoints, tables)?;

    let mut lanes = Lanes::new(pipeline, fence.clone(), opened.editable);
    let sources: BTreeSet<_> = tables.iter().map(|table| table.schema.name.to_string()).collect();
    let mut routes =
        ledger.retire(|route| opened.tables.is_some() && !sources.contains(&route.source));
    routes.extend(
        run.request
            .as_ref()
            .map(|request| ledger.request(request))
            .transpose()?
            .into_iter()
            .flatten(),
    );
    // Until the floor is stored, a restart would choose a later start and miss what lies between.
    // It may pass over changes that these routes lack, so they are stored with it.
    let (floor, entries) = Floor::new(stored.as_ref(), opened.start, opened.editable)?;
    lanes.commit_now(entries, routes).await?;
    run.request = None;

    let foreign = foreign.iter_mut().map(Shape::take).collect::<Result<Vec<_>>>()?;
    let foreign =
        foreign.into_iter().flatten().map(|(route, shape)| (route.target, shape)).collect();
    let (logic, loader) = (run.reloader.accepted(), &*pipeline.loader);
    Evolution { logic, loader, fence: &fence, ledger: &mut ledger, foreign }.run(tables).await?;

    let schemas: Vec<_> = tables.iter().map(|table| table.schema.clone()).collect();
    let generation = run.reloader.generation(&schemas, &pipeline.loader).await?;
    let bound = generation.all().await;
    check::refuse_loops(tables, bound.iter().flat_map(|table| &table.placements))?;
    if opened.tables.is_some() {
        let transforms: Vec<_> = bound.iter().map(|table| &table.transform).collect();
        check::warnings(&generation.logic, &transforms).iter().for_each(|it| warn!("{it}"));
    }
    for table in &bound {
        ledger.adopt(table, &mut lanes).await?;
    }

    let (mut copies, mut estimates) = (Vec::new(), BTreeMap::new());
    for table in tables {
        if let Some(request) = ledger.copy_request(&table.schema) {
            estimates.insert(request.table.clone(), table.estimated_rows);
            copies.push(request);
        }
    }
    match (copies.len(), &stored) {
        (0, None) => info!("started"),
        (0, Some(_)) => info!("started from the checkpoint"),
        (1, _) => info!("started, with 1 table to copy"),
        (count, _) => info!("started, with {count} tables to copy"),
    }
    pipeline.progress.begin_snapshot(estimates);
    let paced = pipeline.limits.rows_per_second.map(|rate| rate.div_ceil(PACED_SEGMENTS) as usize);
    Ok(Started {
        reader: opened.reader,
        assignment: Assignment {
            copies,
            once: pipeline.once,
            segment_rows: paced.unwrap_or(usize::MAX),
        },
        generation,
        sequencer: Sequencer::new(pipeline, ledger, floor, lanes),
    })
}

/// Starts a transform for each segment, and queues them in source order.
///
/// This is the only place where a segment meets a generation, and it is serial. So every table
/// sees the old logic and then the new, never the old again, and a swap pauses nothing.
struct Dispatcher<'a> {
    pipeline: &'a Pipeline,
    generation: Arc<Generation>,
    items: mpsc::Sender<Item>,
}

impl Dispatcher<'_> {
    async fn run(
        mut self,
        mut segments: mpsc::Receiver<Segment>,
        mut swaps: mpsc::Receiver<Arc<Generation>>,
    ) {
        let budget = Budget::new(self.pipeline.limits.memory / 8);
        let mut may_swap = true;
        loop {
            let item = tokio::select! {
                biased;
                Some(generation) = swaps.recv(), if may_swap => {
                    self.generation = generation.clone();
                    Item::Swap(generation)
                }
                segment = segments.recv() => {
                    let Some(segment) = segment else { return };
                    // A swap may alter the target, which a writer can do only between commits.
                    may_swap = segment.open.is_none() || self.pipeline.order == Order::Table;
                    let share = budget.take(segment.bytes).await;
                    let work = transform::segment(segment, self.generation.clone());
                    Item::Segment(AbortOnDropHandle::new(tokio::spawn(work.in_current_span())), share)
                }
            };
            if self.items.send(item).await.is_err() {
                // The sequencer has ended, and is about to halt the feed.
                return std::future::pending().await;
            }
        }
    }
}

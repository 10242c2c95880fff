//! A bounded pool of writers. Each target table belongs to one, for as long as the session lasts.

mod delivery;
mod lane;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

pub(crate) use delivery::Delivery;
use foldhash::HashMap;
use lane::{Job, Lane};
use tokio::{sync::mpsc, task::JoinSet};
use tracing::Instrument;
use weir_manifest::Order;
use weir_model::{Checkpoint, Error, Fence, Loader, Placement, Result, Route, Schema};

use crate::{Pipeline, Progress, Tally, budget::Budget};

pub(crate) struct Lanes {
    loader: Arc<dyn Loader>,
    fence: Fence,
    order: Order,
    /// How many lanes there may be.
    most: usize,
    progress: Arc<Progress>,
    budget: Budget,
    /// The most bytes that a lane takes into one commit. Well under the budget, so that the next
    /// commit's rows can gather meanwhile.
    round_bytes: usize,
    queues: Vec<Queue>,
    tasks: JoinSet<Result<()>>,
    by_group: HashMap<String, usize>,
    by_target: HashMap<String, usize>,
    /// Whether what was last delivered ended with a whole source transaction.
    at_boundary: bool,
    failed: bool,
}

struct Queue {
    jobs: mpsc::UnboundedSender<Job>,
    sent: u64,
    committed: Arc<AtomicU64>,
}

/// What a route needs before its rows.
pub(crate) struct Preparation {
    pub tables: Vec<Arc<Schema>>,
    pub entries: BTreeMap<Route, String>,
    pub stale: bool,
}

/// How many jobs each lane had been sent at some moment.
pub(crate) struct Marks(Vec<u64>);

impl Lanes {
    pub(crate) fn new(pipeline: &Pipeline, fence: Fence, one_lane: bool) -> Self {
        let bytes = pipeline.limits.memory / 6;
        Self {
            loader: pipeline.loader.clone(),
            fence,
            order: pipeline.order,
            most: if one_lane || pipeline.order == Order::Transaction {
                1
            } else {
                pipeline.loader.max_writers()
            },
            progress: pipeline.progress.clone(),
            budget: Budget::new(bytes),
            round_bytes: bytes / 2,
            queues: Vec::new(),
            tasks: JoinSet::new(),
            by_group: HashMap::default(),
            by_target: HashMap::default(),
            at_boundary: true,
            failed: false,
        }
    }

    /// Has the route's lane create or widen its table, and store its checkpoint.
    pub(crate) async fn prepare(
        &mut self,
        route: &Route,
        placement: &Placement,
        Preparation { tables, entries, stale }: Preparation,
    ) -> Result<()> {
        let lane = self.lane_for(&route.target, placement);
        let tallies = vec![(route.clone(), Tally { stale, ..Tally::default() })];
        let job = Job { prepare: tables, checkpoints: entries, tallies, ..Job::default() };
        self.send(lane, job).await
    }

    pub(crate) async fn retire(&mut self, route: &Route, checkpoint: Checkpoint) -> Result<()> {
        let mut job = Job::default();
        job.add_checkpoint(route.clone(), &checkpoint)?;
        self.send(self.by_target.get(&route.target).copied().unwrap_or(0), job).await
    }

    /// Sends each lane its share of one segment, as one job. The first lane also gets `notes`.
    pub(crate) async fn deliver(
        &mut self,
        deliveries: Vec<(Route, Checkpoint, Delivery)>,
        notes: BTreeMap<Route, String>,
        at_boundary: bool,
    ) -> Result<()> {
        let mut shares = BTreeMap::<usize, (Job, Vec<Delivery>)>::new();
        let awaits_the_end = self.order == Order::Transaction && !self.at_boundary;
        if !notes.is_empty() || awaits_the_end && at_boundary {
            shares.entry(0).or_default().0.checkpoints = notes;
        }
        self.at_boundary = at_boundary;
        for (route, checkpoint, delivery) in deliveries {
            let lane = self.lane_for(&route.target, &delivery.placement);
            let (job, deliveries) = shares.entry(lane).or_default();
            job.tallies.push((route.clone(), Tally { stale: checkpoint.stale, ..delivery.tally }));
            job.add_checkpoint(route, &checkpoint)?;
            deliveries.push(delivery);
        }
        for (lane, (mut job, deliveries)) in shares {
            job.bytes = deliveries.iter().map(|delivery| delivery.bytes).sum();
            job.writes = Delivery::merge(deliveries);
            self.send(lane, job).await?;
        }
        Ok(())
    }

    /// Stores entries that belong to no route.
    pub(crate) async fn note(&mut self, checkpoints: BTreeMap<Route, String>) -> Result<()> {
        self.send(0, Job { checkpoints, ..Job::default() }).await
    }

    /// Returns once these are durable. Only before anything else is sent.
    pub(crate) async fn commit_now(
        &self,
        notes: BTreeMap<Route, String>,
        routes: Vec<(Route, Checkpoint)>,
    ) -> Result<()> {
        let mut job = Job { checkpoints: notes, ..Job::default() };
        routes
            .into_iter()
            .try_for_each(|(route, checkpoint)| job.add_checkpoint(route, &checkpoint))?;
        if job.checkpoints.is_empty() {
            return Ok(());
        }
        self.loader.writer(&self.fence).await?.commit(&job.checkpoints).await
    }

    pub(crate) fn marks(&self) -> Marks {
        Marks(self.queues.iter().map(|queue| queue.sent).collect())
    }

    pub(crate) fn have_passed(&self, marks: &Marks) -> bool {
        let passed =
            |(queue, mark): (&Queue, &u64)| queue.committed.load(Ordering::Acquire) >= *mark;
        self.queues.iter().zip(&marks.0).all(passed)
    }

    /// Waits for a lane to fail.
    pub(crate) async fn failure(&mut self) -> Error {
        loop {
            let Some(ended) = self.tasks.join_next().await else {
                return std::future::pending().await;
            };
            if let Err(error) = ended.unwrap_or_else(|panic| Err(panic.into())) {
                self.failed = true;
                return error;
            }
        }
    }

    /// Lets every lane finish, then stores `last`. After a failure, abandons them instead.
    pub(crate) async fn drain(mut self, last: BTreeMap<Route, String>) -> Result<()> {
        if self.failed {
            return Ok(());
        }
        self.queues.truncate(1);
        while self.tasks.len() > 1 {
            self.tasks.join_next().await.unwrap_or(Ok(Ok(())))??;
        }
        if !last.is_empty() {
            self.note(last).await?;
        }
        self.queues.clear();
        self.tasks.join_next().await.unwrap_or(Ok(Ok(())))?
    }

    fn lane_for(&mut self, target: &str, placement: &Placement) -> usize {
        if let Some(&lane) = self.by_target.get(target) {
            return lane;
        }
        let next = self.by_group.len() % self.most;
        let lane = *self.by_group.entry(placement.group.clone()).or_insert(next);
        self.by_target.insert(target.to_owned(), lane);
        lane
    }

    async fn send(&mut self, lane: usize, mut job: Job) -> Result<()> {
        while self.queues.len() <= lane {
            self.spawn();
        }
        job.may_commit = self.at_boundary || self.order == Order::Table;
        job.share = Some(self.budget.take(job.bytes).await);
        let queue = &mut self.queues[lane];
        queue.sent += 1;
        match queue.jobs.send(job) {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    fn spawn(&mut self) {
        let (sender, jobs) = mpsc::unbounded_channel();
        let committed = Arc::<AtomicU64>::default();
        self.queues.push(Queue { jobs: sender, sent: 0, committed: committed.clone() });
        let lane = Lane {
            jobs,
            committed,
            round_bytes: self.round_bytes,
            progress: self.progress.clone(),
        };
        let (loader, fence) = (self.loader.clone(), self.fence.clone());
        let work = async move { lane.run(loader.writer(&fence).await?).await };
        self.tasks.spawn(work.in_current_span());
    }
}

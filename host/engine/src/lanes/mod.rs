//! A bounded pool of writers. Each target table belongs to one, for as long as the session lasts.
//!
//! Each route's `delivery` goes into a job for its `lane`, which commits it, and has `sift` find the
//! rows that the target rejects.

mod delivery;
mod lane;
mod sift;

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
use weir_model::{
    Checkpoint, Entries, Error, Fence, Loader, Placement, Result, Route, Schema, Tenure,
};

use crate::{
    Letter, Logic, Pipeline, Progress, Tally, budget::Budget, letters::Desk, progress::Ticket,
    stored,
};

pub(crate) struct Lanes {
    loader: Arc<dyn Loader>,
    fence: Fence,
    tenure: Tenure,
    desk: Desk,
    /// How many lanes there may be.
    most: usize,
    progress: Arc<Progress>,
    budget: Budget,
    /// The most bytes that a lane takes into one round.
    round_bytes: usize,
    queues: Vec<Queue>,
    tasks: JoinSet<Result<()>>,
    by_group: HashMap<String, usize>,
    by_target: HashMap<String, usize>,
    /// False while what was last delivered must not show without what is to come.
    pub may_commit: bool,
    /// The identity of the loader plugin that later rows go to.
    plugin: Option<String>,
    failed: bool,
}

struct Queue {
    jobs: mpsc::UnboundedSender<Job>,
    sent: u64,
    /// Its last job may not be committed until another comes.
    waits: bool,
    committed: Arc<AtomicU64>,
}

/// What a route needs before its rows.
pub(crate) struct Preparation {
    /// Each with the columns whose types may have grown.
    pub tables: Vec<(Arc<Schema>, Vec<usize>)>,
    pub entries: Entries,
    pub stale: bool,
}

/// One segment, as the sequencer has dealt it.
pub(crate) struct Dealt {
    /// Each with the checkpoint that covers it.
    pub deliveries: Vec<(Route, Checkpoint, Delivery)>,
    /// Entries that belong to no route. They go to the first lane.
    pub notes: Entries,
    /// So do the letters for the messages that could not be read.
    pub unread: Vec<Letter>,
    pub ticket: Option<Arc<Ticket>>,
    pub may_commit: bool,
}

/// How many jobs each lane had been sent at some moment.
pub(crate) struct Sent(Vec<u64>);

impl Lanes {
    pub(crate) fn new(pipeline: &Pipeline, fence: Fence, desk: Desk, one_lane: bool) -> Self {
        // A round takes several times its bytes while it is encoded, and a queue is full for as long
        // as the target is behind.
        let most_bytes = pipeline.limits.memory / 10;
        // The queue has room for the round being written, the next, and more to show that it is behind.
        let round_bytes = pipeline.loader.max_write_bytes().min(most_bytes * 2 / 5);
        Self {
            loader: pipeline.loader.clone(),
            fence,
            tenure: pipeline.controls.tenure.clone(),
            desk,
            most: if one_lane || pipeline.order == Order::Transaction {
                1
            } else {
                pipeline.loader.max_writers()
            },
            progress: pipeline.progress.clone(),
            budget: Budget::new(most_bytes.min(round_bytes * 6)),
            round_bytes,
            queues: Vec::new(),
            tasks: JoinSet::new(),
            by_group: HashMap::default(),
            by_target: HashMap::default(),
            may_commit: true,
            plugin: None,
            failed: false,
        }
    }

    /// Has later rows go to the logic's loader plugin, if that is another. Such a loader has one lane.
    pub(crate) async fn switch(&mut self, logic: &Logic) -> Result<()> {
        match &logic.loader {
            Some((identity, plugin)) if self.plugin.as_ref() != Some(identity) => {
                self.plugin = Some(identity.clone());
                self.send(0, Job { plugin: Some(plugin.clone()), ..Job::default() }).await
            }
            _ => Ok(()),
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
        let tallies = [(route.clone(), Tally { stale, ..Tally::default() })].into();
        let job = Job { prepare: tables, checkpoints: entries, tallies, ..Job::default() };
        self.send(lane, job).await
    }

    /// Stores the last checkpoint of a route, after all else of it.
    pub(crate) async fn retire(&mut self, entry: stored::Entry) -> Result<()> {
        let lane = self.by_target.get(&entry.0.target).copied().unwrap_or(0);
        self.send(lane, Job { checkpoints: [entry].into(), ..Job::default() }).await
    }

    /// Sends each lane its share of one segment, as one job.
    pub(crate) async fn deliver(&mut self, dealt: Dealt) -> Result<()> {
        let Dealt { deliveries, notes, unread, ticket, may_commit } = dealt;
        let mut shares = BTreeMap::<usize, (Job, Vec<Delivery>)>::new();
        if !notes.is_empty() || !unread.is_empty() {
            let bytes = unread.iter().map(Letter::bytes).sum();
            shares.entry(0).or_default().0 =
                Job { checkpoints: notes, unread, bytes, ..Job::default() };
        }
        self.may_commit = may_commit;
        for (lane, _) in self.queues.iter().enumerate().filter(|(_, it)| it.waits && may_commit) {
            shares.entry(lane).or_default();
        }
        for (route, checkpoint, mut delivery) in deliveries {
            let lane = self.lane_for(&route.target, &delivery.placement);
            let (job, deliveries) = shares.entry(lane).or_default();
            job.checkpoints.extend([stored::checkpoint(&route, &checkpoint)?]);
            job.tallies.insert(route, Tally { stale: checkpoint.stale, ..delivery.tally });
            job.bytes += delivery.bytes();
            job.passages.append(&mut delivery.passages);
            job.replay = delivery.replay.take();
            deliveries.push(delivery);
        }
        for (lane, (job, deliveries)) in shares {
            let job = Job { writes: Delivery::merge(deliveries), ticket: ticket.clone(), ..job };
            self.send(lane, job).await?;
        }
        Ok(())
    }

    /// Stores entries that belong to no route.
    pub(crate) async fn note(&mut self, checkpoints: Entries) -> Result<()> {
        self.send(0, Job { checkpoints, ..Job::default() }).await
    }

    pub(crate) fn sent(&self) -> Sent {
        Sent(self.queues.iter().map(|queue| queue.sent).collect())
    }

    pub(crate) fn have_committed(&self, Sent(counts): &Sent) -> bool {
        let has =
            |(queue, count): (&Queue, &u64)| queue.committed.load(Ordering::Acquire) >= *count;
        self.queues.iter().zip(counts).all(has)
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

    /// Lets every lane finish, then stores `last`. Returns false if that was abandoned, as it is after a
    /// failure, or where the lanes may not commit.
    pub(crate) async fn drain(mut self, last: Entries) -> Result<bool> {
        if self.failed {
            return Ok(false);
        }
        self.queues.truncate(1);
        while self.tasks.len() > 1 {
            self.tasks.join_next().await.unwrap_or(Ok(Ok(())))??;
        }
        if !last.is_empty() {
            self.note(last).await?;
        }
        self.queues.clear();
        self.tasks.join_next().await.unwrap_or(Ok(Ok(())))?.map(|()| self.may_commit)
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
        job.may_commit = self.may_commit;
        job.share = Some(self.budget.take(job.bytes).await);
        let queue = &mut self.queues[lane];
        (queue.sent, queue.waits) = (queue.sent + 1, !job.may_commit);
        match queue.jobs.send(job) {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    fn spawn(&mut self) {
        let (sender, jobs) = mpsc::unbounded_channel();
        let committed = Arc::<AtomicU64>::default();
        self.queues.push(Queue {
            jobs: sender,
            sent: 0,
            waits: false,
            committed: committed.clone(),
        });
        let lane = Lane {
            jobs,
            committed,
            round_bytes: self.round_bytes,
            progress: self.progress.clone(),
            desk: self.desk.clone(),
            tenure: self.tenure.clone(),
        };
        let (loader, fence) = (self.loader.clone(), self.fence.clone());
        let work = async move { lane.run(loader.writer(&fence).await?).await };
        self.tasks.spawn(work.in_current_span());
    }
}

//! Reads topics from the offsets that the target holds.
//!
//! The consumer group only says which partitions are whose, and shows the lag. Each session has a
//! consumer of its own, outside the group, so nothing fetched ahead outlives the session.

mod fetch;
mod group;
mod seek;

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use fetch::Fetcher;
use group::Group;
use tokio_util::sync::CancellationToken;
use tracing::info;
use weir_manifest::{KafkaSourcePlan, is_in_topics};
use weir_model::{
    Assignment, Bookmark, Error, Opened, Outlet, Position, Reader, Rest, Result, Shares, Source,
};

use crate::{
    blocking,
    client::{self, lock},
    partition::{self, Offsets, Partition, Stored},
    probe::Probe,
};

/// Also says how often weir looks for new topics and partitions.
const REFRESH: (&str, &str) = ("topic.metadata.refresh.interval.ms", "5000");

pub struct KafkaSource {
    topics: Arc<Topics>,
    group: OnceLock<Result<Group>>,
    /// What the next `open` is confined to.
    share: Mutex<Option<Share>>,
}

struct Topics {
    plan: KafkaSourcePlan,
    probe: Probe,
}

struct Share {
    own: Vec<Partition>,
    /// Those that there were when it was asked for.
    all: Vec<Partition>,
    revoked: CancellationToken,
}

impl KafkaSource {
    pub fn new(plan: KafkaSourcePlan) -> Self {
        let topics = Arc::new(Topics { probe: Probe::new(plan.cluster.clone()), plan });
        Self { topics, group: OnceLock::new(), share: Mutex::default() }
    }

    fn group(&self) -> Result<&Group> {
        self.group.get_or_init(|| Group::new(&self.topics.plan)).as_ref().map_err(Error::clone)
    }
}

impl Topics {
    async fn partitions(self: &Arc<Self>) -> Result<Vec<Partition>> {
        let this = self.clone();
        blocking(move || this.probe.partitions(&this.plan.topics)).await
    }

    /// Returns once the partitions are no longer these.
    async fn change(self: &Arc<Self>, known: &[Partition]) -> Result<()> {
        let millis = self.plan.cluster.property(REFRESH.0).unwrap_or(REFRESH.1).parse();
        loop {
            tokio::time::sleep(millis.clone().map_or(Duration::MAX, Duration::from_millis)).await;
            if self.partitions().await? != known {
                return Ok(());
            }
        }
    }

    /// The entries of `topics` that have none of these partitions, each with the error that says so.
    fn unmatched(&self, partitions: &[Partition]) -> impl Iterator<Item = (&str, Error)> {
        let unmatched = self
            .plan
            .topics
            .0
            .iter()
            .filter(|pattern| !partitions.iter().any(|it| pattern.matches(&it.topic)));
        unmatched.map(|it| {
            let error = Error::misconfigured(format!("no topic matches `{it}`"));
            (it.as_str(), error.help("check `topics`, and that this user may describe them"))
        })
    }
}

#[async_trait]
impl Source for KafkaSource {
    async fn share(&self) -> Result<Option<Shares>> {
        let all = self.topics.partitions().await?;
        let lease = self.group()?.join(&all).await?;
        // The group's leader may have seen a partition sooner, or a deleted one for longer.
        let all = if lease.partitions.iter().all(|it| all.contains(it)) {
            all
        } else {
            self.topics.partitions().await?
        };
        let own = Vec::from_iter(lease.partitions.into_iter().filter(|it| all.contains(it)));
        if own.len() < all.len() {
            info!(
                "reading {} of {} partitions, as a member of group `{}`",
                own.len(),
                all.len(),
                self.topics.plan.group
            );
        }
        let partitions = own.iter().map(Partition::to_string).collect();
        let others = all
            .iter()
            .filter(|it| own.binary_search(it).is_err())
            .map(Partition::to_string)
            .collect();
        *lock(&self.share) = Some(Share { own, all, revoked: lease.revoked });
        Ok(Some(Shares { partitions, others, hold: lease.hold }))
    }

    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let (stored, topics) = (resume.map(Stored::read).transpose()?, self.topics.clone());
        let share = lock(&self.share).take();
        let share = match share {
            Some(share) => share,
            None => topics.partitions().await.map(|all| Share {
                own: all.clone(),
                all,
                revoked: CancellationToken::new(),
            })?,
        };
        blocking(move || {
            let mut warnings = Vec::from_iter(topics.unmatched(&share.all).map(|(_, error)| error));
            let mut stored = stored.map_or_else(|| topics.first_run(&share.all), Ok)?;
            let offsets = topics.start(&share.own, &stored, &mut warnings)?;
            stored.offsets.extend(offsets.clone());
            let reader = Box::new(KafkaReader { topics, share, start: stored.bookmark(), offsets });
            Ok(Opened { in_step: true, warnings, ..Opened::new(stored.bookmark(), reader) })
        })
        .await
    }

    fn acknowledge(&self, position: &Position) {
        self.group().iter().for_each(|group| group.mirror(partition::offsets(position)));
    }

    fn spell(&self, bookmark: &Bookmark) -> Result<String> {
        Stored::read(bookmark).map(|it| partition::spell(&it.offsets))
    }

    async fn seek(&self, from: &Bookmark, position: Option<&str>) -> Result<Bookmark> {
        let (mut stored, topics) = (Stored::read(from)?, self.topics.clone());
        let position = position.unwrap_or("latest").to_owned();
        stored.offsets.extend(blocking(move || topics.find(&position)).await?);
        Ok(stored.bookmark())
    }
}

struct KafkaReader {
    topics: Arc<Topics>,
    share: Share,
    start: Bookmark,
    offsets: Offsets,
}

#[async_trait]
impl Reader for KafkaReader {
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest> {
        let Self { topics, share: Share { own, all, revoked }, start, offsets } = *self;
        let is_needed = |(pattern, _): &(&str, _)| {
            assignment.once && (all.is_empty() || pattern.chars().all(is_in_topics))
        };
        if let Some((_, error)) = topics.unmatched(&all).find(is_needed) {
            return Err(error);
        }
        let halt = revoked.child_token();
        let runtime = tokio::runtime::Handle::current();
        let watched = topics.clone();
        let (_halt_when_dropped, known) = (halt.clone().drop_guard(), all.clone());
        let fetching = blocking(move || {
            let ends = assignment.once.then(|| topics.probe.ends(&own)).transpose()?;
            let consumer = topics.probe.reader(&topics.plan.group)?;
            let send =
                |segment| _ = runtime.block_on(halt.run_until_cancelled(outlet.send(segment)));
            let fetcher = Fetcher::new(&consumer, start, &offsets, &all);
            let rest = fetcher.and_then(|it| it.run(ends, assignment.segment_rows, &halt, send));
            client::dismiss(consumer);
            rest
        });
        tokio::select! {
            rest = fetching => rest,
            changed = watched.change(&known), if !assignment.once => changed.map(|()| Rest::AfterReopening),
        }
    }
}

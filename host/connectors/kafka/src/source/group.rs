//! A pipeline's place in its consumer group, kept by a thread of its own.
//!
//! **A rebalance drains, and then fences.** When the partitions are wanted back, the lease is revoked,
//! which ends the session once its rows are committed. Only then does this member rejoin. If that takes
//! too long, or the process has stalled, the next holder's claim on the target fences it off. So the
//! group is a courtesy, and nothing is lost or doubled if it is wrong.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, mpsc},
    thread::Thread,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::KafkaError,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use weir_manifest::KafkaSourcePlan;
use weir_model::{Error, Result};

use crate::{
    client::{self, Witness, lock},
    partition::{self, Offsets, Partition},
};

const TICK: Duration = Duration::from_millis(50);
const DRAIN_TIME: Duration = Duration::from_secs(30);
const JOIN_TIME: Duration = Duration::from_secs(60);
const LEAVE_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(super) struct Lease {
    pub partitions: Vec<Partition>,
    pub revoked: CancellationToken,
    pub hold: Arc<()>,
}

pub(super) struct Group {
    member: Arc<Member>,
    thread: Thread,
    closed: CancellationToken,
    /// Disconnects when the thread has ended.
    ended: Mutex<mpsc::Receiver<()>>,
}

struct Member {
    name: String,
    witness: Witness,
    topics: Mutex<BTreeSet<String>>,
    lease: watch::Sender<Option<Lease>>,
    mirror: Mutex<Mirror>,
}

#[derive(Default)]
struct Mirror {
    wanted: Offsets,
    committed: Offsets,
    has_warned: bool,
}

struct Callbacks(Arc<Member>);

impl Group {
    pub(super) fn new(KafkaSourcePlan { cluster, group, .. }: &KafkaSourcePlan) -> Result<Self> {
        let member = Arc::new(Member {
            name: group.clone(),
            witness: Witness::new(cluster),
            topics: Mutex::default(),
            lease: watch::Sender::default(),
            mirror: Mutex::default(),
        });
        let settings = [
            ("group.id", &**group),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "roundrobin"),
            ("enable.auto.commit", "false"),
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
            super::REFRESH,
        ];
        let consumer = client::create(cluster, &settings, Callbacks(member.clone()))?;
        let closed = CancellationToken::new();
        let (running, ended) = mpsc::channel();
        let span = tracing::Span::current();
        let until = closed.clone();
        let attending = std::thread::spawn(move || {
            span.in_scope(|| attend(consumer, &until));
            drop(running);
        });
        Ok(Self { member, thread: attending.thread().clone(), closed, ended: Mutex::new(ended) })
    }

    /// Waits for a share of the topics that these are the partitions of.
    pub(super) async fn join(&self, partitions: &[Partition]) -> Result<Lease> {
        let (Member { name, witness, topics, lease, .. }, began) = (&*self.member, Instant::now());
        *lock(topics) = partitions.iter().map(|it| it.topic.clone()).collect();
        while began.elapsed() < JOIN_TIME {
            if let Some(lease) =
                lease.borrow().clone().or(partitions.is_empty().then(Lease::default))
            {
                return Ok(lease);
            }
            witness.check()?;
            tokio::time::sleep(TICK).await;
        }
        Err(Error::transient(format!("group `{name}` has yet to share out its partitions")))
    }

    /// Has the group show these offsets, soon.
    pub(super) fn mirror(&self, offsets: Offsets) {
        lock(&self.member.mirror).wanted = offsets;
    }
}

impl Drop for Group {
    /// The others would wait out the session of a member that just vanished.
    fn drop(&mut self) {
        self.closed.cancel();
        self.thread.unpark();
        _ = lock(&self.ended).recv_timeout(LEAVE_TIME);
    }
}

fn attend(consumer: BaseConsumer<Callbacks>, closed: &CancellationToken) {
    let (member, mut subscribed) = (consumer.context().0.clone(), BTreeSet::new());
    loop {
        let (is_last, topics) = (closed.is_cancelled(), lock(&member.topics).clone());
        let lease = member.lease.borrow().as_ref().map(|it| it.partitions.clone());
        if lease.is_some() || topics.is_empty() {
            member.commit(&consumer, lease.as_deref());
        }
        if is_last && subscribed.is_empty() {
            return client::dismiss(consumer);
        } else if is_last {
            return;
        }
        if topics != subscribed {
            match consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str))) {
                Err(error) if !topics.is_empty() => member.witness.error(error, "cannot subscribe"),
                _ => subscribed = topics,
            }
        }
        // Errors go to the witness, and messages there are none.
        while consumer.poll(Duration::from_millis(1)).is_some() {}
        std::thread::park_timeout(TICK);
    }
}

impl Member {
    /// Outside the group, every partition is its own.
    fn commit(&self, consumer: &BaseConsumer<Callbacks>, own: Option<&[Partition]>) {
        let offsets: Offsets = {
            let Mirror { wanted, committed, .. } = &mut *lock(&self.mirror);
            let is_due = |(partition, next): &(Partition, i64)| {
                committed.get(partition) != Some(next)
                    && own.is_none_or(|own| own.binary_search(partition).is_ok())
            };
            std::mem::take(wanted).into_iter().filter(is_due).collect()
        };
        if offsets.is_empty() {
            return;
        }
        match consumer.commit(&partition::at(&offsets), CommitMode::Sync) {
            Ok(()) => lock(&self.mirror).committed.extend(offsets),
            Err(error)
                if own.is_some() || std::mem::replace(&mut lock(&self.mirror).has_warned, true) =>
            {
                debug!("{error}")
            }
            Err(error) => {
                warn!("group `{}` does not show how far the target has got: {error}", self.name)
            }
        }
    }
}

impl ClientContext for Callbacks {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.0.witness.log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.witness.error(error, reason);
    }
}

impl ConsumerContext for Callbacks {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        let Some(Lease { partitions, revoked, hold }) = self.0.lease.send_replace(None) else {
            return;
        };
        revoked.cancel();
        let began = Instant::now();
        while Arc::strong_count(&hold) > 1 && began.elapsed() < DRAIN_TIME {
            std::thread::sleep(TICK / 10);
        }
        self.0.commit(consumer, Some(&partitions));
        *lock(&self.0.mirror) = Mirror::default();
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance {
            drop(consumer.pause(list));
            let mut partitions = Vec::from_iter(list.elements().iter().map(Partition::of));
            partitions.sort();
            self.0.lease.send_replace(Some(Lease { partitions, ..Lease::default() }));
        }
    }
}

//! One writer's loop. It commits whatever is waiting: one change when the source is quiet, and
//! thousands of source transactions when the target is behind.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::mpsc;
use weir_model::{Checkpoint, Error, Result, Route, Schema, Write, Writer};

use crate::{Progress, Tally, budget::Share};

#[derive(Default)]
pub(super) struct Job {
    /// Tables to create or widen first.
    pub prepare: Vec<Arc<Schema>>,
    pub writes: Vec<Write>,
    pub checkpoints: BTreeMap<Route, String>,
    pub tallies: Vec<(Route, Tally)>,
    /// False where a commit would show part of a source transaction that must show whole.
    pub may_commit: bool,
    pub bytes: usize,
    pub share: Option<Share>,
}

impl Job {
    pub(super) fn add_checkpoint(&mut self, route: Route, checkpoint: &Checkpoint) -> Result<()> {
        self.checkpoints.insert(route, serde_json::to_string(checkpoint).map_err(Error::fatal)?);
        Ok(())
    }
}

pub(super) struct Lane {
    pub jobs: mpsc::UnboundedReceiver<Job>,
    pub committed: Arc<AtomicU64>,
    pub round_bytes: usize,
    pub progress: Arc<Progress>,
}

/// What the writer has been given since its last commit.
#[derive(Default)]
struct Uncommitted {
    jobs: u64,
    checkpoints: BTreeMap<Route, String>,
    tallies: BTreeMap<Route, Tally>,
}

impl Lane {
    /// Ends when the queue is closed, abandoning a source transaction that never ended.
    pub(super) async fn run(mut self, mut writer: Box<dyn Writer>) -> Result<()> {
        let (mut uncommitted, mut next) = (Uncommitted::default(), None);
        while let Some(round) = self.gather(&mut next, uncommitted.jobs > 0).await {
            let may_commit = round.last().is_some_and(|job| job.may_commit);
            let (mut writes, mut shares) = (Vec::new(), Vec::new());
            for job in round {
                for table in &job.prepare {
                    writer.prepare(table).await?;
                }
                writes.extend(job.writes);
                shares.push(job.share);
                uncommitted.jobs += 1;
                uncommitted.checkpoints.extend(job.checkpoints);
                for (route, tally) in job.tallies {
                    *uncommitted.tallies.entry(route).or_default() += tally;
                }
            }
            writer.write(&writes).await?;
            drop((writes, shares));
            if may_commit {
                let Uncommitted { jobs, checkpoints, tallies } = std::mem::take(&mut uncommitted);
                writer.commit(&checkpoints).await?;
                self.progress.committed(tallies);
                self.committed.fetch_add(jobs, Ordering::Release);
            }
        }
        Ok(())
    }

    /// Waits for a job, and takes those that are ready behind it. A job that must wait for a
    /// commit is left in `next`.
    async fn gather(&mut self, next: &mut Option<Job>, overdue: bool) -> Option<Vec<Job>> {
        let first = match next.take() {
            Some(job) => job,
            None => self.jobs.recv().await?,
        };
        let (mut bytes, mut written) = (first.bytes, !first.writes.is_empty());
        let mut round = vec![first];
        while bytes < self.round_bytes && !(overdue && round.last()?.may_commit) {
            let Ok(job) = self.jobs.try_recv() else { break };
            if !job.prepare.is_empty() && written || !job.may_commit && round.last()?.may_commit {
                *next = Some(job);
                break;
            }
            bytes += job.bytes;
            written |= !job.writes.is_empty();
            round.push(job);
        }
        Some(round)
    }
}

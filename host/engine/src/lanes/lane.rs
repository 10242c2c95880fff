//! One writer's loop. It commits whatever is waiting: one change when the source is quiet, and
//! thousands of source transactions when the target is behind.
//!
//! It writes a round of jobs at a time, whose size the memory limit decides. A commit waits for the
//! target's disk, so a lane that is behind puts several rounds in one. It does that only while the
//! next job is in hand, and so never waits for input by choice inside a transaction.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{sync::mpsc, time::Instant};
use weir_model::{Entries, ErrorKind, LoaderPlugin, Result, Route, Schema, Tenure, Write, Writer};

use super::{delivery::Placed, sift::Sieve};
use crate::{
    Letter, Progress, Tally,
    budget::Share,
    letters::{Desk, Passage, Replay},
    progress::Ticket,
};

/// Each round takes a savepoint or two, and PostgreSQL slows down past 64 in a transaction.
const MOST_ROUNDS_IN_A_COMMIT: u32 = 16;
const LONGEST_POSTPONEMENT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Job {
    /// Tables to create or widen first.
    pub prepare: Vec<(Arc<Schema>, Vec<usize>)>,
    /// The loader plugin to switch to first.
    pub plugin: Option<Arc<dyn LoaderPlugin>>,
    pub writes: Vec<Placed>,
    /// What the writes were made from.
    pub passages: Vec<Passage>,
    pub replay: Option<Replay>,
    pub unread: Vec<Letter>,
    pub checkpoints: Entries,
    pub tallies: BTreeMap<Route, Tally>,
    /// False where a commit would show part of something that must show whole.
    pub may_commit: bool,
    pub bytes: usize,
    pub share: Option<Share>,
    pub ticket: Option<Arc<Ticket>>,
}

impl Job {
    fn goes_first(&self) -> bool {
        !self.prepare.is_empty() || self.plugin.is_some()
    }

    /// What must come before any of its round's rows.
    async fn set_up(&mut self, writer: &mut dyn Writer) -> Result<()> {
        if let Some(plugin) = self.plugin.take() {
            writer.switch(plugin.open()).await?;
        }
        for (table, grown) in &self.prepare {
            if !grown.is_empty() {
                writer.widen(table, grown).await?;
            }
            writer.prepare(table).await?;
        }
        Ok(())
    }
}

pub(super) struct Lane {
    pub jobs: mpsc::UnboundedReceiver<Job>,
    pub committed: Arc<AtomicU64>,
    pub round_bytes: usize,
    pub progress: Arc<Progress>,
    pub desk: Desk,
    pub tenure: Tenure,
}

/// What the writer has been given since its last commit.
#[derive(Default)]
struct Uncommitted {
    jobs: u64,
    tickets: Vec<Arc<Ticket>>,
    checkpoints: Entries,
    tallies: BTreeMap<Route, Tally>,
    /// When it could first have been committed, and how many rounds have put that off.
    postponed: Option<(Instant, u32)>,
}

impl Uncommitted {
    /// Part of it had to wait for the rest, so it is committed as soon as it may be.
    fn is_overdue(&self) -> bool {
        self.jobs > 0 && self.postponed.is_none()
    }

    /// Returns whether the commit may wait for one more round.
    fn postpone(&mut self) -> bool {
        if self.is_overdue() {
            return false;
        }
        let (since, rounds) = self.postponed.get_or_insert_with(|| (Instant::now(), 0));
        *rounds += 1;
        *rounds < MOST_ROUNDS_IN_A_COMMIT && since.elapsed() < LONGEST_POSTPONEMENT
    }
}

impl Lane {
    /// Ends when the queue is closed, abandoning a source transaction that never ended.
    pub(super) async fn run(mut self, mut writer: Box<dyn Writer>) -> Result<()> {
        self.desk.prepare(&mut *writer).await?;
        let (mut uncommitted, mut next) = (Uncommitted::default(), None);
        while let Some(mut round) = self.gather(&mut next, &uncommitted).await {
            self.tenure.require()?;
            for job in &mut round {
                job.set_up(&mut *writer).await?;
                uncommitted.checkpoints.append(&mut job.checkpoints);
                uncommitted.tickets.extend(job.ticket.take());
            }
            let may_commit = round.last().is_some_and(|job| job.may_commit);
            let commits =
                may_commit && !(self.is_behind(&round, &mut next) && uncommitted.postpone());
            let stands_alone = commits && uncommitted.jobs == 0;
            let has_letters =
                |job: &Job| !job.unread.is_empty() || self.desk.concerns(&job.passages);
            let is_committed = stands_alone
                && !round.iter().any(has_letters)
                && commit_unless_rejected(&mut *writer, &round, &uncommitted.checkpoints).await?;
            if !is_committed {
                Sieve { writer: &mut *writer, desk: &mut self.desk }.load(&mut round).await?;
                if commits {
                    writer.commit(&uncommitted.checkpoints).await?;
                }
            }
            uncommitted.jobs += round.len() as u64;
            for (route, tally) in round.into_iter().flat_map(|job| job.tallies) {
                *uncommitted.tallies.entry(route).or_default() += tally;
            }
            if commits {
                let Uncommitted { jobs, tallies, .. } = std::mem::take(&mut uncommitted);
                self.progress.committed(tallies);
                self.committed.fetch_add(jobs, Ordering::Release);
            }
        }
        Ok(())
    }

    /// Waits for a job, and takes those that are ready behind it. A job that must wait for a
    /// commit is left in `next`.
    async fn gather(
        &mut self,
        next: &mut Option<Job>,
        uncommitted: &Uncommitted,
    ) -> Option<Vec<Job>> {
        let first = match next.take() {
            Some(job) => job,
            None => self.jobs.recv().await?,
        };
        let (mut bytes, overdue) = (first.bytes, uncommitted.is_overdue());
        let mut written = !first.writes.is_empty() || uncommitted.postponed.is_some();
        let mut round = vec![first];
        while bytes < self.round_bytes && !(overdue && round.last()?.may_commit) {
            let Ok(job) = self.jobs.try_recv() else { break };
            if job.goes_first() && written || !job.may_commit && round.last()?.may_commit {
                *next = Some(job);
                break;
            }
            bytes += job.bytes;
            written |= !job.writes.is_empty();
            round.push(job);
        }
        Some(round)
    }

    /// Whether the round is full, and `next` now has a job that can share its transaction.
    fn is_behind(&mut self, round: &[Job], next: &mut Option<Job>) -> bool {
        if round.iter().map(|job| job.bytes).sum::<usize>() < self.round_bytes {
            return false;
        }
        *next = next.take().or_else(|| self.jobs.try_recv().ok());
        next.as_ref().is_some_and(|job| job.may_commit && !job.goes_first())
    }
}

pub(super) fn writes(round: &[Job]) -> Vec<Write> {
    round.iter().flat_map(|job| &job.writes).map(|it| it.write.clone()).collect()
}

/// The usual way, which spends no round trip on being able to undo a part.
async fn commit_unless_rejected(
    writer: &mut dyn Writer,
    round: &[Job],
    checkpoints: &Entries,
) -> Result<bool> {
    let committed = async {
        writer.write(&writes(round)).await?;
        writer.commit(checkpoints).await
    };
    match committed.await {
        Err(error) if error.kind == ErrorKind::Rejected => writer.abandon().await.map(|()| false),
        committed => committed.map(|()| true),
    }
}

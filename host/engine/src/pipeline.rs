//! The one retry loop.
//!
//! After any transient error, from any part, everything starts again from the target's
//! checkpoints. That is also what happens after a crash, so there is one way to recover, and no
//! connector has to work out whether a commit that it never heard back from took effect.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::warn;
use weir_manifest::{Limits, OnError, Order};
use weir_model::{Claim, Condition, Error, ErrorKind, Loader, Result, Source};

use crate::{
    Controls, Logic, Phase, Progress, Proposal, Request, Stop, Tally, logic::Reloader,
    sequencer::Ended, session, startup::Run, stored,
};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// How long a run that is meant to end goes on trying without getting anywhere.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long an outage lasts before it is an alert.
const TOLERANCE: Duration = Duration::from_secs(5);
const RECOVERY_POLL: Duration = Duration::from_millis(250);

pub struct Pipeline {
    pub name: String,
    pub source: Arc<dyn Source>,
    pub loader: Arc<dyn Loader>,
    pub order: Order,
    pub on_error: OnError,
    pub limits: Limits,
    pub until: Until,
    pub progress: Arc<Progress>,
    pub controls: Arc<Controls>,
    /// Asks the pipeline to load what it has read, and return.
    pub stop: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Stopped,
    /// The source's present end.
    End,
    /// Likewise, but not even that far if the waiting request needs nothing from the log.
    Served,
}

impl Pipeline {
    /// Runs `logic`, and then each proposal that proves sound, until the end or a lasting error.
    pub async fn run(
        &self,
        logic: Arc<Logic>,
        proposals: watch::Receiver<Option<Proposal>>,
    ) -> Result<()> {
        let ended = tokio::select! {
            ended = self.retry(logic, proposals) => ended,
            never = self.progress.judge_lag() => match never {},
        };
        self.loader.leave().await;
        ended
    }

    async fn retry(
        &self,
        logic: Arc<Logic>,
        proposals: watch::Receiver<Option<Proposal>>,
    ) -> Result<()> {
        self.controls.throttle.set(self.limits.rates);
        self.source.attend(&self.progress.conditions).await?;
        self.loader.attend(&self.progress.conditions)?;
        let reloader = Reloader::new(logic, proposals, self.progress.clone());
        let mut run =
            Run { claim: claim(&self.name), fence: None, reloader, warned: BTreeSet::new() };
        let (mut outage, once) = (None::<Outage>, self.until != Until::Stopped);
        loop {
            let (began, before) = (Instant::now(), self.progress.tallies());
            let ended = tokio::select! {
                ended = session::run(self, &mut run) => ended,
                never = self.note_recovery() => match never {},
            };
            let error = match ended {
                Ok(Ended::ToGoOn) if !self.stop.is_cancelled() => continue,
                Ok(_) if once && !self.stop.is_cancelled() => {
                    return self.loader.settle().await.and(self.source.settle().await);
                }
                Ok(_) => return Ok(()),
                Err(error) if error.kind == ErrorKind::Transient => error,
                Err(error) => return Err(self.record(error, &run).await),
            };
            self.progress.enter(Phase::Retrying(error.clone()));
            let idle_but_well = !once && began.elapsed() > PATIENCE;
            if idle_but_well || self.progress.tallies() != before {
                outage = None;
            }
            let outage = outage.get_or_insert_with(Outage::new);
            if outage.began.elapsed() > TOLERANCE {
                self.progress.conditions.raise(Condition::Retrying, &error.message);
            }
            let delay = outage.delay(once, &error)?;
            warn!("{}; trying again in {:.1} s", error.message, delay.as_secs_f64());
            let pause = Request::take_during(self, tokio::time::sleep(delay));
            if self.stop.run_until_cancelled(pause).await.is_none() {
                return if once { Err(error) } else { Ok(()) };
            }
        }
    }

    /// A session has recovered once it has started, and then has loaded a row or has lasted.
    async fn note_recovery(&self) -> std::convert::Infallible {
        let rows = || self.progress.tallies().values().map(Tally::total).sum::<u64>();
        let (before, Progress { conditions, lag, .. }) = (rows(), &*self.progress);
        let is_in_doubt = matches!(self.progress.phase(), Phase::Retrying(_) | Phase::Failed(_))
            || [Condition::Stopped, Condition::Retrying].iter().any(|it| conditions.holds(*it));
        while !matches!(self.progress.phase(), Phase::Running) {
            tokio::time::sleep(RECOVERY_POLL).await;
        }
        let began = Instant::now();
        while is_in_doubt && rows() == before && began.elapsed() < PATIENCE {
            tokio::time::sleep(RECOVERY_POLL).await;
            if began.elapsed() > TOLERANCE {
                lag.resume();
            }
        }
        lag.resume();
        conditions.resolve(Condition::Retrying);
        conditions.resolve(Condition::Stopped);
        std::future::pending().await
    }

    /// Notes what blocks the pipeline for `weir skip`, which the error offers only if that worked.
    async fn record(&self, mut error: Error, run: &Run) -> Error {
        let (Some(blocker), Some(fence)) = (error.blocker.take(), &run.fence) else { return error };
        let stop = Stop { blocker, cause: error.message.clone(), time: stored::now() };
        let recorded = async {
            self.loader.writer(fence).await?.commit(&[stored::stop(Some(&stop))?].into()).await
        };
        Error { blocker: recorded.await.ok().map(|()| stop.blocker), ..error }
    }
}

/// A first claim, by a new owner.
pub(crate) fn claim(pipeline: &str) -> Claim {
    Claim {
        pipeline: pipeline.to_owned(),
        owner: format!("{:032x}", fastrand::u128(..)),
        renewal: false,
        shares: None,
    }
}

/// A run of failures with no progress between them.
struct Outage {
    began: Instant,
    next_delay: Duration,
}

impl Outage {
    fn new() -> Self {
        Self { began: Instant::now(), next_delay: FIRST_DELAY }
    }

    fn delay(&mut self, once: bool, error: &Error) -> Result<Duration> {
        let delay = self.next_delay.mul_f64(1.0 - fastrand::f64() / 3.0);
        self.next_delay = LONGEST_DELAY.min(self.next_delay * 2);
        if !once {
            return Ok(delay);
        }
        let left = PATIENCE.checked_sub(self.began.elapsed()).ok_or_else(|| {
            let error =
                error.clone().within(format_args!("gave up after {} s", PATIENCE.as_secs()));
            error.help("nothing is lost: run the same command again once the cause has passed")
        })?;
        Ok(delay.min(left))
    }
}

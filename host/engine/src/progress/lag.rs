//! How far a target is behind its source.
//!
//! Each segment holds a [`Ticket`] from when it is in order until every lane has committed it. Lag
//! is the age of the oldest change with a ticket, or else what that was at the last commit, if it
//! was just now. A pipeline that is not reading cannot know, so it assumes the worst.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use weir_manifest::Patience;
use weir_model::Condition;

use super::Progress;

/// After this long with no commit and nothing on its way, the target has caught up.
const MEMORY: Duration = Duration::from_secs(2);
const JUDGE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Lag {
    state: Mutex<State>,
    /// Told whenever there may be lag.
    stirred: Notify,
}

struct State {
    issued: u64,
    open: BTreeMap<u64, Reading>,
    last: Option<Reading>,
    /// When the oldest ticket last closed. A later one may close while a lane is stuck.
    moved_at: Option<Instant>,
    interruption: Option<Reading>,
}

impl Default for State {
    fn default() -> Self {
        let interruption = Some(Reading { at: Instant::now(), lag: Duration::ZERO, ages: true });
        Self { issued: 0, open: BTreeMap::new(), last: None, moved_at: None, interruption }
    }
}

/// The lag as of some moment.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    lag: Duration,
    /// A copied row has no commit time, and so does not age.
    ages: bool,
}

impl Reading {
    fn now(self) -> Duration {
        if self.ages { self.lag + self.at.elapsed() } else { self.lag }
    }
}

pub(crate) struct Ticket {
    lag: Arc<Lag>,
    id: u64,
}

impl Lag {
    /// `committed` is when the source committed the segment's first change, in microseconds since 1970.
    pub(crate) fn issue(self: &Arc<Self>, committed: Option<i64>) -> Arc<Ticket> {
        let age = committed.map(|it| chrono::Utc::now().timestamp_micros().saturating_sub(it));
        let lag = Duration::from_micros(age.unwrap_or(0).max(0).unsigned_abs());
        let mut state = self.state();
        state.issued += 1;
        let id = state.issued;
        state.open.insert(id, Reading { at: Instant::now(), lag, ages: age.is_some() });
        self.stirred.notify_one();
        Arc::new(Ticket { lag: self.clone(), id })
    }

    pub(super) fn interrupt(&self) {
        let reading = Reading { at: Instant::now(), lag: self.behind(), ages: true };
        self.state().interruption.get_or_insert(reading);
        self.stirred.notify_one();
    }

    pub(crate) fn resume(&self) {
        self.state().interruption = None;
    }

    pub(super) fn behind(&self) -> Duration {
        let State { open, last, interruption, .. } = &*self.state();
        let recent = last.filter(|it| it.at.elapsed() < MEMORY).map(|it| it.lag);
        let waiting = open.values().next().into_iter().chain(interruption).map(|it| it.now());
        waiting.chain(recent).max().unwrap_or_default()
    }

    /// For how long there has been work, and no commit. `None` if there is no work.
    fn standstill(&self) -> Option<Duration> {
        let State { open, moved_at, interruption, .. } = &*self.state();
        let since = |it: &Reading| moved_at.map_or(it.at, |moved| moved.max(it.at));
        interruption.map(|it| it.at).or(open.values().next().map(since)).map(|it| it.elapsed())
    }

    /// Whether it is reading, and has committed or found nothing to do. Until then, a low figure
    /// does not show that an earlier run's trouble is over.
    fn is_proven(&self) -> bool {
        let State { open, moved_at, interruption, .. } = &*self.state();
        interruption.is_none() && (moved_at.is_some() || open.is_empty())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.lag.state();
        if state.open.keys().next() == Some(&self.id) {
            state.moved_at = Some(Instant::now());
        }
        let closed = state.open.remove(&self.id);
        state.last = closed.map(|it| Reading { at: Instant::now(), lag: it.now(), ..it });
    }
}

impl Progress {
    /// Raises and resolves `lagging` and `stuck`. Costs nothing while the source is quiet.
    pub(crate) async fn judge_lag(&self) -> Infallible {
        let mut well_at = Instant::now();
        loop {
            sleep(JUDGE_INTERVAL).await;
            let Patience { lag, stuck } = self.running().map(|it| it.patience).unwrap_or_default();
            let (behind, standstill) = (self.lag.behind(), self.lag.standstill());
            let judge = |condition, (now, most): (Duration, Duration), words: &str| {
                // Half, so that a figure which hovers at the limit is told once.
                if now <= most / 2 && self.lag.is_proven() {
                    self.conditions.resolve(condition);
                } else if now > most && !self.conditions.holds(condition) {
                    self.conditions.raise(condition, format!("{words} {} s", now.as_secs()));
                }
            };
            if behind <= lag {
                well_at = Instant::now();
            }
            // Old changes that were loaded at once are remembered for a moment, and are no trouble.
            if behind <= lag || standstill.is_some() || well_at.elapsed() > 2 * MEMORY {
                judge(Condition::Lagging, (behind, lag), "the target is behind its source by");
            }
            judge(
                Condition::Stuck,
                (standstill.unwrap_or_default(), stuck),
                "the position has stood still for",
            );
            if behind.is_zero() && standstill.is_none() {
                self.lag.stirred.notified().await;
                well_at = Instant::now();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `lagging` holds after hour-old changes have been loaded at once, one each second.
    async fn lags_after(changes: u32) -> bool {
        let progress = Progress::default();
        progress.lag.resume();
        let load = async {
            for _ in 0..changes {
                let committed = chrono::Utc::now() - chrono::Duration::hours(1);
                drop(progress.lag.issue(Some(committed.timestamp_micros())));
                sleep(JUDGE_INTERVAL).await;
            }
            sleep(JUDGE_INTERVAL / 2).await;
        };
        tokio::select! { () = load => {}, never = progress.judge_lag() => match never {} }
        progress.conditions.holds(Condition::Lagging)
    }

    #[tokio::test(start_paused = true)]
    async fn old_changes_that_load_at_once_are_lag_only_if_they_keep_coming() {
        assert!(!lags_after(1).await);
        assert!(lags_after(10).await);
    }
}

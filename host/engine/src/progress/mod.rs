//! What one loader of a pipeline has done, for whoever watches it.
//!
//! `lag` says how far behind it is, an `overview` has every loader's progress, and `alerts` tells
//! people what is wrong.

mod alerts;
mod lag;
mod overview;

use std::{
    collections::BTreeMap,
    ops::AddAssign,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use alerts::{Audience, deliver};
use lag::Lag;
pub(crate) use lag::Ticket;
pub use overview::Overview;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use weir_manifest::{PluginPlan, Role};
use weir_model::{Change, Condition, Conditions, Count, Error, Route, TableName};

use crate::{Logic, tap::Offers};

/// What one route has committed in this run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub copied: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// Source rows and changes that gave this route nothing.
    pub filtered: u64,
    /// Those that became dead letters.
    pub rejected: u64,
    /// Older rows came from other filters or rules.
    pub stale: bool,
}

impl Tally {
    pub fn total(&self) -> u64 {
        self.copied + self.inserted + self.updated + self.deleted + self.filtered + self.rejected
    }

    pub(crate) fn of(&mut self, change: &Change) -> &mut u64 {
        match (change.old, change.new) {
            (None, _) => &mut self.inserted,
            (_, None) => &mut self.deleted,
            _ => &mut self.updated,
        }
    }

    /// Counts a source change as rejected, in place of what was made from it.
    pub(crate) fn reject(&mut self, outputs: &[Change], copied: bool) {
        self.rejected += 1;
        for change in outputs {
            *if copied { &mut self.copied } else { self.of(change) } -= 1;
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.copied += other.copied;
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
        self.stale = other.stale;
    }
}

/// How far the tables being copied have been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub rows: u64,
    /// The source's guess, corrected as tables finish.
    pub estimated_rows: u64,
    pub tables_left: usize,
}

#[derive(Clone, Default)]
pub enum Phase {
    #[default]
    Starting,
    Running,
    Retrying(Error),
    Failed(Error),
}

#[derive(Default)]
pub struct Progress {
    /// As the manifest has it.
    pub label: Option<String>,
    pub conditions: Conditions,
    /// Of what has been read from the source.
    pub bytes: Count,
    pub(crate) lag: Arc<Lag>,
    /// Told when a session begins with tables to copy.
    copying: Notify,
    pub(crate) offers: Offers,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    position: Option<String>,
    tallies: BTreeMap<Route, Tally>,
    copied: u64,
    /// The rows thought to be left in each unfinished table.
    uncopied: BTreeMap<TableName, u64>,
    /// The logic that it has last accepted.
    running: Option<Arc<Logic>>,
}

impl Progress {
    fn new(label: Option<String>, conditions: &Conditions) -> Self {
        Self { conditions: conditions.of(label.as_deref()), label, ..Self::default() }
    }

    pub fn phase(&self) -> Phase {
        self.state().phase.clone()
    }

    /// Every table has all that comes before this.
    pub fn position(&self) -> Option<String> {
        self.state().position.clone()
    }

    pub fn lag(&self) -> Duration {
        self.lag.behind()
    }

    /// Those of the logic that it has last accepted.
    pub fn plugins(&self) -> Vec<(Role, PluginPlan)> {
        self.running().map(|logic| logic.plugins.clone()).unwrap_or_default()
    }

    fn has_failed(&self) -> bool {
        matches!(self.state().phase, Phase::Failed(_))
    }

    pub async fn snapshot_begins(&self) {
        self.copying.notified().await;
    }

    pub(crate) fn enter(&self, phase: Phase) {
        if let Phase::Retrying(_) | Phase::Failed(_) = phase {
            self.lag.interrupt();
        }
        self.state().phase = phase;
    }

    pub(crate) fn reach(&self, position: String) {
        self.state().position = Some(position);
    }

    pub fn tallies(&self) -> BTreeMap<Route, Tally> {
        self.state().tallies.clone()
    }

    /// `None` while no table is being copied.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let State { copied, uncopied, .. } = &*self.state();
        (!uncopied.is_empty()).then(|| Snapshot {
            rows: *copied,
            estimated_rows: copied + uncopied.values().sum::<u64>(),
            tables_left: uncopied.len(),
        })
    }

    pub(crate) fn running(&self) -> Option<Arc<Logic>> {
        self.state().running.clone()
    }

    pub(crate) fn set_running(&self, logic: Arc<Logic>) {
        self.state().running = Some(logic);
    }

    pub(crate) fn committed(&self, tallies: impl IntoIterator<Item = (Route, Tally)>) {
        let mut state = self.state();
        for (route, tally) in tallies {
            if tally.rejected > 0 {
                let message = "rejected input has been set aside, to be replayed or discarded";
                self.conditions.raise(Condition::DeadLetters, message);
            }
            *state.tallies.entry(route).or_default() += tally;
        }
    }

    pub(crate) fn begin_snapshot(&self, estimates: BTreeMap<TableName, u64>) {
        let mut state = self.state();
        if !estimates.is_empty() {
            self.copying.notify_one();
        }
        (state.copied, state.uncopied) = (0, estimates);
    }

    pub(crate) fn copied(&self, table: &TableName, rows: u64, last: bool) {
        let mut state = self.state();
        state.copied += rows;
        if last {
            state.uncopied.remove(table);
        } else if let Some(left) = state.uncopied.get_mut(table) {
            *left = left.saturating_sub(rows);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

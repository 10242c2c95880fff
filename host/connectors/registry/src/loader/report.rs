//! Tells of the steward's troubles, in the log and as conditions, without repeating itself.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;
use tracing::{info, warn};
use weir_manifest::Registry;
use weir_model::{Condition, Conditions, Error};

use super::wanted::Wanted;
use crate::instance::Service;

/// How long writes fail before that is an alert, and the least time between two lines about it.
const TOLERANCE: Duration = Duration::from_secs(5);

pub(super) struct Report {
    conditions: Conditions,
    registry: String,
    /// Since when each folder has been failing. `None` stands for the registry as a whole.
    failing: HashMap<Option<Service>, Instant>,
    /// The last error, and since when anything has been failing.
    failure: Option<(Error, Instant)>,
    logged: Option<Instant>,
    refusals: BTreeMap<Service, BTreeSet<String>>,
    /// Until when the guard holds copies that an earlier run left, and how many that left in all.
    pub held_leftovers: Option<(Instant, usize)>,
}

impl Report {
    pub(super) fn new(conditions: Conditions, registry: &Registry) -> Self {
        Self {
            conditions,
            registry: registry.to_string(),
            failing: HashMap::new(),
            failure: None,
            logged: None,
            refusals: BTreeMap::new(),
            held_leftovers: None,
        }
    }

    /// Returns for how long that has been failing.
    pub(super) fn fail(&mut self, folder: Option<&Service>, error: Error) -> Duration {
        let now = Instant::now();
        if self.logged.is_none_or(|time| time + TOLERANCE < now) {
            warn!("{error}; trying again");
            self.logged = Some(now);
        }
        self.failure = Some((error, self.failure.take().map_or(now, |it| it.1)));
        now - *self.failing.entry(folder.cloned()).or_insert(now)
    }

    pub(super) fn succeed(&mut self, folder: Option<&Service>) {
        if !self.failing.is_empty()
            && self.failing.remove(&folder.cloned()).is_some()
            && self.failing.is_empty()
        {
            self.failure = None;
            info!("{} answers again", self.registry);
        }
    }

    pub(super) fn refuse(&mut self, folder: &Service, refusals: BTreeSet<String>) {
        for refusal in refusals.difference(&self.refusals.remove(folder).unwrap_or_default()) {
            warn!("{} cannot take {refusal}", self.registry);
        }
        if !refusals.is_empty() {
            self.refusals.insert(folder.clone(), refusals);
        }
    }

    /// Returns any failure with its beginning, and any other reason for the registry to differ.
    pub(super) fn publish(
        &mut self,
        wanted: &Wanted,
        is_retired: bool,
    ) -> (Option<(Error, Instant)>, Option<Error>) {
        let lasting = self.failure.as_ref().filter(|(_, since)| since.elapsed() > TOLERANCE);
        self.set(Condition::WritesFailing, lasting.map(|it| &it.0));

        let refused =
            self.refusals.values().flatten().next().filter(|_| !is_retired).map(|first| {
                Error::rejected(format!(
                    "{} cannot take some instances, such as {first}",
                    self.registry
                ))
                .help("the log names each; all others are copied")
            });
        self.set(Condition::CopiesRefused, refused.as_ref());

        self.held_leftovers
            .take_if(|(until, count)| *until <= Instant::now() || wanted.len() >= *count);
        let leftovers = self.held_leftovers.map(|(_, count)| (count - wanted.len(), count));
        let held = wanted.held().or(leftovers).filter(|_| !is_retired).map(|(held, all)| {
            Error::fatal(format!("the guard holds back the removal of {held} of {all} copies"))
                .help("they go after `guard.wait` unless their instances come back; `guard: {share: 100%}` would remove them at once")
        });
        if self.set(Condition::RemovalsHeld, held.as_ref()) {
            held.iter().for_each(|held| warn!("{held}"));
        }
        (self.failure.clone(), held.or(refused))
    }

    /// Returns whether it has just begun.
    fn set(&self, condition: Condition, cause: Option<&Error>) -> bool {
        if cause.is_none() {
            self.conditions.resolve(condition);
        }
        cause.is_some_and(|cause| self.conditions.raise(condition, cause))
    }
}

//! Tells the alerters as each condition begins and ends.
//!
//! The pipeline only notes what holds now, and never waits for an alerter. What is sent is the
//! difference from what was last sent, so a condition that lasts is told once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::watch, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::error;
use weir_model::{Alert, Alerter, ErrorKind, Severity};

use crate::Progress;

/// Between tries. A process that is ending waits only for the first two.
const PAUSES: [Duration; 5] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(15),
    Duration::from_secs(60),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Stopped,
    /// Transient errors have kept it from moving for a while.
    Retrying,
    /// Its files are newer than what runs, because they could not be loaded.
    ReloadFailed,
    /// It has set rows aside in this run.
    DeadLetters,
}

impl Condition {
    /// Its name, its severity, and what is said if it ends.
    fn describe(self) -> (&'static str, Severity, &'static str) {
        match self {
            Self::Stopped => ("stopped", Severity::Critical, "the pipeline is running again"),
            Self::Retrying => ("retrying", Severity::Warning, "the pipeline is moving again"),
            Self::ReloadFailed => {
                ("reload-failed", Severity::Warning, "the pipeline runs what its files say")
            }
            Self::DeadLetters => ("dead-letters", Severity::Warning, ""),
        }
    }
}

/// Each that holds, with its message.
#[derive(Default)]
pub struct Conditions(watch::Sender<BTreeMap<Condition, String>>);

impl Conditions {
    pub fn raise(&self, condition: Condition, message: impl ToString) {
        let message = message.to_string();
        self.0.send_if_modified(|all| all.insert(condition, message.clone()) != Some(message));
    }

    pub(crate) fn resolve(&self, condition: Condition) {
        self.0.send_if_modified(|all| all.remove(&condition).is_some());
    }
}

impl Progress {
    /// Returns once `end` has been cancelled, and all before that has been told.
    pub async fn send_alerts(&self, end: &CancellationToken) {
        let (mut conditions, mut told) = (self.conditions.0.subscribe(), BTreeMap::new());
        loop {
            let is_last = end.run_until_cancelled(conditions.changed()).await.is_none();
            let now = conditions.borrow_and_update().clone();
            // An outage may have a new message at each try.
            let is_news = |(condition, message): &(&Condition, &String)| match told.get(*condition)
            {
                Some(earlier) => **condition != Condition::Retrying && earlier != *message,
                None => true,
            };
            let begun =
                now.iter().filter(is_news).map(|(it, message)| (*it, Some(message.clone())));
            let ended = told.keys().filter(|it| !now.contains_key(it)).map(|it| (*it, None));
            for (condition, message) in Vec::from_iter(ended.chain(begun)) {
                self.tell(condition, message, end).await;
            }
            if is_last {
                return;
            }
            told = now;
        }
    }

    /// With no message, the condition has ended.
    async fn tell(&self, condition: Condition, message: Option<String>, end: &CancellationToken) {
        let Some((pipeline, logic)) = self.running() else { return };
        let (kind, severity, resolution) = condition.describe();
        let alert = Alert {
            pipeline,
            kind,
            severity: if message.is_some() { severity } else { Severity::Resolved },
            message: message.unwrap_or_else(|| resolution.to_owned()),
            raised: chrono::Utc::now().timestamp_micros(),
        };
        let deliveries =
            logic.alerters.iter().map(|it| deliver(it.clone(), alert.clone(), end.clone()));
        JoinSet::from_iter(deliveries).join_all().await;
    }
}

async fn deliver(alerter: Arc<dyn Alerter>, alert: Alert, end: CancellationToken) {
    let mut pauses = PAUSES.into_iter();
    while let Err(error) = alerter.notify(&alert).await {
        match pauses.next().filter(|_| error.kind == ErrorKind::Transient) {
            // The pipeline's end waits for the short pauses, so that a `stopped` alert gets out.
            Some(pause) if pause <= PAUSES[1] => sleep(pause).await,
            Some(pause) if end.run_until_cancelled(sleep(pause)).await.is_some() => {}
            _ => {
                let Alert { kind, pipeline, .. } = alert;
                return error!("the alert `{kind}` of pipeline `{pipeline}` was not sent: {error}");
            }
        }
    }
}

//! Tells the alerters as each condition begins and ends.
//!
//! The pipeline only notes what holds now, and never waits for an alerter. What is sent is the
//! difference from what was last sent, so a condition that lasts is told once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::error;
use weir_model::{Alert, Alerter, Condition, ErrorKind, Severity};

use super::Overview;

/// Between tries. A process that is ending waits only for the first two.
const PAUSES: [Duration; 5] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(15),
    Duration::from_secs(60),
];

/// Who is told, beside the alerters that the manifest names.
#[derive(Default)]
pub struct Audience {
    /// The pipeline's name, until it has run.
    pub pipeline: String,
    pub alerters: Vec<Arc<dyn Alerter>>,
    /// What an earlier run has told them.
    pub told: BTreeMap<Condition, String>,
}

impl Overview {
    /// Returns once `end` has been cancelled, and all before that has been told.
    pub async fn send_alerts(&self, audience: &Audience, end: &CancellationToken) {
        let (mut conditions, mut told) = (self.conditions.subscribe(), audience.told.clone());
        conditions.mark_changed();
        loop {
            let is_last = end.run_until_cancelled(conditions.changed()).await.is_none();
            conditions.mark_unchanged();
            let now = self.conditions.all();
            let is_news = |(condition, message): &(&Condition, &String)| match told.get(*condition)
            {
                Some(earlier) => !condition.is_told_once() && earlier != *message,
                None => true,
            };
            let begun =
                now.iter().filter(is_news).map(|(it, message)| (*it, Some(message.clone())));
            let ended = told.keys().filter(|it| !now.contains_key(it)).map(|it| (*it, None));
            for change in Vec::from_iter(ended.chain(begun)) {
                self.tell(change, audience, end).await;
            }
            if is_last {
                return;
            }
            told = now;
        }
    }

    /// With no message, the condition has ended.
    async fn tell(
        &self,
        (condition, message): (Condition, Option<String>),
        audience: &Audience,
        end: &CancellationToken,
    ) {
        let logic = self.loaders().iter().find_map(|it| it.running());
        let (kind, severity, resolution) = condition.describe();
        let alert = Alert {
            pipeline: self.name().unwrap_or_else(|| audience.pipeline.clone()),
            kind,
            severity: if message.is_some() { severity } else { Severity::Resolved },
            message: message.unwrap_or_else(|| resolution.to_owned()),
            raised: chrono::Utc::now().timestamp_micros(),
        };
        let alerters = logic.iter().flat_map(|it| &it.alerters).chain(&audience.alerters);
        deliver(&Vec::from_iter(alerters.cloned()), &alert, end).await;
    }
}

/// Tells them all at once, and tries each again for a while.
pub async fn deliver(alerters: &[Arc<dyn Alerter>], alert: &Alert, end: &CancellationToken) {
    let deliveries = alerters.iter().map(|it| insist(it.clone(), alert.clone(), end.clone()));
    JoinSet::from_iter(deliveries).join_all().await;
}

async fn insist(alerter: Arc<dyn Alerter>, alert: Alert, end: CancellationToken) {
    let mut pauses = PAUSES.into_iter();
    while let Err(error) = alerter.notify(&alert).await {
        match pauses.next().filter(|_| error.kind == ErrorKind::Transient) {
            // The pipeline's end waits for the short pauses, so that a `stopped` alert gets out.
            Some(pause) if pause <= PAUSES[1] => sleep(pause).await,
            Some(pause) if end.run_until_cancelled(sleep(pause)).await.is_some() => {}
            _ => {
                let Alert { kind, pipeline, .. } = alert;
                let of = if pipeline.is_empty() {
                    pipeline
                } else {
                    format!(" of pipeline `{pipeline}`")
                };
                return error!("the alert `{kind}`{of} was not sent: {error}");
            }
        }
    }
}

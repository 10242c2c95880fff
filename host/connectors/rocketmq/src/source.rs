//! Polls several name servers. They learn of a broker one after another, so they may differ for a
//! heartbeat. If they do for longer, two consumers may divide the queues differently, and leave one
//! unread.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::{sync::Mutex, time::Instant};
use tracing::{info, warn};
use weir_census::{Census, Observable, Observer, Sighting};
use weir_manifest::RocketMqSourcePlan;
use weir_model::{Condition, Conditions, Result, Schema, Source};

use crate::routes::{self, Routes};

const SILENCE: &str = "everything, as ";

pub fn source(plan: RocketMqSourcePlan) -> Arc<dyn Source> {
    Arc::new(Census::new(NameServers { plan, conditions: OnceLock::new(), since: Arc::default() }))
}

/// When each thing that they now differ on was first seen to differ.
type Since = Arc<Mutex<HashMap<String, Instant>>>;

struct NameServers {
    plan: RocketMqSourcePlan,
    conditions: OnceLock<Conditions>,
    since: Since,
}

#[async_trait]
impl Observable for NameServers {
    fn tables(&self) -> Vec<Arc<Schema>> {
        routes::tables()
    }

    async fn attend(&self, conditions: &Conditions) -> Result<()> {
        self.conditions.get_or_init(|| conditions.clone());
        Ok(())
    }

    async fn observe(&self) -> Result<(Vec<Sighting>, Box<dyn Observer>)> {
        let conditions = self.conditions.get().cloned().unwrap_or_default();
        let poller = Poller { plan: self.plan.clone(), conditions, since: self.since.clone() };
        Ok((poller.poll().await?, Box::new(poller)))
    }
}

struct Poller {
    plan: RocketMqSourcePlan,
    conditions: Conditions,
    since: Since,
}

#[async_trait]
impl Observer for Poller {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        tokio::time::sleep(self.plan.every).await;
        self.poll().await
    }
}

impl Poller {
    /// Fails only if none of them answers.
    async fn poll(&self) -> Result<Vec<Sighting>> {
        let RocketMqSourcePlan { servers, topics, .. } = &self.plan;
        let replies = join_all(servers.0.iter().map(|address| routes::view(address, topics))).await;
        if let Some(Err(error)) = replies.first().filter(|_| replies.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let silent = servers.0.iter().zip(&replies).filter(|it| it.1.is_err());
        let mut subjects = Vec::from_iter(
            silent.map(|(address, _)| format!("{SILENCE}{address} does not answer")),
        );
        let views = Vec::from_iter(replies.into_iter().flatten());
        let mut since = self.since.lock().await;
        if !subjects.is_empty() {
            // What a silent one differed on is not settled by that.
            subjects.extend(since.keys().filter(|it| !it.starts_with(SILENCE)).cloned());
        }
        subjects.extend(routes::disagreements(&views).into_iter().map(|it| it.subject));
        let now = Instant::now();
        *since = subjects
            .into_iter()
            .map(|it| (it.clone(), since.get(&it).copied().unwrap_or(now)))
            .collect();
        self.judge(&since);
        Ok(Routes::union(views).sightings())
    }

    fn judge(&self, since: &HashMap<String, Instant>) {
        let (now, patience) = (Instant::now(), self.plan.views_may_differ);
        let lasting = || since.iter().filter(|(_, since)| now - **since > patience).map(|it| it.0);
        if let Some(first) = lasting().min() {
            let others = Some(lasting().count() - 1)
                .filter(|it| *it > 0)
                .map(|it| format!(", and on {it} more"));
            let message = format!(
                "for over {patience:?}, the name servers have differed on {first}{}; `weir routes diff` shows how",
                others.unwrap_or_default()
            );
            if self.conditions.raise(Condition::ViewsDiffer, &message) {
                warn!("{message}");
            }
        } else if self.conditions.resolve(Condition::ViewsDiffer) {
            info!("the name servers agree again");
        }
    }
}

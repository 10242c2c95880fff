//! A name server. Like RocketMQ's own, it knows only what brokers tell it, and no other node.
//!
//! `server` keeps the connections, and `requests` answers each from the route `tables`, the `kv`
//! and the `settings`. None of that waits for the pipeline, which only looks at the tables.

#[cfg(test)]
mod fuzz;
mod kv;
mod registration;
mod requests;
mod route;
mod server;
mod settings;
mod tables;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
    time::Duration,
};

use async_trait::async_trait;
use kv::Kv;
use settings::Settings;
use tables::Tables;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::info;
use weir_census::{Census, Observable, Observer, Sighting};
use weir_manifest::NameServerPlan;
use weir_model::{Conditions, Error, Result, Schema, Source};

use crate::{
    client::Client,
    routes::{self, Routes},
};

/// The least time between two looks at the tables. As a look holds up changes, it is longer where they are large.
const PACE: Duration = Duration::from_millis(100);
const PACE_PER_TOPIC: Duration = Duration::from_micros(50);

pub fn name_server(pipeline: &str, plan: NameServerPlan, state: &Path) -> Arc<dyn Source> {
    let usual = || weir_keeper::stem(state, pipeline, "namesrv").with_added_extension("kv.json");
    let path = plan.path.clone().unwrap_or_else(usual);
    Arc::new(Census::new(NameServer { path, plan, running: OnceCell::new() }))
}

/// Finds what the server would refuse, without starting it.
pub fn check(plan: &NameServerPlan) -> Result<()> {
    Settings::of(plan).map(drop)
}

struct NameServer {
    plan: NameServerPlan,
    path: PathBuf,
    running: OnceCell<(Arc<State>, AbortOnDropHandle<()>)>,
}

struct State {
    tables: RwLock<Tables>,
    kv: Kv,
    plan: NameServerPlan,
    /// Rung whenever the tables may have changed.
    changes: watch::Sender<()>,
}

impl State {
    fn open(plan: NameServerPlan, kv: PathBuf) -> Result<Self> {
        let tables = RwLock::new(Tables::new(Settings::of(&plan)?));
        Ok(Self { tables, kv: Kv::open(kv)?, plan, changes: watch::Sender::new(()) })
    }

    fn read(&self) -> RwLockReadGuard<'_, Tables> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Tables) -> T) -> T {
        let mut tables = self.tables.write().unwrap_or_else(PoisonError::into_inner);
        let outcome = change(&mut tables);
        if std::mem::take(&mut tables.has_changed) {
            self.changes.send_replace(());
        }
        outcome
    }
}

#[async_trait]
impl Observable for NameServer {
    fn tables(&self) -> Vec<Arc<Schema>> {
        routes::tables()
    }

    async fn attend(&self, _: &Conditions) -> Result<()> {
        let start = async || {
            let state = Arc::new(State::open(self.plan.clone(), self.path.clone())?);
            Ok::<_, Error>((state.clone(), server::start(state).await?))
        };
        self.running.get_or_try_init(start).await.map(drop)
    }

    async fn observe(&self) -> Result<(Vec<Sighting>, Box<dyn Observer>)> {
        if let Some((state, _)) = self.running.get() {
            let changes = state.changes.subscribe();
            let routes = state.read().routes();
            return Ok((routes.sightings(), Box::new(Watcher(Some((state.clone(), changes))))));
        }
        // A command asks the process that serves, if there is one.
        let routes = match Client::connect(&self.plan.listen.to_string(), None).await {
            Ok(mut client) => Routes::read(&mut client, |_| true).await.map_err(|_| {
                Error::misconfigured(format!(
                    "{} is taken, and not by a name server that lists its routes",
                    self.plan.listen
                ))
                .help("stop what has that port, or change `listen`")
            })?,
            Err(_) => {
                info!("the name server is not running, so it has no routes");
                Routes::default()
            }
        };
        Ok((routes.sightings(), Box::new(Watcher(None))))
    }
}

struct Watcher(Option<(Arc<State>, watch::Receiver<()>)>);

#[async_trait]
impl Observer for Watcher {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        let Some((state, changes)) = &mut self.0 else { return std::future::pending().await };
        let topics = state.read().topics.len() as u32;
        tokio::time::sleep(PACE.max(PACE_PER_TOPIC * topics)).await;
        changes.changed().await.map_err(Error::fatal)?;
        let routes = state.read().routes();
        Ok(routes.sightings())
    }
}

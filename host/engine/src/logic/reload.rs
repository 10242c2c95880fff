//! Turns proposed logic into a generation, off the data path.
//!
//! A proposal declares its outputs for every known table and is checked against the target before
//! the dispatcher hears of it. If anything fails, nothing that runs has been touched.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tracing::{error, info};
use weir_model::{Condition, Error, ErrorKind, Loader, Result, Schema};

use super::Logic;
use crate::{
    Progress,
    transform::{Generation, Transform},
};

/// What the pipeline's files now hold, or why they could not be loaded.
pub type Proposal = Result<Arc<Logic>>;

pub(crate) struct Reloader {
    accepted: Arc<Logic>,
    proposals: watch::Receiver<Option<Proposal>>,
    /// Received but not yet judged. It outlives a session that ends meanwhile.
    pending: Option<Proposal>,
    progress: Arc<Progress>,
}

impl Reloader {
    pub(crate) fn new(
        accepted: Arc<Logic>,
        proposals: watch::Receiver<Option<Proposal>>,
        progress: Arc<Progress>,
    ) -> Self {
        progress.set_running(accepted.clone());
        Self { accepted, proposals, pending: None, progress }
    }

    pub(crate) fn accepted(&self) -> &Logic {
        &self.accepted
    }

    /// The generation that a session starts with, given the accepted logic's transforms. A waiting
    /// proposal goes first, because it may be the cure for whatever ended the last session.
    pub(crate) async fn generation(
        &mut self,
        transforms: Vec<Transform>,
        loader: &Arc<dyn Loader>,
    ) -> Result<Arc<Generation>> {
        if self.proposals.has_changed().unwrap_or(false) {
            self.pending = self.proposals.borrow_and_update().clone();
        }
        let schemas: Vec<_> = transforms.iter().map(|it| it.input.clone()).collect();
        if let Some(generation) = self.judge(&schemas, loader).await? {
            info!("reloaded");
            return Ok(generation);
        }

        Generation::new(self.accepted.clone(), transforms, loader.clone()).await
    }

    /// Sends each sound proposal's generation. Returns only if the target cannot be reached.
    pub(crate) async fn run(
        &mut self,
        mut current: Arc<Generation>,
        swaps: mpsc::Sender<Arc<Generation>>,
    ) -> Error {
        while self.proposals.changed().await.is_ok() {
            self.pending = self.proposals.borrow_and_update().clone();
            let bound = current.all().await;
            let schemas: Vec<_> = bound.into_iter().map(|it| it.transform.input.clone()).collect();
            match self.judge(&schemas, &current.loader).await {
                Ok(Some(next)) => {
                    current = next.clone();
                    // Only a dispatcher that has ended refuses, and then so will this.
                    drop(swaps.send(next).await);
                }
                Ok(None) => {}
                Err(error) => return error,
            }
        }
        std::future::pending().await
    }

    async fn judge(
        &mut self,
        schemas: &[Arc<Schema>],
        loader: &Arc<dyn Loader>,
    ) -> Result<Option<Arc<Generation>>> {
        let verdict = match self.pending.clone() {
            None => return Ok(None),
            Some(Ok(logic)) if logic.identity == self.accepted.identity => Ok(None),
            Some(Ok(logic)) => match Generation::of(logic, schemas, loader.clone()).await {
                // One that points into the manifest is the proposal's own fault.
                Err(error) if error.kind == ErrorKind::Transient && error.place.is_none() => {
                    return Err(error);
                }
                verdict => verdict.map(Some),
            },
            Some(Err(error)) => Err(error),
        };
        self.pending = None;
        match &verdict {
            Ok(Some(generation)) => {
                self.accepted = generation.logic.clone();
                self.progress.set_running(self.accepted.clone());
            }
            Ok(None) => info!("the files match what is running"),
            Err(cause) => {
                let message = format!("reload failed, so the previous version goes on: {cause}");
                error!("{message}");
                self.progress.conditions.raise(Condition::ReloadFailed, message);
                return Ok(None);
            }
        }
        self.progress.conditions.resolve(Condition::ReloadFailed);
        verdict
    }
}

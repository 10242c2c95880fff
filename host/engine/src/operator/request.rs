//! What a command asks of a pipeline, through the mailbox in its target.
//!
//! A request stays there until a session has done it, or stored in the checkpoints that it will.
//! A pipeline that is running marks it as taken at once, so that the command knows to wait rather
//! than run the pipeline itself, and then starts a new session.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use weir_model::{Mailbox, Result};

use crate::{Pipeline, stored};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A session that has long had no request looks less often, as there may be hundreds of them.
pub(super) const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// Source tables, as routes name them.
    pub(crate) resync: BTreeSet<String>,
    /// The ids of dead letters.
    pub(crate) replay: BTreeSet<String>,
    pub(crate) discard: BTreeSet<String>,
    pub(super) taken: bool,
}

impl Request {
    pub fn resync(sources: impl IntoIterator<Item = String>) -> Self {
        Self { resync: sources.into_iter().collect(), ..Self::default() }
    }

    pub fn replay(ids: impl IntoIterator<Item = String>) -> Self {
        Self { replay: ids.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn discard(ids: impl IntoIterator<Item = String>) -> Self {
        Self { discard: ids.into_iter().collect(), ..Self::default() }
    }

    /// `None` if the mailbox is empty.
    pub(super) async fn read(mailbox: &mut dyn Mailbox) -> Result<Option<Self>> {
        let text = mailbox.read().await?;
        (!text.is_empty()).then(|| stored::parse(&text)).transpose()
    }

    /// Adds this to whatever is waiting.
    pub(super) async fn post(&self, mailbox: &mut dyn Mailbox) -> Result<()> {
        amend(mailbox, |waiting| {
            waiting.resync.extend(self.resync.iter().cloned());
            waiting.replay.extend(self.replay.iter().cloned());
            waiting.discard.extend(self.discard.iter().cloned());
            waiting.taken = false;
        })
        .await
    }

    /// Returns what is waiting, having marked it as taken.
    pub(crate) async fn take(mailbox: &mut dyn Mailbox) -> Result<Option<Self>> {
        let request = Self::read(mailbox).await?;
        if request.is_some() {
            amend(mailbox, |waiting| waiting.taken = true).await?;
        }
        Ok(request)
    }

    /// Leaves only what has been added since this was taken.
    pub(crate) async fn finish(&self, mailbox: &mut dyn Mailbox) -> Result<()> {
        amend(mailbox, |waiting| {
            waiting.resync = &waiting.resync - &self.resync;
            waiting.replay = &waiting.replay - &self.replay;
            waiting.discard = &waiting.discard - &self.discard;
        })
        .await
    }

    /// Takes requests while `work` keeps a pipeline from its session, lest it seem to be stopped.
    pub(crate) async fn take_during<T>(pipeline: &Pipeline, work: impl Future<Output = T>) -> T {
        let take = async {
            loop {
                tokio::time::sleep(2 * POLL_INTERVAL).await;
                // What is wrong with the target is for the session to find.
                if let Ok(mut mailbox) = pipeline.loader.mailbox(&pipeline.name).await {
                    drop(Self::take(&mut *mailbox).await);
                }
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = take => never,
        }
    }

    /// Returns once there is something to do.
    pub(crate) async fn arrival(mailbox: &mut dyn Mailbox, bell: &watch::Sender<()>) -> Result<()> {
        let (began, mut bell) = (Instant::now(), bell.subscribe());
        loop {
            let interval = match began.elapsed() / 8 {
                interval if interval < LONGEST_POLL_INTERVAL => interval.max(POLL_INTERVAL),
                _ => until_next_beat(),
            };
            drop(timeout(interval, bell.changed()).await);
            if Self::take(mailbox).await?.is_some() {
                return Ok(());
            }
        }
    }
}

/// All the pipelines of a process look at one moment, as waking costs more than looking.
fn until_next_beat() -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let beat = (now.as_secs() + 1).next_multiple_of(LONGEST_POLL_INTERVAL.as_secs());
    Duration::from_secs(beat) - now
}

async fn amend(mailbox: &mut dyn Mailbox, amend: impl Fn(&mut Request)) -> Result<()> {
    loop {
        let old = mailbox.read().await?;
        let mut request = if old.is_empty() { Request::default() } else { stored::parse(&old)? };
        amend(&mut request);
        let is_empty =
            [&request.resync, &request.replay, &request.discard].iter().all(|it| it.is_empty());
        let new = if is_empty { String::new() } else { stored::print(&request)? };
        if new == old || mailbox.swap(&old, &new).await? {
            return Ok(());
        }
    }
}

//! What whoever is on call does to a pipeline, from another process than the one that runs it.
//!
//! An [`Operator`] works on one loader's target, and `ends` on all of a pipeline's. Both reach a
//! running pipeline by `request`.

mod ends;
mod request;

use std::time::Duration;

pub use ends::{Ends, Errand};
pub use request::Request;
use request::{LONGEST_POLL_INTERVAL, POLL_INTERVAL};
use tokio::time::{Instant, sleep};
use weir_model::{Bookmark, Checkpoint, Entries, Error, Loader, Result, Resync, Source, Writer};

use crate::{
    Letter, Stop, pipeline,
    stored::{self, Stored},
};

/// A pipeline that has not taken a request in this time is not running.
const ANSWER_TIME: Duration = LONGEST_POLL_INTERVAL.saturating_add(Duration::from_secs(1));
/// One that has taken it, and then commits nothing for this long, is not waited for.
const STALL: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Operator<'a> {
    pub name: &'a str,
    pub source: &'a dyn Source,
    pub loader: &'a dyn Loader,
}

pub struct Standing {
    /// Every table has all that comes before this.
    pub position: String,
    pub stop: Option<Stop>,
    pub skips: Vec<Stop>,
}

impl Operator<'_> {
    pub async fn standing(&self) -> Result<Standing> {
        let (floor, Stored { stop, skips, .. }) = self.read().await?;
        Ok(Standing { position: self.source.spell(&floor)?, stop, skips })
    }

    /// Whether the pipeline has a checkpoint. Fails if the source cannot be read from there.
    pub async fn can_resume(&self) -> Result<bool> {
        match Stored::read(self.loader.checkpoints(self.name).await?)?.floor {
            Some(floor) => self.source.open(Some(&floor)).await.map(|_| true),
            None => Ok(false),
        }
    }

    pub async fn letters(&self, wanted: impl Fn(&Letter) -> bool) -> Result<Vec<Letter>> {
        // This refuses a later format, whose letters would be misread.
        self.loader.checkpoints(self.name).await?;
        Letter::list(self.loader, self.name, wanted).await
    }

    /// Lets the next run pass what stopped the last one.
    async fn skip(&self, at: &str) -> Result<Stop> {
        let stop = match self.read().await?.1.stop {
            Some(stop) if stop.blocker.at == at.trim() => Stop { time: stored::now(), ..stop },
            Some(stop) => {
                return Err(Error::invalid(format!(
                    "the pipeline stopped at {}, and not at {at}",
                    stop.blocker.at
                ))
                .help(
                    "only what blocks a pipeline can be skipped; `weir position FILE` shows it",
                ));
            }
            None => {
                return Err(Error::invalid(
                    "the pipeline has not stopped at anything that can be skipped",
                )
                .help("run it: a stop that `weir skip` can pass prints the command"));
            }
        };
        let (mut writer, Stored { mut skips, .. }) = self.claim().await?;
        skips.push(stop.clone());
        writer.commit(&[stored::skips(&skips)?, stored::stop(None)?].into()).await.map(|()| stop)
    }

    /// Has the next run read from another position. Returns that, as it was rounded, and whether it
    /// passes over anything.
    async fn seek(&self, position: &str) -> Result<(String, bool)> {
        // A mistake must not stop the pipeline, and until that has stopped its floor moves.
        self.source.seek(&self.read().await?.0, Some(position)).await?;
        self.claim().await?;
        let (floor, Stored { tables, .. }) = self.read().await?;
        let next = self.source.seek(&floor, Some(position)).await?;
        let (passes_over, can_copy) = (!floor.position.covers(&next.position), tables.is_empty());
        self.move_to(&next, |checkpoint, is_bag| {
            let repeats = !checkpoint.is_within(&next.position);
            checkpoint.stale |= passes_over || is_bag && repeats && !can_copy;
            checkpoint.gap |= passes_over || repeats;
            is_bag && repeats && can_copy
        })
        .await?;
        Ok((self.source.spell(&next)?, passes_over))
    }

    async fn present_end(&self) -> Result<Bookmark> {
        self.source.seek(&self.read().await?.0, None).await
    }

    /// `needs_resync` is given each route's old checkpoint, and whether the route has no key.
    /// The next run reads from `floor`.
    async fn move_to(
        &self,
        floor: &Bookmark,
        needs_resync: impl Fn(&mut Checkpoint, bool) -> bool,
    ) -> Result<()> {
        let (mut writer, Stored { routes, shapes, .. }) = self.claim().await?;
        let mut entries = stored::floor(None, floor)?;
        for (route, mut checkpoint) in routes {
            if needs_resync(&mut checkpoint, shapes.get(&route).is_none_or(|it| it.key.is_empty()))
            {
                checkpoint.resync = Resync::Wanted;
            }
            // The log may have been reset, and be using the same numbers again.
            (checkpoint.done, checkpoint.partial) = (floor.position.clone(), Vec::new());
            entries.extend([stored::checkpoint(&route, &checkpoint)?]);
        }
        entries.extend([stored::stop(None)?]);
        writer.commit(&entries).await
    }

    /// The source tables in use, as routes name them.
    async fn sources(&self) -> Result<Vec<String>> {
        let routes = self.read().await?.1.routes.into_iter();
        Ok(routes.filter(|(_, it)| !it.retired).map(|(route, _)| route.source).collect())
    }

    /// Leaves a request for the pipeline, which does it now or when it next runs.
    pub async fn leave(&self, request: &Request) -> Result<()> {
        request.post(&mut *self.loader.mailbox(self.name).await?).await
    }

    /// Leaves a request for the pipeline, and says whether it is running and has taken it.
    pub async fn post(&self, request: &Request) -> Result<bool> {
        let (mut mailbox, began) = (self.loader.mailbox(self.name).await?, Instant::now());
        request.post(&mut *mailbox).await?;
        while began.elapsed() < ANSWER_TIME {
            if Request::read(&mut *mailbox).await?.is_none_or(|it| it.taken) {
                return Ok(true);
            }
            sleep(POLL_INTERVAL / 4).await;
        }
        Ok(false)
    }

    /// Waits until the running pipeline has done what it was asked, and every resync with it.
    pub async fn wait(&self) -> Result<()> {
        let mut mailbox = self.loader.mailbox(self.name).await?;
        let (mut seen, mut moved) = (Entries::new(), Instant::now());
        loop {
            let is_done = Request::read(&mut *mailbox).await?.is_none();
            let entries = self.loader.checkpoints(self.name).await?;
            let routes = Stored::read(entries.clone())?.routes;
            if is_done && routes.values().all(|it| it.retired || it.resync == Resync::None) {
                return Ok(());
            } else if entries != seen {
                (seen, moved) = (entries, Instant::now());
            } else if moved.elapsed() > STALL {
                return Err(Error::fatal(
                    "the pipeline took the request, but has stopped or stalled",
                )
                .help("see its log; it goes on with the request when it next runs"));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn read(&self) -> Result<(Bookmark, Stored)> {
        let mut stored = Stored::read(self.loader.checkpoints(self.name).await?)?;
        let floor = stored.floor.take().ok_or_else(|| {
            Error::invalid(format!("the target has no checkpoint of pipeline `{}`", self.name))
                .help("run it first, with `weir run FILE`; `start` in its source says where that begins")
        })?;
        Ok((floor, stored))
    }

    /// Fences off any run of the pipeline.
    async fn claim(&self) -> Result<(Box<dyn Writer>, Stored)> {
        let claimed = self.loader.claim(&pipeline::claim(self.name)).await?;
        Ok((self.loader.writer(&claimed.fence).await?, Stored::read(claimed.checkpoints)?))
    }
}

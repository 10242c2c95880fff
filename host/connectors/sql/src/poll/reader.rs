//! Takes turns between polls and copies, and ends the session when a table changes or a resync is due.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};
use weir_model::{
    Assignment, BatchBuilder, Bookmark, Chunk, CopyMethod, CopyRequest, Decoded, ErrorKind, Event,
    Origin, Outlet, Reader, Rest, Result,
};

use super::{
    Pollable, catalog,
    catalog::Polled,
    pages::Pages,
    pass::{Poller, Post, Recollection, inserts},
    source::Database,
};
use crate::{Connection, Target};

const MOST_SEGMENT_ROWS: usize = 4096;
/// The catalog is read no more often than this, and for no more than a twentieth of the time.
const CATALOG_INTERVAL: Duration = Duration::from_secs(2);
const CATALOG_REST: u32 = 19;

pub(super) struct PollReader<T: Target> {
    database: Arc<Database<T>>,
    tables: Arc<[Polled]>,
    poller: Poller<T::Connection>,
    recollections: Vec<Recollection>,
    /// As it last went with no rows.
    announced: Bookmark,
    /// The engine has been told to resync.
    has_gap: bool,
    next_round: Instant,
    next_look: Instant,
}

#[async_trait]
impl<T: Target<Connection: Pollable>> Reader for PollReader<T> {
    async fn read(mut self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest> {
        let post =
            Post { outlet: &outlet, rows: assignment.segment_rows.clamp(1, MOST_SEGMENT_ROWS) };
        let rest = match self.follow(&assignment, post).await {
            // A query fails when its table has been altered or dropped.
            Err(error) if error.kind != ErrorKind::Transient => {
                if self.have_tables_changed().await? {
                    Ok(Rest::AfterReopening)
                } else {
                    Err(error)
                }
            }
            rest => rest,
        }?;
        self.poller.connection.close().await;
        Ok(rest)
    }
}

impl<T: Target<Connection: Pollable>> PollReader<T> {
    pub(super) fn new(
        database: Arc<Database<T>>,
        tables: Arc<[Polled]>,
        poller: Poller<T::Connection>,
        start: Bookmark,
        has_gap: bool,
    ) -> Self {
        let recollections = tables.iter().map(|_| Recollection::default()).collect();
        let (next_round, next_look) = (Instant::now(), Instant::now() + CATALOG_INTERVAL);
        Self {
            database,
            tables,
            poller,
            recollections,
            announced: start,
            has_gap,
            next_round,
            next_look,
        }
    }

    async fn follow(&mut self, assignment: &Assignment, post: Post<'_>) -> Result<Rest> {
        let Assignment { copies, once, .. } = assignment;
        // The engine has stored the resync by now. A restart must go on with it, and not begin another.
        if self.has_gap || copies.len() == self.tables.len() {
            self.poller.memo.copied_at = None;
            self.announce(post).await?;
        }
        if !copies.is_empty() {
            self.round(post, true).await?;
        }
        for copy in copies {
            self.copy(copy, post).await?;
        }
        self.poller.memo.copied_at.get_or_insert(self.poller.clock.earliest());
        if *once && !copies.is_empty() {
            return self.announce(post).await.map(|()| Rest::None);
        }
        loop {
            self.round(post, false).await?;
            if *once {
                return Ok(Rest::None);
            }
            sleep_until(self.next_round).await;
            if self.database.is_resync_due(&self.poller)
                || Instant::now() >= self.next_look && self.have_tables_changed().await?
            {
                return Ok(Rest::AfterReopening);
            }
        }
    }

    /// Polls each table, but for those that await a copy if there are `copies_to_come`.
    async fn round(&mut self, post: Post<'_>, copies_to_come: bool) -> Result<()> {
        for (polled, recollection) in self.tables.iter().zip(&mut self.recollections) {
            let watch = self.poller.watch(polled);
            if watch.awaits_copy && copies_to_come {
                continue;
            }
            // No copy comes after all, as when an ALTER has been undone, so this poll must do its work.
            watch.low.take_if(|_| watch.awaits_copy);
            self.poller.poll(polled, recollection, Some(post)).await?;
        }
        self.announce(post).await?;
        self.next_round = Instant::now() + self.database.plan.every;
        Ok(())
    }

    async fn copy(&mut self, request: &CopyRequest, post: Post<'_>) -> Result<()> {
        let tables = self.tables.clone();
        let Some(nth) = tables.iter().position(|it| it.table.schema.name == request.table) else {
            return Ok(());
        };
        let (polled, is_whole) = (&tables[nth], request.method == CopyMethod::Whole);
        // Only the database could tell which of several keys is the lowest.
        let after = match &request.method {
            CopyMethod::Chunks { after } if after.windows(2).all(|it| it[0] == it[1]) => {
                after.first()
            }
            _ => None,
        };
        polled.check_key(&mut self.poller.connection).await?;
        self.poller.watch(polled).feeds_a_bag |= is_whole;
        // The copy will have each row as it is now or later, so no poll need send it as it is now.
        if self.poller.watch(polled).awaits_copy && after.is_none() {
            self.poller.poll(polled, &mut self.recollections[nth], None).await?;
        }

        let mut pages = Pages::by_key(polled, after.cloned().unwrap_or_default());
        let mut first = after.is_none();
        while let Some(page) = pages.next(&mut self.poller.connection).await? {
            for rows in Vec::from_iter(0..page.len() as u32).chunks(post.rows) {
                let rows = if rows.len() == page.len() { page.clone() } else { page.take(rows)? };
                let cursor = Some(polled.spell(&rows, rows.len() - 1, &polled.table.schema.key)?);
                let chunk = Chunk { first: std::mem::take(&mut first), last: false, cursor };
                self.send(vec![Event::Copied(inserts(polled, rows), chunk)], post).await?;
            }
            if !is_whole && Instant::now() >= self.next_round {
                self.round(post, true).await?;
            }
        }
        let none = BatchBuilder::new(polled.table.schema.clone()).finish()?;
        self.send(vec![Event::Copied(none, Chunk { first, last: true, cursor: None })], post).await
    }

    /// Has the memo stored, if it may have changed since the last rows.
    async fn announce(&mut self, post: Post<'_>) -> Result<()> {
        let bookmark = self.poller.memo.bookmark()?;
        if std::mem::replace(&mut self.announced, bookmark) != self.announced {
            self.send(Vec::new(), post).await?;
        }
        Ok(())
    }

    async fn send(&mut self, events: Vec<Event>, post: Post<'_>) -> Result<()> {
        self.poller.deliver(Decoded { origin: Origin::of_copy(), events }, post).await
    }

    async fn have_tables_changed(&mut self) -> Result<bool> {
        let began = Instant::now();
        let tables = catalog::tables(&mut self.poller.connection, &self.database.plan).await?;
        self.next_look = Instant::now() + CATALOG_INTERVAL.max(began.elapsed() * CATALOG_REST);
        let identity = |it: &Polled| (it.table.name.clone(), it.version.clone());
        Ok(!tables.iter().map(identity).eq(self.tables.iter().map(identity)))
    }
}

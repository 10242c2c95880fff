//! Copies a table while its log is followed, with no lock and no write to the source.
//!
//! **A keyed table** is read in chunks. A watch on the stream begins, the chunk is selected, and
//! the stream is followed to the log's end; only then does the chunk enter it. A row whose key the
//! watch saw change is left out, because the stream has already delivered it whole, or deleted it.
//! Any other row did not change between the watch's beginning and that end, so the chunk has its
//! value as of the point where it enters.
//!
//! That needs the SELECT to see every transaction logged before the watch began. But MySQL logs a
//! transaction before it makes it visible. It makes them visible in log order, and says how many
//! are in between. So once the watch has counted at least that many, all earlier ones are visible.
//!
//! **A keyless table** cannot be patched, so it is read in one view. The view is good if the last
//! change to the table was visible before it opened, and none was logged until after. Otherwise
//! it is tried again, under a brief table lock if the user may take one.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use weir_model::{
    Batch, BatchBuilder, Chunk, CopyMethod, CopyRequest, Cursor, Decoded, Error, ErrorKind, Event,
    Outlet, Result,
};

use super::{
    definition::Table,
    follower::{Follower, Halt},
    select::{self, BATCH_BYTES, Selection},
    server::{Frontier, Server},
    watch::Watch,
};

const FIRST_CHUNK_ROWS: usize = 64;
const PAUSE: Duration = Duration::from_millis(2);
/// How long to look for a quiet moment before asking for a lock, and before giving up.
const BEFORE_LOCKING: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Copy<'a> {
    pub server: &'a mut Server,
    pub follower: &'a mut Follower,
    pub outlet: &'a Outlet,
}

impl Copy<'_> {
    pub(super) async fn run(mut self, request: &CopyRequest, most_rows: usize) -> Result<(), Halt> {
        let table = self.follower.tables.known[&request.table].clone();
        // A watch over a backlog would only fill up.
        self.catch_up().await?;
        let copied = match &request.method {
            CopyMethod::Chunks { after } => self.chunks(&table, after.clone(), most_rows).await,
            CopyMethod::Whole => self.whole(&table, most_rows).await,
        };
        let Err(Halt::Failed(error)) = copied else { return copied };
        if error.kind != ErrorKind::Transient && !self.follower.has_failed() {
            // The cause may be DDL that the stream has yet to meet.
            self.catch_up().await?;
        }
        Err(error.within(format_args!("while copying {}", request.table)).into())
    }

    async fn catch_up(&mut self) -> Result<(), Halt> {
        let end = self.server.status().await?.end;
        self.follower.follow(Some(&end), self.outlet).await
    }

    async fn chunks(
        &mut self,
        table: &Table,
        mut after: Vec<Cursor>,
        most_rows: usize,
    ) -> Result<(), Halt> {
        if after.is_empty() {
            let none = BatchBuilder::new(table.schema.clone()).finish()?;
            send(
                self.follower,
                none,
                Chunk { first: true, last: false, cursor: None },
                self.outlet,
            )
            .await;
        }
        let mut limit = FIRST_CHUNK_ROWS.min(most_rows);
        loop {
            self.follower.watch = Some(Watch::new(table.schema.name.clone()));
            self.settle().await?;
            let mut selection = Selection::after(self.server, table, &after, limit).await?;
            let (mut batch, exhausted) = selection.next(usize::MAX).await?;
            selection.discard_rest().await?;
            self.catch_up().await?;
            let Some(changed) = self.follower.watch.take().and_then(|watch| watch.keys) else {
                continue;
            };

            let (rows, cursor) = (batch.rows.len(), select::cursor(table, &batch));
            let last = exhausted && rows < limit;
            limit =
                (rows * BATCH_BYTES / batch.rows.bytes().max(1)).min(rows * 8).clamp(1, most_rows);
            if !changed.is_empty() {
                let (images, key) = (&batch.rows, &table.schema.key);
                batch.changes.retain(|it| {
                    it.new.is_some_and(|row| !changed.contains(&images.identity(row, key)))
                });
            }
            after = Vec::from_iter(cursor.clone());
            send(self.follower, batch, Chunk { first: false, last, cursor }, self.outlet).await;
            if last {
                return Ok(());
            }
        }
    }

    /// Waits until every transaction from before the watch is visible.
    async fn settle(&mut self) -> Result<(), Halt> {
        loop {
            let frontier = self.server.frontier().await?;
            if self.is_visible(&frontier, |_| 0).await? {
                return Ok(());
            }
            sleep(PAUSE).await;
        }
    }

    async fn whole(&mut self, table: &Table, most_rows: usize) -> Result<(), Halt> {
        if !table.definition.transactional {
            return Err(Error::misconfigured(
                "it has no key, and its engine has no consistent view",
            )
            .help("give it a primary key, or convert it to InnoDB")
            .into());
        }
        self.open_view(table).await?;
        let (mut selection, mut first) = (Selection::all(self.server, table).await?, true);
        loop {
            let (batch, last) = selection.next(most_rows).await?;
            let chunk = Chunk { first: std::mem::take(&mut first), last, cursor: None };
            send(self.follower, batch, chunk, self.outlet).await;
            if last {
                return Ok(self.server.query("COMMIT").await.map(drop)?);
            }
        }
    }

    /// Leaves the connection with a view of the table as of where the follower stands.
    async fn open_view(&mut self, table: &Table) -> Result<(), Halt> {
        self.follower.watch = Some(Watch { keys: None, ..Watch::new(table.schema.name.clone()) });
        let (began, mut may_lock) = (Instant::now(), true);
        while began.elapsed() < PATIENCE {
            let mut lock = None;
            if may_lock && began.elapsed() > BEFORE_LOCKING {
                lock = self.lock(table).await?;
                may_lock = lock.is_some();
            }
            let (before, after) = self.server.open_view().await?;
            let locked = lock.is_some();
            if let Some(holder) = lock {
                holder.close().await;
            }
            let visible = self.is_visible(&before, |watch| watch.last_change).await?;
            let last_change = self.follower.watch.as_ref().map(|watch| watch.last_change);
            self.follower.follow(Some(&after), self.outlet).await?;
            if self
                .follower
                .watch
                .take_if(|it| locked || visible && Some(it.last_change) == last_change)
                .is_some()
            {
                return Ok(());
            }
            self.server.query("ROLLBACK").await?;
            sleep(PAUSE).await;
        }
        Err(Error::misconfigured("it has no key, and was never still for long enough to begin a copy")
            .help("give it a primary key, or grant LOCK TABLES so that weir can pause its writers for a moment").into())
    }

    /// A connection that holds off the table's writers, if the user may do that.
    async fn lock(&mut self, table: &Table) -> Result<Option<Server>> {
        let mut holder = Server::connect(&self.server.url).await?;
        match holder
            .query(format!(
                "SET lock_wait_timeout = 2; LOCK TABLES {} READ",
                table.definition.quoted()
            ))
            .await
        {
            Err(error) if error.kind == ErrorKind::Misconfigured => Ok(None),
            locked => locked.map(|_| Some(holder)),
        }
    }

    /// Follows the stream to the frontier, and says whether the watch's `nth` transaction and all
    /// before it were visible then.
    async fn is_visible(
        &mut self,
        frontier: &Frontier,
        nth: fn(&Watch) -> u64,
    ) -> Result<bool, Halt> {
        self.follower.follow(Some(&frontier.end), self.outlet).await?;
        let later = self.follower.watch.as_ref().map_or(0, |watch| watch.transactions - nth(watch));
        Ok(frontier.in_flight <= if self.server.ordered_commits { later } else { 0 })
    }
}

async fn send(follower: &mut Follower, batch: Batch, chunk: Chunk, outlet: &Outlet) {
    let bytes = batch.rows.bytes();
    let events = vec![Event::Copied(batch, chunk)];
    let decoded = Decoded { transactions: Vec::new(), events, spell: |_| String::new() };
    follower.send(bytes, Box::new(|| Ok(decoded)), outlet).await;
}

//! What a source gives the engine.

use std::{any::Any, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;

use crate::{
    Alteration, Batch, Conditions, Cursor, Error, Messages, Origin, Position, Result, Rows, Schema,
    Stamp, TableName, TransactionId,
};

#[async_trait]
pub trait Source: Send + Sync {
    /// Connects, and checks that reading can go on from `resume`, or can begin if there is none.
    /// The engine calls this again after a transient error; a source never retries by itself.
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened>;

    /// Fails if reading could not go on from a bookmark, though it is to begin at an earlier one.
    async fn check(&self, bookmark: &Bookmark) -> Result<()> {
        self.open(Some(bookmark)).await.map(drop)
    }

    /// Whether opening at a bookmark gives up the log so far, as opening at none does.
    fn begins_anew(&self, _bookmark: &Bookmark) -> bool {
        false
    }

    /// Hears that a pipeline is about to run, where a command would only `open` it.
    async fn attend(&self, _conditions: &Conditions) -> Result<()> {
        Ok(())
    }

    /// Waits to learn which partitions are this process's, and confines the next `open` to them.
    /// Its reader returns when they are wanted back. `None` if the log cannot be shared.
    async fn share(&self) -> Result<Option<Shares>> {
        Ok(None)
    }

    /// Hears that the target has stored this position. It must not wait.
    fn acknowledge(&self, _position: &Position) {}

    /// Waits until its server has heard that too, as a run that was meant to end is about to.
    async fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Writes a bookmark's position as the source's own tools do.
    fn spell(&self, bookmark: &Bookmark) -> Result<String>;

    /// The bookmark at a position that a person wrote, or else the log's end, for a pipeline that stands at `from`.
    async fn seek(&self, _from: &Bookmark, _position: Option<&str>) -> Result<Bookmark> {
        Err(Error::invalid("the position of this type of source cannot be set").help(
            "to load it all again, drop the target's tables and give the pipeline a new `name`",
        ))
    }
}

pub struct Shares {
    /// A transaction's position begins with its partition's name and a colon.
    pub partitions: Vec<String>,
    /// Those of the other processes.
    pub others: Vec<String>,
    /// No other process gets them while this is held, unless that takes too long.
    pub hold: Arc<dyn Any + Send + Sync>,
}

/// Reads single rows of a source, for the values that its log leaves out.
#[async_trait]
pub trait Lookup: Send + Sync {
    /// The rows that now have the keys of these images, in any order. They are no older than
    /// anything read from the log so far. `None` if the table no longer has this schema.
    async fn rows(&self, table: &TableName, rows: &Rows, images: &[u32]) -> Result<Option<Rows>>;
}

#[async_trait]
pub trait Reader: Send {
    /// Sends the log from [`Opened::start`] on, and from its present end on with the requested copies
    /// woven in. Returns only at the end of the data, or of a table's version; to stop sooner, the
    /// engine drops the future.
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest>;
}

/// What is left when a reader returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    None,
    /// The tables have changed. Opening at the last segment's end shows how.
    AfterReopening,
}

/// All that a source needs to read on from some point.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookmark {
    pub position: Position,
    /// The source's own notes about that point, such as its tables' definitions.
    pub memo: Arc<str>,
    /// Each partition's position is stored apart, as several processes may each move their own.
    pub is_divided: bool,
}

impl Bookmark {
    pub fn new(position: Position, memo: Arc<str>) -> Self {
        Self { position, memo, is_divided: false }
    }

    /// The error for a memo that a source cannot read.
    pub fn foreign() -> Error {
        Error::misconfigured("the target's checkpoint comes from another type of source")
            .help("give this pipeline a `name` of its own")
    }
}

pub struct Opened {
    pub start: Bookmark,
    /// `None` if tables become known only as their changes arrive.
    pub tables: Option<Vec<SourceTable>>,
    /// Tables that the log has dropped, and that have not come back.
    pub dropped: Vec<TableName>,
    /// Transactions that the target may have had already, from another tool or before a rewind.
    pub overlap: Position,
    /// What the log may not tell, each with its remedy.
    pub warnings: Vec<Error>,
    pub lookup: Option<Arc<dyn Lookup>>,
    /// No table may get ahead of the stored bookmark, as a person may edit and so renumber the log
    /// that follows it, or another process take over from it.
    pub in_step: bool,
    /// What changed since the bookmark is not known, so each table that has rows needs a resync.
    pub has_gap: bool,
    pub reader: Box<dyn Reader>,
}

impl Opened {
    /// A log and nothing more.
    pub fn new(start: Bookmark, reader: Box<dyn Reader>) -> Self {
        let (tables, dropped, overlap, warnings, lookup, in_step, has_gap) = Default::default();
        Self { start, tables, dropped, overlap, warnings, lookup, in_step, has_gap, reader }
    }
}

#[derive(Clone)]
pub struct SourceTable {
    pub schema: Arc<Schema>,
    /// The same for two tables only if they are one table on one server.
    pub address: String,
    pub estimated_rows: u64,
    /// Whether a target that lacks the table gets a copy.
    pub snapshot: bool,
    /// Changes when the table's columns do, and when its rows may have changed outside the log.
    pub version: String,
    /// `None` if nothing is known of how this version came about.
    pub alteration: Option<Alteration>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub copies: Vec<CopyRequest>,
    /// End at the log's present end, rather than follow it.
    pub once: bool,
    /// Aim to keep a segment within this many rows, so that a rate limit is smooth.
    pub segment_rows: usize,
    /// The positions of the unreadable events to pass over. Any table that one of them may have
    /// changed gets a new version.
    pub skips: BTreeSet<String>,
}

impl Assignment {
    /// Up to the log's present end, as fast as it goes.
    pub fn once(copies: Vec<CopyRequest>) -> Self {
        Self { copies, once: true, segment_rows: usize::MAX, skips: BTreeSet::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopyRequest {
    pub table: TableName,
    pub method: CopyMethod,
    /// Requests that share one of these must be met one after another, in the order given.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopyMethod {
    /// By key, between streamed changes, from the lowest of these cursors, or from the start if
    /// there are none. A row may arrive both streamed and copied.
    Chunks { after: Vec<Cursor> },
    /// Every row exactly once, as of one point in the log, with no changes in between.
    Whole,
}

/// A stretch of the log. Cutting it is serial and cheap; decoding it runs in parallel.
pub struct Segment {
    /// Holds every transaction completed so far.
    pub end: Bookmark,
    /// The transaction that goes on in the next segment, if the cut fell inside one.
    pub open: Option<TransactionId>,
    pub bytes: usize,
    pub content: Content,
}

pub enum Content {
    /// The source's own decoder.
    Log(Box<dyn FnOnce() -> Result<Decoded> + Send>),
    /// For the pipeline's converter.
    Messages(Messages),
}

impl Content {
    pub fn decoded(decoded: Decoded) -> Self {
        Self::Log(Box::new(|| Ok(decoded)))
    }

    /// Rows of a snapshot.
    pub fn copied(batch: Batch, chunk: Chunk) -> Self {
        let events = vec![Event::Copied(batch, chunk)];
        Self::decoded(Decoded { origin: Origin::of_copy(), events })
    }

    pub fn decode(self) -> Result<Decoded> {
        match self {
            Self::Log(decode) => decode(),
            Self::Messages(_) => Err(Error::invalid("this source's messages need a converter")),
        }
    }
}

#[derive(Clone)]
pub struct Decoded {
    pub origin: Origin,
    /// In source order for each table.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug)]
pub struct Transaction {
    pub id: TransactionId,
    /// Microseconds since 1970, in UTC.
    pub committed: Option<i64>,
}

#[derive(Clone)]
pub enum Event {
    Changes(Batch),
    Truncate(Arc<Schema>, Stamp),
    /// Rows of a snapshot, as inserts.
    Copied(Batch, Chunk),
}

impl Event {
    /// Of its last change in the log. A copy has none.
    pub fn last_stamp(&self) -> Option<Stamp> {
        match self {
            Self::Changes(batch) => batch.changes.last().map(|change| change.stamp),
            Self::Truncate(_, stamp) => Some(*stamp),
            Self::Copied(..) => None,
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        match self {
            Self::Changes(batch) | Self::Copied(batch, _) => &batch.schema,
            Self::Truncate(schema, _) => schema,
        }
    }
}

/// Where some copied rows stand in their table's snapshot.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The copy stands in for every change that was streamed before its first chunk.
    pub first: bool,
    pub last: bool,
    /// Where a [`CopyMethod::Chunks`] copy can resume once these rows are committed.
    pub cursor: Option<Cursor>,
}

/// Where a reader sends its segments. Sending waits while the pipeline is full.
pub struct Outlet(mpsc::Sender<Segment>);

impl Outlet {
    pub fn new() -> (Self, mpsc::Receiver<Segment>) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(sender), receiver)
    }

    pub async fn send(&self, segment: Segment) {
        if self.0.send(segment).await.is_err() {
            // The pipeline is stopping, and is about to drop the reader.
            std::future::pending::<()>().await;
        }
    }
}

//! Reads the binlog, and cuts it into segments.

mod events;
mod statements;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{FutureExt, StreamExt};
use mysql_async::{BinlogStream, binlog::events::Event};
use weir_manifest::ServerUrl;
use weir_model::{Bookmark, Decoded, Error, Outlet, Result, Segment, TableName, Transaction};

use super::{
    binlog::TableMap,
    pending::Pending,
    position::{self, Numbering, Origins, Point},
    server::{PATIENT, explain_denial},
    tables::{Memo, Tables},
    watch::Watch,
};
use crate::client;

/// A segment ends with the first transaction that takes it past this size.
const SEGMENT_BYTES: usize = 256 << 10;
/// A transaction is cut once it takes a segment past this many times that size.
const CUT_FACTOR: usize = 4;
/// Turns a limit in rows into one in bytes, since rows are not counted until they are decoded.
const SMALL_ROW_BYTES: usize = 32;
/// An idle server sends a heartbeat each second.
const HEARTBEAT: &str =
    "@master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000";
const SILENCE: Duration = Duration::from_secs(20);

pub(super) struct Follower {
    pub tables: Tables,
    pub watch: Option<Watch>,
    stream: BinlogStream,
    numbering: Numbering,
    origins: Origins,
    /// Where the next event begins.
    point: Point,
    /// The last point between transactions.
    boundary: Point,
    /// Kept up under [`Numbering::Gtid`]. Otherwise `boundary` says the same.
    done: Bookmark,
    open: Option<Open>,
    /// By the server's number for a table: its last map event, and what that came to.
    maps: HashMap<u64, (Vec<u8>, Option<Arc<TableMap>>)>,
    pending: Pending,
    /// Whether anything has been read since the last segment.
    moved: bool,
    segment_bytes: usize,
    /// The notes as they will be once the open transaction has ended, and the session with it.
    revised: Option<Memo>,
    /// Whether that is because of DDL on a followed table.
    met_ddl: bool,
    /// Reading on would pass over whatever could not be read.
    failed: bool,
}

/// Why reading ends early.
pub(super) enum Halt {
    /// All up to the change has been sent, with notes for a new session to start from.
    TablesChanged,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The transaction being read.
struct Open {
    transaction: Transaction,
    /// After BEGIN. Without one, a transaction is a single statement.
    begun: bool,
    xa: bool,
    /// The events that follow come out of one compressed event.
    compressed: bool,
    xid: String,
    changed: Vec<TableName>,
    doubted: BTreeSet<TableName>,
    /// Each with how many pieces were pending then, until those have been sent.
    savepoints: Vec<(String, Option<usize>)>,
    /// Part of it has been sent.
    cut: bool,
}

impl Open {
    fn new(transaction: Transaction) -> Self {
        let (begun, xa, compressed, xid, changed, doubted, savepoints, cut) = Default::default();
        Self { transaction, begun, xa, compressed, xid, changed, doubted, savepoints, cut }
    }
}

impl Follower {
    pub(super) async fn connect(url: &ServerUrl, start: Bookmark, tables: Tables) -> Result<Self> {
        let (mut file, numbering) = (String::new(), tables.memo.numbering);
        let request = position::request(numbering, &start.position, &mut file)?;
        let stream = client::connect(url, &format!("{PATIENT}, {HEARTBEAT}"))
            .await?
            .get_binlog_stream(request)
            .await;
        let stream = stream.map_err(|error| explain_denial(client::classify(error)))?;
        let (watch, origins, point, boundary, open, maps, pending, moved) = Default::default();
        let mut follower = Self {
            tables,
            watch,
            stream,
            numbering,
            origins,
            point,
            boundary,
            done: start,
            open,
            maps,
            pending,
            moved,
            segment_bytes: SEGMENT_BYTES,
            revised: None,
            met_ddl: false,
            failed: false,
        };
        // The first event says which file the log goes on in, if the server still has it.
        let first = follower.wait().await?;
        follower.handle(first)?;
        Ok(follower)
    }

    pub(super) fn pace(&mut self, segment_rows: usize) {
        self.segment_bytes = SEGMENT_BYTES.min(segment_rows.saturating_mul(SMALL_ROW_BYTES));
    }

    /// Sends every transaction that begins before `end`, or all that ever come.
    pub(super) async fn follow(
        &mut self,
        end: Option<&Point>,
        outlet: &Outlet,
    ) -> Result<(), Halt> {
        let followed = self.read_on(end, outlet).await;
        self.failed = followed.is_err();
        followed
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed
    }

    async fn read_on(&mut self, end: Option<&Point>, outlet: &Outlet) -> Result<(), Halt> {
        while self.open.is_some() || end.is_none_or(|end| self.point.number < end.number) {
            let event = match self.stream.next().now_or_never() {
                Some(event) => received(event)?,
                None => {
                    if self.open.is_none() {
                        self.cut(outlet).await?;
                    }
                    self.wait().await?
                }
            };
            let was_open = self.open.is_some();
            if let Err(error) = self.handle(event) {
                // Load all that comes before the stop.
                self.open.iter().for_each(|open| self.pending.roll_back(&open.transaction.id, 0));
                self.open.take_if(|open| !open.cut);
                return Ok(self.cut(outlet).await.and(Err(error))?);
            }
            if let Some(memo) = self.revised.take_if(|_| self.open.is_none()) {
                self.done.memo = memo.write()?;
                return self.cut(outlet).await.map_err(Halt::from).and(Err(Halt::TablesChanged));
            }
            let full = match self.open {
                Some(_) => self.pending.bytes >= self.segment_bytes * CUT_FACTOR,
                None => was_open && self.pending.bytes >= self.segment_bytes,
            };
            if full {
                self.cut(outlet).await?;
            }
        }
        Ok(self.cut(outlet).await?)
    }

    /// Reads up to `end` and sends nothing, to find whether the present definitions fit all of it.
    pub(super) async fn refuse_ddl(mut self, end: &Point) -> Result<()> {
        while self.point.number < end.number {
            let (event, at) = (self.wait().await?, self.boundary.clone());
            self.handle(event)?;
            self.pending = Pending::default();
            if self.met_ddl {
                return Err(Error::misconfigured(format!(
                    "a table was altered at {at}, so its columns at `start` are not known"
                ))
                .help("start after that point, or remove `start` and take a snapshot"));
            }
        }
        Ok(())
    }

    fn revise(&mut self) -> &mut Memo {
        self.revised.get_or_insert_with(|| self.tables.memo.clone())
    }

    /// Sends a segment that ends where the follower stands.
    pub(super) async fn send(
        &mut self,
        bytes: usize,
        decode: Box<dyn FnOnce() -> Result<Decoded> + Send>,
        outlet: &Outlet,
    ) {
        let end = match self.numbering {
            Numbering::Gtid => self.done.clone(),
            Numbering::Offset => {
                Bookmark { position: self.boundary.position(), memo: self.done.memo.clone() }
            }
        };
        let open = self.open.as_ref().map(|open| open.transaction.id.clone());
        outlet.send(Segment { end, open, bytes, decode }).await;
    }

    async fn cut(&mut self, outlet: &Outlet) -> Result<()> {
        if !std::mem::take(&mut self.moved) {
            return Ok(());
        }
        let (pending, spell) = (std::mem::take(&mut self.pending), self.numbering.speller());
        let bytes = pending.bytes;
        match self.watch.as_mut().filter(|watch| watch.keys.is_some() && watch.last_change > 0) {
            Some(watch) => {
                let decoded = pending.decode(spell)?;
                watch.note_keys(&decoded);
                self.send(bytes, Box::new(|| Ok(decoded)), outlet).await;
            }
            None => self.send(bytes, Box::new(move || pending.decode(spell)), outlet).await,
        }
        if let Some(open) = &mut self.open {
            // The segment that ends this transaction is cut at once, so that it can commit whole.
            (open.cut, self.pending.bytes) = (true, self.segment_bytes);
            open.savepoints.iter_mut().for_each(|(_, mark)| *mark = None);
        }
        Ok(())
    }

    async fn wait(&mut self) -> Result<Event> {
        let event = tokio::time::timeout(SILENCE, self.stream.next()).await;
        received(event.map_err(|_| Error::transient("the server has sent nothing for 20 s"))?)
    }
}

fn received(event: Option<mysql_async::Result<Event>>) -> Result<Event> {
    const CANNOT_SEND_LOG: u16 = 1236;
    match event {
        Some(Ok(event)) => Ok(event),
        Some(Err(mysql_async::Error::Server(error))) if error.code == CANNOT_SEND_LOG => {
            Err(Error::misconfigured(format!(
                "the server cannot send its binlog from that point: {}",
                error.message
            ))
            .help(
                "check `start`. If the log was purged, run `weir resync FILE --from-now`, and raise `binlog_expire_logs_seconds`",
            ))
        }
        Some(Err(error)) => Err(explain_denial(client::classify(error))),
        None => Err(Error::transient("the server ended the binlog stream")),
    }
}

//! Reads the log for the followed tables, and cuts it into segments.
//!
//! `entries` and `statements` say what each does, and changes are `pending` until the next cut.

mod entries;
mod pending;
mod statements;

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use pending::Pending;
use weir_manifest::ServerUrl;
use weir_model::{
    Assignment, Bookmark, Content, Error, Outlet, Position, Result, Segment, TableName, Transaction,
};
use weir_snapshot::Halt;

use super::{
    decode::TableMap,
    log::{
        Entry, Item, Log,
        xa::{Branches, Release},
    },
    position::{Numbering, Point},
    tables::{Memo, Tables},
    watch::Watch,
};

/// A segment ends with the first transaction that takes it past this size.
const SEGMENT_BYTES: usize = 256 << 10;
/// A transaction is cut once it takes a segment past this many times that size.
const CUT_FACTOR: usize = 4;
/// Turns a limit in rows into one in bytes, since rows are not counted until they are decoded.
const SMALL_ROW_BYTES: usize = 32;

pub(super) struct Follower {
    pub tables: Tables,
    pub watch: Option<Watch>,
    /// The last point between transactions.
    pub boundary: Point,
    url: ServerUrl,
    log: Log,
    numbering: Numbering,
    start: Position,
    /// Its position is kept up unless by [`Numbering::Offset`], where `boundary` says the same.
    done: Bookmark,
    open: Option<Open>,
    branches: Branches,
    /// What is left of an XA transaction that has just committed. It comes before the log's next item.
    released: VecDeque<Item>,
    /// By the server's number for a table.
    maps: HashMap<u64, Mapped>,
    pending: Pending,
    /// Whether anything has been read since the last segment.
    moved: bool,
    segment_bytes: usize,
    /// The [`Point::number`] of each event to pass over.
    skips: BTreeSet<u64>,
    /// The notes as they will be once the open transaction has ended, and the session with it.
    revised: Option<Memo>,
    /// Whether that is because of DDL on a followed table.
    met_ddl: bool,
    /// Whether a write that was logged as a statement has been warned of.
    met_statement: bool,
    /// Reading on would pass over whatever could not be read.
    failed: bool,
}

/// A table's last map event, if the same again would come to the same, and what it came to.
type Mapped = (Option<Vec<u8>>, Option<Arc<TableMap>>);

/// The transaction being read.
struct Open {
    transaction: Transaction,
    /// Nothing more in it matters.
    ignored: bool,
    changed: Vec<TableName>,
    doubted: BTreeSet<TableName>,
    /// Each with how many pieces were pending then, until those have been sent.
    savepoints: Vec<(String, Option<usize>)>,
    /// Part of it has been sent.
    cut: bool,
}

impl Open {
    fn new(transaction: Transaction, ignored: bool) -> Self {
        let (changed, doubted, savepoints, cut) = Default::default();
        Self { transaction, ignored, changed, doubted, savepoints, cut }
    }
}

impl Follower {
    pub(super) async fn connect(url: &ServerUrl, start: Bookmark, tables: Tables) -> Result<Self> {
        let numbering = tables.memo.numbering;
        let log = Log::open(url, numbering, &start.position).await?;
        let (watch, open, branches, released, maps, pending, skips) = Default::default();
        Ok(Self {
            tables,
            watch,
            boundary: log.point().clone(),
            url: url.clone(),
            log,
            numbering,
            start: start.position.clone(),
            done: start,
            open,
            branches,
            released,
            maps,
            pending,
            moved: true,
            segment_bytes: SEGMENT_BYTES,
            skips,
            revised: None,
            met_ddl: false,
            met_statement: false,
            failed: false,
        })
    }

    pub(super) fn assign(&mut self, Assignment { segment_rows, skips, .. }: &Assignment) {
        self.segment_bytes = SEGMENT_BYTES.min(segment_rows.saturating_mul(SMALL_ROW_BYTES));
        self.skips =
            skips.iter().filter_map(|text| Point::parse(text)).map(|it| it.number).collect();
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
        while self.open.is_some() || end.is_none_or(|end| self.log.point().number < end.number) {
            let item = match self.released.pop_front() {
                Some(item) => item,
                None => self.next(outlet).await?,
            };
            let ends = item.ends;
            if let Err(error) = self.handle(item) {
                // Load all that comes before the stop.
                self.open.iter().for_each(|open| self.pending.roll_back(&open.transaction.id, 0));
                self.open.take_if(|open| !open.cut);
                return Ok(self.cut(outlet).await.and(Err(error))?);
            }
            if let Some(memo) = self.revised.take_if(|_| self.open.is_none()) {
                (self.done.memo, self.moved) = (memo.write()?, true);
                return self.cut(outlet).await.map_err(Halt::from).and(Err(Halt::TablesChanged));
            }
            let full = match self.open {
                Some(_) => self.pending.bytes >= self.segment_bytes * CUT_FACTOR,
                None => ends && self.pending.bytes >= self.segment_bytes,
            };
            if full {
                self.cut(outlet).await?;
            }
        }
        Ok(self.cut(outlet).await?)
    }

    /// The log's next item, or the first of an XA transaction that it commits. An idle source ends
    /// the segment.
    async fn next(&mut self, outlet: &Outlet) -> Result<Item> {
        let mut item = match self.log.ready()? {
            Some(item) => item,
            None => {
                if self.open.is_none() {
                    self.cut(outlet).await?;
                }
                self.log.next().await?
            }
        };
        let branch = match self.branches.divert(&mut item) {
            Some(Release::Branch(branch)) => Some(branch),
            Some(Release::Unseen(xid)) if !self.followed().is_empty() => {
                self.branches.search(&self.url, &xid, &self.point(item.at)).await?
            }
            _ => return Ok(item),
        };
        let unheld = || vec![Item { at: item.at, entry: Entry::Unheld(None), ends: false }];
        self.released.extend(branch.map_or_else(unheld, |branch| branch.into_items()));
        let nothing = Item { at: item.at, entry: Entry::Nothing, ends: false };
        self.released.push_back(item);
        Ok(nothing)
    }

    /// Reads up to `end` and sends nothing, to find whether the present definitions fit all of it.
    pub(super) async fn refuse_ddl(mut self, end: &Point) -> Result<()> {
        while self.log.point().number < end.number {
            let (mut item, at) = (self.log.next().await?, self.boundary.clone());
            // Whatever else is wrong will stop the stream when it gets there.
            if !matches!(item.entry, Entry::Begin(_) | Entry::Statement(..)) {
                item.entry = Entry::Nothing;
            }
            drop(self.handle(item));
            self.pending = Pending::default();
            if self.met_ddl {
                return Err(Error::misconfigured(format!("a table was altered at {at}, so its columns before that are not known"))
                    .help("start after that point, or take a snapshot: remove any `start`, or run `weir resync FILE --from-now`"));
            }
        }
        Ok(())
    }

    fn point(&self, number: u64) -> Point {
        Point { number, ..self.log.point().clone() }
    }

    fn revise(&mut self) -> &mut Memo {
        self.revised.get_or_insert_with(|| self.tables.memo.clone())
    }

    fn position(&self) -> Position {
        match self.numbering {
            Numbering::Offset => self.boundary.position(),
            Numbering::Gtid | Numbering::Domain => self.done.position.clone(),
        }
    }

    /// Sends a segment that ends where the follower stands.
    pub(super) async fn send(&mut self, bytes: usize, content: Content, outlet: &Outlet) {
        let end = Bookmark::new(self.position(), self.done.memo.clone());
        let open = self.open.as_ref().map(|open| open.transaction.id.clone());
        outlet.send(Segment { end, open, bytes, content }).await;
    }

    async fn cut(&mut self, outlet: &Outlet) -> Result<()> {
        if !std::mem::take(&mut self.moved) {
            return Ok(());
        }
        let (pending, spell) = (std::mem::take(&mut self.pending), self.numbering.speller());
        let bytes = pending.bytes;
        match self.watch.as_mut().filter(|watch| watch.needs_keys()) {
            Some(watch) => {
                let decoded = pending.decode(spell)?;
                watch.touched.note(&decoded);
                self.send(bytes, Content::decoded(decoded), outlet).await;
            }
            None => {
                self.send(bytes, Content::Log(Box::new(move || pending.decode(spell))), outlet)
                    .await
            }
        }
        if let Some(open) = &mut self.open {
            // The segment that ends this transaction is cut at once, so that it can commit whole.
            (open.cut, self.pending.bytes) = (true, self.segment_bytes);
            open.savepoints.iter_mut().for_each(|(_, mark)| *mark = None);
        }
        Ok(())
    }
}

//! What each event of the binlog means, given those before it.

use mysql_async::binlog::{
    BinlogChecksumAlg, BinlogVersion, EventFlags,
    EventType::{self, *},
    StatusVarKey,
    events::{Event, GtidEvent, PreviousGtidsEvent, QueryEvent, RotateEvent, StatusVarVal},
};
use weir_model::{Error, Position, Result, TableName, TransactionId};

use super::mariadb;
use crate::source::{
    decode::{self, RowsEvent, RowsForm},
    position::{self, Origins, Point},
    statement::{self, Statement},
};

#[derive(Default)]
pub(super) struct Interpreter {
    /// Where the next event begins.
    pub point: Point,
    origins: Origins,
    open: Option<Framing>,
    /// That of the last BEGIN.
    thread: Option<u32>,
}

struct Framing {
    /// After BEGIN. Without one, a transaction is a single statement.
    begun: bool,
    /// The events that follow come out of one compressed event.
    compressed: bool,
}

pub(in crate::source) struct Item {
    /// The [`Point::number`] where it begins.
    pub at: u64,
    pub entry: Entry,
    /// It is the last of its transaction.
    pub ends: bool,
}

pub(in crate::source) enum Entry {
    Begin(Begin),
    Statement(Statement, Author),
    Map(Box<[u8]>),
    Rows(RowsEvent),
    /// Ends the first phase of an XA transaction, which may be its only one.
    Prepare {
        one_phase: bool,
    },
    /// These tables changed in an XA transaction whose rows are not at hand. `None` if any may have.
    Unheld(Option<Vec<TableName>>),
    /// Opens a file, which was created at this second.
    File(i64),
    /// The transactions of all earlier files.
    Earlier(Position),
    Unreadable(Box<Error>),
    Nothing,
}

pub(in crate::source) struct Begin {
    pub gtid: Option<TransactionId>,
    /// When it was first committed, and when on this server, in microseconds since 1970.
    pub committed: i64,
    pub logged: i64,
    /// MySQL says so only in the next entry.
    pub xa: bool,
    /// What it holds has not taken effect.
    pub void: bool,
}

/// The session that ran a statement.
#[derive(Clone, Copy)]
pub(in crate::source) struct Author {
    pub server: u32,
    pub thread: u32,
    /// Of the statement's text, unless that is ASCII.
    pub collation: Option<u16>,
}

impl Interpreter {
    pub(super) fn in_transaction(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn item(&mut self, event: &Event) -> Item {
        let (header, was_open) = (event.header(), self.open.is_some());
        let kind = EventType::try_from(header.event_type_raw()).unwrap_or(UNKNOWN_EVENT);
        let (mut at, mut is_sound) = (self.point.number, true);
        if !self.open.as_ref().is_some_and(|open| open.compressed) {
            is_sound = matches_checksum(event);
            // Events that the server repeats at the start of a stream have no place in it.
            if header.log_pos() != 0 && kind != ROTATE_EVENT {
                self.point.advance(header.log_pos());
                // A stream by GTID leaves out transactions without a word.
                at = at.max(self.point.number.saturating_sub(header.event_size().into()));
            }
        }
        let entry = match is_sound {
            true => self.entry(event, kind),
            false => Err(Error::fatal("an event does not match its checksum")
                .help("run again; if it recurs, the file is damaged: check it with `mysqlbinlog --verify-binlog-checksum`")),
        };
        Item {
            at,
            entry: entry.unwrap_or_else(|error| Entry::Unreadable(error.into())),
            ends: was_open && self.open.is_none(),
        }
    }

    fn entry(&mut self, event: &Event, kind: EventType) -> Result<Entry> {
        let header = event.header();
        Ok(match (kind, header.event_type_raw()) {
            (_, raw) if let Some(form) = RowsForm::of(raw) => {
                Entry::Rows(RowsEvent::new(event, form, self.thread))
            }
            (TABLE_MAP_EVENT, _) => Entry::Map(event.data().into()),
            (GTID_EVENT | ANONYMOUS_GTID_EVENT | GTID_TAGGED_LOG_EVENT, _) => self.begin(event)?,
            (_, mariadb::GTID) => {
                let (begin, begun) = mariadb::begin(event).ok_or_else(decode::damaged)?;
                self.open = Some(Framing { begun, compressed: false });
                Entry::Begin(begin)
            }
            (QUERY_EVENT, raw) | (_, raw @ mariadb::COMPRESSED_QUERY) => {
                self.query(event, raw == mariadb::COMPRESSED_QUERY)?
            }
            (XID_EVENT, _) => {
                self.open = None;
                Entry::Nothing
            }
            (XA_PREPARE_LOG_EVENT, _) => {
                self.open = None;
                Entry::Prepare { one_phase: event.data().first() == Some(&1) }
            }
            (TRANSACTION_PAYLOAD_EVENT, _) => {
                self.open.iter_mut().for_each(|open| open.compressed = true);
                Entry::Nothing
            }
            (ROTATE_EVENT, _) => self.rotate(event).map(|()| Entry::Nothing)?,
            (FORMAT_DESCRIPTION_EVENT, _) => Entry::File(header.timestamp().into()),
            (PREVIOUS_GTIDS_EVENT, _) => {
                let earlier: PreviousGtidsEvent<'_> =
                    event.read_event().map_err(|_| decode::damaged())?;
                Entry::Earlier(position::earlier(&earlier))
            }
            (_, mariadb::GTID_LIST) => {
                Entry::Earlier(mariadb::earlier(event).ok_or_else(decode::damaged)?)
            }
            (EXECUTE_LOAD_QUERY_EVENT, _) => {
                return Err(Error::fatal("LOAD DATA was logged as a statement, without its rows")
                    .help("keep `binlog_format = ROW` in every session"));
            }
            (INCIDENT_EVENT, _) => {
                self.open.take_if(|open| !open.begun);
                return Err(Error::fatal("the server notes that its log lacks changes"));
            }
            (
                HEARTBEAT_EVENT
                | STOP_EVENT
                | ROWS_QUERY_EVENT
                | INTVAR_EVENT
                | RAND_EVENT
                | USER_VAR_EVENT
                | BEGIN_LOAD_QUERY_EVENT
                | APPEND_BLOCK_EVENT
                | VIEW_CHANGE_EVENT
                | TRANSACTION_CONTEXT_EVENT,
                _,
            ) => Entry::Nothing,
            (_, raw) if mariadb::IRRELEVANT.contains(&raw) => Entry::Nothing,
            _ if header.flags().contains(EventFlags::LOG_EVENT_IGNORABLE_F) => Entry::Nothing,
            (_, raw) => {
                return Err(Error::fatal(format!("weir does not know events of type {raw}"))
                    .help("a later version of weir may"));
            }
        })
    }

    fn begin(&mut self, event: &Event) -> Result<Entry> {
        self.open = Some(Framing { begun: false, compressed: false });
        let gtid: GtidEvent = event.read_event().map_err(|_| decode::damaged())?;
        let or = |micros: u64, fallback| if micros == 0 { fallback } else { micros.cast_signed() };
        let logged = or(
            gtid.immediate_commit_timestamp(),
            i64::from(event.header().timestamp()) * 1_000_000,
        );
        let committed = or(gtid.original_commit_timestamp(), logged);
        Ok(Entry::Begin(Begin {
            gtid: (gtid.gno() != 0).then(|| self.origins.id(&gtid)),
            committed,
            logged,
            xa: false,
            void: false,
        }))
    }

    fn query(&mut self, event: &Event, compressed: bool) -> Result<Entry> {
        let mut query: QueryEvent<'_> = event.read_event().map_err(|_| decode::damaged())?;
        if compressed {
            let text = decode::inflate(query.query_raw()).ok_or_else(decode::damaged)?;
            query = query.with_query(text);
        }
        let may_be_temporary =
            event.header().flags().contains(EventFlags::LOG_EVENT_THREAD_SPECIFIC_F);
        let statement = match statement::read(&query.query(), &query.schema()) {
            Statement::Truncate(table) | Statement::Alter(table, _) if may_be_temporary => {
                Statement::Replace(vec![table])
            }
            statement => statement,
        };
        match (&statement, &mut self.open) {
            (Statement::Begin { .. }, Some(open)) => {
                (open.begun, self.thread) = (true, Some(query.thread_id()))
            }
            (Statement::Commit | Statement::Rollback(None), _)
            | (_, Some(Framing { begun: false, .. })) => self.open = None,
            _ => {}
        }
        let collation = (!query.query_raw().is_ascii()).then(|| {
            match query
                .status_vars()
                .get_status_var(StatusVarKey::Charset)
                .as_ref()
                .map(|it| it.get_value())
            {
                Some(Ok(StatusVarVal::Charset { charset_client, .. })) => charset_client,
                _ => 0,
            }
        });
        let (server, thread) = (event.header().server_id(), query.thread_id());
        Ok(Entry::Statement(statement, Author { server, thread, collation }))
    }

    fn rotate(&mut self, event: &Event) -> Result<()> {
        // The first event comes before the driver knows of checksums, so it may still end in one.
        let data =
            if self.point == Point::default() { without_checksum(event) } else { event.data() };
        let (offset, name) = data.split_first_chunk().ok_or_else(decode::damaged)?;
        let rotation = RotateEvent::new(u64::from_le_bytes(*offset), name);
        self.point = Point::new(&rotation.name(), rotation.position())?;
        Ok(())
    }
}

fn matches_checksum(event: &Event) -> bool {
    const CRC32: BinlogChecksumAlg = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
    let has_one = event.footer().get_checksum_alg() == Ok(Some(CRC32));
    event
        .checksum()
        .filter(|_| has_one)
        .is_none_or(|it| u32::from_le_bytes(it) == event.calc_checksum(CRC32))
}

/// An event's data, less its last four bytes if they are its checksum.
fn without_checksum(event: &Event) -> &[u8] {
    let data = event.data();
    let Some((body, stated)) = data.split_last_chunk() else { return data };
    let mut whole = Vec::new();
    let written = event.write(BinlogVersion::Version4, &mut whole);
    let summed = written
        .ok()
        .and_then(|()| whole.split_last_chunk::<4>())
        .map(|(it, _)| crc32fast::hash(it));
    if summed == Some(u32::from_le_bytes(*stated)) { body } else { data }
}

//! What each kind of event does. One that might change a followed table and is not understood
//! stops the stream.

use std::sync::Arc;

use mysql_async::binlog::{
    BinlogChecksumAlg, EventFlags,
    EventType::{self, *},
    events::{Event, GtidEvent, RotateEvent},
};
use tracing::warn;
use weir_model::{Error, ErrorKind, Result, TableName, Transaction, TransactionId};

use super::{Follower, Open};
use crate::source::{
    binlog::{self, TableMap},
    pending::Piece,
    position::{Numbering, Point},
    tables::selects,
};

const AFRESH: &str =
    "all before it is loaded; `weir resync FILE --from-now` goes on from the present";

impl Follower {
    pub(super) fn handle(&mut self, event: Event) -> Result<()> {
        let before = self.point.number;
        self.dispatch(event).map_err(|error| match error.kind {
            ErrorKind::Transient => error,
            _ => {
                error.within(format_args!("at {}", Point { number: before, ..self.point.clone() }))
            }
        })?;
        if self.open.is_none() && self.boundary != self.point {
            (self.boundary, self.moved) = (self.point.clone(), true);
        }
        Ok(())
    }

    fn dispatch(&mut self, event: Event) -> Result<()> {
        let (header, start) = (event.header(), self.point.number);
        let kind = EventType::try_from(header.event_type_raw()).unwrap_or(UNKNOWN_EVENT);
        if !self.open.as_ref().is_some_and(|open| open.compressed) {
            verify_checksum(&event)?;
            // Events that the server repeats at the start of a stream have no place in it.
            if header.log_pos() != 0 && kind != ROTATE_EVENT {
                self.point.advance(header.log_pos());
            }
        }
        match kind {
            GTID_EVENT | ANONYMOUS_GTID_EVENT | GTID_TAGGED_LOG_EVENT => {
                self.begin(&event, start)?
            }
            QUERY_EVENT => self.query(&event, start)?,
            TABLE_MAP_EVENT => self.map_table(event.data())?,
            WRITE_ROWS_EVENT
            | UPDATE_ROWS_EVENT
            | DELETE_ROWS_EVENT
            | WRITE_ROWS_EVENT_V1
            | UPDATE_ROWS_EVENT_V1
            | DELETE_ROWS_EVENT_V1
            | PARTIAL_UPDATE_ROWS_EVENT => self.rows(event, kind)?,
            XID_EVENT => self.commit(),
            XA_PREPARE_LOG_EVENT => self.prepare(event.data().first() == Some(&1))?,
            TRANSACTION_PAYLOAD_EVENT => self.open()?.compressed = true,
            ROTATE_EVENT => self.rotate(&event)?,
            EXECUTE_LOAD_QUERY_EVENT => {
                let message = "LOAD DATA was logged as a statement, without its rows; keep `binlog_format = ROW` in every session";
                return Err(Error::fatal(message).help(AFRESH));
            }
            INCIDENT_EVENT => {
                return Err(
                    Error::fatal("the server notes that its log lacks changes").help(AFRESH)
                );
            }
            FORMAT_DESCRIPTION_EVENT
            | PREVIOUS_GTIDS_EVENT
            | HEARTBEAT_EVENT
            | STOP_EVENT
            | ROWS_QUERY_EVENT
            | INTVAR_EVENT
            | RAND_EVENT
            | USER_VAR_EVENT
            | BEGIN_LOAD_QUERY_EVENT
            | APPEND_BLOCK_EVENT
            | VIEW_CHANGE_EVENT
            | TRANSACTION_CONTEXT_EVENT => {}
            _ if header.flags().contains(EventFlags::LOG_EVENT_IGNORABLE_F) => {}
            _ => {
                let message =
                    format!("weir does not know events of type {}", header.event_type_raw());
                return Err(Error::fatal(message).help("a later version of weir may"));
            }
        }
        Ok(())
    }

    fn rotate(&mut self, event: &Event) -> Result<()> {
        let mut reader = event.data();
        // The first event comes before the driver knows of checksums, so it may still end in one.
        if self.point == Point::default() {
            reader = binlog::without_checksum(event);
        }
        let (offset, name) = reader.split_first_chunk().ok_or_else(binlog::damaged)?;
        let rotation = RotateEvent::new(u64::from_le_bytes(*offset), name);
        self.point = Point::new(&rotation.name(), rotation.position())?;
        // Numbers are reused after a restart of the server, and would otherwise pile up.
        self.maps.clear();
        Ok(())
    }

    fn begin(&mut self, event: &Event, start: u64) -> Result<()> {
        if self.open.is_some() {
            return Err(
                Error::fatal("a transaction has no end, or could not be decompressed").help(AFRESH)
            );
        }
        let gtid: GtidEvent = event.read_event().map_err(|_| binlog::damaged())?;
        let id = match self.numbering {
            Numbering::Offset => {
                TransactionId { partition: self.point.base.clone(), number: start }
            }
            Numbering::Gtid if gtid.gno() != 0 => self.origins.id(&gtid),
            Numbering::Gtid => return Err(Error::fatal("a transaction has no GTID").help(AFRESH)),
        };
        let precise = [gtid.original_commit_timestamp(), gtid.immediate_commit_timestamp()];
        let micros = precise.into_iter().find(|&micros| micros != 0);
        let micros = micros.unwrap_or(u64::from(event.header().timestamp()) * 1_000_000);
        self.open = Some(Open::new(Transaction { id, committed: micros.try_into().ok() }));
        Ok(())
    }

    pub(super) fn commit(&mut self) {
        let Some(Open { transaction: Transaction { id, .. }, .. }) = self.open.take() else {
            return;
        };
        if self.numbering == Numbering::Gtid {
            self.done.position.insert(&id.partition, id.number..=id.number);
        }
        self.watch.iter_mut().for_each(|watch| watch.transactions += 1);
    }

    pub(super) fn open(&mut self) -> Result<&mut Open> {
        self.open.as_mut().ok_or_else(|| {
            Error::fatal("the stream begins inside a transaction")
                .help("give the offset of a GTID or BEGIN event as `start`, and the pipeline a new `name`")
        })
    }

    fn prepare(&mut self, one_phase: bool) -> Result<()> {
        let Open { xid, changed, .. } = self.open()?;
        let (xid, changed) = (xid.clone(), changed.clone());
        if one_phase {
            changed
                .iter()
                .try_for_each(|name| self.doubt(name, "was changed by an XA transaction"))?;
        } else if !changed.is_empty() {
            let names =
                changed.iter().map(|name| (name.database.to_string(), name.table.to_string()));
            self.revise().prepared.insert(xid, names.collect());
        }
        self.commit();
        Ok(())
    }

    fn map_table(&mut self, data: &[u8]) -> Result<()> {
        let (number, body) = binlog::table_number(data)?;
        if self.maps.get(&number).is_some_and(|(last, _)| last == body) {
            return Ok(());
        }
        let (name, id) = (binlog::table_name(body)?, self.open()?.transaction.id.clone());
        let (remembered, map) = match self.tables.known.get(&name) {
            // Not remembered, since a later transaction with the same map is not skipped.
            Some(table) if table.skips(&id) => (&[][..], None),
            Some(table) => (
                body,
                Some(Arc::new(TableMap::new(table.clone(), body).map_err(|it| it.help(AFRESH))?)),
            ),
            None if !selects(&self.tables.patterns, &name) || self.revised.is_some() => {
                (body, None)
            }
            None if self.tables.surveyed.contains(&id) => (&[][..], None),
            None if self.tables.memo.hidden.contains(&name.to_string()) => {
                warn!("passing over changes to {name}, which the user may not read");
                (body, None)
            }
            // It was being created just as the catalog was read, unless it cannot be seen at all.
            None => {
                self.revise().hidden.insert(name.to_string());
                (body, None)
            }
        };
        self.maps.insert(number, (remembered.to_vec(), map));
        Ok(())
    }

    fn rows(&mut self, event: Event, kind: EventType) -> Result<()> {
        let (number, _) = binlog::table_number(event.data())?;
        let (_, map) = self.maps.get(&number).ok_or_else(binlog::damaged)?;
        let Some(map) = map.clone() else { return Ok(()) };
        let name = &map.table.schema.name;
        if kind == PARTIAL_UPDATE_ROWS_EVENT || !map.has_whole_images(&event)? {
            return self.doubt(name, "had a change logged with partial rows; keep `binlog_row_image = FULL` and `binlog_row_value_options = ''` in every session");
        }
        self.push(name, Piece::Rows(map.clone(), event))
    }

    pub(super) fn push(&mut self, table: &TableName, piece: Piece) -> Result<()> {
        self.watch.iter_mut().for_each(|watch| watch.note_change(table));
        let Some(open) = &mut self.open else { return Ok(()) };
        if !open.changed.contains(table) {
            open.changed.push(table.clone());
        }
        // An XA transaction may yet be rolled back, long after it is logged.
        if !open.xa && !open.doubted.contains(table) {
            self.moved = true;
            self.pending.push(&open.transaction, piece);
        }
        Ok(())
    }
}

fn verify_checksum(event: &Event) -> Result<()> {
    const CRC32: BinlogChecksumAlg = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
    let has_one = event.footer().get_checksum_alg() == Ok(Some(CRC32));
    match event.checksum().filter(|_| has_one) {
        Some(stated) if u32::from_le_bytes(stated) != event.calc_checksum(CRC32) => {
            Err(Error::fatal("an event does not match its checksum")
                .help("run again; if it recurs, the file is damaged: check it with `mysqlbinlog --verify-binlog-checksum`"))
        }
        _ => Ok(()),
    }
}

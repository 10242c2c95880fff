//! What each kind of event does. One that might change a followed table and is not understood
//! stops the stream.

use std::sync::Arc;

use mysql_async::binlog::{
    BinlogChecksumAlg, EventFlags,
    EventType::{self, *},
    events::{Event, GtidEvent, QueryEvent, RotateEvent},
};
use tracing::warn;
use weir_model::{Error, ErrorKind, Result, TableName, Transaction, TransactionId};

use super::{Follower, Open};
use crate::source::{
    binlog::{self, TableMap},
    catalog::Table,
    pending::Piece,
    position::{Numbering, Point},
    statement::{self, Statement},
};

const AFRESH: &str = "all before it is loaded. To go on, drop the target's tables and give the pipeline a new `name`";
const ROW_FORMAT: &str = "keep `binlog_format = ROW`, `binlog_row_image = FULL` and `binlog_row_value_options = ''` \
    in every session; then drop the target's tables and give the pipeline a new `name`";
const SHOWN_SQL: usize = 200;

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
            XID_EVENT | XA_PREPARE_LOG_EVENT => self.commit(),
            TRANSACTION_PAYLOAD_EVENT => self.open()?.compressed = true,
            ROTATE_EVENT => self.rotate(&event)?,
            EXECUTE_LOAD_QUERY_EVENT => {
                return Err(Error::fatal("LOAD DATA was logged as a statement, without its rows")
                    .help(ROW_FORMAT));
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

    fn commit(&mut self) {
        let Some(Open { transaction: Transaction { id, .. }, .. }) = self.open.take() else {
            return;
        };
        if self.numbering == Numbering::Gtid {
            self.done.position.insert(&id.partition, id.number..=id.number);
        }
        self.watch.iter_mut().for_each(|watch| watch.transactions += 1);
    }

    fn open(&mut self) -> Result<&mut Open> {
        self.open.as_mut().ok_or_else(|| {
            Error::fatal("the stream begins inside a transaction")
                .help("give the offset of a GTID or BEGIN event as `start`, and the pipeline a new `name`")
        })
    }

    fn query(&mut self, event: &Event, start: u64) -> Result<()> {
        let query: QueryEvent<'_> = event.read_event().map_err(|_| binlog::damaged())?;
        let sql = query.query();
        if self.open.is_none() && self.numbering == Numbering::Offset {
            let id = TransactionId { partition: self.point.base.clone(), number: start };
            let committed = Some(i64::from(event.header().timestamp()) * 1_000_000);
            self.open = Some(Open::new(Transaction { id, committed }));
        }
        let open = self.open()?;
        let mut ends = !open.begun;
        match statement::read(&sql, &query.schema()) {
            Statement::Begin { xa } => (open.begun, open.xa, ends) = (true, xa, false),
            Statement::Commit => ends = true,
            Statement::Rollback { .. } if open.changes_rows => {
                return Err(Error::fatal("weir cannot follow a ROLLBACK of rows that were logged")
                    .help(AFRESH));
            }
            Statement::Rollback { to_savepoint } => ends |= !to_savepoint,
            other => self.statement(other, &sql)?,
        }
        if ends {
            self.commit();
        }
        Ok(())
    }

    fn statement(&mut self, statement: Statement, sql: &str) -> Result<()> {
        let id = self.open()?.transaction.id.clone();
        let followed = |name: &TableName| self.named(name).filter(|table| !table.skips(&id));
        let is_new = |name: &TableName| {
            self.tables.selects(name)
                && self.named(name).is_none()
                && !self.tables.surveyed.contains(&id)
        };
        let restart = |name| {
            Error::transient(format!("{name} is a new table, so the pipeline starts again with it"))
        };
        let reshaped = |table: &Table| {
            let (name, sql) = (&table.schema.name, &sql[..sql.floor_char_boundary(SHOWN_SQL)]);
            Error::fatal(format!("weir cannot follow this DDL on {name}: {sql}")).help(AFRESH)
        };
        match statement {
            Statement::Truncate(name) => {
                if let Some(table) = followed(&name) {
                    self.push(&table.schema.name, Piece::Truncate(table.clone()))?;
                }
            }
            Statement::Create(name) if is_new(&name) => return Err(restart(&name)),
            Statement::Reshape(names) => {
                names.iter().find_map(followed).map_or(Ok(()), |table| Err(reshaped(&table)))?;
                names.iter().find(|name| is_new(name)).map_or(Ok(()), |name| Err(restart(name)))?;
            }
            Statement::Unindex(name, indexes) => {
                let unkeyed = |table: &Arc<Table>| {
                    indexes.iter().any(|it| it.eq_ignore_ascii_case(&table.key_index))
                };
                followed(&name).filter(unkeyed).map_or(Ok(()), |table| Err(reshaped(&table)))?;
            }
            Statement::DropDatabase(database) => {
                let within = |name: &&TableName| name.database.eq_ignore_ascii_case(&database);
                let lost = self.tables.known.keys().filter(within).find_map(followed);
                lost.map_or(Ok(()), |table| Err(reshaped(&table)))?;
            }
            // Its text is not shown, since it may hold any of the table's values.
            Statement::Opaque(names) => {
                names.iter().find_map(followed).map_or(Ok(()), |table| {
                    let message = format!(
                        "a change to {} was logged as a statement, without its rows",
                        table.schema.name
                    );
                    Err(Error::fatal(message).help(ROW_FORMAT))
                })?
            }
            _ => {}
        }
        Ok(())
    }

    /// A table as SQL names it, which may be in another letter case if the server ignores that.
    fn named(&self, name: &TableName) -> Option<Arc<Table>> {
        let lower = || TableName::new(&name.database.to_lowercase(), &name.table.to_lowercase());
        let known = &self.tables.known;
        known
            .get(name)
            .or_else(|| known.get(&lower()).filter(|_| self.tables.ignores_case))
            .cloned()
    }

    fn map_table(&mut self, data: &[u8]) -> Result<()> {
        let (number, body) = binlog::table_number(data)?;
        let id = &self.open.as_ref().map(|open| &open.transaction.id);
        if self.maps.get(&number).is_some_and(|(last, _)| last == body) {
            return Ok(());
        }
        let name = binlog::table_name(body)?;
        let (remembered, map) = match self.tables.known.get(&name) {
            // Not remembered, since a later transaction with the same map is not skipped.
            Some(table) if id.is_some_and(|id| table.skips(id)) => (&[][..], None),
            Some(table) => (
                body,
                Some(Arc::new(TableMap::new(table.clone(), body).map_err(|it| it.help(AFRESH))?)),
            ),
            None => {
                if self.tables.selects(&name) {
                    warn!(
                        "passing over changes to {name}, which no longer exists or which the user may not read"
                    );
                }
                (body, None)
            }
        };
        self.maps.insert(number, (remembered.to_vec(), map));
        Ok(())
    }

    fn rows(&mut self, event: Event, kind: EventType) -> Result<()> {
        let xa = self.open()?.xa;
        let (number, _) = binlog::table_number(event.data())?;
        let (_, map) = self.maps.get(&number).ok_or_else(binlog::damaged)?;
        let Some(map) = map.clone() else { return Ok(()) };
        let name = &map.table.schema.name;
        if xa {
            return Err(Error::fatal(format!("weir cannot follow an XA transaction on {name}"))
                .help(AFRESH));
        }
        if kind == PARTIAL_UPDATE_ROWS_EVENT || !map.has_whole_images(&event)? {
            return Err(Error::fatal(format!("a change to {name} was logged with partial rows"))
                .help(ROW_FORMAT));
        }
        self.push(name, Piece::Rows(map.clone(), event))
    }

    fn push(&mut self, table: &TableName, piece: Piece) -> Result<()> {
        self.watch.iter_mut().for_each(|watch| watch.note_change(table));
        if let Some(open) = &mut self.open {
            (open.changes_rows, self.moved) = (true, true);
            self.pending.push(&open.transaction, piece);
        }
        Ok(())
    }
}

impl Open {
    fn new(transaction: Transaction) -> Self {
        Self {
            transaction,
            begun: false,
            xa: false,
            compressed: false,
            changes_rows: false,
            cut: false,
        }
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

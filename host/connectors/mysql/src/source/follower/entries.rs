//! What each entry of the log does. One that might change a followed table and is not understood
//! stops the stream, unless it has been skipped.

use std::sync::Arc;

use tracing::warn;
use weir_model::{Error, Obstacle, Result, TableName, Transaction, TransactionId};

use super::{Follower, Open, pending::Piece};
use crate::source::{
    decode::{self, RowsEvent, TableMap},
    log::{Begin, Entry, Item},
    position::Numbering,
    tables::selects,
};

const SKIPPED: &str = "may have been changed by an event that was skipped";

impl Follower {
    pub(super) fn handle(&mut self, Item { at, entry, ends }: Item) -> Result<()> {
        let handled = match entry {
            Entry::Begin(begin) => self.begin(begin, at),
            _ if self.open.as_ref().is_some_and(|open| open.ignored) => Ok(()),
            Entry::Statement(statement, author) => self.query(statement, author, at),
            Entry::Map(map) => self.map_table(&map, at),
            Entry::Rows(event) => self.rows(event, at),
            Entry::Unheld(tables) => {
                let is_among =
                    |name: &&TableName| tables.as_ref().is_none_or(|all| all.contains(name));
                let cause = "may have been changed by an XA transaction that is over 64 MiB, or was prepared in a purged file";
                self.followed().iter().filter(is_among).for_each(|name| self.doubt(name, cause));
                Ok(())
            }
            Entry::File(_) => {
                // Numbers are reused after a restart of the server, and would otherwise pile up.
                self.maps.clear();
                Ok(())
            }
            Entry::Unreadable(error) => Err(*error),
            Entry::Prepare { .. } | Entry::Earlier(_) | Entry::Nothing => Ok(()),
        };
        handled.or_else(|error| self.pass_over(error, at))?;
        if ends {
            self.commit();
        }
        if self.open.is_none() && self.boundary != *self.log.point() {
            (self.boundary, self.moved) = (self.log.point().clone(), true);
        }
        Ok(())
    }

    fn pass_over(&mut self, error: Error, at: u64) -> Result<()> {
        if !self.skips.contains(&at) {
            return Err(error
                .help("all before it is loaded")
                .blocking(Obstacle::Event, self.point(at)));
        }
        self.followed().iter().for_each(|name| self.doubt(name, SKIPPED));
        self.open.iter_mut().for_each(|open| open.ignored = true);
        Ok(())
    }

    /// The tables whose definitions were read before this point in the log.
    pub(super) fn followed(&self) -> Vec<TableName> {
        let position = self.position();
        let known = self.tables.known.iter().filter(|(_, table)| match &self.open {
            Some(open) => !table.skips(&open.transaction.id),
            None => !table.definition.since.covers(&position),
        });
        known.map(|(name, _)| name.clone()).collect()
    }

    fn begin(&mut self, Begin { gtid, committed, void, .. }: Begin, at: u64) -> Result<()> {
        if let Some(open) = &self.open {
            if !open.ignored {
                self.pass_over(
                    Error::fatal("a transaction has no end, or could not be decompressed"),
                    at,
                )?;
            }
            self.commit();
        }
        let id = match (self.numbering, gtid) {
            (Numbering::Offset, _) => {
                TransactionId { partition: self.log.point().base.clone(), number: at }
            }
            (_, Some(id)) => id,
            (_, None) => {
                return Err(Error::fatal("a transaction has no GTID")
                    .help("if GTIDs have been turned off, `weir resync FILE --from-now` goes on without them"));
            }
        };
        // MariaDB resumes from one GTID for each domain, which may not have been that domain's last.
        let is_done = self.numbering.is_mariadb() && self.start.contains(&id);
        self.open =
            Some(Open::new(Transaction { id, committed: Some(committed) }, is_done || void));
        Ok(())
    }

    fn commit(&mut self) {
        let Some(Open { transaction: Transaction { id, .. }, .. }) = self.open.take() else {
            return;
        };
        if self.numbering != Numbering::Offset {
            self.numbering.add(&mut self.done.position, &id);
        }
        self.watch.iter_mut().for_each(|watch| watch.transactions += 1);
    }

    pub(super) fn open(&mut self) -> Result<&mut Open> {
        self.open.as_mut().ok_or_else(|| Error::fatal("an event stands outside any transaction"))
    }

    fn map_table(&mut self, data: &[u8], at: u64) -> Result<()> {
        let (number, body) = decode::table_number(data)?;
        if self.maps.get(&number).is_some_and(|(last, _)| last.as_deref() == Some(body)) {
            return Ok(());
        }
        let (name, id) = (decode::table_name(body)?, self.open()?.transaction.id.clone());
        let (known, is_selected) =
            (self.tables.known.get(&name), selects(&self.tables.patterns, &name));
        // The catalog was read after this transaction, but maybe not after the next with the same map.
        let is_early =
            known.map_or(is_selected && self.tables.surveyed.contains(&id), |it| it.skips(&id));
        let mut map = None;
        match known {
            _ if is_early => {}
            Some(_) if self.skips.contains(&at) => self.doubt(&name, SKIPPED),
            Some(table) => {
                let checked = TableMap::new(table.clone(), body, self.numbering.is_mariadb());
                map = Some(Arc::new(checked.map_err(|it| it.help("all before it is loaded; the table may have been altered with `sql_log_bin = 0`"))?));
            }
            None if !is_selected || self.revised.is_some() => {}
            None if self.tables.memo.hidden.contains(&name.to_string()) => warn!(
                "passing over changes to {name}, which is not a plain table that the user may read"
            ),
            // It was being created just as the catalog was read, unless it cannot be seen at all.
            None => _ = self.revise().hidden.insert(name.to_string()),
        }
        self.maps.insert(number, ((!is_early).then(|| body.to_vec()), map));
        Ok(())
    }

    fn rows(&mut self, mut event: RowsEvent, at: u64) -> Result<()> {
        let (_, map) = self.maps.get(&event.table_number()?).ok_or_else(decode::damaged)?;
        let Some(map) = map.clone() else { return Ok(()) };
        let name = &map.table.schema.name;
        if self.skips.contains(&at) {
            self.doubt(name, SKIPPED);
            return Ok(());
        }
        if map.is_blank(&event) {
            self.doubt(name, "had rows inserted that were logged with none of their columns");
            return Ok(());
        }
        // A copy leaves out the rows that change meanwhile, and a replay may displace some.
        let id = self.open()?.transaction.id.clone();
        event.needs_whole_rows = self.watch.as_ref().is_some_and(|it| it.touched.covers(name))
            || self.tables.memo.overlap.contains(&id);
        self.push(name, Piece::Rows(map.clone(), event, self.point(at)));
        Ok(())
    }

    pub(super) fn push(&mut self, table: &TableName, piece: Piece) {
        self.watch.iter_mut().for_each(|watch| watch.note_change(table, self.log.point()));
        let Some(open) = &mut self.open else { return };
        if !open.changed.contains(table) {
            open.changed.push(table.clone());
        }
        if !open.doubted.contains(table) {
            self.moved = true;
            self.pending.push(&open.transaction, piece);
        }
    }
}

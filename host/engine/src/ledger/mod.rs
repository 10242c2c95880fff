//! What each route holds, and so which changes it still needs.
//!
//! A restart reads from the floor, which may be behind any route. A route skips the transactions
//! that its stored checkpoint has whole, and the first changes of one that it has in part. Those
//! are counted as the *source* table's changes, so the count stays true under other filters. What
//! is left goes to the route's lane together with the checkpoint that covers it, and the lane
//! commits both or neither. Hence each change takes effect once, with or without a key.

mod upkeep;

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
pub(crate) use upkeep::unscoped;
use weir_model::{
    Checkpoint, Error, Ordinals, Position, Result, Route, Schema, SourceTable, Stamp, TableName,
    Transaction, TransactionId,
};

use crate::{evolve::Shape, stored, transform::Bound};

#[derive(Default)]
pub(crate) struct Ledger {
    pub shapes: BTreeMap<Route, Shape>,
    /// Transactions yet to come that the target may have had already.
    pub overlap: Option<Position>,
    /// The tables that come are those of dead letters, and may be out of date.
    pub is_replaying: bool,
    pipeline: String,
    routes: BTreeMap<Route, Entry>,
    tables: HashMap<TableName, Table>,
    /// The tables that the source knows beforehand, and so can copy.
    copyable: HashMap<TableName, SourceTable>,
}

pub(crate) struct Entry {
    /// As it will be once the route's lane has committed all that it was sent.
    pub checkpoint: Checkpoint,
    /// As it was at the start, for as long as the stream has not passed it.
    ahead: Option<Checkpoint>,
    /// Where the keys written go, while a resync runs.
    pub marks: Option<Arc<Schema>>,
}

struct Table {
    bound: Arc<Bound>,
    /// The last transaction that changed the table, and how many times so far.
    run: Option<(TransactionId, u64)>,
}

impl Ledger {
    pub(crate) fn new(
        pipeline: &str,
        routes: BTreeMap<Route, Checkpoint>,
        shapes: BTreeMap<Route, Shape>,
        tables: &[SourceTable],
    ) -> Self {
        let entry = |(route, checkpoint): (Route, Checkpoint)| {
            (route, Entry { ahead: Some(checkpoint.clone()), checkpoint, marks: None })
        };
        Self {
            shapes,
            pipeline: pipeline.to_owned(),
            routes: routes.into_iter().map(entry).collect(),
            copyable: tables.iter().map(|it| (it.schema.name.clone(), it.clone())).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn get(&self, route: &Route) -> Option<&Checkpoint> {
        self.routes.get(route).map(|entry| &entry.checkpoint)
    }

    /// Only for a route that has been opened.
    pub(crate) fn entry(&mut self, route: &Route) -> &mut Entry {
        self.routes.get_mut(route).expect("adopting a table opens its routes")
    }

    /// A route's checkpoint, as the target stores it.
    pub(crate) fn stored(&self, route: &Route) -> Result<stored::Entry> {
        stored::checkpoint(route, &self.routes[route].checkpoint)
    }

    /// The `order` of each of these source changes that the route holds already, ascending.
    pub(crate) fn held(&self, table: &TableName, route: &Route, changes: Changes<'_>) -> Vec<u32> {
        let Some(ahead) = &self.routes[route].ahead else { return Vec::new() };
        let mut held = Vec::new();
        for (id, stamps) in changes.by_transaction() {
            let earlier = self.earlier(table, id);
            let count = match ahead.partial.iter().find(|partial| partial.0 == *id) {
                _ if ahead.done.contains(id) => stamps.len(),
                Some((_, count)) => count.saturating_sub(earlier) as usize,
                None => 0,
            };
            held.extend(stamps.iter().take(count).map(|stamp| stamp.order));
        }
        held
    }

    /// Refuses a copy from an earlier point than the route has reached, as a replica that lags would
    /// give. It would overwrite changes that the route then skips, or lack some below the floor.
    pub(crate) fn check_copy(
        &self,
        route: &Route,
        at: &Position,
        is_below_floor: bool,
    ) -> Result<()> {
        let ahead = self.routes[route].ahead.as_ref();
        if is_below_floor || ahead.is_some_and(|ahead| !ahead.is_within(at)) {
            let target = &route.target;
            return Err(Error::transient(format!(
                "the source has yet to get as far as {target} has"
            )));
        }
        Ok(())
    }

    /// Whether the target may have had some of these changes already, or later ones.
    pub(crate) fn overlaps(&self, changes: Changes<'_>) -> bool {
        let within = |overlap: &Position| changes.by_transaction().any(|it| overlap.contains(it.0));
        self.overlap.as_ref().is_some_and(within)
    }

    /// For changes that have yet to be counted. Those of a copy or a replay are in no place in the log.
    pub(crate) fn ordinals(
        &self,
        table: &TableName,
        stamps: &Arc<[Stamp]>,
        transactions: &[Transaction],
    ) -> Ordinals {
        let first = stamps.first().and_then(|it| transactions.get(it.transaction as usize));
        let Some(first) = first.filter(|_| !self.is_replaying) else { return Ordinals::default() };
        Ordinals { stamps: stamps.clone(), earlier: self.earlier(table, &first.id) }
    }

    /// How many of a transaction's changes to a table have been counted.
    fn earlier(&self, table: &TableName, id: &TransactionId) -> u64 {
        self.tables[table].run.as_ref().filter(|run| run.0 == *id).map_or(0, |run| run.1)
    }

    /// Notes that these source changes have passed.
    pub(crate) fn count(&mut self, table: &TableName, changes: Changes<'_>) {
        let (Some(table), Some((id, stamps))) =
            (self.tables.get_mut(table), changes.by_transaction().next_back())
        else {
            return;
        };
        let earlier = table.run.take().filter(|run| run.0 == *id).map_or(0, |run| run.1);
        table.run = Some((id.clone(), earlier + stamps.len() as u64));
    }

    /// Moves a route to the end of a segment, and returns the checkpoint to commit with it.
    pub(crate) fn advance(
        &mut self,
        table: &TableName,
        route: &Route,
        end: &Position,
        open: Option<&TransactionId>,
    ) -> Checkpoint {
        self.overlap.take_if(|overlap| end.covers(overlap));
        let run = self.tables[table].run.clone().filter(|run| Some(&run.0) == open);
        let Entry { checkpoint, ahead, .. } = self.entry(route);
        checkpoint.done.merge(end);
        if let Some((id, count)) = run {
            match checkpoint.partial.iter_mut().find(|partial| partial.0 == id) {
                Some(partial) => partial.1 = partial.1.max(count),
                None => checkpoint.partial.push((id, count)),
            }
        }
        checkpoint.partial.retain(|(id, _)| !checkpoint.done.contains(id));
        ahead.take_if(|it| it.is_within(end));
        checkpoint.clone()
    }
}

/// One table's source changes within a segment.
#[derive(Clone, Copy)]
pub(crate) struct Changes<'a> {
    pub stamps: &'a [Stamp],
    pub transactions: &'a [Transaction],
}

impl<'a> Changes<'a> {
    fn by_transaction(self) -> impl DoubleEndedIterator<Item = (&'a TransactionId, &'a [Stamp])> {
        let runs = self.stamps.chunk_by(|a, b| a.transaction == b.transaction);
        runs.map(move |run| (&self.transactions[run[0].transaction as usize].id, run))
    }
}

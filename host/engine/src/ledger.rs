//! What each route holds, and so which changes it still needs.
//!
//! A restart reads from the floor, which may be behind any route. A route skips the transactions
//! that its stored checkpoint has whole, and the first changes of one that it has in part. Those
//! are counted as the *source* table's changes, so the count stays true under other filters. What
//! is left goes to the route's lane together with the checkpoint that covers it, and the lane
//! commits both or neither. Hence each change takes effect once, with or without a key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;
use tracing::warn;
use weir_model::{
    Checkpoint, CopyMethod, CopyRequest, CopyState, Error, Position, Result, Route, Schema, Stamp,
    TableName, Transaction, TransactionId,
};

use crate::{floor, lanes::Lanes, logic::Bound, transform::Output};

pub(crate) struct Ledger {
    routes: BTreeMap<Route, Entry>,
    tables: HashMap<TableName, Table>,
    /// Whether the source can copy a table.
    snapshots: bool,
}

pub(crate) struct Entry {
    /// As it will be once the route's lane has committed all that it was sent.
    pub checkpoint: Checkpoint,
    /// As it was at the start, for as long as the stream has not passed it.
    ahead: Option<Checkpoint>,
}

struct Table {
    bound: Arc<Bound>,
    /// The last transaction that changed the table, and how many times so far.
    run: Option<(TransactionId, u64)>,
}

impl Ledger {
    pub(crate) fn new(stored: BTreeMap<Route, String>, snapshots: bool) -> Result<Self> {
        let entry = |(route, text): (Route, String)| {
            let checkpoint: Checkpoint =
                serde_json::from_str(&text).map_err(|e| floor::unreadable(&e))?;
            Ok((route, Entry { ahead: Some(checkpoint.clone()), checkpoint }))
        };
        let routes = stored.into_iter().map(entry).collect::<Result<_>>()?;
        Ok(Self { routes, tables: HashMap::default(), snapshots })
    }

    /// Makes `bound` the way that its table's changes go from here on.
    pub(crate) async fn adopt(&mut self, bound: &Arc<Bound>, lanes: &mut Lanes) -> Result<()> {
        let transform = &bound.transform;
        let name = &transform.input.name;
        let known = self.tables.get(name);
        if known.is_some_and(|table| Arc::ptr_eq(&table.bound, bound)) {
            return Ok(());
        }
        let run = known.and_then(|table| table.run.clone());
        self.tables.insert(name.clone(), Table { bound: bound.clone(), run });
        for (output, placement) in transform.outputs.iter().zip(&bound.placements) {
            let target = &output.route.target;
            let is_new = || self.routes.keys().all(|route| route.target != *target);
            if self.snapshots && placement.has_rows && output.scope.is_empty() && is_new() {
                warn!(
                    "{target} already has rows, which a copy does not remove; if they are from an earlier one, stop, drop the table and start again"
                );
            }
            let checkpoint = self.open(output, &transform.identity).clone();
            lanes.prepare(output, placement, checkpoint).await?;
        }
        let source = name.to_string();
        let dropped = |route: &Route| {
            route.source == source && transform.outputs.iter().all(|output| output.route != *route)
        };
        for (route, checkpoint) in self.retire(dropped) {
            lanes.retire(&route, checkpoint).await?;
        }
        Ok(())
    }

    fn open(&mut self, output: &Output, logic: &str) -> &Checkpoint {
        let Route { source, target } = &output.route;
        let copy = if self.snapshots { CopyState::Pending } else { CopyState::Done };
        let fresh = Checkpoint { copy, logic: logic.to_owned(), ..Checkpoint::default() };
        let entry = self.routes.entry(output.route.clone());
        let checkpoint = &mut entry.or_insert(Entry { checkpoint: fresh, ahead: None }).checkpoint;
        if !self.snapshots
            && std::mem::replace(&mut checkpoint.copy, CopyState::Done) != CopyState::Done
        {
            warn!(
                "{target} is stale: its copy from {source} was never finished, and snapshots are now off"
            );
            checkpoint.stale = true;
        }
        let untouched = checkpoint.copy == CopyState::Pending;
        let was_stale = checkpoint.stale;
        checkpoint.stale |= !untouched && (checkpoint.retired || checkpoint.logic != logic);
        if checkpoint.stale && !was_stale {
            let cause = match checkpoint.retired {
                true => "it was left out for a while, and keeps the rows deleted meanwhile",
                false => "its older rows came from other filters or rules",
            };
            warn!(
                "{target} is stale: {cause}; to rebuild it from {source}, stop, drop the table and start again"
            );
        }
        if checkpoint.retired && self.snapshots && !untouched {
            checkpoint.copy = CopyState::Begun(None);
        }
        (checkpoint.retired, checkpoint.logic) = (false, logic.to_owned());
        checkpoint.scope.clone_from(&output.scope);
        checkpoint
    }

    /// Marks routes as no longer written, and returns the checkpoints to store for that.
    pub(crate) fn retire(&mut self, unused: impl Fn(&Route) -> bool) -> Vec<(Route, Checkpoint)> {
        let mut retired = Vec::new();
        for (route, Entry { checkpoint, .. }) in &mut self.routes {
            if !checkpoint.retired && unused(route) {
                checkpoint.retired = true;
                retired.push((route.clone(), checkpoint.clone()));
            }
        }
        retired
    }

    /// The routes in use that have not been copied whole.
    pub(crate) fn uncopied(&self) -> BTreeSet<Route> {
        let waits = |it: &Checkpoint| !it.retired && it.copy != CopyState::Done;
        self.routes
            .iter()
            .filter(|(_, it)| waits(&it.checkpoint))
            .map(|(it, _)| it.clone())
            .collect()
    }

    /// What the source must copy of an adopted table, if anything.
    pub(crate) fn copy_request(&self, schema: &Schema) -> Option<CopyRequest> {
        let outputs = &self.tables.get(&schema.name)?.bound.transform.outputs;
        let state = |output: &Output| &self.routes[&output.route].checkpoint.copy;
        let waiting: Vec<_> = outputs.iter().filter(|it| *state(it) != CopyState::Done).collect();
        let cursor = |output: &&Output| match state(output) {
            CopyState::Begun(cursor) => cursor.clone(),
            _ => None,
        };
        let method =
            match schema.key.is_empty() || waiting.iter().any(|it| it.schema.key.is_empty()) {
                true => CopyMethod::Whole,
                false => {
                    let after: Option<_> = waiting.iter().map(cursor).collect();
                    CopyMethod::Chunks { after: after.unwrap_or_default() }
                }
            };
        (self.snapshots && !waiting.is_empty())
            .then(|| CopyRequest { table: schema.name.clone(), method })
    }

    /// Only for the outputs of an adopted table.
    pub(crate) fn entry(&mut self, route: &Route) -> &mut Entry {
        self.routes.get_mut(route).expect("adopting a table opens its routes")
    }

    /// The `order` of each of these source changes that the route holds already, ascending.
    pub(crate) fn held(&self, table: &TableName, route: &Route, changes: Changes<'_>) -> Vec<u32> {
        let Some(ahead) = &self.routes[route].ahead else { return Vec::new() };
        let mut held = Vec::new();
        for (id, stamps) in changes.by_transaction() {
            let earlier =
                self.tables[table].run.as_ref().filter(|run| run.0 == *id).map_or(0, |run| run.1);
            let count = match ahead.partial.iter().find(|partial| partial.0 == *id) {
                _ if ahead.done.contains(id) => stamps.len(),
                Some((_, count)) => count.saturating_sub(earlier) as usize,
                None => 0,
            };
            held.extend(stamps.iter().take(count).map(|stamp| stamp.order));
        }
        held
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
        let run = self.tables[table].run.clone().filter(|run| Some(&run.0) == open);
        let Entry { checkpoint, ahead } = self.entry(route);
        checkpoint.done.merge(end);
        if let Some((id, count)) = run {
            match checkpoint.partial.iter_mut().find(|partial| partial.0 == id) {
                Some(partial) => partial.1 = partial.1.max(count),
                None => checkpoint.partial.push((id, count)),
            }
        }
        checkpoint.partial.retain(|(id, _)| !checkpoint.done.contains(id));
        ahead.take_if(|it| {
            end.covers(&it.done) && it.partial.iter().all(|(id, _)| end.contains(id))
        });
        checkpoint.clone()
    }

    /// Refuses to empty a route if that would take another's rows too.
    pub(crate) fn check_clear(&self, output: &Output) -> Result<()> {
        let overlaps = |(route, entry): &(&Route, &Entry)| {
            route.source != output.route.source
                && route.target.eq_ignore_ascii_case(&output.route.target)
                && (output.scope.is_empty() || entry.checkpoint.scope == output.scope)
        };
        self.routes.iter().find(overlaps).map_or(Ok(()), |(other, _)| {
            let harm =
                format!("emptying it for {} would remove the other's rows", output.route.source);
            Err(Error {
                kind: weir_model::ErrorKind::Fatal,
                ..unscoped(&output.route, other, &harm)
            })
        })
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

pub(crate) fn unscoped(first: &Route, second: &Route, harm: &str) -> Error {
    let (target, first, second) = (&first.target, &first.source, &second.source);
    Error::invalid(format!("{first} and {second} both go to {target} with no `scope` that tells them apart, so {harm}"))
        .help("give their `tables` entry `add: {shard: \"{database}.{table}\"}`, put `shard` in `key`, and set `scope: [shard]`")
}

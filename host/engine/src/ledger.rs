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
use weir_manifest::OnReload;
use weir_model::{
    Checkpoint, CopyMethod, CopyRequest, CopyState, Error, Position, Result, Resync, Route, Schema,
    SourceTable, Stamp, TableName, Transaction, TransactionId,
};

use crate::{
    Logic, ResyncRequest, floor,
    lanes::{Lanes, Preparation},
    logic::Bound,
    resync,
    shape::Shape,
    transform::{Output, Transform},
};

pub(crate) struct Ledger {
    pub shapes: BTreeMap<Route, Shape>,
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
        mut stored: BTreeMap<Route, String>,
        tables: &[SourceTable],
    ) -> Result<Self> {
        let shapes = Shape::take(&mut stored)?;
        let entry = |(route, text): (Route, String)| {
            let checkpoint: Checkpoint =
                serde_json::from_str(&text).map_err(|e| floor::unreadable(&e))?;
            Ok((route, Entry { ahead: Some(checkpoint.clone()), checkpoint, marks: None }))
        };
        let routes = stored.into_iter().map(entry).collect::<Result<_>>()?;
        let copyable =
            tables.iter().map(|table| (table.schema.name.clone(), table.clone())).collect();
        Ok(Self {
            shapes,
            pipeline: pipeline.to_owned(),
            routes,
            tables: HashMap::default(),
            copyable,
        })
    }

    pub(crate) fn knows(&self, route: &Route) -> bool {
        self.routes.contains_key(route)
    }

    /// A route's checkpoint, as the target stores it.
    pub(crate) fn stored(&self, route: &Route) -> Result<[(Route, String); 1]> {
        Ok([(
            route.clone(),
            serde_json::to_string(&self.routes[route].checkpoint).map_err(Error::fatal)?,
        )])
    }

    /// False if no route of the table can need reshaping or a resync.
    pub(crate) fn may_need_work(&self, table: &SourceTable, logic: &Logic) -> bool {
        let first = Route { source: table.schema.name.to_string(), target: String::new() };
        self.routes.range(&first..).take_while(|(route, _)| route.source == first.source).any(
            |(route, entry)| {
                self.shapes.get(route).is_some_and(|shape| shape.version != table.version)
                    || entry.checkpoint.retired
                    || entry.checkpoint.resync == Resync::Wanted
                    || logic.on_reload == OnReload::Resync
            },
        )
    }

    /// Asks for a resync of some tables, and returns the checkpoints to store for that.
    pub(crate) fn request(&mut self, request: &ResyncRequest) -> Result<Vec<(Route, Checkpoint)>> {
        if let Some(pattern) =
            request.tables.iter().find(|it| !self.copyable.keys().any(|name| it.matches(name)))
        {
            return Err(Error::invalid(format!(
                "`{pattern}` matches none of the pipeline's tables"
            ))
            .help("name a source table"));
        }
        let chosen = |name: &&TableName| {
            request.tables.is_empty() || request.tables.iter().any(|it| it.matches(name))
        };
        let sources: BTreeSet<_> =
            self.copyable.keys().filter(chosen).map(TableName::to_string).collect();
        let mut changed = Vec::new();
        for (route, Entry { checkpoint, ahead, .. }) in &mut self.routes {
            if request.from_now {
                // The log may have been reset, and be using the same numbers again.
                (checkpoint.done, checkpoint.partial, *ahead) = Default::default();
            } else if checkpoint.retired || !sources.contains(&route.source) {
                continue;
            }
            checkpoint.resync = Resync::Wanted;
            changed.push((route.clone(), checkpoint.clone()));
        }
        Ok(changed)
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
        let (snapshot, version) =
            self.copyable.get(name).map(|it| (it.snapshot, it.version.clone())).unwrap_or_default();
        for (output, placement) in transform.outputs.iter().zip(&bound.placements) {
            let (route, target) = (&output.route, &output.route.target);
            let is_new = || self.routes.keys().all(|route| route.target != *target);
            if snapshot && placement.has_rows && output.scope.is_empty() && is_new() {
                warn!(
                    "{target} already has rows, which a first copy does not remove; `weir resync` would"
                );
            }
            self.open(output, transform);
            let marks = resync::marks(&self.pipeline, output);
            let entry = self.entry(route);
            entry.marks = marks.filter(|_| entry.checkpoint.resync == Resync::Running);
            let (tables, stale) = (
                entry.marks.iter().chain([&output.schema]).cloned().collect(),
                entry.checkpoint.stale,
            );
            let (shape, mut entries) = (
                Shape::new(&version, &transform.input, output),
                BTreeMap::from(self.stored(route)?),
            );
            if self.shapes.get(route).is_none_or(|old| old.version == version && *old != shape) {
                entries.extend([shape.entry(route)?]);
                self.shapes.insert(route.clone(), shape);
            }
            lanes.prepare(route, placement, Preparation { tables, entries, stale }).await?;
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

    /// Brings a route's checkpoint in line with the logic that now writes it.
    pub(crate) fn open(&mut self, output: &Output, transform: &Transform) {
        let Route { source, target } = &output.route;
        let table = self.copyable.get(&transform.input.name);
        let snapshot = table.is_some_and(|table| table.snapshot);
        let copy = if snapshot { CopyState::Pending } else { CopyState::Done };
        let checkpoint =
            Checkpoint { copy, logic: transform.identity.clone(), ..Checkpoint::default() };
        let fresh = Entry { checkpoint, ahead: None, marks: None };
        let checkpoint = &mut self.routes.entry(output.route.clone()).or_insert(fresh).checkpoint;

        let called_off =
            !snapshot && checkpoint.resync == Resync::None && checkpoint.copy != CopyState::Done;
        let untouched = checkpoint.copy == CopyState::Pending;
        let (cause, resync) = match () {
            () if called_off => {
                (Some("its copy was never finished, and snapshots are now off"), false)
            }
            () if untouched => (None, false),
            () if checkpoint.retired => (Some("it was left out for a while"), true),
            () if checkpoint.logic != transform.identity => (
                Some("its older rows came from other filters or rules"),
                transform.on_reload == OnReload::Resync,
            ),
            () => (None, false),
        };
        if called_off {
            checkpoint.copy = CopyState::Done;
        }
        if resync && table.is_some() {
            checkpoint.resync = Resync::Wanted;
        } else if let Some(cause) =
            cause.filter(|_| !std::mem::replace(&mut checkpoint.stale, true))
        {
            let remedy = if table.is_some() {
                format!("; `weir resync` rebuilds it from {source}")
            } else {
                String::new()
            };
            warn!("{target} is stale: {cause}{remedy}");
        }
        checkpoint.retired = false;
        checkpoint.logic.clone_from(&transform.identity);
        checkpoint.scope.clone_from(&output.scope);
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

    pub(crate) fn wants_resync(&self) -> bool {
        self.routes
            .values()
            .any(|it| !it.checkpoint.retired && it.checkpoint.resync == Resync::Wanted)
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
        (!waiting.is_empty()).then(|| CopyRequest { table: schema.name.clone(), method })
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
        let Entry { checkpoint, ahead, .. } = self.entry(route);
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

//! Which routes are in use, and whether each is sound, stale, or in need of a copy.

use std::{collections::BTreeSet, sync::Arc};

use tracing::warn;
use weir_manifest::{Mode, OnReload};
use weir_model::{
    Checkpoint, CopyMethod, CopyRequest, CopyState, Entries, Error, ErrorKind, Placement, Result,
    Resync, Route, TableName,
};

use super::{Entry, Ledger, Table};
use crate::{
    evolve::Shape,
    lanes::{Lanes, Preparation},
    resync, stored,
    transform::{Bound, Output, Transform},
};

impl Ledger {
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
            let preparation = self.prepare(transform, output, placement)?;
            lanes.prepare(&output.route, placement, preparation).await?;
        }
        let source = name.to_string();
        let dropped = |route: &Route| {
            route.source == source && transform.outputs.iter().all(|output| output.route != *route)
        };
        for entry in self.retire(dropped)? {
            lanes.retire(entry).await?;
        }
        Ok(())
    }

    /// Whether adopting `bound` would leave the target's tables as they are.
    pub(crate) fn has_prepared(&self, Bound { transform, .. }: &Bound) -> bool {
        self.tables.get(&transform.input.name).is_some_and(|known| {
            let known = &known.bound.transform.outputs;
            transform.outputs.iter().all(|new| known.iter().any(|old| old.table == new.table))
        })
    }

    fn prepare(
        &mut self,
        transform: &Transform,
        output: &Output,
        placement: &Placement,
    ) -> Result<Preparation> {
        let (route, input) = (&output.route, &transform.input);
        let (snapshot, version) = self
            .copyable
            .get(&input.name)
            .map(|it| (it.snapshot, it.version.clone()))
            .unwrap_or_default();
        let inherits =
            placement.has_rows && output.mode != Mode::Append && !self.routes.contains_key(route);
        let is_first = inherits && self.routes.keys().all(|other| other.target != route.target);
        self.open(output, transform);
        if is_first && snapshot && output.scope.is_empty() {
            let target = &route.target;
            warn!(
                "{target} already has rows, which a first copy does not remove; `weir resync` would"
            );
        } else if inherits && self.overlap.is_some() && output.schema.key.is_empty() {
            self.doubt(
                &input.name,
                route,
                "it has no key, so changes that it may have had cannot be replayed",
            );
        }
        let running = self.routes[route].checkpoint.resync.is_running();
        let marks = running.then(|| resync::marks(&self.pipeline, output)).flatten();
        let mut tables = Vec::from_iter(marks.iter().map(|marks| (marks.clone(), Vec::new())));
        self.entry(route).marks = marks;

        let (old, mut shape) = (self.shapes.get(route), Shape::new(&version, input, output));
        shape.behind |= old.is_some_and(|old| old.behind);
        let (mut entries, mut grown) = (Entries::from([self.stored(route)?]), Vec::new());
        if !self.copyable.contains_key(&input.name) && !self.is_replaying {
            entries.extend([stored::table(route, input)?]);
            grown = shape.grown_from(old, output, transform.on_schema_change)?;
            if output.is_bag() && old.is_some_and(|old| old.columns.len() < shape.columns.len()) {
                warn!(
                    "{} has a new column and no key, so a change to an older row finds it only if that has NULL there",
                    route.target
                );
            }
        }
        tables.push((output.table.clone(), grown));
        if old.is_none_or(|old| old.version == version && *old != shape) {
            for column in old.iter().flat_map(|old| old.left_by(&shape)) {
                warn!(
                    "column `{column}` of {} is no longer written, and keeps its values even after a resync; drop it there if they must go",
                    route.target
                );
            }
            entries.extend([stored::shape(route, &shape)?]);
            self.shapes.insert(route.clone(), shape);
        }
        Ok(Preparation { tables, entries, stale: self.routes[route].checkpoint.stale })
    }

    /// Brings a route's checkpoint in line with the logic that now writes it.
    pub(crate) fn open(&mut self, output: &Output, transform: &Transform) {
        let (name, route) = (&transform.input.name, &output.route);
        let snapshot = self.copyable.get(name).is_some_and(|table| table.snapshot);
        let copy = if snapshot { CopyState::Pending } else { CopyState::Done };
        let checkpoint =
            Checkpoint { copy, logic: transform.identity.clone(), ..Checkpoint::default() };
        let fresh = Entry { checkpoint, ahead: None, marks: None };
        let checkpoint = &mut self.routes.entry(route.clone()).or_insert(fresh).checkpoint;

        let was_retired = std::mem::take(&mut checkpoint.retired);
        let other_logic = std::mem::replace(&mut checkpoint.logic, transform.identity.clone())
            != transform.identity;
        checkpoint.dropped = false;
        checkpoint.scope.clone_from(&output.scope);
        checkpoint.used.take_if(|_| other_logic);
        let other_rules = "its older rows came from other filters or rules";
        match checkpoint.copy {
            CopyState::Pending | CopyState::Begun(_)
                if !snapshot && checkpoint.resync == Resync::None =>
            {
                checkpoint.copy = CopyState::Done;
                self.spoil(name, route, "its copy was never finished, and snapshots are now off");
            }
            CopyState::Pending => {}
            _ if was_retired => self.doubt(name, route, "it was left out for a while"),
            _ if other_logic && transform.on_reload == OnReload::Resync => {
                self.doubt(name, route, other_rules)
            }
            _ if other_logic => self.spoil(name, route, other_rules),
            _ => {}
        }
    }

    /// A route's rows may be wrong, and are read again if they can be. A copy that is under way
    /// begins afresh.
    fn doubt(&mut self, table: &TableName, route: &Route, cause: &str) {
        if !self.copyable.contains_key(table) {
            self.entry(route).checkpoint.gap = true;
            return self.spoil(table, route, cause);
        }
        if std::mem::replace(&mut self.entry(route).checkpoint.resync, Resync::Wanted)
            == Resync::None
        {
            warn!("{} will be resynced, as {cause}", route.target);
        }
    }

    /// Likewise for a cause that may recur at every change, which must not keep a resync from ending.
    pub(crate) fn doubt_after_resync(&mut self, table: &TableName, route: &Route, cause: &str) {
        match &mut self.entry(route).checkpoint.resync {
            resync if resync.is_running() => *resync = Resync::RunningAndWanted,
            _ => self.doubt(table, route, cause),
        }
    }

    fn spoil(&mut self, table: &TableName, route: &Route, cause: &str) {
        if !std::mem::replace(&mut self.entry(route).checkpoint.stale, true) {
            let remedy = self
                .copyable
                .contains_key(table)
                .then(|| format!("; `weir resync` rebuilds it from {table}"));
            warn!("{} is stale: {cause}{}", route.target, remedy.unwrap_or_default());
        }
    }

    /// Asks for a resync of these source tables, and returns the entries to store for that.
    pub(crate) fn request(&mut self, sources: &BTreeSet<String>) -> Result<Entries> {
        self.amend(|route| sources.contains(&route.source), |it| it.resync = Resync::Wanted)
    }

    /// Marks routes as no longer written, and returns the entries to store for that.
    pub(crate) fn retire(&mut self, unused: impl Fn(&Route) -> bool) -> Result<Entries> {
        self.amend(unused, |checkpoint| checkpoint.retired = true)
    }

    fn amend(
        &mut self,
        chosen: impl Fn(&Route) -> bool,
        amend: fn(&mut Checkpoint),
    ) -> Result<Entries> {
        let routes =
            self.routes.iter_mut().filter(|(route, it)| !it.checkpoint.retired && chosen(route));
        routes
            .map(|(route, Entry { checkpoint, .. })| {
                amend(checkpoint);
                stored::checkpoint(route, checkpoint)
            })
            .collect()
    }

    /// The routes from a dropped table that have yet to follow it. One is retired already if the
    /// table was gone from the catalog before the log came to say so.
    pub(crate) fn undropped(&self, source: &str) -> Vec<Route> {
        let routes = self
            .routes
            .iter()
            .filter(|(route, it)| route.source == source && !it.checkpoint.dropped);
        routes.map(|(route, _)| route.clone()).collect()
    }

    pub(crate) fn in_use(&self) -> impl Iterator<Item = (&Route, &Checkpoint)> {
        self.routes.iter().map(|(route, it)| (route, &it.checkpoint)).filter(|(_, it)| !it.retired)
    }

    pub(crate) fn wants_resync(&self) -> bool {
        self.in_use().any(|(_, it)| it.resync == Resync::Wanted)
    }

    /// The routes in use that have not been copied whole.
    pub(crate) fn uncopied(&self) -> BTreeSet<Route> {
        self.in_use()
            .filter(|(_, it)| it.copy != CopyState::Done)
            .map(|(it, _)| it.clone())
            .collect()
    }

    /// What the source must copy of an adopted table, if anything.
    pub(crate) fn copy_request(&self, table: &TableName) -> Option<CopyRequest> {
        let Bound { transform, placements } = &*self.tables.get(table)?.bound;
        let state = |output: &Output| &self.routes[&output.route].checkpoint.copy;
        let waiting: Vec<_> =
            transform.outputs.iter().filter(|it| *state(it) != CopyState::Done).collect();
        let cursor = |output: &&Output| match state(output) {
            CopyState::Begun(cursor) => cursor.clone(),
            _ => None,
        };
        let mut method = transform.copy_method(waiting.iter().copied());
        if let CopyMethod::Chunks { after } = &mut method {
            *after = waiting.iter().map(cursor).collect::<Option<_>>().unwrap_or_default();
        }
        let groups = placements.iter().map(|placement| placement.group.clone()).collect();
        (!waiting.is_empty()).then(|| CopyRequest { table: table.clone(), method, groups })
    }

    /// Refuses to empty a route if that would take another's rows too.
    pub(crate) fn check_clear(&self, route: &Route) -> Result<()> {
        let scope = &self.routes[route].checkpoint.scope;
        let overlaps = |(other, entry): &(&Route, &Entry)| {
            other.source != route.source
                && other.target.eq_ignore_ascii_case(&route.target)
                && (scope.is_empty() || entry.checkpoint.scope == *scope)
        };
        self.routes.iter().find(overlaps).map_or(Ok(()), |(other, _)| {
            let harm = format!("emptying it for {} would remove the other's rows", route.source);
            Err(Error { kind: ErrorKind::Fatal, ..unscoped(route, other, &harm) })
        })
    }
}

pub(crate) fn unscoped(first: &Route, second: &Route, harm: &str) -> Error {
    let (target, first, second) = (&first.target, &first.source, &second.source);
    Error::invalid(format!("{first} and {second} both go to {target} with no `scope` that tells them apart, so {harm}"))
        .help("give their `tables` entry `add: {shard: \"{database}.{table}\"}`, put `shard` in `key`, and set `scope: [shard]`")
}

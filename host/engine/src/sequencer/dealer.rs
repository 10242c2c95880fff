//! What one source event means for one route. Each method returns how many source rows it took.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use weir_manifest::Mode;
use weir_model::{
    Batch, Change, Checkpoint, Chunk, Clear, CopyState, Error, Ordinals, Origin, Provenance,
    Result, Resync, Schema, Stamp, TableName, Write,
};

use crate::{
    Tally,
    lanes::Delivery,
    ledger::{Changes, Ledger},
    letters::{Passage, Passed, Policy},
    resync,
    transform::{Applied, NEEDS_VALUES, Outcome, Output, mode},
};

const UNKNOWN_CHANGE: &str = "a change to it came without values that weir needs; a source that logs whole rows avoids most of these";

pub(super) struct Dealer<'a> {
    pub ledger: &'a mut Ledger,
    pub policy: &'a Policy,
    pub table: &'a TableName,
    pub output: &'a Output,
    /// Of the output, among its table's.
    pub index: usize,
    pub origin: &'a Arc<Origin>,
    pub ordinals: &'a Ordinals,
    pub delivery: &'a mut Delivery,
}

impl Dealer<'_> {
    pub(super) fn stream(&mut self, outcome: &Outcome, changes: Changes<'_>) -> Result<usize> {
        let Some(held) = self.held(changes) else { return Ok(0) };
        let tally = self.write(outcome, &held, self.ledger.overlaps(changes))?;
        self.delivery.tally += tally;
        if self.policy.looks_up && !self.unknown(outcome).is_empty() {
            self.ledger.doubt_after_resync(self.table, &self.output.route, UNKNOWN_CHANGE);
        }
        Ok(changes.stamps.len() - held.len())
    }

    pub(super) fn truncate(&mut self, changes: Changes<'_>) -> Result<usize> {
        if self.held(changes).is_none() {
            return Ok(0);
        }
        self.clear("truncate", changes.stamps[0]).map(|()| 1)
    }

    /// Whether a copy now takes the place of rows that were right, or nearly.
    pub(super) fn replaces(&mut self) -> bool {
        self.output.is_bag() && self.checkpoint().resync.is_running()
    }

    pub(super) fn copy(&mut self, outcome: &Outcome, chunk: &Chunk) -> Result<usize> {
        let state = &mut self.checkpoint().copy;
        if *state == CopyState::Done {
            return Ok(0);
        }
        let next =
            if chunk.last { CopyState::Done } else { CopyState::Begun(chunk.cursor.clone()) };
        let begun = std::mem::replace(state, next) != CopyState::Pending;
        if begun && chunk.first && self.output.schema.key.is_empty() {
            self.checkpoint().gap = false;
            self.clear("gap", Stamp::default())?;
        }
        let Tally { inserted, filtered, .. } = self.write(outcome, &[], false)?;
        self.delivery.tally += Tally { copied: inserted, filtered, ..Tally::default() };

        let entry = self.ledger.entry(&self.output.route);
        if chunk.last && entry.checkpoint.resync.is_running() {
            let again = entry.checkpoint.resync == Resync::RunningAndWanted;
            entry.checkpoint.resync = if again { Resync::Wanted } else { Resync::None };
            if let marks @ Some(_) = entry.marks.take() {
                self.delete_all(Stamp { order: u32::MAX, ..Stamp::default() }, marks);
            }
        }
        Ok(outcome.source.changes.len())
    }

    /// The `order` of the changes that the route has already. `None` if it needs none of them.
    fn held(&mut self, changes: Changes<'_>) -> Option<Vec<u32>> {
        let (is_bag, is_history) = (self.output.is_bag(), self.output.mode == Mode::Append);
        // A copy that is yet to come is as of a later point, and so includes these changes. For a
        // bag, which cannot tell a streamed row from a copied one, so is any unfinished copy.
        let Checkpoint { copy, resync, .. } = self.checkpoint();
        let awaits_copy = match copy {
            CopyState::Pending => !is_history,
            CopyState::Begun(_) => is_bag,
            CopyState::Done => is_bag && *resync == Resync::Wanted,
        };
        let held = self.ledger.held(self.table, &self.output.route, changes);
        (!awaits_copy && held.len() < changes.stamps.len()).then_some(held)
    }

    /// The `order` of the changes whose effect on the route is not known.
    fn unknown(&mut self, Outcome { source, doubts, .. }: &Outcome) -> BTreeSet<u32> {
        let (follows_key, used) = (self.follows_key(), &self.checkpoint().used);
        let is_used = |column: usize| {
            used.as_ref().is_none_or(|it| it.contains(&source.schema.columns[column].name))
        };
        doubts
            .iter()
            .filter(|(_, doubt)| doubt.spoils(follows_key, is_used))
            .map(|(order, _)| *order)
            .collect()
    }

    /// Keeps up what the checkpoint says of the filters' ways.
    fn note(&mut self, Applied { batch, trace }: &Applied, input: &Schema) {
        let looks_up = self.policy.looks_up;
        let Checkpoint { rekeyed, used, .. } = self.checkpoint();
        *rekeyed |= trace.rekeyed;
        let has_whole_row = || {
            batch.changes.iter().filter_map(|it| it.new).any(|it| batch.rows.absence(it).is_none())
        };
        if !looks_up && (used.is_some() || has_whole_row()) {
            used.get_or_insert_default()
                .extend(trace.used.iter().map(|&it| input.columns[it].name.clone()));
        }
    }

    fn provenance(&self) -> Provenance {
        Provenance {
            table: self.table.clone(),
            origin: self.origin.clone(),
            ordinals: self.ordinals.clone(),
        }
    }

    /// If the changes `overlap`, the target may have rows from further on in the log.
    fn write(&mut self, outcome: &Outcome, held: &[u32], overlap: bool) -> Result<Tally> {
        let (output, origin) = (self.output, self.origin);
        let applied = &outcome.outputs[self.index];
        let fresh = |batch: &Batch| {
            let is_fresh = |change: &&Change| held.binary_search(&change.stamp.order).is_err();
            batch.with_changes(batch.changes.iter().filter(is_fresh).copied().collect())
        };
        self.note(applied, &outcome.source.schema);
        // A resync makes up for them, where there can be one.
        let unknown = if self.policy.looks_up { BTreeSet::new() } else { self.unknown(outcome) };
        let mut passed = Passed {
            source: fresh(&outcome.source),
            output: fresh(&applied.batch),
            origin: origin.clone(),
            rejected: BTreeMap::new(),
            follows_key: self.follows_key(),
            is_history: output.mode == Mode::Append,
            exposed: output.exposed(),
        };
        if !unknown.is_empty() || !outcome.rejected.is_empty() {
            passed.output.changes.retain(|change| !unknown.contains(&change.stamp.order));
            passed.rejected = self.rejections(&passed, outcome, &unknown)?;
        }
        self.mark_gap(passed.source.changes.first().map(|it| it.stamp).unwrap_or_default())?;

        let stored = mode::store(output, &passed.output, origin, &mut self.checkpoint().sequence)?;
        let marks = self.ledger.entry(&output.route).marks.clone();
        if let Some(first) = stored.changes.first().filter(|_| overlap || marks.is_some()) {
            let displace = Write::Displace {
                batch: stored.clone(),
                scope: output.scope.clone(),
                marks: marks.clone(),
            };
            self.delivery.push(first.stamp.order, displace);
        }
        marks.iter().for_each(|marks| self.delivery.write(resync::mark(marks, &stored)));
        self.delivery.write(Batch { provenance: Some(self.provenance()), ..stored });

        let tally =
            tally(&passed.output.changes, passed.source.changes.len() - passed.rejected.len());
        self.pass(Some(passed));
        Ok(tally)
    }

    /// Why each change that is to become a letter was rejected. Fails if one may not become that.
    fn rejections(
        &self,
        passed: &Passed,
        outcome: &Outcome,
        unknown: &BTreeSet<u32>,
    ) -> Result<BTreeMap<u32, Error>> {
        let needs_values = Error::rejected(NEEDS_VALUES)
            .help("have the source send whole rows, before and after each change");
        let mut rejections = BTreeMap::new();
        for change in &passed.source.changes {
            let order = change.stamp.order;
            let of_filter = outcome.rejected.get(&order);
            if let Some(error) = of_filter.or(unknown.contains(&order).then_some(&needs_values)) {
                self.policy.admit(error, passed, change)?;
                rejections.insert(order, error.clone());
            }
        }
        Ok(rejections)
    }

    /// Empties the route, or writes `op` to its history.
    fn clear(&mut self, op: &'static str, stamp: Stamp) -> Result<()> {
        if self.output.mode == Mode::Append {
            self.mark_gap(stamp)?;
            return self.mark(op, stamp, self.provenance());
        }
        self.ledger.check_clear(&self.output.route)?;
        self.delete_all(stamp, None);
        self.pass(None);
        Ok(())
    }

    fn delete_all(&mut self, stamp: Stamp, marks: Option<Arc<Schema>>) {
        let (table, scope) = (self.output.table.clone(), self.output.scope.clone());
        let clear = Clear { table, scope, marks, stamp, provenance: self.provenance() };
        self.delivery.push(stamp.order, Write::Clear(clear));
    }

    fn mark_gap(&mut self, stamp: Stamp) -> Result<()> {
        if !std::mem::take(&mut self.checkpoint().gap) || self.output.mode != Mode::Append {
            return Ok(());
        }
        // It has no position, or a loader would take the change after it for a repeat.
        self.mark("gap", stamp, Provenance { ordinals: Ordinals::default(), ..self.provenance() })
    }

    fn mark(&mut self, op: &'static str, stamp: Stamp, provenance: Provenance) -> Result<()> {
        let marker =
            mode::marker(self.output, op, stamp, self.origin, &mut self.checkpoint().sequence)?;
        self.delivery
            .push(stamp.order, Write::Changes(Batch { provenance: Some(provenance), ..marker }));
        Ok(())
    }

    fn pass(&mut self, changes: Option<Passed>) {
        self.delivery.passages.push(Passage { route: self.output.route.clone(), changes });
    }

    fn follows_key(&mut self) -> bool {
        self.output.follows_key && !self.checkpoint().rekeyed
    }

    fn checkpoint(&mut self) -> &mut Checkpoint {
        &mut self.ledger.entry(&self.output.route).checkpoint
    }
}

fn tally(changes: &[Change], source_changes: usize) -> Tally {
    let with_output = changes.chunk_by(|a, b| a.stamp == b.stamp).count();
    let mut tally = Tally { filtered: (source_changes - with_output) as u64, ..Tally::default() };
    changes.iter().for_each(|change| *tally.of(change) += 1);
    tally
}

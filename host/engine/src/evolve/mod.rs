//! Brings the target's tables up to the source's, before a session moves a row.
//!
//! A session runs under one version of each table. When a source meets a schema change it ends the
//! session there, so the lanes have drained and the floor stands just past the change. The next
//! session finds a route whose stored shape has another version than its table, and lands here.
//! Hence no route ever replays rows of an older shape.
//!
//! If the source can say how the one version led to the other, the same is done to the target.
//! In every other case, the columns are matched by name and the table is resynced. That includes
//! a crash while a target without transactional DDL was being altered, so recovery needs no more.

mod shape;

use shape::Crossing;
pub(crate) use shape::Shape;
use tracing::{info, warn};
use weir_manifest::{Mode, OnDrop, OnSchemaChange};
use weir_model::{
    CopyState, Entries, Error, Obstacle, Reshaped, Result, Resync, Route, SourceTable, TableName,
    Writer,
};

use crate::{
    Logic,
    ledger::Ledger,
    resync, stored,
    transform::{Output, Transform},
};

pub(crate) struct Evolution<'a> {
    pub pipeline: &'a str,
    pub logic: &'a Logic,
    pub writer: &'a mut dyn Writer,
    pub ledger: &'a mut Ledger,
    /// Other pipelines' shapes.
    pub foreign: Vec<(Route, Shape)>,
    /// Where the session begins, and whether a stop for a schema change there has been skipped.
    pub position: String,
    pub skipped: bool,
    /// As [`Opened::has_gap`](weir_model::Opened::has_gap).
    pub has_gap: bool,
    /// As [`Loader::needs_rows_again`](weir_model::Loader::needs_rows_again).
    pub needs_rows_again: bool,
}

impl Evolution<'_> {
    /// `transforms` has one for each table.
    pub(crate) async fn follow(
        &mut self,
        tables: &[SourceTable],
        transforms: &[Transform],
    ) -> Result<()> {
        for (table, transform) in tables.iter().zip(transforms) {
            for output in &transform.outputs {
                self.route(table, transform, output).await?;
            }
        }
        Ok(())
    }

    /// Does what `on_drop` asks. A table that keeps what the source deletes keeps this too.
    pub(crate) async fn drop_table(&mut self, table: &TableName) -> Result<()> {
        let mode = self.logic.rule_for(table).map(|index| self.logic.rules[index].mode);
        for route in self.ledger.undropped(&table.to_string()) {
            if self.logic.on_drop == OnDrop::Drop && mode.unwrap_or_default() == Mode::Mirror {
                self.ledger.check_clear(&route)?;
                info!("{table} was dropped, and {} follows", route.target);
                self.writer
                    .discard(&route.target, &self.ledger.entry(&route).checkpoint.scope)
                    .await?;
            }
            let checkpoint = &mut self.ledger.entry(&route).checkpoint;
            (checkpoint.retired, checkpoint.dropped) = (true, true);
            self.writer.commit(&[self.ledger.stored(&route)?].into()).await?;
        }
        Ok(())
    }

    async fn route(
        &mut self,
        table: &SourceTable,
        transform: &Transform,
        output: &Output,
    ) -> Result<()> {
        let route = &output.route;
        let was_live = match self.ledger.get(route) {
            Some(checkpoint) => !checkpoint.retired,
            None if self.needs_rows_again => false,
            None => return Ok(()),
        };
        self.ledger.open(output, transform);
        let checkpoint = &mut self.ledger.entry(route).checkpoint;
        if self.needs_rows_again || self.has_gap && checkpoint.copy != CopyState::Pending {
            checkpoint.resync = Resync::Wanted;
        }
        let ignores = self.logic.on_schema_change == OnSchemaChange::Ignore;
        let outdated = |old: &&Shape| old.version != table.version || old.behind && !ignores;
        if let Some(old) = self.ledger.shapes.get(route).filter(outdated).cloned() {
            // A retired route has missed changes, whatever the version says.
            let is_plain = was_live && !transform.is_filtered() && (ignores || !old.behind);
            self.cross(&old, table, output, is_plain).await?;
        }
        // Without its marks, a resync would sweep all that it has copied so far.
        let state = self.ledger.entry(route).checkpoint.resync;
        let marks = state.is_running().then(|| resync::marks(self.pipeline, output)).flatten();
        if state == Resync::Wanted || marks.is_some_and(|it| !self.writer.has_table(&it.name.table))
        {
            if output.mode != Mode::Append {
                self.ledger.check_clear(route)?;
            }
            let checkpoint = &mut self.ledger.entry(route).checkpoint;
            resync::begin(self.pipeline, output, checkpoint, self.writer).await?;
            self.writer.commit(&Entries::from([self.ledger.stored(route)?])).await?;
        }
        Ok(())
    }

    /// If `is_plain`, nothing but the source's alteration stands between the two shapes.
    async fn cross(
        &mut self,
        old: &Shape,
        table: &SourceTable,
        output: &Output,
        is_plain: bool,
    ) -> Result<()> {
        let (route @ Route { source, target }, input) = (&output.route, &table.schema);
        let mut new = Shape::new(&table.version, input, output);
        let alteration = table.alteration.as_ref().filter(|it| is_plain && it.from == old.version);
        let neighbours = self.neighbours(route);
        let (reshape, derived) =
            Crossing { old, new: &new, input, output, alteration, neighbours }.plan();
        let rows_hold = match self.logic.on_schema_change {
            OnSchemaChange::Stop if new.columns != old.columns && !self.skipped => {
                let error = Error::fatal(format!(
                    "the columns of {source} have changed, and `on_schema_change` is `stop`"
                ));
                return Err(error
                    .help(format!("all before the change is loaded; set `on_schema_change: apply` to have weir alter {target} from now on"))
                    .blocking(Obstacle::SchemaChange, &self.position));
            }
            OnSchemaChange::Ignore => {
                warn!("{source} has changed, and {target} stays as it is");
                new.behind = true;
                let comes_back = reshape.dropped.iter().any(|name| new.has(name));
                reshape.renamed.is_empty() && reshape.filled.is_empty() && !comes_back
            }
            OnSchemaChange::Apply | OnSchemaChange::Stop => {
                info!("{source} has changed, and {target} follows");
                let intent = Entries::from([stored::shape(route, &old.on_the_way_to(&new))?]);
                self.writer.reshape(&reshape, &intent).await? == Reshaped::Whole && !self.skipped
            }
        };
        // Marks made so far have the old key's types, and a cursor has the old key's order.
        let checkpoint = &mut self.ledger.entry(route).checkpoint;
        if !(derived && rows_hold) || checkpoint.resync.is_running() {
            checkpoint.resync = Resync::Wanted;
        }
        let entries = [stored::shape(route, &new)?, self.ledger.stored(route)?];
        self.ledger.shapes.insert(route.clone(), new);
        self.writer.commit(&entries.into()).await
    }

    fn neighbours(&self, route: &Route) -> Vec<&Shape> {
        let own = self.ledger.shapes.iter().filter(|(other, _)| *other != route);
        own.chain(self.foreign.iter().map(|(route, shape)| (route, shape)))
            .filter(|(other, _)| other.target.to_lowercase() == route.target.to_lowercase())
            .map(|(_, shape)| shape)
            .collect()
    }
}

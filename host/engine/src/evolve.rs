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

use std::collections::BTreeMap;

use tracing::info;
use weir_manifest::OnSchemaChange;
use weir_model::{Error, Fence, Loader, Reshaped, Result, Resync, Route, SourceTable, Writer};

use crate::{
    Logic,
    ledger::Ledger,
    resync,
    shape::{Crossing, Shape},
    transform::{Output, Transform},
};

pub(crate) struct Evolution<'a> {
    pub logic: &'a Logic,
    pub loader: &'a dyn Loader,
    pub fence: &'a Fence,
    pub ledger: &'a mut Ledger,
    /// Other pipelines' shapes, each with its target table.
    pub foreign: Vec<(String, Shape)>,
}

impl Evolution<'_> {
    pub(crate) async fn run(mut self, tables: &[SourceTable]) -> Result<()> {
        let mut opened = None;
        for table in tables {
            if !self.ledger.may_need_work(table, self.logic) {
                continue;
            }
            let transform = Transform::new(self.logic, &table.schema).await?;
            for output in &transform.outputs {
                if !self.ledger.knows(&output.route) {
                    continue;
                }
                let writer = match &mut opened {
                    Some(writer) => writer,
                    none => none.insert(self.loader.writer(self.fence).await?),
                };
                self.route(table, &transform, output, &mut **writer).await?;
            }
        }
        Ok(())
    }

    async fn route(
        &mut self,
        table: &SourceTable,
        transform: &Transform,
        output: &Output,
        writer: &mut dyn Writer,
    ) -> Result<()> {
        let (route, new) = (&output.route, Shape::new(&table.version, &table.schema, output));
        // A retired route has missed changes, whatever the version says.
        let was_live = !self.ledger.entry(route).checkpoint.retired;
        self.ledger.open(output, transform);
        let old = self.ledger.shapes.get(route).filter(|old| old.version != new.version).cloned();
        let mut entries = BTreeMap::from([new.entry(route)?]);
        if let Some(old) = old {
            let leads_here =
                |from: &str| was_live && from == old.version && !transform.is_filtered();
            let alteration = table.alteration.as_ref().filter(|it| leads_here(&it.from));
            let neighbours = self.neighbours(route);
            let (reshape, derived) = Crossing {
                old: &old,
                new: &new,
                input: &table.schema,
                output,
                alteration,
                neighbours,
            }
            .plan();
            if self.logic.on_schema_change == OnSchemaChange::Stop && new.columns != old.columns {
                return Err(Error::fatal(format!("the columns of {} have changed, and `on_schema_change` is `stop`", route.source))
                    .help(format!("all before the change is loaded; set `on_schema_change: apply` to have weir alter {}", route.target)));
            }
            info!("{} has changed, and {} follows", route.source, route.target);
            let intent = BTreeMap::from([old.on_the_way_to(&new).entry(route)?]);
            let whole = writer.reshape(&reshape, &intent).await? == Reshaped::Whole;
            // Marks made so far have the old key's types, and a cursor has the old key's order.
            let checkpoint = &mut self.ledger.entry(route).checkpoint;
            if !(derived && whole) || checkpoint.resync == Resync::Running {
                checkpoint.resync = Resync::Wanted;
            }
            entries.extend(self.ledger.stored(route)?);
            writer.commit(&entries).await?;
        }
        self.ledger.shapes.insert(route.clone(), new);
        if self.ledger.entry(route).checkpoint.resync == Resync::Wanted {
            self.ledger.check_clear(output)?;
            resync::begin(
                &self.fence.pipeline,
                output,
                &mut self.ledger.entry(route).checkpoint,
                writer,
            )
            .await?;
        }
        entries.extend(self.ledger.stored(route)?);
        writer.commit(&entries).await
    }

    fn neighbours(&self, route: &Route) -> Vec<&Shape> {
        let own = self
            .ledger
            .shapes
            .iter()
            .filter(|(other, _)| *other != route)
            .map(|(it, shape)| (&it.target, shape));
        let all = own.chain(self.foreign.iter().map(|(target, shape)| (target, shape)));
        all.filter(|(target, _)| target.to_lowercase() == route.target.to_lowercase())
            .map(|(_, shape)| shape)
            .collect()
    }
}

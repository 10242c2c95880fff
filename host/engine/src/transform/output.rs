//! One target table of a transform, from the last filter on.

use std::sync::Arc;

use tracing::warn;
use weir_manifest::{Mode, TableRule};
use weir_model::{
    Absence, Array, Batch, Column, Emitted, Origin, Result, Route, Rows, Schema, Scope, TableName,
    Trace, Unwritable, Value,
};

use super::{Flow, mapping::Mapping, mode, pairing};

pub(crate) struct Output {
    pub route: Route,
    /// Of the changes that come out, as if for a mirror.
    pub schema: Arc<Schema>,
    /// What the target stores: the `kept` columns of `schema`, and those of its `mode`.
    pub table: Arc<Schema>,
    pub kept: Vec<usize>,
    pub mode: Mode,
    /// Some columns are left out only because `on_schema_change` is `ignore`.
    pub behind: bool,
    pub scope: Scope,
    /// A source row gives at most one row, which has the same key, unless a filter writes to that.
    pub follows_key: bool,
    /// Its target can change some of a row's columns and leave the others.
    pub takes_patches: bool,
    flow: Flow,
    mapping: Mapping,
}

pub(crate) struct Applied {
    pub batch: Batch,
    pub trace: Trace,
}

impl Output {
    pub(super) fn new(rule: Option<&TableRule>, source: &TableName, flow: Flow) -> Result<Self> {
        let (mapping, schema, scope) = Mapping::new(rule, source, &flow.schema)?;
        let route = Route { source: source.to_string(), target: schema.name.table.to_string() };
        let (mode, kept) =
            (rule.map(|it| it.mode).unwrap_or_default(), Vec::from_iter(0..schema.columns.len()));
        let table = mode::table(mode, &schema, &kept).map_err(|error| match rule {
            Some(rule) => error.at(&rule.pattern.place),
            None => error,
        })?;
        // The key's other columns are added ones, which are the same for every row.
        let copied: Vec<_> = schema.key.iter().filter_map(|&it| mapping.source_of(it)).collect();
        let key = &flow.schema.key;
        let follows_key = flow.keeps_key
            && !key.is_empty()
            && copied.len() == key.len()
            && key.iter().all(|it| copied.contains(it));
        let (schema, table) = (Arc::new(schema), Arc::new(table));
        Ok(Self {
            route,
            schema,
            table,
            kept,
            mode,
            behind: false,
            scope,
            follows_key,
            takes_patches: true,
            flow,
            mapping,
        })
    }

    /// Its rows can be found only by their values. Those of a history are never looked for.
    pub(crate) fn is_bag(&self) -> bool {
        self.schema.key.is_empty() && self.mode != Mode::Append
    }

    /// The input column that one of `table` is a copy of, unless a filter stands between them.
    pub(crate) fn source_of(&self, column: usize) -> Option<usize> {
        self.mapping.source_of(*self.kept.get(column)?).filter(|_| !self.flow.filtered)
    }

    /// The input columns that the target gets as they are.
    pub(crate) fn exposed(&self) -> Vec<usize> {
        (0..self.kept.len()).filter_map(|column| self.source_of(column)).collect()
    }

    /// Leaves the target its generated columns and, if it is `frozen`, does without those it lacks.
    pub(super) fn leave_out(
        &mut self,
        Unwritable { mut missing, generated, needs_whole_rows }: Unwritable,
        frozen: bool,
    ) -> Result<()> {
        let Self { schema, scope, route, .. } = &*self;
        let is_optional = |index: &usize| {
            let is_free = |column: &Column| scope.iter().all(|(name, _)| *name != column.name);
            !schema.key.contains(index) && schema.columns.get(*index).is_some_and(is_free)
        };
        missing.retain(|index| frozen && is_optional(index));
        for &index in &missing {
            let name = &schema.columns[index].name;
            warn!(
                "{} lacks the column `{name}`, which is left out, as `on_schema_change` is `ignore`",
                route.target
            );
        }
        let is_kept = |index: &usize| {
            !(missing.contains(index) || generated.contains(index) && is_optional(index))
        };
        self.kept = (0..schema.columns.len()).filter(is_kept).collect();
        self.table = Arc::new(mode::table(self.mode, &self.schema, &self.kept)?);
        (self.behind, self.takes_patches) = (!missing.is_empty(), !needs_whole_rows);
        Ok(())
    }

    /// `flow` is what the filters made of the images of `source`.
    pub(super) fn apply(
        &self,
        mut flow: Emitted,
        source: &Batch,
        origin: &Origin,
    ) -> Result<Applied> {
        flow.rows = self.mapping.apply(&flow, source, origin)?;
        let changes = pairing::pair(source, &self.schema, &flow)?;
        Ok(Applied {
            batch: Batch::new(self.schema.clone(), flow.rows, changes),
            trace: flow.trace,
        })
    }

    /// What partial rows come to without the filters: the columns that those start as copies, and of
    /// an old image only the key, which a filter that did anything else to it would have changed.
    pub(super) fn bypass(&self, rows: &Rows) -> Result<Emitted> {
        let Flow { schema, sources, filtered, .. } = &self.flow;
        let count = if self.follows_key { rows.len() as u32 } else { 0 };
        if !filtered && self.follows_key {
            return Ok(Emitted::new(rows.clone(), (0..count).collect()));
        }
        let source = |row: u32, column: usize| {
            let is_known =
                schema.key.contains(&column) || rows.absence(row).is_some_and(|it| it.unchanged);
            sources[column].filter(|&it| is_known && rows.has(row, it))
        };
        let column = |(index, column): (usize, &Column)| {
            let cells = (0..count)
                .map(|row| source(row, index).map_or(Value::Null, |it| rows.get(row, it)));
            Array::collect(column.ty.layout(), cells)
        };
        let columns = schema.columns.iter().enumerate().map(column).collect::<Result<_>>()?;
        let absence = |row: u32| {
            (row, Absence::of((0..sources.len()).filter(|&it| source(row, it).is_none())))
        };
        Ok(Emitted::new(
            Rows::new(columns).with_absences((0..count).map(absence)),
            (0..count).collect(),
        ))
    }
}

//! The parallel stage: decode a segment, and turn each source table's changes into its targets'.

mod mapping;
mod pairing;
mod predicate;

use std::sync::Arc;

use mapping::{Mapping, Origin};
use predicate::Predicate;
use weir_manifest::OnReload;
use weir_model::{
    Batch, Bookmark, Chunk, Emitted, Error, Event, Place, Result, Route, Schema, Scope, Segment,
    Stamp, TableFilter, Transaction, TransactionId,
};

use crate::{
    Logic,
    logic::{self, Bound, Generation},
};

pub(crate) struct Transformed {
    pub end: Bookmark,
    pub open: Option<TransactionId>,
    pub transactions: Vec<Transaction>,
    pub steps: Vec<Step>,
}

/// What became of one source event.
pub(crate) struct Step {
    pub table: Arc<Bound>,
    /// Of the source's changes or rows.
    pub stamps: Vec<Stamp>,
    pub effect: Effect,
}

/// Batches come one for each of the table's outputs.
pub(crate) enum Effect {
    Changes(Vec<Batch>),
    Copied(Vec<Batch>, Chunk),
    Truncate,
}

pub(crate) async fn segment(segment: Segment, generation: Arc<Generation>) -> Result<Transformed> {
    let Segment { end, open, decode, .. } = segment;
    let decoded = decode()?;
    let (transactions, spell) = (decoded.transactions, decoded.spell);
    let stamps = |batch: &Batch| batch.changes.iter().map(|change| change.stamp).collect();
    let mut steps = Vec::with_capacity(decoded.events.len());
    for event in decoded.events {
        let table = generation.bind(event.schema()).await?;
        let (stamps, effect) = match event {
            Event::Changes(batch) => {
                let origin = Origin::Log { transactions: &transactions, spell };
                (stamps(&batch), Effect::Changes(table.transform.apply(&batch, origin).await?))
            }
            Event::Copied(batch, chunk) => {
                let batches = table.transform.apply(&batch, Origin::Snapshot).await?;
                (stamps(&batch), Effect::Copied(batches, chunk))
            }
            Event::Truncate(_, stamp) => (vec![stamp], Effect::Truncate),
        };
        steps.push(Step { table, stamps, effect });
    }
    Ok(Transformed { end, open, transactions, steps })
}

/// What one logic does to one source schema.
pub(crate) struct Transform {
    pub input: Arc<Schema>,
    pub outputs: Vec<Output>,
    /// Differs between two transforms that might give different rows.
    pub identity: String,
    pub on_reload: OnReload,
    /// The indices of the rules that apply to the input or to an output.
    pub rules: Vec<usize>,
    condition: Option<Predicate>,
    /// One for each of the logic's filters.
    stages: Vec<Stage>,
}

/// One filter's part. It has an entry for each table that reaches it, `None` if it passes by.
struct Stage {
    filters: Vec<Option<Box<dyn TableFilter>>>,
    place: Place,
}

pub(crate) struct Output {
    pub route: Route,
    pub schema: Arc<Schema>,
    pub scope: Scope,
    /// For each column, the input's that it is a copy of, unless a filter stands between them.
    pub sources: Vec<Option<usize>>,
    mapping: Mapping,
}

impl Transform {
    pub(crate) async fn all(logic: &Logic, inputs: &[Arc<Schema>]) -> Result<Vec<Self>> {
        let mut transforms = Vec::with_capacity(inputs.len());
        for input in inputs {
            transforms.push(Self::new(logic, input).await?);
        }
        Ok(transforms)
    }

    pub(crate) async fn new(logic: &Logic, input: &Arc<Schema>) -> Result<Self> {
        let own_rule = logic.rule_for(&input.name);
        let condition = own_rule.and_then(|index| logic.rules[index].condition.as_ref());
        let condition = condition.map(|it| Predicate::new(it, input)).transpose()?;

        let (mut tables, mut stages, mut identities) =
            (vec![input.clone()], Vec::new(), Vec::new());
        for (plan, filter) in &logic.filters {
            let mut stage = Stage { filters: Vec::new(), place: plan.plugin.place.clone() };
            for table in std::mem::take(&mut tables) {
                if !plan.tables.contains(&table.name) {
                    stage.filters.push(None);
                    tables.push(table);
                    continue;
                }
                let declared =
                    filter.declare(&table).await.map_err(|error| error.at(&stage.place))?;
                tables.extend_from_slice(declared.outputs());
                identities.push(filter.identity());
                stage.filters.push(Some(declared));
            }
            stages.push(stage);
        }

        let (mut rules, mut outputs) = (Vec::from_iter(own_rule), Vec::<Output>::new());
        for table in &tables {
            let index = logic.rule_for(&table.name);
            let rule = index.map(|index| &logic.rules[index]);
            if let Some(condition) =
                rule.and_then(|it| it.condition.as_ref()).filter(|_| index != own_rule)
            {
                return Err(Error::invalid(format!(
                    "{} comes from a filter, and `where` runs before filters",
                    table.name
                ))
                .help(format!("put the condition on {}, or in the filter", input.name))
                .at(&condition.place));
            }
            let (mapping, schema, scope) = Mapping::new(rule, &input.name, table)?;
            let route =
                Route { source: input.name.to_string(), target: schema.name.table.to_string() };
            if outputs.iter().any(|other| other.route.target.eq_ignore_ascii_case(&route.target)) {
                return Err(Error::invalid(format!(
                    "two outputs of {} both go to {}",
                    route.source, route.target
                ))
                .help(
                    "have the filter emit both kinds of row to one table, or give one another `to`",
                ));
            }
            rules.extend(index.filter(|index| !rules.contains(index)));
            let source = |column| mapping.source_of(column).filter(|_| identities.is_empty());
            let sources = (0..schema.columns.len()).map(source).collect();
            outputs.push(Output { route, schema: Arc::new(schema), scope, sources, mapping });
        }
        identities.extend(rules.iter().map(|&index| logic.rules[index].fingerprint.as_str()));
        let identity = logic::digest(identities);
        Ok(Self {
            input: input.clone(),
            outputs,
            identity,
            on_reload: logic.on_reload,
            rules,
            condition,
            stages,
        })
    }

    pub(crate) fn targets(transforms: &[Self]) -> Vec<Arc<Schema>> {
        transforms.iter().flat_map(|it| &it.outputs).map(|output| output.schema.clone()).collect()
    }

    pub(crate) fn is_filtered(&self) -> bool {
        (0..self.stages.len()).any(|index| self.uses_filter(index))
    }

    pub(crate) fn uses_filter(&self, index: usize) -> bool {
        self.stages[index].filters.iter().any(Option::is_some)
    }

    async fn apply(&self, batch: &Batch, origin: Origin<'_>) -> Result<Vec<Batch>> {
        let mut flows = vec![match &self.condition {
            Some(condition) => condition.select(&batch.rows)?,
            None => {
                Emitted { rows: batch.rows.clone(), inputs: (0..batch.rows.len() as u32).collect() }
            }
        }];
        for Stage { filters, place } in &self.stages {
            for (flow, filter) in std::mem::take(&mut flows).into_iter().zip(filters) {
                let Some(filter) = filter else {
                    flows.push(flow);
                    continue;
                };
                for mut emitted in
                    filter.apply(&flow.rows).await.map_err(|error| error.at(place))?
                {
                    emitted.inputs.iter_mut().for_each(|row| *row = flow.inputs[*row as usize]);
                    flows.push(emitted);
                }
            }
        }
        let finish = |(flow, Output { schema, mapping, .. }): (Emitted, &Output)| {
            let rows = mapping.apply(&flow, batch, origin)?;
            let changes =
                pairing::pair(batch, schema, &Emitted { rows: rows.clone(), inputs: flow.inputs })?;
            Ok(Batch { schema: schema.clone(), rows, changes })
        };
        flows.into_iter().zip(&self.outputs).map(finish).collect()
    }
}

//! The parallel stage: it turns each source table's changes into its targets'.
//!
//! `step` takes each event of a segment, and finds its table's [`Transform`] in the `generation`.
//! A batch then meets, in order:
//!
//! 1. `partial`, which completes its partial images or sets them apart;
//! 2. `predicate`, which is `where`;
//! 3. the filters, here;
//! 4. for each `output`, its `mapping`, and the `pairing` that makes changes of images again.
//!
//! `mode` says what a table stores of those. The sequencer applies it, as a history's rows are numbered.

mod generation;
mod mapping;
pub(crate) mod mode;
mod output;
mod pairing;
mod partial;
mod predicate;
mod step;

use std::sync::Arc;

pub(crate) use generation::{Bound, Generation};
pub(crate) use output::{Applied, Output};
pub(crate) use partial::NEEDS_VALUES;
use partial::{Completed, Doubt, Way};
use predicate::Predicate;
pub(crate) use step::{Effect, Outcome, Step, Transformed, events, run};
use weir_manifest::{FilterPlan, OnReload, OnSchemaChange};
use weir_model::{
    CopyMethod, Emitted, Error, Filter, Loader, Origin, Place, Result, Rows, Schema, TableFilter,
};

use crate::{Logic, stored::digest};

/// What one logic does to one source schema.
pub(crate) struct Transform {
    pub input: Arc<Schema>,
    pub outputs: Vec<Output>,
    /// Differs between two transforms that might give different rows.
    pub identity: String,
    pub on_reload: OnReload,
    pub on_schema_change: OnSchemaChange,
    /// The indices of the rules that apply to the input or to an output.
    pub rules: Vec<usize>,
    condition: Option<Predicate>,
    /// One for each of the logic's filters.
    stages: Vec<Stage>,
}

/// One filter's part. It has an entry for each table that reaches it, `None` if it passes by.
struct Stage {
    filters: Vec<Option<(Box<dyn TableFilter>, Sources)>>,
    place: Place,
}

/// For each column of a table, the input's column that it starts as a copy of.
type Sources = Vec<Option<usize>>;

/// A table on its way through the filters.
struct Flow {
    schema: Arc<Schema>,
    sources: Sources,
    filtered: bool,
    /// Its key is a copy of the input's.
    keeps_key: bool,
}

impl Stage {
    /// Puts the filter's outputs in the place of each of `flows` that it applies to.
    async fn declare(
        plan: &FilterPlan,
        filter: &dyn Filter,
        input: &Schema,
        flows: &mut Vec<Flow>,
    ) -> Result<Self> {
        let (mut filters, place) = (Vec::new(), plan.plugin.place.clone());
        for flow in std::mem::take(flows) {
            if !plan.tables.contains(&flow.schema.name) {
                filters.push(None);
                flows.push(flow);
                continue;
            }
            let declared = filter.declare(&flow.schema).await.map_err(|error| error.at(&place))?;
            for (index, schema) in declared.outputs().iter().enumerate() {
                let sources: Sources =
                    declared.sources(index).iter().map(|&it| flow.sources[it?]).collect();
                let key = schema.key.iter().map(|&it| sources[it]);
                let keeps_key = key.eq(input.key.iter().copied().map(Some));
                flows.push(Flow { schema: schema.clone(), sources, filtered: true, keeps_key });
            }
            filters.push(Some((declared, flow.sources)));
        }
        Ok(Self { filters, place })
    }
}

impl Transform {
    /// With a loader, each output leaves out the columns that its table is not to be given.
    pub(crate) async fn all(
        logic: &Logic,
        inputs: &[Arc<Schema>],
        loader: Option<&dyn Loader>,
    ) -> Result<Vec<Self>> {
        let mut transforms = Vec::with_capacity(inputs.len());
        for input in inputs {
            transforms.push(Self::new(logic, input).await?);
        }
        if let Some(loader) = loader {
            let unwritable = loader.unwritable(&Self::targets(&transforms)).await?;
            for (output, columns) in
                transforms.iter_mut().flat_map(|it| &mut it.outputs).zip(unwritable)
            {
                output.leave_out(columns, logic.on_schema_change == OnSchemaChange::Ignore)?;
            }
        }
        Ok(transforms)
    }

    pub(crate) async fn new(logic: &Logic, input: &Arc<Schema>) -> Result<Self> {
        let is_wanted = logic.only.as_ref().is_none_or(|it| it.contains(&input.name));
        let own_rule = logic.rule_for(&input.name).filter(|_| is_wanted);
        let condition = own_rule.and_then(|index| logic.rules[index].condition.as_ref());
        let condition = condition.map(|it| Predicate::new(it, input)).transpose()?;

        let sources = (0..input.columns.len()).map(Some).collect();
        let whole = Flow { schema: input.clone(), sources, filtered: false, keeps_key: true };
        let mut flows = Vec::from_iter(is_wanted.then_some(whole));
        let (mut stages, mut identities) = (Vec::new(), Vec::new());
        for (plan, filter) in &logic.filters {
            let stage = Stage::declare(plan, &**filter, input, &mut flows).await?;
            identities.extend(stage.filters.iter().flatten().map(|_| filter.identity()));
            stages.push(stage);
        }

        let (mut rules, mut outputs) = (Vec::from_iter(own_rule), Vec::<Output>::new());
        for flow in flows {
            let name = &flow.schema.name;
            let index = logic.rule_for(name);
            let rule = index.map(|index| &logic.rules[index]);
            if let Some(condition) =
                rule.and_then(|it| it.condition.as_ref()).filter(|_| index != own_rule)
            {
                return Err(Error::invalid(format!(
                    "{name} comes from a filter, and `where` runs before filters"
                ))
                .help(format!("put the condition on {}, or in the filter", input.name))
                .at(&condition.place));
            }
            let output = Output::new(rule, &input.name, flow)?;
            let target = &output.route.target;
            if outputs.iter().any(|other| other.route.target.eq_ignore_ascii_case(target)) {
                return Err(Error::invalid(format!(
                    "two outputs of {} both go to {target}",
                    input.name
                ))
                .help(
                    "have the filter emit both kinds of row to one table, or give one another `to`",
                ));
            }
            rules.extend(index.filter(|index| !rules.contains(index)));
            outputs.push(output);
        }
        identities.extend(rules.iter().map(|&index| logic.rules[index].fingerprint.as_str()));
        let (input, identity) = (input.clone(), digest(identities));
        let Logic { on_reload, on_schema_change, .. } = *logic;
        Ok(Self { input, outputs, identity, on_reload, on_schema_change, rules, condition, stages })
    }

    pub(crate) fn targets(transforms: &[Self]) -> Vec<Arc<Schema>> {
        transforms.iter().flat_map(|it| &it.outputs).map(|output| output.table.clone()).collect()
    }

    pub(crate) fn is_filtered(&self) -> bool {
        (0..self.stages.len()).any(|index| self.uses_filter(index))
    }

    pub(crate) fn uses_filter(&self, index: usize) -> bool {
        self.stages[index].filters.iter().any(Option::is_some)
    }

    /// How to copy the input for these outputs. A bag cannot tell a row that comes twice from two.
    pub(crate) fn copy_method<'a>(
        &self,
        outputs: impl IntoIterator<Item = &'a Output>,
    ) -> CopyMethod {
        match self.input.key.is_empty() || outputs.into_iter().any(|it| it.schema.key.is_empty()) {
            true => CopyMethod::Whole,
            false => CopyMethod::Chunks { after: Vec::new() },
        }
    }

    /// Also returns the changes whose new images passed the filters by.
    async fn apply(
        &self,
        Completed { batch, runs, .. }: &Completed,
        origin: &Origin,
    ) -> Result<(Vec<Applied>, Vec<(u32, Doubt)>)> {
        let (mut all, mut doubts) = (Vec::<Emitted>::new(), Vec::new());
        for (way, run) in runs {
            // `where` has its say below on the other ways, or has had it in `partial`.
            let condition = self.condition.as_ref().filter(|_| *way == Way::Bypass);
            let may_pass =
                |&row: &u32| condition.is_none_or(|it| it.verdict(&batch.rows, row) != Some(false));
            let images = Vec::from_iter(run.clone().filter(may_pass));
            let rows = if images.len() == batch.rows.len() {
                batch.rows.clone()
            } else {
                batch.rows.take(&images)?
            };
            let every = |rows: &Rows| Emitted::new(rows.clone(), (0..rows.len() as u32).collect());
            let filtered = match (way, &self.condition) {
                (Way::Bypass, _) => None,
                (Way::Whole, Some(condition)) => Some(self.filter(condition.select(&rows)?).await?),
                _ => Some(self.filter(every(&rows)).await?)
                    .filter(|flows| !flows.iter().any(|it| it.trace.blind)),
            };
            let flows = match filtered {
                Some(flows) => flows,
                None => {
                    let unfiltered = batch.changes.iter().filter(|it| {
                        *way == Way::Tried && it.new.is_some_and(|it| run.contains(&it))
                    });
                    doubts.extend(
                        unfiltered.map(|it| {
                            (it.stamp.order, Doubt::Unfiltered(partial::set_by(it, batch)))
                        }),
                    );
                    self.outputs.iter().map(|output| output.bypass(&rows)).collect::<Result<_>>()?
                }
            };
            for (index, mut flow) in flows.into_iter().enumerate() {
                flow.inputs.iter_mut().for_each(|row| *row = images[*row as usize]);
                let Some(earlier) = all.get_mut(index) else {
                    all.push(flow);
                    continue;
                };
                earlier.rows = earlier.rows.concat(&flow.rows)?;
                earlier.inputs.extend(flow.inputs);
                earlier.trace.merge(&flow.trace);
            }
        }
        let applied = all
            .into_iter()
            .zip(&self.outputs)
            .map(|(flow, output)| output.apply(flow, batch, origin));
        Ok((applied.collect::<Result<_>>()?, doubts))
    }

    /// Returns what the filters make of rows, for each output, unless one of them is blind.
    async fn filter(&self, input: Emitted) -> Result<Vec<Emitted>> {
        let mut flows = vec![input];
        for Stage { filters, place } in &self.stages {
            for (flow, filter) in std::mem::take(&mut flows).into_iter().zip(filters) {
                let Some((filter, sources)) = filter else {
                    flows.push(flow);
                    continue;
                };
                for mut emitted in
                    filter.apply(&flow.rows).await.map_err(|error| error.at(place))?
                {
                    emitted.inputs.iter_mut().for_each(|row| *row = flow.inputs[*row as usize]);
                    emitted.trace.used =
                        emitted.trace.used.iter().filter_map(|&it| sources[it]).collect();
                    emitted.trace.merge(&flow.trace);
                    flows.push(emitted);
                }
            }
            if flows.iter().any(|it| it.trace.blind) {
                break;
            }
        }
        Ok(flows)
    }
}

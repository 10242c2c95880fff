//! Puts a sample through the same conversion and transforms as a pipeline, with no source and no target.

mod expectation;

use std::{collections::BTreeMap, sync::Arc};

pub use expectation::{Mismatch, mismatches};
use weir_manifest::Mode;
use weir_model::{
    Batch, Bookmark, Change, Content, Error, Event, Literal, Message, Messages, Ordinals, Origin,
    Provenance, Result, Schema, TableName, Transaction, TransactionId, Write,
};

use crate::{
    Logic, Sample,
    convert::{Conversion, Turns},
    transform::{self, Outcome, Transform, mode},
};

/// The commit time of a change that has none: 2000-01-01. With the clock's, no two trials would agree.
const COMMITTED: i64 = 946_684_800_000_000;

#[derive(Default)]
pub struct Trial {
    /// By the message or the batch that each came from, and then its place there.
    pub steps: BTreeMap<(usize, usize), Tried>,
    /// The target's, whether or not a row came.
    pub tables: Vec<Arc<Schema>>,
    /// What a loader would be given.
    pub writes: Vec<Write>,
    /// Says what came out differently the second time, if anything did.
    pub impurity: Option<Error>,
    /// Tables in which a truncate leaves rows, by its scope or as soft deletes.
    half_emptied: Vec<TableName>,
}

/// What became of one source change, or of a message that gave none.
#[derive(Clone, Default, PartialEq)]
pub struct Tried {
    pub input: Option<Edit>,
    pub outputs: Vec<Edit>,
    pub rejection: Option<String>,
}

/// A change with its images written out. A truncate has neither.
#[derive(Clone)]
pub struct Edit {
    pub schema: Arc<Schema>,
    pub old: Option<Vec<Literal>>,
    pub new: Option<Vec<Literal>>,
}

impl Edit {
    pub fn new(Batch { schema, rows, .. }: &Batch, change: &Change) -> Self {
        let [old, new] = [change.old, change.new].map(|image| Some(rows.literals(image?, schema)));
        Self { schema: schema.clone(), old, new }
    }

    pub fn operation(&self) -> &'static str {
        match (&self.old, &self.new) {
            (None, None) => "truncate",
            (None, _) => "insert",
            (_, None) => "delete",
            _ => "update",
        }
    }

    /// The column's cells in both images.
    pub fn cells(&self, column: &str) -> Option<[Option<&Literal>; 2]> {
        let index = self.schema.find(column)?;
        Some([&self.old, &self.new].map(|image| image.as_ref().map(|it| &it[index])))
    }

    /// The columns that only one of the two has, or that differ and are not volatile.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let own = self.schema.columns.iter().filter(|column| {
            let like = other.schema.find(&column.name).map(|it| &other.schema.columns[it]);
            like.is_none_or(|it| it.ty != column.ty)
                || !column.volatile && self.cells(&column.name) != other.cells(&column.name)
        });
        let others = other.schema.columns.iter().filter(|it| self.schema.find(&it.name).is_none());
        own.chain(others).map(|it| it.name.as_str())
    }
}

/// Whether they would do the same to a target.
impl PartialEq for Edit {
    fn eq(&self, other: &Self) -> bool {
        let key = |it: &Self| {
            Vec::from_iter(it.schema.key.iter().map(|&at| it.schema.columns[at].name.clone()))
        };
        (&self.schema.name, self.operation(), key(self))
            == (&other.schema.name, other.operation(), key(other))
            && self.differences(other).next().is_none()
    }
}

impl Trial {
    /// Runs the sample twice, since what is kept, routed and keyed may depend on nothing but the row.
    pub async fn twice(logic: &Logic, sample: &Sample) -> Result<Self> {
        let (first, second) = (Self::once(logic, sample).await?, Self::once(logic, sample).await?);
        let differing = first.steps.iter().find(|(id, step)| second.steps.get(id) != Some(step));
        let impurity = differing.map(|(id, step)| impurity(step, second.steps.get(id)));
        Ok(Self { impurity, ..first })
    }

    pub async fn once(logic: &Logic, Sample { messages, batches }: &Sample) -> Result<Self> {
        let mut run = Run { logic, transforms: Vec::new(), sequence: 0, trial: Self::default() };
        if !messages.is_empty() {
            run.messages(messages).await?;
        }
        for (batch, index) in batches.iter().zip(messages.len()..) {
            let mut batch = batch.clone();
            batch.changes.iter_mut().for_each(|it| it.stamp.transaction = 0);
            run.event(Event::Changes(batch), &origin([(index, None)])).await?;
        }
        Ok(run.trial)
    }
}

fn impurity(first: &Tried, second: Option<&Tried>) -> Error {
    let pairs = first.outputs.iter().zip(second.iter().flat_map(|it| &it.outputs));
    let column = pairs
        .filter(|(a, b)| a.schema == b.schema && a.operation() == b.operation())
        .find_map(|(a, b)| {
            Some(format!(
                "column `{}` of {} had another value",
                a.differences(b).next()?,
                a.schema.name
            ))
        });
    let what = column.unwrap_or_else(|| "other rows came out".to_owned());
    Error::fatal(format!("when the same change was run twice, {what}")).help(
        "make the plugin a function of the row and its config, or add such a column as volatile",
    )
}

/// Each transaction is numbered by the message or batch that it is.
fn origin(transactions: impl IntoIterator<Item = (usize, Option<i64>)>) -> Arc<Origin> {
    let transaction = |(index, committed): (usize, Option<i64>)| Transaction {
        id: id(index),
        committed: committed.or(Some(COMMITTED)),
    };
    Arc::new(Origin::new(transactions.into_iter().map(transaction).collect(), spell))
}

fn id(index: usize) -> TransactionId {
    TransactionId { partition: "sample".into(), number: index as u64 }
}

fn spell(id: &TransactionId) -> String {
    id.number.to_string()
}

struct Run<'a> {
    logic: &'a Logic,
    transforms: Vec<Arc<Transform>>,
    sequence: u64,
    trial: Trial,
}

impl Run<'_> {
    async fn messages(&mut self, messages: &[Message]) -> Result<()> {
        if self.logic.converter.is_none() {
            return Err(Error::invalid("messages need a converter, and this pipeline has none")
                .help("give it changes"));
        }
        let numbered =
            messages.iter().enumerate().map(|(index, it)| Message { id: id(index), ..it.clone() });
        let messages = Messages {
            messages: numbered.collect(),
            spell,
            cut: Arc::new(|_| Ok(Bookmark::default())),
        };
        let (conversion, turn) = (Conversion::lenient(usize::MAX), Turns::default().next());
        let (decoded, unread) =
            conversion.run(Content::Messages(messages), turn, self.logic, None).await?;
        for letter in unread.letters {
            let index = letter.position.parse::<usize>().unwrap_or_default();
            let rejection = Some(format!("message {}: {}", index + 1, letter.cause));
            self.trial.steps.insert((index, 0), Tried { rejection, ..Tried::default() });
        }
        let origin = origin(decoded.origin.transactions.iter().map(|it| it.committed).enumerate());
        for event in decoded.events {
            self.event(event, &origin).await?;
        }
        Ok(())
    }

    async fn event(&mut self, event: Event, origin: &Arc<Origin>) -> Result<()> {
        let transform = self.transform(event.schema()).await?;
        let batch = match event {
            Event::Changes(batch) | Event::Copied(batch, _) => batch,
            Event::Truncate(schema, stamp) => {
                let (truncate, mut outputs) =
                    (|schema| Edit { schema, old: None, new: None }, Vec::new());
                for output in &transform.outputs {
                    if output.mode == Mode::Append {
                        let marker =
                            mode::marker(output, "truncate", stamp, origin, &mut self.sequence)?;
                        outputs.extend(marker.changes.iter().map(|it| Edit::new(&marker, it)));
                        continue;
                    }
                    if output.mode == Mode::SoftDelete || !output.scope.is_empty() {
                        self.trial.half_emptied.push(output.table.name.clone());
                    }
                    outputs.push(truncate(output.table.clone()));
                }
                self.note(
                    origin,
                    stamp.transaction,
                    Tried { input: Some(truncate(schema)), outputs, rejection: None },
                );
                return Ok(());
            }
        };
        let outcome = transform::run(&transform, batch, origin, None).await?;
        let step = |change: &Change| Tried {
            input: Some(Edit::new(&outcome.source, change)),
            outputs: Vec::new(),
            rejection: outcome.rejected.get(&change.stamp.order).map(|it| it.message.clone()),
        };
        let mut steps = BTreeMap::from_iter(
            outcome.source.changes.iter().map(|it| (it.stamp.order, (it.stamp, step(it)))),
        );
        let ordinals = Ordinals { stamps: steps.values().map(|it| it.0).collect(), earlier: 0 };
        let provenance =
            Provenance { table: transform.input.name.clone(), origin: origin.clone(), ordinals };
        for (index, output) in transform.outputs.iter().enumerate() {
            let mut batch = outcome.outputs[index].batch.clone();
            for order in unknown(&outcome, index, output.follows_key) {
                batch.changes.retain(|it| it.stamp.order != order);
                steps.entry(order).and_modify(|(_, it)| {
                    _ = it.rejection.get_or_insert(transform::NEEDS_VALUES.to_owned())
                });
            }
            let stored = mode::store(output, &batch, origin, &mut self.sequence)?;
            for change in &stored.changes {
                steps
                    .entry(change.stamp.order)
                    .and_modify(|(_, it)| it.outputs.push(Edit::new(&stored, change)));
            }
            let write = Batch { provenance: Some(provenance.clone()), ..stored };
            self.trial
                .writes
                .extend(Some(write).filter(|it| !it.changes.is_empty()).map(Write::Changes));
        }
        steps.into_values().for_each(|(stamp, step)| self.note(origin, stamp.transaction, step));
        Ok(())
    }

    fn note(&mut self, origin: &Origin, transaction: u32, step: Tried) {
        let index = origin.transactions[transaction as usize].id.number as usize;
        let last = self.trial.steps.range((index, 0)..(index + 1, 0)).next_back();
        self.trial.steps.insert((index, last.map_or(0, |((_, nth), _)| nth + 1)), step);
    }

    async fn transform(&mut self, schema: &Arc<Schema>) -> Result<Arc<Transform>> {
        if let Some(known) = self.transforms.iter().find(|it| it.input == *schema) {
            return Ok(known.clone());
        }
        let transform = Arc::new(Transform::new(self.logic, schema).await?);
        self.trial.tables.extend(transform.outputs.iter().map(|it| it.table.clone()));
        self.transforms.push(transform.clone());
        Ok(transform)
    }
}

/// The `order` of the changes whose effect on an output is not known, with no source to ask.
fn unknown(
    Outcome { outputs, doubts, .. }: &Outcome,
    output: usize,
    follows_key: bool,
) -> Vec<u32> {
    let trace = &outputs[output].trace;
    let is_used = |column| trace.used.is_empty() || trace.used.contains(&column);
    let spoiled =
        doubts.iter().filter(|(_, doubt)| doubt.spoils(follows_key && !trace.rekeyed, is_used));
    spoiled.map(|(order, _)| *order).collect()
}

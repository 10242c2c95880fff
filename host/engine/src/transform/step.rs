//! Puts each of a segment's events through its table's transform.

use std::{collections::BTreeMap, sync::Arc};

use weir_model::{
    Absence, Batch, Bookmark, Change, Chunk, Decoded, Error, ErrorKind, Event, Lookup, Origin,
    Result, Stamp, TransactionId,
};

use super::{
    Applied, Bound, Generation, Transform,
    partial::{self, Doubt},
};
use crate::Letter;

pub(crate) struct Transformed {
    pub end: Bookmark,
    pub open: Option<TransactionId>,
    pub origin: Arc<Origin>,
    pub steps: Vec<Step>,
    /// For the messages that could not be read.
    pub letters: Vec<Letter>,
    /// Why nothing after `end` may be loaded.
    pub stop: Option<Error>,
}

/// What became of one source event.
pub(crate) struct Step {
    pub table: Arc<Bound>,
    /// Of the source's changes or rows.
    pub stamps: Arc<[Stamp]>,
    pub effect: Effect,
}

pub(crate) enum Effect {
    Changes(Outcome),
    Copied(Outcome, Chunk),
    Truncate,
}

pub(crate) struct Outcome {
    pub source: Batch,
    /// One for each of the table's outputs.
    pub outputs: Vec<Applied>,
    /// The changes that a filter rejected, by their `order`. They are in no output.
    pub rejected: BTreeMap<u32, Error>,
    /// Likewise, those whose effects may not be known.
    pub doubts: Vec<(u32, Doubt)>,
}

pub(crate) async fn events(
    decoded: Decoded,
    generation: &Generation,
    lookup: Option<&dyn Lookup>,
) -> Result<(Vec<Step>, Arc<Origin>)> {
    let origin = Arc::new(decoded.origin);
    let stamps = |batch: &Batch| batch.changes.iter().map(|change| change.stamp).collect();
    let mut steps = Vec::with_capacity(decoded.events.len());
    for event in decoded.events {
        let table = generation.bind(event.schema()).await?;
        let run = |batch| run(&table.transform, batch, &origin, lookup);
        let (stamps, effect) = match event {
            Event::Changes(batch) => (stamps(&batch), Effect::Changes(run(batch).await?)),
            Event::Copied(batch, chunk) => {
                (stamps(&batch), Effect::Copied(run(batch).await?, chunk))
            }
            Event::Truncate(_, stamp) => ([stamp].into(), Effect::Truncate),
        };
        steps.push(Step { table, stamps, effect });
    }
    Ok((steps, origin))
}

pub(crate) async fn run(
    transform: &Transform,
    batch: Batch,
    origin: &Origin,
    lookup: Option<&dyn Lookup>,
) -> Result<Outcome> {
    if transform.outputs.is_empty() && !transform.is_filtered() {
        let (outputs, rejected, doubts) = Default::default();
        return Ok(Outcome { source: batch, outputs, rejected, doubts });
    }
    Work { transform, origin, lookup }.run(batch).await
}

struct Work<'a> {
    transform: &'a Transform,
    origin: &'a Origin,
    lookup: Option<&'a dyn Lookup>,
}

impl Work<'_> {
    async fn run(&self, source: Batch) -> Result<Outcome> {
        let (source, mut rejected) = (partial::unpad(source, self.transform), BTreeMap::new());
        let (outputs, doubts) = match self.apply(&source).await {
            Err(error) if error.kind == ErrorKind::Rejected => {
                let (outputs, mut doubts) =
                    self.apply(&self.sift(&source, &mut rejected).await?).await?;
                // An old image that a filter rejects gave no rows, so nothing is unknown of it.
                let partial = source
                    .changes
                    .iter()
                    .filter(|it| it.images().any(|it| source.rows.absence(it).is_some()));
                let partial = Vec::from_iter(partial.map(|it| it.stamp.order));
                doubts.retain(|(order, _)| {
                    self.lookup.is_some() || partial.binary_search(order).is_ok()
                });
                (outputs, doubts)
            }
            applied => applied?,
        };
        Ok(Outcome { source, outputs, rejected, doubts })
    }

    async fn apply(&self, batch: &Batch) -> Result<(Vec<Applied>, Vec<(u32, Doubt)>)> {
        let completed = partial::complete(batch, self.transform, self.lookup).await?;
        let (outputs, doubts) = self.transform.apply(&completed, self.origin).await?;
        Ok((outputs, [completed.doubts, doubts].concat()))
    }

    /// Finds the changes at fault by bisection, and returns the others.
    ///
    /// An old image was rejected when it was new, and is no reason to hold up the change that mends
    /// it. So it is treated as if the log had given only its key.
    async fn sift(&self, source: &Batch, rejected: &mut BTreeMap<u32, Error>) -> Result<Batch> {
        let (mut passed, mut unread) = (Vec::new(), Vec::new());
        let mut suspects = vec![&source.changes[..]];
        while let Some(changes) = suspects.pop() {
            match (self.fault(source, changes).await?, changes) {
                (None, _) => passed.extend_from_slice(changes),
                (Some(error), &[change]) => {
                    let new_alone = Change { old: None, ..change };
                    let fault = match (change.old, change.new) {
                        (None, _) => Some(error),
                        (_, None) => None,
                        _ => self.fault(source, &[new_alone]).await?,
                    };
                    match fault {
                        Some(error) => _ = rejected.insert(change.stamp.order, error),
                        None if source.schema.key.is_empty() => {
                            passed.extend(change.new.map(|_| new_alone))
                        }
                        None => {
                            passed.push(change);
                            unread.extend(change.old);
                        }
                    }
                }
                (Some(error), []) => return Err(error),
                (Some(_), _) => {
                    let (earlier, later) = changes.split_at(changes.len() / 2);
                    suspects.extend([later, earlier]);
                }
            }
        }
        let key_only = Absence::of(source.schema.besides_key());
        let absences =
            source.rows.absences().chain(unread.into_iter().map(|it| (it, key_only.clone())));
        let rows = source.rows.clone().with_absences(absences);
        Batch::new(source.schema.clone(), rows, Vec::new()).extract(&passed)
    }

    async fn fault(&self, source: &Batch, changes: &[Change]) -> Result<Option<Error>> {
        match self.apply(&source.extract(changes)?).await {
            Err(error) if error.kind == ErrorKind::Rejected => Ok(Some(error)),
            applied => applied.map(|_| None),
        }
    }
}

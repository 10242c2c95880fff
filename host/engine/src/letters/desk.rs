//! A lane's part: it files the rejected changes, and removes the letters that later ones overtake.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tracing::warn;
use weir_manifest::OnError;
use weir_model::{Batch, Change, Error, Loader, Origin, Result, Route, Schema, Writer, text};

use super::{
    Letter, Policy, Post, Replay, TABLE,
    image::{Held, Holding},
};
use crate::{
    Tally,
    stored::{self, digest},
    transform::mode,
};

/// Up to the route.
const INDEX_COLUMNS: usize = 4;

/// What one source event did to a route.
pub(crate) struct Passage {
    pub route: Route,
    /// `None` if it emptied the route.
    pub changes: Option<Passed>,
}

pub(crate) struct Passed {
    pub source: Batch,
    pub output: Batch,
    pub origin: Arc<Origin>,
    /// By a filter, each under its change's `order`.
    pub rejected: BTreeMap<u32, Error>,
    /// A whole change replaces all that its key ever gave the route.
    pub follows_key: bool,
    pub is_history: bool,
    /// The source's columns that the target gets as they are.
    pub exposed: Vec<usize>,
}

impl Passed {
    /// A bag's row is named by its values, of which some may not be meant for the target.
    pub(super) fn name(&self, image: u32) -> String {
        let Batch { schema, rows, .. } = &self.source;
        match (&schema.key[..], &self.exposed[..]) {
            ([], []) => "no key".to_owned(),
            ([], columns) | (columns, _) => {
                rows.describe(image, &Schema { key: columns.to_vec(), ..Schema::clone(schema) })
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Desk {
    pipeline: String,
    policy: Arc<Policy>,
    /// The ids of each route's letters. Each begins with a digest of the route and the row.
    open: BTreeMap<Route, BTreeSet<String>>,
    /// The time of the last letter. No two have the same, so that they replay in order.
    clock: i64,
}

impl Desk {
    pub(crate) async fn open(
        loader: &dyn Loader,
        pipeline: &str,
        policy: Arc<Policy>,
    ) -> Result<Self> {
        let mut open = BTreeMap::<_, BTreeSet<_>>::new();
        for letter in Letter::read(loader, pipeline, &super::table(INDEX_COLUMNS), |_| true).await?
        {
            open.entry(letter.route).or_default().insert(letter.id);
        }
        Ok(Self { pipeline: pipeline.to_owned(), policy, open, clock: 0 })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.values().all(BTreeSet::is_empty)
    }

    /// A table cannot be created in the middle of a transaction, when the first letter comes.
    pub(crate) async fn prepare(&self, writer: &mut dyn Writer) -> Result<()> {
        let Policy { on_error, skipped, .. } = &*self.policy;
        match *on_error == OnError::Stop && skipped.is_empty() && self.open.is_empty() {
            true => Ok(()),
            false => writer.prepare(&TABLE).await,
        }
    }

    /// Whether there may be letters to file or remove, even if the target takes every row.
    pub(crate) fn concerns(&self, passages: &[Passage]) -> bool {
        passages.iter().any(|Passage { route, changes }| {
            self.open.get(route).is_some_and(|ids| !ids.is_empty())
                || changes.as_ref().is_some_and(|passed| !passed.rejected.is_empty())
        })
    }

    /// Fails unless the target's rejection of this change may become a letter.
    pub(crate) fn admit(&self, error: &Error, passages: &[Passage], order: u32) -> Result<()> {
        let passed = passages.iter().flat_map(|passage| &passage.changes);
        let mut passed = passed.filter(|it| !with_order(&it.output, order).is_empty());
        match passed.find_map(|it| Some((it, with_order(&it.source, order).first()?))) {
            Some((passed, change)) => self.policy.admit(error, passed, change),
            None => Err(error.clone()),
        }
    }

    pub(crate) fn file_unread(
        &mut self,
        letters: &[Letter],
        tallies: &mut BTreeMap<Route, Tally>,
    ) -> Result<Batch> {
        let mut post = Post::new(&self.pipeline);
        for letter in letters {
            tallies.entry(letter.route.clone()).or_default().rejected += 1;
            post.file(letter, self.open.entry(letter.route.clone()).or_default())?;
        }
        post.finish()
    }

    /// Returns the changes to the table of letters. `refused` holds the target's rejections.
    pub(crate) fn file(
        &mut self,
        replay: Option<&Replay>,
        passages: &[Passage],
        refused: &BTreeMap<u32, Error>,
        tallies: &mut BTreeMap<Route, Tally>,
    ) -> Result<Batch> {
        let Self { pipeline, policy, open, clock } = self;
        let mut post = Post::new(pipeline);
        if let Some(Replay { route, ids }) = replay {
            open.entry(route.clone()).or_default().retain(|id| !ids.contains(id));
            ids.iter().for_each(|id| post.remove(id.clone()));
        }
        for Passage { route, changes } in passages {
            let open = open.entry(route.clone()).or_default();
            let Some(passed) = changes else {
                std::mem::take(open).into_iter().for_each(|id| post.remove(id));
                continue;
            };
            if open.is_empty() && passed.rejected.is_empty() && refused.is_empty() {
                continue;
            }
            let mut tray =
                Tray { route, passed, looks_up: policy.looks_up, open, clock, post: &mut post };
            let tally = tallies.entry(route.clone()).or_default();
            for &change in &passed.source.changes {
                let (order, outputs) =
                    (change.stamp.order, with_order(&passed.output, change.stamp.order));
                tray.overtake(change, outputs);
                if let Some(error) = passed
                    .rejected
                    .get(&order)
                    .or(refused.get(&order).filter(|_| !outputs.is_empty()))
                {
                    tray.add(change, error, outputs)?;
                    tally.reject(outputs, passed.origin.is_copy());
                } else if tray.must_follow(change) {
                    tray.add(
                        change,
                        &Error::rejected(
                            "it has only some values, and follows a change that was rejected",
                        ),
                        outputs,
                    )?;
                }
            }
        }
        post.finish()
    }
}

fn with_order(batch: &Batch, order: u32) -> &[Change] {
    let from = &batch.changes[batch.changes.partition_point(|it| it.stamp.order < order)..];
    &from[..from.partition_point(|it| it.stamp.order == order)]
}

/// One route's letters, as some changes pass.
struct Tray<'a, 'p> {
    route: &'a Route,
    passed: &'a Passed,
    looks_up: bool,
    open: &'a mut BTreeSet<String>,
    clock: &'a mut i64,
    post: &'a mut Post<'p>,
}

impl Tray<'_, '_> {
    /// Removes the letters of each key whose row in the target this change settles. One that gives
    /// the route nothing leaves whatever a rejected change should have removed.
    fn overtake(&mut self, change: Change, outputs: &[Change]) {
        let Passed { follows_key, is_history, .. } = self.passed;
        // Where a replay looks the row up, a letter that stays can do no harm.
        if self.open.is_empty()
            || *is_history
            || self.is_partial(change)
            || self.looks_up && !follows_key
        {
            return;
        }
        let old = change.old.filter(|_| !follows_key || outputs.iter().any(|it| it.old.is_some()));
        // In a bag, only the removal of a row undoes its insert.
        let new =
            change.new.filter(|_| !self.is_bag() && outputs.iter().any(|it| it.new.is_some()));
        for image in old.into_iter().chain(new) {
            for id in
                self.letters_of(image).into_iter().take(if self.is_bag() { 1 } else { usize::MAX })
            {
                self.open.remove(&id);
                self.post.remove(id);
                if !follows_key && !self.is_bag() {
                    let (target, row) = (&self.route.target, self.passed.name(image));
                    warn!(
                        "a later change takes the place of the dead letter for {row}; rows that it was to remove stay in {target}"
                    );
                }
            }
        }
    }

    fn letters_of(&self, image: u32) -> Vec<String> {
        let prefix = self.digest(image, true);
        self.open
            .range(prefix.clone()..)
            .take_while(|id| id.starts_with(&prefix))
            .cloned()
            .collect()
    }

    fn is_partial(&self, change: Change) -> bool {
        change.new.is_some_and(|new| self.passed.source.rows.absence(new).is_some())
    }

    /// Whether a replay of its row's letters would undo this change, unless it came again too.
    fn must_follow(&self, change: Change) -> bool {
        let has_letters = || change.images().any(|image| !self.letters_of(image).is_empty());
        !self.open.is_empty()
            && !self.looks_up
            && !self.passed.is_history
            && self.is_partial(change)
            && has_letters()
    }

    fn add(&mut self, change: Change, error: &Error, outputs: &[Change]) -> Result<()> {
        let Passed { source, output, origin, is_history, .. } = self.passed;
        // It adds to whatever came before, and cannot be taken apart.
        let is_addition = *is_history || !self.looks_up && self.is_partial(change);
        let row = outputs.last().and_then(|it| it.images().last());
        let row = row.map(|image| mode::to_json(&output.schema.columns, &output.rows, image));
        let halves = match (change.old, change.new) {
            (Some(old), Some(new))
                if !is_addition && self.digest(old, false) != self.digest(new, true) =>
            {
                vec![Change { new: None, ..change }, Change { old: None, ..change }]
            }
            _ => vec![change],
        };
        for (half, image) in halves.into_iter().filter_map(|it| Some((it, it.images().last()?))) {
            *self.clock = chrono::Utc::now().timestamp_micros().max(*self.clock + 1);
            let mut id = self.digest(image, half.new.is_some());
            id.extend((is_addition || self.is_bag()).then(|| format!("-{:x}", self.clock)));
            let letter = Letter {
                id,
                route: self.route.clone(),
                position: origin.position(change.stamp),
                rejected_at: text::instant(*self.clock),
                key: self.passed.name(image),
                cause: error.message.clone(),
                row: row.clone().unwrap_or_default(),
                change: stored::print(&Held::new(source, half, self.holding(half)))?,
            };
            self.post.file(&letter, self.open)?;
        }
        Ok(())
    }

    fn holding(&self, change: Change) -> Holding {
        let Passed { source: Batch { schema, rows, .. }, is_history, exposed, .. } = self.passed;
        let is_open = || {
            (0..schema.columns.len()).all(|it| exposed.contains(&it))
                && change.images().all(|image| rows.absence(image).is_none())
        };
        match (self.looks_up, is_history) {
            (true, false) => Holding::Key,
            (true, true) if !is_open() => Holding::Nothing,
            _ => Holding::Change,
        }
    }

    fn digest(&self, image: u32, is_new: bool) -> String {
        let Batch { schema, rows, .. } = &self.passed.source;
        let row = hex::encode(rows.identity(image, &schema.identity()));
        digest([
            &*self.route.source,
            &self.route.target,
            &row,
            if is_new || !self.is_bag() { "" } else { "old" },
        ])
    }

    fn is_bag(&self) -> bool {
        self.passed.source.schema.key.is_empty()
    }
}

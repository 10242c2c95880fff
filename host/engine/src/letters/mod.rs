//! Dead letters: the changes that a filter or the target rejected.
//!
//! A letter is written in the transaction that passes its change over, so none is lost or doubled.
//! It stands for one source key on one route; a change of key makes two.
//!
//! **A replay never overwrites a newer change.** From a source that can look rows up, a letter holds
//! only the key, and a replay loads that row as it is now. So nothing that a filter or `drop` keeps
//! out of the target gets there in a letter. From any other source it holds the change, and the lane
//! deletes it in the transaction that loads a later change to the same key, unless that is partial and so
//! has to follow it. Either way a replay enters the stream between two changes, as a session of its own.
//!
//! Nothing is overwritten in a history, so there each rejected change has a letter that no later one
//! removes. It holds the change if the target was to get all of that, and else its replay is a resync.

mod desk;
mod image;
mod listing;
mod message;
mod policy;
mod replay;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

pub(crate) use desk::{Desk, Passage, Passed};
pub use message::Sealed;
pub(crate) use policy::Policy;
pub(crate) use replay::{Replay, segments};
use tracing::warn;
use weir_model::{
    Batch, BatchBuilder, Change, Column, DEAD_LETTERS, Error, Loader, Result, Route, Rows, Schema,
    Stamp, TableName, Type, Value,
};

/// `change` is JSON that only weir reads. The rest is for people too.
const COLUMNS: [&str; 10] = [
    "pipeline",
    "id",
    "source_table",
    "target_table",
    "position",
    "rejected_at",
    "source_key",
    "cause",
    "target_row",
    "change",
];

/// A flood of letters has a cause that wants mending, and their ids are held in memory.
const MAX_LETTERS: usize = 100_000;

static TABLE: LazyLock<Arc<Schema>> = LazyLock::new(|| table(COLUMNS.len()));

/// With only its first columns.
fn table(columns: usize) -> Arc<Schema> {
    let columns = COLUMNS[..columns].iter().map(|&name| Column::new(name, Type::Text)).collect();
    Arc::new(Schema::new(TableName::new("", DEAD_LETTERS), columns, vec![0, 1]))
}

#[derive(Clone, Default)]
pub struct Letter {
    pub id: String,
    pub route: Route,
    pub position: String,
    pub rejected_at: String,
    /// Names the source's row, as in `id = 7`.
    pub key: String,
    pub cause: String,
    /// What the target refused, as a JSON object. Empty if a filter refused.
    pub row: String,
    change: String,
}

impl Letter {
    /// A pipeline's letters, oldest first.
    pub(crate) async fn list(
        loader: &dyn Loader,
        pipeline: &str,
        wanted: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Self>> {
        let mut letters = Self::read(loader, pipeline, &TABLE, wanted).await?;
        letters.sort_by(|a, b| a.rejected_at.cmp(&b.rejected_at));
        Ok(letters)
    }

    /// Whether the two are changes to one row, and so can only be replayed together.
    pub(crate) fn shares_row(&self, other: &Self) -> bool {
        self.id.split('-').next() == other.id.split('-').next()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.change.len()
    }

    /// Columns that `table` lacks are left empty.
    async fn read(
        loader: &dyn Loader,
        pipeline: &str,
        table: &Arc<Schema>,
        wanted: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Self>> {
        let (sender, mut batches) = tokio::sync::mpsc::channel::<Rows>(1);
        let collecting = async {
            let mut letters = Vec::new();
            while let Some(rows) = batches.recv().await {
                letters
                    .extend((0..rows.len()).map(|row| Self::from_row(&rows, row)).filter(&wanted));
            }
            Ok(letters)
        };
        let scope = vec![(COLUMNS[0].to_owned(), pipeline.to_owned())];
        Ok(tokio::try_join!(loader.scan(table, &scope, sender), collecting)?.1)
    }

    fn from_row(rows: &Rows, row: usize) -> Self {
        let [_, id, source, target, position, rejected_at, key, cause, row, change] =
            std::array::from_fn(|index| match rows.columns().get(index).map(|it| it.get(row)) {
                Some(Value::Text(text)) => text.to_owned(),
                _ => String::new(),
            });
        Self { id, route: Route { source, target }, position, rejected_at, key, cause, row, change }
    }
}

/// Changes to the table of letters.
pub(crate) struct Post<'a> {
    pipeline: &'a str,
    batch: BatchBuilder,
}

impl<'a> Post<'a> {
    pub(crate) fn new(pipeline: &'a str) -> Self {
        Self { pipeline, batch: BatchBuilder::new(TABLE.clone()) }
    }

    /// `open` holds the ids of its route's letters.
    fn file(&mut self, letter: &Letter, open: &mut BTreeSet<String>) -> Result<()> {
        let new = Some(self.image(letter));
        self.batch.changes.push(Change { old: None, new, stamp: Stamp::default() });
        let Letter { id, route: Route { source, target }, position, cause, .. } = letter;
        let (owner, is_new, count) =
            (if target.is_empty() { source } else { target }, open.insert(id.clone()), open.len());
        if count > MAX_LETTERS {
            return Err(Error::fatal(format!(
                "{owner} has over {MAX_LETTERS} dead letters; the newest: {cause}"
            ))
            .help(
                "mend the cause, then run `weir dead-letters FILE` with `--replay` or `--discard`",
            ));
        } else if is_new && count.is_power_of_two() {
            warn!(
                "{owner} has dead letters ({count} so far), which `weir dead-letters` lists; the newest, at {position}: {cause}"
            );
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: String) {
        let old = Some(self.image(&Letter { id, ..Letter::default() }));
        self.batch.changes.push(Change { old, new: None, stamp: Stamp::default() });
    }

    pub(crate) fn finish(self) -> Result<Batch> {
        self.batch.finish()
    }

    fn image(&mut self, letter: &Letter) -> u32 {
        let Letter {
            id,
            route: Route { source, target },
            position,
            rejected_at,
            key,
            cause,
            row,
            change,
        } = letter;
        let cells =
            [self.pipeline, id, source, target, position, rejected_at, key, cause, row, change];
        for (column, text) in self.batch.columns.iter_mut().zip(cells) {
            column.push(Value::Text(&text.replace('\0', "\u{fffd}")));
        }
        self.batch.end_image()
    }
}

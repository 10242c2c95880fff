//! Puts a segment's messages through the converter.
//!
//! Segments are converted in parallel, but what is known of their tables must grow in source order.
//! So each is converted under the tables as they are when it begins, and then waits for its turn.
//! Nearly always they are still the same, and were enough. If not, it has the `learner` grow them, and
//! is converted again.

mod learner;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use learner::Learner;
use tokio::sync::oneshot;
use tracing::warn;
use weir_manifest::OnError;
use weir_model::{
    Bookmark, Content, Converted, Decoded, Error, Event, Loader, Message, Messages, Obstacle,
    Origin, Result, Speller, Stamp, Tables, Transaction,
};

use crate::{Letter, Logic, letters::Policy, stored::Stored};

pub(crate) struct Conversion {
    pipeline: String,
    policy: Arc<Policy>,
    max_bytes: usize,
    tables: Mutex<Arc<Tables>>,
    /// How many changes have come in no certain order.
    unordered: AtomicU64,
}

/// A segment's place in the queue for the tables. The next one's turn comes when this is dropped.
pub(crate) struct Turn {
    previous: Option<oneshot::Receiver<()>>,
    _ended: oneshot::Sender<()>,
}

#[derive(Default)]
pub(crate) struct Turns(Option<oneshot::Receiver<()>>);

impl Turns {
    pub(crate) fn next(&mut self) -> Turn {
        let (_ended, end) = oneshot::channel();
        Turn { previous: self.0.replace(end), _ended }
    }
}

/// What became of the messages that could not be read.
#[derive(Default)]
pub(crate) struct Unread {
    pub letters: Vec<Letter>,
    /// The segment was cut short at this bookmark, for this cause.
    pub stop: Option<(Bookmark, Error)>,
}

impl Conversion {
    pub(crate) fn new(pipeline: &str, policy: Arc<Policy>, max_bytes: usize) -> Self {
        let (tables, unordered) = Default::default();
        Self { pipeline: pipeline.to_owned(), policy, max_bytes, tables, unordered }
    }

    /// For where there is no target, and no message that cannot be read is to stop the others.
    pub(crate) fn lenient(max_bytes: usize) -> Self {
        let policy = Policy::new(OnError::DeadLetter, &Stored::default(), false);
        Self::new("", Arc::new(policy), max_bytes)
    }

    pub(crate) async fn run(
        &self,
        content: Content,
        turn: Turn,
        logic: &Logic,
        loader: Option<&dyn Loader>,
    ) -> Result<(Decoded, Unread)> {
        let (Messages { mut messages, spell, cut }, converter) = match (content, &logic.converter) {
            (Content::Messages(messages), Some(converter)) => (messages, converter),
            (content, _) => return Ok((content.decode()?, Unread::default())),
        };
        let oversize = self.take_oversize(&mut messages);
        let mut tables = self.tables();
        let mut converted = converter.convert(&messages, &tables).await?;

        let Turn { previous, _ended } = turn;
        if let Some(previous) = previous {
            drop(previous.await);
        }
        if !Arc::ptr_eq(&tables, &self.tables()) {
            tables = self.tables();
            converted = converter.convert(&messages, &tables).await?;
        }
        if converted.outgrown {
            let learner = Learner { pipeline: &self.pipeline, logic, loader };
            let grown = learner.grow(&tables, converter.survey(&messages)).await?;
            if grown != *tables {
                tables = Arc::new(grown);
                *self.tables.lock().unwrap_or_else(PoisonError::into_inner) = tables.clone();
                converted = converter.convert(&messages, &tables).await?;
            }
        }
        drop(_ended);

        let mut faults = std::mem::take(&mut converted.faults);
        faults.extend(oversize.iter().map(|(&index, message)| (index, self.too_large(message))));
        let mut unread = Unread::default();
        for (index, mut error) in faults {
            error.message.extend(messages[index].place().map(|place| format!(" ({place})")));
            let (message, position) =
                (oversize.get(&index).unwrap_or(&messages[index]), spell(&messages[index].id));
            if !self.policy.sets_aside(&position) {
                let error = Policy::offer(error).blocking(Obstacle::Message, position);
                converted = converter.convert(&messages[..index], &tables).await?;
                unread.stop = Some((cut(&messages[..index])?, error));
                break;
            }
            unread.letters.push(Letter::of_message(message, position, &error)?);
        }
        self.count_unordered(&converted.events, &messages, spell);
        let Converted { events, committed, .. } = converted;
        let transactions = messages
            .into_iter()
            .zip(committed)
            .map(|(it, committed)| Transaction { id: it.id, committed });
        Ok((Decoded { origin: Origin::new(transactions.collect(), spell), events }, unread))
    }

    fn tables(&self) -> Arc<Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Leaves a tombstone in the place of each.
    fn take_oversize(&self, messages: &mut [Message]) -> BTreeMap<usize, Message> {
        let oversize = messages.iter_mut().enumerate().filter(|(_, it)| size(it) > self.max_bytes);
        let take = |it: &mut Message| {
            std::mem::replace(it, Message::new(it.id.clone(), it.origin.clone(), None))
        };
        oversize.map(|(index, message)| (index, take(message))).collect()
    }

    fn too_large(&self, message: &Message) -> Error {
        Error::rejected(format!(
            "the message has {} bytes, and the limit is {}",
            size(message),
            self.max_bytes
        ))
        .help("raise `limits.message`")
    }

    fn count_unordered(&self, events: &[Event], messages: &[Message], spell: Speller) {
        let note = |stamp: Stamp, what: &str| {
            let Message { id, has_rivals: true, .. } = &messages[stamp.transaction as usize] else {
                return;
            };
            let count = self.unordered.fetch_add(1, Ordering::Relaxed) + 1;
            if count.is_power_of_two() {
                warn!(
                    "the {what} at {} has no certain order with the changes in its topic's other partitions ({count} so far)",
                    spell(id)
                );
            }
        };
        for event in events {
            match event {
                Event::Truncate(_, stamp) => note(*stamp, "truncate"),
                Event::Changes(batch) => {
                    let moved = batch.changes.iter().filter(|change| batch.moves_key(change));
                    moved.for_each(|change| note(change.stamp, "change of key"));
                }
                Event::Copied(..) => {}
            }
        }
    }
}

fn size(message: &Message) -> usize {
    message.value.as_ref().map_or(0, |value| value.len())
}

//! The compacted topic in which a pipeline keeps its checkpoints and dead letters. Keys and values
//! are JSON, and a stored format.

use std::{
    collections::BTreeMap,
    sync::MutexGuard,
    time::{Duration, Instant},
};

use rdkafka::{Message, consumer::Consumer, message::BorrowedMessage};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use weir_formats::Outgoing;
use weir_model::{CHECKPOINT_FORMAT, Entries, Error, Result, Route};

use super::Target;
use crate::{
    client::{self, TIMEOUT, lock},
    partition::{self, Partition},
};

/// Compaction removes tombstones in the end, so what was read longer ago than this is read again.
const SHELF_LIFE: Duration = Duration::from_secs(3600);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Key {
    Owner,
    /// A route's source and target.
    Checkpoint(String, String),
    Letter(String),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub format: i64,
    pub name: String,
    /// Tells one claim from another.
    pub epoch: i64,
}

#[derive(Default)]
pub(super) struct Journal {
    records: BTreeMap<Key, Vec<u8>>,
    next: i64,
    begun: Option<Instant>,
}

impl Journal {
    pub(super) fn owner(&self) -> Result<Option<Owner>> {
        let Some(owner) = self.records.get(&Key::Owner) else { return Ok(None) };
        weir_model::require_format(owner, CHECKPOINT_FORMAT)
            .map_err(|it| it.within("cannot read the topic of checkpoints"))?;
        parse(owner).map(Some)
    }

    pub(super) fn entries(&self) -> Result<Entries> {
        self.owner()?;
        let mut entries = Entries::new();
        for (key, value) in &self.records {
            if let Key::Checkpoint(source, target) = key {
                entries.insert(
                    Route { source: source.clone(), target: target.clone() },
                    parse(value)?,
                );
            }
        }
        Ok(entries)
    }

    /// The cells of each.
    pub(super) fn letters(&self) -> Result<Vec<Vec<String>>> {
        self.records
            .iter()
            .filter(|(key, _)| matches!(key, Key::Letter(_)))
            .map(|(_, value)| parse(value))
            .collect()
    }
}

impl Target {
    /// Up to the topic's end, and in any case as far as this owner's record.
    pub(super) fn read_journal(&self, awaited: Option<&Owner>) -> Result<MutexGuard<'_, Journal>> {
        let (mut journal, began) = (lock(&self.journal), Instant::now());
        if journal.begun.is_none_or(|begun| begun.elapsed() > SHELF_LIFE) {
            *journal = Journal { begun: Some(began), ..Journal::default() };
        }
        loop {
            let Journal { records, next, .. } = &mut *journal;
            let mut unreadable = None;
            let read = self.read_on(&self.journal_topic(), next, |message| {
                match (parse(message.key().unwrap_or_default()), message.payload()) {
                    (Ok(key), Some(value)) => _ = records.insert(key, value.to_vec()),
                    (Ok(key), None) => _ = records.remove(&key),
                    (Err(error), _) => unreadable = Some(error),
                }
                Ok(())
            });
            if let Some(error) = unreadable {
                // The key may be a later format's, which the owner's record says even if it
                // comes after. The next read must meet the key again.
                journal.begun = None;
                return read.and_then(|()| journal.owner()).and(Err(error));
            }
            read?;
            if awaited.is_none() || journal.owner()?.as_ref() == awaited {
                return Ok(journal);
            } else if began.elapsed() > TIMEOUT {
                return Err(Error::transient(
                    "Kafka has yet to show this run's claim on the pipeline",
                ));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Reads one of weir's own topics from `next` to its end, if it exists.
    pub(super) fn read_on(
        &self,
        topic: &str,
        next: &mut i64,
        mut take: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
    ) -> Result<()> {
        let only = [Partition::first(topic)];
        if *next == 0 && !self.probe.is_ready(topic)? {
            return Ok(());
        }
        let end = self.probe.ends(&only)?[&only[0]];
        if end < *next {
            return Err(Error::fatal(format!(
                "topic {topic} has lost messages, or has been made anew"
            ))
            .help("start weir again"));
        } else if end == *next {
            return Ok(());
        }
        *next = self.probe.beginnings(&only)?[&only[0]].max(*next);
        let (consumer, mut moved) = (self.probe.reader(&self.own_name())?, Instant::now());
        let explain = |error| consumer.context().explain(error);
        consumer.assign(&partition::at(&[(only[0].clone(), *next)].into())).map_err(explain)?;
        while *next < end {
            if let Some(message) =
                consumer.poll(Duration::from_millis(5)).transpose().map_err(explain)?
            {
                take(&message)?;
                (*next, moved) = (message.offset() + 1, Instant::now());
            } else if moved.elapsed() > TIMEOUT {
                return Err(Error::transient(format!("Kafka sends nothing of topic {topic}")));
            } else {
                *next = partition::from_list(&consumer.position().map_err(explain)?)
                    .into_values()
                    .fold(*next, i64::max);
            }
        }
        client::dismiss(consumer);
        Ok(())
    }
}

/// Without a value, it removes the key.
pub(super) fn record(key: &Key, value: Option<&impl Serialize>) -> Result<Outgoing> {
    let key = serde_json::to_string(key).map_err(Error::fatal)?;
    let value = value.map(serde_json::to_string);
    Ok(Outgoing {
        key: Some(key),
        value: value.transpose().map_err(Error::fatal)?,
        headers: Vec::new(),
    })
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        Error::fatal(format!("a record that weir keeps in Kafka cannot be read: {error}"))
            .help("only weir may write to its `_weir-*` topics; give the pipeline a new `name` to start afresh")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let stored = [
            (r#""owner""#, r#"{"format":1,"name":"a1","epoch":7}"#),
            (r#"{"checkpoint":["d.t","t"]}"#, r#""{}""#),
            (r#"{"letter":"9f"}"#, r#"["p","9f"]"#),
        ];
        let records =
            stored.map(|(key, value)| (parse(key.as_bytes()).unwrap(), value.into())).into();
        let journal = Journal { records, ..Journal::default() };
        assert_eq!(journal.owner().unwrap().unwrap().epoch, 7);
        assert_eq!(
            journal.entries().unwrap()[&Route { source: "d.t".into(), target: "t".into() }],
            "{}"
        );
        assert_eq!(journal.letters().unwrap(), [["p", "9f"]]);
    }
}

//! The entries that a pipeline keeps in its target. Each is JSON, but for the source's memo.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use weir_model::{
    Blocker, Bookmark, Checkpoint, Entries, Error, Obstacle, Position, Result, Route, Schema, text,
};

use crate::evolve::Shape;

/// The source of the entries that belong to no route. Their targets tell them apart.
const NO_TABLE: &str = "*";
const POSITION: &str = "*";
const MEMO: &str = "";
const STOP: &str = "*stop";
const SKIPS: &str = "*skips";
/// Before a route's source, this sets its shape apart from its checkpoint.
const SHAPE: &str = "*shape ";
/// Likewise for its source table, as the messages have shown it.
const TABLE: &str = "*table ";
/// Before a partition's name, for its part of a divided position.
const PARTITION: &str = "@";

#[derive(Default)]
pub(crate) struct Stored {
    /// `None` before the first run.
    pub floor: Option<Bookmark>,
    pub routes: BTreeMap<Route, Checkpoint>,
    pub shapes: BTreeMap<Route, Shape>,
    pub tables: Vec<Schema>,
    /// What ended the last run, if a skip could pass it.
    pub stop: Option<Stop>,
    pub skips: Vec<Stop>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stop {
    #[serde(flatten)]
    pub blocker: Blocker,
    pub cause: String,
    /// Of the stop, or of the skip once it has been skipped.
    pub time: String,
}

impl Stored {
    pub(crate) fn read(entries: Entries) -> Result<Self> {
        let (mut stored, mut position, mut memo) = (Self::default(), None, "".into());
        let mut parts = Vec::<Position>::new();
        for (Route { source, target }, text) in entries {
            match (&*source, &*target) {
                (NO_TABLE, POSITION) => position = Some(parse(&text)?),
                (NO_TABLE, MEMO) => memo = text.into(),
                (NO_TABLE, STOP) => stored.stop = parse(&text)?,
                (NO_TABLE, SKIPS) => stored.skips = parse(&text)?,
                (NO_TABLE, _) => parts.push(parse(&text)?),
                (source, _) if source.starts_with(TABLE) => stored.tables.push(parse(&text)?),
                _ => match source.strip_prefix(SHAPE).map(str::to_owned) {
                    Some(source) => {
                        _ = stored.shapes.insert(Route { source, target }, parse(&text)?)
                    }
                    None => _ = stored.routes.insert(Route { source, target }, parse(&text)?),
                },
            }
        }
        let floor = position.map(|mut position: Position| {
            parts.iter().for_each(|part| position.merge(part));
            Bookmark { position, memo, is_divided: !parts.is_empty() }
        });
        Ok(Self { floor, ..stored })
    }

    /// The positions at which this kind of obstacle is to be passed.
    pub(crate) fn skipped(&self, obstacle: Obstacle) -> BTreeSet<String> {
        let blockers = self.skips.iter().map(|skip| &skip.blocker);
        blockers.filter(|it| it.obstacle == obstacle).map(|it| it.at.clone()).collect()
    }
}

pub(crate) type Entry = (Route, String);

pub(crate) fn checkpoint(route: &Route, checkpoint: &Checkpoint) -> Result<Entry> {
    entry(&route.source, &route.target, checkpoint)
}

pub(crate) fn shape(route: &Route, shape: &Shape) -> Result<Entry> {
    entry(&format!("{SHAPE}{}", route.source), &route.target, shape)
}

pub(crate) fn table(route: &Route, schema: &Schema) -> Result<Entry> {
    entry(&format!("{TABLE}{}", route.source), &route.target, schema)
}

pub(crate) fn stop(stop: Option<&Stop>) -> Result<Entry> {
    entry(NO_TABLE, STOP, &stop)
}

pub(crate) fn skips(skips: &[Stop]) -> Result<Entry> {
    entry(NO_TABLE, SKIPS, &skips)
}

/// What takes the floor from `old` to `new`. The memo can be large and seldom changes, so it has an
/// entry of its own.
pub(crate) fn floor(old: Option<&Bookmark>, new: &Bookmark) -> Result<Entries> {
    let mut entries = Entries::new();
    if new.is_divided {
        entries.extend(
            old.is_none().then(|| entry(NO_TABLE, POSITION, &Position::default())).transpose()?,
        );
        for (name, _) in new.position.partitions() {
            let part = new.position.within(name);
            if old.is_none_or(|old| old.position.within(name) != part) {
                entries.extend([entry(NO_TABLE, &format!("{PARTITION}{name}"), &part)?]);
            }
        }
    } else if old.is_none_or(|old| old.position != new.position) {
        entries.extend([entry(NO_TABLE, POSITION, &new.position)?]);
    }
    if old.is_none_or(|old| old.memo != new.memo) {
        entries
            .insert(Route { source: NO_TABLE.into(), target: MEMO.into() }, new.memo.to_string());
    }
    Ok(entries)
}

/// Checkpoints and the ids of letters hold these, so the form is fixed.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref());
        hasher.update([0]);
    }
    hex::encode(&hasher.finalize()[..8])
}

pub(crate) fn now() -> String {
    text::instant(chrono::Utc::now().timestamp_micros())
}

fn entry(source: &str, target: &str, value: &impl Serialize) -> Result<Entry> {
    Ok((Route { source: source.into(), target: target.into() }, print(value)?))
}

pub(crate) fn print(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::fatal)
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::fatal(format!("a record that weir keeps in the target cannot be read: {error}"))
            .help("restore the `_weir_*` tables from a backup, or give the pipeline a new `name` to start afresh")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let stop = r#"{"obstacle":"schema_change","at":"b.000001:4","cause":"c","time":"t"}"#;
        let shape = r#"{"version":"v","columns":[{"name":"id","source":"id","type":"int32"}],"key":["id"],"behind":false}"#;
        let entries = [
            ("*", "*", r#"{"b":[[0,7]]}"#),
            ("*", "", "memo"),
            ("*", "*stop", stop),
            ("*", "*skips", &format!("[{stop}]")),
            ("*shape d.t", "t", shape),
        ]
        .map(|(source, target, text)| {
            (Route { source: source.into(), target: target.into() }, text.into())
        });
        let stored = Stored::read(entries.into()).unwrap();
        assert_eq!(Vec::from_iter(stored.skipped(Obstacle::SchemaChange)), ["b.000001:4"]);
        assert_eq!(print(&stored.stop).unwrap(), stop);
        assert_eq!(print(&stored.shapes.values().next()).unwrap(), shape);
        assert_eq!(stored.floor.unwrap().position.last("b"), Some(7));
    }
}

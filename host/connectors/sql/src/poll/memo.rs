//! What the target stores for the source, with each commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_model::{Bookmark, Error, Position, Result, TransactionId};

use super::{clock::Micros, watch::Watch};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memo {
    /// The format, under a name that no other source's memo has.
    poll: u32,
    /// The manifest's `tables`. While they stay the same, a table that has no watch is a new one.
    pub selection: String,
    /// When every table had last been copied. `None` while that is under way.
    pub copied_at: Option<Micros>,
    pub watches: BTreeMap<String, Watch>,
    /// Each table is a partition, and each segment of its rows a transaction.
    #[serde(skip)]
    position: Position,
}

impl Memo {
    pub(super) fn new() -> Self {
        Self { poll: FORMAT, ..Self::default() }
    }

    pub(super) fn read(bookmark: &Bookmark) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            poll: u32,
        }
        match serde_json::from_str(&bookmark.memo).map_err(|_| Bookmark::foreign())? {
            Head { poll: FORMAT } => {}
            Head { poll } => {
                return Err(
                    Error::other_format(poll, FORMAT).within("cannot read the source's checkpoint")
                );
            }
        }
        let memo = serde_json::from_str(&bookmark.memo).map_err(|error| {
            Error::fatal(format!("the source's checkpoint cannot be read: {error}"))
                .help("run `weir resync FILE --from-now`")
        })?;
        Ok(Self { position: bookmark.position.clone(), ..memo })
    }

    pub(super) fn bookmark(&self) -> Result<Bookmark> {
        let memo = serde_json::to_string(self).map_err(Error::fatal)?;
        Ok(Bookmark::new(self.position.clone(), memo.into()))
    }

    pub(super) fn watch(&mut self, table: &str) -> &mut Watch {
        self.watches.entry(table.to_owned()).or_default()
    }

    /// Counts one more transaction of a table as done.
    pub(super) fn count(&mut self, table: &str) -> TransactionId {
        let number = self.position.last(table).map_or(1, |last| last + 1);
        let id = TransactionId { partition: table.into(), number };
        self.position.add(&id);
        id
    }

    /// As `shop.log=17,shop.users=2024-02-29T23:59:58`.
    pub(super) fn spell(&self) -> String {
        let spell = |(table, watch): (&String, &Watch)| match &watch.low {
            Some(low) => format!("{table}={low}"),
            None => format!("{table}={START}"),
        };
        Vec::from_iter(self.watches.iter().map(spell)).join(",")
    }
}

/// The word for a position before every row.
pub(super) const START: &str = "start";

#[cfg(test)]
mod tests {
    use super::*;

    fn read(memo: &str) -> Result<Memo> {
        Memo::read(&Bookmark::new(Position::default(), memo.into()))
    }

    #[test]
    fn format_1_still_opens() {
        let stored = r#"{"poll":1,"selection":"shop.*","copied_at":5,"watches":{"shop.t":{"version":"9f","low":"17","sightings":[["18",7]],"seen":{"level":0,"sums":[18446744073709551615]},"reach":"18","awaits_copy":false,"feeds_a_bag":false}}}"#;
        let memo = read(stored).unwrap();
        assert_eq!((&*memo.spell(), &*memo.bookmark().unwrap().memo), ("shop.t=17", stored));
    }

    #[test]
    fn other_formats_and_other_sources_are_refused() {
        let message = |memo| read(memo).err().unwrap().message;
        assert!(message(r#"{"poll":2}"#).contains("format 2"));
        assert!(message("").contains("another type") && message("{}").contains("another type"));
    }
}

//! The keys of a PostgreSQL source.

use weir_model::{Error, Place, Result};

use crate::{
    ServerUrl, TablePattern, TableSet,
    endpoints::{POSTGRES, require},
    raw::{self, Snapshot},
    resolve::{Resolver, size},
};

/// Where a table is, unless its pattern names another schema.
pub const DEFAULT_SCHEMA: &str = "public";
/// What the server allows a slot's name, less the suffix of a second publication.
const MAX_SLOT: usize = 55;
const DEFAULT_RETAINED_WAL: usize = 1 << 30;

#[derive(Clone, Debug, PartialEq)]
pub struct PostgresSourcePlan {
    pub url: ServerUrl,
    /// Every pattern names its schema, which stands where other sources have a database.
    pub tables: TableSet,
    pub snapshot: bool,
    /// How many chunks a snapshot reads at once.
    pub readers: usize,
    pub slot: String,
    /// One that someone else keeps.
    pub publication: Option<String>,
    /// More bytes than this, held back by the slot, are an alert.
    pub retained_wal: u64,
}

impl Resolver<'_> {
    pub(crate) fn postgres_source(
        &self,
        source: &raw::Source,
        alert_after: &raw::AlertAfter,
        pipeline: &str,
        kind: &Place,
    ) -> Result<PostgresSourcePlan> {
        let qualified = |text: &str| TablePattern::parse(text)?.or_in(Some(DEFAULT_SCHEMA));
        let retained_wal =
            self.read_optional(&alert_after.retained_wal, |text| size(text, 1 << 20))?;
        Ok(PostgresSourcePlan {
            url: self.database(require("url", source.url.as_ref(), kind)?, POSTGRES)?,
            tables: self.table_set(&source.tables, qualified)?,
            snapshot: source.snapshot.as_ref().is_none_or(|it| it.value.0 != Snapshot::Never),
            readers: self.readers(source)?,
            slot: self.read_optional(&source.slot, slot)?.unwrap_or_else(|| usual_slot(pipeline)),
            publication: self.read_optional(&source.publication, |it| Ok(it.to_owned()))?,
            retained_wal: retained_wal.unwrap_or(DEFAULT_RETAINED_WAL) as u64,
        })
    }
}

fn is_slot_letter(letter: char) -> bool {
    letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_'
}

fn slot(name: &str) -> Result<String> {
    match (1..=MAX_SLOT).contains(&name.len()) && name.chars().all(is_slot_letter) {
        true => Ok(name.to_owned()),
        false => Err(Error::invalid(format!("`{name}` cannot be a slot's name"))
            .help(format!("use up to {MAX_SLOT} lower-case letters, digits and underscores"))),
    }
}

/// Servers hold these, so the rule must not change. A name that had to be bent gets a checksum,
/// lest two pipelines share a slot.
fn usual_slot(pipeline: &str) -> String {
    slot(&format!("weir_{pipeline}")).unwrap_or_else(|_| {
        let letters = pipeline.chars().map(|it| it.to_ascii_lowercase());
        let bent = letters.map(|it| if is_slot_letter(it) { it } else { '_' }).take(40);
        format!("weir_{}_{:08x}", String::from_iter(bent), crc32fast::hash(pipeline.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pipeline_has_a_slot_of_its_own() {
        assert_eq!(usual_slot("users"), "weir_users");
        let long = "x".repeat(200);
        let slots = ["a_b", "a-b", "A_b", "é", &long].map(usual_slot);
        assert!(slots.iter().all(|it| slot(it).is_ok()), "{slots:?}");
        assert_eq!(std::collections::BTreeSet::from(slots).len(), 5);
    }
}

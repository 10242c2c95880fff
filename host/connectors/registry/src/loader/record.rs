//! What the state folder says of a pipeline's copies. It is a stored format.

use std::{
    collections::BTreeSet,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weir_model::{Error, Result};

use crate::instance::Spot;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    /// The short id of each source that the pipeline has had. A copy from any of them is its own.
    pub sources: BTreeSet<String>,
    pub retirement: Option<Retirement>,
}

/// Each copy goes at its own time between these, which are milliseconds since 1970.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retirement {
    begins: i64,
    ends: i64,
}

impl Retirement {
    pub(crate) fn starting_now(over: Duration) -> Self {
        let begins = chrono::Utc::now().timestamp_millis();
        Self {
            begins,
            ends: begins.saturating_add(over.as_millis().try_into().unwrap_or(i64::MAX)),
        }
    }

    /// Every process comes to the same time for a copy.
    pub(super) fn time_of(self, spot: &Spot, now: Instant) -> Instant {
        let turn = spot.digest() as f64 / u64::MAX as f64;
        let time = self
            .begins
            .saturating_add((self.ends.saturating_sub(self.begins) as f64 * turn) as i64);
        let left = time.saturating_sub(chrono::Utc::now().timestamp_millis());
        now + Duration::from_millis(left.clamp(0, i32::MAX.into()).cast_unsigned())
    }
}

pub(crate) struct RecordFile {
    path: PathBuf,
    /// The short id of the pipeline's present source.
    source: String,
}

impl RecordFile {
    pub(super) fn new(stem: &Path, source: &str) -> Self {
        Self { path: stem.with_added_extension("copies.json"), source: source.to_owned() }
    }

    pub(crate) fn read(&self) -> Result<Record> {
        let text = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Record::default()),
            text => text.map_err(|error| self.unusable(error))?,
        };
        weir_model::require_format(&text, FORMAT)
            .map_err(|it| it.within(format_args!("cannot use {}", self.path.display())))?;
        serde_json::from_slice(&text).map_err(|error| self.unusable(error.into()))
    }

    pub(crate) fn amend(&self, amend: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = Record { format: FORMAT, ..self.read()? };
        record.sources.insert(self.source.clone());
        amend(&mut record);
        let write = || {
            let folder = self.path.parent().unwrap_or(Path::new("."));
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&record)?)?;
            file.as_file().sync_all()?;
            file.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: io::Error) -> Error {
        Error::misconfigured(format!("cannot use {}: {error}", self.path.display())).help(
            "give `--state` a folder that weir may write, or remove the file if it is damaged",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_still_opens() {
        let stored = r#"{"format":1,"sources":["0a1b2c3d"],"retirement":{"begins":5,"ends":9}}"#;
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Record>(stored).unwrap()).unwrap(),
            stored
        );
    }
}

//! Which rejections become letters, and which stop the pipeline.

use std::collections::BTreeSet;

use weir_manifest::OnError;
use weir_model::{Change, Error, Obstacle, Result};

use super::Passed;
use crate::stored::Stored;

pub(crate) struct Policy {
    pub on_error: OnError,
    /// The positions of the transactions and messages that have been skipped.
    pub skipped: BTreeSet<String>,
    /// The source can read a row again by its key.
    pub looks_up: bool,
}

impl Policy {
    pub(crate) fn new(on_error: OnError, stored: &Stored, looks_up: bool) -> Self {
        let skipped = &stored.skipped(Obstacle::Rows) | &stored.skipped(Obstacle::Message);
        Self { on_error, skipped, looks_up }
    }

    pub(crate) fn sets_aside(&self, position: &str) -> bool {
        self.on_error == OnError::DeadLetter || self.skipped.contains(position)
    }

    /// Adds dead letters to an error's remedies.
    pub(crate) fn offer(error: Error) -> Error {
        let earlier = error.help.map(|help| help + "\n").unwrap_or_default();
        Error { help: Some(earlier + "`on_error: dead-letter` sets such input aside"), ..error }
    }

    /// Fails, naming the change, if its rejection is to stop the pipeline.
    pub(crate) fn admit(&self, error: &Error, passed: &Passed, change: &Change) -> Result<()> {
        let Passed { source, origin, .. } = passed;
        let position = origin.position(change.stamp);
        if self.sets_aside(&position) {
            return Ok(());
        }
        let row = change.images().last().map(|image| passed.name(image));
        let error = Self::offer(error.clone()).within(format_args!(
            "the row of {} with {}",
            source.schema.name,
            row.unwrap_or_default()
        ));

        Err(if origin.is_copy() { error } else { error.blocking(Obstacle::Rows, position) })
    }
}

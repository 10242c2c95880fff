//! Decides whether a stream can go on, or has a gap.
//!
//! Each set of differences is a transaction, numbered on from the bookmark, which the engine stores
//! with every commit. So if the bookmark is at the last transaction sent, the target holds just what
//! the view does, and the differences from that are the whole story. Otherwise, as after a restart,
//! nothing is known of what the target holds, and the engine resyncs it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use tokio::sync::Mutex;
use weir_model::{
    Bookmark, Conditions, Error, ErrorKind, Opened, Result, Schema, Source, SourceTable,
};

use crate::{
    Observable,
    reader::{CensusReader, PARTITION, Told},
};

pub struct Census<O> {
    subject: O,
    told: Arc<Mutex<Told>>,
    has_been_read: AtomicBool,
}

impl<O> Census<O> {
    pub fn new(subject: O) -> Self {
        Self { subject, told: Arc::default(), has_been_read: AtomicBool::new(false) }
    }
}

/// Once a system has been read, whatever goes wrong with it is an outage. To stop the pipeline
/// for a revoked password would be to drop the copies that it keeps alive.
pub(crate) fn as_outage(error: Error) -> Error {
    Error { kind: ErrorKind::Transient, ..error }
}

#[async_trait]
impl<O: Observable> Source for Census<O> {
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let start = resume.cloned().unwrap_or_default();
        if start.position.partitions().any(|(name, _)| name != PARTITION) {
            return Err(Bookmark::foreign());
        }
        let (sightings, observer) = match self.subject.observe().await {
            Err(error) if self.has_been_read.load(Relaxed) => return Err(as_outage(error)),
            observed => observed?,
        };
        self.has_been_read.store(true, Relaxed);
        let (schemas, number) = (self.subject.tables(), number(&start));
        let table = |(index, schema): (usize, &Arc<Schema>)| SourceTable {
            schema: schema.clone(),
            address: schema.name.to_string(),
            estimated_rows: sightings
                .iter()
                .filter(|it| it.table == index)
                .map(|it| it.rows.len() as u64)
                .sum(),
            snapshot: true,
            version: "1".to_owned(),
            alteration: None,
        };
        let tables = Some(schemas.iter().enumerate().map(table).collect());
        let has_gap = self.told.lock().await.number != Some(number);
        let is_empty = sightings.iter().all(|it| it.rows.is_empty());
        let told = self.told.clone();
        let warnings = Vec::from_iter(self.subject.if_empty().filter(|_| is_empty));
        let reader = CensusReader { schemas, number, has_gap, told, sightings, observer };
        Ok(Opened {
            tables,
            has_gap,
            warnings,
            in_step: true,
            ..Opened::new(start, Box::new(reader))
        })
    }

    async fn attend(&self, conditions: &Conditions) -> Result<()> {
        self.subject.attend(conditions).await
    }

    fn spell(&self, bookmark: &Bookmark) -> Result<String> {
        Ok(number(bookmark).to_string())
    }
}

fn number(bookmark: &Bookmark) -> u64 {
    bookmark.position.last(PARTITION).unwrap_or(0)
}

//! Makes a loader of a [`Sink`], which can hold no checkpoints: delivery is at least once.
//!
//! Checkpoints, dead letters and requests go to a SQLite file in the state folder, which commits only
//! once the sink has flushed. What a sink has sent cannot be taken back, so an epoch would fence a
//! stale writer too late. A writer holds a lock instead, which a claim needs too.

mod catalog;
mod destination;
mod writer;

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
pub use catalog::Catalog;
pub use destination::{Destination, Plugin};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::mpsc;
use weir_model::{
    Batch, Claim, Claimed, Conditions, Entries, Error, Fence, Loader, Mailbox, Placement, Result,
    Route, Rows, Schema, Scope, Unwritable, Writer,
};
use writer::KeptWriter;

const LOCK_TRIES: u32 = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(100);
/// Of a pipeline's name, in the names of its files.
const NAME_BYTES: usize = 60;

/// The path of a pipeline's files for one target, without their extensions.
pub fn stem(state: &Path, pipeline: &str, address: &str) -> PathBuf {
    let name = utf8_percent_encode(pipeline, NON_ALPHANUMERIC).flat_map(str::chars);
    let name = String::from_iter(name.take(NAME_BYTES));
    let hash = crc32fast::hash([pipeline, address].join("\0").as_bytes());
    state.join("checkpoints").join(format!("{name}-{hash:08x}"))
}

pub struct Kept<D> {
    destination: D,
    keeper: Arc<dyn Loader>,
    lock: PathBuf,
}

impl<D: Destination> Kept<D> {
    pub fn new(pipeline: &str, destination: D, state: &Path) -> Self {
        let stem = stem(state, pipeline, &destination.address());
        let keeper = weir_sqlite::loader(stem.with_added_extension("db"));
        Self { destination, keeper, lock: stem.with_added_extension("lock") }
    }

    /// Keeps them elsewhere than in the state folder.
    #[must_use]
    pub fn with_keeper(self, keeper: Option<Arc<dyn Loader>>) -> Self {
        Self { keeper: keeper.unwrap_or(self.keeper), ..self }
    }

    /// `None` unless the destination is a database.
    async fn tables(&self) -> Result<Option<Vec<String>>> {
        let Some(catalog) = self.destination.catalog() else { return Ok(None) };
        catalog.names().await.map(Some)
    }

    async fn lock(&self) -> Result<File> {
        let unusable = |error| {
            Error::misconfigured(format!("cannot use {}: {error}", self.lock.display()))
                .help("give `--state` a folder that weir may write")
        };
        self.lock.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unusable)?;
        let file = File::create(&self.lock).map_err(unusable)?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
        }
        Err(Error::transient("another run of this pipeline is writing to its target")
            .help("stop that one first"))
    }
}

#[async_trait]
impl<D: Destination> Loader for Kept<D> {
    fn max_writers(&self) -> usize {
        1
    }

    fn max_write_bytes(&self) -> usize {
        D::MAX_WRITE_BYTES
    }

    async fn unwritable(&self, tables: &[Arc<Schema>]) -> Result<Vec<Unwritable>> {
        let mut all = vec![self.destination.unwritable(); tables.len()];
        if let Some(catalog) = self.destination.catalog() {
            for (unwritable, table) in all.iter_mut().zip(tables) {
                unwritable.missing = catalog.missing(table).await?;
            }
        }
        Ok(all)
    }

    async fn describe(&self, table: &Schema) -> Result<Option<Schema>> {
        let Some(catalog) = self.destination.catalog() else { return Ok(None) };
        catalog.describe(table).await
    }

    async fn inspect(&self, tables: &[Arc<Schema>], may_widen: bool) -> Result<Vec<Placement>> {
        if let Some(catalog) = self.destination.catalog() {
            let mut placements = Vec::new();
            for table in tables {
                placements.push(catalog.place(table, may_widen).await?);
            }
            return Ok(placements);
        }
        self.destination.inspect(tables).await?;
        let is_apart = self.destination.keeps_tables_apart();
        Ok(tables.iter().map(|table| Placement::unseen(table, is_apart)).collect())
    }

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>> {
        let (lock, mut keeper) = (Arc::new(self.lock().await?), self.keeper.writer(fence).await?);
        // Fails if there has been another claim.
        keeper.commit(&Entries::new()).await?;
        let sink = self.destination.open(&fence.pipeline, lock.clone());
        Ok(Box::new(KeptWriter { sink, keeper, tables: self.tables().await?, _lock: lock }))
    }

    async fn claim(&self, claim: &Claim) -> Result<Claimed> {
        let _lock = self.lock().await?;
        let Claimed { fence, checkpoints, .. } = self.keeper.claim(claim).await?;
        let mut checkpoints = unwrap(checkpoints)?;
        let erasures = self.tables().await?.map(|it| catalog::forget(&mut checkpoints, &it));
        if let Some(erasures) = erasures.filter(|it| !it.is_empty()) {
            self.keeper.writer(&fence).await?.commit(&wrap(&erasures)).await?;
        }
        Ok(Claimed { fence, checkpoints, foreign: Vec::new() })
    }

    async fn checkpoints(&self, pipeline: &str) -> Result<Entries> {
        unwrap(self.keeper.checkpoints(pipeline).await?)
    }

    async fn mailbox(&self, pipeline: &str) -> Result<Box<dyn Mailbox>> {
        self.keeper.mailbox(pipeline).await
    }

    async fn scan(
        &self,
        table: &Arc<Schema>,
        scope: &Scope,
        rows: mpsc::Sender<Rows>,
    ) -> Result<()> {
        match self.destination.catalog() {
            _ if table.holds_letters() => self.keeper.scan(table, scope, rows).await,
            Some(catalog) => catalog.scan(table, scope, rows).await,
            None => self.destination.scan(table, rows).await,
        }
    }

    async fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        self.destination.as_stored(batch).await
    }

    fn attend(&self, conditions: &Conditions) -> Result<()> {
        self.destination.attend(conditions)
    }

    fn needs_rows_again(&self) -> bool {
        self.destination.needs_rows_again()
    }

    async fn settle(&self) -> Result<()> {
        self.destination.settle().await
    }

    async fn withdraw(&self) -> Result<()> {
        self.destination.withdraw().await
    }
}

/// As notes, since the keeper would forget the checkpoint of a table that it lacks.
fn wrap(entries: &Entries) -> Entries {
    let note = |Route { source, target }: &Route| Route {
        source: "*".into(),
        target: serde_json::json!([source, target]).to_string(),
    };
    entries.iter().map(|(route, text)| (note(route), text.clone())).collect()
}

fn unwrap(notes: Entries) -> Result<Entries> {
    let entry = |(note, text): (Route, String)| {
        let (source, target) = serde_json::from_str(&note.target).map_err(Error::fatal)?;
        Ok((Route { source, target }, text))
    };
    let mut entries = notes.into_iter().map(entry).collect::<Result<Entries>>()?;
    entries.retain(|route, text| !catalog::is_erased(route, text));
    Ok(entries)
}

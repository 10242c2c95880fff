//! Makes a loader of a [`Sink`], which can hold no checkpoints: delivery is at least once.
//!
//! Checkpoints, dead letters and requests go to a SQLite file in the state folder, which commits only
//! once the sink has flushed. What a sink has sent cannot be taken back, so an epoch would fence a
//! stale writer too late. A writer holds a lock instead, which a claim needs too.

mod writer;

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::mpsc;
use weir_model::{
    Claim, Claimed, Entries, Error, Fence, Loader, Mailbox, Placement, Result, Route, Rows, Schema,
    Scope, Sink, Unwritable, Writer,
};
use writer::KeptWriter;

const LOCK_TRIES: u32 = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(100);
/// Of a pipeline's name, in the names of its files.
const NAME_BYTES: usize = 60;

/// Where the rows go.
pub trait Destination: Send + Sync {
    /// Another address is another target, which starts afresh.
    fn address(&self) -> String;

    fn unwritable(&self) -> Unwritable;

    /// Whether its tables need no order between them.
    fn keeps_tables_apart(&self) -> bool;

    /// No other run writes for as long as `lock` is held. `None` waits for [`Writer::switch`].
    fn open(&self, pipeline: &str, lock: Arc<File>) -> Option<Box<dyn Sink>>;
}

/// A user's loader. The engine brings each version's sink.
pub struct Plugin;

impl Destination for Plugin {
    fn address(&self) -> String {
        "plugin".to_owned()
    }

    fn unwritable(&self) -> Unwritable {
        Unwritable { needs_whole_rows: true, ..Unwritable::default() }
    }

    fn keeps_tables_apart(&self) -> bool {
        true
    }

    fn open(&self, _: &str, _: Arc<File>) -> Option<Box<dyn Sink>> {
        None
    }
}

pub struct Kept<D> {
    destination: D,
    keeper: Box<dyn Loader>,
    lock: PathBuf,
}

impl<D: Destination> Kept<D> {
    pub fn new(pipeline: &str, destination: D, state: &Path) -> Self {
        let name: String = utf8_percent_encode(pipeline, NON_ALPHANUMERIC)
            .flat_map(str::chars)
            .take(NAME_BYTES)
            .collect();
        let hash = crc32fast::hash([pipeline, &destination.address()].join("\0").as_bytes());
        let stem = state.join("checkpoints").join(format!("{name}-{hash:08x}"));
        let keeper = Box::new(weir_sqlite::loader(stem.with_added_extension("db")));
        Self { destination, keeper, lock: stem.with_added_extension("lock") }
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

    async fn unwritable(&self, tables: &[Arc<Schema>]) -> Result<Vec<Unwritable>> {
        Ok(vec![self.destination.unwritable(); tables.len()])
    }

    async fn inspect(&self, tables: &[Arc<Schema>], _: bool) -> Result<Vec<Placement>> {
        let is_apart = self.destination.keeps_tables_apart();
        Ok(tables.iter().map(|table| Placement::unseen(table, is_apart)).collect())
    }

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>> {
        let (lock, mut keeper) = (Arc::new(self.lock().await?), self.keeper.writer(fence).await?);
        // Fails if there has been another claim.
        keeper.commit(&Entries::new()).await?;
        let sink = self.destination.open(&fence.pipeline, lock.clone());
        Ok(Box::new(KeptWriter { sink, keeper, _lock: lock }))
    }

    async fn claim(&self, claim: &Claim) -> Result<Claimed> {
        let _lock = self.lock().await?;
        let Claimed { fence, checkpoints, .. } = self.keeper.claim(claim).await?;
        Ok(Claimed { fence, checkpoints: unwrap(checkpoints)?, foreign: Vec::new() })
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
        table.require_letters()?;
        self.keeper.scan(table, scope, rows).await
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
    notes.into_iter().map(entry).collect()
}

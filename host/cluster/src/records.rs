//! What a coordinator holds. Each is a stored format: JSON, as `{"format": 1, "record": …}`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use weir_manifest::{Connection, Outline, Rates, Spread};
use weir_model::{Error, Result};

use crate::{Problem, Shelf, coordinator::Key};

const FORMAT: u32 = 1;

pub trait Record: Clone + Serialize + DeserializeOwned + Send + Sync {
    const SHELF: Shelf;
}

macro_rules! shelve {
    ($($record:ty => $shelf:ident),* $(,)?) => {
        $(impl $crate::Record for $record {
            const SHELF: $crate::Shelf = $crate::Shelf::$shelf;
        })*
    };
}
pub(crate) use shelve;

shelve! {
    PipelineRecord => Pipelines,
    ConnectionRecord => Connections,
    PluginRecord => Plugins,
    Member => Members,
    Presence => Nodes,
    Lease => Leases,
    SyncRegistry => Registries,
    SyncTask => Tasks,
    AlertRecord => Alerts,
    AuditRecord => Audit,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    record: T,
}

pub(crate) fn encode<R: Record>(record: &R) -> Result<Vec<u8>> {
    serde_json::to_vec(&Envelope { format: FORMAT, record }).map_err(Error::fatal)
}

pub(crate) fn decode<R: Record>(Key { shelf, name }: &Key, data: &[u8]) -> Result<R> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::misconfigured(format!(
            "cannot read `{name}` among the stored {}: {cause}",
            shelf.name()
        ))
        .help("run the version of weir that wrote it, or a later one")
    };
    match serde_json::from_slice::<Envelope<&RawValue>>(data).map_err(|it| unreadable(&it))? {
        Envelope { format: FORMAT, record } => {
            serde_json::from_str(record.get()).map_err(|it| unreadable(&it))
        }
        Envelope { format, .. } => Err(unreadable(&format_args!("it has format {format}"))),
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PipelineRecord {
    pub manifest: String,
    pub origin: Origin,
    pub source: Outline,
    pub loaders: Vec<Outline>,
    pub spread: Spread,
    pub paused: bool,
    /// These take the place of the manifest's.
    pub rates: Rates,
    /// Rises with each change of `manifest`.
    pub revision: u64,
    /// Rises each time that someone asks for another try.
    pub retries: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Origin {
    /// With the names that its manifest uses.
    Api {
        plugins: BTreeSet<String>,
        connections: BTreeSet<String>,
    },
    File(FileOrigin),
    /// Its manifest is made from the tasks that have this route.
    NacosSync(SyncRoute),
}

impl Default for Origin {
    fn default() -> Self {
        Self::File(FileOrigin::default())
    }
}

/// What a manifest had beside it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileOrigin {
    pub file: String,
    /// The nodes that have the file, each with a digest of what it last submitted.
    pub nodes: BTreeMap<String, String>,
    /// By what the manifest calls them.
    pub plugins: BTreeMap<String, PluginFile>,
    pub connections: BTreeMap<String, Connection>,
    /// Why the file's latest version could not be taken.
    pub fault: Option<Problem>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginFile {
    /// What messages call it.
    pub name: String,
    pub hash: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ConnectionRecord {
    pub text: String,
    pub connection: Connection,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PluginRecord {
    pub role: String,
    /// The hash of the version that pipelines run.
    pub current: String,
    /// Oldest first.
    pub versions: Vec<PluginVersion>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PluginVersion {
    pub hash: String,
    pub bytes: usize,
    pub uploaded_at: String,
    pub uploaded_by: String,
}

/// What is known of a node, whether or not it is up.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub attendance: Attendance,
    pub drained: bool,
    /// These take the place of its settings'.
    pub rates: Rates,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Attendance {
    #[default]
    Joined,
    /// It said so.
    Left,
    /// It did not, and an alert has been sent.
    Lost,
}

/// A node that is up.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    /// Drawn at random by each process.
    pub process: String,
    pub version: String,
    pub started_at: String,
    pub url: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub max_pipelines: Option<usize>,
    pub rates: Rates,
    /// It is stopping, and takes no more work.
    pub leaving: bool,
}

/// A node's right to run one replica of a pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub pipeline: String,
    pub replica: usize,
    pub node: String,
    /// As in the node's [`Presence`].
    pub process: String,
}

impl Lease {
    /// Also that of the replica's report and history.
    pub fn name(&self) -> String {
        replica_name(&self.pipeline, self.replica)
    }
}

/// No pipeline's name has a line break, so its replicas sort together.
pub fn replica_name(pipeline: &str, replica: usize) -> String {
    format!("{pipeline}\n{replica:03}")
}

/// What NacosSync calls a cluster.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SyncRegistry {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub servers: Vec<String>,
    pub namespace: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub added_at: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SyncTask {
    pub route: SyncRoute,
    pub service: String,
    pub version: Option<String>,
    pub paused: bool,
    pub added_at: String,
}

/// Tasks with the same one share a pipeline.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SyncRoute {
    pub source: String,
    pub target: String,
    pub group: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AlertRecord {
    pub time: String,
    pub pipeline: Option<String>,
    /// The one that raised it.
    pub node: Option<String>,
    pub kind: String,
    pub severity: String,
    pub message: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AuditRecord {
    pub time: String,
    pub node: String,
    /// The token's name.
    pub by: String,
    pub method: String,
    pub path: String,
    pub detail: Option<String>,
    pub status: u16,
}

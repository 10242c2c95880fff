//! The one thing that a name server keeps on disk. The file is RocketMQ's own, with a version added.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use weir_model::{Error, Result};

const FORMAT: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

pub(super) type Namespaces = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    /// RocketMQ's file has none.
    format: Option<u32>,
    config_table: Arc<Namespaces>,
}

pub(super) struct Kv {
    namespaces: watch::Sender<Arc<Namespaces>>,
    /// Locked for as long as a change takes.
    path: Arc<Mutex<PathBuf>>,
}

impl Kv {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let unusable = |error: &dyn std::fmt::Display| {
            Error::misconfigured(format!("cannot read {}: {error}", path.display()))
                .help("it holds the name server's KV; mend it, or name another with `path`")
        };
        let namespaces = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Arc::default(),
            Err(error) => return Err(unusable(&error)),
            Ok(text) => {
                weir_model::require_format(&text, FORMAT)
                    .map_err(|it| it.within(format_args!("cannot read {}", path.display())))?;
                serde_json::from_slice::<Stored>(&text).map_err(|it| unusable(&it))?.config_table
            }
        };
        Ok(Self { namespaces: watch::Sender::new(namespaces), path: Arc::new(Mutex::new(path)) })
    }

    pub(super) fn namespaces(&self) -> Arc<Namespaces> {
        self.namespaces.borrow().clone()
    }

    /// The change shows only once it is on disk. With no value, it is a delete.
    pub(super) async fn set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<&str>,
    ) -> io::Result<()> {
        let (path, shown) = (self.path.clone().lock_owned().await, self.namespaces.clone());
        let mut namespaces = Namespaces::clone(&self.namespaces());
        match value {
            Some(value) => namespaces
                .entry(namespace.to_owned())
                .or_default()
                .insert(key.to_owned(), value.to_owned()),
            None => namespaces.get_mut(namespace).and_then(|table| table.remove(key)),
        };
        let stored = Stored { format: Some(FORMAT), config_table: namespaces.into() };
        let text = serde_json::to_vec(&stored)?;
        if text.len() > MAX_BYTES && value.is_some() {
            return Err(io::Error::other(format!("the KV would be over {} MiB", MAX_BYTES >> 20)));
        }
        let save =
            move || save(&path, &text).map(|()| drop(shown.send_replace(stored.config_table)));
        tokio::task::spawn_blocking(save).await?
    }
}

fn save(path: &Path, text: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(folder)?.sync_all()
}

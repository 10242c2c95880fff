//! Which files `path` names, and in what order.

use std::{
    fs::Metadata,
    io::{self, SeekFrom},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    pin::Pin,
    sync::Arc,
};

use tokio::io::{AsyncRead, AsyncSeekExt};
use weir_manifest::FileSourcePlan;
use weir_model::{Error, Result};

use crate::lines::Lines;

pub(crate) type ByteStream = Pin<Box<dyn AsyncRead + Send>>;

pub(crate) struct Input {
    /// As the manifest would write it, so a checkpoint outlives a move of the whole folder.
    pub name: Arc<str>,
    /// Can be read only once.
    pub stream: bool,
    /// `None` for standard input.
    file: Option<(PathBuf, Metadata)>,
}

impl Input {
    pub(crate) fn list(plan: &FileSourcePlan) -> Result<Vec<Self>> {
        if plan.path == "-" {
            return Ok(vec![Self { name: "-".into(), stream: true, file: None }]);
        }
        let mut inputs = Vec::new();
        for path in paths(plan)? {
            let metadata = match path.metadata() {
                Ok(metadata) if metadata.is_dir() => continue,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                found => found.map_err(|error| unreadable(&path.to_string_lossy(), &error))?,
            };
            let name = path.strip_prefix(folder(plan)?).unwrap_or(&path).to_string_lossy().into();
            inputs.push(Self { name, stream: !metadata.is_file(), file: Some((path, metadata)) });
        }
        inputs.sort_by_cached_key(|input| natural(&input.name));
        Ok(inputs)
    }

    /// Opens at the first byte that `lines` has not seen. `None` if there is none.
    pub(crate) async fn open(&self, lines: &mut Lines) -> Result<Option<ByteStream>> {
        let Some((path, metadata)) = &self.file else {
            return Ok(Some(Box::pin(tokio::io::stdin())));
        };
        let replaced = lines.inode != Some(metadata.ino()) || metadata.len() < lines.offset;
        if replaced {
            *lines = Lines::of(metadata.ino());
        } else if metadata.len() == lines.offset {
            return Ok(None);
        }
        let unreadable = |error| unreadable(&self.name, &error);
        let mut file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        if lines.offset > 0 {
            file.seek(SeekFrom::Start(lines.offset)).await.map_err(unreadable)?;
        }
        Ok(Some(Box::pin(file)))
    }
}

pub(crate) fn is_glob(plan: &FileSourcePlan) -> bool {
    plan.path.contains(['*', '?', '[']) && !plan.folder.join(&plan.path).exists()
}

fn folder(plan: &FileSourcePlan) -> Result<PathBuf> {
    plan.folder.join(".").canonicalize().map_err(|error| unreadable(&plan.path, &error))
}

fn paths(plan: &FileSourcePlan) -> Result<Vec<PathBuf>> {
    let folder = folder(plan)?;
    if !is_glob(plan) {
        return Ok(vec![folder.join(&plan.path)]);
    }
    let pattern = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy())).join(&plan.path);
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| Error::invalid(format!("`{}` is a bad glob: {}", plan.path, error.msg)))?;
    found.map(|path| path.map_err(|error| unreadable(&plan.path, error.error()))).collect()
}

/// Sorts `part-2` before `part-10`.
fn natural(name: &str) -> Vec<(Option<u128>, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (String::from_utf8_lossy(run).parse().ok(), run.to_vec())).collect()
}

pub(crate) fn missing(plan: &FileSourcePlan) -> Error {
    Error::invalid(format!("no file matches `{}`", plan.path))
        .help("`path` is relative to the manifest, and names a file, a glob such as `logs/*.jsonl`, or `-`")
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::fatal(format!("cannot read {name}: {error}")).help("check the path and its permissions")
}

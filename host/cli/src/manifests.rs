//! The manifests that a path stands for.

use std::path::{Path, PathBuf};

use weir_manifest::Plan;
use weir_model::{Error, Result};

const SETTINGS: &str = "node.yaml";
/// These hold no pipeline.
const OTHERS: [&str; 3] = [weir_manifest::CONNECTIONS_FILE, SETTINGS, weir_toolchain::DESCRIPTION];

pub(crate) fn list(path: &Path) -> Result<Vec<PathBuf>> {
    Some(find(path)?).filter(|paths| !paths.is_empty()).ok_or_else(|| {
        Error::invalid(format!("{} holds no `.yaml` file", path.display()))
            .help("`weir init DIR` writes an example")
    })
}

/// The path itself if it is a folder, and otherwise the one that it is in.
pub(crate) fn folder(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().unwrap_or(Path::new("")) }
}

/// Those of a node that runs this folder.
pub(crate) fn settings(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(SETTINGS)).filter(|it| it.symlink_metadata().is_ok())
}

/// A folder may have none.
pub(crate) fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = entries
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    paths.retain(|path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        (name.ends_with(".yaml") || name.ends_with(".yml"))
            && !name.starts_with('.')
            && !OTHERS.contains(&&*name)
    });
    paths.sort();
    Ok(paths)
}

/// Two pipelines of one name would share their checkpoints in one target.
pub(crate) fn refuse_twin(plan: &Plan, others: &[Plan]) -> Result<()> {
    for branch in &plan.branches {
        if let Some(twin) =
            others.iter().flat_map(|it| &it.branches).find(|it| it.clashes_with(branch))
        {
            let (file, name) = (&twin.loader.place.document.name, &branch.checkpoint);
            return Err(Error::invalid(format!(
                "{file} is also named `{name}`, and has the same target"
            ))
            .help("give each pipeline its own `name`")
            .at(&branch.loader.place));
        }
    }
    Ok(())
}

/// A manifest that cannot be loaded is left for its own supervisor to report.
pub(crate) fn refuse_twins(paths: &[PathBuf]) -> Result<()> {
    let plans: Vec<_> = paths.iter().filter_map(|path| weir_manifest::load(path).ok()).collect();
    plans.iter().enumerate().try_for_each(|(index, plan)| refuse_twin(plan, &plans[..index]))
}

/// Whether the pipeline of a manifest that has gone is in another file beside it.
pub(crate) fn has_heir(gone: &Path, pipeline: &str) -> bool {
    let others = gone.parent().and_then(|folder| list(folder).ok()).unwrap_or_default();
    others.iter().any(|path| weir_manifest::load(path).is_ok_and(|plan| plan.name == pipeline))
}

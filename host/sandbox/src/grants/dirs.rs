//! `allow.dirs`. WASI keeps a guest's paths and symlinks within each folder.

use tracing::warn;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};
use weir_manifest::{Folder, PluginPlan};
use weir_model::{Error, Result};

use crate::{Need, instance};

/// Only a warning, since a library may be able to open files that it is never asked to.
pub(super) fn check(plan: &PluginPlan, need: Need) {
    if need == Need::Yes && plan.grants.dirs.is_empty() {
        let subject = instance::subject(plan);
        warn!("{subject} opens files, and will find none: list its folders in `allow.dirs`");
    }
}

/// What to add to a guest's error, if it reads as WASI's refusal of a path does in some language.
pub(crate) fn hint(message: &str) -> &'static str {
    let refusals = ["Bad file number", "No such file or directory", "Operation not permitted"];
    match refusals.iter().any(|it| message.contains(it)) {
        true => {
            "\nIt reaches only the folders in `allow.dirs`, and writes only where `write: true`."
        }
        false => "",
    }
}

pub(super) fn grant(folders: &[Folder], wasi: &mut WasiCtxBuilder) -> Result<()> {
    for Folder { path, mount, is_writable } in folders {
        let access = if *is_writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        wasi.preopened_dir(path, mount, access).map_err(|error| {
            Error::invalid(format!("cannot grant it the folder {}: {error}", path.display()))
                .help("create the folder; its path is relative to the manifest")
        })?;
    }
    Ok(())
}

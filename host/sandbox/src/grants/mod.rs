//! What a manifest's `allow` gives a guest, one file for each kind. Without it, all three are empty.

mod dirs;
mod http;

pub(crate) use dirs::hint;
pub(crate) use http::Http;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder};
use weir_manifest::PluginPlan;
use weir_model::Result;

use crate::Inventory;

/// Reports the grants that the plugin's imports show to be missing, and those that cannot be given.
pub(crate) fn check(plan: &PluginPlan, inventory: &Inventory) -> Result<()> {
    if !plan.grants.is_trial {
        http::check(plan, inventory.http)?;
        dirs::check(plan, inventory.dirs);
    }
    wasi(plan).map(drop)
}

/// No grant opens a socket.
pub(crate) fn wasi(plan: &PluginPlan) -> Result<WasiCtxBuilder> {
    let mut wasi = WasiCtx::builder();
    wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).envs(&plan.grants.env);
    dirs::grant(&plan.grants.dirs, &mut wasi)?;
    Ok(wasi)
}

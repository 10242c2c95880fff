//! A node: a process that runs its share of a cluster's pipelines, and lets people manage them.
//!
//! - `node` takes leases, runs what it holds through a `runtime`, and reports on it.
//! - `catalog` changes what the cluster runs, for `api`, `nacos_sync` and a node's own files.
//! - `http` serves those, the metrics and the web console, to whoever has access.
//! - `channels` sends alerts, `journal` keeps them and the audit log, and `logs` the latest lines.
//! - `client` calls a node, for another node or for a command, and `findings` is the JSON of checks.

mod api;
mod catalog;
mod channels;
mod client;
pub mod findings;
mod http;
mod journal;
mod logs;
pub mod nacos_sync;
mod node;
mod runtime;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use catalog::Submission;
pub use channels::alerter;
pub use client::Client;
pub use http::Listener;
pub use logs::Recorder;
pub use node::{Feed, Node, Setup};
pub use runtime::{Job, Runtime};

/// In UTC, and of one length, so that times sort as text.
fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

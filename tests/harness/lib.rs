//! Servers, databases and runs of the binary, for the tests and the benchmark.
//!
//! `tests/run` builds and installs what these need, and says where in environment variables.

mod browser;
mod cluster;
mod database;
mod disk;
mod isolation;
mod java;
mod kafka;
pub mod kudu;
mod link;
mod node;
pub mod odbc;
mod pgbench;
mod plugins;
mod project;
mod proxy;
pub mod registries;
pub mod rocketmq;
mod search;
mod server;
mod web;
mod workload;

use std::{
    fmt::Debug,
    path::PathBuf,
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use browser::Browser;
pub use cluster::{Cluster, SESSION_TIMEOUT};
pub use database::Database;
pub use disk::Disk;
pub use isolation::isolated;
pub use java::{QUICK_START, compiled, java, program};
pub use kafka::{KAFKA, Kafka, Record};
pub use link::Link;
pub use node::{ADMIN, Node, READER, Reply};
pub use pgbench::{Pgbench, discard_slot};
pub use plugins::{LANGUAGES, documented, entry, example, source, template, written};
pub use project::{Ended, Project, Running, guest, memory, probe};
pub use proxy::Proxy;
pub use search::Search;
pub use server::{LOGICAL, MARIADB, MYSQL, MYSQL_GTID, POSTGRES, Server, free_port};
pub use web::{Web, http};
pub use workload::{Load, Workload};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Tries until it succeeds, and otherwise fails with the last error.
#[track_caller]
pub fn eventually<T, E: Debug>(mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(began.elapsed() < PATIENCE, "still failing: {error:#?}"),
        }
        std::thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
}

/// Found at run time, since checkouts may share one cache of builds.
pub fn repository() -> PathBuf {
    provided("CARGO_MANIFEST_DIR").parent().unwrap().to_owned()
}

fn provided(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set: use tests/run"))
        .into()
}

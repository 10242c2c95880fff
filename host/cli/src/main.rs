//! The `weir` command.

mod assemble;
mod commands;
mod console;
mod manifests;
mod supervisor;
mod watcher;

use std::process::ExitCode;

use clap::Parser;
use commands::{check, init, resync, run, verify};
use weir_model::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps a target equal to plugins(source).
///
/// Exit codes: 0 success, 1 a failure while running, 2 a mistake in the usage, manifest or plugin,
/// 3 a server is unreachable or misconfigured. WEIR_LOG=debug|warn changes how much is logged.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    Run(run::Run),
    Check(check::Check),
    Verify(verify::Verify),
    Resync(resync::Resync),
    Init(init::Init),
}

fn main() -> ExitCode {
    let command = Command::parse();
    console::start_logging();
    let outcome = tokio::runtime::Runtime::new().map_err(Error::fatal).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Run(run) => run.execute().await,
                Command::Resync(resync) => resync.execute().await,
                Command::Verify(verify) => verify.execute().await,
                Command::Check(check) => check.execute().await,
                Command::Init(init) => init.execute(),
            }
        });
        // A read of standard input cannot be cancelled, and must not be waited for.
        runtime.shutdown_background();
        outcome
    });
    outcome.inspect_err(console::report).unwrap_or_else(|error| console::exit_code(&error)).into()
}

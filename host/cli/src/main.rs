//! The `weir` command.

mod assemble;
mod commands;
mod console;
mod duties;
mod folder;
mod manifests;
mod node;
mod origin;
mod sampling;
mod subject;
mod supervisor;
mod taps;
mod watcher;
mod workbench;

use std::process::ExitCode;

use clap::Parser;
use commands::{
    check, dead_letters, dev, diff, drop_slot, editor, import, init, plugin, position, resync,
    retire, routes, run, skip, status, tap, test, verify,
};
use weir_model::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps a target equal to plugins(source).
///
/// Exit codes: 0 success, 1 a failure while running, 2 a mistake in the usage, manifest or plugin,
/// 3 a server is unreachable or misconfigured. WEIR_LOG=debug|warn changes how much is logged,
/// and WEIR_LOG_FORMAT=json how.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    Run(run::Run),
    Check(check::Check),
    Status(status::Status),
    Pause(status::Pause),
    Resume(status::Resume),
    Verify(verify::Verify),
    Resync(resync::Resync),
    DeadLetters(dead_letters::DeadLetters),
    Position(position::Position),
    Skip(skip::Skip),
    DropSlot(drop_slot::DropSlot),
    Retire(retire::Retire),
    Routes(routes::Routes),
    Import(import::Import),
    Init(init::Init),
    Plugin(plugin::Plugin),
    Dev(dev::Dev),
    Test(test::Test),
    Tap(tap::Tap),
    Diff(diff::Diff),
    Schema(editor::Schema),
    Completions(editor::Completions),
}

/// How long freed memory is kept for reuse. Batches come and go so fast that the default, a second,
/// adds up to a third to the peak; with much less, the time goes to page faults.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 100;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    let command = Command::parse();
    console::start_logging();
    let outcome = tokio::runtime::Runtime::new().map_err(Error::fatal).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            let (outcome, manifest) = match &command {
                Command::Run(run) => return run.execute().await,
                Command::Check(check) => return check.execute().await,
                Command::Status(status) => return status.execute().await,
                Command::Pause(pause) => return pause.execute().await,
                Command::Resume(resume) => return resume.execute().await,
                Command::Import(import) => return import.execute().await,
                Command::Init(init) => return init.execute(),
                Command::Plugin(plugin) => return plugin.execute().await,
                Command::Test(test) => return test.execute().await,
                Command::Schema(schema) => return schema.execute(),
                Command::Completions(completions) => return completions.execute(),
                Command::Routes(routes) => return routes.execute().await,
                Command::Retire(it) => (it.execute().await, &it.subject.path),
                Command::Verify(it) => (it.execute().await, &it.subject.path),
                Command::Resync(it) => (it.execute().await, &it.subject.path),
                Command::DeadLetters(it) => (it.execute().await, &it.subject.path),
                Command::Position(it) => (it.execute().await, &it.subject.path),
                Command::Skip(it) => (it.execute().await, &it.subject.path),
                Command::DropSlot(it) => (it.execute().await, &it.path),
                Command::Dev(it) => (it.execute().await, &it.path),
                Command::Tap(it) => (it.execute().await, &it.path),
                Command::Diff(it) => (it.execute().await, &it.path),
            };
            outcome.map_err(|error| console::with_commands(error, manifest))
        });
        // A read of standard input cannot be cancelled, and must not be waited for.
        runtime.shutdown_background();
        outcome
    });
    outcome.inspect_err(console::report).unwrap_or_else(|error| console::exit_code(&error)).into()
}

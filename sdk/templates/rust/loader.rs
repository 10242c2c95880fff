use std::io::Write;

use weir_sdk::{Batch, Loader, NoConfig, Result, Table};

/// Writes each change to weir's log.
struct Log;

impl Loader for Log {
    type Config = NoConfig;

    fn new(_: NoConfig) -> Result<Self> {
        Ok(Self)
    }

    /// Encodes changes. It runs in parallel, and must write nothing.
    fn prepare(&self, batch: &Batch) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for change in &batch.changes {
            let row = serde_json::to_string(&change.after.or(change.before))?;
            writeln!(lines, "{:?} {row}", change.operation)?;
        }
        Ok(lines)
    }

    /// Sends them, in order: with `weir_sdk::http`, or to a file in a granted folder.
    fn load(&mut self, table: &Table, prepared: Vec<u8>) -> Result<()> {
        for line in String::from_utf8(prepared)?.lines() {
            println!("{}: {line}", table.name());
        }
        Ok(())
    }

    /// Returns once all that was loaded is durable.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

weir_sdk::loader!(Log);

use std::{fs::File, io::Write};

use weir_sdk::{Batch, Loader, Result, Table, Value, http::Request};

#[derive(serde::Deserialize)]
struct Lines {
    url: String,
    path: Option<String>,
    #[serde(skip)]
    held: Vec<u8>,
}

impl Loader for Lines {
    type Config = Self;

    fn new(config: Self) -> Result<Self> {
        Ok(config)
    }

    fn prepare(&self, batch: &Batch) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for change in &batch.changes {
            let operation = format!("{:?}", change.operation).to_lowercase();
            write!(lines, "{} {operation}", batch.source)?;
            if let Some(row) = change.after.or(change.before) {
                write!(lines, " {}", row.get("id")?.unwrap_or(Value::Null))?;
            }
            if let Some(row) = change.after {
                write!(lines, " {}", row.get("note")?.unwrap_or("NULL"))?;
            }
            if let Some(at) = &change.position {
                write!(lines, " @{}.{}.{}", at.transaction, at.row, at.output)?;
            }
            writeln!(lines)?;
        }
        Ok(lines)
    }

    fn load(&mut self, _: &Table, prepared: Vec<u8>) -> Result<()> {
        self.held.extend(prepared);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let lines = std::mem::take(&mut self.held);
        if let Some(path) = &self.path {
            return Ok(File::options().append(true).create(true).open(path)?.write_all(&lines)?);
        }
        Request::new("POST", &self.url)
            .header("x-from", "rust")
            .body(lines)
            .send()?
            .check()
            .map(drop)
    }
}

weir_sdk::loader!(Lines);

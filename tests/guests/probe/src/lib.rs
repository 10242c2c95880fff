//! Stamps each row with a version, and misbehaves on the row whose `id` the config names.

use std::hint::black_box;

use serde::Deserialize;
use weir_sdk::{Column, Error, Filter, Result, Row, Table, Type, Verdict};

/// Tests make new builds by overwriting these digits in the compiled file.
static VERSION: [u8; 18] = *b"probe-version-0000";

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    Loop,
    Panic,
    Eat,
    Recurse,
    Reject,
    Overflow,
    Pry,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    fault: Option<Fault>,
    id: Option<i64>,
}

struct Probe {
    config: Config,
    column: Column,
    version: i64,
}

impl Filter for Probe {
    type Config = Config;

    fn declare(config: &Config, table: &mut Table) -> Result<Self> {
        let version = str::from_utf8(&black_box(&VERSION)[14..])?.parse()?;
        Ok(Self {
            config: config.clone(),
            column: table.output().add("version", Type::Int16),
            version,
        })
    }

    fn apply(&self, row: &mut Row) -> Result<Verdict> {
        let id = row.get("id")?;
        let version = match self.config.fault.filter(|_| id == self.config.id) {
            None => self.version,
            Some(Fault::Loop) => loop {
                black_box(());
            },
            Some(Fault::Panic) => panic!("this row is too much for me"),
            Some(Fault::Eat) => loop {
                black_box(vec![1_u8; 1 << 20].leak());
            },
            Some(Fault::Recurse) => recurse(0),
            Some(Fault::Reject) => return Err(Error::reject("not this one")),
            Some(Fault::Overflow) => 1 << 20,
            // Counts what it can see of the host.
            Some(Fault::Pry) => {
                (std::env::vars().count() + std::fs::read_dir(".").iter().count()) as i64
            }
        };
        row.set(self.column, version)?;
        Ok(Verdict::Keep)
    }
}

weir_sdk::filter!(Probe);

fn recurse(depth: i64) -> i64 {
    if black_box(depth) < 0 { 0 } else { black_box(recurse(depth + 1)) }
}

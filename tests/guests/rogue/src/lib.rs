//! Does what its config's `act` says, `on` something, and puts the outcome in each row's `note`.
//! It has no SDK to keep it in bounds.

#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the generated bindings")]

use std::{
    env, fs, io,
    net::TcpStream,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use exports::weir::plugin::filter::{Batch, Error, Guest, Output, OutputTable, Table};
use serde_json::Value;
use weir::plugin::types::{PackedValues, Values};

wit_bindgen::generate!({ path: "../../../wit", world: "filter-plugin" });

const NOTE: u32 = 1;

static CONFIG: OnceLock<Value> = OnceLock::new();

static CALLS: AtomicU32 = AtomicU32::new(0);

struct Rogue;

impl Guest for Rogue {
    fn init(config: String) -> Result<(), Error> {
        let config = CONFIG.get_or_init(|| serde_json::from_str(&config).unwrap());
        match config["on"].as_str().filter(|_| config["act"] == "hesitate") {
            Some(path) if fs::metadata(path).is_err() => {
                Err(Error::Retry(format!("no {path} yet")))
            }
            _ => Ok(()),
        }
    }

    fn declare(_: u32, table: Table) -> Result<Vec<OutputTable>, Error> {
        let sources = (0..table.columns.len() as u32).map(Some).collect();
        Ok(vec![OutputTable { table, sources }])
    }

    fn apply(_: u32, input: &Batch, out: &Output) -> Result<(), Error> {
        let [act, on] = ["act", "on"].map(|key| CONFIG.wait()[key].as_str().unwrap_or_default());
        let rows = Vec::from_iter(0..input.size());
        let set =
            |offsets, data| out.set(0, NOTE, &[0], &Values::Packed(PackedValues { offsets, data }));
        out.emit(0, &rows);
        match act {
            _ if rows.is_empty() => {}
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "chatter" => (0..100_000).for_each(|line| println!("line {line}")),
            "picky" => match input.column(NOTE) {
                Values::Packed(it) if it.data.is_empty() => return Err(Error::Reject(on.into())),
                _ => {}
            },
            "far-column" => drop(input.column(99)),
            "far-row" => out.emit(0, &[u32::MAX]),
            "far-table" => out.emit(7, &[]),
            "far-offsets" => set(vec![0, 9], vec![b'a']),
            "not-utf8" => set(vec![0, 1], vec![0xff]),
            "too-few" => set(vec![0], Vec::new()),
            "wrong-form" => out.set(0, NOTE, &[0], &Values::Ints(vec![1])),
            "endless-rows" => loop {
                out.emit(0, &[input.size() - 1; 1 << 12]);
            },
            "endless-cells" => loop {
                set(vec![0, 1 << 20], vec![b'a'; 1 << 20]);
            },
            _ => {
                let outcome = reach(act, on).unwrap_or_else(|_| "denied".into());
                out.set(0, NOTE, &rows, &Values::Strings(vec![outcome; rows.len()]));
            }
        }
        Ok(())
    }
}

fn reach(act: &str, on: &str) -> io::Result<String> {
    match act {
        "read" => fs::read_to_string(on),
        "write" => fs::write(on, "written").map(|()| "written".into()),
        "count" => Ok(CALLS.fetch_add(1, Ordering::Relaxed).to_string()),
        "connect" => TcpStream::connect(on).map(|_| "connected".into()),
        _ => Ok(Vec::from_iter(env::vars().map(|(name, value)| name + "=" + &value)).join(" ")),
    }
}

export!(Rogue);

//! The commands that ask a node.

use std::path::PathBuf;

use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;
use weir_manager::Client;
use weir_manifest::Secret;
use weir_model::{ErrorKind, Result};

use crate::console;

const HEADER: [&str; 6] = ["pipeline", "state", "node", "lag", "rows/s", "rows"];
const FIRST_NUMBER: usize = 3;

/// The token is in WEIR_TOKEN, since other users can see a command's arguments.
#[derive(clap::Args)]
struct Server {
    /// A node's address. If it needs a token, put that in WEIR_TOKEN
    #[arg(long, value_name = "URL", env = "WEIR_URL", default_value = "http://127.0.0.1:8420")]
    url: String,
    /// The certificate of the authority that has signed the node's
    #[arg(long, value_name = "FILE", env = "WEIR_CA")]
    ca: Option<PathBuf>,
}

impl Server {
    async fn call(&self, method: &str, path: &str) -> Result<Value> {
        let url = self.url.trim_end_matches('/').trim_end_matches("/api/v1");
        let reply =
            Client::new(self.ca.as_deref())?.call(url, token().as_ref(), method, path).await;
        reply.map_err(|error| match (error.kind, &error.help) {
            (ErrorKind::Transient, None) if error.message.contains("certificate") => error.help(
                "name the authority with `--ca`; a self-signed certificate needs `basicConstraints=CA:FALSE`",
            ),
            (ErrorKind::Transient, None) => error.help(
                "start a node with `weir run --listen ADDR`, and give that address as `--url`, with `https://` only if it has `tls`",
            ),
            _ => error,
        })
    }
}

pub(crate) fn token() -> Option<Secret> {
    std::env::var("WEIR_TOKEN").ok().filter(|it| !it.is_empty()).map(|it| Secret::new(it.trim()))
}

/// Show what a node's pipelines are doing. Exits with 1 if one has failed, is retrying or has no node
#[derive(clap::Args)]
pub(crate) struct Status {
    /// Only this pipeline, with its tables and plugins
    name: Option<String>,
    /// Print the API's reply
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: Server,
}

/// Stop a pipeline on a node, until it is resumed
#[derive(clap::Args)]
pub(crate) struct Pause {
    /// The pipeline's, as `weir status` lists it
    name: String,
    #[command(flatten)]
    server: Server,
}

/// Start a paused pipeline, or have one that has failed try again now
#[derive(clap::Args)]
pub(crate) struct Resume {
    /// The pipeline's, as `weir status` lists it
    name: String,
    #[command(flatten)]
    server: Server,
}

impl Pause {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let status = self.server.call("POST", &(Client::pipeline(&self.name) + "/pause")).await?;
        console::print(if status["state"] == "paused" {
            "paused"
        } else {
            "pausing: it has yet to stop"
        });
        Ok(0)
    }
}

impl Resume {
    pub(crate) async fn execute(&self) -> Result<u8> {
        self.server.call("POST", &(Client::pipeline(&self.name) + "/resume")).await?;
        console::print("resumed");
        Ok(0)
    }
}

impl Status {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let path = self.name.as_deref().map_or("/api/v1/pipelines".to_owned(), Client::pipeline);
        let reply = self.server.call("GET", &path).await?;
        let pipelines = if self.name.is_some() {
            std::slice::from_ref(&reply)
        } else {
            items(&reply["pipelines"])
        };
        if self.json {
            console::print(format_args!("{reply:#}"));
        } else if pipelines.is_empty() {
            console::print("no pipelines");
        } else {
            show(pipelines);
        }
        let is_unwell =
            |it: &Value| ["failed", "retrying", "waiting"].contains(&text(&it["state"]));
        Ok(pipelines.iter().any(is_unwell).into())
    }
}

fn show(pipelines: &[Value]) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(HEADER);
    for it in pipelines {
        let nodes = Vec::from_iter(items(&it["nodes"]).iter().map(text)).join(",");
        let lag = it["lag_seconds"].as_f64().map(|lag| format!("{lag:.1} s")).unwrap_or_default();
        let (name, state) = (text(&it["name"]).to_owned(), text(&it["state"]).to_owned());
        table.add_row([
            name,
            state,
            nodes,
            lag,
            rate(&it["rows_per_second"]),
            it["rows"].to_string(),
        ]);
    }
    table
        .column_iter_mut()
        .skip(FIRST_NUMBER)
        .for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    console::print(table.trim_fmt());
    for it in pipelines {
        let (name, conditions) =
            (text(&it["name"]), it["conditions"].as_object().into_iter().flatten());
        for (kind, message) in conditions {
            console::print(format_args!("{name}: {kind}: {}", text(message)));
        }
        if let (true, Some(cause)) = (it["state"] == "waiting", it["error"]["message"].as_str()) {
            console::print(format_args!("{name}: waiting: {cause}"));
        }
        if let Some(count @ 1..) = it["stale_tables"].as_u64() {
            console::print(format_args!(
                "{name}: stale until a resync: {}",
                console::count(count, "table")
            ));
        }
        items(&it["reports"]).iter().for_each(show_report);
    }
}

fn show_report(report: &Value) {
    if let Some(position) = report["position"].as_str() {
        console::print(format_args!("on {}, at {position}", text(&report["node"])));
    }
    for it in items(&report["loaders"]) {
        let (name, state, position) =
            (text(&it["name"]), text(&it["state"]), text(&it["position"]));
        let lag = it["lag_seconds"].as_f64().unwrap_or_default();
        console::print(format_args!("  {name}: {state}, {lag:.1} s behind, at {position}"));
    }
    for it in items(&report["plugins"]) {
        console::print(format_args!(
            "  {} {}, version {:.12}",
            text(&it["role"]),
            text(&it["name"]),
            text(&it["version"])
        ));
    }
    for it in items(&report["tables"]) {
        let stale = if it["stale"] == true { " (stale)" } else { "" };
        let (source, target) = (text(&it["source"]), text(&it["target"]));
        console::print(format_args!(
            "  {}{source} → {target}{stale}: {} rows/s",
            console::prefix(it["loader"].as_str()),
            rate(&it["rows_per_second"])
        ));
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn rate(value: &Value) -> String {
    format!("{:.0}", value.as_f64().unwrap_or_default())
}

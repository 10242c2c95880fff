//! The pipelines that this node runs, in Prometheus's text format.

use std::fmt::{Display, Write};

use axum::{extract::State, http::header, response::IntoResponse};
use serde_json::json;
use weir_cluster::{Attendance, PluginReport, Report, State as RunState, TableReport};
use weir_model::Condition;

use super::Shared;
use crate::Node;

const STATES: [RunState; 5] = [
    RunState::Starting,
    RunState::Copying,
    RunState::Running,
    RunState::Retrying,
    RunState::Failed,
];

type Reports = [(String, Report)];

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    /// As is the custom, only a counter's name ends in `_total`.
    fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(self.text, "# HELP weir_{name} {help}\n# TYPE weir_{name} {kind}");
        self.family = name;
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels =
            Vec::from_iter(labels.iter().map(|(key, it)| format!("{key}=\"{}\"", escape(it))));
        _ = writeln!(self.text, "weir_{}{{{}}} {value}", self.family, labels.join(","));
    }

    fn per_pipeline(&mut self, reports: &Reports, value: impl Fn(&Report) -> f64) {
        reports.iter().for_each(|(name, it)| self.sample(&[("pipeline", name)], value(it)));
    }

    fn per_plugin(&mut self, reports: &Reports, value: impl Fn(&PluginReport) -> f64) {
        for (name, Report { plugins, .. }) in reports {
            for it in plugins {
                self.sample(
                    &[("pipeline", name), ("plugin", &it.name), ("role", &it.role)],
                    value(it),
                );
            }
        }
    }
}

pub(super) async fn serve(State(node): Shared) -> impl IntoResponse {
    let reports =
        Vec::from_iter(node.runs().iter().map(|it| (it.lease.pipeline.clone(), node.report(it))));
    let mut page = Page::default();
    cluster(&mut page, &node);
    pipelines(&mut page, &reports);
    tables(&mut page, &reports);
    plugins(&mut page, &reports);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.text)
}

fn cluster(page: &mut Page, node: &Node) {
    page.family("node_ready", "1 while this node is in its cluster.").sample(
        &[("node", &node.name), ("version", &node.presence.version)],
        u8::from(node.is_ready()),
    );
    node.cluster.look(|view| {
        let lost = view.members.values().filter(|it| it.attendance == Attendance::Lost).count();
        page.family("cluster_nodes", "The nodes of the cluster.");
        page.sample(&[("state", "up")], view.nodes.len());
        page.sample(&[("state", "lost")], lost);
        let wanted = view.pipelines.iter().filter(|(_, it)| !it.paused);
        let waiting = wanted
            .map(|(name, it)| it.spread.replicas.saturating_sub(view.leases_of(name).count()));
        page.family("cluster_replicas_waiting", "Replicas of pipelines that no node runs.")
            .sample(&[], waiting.sum::<usize>());
    });
}

fn pipelines(page: &mut Page, reports: &Reports) {
    page.family("pipeline_state", "1 for the state that the pipeline is in.");
    for (name, report) in reports {
        for state in STATES {
            let labels = json!(state);
            let labels = [("pipeline", &**name), ("state", labels.as_str().unwrap_or_default())];
            page.sample(&labels, u8::from(report.state == state));
        }
    }
    page.family("pipeline_condition", "1 while the alert of this kind holds.");
    for (name, report) in reports {
        for (kind, ..) in Condition::ALL.map(Condition::describe) {
            page.sample(
                &[("pipeline", name), ("kind", kind)],
                u8::from(report.conditions.contains_key(kind)),
            );
        }
    }
    page.family("pipeline_lag_seconds", "How far the target is behind the source.")
        .per_pipeline(reports, |it| it.lag_seconds);
    page.family("loader_lag_seconds", "How far each of `loaders` is behind the source.");
    for (name, report) in reports {
        for it in &report.loaders {
            page.sample(&[("pipeline", name), ("loader", &it.name)], it.lag_seconds);
        }
    }
    page.family("pipeline_retained_bytes", "The log that the source keeps only for this pipeline.");
    for (name, report) in reports {
        report.retained_bytes.iter().for_each(|it| page.sample(&[("pipeline", name)], it));
    }
    page.family("pipeline_rows_total", "Rows and changes committed to the target.")
        .per_pipeline(reports, |it| it.rows.total as f64);
    page.family("pipeline_read_bytes_total", "Bytes read from the source.")
        .per_pipeline(reports, |it| it.bytes.total as f64);
    page.family(
        "pipeline_snapshot_rows_left",
        "An estimate of the rows that are yet to be copied.",
    )
    .per_pipeline(reports, |it| it.snapshot.map_or(0, |it| it.estimated_rows - it.rows) as f64);
}

fn tables(page: &mut Page, reports: &Reports) {
    let tables =
        || reports.iter().flat_map(|(name, it)| it.tables.iter().map(move |table| (name, table)));
    page.family("table_rows_total", "Rows and changes, by what became of them.");
    for (name, table) in tables() {
        let it = table.tally;
        let outcomes = ["copied", "inserted", "updated", "deleted", "filtered", "rejected"];
        let counts = [it.copied, it.inserted, it.updated, it.deleted, it.filtered, it.rejected];
        for (outcome, count) in outcomes.into_iter().zip(counts) {
            page.sample(&[table_labels(name, table), vec![("outcome", outcome)]].concat(), count);
        }
    }
    page.family("table_stale", "1 while older rows came from other filters or rules.");
    for (name, it) in tables() {
        page.sample(&table_labels(name, it), u8::from(it.tally.stale));
    }
}

fn table_labels<'a>(pipeline: &'a str, table: &'a TableReport) -> Vec<(&'a str, &'a str)> {
    let loader = table.loader.as_deref().map(|it| ("loader", it));
    let route = [("source", &*table.source), ("target", &*table.target)];
    [("pipeline", pipeline)].into_iter().chain(loader).chain(route).collect()
}

fn plugins(page: &mut Page, reports: &Reports) {
    page.family("plugin_rows_total", "Rows or messages that the plugin was given.")
        .per_plugin(reports, |it| it.rows.total as f64);
    page.family("plugin_calls_total", "Calls to the plugin.")
        .per_plugin(reports, |it| it.calls as f64);
    page.family("plugin_crashes_total", "Calls that trapped or ran out of time.")
        .per_plugin(reports, |it| it.crashes as f64);
    page.family("plugin_seconds_total", "Time spent in the plugin.")
        .per_plugin(reports, |it| it.seconds);
    page.family("plugin_peak_memory_bytes", "The most memory that one instance has had.")
        .per_plugin(reports, |it| it.peak_bytes as f64);
}

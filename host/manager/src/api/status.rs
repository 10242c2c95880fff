//! What each pipeline is doing, from the view and from this node's own runs.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, Query, State},
};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_cluster::{
    History, Origin, PipelineRecord, Problem, Report, Sample, State as RunState, View,
};

use crate::{
    Node,
    http::{Answer, Refusal, Shared},
    node::{Definition, HISTORY_SECONDS, RECENT_SECONDS, SAMPLE_SECONDS, seconds_now},
};

/// Of the samples in a list of pipelines.
const GLIMPSE_SECONDS: u64 = 60;

type Reports = BTreeMap<String, Report>;

pub(super) fn no_pipeline(name: &str) -> Refusal {
    Refusal::absent(format!("there is no pipeline `{name}`")).help("`weir status` lists them")
}

/// Whether it is about to run, or is yet to copy its tables.
pub(super) fn is_beginning(node: &Node, pipeline: &str) -> bool {
    let own = own_reports(node, Some(pipeline));
    node.cluster.look(|view| {
        let is_early =
            |it: &Replica| matches!(it.report.state, RunState::Starting | RunState::Copying);
        view.tenure.is_some()
            && (replicas(view, pipeline, &own).iter().any(is_early) || view.is_placing(pipeline))
    })
}

pub(super) async fn list(State(node): Shared) -> Answer {
    let own = own_reports(&node, None);
    node.cluster.look(|view| {
        let summary = |(name, record): (&String, _)| {
            summarise(view, name, record, &replicas(view, name, &own))
        };
        Ok(Json(json!({ "pipelines": Value::from_iter(view.pipelines.iter().map(summary)) })))
    })
}

pub(super) async fn show(State(node): Shared, Path(name): Path<String>) -> Answer {
    let own = own_reports(&node, Some(&name));
    node.cluster.look(|view| {
        let record = view.pipelines.get(&name).ok_or_else(|| no_pipeline(&name))?;
        let replicas = replicas(view, &name, &own);
        let mut status = summarise(view, &name, record, &replicas);
        let manifest = Definition::of(view, &name).unwrap_or_default().manifest;
        status["manifest"] = weir_manifest::hide(&manifest).into();
        status["reports"] = replicas
            .into_iter()
            .map(|it| json!(Report { recent: Vec::new(), ..it.report }))
            .collect();
        Ok(Json(status))
    })
}

/// By the names of their replicas. They are newer than those in the view.
fn own_reports(node: &Node, pipeline: Option<&str>) -> Reports {
    let runs =
        node.runs().into_iter().filter(|run| pipeline.is_none_or(|it| it == run.lease.pipeline));
    runs.map(|run| (run.lease.name(), node.report(&run))).collect()
}

struct Replica {
    report: Report,
    /// Otherwise its report is the last that it gave.
    is_held: bool,
}

fn replicas(view: &View, pipeline: &str, own: &Reports) -> Vec<Replica> {
    let Some(record) = view.pipelines.get(pipeline) else { return Vec::new() };
    let replica = |index| {
        let name = weir_cluster::replica_name(pipeline, index);
        let (report, holder) = (own.get(&name).or(view.reports.get(&name)), view.leases.get(&name));
        let report = match (report.cloned(), holder) {
            (Some(report), Some(lease)) if report.node == lease.node => report,
            (_, Some(lease)) => Report { node: lease.node.clone(), ..Report::default() },
            (report, None) => at_rest(report.unwrap_or_default(), record.paused),
        };
        Replica { report, is_held: holder.is_some() }
    };
    (0..record.spread.replicas).map(replica).collect()
}

fn at_rest(mut report: Report, is_paused: bool) -> Report {
    report.state = if is_paused { RunState::Paused } else { RunState::Waiting };
    (report.lag_seconds, report.rows.per_second, report.bytes.per_second) = (0.0, 0.0, 0.0);
    report.tables.iter_mut().for_each(|it| it.rows_per_second = 0.0);
    report.plugins.iter_mut().for_each(|it| it.rows.per_second = 0.0);
    report
}

fn summarise(view: &View, name: &str, record: &PipelineRecord, replicas: &[Replica]) -> Value {
    let reports = || replicas.iter().map(|it| &it.report);
    let held = || replicas.iter().filter(|it| it.is_held).map(|it| &it.report);
    let state = held().map(|it| it.state).max().or(reports().map(|it| it.state).max());
    let error = match state {
        Some(RunState::Waiting) => view.hindrance(record).as_ref().map(Problem::from),
        _ => reports().find_map(|it| it.error.clone()),
    };
    let origin = match &record.origin {
        Origin::Api { .. } => json!({ "type": "api" }),
        Origin::File(it) => {
            json!({ "type": "file", "file": it.file, "nodes": Vec::from_iter(it.nodes.keys()) })
        }
        Origin::NacosSync(_) => json!({ "type": "nacos-sync" }),
    };
    json!({
        "name": name,
        "state": state,
        "paused": record.paused,
        "origin": origin,
        "revision": record.revision,
        "source": record.source,
        "loaders": record.loaders,
        "replicas": record.spread.replicas,
        "node_labels": record.spread.node_labels,
        "limits": record.rates,
        "nodes": Vec::from_iter(held().map(|it| &it.node)),
        "lag_seconds": held().map(|it| it.lag_seconds).reduce(f64::max),
        "rows": reports().map(|it| it.rows.total).sum::<u64>(),
        "rows_per_second": reports().fold(0.0, |sum, it| sum + it.rows.per_second),
        "bytes_per_second": reports().fold(0.0, |sum, it| sum + it.bytes.per_second),
        "stale_tables": reports().map(|it| it.tables.iter().filter(|it| it.tally.stale).count()).max(),
        "error": error,
        "conditions": BTreeMap::from_iter(reports().flat_map(|it| &it.conditions)),
        "recent": merge(reports().flat_map(|it| &it.recent), GLIMPSE_SECONDS),
    })
}

/// One for each time within the last `seconds`.
fn merge<'a>(samples: impl Iterator<Item = &'a Sample>, seconds: u64) -> Vec<Sample> {
    let (since, mut merged) = (seconds_now().saturating_sub(seconds), BTreeMap::new());
    for sample in samples.filter(|it| it.time > since) {
        merged
            .entry(sample.time)
            .or_insert(Sample { time: sample.time, ..Sample::default() })
            .absorb(sample);
    }
    merged.into_values().collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Stretch {
    pipeline: Option<String>,
    #[serde(default)]
    span: Span,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Span {
    #[default]
    Recent,
    Day,
}

pub(super) async fn statistics(
    State(node): Shared,
    Query(Stretch { pipeline, span }): Query<Stretch>,
) -> Answer {
    let mut recent = node.cluster.look(|view| {
        let samples = |(name, it): (&String, &Report)| (name.clone(), it.recent.clone());
        match &pipeline {
            Some(name) if !view.pipelines.contains_key(name) => Err(no_pipeline(name)),
            Some(name) => Ok(BTreeMap::from_iter(view.reports_of(name).map(samples))),
            None => Ok(view.reports.iter().map(samples).collect()),
        }
    })?;
    recent.extend(
        own_reports(&node, pipeline.as_deref()).into_iter().map(|(name, it)| (name, it.recent)),
    );
    let (seconds, step, samples) = match span {
        Span::Recent => (RECENT_SECONDS, SAMPLE_SECONDS, recent.into_values().flatten().collect()),
        Span::Day => {
            let mut samples = Vec::new();
            for name in recent.keys() {
                samples.extend(node.cluster.get::<History>(name).await?.unwrap_or_default().0);
            }
            (HISTORY_SECONDS, 60, samples)
        }
    };
    let (now, samples) = (seconds_now(), merge(samples.iter(), seconds));
    Ok(Json(json!({ "from": now - seconds, "to": now, "step": step, "samples": samples })))
}

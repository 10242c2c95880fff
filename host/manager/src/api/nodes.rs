//! The cluster's nodes.

use std::collections::BTreeSet;

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use weir_cluster::{Attendance, Member, View};

use crate::http::{Answer, Caller, Detail, Refusal, Shared};

pub(super) async fn session(State(node): Shared, Extension(caller): Extension<Caller>) -> Answer {
    Ok(Json(json!({
        "name": caller.name,
        "access": caller.access,
        "node": node.name,
        "version": node.presence.version,
        "standalone": node.cluster.is_standalone,
        "ready": node.is_ready(),
    })))
}

pub(super) async fn list(State(node): Shared) -> Answer {
    let all = |view: &View| {
        let names = BTreeSet::from_iter(view.members.keys().chain(view.nodes.keys()));
        Value::from_iter(names.into_iter().filter_map(|it| describe(view, it)))
    };
    Ok(Json(json!({ "nodes": node.cluster.look(all) })))
}

pub(super) async fn show(State(node): Shared, Path(name): Path<String>) -> Answer {
    let absent = || Refusal::absent(format!("there is no node `{name}`"));
    node.cluster.look(|view| describe(view, &name)).map(Json).ok_or_else(absent)
}

pub(super) async fn drain(node: Shared, name: Path<String>) -> Answer {
    amend(node, name, |it| it.drained = true).await
}

pub(super) async fn resume(node: Shared, name: Path<String>) -> Answer {
    amend(node, name, |it| it.drained = false).await
}

pub(super) async fn limit(node: Shared, name: Path<String>, body: String) -> Answer<Response> {
    let rates = super::parse_rates(&body)?;
    let amended = amend(node, name, |it| it.rates = rates).await?;
    Ok((Extension(Detail(json!(rates).to_string())), amended).into_response())
}

pub(super) async fn forget(State(node): Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    if show(State(node.clone()), Path(name.clone())).await?["state"] == "up" {
        return Err(Refusal::conflict(format!("node `{name}` is up")).help("stop it first"));
    }
    node.cluster.remove::<Member>(&name).await?;
    node.retract_files_of(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn amend(
    State(node): Shared,
    Path(name): Path<String>,
    edit: impl Fn(&mut Member),
) -> Answer {
    drop(show(State(node.clone()), Path(name.clone())).await?);
    let apply = |slot: &mut Option<Member>| {
        edit(slot.get_or_insert_default());
        Ok(())
    };
    node.cluster.update(&name, apply).await?;
    show(State(node), Path(name)).await
}

fn describe(view: &View, name: &str) -> Option<Value> {
    let presence = view.nodes.get(name);
    let member = view.members.get(name).cloned().or(presence.map(|_| Member::default()))?;
    let state = match (presence, member.attendance) {
        (Some(_), _) => "up",
        (None, Attendance::Left) => "left",
        (None, _) => "lost",
    };
    let presence = presence.cloned().unwrap_or_default();
    let pipelines = view.leases.values().filter(|it| it.node == name).map(|it| &it.pipeline);
    Some(json!({
        "name": name,
        "state": state,
        "drained": member.drained,
        "url": presence.url,
        "version": Some(presence.version).filter(|it| !it.is_empty()),
        "started_at": Some(presence.started_at).filter(|it| !it.is_empty()),
        "labels": presence.labels,
        "max_pipelines": presence.max_pipelines,
        "limits": member.rates.or(presence.rates),
        "pipelines": Vec::from_iter(pipelines),
    }))
}

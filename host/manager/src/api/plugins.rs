//! Uploaded plugins. Every pipeline that names one runs its current version.

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_cluster::{Origin, PluginFile, PluginRecord, PluginVersion, View, digest};
use weir_model::{Error, Result};

use crate::{
    catalog::plugin_name,
    http::{Answer, Caller, Detail, Refusal, Shared, parse_body},
};

const KEPT_VERSIONS: usize = 10;

pub(super) async fn list(State(node): Shared) -> Answer {
    let all =
        |view: &View| Value::from_iter(view.plugins.keys().filter_map(|it| describe(view, it)));
    Ok(Json(json!({ "plugins": node.cluster.look(all) })))
}

pub(super) async fn show(State(node): Shared, Path(name): Path<String>) -> Answer {
    let name = plugin_name(&name)?;
    node.cluster.look(|view| describe(view, &name)).map(Json).ok_or_else(|| no_plugin(&name))
}

pub(super) async fn upload(
    State(node): Shared,
    Path(name): Path<String>,
    Extension(caller): Extension<Caller>,
    bytes: Bytes,
) -> Answer<Response> {
    let (name, hash) = (plugin_name(&name)?, digest(&bytes));
    let path = node
        .keep_plugin(&PluginFile { name: name.clone(), hash: hash.clone() }, bytes.to_vec())
        .await?;
    let role =
        node.runtime.role(&path).await.inspect_err(|_| drop(std::fs::remove_file(&path)))?.name();
    let version = PluginVersion {
        hash: hash.clone(),
        bytes: bytes.len(),
        uploaded_at: crate::now(),
        uploaded_by: caller.name,
    };
    node.cluster.put_blob(bytes.into()).await?;
    let add = |slot: &mut Option<PluginRecord>| {
        let status = if slot.is_some() { StatusCode::OK } else { StatusCode::CREATED };
        let new =
            || PluginRecord { role: role.to_owned(), current: String::new(), versions: Vec::new() };
        let record = slot.get_or_insert_with(new);
        if record.role != role {
            return Err(Error::invalid(format!(
                "the role of `{name}` is {}, and that of this file is {role}",
                record.role
            ))
            .help("upload it under another name"));
        }
        // A rollback goes to the one before, so that must be the one that has been running.
        let running = record.versions.iter().position(|it| it.hash == record.current);
        record.versions[running.unwrap_or(0)..].rotate_left(usize::from(running.is_some()));
        record.versions.retain(|it| it.hash != hash);
        record.versions.push(version.clone());
        record.current.clone_from(&hash);
        let excess = record.versions.len().saturating_sub(KEPT_VERSIONS);
        Ok((status, Vec::from_iter(record.versions.drain(..excess).map(|it| it.hash))))
    };
    let added = node.cluster.update(&name, add).await;
    let unused = added.as_ref().map_or_else(|_| vec![hash.clone()], |(_, dropped)| dropped.clone());
    node.cluster.release_blobs(unused).await?;
    Ok((added?.0, Extension(Detail(hash)), show(State(node), Path(name)).await?).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rollback {
    /// A hash, or the start of one. Left out for the one before the current.
    version: Option<String>,
}

pub(super) async fn roll_back(
    State(node): Shared,
    Path(name): Path<String>,
    body: String,
) -> Answer<Response> {
    let (name, Rollback { version }) = (plugin_name(&name)?, parse_body(&body)?);
    let switch = |record: &mut PluginRecord| -> Result<String> {
        let hashes = record.versions.iter().map(|it| &it.hash);
        let found = match &version {
            Some(start) => Vec::from_iter(hashes.filter(|it| it.starts_with(start))),
            None => Vec::from_iter(hashes.take_while(|it| **it != record.current).last()),
        };
        let [hash] = found[..] else {
            return Err(Error::invalid(match &version {
                Some(start) => format!("`{start}` is not the start of one version's hash"),
                None => format!("plugin `{name}` has no earlier version"),
            }));
        };
        record.current = hash.clone();
        Ok(record.current.clone())
    };
    let hash = node.cluster.update(&name, |slot| slot.as_mut().map(switch).transpose()).await?;
    let detail = Extension(Detail(hash.ok_or_else(|| no_plugin(&name))?));
    Ok((detail, show(State(node), Path(name)).await?).into_response())
}

pub(super) async fn delete(State(node): Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    let name = plugin_name(&name)?;
    if let Some(user) = node.cluster.look(|view| users(view, &name).pop().cloned()) {
        return Err(Refusal::conflict(format!("pipeline `{user}` uses this plugin"))
            .help("change or delete that first"));
    }
    let record =
        node.cluster.remove::<PluginRecord>(&name).await?.ok_or_else(|| no_plugin(&name))?;
    node.cluster.release_blobs(record.versions.into_iter().map(|it| it.hash).collect()).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn no_plugin(name: &str) -> Refusal {
    Refusal::absent(format!("there is no plugin `{name}`"))
}

fn describe(view: &View, name: &str) -> Option<Value> {
    let PluginRecord { role, current, versions } = view.plugins.get(name)?;
    Some(
        json!({ "name": name, "role": role, "current": current, "versions": versions, "pipelines": users(view, name) }),
    )
}

fn users<'a>(view: &'a View, name: &str) -> Vec<&'a String> {
    let uses =
        |origin: &Origin| matches!(origin, Origin::Api { plugins, .. } if plugins.contains(name));
    view.pipelines.iter().filter(|(_, it)| uses(&it.origin)).map(|(name, _)| name).collect()
}

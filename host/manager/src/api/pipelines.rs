//! Making, changing, pausing and deleting pipelines.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_cluster::{Origin, PipelineRecord, Problem, View};
use weir_engine::Report;
use weir_manifest::Plan;
use weir_model::{Error, Result};

use super::status::{self, no_pipeline};
use crate::{
    Node, catalog, findings,
    http::{Answer, Detail, Refusal, Shared},
    nacos_sync,
    node::{Definition, Uses},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    name: Option<String>,
    /// Check against the servers too.
    #[serde(default)]
    connect: bool,
    /// Refuse unless the pipeline is still at this one. One that does not exist is at 0.
    revision: Option<u64>,
}

pub(super) async fn create(
    node: Shared,
    Query(options): Query<Options>,
    manifest: String,
) -> Answer<Response> {
    let name = options.name.clone().or_else(|| name_in(&manifest)).ok_or_else(|| {
        Error::invalid("the pipeline has no name")
            .help("add `name:` to the manifest, or `?name=` to the path")
    })?;
    let created =
        put(node, Path(name.clone()), Query(Options { revision: Some(0), ..options }), manifest);
    Ok((Extension(Detail(name)), created.await).into_response())
}

pub(super) async fn put(
    State(node): Shared,
    Path(name): Path<String>,
    Query(options): Query<Options>,
    manifest: String,
) -> Answer<Response> {
    let refusal = |old: Option<&PipelineRecord>| match (old, options.revision) {
        (Some(_), Some(0)) => {
            Some(Refusal::conflict(format!("there is a pipeline `{name}` already")))
        }
        (_, Some(wanted)) if wanted != old.map_or(0, |it| it.revision) => Some(
            Refusal::conflict("someone has changed this pipeline meanwhile")
                .help("load it again, and redo the edit"),
        ),
        _ => old.and_then(|it| managed_elsewhere(&it.origin)),
    };
    node.cluster.look(|view| refusal(view.pipelines.get(&name))).map_or(Ok(()), Err)?;
    let (manifest, plan, uses, _) = examine(&node, &name, &manifest, options.connect).await?;
    let store = |slot: &mut Option<PipelineRecord>| {
        if let Some(refusal) = refusal(slot.as_ref()) {
            return Ok(Err(refusal));
        }
        let status = if slot.is_some() { StatusCode::OK } else { StatusCode::CREATED };
        let record = slot.get_or_insert_default();
        record.origin =
            Origin::Api { plugins: uses.plugins.clone(), connections: uses.connections.clone() };
        catalog::describe(record, &plan);
        catalog::revise(record, &manifest);
        Ok(Ok(status))
    };
    let status = node.cluster.update(&name, store).await??;
    Ok((status, status::show(State(node), Path(name)).await?).into_response())
}

pub(super) async fn check(
    State(node): Shared,
    Query(options): Query<Options>,
    manifest: String,
) -> Answer {
    let name = options.name.or_else(|| name_in(&manifest)).unwrap_or_else(|| "pipeline".to_owned());
    let (errors, report) = match examine(&node, &name, &manifest, options.connect).await {
        Ok((.., report)) => (Vec::new(), report),
        Err(error) => (vec![Problem::from(&error)], Report::default()),
    };
    Ok(Json(json!({
        "ok": errors.is_empty(),
        "errors": errors,
        "warnings": Vec::from_iter(report.warnings.iter().map(Problem::from)),
        "tables": Value::from_iter(report.routes.iter().map(findings::table)),
    })))
}

/// Returns the manifest with the secrets that it was shown without.
async fn examine(
    node: &Node,
    name: &str,
    manifest: &str,
    connect: bool,
) -> Result<(String, Plan, Uses, Report)> {
    weir_manifest::pipeline_name(name)?;
    if name.starts_with(nacos_sync::PIPELINE_PREFIX) || [".", ".."].contains(&name) {
        return Err(Error::invalid(format!("the name `{name}` is reserved")).help("choose another"));
    }
    let definition = node.cluster.look(|view| {
        let old = view.pipelines.get(name).filter(|it| matches!(it.origin, Origin::Api { .. }));
        let manifest = weir_manifest::restore(manifest, old.map_or("", |it| &it.manifest))?;
        Ok::<_, Error>(Definition::proposed(view, name, &manifest))
    })?;
    let (plan, uses) = node.plan(&definition).await?;
    let mut report = node.runtime.check(&plan, connect).await?;
    report.warnings.extend(plan.spread.caution().filter(|_| !node.cluster.is_standalone));
    Ok((definition.manifest, plan, uses, report))
}

/// `None` also if it is not YAML, which the next step explains.
fn name_in(manifest: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        name: Option<String>,
    }
    let unreadable = || Some("pipeline".to_owned());
    serde_saphyr::from_str(manifest.trim_start_matches('\u{feff}'))
        .map_or_else(|_| unreadable(), |it: Named| it.name)
}

fn managed_elsewhere(origin: &Origin) -> Option<Refusal> {
    match origin {
        Origin::Api { .. } => None,
        Origin::File(it) => Some(
            Refusal::conflict(format!("this pipeline comes from the file {}", it.file))
                .help("edit or remove the file; the API can pause it and set its limits"),
        ),
        Origin::NacosSync(_) => Some(
            Refusal::conflict("this pipeline is made of NacosSync's tasks")
                .help("change those, at /v1/task"),
        ),
    }
}

pub(super) async fn delete(State(node): Shared, Path(name): Path<String>) -> Answer<StatusCode> {
    let refusal = |view: &View| match view.pipelines.get(&name).map(|it| &it.origin) {
        None => Some(no_pipeline(&name)),
        // No node is left to remove the file from.
        Some(Origin::File(it)) if !it.nodes.keys().any(|node| view.nodes.contains_key(node)) => {
            None
        }
        Some(origin) => managed_elsewhere(origin),
    };
    node.cluster.look(refusal).map_or(Ok(()), Err)?;
    node.delete_pipeline(&name, |_| true).await?;
    Ok(if node.until_stopped(&name).await { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}

pub(super) async fn pause(State(node): Shared, Path(name): Path<String>) -> Answer {
    amend(&node, &name, |it| it.paused = true).await?;
    node.until_stopped(&name).await;
    status::show(State(node), Path(name)).await
}

pub(super) async fn resume(State(node): Shared, Path(name): Path<String>) -> Answer {
    amend(&node, &name, |it| (it.paused, it.retries) = (false, it.retries + 1)).await?;
    status::show(State(node), Path(name)).await
}

pub(super) async fn limit(
    State(node): Shared,
    Path(name): Path<String>,
    body: String,
) -> Answer<Response> {
    let rates = super::parse_rates(&body)?;
    amend(&node, &name, |it| it.rates = rates).await?;
    let detail = Extension(Detail(json!(rates).to_string()));
    Ok((detail, status::show(State(node), Path(name)).await?).into_response())
}

pub(super) async fn amend<T>(
    node: &Node,
    name: &str,
    edit: impl Fn(&mut PipelineRecord) -> T,
) -> Answer<T> {
    node.cluster
        .update(name, |slot| Ok(slot.as_mut().map(&edit)))
        .await?
        .ok_or_else(|| no_pipeline(name))
}

//! `/api/v1`, as `openapi.yaml` describes it.

mod connections;
mod journals;
mod nodes;
mod operations;
mod pipelines;
mod plugins;
mod status;

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::{get, post, put},
};
use serde::Deserialize;
use weir_manifest::Rates;
use weir_model::{Error, Result};

use crate::{
    Node,
    http::{Answer, Shared, parse_body, to_owner},
};

pub(crate) const MAX_PLUGIN_BYTES: usize = 64 << 20;

pub(crate) fn routes(node: &Arc<Node>) -> Router<Arc<Node>> {
    let on_the_owner = Router::new()
        .route("/pipelines/{name}/resync", post(operations::resync))
        .route("/pipelines/{name}/verify", post(operations::verify))
        .route(
            "/pipelines/{name}/position",
            get(operations::position).put(operations::set_position),
        )
        .route("/pipelines/{name}/dead-letters", get(operations::letters))
        .route("/pipelines/{name}/dead-letters/replay", post(operations::replay))
        .route("/pipelines/{name}/dead-letters/discard", post(operations::discard))
        .route("/pipelines/{name}/tap", get(operations::tap))
        .route_layer(from_fn_with_state(node.clone(), to_owner));
    let with_states = Router::new()
        .route("/pipelines", get(status::list).post(pipelines::create))
        .route("/pipelines/{name}", get(status::show).put(pipelines::put).delete(pipelines::delete))
        .route("/pipelines/{name}/pause", post(pipelines::pause))
        .route("/pipelines/{name}/resume", post(pipelines::resume))
        .route("/pipelines/{name}/limits", put(pipelines::limit))
        .route("/nodes", get(nodes::list))
        .route("/nodes/{name}", get(nodes::show).delete(nodes::forget))
        .route("/nodes/{name}/drain", post(nodes::drain))
        .route("/nodes/{name}/resume", post(nodes::resume))
        .route("/nodes/{name}/limits", put(nodes::limit))
        .route_layer(from_fn_with_state(node.clone(), require_current));
    let plugin = get(plugins::show).put(plugins::upload).delete(plugins::delete);
    on_the_owner
        .merge(with_states)
        .route("/check", post(pipelines::check))
        .route("/statistics", get(status::statistics))
        .route("/connections", get(connections::list))
        .route(
            "/connections/{name}",
            get(connections::show).put(connections::put).delete(connections::delete),
        )
        .route("/plugins", get(plugins::list))
        .route("/plugins/{name}", plugin.layer(DefaultBodyLimit::max(MAX_PLUGIN_BYTES)))
        .route("/plugins/{name}/rollback", post(plugins::roll_back))
        .route("/session", get(nodes::session))
        .route("/logs", get(journals::logs))
        .route("/alerts", get(journals::alerts))
        .route("/audit", get(journals::audit))
}

/// The last view before a cut would show stopped pipelines as running.
async fn require_current(State(node): Shared, request: Request, next: Next) -> Answer<Response> {
    if node.cluster.look(|view| view.tenure.is_none()) {
        let cause = "this node is cut off from ZooKeeper, so it cannot tell what is running";
        let help = "ask another node, and check that ZooKeeper is up";
        return Err(Error::transient(cause).help(help).into());
    }
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenRates {
    rows_per_second: Option<u64>,
    bytes_per_second: Option<Size>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number of bytes, or a size such as `10MiB`")]
enum Size {
    Bytes(u64),
    Text(String),
}

fn parse_rates(body: &str) -> Result<Rates> {
    let GivenRates { rows_per_second, bytes_per_second } = parse_body(body)?;
    let bytes_per_second = match bytes_per_second {
        Some(Size::Bytes(bytes)) => Some(bytes),
        Some(Size::Text(text)) => Some(weir_manifest::size(&text, 1)? as u64),
        None => None,
    };
    match [rows_per_second, bytes_per_second].contains(&Some(0)) {
        true => Err(Error::invalid("a limit must be above 0")
            .help("leave it out for none, or pause instead")),
        false => Ok(Rates { rows_per_second, bytes_per_second }),
    }
}

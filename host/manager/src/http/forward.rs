//! Passes a request about a pipeline to the node that runs it, or last did: its rows, and perhaps
//! its target, are only there. The caller's own token goes with it.

use std::time::Duration;

use axum::{
    body::Body,
    extract::{FromRequest, Path, Request, State},
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use tokio::time::timeout;
use weir_cluster::View;
use weir_model::Error;

use super::{Answer, Shared};
use crate::client;

/// Marks a request that has been passed on once.
pub(crate) const FORWARDED: &str = "weir-forwarded";
/// How long a request waits for a node that is about to take its pipeline.
const PLACING_TIME: Duration = Duration::from_secs(2);

/// Marks a reply that another node has made.
#[derive(Clone)]
pub(super) struct Forwarded;

pub(crate) async fn to_owner(
    State(node): Shared,
    Path(name): Path<String>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let mut changes = node.cluster.subscribe();
    let is_placed = |view: &View| view.leases_of(&name).next().is_some() || !view.is_placing(&name);
    _ = timeout(PLACING_TIME, changes.wait_for(is_placed).map(drop)).await;
    let owner = node.cluster.look(|view| {
        let holders = view.leases_of(&name).map(|it| &it.node);
        let owner = holders.chain(view.reports_of(&name).map(|it| &it.1.node)).next()?;
        Some((owner.clone(), view.nodes.get(owner)?.url.clone()?))
    });
    let stays = request.headers().contains_key(FORWARDED) || node.run_of(&name).is_some();
    let Some((owner, url)) = owner.filter(|(owner, _)| !stays && *owner != node.name) else {
        return Ok(next.run(request).await);
    };
    let url = format!("{url}/api/v1{}", request.uri());
    let mut onward =
        node.client.0.request(request.method().clone(), url).header(FORWARDED, &node.name);
    if let Some(token) = request.headers().get(header::AUTHORIZATION) {
        onward = onward.header(header::AUTHORIZATION, token);
    }
    let body = match String::from_request(request, &()).await {
        Ok(body) => body,
        Err(rejection) => return Ok(rejection.into_response()),
    };
    // A verify may take hours, so only the end of the owner's session shows that it is frozen.
    let reply = tokio::select! {
        reply = onward.body(body).send() => reply.map_err(client::cause),
        () = changes.wait_for(|view| !view.nodes.contains_key(&owner)).map(drop) => Err("it is lost".to_owned()),
    };
    let reply = reply.map_err(|cause| {
        Error::transient(format!("cannot reach node `{owner}`, which has this pipeline: {cause}"))
            .help("if it is down, try again once the pipeline has moved; if not, check its `advertise`, and this node's `tls.ca`")
    })?;
    let mut response = Response::<reqwest::Body>::from(reply).map(Body::new);
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    response.extensions_mut().insert(Forwarded);
    Ok(response)
}

//! Requests to whichever of a registry's servers answers.

use std::{
    error::Error as _,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use reqwest::{Client, Method, StatusCode, header::HeaderMap, redirect::Policy};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use weir_manifest::{Registry, RegistryKind};
use weir_model::{Error, Result};

const CONNECT_TIME: Duration = Duration::from_secs(3);
pub(crate) const REPLY_TIME: Duration = Duration::from_secs(10);
pub(crate) const MAX_REPLY_BYTES: usize = 512 << 20;
const QUOTED_CHARS: usize = 200;

pub(crate) struct Http {
    pub registry: Registry,
    client: Client,
    /// The server that answered last.
    current: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Request<'a> {
    pub method: Method,
    /// Steps below the registry's own path. They are escaped.
    pub path: &'a [&'a str],
    pub query: &'a [(&'a str, &'a str)],
    pub json: Option<Json>,
    pub form: &'a [(&'a str, &'a str)],
    /// How long the server has been asked to hold its reply.
    pub wait: Duration,
}

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// The start of its body, on one line.
    pub(crate) fn remark(&self) -> String {
        let text = String::from_utf8_lossy(&self.body);
        let words = Vec::from_iter(text.split_whitespace().take(QUOTED_CHARS)).join(" ");
        format!("{} {}", self.status, String::from_iter(words.chars().take(QUOTED_CHARS)))
    }
}

impl Http {
    /// With connections of its own.
    pub(crate) fn new(registry: &Registry) -> Result<Self> {
        #[expect(deprecated, reason = "the database drivers use it too")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let mut client = Client::builder().no_proxy().redirect(Policy::none());
        if registry.servers.iter().all(|it| it.scheme() == "http") {
            // Loading the system's takes time, and fails where it has none.
            client = client.tls_certs_only([]);
        }
        let client = client.connect_timeout(CONNECT_TIME).build().map_err(Error::misconfigured)?;
        Ok(Self { registry: registry.clone(), client, current: AtomicUsize::new(0) })
    }

    pub(crate) async fn get(&self, path: &[&str]) -> Result<Reply> {
        self.send(Request { path, ..Request::default() }).await
    }

    /// Tries each server once. Any status is a reply.
    pub(crate) async fn send(&self, request: Request<'_>) -> Result<Reply> {
        let (first, count) = (self.current.load(Relaxed), self.registry.servers.len());
        let mut replied = self.send_to(first, &request).await;
        for server in (1..count).map(|step| (first + step) % count) {
            if replied.as_ref().is_ok_and(|it| !it.status.is_server_error()) {
                break;
            }
            self.current.store(server, Relaxed);
            replied = self.send_to(server, &request).await;
        }
        replied
            .map_err(|cause| Error::transient(format!("cannot reach {}: {cause}", self.registry)))
    }

    async fn send_to(&self, server: usize, request: &Request<'_>) -> Result<Reply, String> {
        let Registry { kind, servers, login, token, .. } = &self.registry;
        let mut url = servers[server].clone();
        _ = url.path_segments_mut().map(|mut steps| _ = steps.pop_if_empty().extend(request.path));
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(request.query);
        }
        let mut call = self.client.request(request.method.clone(), url);
        call = call.timeout(REPLY_TIME + request.wait).header("accept", "application/json");
        if let Some((user, password)) = login.as_ref().filter(|_| *kind != RegistryKind::Nacos) {
            call = call.basic_auth(user, Some(password.expose()));
        }
        if let Some(token) = token {
            call = call.header("x-consul-token", token.expose());
        }
        if let Some(json) = &request.json {
            call = call.header("content-type", "application/json").body(json.to_string());
        } else if !request.form.is_empty() {
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(request.form)
                .finish();
            call = call.header("content-type", "application/x-www-form-urlencoded").body(form);
        }
        let (mut response, mut body) = (call.send().await.map_err(cause)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(cause)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(format!("a reply is over {} MiB", MAX_REPLY_BYTES >> 20));
            }
        }
        Ok(Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    /// The reply, if it says that all went well.
    pub(crate) fn accept(&self, reply: Reply) -> Result<Reply> {
        let said = || format!("{} answered {}", self.registry, reply.remark());
        match reply.status.as_u16() {
            200..300 => Ok(reply),
            // That is how Eureka says that it is not ready.
            403 if self.registry.kind == RegistryKind::Eureka => Err(Error::transient(said())),
            401 | 403 => Err(Error::misconfigured(said())
                .help("check the user and password in `url`, or the `token`, and their rights")),
            300..=399 | 404 | 405 => {
                Err(Error::misconfigured(said()).help("check the path in `url`"))
            }
            _ => Err(Error::transient(said())),
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, reply: Reply) -> Result<T> {
        self.parse(&self.accept(reply)?.body)
    }

    /// A reply's body, or a part of it.
    pub(crate) fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|error| {
            Error::transient(format!(
                "{} sent a reply that weir cannot read: {error}",
                self.registry
            ))
            .help("check the `type`, and the port and path in `url`")
        })
    }

    /// The reply to a write, with the reason if the fault is the instance's.
    pub(crate) fn refusal(&self, reply: Reply) -> Result<Option<String>> {
        match reply.status.as_u16() {
            400 | 413 | 422 => Ok(Some(reply.remark())),
            _ => self.accept(reply).map(|_| None),
        }
    }
}

/// The innermost, which has no URL in it.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(error.source(), |&it| it.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}

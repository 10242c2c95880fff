//! `allow.http`, and the `http` interface. A URL may be a secret, so no message has more of one than
//! its host and port.

use std::error::Error as _;

use bytes::Bytes;
use reqwest::{Client, Method, header::LOCATION, redirect::Policy};
use url::Url;
use weir_manifest::{Endpoint, PluginPlan};
use weir_model::{Error, Result};

use crate::{
    Need,
    bindings::weir::plugin::{
        http::{self, Request, Response},
        types::Error::{self as Refusal, Fatal, Retry},
    },
    instance::Host,
};

const MAX_REDIRECTS: usize = 10;
const MAX_HEADERS: usize = 256;
/// These do not follow a redirect to another server.
const CREDENTIALS: [&str; 3] = ["authorization", "cookie", "proxy-authorization"];

pub(super) fn check(plan: &PluginPlan, need: Need) -> Result<()> {
    match need == Need::Yes && plan.grants.http.is_empty() {
        true => Err(Error::invalid("it sends HTTP requests, and is granted no host").help(
            "list each host and port beside `plugin`, as in `allow: {http: [\"example.com:443\"]}`",
        )),
        false => Ok(()),
    }
}

pub(crate) struct Http {
    granted: Vec<Endpoint>,
    /// `None` if nothing is granted.
    client: Option<Client>,
    max_body: usize,
}

impl Http {
    pub(crate) fn new(plan: &PluginPlan) -> Result<Self> {
        let granted = plan.grants.http.clone();
        let client = (!granted.is_empty()).then(|| {
            #[expect(deprecated, reason = "the database drivers use it too")]
            drop(rustls::crypto::ring::default_provider().install_default());
            let agent = concat!("weir/", env!("CARGO_PKG_VERSION"));
            Client::builder().redirect(Policy::none()).user_agent(agent).build()
        });
        let client = client.transpose().map_err(|error| Error::misconfigured(cause(error)))?;
        Ok(Self { granted, client, max_body: plan.memory / 2 })
    }

    async fn send(&self, request: Request) -> Result<Response, Refusal> {
        let Request { method, url, mut headers, body } = request;
        let (method, body) = (vet(&method, &headers)?, Bytes::from(body));
        let mut url =
            Url::parse(&url).map_err(|error| Fatal(format!("the URL cannot be used: {error}")))?;
        for _ in 0..=MAX_REDIRECTS {
            let (client, endpoint) = self.admit(&url)?;
            let request = client.request(method.clone(), url.clone()).body(body.clone());
            let request = headers.iter().fold(request, |it, (name, value)| it.header(name, value));
            let response = request.send().await.map_err(|error| failure(&endpoint, error))?;
            let Some(next) = redirect(&method, &response) else {
                return self.read(response, &endpoint).await;
            };
            if next.origin() != url.origin() {
                headers.retain(|(name, _)| {
                    !CREDENTIALS.iter().any(|it| name.eq_ignore_ascii_case(it))
                });
            }
            url = next;
        }
        Err(Fatal(format!("the request was redirected over {MAX_REDIRECTS} times")))
    }

    fn admit(&self, url: &Url) -> Result<(&Client, Endpoint), Refusal> {
        let endpoint = Endpoint::of(url).ok_or_else(|| {
            Fatal("the URL does not start with `http://` or `https://`".to_owned())
        })?;
        match self.client.as_ref().filter(|_| self.granted.contains(&endpoint)) {
            Some(client) => Ok((client, endpoint)),
            None => Err(Fatal(format!("{endpoint} is not in the plugin's `allow.http`"))),
        }
    }

    async fn read(
        &self,
        mut response: reqwest::Response,
        endpoint: &Endpoint,
    ) -> Result<Response, Refusal> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| failure(endpoint, error))? {
            body.extend_from_slice(&chunk);
            if body.len() > self.max_body {
                return Err(Fatal(format!(
                    "the response of {endpoint} is over half of `limits.memory`"
                )));
            }
        }
        let headers = response.headers().iter();
        let headers = headers
            .map(|(name, it)| (name.to_string(), String::from_utf8_lossy(it.as_bytes()).into()));
        Ok(Response { status: response.status().as_u16(), headers: headers.collect(), body })
    }
}

/// By CONNECT or a `host` header, a server that is granted could be asked to reach one that is not.
fn vet(method: &str, headers: &[(String, String)]) -> Result<Method, Refusal> {
    let method = method.to_uppercase().parse().ok().filter(|it| it != Method::CONNECT);
    let names_host = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host"));
    method.filter(|_| !names_host && headers.len() <= MAX_HEADERS).ok_or_else(|| {
        Fatal(format!(
            "a request cannot have that method, a `host` header, or over {MAX_HEADERS} headers"
        ))
    })
}

/// A client's usual way with 301 to 303 is to GET, and its success would pass for that of the write.
fn redirect(method: &Method, response: &reqwest::Response) -> Option<Url> {
    let is_followed = matches!(
        (response.status().as_u16(), method.is_safe()),
        (307 | 308, _) | (301..=303, true)
    );
    let location = response.headers().get(LOCATION).filter(|_| is_followed)?;
    response.url().join(location.to_str().ok()?).ok()
}

fn failure(endpoint: &Endpoint, error: reqwest::Error) -> Refusal {
    let refusal = if error.is_builder() { Fatal } else { Retry };
    refusal(format!("the request to {endpoint} failed: {}", cause(error)))
}

fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let root = std::iter::successors(error.source(), |&it| it.source()).last();
    root.map_or_else(|| error.to_string(), |root| format!("{error}: {root}"))
}

impl http::Host for Host {
    async fn send(&mut self, request: Request) -> wasmtime::Result<Result<Response, Refusal>> {
        self.waits_for = Url::parse(&request.url).ok().as_ref().and_then(Endpoint::of);
        let response = self.plugin.http.send(request).await;
        self.waits_for = None;
        Ok(response)
    }
}

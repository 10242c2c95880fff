//! `allow.http`, and the `http` interface. A URL may be a secret, so no message has more of one than
//! its host and port.

use std::{error::Error as _, sync::Arc};

use reqwest::{Client, Method, header::HOST, redirect::Policy};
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

pub(super) fn check(plan: &PluginPlan, need: Need) -> Result<()> {
    match need == Need::Yes && plan.grants.http.is_empty() {
        true => Err(Error::invalid("it sends HTTP requests, and is granted no host").help(
            "list each host and port beside `plugin`, as in `allow: {http: [\"example.com:443\"]}`",
        )),
        false => Ok(()),
    }
}

pub(crate) struct Http {
    granted: Arc<[Endpoint]>,
    /// `None` if nothing is granted.
    client: Option<Client>,
    max_body: usize,
}

impl Http {
    pub(crate) fn new(plan: &PluginPlan) -> Result<Self> {
        let granted: Arc<[Endpoint]> = plan.grants.http.as_slice().into();
        let allowed = granted.clone();
        let redirects = Policy::custom(move |attempt| match admit(&allowed, attempt.url()) {
            Ok(_) if attempt.previous().len() > MAX_REDIRECTS => {
                attempt.error("there are too many")
            }
            Ok(_) => attempt.follow(),
            Err(refusal) => attempt.error(refusal),
        });
        let client = (!granted.is_empty()).then(|| {
            #[expect(deprecated, reason = "the database drivers use it too")]
            drop(rustls::crypto::ring::default_provider().install_default());
            let agent = concat!("weir/", env!("CARGO_PKG_VERSION"));
            Client::builder().redirect(redirects).referer(false).user_agent(agent).build()
        });
        let client = client.transpose().map_err(|error| Error::misconfigured(cause(error)))?;
        Ok(Self { granted, client, max_body: plan.memory / 2 })
    }

    async fn send(
        &self,
        Request { method, url, headers, body }: Request,
    ) -> Result<Response, Refusal> {
        let url =
            Url::parse(&url).map_err(|error| Fatal(format!("the URL cannot be used: {error}")))?;
        let endpoint = admit(&self.granted, &url).map_err(Fatal)?;
        // A server that is granted could be asked by these to reach one that is not.
        let method = method.to_uppercase().parse().ok().filter(|it| it != Method::CONNECT);
        let names_host = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(HOST.as_str()));
        let (Some(client), Some(method), false) = (&self.client, method, names_host) else {
            return Err(Fatal("a request cannot have that method, or a `host` header".to_owned()));
        };
        let failed = |error: reqwest::Error| {
            let refusal = if error.is_builder() || error.is_redirect() { Fatal } else { Retry };
            refusal(format!("the request to {endpoint} failed: {}", cause(error)))
        };
        let request = client.request(method, url).body(body);
        let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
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

fn admit(granted: &[Endpoint], url: &Url) -> Result<Endpoint, String> {
    let endpoint =
        Endpoint::of(url).ok_or("the URL does not start with `http://` or `https://`")?;
    match granted.contains(&endpoint) {
        true => Ok(endpoint),
        false => Err(format!("{endpoint} is not in the plugin's `allow.http`")),
    }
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

//! What only Nacos's HTTP API can do. Each call is tried as version 3 has it, and as earlier ones do.

use std::{collections::BTreeMap, time::Duration};

use reqwest::Method;
use serde_json::Value as Json;
use tokio::{sync::Mutex, time::Instant};
use weir_manifest::Registry;
use weir_model::{Error, Result};

use super::host;
use crate::{
    http::{Http, Reply, Request},
    instance::{Instance, Service},
    protocol::Listing,
};

const LOGINS: [&[&str]; 2] = [&["v1", "auth", "users", "login"], &["v3", "auth", "user", "login"]];
const CATALOGS: [&[&str]; 2] =
    [&["v1", "ns", "catalog", "instances"], &["v3", "admin", "ns", "instance", "list"]];
/// A token that is refused is not replaced more often than this.
const FRESH: Duration = Duration::from_secs(5);

pub(super) struct Web {
    pub http: Http,
    token: Mutex<Option<Token>>,
}

struct Token {
    text: String,
    issued: Instant,
    life: Duration,
}

impl Web {
    pub(super) fn new(registry: &Registry) -> Result<Self> {
        Ok(Self { http: Http::new(registry)?, token: Mutex::default() })
    }

    /// `None` without a login. It is renewed halfway through its life, or if it has been `refused`.
    pub(super) async fn token(&self, refused: Option<&str>) -> Result<Option<String>> {
        let Some((user, password)) = &self.http.registry.login else { return Ok(None) };
        let mut token = self.token.lock().await;
        let is_good = |it: &Token| {
            it.issued.elapsed() < if refused == Some(&it.text) { FRESH } else { it.life / 2 }
        };
        if !token.as_ref().is_some_and(is_good) {
            *token = Some(self.log_in(user, password.expose()).await?);
        }
        Ok(token.as_ref().map(|it| it.text.clone()))
    }

    async fn log_in(&self, user: &str, password: &str) -> Result<Token> {
        let (form, registry) = (&[("username", user), ("password", password)], &self.http.registry);
        let mut statuses = Vec::new();
        for path in LOGINS {
            let reply = self
                .http
                .send(Request { method: Method::POST, path, form, ..Request::default() })
                .await?;
            let json: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
            if let Some(text) = json["accessToken"].as_str() {
                let life = Duration::from_secs(json["tokenTtl"].as_u64().unwrap_or(60));
                return Ok(Token { text: text.to_owned(), issued: Instant::now(), life });
            }
            statuses.push(reply.status.as_u16());
        }
        // Its reply may quote the request.
        let said = format!("{registry} did not let `{user}` log in (status {statuses:?})");
        Err(match statuses.iter().any(|it| (502..=504).contains(it)) {
            true => Error::transient(said),
            false => Error::misconfigured(said).help("check the user and password in `url`"),
        })
    }

    /// `None` if the server has no such call, or keeps it from this user.
    pub(super) async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Option<Json>> {
        match self.send_get(path, query).await? {
            reply if reply.status.is_client_error() || reply.status == 501 => Ok(None),
            reply => self.http.json(reply).map(Some),
        }
    }

    async fn send_get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply> {
        let token = self.token(None).await?;
        let token = token.as_deref().map(|it| ("accessToken", it));
        let query = &Vec::from_iter(query.iter().copied().chain(token));
        self.http.send(Request { path, query, ..Request::default() }).await
    }

    /// Gives a listing its true health, if the console's API will tell.
    pub(super) async fn reveal_health(
        &self,
        service: &Service,
        listing: &mut Listing,
    ) -> Result<()> {
        let mut clusters =
            Vec::from_iter(listing.entries.iter().map(|it| it.instance.cluster.clone()));
        clusters.sort();
        clusters.dedup();
        let mut health = BTreeMap::new();
        for cluster in clusters {
            let found = self.catalog(service, &cluster).await?.entries;
            health.extend(found.into_iter().map(|it| (it.instance.spot(), it.instance.healthy)));
        }
        if !health.is_empty() {
            listing.hides_health = false;
            for entry in &mut listing.entries {
                entry.instance.healthy = health.get(&entry.instance.spot()) == Some(&true);
            }
        }
        Ok(())
    }

    async fn catalog(&self, service: &Service, cluster: &str) -> Result<Listing> {
        let Service { namespace, group, name } = service;
        let grouped = format!("{group}@@{name}");
        for (path, (name, member)) in CATALOGS.into_iter().zip([(&grouped, "list"), (name, "data")])
        {
            let query = [
                ("namespaceId", &**namespace),
                ("groupName", group),
                ("serviceName", name),
                ("clusterName", cluster),
                ("pageNo", "1"),
                ("pageSize", "1000000"),
            ];
            let reply = self.send_get(path, &query).await?;
            if let Ok(reply) = self.http.json::<Json>(reply) {
                return Ok(host::listing(service, reply[member].clone()));
            }
        }
        Ok(Listing::default())
    }

    pub(super) async fn set_metadata(&self, instance: &Instance) -> Result<()> {
        let Instance { service: Service { namespace, group, name }, cluster, ip, .. } = instance;
        let port = instance.port.to_string();
        let token = self.token(None).await?.unwrap_or_default();
        let metadata = serde_json::to_string(&instance.metadata).unwrap_or_default();
        let form = &[
            ("namespaceId", &**namespace),
            ("groupName", group),
            ("serviceName", name),
            ("clusterName", cluster),
            ("ip", ip),
            ("port", &port),
            ("metadata", &metadata),
        ];
        let (path, query) = (&["v1", "ns", "instance"], &[("accessToken", &*token)]);
        let request = Request { method: Method::PUT, path, query, form, ..Request::default() };
        self.http.accept(self.http.send(request).await?).map(drop)
    }
}

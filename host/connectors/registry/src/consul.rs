//! Consul. Copies go to its catalog, under a node that no agent has, where nothing expires.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use reqwest::Method;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value as Json, json};
use tokio_util::task::AbortOnDropHandle;
use weir_manifest::Registry;
use weir_model::{Error, Result};

use crate::{
    http::{Http, Request},
    instance::{Instance, Metadata, Service, Spot},
    marks,
    protocol::{self, Connection, Edit, Entry, Listing, Notice, Notices, Protocol, Refusal, Role},
};

/// Between them, these change whenever any instance does. A query for each service would take a
/// connection, of which an agent allows a client 200.
const WATCHED: [&[&str]; 2] = [&["v1", "catalog", "services"], &["v1", "health", "state", "any"]];
const WAIT: Duration = Duration::from_secs(50);
/// After each reply to a blocking query.
const BREATH: Duration = Duration::from_millis(20);
const MAX_META_PAIRS: usize = 64;

pub(crate) struct Consul(pub Registry);

#[async_trait]
impl Protocol for Consul {
    fn folder(&self, service: &Service) -> Service {
        Service::named(&*service.name)
    }

    fn fit(&self, instance: Instance) -> Result<Option<Instance>, Refusal> {
        protocol::require_step(&instance.service.name)?;
        match instance.metadata.keys().find(|key| key.contains('=') || key.is_empty()) {
            Some(key) => Err(format!("the metadata key {key:?} cannot be in a tag")),
            None => Ok(Some(Registration::of(&instance, "").entry().instance)),
        }
    }

    async fn connect(&self, role: Role, notices: Notices) -> Result<Arc<dyn Connection>> {
        let (http, mut watches) = (Arc::new(Http::new(&self.0)?), Vec::new());
        require_nodes(&http).await?;
        for path in WATCHED.into_iter().filter(|_| role == Role::Watcher) {
            let watch = watch(http.clone(), path, block(&http, path, 0).await?, notices.clone());
            watches.push(AbortOnDropHandle::new(tokio::spawn(watch)));
        }
        let node = if let Role::Holder(pipeline) = &role {
            marks::id_prefix(pipeline)
        } else {
            String::new()
        };
        Ok(Arc::new(Catalog { http, node, _watches: watches }))
    }
}

/// It always has its servers. To a token that may not read nodes, every service looks empty.
async fn require_nodes(http: &Http) -> Result<()> {
    let reply = http.get(&["v1", "catalog", "nodes"]).await?;
    let nodes = http.json::<Vec<IgnoredAny>>(reply);
    if nodes.map_err(|it| it.help("check the port, and any `dc`, in `url`"))?.is_empty() {
        let message = format!("{} shows no node, and so would show no instance", http.registry);
        return Err(Error::misconfigured(message)
            .help("give a `token` that may read every node, and the services"));
    }
    Ok(())
}

async fn watch(http: Arc<Http>, path: &[&str], mut index: u64, notices: Notices) {
    loop {
        match block(&http, path, index).await {
            Ok(next) if next == index => {}
            Ok(next) => {
                index = if next < index { 0 } else { next };
                notices.send(Notice::Stirred);
            }
            Err(error) => return notices.send(Notice::Lost(error)),
        }
        tokio::time::sleep(BREATH).await;
    }
}

/// Waits for the index to move, and returns it.
async fn block(http: &Http, path: &[&str], index: u64) -> Result<u64> {
    let (index, wait) = (index.to_string(), format!("{}s", WAIT.as_secs()));
    let query = &[("index", &*index), ("wait", &wait)];
    let wait = if index == "0" { Duration::ZERO } else { WAIT };
    let reply =
        http.accept(http.send(Request { path, query, wait, ..Request::default() }).await?)?;
    let index = reply.headers.get("x-consul-index").and_then(|it| it.to_str().ok()?.parse().ok());
    Ok(index.unwrap_or(0).max(1))
}

struct Catalog {
    http: Arc<Http>,
    /// That of this pipeline's copies.
    node: String,
    _watches: Vec<AbortOnDropHandle<()>>,
}

#[async_trait]
impl Connection for Catalog {
    async fn folders(&self) -> Result<Vec<(Service, Option<Listing>)>> {
        let reply = self.http.get(WATCHED[0]).await?;
        let names = self.http.json::<BTreeMap<String, IgnoredAny>>(reply)?.into_keys();
        Ok(names.filter(|name| name != "consul").map(|name| (Service::named(name), None)).collect())
    }

    async fn read(&self, folder: &Service) -> Result<Listing> {
        if let Err(fault) = protocol::require_step(&folder.name) {
            return Ok(Listing::from_iter([Err(fault)]));
        }
        let path = &["v1", "health", "service", &folder.name];
        let reply = self.http.get(path).await?;
        if reply.headers.get("x-consul-results-filtered-by-acls").is_some_and(|it| it == "true") {
            let message = format!("{} hides some instances of {folder}", self.http.registry);
            return Err(Error::misconfigured(message)
                .help("give the `token` the right to read the service and every node"));
        }
        let entry = |json| Registration::deserialize(json).map(Registration::entry);
        let found = self.http.json::<Vec<Json>>(reply)?.into_iter();
        // It finds a service in any letter case, and lists each spelling.
        let found = found.filter(|it| it["Service"]["Service"] == *folder.name);
        Ok(found.map(|json| entry(json).map_err(|error| error.to_string())).collect())
    }

    async fn write(&self, _: &Service, edit: &Edit) -> Result<Vec<(usize, Refusal)>> {
        let register = async |(nth, instance): (usize, &Instance)| {
            let Registration { service, checks, .. } =
                Registration::of(instance, &self.id(&instance.spot()));
            let json = json!({ "Node": self.node, "Address": "127.0.0.1", "Service": service, "Checks": checks });
            Ok(self.put("register", json).await?.map(|refusal| (nth, refusal)))
        };
        let refused = protocol::all(edit.due().into_iter().map(register).collect()).await?;
        let deregister =
            |spot| self.put("deregister", json!({ "Node": self.node, "ServiceID": self.id(spot) }));
        protocol::all(edit.removed.iter().map(deregister).collect()).await?;
        Ok(refused.into_iter().flatten().collect())
    }
}

impl Catalog {
    fn id(&self, Spot { service, ip, port, .. }: &Spot) -> String {
        format!("{}:{service}:{ip}:{port}", self.node)
    }

    async fn put(&self, action: &str, json: Json) -> Result<Option<Refusal>> {
        let (path, json) = (&["v1", "catalog", action], Some(json));
        let reply = self
            .http
            .send(Request { method: Method::PUT, path, json, ..Request::default() })
            .await?;
        let remark = reply.remark();
        match reply.status.as_u16() {
            // With ACLs, that is its answer to removing what has gone.
            404 | 500 if action == "deregister" && remark.contains("Unknown service") => Ok(None),
            403 if action == "register" => Ok(Some(format!(
                "{remark}; the `token` must be allowed to write the service, and the node {}",
                self.node
            ))),
            _ => self.http.refusal(reply),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Registration {
    node: Node,
    service: Offer,
    checks: Option<Vec<Check>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    address: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Offer {
    #[serde(rename = "ID")]
    id: String,
    service: String,
    address: String,
    port: u16,
    tags: Option<Vec<String>>,
    meta: Option<Metadata>,
    weights: Option<Weights>,
    #[serde(skip_serializing)]
    modify_index: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Weights {
    passing: u16,
    warning: u16,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Check {
    #[serde(rename = "CheckID")]
    id: String,
    name: String,
    status: String,
    #[serde(rename = "ServiceID")]
    service: String,
}

impl Registration {
    /// Metadata goes in tags, as NacosSync has it, and also in `Meta` as far as that allows.
    fn of(instance: &Instance, id: &str) -> Self {
        let Instance { service, ip, port, weight, metadata, .. } = instance;
        let tag = |(key, value): (&String, &String)| {
            if value.is_empty() { key.clone() } else { format!("{key}={value}") }
        };
        let fits = |(key, value): &(String, String)| {
            let is_plain = key.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
            is_plain
                && key.len() <= 128
                && !key.starts_with("consul-")
                && (1..=512).contains(&value.len())
        };
        let passing = (weight.round() as u16).max(1);
        let status = if instance.is_offered() && *weight > 0.0 { "passing" } else { "critical" };
        let offer = Offer {
            id: id.to_owned(),
            service: service.name.clone(),
            address: ip.trim_matches(['[', ']']).to_owned(),
            port: *port,
            tags: Some(metadata.iter().map(tag).collect()),
            meta: Some(metadata.clone().into_iter().filter(fits).take(MAX_META_PAIRS).collect()),
            weights: Some(Weights { passing, warning: 1 }),
            modify_index: 0,
        };
        let name = "As in the registry that it is copied from".to_owned();
        let check =
            Check { id: id.to_owned(), name, status: status.to_owned(), service: id.to_owned() };
        Self { node: Node::default(), service: offer, checks: Some(vec![check]) }
    }

    fn entry(self) -> Entry {
        let Offer { id, service, address, port, tags, meta, weights, modify_index } = self.service;
        let pair = |tag: &String| {
            let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
            (key.to_owned(), value.to_owned())
        };
        let metadata = tags.iter().flatten().map(pair).chain(meta.unwrap_or_default()).collect();
        let ip = if address.is_empty() { self.node.address } else { address };
        let (maintenance, checks): (Vec<_>, Vec<_>) =
            self.checks.iter().flatten().partition(|it| {
                it.id == "_node_maintenance" || it.id.starts_with("_service_maintenance:")
            });
        let warns = checks.iter().any(|it| it.status == "warning");
        let instance = Instance {
            weight: weights.map_or(1, |it| if warns { it.warning } else { it.passing }).into(),
            healthy: checks.iter().all(|it| it.status != "critical"),
            enabled: maintenance.is_empty(),
            ephemeral: false,
            ..Instance::new(Service::named(service), ip, port, metadata)
        };
        Entry { instance, id, time: modify_index }
    }
}

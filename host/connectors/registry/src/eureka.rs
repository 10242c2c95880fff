//! Eureka. It has no push, and its reads come from a cache. Copies live by their leases.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value as Json, json, value::RawValue};
use tokio_util::task::AbortOnDropHandle;
use weir_manifest::Registry;
use weir_model::Result;

use crate::{
    http::{Http, Request},
    instance::{self, Instance, Service, Spot},
    marks,
    protocol::{
        self, AT_ONCE, Connection, Edit, Entry, Listing, Notice, Notices, Protocol, Refusal, Role,
        lock,
    },
};

const RENEWAL: Duration = Duration::from_secs(30);
const LEASE: Duration = Duration::from_secs(90);
/// Says, as in Spring Cloud, that the port speaks TLS.
const SECURE: &str = "secure";

pub(crate) struct Eureka(pub Registry);

#[async_trait]
impl Protocol for Eureka {
    fn folder(&self, service: &Service) -> Service {
        Service::named(service.name.to_uppercase())
    }

    fn fit(&self, instance: Instance) -> Result<Option<Instance>, Refusal> {
        protocol::require_step(&instance.service.name)?;
        protocol::require_step(&instance.ip)?;
        decode(encode(&instance, "")).map(|entry| Some(entry.instance))
    }

    async fn connect(&self, role: Role, notices: Notices) -> Result<Arc<dyn Connection>> {
        let (http, leases) = (Http::new(&self.0)?, Leases::default());
        if role != Role::Watcher {
            http.accept(http.get(&["apps"]).await?)?;
        }
        let (prefix, renewals) = match role {
            Role::Holder(pipeline) => {
                let renewing = renew(Http::new(&self.0)?, leases.clone(), notices);
                (marks::id_prefix(&pipeline), Some(AbortOnDropHandle::new(tokio::spawn(renewing))))
            }
            _ => Default::default(),
        };
        Ok(Arc::new(Applications { http, prefix, leases, _renewals: renewals }))
    }
}

/// The ids of each application's copies.
type Leases = Arc<Mutex<HashMap<Service, Vec<String>>>>;

/// It has connections of its own, so that it never waits behind other work.
async fn renew(http: Http, leases: Leases, notices: Notices) {
    let mut ticks = tokio::time::interval(RENEWAL.min(http.registry.every));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let mut all = Vec::new();
        for (folder, ids) in &*lock(&leases) {
            all.extend(ids.iter().map(|id| (folder.clone(), id.clone())));
        }
        let renew = async |(folder, id): (Service, String)| {
            let path = &["apps", &folder.name, &id];
            let reply =
                http.send(Request { method: Method::PUT, path, ..Request::default() }).await;
            if reply.is_ok_and(|it| it.status == StatusCode::NOT_FOUND) {
                // Its cache may go on showing the copy, which the next write must not believe.
                lock(&leases).entry(folder.clone()).and_modify(|ids| ids.retain(|it| *it != id));
                notices.send(Notice::Changed(folder));
            }
        };
        stream::iter(all).for_each_concurrent(AT_ONCE, renew).await;
    }
}

struct Applications {
    http: Http,
    /// Of this pipeline's ids.
    prefix: String,
    leases: Leases,
    _renewals: Option<AbortOnDropHandle<()>>,
}

#[derive(Deserialize)]
struct All {
    applications: Each,
}

#[derive(Deserialize)]
struct Each {
    application: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Application {
    name: String,
    instance: Option<Box<RawValue>>,
}

impl Applications {
    fn id(&self, Spot { ip, port, .. }: &Spot) -> String {
        format!("{}:{ip}:{port}", self.prefix)
    }

    fn listings(&self, Each { application }: Each) -> Result<Vec<(Service, Option<Listing>)>> {
        let folder = |raw: &RawValue| {
            let Application { name, instance } = self.http.parse(raw.get().as_bytes())?;
            let entry =
                |raw: &RawValue| decode(serde_json::from_str(raw.get()).unwrap_or_default());
            Ok((Service::named(name), Some(items(&instance).into_iter().map(entry).collect())))
        };
        items(&application).into_iter().map(folder).collect()
    }
}

/// An old server writes a list of one as that one.
fn items(list: &Option<Box<RawValue>>) -> Vec<&RawValue> {
    let items =
        list.as_deref().map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| vec![raw]));
    items.unwrap_or_default()
}

#[async_trait]
impl Connection for Applications {
    async fn folders(&self) -> Result<Vec<(Service, Option<Listing>)>> {
        let reply = self.http.get(&["apps"]).await?;
        self.listings(self.http.json::<All>(reply)?.applications)
    }

    async fn read(&self, folder: &Service) -> Result<Listing> {
        let reply = self.http.get(&["apps", &folder.name]).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(Listing::default());
        }
        Ok(self.listings(self.http.json(reply)?)?.pop().and_then(|it| it.1).unwrap_or_default())
    }

    fn has_written(&self, folder: &Service) -> bool {
        lock(&self.leases).contains_key(folder)
    }

    async fn write(&self, folder: &Service, edit: &Edit) -> Result<Vec<(usize, Refusal)>> {
        let ids = Vec::from_iter(edit.copies.iter().map(|it| self.id(&it.0.spot())));
        let leased = lock(&self.leases).get(folder).cloned().unwrap_or_default();
        let leased = HashSet::<_>::from_iter(leased);
        let register = async |nth: usize| {
            let json = Some(json!({ "instance": encode(&edit.copies[nth].0, &ids[nth]) }));
            let path = &["apps", &folder.name];
            let reply =
                self.http.send(Request { method: Method::POST, path, json, ..Request::default() });
            Ok(self.http.refusal(reply.await?)?.map(|refusal| (nth, refusal)))
        };
        let is_due = |&nth: &usize| {
            edit.copies[nth].1 != protocol::State::Right || !leased.contains(&ids[nth])
        };
        let refused = protocol::all((0..ids.len()).filter(is_due).map(register).collect()).await?;
        let refused = Vec::from_iter(refused.into_iter().flatten());
        let held =
            ids.into_iter().enumerate().filter(|(nth, _)| refused.iter().all(|it| it.0 != *nth));
        match Vec::from_iter(held.map(|it| it.1)) {
            held if held.is_empty() => lock(&self.leases).remove(folder),
            held => lock(&self.leases).insert(folder.clone(), held),
        };
        let cancel = async |spot| {
            let path = &["apps", &folder.name, &self.id(spot)];
            let request = Request { method: Method::DELETE, path, ..Request::default() };
            match self.http.send(request).await? {
                reply if reply.status == StatusCode::NOT_FOUND => Ok(()),
                reply => self.http.accept(reply).map(drop),
            }
        };
        protocol::all(edit.removed.iter().map(cancel).collect()).await.map(|_| refused)
    }
}

/// A registration cannot move an instance into or out of `OUT_OF_SERVICE`, so one that is disabled is `DOWN`.
fn encode(instance: &Instance, id: &str) -> Json {
    let Instance { service: Service { name, .. }, ip, port, .. } = instance;
    let (metadata, ip) = (instance.metadata_with_weight(), ip.trim_matches(['[', ']']));
    let is_secure = metadata.get(SECURE).is_some_and(|it| it == "true");
    let is_up = instance.is_offered() && instance.weight > 0.0;
    json!({
        "instanceId": id,
        "app": name.to_uppercase(),
        "vipAddress": name,
        "secureVipAddress": name,
        "hostName": ip,
        "ipAddr": ip,
        "status": if is_up { "UP" } else { "DOWN" },
        "port": { "$": port, "@enabled": (!is_secure).to_string() },
        "securePort": { "$": port, "@enabled": is_secure.to_string() },
        "dataCenterInfo": { "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", "name": "MyOwn" },
        "leaseInfo": { "renewalIntervalInSecs": RENEWAL.as_secs(), "durationInSecs": LEASE.as_secs() },
        "metadata": metadata,
        "lastDirtyTimestamp": chrono::Utc::now().timestamp_millis().to_string(),
    })
}

fn decode(mut json: Json) -> Result<Entry, String> {
    let metadata = json.get_mut("metadata").map(Json::take).unwrap_or_default();
    let text = |json: &Json| json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    let [id, app, vip, ip, status] = ["instanceId", "app", "vipAddress", "ipAddr", "status"]
        .map(|key| json[key].as_str().unwrap_or_default().to_owned());
    let is_on = |key: &str| text(&json[key]["@enabled"]) == "true";
    let is_secure = is_on("securePort") && !is_on("port");
    let port = text(&json[if is_secure { "securePort" } else { "port" }]["$"]).parse().ok();
    let (Some(port), Some(mut metadata), false) =
        (port, instance::metadata(metadata), ip.is_empty())
    else {
        return Err(format!(
            "the instance {id:?} has no address, or metadata that is not an object"
        ));
    };
    metadata.remove("@class");
    if is_secure {
        metadata.insert(SECURE.to_owned(), "true".to_owned());
    }
    // Eureka puts names in capitals, and its clients give the name as they spell it here.
    let name = if vip.to_uppercase() == app { vip } else { app.to_lowercase() };
    let enabled = status != "OUT_OF_SERVICE";
    let healthy = status == "UP" || !enabled;
    let instance =
        Instance { healthy, enabled, ..Instance::new(Service::named(name), ip, port, metadata) };
    let time = text(&json["lastDirtyTimestamp"]).parse().unwrap_or(0);
    Ok(Entry { instance: instance.weighed_by_metadata(), id, time })
}

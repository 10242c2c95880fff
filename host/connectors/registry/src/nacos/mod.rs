//! Nacos 2.1 and later, over `grpc`. Only its `web` API can log in, list documents and see through
//! a protection threshold.
//!
//! Copies are ephemeral, and so last as long as the connection, which has one of `slots` in each service.

mod documents;
mod grpc;
mod host;
mod link;
mod rnacos;
mod slots;
mod web;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use link::Link;
use serde_json::{Value as Json, json};
use slots::Slots;
use tokio_util::task::AbortOnDropHandle;
use weir_manifest::Registry;
use weir_model::Result;

use crate::{
    dubbo::{self, Documents},
    instance::{Instance, Service},
    protocol::{self, Connection, Edit, Listing, Notice, Notices, Protocol, Refusal, Role, lock},
};

/// The list of services cannot be watched.
const LIST_POLL: Duration = Duration::from_secs(2);
/// Pages are cut from an unordered set, so one must hold all.
const PAGE: usize = 1_000_000;
const MAX_WEIGHT: f64 = 10_000.0;
const MIN_WEIGHT: f64 = 0.01;

pub(crate) struct Nacos(pub Registry);

#[async_trait]
impl Protocol for Nacos {
    fn folder(&self, service: &Service) -> Service {
        service.clone()
    }

    /// Nacos hides an instance that is disabled, and calls all healthy when none is.
    fn fit(&self, instance: Instance) -> Result<Option<Instance>, Refusal> {
        if instance.service.name.contains("@@") {
            return Err("Nacos would take the `@@` in its name for the end of a group".to_owned());
        }
        let weight =
            if instance.weight > 0.0 { instance.weight.clamp(MIN_WEIGHT, MAX_WEIGHT) } else { 0.0 };
        Ok(instance.is_offered().then_some(Instance { weight, ephemeral: true, ..instance }))
    }

    async fn connect(&self, role: Role, notices: Notices) -> Result<Arc<dyn Connection>> {
        let link = Arc::new(Link::open(&self.0, notices.clone()).await?);
        let slots = Slots::default();
        let task = match role {
            Role::Watcher => Some(tokio::spawn(async move {
                loop {
                    tokio::time::sleep(LIST_POLL).await;
                    notices.send(Notice::Listed);
                }
            })),
            Role::Holder(_) if link.is_rnacos => {
                Some(tokio::spawn(rnacos::stand_by(link.clone(), notices)))
            }
            _ => None,
        };
        let subscribed = (role == Role::Watcher).then(Mutex::default);
        Ok(Arc::new(Naming { link, slots, subscribed, _task: task.map(AbortOnDropHandle::new) }))
    }
}

struct Naming {
    link: Arc<Link>,
    slots: Slots,
    /// `None` if it does not watch.
    subscribed: Option<Mutex<HashSet<Service>>>,
    _task: Option<AbortOnDropHandle<()>>,
}

impl Naming {
    async fn services(&self) -> Result<Vec<Service>> {
        let (Registry { namespace, groups, .. }, mut services) = (self.link.registry(), Vec::new());
        for group in groups {
            let named = |name: &str| Service {
                namespace: namespace.clone(),
                group: group.clone(),
                name: name.to_owned(),
            };
            let page = json!({ "pageNo": 1, "pageSize": PAGE });
            let reply = self.link.naming("ServiceListRequest", &named(""), page).await?;
            let names =
                reply["serviceNames"].as_array().into_iter().flatten().filter_map(Json::as_str);
            services.extend(names.map(named));
        }
        Ok(services)
    }

    async fn subscribe(&self, folder: &Service, subscribe: bool) -> Result<Json> {
        let fields = json!({ "subscribe": subscribe, "clusters": "" });
        self.link.naming("SubscribeServiceRequest", folder, fields).await
    }
}

#[async_trait]
impl Connection for Naming {
    async fn folders(&self) -> Result<Vec<(Service, Option<Listing>)>> {
        let services = self.services().await?.into_iter();
        Ok(services.filter(|it| !dubbo::is_consumer(&it.name)).map(|it| (it, None)).collect())
    }

    async fn read(&self, folder: &Service) -> Result<Listing> {
        if self.subscribed.as_ref().is_some_and(|all| lock(all).insert(folder.clone())) {
            self.subscribe(folder, true).await?;
        }
        let mut listing = self.link.query(folder).await?;
        if listing.hides_health && self.subscribed.is_some() {
            self.link.web.reveal_health(folder, &mut listing).await?;
        }
        Ok(listing)
    }

    async fn forget(&self, folder: &Service) {
        if self.subscribed.as_ref().is_some_and(|all| lock(all).remove(folder)) {
            drop(self.subscribe(folder, false).await);
        }
    }

    async fn write(&self, folder: &Service, edit: &Edit) -> Result<Vec<(usize, Refusal)>> {
        let refused = self.slots.write(&self.link, folder, edit).await?;
        if self.link.is_rnacos {
            rnacos::finish(&self.link, folder, edit).await?;
        }
        Ok(refused)
    }

    fn has_written(&self, folder: &Service) -> bool {
        self.slots.has(folder)
    }

    fn keeps_twins(&self, _: &Service) -> bool {
        !self.link.is_rnacos
    }

    fn documents(&self) -> Option<&dyn Documents> {
        Some(&*self.link)
    }

    async fn consumers(&self) -> Result<Vec<(Service, String)>> {
        let services = self.services().await?.into_iter().filter(|it| dubbo::is_consumer(&it.name));
        let read = async |service: Service| {
            let hosts = self.link.query(&service).await?.entries.into_iter();
            let name = dubbo::prefix(&dubbo::interface(&service.name).unwrap_or_default());
            Ok(Vec::from_iter(hosts.map(|it| (Service::named(&*name), it.instance.ip))))
        };
        Ok(protocol::all(services.map(read).collect()).await?.concat())
    }
}

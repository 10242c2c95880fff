//! Service registries, and what a provider or a consumer does with each.

mod consul;
mod double;
mod eureka;
mod nacos;
mod zookeeper;

use std::collections::BTreeMap;

pub use consul::Consul;
pub use double::{Double, Faults};
pub use eureka::{EUREKA, Eureka};
pub use nacos::{Nacos, rnacos};
use serde_json::Value;
use zookeeper::escape;
pub use zookeeper::{ZOOKEEPER, ZooKeeper, zookeeper};

use crate::{eventually, http};

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub service: String,
    pub ip: String,
    pub port: u16,
    pub weight: f64,
    pub is_healthy: bool,
    pub is_enabled: bool,
    pub metadata: BTreeMap<String, String>,
}

impl Provider {
    pub fn new(service: &str, port: u16) -> Self {
        let (service, ip) = (service.to_owned(), "192.0.2.1".to_owned());
        Self {
            service,
            ip,
            port,
            weight: 1.0,
            is_healthy: true,
            is_enabled: true,
            metadata: BTreeMap::new(),
        }
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.metadata.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn is_copy(&self) -> bool {
        self.metadata.contains_key("sourceClusterId")
    }

    /// For a registry that keeps a weight in the metadata.
    fn weighed_metadata(&self) -> BTreeMap<String, String> {
        let weight = (self.weight != 1.0).then(|| ("weight".to_owned(), self.weight.to_string()));
        self.metadata.clone().into_iter().chain(weight).collect()
    }

    fn found(service: &str, ip: &Value, port: &Value, metadata: &Value) -> Self {
        let metadata: BTreeMap<String, String> =
            serde_json::from_value(metadata.clone()).unwrap_or_default();
        let weight = metadata.get("weight").map_or(1.0, |it| it.parse().unwrap());
        Self {
            ip: ip.as_str().unwrap().to_owned(),
            weight,
            metadata,
            ..Self::new(service, port.as_u64().unwrap() as u16)
        }
    }
}

pub trait Registry: Sync {
    /// `type` and `url`, for a manifest.
    fn keys(&self) -> String;

    /// Registers a native instance, or changes it.
    fn put(&self, provider: &Provider);

    fn remove(&self, provider: &Provider);

    /// Those that a consumer would call.
    fn offered(&self, service: &str) -> Vec<Provider>;

    /// Sorted.
    fn ports(&self, service: &str) -> Vec<u16> {
        let mut ports = Vec::from_iter(self.offered(service).iter().map(|it| it.port));
        ports.sort_unstable();
        ports
    }

    #[track_caller]
    fn wait_for_ports(&self, service: &str, wanted: &[u16]) {
        eventually(|| {
            Some(self.ports(service))
                .filter(|it| it != wanted)
                .map_or(Ok(()), |it| Err((self.keys(), it)))
        });
    }

    /// Returns the one at this port once it passes the test.
    #[track_caller]
    fn wait_for(&self, service: &str, port: u16, test: &dyn Fn(&Provider) -> bool) -> Provider {
        eventually(|| {
            let offered = self.offered(service);
            offered
                .iter()
                .find(|it| it.port == port && test(it))
                .cloned()
                .ok_or((self.keys(), offered))
        })
    }
}

fn get(place: &str) -> Value {
    http("GET", place, None).map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn answers(kind: &str, port: u16) -> Result<(), String> {
    let (path, wanted) = match kind {
        "zookeeper" => return zookeeper::answers(port),
        "consul" => ("v1/catalog/service/consul?token=hunter2", "consul"),
        "eureka" => ("eureka/apps", "applications"),
        _ => ("health", "success"),
    };
    let reply = http("GET", &format!("127.0.0.1:{port}/{path}"), None)?;
    if reply.contains(wanted) { Ok(()) } else { Err(reply) }
}

//! A real Eureka, without the cache that would make every test wait 30 s.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Provider, Registry, get, items};
use crate::{
    Server, compiled, http, java,
    server::{free_port, scratch},
};

/// Its tests need names of their own, for their services and their pipelines.
pub static EUREKA: LazyLock<Eureka> = LazyLock::new(Eureka::default);

pub struct Eureka(pub Server);

impl Default for Eureka {
    fn default() -> Self {
        let (port, command) = (free_port(), compiled("eureka", &[], "Eureka"));
        let settings = [
            &format!("--server.port={port}"),
            "--server.address=127.0.0.1",
            "--spring.cloud.compatibility-verifier.enabled=false",
            "--eureka.instance.hostname=localhost",
            "--eureka.client.register-with-eureka=false",
            "--eureka.client.fetch-registry=false",
            &format!("--eureka.client.service-url.defaultZone=http://localhost:{port}/eureka/"),
            "--eureka.server.use-read-only-response-cache=false",
            // A write during a read leaves that cache stale until then.
            "--eureka.server.response-cache-auto-expiration-in-seconds=1",
        ];
        Self(java::serve("eureka", scratch(), port, &command, &settings))
    }
}

impl Eureka {
    fn place(&self, service: &str) -> String {
        format!("127.0.0.1:{}/eureka/apps/{}", self.0.port, service.to_uppercase())
    }

    pub fn instances(&self, service: &str) -> Vec<Value> {
        items(&get(&self.place(service))["application"]["instance"]).cloned().collect()
    }

    pub fn cancel(&self, service: &str, id: &str) {
        http("DELETE", &format!("{}/{id}", self.place(service)), None).unwrap();
    }
}

impl Registry for Eureka {
    fn keys(&self) -> String {
        format!("type: eureka, url: 'http://127.0.0.1:{}/eureka'", self.0.port)
    }

    fn put(&self, provider: &Provider) {
        let Provider { service, ip, port, .. } = provider;
        let instance = json!({
            "instanceId": format!("native-{port}"),
            "app": service.to_uppercase(),
            "vipAddress": service,
            "hostName": ip,
            "ipAddr": ip,
            "port": { "$": port, "@enabled": "true" },
            "status": if provider.is_healthy && provider.is_enabled { "UP" } else { "DOWN" },
            "dataCenterInfo": { "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", "name": "MyOwn" },
            "leaseInfo": { "durationInSecs": 3600 },
            "metadata": provider.weighed_metadata(),
        });
        http("POST", &self.place(service), Some(json!({ "instance": instance }))).unwrap();
    }

    fn remove(&self, provider: &Provider) {
        self.cancel(&provider.service, &format!("native-{}", provider.port));
    }

    fn offered(&self, service: &str) -> Vec<Provider> {
        let up = self
            .instances(service)
            .into_iter()
            .filter(|it| it["status"] == "UP" && it["vipAddress"] == service);
        up.map(|it| Provider::found(service, &it["ipAddr"], &it["port"]["$"], &it["metadata"]))
            .collect()
    }
}

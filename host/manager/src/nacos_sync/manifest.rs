//! The manifest for the tasks of one route.

use std::collections::BTreeSet;

use glob::Pattern;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use weir_cluster::{SyncRegistry, SyncRoute, SyncTask, View};

use super::{PIPELINE_PREFIX, id};

/// NacosSync's name for each kind of registry, and weir's.
pub(super) const KINDS: [(&str, &str); 4] =
    [("NACOS", "nacos"), ("EUREKA", "eureka"), ("CONSUL", "consul"), ("ZK", "zookeeper")];

/// A registry, and what stands for its password in a URL.
pub(super) struct End<'a> {
    pub registry: &'a SyncRegistry,
    pub password: String,
}

impl<'a> End<'a> {
    pub(super) fn stored(registry: &'a SyncRegistry) -> Self {
        Self { registry, password: escape(registry.password.as_deref().unwrap_or_default()) }
    }

    /// `group` is the key and the value that name one in Nacos.
    fn keys(&self, group: Option<(&'static str, Value)>) -> String {
        let SyncRegistry { name, kind, servers, namespace, user, .. } = self.registry;
        let kind = KINDS.iter().find(|it| it.0 == kind).map_or(&**kind, |it| it.1);
        let servers = literal(&servers.join(","));
        // NacosSync logs in only to Nacos.
        let url = match given(user).filter(|_| kind == "nacos") {
            Some(user) => {
                let (scheme, rest) = servers.split_once("://").unwrap_or(("http", &servers));
                format!("{scheme}://{}:{}@{rest}", escape(user), self.password)
            }
            None => servers,
        };
        let mut keys =
            vec![("type", json!(kind)), ("name", json!(literal(name))), ("url", json!(url))];
        if kind == "nacos" {
            keys.extend(given(namespace).map(|it| ("namespace", json!(literal(it)))));
            keys.extend(group);
        }
        keys.into_iter().map(|(key, value)| format!("  {key}: {value}\n")).collect()
    }
}

pub(super) fn pipeline_name(SyncRoute { source, target, group }: &SyncRoute) -> String {
    format!("{PIPELINE_PREFIX}{:.8}", id(&[source, target, given(group).unwrap_or_default()]))
}

/// `None` if no task of the route is in force.
pub(crate) fn manifest_in(view: &View, route: &SyncRoute) -> Option<String> {
    let tasks = Vec::from_iter(view.tasks.values().filter(|it| !it.paused && is_on(it, route)));
    let end = |id| view.registries.get(id).map(End::stored);
    (!tasks.is_empty()).then_some(manifest(
        &end(&route.source)?,
        &end(&route.target)?,
        route,
        &tasks,
    ))
}

/// An empty group is none, though it makes for another task.
pub(super) fn is_on(task: &SyncTask, route: &SyncRoute) -> bool {
    (&task.route.source, &task.route.target, given(&task.route.group))
        == (&route.source, &route.target, given(&route.group))
}

pub(super) fn manifest(
    source: &End<'_>,
    target: &End<'_>,
    route: &SyncRoute,
    tasks: &[&SyncTask],
) -> String {
    let (group, is_dubbo) = (given(&route.group), source.registry.kind == "ZK");
    let service = |task: &&SyncTask| {
        let glob = |text: Option<&str>| text.map_or("*".to_owned(), Pattern::escape);
        let name = Some(&*task.service).filter(|it| !["*", "ALL"].contains(it));
        let pattern = match (given(&task.version), group) {
            // From ZooKeeper, these two choose among an interface's providers.
            (version, group) if is_dubbo && version.or(group).is_some() => {
                format!("providers:{}:{}:{}", glob(name), glob(version), glob(group))
            }
            _ => glob(name),
        };
        format!("    - {}\n", json!(literal(&pattern)))
    };
    let services = String::from_iter(BTreeSet::from_iter(tasks.iter().map(service)));
    let source = source.keys(group.map(|it| ("groups", json!([literal(it)]))));
    let loader = target.keys(group.map(|it| ("group", json!(literal(it)))));
    format!("source:\n{source}  services:\n{services}loader:\n{loader}")
}

pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|it| !it.is_empty())
}

/// So that it is not taken for a variable.
fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

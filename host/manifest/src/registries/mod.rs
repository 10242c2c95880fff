//! The keys of the sources and loaders that are service registries.

mod servers;
mod services;

use std::{fmt, time::Duration};

use glob::Pattern;
use servers::servers;
pub use services::Services;
use url::Url;
use weir_model::{Error, Place, Result};

use crate::{
    Secret, SourcePlan,
    endpoints::require,
    pattern::glob,
    raw::{self, Spanned, Text},
    resolve::{Resolver, count, duration},
};

pub const DEFAULT_NAMESPACE: &str = "public";
pub const DEFAULT_GROUP: &str = "DEFAULT_GROUP";
const DUBBO_ROOT: &str = "dubbo";
const RECONCILIATION: Duration = Duration::from_secs(15);
/// Eureka has no push.
const EUREKA_POLL: Duration = Duration::from_secs(5);
const DEFAULT_RATE: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistryKind {
    Nacos,
    ZooKeeper,
    Eureka,
    Consul,
}

impl fmt::Display for RegistryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A user, and a password.
type Login = (String, Secret);

/// One registry, or one namespace of Nacos.
#[derive(Clone, Debug, PartialEq)]
pub struct Registry {
    pub kind: RegistryKind,
    /// Each is `http` or `https`, with a port, and with no login. They share a path and a query.
    pub servers: Vec<Url>,
    pub login: Option<Login>,
    pub token: Option<Secret>,
    /// What markers call it.
    pub name: String,
    pub namespace: String,
    /// In Nacos, those that are listed. In ZooKeeper, Dubbo's root.
    pub groups: Vec<String>,
    pub every: Duration,
}

impl Registry {
    /// Its servers, as `host:port,host:port`.
    pub fn hosts(&self) -> String {
        let host = |url: &Url| {
            let port = url.port_or_known_default().unwrap_or_default();
            format!("{}:{port}", url.host_str().unwrap_or_default())
        };
        let mut hosts = Vec::from_iter(self.servers.iter().map(host));
        hosts.sort();
        hosts.join(",")
    }

    /// Its hosts, and whatever else tells it from another registry on them. Markers hold a hash
    /// of this, so its form must not change.
    pub fn address(&self) -> String {
        let (hosts, first) = (self.hosts(), &self.servers[0]);
        match self.kind {
            RegistryKind::Nacos => format!("{hosts}/{}", self.namespace),
            RegistryKind::ZooKeeper => {
                format!("{hosts}{}/{}", first.path().trim_end_matches('/'), self.groups[0])
            }
            _ => first.query().map_or(hosts.clone(), |query| format!("{hosts}?{query}")),
        }
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.kind, self.hosts())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegistrySourcePlan {
    pub registry: Registry,
    pub services: Services,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegistryLoaderPlan {
    pub registry: Registry,
    /// Where every copy goes, if not where its row says.
    pub namespace: Option<String>,
    pub group: Option<String>,
    pub instances_per_second: u64,
    pub guard: Guard,
}

/// Removals wait if the copies would fall by `least` or more, and by over `share`, within `wait`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guard {
    pub share: f64,
    pub least: usize,
    pub wait: Duration,
}

impl Guard {
    pub fn stops(&self, before: usize, after: usize) -> bool {
        let fall = before.saturating_sub(after);
        fall >= self.least && fall as f64 > before as f64 * self.share
    }
}

impl Default for Guard {
    fn default() -> Self {
        Self { share: 0.3, least: 10, wait: Duration::from_secs(120) }
    }
}

/// The keys that a source and a loader share.
struct Shared<'a> {
    kind: RegistryKind,
    url: &'a Text,
    name: &'a Option<Text>,
    token: &'a Option<Text>,
    every: Duration,
    namespace: String,
    groups: Vec<String>,
}

impl Resolver<'_> {
    pub(crate) fn registry_source(
        &self,
        kind: RegistryKind,
        source: &raw::Source,
        place: &Place,
    ) -> Result<RegistrySourcePlan> {
        let raw::Source { url, name, token, every, namespace, group, groups, services, .. } =
            source;
        let groups = group.iter().chain(groups.iter().flat_map(|it| &it.value));
        let usual = if kind == RegistryKind::Eureka { EUREKA_POLL } else { RECONCILIATION };
        let registry = self.registry(Shared {
            kind,
            url: require("url", url.as_ref(), place)?,
            name,
            token,
            every: self.read_optional(every, duration)?.unwrap_or(usual),
            namespace: self.read_optional(namespace, word)?.unwrap_or_default(),
            groups: groups.map(|it| self.read(it, word)).collect::<Result<_>>()?,
        })?;
        Ok(RegistrySourcePlan {
            registry,
            services: Services::new(self.globs("services", services)?),
        })
    }

    pub(crate) fn registry_loader(
        &self,
        kind: RegistryKind,
        loader: &raw::Loader,
        source: &SourcePlan,
        place: &Place,
    ) -> Result<RegistryLoaderPlan> {
        let raw::Loader { url, name, token, every, namespace, group, guard, .. } = loader;
        let source = if let SourcePlan::Registry(it) = source { Some(&it.registry) } else { None };
        let nacos = source.filter(|it| it.kind == RegistryKind::Nacos && kind == it.kind);
        let (namespace, group) =
            (self.read_optional(namespace, word)?, self.read_optional(group, word)?);
        let registry = self.registry(Shared {
            kind,
            url: require("url", url.as_ref(), place)?,
            name,
            token,
            every: self.read_optional(every, duration)?.unwrap_or(RECONCILIATION),
            namespace: namespace
                .clone()
                .or(nacos.map(|it| it.namespace.clone()))
                .unwrap_or_default(),
            groups: match (&group, nacos) {
                (None, Some(source)) => source.groups.clone(),
                _ => Vec::from_iter(group.clone()),
            },
        })?;
        if source.is_some_and(|it| (it.kind, &it.name) == (kind, &registry.name)) {
            return Err(Error::invalid("the source and the loader are the same registry")
                .help("to copy between two groups of one, give the source and the loader each a `name`")
                .at(place));
        }
        Ok(RegistryLoaderPlan {
            registry,
            namespace,
            group,
            instances_per_second: self
                .read_optional(&loader.instances_per_second, count)?
                .unwrap_or(DEFAULT_RATE),
            guard: guard.as_ref().map_or(Ok(Guard::default()), |it| self.guard(&it.value))?,
        })
    }

    fn registry(&self, shared: Shared<'_>) -> Result<Registry> {
        let Shared { kind, url, name, token, every, mut namespace, mut groups } = shared;
        let (servers, login) = self
            .variables
            .expand_servers(&url.value)
            .and_then(|text| servers(kind, &text))
            .map_err(|error| error.at(&self.place(url)))?;
        if namespace.is_empty() {
            DEFAULT_NAMESPACE.clone_into(&mut namespace);
        }
        if groups.is_empty() {
            groups.push(
                if kind == RegistryKind::ZooKeeper { DUBBO_ROOT } else { DEFAULT_GROUP }.into(),
            );
        }
        let token = self.read_optional(token, |text| Ok(Secret::new(text.trim())))?;
        let registry =
            Registry { kind, servers, login, token, name: String::new(), namespace, groups, every };
        let name = self.read_optional(name, |text| Ok(text.to_owned()))?;
        Ok(Registry { name: name.unwrap_or_else(|| registry.address()), ..registry })
    }

    fn guard(&self, guard: &raw::Guard) -> Result<Guard> {
        let share = |text: &str| {
            let percent = text.strip_suffix('%').and_then(|it| it.trim().parse::<f64>().ok());
            percent.filter(|it| (0.0..=100.0).contains(it)).map(|it| it / 100.0).ok_or_else(|| {
                Error::invalid(format!("`{text}` is not a share"))
                    .help("write it like `30%`; `100%` turns the guard off")
            })
        };
        let usual = Guard::default();
        Ok(Guard {
            share: self.read_optional(&guard.share, share)?.unwrap_or(usual.share),
            least: self.read_optional(&guard.least, count)?.map_or(usual.least, |it| it as usize),
            wait: self.read_optional(&guard.wait, duration)?.unwrap_or(usual.wait),
        })
    }

    /// All, if the key is left out.
    pub(crate) fn globs(
        &self,
        key: &str,
        given: &Option<Spanned<Vec<Text>>>,
    ) -> Result<Vec<Pattern>> {
        match given {
            None => glob("*").map(|all| vec![all]),
            Some(given) if given.value.is_empty() => {
                Err(Error::invalid(format!("`{key}` is empty"))
                    .help("list some, or remove the key to have all")
                    .at(&self.place(given)))
            }
            Some(given) => given.value.iter().map(|text| self.read(text, glob)).collect(),
        }
    }
}

fn word(text: &str) -> Result<String> {
    let name = text.trim().trim_start_matches('/');
    match name.is_empty() || name.contains(['*', '?', '/', ',', ' ']) {
        true => Err(Error::invalid(format!("`{text}` is not one namespace or group"))
            .help("name it exactly, with no wildcard")),
        false => Ok(name.to_owned()),
    }
}

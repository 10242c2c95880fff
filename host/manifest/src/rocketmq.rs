//! The keys of RocketMQ's sources and loader.

use std::{
    fmt,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use weir_model::{Error, Place, Result};

use crate::{
    Placed, Secret,
    endpoints::{is_host_and_port, require},
    raw::{self, Addresses, Spanned},
    resolve::{Resolver, count, duration, size},
};

const POLL: Duration = Duration::from_secs(5);
/// A broker registers every 30 s, and a name server looks for silent ones every 5 s.
const HEARTBEAT: Duration = Duration::from_secs(45);
const MAX_CONNECTIONS: u64 = 16_384;
const MAX_FRAME: usize = 16 << 20;

/// One or more of `host:port`.
#[derive(Clone, Debug, PartialEq)]
pub struct NameServers(pub Vec<String>);

impl FromStr for NameServers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let addresses = text.split([';', ',']).map(str::trim).filter(|it| !it.is_empty());
        let addresses = Vec::from_iter(addresses.map(str::to_owned));
        match !addresses.is_empty() && addresses.iter().all(|it| is_host_and_port(it)) {
            true => Ok(Self(addresses)),
            false => Err(Error::invalid("a name server is written as `host:port`")
                .help("the usual port is 9876")),
        }
    }
}

impl fmt::Display for NameServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(";"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RocketMqSourcePlan {
    pub servers: NameServers,
    pub topics: Vec<glob::Pattern>,
    pub every: Duration,
    pub views_may_differ: Duration,
}

#[derive(Clone, Debug)]
pub struct NameServerPlan {
    pub listen: SocketAddr,
    /// Of the KV. `None` for one in the state folder.
    pub path: Option<PathBuf>,
    pub properties: Vec<(String, Placed<String>)>,
    pub max_connections: usize,
    pub max_frame: usize,
}

impl PartialEq for NameServerPlan {
    fn eq(&self, other: &Self) -> bool {
        let said = |plan: &Self| {
            let properties =
                plan.properties.iter().map(|(key, it)| (key.clone(), it.value.clone()));
            let limits = (plan.max_connections, plan.max_frame);
            (plan.listen, plan.path.clone(), Vec::from_iter(properties), limits)
        };
        said(self) == said(other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RocketMqLoaderPlan {
    pub servers: NameServers,
    /// With neither of these, a row goes to the broker that it names.
    pub cluster: Option<String>,
    pub broker: Option<String>,
    pub credentials: Option<Credentials>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Credentials {
    pub access_key: String,
    pub secret_key: Secret,
}

impl Resolver<'_> {
    pub(crate) fn rocketmq_source(
        &self,
        source: &raw::Source,
        alert_after: &raw::AlertAfter,
        place: &Place,
    ) -> Result<RocketMqSourcePlan> {
        Ok(RocketMqSourcePlan {
            servers: self.name_servers(&source.namesrv, place)?,
            topics: self.globs("topics", &source.topics)?,
            every: self.read_optional(&source.every, duration)?.unwrap_or(POLL),
            views_may_differ: self
                .read_optional(&alert_after.views_differ, duration)?
                .unwrap_or(HEARTBEAT),
        })
    }

    pub(crate) fn name_server(
        &self,
        source: &raw::Source,
        place: &Place,
    ) -> Result<NameServerPlan> {
        let address = |text: &str| {
            let address = listen_address(text)?;
            self.allowed(|it| it.address(address)).map(|()| address)
        };
        let properties = source.properties.iter().flat_map(|it| &it.value);
        let properties = properties.map(|(key, value)| {
            Ok((key.clone(), self.read_placed(value, |it| Ok(it.to_owned()))?))
        });
        let connections = self.read_optional(&source.max_connections, count)?;
        let frame = self.read_optional(&source.max_frame, |text| size(text, 1 << 10))?;
        Ok(NameServerPlan {
            listen: self.read(require("listen", source.listen.as_ref(), place)?, address)?,
            path: source.path.as_ref().map(|path| self.file(path)).transpose()?,
            properties: properties.collect::<Result<_>>()?,
            max_connections: connections.unwrap_or(MAX_CONNECTIONS).min(u32::MAX.into()) as usize,
            max_frame: frame.unwrap_or(MAX_FRAME),
        })
    }

    pub(crate) fn rocketmq_loader(
        &self,
        loader: &raw::Loader,
        place: &Place,
    ) -> Result<RocketMqLoaderPlan> {
        let raw::Loader { namesrv, cluster, broker, access_key, secret_key, dry_run, .. } = loader;
        let text = |text: &str| Ok(text.to_owned());
        let credentials = || {
            let [access_key, secret_key] = [("access_key", access_key), ("secret_key", secret_key)]
                .map(|(key, value)| self.read(require(key, value.as_ref(), place)?, text));
            Ok::<_, Error>(Credentials {
                access_key: access_key?,
                secret_key: Secret::new(secret_key?),
            })
        };
        Ok(RocketMqLoaderPlan {
            servers: self.name_servers(namesrv, place)?,
            cluster: self.read_optional(cluster, text)?,
            broker: self.read_optional(broker, text)?,
            credentials: (access_key.is_some() || secret_key.is_some())
                .then(credentials)
                .transpose()?,
            dry_run: dry_run.as_ref().is_some_and(|it| it.value),
        })
    }

    fn name_servers(
        &self,
        given: &Option<Spanned<Addresses>>,
        kind: &Place,
    ) -> Result<NameServers> {
        let given = require("namesrv", given.as_ref(), kind)?;
        self.read(&given.joined(), str::parse)
    }
}

pub(crate) fn listen_address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs().ok().and_then(|mut it| it.next()).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not an address to listen on"))
            .help("write it like `127.0.0.1:9876`, or `0.0.0.0:9876` for every interface")
    })
}

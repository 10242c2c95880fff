//! A real ZooKeeper, and a tree of its own in one.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::LazyLock,
};

use serde_json::{Value, json};
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, Stat};

use super::{Provider, Registry};
use crate::{
    QUICK_START, Server, block_on, eventually,
    server::{free_port, scratch},
};

const LASTING: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::anyone_all());

pub static ZOOKEEPER: LazyLock<Server> = LazyLock::new(|| zookeeper(QUICK_START));

pub fn zookeeper(jvm_flag: &str) -> Server {
    let (folder, port) = (scratch(), free_port());
    let settings = format!(
        "clientPortAddress=127.0.0.1\nclientPort={port}\ndataDir=data\nadmin.enableServer=false\n\
        tickTime=500\nmaxSessionTimeout=40000\nmaxClientCnxns=0\nforceSync=no\npreAllocSize=1024\n"
    );
    std::fs::write(folder.join("zoo.cfg"), settings).unwrap();
    let arguments = [
        "KILL",
        "java",
        jvm_flag,
        "-Djdk.net.hosts.file=/etc/hosts",
        "-XX:+UseSerialGC",
        "-cp",
        "/usr/share/java/zookeeper.jar",
        "org.apache.zookeeper.server.ZooKeeperServerMain",
        "./zoo.cfg",
    ];
    Server::new("zookeeper", folder, port, &arguments)
}

pub(super) fn answers(port: u16) -> Result<(), String> {
    status(port)
        .ok()
        .filter(|it| it.contains("Zxid"))
        .map(drop)
        .ok_or_else(|| "it is not serving".to_owned())
}

fn status(port: u16) -> std::io::Result<String> {
    let (mut socket, mut reply) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    socket.set_read_timeout(Some(std::time::Duration::from_secs(1)))?;
    socket.write_all(b"srvr")?;
    socket.read_to_string(&mut reply).map(|_| reply)
}

/// As Java's `URLEncoder` does.
pub(super) fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub struct ZooKeeper {
    pub client: Client,
    port: u16,
}

impl Default for ZooKeeper {
    fn default() -> Self {
        let (whole, root) = (Self::whole(&ZOOKEEPER), format!("/{:x}", fastrand::u64(..)));
        whole.create(&root, "");
        Self { client: whole.client.chroot(root).unwrap(), ..whole }
    }
}

impl ZooKeeper {
    pub fn whole(server: &Server) -> Self {
        let connector =
            Client::connector().with_session_timeout(std::time::Duration::from_secs(40));
        Self {
            client: block_on(connector.connect(&format!("127.0.0.1:{}", server.port))).unwrap(),
            port: server.port,
        }
    }

    pub fn url(&self) -> String {
        format!("127.0.0.1:{}{}", self.port, self.client.path())
    }

    /// Or sets its data.
    pub fn create(&self, path: &str, data: &str) {
        eventually(|| {
            block_on(async {
                match self.client.create(path, data.as_bytes(), &LASTING).await {
                    Err(Error::NodeExists) => {
                        self.client.set_data(path, data.as_bytes(), None).await.map(drop)
                    }
                    Err(Error::NoNode) => {
                        self.client.mkdir(path.rsplit_once('/').unwrap().0, &LASTING).await?;
                        self.client.create(path, data.as_bytes(), &LASTING).await.map(drop)
                    }
                    created => created.map(drop),
                }
            })
        });
    }

    pub fn delete(&self, path: &str) {
        block_on(self.client.delete(path, None)).unwrap();
    }

    pub fn children(&self, path: &str) -> Vec<String> {
        let mut names = block_on(self.client.list_children(path)).unwrap_or_default();
        names.sort();
        names
    }

    pub fn node(&self, path: &str) -> Option<(String, Stat)> {
        block_on(self.client.get_data(path))
            .ok()
            .map(|(data, stat)| (String::from_utf8(data).unwrap(), stat))
    }

    /// Registers a Dubbo provider or consumer of the interface that is its URL's path. Returns its node.
    pub fn announce(&self, url: &str) -> String {
        let interface = url.split(['/', '?']).nth(3).unwrap();
        let category = if url.starts_with("consumer:") { "consumers" } else { "providers" };
        let path = format!("/dubbo/{}/{category}/{}", escape(interface), escape(url));
        self.create(&path, "");
        path
    }

    /// Of an interface's providers, decoded once.
    pub fn urls(&self, interface: &str) -> Vec<String> {
        let decode = |name: &String| {
            url::form_urlencoded::parse(name.as_bytes()).next().unwrap().0.into_owned()
        };
        self.children(&format!("/dubbo/{}/providers", escape(interface)))
            .iter()
            .map(decode)
            .collect()
    }

    /// Changes with every write to the server.
    pub fn last_transaction(&self) -> String {
        status(self.port).unwrap().lines().find(|line| line.starts_with("Zxid")).unwrap().to_owned()
    }
}

fn path(Provider { service, ip, port, .. }: &Provider) -> String {
    format!("/services/{service}/{ip}:{port}")
}

impl Registry for ZooKeeper {
    fn keys(&self) -> String {
        format!("type: zookeeper, url: '{}'", self.url())
    }

    fn put(&self, provider: &Provider) {
        let (payload, enabled) = (
            json!({ "metadata": provider.weighed_metadata() }),
            provider.is_healthy && provider.is_enabled,
        );
        let node = json!({ "name": provider.service, "address": provider.ip, "port": provider.port, "payload": payload, "enabled": enabled });
        self.create(&path(provider), &node.to_string());
    }

    fn remove(&self, provider: &Provider) {
        self.delete(&path(provider));
    }

    fn offered(&self, service: &str) -> Vec<Provider> {
        let nodes = self.children(&format!("/services/{service}")).into_iter();
        let nodes = nodes.filter_map(|name| self.node(&format!("/services/{service}/{name}")));
        let nodes = nodes
            .map(|(data, _)| serde_json::from_str::<Value>(&data).unwrap())
            .filter(|it| it["enabled"] != false);
        nodes
            .map(|it| {
                Provider::found(service, &it["address"], &it["port"], &it["payload"]["metadata"])
            })
            .collect()
    }
}

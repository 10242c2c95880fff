//! RocketMQ's own name server, broker and tools, and a connection on which a test plays a broker.

use std::{net::SocketAddr, process::Command as Process};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_util::codec::Framed;
use weir_rocketmq::wire::Codec;
pub use weir_rocketmq::wire::{Command, ask};

use crate::{
    Ended, Project, QUICK_START, Running, Server, block_on, compiled, java, program,
    server::{free_port, free_ports, scratch},
};

const FLAGS: [&str; 5] = [
    "-Drocketmq.home.dir=.",
    "-Duser.home=.",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
];

fn command(flags: &[&str], main: &str) -> Vec<String> {
    let main = format!("org.apache.rocketmq.{main}");
    java(
        [&FLAGS, flags].concat().into_iter().chain(main.split(' ')).map(String::from).collect(),
        "rocketmq",
    )
}

fn start(flags: &[&str], main: &str, port: u16, settings: &str, files: &[(&str, &str)]) -> Server {
    let (folder, command) = (scratch(), command(flags, &format!("{main} -c settings")));
    std::fs::write(
        folder.join("settings"),
        format!("bindAddress=127.0.0.1\nlistenPort={port}\n{settings}"),
    )
    .unwrap();
    for (name, text) in files {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), text).unwrap();
    }
    java::serve("rocketmq", folder, port, &command, &[])
}

/// RocketMQ's, with these lines of settings.
pub fn java_name_server(flags: &[&str], settings: &str) -> Server {
    start(flags, "namesrv.NamesrvStartup", free_port(), settings, &[])
}

/// weir's, as the pipeline `name`, with more keys for its source. Returns its address too.
pub fn name_server(project: &Project, name: &str, keys: &str) -> (Running, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let manifest = format!(
        "source: {{type: rocketmq-namesrv, listen: '{address}', {keys}}}\nloader: {{type: sqlite, path: {name}.db}}\n"
    );
    project.write(&format!("{name}.yaml"), manifest);
    let running = project.start(&format!("run {name}.yaml"));
    running.wait_for_log("started", 1);
    (running, address)
}

/// Only for an isolated test, as its port for replication is on every interface.
pub fn broker(
    cluster: &str,
    name: &str,
    name_servers: &str,
    more: &str,
    files: &[(&str, &str)],
) -> Server {
    let settings = format!(
        "brokerIP1=127.0.0.1\nbrokerIP2=127.0.0.1\nbrokerClusterName={cluster}\nbrokerName={name}\nnamesrvAddr={name_servers}\n\
        mappedFileSizeCommitLog=16777216\nautoCreateTopicEnable=false\nregisterNameServerPeriod=10000\n{more}"
    );
    start(&[QUICK_START], "broker.BrokerStartup", free_ports(&[-2, 0, 1]), &settings, files)
}

fn run(project: &Project, command: &mut Process) -> Ended {
    Running::new(command.current_dir(project.path(""))).wait()
}

/// It exits with 0 even if it fails.
pub fn mqadmin(project: &Project, name_server: &str, arguments: &str) -> Ended {
    run(
        project,
        &mut program(&command(
            &[QUICK_START],
            &format!("tools.command.MQAdminStartup {arguments} -n {name_server}"),
        )),
    )
}

/// Produces messages to a topic, and consumes them.
pub fn talk(project: &Project, name_server: &str, topic: &str) -> Ended {
    run(project, program(&compiled("rocketmq", &FLAGS, "Talk")).args([name_server, topic]))
}

pub struct Peer(pub Framed<TcpStream, Codec>);

impl Peer {
    pub fn connect(address: &str) -> Self {
        let socket = block_on(TcpStream::connect(address.parse::<SocketAddr>().unwrap())).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(Framed::new(socket, Codec { max_frame: usize::MAX }))
    }

    /// `None` if the server closes the connection.
    pub fn try_call(&mut self, request: &Command) -> Option<Command> {
        block_on(async {
            self.0.send(request).await.ok()?;
            self.0.next().await?.ok()
        })
    }

    pub fn call(&mut self, request: &Command) -> Command {
        self.try_call(request).unwrap()
    }

    pub fn wait_for_close(&mut self) {
        let next = block_on(async { tokio::time::timeout(crate::PATIENCE, self.0.next()).await });
        assert!(!matches!(next.unwrap(), Some(Ok(_))));
    }
}

/// A request in the name of a broker, whose cluster is the first letter of its name, in capitals.
pub fn from_broker(code: i32, name: &str, id: u8) -> Command {
    let command = Command::new(code)
        .with("clusterName", name[..1].to_uppercase())
        .with("brokerName", name)
        .with("brokerId", id);
    command
        .with("brokerAddr", format!("{name}.invalid:{id}"))
        .with("haServerAddr", format!("{name}.invalid:1{id}"))
        .with("compressed", false)
}

/// Each topic has its number of queues.
pub fn topic_table(counter: u32, topics: &[(&str, u32)]) -> Value {
    let topic = |&(name, queues): &(&str, u32)| {
        (
            name.to_owned(),
            json!({ "topicName": name, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6, "topicSysFlag": queues % 4 }),
        )
    };
    json!({ "dataVersion": { "counter": counter, "timestamp": 1, "stateVersion": 0 }, "topicConfigTable": Value::from_iter(topics.iter().map(topic)) })
}

pub fn registration(name: &str, id: u8, table: &Value) -> Command {
    from_broker(ask::REGISTER_BROKER, name, id).carrying(
        json!({ "filterServerList": [], "topicConfigSerializeWrapper": table }).to_string(),
    )
}

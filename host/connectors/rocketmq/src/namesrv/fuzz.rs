//! Whatever its requests say, the tables stay sound, and are empty once the connection has ended.

use std::io::Write;

use bytes::BufMut;
use flate2::{Compression, write::ZlibEncoder};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use weir_manifest::NameServerPlan;

use super::{State, requests};
use crate::{
    bodies::Queues,
    json,
    wire::{Command, answer, ask},
};

const MASTER: &str =
    "103 clusterName=c brokerName=b brokerId=0 brokerAddr=m:1 enableActingMaster=true";
const TOPICS: &str = r#"{"topicConfigSerializeWrapper":{"topicConfigTable":{"T":{"perm":6,"topicSysFlag":3},"U":{}}}}"#;
/// Each line is a request: its code, its fields, and after a tab its body. They follow [`MASTER`].
const SEEDS: [&str; 10] = [
    "103 clusterName=c brokerName=b brokerId=1 brokerAddr=s:1 enableActingMaster=true heartbeatTimeoutMillis=9\n\
     104 clusterName=c brokerName=b brokerAddr=m:1\n318\tsupportActingMaster=true\n105 topic=T",
    "103 clusterName=c brokerName=b brokerId=0 brokerAddr=n:1 __ZONE_NAME=z bodyCrc32=0\t\
     {\"filterServerList\":[\"f\"],\"topicConfigSerializeWrapper\":{\"dataVersion\":{\"stateVersion\":1},\
     \"topicQueueMappingInfoMap\":{\"T\":{\"currIdMap\":{0:1}}}}}\n105 topic=T __ZONE_MODE=true __ZONE_NAME=z",
    "103 clusterName=d brokerName=a brokerId=0 brokerAddr=m:1 version=1\t\
     {\"topicConfigTable\":{\"T\":{\"readQueueNums\":8},\"V\":{\"attributes\":{}}}}\n216 topic=T clusterName=c",
    "318\tdeleteTopicWithBrokerRegistration: TRUE\n103 clusterName=c brokerName=b brokerId=0 brokerAddr=m:1\n319",
    "217 topic=V\t{\"queueDatas\":[{\"brokerName\":\"b\",\"perm\":6}],\"brokerDatas\":[{\"brokerAddrs\":{0:\"m:1\"}}]}\n216 topic=U",
    "322 clusterName=c brokerAddr=m:1\t{\"counter\":1,\"timestamp\":2}\n904 clusterName=c brokerAddr=m:1",
    "205 brokerName=b\n327 brokerName=b\n901 clusterName=c brokerName=b",
    "106\n206\n224 cluster=c",
    "304\n311\n312\n313",
    "100 namespace=N key=k value=v\n101 namespace=N key=k\n219 namespace=N",
];
const WORDS: [&str; 9] = [
    "\n",
    "\t",
    " ",
    "null",
    "-1",
    "2147483648",
    "9223372036854775807",
    "18446744073709551615",
    "{0:",
];

fn request(line: &[u8]) -> Command {
    let mut parts = line.splitn(2, |&byte| byte == b'\t');
    let head = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let code = head.split(' ').next().and_then(|it| it.parse().ok()).unwrap_or(0);
    let fields = head.split(' ').filter_map(|it| it.split_once('='));
    let command =
        fields.fold(Command::new(code), |command, (name, value)| command.with(name, value));
    let version = command.parsed("version").unwrap_or(command.version);
    Command { version, ..command.carrying(parts.next().unwrap_or_default().to_vec()) }
}

struct Server {
    runtime: Runtime,
    folder: TempDir,
}

impl Server {
    fn new() -> Self {
        let runtime = Builder::new_current_thread().build().unwrap();
        Self { runtime, folder: TempDir::new().unwrap() }
    }

    /// Starts afresh with one broker. Returns the remark of each request that it refuses.
    fn refusals(&self, requests: impl IntoIterator<Item = Command>) -> String {
        let plan = NameServerPlan {
            listen: ([127, 0, 0, 1], 0).into(),
            path: None,
            properties: Vec::new(),
            max_connections: 1,
            max_frame: 1 << 12,
        };
        let path = self.folder.path().join("kv.json");
        drop(std::fs::remove_file(&path));
        let state = State::open(plan, path).unwrap();
        let connection = self.runtime.spawn(async {}).id();
        let mut refusals = String::new();
        for request in [request(MASTER.as_bytes()).carrying(TOPICS)].into_iter().chain(requests) {
            let reply = self.runtime.block_on(requests::answer(&state, connection, &request));
            assert_eq!(reply.code == answer::SUCCESS, reply.remark.is_empty());
            if (request.code, reply.code) == (ask::ROUTE, answer::SUCCESS) {
                json::read::<Queues>(&reply.body).unwrap();
            }
            // The rest may repeat the request.
            refusals.extend(reply.remark.chars().take(24));
        }
        state.change(|tables| {
            assert!(tables.brokers.values().all(|it| !it.broker_addrs.is_empty()));
            for queues in tables.topics.values() {
                assert!(
                    !queues.is_empty() && queues.is_sorted_by(|a, b| a.broker_name < b.broker_name)
                );
                assert!(queues.iter().all(|it| tables.brokers.contains_key(&it.broker_name)));
            }
            tables.disconnect(connection);
            assert!(tables.brokers.is_empty() && tables.live.is_empty());
            assert!(tables.topics.is_empty() && tables.mappings.is_empty());
        });
        refusals
    }
}

#[test]
fn fuzz_requests() {
    let server = Server::new();
    let ask =
        |lines: &[u8]| server.refusals(lines.split(|&byte| byte == b'\n').take(8).map(request));
    assert_eq!(SEEDS.map(|it| ask(it.as_bytes())), SEEDS.map(|_| ""));
    weir_fuzz::fuzz(&SEEDS, &WORDS, ask);
}

fn packed_registration() -> Vec<u8> {
    let mut packed = Vec::new();
    for (count, blocks) in [
        (None, &[r#"{"counter":1}"#][..]),
        (Some(2), &["T 8 8 6 SINGLE_TAG", "V 1 1 4 SINGLE_TAG {}", r#"["f"]"#]),
        (Some(1), &[r#"{"topic":"T","currIdMap":{0:1}}"#]),
    ] {
        packed.extend(count.into_iter().flat_map(u32::to_be_bytes));
        for block in blocks {
            packed.put_u32(block.len() as u32);
            packed.put_slice(block.as_bytes());
        }
    }
    packed
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The damage is done before the compression, or after it.
#[test]
fn fuzz_compressed_registrations() {
    let (server, packed) = (Server::new(), packed_registration());
    let seeds = [compress(&packed), packed];
    let register = |input: &[u8]| {
        let body = if input.starts_with(&seeds[0][..1]) { input.to_vec() } else { compress(input) };
        server.refusals([request(MASTER.as_bytes()).carrying(body), request(b"105 topic=V")])
    };
    assert_eq!(seeds.each_ref().map(|it| register(it)), ["", ""]);
    weir_fuzz::fuzz(&seeds, &WORDS, register);
}

#[test]
fn a_small_registration_cannot_inflate_without_limit() {
    let registration = request(MASTER.as_bytes()).carrying(compress(&[0; 1 << 16]));
    assert!(Server::new().refusals([registration]).starts_with("the body inflates"));
}

//! How nodes share pipelines and plugins.

use serde_json::json;
use weir_tests::{
    Cluster, KAFKA, Record, eventually, probe,
    registries::{Double, Provider, Registry, ZOOKEEPER},
};

use super::*;
use crate::canal::{inserts, keyless};

fn loads(nodes: &Value) -> Vec<usize> {
    nodes["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["pipelines"].as_array().unwrap().len())
        .collect()
}

/// With a custom section of 3 MiB, which is more than one of ZooKeeper's nodes can hold.
fn large_probe(version: u16) -> Vec<u8> {
    let header = [0, 0x80, 0x80, 0xc0, 0x01, 1, b'x'];
    [probe(version), header.into(), vec![7; (3 << 20) - 2]].concat()
}

#[test]
fn pipelines_are_spread_within_limits_and_labels_and_a_plugin_reaches_every_node() {
    let mut cluster =
        Cluster::new(&ZOOKEEPER, &["limits: {pipelines: 1}", "labels: {zone: eu}", ""]);
    let ((source, target), [small, european, other]) = (ends(), &mut cluster.nodes[..]) else {
        panic!()
    };
    small.put("plugins/stamp", large_probe(1));
    for (nth, labels) in ["{zone: eu}", "{}", "{}", "{}", "{}"].into_iter().enumerate() {
        let more = format!(
            "node_labels: {labels}\non_reload: resync\nfilters: [{{plugin: stamp}}]\ntables: [{{match: t, to: t{nth}}}]"
        );
        other.put(&format!("pipelines/p{nth}"), manifest(&source, &target, &more));
    }
    small.wait_for("nodes", |it| loads(it) == [1, 2, 2]);
    let wait_for_version = |version| {
        (0..5).for_each(|nth| {
            target.wait_for(&format!("SELECT DISTINCT version FROM t{nth}"), &[version])
        })
    };
    wait_for_version("1");
    european.put("plugins/stamp", large_probe(2));
    wait_for_version("2");
    other.post("plugins/stamp/rollback", "");
    wait_for_version("1");

    let tapped = small.read_until("pipelines/p0/tap?stage=target", "seen", || {
        _ = source.run("INSERT INTO t VALUES (4, 'seen')")
    });
    assert!(tapped.contains(r#"{"insert":{"id":4,"name":"seen","version":1}}"#), "{tapped}");
    assert!(each(&small.get("logs?pipeline=p0")["lines"], "node").contains(&"n1".to_owned()));

    small.post("nodes/n1/drain", "");
    small.wait_for("nodes", |it| loads(it) == [1, 0, 3]);
    assert_eq!(small.wait_for_state("p0", "waiting")["reports"][0]["node"], "n1");
    small
        .command("status")
        .exited(1, &[])
        .printed(&["p0: waiting: every node that could run it is drained"]);
    assert_ne!(small.get("statistics?pipeline=p0&span=day")["samples"], json!([]));
    small.post("nodes/n1/resume", "");
    small.wait_for("nodes", |it| loads(it) == [1, 2, 2]);
    other.stop().succeeded();
    small.wait_for("nodes", |it| loads(it) == [1, 4]);
    assert_eq!(small.get("alerts")["alerts"], json!([]));
}

#[test]
fn a_manifest_from_a_file_moves_with_its_plugin_its_checkpoint_and_its_letters() {
    let (mut cluster, (source, _)) = (Cluster::new(&ZOOKEEPER, &["", ""]), ends());
    cluster.nodes[0].post("nodes/n1/drain", "");
    let more =
        "on_error: dead-letter\nfilters: [{plugin: probe.wasm, config: {fault: reject, id: 2}}]";
    cluster.nodes[0].project.manifest(
        &source,
        "{type: file, format: jsonl, path: out.jsonl}",
        more,
    );
    let written = |node: &weir_tests::Node, lines: usize| {
        eventually(|| {
            std::fs::read_to_string(node.project.path("out.jsonl"))
                .ok()
                .filter(|it| it.lines().count() == lines)
                .ok_or(lines)
        })
    };
    written(&cluster.nodes[0], 2);
    cluster.nodes[1].wait_for("pipelines/p", |it| it["state"] == "running" && it["rows"] == 2);

    cluster.nodes[0].kill();
    source.run("INSERT INTO t VALUES (4, 'moved')");
    let heir = &cluster.nodes[1];
    heir.post("nodes/n1/resume", "");
    assert!(written(heir, 1).contains("moved"));
    assert_eq!(each(&heir.get("pipelines/p/dead-letters")["dead_letters"], "key"), ["id = 2"]);
    assert_eq!(heir.post("pipelines/p/dead-letters/discard", "")["total"], 0);
    heir.wait_for("alerts", |it| {
        each(&it["alerts"], "message").contains(&"no dead letter is left".to_owned())
    });
    heir.weir().wait_for_log("may move to a node that does not have them", 1);
    assert_eq!(heir.call("DELETE", "pipelines/p", "").status, 204);
}

#[test]
fn the_replicas_of_a_kafka_pipeline_share_its_partitions() {
    let (mut cluster, target) = (Cluster::new(&ZOOKEEPER, &["", ""]), POSTGRES.database());
    let send = |first: i64| {
        let rows = |partition: i32| {
            let lines = keyless(&inserts([first + i64::from(partition)]));
            Vec::from_iter(lines.lines().map(|line| Record { partition, ..line.into() }))
        };
        KAFKA.send("replicated", [rows(0), rows(1)].concat());
    };
    KAFKA.create("replicated", 2, &[]);
    let source = KAFKA.with("topics: [replicated]");
    cluster.nodes[0].put(
        "pipelines/replicated",
        format!("source: {source}\nconverter: canal-json\nloader: {target}\nreplicas: 2"),
    );
    cluster.nodes.iter().for_each(|it| it.weir().wait_for_log("reading 1 of 2 partitions", 1));
    send(1);
    cluster.nodes[0].wait_for("pipelines/replicated", |it| {
        each(&it["reports"], "rows").iter().all(|it| it.contains(r#""total":1"#))
    });

    cluster.nodes[1].stop().succeeded();
    send(3);
    target.wait_for("SELECT id FROM t", &["1", "2", "3", "4"]);
}

#[test]
fn copies_outlast_a_replica_and_a_cut_from_zookeeper_and_go_with_a_pause() {
    let (mut cluster, from, to) =
        (Cluster::new(&ZOOKEEPER, &["", ""]), Double::default(), Double::default());
    from.nacos.put(&Provider::new("orders", 1));
    let text =
        format!("source: {{{}}}\nloader: {{{}}}\nreplicas: 2", from.nacos.keys(), to.nacos.keys());
    cluster.nodes[0].put("pipelines/p", text);
    eventually(|| (to.held() == 2).then_some(()).ok_or(to.held()));

    cluster.nodes[0].kill();
    cluster.links[1].cut(true);
    let survivor = &cluster.nodes[1];
    survivor.weir().wait_for_log("is cut off", 1);
    from.nacos.put(&Provider::new("orders", 2));
    to.nacos.wait_for_ports("orders", &[1, 2]);
    cluster.links[1].cut(false);
    survivor.weir().wait_for_log("is back in the cluster", 1);
    survivor.wait_for("pipelines/p", |it| it["nodes"] == json!(["n1"]));
    assert_eq!(to.departures(), 0);

    survivor.post("pipelines/p/pause", "");
    to.nacos.wait_for_ports("orders", &[]);
}

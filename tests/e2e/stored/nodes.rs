//! A coordinator's records, in a state folder and in ZooKeeper.

use std::fs;

use serde_json::{Value, json};
use weir_tests::{Database, Node, eventually, registries::ZooKeeper};

use super::{json_lines, read, restore};
use crate::canal::inserts;

/// Starts a node again on a sample, with no name but the one in it.
fn revive(node: &mut Node, sample: &str) {
    node.kill();
    fs::remove_dir_all(node.project.path(".weir")).unwrap();
    let settings = read(&node.project, "node.yaml");
    node.project.write("node.yaml", settings.split_once('\n').unwrap().1);
    restore(sample, &node.project);
    node.start();
}

#[track_caller]
fn assert_lists(list: &Value, key: &str, value: &str) {
    assert!(list.as_array().unwrap().iter().any(|it| it[key] == value), "{value} is not in {list}");
}

#[test]
fn a_node_has_all_that_its_state_folder_held() {
    let mut node = Node::default();
    revive(&mut node, "node");

    let itself = node.get("nodes/node-7f3508f5");
    assert_eq!(itself["state"], "up");
    assert_eq!(itself["limits"]["bytes_per_second"], 10 << 20);
    assert_eq!(node.get("pipelines/idle")["state"], "paused");
    assert_eq!(node.get("connections/shop")["pipelines"], json!(["idle"]));
    assert_eq!(node.get("plugins/trail")["versions"][0]["bytes"], 111_184);
    assert_lists(&node.get("alerts")["alerts"], "kind", "dead-letters");
    assert_lists(&node.get("audit")["changes"], "path", "/api/v1/pipelines/idle/pause");
    let page = "list?pageNum=1&pageSize=10";
    assert_lists(&node.get(&format!("/v1/task/{page}"))["taskModels"], "serviceName", "s0");
    assert_lists(&node.get(&format!("/v1/cluster/{page}"))["clusterModels"], "clusterName", "old");
    // Its samples are read, and are then too old to be shown.
    assert_eq!(node.get("statistics?span=day")["step"], 60);

    node.project.append(".weir/files/log.jsonl", &inserts([3]));
    let target = Database::sqlite(&node.project.path(".weir/files/target.db"));
    target.wait_for("SELECT * FROM t", &["1|new/c", "2|new/c", "3|new/c"]);
    let users = node.wait_for("pipelines/users", |it| it["rows"] == 1);
    assert_eq!([&users["limits"]["rows_per_second"], &users["stale_tables"]], [500, 0]);
    assert_eq!(node.wait_for_state("own", "running")["revision"], 1);
}

#[test]
fn a_node_joins_an_older_one_in_zookeeper_and_takes_over_from_it() {
    let (zookeeper, sample) = (ZooKeeper::default(), super::sample("cluster"));
    let entries = json_lines(&read(&sample, "zookeeper.jsonl"));
    let path = |entry: &Value| entry["path"].as_str().unwrap().to_owned();
    entries.iter().for_each(|it| zookeeper.create(&path(it), it["data"].as_str().unwrap()));

    let node = Node::new("b", "", &format!("--cluster zk://{}/stored", zookeeper.url()));

    let pipeline = node.get("pipelines/to.file");
    assert_eq!(pipeline["nodes"], json!(["a"]));
    assert_eq!(pipeline["reports"][0]["position"], "log.jsonl:3");
    assert_eq!(pipeline["reports"][0]["tables"][1]["inserted"], 2);
    assert_eq!(node.get("nodes/a")["version"], "0.1.0");

    let [log, out] = ["log", "out"].map(|it| format!(".weir/files/{it}.jsonl"));
    node.project.write(&log, read(&sample, &log) + &inserts([3]));
    node.project.write(&out, read(&sample, &out));
    entries.iter().filter(|it| it["ephemeral"] == true).for_each(|it| zookeeper.delete(&path(it)));

    let ids = eventually(|| {
        let out = read(&node.project, &out);
        out.contains(r#""id":3"#).then(|| json_lines(&out)).ok_or(out)
    });
    assert_eq!(Vec::from_iter(ids.iter().map(|it| &it["id"])), [1, 2, 3]);
    let letters = node.get("pipelines/to.file/dead-letters");
    assert_lists(&letters["dead_letters"], "position", "log.jsonl:2");
}

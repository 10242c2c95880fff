//! The samples that need no server.

use serde_json::json;
use weir_tests::{
    Project, free_port,
    rocketmq::{Command, Peer, ask},
};

use super::{assert_resumed, json_lines, read, sample, start_with};
use crate::canal::{inserts, keyless};

fn letters(project: &Project) -> Vec<serde_json::Value> {
    json_lines(&project.run("dead-letters p.yaml --json").succeeded().stdout)
}

#[test]
fn the_same_filter_and_rules_leave_no_table_stale() {
    let project = sample("logic");
    let (target, into) = (project.sqlite(), |it| inserts([3]).replace(r#""t""#, it));
    let hashes = "SELECT source_table, checkpoint ->> 'logic', checkpoint ->> 'stale'
        FROM _weir_checkpoints WHERE source_table LIKE 'shop.%'";
    let stored = target.run(hashes);
    let more = [inserts([3]), into(r#""history""#), into(r#""soft""#), keyless(&into(r#""bag""#))];
    project.append("log.jsonl", &more.concat());

    assert_resumed(project.once(), "4 changes");

    target.assert_holds(hashes, &stored);
    target.assert_holds(
        "SELECT id, remark, shard FROM shop_t",
        &["1|new/c|eu/shop.t", "2|new/c|eu/shop.t", "3|new/c|eu/shop.t"],
    );
    target.assert_holds("SELECT id, _sequence FROM history", &["1|1", "2|2", "3|3"]);
    target.assert_holds("SELECT * FROM soft", &["1|NULL", "3|NULL"]);
    target.assert_holds("SELECT id FROM bag", &["1", "1", "3"]);
}

#[test]
fn dead_letters_are_listed_and_replayed_with_every_value() {
    let project = sample("letters");
    let target = project.sqlite();
    let listed = letters(&project);
    assert_eq!(listed.len(), 3);
    assert_eq!(listed[0]["message"], json!({"key": null, "value": "eyJ0b3JuIjo=", "headers": []}));
    assert_eq!(
        ["key", "position", "cause"].map(|it| &listed[1][it]),
        ["id = 2", "log.jsonl:2", "cannot load t: refused"]
    );
    assert_eq!(listed[1]["row"]["big"], u64::MAX);
    target.run("DROP TRIGGER refuse");

    // A message is never replayed.
    project.run("dead-letters p.yaml --replay").exited(1, &[]);

    assert_eq!(letters(&project), listed[..1]);
    let row = r#"né "x"|18446744073709551615|12345678901234567890.1200|0.1|00FF|2024-02-29|2024-02-29T23:59:58.000001|{"a": [1]}|NULL"#;
    let select = r#"SELECT note, big, price, ratio, hex(raw), day, at, doc, "nothing" FROM t"#;
    target.assert_holds(select, &[row; 3]);
}

#[test]
fn a_later_change_still_takes_the_place_of_its_rows_letter() {
    let project = sample("letters");
    project.sqlite().run("DROP TRIGGER refuse");
    project
        .append("log.jsonl", &format!("{}\n", read(&project, "log.jsonl").lines().nth(1).unwrap()));

    assert_resumed(project.once(), "1 change");

    assert_eq!(Vec::from_iter(letters(&project).iter().map(|it| &it["key"])), ["", "id = 3"]);
}

#[test]
fn a_waiting_request_is_done() {
    let project = sample("request");
    project.sqlite().run("DROP TRIGGER refuse");

    project.once().succeeded();

    project.sqlite().assert_holds("SELECT id FROM t", &["1", "3"]);
    assert_eq!(Vec::from_iter(letters(&project).iter().map(|it| &it["key"])), ["id = 2"]);
}

#[test]
fn a_stop_can_be_skipped_and_an_earlier_skip_is_shown() {
    let project = sample("stopped");
    project.run("position p.yaml").succeeded().printed(&[
        "log.jsonl:3\n",
        "skipped 2026-12-31T",
        "at log.jsonl:2: cannot read this",
        "at log.jsonl:4: the row of shop.t with id = 3",
    ]);

    project.run("skip p.yaml --at log.jsonl:4").succeeded();

    assert_resumed(project.once(), "1 change");
    project.sqlite().assert_holds("SELECT id FROM t", &["1", "2", "4"]);
}

#[test]
fn a_poll_knows_the_rows_of_its_window() {
    let project = sample("polling");
    project.run("position p.yaml").succeeded().printed(&["main.t=2026-03-01 09:19:49"]);
    assert_resumed(project.once(), "0 changes");

    let source = weir_tests::Database::sqlite(&project.path("source.db"));
    source.run("INSERT INTO t VALUES (21, 'new', '2026-03-01 10:00:00')");
    project.once().succeeded();
    project.sqlite().assert_holds("SELECT COUNT(*) FROM t", &["21"]);
}

#[test]
fn a_copy_goes_on_from_its_cursor() {
    let project = sample("copying");

    assert_resumed(project.once(), "15 changes");

    project.sqlite().assert_holds("SELECT COUNT(*), SUM(id) FROM t", &["20|210"]);
}

#[test]
fn a_resync_goes_on_and_sweeps_only_what_it_has_not_seen() {
    let project = sample("resyncing");
    let target = project.sqlite();
    target.run("UPDATE t SET note = 'as stored'");

    project.once().succeeded();

    target.assert_holds("SELECT id FROM t WHERE note = 'as stored'", &["1", "3", "4", "5", "6"]);
    target.assert_holds("SELECT COUNT(*), SUM(id) FROM t", &["18|193"]);
    target.assert_holds("SELECT name FROM sqlite_master WHERE name LIKE '_weir_seen%'", &[""; 0]);
}

#[test]
fn a_file_loader_finds_its_checkpoints_and_letters_in_the_state_folder() {
    let project = sample("keeper");
    project.append("log.jsonl", &inserts([3]));

    assert_resumed(project.once(), "1 change");

    let lines = json_lines(&read(&project, "out/shop.t.jsonl"));
    assert_eq!(Vec::from_iter(lines.iter().map(|it| &it["id"])), [1, 2, 3]);
    assert_eq!(letters(&project)[0]["position"], "log.jsonl:2");
}

#[test]
fn positions_in_the_logs_of_servers_that_are_gone_are_spelled_as_they_were() {
    for (name, scheme, position) in [
        ("mysql-offsets", "mysql", "binlog.000001:1128\n"),
        ("mariadb", "mysql", "0-1-4\n"),
        ("postgres", "postgres", "0/152C470\n"),
    ] {
        let url = format!("{scheme}://127.0.0.1:{}/shop", free_port());
        let project = sample(name);
        let shown = start_with(&project, "position p.yaml", &[("SOURCE", &url)]).wait();
        assert_eq!(shown.succeeded().stdout, position);
    }
}

#[test]
fn a_name_server_has_its_kv_and_sweeps_the_routes_that_it_no_longer_has() {
    let (project, address) = (sample("namesrv"), format!("127.0.0.1:{}", free_port()));
    project.sqlite().assert_holds("SELECT topic FROM queues", &["TBW102", "orders"]);

    let weir = start_with(&project, "run p.yaml", &[("ADDRESS", &address)]);
    weir.wait_for_log("started", 1);

    let list = Command::new(ask::LIST_KV).with("namespace", "ORDER_TOPIC_CONFIG");
    assert_eq!(Peer::connect(&address).call(&list).body, r#"{"table":{"orders":"broker-a:4"}}"#);
    project.sqlite().wait_for("SELECT topic FROM queues", &[""; 0]);
}

#[test]
fn dev_replays_the_sample_that_it_kept() {
    let project = sample("workbench");

    project.run("dev p.yaml --once").succeeded().printed(&["one/c → two/c", "3 changes: 3 passed"]);
}

#[test]
fn a_plugins_folder_still_builds() {
    let project = sample("workbench");

    project.run("plugin build keep").succeeded();

    project.run("plugin inspect keep/plugin.wasm").succeeded().printed(&["filter"]);
}

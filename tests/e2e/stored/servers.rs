//! The samples that go back into a server, or go on from one that is given the same history.

use std::fs;

use serde_json::{Value, json};
use weir_tests::{
    KAFKA, Project, Record, Server, eventually,
    kudu::KUDU,
    registries::{Consul, Provider, Registry},
};

use super::{assert_resumed, json_lines, read, sample, start_with};
use crate::canal::{inserts, keyless};

#[test]
fn mysql_goes_on_in_the_middle_of_a_copy_and_of_a_transaction() {
    // A shared server's log would have transactions that the samples have not seen.
    let server = Server::mysql(&["--gtid-mode=ON", "--enforce-gtid-consistency"]);
    let (source, url) = (server.admin(), server.url("shop"));
    let once = |project| start_with(project, "run p.yaml --once", &[("SOURCE", &url)]).wait();
    let (copying, following) = (sample("mysql-copying"), sample("mysql-following"));

    let earlier = read(&copying, "source.sql");
    source.run(&earlier);
    assert_resumed(once(&copying), "15 changes");
    copying.sqlite().assert_holds("SELECT COUNT(*), SUM(id) FROM t", &["20|210"]);

    source.run(read(&following, "source.sql").strip_prefix(&earlier).unwrap());
    source.run("SET gtid_next = AUTOMATIC; UPDATE shop.t SET remark = 'later' WHERE id = 1");
    assert_resumed(once(&following), "16 changes");
    let target = following.sqlite();
    target.assert_holds("SELECT COUNT(*), SUM(n) FROM bag", &["20|210"]);
    target
        .assert_holds("SELECT remark, price, kind, size FROM t WHERE id = 1", &["later|1.50|b|7"]);
}

fn restore_topic(project: &Project, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
    let record = |it: &Value| Record {
        partition: it["partition"].as_i64().unwrap() as i32,
        key: it["key"].as_str().map(String::from),
        value: it["value"].as_str().map(Vec::from),
        ..Record::default()
    };
    KAFKA.create(topic, partitions, settings);
    let records = json_lines(&read(project, &format!("topics/{topic}.jsonl")));
    KAFKA.send(topic, records.iter().map(record));
}

#[test]
fn a_kafka_source_goes_on_from_each_partitions_offset() {
    let (project, brokers) = (sample("kafka-source"), KAFKA.brokers());
    let weir = |arguments| start_with(&project, arguments, &[("BROKERS", &brokers)]).wait();
    restore_topic(&project, "stored-source", 2, &[]);
    KAFKA.send("stored-source", [&keyless(&inserts([4]))]);

    weir("position p.yaml").succeeded().printed(&["stored-source/0:2,stored-source/1:2"]);
    assert_resumed(weir("run p.yaml --once"), "1 change");

    project.sqlite().assert_holds("SELECT id FROM t", &["1", "2", "3", "4"]);
    let letters = json_lines(&weir("dead-letters p.yaml --json").stdout);
    let message = json!({"key": "aw==", "value": "bm9uc2Vuc2U=", "headers": [["trace", "Nw=="]]});
    assert_eq!(Vec::from_iter(letters.iter().map(|it| &it["message"])), [&message]);
}

#[test]
fn a_kafka_target_has_its_checkpoints_letters_and_request() {
    let (project, brokers) = (sample("kafka-target"), KAFKA.brokers());
    let weir = |arguments| start_with(&project, arguments, &[("BROKERS", &brokers)]).wait();
    let journal = "_weir-checkpoints-stored-target";
    restore_topic(&project, journal, 1, &[("cleanup.policy", "compact")]);
    restore_topic(&project, "_weir-requests-stored-target", 1, &[]);
    project.append("log.jsonl", &inserts([3]));

    assert_resumed(weir("run p.yaml --once"), "1 change");

    let sent = Vec::from_iter(KAFKA.read("stored-target").into_iter().flat_map(|it| it.value));
    assert_eq!(sent, [br#"{"id":3,"note":"new"}"#]);
    let letters = json_lines(&weir("dead-letters p.yaml --json").stdout);
    assert_eq!(Vec::from_iter(letters.iter().map(|it| &it["position"])), ["log.jsonl:4"]);

    let later = [(r#"{"novelty":1}"#, "{}"), (r#""owner""#, r#"{"format":2}"#)];
    KAFKA.send(journal, later.map(|(key, it)| Record { key: Some(key.into()), ..it.into() }));
    weir("run p.yaml --once").exited(3, &["format 2"]);
}

/// A resync that a new weir takes up would sweep the rows whose marks it made otherwise.
#[test]
fn kudus_marks_have_the_names_and_digests_that_they_had() {
    let (project, table) = (sample("kudu"), "_weir_seen_aa55b45d0984d3f8");
    let master = format!("127.0.0.1:{}", KUDU.masters[0].port);
    let weir = |arguments| start_with(&project, arguments, &[("TARGET", &master)]);
    weir("run p.yaml --once").wait().succeeded();
    project.append("p.yaml", "limits: {rows_per_second: 2}\n");

    let _resync = weir("resync p.yaml");

    let stored = read(&project, &format!("{table}.txt"));
    eventually(|| {
        let marks = KUDU.try_ask(&format!("scan {table}"))?;
        let has_all = stored.lines().all(|line| marks.iter().any(|it| it == line));
        has_all.then_some(()).ok_or(marks.join("\n"))
    });
}

/// The names of its files end in a hash of the target's address, which is another in each run.
fn registry_sample(name: &str, target: &Consul) -> Project {
    let project = sample(name);
    let hash = crc32fast::hash(format!("p\0consul 127.0.0.1:{}", target.0.port).as_bytes());
    for extension in ["db", "copies.json"] {
        let path = |hash: u32| project.path(&format!(".weir/checkpoints/p-{hash:08x}.{extension}"));
        fs::rename(path(0xff97_a963), path(hash)).unwrap();
    }
    project
}

#[test]
fn a_registry_pipeline_knows_a_former_sources_copy_and_that_it_is_retired() {
    let (source, target) = (Consul::default(), Consul::default());
    let [from, to] = [&source, &target].map(|it| format!("http://127.0.0.1:{}", it.0.port));
    let variables = [("SOURCE", &*from), ("TARGET", &to)];
    let once = |project: &Project| start_with(project, "run p.yaml --once", &variables).wait();
    let project = registry_sample("registry", &target);
    let mut copy: Value = serde_json::from_str(&read(&project, "copy.json")).unwrap();
    copy["Address"] = copy["Node"]["Address"].take();
    copy["Node"] = copy["Node"]["Node"].take();
    target.send("catalog/register", copy);
    target.put(&Provider::new("orders", 3));
    source.put(&Provider::new("orders", 2));
    assert_eq!(target.ports("orders"), [1, 3]);

    once(&project).succeeded();
    assert_eq!(target.ports("orders"), [2, 3]);

    once(&registry_sample("retired", &target)).exited(1, &["the pipeline is retired"]);
    assert_eq!(target.ports("orders"), [3]);

    let record = fs::read_dir(project.path(".weir/checkpoints")).unwrap().flatten();
    let record = record.map(|it| it.path()).find(|it| it.extension().unwrap() == "json");
    fs::write(record.unwrap(), r#"{"format":2}"#).unwrap();
    once(&project).exited(3, &["format 2"]);
}

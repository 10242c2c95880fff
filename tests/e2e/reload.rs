//! Saving a plugin or a manifest while the pipeline runs.

use std::{fs, os::unix::fs::symlink};

use rustix::process::Signal;
use weir_tests::{MYSQL, POSTGRES, Project, Workload, guest, probe};

use crate::canal::{self, inserts};

const PROBE: &str = "filters: [{plugin: probe.wasm}]";

fn save(project: &Project, version: u16) {
    match version % 3 {
        0 => project.write("probe.wasm", probe(version)),
        1 => fs::write(project.path("probe.wasm"), probe(version)).unwrap(),
        _ => {
            fs::create_dir_all(project.path("builds")).unwrap();
            let build = project.path(&format!("builds/{version}.wasm"));
            fs::write(&build, probe(version)).unwrap();
            symlink(build, project.path("link")).unwrap();
            fs::rename(project.path("link"), project.path("probe.wasm")).unwrap();
        }
    }
}

#[test]
fn a_hundred_reloads_under_load_lose_nothing_and_never_go_back() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE keyed (id INT PRIMARY KEY); CREATE TABLE bag (id INT)");
    project.manifest(&source, &target, PROBE);
    project.once().succeeded();
    let weir = project.follow();
    let insert = |_: &mut _, id| {
        format!("BEGIN; INSERT INTO keyed VALUES ({id}); INSERT INTO bag VALUES ({id}); COMMIT")
    };
    let workload = Workload::start(&source, 1, 0, insert);

    let mut memory = Vec::new();
    for version in 1..=100 {
        save(&project, version);
        weir.wait_for_log("reloaded", version.into());
        workload.advance(5);
        memory.push(weir.memory("VmRSS").unwrap());
    }
    drop(workload);

    for table in ["keyed", "bag"] {
        target.wait_for(
            &format!("SELECT id FROM {table}"),
            &source.run(&format!("SELECT id FROM {table}")),
        );
        let mut versions = target.run(&format!("SELECT version FROM {table} ORDER BY id"));
        versions.dedup();
        assert_eq!(
            versions,
            Vec::from_iter((0..=100).map(|version| version.to_string())),
            "{table}"
        );
    }
    let lowest =
        |range: std::ops::Range<usize>| memory[range].iter().copied().fold(f64::MAX, f64::min);
    assert!(lowest(80..100) < lowest(20..40) + 12.0, "{memory:.0?}");
    weir.terminate().exited(0, &["is stale"]);
}

#[test]
fn a_bad_file_keeps_the_old_plugin_running() {
    let (project, target) = canal::project("", PROBE);
    let weir = project.follow();
    let bad = [
        (Vec::new(), "is empty"),
        (probe(1)[..probe(1).len() / 2].to_vec(), "not a whole, valid plugin"),
        (b"fn main() {}".to_vec(), "not WebAssembly"),
        (guest("alerter"), "not a filter"),
        (guest("mask_email"), "column `email` is not in"),
    ];

    for ((bytes, cause), id) in bad.into_iter().zip(1..) {
        project.append("log.jsonl", &inserts([id]));
        target.wait_for("SELECT MAX(id), MAX(version) FROM t", &[format!("{id}|0")]);
        project.write("probe.wasm", bytes);
        weir.wait_for_log("reload failed", id as usize);
        assert!(weir.log().contains(cause), "{cause}");
    }
    fs::remove_file(project.path("probe.wasm")).unwrap();
    weir.wait_for_log("cannot read", 1);
    project.append("log.jsonl", &inserts([6]));
    target.wait_for("SELECT COUNT(*), MAX(version) FROM t", &["6|0"]);

    project.write("probe.wasm", probe(7));
    weir.wait_for_log("reloaded", 1);
    project.append("log.jsonl", &inserts([7]));
    target.wait_for("SELECT version FROM t WHERE id = 7", &["7"]);
}

#[test]
fn the_same_content_is_no_reload() {
    let (project, _target) = canal::project(&inserts([1]), PROBE);
    let weir = project.follow();

    project.write("probe.wasm", "");
    weir.wait_for_log("reload failed", 1);
    project.write("probe.wasm", probe(0));
    project.append("p.yaml", "# a remark\n");
    weir.wait_for_log("match what is running", 1);
    weir.signal(Signal::HUP);
    weir.wait_for_log("match what is running", 2);

    assert!(!weir.terminate().succeeded().stderr.contains("reloaded"));
}

#[test]
fn an_edited_rule_takes_over_and_a_broken_one_does_not() {
    let (project, target) = canal::project(&inserts([1]), "");
    let weir = project.follow();
    target.wait_for("SELECT id FROM t", &["1"]);

    canal::read_log(&project, &target, "tables: [{match: t, where: id % 2 = 1}]");
    weir.wait_for_log("reloaded", 1);
    canal::read_log(&project, &target, "tables: [{match: t, where: idd = 1}]");
    weir.wait_for_log("did you mean `id`", 1);
    project.append("log.jsonl", &inserts(2..=5));

    target.wait_for("SELECT id FROM t", &["1", "3", "5"]);
    assert!(weir.terminate().succeeded().stdout.contains("(stale)"));
}

#[test]
fn a_new_target_table_is_copied_and_a_new_loader_restarts_the_pipeline() {
    let (project, source, second) = (Project::default(), MYSQL.database(), POSTGRES.database());
    let first = project.sqlite();
    source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    project.manifest(&source, &first, "");
    let weir = project.follow();
    first.wait_for("SELECT * FROM t", &["1"]);

    project.manifest(&source, &first, "tables: [{match: t, to: u}]");
    first.wait_for("SELECT * FROM u", &["1"]);
    project.manifest(&source, format!("{{type: postgres, url: '{}_gone'}}", second.url), "");
    weir.wait_for_log("reload failed", 1);
    source.run("INSERT INTO t VALUES (2)");
    first.wait_for("SELECT * FROM u", &["1", "2"]);

    project.manifest(&source, &second, "");
    second.wait_for("SELECT * FROM t", &["1", "2"]);
}

#[test]
fn a_change_made_while_stopped_marks_the_table_stale() {
    let (project, _target) = canal::project(&inserts([1]), PROBE);
    assert!(!project.once().succeeded().stdout.contains("stale"));

    project.write("probe.wasm", probe(1));
    project.append("log.jsonl", &inserts([2]));

    assert!(project.once().exited(0, &["t is stale"]).stdout.contains("(stale)"));
}

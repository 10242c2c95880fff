//! `on_error: dead-letter`, and `weir dead-letters`.

use serde_json::{Value, json};
use weir_tests::{MYSQL, POSTGRES, Project, Workload};

use crate::{canal, shop};

const DEAD_LETTER: &str = "on_error: dead-letter";

fn letters(project: &Project) -> Vec<Value> {
    let listed = project.run("dead-letters p.yaml --json").succeeded().stdout;
    listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_keys(project: &Project, expected: &[&str]) {
    assert_eq!(
        Vec::from_iter(letters(project).iter().map(|it| it["key"].as_str().unwrap())),
        expected
    );
}

#[test]
fn the_rows_that_a_target_rejects_are_set_aside_and_a_replay_loads_them_as_they_are_now() {
    let project = Project::default();
    for (target, order) in project.targets().iter().zip(["table", "transaction"].iter().cycle()) {
        let source = MYSQL.database();
        source.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, n INT, secret TEXT) SELECT i id, IF(i = 300, 1, 0) n, 'hunter2' secret FROM {}", shop::sequence(500)));
        target.run("CREATE TABLE known (n INT PRIMARY KEY); INSERT INTO known VALUES (0); CREATE TABLE t (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES known (n))");
        project.manifest(
            &source,
            target,
            &format!("{DEAD_LETTER}\norder: {order}\ntables: [{{match: t, drop: [secret]}}]"),
        );
        project.once().succeeded().printed(&["499 changes", "1 rejected"]);

        source.run("BEGIN; UPDATE t SET n = 1 WHERE id IN (1, 2, 3); DELETE FROM t WHERE id = 4; UPDATE t SET id = 600, n = 2 WHERE id = 5; COMMIT");
        project.once().exited(0, &["dead letters"]);
        target.assert_holds("SELECT * FROM t WHERE id < 6", &["1|0", "2|0", "3|0", "5|0"]);
        assert_keys(&project, &["id = 300", "id = 1", "id = 2", "id = 3", "id = 5", "id = 600"]);
        let letter = &letters(&project)[1];
        assert_eq!((&letter["row"], &letter["target"]), (&json!({"id": 1, "n": 1}), &json!("t")));
        assert!(
            letter["position"].as_str().unwrap().starts_with("binlog.")
                && letter["cause"].to_string().to_lowercase().contains("foreign key")
        );
        assert!(!target.run("SELECT * FROM _weir_dead_letters").concat().contains("hunter2"));

        source.run("UPDATE t SET n = 0 WHERE id = 1; DELETE FROM t WHERE id = 2; SET binlog_row_image = MINIMAL; INSERT INTO t VALUES (0, 0, '')");
        project.once().succeeded();
        target.run("INSERT INTO known VALUES (1)");
        project
            .run("dead-letters p.yaml --replay")
            .exited(1, &[])
            .printed(&["id = 600", "1 dead letter"]);
        target.run("INSERT INTO known VALUES (2)");
        project
            .run("dead-letters p.yaml --replay")
            .exited(0, &["loaded "])
            .printed(&["0 dead letters"]);
        project.run("verify p.yaml").succeeded();
    }
}

#[test]
fn a_running_pipeline_replays_what_a_filter_rejected_once_that_is_mended() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)",
    );
    let manifest = |id: u32| {
        project.manifest(&source, &target, &format!("{DEAD_LETTER}\nfilters: [{{plugin: probe.wasm, config: {{fault: reject, id: {id}}}}}]"))
    };
    manifest(2);
    let weir = project.follow();
    source.run("UPDATE t SET n = 1");
    target.wait_for("SELECT id, n FROM t", &["1|1", "3|1"]);
    project.run("dead-letters p.yaml").succeeded().printed(&[
        "id = 2",
        "not this one",
        "1 dead letter",
    ]);
    project.run("verify p.yaml").exited(1, &[]).printed(&["1 rejected by a filter"]);

    manifest(3);
    weir.wait_for_log("reloaded", 1);
    project.run("dead-letters p.yaml --replay").exited(0, &["is running"]);
    target.assert_holds("SELECT id, n FROM t", &["1|1", "2|1", "3|1"]);

    // Only its old image is rejected.
    source.run("UPDATE t SET id = 4 WHERE id = 3");
    target.wait_for("SELECT id FROM t", &["1", "2", "4"]);
    assert_keys(&project, &[]);
    weir.terminate().succeeded();
}

#[test]
fn from_a_file_a_replay_loads_the_change_itself_unless_a_later_one_has_come() {
    let (project, target) = canal::project(
        &canal::message(
            "INSERT",
            &[(1, "bad"), (2, "bad"), (3, "bad"), (4, "bad"), (5, "good")],
            Value::Null,
        ),
        DEAD_LETTER,
    );
    target.run("CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT); CREATE TRIGGER strict BEFORE INSERT ON t WHEN new.note = 'bad' BEGIN SELECT RAISE(ABORT, 'no'); END");
    project.once().succeeded();
    project
        .append("log.jsonl", &canal::message("UPDATE", &[(1, "newer")], json!([{"note": "bad"}])));
    project.append("log.jsonl", &canal::message("DELETE", &[(2, "bad")], Value::Null));
    project.once().succeeded();
    assert_keys(&project, &["id = 3", "id = 4"]);

    target.run("DROP TRIGGER strict");
    project
        .run("dead-letters p.yaml --discard --id nothing")
        .exited(2, &["no dead letter `nothing`"]);
    project
        .run(&format!(
            "dead-letters p.yaml --discard --id {}",
            letters(&project)[1]["id"].as_str().unwrap()
        ))
        .succeeded();
    project.run("dead-letters p.yaml --replay").succeeded();

    target.assert_holds("SELECT * FROM t", &["1|newer", "3|bad", "5|good"]);
    assert!(project.once().succeeded().stdout.contains("0 changes"));
}

#[test]
fn from_a_file_a_change_that_gives_the_target_nothing_leaves_a_letter() {
    let (project, target) = canal::project(
        &canal::message("INSERT", &[(1, "in")], Value::Null),
        &format!("{DEAD_LETTER}\ntables: [{{match: t, where: note = 'in'}}]"),
    );
    project.once().succeeded();
    target.run("CREATE TRIGGER strict BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'no'); END");
    for (old, new) in [("in", "out"), ("out", "far out")] {
        project.append("log.jsonl", &canal::message("UPDATE", &[(1, new)], json!([{"note": old}])));
    }
    project.once().succeeded();

    target.run("DROP TRIGGER strict");
    project.run("dead-letters p.yaml --replay").succeeded();

    target.assert_holds("SELECT COUNT(*) FROM t", &["0"]);
}

#[test]
fn repairing_a_shard_takes_no_unique_value_from_another() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE a (id INT PRIMARY KEY, email CHAR(3)); CREATE TABLE b LIKE a; INSERT INTO b VALUES (1, 'x@y')");
    target
        .run("CREATE TABLE every (shard TEXT, id INT, email TEXT UNIQUE, PRIMARY KEY (shard, id))");
    let rule = "match: '*', to: every, add: {shard: '{table}'}, key: [shard, id], scope: [shard]";
    project.manifest(&source, &target, &format!("{DEAD_LETTER}\ntables: [{{{rule}}}]"));
    project.once().succeeded();
    source.run("INSERT INTO a VALUES (1, 'x@y')");
    project.once().succeeded();

    project.run("verify p.yaml --repair").exited(1, &[]).printed(&["but for 1 dead letter"]);

    target.assert_holds("SELECT shard FROM every", &["b"]);
}

#[test]
fn a_keyless_row_is_named_by_no_column_that_is_dropped() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE t SELECT 'hunter2' secret, -1 n");
    target.run("CREATE TABLE t (n INT CHECK (n > 0))");
    project.manifest(&source, &target, "tables: [{match: t, drop: [secret]}]");
    assert!(!project.once().exited(1, &["n = -1"]).stderr.contains("hunter2"));
}

#[test]
fn no_letter_is_lost_through_kills() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    shop::create(&source);
    target.run(
        "CREATE TABLE line (code TEXT, n INT CONSTRAINT a CHECK (n % 97 <> 0), qty INT CONSTRAINT b CHECK (qty < 2), PRIMARY KEY (code, n));
        CREATE TABLE visit (page TEXT CONSTRAINT c CHECK (page <> 'p3'), hits INT)",
    );
    project.manifest(&source, &target, &format!("{DEAD_LETTER}\n{}", shop::FILTER));
    let workload = Workload::start(&source, 2, 1, shop::change);
    for _ in 0..8 {
        let _killed = project.follow();
        workload.advance(200);
    }
    drop(workload);
    project.once().succeeded();
    assert!(letters(&project).len() > 30);

    target.run("ALTER TABLE line DROP CONSTRAINT a, DROP CONSTRAINT b; ALTER TABLE visit DROP CONSTRAINT c");
    project.run("dead-letters p.yaml --replay").succeeded();

    shop::wait_until_equal(&source, &target);
}

/// The rounds before its own are then in the same transaction.
#[test]
fn a_row_rejected_deep_in_a_backlog_loses_and_doubles_no_other() {
    let (project, source) = (Project::default(), MYSQL.database());
    source.run("CREATE TABLE t (n INT, pad VARCHAR(100))");
    let (file, offset) = source.log_end();
    let start = format!("start: {{file: {file}, offset: {offset}}}");
    source.run(&format!(
        "INSERT INTO t SELECT i, REPEAT('x', 100) FROM {}",
        crate::shop::sequence(50_000)
    ));
    for target in project.targets() {
        target.run("CREATE TABLE t (n INT CHECK (n <> 30000), pad VARCHAR(100))");
        let run = |on_error: &str| {
            let more = format!("limits: {{memory: 16MiB}}\non_error: {on_error}");
            project.manifest(source.with(&start), &target, &more);
            project.once()
        };

        run("stop").exited(1, &["30000"]);
        run("dead-letter").succeeded();

        target.assert_holds("SELECT COUNT(*), COUNT(DISTINCT n) FROM t", &["49999|49999"]);
    }
}

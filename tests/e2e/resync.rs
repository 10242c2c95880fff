//! Reading tables again.

use weir_tests::{Database, MYSQL, POSTGRES, Project, Server, Workload};

use crate::shop;

#[test]
fn a_resync_mends_and_sweeps_under_load_and_through_kills() {
    let project = Project::default();
    for (target, seed) in project.targets().iter().zip(70..).take(3) {
        let source = MYSQL.database();
        shop::create(&source);
        project.manifest(&source, target, shop::FILTER);
        project.once().succeeded();
        target.run(
            "INSERT INTO t_user (id, flag) VALUES (-1, 0); UPDATE t_user SET name = 'wrong'; DELETE FROM line WHERE n < 99;
            INSERT INTO line VALUES ('z', 1, 1); INSERT INTO visit VALUES ('stray', 1)",
        );
        project.manifest(
            &source,
            target,
            &format!("{}\nlimits: {{rows_per_second: 5000}}", shop::FILTER),
        );

        let workload = Workload::start(&source, 2, seed, shop::change);
        project.start("resync p.yaml").wait_for_log("started", 1);
        for _ in 0..4 {
            let _killed = project.follow();
            workload.advance(150);
            assert!(target.number("SELECT COUNT(*) FROM t_user") > 3000);
        }
        drop(workload);
        project.once().succeeded();

        shop::wait_until_equal(&source, target);
    }
}

#[test]
fn a_running_pipeline_does_the_repair_and_never_shows_a_keyless_table_empty() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(&format!("CREATE TABLE bag SELECT i % 7 n FROM {}", shop::sequence(2000)));
    project.manifest(&source, &target, "limits: {rows_per_second: 4000}");
    let weir = project.follow();
    target.wait_for("SELECT COUNT(*) FROM bag", &["2000"]);
    target.run("UPDATE bag SET n = 9 WHERE n = 0");

    let mut repair = project.start("verify p.yaml --repair");
    while !repair.has_ended() {
        assert_eq!(target.number("SELECT COUNT(*) FROM bag"), 2000);
    }
    repair.wait().exited(0, &["is running"]);

    target.assert_holds("SELECT * FROM bag", &source.run("SELECT * FROM bag"));
    source.run("DELETE FROM bag");
    target.wait_for("SELECT COUNT(*) FROM bag", &["0"]);
    weir.terminate().succeeded();
}

#[test]
fn a_reload_that_adds_a_column_shows_no_part_of_a_keyless_tables_replacement() {
    let (project, source, target) = (Project::default(), MYSQL.database(), MYSQL.database());
    source.run(&format!("CREATE TABLE bag SELECT i % 7 n FROM {}", shop::sequence(2000)));
    let slowly = "limits: {rows_per_second: 700}";
    project.manifest(&source, &target, "");
    project.once().succeeded();
    project.manifest(&source, &target, slowly);
    let weir = project.follow();

    let mut resync = project.start("resync p.yaml");
    let dirty = Database::connect(&target.url);
    dirty.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED");
    dirty.wait_for("SELECT COUNT(*) BETWEEN 1 AND 1999 FROM bag", &["1"]);
    let noted = "tables: [{match: bag, add: {note: x}}]";
    project.manifest(&source, &target, &format!("{slowly}\n{noted}"));
    while !resync.has_ended() {
        assert_eq!(target.number("SELECT COUNT(*) FROM bag"), 2000);
    }

    resync.wait().succeeded();
    target.assert_holds("SELECT * FROM bag", &source.run("SELECT n, 'x' FROM bag"));
    weir.terminate().succeeded();
}

#[test]
fn a_resync_gets_past_unique_values_that_wrong_rows_hold() {
    let project = Project::default();
    for target in project.targets().iter().take(3) {
        let (source, table) =
            (MYSQL.database(), "CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE)");
        source.run(&format!("{table}; INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"));
        target.run(table);
        project.manifest(&source, target, "");
        project.once().succeeded();
        target.run("DELETE FROM t; INSERT INTO t VALUES (1, 2), (2, 1), (9, 3)");

        project.run("resync p.yaml").succeeded();

        target.assert_holds("SELECT * FROM t", &["1|1", "2|2", "3|3"]);
    }
}

#[test]
fn a_resync_whose_marks_have_been_dropped_begins_again() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY) SELECT i id FROM {}",
        shop::sequence(500)
    ));
    project.manifest(&source, &target, "");
    project.once().succeeded();
    project.manifest(&source, &target, "limits: {rows_per_second: 20}");
    let resync = project.start("resync p.yaml");
    resync.wait_for_log("started", 1);
    let marks =
        target.run("SELECT tablename FROM pg_tables WHERE tablename LIKE '_weir_seen%'").concat();
    target.wait_for(&format!("SELECT k0 FROM {marks} WHERE k0 = 2"), &["2"]);
    drop(resync);

    target.run(&format!("DROP TABLE {marks}"));
    project.manifest(&source, &target, "");
    project.once().succeeded();

    assert_eq!(target.number("SELECT COUNT(*) FROM t"), 500);
}

#[test]
fn a_pipeline_that_waits_for_its_source_takes_a_request() {
    let server = Server::mysql(&[]);
    let (project, source, target) = (Project::default(), server.database(), POSTGRES.database());
    source.run("CREATE TABLE t (id INT PRIMARY KEY)");
    project.manifest(&source, &target, "");
    let weir = project.follow();
    server.crash();
    weir.wait_for_log("trying again", 7);

    project.start("resync p.yaml").wait_for_log("has taken the request", 1);

    weir.terminate().succeeded();
}

#[test]
fn on_reload_resync_brings_older_rows_under_the_new_rule() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)");
    let manifest = |condition| {
        project.manifest(
            &source,
            &target,
            &format!("on_reload: resync\ntables: [{{match: t, where: {condition}}}]"),
        )
    };
    manifest("id < 3");
    let weir = project.follow();
    target.wait_for("SELECT * FROM t", &["1", "2"]);

    manifest("id > 1");

    target.wait_for("SELECT * FROM t", &["2", "3"]);
    target.wait_for("SELECT COUNT(*) FROM pg_tables WHERE tablename LIKE '_weir_seen%'", &["0"]);
    assert!(!weir.terminate().succeeded().stdout.contains("stale"));
}

#[test]
fn a_resync_of_one_shard_leaves_the_others_alone() {
    let (project, source) = (Project::default(), MYSQL.database());
    let target = project.sqlite();
    source.run("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)");
    project.manifest(
        &source,
        &target,
        "tables: [{match: '*', to: t, add: {s: '{table}'}, key: [s, id], scope: [s]}]",
    );
    project.once().succeeded();
    target.run("INSERT INTO t VALUES (9, 'a'), (9, 'b')");

    project.run("resync p.yaml --table c").exited(2, &["`c` matches none"]);
    project.run("resync p.yaml --table a").succeeded();

    target.assert_holds("SELECT * FROM t", &["1|a", "1|b", "9|b"]);
}

#[test]
fn from_now_goes_on_after_the_log_is_lost() {
    let server = Server::mysql(&[]);
    let (project, source, target) = (Project::default(), server.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY); FLUSH BINARY LOGS; INSERT INTO t VALUES (1), (2)",
    );
    project.manifest(&source, &target, "");
    project.once().succeeded();
    source.run("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD v INT DEFAULT 5; RESET BINARY LOGS AND GTIDS");
    project.once().exited(3, &["weir resync p.yaml --from-now"]);

    project.run("resync p.yaml --from-now").succeeded();
    source.run("INSERT INTO t VALUES (3, 3)");
    project.once().succeeded();

    target.assert_holds("SELECT * FROM t", &["2|5", "3|3"]);
}

#[test]
fn a_table_with_a_one_letter_name_is_swept() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE m (id INT PRIMARY KEY) SELECT 1 id");
    project.manifest(&source, &target, "");
    project.once().succeeded();
    target.run("INSERT INTO m VALUES (2)");

    project.run("resync p.yaml").succeeded();

    target.assert_holds("SELECT id FROM m", &["1"]);
}

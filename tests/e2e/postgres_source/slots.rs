//! The slot, the publications, and what the server must allow.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use weir_tests::{Database, LOGICAL, Node, POSTGRES, Project, Server, eventually};

use super::{Pair, with_slot};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

fn has_passed(source: &Database, lsn: &str) -> String {
    format!(
        "SELECT confirmed_flush_lsn >= '{lsn}' FROM pg_replication_slots WHERE database = '{}' AND NOT temporary",
        source.name()
    )
}

fn end(source: &Database) -> String {
    source.run("SELECT pg_current_wal_lsn()").remove(0)
}

#[test]
fn the_slot_lets_go_only_of_what_the_target_has() {
    let pair = Pair::loaded(TABLE, "");
    pair.target.run("ALTER TABLE t ADD CHECK (id < 3)");
    pair.source.run("INSERT INTO t VALUES (3)");
    let passed = has_passed(&pair.source, &end(&pair.source));

    pair.project.once().exited(1, &["check constraint"]);
    pair.source.assert_holds(&passed, &["f"]);

    pair.target.run("ALTER TABLE t DROP CONSTRAINT t_id_check");
    pair.load(&[]);
    pair.source.assert_holds(&passed, &["t"]);
    pair.assert_equal("t");
}

#[test]
fn an_idle_pipeline_holds_back_no_wal() {
    let pair = Pair::new(TABLE, "");
    let _weir = pair.project.follow();

    LOGICAL.database().run("CREATE TABLE elsewhere AS SELECT generate_series(1, 10000)");

    pair.source.wait_for(&has_passed(&pair.source, &end(&pair.source)), &["t"]);
}

#[test]
fn retained_wal_is_a_metric_and_an_alert_while_the_target_is_down() {
    let (source_server, target_server) = (Server::logical(&[]), Server::postgres(&[]));
    let (source, target) = (source_server.database(), target_server.database());
    source.run(TABLE);
    let node = Node::new("n", "", "");
    node.put(
        "pipelines/p",
        format!("source: {source}\nloader: {target}\nalert_after: {{retained_wal: 1MiB}}"),
    );
    target.wait_for("SELECT * FROM t", &["1"]);
    let shows = |value: u8| {
        let metrics = node.call("GET", "/metrics", "").text;
        let holds = metrics.contains(&format!(
            "weir_pipeline_condition{{pipeline=\"p\",kind=\"log-retained\"}} {value}"
        ));
        (holds && metrics.contains("weir_pipeline_retained_bytes{pipeline=\"p\"}"))
            .then_some(())
            .ok_or(metrics)
    };
    eventually(|| shows(0));

    target_server.crash();
    source.run("INSERT INTO t SELECT generate_series(2, 30000)");
    eventually(|| shows(1));

    target_server.start();
    // The slot's beginning moves only at such records.
    eventually(|| {
        source
            .try_run("SELECT pg_log_standby_snapshot()")
            .map_err(|it| it.to_string())
            .and(shows(0))
    });
}

#[test]
fn drop_slot_leaves_nothing_and_a_resync_starts_afresh() {
    let pair = Pair::new(TABLE, "");
    let (name, weir) = (pair.source.name(), pair.project.follow());
    pair.source.run("INSERT INTO t VALUES (2)");
    pair.wait_until_equal("t");
    pair.project.run("drop-slot p.yaml").exited(3, &["is being read", "stop or pause"]);
    weir.terminate().succeeded();
    let slots = format!("SELECT active FROM pg_replication_slots WHERE database = '{name}'");
    pair.source.wait_for(&slots, &["f"]);

    pair.project
        .run("drop-slot p.yaml")
        .succeeded()
        .printed(&[&format!("slot {name}"), "publication"]);
    pair.source
        .assert_holds(&format!("{slots} UNION ALL SELECT true FROM pg_publication"), &[""; 0]);
    pair.project.run("drop-slot p.yaml").succeeded().printed(&["no slot"]);

    pair.source.run("DELETE FROM t WHERE id = 1");
    pair.project.run("check p.yaml --connect").exited(3, &["is gone"]);
    let stopped = pair.project.once().exited(3, &["is gone"]);
    pair.project.run(&stopped.suggestion("resync")).succeeded();
    pair.load(&["INSERT INTO t VALUES (3)"]);
    pair.assert_equal("t");
}

#[test]
fn two_pipelines_never_share_a_slot_silently() {
    let (pair, other) = (Pair::new(TABLE, ""), Project::default());
    other.manifest(with_slot(&pair.source, ""), other.sqlite(), "");
    let weir = pair.project.follow();
    pair.wait_until_equal("t");
    other.once().exited(3, &["is being read", "`slot`"]);
    weir.terminate().succeeded();
    pair.source.wait_for("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'weir'", &[""; 0]);

    pair.source.run("INSERT INTO t VALUES (2)");
    other.once().exited(0, &["made anew"]);

    pair.project.once().exited(3, &["has moved on", "--from-now"]);
}

#[test]
fn a_table_that_leaves_its_publication_is_read_again() {
    let pair = Pair::loaded(TABLE, "");
    pair.load(&[
        &format!("ALTER PUBLICATION {} DROP TABLE t", pair.source.name()),
        "UPDATE t SET id = 2",
    ]);
    pair.assert_equal("t");
}

#[test]
fn another_tool_s_slot_and_publication_are_taken_over() {
    let pair = Pair::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id); CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO t VALUES (1); CREATE TABLE unpublished (id int);
        CREATE PUBLICATION \"Theirs\" FOR TABLE t WITH (publish_via_partition_root)",
        "",
    );
    pair.source.run(&format!(
        "SELECT pg_create_logical_replication_slot('{}', 'pgoutput')",
        pair.source.name()
    ));
    pair.write("publication: Theirs, snapshot: never", "");

    let run = pair.load(&["INSERT INTO t VALUES (2), (3); UPDATE t SET n = 1 WHERE id = 2; DELETE FROM t WHERE id = 3"]);

    run.exited(0, &["lacks public.unpublished", "single partition"]);
    pair.target.assert_holds("SELECT * FROM t", &["2|1"]);
    pair.source.run("ALTER PUBLICATION \"Theirs\" SET TABLE t WHERE (id > 5)");
    pair.project.once().exited(3, &["some of its rows"]);
    pair.project.run("drop-slot p.yaml").succeeded();
    pair.source.assert_holds("SELECT pubname FROM pg_publication", &["Theirs"]);
}

#[test]
fn the_position_is_an_lsn_and_moves_only_forward() {
    let pair = Pair::loaded(TABLE, "");
    let first = pair.project.run("position p.yaml").succeeded().stdout;
    pair.source.run("INSERT INTO t VALUES (2)");

    pair.project.run(&format!("position p.yaml --set {}", end(&pair.source))).succeeded();
    pair.load(&["INSERT INTO t VALUES (3)"]).printed(&["stale"]);

    pair.target.assert_holds("SELECT * FROM t", &["1", "3"]);
    pair.project
        .run(&format!("position p.yaml --set {}", first.trim()))
        .exited(2, &["the slot has the log from"]);
    pair.project.run("position p.yaml --set soon").exited(2, &["not a place in the WAL"]);
}

#[test]
fn check_names_each_setting_and_grant_that_is_in_the_way() {
    let (project, source) = (Project::default(), LOGICAL.database());
    project.manifest(POSTGRES.database(), project.sqlite(), "");
    project.run("check p.yaml --connect").exited(3, &["`wal_level` is `replica`", "ALTER SYSTEM"]);

    let name = source.name();
    source.run(&format!("{TABLE}; CREATE ROLE {name} LOGIN"));
    let limited = Database::connect(&source.url.replace("root@", &format!("{name}@")));
    project.manifest(with_slot(&limited, ""), project.sqlite(), "");
    for (words, remedy) in [
        ("REPLICATION", format!("ALTER ROLE {name} REPLICATION")),
        ("lacks CREATE on the database", format!("GRANT CREATE ON DATABASE {name} TO {name}")),
        ("may not read all of public.t", format!("GRANT SELECT ON t TO {name}")),
        ("does not own public.t", format!("ALTER TABLE t OWNER TO {name}")),
    ] {
        project.run("check p.yaml --connect").exited(3, &[words]);
        source.run(&remedy);
    }
    project.run("check p.yaml --connect").succeeded();
    source.assert_holds("SELECT pubname FROM pg_publication", &[""; 0]);
    project.once().succeeded();
    project.run("verify p.yaml").succeeded();
}

#[test]
fn the_stream_logs_in_by_password_and_over_tls() {
    let (server, project) = (Server::logical(&[]), Project::default());
    let (source, data) = (server.database(), server.folder.join("data"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=weir -keyout server.key -out server.crt
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(
        Command::new("openssl")
            .args(request.split_whitespace())
            .current_dir(&data)
            .output()
            .unwrap()
            .status
            .success()
    );
    let owner = std::os::unix::fs::MetadataExt::uid(&data.metadata().unwrap());
    std::os::unix::fs::chown(data.join("server.key"), Some(owner), None).unwrap();
    fs::set_permissions(data.join("server.key"), fs::Permissions::from_mode(0o600)).unwrap();
    fs::copy(data.join("server.crt"), project.path("ca.pem")).unwrap();
    let methods = ["scram-sha-256", "md5", "password"];
    let rules = methods.map(|it| format!("hostssl all \"{it}\" 127.0.0.1/32 {it}\n")).concat();
    fs::write(data.join("pg_hba.conf"), rules + "host all root 127.0.0.1/32 trust\n").unwrap();
    source.run("ALTER SYSTEM SET ssl = on");
    source.run(&format!("{TABLE}; SELECT pg_reload_conf()"));
    source.wait_for("SHOW ssl", &["on"]);

    for (method, id) in methods.into_iter().zip(2..) {
        let hash = if method == "md5" { method } else { methods[0] };
        source.run(&format!("SET password_encryption = '{hash}'; CREATE ROLE \"{method}\" SUPERUSER LOGIN PASSWORD 'p@ss/é'"));
        let url = source.url.replace("root@", &format!("{method}:p%40ss%2F%C3%A9@"));
        project.manifest(
            format!("{{type: postgres, url: '{url}?sslmode=verify-full&sslrootcert=ca.pem'}}"),
            project.sqlite(),
            "",
        );
        source.run(&format!("INSERT INTO t VALUES ({id})"));
        project.once().succeeded();
    }
    project.sqlite().assert_holds("SELECT * FROM t", &["1", "2", "3", "4"]);
}

#[test]
fn a_publication_that_left_deletes_out_for_a_while_costs_a_resync() {
    let pair = Pair::new(TABLE, "");
    pair.source.run("CREATE PUBLICATION theirs FOR TABLE t");
    pair.write("publication: theirs", "");
    pair.load(&[]);

    let publish = |actions| format!("ALTER PUBLICATION theirs SET (publish = '{actions}')");
    pair.load(&[&publish("insert"), "DELETE FROM t", &publish("insert, update, delete, truncate")]);

    pair.assert_equal("t");
}

//! The ODBC loader, through real drivers. Oracle's statements run on H2.

use fastrand::Rng;
use serde_json::Value;
use weir_tests::{Database, MYSQL, Project, Running, Server, Workload, odbc::Odbc};

use crate::{
    canal::{self, inserts, keyless, message},
    shop,
};

/// Makes each of these functions a test on each database.
macro_rules! on_each_database {
    ($($(#[$mark:meta])* $test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            fn on(target: fn(&Project) -> Odbc) {
                let project = Project::default();
                super::$test(&project, &target(&project));
            }

            #[test]
            $(#[$mark])*
            fn sqlite() {
                on(Odbc::sqlite);
            }

            #[test]
            $(#[$mark])*
            fn postgres() {
                on(|_| Odbc::postgres());
            }

            #[test]
            $(#[$mark])*
            fn mariadb() {
                on(|_| Odbc::mariadb());
            }

            #[test]
            #[ignore = "slow"]
            fn mysql() {
                on(|_| Odbc::mysql());
            }

            #[test]
            $(#[$mark])*
            fn h2() {
                on(|_| Odbc::h2());
            }
        }
    )*};
}

on_each_database! {
    names_and_values_stay_text,
    every_type_comes_back_exactly,
    an_existing_table_is_matched_in_any_case_and_keeps_its_own_columns,
    a_keyless_delete_takes_one_exactly_equal_row,
    a_rejected_row_within_an_array_is_set_aside_and_replayed,
    a_second_run_fences_off_the_first,
    alters_and_a_truncate_reach_the_target,
    a_repair_mends_and_sweeps,
    kill_9_loses_and_doubles_nothing,
}

fn quoted(target: &Odbc, name: &str) -> String {
    let quote = if target.url.starts_with("mysql") { "`" } else { "\"" };
    format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
}

fn copy(project: &Project, target: &Odbc, sql: &str) -> Database {
    let source = MYSQL.database();
    source.run(sql);
    project.manifest(&source, target, "");
    project.run("check p.yaml --connect").succeeded();
    project.once().succeeded();
    source
}

#[track_caller]
fn follow(project: &Project, source: &Database, sql: &str) {
    source.run(sql);
    project.once().succeeded();
    project.run("verify p.yaml").succeeded();
}

fn names_and_values_stay_text(project: &Project, target: &Odbc) {
    let notes = [
        r"'); DROP TABLE t; --",
        r"\'\\",
        "a\tb\nc\r",
        "null",
        "?",
        "{fn now()}",
        "X'00'",
        "$1",
        " ",
        "é中🌊",
    ];
    let rows = Vec::from_iter((0..).zip(notes.repeat(30)));
    let (few, many) = rows.split_at(notes.len());
    canal::read_log(
        project,
        target,
        r#"tables: [{match: t, to: "a'b\"c`d;?", rename: {note: "é'f\"g`h"}}]"#,
    );
    for rows in [few, many] {
        project.append("log.jsonl", &message("INSERT", rows, Value::Null));
        assert!(!project.once().succeeded().stderr.contains("WARN"));
    }
    let expected = Vec::from_iter(rows.iter().map(|(id, note)| format!("{id}|{note}")));
    let (column, table) = (quoted(target, "é'f\"g`h"), quoted(target, "a'b\"c`d;?"));
    target.assert_holds(&format!("SELECT id, {column} FROM {table}"), &expected);
}

fn every_type_comes_back_exactly(project: &Project, target: &Odbc) {
    let columns = "i BIGINT, u BIGINT UNSIGNED, small SMALLINT, f FLOAT, d DOUBLE, n DECIMAL(30,10), huge DECIMAL(65,5),
        born DATE, span TIME(3), seen DATETIME(6), instant TIMESTAMP(3) NULL, s VARCHAR(20), e ENUM('x', 'y'),
        b VARBINARY(9), story LONGTEXT, picture LONGBLOB, j JSON";
    let rows = r#"(-9223372036854775808, 18446744073709551615, -32768, 1.2345678, 0.1e0 + 0.2e0, 12345678901234567890.0123456789,
            CONCAT(REPEAT('9', 60), '.00001'), '0001-01-01', '-838:59:58.5', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999',
            'é中🌊 ', 'y', x'00ff27', REPEAT('a🌊', 40000), REPEAT(x'00ff', 50000), '{"a": [1, "é"]}'),
        (9223372036854775807, 0, 0, -3e38, 1.7976931348623157e100, -0.5, 0, '2024-02-29', '00:00:00', '2024-03-31 02:30:00',
            '1970-01-01 00:00:01', 'null', 'x', x'00', 'short', x'01', 'null'),
        (0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"#;
    let create = format!(
        "CREATE TABLE t ({columns}, PRIMARY KEY (i)); CREATE TABLE bag ({columns}); INSERT INTO t VALUES {rows}; INSERT INTO bag VALUES {rows};
        CREATE TABLE odd (PRIMARY KEY (n, born, seen, instant, b)) SELECT n, born, seen, instant, b FROM t WHERE i <> 0"
    );
    let source = copy(project, target, &create);
    project.run("verify p.yaml").succeeded();
    target.assert_holds("SELECT s FROM t WHERE i <> 0", &["é中🌊 ", "null"]);

    follow(
        project,
        &source,
        "UPDATE t SET small = 1; UPDATE bag SET small = 2; UPDATE odd SET b = x'01'",
    );
    let partly = "SET binlog_row_image = MINIMAL; UPDATE t SET f = f / 3, d = d / 3, n = n / 3, seen = seen - INTERVAL 1 DAY,
        story = CONCAT(story, '''?'), picture = REVERSE(picture); DELETE FROM odd WHERE n < 0";
    follow(project, &source, partly);
}

fn an_existing_table_is_matched_in_any_case_and_keeps_its_own_columns(
    project: &Project,
    target: &Odbc,
) {
    let (table, id) = (quoted(target, "T"), quoted(target, "Id"));
    target.run(&format!("CREATE TABLE {table} (own INT, {id} DECIMAL(19) PRIMARY KEY); INSERT INTO {table} VALUES (7, 300)"));
    project.write("log.jsonl", inserts(1..=400));
    canal::read_log(project, target, "");

    project.once().succeeded();

    target.assert_holds(&format!("SELECT COUNT(note), MAX(own) FROM {table}"), &["400|7"]);
}

fn a_keyless_delete_takes_one_exactly_equal_row(project: &Project, target: &Odbc) {
    let rows = [(1, "a"), (1, "A"), (1, "a "), (1, "a"), (1, "A")];
    target.run("CREATE TABLE t (id INT, note VARCHAR(9))");
    let log = message("INSERT", &rows, Value::Null) + &message("DELETE", &rows[1..3], Value::Null);
    project.write("log.jsonl", keyless(&log));
    canal::read_log(project, target, "");

    project.once().succeeded();

    target.assert_holds("SELECT note FROM t", &["a", "a", "A"]);
}

fn a_rejected_row_within_an_array_is_set_aside_and_replayed(project: &Project, target: &Odbc) {
    let source = MYSQL.database();
    source.run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY) SELECT i id, IF(i = 300, 1, 0) n FROM {0};
        CREATE TABLE u (id INT PRIMARY KEY) SELECT i id, IF(i = 20, 10, i) n FROM {0}",
        shop::sequence(500)
    ));
    target.run(
        "CREATE TABLE known (n INT PRIMARY KEY); INSERT INTO known VALUES (0); CREATE TABLE u (id INT PRIMARY KEY, n INT UNIQUE);
        CREATE TABLE t (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES known (n))",
    );
    project.manifest(&source, target, "");
    project.once().exited(1, &["cannot load", "help:"]);

    project.manifest(&source, target, "on_error: dead-letter");
    project.once().succeeded().printed(&["2 rejected"]);
    project.run("dead-letters p.yaml").succeeded().printed(&["id = 300", "id = 20"]);
    target.assert_holds("SELECT COUNT(*) FROM t UNION ALL SELECT COUNT(*) FROM u", &["499", "499"]);

    target.run("INSERT INTO known VALUES (1)");
    source.run("UPDATE u SET n = 20 WHERE id = 20");
    project.run("dead-letters p.yaml --replay").succeeded().printed(&["0 dead letters"]);
    project.run("verify p.yaml").succeeded();
}

fn a_second_run_fences_off_the_first(project: &Project, target: &Odbc) {
    project.write("log.jsonl", "");
    canal::read_log(project, target, "");
    let (first, _second) = (project.follow(), project.follow());

    project.append("log.jsonl", &keyless(&inserts(1..=3)));

    first.wait().exited(1, &["has taken over"]);
    target.wait_for("SELECT id FROM t", &["1", "2", "3"]);
}

fn alters_and_a_truncate_reach_the_target(project: &Project, target: &Odbc) {
    let create = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, s VARCHAR(5)); INSERT INTO t VALUES (1, 11, 12, 'one'), (2, 21, 22, 'two')";
    let source = copy(project, target, create);

    source.run(
        "ALTER TABLE t ADD w VARCHAR(9) DEFAULT 'it''s', RENAME COLUMN a TO b, RENAME COLUMN b TO a, MODIFY s VARCHAR(300);
        UPDATE t SET s = REPEAT('é', 300) WHERE id = 2; ALTER TABLE t DROP a, CHANGE id row_id BIGINT;
        INSERT INTO t (row_id) VALUES (5000000000)",
    );
    assert!(!project.once().succeeded().stderr.contains("resyncing"));
    target.assert_holds("SELECT * FROM t", &source.run("SELECT * FROM t"));

    follow(
        project,
        &source,
        "ALTER TABLE t MODIFY b VARCHAR(9), DROP PRIMARY KEY, ADD PRIMARY KEY (row_id, w)",
    );
    follow(project, &source, "TRUNCATE t; INSERT INTO t (row_id) VALUES (3)");
    target.assert_holds("SELECT row_id FROM t", &["3"]);
}

fn a_repair_mends_and_sweeps(project: &Project, target: &Odbc) {
    target.run("CREATE TABLE t (id INT PRIMARY KEY, n INT UNIQUE)");
    let create = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2); CREATE TABLE bag SELECT n FROM t";
    copy(project, target, create);
    target.run(
        "UPDATE t SET n = 9 WHERE id = 1; INSERT INTO t VALUES (3, 1), (4, 4); DELETE FROM bag",
    );
    project.run("verify p.yaml").exited(1, &[]).printed(&["id = 1", "id = 3"]);

    project.run("verify p.yaml --repair").succeeded();

    target.assert_holds("SELECT * FROM t", &["1|1", "2|2"]);
    target.assert_holds("SELECT * FROM bag", &["1", "2"]);
}

fn with_any_image(random: &mut Rng, count: u64) -> String {
    let image = if random.bool() { "MINIMAL" } else { "FULL" };
    format!("SET binlog_row_image = {image}; {}", shop::change(random, count))
}

fn kill_9_loses_and_doubles_nothing(project: &Project, target: &Odbc) {
    let source = MYSQL.database();
    shop::create(&source);
    project.manifest(&source, target, "tables: [{match: t_user, where: flag = 0}]");
    let workload = Workload::start(&source, 2, 1, with_any_image);

    for statements in [10, 200, 50, 250, 100] {
        let _killed = project.follow();
        workload.advance(statements);
    }
    drop(workload);
    project.once().succeeded();

    // Oracle prints a decimal without the zeros at its end.
    let users = "SELECT id, name FROM t_user";
    target.assert_holds(users, &source.run(&format!("{users} WHERE flag = 0")));
    for select in ["SELECT * FROM line", "SELECT * FROM visit"] {
        target.assert_holds(select, &source.run(select));
    }
    project.run("verify p.yaml").succeeded();
}

#[test]
#[ignore = "slow"]
fn the_target_may_crash_while_it_runs() {
    for server in [Server::postgres(&[]), Server::mariadb(&[])] {
        let (project, source, target) = (Project::default(), MYSQL.database(), Odbc::on(&server));
        shop::create(&source);
        project.manifest(&source, &target, shop::FILTER);
        let (weir, workload) = (project.follow(), Workload::start(&source, 2, 2, shop::change));

        workload.advance(300);
        server.crash();
        weir.wait_for_log("trying again", 1);
        server.start();
        drop(workload);

        shop::wait_until_equal(&source, &Database::connect(&target.url));
        weir.terminate().succeeded();
    }
}

#[test]
fn oracle_gets_null_for_an_empty_value_and_the_log_says_so() {
    let (project, source, target) = (Project::default(), MYSQL.database(), Odbc::h2());
    source.run("CREATE TABLE t (s VARCHAR(9), b BLOB, n INT); INSERT INTO t VALUES ('', '', 1), ('', '', 2), (' ', ' ', 3)");
    project.manifest(&source, target.with("on_unfit: stop"), "");
    project.once().exited(1, &["column `s` of T", "Oracle would store NULL"]);

    project.manifest(&source, &target, "");
    project
        .once()
        .exited(0, &["2 values in column `s`", "2 values in column `b`", "no empty value"]);
    follow(&project, &source, "DELETE FROM t WHERE n = 1");

    target.assert_holds(r#"SELECT "S", "N" FROM "T""#, &["NULL|2", " |3"]);
    follow(&project, &source, "ALTER TABLE t ADD added VARCHAR(9) NOT NULL");
    target.assert_holds(r#"SELECT "ADDED" FROM "T""#, &["NULL", "NULL"]);
    source.run("CREATE TABLE k (s VARCHAR(9) PRIMARY KEY); INSERT INTO k VALUES ('')");
    project.once().exited(1, &["column `s` of K", "Oracle would store NULL"]);
}

#[test]
fn oracle_columns_that_would_round_are_refused_and_others_are_used_as_they_are() {
    let (project, source) = (Project::default(), MYSQL.database());
    source.run("CREATE TABLE t (code VARCHAR(4) PRIMARY KEY, n DECIMAL(5,2), seen DATETIME); INSERT INTO t VALUES ('a', 1.25, '2024-02-29 10:20:30')");
    let prepare = |number: &str| {
        let target = Odbc::h2();
        target.run(&format!("CREATE TABLE t (code CHAR(4) PRIMARY KEY, n {number}, seen DATE)"));
        project.manifest(&source, &target, "");
        target
    };
    prepare("NUMBER(5,1)");
    project
        .run("check p.yaml --connect")
        .exited(3, &["column `N` of T is NUMBER(5,1)", "NUMBER(5,2)"]);

    let target = prepare("NUMBER");
    project.once().succeeded();
    follow(&project, &source, "UPDATE t SET n = 0.5");
    target.assert_holds("SELECT * FROM t", &["a   |0.5|2024-02-29 10:20:30"]);
}

#[test]
fn a_password_stays_one_value_and_out_of_the_log() {
    let (project, target) = (Project::default(), Odbc::mariadb());
    target.run("CREATE TABLE t (id INT PRIMARY KEY, note TEXT); CREATE USER clerk IDENTIFIED BY 'hunter2;UID=root'; GRANT SELECT ON t TO clerk");
    project.write("log.jsonl", inserts([1]));
    canal::read_log(&project, target.with("").replace("UID=root", "UID=clerk;PWD=${PASSWORD}"), "");

    for (password, cause) in
        [("hunter2", "Access denied"), ("hunter2;UID=root", "grant SELECT, INSERT")]
    {
        let mut check = project.command("check p.yaml --connect");
        let ended = Running::new(check.env("PASSWORD", password)).wait().exited(3, &[cause]);
        assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
    }
}

#[test]
fn a_missing_driver_or_driver_manager_is_named() {
    let project = Project::default();
    project.write("log.jsonl", inserts([1]));
    canal::read_log(&project, "{type: odbc, url: 'Driver=Unregistered'}", "");
    project.once().exited(3, &["odbcinst.ini"]);

    // The system's loader finds this first, and so could not even start a weir that was linked to it.
    project.write("broken/libodbc.so.2", "");
    let mut run = project.command("run p.yaml --once");
    let run = Running::new(run.env("LD_LIBRARY_PATH", project.path("broken")));
    run.wait().exited(3, &["no ODBC driver manager", "install unixODBC"]);
}

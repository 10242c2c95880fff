//! What every loader must do.

use serde_json::Value;
use weir_tests::{Database, MYSQL, POSTGRES, Project};

use crate::canal::{self, inserts, keyless, message};

fn each_target(test: impl Fn(&Project, &Database)) {
    let project = Project::default();
    for target in project.targets() {
        canal::read_log(&project, &target, "");
        test(&project, &target);
    }
}

#[test]
fn names_and_values_stay_text_by_either_path() {
    let notes = [
        r"'); DROP TABLE t; --",
        r"\'\\",
        "a\tb\nc\r",
        r"\N",
        "NULL",
        "?",
        ":name",
        "$1",
        "",
        " ",
        "🌊",
    ];
    each_target(|project, target| {
        let rows: Vec<_> = (0..).zip(notes.repeat(30)).collect();
        let (few, many) = rows.split_at(notes.len());
        canal::read_log(
            project,
            target,
            r#"tables: [{match: t, to: "a'b\"c`d;?", rename: {note: "e'f\"g`h"}}]"#,
        );
        project.write("log.jsonl", "");
        for rows in [few, many] {
            project.append("log.jsonl", &message("INSERT", rows, Value::Null));
            project.once().succeeded();
        }
        let table =
            if target.url.starts_with("mysql") { "`a'b\"c``d;?`" } else { r#""a'b""c`d;?""# };
        let expected: Vec<_> = rows.iter().map(|(id, note)| format!("{id}|{note}")).collect();
        target.assert_holds(&format!("SELECT * FROM {table}"), &expected);
    });
}

#[test]
fn an_existing_table_is_matched_in_any_case_and_keeps_its_own_columns() {
    each_target(|project, target| {
        let table = if target.url.starts_with("postgres") { r#""T""# } else { "T" };
        target.run(&format!("CREATE TABLE {table} (own INT, ID BIGINT PRIMARY KEY); INSERT INTO {table} VALUES (7, 300)"));
        project.write("log.jsonl", inserts(1..=400));

        project.once().succeeded();

        target.assert_holds(&format!("SELECT COUNT(note), MAX(own) FROM {table}"), &["400|7"]);
    });
}

#[test]
fn a_keyless_delete_takes_one_exactly_equal_row() {
    each_target(|project, target| {
        let rows = [(1, "a"), (1, "A"), (1, "a "), (1, "a"), (1, "A")];
        let log =
            message("INSERT", &rows, Value::Null) + &message("DELETE", &rows[1..3], Value::Null);
        project.write("log.jsonl", keyless(&log));
        project.once().succeeded();
        target.assert_holds("SELECT note FROM t", &["a", "a", "A"]);
    });
}

#[test]
fn a_rejected_row_stops_the_pipeline_and_nothing_is_lost() {
    each_target(|project, target| {
        let counted = if target.url.starts_with("mysql") { "AUTO_INCREMENT" } else { "" };
        target
            .run(&format!("CREATE TABLE t (id INT {counted} PRIMARY KEY, note VARCHAR(9) UNIQUE)"));
        project.write("log.jsonl", inserts(1..=300));
        project.once().exited(1, &["cannot load t", "help:"]);
        assert_eq!(target.number("SELECT COUNT(*) FROM t"), 0);

        target.run("DROP TABLE t");
        project.once().succeeded();
        assert_eq!(target.number("SELECT COUNT(*) FROM t"), 300);
    });
}

#[test]
fn a_table_without_the_key_is_refused() {
    each_target(|project, target| {
        target.run("CREATE TABLE t (id INT, note TEXT)");
        project.write("log.jsonl", inserts([1]));
        project.run("check p.yaml --connect").exited(3, &["t has no PRIMARY KEY", "own `key`"]);
    });
}

#[test]
fn a_column_that_would_round_is_refused() {
    each_target(|project, target| {
        target.run("CREATE TABLE t (id INT PRIMARY KEY, note DECIMAL(30,1))");
        let log = message("INSERT", &[(1, "12345678901234567.25")], Value::Null);
        project.write("log.jsonl", log.replace("varchar(200)", "decimal(30,2)"));
        let code = if target.url.starts_with("sqlite") { 1 } else { 3 };
        project.once().exited(code, &["column `note` of t", "alter"]);
    });
}

#[test]
fn a_second_run_fences_off_the_first() {
    each_target(|project, target| {
        project.write("log.jsonl", "");
        let (first, _second) = (project.follow(), project.follow());

        project.append("log.jsonl", &keyless(&inserts(1..=3)));

        first.wait().exited(1, &["has taken over"]);
        target.wait_for("SELECT id FROM t", &["1", "2", "3"]);
    });
}

#[test]
fn the_labels_of_an_enum_stay_text() {
    let (project, target) = (Project::default(), MYSQL.database());
    let label = "text COLLATE utf8mb4_bin); DROP TABLE t; --";
    project.write("log.jsonl", inserts([1]).replace(r#""int""#, &format!(r#""enum('{label}')""#)));
    canal::read_log(&project, &target, "");
    project.once().succeeded();
    target.assert_holds("SELECT id FROM t", &[label]);
}

#[test]
fn checkpoints_of_a_later_format_are_left_alone() {
    let (project, target) = canal::project(&inserts([1]), "");
    project.once().succeeded();
    target.run("UPDATE _weir_pipelines SET format = 99");
    project.once().exited(3, &["format 99"]);
}

#[test]
fn a_dropped_table_is_copied_again_and_the_state_folder_is_not_needed() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE a (n INT); CREATE TABLE b (n INT); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)");
    project.manifest(&source, &target, "");
    project.once().succeeded();

    target.run("DROP TABLE a");
    project.run("run p.yaml --once --state other").exited(0, &["a is gone"]);

    target.assert_holds("SELECT * FROM a, b", &["1|2"]);
}

#[test]
fn a_first_copy_into_a_table_that_has_rows_warns() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)");
    project.manifest(&source, &target, "");
    assert!(!project.once().succeeded().stderr.contains("WARN"));

    project.manifest(&source, &target, "name: renamed");
    project.once().exited(0, &["t already has rows"]);
}

#[test]
fn a_table_that_is_read_cannot_be_the_target() {
    let (project, source) = (Project::default(), MYSQL.database());
    source.run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)");
    project.manifest(&source, source.with("").replace("127.0.0.1", "localhost"), "");
    for command in ["check p.yaml --connect", "run p.yaml"] {
        project.run(command).exited(2, &["reads and writes"]);
    }

    project.manifest(source.with("tables: [t]"), &source, "tables: [{match: t, to: u}]");
    project.once().succeeded();
    source.assert_holds("SELECT * FROM t, u", &["1|1"]);
}

#[test]
fn postgres_names_the_column_and_row_that_do_not_fit() {
    for (columns, cause) in [
        ("id SMALLINT PRIMARY KEY", "`id` of t cannot take 70000"),
        ("id INT PRIMARY KEY, note CHAR(2)", "`note`"),
    ] {
        let (project, target) = (Project::default(), POSTGRES.database());
        target.run(&format!("CREATE TABLE t ({columns})"));
        project.write("log.jsonl", inserts([70_000]));
        canal::read_log(&project, &target, "");
        project.once().exited(1, &[cause, "the row with id = 70000"]);
    }
}

#[test]
fn postgres_replaces_a_new_columns_default_that_it_cannot_hold() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)");
    project.manifest(&source, &target, "");
    project.once().succeeded();

    source.run("SET sql_mode = ''; ALTER TABLE t ADD day DATE NOT NULL DEFAULT '0000-00-00'");
    project.once().exited(0, &["column `day` of t were replaced by NULL"]);

    target.assert_holds("SELECT id, day FROM t", &["1|NULL"]);
    project.run("verify p.yaml").succeeded();
}

#[test]
fn a_keyless_delete_takes_its_row_from_one_partition_only() {
    let (project, target) = (Project::default(), POSTGRES.database());
    target.run(
        "CREATE TABLE t (id int, note text, own serial) PARTITION BY LIST (own);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t DEFAULT",
    );
    canal::read_log(&project, &target, "");
    let rows = [(1, "a"), (1, "a")];
    let log = message("INSERT", &rows, Value::Null) + &message("DELETE", &rows[1..], Value::Null);
    project.write("log.jsonl", keyless(&log));

    project.once().succeeded();

    target.assert_holds("SELECT id, note FROM t", &["1|a"]);
}

#[test]
fn missing_grants_are_named() {
    for (server, grant) in [(&POSTGRES, ""), (&MYSQL, "GRANT SELECT ON *.* TO onlooker")] {
        let (project, target) = (Project::default(), server.database());
        target.run(&format!("CREATE USER onlooker; {grant}"));
        project.write("log.jsonl", inserts([1]));
        project.manifest(
            "{type: file, path: log.jsonl}",
            target.with("").replace("root@", "onlooker@"),
            "converter: canal-json",
        );
        project.run("check p.yaml --connect").exited(3, &["onlooker", "CREATE"]);

        target.run("CREATE TABLE t (id INT PRIMARY KEY); GRANT SELECT, INSERT, UPDATE, DELETE ON t TO onlooker");
        if target.url.starts_with("postgres") {
            project
                .run("check p.yaml --connect")
                .exited(3, &["t lacks columns", "OWNER TO onlooker"]);
        }
    }
}

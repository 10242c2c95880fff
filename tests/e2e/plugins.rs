//! The sandbox, and the examples in it.

use std::fs;

use weir_tests::{MYSQL, POSTGRES, Project, guest};

use crate::canal::{self, inserts};

fn faulty(fault: &str) -> String {
    format!(
        "filters: [{{plugin: probe.wasm, config: {{fault: {fault}, id: 3}}, limits: {{time: 3s, memory: 32MiB}}}}]"
    )
}

#[test]
fn a_plugin_that_misbehaves_is_stopped_and_its_rows_are_not_passed() {
    for (fault, words) in [
        ("loop", &["time limit of 3s"][..]),
        ("panic", &["this row is too much for me", "in <probe::Probe"]),
        ("eat", &["memory limit of 32.0 MiB"]),
        ("recurse", &["stack"]),
        ("reject", &["in the row with id = 3: not this one"]),
        ("overflow", &["column `version`: 1048576 is not a value of type int16"]),
    ] {
        let (project, target) = canal::project(&inserts(1..=2), &faulty(fault));
        project.once().succeeded();
        project.append("log.jsonl", &inserts(3..=4));

        project.once().exited(1, &[&["plugin probe.wasm"], words].concat());
        target.assert_holds("SELECT id FROM t", &["1", "2"]);

        canal::read_log(&project, &target, "filters: [{plugin: probe.wasm}]");
        project.once().succeeded();
        target.assert_holds("SELECT id FROM t", &["1", "2", "3", "4"]);
    }
}

#[test]
fn in_a_folder_the_other_pipelines_go_on_and_a_mended_one_resumes() {
    let (project, target) = canal::project(&inserts([1]), "filters: [{plugin: probe.wasm}]");
    let base = fs::read_to_string(project.path("p.yaml"))
        .unwrap()
        .replace("filters: [{plugin: probe.wasm}]", "");
    let manifest = |name: &str, filters: &str| {
        format!("{base}tables: [{{match: t, to: t_{name}}}]\n{filters}")
    };
    for fault in ["loop", "panic", "eat"] {
        project.write(&format!("{fault}.yaml"), manifest(fault, &faulty(fault)));
    }
    project.write("broken.yaml", "source: [");
    let weir = project.start("run .");
    target.wait_for("SELECT id FROM t_loop, t_panic USING (id), t_eat USING (id)", &["1"]);

    project.append("log.jsonl", &inserts([3]));
    weir.wait_for_log("has stopped", 4);
    project.append("log.jsonl", &inserts([4]));
    target.wait_for("SELECT id FROM t", &["1", "3", "4"]);
    target.assert_holds("SELECT id FROM t_loop", &["1"]);

    project.write("loop.yaml", manifest("loop", ""));
    project.write("later.yaml", manifest("later", ""));
    target.wait_for("SELECT id FROM t_loop JOIN t_later USING (id)", &["1", "3", "4"]);
    assert!(weir.terminate().stdout.contains("`panic` stopped with an error"));
}

#[test]
fn a_plugin_sees_no_files_and_no_environment() {
    let (project, target) = canal::project(&inserts([3]), &faulty("pry"));
    project.write("probe.wasm", weir_tests::probe(9));
    project.once().succeeded();
    target.assert_holds("SELECT version FROM t", &["0"]);
}

#[test]
fn a_core_module_loads_like_a_component_and_both_are_cached() {
    let (project, target) = canal::project(&inserts([1]), "filters: [{plugin: probe.wasm}]");
    project.write("probe.wasm", guest("core/probe"));
    assert_eq!(guest("core/probe")[4], 1);

    project.run("run p.yaml --once --state elsewhere").succeeded();

    target.assert_holds("SELECT id, version FROM t", &["1|0"]);
    assert!(project.path("elsewhere/cache/modules").read_dir().unwrap().next().is_some());
    assert!(!project.path(".weir").exists());
}

#[test]
fn a_bad_config_or_a_missing_column_is_found_before_a_row_moves() {
    let (project, _target) = canal::project(
        &inserts([1]),
        "filters: [{plugin: mask_email.wasm, config: {colums: [a]}}]",
    );
    project
        .run("check p.yaml")
        .exited(2, &["plugin mask_email.wasm", "unknown field `colums`", "p.yaml:4:"]);

    let (project, _target) =
        canal::project(&inserts([1]), "filters: [{plugin: active_users.wasm}]");
    project
        .run("check p.yaml")
        .exited(2, &["on shop.t", "column `flag` is not in the table, which has id, note"]);
}

#[test]
fn the_examples_chain_and_a_split_row_follows_its_updates() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE u (id INT PRIMARY KEY, flag INT, email VARCHAR(40), tags TEXT);
        INSERT INTO u VALUES (1, 0, 'one@Example.com', 'a,b'), (2, 0, NULL, 'b'), (3, 1, 'three@example.com', 'c')",
    );
    let filters = ["active_users", "email_domain", "mask_email", "split_tags"]
        .map(|it| format!("{{plugin: {it}.wasm}}"));
    project.manifest(&source, &target, &format!("filters: [{}]", filters.join(", ")));
    project.once().succeeded();
    target.assert_holds(
        "SELECT id, email, email_domain FROM u",
        &["1|o***@Example.com|example.com", "2|NULL|NULL"],
    );
    target.assert_holds("SELECT * FROM u_tags", &["1|a", "1|b", "2|b"]);

    source.run("UPDATE u SET tags = 'b,z' WHERE id = 1; UPDATE u SET flag = 1 - flag WHERE id > 1; UPDATE u SET id = 7 WHERE id = 3");
    project.once().succeeded();

    target.assert_holds("SELECT id FROM u", &["1", "7"]);
    target.assert_holds("SELECT * FROM u_tags", &["1|b", "1|z", "7|c"]);
}

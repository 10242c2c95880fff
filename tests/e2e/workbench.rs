//! `plugin`, `dev`, `test`, `tap` and `diff`, and what editors and shells are given.

use std::{fs, process::Command};

use weir_tests::{Database, MYSQL, Project, Running, Workload, guest, repository, source, written};

use crate::canal::{self, inserts};

const MINE: &str = "filters: [{plugin: mine/plugin.wasm}]";

fn users() -> Database {
    let source = MYSQL.database();
    source.run(
        "CREATE TABLE users (id INT PRIMARY KEY, flag INT, email TEXT);
        INSERT INTO users VALUES (1, 0, 'ada@example.com'), (2, 1, 'bob@example.com')",
    );
    source
}

/// Writes a manifest that names a server which is not there, and a secret which is not set.
fn offline(tests: &str) -> Project {
    let project = Project::default();
    let source = "{type: mysql, url: 'mysql://weir:${UNSET}@127.0.0.1:1/shop'}";
    project.manifest(
        source,
        project.sqlite(),
        &format!("filters: [{{plugin: mask_email.wasm}}]\ntests:\n{tests}"),
    );
    project
}

#[test]
fn dev_shows_each_save_its_errors_and_its_crashes_and_writes_nothing() {
    let (project, users) = (Project::default(), users());
    project.new_filter("c");
    project.write(
        "p.yaml",
        format!("source: {users}\nloader: {{type: sqlite, path: target.db}}\n{MINE}"),
    );
    let mask = fs::read_to_string(source("c", "mask")).unwrap();
    let weir = project.start("dev p.yaml");
    weir.wait_for_output("2 changes: 2 passed, 0 dropped");
    users.run("DROP TABLE users");

    project.write("mine/plugin.c", &mask);
    weir.wait_for_output("2 changes differ since the last build: 1 in `email`, 1 now dropped.");
    assert!(weir.output().contains("***@example.com"));
    project.write("mine/plugin.c", mask.replace("int64_t flag;", "int64_t flag"));
    weir.wait_for_log("error: expected ';'", 1);
    project.write("mine/plugin.c", &mask);
    project.write("mine/stray.c", "#error stray");
    weir.wait_for_log("stray.c:1:2: error: stray", 1);
    fs::remove_file(project.path("mine/stray.c")).unwrap();
    weir.wait_for_output("No difference since the last build.");
    project.write(
        "mine/plugin.c",
        mask.replace(
            "weir_buffer masked = {0};",
            "weir_buffer masked = {0}; if (hidden) __builtin_trap();",
        ),
    );
    weir.wait_for_log("__builtin_trap();", 1);
    project.write("mine/plugin.c", &mask);
    project.append("p.yaml", "\ntables: [{match: users, where: id > 1}]");
    weir.wait_for_output("0 passed, 2 dropped");

    assert!(!project.path("target.db").exists());
}

#[test]
fn dev_needs_no_secret_of_the_target_warns_of_a_filters_and_leaves_a_pipe_alone() {
    let project = Project::default();
    let rules = "converter: csv\nfilters: [{plugin: mask_email.wasm, config: {columns: ['${MASKED}']}}]\ntables: [{match: t, key: [id]}]";
    let loader = "{type: postgres, url: '${TARGET}'}";
    project.write("t.csv", "id,unset\n1,ada@example.com\n");
    project.manifest("{type: file, path: t.csv}", loader, rules);
    project
        .run("dev p.yaml --once")
        .printed(&["a***@example.com"])
        .exited(0, &["MASKED is not set"]);

    project.manifest("{type: file, path: '-'}", loader, rules);
    project.run("dev p.yaml --once --resample").exited(2, &["the source is a pipe"]);
}

#[test]
fn dev_loads_the_target_when_asked() {
    let (project, target) = canal::project(&inserts([1]), "filters: [{plugin: probe.wasm}]");
    project.run("dev p.yaml --once").printed(&["1 change: 1 passed"]).succeeded();
    assert!(target.try_run("SELECT * FROM t").is_err());

    let _weir = project.start("dev p.yaml --load");

    target.wait_for("SELECT id, version FROM t", &["1|0"]);
}

#[test]
fn a_python_plugins_faults_are_each_shown_once_with_their_remedy() {
    let (project, _) = canal::project(&inserts(1..=3), "");
    project.new_filter("python");
    project.append("p.yaml", MINE);
    let code = "import weir\n@weir.filter\ndef apply(row):
    if row['id'] == 0:\n        import wave\n    raise ValueError(f'fault {row[\"id\"] % 2}')\n";

    project.write("mine/plugin.py", code.replace("(row):", "(row)"));
    let log = project.run("dev p.yaml --once").exited(2, &["line 3", "expected ':'"]).stderr;
    assert!(log.lines().count() < 8, "{log}");

    project.write("mine/plugin.py", code);
    let log = project.run("dev p.yaml --once").exited(0, &["fault 0"]).stderr;
    assert_eq!(log.matches("fault 1").count(), 1, "{log}");

    project.write("log.jsonl", inserts([0]));
    project.write("mine/plugin.py", code);
    let stale = "mine/plugin.wasm is older than its source";
    project.run("check p.yaml").exited(0, &[stale]);
    project.once().exited(1, &[stale, "add `import wave`"]);
}

#[test]
fn a_new_plugin_overwrites_nothing_and_a_missing_tool_is_named_with_its_command() {
    for (language, command) in [
        ("rust", "rustup"),
        ("go", "install go"),
        ("python", "pip install componentize-py"),
        ("js", "install nodejs"),
        ("c", "install clang"),
    ] {
        let project = Project::default();
        project.new_filter(language);
        project
            .run(&format!("plugin new mine --lang {language}"))
            .exited(2, &["would be overwritten"]);
        let mut build = project.command("plugin build mine");
        Running::new(build.env("PATH", project.path("nowhere")))
            .wait()
            .exited(2, &["is not installed", command]);
    }
}

#[test]
fn a_test_runs_with_no_server_and_fails_with_the_difference() {
    let case = |name: &str, rows: &str| {
        let changes = "[{insert: {id: 1, email: ada@example.com}}, {insert: {id: 2, email: bob@example.com}}]";
        format!(
            "- {{name: {name}, table: users, changes: {changes}, expect: {{users: [{rows}]}}}}\n"
        )
    };
    let right = case("right", "{id: 1, email: a***@example.com}, {id: 2}");
    let project = offline(&(right + &case("wrong", "{id: 1, email: ada@example.com}, {id: 3}")));

    project.run("test p.yaml right").printed(&["1 test passed, 0 failed"]).succeeded();
    let words = [
        "FAIL wrong (p.yaml:6:",
        "ada@example.com",
        "a***@example.com",
        "- {id: 3}",
        "+ {id: 2",
        "1 test passed, 1 failed",
    ];
    project.run("test p.yaml").printed(&words).exited(1, &[]);
    project.run("test p.yaml other").exited(2, &["has no test whose name holds `other`"]);
}

#[test]
fn a_mistake_in_a_test_is_pointed_at() {
    for (case, cause) in [
        ("table: t, changes: [{insert: {id: 1}}]", "expects nothing"),
        ("changes: [{insert: {id: 1}}], error: x", "to no table"),
        ("table: t, columns: {id: integer}, changes: [], error: x", "`integer` is not a type"),
        (
            "table: t, columns: {id: int16}, changes: [{insert: {id: 99999}}], error: x",
            "cannot hold",
        ),
        (
            "table: t, changes: [{insert: {id: 1}}, {delete: {email: a}}], error: x",
            "lacks its row's key",
        ),
    ] {
        offline(&format!("- {{name: a, {case}}}"))
            .run("test p.yaml")
            .exited(2, &[cause, "p.yaml:5:"]);
    }
}

#[test]
fn a_filter_that_is_no_function_of_its_row_fails_its_tests() {
    let project = Project::default();
    let filter = "filters: [{plugin: rogue.wasm, config: {act: count}}]";
    let tests = "tests: [{name: a, table: t, changes: [{insert: {id: 1, note: a}}], expect: {t: [{id: 1}]}}]";
    project.manifest(
        "{type: mysql, url: 'mysql://127.0.0.1:1/shop'}",
        project.sqlite(),
        &format!("{filter}\n{tests}"),
    );

    project.run("test p.yaml").exited(1, &["run twice, column `note` of t had another value"]);
}

#[test]
fn a_filter_that_takes_an_absent_cell_for_a_value_cannot_reject_the_change() {
    let project = Project::default();
    let sample = r#"{"table":{"database":"d","name":"t","columns":{"id":"int32","note":"text","n":"int32"},"key":["id"]}}
{"insert":{"id":1,"note":"one","n":1}}
{"update":{"n":2},"before":{"id":1}}"#;
    project.write("sample.jsonl", sample);
    let filter = "filters: [{plugin: rogue.wasm, config: {act: picky}}]";
    project.manifest("{type: mysql, url: 'mysql://127.0.0.1:1/shop'}", project.sqlite(), filter);

    project.run("dev p.yaml --once --sample sample.jsonl").printed(&["2 passed"]).succeeded();
}

#[test]
fn tap_samples_each_stage_and_records_what_dev_and_diff_replay() {
    let (project, source) = (Project::default(), users());
    let target = project.sqlite();
    let rules = "filters: [{plugin: mask_email.wasm}]\ntables: [{match: users, where: flag = 0, to: people}]";
    project.manifest(&source, &target, rules);
    project.run("tap p.yaml").exited(3, &["it is not running"]);
    let weir = project.follow();
    target.wait_for("SELECT id FROM people", &["1"]);
    let insert =
        |_: &mut _, id| format!("INSERT INTO users VALUES ({id} + 10, {id} % 2, 'cy@example.com')");
    let workload = Workload::start(&source, 1, 0, insert);

    let tap = |arguments: &str| {
        project.run(&format!("tap p.yaml --count 20 --rate 1000 {arguments}")).succeeded().stdout
    };
    assert!(tap("--stage source").contains("flag: 1"));
    let kept = tap("--stage where");
    assert!(kept.contains("cy@example.com") && !kept.contains("flag: 1"), "{kept}");
    assert!(tap("--stage filter-1").contains("c***@example.com"));
    assert!(tap("--stage target").contains("people"));
    tap("--record sample.jsonl");
    drop(workload);
    weir.terminate().succeeded();
    source.run("DROP TABLE users");

    project
        .run("dev p.yaml --once --sample sample.jsonl")
        .printed(&["c***@example.com"])
        .succeeded();
    project
        .run("diff p.yaml --sample sample.jsonl --plugin mask_email.wasm --exit-code")
        .printed(&["No difference"])
        .succeeded();
}

#[test]
fn a_tap_that_is_never_read_does_not_hold_the_pipeline_back() {
    let (project, target) = canal::project(&inserts([0]), "");
    let _weir = project.follow();
    target.wait_for("SELECT COUNT(*) FROM t", &["1"]);
    let tap = project.start("tap p.yaml --rate 100000");
    tap.wait_for_log("tapping", 1);
    tap.signal(rustix::process::Signal::STOP);

    project.append("log.jsonl", &inserts(1..60_000));

    target.wait_for("SELECT COUNT(*) FROM t", &["60000"]);
}

#[test]
fn diff_reports_what_a_candidate_would_change_in_real_rows_and_writes_nothing() {
    let (project, source) = (Project::default(), users());
    project.manifest(
        &source,
        "{type: sqlite, path: target.db}",
        "filters: [{plugin: mask_email.wasm}]",
    );
    project.write("new.wasm", written("c", "mask"));
    project.write("alerter.wasm", guest("alerter"));
    let files = || project.path("").read_dir().unwrap().count();
    let before = files();

    let words = [
        "a***@example.com",
        " ***@example.com",
        "2 changes differ with the new plugin: 1 in `email`, 1 now dropped.",
    ];
    project.run("diff p.yaml --plugin new.wasm").printed(&words).succeeded();

    project.run("diff p.yaml --plugin new.wasm --exit-code").exited(1, &[]);
    project.run("diff p.yaml --plugin alerter.wasm").exited(2, &["is an alerter"]);
    assert_eq!(files(), before);
}

#[test]
fn the_schema_takes_the_manifests_that_weir_takes_and_no_unknown_key() {
    let project = Project::default();
    project.write("schema.json", project.run("schema").succeeded().stdout);
    let is_valid = |path| {
        let mut check = Command::new("check-jsonschema");
        let output =
            check.arg("--schemafile").arg(project.path("schema.json")).arg(path).output().unwrap();
        output
            .status
            .success()
            .then_some(())
            .ok_or_else(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let folders =
        ["pipelines", "tests/guests/languages"].map(|it| repository().join(it).read_dir().unwrap());
    for path in folders.into_iter().flatten().map(|it| it.unwrap().path()) {
        if path.extension().is_some_and(|it| it == "yaml") {
            is_valid(path).unwrap();
        }
    }

    for more in ["ordr: table", "order: random", "filters: [{plugn: a}]"] {
        project.write(
            "p.yaml",
            format!("source: {{type: file, path: a}}\nloader: {{type: sqlite, path: b}}\n{more}"),
        );
        assert!(is_valid(project.path("p.yaml")).is_err(), "{more}");
    }
}

#[test]
fn bash_completes_a_command() {
    let project = Project::default();
    project.write("weir.bash", project.run("completions bash").succeeded().stdout);
    let script = "source weir.bash; COMP_WORDS=(weir plugin ins); COMP_CWORD=2; _weir weir ins plugin; echo $COMPREPLY";

    let output =
        Command::new("bash").args(["-c", script]).current_dir(project.path("")).output().unwrap();

    assert_eq!(String::from_utf8_lossy(&output.stdout), "inspect\n");
}

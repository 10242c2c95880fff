//! The same checks of each language's SDK, on plugins that are built from source.

use std::{fs, time::SystemTime};

use serde_json::Value;
use weir_tests::{
    LANGUAGES, MYSQL, POSTGRES, Project, Web, Workload, documented, repository, source, template,
    written,
};

use crate::canal::{self, inserts, message};

const SUFFIX: &str = "config: {suffix: ''}";

macro_rules! in_each_language {
    ($($(#[$attribute:meta])* $check:ident),+ $(,)?) => {$(
        mod $check {
            in_each_language!(@ $(#[$attribute])* $check rust);
            in_each_language!(@ $(#[$attribute])* $check go);
            in_each_language!(@ $(#[$attribute])* $check python);
            in_each_language!(@ $(#[$attribute])* $check js);
            in_each_language!(@ $(#[$attribute])* $check c);
        }
    )+};
    (@ $(#[$attribute:meta])* $check:ident $language:ident) => {
        #[test]
        $(#[$attribute])*
        fn $language() {
            super::$check(stringify!($language));
        }
    };
}

in_each_language! {
    a_filter_conforms,
    a_converter_conforms,
    a_loader_gets_each_change_with_its_position,
    an_alerter_is_told_of_a_stop,
    #[ignore = "slow"] ten_million_rows_pass_in_flat_memory,
    #[ignore = "slow"] the_templates_run,
    #[ignore = "slow"] the_filters_in_the_docs_run,
}

/// A project with the suite for a role, and that language's plugin.
fn suite(language: &str, role: &str) -> Project {
    let (project, folder) = (Project::default(), repository().join("tests/guests/languages"));
    let code = fs::read_to_string(source(language, role)).unwrap();
    let crash = code.lines().position(|it| it.contains("too much")).map_or(0, |it| it + 1);
    let suite = fs::read_to_string(folder.join(role).with_extension("yaml")).unwrap();
    let line = format!("{}:{crash}", weir_tests::entry(language));
    project.write("p.yaml", suite.replace("LANGUAGE", language).replace("CRASH_LINE", &line));
    project.write("partial.jsonl", fs::read(folder.join("partial.jsonl")).unwrap());
    project.plugin(&format!("{role}/plugin.wasm"), &written(language, role));
    project
}

fn a_filter_conforms(language: &str) {
    suite(language, "filter")
        .run("test p.yaml")
        .printed(&["13 tests passed, 0 failed"])
        .succeeded();
}

fn a_converter_conforms(language: &str) {
    suite(language, "converter")
        .run("test p.yaml")
        .printed(&["3 tests passed, 0 failed"])
        .succeeded();
}

fn a_loader_gets_each_change_with_its_position(language: &str) {
    let (project, web) = (Project::default(), Web::default());
    let log = [
        message("INSERT", &[(1, "żółw"), (2, "two")], Value::Null),
        message("UPDATE", &[(1, "one")], serde_json::json!([{"note": "żółw"}])),
        message("DELETE", &[(2, "two")], Value::Null),
        message("TRUNCATE", &[], Value::Null),
        inserts([3]).replace("\"new\"", "null"),
    ];
    project.write("log.jsonl", log.concat());
    project.plugin("l.wasm", &written(language, "loader"));
    canal::read_log(&project, format!("{{plugin: l.wasm, {}}}", web.keys("/")), "");
    web.refuse(503);

    project.once().exited(0, &["the server answered 503"]);

    let expected = [
        "insert 1 żółw @1.0.0",
        "insert 2 two @1.1.0",
        "update 1 one @2.0.0",
        "delete 2 @3.0.0",
        "truncate @4.0.0",
        "insert 3 NULL @5.0.0",
    ];
    assert_eq!(web.lines(), expected.map(|it| format!("shop.t {it}")));
    assert_eq!(web.received()[0].from, language);
}

fn an_alerter_is_told_of_a_stop(language: &str) {
    let (web, (project, target)) = (Web::default(), canal::project("nonsense\n", ""));
    project.plugin("a.wasm", &written(language, "alerter"));
    canal::read_log(&project, &target, &format!("alerts: [{{plugin: a.wasm, {}}}]", web.keys("/")));
    web.refuse(429);

    project.once().exited(1, &[]);

    let alert = web.wait_for(" p stopped critical ");
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(now - alert.split(' ').next().unwrap().parse::<u64>().unwrap() < 600, "{alert}");
    assert!(alert.contains("log.jsonl"), "{alert}");
}

fn ten_million_rows_pass_in_flat_memory(language: &str) {
    let project = Project::default();
    project.plugin("mask.wasm", &written(language, "mask"));
    // The baseline is at a tenth of the rows, and JavaScript's collector settles only after 3M.
    let rows = if language == "js" { 40_000_000 } else { 10_000_000 };

    let output =
        project.command(&format!("plugin bench mask.wasm --rows {rows} --json")).output().unwrap();

    let figures: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let [rows, early, peak] =
        ["rows", "early_bytes", "peak_bytes"].map(|it| figures[it].as_u64().unwrap());
    assert!(rows >= 10_000_000 && figures["instances"] == 1, "{figures}");
    assert!(peak <= early + early / 10 + (1 << 20), "{figures}");
}

fn the_templates_run(language: &str) {
    let project = Project::default();
    for role in ["filter", "converter", "loader", "alerter"] {
        project.plugin(&format!("{role}.wasm"), &template(language, role));
    }
    project.write("log.txt", "colour=red\n");
    let roles = "converter: {plugin: converter.wasm}\nfilters: [{plugin: filter.wasm}]\nalerts: [{plugin: alerter.wasm}]";
    project.manifest("{type: file, path: log.txt}", "{plugin: loader.wasm}", roles);
    let log = project.once().exited(0, &["plugin loader.wasm: pairs: ", "colour", "red"]).stderr;
    assert!(!log.contains("WARN"), "{log}");

    project.append("log.txt", "nonsense\n");
    project.once().exited(1, &["the message has no `=`", "alert from p: stopped: "]);
}

fn the_filters_in_the_docs_run(language: &str) {
    let (project, page) =
        (Project::default(), fs::read_to_string(repository().join("docs/developing.md")).unwrap());
    project.plugin("a.wasm", &documented(language, 0));
    project.plugin("b.wasm", &documented(language, 1));
    let filters = "filters: [{plugin: a.wasm, tables: [t_user]}, {plugin: b.wasm, tables: [t], config: {over: 5}}]";
    let tests = page.split("```").find_map(|it| it.strip_prefix("yaml")).unwrap();
    let more = "  - {name: b, table: t, changes: [{insert: {id: 1, quantity: 6}}], expect: {t: [{large: true}]}}";
    project.manifest(
        "{type: mysql, url: 'mysql://127.0.0.1:1/shop'}",
        project.sqlite(),
        &[filters, tests, more].concat(),
    );

    project.run("test p.yaml").printed(&["2 tests passed, 0 failed"]);
}

#[test]
#[ignore = "slow"]
fn the_typescript_templates_run() {
    the_templates_run("ts");
}

#[test]
fn a_python_loader_that_would_never_be_awaited_is_not_built() {
    let project = Project::default();
    project.run("plugin new mine --lang python --role loader").succeeded();
    let code = fs::read_to_string(source("python", "loader")).unwrap();
    project.write(
        "mine/plugin.py",
        code.replace("def load", "async def load").replace("import weir.http", ""),
    );

    project.run("plugin build mine").exited(2, &["cannot be async"]);
}

#[test]
fn a_misspelled_key_in_a_go_plugins_config_is_not_taken_for_zero() {
    let (project, target) = canal::project(&inserts([1]), "");
    project.plugin("f.wasm", &written("go", "filter"));
    canal::read_log(&project, &target, "filters: [{plugin: f.wasm, config: {sufix: x}}]");

    project.once().exited(2, &["unknown field \"sufix\""]);
}

#[test]
fn one_pipeline_chains_three_languages() {
    let (project, target) = canal::project(&inserts(1..=2), "");
    let filters = ["go", "python", "c"].map(|language| {
        project.plugin(&format!("{language}.wasm"), &written(language, "filter"));
        format!("{{plugin: {language}.wasm, {SUFFIX}}}")
    });
    canal::read_log(&project, &target, &format!("filters: [{}]", filters.join(", ")));

    project.once().succeeded();

    target.assert_holds("SELECT * FROM t", &["1|new/go/python/c", "2|new/go/python/c"]);
}

#[test]
fn a_filter_is_swapped_for_one_in_each_other_language_under_load_and_order_holds() {
    let plugins = LANGUAGES.map(|(language, _)| written(language, "filter"));
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, note TEXT); INSERT INTO t VALUES (1, 0, '')",
    );
    project.plugin("f.wasm", &plugins[0]);
    let history =
        format!("filters: [{{plugin: f.wasm, {SUFFIX}}}]\ntables: [{{match: t, mode: append}}]");
    project.manifest(&source, &target, &history);
    project.once().succeeded();
    let weir = project.follow();
    let workload = Workload::start(&source, 1, 0, |_, _| "UPDATE t SET n = n + 1".into());

    for (plugin, nth) in plugins.iter().zip(0..).skip(1) {
        project.write("f.wasm", plugin);
        weir.wait_for_log("reloaded", nth);
        workload.advance(50);
        target.wait_for(
            &format!("SELECT DISTINCT 1 FROM t WHERE note = '/{}'", LANGUAGES[nth].0),
            &["1"],
        );
    }
    drop(workload);

    let last = source.number("SELECT n FROM t");
    target.wait_for("SELECT MAX(n) FROM t", &[last.to_string()]);
    assert_eq!(
        target.run("SELECT n FROM t ORDER BY _sequence"),
        Vec::from_iter((0..=last).map(|it| it.to_string()))
    );
    let mut notes = target.run("SELECT note FROM t ORDER BY _sequence");
    notes.dedup();
    assert_eq!(notes, LANGUAGES.map(|(language, _)| format!("/{language}")));
}

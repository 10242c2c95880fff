//! What a plugin can reach, and what becomes of one that breaks the rules.

use std::{fs, io::ErrorKind, net::TcpListener, os::unix::fs::symlink};

use weir_tests::{Database, Project, Running, Web, written};

use crate::canal::{self, inserts};

fn rogue(act: &str, on: &str, allow: &str) -> (Project, Database) {
    let keys = format!(
        "config: {{act: {act}, on: '{on}'}}, allow: {{{allow}}}, limits: {{time: 3s, memory: 32MiB}}"
    );
    let (project, target) =
        canal::project(&inserts([1]), &format!("filters: [{{plugin: rogue.wasm, {keys}}}]"));
    fs::create_dir(project.path("open")).unwrap();
    project.write("open/a", "public");
    project.write("secret", "private");
    symlink("../secret", project.path("open/link")).unwrap();
    (project, target)
}

fn posting(web: &Web, keys: &str) -> Project {
    let project = Project::default();
    project.write("log.jsonl", inserts([1]));
    project.plugin("l.wasm", &written("c", "loader"));
    canal::read_log(
        &project,
        format!("{{plugin: l.wasm, {keys}}}").replace("WEB", &web.address),
        "",
    );
    project
}

#[test]
fn a_folder_is_reached_only_if_listed_and_written_only_if_stated() {
    for (act, on, allow, outcome) in [
        ("read", "open/a", "", "denied"),
        ("read", "open/a", "dirs: [open]", "public"),
        ("read", "secret", "dirs: [open]", "denied"),
        ("read", "open/../secret", "dirs: [open]", "denied"),
        ("read", "open/link", "dirs: [open]", "denied"),
        ("write", "open/a", "dirs: [open]", "denied"),
        ("write", "open/link", "dirs: [{path: open, write: true}]", "denied"),
        ("write", "open/a", "dirs: [{path: open, write: true}]", "written"),
    ] {
        let (project, target) = rogue(act, on, allow);

        project.once().succeeded();

        target.assert_holds("SELECT note FROM t", &[outcome]);
        let [open, secret] =
            ["open/a", "secret"].map(|it| fs::read_to_string(project.path(it)).unwrap());
        assert_eq!((open == "written", &*secret), (outcome == "written", "private"), "{act} {on}");
    }
}

#[test]
fn each_language_with_files_names_a_folder_as_the_manifest_does() {
    for language in ["rust", "go", "python", "c"] {
        let (project, web) = (Project::default(), Web::default());
        project.write("log.jsonl", inserts([1]));
        project.plugin("l.wasm", &written(language, "loader"));
        fs::create_dir(project.path("out")).unwrap();
        for (write, code) in [(false, 1), (true, 0)] {
            let allow =
                format!("{{http: ['{}'], dirs: [{{path: out, write: {write}}}]}}", web.address);
            canal::read_log(
                &project,
                format!("{{plugin: l.wasm, config: {{url: '', path: out/lines}}, allow: {allow}}}"),
                "",
            );
            project.once().exited(code, if write { &[] } else { &["`write: true`"] });
            assert_eq!(project.path("out/lines").exists(), write, "{language}");
        }
        assert_eq!(
            fs::read_to_string(project.path("out/lines")).unwrap(),
            "shop.t insert 1 new @1.0.0\n"
        );
    }
}

#[test]
fn a_plugin_that_is_not_ready_to_start_is_tried_again() {
    let (project, target) = rogue("hesitate", "open/b", "dirs: [open]");
    let weir = project.follow();
    weir.wait_for_log("no open/b yet", 2);

    project.write("open/b", "");

    target.wait_for("SELECT id FROM t", &["1"]);
}

#[test]
fn only_the_listed_variables_are_seen() {
    for (allow, seen) in [("", ""), ("env: [SHARED]", "SHARED=yes")] {
        let (project, target) = rogue("variables", "", allow);
        let mut run = project.command("run p.yaml --once");
        Running::new(run.env("SHARED", "yes").env("HIDDEN", "no")).wait().succeeded();
        target.assert_holds("SELECT note FROM t", &[seen]);
    }
}

#[test]
fn no_grant_opens_a_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (project, target) = rogue("connect", &address, &format!("http: ['{address}']"));

    project.once().succeeded();

    target.assert_holds("SELECT note FROM t", &["denied"]);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_request_and_each_redirect_reach_only_a_listed_port() {
    let (web, other) = (Web::default(), Web::default());
    let (address, refusal) =
        (&other.address, format!("{} is not in the plugin's `allow.http`", other.address));
    for url in [format!("{address}/hush"), format!("WEB/to/{address}/hush")] {
        let project =
            posting(&web, &format!("config: {{url: 'http://{url}'}}, allow: {{http: [WEB]}}"));
        assert!(!project.once().exited(1, &[&refusal]).stderr.contains("hush"));
    }
    assert!(other.received().is_empty());

    let both =
        format!("config: {{url: 'http://WEB/to/{address}'}}, allow: {{http: [WEB, '{address}']}}");
    posting(&web, &both).once().succeeded();
    assert_eq!(other.lines().len(), 1);
}

#[test]
fn a_redirect_never_turns_a_write_into_a_read() {
    let web = Web::default();
    posting(&web, &web.keys("/moved")).once().exited(1, &["the server answered 301"]);
    assert!(web.received().is_empty());
}

#[test]
fn a_missing_grant_is_reported_at_load_and_by_inspect() {
    let project = posting(&Web::default(), "config: {url: 'http://WEB'}");

    project
        .run("check p.yaml")
        .exited(2, &["sends HTTP requests, and is granted no host", "allow: {http:"]);
    project.run("plugin inspect l.wasm").printed(&[
        "loader",
        "weir:plugin@1.0.0",
        "allow.http, as it",
        "weir:plugin/http@1.0.0",
    ]);
    let web = Web::default();
    posting(&web, &web.keys("/"))
        .run("check p.yaml")
        .exited(0, &["opens files, and will find none"]);
    for language in ["rust", "go", "python", "js", "c"] {
        project.write("mask.wasm", written(language, "mask"));
        assert!(
            !project.run("plugin inspect mask.wasm").succeeded().stdout.contains("as it"),
            "{language}"
        );
    }
}

#[test]
fn a_plugin_that_waits_in_the_host_is_stopped_at_its_time_limit() {
    rogue("sleep", "", "").0.once().exited(1, &["time limit of 3s"]);

    let web = Web::default();
    let project = posting(&web, &format!("{}, limits: {{time: 1s}}", web.keys("/hang")));
    project
        .follow()
        .wait_for_log(&format!("time limit of 1s for one call, waiting for {}", web.address), 2);
}

#[test]
fn malformed_or_enormous_output_is_refused_and_nothing_is_loaded() {
    for (act, cause) in [
        ("far-column", "column 99, which is not in the table"),
        ("far-row", "which is not in the batch"),
        ("far-table", "declared no table 7"),
        ("far-offsets", "offsets do not fit"),
        ("not-utf8", "UTF-8"),
        ("too-few", "more or fewer values than rows"),
        ("wrong-form", "not of the form that carries type text"),
        ("endless-rows", "its output passed its memory limit"),
        ("endless-cells", "its output passed its memory limit"),
    ] {
        let (project, target) = rogue(act, "", "");
        project.once().exited(1, &["plugin rogue.wasm", cause]);
        assert!(target.try_run("SELECT * FROM t").unwrap_or_default().is_empty(), "{act}");
    }
}

#[test]
fn what_a_plugin_prints_is_logged_under_its_name_at_a_bounded_rate() {
    let log = rogue("chatter", "", "")
        .0
        .once()
        .exited(0, &["plugin rogue.wasm: line 0", "dropped so far"])
        .stderr;
    assert!(log.lines().count() < 400, "{}", log.lines().count());
}

//! `init`, `check`, exit codes and messages.

use std::{fs, process::Command};

use serde_json::{Value, json};
use weir_tests::{Database, KAFKA, LOGICAL, MYSQL, POSTGRES, Project, Running, guest, repository};

use crate::canal::{self, inserts};

const QUICKSTART_USERS: [&str; 3] =
    ["1|alpha@example.org", "3|charlie@example.com", "6|foxtrot@example.com"];

#[test]
fn the_quickstart_runs_alike_with_the_checked_in_plugin_and_a_fresh_build() {
    for fresh in [false, true] {
        let project = Project::default();
        project.run("init d").succeeded();
        if fresh {
            project.write("d/active_users.wasm", guest("active_users"));
        }

        let summary = project.run("run d/quickstart.yaml --once").succeeded().stdout;

        let tally: Vec<_> = summary.lines().nth(1).unwrap().split_whitespace().collect();
        assert_eq!(tally, ["quickstart", "shop.t_user", "t_user", "0", "5", "1", "2", "2"]);
        Database::sqlite(&project.path("d/quickstart.db"))
            .assert_holds("SELECT id, email FROM t_user", &QUICKSTART_USERS);
        assert!(
            project.run("run d/quickstart.yaml --once").succeeded().stdout.starts_with("0 changes")
        );
    }
}

#[test]
fn every_manifest_in_pipelines_runs() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run("CREATE TABLE t_user (id INT PRIMARY KEY, flag INT); INSERT INTO t_user VALUES (1, 0), (2, 1)");
    for file in
        fs::read_dir(repository().join("pipelines")).unwrap().map(|entry| entry.unwrap().path())
    {
        if file
            .extension()
            .is_some_and(|it| ["yaml", "jsonl", "wasm"].contains(&it.to_str().unwrap()))
        {
            project.write(file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        }
    }

    KAFKA.create("ogg.orders", 1, &[]);
    KAFKA.send(
        "ogg.orders",
        [r#"{"table":"SALES.ORDERS","op_type":"I","after":{"ORDER_ID":7,"TOTAL":0.50}}"#],
    );

    let members = LOGICAL.database();
    members.run("CREATE TABLE member (id INT PRIMARY KEY, flag INT); INSERT INTO member VALUES (1, 0), (2, 1)");

    let mut command = project.command("run .");
    let weir = Running::new(
        command
            .env("POSTGRES_SOURCE_URL", &members.url)
            .env("MYSQL_URL", &source.url)
            .env("POSTGRES_URL", &target.url)
            .env("NAMESRV_LISTEN", "127.0.0.1:0")
            .env("KAFKA_BROKERS", KAFKA.brokers()),
    );

    target.wait_for("SELECT * FROM t_user", &["1|0"]);
    target.wait_for("SELECT * FROM shop_t_user", &["1|0", "2|1"]);
    target.wait_for("SELECT * FROM orders", &["7|0.50"]);
    target.wait_for("SELECT * FROM member", &["1|0", "2|1"]);
    Database::sqlite(&project.path("active.db")).wait_for("SELECT id FROM member", &["1"]);
    Database::sqlite(&project.path("quickstart.db"))
        .wait_for("SELECT id, email FROM t_user", &QUICKSTART_USERS);
    Database::sqlite(&project.path("routes.db")).wait_for("SELECT count(*) FROM queues", &["0"]);
    weir.terminate().succeeded();
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::default();
    project.write("quickstart.yaml", "mine");
    project.run("init .").exited(2, &["quickstart.yaml exists"]);
    assert_eq!(fs::read(project.path("quickstart.yaml")).unwrap(), b"mine");
}

#[test]
fn check_points_at_the_line_and_writes_nothing() {
    let project = Project::default();
    let manifest =
        |condition| format!("converter: canal-json\ntables:\n  - match: t\n    where: {condition}");
    let (source, loader) = ("{type: file, path: log.jsonl}", "{type: sqlite, path: out.db}");
    project.write("log.jsonl", inserts([1]));

    project.manifest(source, loader, &manifest("nte = 'a'"));
    project.run("check p.yaml").exited(
        2,
        &["error: column `nte` is not in shop.t", "p.yaml:6:12", "did you mean `note`?"],
    );
    let report: Value =
        serde_json::from_str(&project.run("check p.yaml --json").exited(2, &[]).stdout).unwrap();
    assert_eq!(
        (&report["ok"], &report["manifests"][0]["errors"][0]["line"]),
        (&json!(false), &json!(6))
    );

    project.manifest(source, loader, &manifest("note = 'a'"));
    assert!(project.run("check . --connect").succeeded().stdout.contains("shop.t → t (key id)"));
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 2);
}

#[test]
fn a_refused_password_is_never_shown() {
    let (project, source) = (Project::default(), MYSQL.database());
    let url = source.url.replace("root@", "root:hunter2@");
    for more in ["", "ordr: table"] {
        project.manifest(
            format!("{{type: mysql, url: '{url}', tables: [t]}}"),
            project.sqlite(),
            more,
        );
        for arguments in
            ["check p.yaml --connect", "check p.yaml --connect --json", "run p.yaml --once"]
        {
            let ended = project.run(arguments).exited(if more.is_empty() { 3 } else { 2 }, &[]);
            assert!(!format!("{}{}", ended.stdout, ended.stderr).contains("hunter2"));
        }
    }
}

#[test]
fn once_does_not_claim_success_when_it_is_stopped_early() {
    let (project, target) = canal::project(&inserts(1..=1000), "limits: {rows_per_second: 20}");
    let weir = project.start("run p.yaml --once");
    target.wait_for("SELECT MIN(id) FROM t", &["1"]);
    weir.terminate().exited(1, &["stopped before the source's end"]);
}

#[test]
fn two_pipelines_of_one_name_are_refused() {
    let (project, _target) = canal::project("", "name: same");
    fs::copy(project.path("p.yaml"), project.path("q.yaml")).unwrap();
    project.run("run . --once").exited(2, &["also named `same`"]);
}

#[test]
#[ignore = "slow"]
fn once_gives_up_on_a_server_that_stays_down() {
    let (project, server) = (Project::default(), weir_tests::Server::postgres(&[]));
    canal::read_log(&project, server.database(), "");
    project.run("check p.yaml --connect").exited(2, &["no file matches"]);
    server.crash();
    project.write("log.jsonl", "");
    project.run("check p.yaml --connect").exited(3, &["cannot open postgres://127.0.0.1"]);
    project.once().exited(3, &["trying again", "gave up after 30 s"]);
}

#[test]
#[ignore = "slow"]
fn it_installs_from_git_and_from_its_packages() {
    let project = Project::default();
    let target =
        std::env::var_os("CARGO_TARGET_DIR").map_or(repository().join("target"), Into::into);
    let script = r#"set -eu
        cargo install --locked --git "file://$REPOSITORY" --root from-git
        cargo package --workspace --allow-dirty --no-verify --manifest-path "$REPOSITORY/Cargo.toml" --target-dir packed
        for crate in packed/package/weir*.crate; do tar -xzf "$crate"; done
        for folder in weir-[a-z]*; do echo "patch.crates-io.${folder%-*}.path = '$PWD/$folder'"; done >patches.toml
        cargo install --config patches.toml --path weir-[0-9]* --root from-packages
        for root in from-git from-packages; do
            $root/bin/weir init $root/d && $root/bin/weir run $root/d/quickstart.yaml --once
        done"#;

    let mut shell = Command::new("sh");
    shell
        .args(["-c", script])
        .current_dir(project.path(""))
        .env("REPOSITORY", repository())
        .env("CARGO_TARGET_DIR", target);
    let output = shell.output().unwrap();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for root in ["from-git", "from-packages"] {
        let database = Database::sqlite(&project.path(&format!("{root}/d/quickstart.db")));
        database.assert_holds("SELECT id, email FROM t_user", &QUICKSTART_USERS);
    }
}

#[test]
fn an_sqlite_file_alone_is_whole_once_weir_has_ended() {
    let project = Project::default();
    project.write("people.csv", "id,name\n1,Ada\n");
    let source = "{type: file, path: people.csv}\nconverter: csv";
    project.manifest(
        source,
        "{type: sqlite, path: target.db}",
        "tables: [{match: people, key: [id]}]",
    );
    // While another connection is open, none that closes moves the log into the file.
    let reader = project.sqlite();
    reader.run("PRAGMA journal_mode = WAL; SELECT * FROM sqlite_schema");

    project.once().succeeded();
    std::fs::copy(project.path("target.db"), project.path("copy.db")).unwrap();

    weir_tests::Database::sqlite(&project.path("copy.db"))
        .assert_holds("SELECT * FROM people", &["1|Ada"]);
}

#[test]
fn check_reads_the_settings_of_a_folders_node() {
    let project = Project::default();
    project.write("node.yaml", "name: a");
    project.run("check .").succeeded().printed(&["node.yaml: ok"]);
    project.run("check . --json").succeeded().printed(&[r#""node": {"#, r#""manifests": []"#]);

    project.write("node.yaml", "bogus: 1");
    project.run("check .").exited(2, &["unknown key `bogus`"]);
}

//! Several loaders for one source.

use std::{fs::File, process::Stdio};

use weir_tests::{
    Database, KAFKA, LOGICAL, MYSQL, Node, POSTGRES, Project, Running, Server, Workload, guest,
};

use crate::{faults::assert_no_resync, shop};

const USERS: &str = "CREATE TABLE t_user (id INT PRIMARY KEY, flag INT, email VARCHAR(40));
    INSERT INTO t_user VALUES (1, 0, 'a@x'), (2, 1, 'b@x');
    CREATE TABLE visit (page VARCHAR(9)); INSERT INTO visit VALUES ('home')";
const ALL_USERS: &str = "SELECT * FROM t_user";

fn write(project: &Project, source: impl std::fmt::Display, loaders: &[String], more: &str) {
    project
        .write("p.yaml", format!("source: {source}\nloaders: [{}]\n{more}\n", loaders.join(", ")));
}

fn sqlite(project: &Project, name: &str) -> Database {
    Database::sqlite(&project.path(&format!("{name}.db")))
}

#[test]
fn each_loader_has_its_own_tables_filters_and_mapping() {
    let (project, source, reports) = (Project::default(), MYSQL.database(), POSTGRES.database());
    let cache = project.sqlite();
    source.run(USERS);
    project.write("active.wasm", guest("active_users"));
    let own = "name: cache, only: [t_user], filters: [{plugin: active.wasm}], tables: [{match: t_user, to: active}]";
    write(
        &project,
        &source,
        &[reports.to_string(), cache.with(own)],
        "tables: [{match: t_user, drop: [email]}]",
    );

    let checked =
        project.run("check p.yaml --connect").succeeded().printed(&["cache: ", "postgres: "]);
    project.once().succeeded().printed(&["p/postgres", "p/cache"]);
    source.run("UPDATE t_user SET flag = 1 - flag; INSERT INTO visit VALUES ('cart')");
    project.once().succeeded();

    assert_eq!(checked.stderr, "");
    reports.assert_holds(ALL_USERS, &["1|1", "2|0"]);
    reports.assert_holds("SELECT * FROM visit", &["home", "cart"]);
    cache.assert_holds("SELECT * FROM active", &["2|0|b@x"]);
    assert!(cache.try_run("SELECT * FROM visit").is_err());
    cache.run("DELETE FROM active");
    project.run("verify p.yaml --loader postgres").succeeded();
    project.run("verify p.yaml").exited(1, &[]).printed(&["cache: ", "missing from the target"]);
    project.run("verify p.yaml --loader cach").exited(2, &["did you mean `cache`"]);
    project.run("verify p.yaml --repair").succeeded();
    cache.assert_holds("SELECT id FROM active", &["2"]);
    project.run("resync p.yaml --table visit").succeeded();
}

#[test]
fn the_log_is_read_once_and_a_new_loader_is_copied_while_the_old_one_goes_on() {
    let server = Server::mysql(&[]);
    let (project, source) = (Project::default(), server.database());
    let (old, new) = (sqlite(&project, "old"), sqlite(&project, "new"));
    source.run(USERS);
    project.manifest(&source, &old, "");
    project.once().succeeded();
    source.run("INSERT INTO visit VALUES ('cart')");

    write(&project, &source, &[old.to_string(), new.to_string()], "");
    let weir = project.follow();
    new.wait_for("SELECT * FROM visit", &["home", "cart"]);
    source.run("INSERT INTO visit VALUES ('paid')");

    for target in [&old, &new] {
        target.wait_for("SELECT * FROM visit", &["home", "cart", "paid"]);
    }
    let readers =
        "SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
    source.wait_for(readers, &["1"]);
    let summary = weir.terminate().succeeded().stdout;
    let line = summary.lines().find(|it| it.contains("p/sqlite ") && it.contains("visit")).unwrap();
    assert_eq!(
        line.split_whitespace().skip(3).take(2).collect::<Vec<_>>(),
        ["0", "2"],
        "{summary}"
    );
}

#[test]
fn a_target_that_is_down_holds_up_only_itself_and_catches_up_across_schema_changes() {
    let server = Server::postgres(&[]);
    let url = server.database().url.clone();
    for source in [MYSQL.database(), LOGICAL.database()] {
        let (project, flaky) = (Project::default(), || Database::connect(&url));
        let steady = project.sqlite();
        flaky().run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        source.run(USERS);
        write(&project, &source, &[flaky().to_string(), steady.to_string()], "name: outage");
        let weir = project.follow();
        flaky().wait_for(ALL_USERS, &source.run(ALL_USERS));

        server.crash();
        for sql in [
            "INSERT INTO visit VALUES ('cart')",
            "ALTER TABLE t_user ADD age INT",
            "UPDATE t_user SET age = 7",
        ] {
            source.run(sql);
        }
        steady.wait_for("SELECT age FROM t_user", &["7", "7"]);
        server.start();
        source.run("INSERT INTO visit VALUES ('paid'); DELETE FROM t_user WHERE id = 1");

        for target in [&flaky(), &steady] {
            target.wait_for("SELECT * FROM visit", &["home", "cart", "paid"]);
            target.wait_for(ALL_USERS, &["2|1|b@x|7"]);
        }
        let log = weir.terminate().succeeded().stderr;
        let of_steady = Vec::from_iter(log.lines().filter(|it| it.contains("name=sqlite")));
        assert!(!of_steady.is_empty(), "{log}");
        assert_no_resync(&of_steady.join("\n"));
    }
}

#[test]
fn the_slot_keeps_what_a_loader_that_has_stopped_still_needs() {
    let (project, source, strict) = (Project::default(), LOGICAL.database(), POSTGRES.database());
    let lenient = project.sqlite();
    source.run(USERS);
    let keys = format!("slot: {}", source.name());
    write(&project, source.with(&keys), &[strict.to_string(), lenient.to_string()], "");
    project.once().succeeded();
    strict.run("ALTER TABLE t_user ADD CONSTRAINT small CHECK (id < 3)");

    source.run("INSERT INTO t_user VALUES (3, 0, 'c@x')");
    project.once().exited(1, &["loader `postgres`", "small"]);
    source.run("INSERT INTO visit VALUES ('cart')");
    project.once().exited(1, &["loader `postgres`"]);
    lenient.assert_holds("SELECT * FROM visit", &["home", "cart"]);
    project.run("position p.yaml").succeeded().printed(&["postgres: stopped", "sqlite: 0/"]);
    strict.run("ALTER TABLE t_user DROP CONSTRAINT small");
    let mended = project.once().succeeded();

    for target in [&strict, &lenient] {
        target.assert_holds(ALL_USERS, &source.run(ALL_USERS));
        target.assert_holds("SELECT * FROM visit", &["home", "cart"]);
    }
    assert_no_resync(&mended.stderr);
    project.run("resync p.yaml --from-now").succeeded();
    project.run("verify p.yaml").succeeded();
}

#[test]
fn a_loader_that_the_slot_has_left_behind_comes_back_without_disturbing_the_other() {
    let (project, source) = (Project::default(), LOGICAL.database());
    let (steady, away) = (sqlite(&project, "steady"), sqlite(&project, "away"));
    source.run(USERS);
    let topic = "{type: file, path: out.jsonl, format: canal-json}".to_owned();
    let loaders = [steady.to_string(), topic, away.with("name: away")];
    let list = |count| {
        write(&project, source.with(&format!("slot: {}", source.name())), &loaders[..count], "")
    };
    list(3);
    project.run("verify p.yaml --repair").exited(2, &["run it first"]);
    project.once().succeeded();
    list(2);
    source.run("DELETE FROM t_user WHERE id = 1; INSERT INTO visit VALUES ('cart')");
    project.once().succeeded();

    list(3);
    project.once().exited(3, &["loader `away`", "has moved on"]);
    source.run("INSERT INTO visit VALUES ('paid')");
    let log = project.run("resync p.yaml --from-now --loader away").succeeded().stderr;

    assert!(!log.lines().any(|it| it.contains("name=sqlite}: resyncing")), "{log}");
    for target in [&steady, &away] {
        target.assert_holds("SELECT * FROM visit", &["home", "cart", "paid"]);
    }
    project.run("verify p.yaml").succeeded().printed(&["file: not compared"]);
}

#[test]
fn kills_under_load_lose_and_double_nothing_in_any_target() {
    let (project, source) = (Project::default(), MYSQL.database());
    let targets = [POSTGRES.database(), project.sqlite()];
    shop::create(&source);
    project.write("active_users.wasm", guest("active_users"));
    write(&project, &source, &targets.each_ref().map(Database::to_string), shop::FILTER);

    let workload = Workload::start(&source, 2, 7, shop::change);
    for statements in [20, 150, 5, 80, 200, 40] {
        let weir = project.follow();
        workload.advance(statements);
        assert_no_resync(&weir.log());
    }
    drop(workload);
    assert_no_resync(&project.once().succeeded().stderr);

    targets.iter().for_each(|target| shop::wait_until_equal(&source, target));
}

#[test]
fn a_loader_that_is_added_to_a_log_of_messages_gets_them_all_once() {
    let (project, line) = (Project::default(), |id| format!("{{\"id\": {id}}}"));
    KAFKA.create("forked", 2, &[]);
    let sources = [KAFKA.with("topics: [forked]"), "{type: file, path: forked.jsonl}".to_owned()];
    let add = |id| {
        KAFKA.send("forked", [&*line(id)]);
        project.append("forked.jsonl", &(line(id) + "\n"));
    };
    let run = |names: &[&str]| {
        for (index, source) in sources.iter().enumerate() {
            let loaders =
                names.iter().map(|name| sqlite(&project, &format!("{name}{index}")).to_string());
            write(
                &project,
                source,
                &Vec::from_iter(loaders),
                "converter: jsonl\ntables: [{match: '*', key: []}]",
            );
            project.once().succeeded();
        }
    };

    add(1);
    run(&["old"]);
    add(2);
    run(&["old", "new"]);
    add(3);
    run(&["new", "old"]);

    for name in ["old0", "new0", "old1", "new1"] {
        sqlite(&project, name).assert_holds("SELECT id FROM forked", &["1", "2", "3"]);
    }
    project.write("forked.jsonl", [7, 8, 9, 10].map(|id| line(id) + "\n").concat());
    let loaders = ["old1", "third"].map(|name| sqlite(&project, name).to_string());
    write(&project, &sources[1], &loaders, "converter: jsonl\ntables: [{match: '*', key: []}]");
    project.once().exited(1, &["loader `sqlite`", "has changed within the 3 lines"]);
}

#[test]
fn a_pipe_feeds_every_loader() {
    let project = Project::default();
    let (old, new) = (sqlite(&project, "old"), sqlite(&project, "new"));
    let pipe = |loaders: &[String], id: u8| {
        write(
            &project,
            "{type: file, path: '-'}",
            loaders,
            "converter: jsonl\ntables: [{match: '*', to: t, key: []}]",
        );
        project.write("input", format!("{{\"id\": {id}}}\n"));
        let input = Stdio::from(File::open(project.path("input")).unwrap());
        Running::new(project.command("run p.yaml --once").stdin(input)).wait().succeeded();
    };

    pipe(&[old.to_string()], 1);
    pipe(&[new.to_string(), old.to_string()], 2);

    old.assert_holds("SELECT id FROM t", &["1", "2"]);
    new.assert_holds("SELECT id FROM t", &["2"]);
}

#[test]
fn a_node_reports_each_loader_and_finds_its_dead_letters() {
    let (source, first, second) = (MYSQL.database(), POSTGRES.database(), POSTGRES.database());
    source.run(USERS);
    second.run("CREATE TABLE t_user (id INT PRIMARY KEY CONSTRAINT small CHECK (id < 2), flag INT, email TEXT)");
    let node = Node::default();
    let loaders = [first.to_string(), second.with("name: strict")].join(", ");
    node.put(
        "pipelines/p",
        format!("source: {source}\nloaders: [{loaders}]\non_error: dead-letter"),
    );

    let status = node.wait_for("pipelines/p", |it| it["rows"] == 5 && it["state"] == "running");
    let letters = node.get("pipelines/p/dead-letters");
    second.run("ALTER TABLE t_user DROP CONSTRAINT small");
    let left = node.post("pipelines/p/dead-letters/replay?loader=strict", "{}");

    assert_eq!(status["reports"][0]["loaders"][1]["name"], "strict");
    assert_eq!(status["loaders"][1]["type"], "postgres");
    assert!(status["loaders"][1]["address"].as_str().unwrap().ends_with(second.name()));
    assert!(
        status["conditions"]["dead-letters"].as_str().unwrap().starts_with("loader `strict`: ")
    );
    assert_eq!(
        (&letters["total"], &letters["dead_letters"][0]["loader"]),
        (&1.into(), &"strict".into())
    );
    assert_eq!(left["total"], 0);
    assert_eq!(node.post("pipelines/p/verify", "{}")["ok"], true);
}

//! `weir import porter`, and runs of what it writes.

use std::fs;

use weir_tests::{Database, Ended, KAFKA, MYSQL, POSTGRES, Project, Running, guest, repository};

const USERS: &str = "CREATE TABLE T_USER (ID INT PRIMARY KEY, NAME VARCHAR(20), FLAG INT)";

fn address(database: &Database) -> &str {
    database.url.split(['@', '/']).nth(3).unwrap()
}

fn jdbc(database: &Database) -> String {
    let scheme = if database.url.starts_with("mysql") { "mysql" } else { "postgresql" };
    format!("jdbc:{scheme}://{}/{}", address(database), database.name())
}

fn run_with(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Ended {
    Running::new(project.command(arguments).envs(variables.iter().copied())).wait()
}

/// Imports lines that each follow `porter.task[0].`.
fn import_task(project: &Project, lines: &str) -> Ended {
    let lines = lines.lines().map(|line| format!("porter.task[0].{}\n", line.trim()));
    project.write("task.properties", String::from_iter(lines));
    project.run("import porter task.properties --out out").succeeded()
}

fn canal(source: &Database, filter: &str) -> String {
    format!(
        "consumer.consumerName=CanalFetch
         consumer.source.address={}
         consumer.source.database={name}
         consumer.source.username=root
         consumer.source.filter={name}\\\\.{filter}",
        address(source),
        name = source.name()
    )
}

fn loader(target: &Database) -> String {
    format!(
        "loader.loaderName=JdbcBatch\nloader.source.userName=root\nloader.source.url={}",
        jdbc(target)
    )
}

fn import_example(project: &Project, source: &Database, target: &Database) -> Ended {
    let example = fs::read(repository().join("pipelines/porter/users.properties")).unwrap();
    project.write("users.properties", example);
    let variables = [
        ("SOURCE_ADDRESS", address(source)),
        ("SOURCE_DATABASE", source.name()),
        ("TARGET_URL", &jdbc(target)),
    ];
    run_with(project, "import porter users.properties --out out", &variables)
}

#[test]
fn porters_example_runs_with_the_example_plugin() {
    let (project, source, target) = (Project::default(), MYSQL.database(), MYSQL.database());
    source.run(&format!(
        "{USERS}; INSERT INTO T_USER VALUES (1, 'Ann', 0), (2, 'Bo', 1), (3, 'Cy', 0);
         CREATE TABLE other (id INT PRIMARY KEY);
         CREATE USER porter_reader IDENTIFIED BY 'r@/#1', porter_writer IDENTIFIED BY 'w?%2';
         GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO porter_reader;
         GRANT ALL ON {}.* TO porter_writer",
        target.name()
    ));
    target.run(&USERS.replace("T_USER", "T_USER_2"));
    let passwords = [("USERS_SOURCE_PASSWORD", "r@/#1"), ("USERS_TARGET_PASSWORD", "w?%2")];

    let words = [passwords[0].0, passwords[1].0, "eventProcessor.content", "out/user-filter"];
    let imported = import_example(&project, &source, &target).succeeded().printed(&words);
    let written = fs::read_to_string(project.path("out/users.yaml")).unwrap() + &imported.stdout;
    assert!(!written.contains("not-a-real") && !written.contains("nor-is-this"), "{written}");
    project.run("check out").exited(2, &["user-filter/plugin.wasm", "weir plugin build"]);

    project.write("out/user-filter/plugin.wasm", guest("active_users"));
    project.run("check out").succeeded();
    project.run("run out --once").exited(3, &["Access denied", "using password: NO"]);
    run_with(&project, "run out --once", &passwords).succeeded();
    target.assert_holds("SELECT * FROM T_USER_2", &["1|Ann|0", "3|Cy|0"]);

    source.run(
        "UPDATE T_USER SET FLAG = 1 - FLAG WHERE ID < 3; INSERT INTO T_USER VALUES (4, 'Di', 1)",
    );
    run_with(&project, "run out --once", &passwords).succeeded();
    target.assert_holds("SELECT * FROM T_USER_2", &["2|Bo|0", "3|Cy|0"]);
    target.assert_holds("SHOW TABLES LIKE 'other'", &[""; 0]);
    run_with(&project, "verify out/users.yaml", &passwords).succeeded();
}

#[test]
fn an_import_overwrites_nothing() {
    let (project, database) = (Project::default(), MYSQL.database());
    project.write("out/user-filter/src/lib.rs", "mine");
    import_example(&project, &database, &database).exited(2, &["user-filter exists already"]);
    assert!(!project.path("out/users.yaml").exists());
    assert_eq!(fs::read_to_string(project.path("out/user-filter/src/lib.rs")).unwrap(), "mine");
}

#[test]
fn mappers_and_excludes_take_over_the_tables_that_porter_filled() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE client (id INT PRIMARY KEY, name TEXT, card TEXT); CREATE TABLE sale (id INT PRIMARY KEY);
         CREATE TABLE scratch LIKE sale; INSERT INTO scratch VALUES (1);
         INSERT INTO client VALUES (1, 'Ann', '4111'), (2, 'Bo', '4222'); INSERT INTO sale VALUES (5)",
    );
    target.run(
        "CREATE SCHEMA crm; CREATE TABLE crm.people (id INT PRIMARY KEY, full_name TEXT);
         INSERT INTO crm.people VALUES (1, 'An')",
    );
    let lines = format!(
        "taskId=shop\n{}\n{}
         consumer.excludes={name}.SCRATCH
         mapper[0].schema={name},CRM
         mapper[0].table=CLIENT,PEOPLE
         mapper[0].column.NAME=FULL_NAME
         mapper[0].forceMatched=false",
        canal(&source, ".*"),
        loader(&target),
        name = source.name()
    );
    import_task(&project, &lines).printed(&["shop-crm.yaml", "shop-public.yaml"]);
    project.run("check out").succeeded();

    project.run("run out --once").succeeded();
    source.run("INSERT INTO scratch VALUES (2); INSERT INTO sale VALUES (6)");
    project.run("run out --once").succeeded();

    target.assert_holds("SELECT * FROM crm.people", &["1|Ann", "2|Bo"]);
    target.assert_holds("SELECT * FROM sale", &["5", "6"]);
    let tables =
        "SELECT tablename FROM pg_tables WHERE tablename ~ '^(client|sale|scratch|people)$'";
    target.assert_holds(tables, &["people", "sale"]);

    // A table that is no longer left out has older rows, which the log does not give.
    let manifest = fs::read_to_string(project.path("out/shop-public.yaml")).unwrap();
    project.write("out/shop-public.yaml", manifest.replace("SCRATCH", "nothing"));
    project.run("run out --once").succeeded();
    target.assert_holds("SELECT * FROM scratch", &["1", "2"]);
}

#[test]
fn a_repair_after_taking_over_removes_the_rows_that_a_keyless_table_has_twice() {
    let (project, source, target) = (Project::default(), MYSQL.database(), MYSQL.database());
    for database in [&source, &target] {
        database.run("CREATE TABLE visit (page INT); INSERT INTO visit VALUES (1), (2)");
    }
    import_task(&project, &format!("taskId=1\n{}\n{}", canal(&source, ".*"), loader(&target)));

    project.run("run out --once").succeeded();
    project.run("verify out/task-1.yaml --repair").succeeded();

    target.assert_holds("SELECT * FROM visit", &["1", "2"]);
}

#[test]
fn a_polling_task_follows_updates_and_keeps_deleted_rows() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE item (id INT PRIMARY KEY, price INT, changed DATETIME(6) DEFAULT NOW(6) ON UPDATE NOW(6));
         INSERT INTO item (id, price) VALUES (1, 10), (2, 20)",
    );
    let lines = format!(
        "taskId=items\n{}
         consumer.consumerName=JdbcFetch
         consumer.source.url={}?user=root
         consumer.source.table.0.table={}.ITEM
         consumer.source.table.0.timestampColumn=CHANGED",
        loader(&target),
        jdbc(&source),
        source.name()
    );
    import_task(&project, &lines);

    project.run("run out --once").succeeded();
    source.run("UPDATE item SET price = 11 WHERE id = 1; DELETE FROM item WHERE id = 2");
    project.run("run out --once").succeeded();

    target.assert_holds("SELECT id, price FROM item", &["1|11", "2|20"]);
}

#[test]
fn a_task_that_writes_kafka_feeds_one_that_reads_it() {
    let (source, target, brokers) = (MYSQL.database(), MYSQL.database(), KAFKA.brokers());
    let (producer, consumer) = (Project::default(), Project::default());
    source.run(&format!("{USERS}; INSERT INTO T_USER VALUES (1, 'Ann', 0)"));
    let lines = format!(
        "taskId=porter-out\n{}
         loader.loaderName=KAFKA_SYNC
         loader.source.servers={brokers}
         loader.source.topic=porter-changes",
        canal(&source, "t_user")
    );
    import_task(&producer, &lines);
    let lines = format!(
        "taskId=porter-in\n{}
         consumer.consumerName=KafkaFetch
         consumer.source.servers={brokers}
         consumer.source.topics=porter-changes
         consumer.source.group=porter",
        loader(&target)
    );
    import_task(&consumer, &lines).printed(&["uncomment `start`"]);

    producer.run("run out --once").succeeded();
    source.run("INSERT INTO T_USER VALUES (2, 'Bo', 1)");
    producer.run("run out --once").succeeded();
    consumer.run("run out --once").succeeded();

    target.assert_holds("SELECT ID, NAME FROM T_USER", &["2|Bo"]);
}

#[test]
#[ignore = "slow"]
fn a_processors_plugin_fails_until_it_is_filled_in() {
    let (project, source, target) = (Project::default(), MYSQL.database(), MYSQL.database());
    source.run(&format!("{USERS}; INSERT INTO T_USER VALUES (1, 'Ann', 0), (2, 'Bo', 1)"));
    let class = "consumer.eventProcessor.className=com.example.UserFilter";
    let lines = format!("taskId=users\n{class}\n{}\n{}", canal(&source, ".*"), loader(&target));
    import_task(&project, &lines);
    // A first build may take longer than a run is waited for.
    let build = || {
        let built = project.command("plugin build out/user-filter").output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    };

    build();
    project.run("run out --once").exited(2, &["UserFilter is not ported yet"]);
    target.assert_holds("SHOW TABLES LIKE 'T_USER'", &[""; 0]);

    let stub = fs::read_to_string(project.path("out/user-filter/src/lib.rs")).unwrap();
    let fill_in = |line: &str| match line.trim() {
        line if line.starts_with("Err(") => "Ok(Self)\n".to_owned(),
        line if line.starts_with("// Once") => String::new(),
        line => format!("{}\n", line.trim_start_matches("// ")),
    };
    project.write("out/user-filter/src/lib.rs", String::from_iter(stub.lines().map(fill_in)));
    build();
    project.run("run out --once").succeeded();
    target.assert_holds("SELECT * FROM T_USER", &["1|Ann|0"]);
}

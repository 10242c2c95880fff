//! The `tables` entries of a manifest.

use weir_tests::{Database, MYSQL, POSTGRES, Project};

#[test]
fn where_to_rename_drop_and_add_apply_to_copies_and_changes() {
    let (project, source, target) = (Project::default(), MYSQL.database(), POSTGRES.database());
    source.run(
        "CREATE TABLE u (id INT PRIMARY KEY, flag INT, nick TEXT, password TEXT);
        INSERT INTO u VALUES (1, 0, 'a', 'x'), (2, 1, 'b', 'x'), (3, 0, 'c', 'x'), (4, NULL, 'd', 'x')",
    );
    let rule = "match: u, where: flag = 0, to: '{table}_2', rename: {nick: nickname}, drop: [password, flag], add: {how: '{op}'}";
    project.manifest(&source, &target, &format!("tables: [{{{rule}}}]"));
    project.once().succeeded();

    source.run("UPDATE u SET flag = 1 - flag WHERE id <= 2");
    project.once().succeeded();

    target.assert_holds("SELECT * FROM u_2", &["2|b|update", "3|c|snapshot"]);
    target.assert_holds("SELECT nickname FROM u_2 WHERE id = 2", &["b"]);
}

#[test]
fn a_column_that_an_edit_drops_is_named_as_keeping_its_values() {
    let (project, source) = (Project::default(), MYSQL.database());
    source.run("CREATE TABLE u (id INT PRIMARY KEY, password TEXT); INSERT INTO u VALUES (1, 'x')");
    project.manifest(&source, project.sqlite(), "");
    project.once().succeeded();

    project.manifest(&source, project.sqlite(), "tables: [{match: u, drop: [password]}]");

    project.once().exited(0, &["column `password` of u is no longer written"]);
    project.sqlite().assert_holds("SELECT * FROM u", &["1|x"]);
}

fn shards() -> Database {
    let source = MYSQL.database();
    source.run(
        "CREATE TABLE o_1 (id INT PRIMARY KEY, v TEXT); CREATE TABLE o_2 LIKE o_1;
        INSERT INTO o_1 VALUES (1, 'one'), (2, 'one'); INSERT INTO o_2 VALUES (1, 'two'), (2, 'two')",
    );
    source
}

#[test]
fn shards_with_overlapping_ids_merge_and_a_truncate_stays_in_scope() {
    let project = Project::default();
    for target in project.targets() {
        let source = shards();
        let rule =
            "match: o_*, to: orders, add: {shard: '{table}'}, key: [shard, id], scope: [shard]";
        project.manifest(&source, &target, &format!("tables: [{{{rule}}}]"));
        project.once().succeeded();

        source
            .run("DELETE FROM o_2 WHERE id = 1; TRUNCATE o_1; INSERT INTO o_1 VALUES (2, 'again')");
        project.once().succeeded();

        target.assert_holds("SELECT shard, id, v FROM orders", &["o_1|2|again", "o_2|2|two"]);
    }
}

#[test]
fn without_a_scope_check_warns_and_a_truncate_stops() {
    let (project, source) = (Project::default(), shards());
    let target = project.sqlite();
    let rule = "match: o_*, to: orders, add: {shard: '{table}'}, key: [shard, id]";
    project.manifest(&source, &target, &format!("tables: [{{{rule}}}]"));
    project.run("check p.yaml --connect").exited(0, &["warning:", "no `scope`"]);
    project.once().succeeded();

    source.run("TRUNCATE o_1");
    project.once().exited(1, &["would remove the other's rows", "scope: [shard]"]);
    assert_eq!(target.number("SELECT COUNT(*) FROM orders"), 4);

    project.manifest(&source, &target, &format!("tables: [{{{rule}, scope: [shard]}}]"));
    project.once().succeeded();
    target.assert_holds("SELECT DISTINCT shard FROM orders", &["o_2"]);
}

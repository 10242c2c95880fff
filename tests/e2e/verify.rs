//! `weir verify`.

use weir_tests::{MYSQL, Project, Workload};

use crate::shop;

#[test]
fn it_names_the_keys_and_columns_that_differ_and_repairs_them() {
    let (project, source) = (Project::default(), MYSQL.database());
    shop::create(&source);
    for target in project.targets().iter().take(3) {
        project.manifest(&source, target, shop::FILTER);
        project.once().succeeded();
        assert!(
            project
                .run("verify p.yaml")
                .succeeded()
                .stdout
                .contains("t_user: 4000 equal, 0 different")
        );
        target.run(
            "UPDATE t_user SET name = 'USER 1', balance = 9 WHERE id = 1; DELETE FROM t_user WHERE id = 2;
            INSERT INTO t_user (id) VALUES (3); INSERT INTO visit VALUES ('p1', 1)",
        );

        let report = project.run("verify p.yaml").exited(1, &[]).stdout;

        for line in [
            "t_user: 3998 equal, 3 different",
            "id = 1: differs in name, balance",
            "id = 2: missing from the target",
            "id = 3: only in the target",
            "page = \"p1\", hits = 1: only in the target",
            "line: 3000 equal, 0 different",
        ] {
            assert!(report.contains(line), "`{line}` is not in:\n{report}");
        }
        let json = project.run("verify p.yaml --json").exited(1, &[]).stdout;
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        let users = json["tables"].as_array().unwrap().iter().find(|it| it["target"] == "t_user");
        assert!(json["ok"] == false && users.unwrap()["different"] == 3, "{json}");
        project.run("verify p.yaml --repair").succeeded();
        project.run("verify p.yaml").succeeded();
        shop::wait_until_equal(&source, target);
    }
}

#[test]
fn writes_that_go_on_raise_no_false_alarm_but_a_stopped_pipeline_does() {
    let (project, source) = (Project::default(), MYSQL.database());
    shop::create(&source);
    project.manifest(&source, weir_tests::POSTGRES.database(), shop::FILTER);
    project.once().succeeded();
    let (weir, workload) = (project.follow(), Workload::start(&source, 2, 80, shop::change));

    let reports: String = (0..5).map(|_| project.run("verify p.yaml").succeeded().stdout).collect();
    assert!(reports.contains("changed meanwhile"), "{reports}");

    weir.terminate().succeeded();
    workload.advance(100);
    drop(workload);
    project.run("verify p.yaml").exited(1, &["does not seem to be running"]);
}

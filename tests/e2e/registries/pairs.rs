//! What holds from any registry to any other.

use weir_tests::{
    eventually,
    registries::{Consul, Double, EUREKA, Nacos, Provider, Registry, ZooKeeper, rnacos},
};

use super::*;

/// Each goes into each of the others, and into another of its kind.
fn all_follow(from: &dyn Registry, targets: &[&dyn Registry]) {
    for to in targets {
        let name = format!("orders-{}", fastrand::u32(..));
        let providers = provide(from, &name, 1..=3);
        provide(from, &format!("other-{name}"), [1]);
        let poll = if from.keys().contains("eureka") { OFTEN } else { NEVER };
        let (weir, project) = sync(
            from,
            *to,
            [&format!("services: ['{name}*'], {poll}"), NEVER, &format!("name: {name}")],
        );
        to.wait_for_ports(&name, &[1, 2, 3]);

        from.remove(&providers[1]);
        to.wait_for_ports(&name, &[1, 3]);

        let changed = Provider { weight: 7.0, ..providers[0].clone().with("a.zone", "é=1&2") };
        from.put(&changed);
        to.wait_for(&name, 1, &|it| {
            it.weight == 7.0 && it.metadata.get("a.zone") == changed.metadata.get("a.zone")
        });
        from.put(&providers[0].clone().with("a.zone", "west"));
        to.wait_for(&name, 1, &|it| it.weight.round() == 1.0 && it.metadata["a.zone"] == "west");

        from.put(&Provider { is_enabled: false, ..providers[2].clone() });
        to.wait_for_ports(&name, &[1]);
        from.put(&providers[2]);
        to.wait_for_ports(&name, &[1, 3]);

        provide(from, &format!("{name}-new"), [9]);
        to.wait_for_ports(&format!("{name}-new"), &[9]);
        assert_eq!(to.ports(&format!("other-{name}")), [0; 0]);
        project.run("verify p.yaml").succeeded().printed(&["3 equal, 0 different"]);

        [0, 2].iter().for_each(|&nth| from.remove(&providers[nth]));
        to.wait_for_ports(&name, &[]);
        assert!(!weir.terminate().succeeded().stderr.contains("trying again"));
    }
}

#[test]
fn nacos_goes_into_every_registry() {
    all_follow(
        &Double::default().nacos,
        &[&Double::default().nacos, &ZooKeeper::default(), &*EUREKA, &Consul::default()],
    );
}

#[test]
fn zookeeper_goes_into_every_registry() {
    all_follow(
        &ZooKeeper::default(),
        &[&Double::default().nacos, &ZooKeeper::default(), &*EUREKA, &Consul::default()],
    );
}

#[test]
fn eureka_goes_into_every_registry() {
    all_follow(&*EUREKA, &[&Double::default().nacos, &ZooKeeper::default(), &Consul::default()]);
}

#[test]
fn consul_goes_into_every_registry() {
    all_follow(
        &Consul::default(),
        &[&Double::default().nacos, &ZooKeeper::default(), &*EUREKA, &Consul::default()],
    );
}

#[test]
#[ignore = "slow"]
fn every_registry_goes_into_rnacos() {
    let server = rnacos(&[]);
    let sources: [&dyn Registry; 4] =
        [&Double::default().nacos, &ZooKeeper::default(), &*EUREKA, &Consul::default()];
    sources.into_iter().for_each(|from| all_follow(from, &[&Nacos::at(server.port)]));
}

#[test]
#[ignore = "slow"]
fn rnacos_is_followed_with_a_login() {
    let server = rnacos(&["RNACOS_NAMING_INSTANCE_METADATA_PERSISTENCE_ENABLE=false"]);
    let locked =
        rnacos(&["RNACOS_ENABLE_OPEN_API_AUTH=true", "RNACOS_INIT_ADMIN_PASSWORD=p@ss/word"]);
    let (from, to) =
        (Nacos { namespace: "dev", group: "blue", ..Nacos::at(server.port) }, Consul::default());
    let providers = provide(&from, "orders", 1..=2);
    let url = format!(
        "type: nacos, url: 'admin:${{PASSWORD:-p@ss/word}}@127.0.0.1:{}', namespace: dev",
        locked.port
    );
    let project = Project::default();
    project.write(
        "in.yaml",
        format!(
            "source: {{{}, namespace: dev, groups: [blue], {NEVER}}}\nloader: {{{url}}}",
            from.keys()
        ),
    );
    project.write(
        "out.yaml",
        format!("source: {{{url}, groups: [blue], {NEVER}}}\nloader: {{{}}}", to.keys()),
    );
    // It makes its first user a moment after it starts to answer.
    eventually(|| {
        Some(project.run("check . --connect"))
            .filter(|it| it.code != Some(0))
            .map_or(Ok(()), |it| Err(it.stderr))
    });
    let _weir = project.start("run .");
    to.wait_for_ports("orders", &[1, 2]);

    from.remove(&providers[0]);
    from.put(&providers[1].clone().with("zone", "west"));
    to.wait_for_ports("orders", &[2]);
    to.wait_for("orders", 2, &|it| it.metadata.contains_key("zone"));
}

#[test]
fn scenario_01_one_instance_leaves_a_slot_and_the_others_stay() {
    let (from, to) = (ZooKeeper::default(), Double::default());
    let providers = provide(&from, "orders", 1..=3);
    let _weir = sync(&from, &to.nacos, [NEVER, NEVER, ""]);
    to.nacos.wait_for_ports("orders", &[1, 2, 3]);

    from.remove(&providers[0]);
    to.nacos.wait_for_ports("orders", &[2, 3]);
    assert_eq!(to.departures(), 1);
}

#[test]
fn scenario_05_a_hundred_restarts_take_no_more_writes_than_changes() {
    let (from, to) = (ZooKeeper::default(), Double::default());
    let providers = provide(&from, "orders", 1..=100);
    let _weir = sync(&from, &to.nacos, [NEVER, NEVER, ""]);
    to.nacos.wait_for_ports("orders", &Vec::from_iter(1..=100));
    let before = to.writes();

    for provider in &providers {
        from.remove(provider);
        from.put(&Provider::new("orders", provider.port + 100));
    }
    to.nacos.wait_for_ports("orders", &Vec::from_iter(101..=200));
    assert!(to.writes() - before <= 200, "{}", to.writes() - before);
}

#[test]
fn scenario_09_a_change_of_metadata_or_weight_alone_follows_without_a_gap() {
    let (from, to) = (Consul::default(), Double::default());
    let provider = provide(&from, "orders", [1]).remove(0);
    let _weir = sync(&from, &to.nacos, [NEVER, NEVER, ""]);
    to.nacos.wait_for_ports("orders", &[1]);

    from.put(&provider.clone().with("zone", "east"));
    to.nacos.wait_for("orders", 1, &|it| it.metadata.contains_key("zone"));
    from.put(&Provider { weight: 3.0, ..provider.with("zone", "east") });
    to.nacos.wait_for("orders", 1, &|it| it.weight == 3.0);
    assert_eq!(to.departures(), 0);
}

#[test]
fn scenario_10_a_namespace_and_a_group_are_used_for_everything() {
    let server = Double::default();
    let [from, to] = [("dev", "blue"), ("live", "green")].map(|(namespace, group)| Nacos {
        namespace,
        group,
        ..server.nacos
    });
    let providers = provide(&from, "orders", 1..=3);
    provide(&server.nacos, "orders", [8]);
    provide(&to, "orders", [3]);
    let (_weir, project) =
        sync(&from, &to, ["namespace: dev, groups: [blue]", "namespace: live, group: green", ""]);
    to.wait_for_ports("orders", &[1, 2, 3]);

    from.remove(&providers[0]);
    to.wait_for_ports("orders", &[2, 3]);
    assert_eq!(server.nacos.ports("orders"), [8]);
    project.run("verify p.yaml").succeeded().printed(&["1 equal, 0 different"]);
}

#[test]
fn scenario_16_the_last_instance_goes_and_so_do_the_unhealthy() {
    let (from, to) = (Double::default(), Double::default());
    let (last, sick) = (provide(&from.nacos, "last", [1]), provide(&from.nacos, "sick", 1..=20));
    let _weir = sync(&from.nacos, &to.nacos, [NEVER, NEVER, ""]);
    eventually(|| (to.held() == 21).then_some(()).ok_or(to.held()));

    from.nacos.remove(&last[0]);
    sick.into_iter().for_each(|it| from.nacos.put(&Provider { is_healthy: false, ..it }));
    eventually(|| (to.held() == 0).then_some(()).ok_or(to.held()));
}

#[test]
fn scenario_17_an_instance_over_the_limit_is_reported_and_the_rest_are_copied() {
    let (from, to) = (ZooKeeper::default(), Double::default());
    provide(&from, "orders", 1..=5);
    from.put(&Provider::new("orders", 3).with("methods", &"m".repeat(1100)));
    let (weir, project) = sync(&from, &to.nacos, [NEVER, OFTEN, ""]);
    to.nacos.wait_for_ports("orders", &[1, 2, 4, 5]);
    weir.wait_for_log("cannot take orders at 192.0.2.1:3", 1);
    assert!(weir.log().contains("its metadata has 1239 characters"), "{}", weir.log());
    project
        .run("verify p.yaml")
        .exited(1, &[])
        .printed(&["4 equal, 1 different", "port = 3: missing from the target"]);

    from.put(&Provider::new("orders", 3).with("methods", "m"));
    to.nacos.wait_for_ports("orders", &[1, 2, 3, 4, 5]);
    from.put(&Provider::new("orders", 3).with("methods", &"m".repeat(1100)));
    weir.wait_for_log("cannot take", 2);
    to.nacos.wait_for("orders", 3, &|it| it.metadata["methods"] == "m");
    assert_eq!((to.departures(), weir.log().matches("cannot take").count()), (0, 2));
}

#[test]
fn scenario_21_health_under_a_protection_threshold_is_not_believed() {
    let (from, to) = (Double::default(), Consul::default());
    from.set(|it| it.protection_threshold = 0.7);
    let providers = provide(&from.nacos, "orders", 1..=4);
    let sicken =
        |nth: usize| from.nacos.put(&Provider { is_healthy: false, ..providers[nth].clone() });
    (0..2).for_each(sicken);
    let (weir, _project) = sync(&from.nacos, &to, [NEVER, NEVER, ""]);
    assert_eq!(from.nacos.ports("orders"), [1, 2, 3, 4]);
    to.wait_for_ports("orders", &[3, 4]);

    from.set(|it| it.has_no_catalog = true);
    sicken(2);
    weir.wait_for_log("protection threshold", 1);
    pass_a_marker(&from.nacos, &to);
    assert_eq!(to.ports("orders"), [3, 4]);
}

#[test]
fn nothing_is_written_at_rest() {
    let (from, nacos, zookeeper, consul) =
        (Double::default(), Double::default(), ZooKeeper::default(), Consul::default());
    from.nacos.put(&Provider {
        weight: 2.5,
        ..Provider::new("Orders", 1).with("a.b", "c").with("flag", "")
    });
    from.nacos.put(&Provider::new("providers:a.B::", 2).with("protocol", "tri"));
    let targets: [&dyn Registry; 3] = [&nacos.nacos, &zookeeper, &consul];
    let _weirs = targets.map(|to| sync(&from.nacos, to, [OFTEN, OFTEN, ""]));
    targets.iter().for_each(|to| to.wait_for_ports("Orders", &[1]));
    eventually(|| {
        (nacos.held() == 2 && zookeeper.urls("a.B").len() == 1).then_some(()).ok_or("not yet")
    });
    let writes = || {
        let changed = |path: &str| zookeeper.node(path).map(|it| (it.1.mzxid, it.1.pzxid)).unwrap();
        let nodes = ["/services/Orders", "/services/Orders/192.0.2.1:1", "/dubbo/a.B/providers"]
            .map(changed);
        (
            nacos.writes(),
            nodes,
            consul.get("health/service/Orders")[0]["Service"]["ModifyIndex"].clone(),
        )
    };
    let (before, beats) = (writes(), nacos.connections_and_beats().1);
    eventually(|| {
        (nacos.connections_and_beats().1 > beats).then_some(()).ok_or("no keep-alive has come")
    });
    assert_eq!(writes(), before);
}

#[test]
fn a_login_is_renewed_and_a_wrong_one_is_named_without_its_password() {
    let (from, to) = (ZooKeeper::default(), Double::default());
    to.set(|it| it.password = Some("p@ss,word"));
    provide(&from, "orders", [1]);
    let project = Project::default();
    let loader = format!("{{type: nacos, url: 'weir:${{PASSWORD}}@127.0.0.1:{}'}}", to.nacos.port);
    project.manifest(format!("{{{}}}", from.keys()), loader, "");
    let refused =
        Running::new(project.command("check p.yaml --connect").env("PASSWORD", "hunter2")).wait();
    assert!(!refused.exited(3, &["did not let `weir` log in"]).stderr.contains("hunter2"));

    let _weir = Running::new(project.command("run p.yaml").env("PASSWORD", "p@ss,word"));
    to.nacos.wait_for_ports("orders", &[1]);
    to.restart();
    to.nacos.wait_for_ports("orders", &[1]);
}

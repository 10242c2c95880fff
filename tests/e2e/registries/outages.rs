//! A registry that fails, restarts or forgets.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use weir_tests::{
    QUICK_START, block_on, eventually, free_port, http,
    registries::{Consul, Double, EUREKA, Eureka, ZooKeeper, zookeeper},
};

use super::*;

#[test]
fn scenario_04_a_write_that_fails_or_hangs_is_made_good_with_no_new_event() {
    let (from, to) = (ZooKeeper::default(), Double::default());
    let (weir, _project) = sync(&from, &to.nacos, [NEVER, NEVER, ""]);
    to.set(|it| it.failing = Some(("BatchInstanceRequest", "orders")));
    provide(&from, "orders", [1]);
    eventually(|| (to.writes() > 3).then_some(()).ok_or("it has not been tried again"));
    pass_a_marker(&from, &to.nacos);
    to.set(|it| it.failing = None);
    to.nacos.wait_for_ports("orders", &[1]);

    let before = to.writes();
    to.set(|it| it.hangs = true);
    provide(&from, "orders", [2]);
    eventually(|| (to.writes() > before).then_some(()).ok_or("no write has come"));
    to.set(|it| it.hangs = false);
    to.nacos.wait_for_ports("orders", &[1, 2]);
    assert!(weir.log().contains("it is made to fail") && to.departures() == 0, "{}", weir.log());
}

#[test]
fn scenario_12_keep_alives_go_on_while_thousands_of_services_wait_to_be_written() {
    let (from, to) = (Double::default(), Double::default());
    (0..2000).for_each(|nth| drop(provide(&from.nacos, &format!("service-{nth}"), [1])));
    let _weir = sync(&from.nacos, &to.nacos, [NEVER, "instances_per_second: 1000", ""]);
    eventually(|| (to.held() > 0).then_some(()).ok_or("none has come"));
    to.set(|it| it.hangs = true);
    let (connections, beats) = to.connections_and_beats();
    eventually(|| {
        (to.connections_and_beats().1 > beats).then_some(()).ok_or("no keep-alive has come")
    });
    assert!(to.held() < 2000);

    to.set(|it| it.hangs = false);
    eventually(|| (to.held() == 2000).then_some(()).ok_or(to.held()));
    assert_eq!((to.departures(), to.connections_and_beats().0), (0, connections));
}

#[test]
fn scenario_13_a_source_that_is_down_removes_nothing_and_is_caught_up_with() {
    let (server, to) = (zookeeper(QUICK_START), Double::default());
    let (from, project) = (ZooKeeper::whole(&server), Project::default());
    let providers = provide(&from, "orders", 1..=2);
    let loader = format!("{{{}, {OFTEN}, guard: {{wait: 1s}}}}", to.nacos.keys());
    project.manifest(format!("{{{}}}", from.keys()), loader, "alerts: [{plugin: alerter.wasm}]");
    let weir = project.follow();
    to.nacos.wait_for_ports("orders", &[1, 2]);

    server.crash();
    weir.wait_for_log("alerter.wasm: cannot reach ZooKeeper", 1);
    assert_eq!(to.departures(), 0);
    server.start();
    provide(&from, "orders", [3]);
    from.remove(&providers[0]);
    to.nacos.wait_for_ports("orders", &[2, 3]);
}

#[test]
fn scenario_13_a_listing_that_fails_or_comes_back_short_removes_nothing() {
    let (from, to) = (Double::default(), Double::default());
    ["a", "b", "c"].into_iter().for_each(|name| drop(provide(&from.nacos, name, [1])));
    let (weir, _project) = sync(&from.nacos, &to.nacos, [OFTEN, OFTEN, ""]);
    eventually(|| (to.held() == 3).then_some(()).ok_or(to.held()));

    from.set(|it| it.lists_nothing = true);
    for port in 2..=3 {
        provide(&from.nacos, "a", [port]);
        to.nacos.wait_for_ports("a", &Vec::from_iter(1..=port));
    }
    from.set(|it| it.failing = Some(("ServiceQueryRequest", "b")));
    weir.wait_for_log("it is made to fail", 3);
    from.set(|it| *it = Default::default());
    pass_a_marker(&from.nacos, &to.nacos);
    assert_eq!(to.departures(), 0);
}

#[test]
fn a_source_that_restarts_empty_has_time_to_fill_again() {
    let (from, to) = (Double::default(), Double::default());
    provide(&from.nacos, "orders", 1..=3);
    let (weir, _project) = sync(&from.nacos, &to.nacos, [OFTEN, OFTEN, ""]);
    to.nacos.wait_for_ports("orders", &[1, 2, 3]);

    from.restart();
    weir.wait_for_log("started", 2);
    provide(&from.nacos, "orders", 1..=2);
    to.nacos.wait_for_ports("orders", &[1, 2]);
    assert_eq!(to.departures(), 1);
}

#[test]
fn a_mass_removal_waits_behind_the_guard() {
    let (from, to, port) = (Double::default(), Consul::default(), free_port());
    let providers = provide(&from.nacos, "orders", 1..=10);
    let project = project(&from.nacos, &to, [NEVER, "guard: {share: 50%, least: 2, wait: 5s}", ""]);
    let weir = project.start(&format!("run p.yaml --listen 127.0.0.1:{port}"));
    let is_held = |value| {
        http("GET", &format!("127.0.0.1:{port}/metrics"), None)
            .unwrap()
            .contains(&format!("kind=\"removals-held\"}} {value}"))
    };
    to.wait_for_ports("orders", &Vec::from_iter(1..=10));
    providers[..5].iter().for_each(|it| from.nacos.remove(it));
    to.wait_for_ports("orders", &[6, 7, 8, 9, 10]);

    providers[5..].iter().for_each(|it| from.nacos.remove(it));
    weir.wait_for_log("the guard holds back", 1);
    assert!(is_held(1) && to.ports("orders").len() == 5);
    from.nacos.put(&providers[9]);
    to.wait_for_ports("orders", &[10]);
    eventually(|| is_held(0).then_some(()).ok_or("it is still held"));
}

#[test]
fn scenario_14_a_target_that_restarts_empty_gets_all_again() {
    let (from, nacos, consul) = (ZooKeeper::default(), Double::default(), Consul::default());
    provide(&from, "orders", 1..=3);
    let _weirs =
        [sync(&from, &nacos.nacos, [NEVER, NEVER, ""]), sync(&from, &consul, [NEVER, OFTEN, ""])];
    let both_have_all = || {
        [&nacos.nacos as &dyn Registry, &consul].map(|to| to.wait_for_ports("orders", &[1, 2, 3]))
    };
    both_have_all();

    nacos.restart();
    consul.0.crash();
    consul.0.start();
    both_have_all();
}

#[test]
#[ignore = "slow"]
fn scenario_14_eureka_restarts_and_gets_all_again() {
    let (from, to) = (Eureka::default(), Eureka::default());
    provide(&from, "orders", 1..=3);
    let _weir = sync(&from, &to, [OFTEN, OFTEN, ""]);
    to.wait_for_ports("orders", &[1, 2, 3]);
    to.0.crash();
    to.0.start();
    to.wait_for_ports("orders", &[1, 2, 3]);
}

#[test]
fn registrations_keep_to_their_rate() {
    let (from, to) = (Double::default(), Double::default());
    (0..100).for_each(|nth| drop(provide(&from.nacos, &format!("service-{nth}"), [1])));
    let _weir = sync(&from.nacos, &to.nacos, [NEVER, "instances_per_second: 50", ""]);
    let wait_for_all = || eventually(|| (to.held() == 100).then_some(()).ok_or(to.held()));
    wait_for_all();

    let began = std::time::Instant::now();
    to.restart();
    wait_for_all();
    assert!(began.elapsed() > Duration::from_secs(1));
}

#[test]
fn scenario_18_after_a_lost_session_its_nodes_are_taken_over_and_watches_set_again() {
    let (from, to) = (ZooKeeper::default(), ZooKeeper::default());
    from.announce("dubbo://h:1/a.B?a=b");
    let (weir, _project) = sync(&from, &to, [NEVER, NEVER, ""]);
    let copy = || {
        to.node(&format!("/dubbo/a.B/providers/{}", to.children("/dubbo/a.B/providers").first()?))
    };
    let owner = eventually(|| copy().ok_or("there is no copy")).1.ephemeral_owner;

    weir.signal(Signal::STOP);
    eventually(|| {
        to.children("/weir/holders").is_empty().then_some(()).ok_or("its short session lives")
    });
    weir.signal(Signal::CONT);
    eventually(|| {
        (copy().unwrap().1.ephemeral_owner != owner).then_some(()).ok_or("the old session has it")
    });
    from.announce("dubbo://h:2/a.B?a=b");
    eventually(|| (to.urls("a.B").len() == 2).then_some(()).ok_or("the new one is missing"));
}

#[test]
fn scenario_23_a_copy_that_someone_deletes_is_put_back() {
    let (from, nacos, zookeeper, consul) =
        (ZooKeeper::default(), Double::default(), ZooKeeper::default(), Consul::default());
    provide(&from, "put-back", [1]);
    let targets: [&dyn Registry; 4] = [&nacos.nacos, &zookeeper, &*EUREKA, &consul];
    let _weirs = targets.map(|to| sync(&from, to, [NEVER, OFTEN, ""]));
    let all_have_it = || targets.map(|to| to.wait_for_ports("put-back", &[1]));
    all_have_it();

    nacos.lose_registrations();
    block_on(zookeeper.client.delete("/services/put-back/192.0.2.1:1", None)).unwrap();
    EUREKA.cancel("put-back", EUREKA.instances("put-back")[0]["instanceId"].as_str().unwrap());
    consul.send(
        "catalog/deregister",
        json!({ "Node": consul.get("health/service/put-back")[0]["Node"]["Node"] }),
    );
    all_have_it();
}

#[test]
fn a_copy_in_eureka_has_its_lease_renewed() {
    let from = ZooKeeper::default();
    provide(&from, "renewed", [1]);
    let _weir = sync(&from, &*EUREKA, [NEVER, OFTEN, ""]);
    EUREKA.wait_for_ports("renewed", &[1]);
    let lease = || {
        // Only a write makes it show a lease afresh.
        provide(&*EUREKA, "renewed", [2]);
        EUREKA.instances("renewed").into_iter().find(|it| it["port"]["$"] == 1).unwrap()["leaseInfo"].clone()
    };
    let first = lease();
    let renewed = eventually(|| {
        Some(lease())
            .filter(|it| it["lastRenewalTimestamp"] != first["lastRenewalTimestamp"])
            .ok_or("not yet")
    });
    assert_eq!(renewed["registrationTimestamp"], first["registrationTimestamp"]);
}

#[test]
fn a_source_that_weir_cannot_see_into_is_not_taken_for_empty() {
    let (zookeeper, project) = (ZooKeeper::default(), Project::default());
    let consul = Consul::new(
        r#"acl { enabled = true default_policy = "deny" tokens { master = "hunter2" } }"#,
    );
    let check = |source: String| {
        project.manifest(format!("{{{source}}}"), project.sqlite(), "");
        project.run("check p.yaml --connect")
    };
    check(format!("type: zookeeper, url: '{}/typo'", zookeeper.url()))
        .exited(3, &["has no node", "/typo"]);
    check(zookeeper.keys()).exited(0, &["has no instance for this source"]);
    eventually(|| {
        Some(check(format!("{}, token: hunter2", consul.keys())))
            .filter(|it| it.code != Some(0))
            .map_or(Ok(()), |it| Err(it.stderr))
    });
    check(consul.keys()).exited(3, &["shows no node", "`token`"]);
}

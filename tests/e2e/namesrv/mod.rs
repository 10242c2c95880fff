//! weir as a name server, and as a reader of several. The tests play the brokers.

mod history;

use weir_tests::{
    Database, Project, eventually, free_port, http,
    rocketmq::{Command, Peer, ask, from_broker, name_server, registration, topic_table},
};

const QUEUES: &str = "SELECT topic, broker_name, read_queues, perm FROM queues ORDER BY 1, 2";

fn register(address: &str, name: &str, topics: &[(&str, u32)]) -> Peer {
    let mut broker = Peer::connect(address);
    assert_eq!(broker.call(&registration(name, 0, &topic_table(1, topics))).code, 0);
    broker
}

#[test]
fn its_routes_are_its_pipelines_source_and_go_with_a_brokers_connection() {
    let project = Project::default();
    let ((_weir, address), target) =
        (name_server(&project, "p", ""), Database::sqlite(&project.path("p.db")));
    let (a, _b) = (
        register(&address, "a", &[("t", 4), ("u", 2)]),
        register(&address, "b", &[("t", 8), ("v", 1)]),
    );
    target.wait_for(QUEUES, &["t|a|4|6", "t|b|8|6", "u|a|2|6", "v|b|1|6"]);
    project.run("verify p.yaml").succeeded().printed(&["queues: 4 equal"]);

    drop(a);
    Peer::connect(&address).call(&Command::new(ask::STOP_WRITES).with("brokerName", "b"));
    target.wait_for(QUEUES, &["t|b|8|4", "v|b|1|4"]);
    target.wait_for("SELECT * FROM brokers", &["B|b|0|b.invalid:0"]);
}

#[test]
fn a_silent_broker_expires_and_one_that_beats_does_not() {
    let project = Project::default();
    let (_weir, address) = name_server(&project, "p", "");
    let [mut beating, mut silent] = ["a", "b"].map(|name| {
        let mut broker = Peer::connect(&address);
        broker.call(
            &registration(name, 0, &topic_table(1, &[])).with("heartbeatTimeoutMillis", 2000),
        );
        broker
    });
    let clusters = eventually(|| {
        beating.call(&from_broker(ask::HEARTBEAT, "a", 0));
        let clusters =
            String::from_utf8(beating.call(&Command::new(ask::CLUSTERS)).body.into()).unwrap();
        if clusters.contains("b.invalid") { Err(clusters) } else { Ok(clusters) }
    });
    assert!(clusters.contains(r#"{0:"a.invalid:0"}"#), "{clusters}");
    silent.wait_for_close();
}

#[test]
fn the_kv_outlasts_a_kill_and_may_be_rocketmqs_own_file() {
    let project = Project::default();
    project.write("kvConfig.json", r#"{"configTable":{"n":{"old":"1"}}}"#);
    let (weir, address) = name_server(&project, "p", "path: kvConfig.json");
    Peer::connect(&address).call(
        &Command::new(ask::PUT_KV).with("namespace", "n").with("key", "new").with("value", 2),
    );
    drop(weir);

    let _weir = project.follow();
    let listed = Peer::connect(&address).call(&Command::new(ask::LIST_KV).with("namespace", "n"));
    assert_eq!(listed.body, r#"{"table":{"new":"2","old":"1"}}"#);
    let stored = std::fs::read_to_string(project.path("kvConfig.json")).unwrap();
    assert_eq!(stored, r#"{"format":1,"configTable":{"n":{"new":"2","old":"1"}}}"#);
}

#[test]
fn its_settings_are_rocketmqs_by_name() {
    let project = Project::default();
    let (_weir, address) = name_server(&project, "p", "properties: {orderMessageEnable: true}");
    let settings = Peer::connect(&address).call(&Command::new(ask::SETTINGS)).body;
    assert!(String::from_utf8_lossy(&settings).contains("orderMessageEnable=true\n"));

    let source =
        "{type: rocketmq-namesrv, listen: '127.0.0.1:0', properties: {orderMessage: true}}";
    project.manifest(source, project.sqlite(), "");
    project.run("check p.yaml").exited(2, &["did you mean `orderMessageEnable`?"]);
}

#[test]
fn frames_and_connections_are_capped() {
    let project = Project::default();
    let (weir, address) = name_server(&project, "p", "max_frame: 1KiB, max_connections: 2");
    let (mut peers, request) =
        ([(); 3].map(|()| Peer::connect(&address)), Command::new(ask::TOPICS));
    assert_eq!(peers.each_mut().map(|peer| peer.try_call(&request).is_some()), [true, true, false]);
    weir.wait_for_log("raise `max_connections`", 1);

    assert!(peers[0].try_call(&request.clone().carrying(vec![0; 2000])).is_none());
    let bad_body = from_broker(ask::REGISTER_BROKER, "a", 0).carrying("[".repeat(500));
    assert_eq!(peers[1].call(&bad_body).code, 1);
    eventually(|| Peer::connect(&address).try_call(&request).ok_or("there is no room"));
}

#[test]
fn it_serves_while_its_target_is_down_and_through_an_edit() {
    let (project, address) = (Project::default(), format!("127.0.0.1:{}", free_port()));
    let source = format!("{{type: rocketmq-namesrv, listen: '{address}'}}");
    project.manifest(
        &source,
        format!("{{type: postgres, url: 'postgres://root@127.0.0.1:{}/none'}}", free_port()),
        "",
    );
    let weir = project.start("run p.yaml");
    weir.wait_for_log("serving as a name server", 1);
    let _broker = register(&address, "a", &[("t", 4), ("u", 2)]);

    project.manifest(&source, project.sqlite(), "");
    project.sqlite().wait_for(QUEUES, &["t|a|4|6", "u|a|2|6"]);
}

#[test]
fn name_servers_that_differ_for_long_raise_a_metric_and_an_alert() {
    let (project, port) = (Project::default(), free_port());
    let ((_one, first), (two, second)) =
        (name_server(&project, "one", ""), name_server(&project, "two", ""));
    let _brokers = [
        register(&first, "a", &[("t", 4), ("u", 2)]),
        register(&second, "a", &[("t", 8), ("v", 1)]),
    ];
    let source = format!("{{type: rocketmq, namesrv: ['{first}', '{second}'], every: 100ms}}");
    let alerts = "alerts: [{plugin: alerter.wasm}]\nalert_after: {views_differ: 500ms}";
    project.manifest(source, project.sqlite(), alerts);
    let weir = project.start(&format!("run p.yaml --listen 127.0.0.1:{port}"));
    let gauge = |value| {
        let line =
            format!("weir_pipeline_condition{{pipeline=\"p\",kind=\"views-differ\"}} {value}");
        eventually(|| {
            http("GET", &format!("127.0.0.1:{port}/metrics"), None)
                .ok()
                .filter(|it| it.contains(&line))
                .ok_or(&line)
        });
    };
    project.sqlite().wait_for(QUEUES, &["t|a|4|6", "u|a|2|6", "v|a|1|6"]);
    weir.wait_for_log(
        "alerter.wasm: for over 500ms, the name servers have differed on topic t on a, and",
        1,
    );
    gauge(1);
    let lines = [
        &*format!(
            "topic u on a\n  {first}: 2 read queues, 2 write queues, perm 6\n  {second}: missing"
        ),
        "3 differences",
    ];
    project.run("routes diff p.yaml").exited(1, &[]).printed(&lines);

    let all = topic_table(2, &[("t", 4), ("u", 2), ("v", 1)]);
    let _brokers = [&first, &second].map(|address| {
        let mut broker = Peer::connect(address);
        broker.call(&registration("a", 0, &all));
        broker
    });
    gauge(0);
    project.run(&format!("routes diff --namesrv {first};{second}")).succeeded().printed(&["agree"]);

    drop(two);
    weir.wait_for_log("does not answer", 1);
    project.sqlite().assert_holds("SELECT count(*) FROM queues", &["3"]);
    project.run("routes diff p.yaml").exited(3, &["cannot reach"]);
}

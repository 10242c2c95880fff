//! What a later weir stored is refused for its format, and is not taken for damage.

use weir_tests::free_port;

use super::{read, sample, start_with};

#[test]
fn no_command_reads_or_writes_a_target_of_a_later_format() {
    let project = sample("letters");
    let target = project.sqlite();
    target.run(
        "UPDATE _weir_pipelines SET format = 2; UPDATE _weir_checkpoints SET checkpoint = '?'",
    );
    let stored = target.run("SELECT * FROM _weir_pipelines");

    for command in [
        "run p.yaml --once",
        "check p.yaml --connect",
        "position p.yaml",
        "skip p.yaml --at log.jsonl:2",
        "verify p.yaml",
        "dead-letters p.yaml",
        "dead-letters p.yaml --discard",
    ] {
        let ended = project.run(command);
        assert!(ended.stderr.contains("format 2"), "{command}: {}{}", ended.stdout, ended.stderr);
        ended.exited(3, &[]);
    }

    target.assert_holds("SELECT * FROM _weir_pipelines", &stored);
}

#[test]
fn files_of_a_later_format_are_refused_and_left_alone() {
    let address = format!("127.0.0.1:{}", free_port());
    let node = format!("run . --listen {address}");
    let record = "node/pipelines/7dfb4cf67742cb0660305e56ef816c53fcec892cae7f6ee39b75f34e659d672c";
    let later = r#"{"format":2,"novelty":1}"#;
    for (name, file, text, command) in [
        ("namesrv", ".weir/checkpoints/p-91099185.kv.json", later, "run p.yaml"),
        ("node", ".weir/node.json", later, &node),
        ("node", &format!(".weir/{record}"), "\"users\"\n{\"format\":2,\"record\":[]}", &node),
        ("workbench", ".weir/samples/p.jsonl", r#"{"format":2}"#, "dev p.yaml --once"),
        (
            "workbench",
            "keep/weir-plugin.yaml",
            "{format: 2, language: c, role: filter}",
            "plugin build keep",
        ),
    ] {
        let project = sample(name);
        project.write(file, text);

        let ended = start_with(&project, command, &[("ADDRESS", &address)]).wait();

        let is_refused = ended.code != Some(0) && ended.stderr.contains("or a later one");
        assert!(is_refused, "{file}: {}", ended.stderr);
        assert_eq!(read(&project, file), text);
    }
}

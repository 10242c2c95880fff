//! The docs' manifests, commands, links and metrics are real. Nothing here connects to a server.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;
use serde_json::Value;
use weir_tests::{Node, Project, Running, guest, repository};

struct Page {
    /// From the repository's root.
    name: PathBuf,
    /// All that is outside the code blocks.
    prose: String,
    /// Each with its language.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(name: &Path) -> Self {
        let text = fs::read_to_string(repository().join(name)).unwrap();
        let mut page = Self { name: name.into(), prose: String::new(), blocks: Vec::new() };
        let parts = Vec::from_iter(regex(r"(?m)^ *```").split(&text));
        assert!(parts.len() % 2 == 1, "{} leaves a code block open", name.display());
        for pair in parts.chunks(2) {
            page.prose += pair[0];
            let block = pair.get(1).and_then(|it| it.split_once('\n'));
            page.blocks.extend(block.map(|(language, code)| (language.into(), code.into())));
        }
        page
    }

    fn all() -> Vec<Self> {
        let mut names = Vec::from(["README.md", "CONTRIBUTING.md", "docs"].map(PathBuf::from));
        let mut pages = Vec::new();
        while let Some(name) = names.pop() {
            if let Ok(entries) = fs::read_dir(repository().join(&name)) {
                names.extend(entries.map(|it| name.join(it.unwrap().file_name())));
            } else if name.extension().is_some_and(|it| it == "md") {
                pages.push(Self::read(&name));
            }
        }
        pages
    }

    /// The prose and the code.
    fn text(&self) -> String {
        self.blocks.iter().fold(self.prose.clone(), |text, (_, code)| text + code)
    }

    /// As GitHub makes them of the headings.
    fn anchors(&self) -> BTreeSet<String> {
        let dropped = regex(r"[^\w -]");
        let anchor = |it: &str| dropped.replace_all(&it.to_lowercase(), "").replace(' ', "-");
        find(r"(?m)^#+ (.*)", &self.prose).into_iter().map(anchor).collect()
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

/// The first group of each match.
fn find<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    regex(pattern).captures_iter(text).map(|it| it.get(1).unwrap().as_str()).collect()
}

/// Checks all that `items` finds, and reports every fault at once.
#[track_caller]
fn check_all(
    items: impl Fn(&Page) -> Vec<String>,
    mut check: impl FnMut(&Page, &str) -> Result<(), String>,
) {
    let (mut faults, mut count) = (String::new(), 0);
    for page in Page::all() {
        for item in items(&page) {
            count += 1;
            if let Err(fault) = check(&page, &item) {
                faults += &format!("{}: {item}: {fault}\n", page.name.display());
            }
        }
    }
    assert!(count > 0, "the docs have nothing to check");
    assert!(faults.is_empty(), "\n{faults}");
}

/// Has weir read YAML as a manifest if its keys are a manifest's, or else as `connections.yaml` if
/// each key has a `type` and none is a manifest's, or else as `node.yaml`.
fn check_yaml(yaml: &str, manifest_keys: &Value) -> Result<(), String> {
    let (project, keys) = (Project::default(), find(r"(?m)^([\w-]+):", yaml));
    let known = keys.iter().filter(|&&key| manifest_keys.get(key).is_some()).count();
    let variables = provide(&project, yaml);
    let weir = |arguments| Running::new(project.command(arguments).envs(variables.clone())).wait();
    let manifest = if known == keys.len() {
        yaml.to_owned()
    } else if known == 0 && find(r"\b(type):", yaml).len() == keys.len() {
        project.write("connections.yaml", yaml);
        format!("source: {{connection: {}}}\n", keys[0])
    } else {
        // The settings are read first, and then this name keeps the node from starting.
        project.write("node.yaml", yaml);
        let log = weir("run --config node.yaml --node no/such/name").stderr;
        return if log.contains("no/such/name") { Ok(()) } else { Err(log) };
    };
    project.write("p.yaml", complete(&manifest));
    let checked = weir("check p.yaml");
    if checked.code == Some(0) { Ok(()) } else { Err(checked.stderr) }
}

/// Adds what a manifest lacks. Every loader takes MySQL's tables, and Kafka allows the most keys.
fn complete(manifest: &str) -> String {
    const MYSQL: &str = "source: {type: mysql, url: 'mysql://127.0.0.1/shop'}\n";
    const KAFKA: &str = "source: {type: kafka, brokers: '127.0.0.1:9092', topics: [t]}\n";
    const LOADER: &str = "loader: {type: postgres, url: 'postgres://127.0.0.1/reports'}\n";
    let has = |key: &str| regex(&format!("(?m)^{key}s?:")).is_match(manifest);
    let (source, converter) = match (has("source"), has("converter"), has("loader")) {
        (true, _, _) => ("", ""),
        (false, true, _) => (KAFKA, ""),
        (false, false, true) => (MYSQL, ""),
        (false, false, false) => (KAFKA, "converter: canal-json\n"),
    };
    [manifest, source, converter, if has("loader") { "" } else { LOADER }].concat()
}

/// Writes the plugins, files and folders that YAML names, and returns a value for each variable.
fn provide<'a>(project: &Project, yaml: &'a str) -> Vec<(&'a str, &'static str)> {
    // It does for a password, a token and a webhook.
    const VALUE: &str = "http://127.0.0.1/0123456789";
    for found in regex(r"[\w/.-]+\.wasm").find_iter(yaml) {
        let keys = find(r"\b(filter|converter|loader|alert)s?:", &yaml[..found.start()]);
        let plugin = match keys.last() {
            Some(&"converter") => "stock_feed",
            Some(&"loader") => "search_index",
            Some(&"alert") => "alerter",
            _ => "mask_email",
        };
        project.write(found.as_str(), guest(plugin));
    }
    for file in [find(r"\$\{file:(.*?)\}", yaml), find(r"([\w/.-]+\.pem)\b", yaml)].concat() {
        project.write(file, format!("{VALUE}/{file}"));
    }
    for list in find(r"\bdirs: \[(.*)\]", yaml) {
        let names = list.split([' ', ',']).filter(|it| regex(r"^\w+$").is_match(it));
        names.for_each(|name| fs::create_dir_all(project.path(name)).unwrap());
    }
    find(r"\b([A-Z]+_[A-Z_]+)\b", yaml).into_iter().map(|name| (name, VALUE)).collect()
}

#[test]
fn weir_accepts_every_yaml_block() {
    let schema: Value = serde_json::from_str(&Project::default().run("schema").stdout).unwrap();
    let check = |yaml: &str| check_yaml(yaml, &schema["properties"]);
    let blocks = |page: &Page| {
        let mut blocks = Vec::<String>::new();
        for (_, yaml) in page.blocks.iter().filter(|it| ["yaml", "yml"].contains(&it.0.trim())) {
            // One that is indented goes on from the one before.
            let before = blocks.last().filter(|_| yaml.starts_with(' '));
            blocks.push(before.cloned().unwrap_or_default() + yaml);
        }
        blocks
    };

    check_all(blocks, |_, yaml| check(yaml));

    for slip in ["ordr: table\n", "tables: [{mach: t}]\n", "shop: {type: mysql, uri: x}\n"] {
        assert!(check(slip).is_err(), "{slip}");
    }
}

#[test]
fn every_command_and_its_flags_are_real() {
    let (project, mut helps) = (Project::default(), BTreeMap::new());
    let mut help = |command: &str| -> String {
        let ask = || project.run(format!("{command} --help").trim()).succeeded().stdout;
        helps.entry(command.to_owned()).or_insert_with(ask).clone()
    };
    let commands = |page: &Page| {
        let text = page.text();
        let mut commands = find(r"`(?:\w+=\S+ )*weir\s([^`]+)`", &text);
        let lines = r"(?m)(?:^ *|\$ |&& |\| )(?:\w+=\S+ )*weir ((?:\\\n|[^#\n])+)";
        commands.extend(page.blocks.iter().flat_map(|(_, code)| find(lines, code)));
        commands.into_iter().map(String::from).collect()
    };

    check_all(commands, |_, line| {
        let mut command = String::new();
        for word in line.split_whitespace().take_while(|it| !it.starts_with('-')) {
            let help = help(&command);
            let Some((_, listed)) = help.split_once("\nCommands:") else { break };
            // `a|b` names two, and the first one's flags follow.
            let names = find(r"([^|\\]+)", word);
            if !names.iter().all(|name| find(r"(?m)^  (\S+)", listed).contains(name)) {
                return Err(format!("there is no command `{word}`"));
            }
            command += &format!(" {}", names[0]);
        }
        let (flag, help) = (r"(?:^|[\s\[])(--[\w-]+)", help(&command));
        let real = find(r"(?m)^ +(?:-\w, )?(--[\w-]+)", &help);
        let own = line.split(" | ").next().unwrap();
        let unknown = find(flag, own).into_iter().find(|it| !real.contains(it));
        unknown.map_or(Ok(()), |flag| Err(format!("there is no flag `{flag}`")))
    });
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let links = |page: &Page| {
        let prose = regex("`[^`]*`").replace_all(&page.prose, "");
        let links = find(r#"(?:\]\(|\bsrc="|\bhref="|(?m)^\[[^\]]+\]: )([^)"\s]+)"#, &prose);
        links.into_iter().filter(|it| !it.contains(':')).map(String::from).collect()
    };

    check_all(links, |page, link| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let name = if file.is_empty() { page.name.clone() } else { page.name.with_file_name(file) };
        if !repository().join(&name).exists() {
            Err("there is no such file".into())
        } else if !anchor.is_empty() && !Page::read(&name).anchors().contains(anchor) {
            Err("there is no such heading".into())
        } else {
            Ok(())
        }
    });
}

#[test]
fn the_metrics_in_the_docs_are_those_that_a_node_serves() {
    let page = Node::default().call("GET", "/metrics", "").text;
    let served = find(r"# TYPE weir_(\w+)", &page);
    let mut unnamed = BTreeSet::from_iter(served.clone());
    let names = |page: &Page| {
        // The SDKs' functions have the same prefix.
        let text = if page.name.starts_with("docs/plugins") { String::new() } else { page.text() };
        let mut names = find(r"\bweir_([a-z][a-z_]*)\b", &text);
        // A table that is headed so leaves the prefix out of its first column.
        for table in find(r"(?m)^\| `weir_…`.*\n((?:\|.*\n)+)", &text) {
            let cells = find(r"(?m)^\|([^|]*)", table);
            names.extend(cells.into_iter().flat_map(|cell| find(r"`(\w+)`", cell)));
        }
        names.into_iter().map(String::from).collect()
    };

    check_all(names, |_, name| {
        unnamed.remove(name);
        served.contains(&name).then_some(()).ok_or("no node serves this metric".into())
    });

    assert!(unnamed.is_empty(), "the docs do not name {unnamed:?}");
}

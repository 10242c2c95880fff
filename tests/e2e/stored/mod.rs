//! What the first release stored opens whole. `tests/stored/README.md` says what each sample is.

mod later;
mod nodes;
mod pipelines;
mod servers;

use std::{fs, path::Path};

use serde_json::Value;
use weir_tests::{Database, Ended, Project, Running, repository};

fn sample(name: &str) -> Project {
    let project = Project::default();
    restore(name, &project);
    project
}

/// Puts a sample's files back as weir left them, beside the frozen filter.
fn restore(name: &str, project: &Project) {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let from = entry.unwrap().path();
            let name = from.file_name().unwrap().to_str().unwrap();
            if from.is_dir() {
                copy(&from, &to.join(if name == "state" { ".weir" } else { name }));
            } else if name.ends_with(".db.sql") {
                let database = Database::sqlite(&to.join(name).with_extension(""));
                database.run(&fs::read_to_string(&from).unwrap());
            } else {
                fs::copy(&from, to.join(name)).unwrap();
            }
        }
    }
    copy(&repository().join("tests/stored/1").join(name), &project.path(""));
    let filter = repository().join("tests/fixtures/wit-1.0.0/filter.wasm");
    project.write("filter.wasm", fs::read(filter).unwrap());
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A sample's manifest takes its servers' addresses from variables.
fn start_with(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Running {
    Running::new(project.command(arguments).envs(variables.iter().copied()))
}

/// Asserts that a run took the target to be up to date, and loaded only this much.
#[track_caller]
fn assert_resumed(run: Ended, changes: &str) {
    let run = run.succeeded().printed(&[&format!("\n{changes} loaded")]);
    for word in ["resyncing", "stale", "has changed"] {
        assert!(!run.stderr.contains(word), "{}", run.stderr);
    }
}

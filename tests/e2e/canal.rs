//! Change logs for one table, `shop.t (id, note)`.

use std::fmt::Display;

use serde_json::{Value, json};
use weir_tests::{Database, Project};

pub(crate) fn message(kind: &str, rows: &[(i64, &str)], old: Value) -> String {
    let data: Vec<_> =
        rows.iter().map(|(id, note)| json!({"id": id.to_string(), "note": note})).collect();
    let types = json!({"id": "int", "note": "varchar(200)"});
    let message = json!({
        "database": "shop", "table": "t", "type": kind, "pkNames": ["id"], "mysqlType": types, "data": data, "old": old,
    });
    format!("{message}\n")
}

/// One message for each id.
pub(crate) fn inserts(ids: impl IntoIterator<Item = i64>) -> String {
    ids.into_iter().map(|id| message("INSERT", &[(id, "new")], Value::Null)).collect()
}

pub(crate) fn keyless(log: &str) -> String {
    log.replace(r#""pkNames":["id"]"#, r#""pkNames":null"#)
}

/// A project whose `p.yaml` reads `log.jsonl`.
pub(crate) fn read_log(project: &Project, target: impl Display, more: &str) {
    project.manifest(
        "{type: file, path: log.jsonl}",
        target,
        &format!("converter: canal-json\n{more}"),
    );
}

/// A project that loads `log` into SQLite.
pub(crate) fn project(log: &str, more: &str) -> (Project, Database) {
    let project = Project::default();
    let target = project.sqlite();
    project.write("log.jsonl", log);
    read_log(&project, &target, more);
    (project, target)
}

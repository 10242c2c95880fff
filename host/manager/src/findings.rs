//! What `check` and `verify` find, as JSON. The API and the commands give the same.

use serde_json::{Value, json};
use weir_engine::{CheckedRoute, Comparison, Difference};
use weir_manifest::Branch;

pub fn table(CheckedRoute { loader, route, schema }: &CheckedRoute) -> Value {
    let columns =
        schema.columns.iter().map(|it| json!({ "name": it.name, "type": it.ty.to_string() }));
    let key = schema.key.iter().map(|&index| &*schema.columns[index].name);
    json!({
        "loader": loader,
        "source": route.source,
        "target": route.target,
        "columns": Value::from_iter(columns),
        "key": Value::from_iter(key),
    })
}

pub fn comparison(it: &Comparison, branch: &Branch) -> Value {
    let example = |(key, difference): &(String, Difference)| match difference {
        Difference::Missing => json!({ "key": key, "difference": "missing" }),
        Difference::Extra => json!({ "key": key, "difference": "extra" }),
        Difference::Columns(names) => {
            json!({ "key": key, "difference": "columns", "columns": names })
        }
    };
    json!({
        "loader": branch.label,
        "sources": Value::from_iter(it.sources.iter().map(ToString::to_string)),
        "target": it.target,
        "compared": !it.is_history,
        "stale": it.stale,
        "equal": it.equal,
        "different": it.different,
        "in_flux": it.in_flux,
        "rejected": it.rejected,
        "examples": Value::from_iter(it.examples.iter().map(example)),
    })
}

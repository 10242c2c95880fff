use serde_json::{Value, json};
use weir_model::Event;

use super::*;

fn message(kind: &str, data: Value, old: Value) -> String {
    let types = json!({"id": "int", "note": "varchar(9)"});
    json!({"database": "d", "table": "t", "type": kind, "pkNames": ["id"], "mysqlType": types, "data": data, "old": old})
        .to_string()
}

/// Each change as `old > new`.
fn changes(lines: &[String]) -> Result<Vec<String>> {
    let (mut catalog, mut events) = (Catalog::default(), EventsBuilder::default());
    for line in lines {
        if let Some(message) = catalog.read(line, |_| true)? {
            message.decode(line, 0, &mut events)?;
        }
        catalog = Catalog::new(catalog.outlines())?;
    }
    let mut spelled = Vec::new();
    for event in events.finish()? {
        let Event::Changes(batch) = event else {
            spelled.push("truncate".to_owned());
            continue;
        };
        let image = |row: Option<u32>| {
            let cells = row
                .iter()
                .flat_map(|&row| batch.rows.columns().iter().map(move |it| it.get(row as usize)));
            cells.map(|cell| cell.to_string()).collect::<Vec<_>>().join(" ")
        };
        spelled.extend(
            batch.changes.iter().map(|it| format!("{} > {}", image(it.old), image(it.new))),
        );
    }
    Ok(spelled)
}

#[test]
fn the_old_image_is_the_new_one_overlaid_with_old() {
    let data = json!([{"id": "1", "note": "a"}, {"id": "3", "note": "null"}]);
    let update = message("UPDATE", data, json!([{"note": null}, {"id": "2"}]));
    assert_eq!(changes(&[update]).unwrap(), [r#"1 NULL > 1 "a""#, r#"2 "null" > 3 "null""#]);
}

#[test]
fn a_truncate_keeps_its_place_and_borrows_earlier_columns() {
    let insert = message("INSERT", json!([{"id": "1", "note": null}]), Value::Null);
    let truncate =
        json!({"database": "d", "table": "t", "type": "TRUNCATE", "data": null}).to_string();
    let alter = truncate.replace("TRUNCATE", "ALTER");
    let lines = [insert.clone(), truncate, alter, "null".to_owned(), insert];
    assert_eq!(changes(&lines).unwrap(), [" > 1 NULL", "truncate", " > 1 NULL"]);
}

#[test]
fn values_follow_their_mysql_type() {
    let line = json!({
        "table": "t", "type": "INIT",
        "mysqlType": {"a": "blob", "b": "enum('x','y')", "c": "decimal(5,2)", "d": "timestamp(3)"},
        "data": [{"a": "\u{0}\u{ff}", "b": "2", "c": "1.5", "d": "2024-02-29 01:02:03.4"}],
    });
    assert_eq!(
        changes(&[line.to_string()]).unwrap(),
        [r#" > 0x00ff "y" "1.50" "2024-02-29T01:02:03.400""#]
    );
}

#[test]
fn a_bad_message_names_its_fault() {
    for (line, cause) in [
        (
            message("INSERT", json!([{"id": "x", "note": null}]), Value::Null),
            r#"`id` of d.t holds "x""#,
        ),
        (message("INSERT", json!([{"id": "1"}]), Value::Null), "lacks the column `note`"),
        (
            message("INSERT", json!([{"id": "1", "other": "1"}]), Value::Null),
            "`mysqlType` lacks `other`",
        ),
        (message("UPDATE", json!([]), json!([{}])), "differ in length"),
        (message("UPSERT", json!([]), Value::Null), "`UPSERT` is not a type"),
        (r#"{"type": "INSERT""#.to_owned(), "EOF while parsing"),
    ] {
        let error = changes(&[line]).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

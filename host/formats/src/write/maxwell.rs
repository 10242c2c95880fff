//! Maxwell's JSON, as with `output_primary_key_columns`.

use weir_model::{Result, Value};

use super::{Event, Writer, value};
use crate::mysql::Kind;

pub(super) struct Maxwell;

impl Writer for Maxwell {
    fn key(&mut self, event: Event<'_>) -> Result<Option<String>> {
        let mut key = names(event);
        for (&column, row) in event.table.schema.key.iter().zip(event.row().into_iter().cycle()) {
            let mut member = String::new();
            object(event, row, [column].into_iter(), &mut member)?;
            key.extend([",\"pk.", &member[2..member.len() - 1]]);
        }
        Ok(Some(key + "}"))
    }

    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()> {
        let Event { old, new, stamp, origin, .. } = event;
        let kind = match (old, new) {
            _ if origin.is_copy() => "bootstrap-insert",
            (None, _) => "insert",
            (_, None) => "delete",
            _ => "update",
        };
        let seconds = origin.micros(stamp) / 1_000_000;
        out.push_str(&format!(r#"{},"type":"{kind}","ts":{seconds}"#, names(event)));
        out.extend(origin.transaction(stamp).map(|it| format!(r#","xid":{}"#, it.id.number)));
        out.extend([r#","primary_key_columns":"#, &event.key_names()]);
        if let Some(row) = event.row() {
            out.push_str(r#","data":"#);
            object(event, row, event.present(row), out)?;
        }
        if let Some((old, new)) = old.zip(new) {
            out.push_str(r#","old":"#);
            object(event, old, event.changed(old, new), out)?;
        }
        out.push('}');
        Ok(())
    }
}

fn names(Event { table, .. }: Event<'_>) -> String {
    format!(
        r#"{{"database":{},"table":{}"#,
        value::quote(&table.name.database),
        value::quote(&table.name.table)
    )
}

fn object(
    event: Event<'_>,
    row: u32,
    columns: impl Iterator<Item = usize>,
    out: &mut String,
) -> Result<()> {
    event.object(row, columns, out, |column, value, out| {
        let ty = event.table.schema.columns[column].ty;
        match (&event.table.kinds[column], value) {
            (Some(Kind::Set(_)), Value::Text(labels)) => {
                let labels = Vec::from_iter(labels.split_terminator(',').map(value::quote));
                out.extend(["[", &labels.join(","), "]"]);
            }
            _ => value::embed(&value::sql_text(value, ty), ty, out),
        }
    })
}

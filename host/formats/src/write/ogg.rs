//! GoldenGate's JSON. What a partial image lacks is left out.

use weir_model::{Result, Value, text};

use super::{Event, Writer, value};

pub(super) struct Ogg;

impl Writer for Ogg {
    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()> {
        let Event { table, old, new, stamp, origin, now, .. } = event;
        let op = match (old, new) {
            (None, None) => "T",
            (None, _) => "I",
            (_, None) => "D",
            _ => "U",
        };
        let (committed, now) = (origin.time(stamp).replace('T', " "), text::instant(now));
        let (committed, now) = (committed.trim_end_matches('Z'), now.trim_end_matches('Z'));
        let position = origin
            .site(stamp)
            .map(|it| &it.at)
            .or(origin.transaction(stamp).map(|it| &it.id))
            .map_or(0, |it| it.number);
        let (name, key) = (value::quote(&table.name.to_string()), event.key_names());
        out.push_str(&format!(
        r#"{{"table":{name},"op_type":"{op}","op_ts":"{committed}","current_ts":"{now}","pos":"{position:020}","primary_keys":{key}"#
    ));
        let write = |column: usize, value: Value<'_>, out: &mut String| {
            let ty = table.schema.columns[column].ty;
            value::write(&value::sql_text(value, ty), ty, out);
        };
        for (name, row) in [(r#","before":"#, old), (r#","after":"#, new)] {
            if let Some(row) = row {
                out.push_str(name);
                event.object(row, event.present(row), out, write)?;
            }
        }
        out.push('}');
        Ok(())
    }
}

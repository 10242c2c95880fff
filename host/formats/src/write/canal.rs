//! Canal's flat messages, with one row in each.

use std::borrow::Cow;

use weir_model::{Column, Result, Type, Value};

use super::{Event, Table, Writer, value};
use crate::{
    json,
    mysql::{self, Kind},
};

/// `mysqlType` and `sqlType`.
pub(super) fn types(table: &Table) -> [String; 2] {
    let object = |each: &dyn Fn(&Column) -> String| {
        let members = table
            .schema
            .columns
            .iter()
            .zip(&table.quoted)
            .map(|(it, name)| format!("{name}:{}", each(it)));
        format!("{{{}}}", Vec::from_iter(members).join(","))
    };
    [
        object(&|column| value::quote(&declared(column))),
        object(&|column| jdbc_code(&declared(column), column.ty).to_string()),
    ]
}

fn declared(column: &Column) -> String {
    column.in_mysql().map_or_else(|| mysql::nearest(column.ty), |(declared, _)| declared.to_owned())
}

/// As in `java.sql.Types`.
fn jdbc_code(declared: &str, ty: Type) -> i32 {
    match (declared.split(['(', ' ']).next().unwrap_or_default(), ty) {
        ("bit" | "set", _) => -7,
        ("tinyint", _) => -6,
        ("smallint", _) => 5,
        ("mediumint" | "int" | "integer" | "enum", _) => 4,
        ("bigint", _) => -5,
        ("char", _) => 1,
        (name, _) if name.ends_with("text") => 2005,
        (_, Type::Decimal { .. } | Type::Number) => 3,
        (_, Type::Float32) => 7,
        (_, Type::Float64) => 8,
        (_, Type::Bytes) => 2004,
        (_, Type::Date) => 91,
        (_, Type::Time { .. }) => 92,
        (_, Type::DateTime { .. } | Type::Timestamp { .. }) => 93,
        _ => 12,
    }
}

pub(super) struct Canal<'a> {
    /// How many messages have been written, which gives each its `id`.
    pub count: &'a mut u64,
}

impl Writer for Canal<'_> {
    fn value(&mut self, event: Event<'_>, out: &mut String) -> Result<()> {
        let Event { table, old, new, stamp, origin, now, .. } = event;
        let write = |column: usize, value: Value<'_>, out: &mut String| {
            let (ty, kind) = (table.schema.columns[column].ty, table.kinds[column].as_ref());
            json::write_string(&text(value, ty, kind), out);
        };
        let (mut data, mut changed) = (String::new(), String::new());
        if let Some(row) = event.row() {
            event.object(row, event.present(row), &mut data, write)?;
        }
        if let Some((old, new)) = old.zip(new) {
            event.object(old, event.changed(old, new), &mut changed, write)?;
        }
        let [data, changed] = [data, changed]
            .map(|it| if it.is_empty() { "null".to_owned() } else { format!("[{it}]") });
        let kind = match (old, new) {
            (None, None) => "TRUNCATE",
            (None, _) => "INSERT",
            (_, None) => "DELETE",
            _ => "UPDATE",
        };
        let (is_ddl, [mysql_type, sql_type]) = (event.row().is_none(), &table.described);
        let (mysql_type, sql_type, sql) = match is_ddl {
            true => (
                "null",
                "null",
                format!("TRUNCATE TABLE `{}`", table.name.table.replace('`', "``")),
            ),
            false => (&**mysql_type, &**sql_type, String::new()),
        };
        let key = if is_ddl || table.schema.key.is_empty() {
            "null".to_owned()
        } else {
            event.key_names()
        };
        let [database, name, sql] =
            [&*table.name.database, &table.name.table, &sql].map(value::quote);
        let (committed, now) = (origin.micros(stamp) / 1000, now / 1000);
        *self.count += 1;
        let id = *self.count;
        out.push_str(&format!(
        r#"{{"data":{data},"database":{database},"es":{committed},"id":{id},"isDdl":{is_ddl},"mysqlType":{mysql_type},"old":{changed},"pkNames":{key},"sql":{sql},"sqlType":{sql_type},"table":{name},"ts":{now},"type":"{kind}"}}"#
    ));
        Ok(())
    }
}

fn text<'a>(value: Value<'a>, ty: Type, kind: Option<&Kind>) -> Cow<'a, str> {
    match value {
        Value::Bytes(bytes) => bytes.iter().copied().map(char::from).collect(),
        Value::Int(number) => number.to_string().into(),
        Value::Text(labels) if let Some(number) = kind.and_then(|it| it.number_of(labels)) => {
            number.to_string().into()
        }
        _ => value::sql_text(value, ty),
    }
}

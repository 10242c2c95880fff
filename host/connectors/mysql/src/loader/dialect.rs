//! MySQL's SQL, for a session in UTC and utf8mb4, with backslash escapes.

use weir_formats::mysql::{Declaration, Kind, nearest};
use weir_model::{Column, Result, Type, Value};
use weir_sql::{Binding, Dialect, Locking, Parameter, Question, Rename, Retype, Script, Table};

use super::{MySql, SETTINGS, json};
use crate::client;

impl Dialect for MySql {
    const LOCKING: Locking = Locking::Select { for_share: "LOCK IN SHARE MODE" };
    const TABLE_OPTIONS: &str = " ENGINE = InnoDB";

    fn ask(question: Question<'_>) -> String {
        let this =
            |table| format!("table_schema = DATABASE() AND table_name = {}", Self::text(table));
        // Preparing a statement checks its grants without running it.
        let probe = |sql: String| format!("PREPARE probe FROM {};", Self::text(&sql));
        match question {
            Question::Tables => "SELECT table_name FROM information_schema.tables
                WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'"
                .into(),
            Question::ForeignKeys => "SELECT table_name, referenced_table_name
                FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"
                .into(),
            Question::Columns(table) => format!(
                "SELECT column_name, CONCAT_WS(' COLLATE ', column_type, collation_name), generation_expression <> ''
                FROM information_schema.columns WHERE {}",
                this(table)
            ),
            Question::UniqueKeys(table) => format!(
                "SELECT index_name, IF(sub_part IS NULL, column_name, NULL)
                FROM information_schema.statistics WHERE {} AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
                this(table)
            ),
            Question::Triggers(table) => format!(
                "SELECT trigger_name FROM information_schema.triggers
                WHERE event_object_schema = DATABASE() AND event_object_table = {}",
                Self::text(table)
            ),
            Question::CannotWrite(table) => format!(
                "{}{} SELECT CONCAT(table_name, ' is a ', engine, ' table, which has no transactions'),
                    'convert it with `ALTER TABLE … ENGINE = InnoDB`'
                FROM information_schema.tables JOIN information_schema.engines USING (engine)
                WHERE {} AND transactions = 'NO'",
                probe(format!("INSERT INTO {} VALUES ()", Self::quote(table))),
                probe(format!("DELETE FROM {}", Self::quote(table))),
                this(table)
            ),
            // Except for ALTER, whose grant can be tested only by using it.
            Question::CannotWiden(_) => "DO 0".into(),
            Question::CannotCreate(table) => probe(format!("CREATE TABLE {} (c INT)", Self::quote(table))),
        }
    }

    fn quote(name: &str) -> String {
        client::quote(name)
    }

    fn has_transactional_ddl(&self) -> bool {
        false
    }

    fn write_text(text: &str, sql: &mut String) {
        sql.push('\'');
        escape(text, sql);
        sql.push('\'');
    }

    fn write_value(
        column: &Binding,
        value: Value<'_>,
        script: &mut Script,
    ) -> Result<(), &'static str> {
        match value {
            Value::Null => script.push("NULL"),
            Value::Bytes(bytes) if bytes.len() > Script::LARGE => {
                bind(Parameter::Bytes(bytes.to_owned()), script)
            }
            Value::Bytes(bytes) => script.push_hex("x'", bytes, "'"),
            Value::Text(text) if is_rounded(column, text) => {
                return Err("the column has too few digits for it");
            }
            // A quoted decimal may be compared as a double.
            Value::Text(text)
                if matches!(
                    (column.ty, column.stored),
                    (Type::Decimal { .. } | Type::Number, Some(Type::Decimal { .. }))
                ) =>
            {
                script.push(text);
            }
            Value::Text(text) if column.stored == Some(Type::Json) && json::is_delicate(text) => {
                script.push(&json::expression(text, 0).unwrap_or_else(|| Self::text(text)));
            }
            Value::Text(text) if text.len() > Script::LARGE => {
                bind(Parameter::Text(text.to_owned()), script)
            }
            // What an ENUM holds in place of a value that is no label. See `regularise`.
            Value::Text("") if column.declared.starts_with("enum(") => {
                script.push("IF(@weir_trial, '1', '')");
                script.irregular = true;
            }
            Value::Text(text) => Self::write_text(without_zone(column, text), &mut script.sql),
            // Against a bare number, the texts `7` and `07x` would be equal.
            number if column.stored == Some(Type::Text) => script.push(&format!("'{number}'")),
            Value::Int(value) => script.push_integer(value),
            Value::UInt(value) => script.push_integer(value),
            Value::Float(value) if value.is_finite() => script.push(&format!("{value:e}")),
            Value::Float(_) => return Err("MySQL holds only finite numbers"),
        }
        Ok(())
    }

    /// Only a lax mode stores an ENUM's empty value, but that would also cut other values to fit.
    /// So the statement first has a trial in strict mode, with a label for each such value.
    fn regularise(statement: String) -> String {
        format!(
            "SAVEPOINT trial; SET @weir_trial = TRUE; {statement} ROLLBACK TO SAVEPOINT trial;
            SET @weir_trial = FALSE, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'; {statement} SET {SETTINGS};"
        )
    }

    fn after_rejection(statement: &str) -> String {
        format!("{statement}; SET @weir_trial = FALSE, {SETTINGS}")
    }

    fn as_text(Binding { quoted, ty, declared, .. }: &Binding) -> String {
        match ty {
            Type::Bytes => format!("CAST({quoted} AS BINARY)"),
            _ if declared.starts_with("bit") => format!("{quoted} + 0"),
            // A FLOAT prints only six digits.
            _ if declared.starts_with("float") || declared.starts_with("double") => {
                format!("{quoted} + 0e0")
            }
            _ => quoted.clone(),
        }
    }

    fn declare(&self, column: &Column, in_key: bool) -> String {
        let (name, collation) = match column.in_mysql() {
            Some((declared, collation)) => (declared.to_owned(), collation),
            None => (nearest(column.ty), None),
        };
        let collation =
            collation.filter(|it| self.collations.contains(*it)).unwrap_or(self.exact_collation());
        let unbounded = ["text", "blob", "json"].iter().any(|suffix| name.ends_with(suffix));
        match Declaration::parse(&name).map(|it| it.kind) {
            Ok(Kind::Uuid | Kind::Inet4 | Kind::Inet6)
                if self.connection.server_version() < (10, 10, 0) =>
            {
                format!("varchar(45) COLLATE {collation}")
            }
            Ok(Kind::Vector) if self.connection.server_version().0 != 9 => "longblob".into(),
            Ok(Kind::Bytes) if in_key && unbounded => "varbinary(255)".into(),
            _ if in_key && unbounded => format!("varchar(255) COLLATE {collation}"),
            Ok(Kind::Text | Kind::Enum(_) | Kind::Set(_)) => format!("{name} COLLATE {collation}"),
            _ => name,
        }
    }

    fn rename_at_once(&self, renames: &[Rename]) -> Option<String> {
        let is_old = self.connection.server_version() < (8, 0, 0);
        let clause = |Rename { old, new, declared }: &Rename| match is_old {
            true => format!("CHANGE {old} {new} {declared}"),
            false => format!("RENAME COLUMN {old} TO {new}"),
        };
        Some(Vec::from_iter(renames.iter().map(clause)).join(", "))
    }

    fn retype(&self, existing: &Binding, column: &Column, in_key: bool, shared: bool) -> Retype {
        let wanted = self.declare(column, in_key);
        let length = |declared: &str| {
            declared.strip_prefix("varchar(")?.split(')').next()?.parse::<u32>().ok()
        };
        let narrows = length(&wanted).is_some() && length(&existing.declared) > length(&wanted);
        match existing.declared == wanted || shared && narrows {
            true => Retype::Needless,
            false => Retype::By(format!(
                "MODIFY {} {wanted} {}",
                existing.quoted,
                if in_key { "NOT NULL" } else { "NULL" }
            )),
        }
    }

    fn lock_pipeline(pipeline: &str, take: bool) -> String {
        let name = format!(
            "CONCAT('weir ', SHA2(CONCAT(DATABASE(), ' ', {}), 224))",
            Self::text(pipeline)
        );
        if take {
            format!("SELECT GET_LOCK({name}, 20)")
        } else {
            format!("DO RELEASE_LOCK({name})")
        }
    }

    fn mark_writer(pipeline: &str) -> Option<String> {
        let tries = writer_locks(Self::text(pipeline)).map(|name| format!("GET_LOCK({name}, 0)"));
        Some(format!("SELECT {}", Vec::from_iter(tries).join(" OR ")))
    }

    fn evictions(pipeline: &str) -> Option<String> {
        let kill = |name| format!("COALESCE(CONCAT('KILL ', IS_USED_LOCK({name})), '')");
        Some(format!(
            "SELECT {}",
            Vec::from_iter(writer_locks(Self::text(pipeline)).map(kill)).join(", ")
        ))
    }

    fn stored_type(declared: &str) -> Option<Type> {
        Declaration::parse(declared).ok().map(|it| it.kind.ty())
    }

    fn holds(column: &Column, in_key: bool, stored: &Binding) -> bool {
        weir_sql::holds_checked(column, stored.stored, in_key && stored.declared.ends_with("_ci"))
    }

    fn upsert(table: &Table) -> String {
        let mut set = Vec::new();
        if let Some(first) = table.key().next().filter(|_| table.other_unique) {
            // The clause fires for any unique index. A clash on another must fail, not overwrite,
            // and a subquery of two rows is an error under any definition of the column.
            let same: Vec<_> =
                table.key().map(|it| format!("{0} = VALUES({0})", it.quoted)).collect();
            set.push(format!(
                "{0} = IF({1}, {0}, (SELECT {0} UNION ALL SELECT {0}))",
                first.quoted,
                same.join(" AND ")
            ));
        }
        set.extend(table.columns.iter().map(|column| format!("{0} = VALUES({0})", column.quoted)));
        format!(" ON DUPLICATE KEY UPDATE {}", set.join(", "))
    }

    fn equals(column: &Binding) -> (String, &'static str) {
        match column.stored {
            Some(Type::Text) => {
                (format!("CAST(CONVERT({} USING utf8mb4) AS BINARY) = ", column.quoted), "")
            }
            Some(Type::Json) => (format!("{} = JSON_EXTRACT(", column.quoted), ", '$')"),
            _ => (format!("{} = ", column.quoted), ""),
        }
    }
}

/// The server would round a number with too many decimals, and give no error.
pub(super) fn is_rounded(column: &Binding, text: &str) -> bool {
    let (Type::Number, Some(Type::Decimal { scale, .. })) = (column.ty, column.stored) else {
        return false;
    };
    weir_model::text::Decimal::parse(text).is_none_or(|it| it.fraction.len() > scale.into())
}

/// As a literal, a value that the server takes could be twice too large for it.
fn bind(parameter: Parameter, script: &mut Script) {
    script.push(&variable(script.parameters.len()));
    script.parameters.push(parameter);
}

pub(super) fn variable(nth: usize) -> String {
    format!("@weir_{nth}")
}

/// Serves both for string literals and for `LOAD DATA`.
pub(super) fn escape(text: &str, out: &mut String) {
    let mut start = 0;
    for (at, byte) in text.bytes().enumerate() {
        let escaped = match byte {
            b'\0' => r"\0",
            b'\t' => r"\t",
            b'\n' => r"\n",
            b'\'' => r"\'",
            b'\\' => r"\\",
            _ => continue,
        };
        out.extend([&text[start..at], escaped]);
        start = at + 1;
    }
    out.push_str(&text[start..]);
}

pub(super) fn without_zone<'a>(column: &Binding, text: &'a str) -> &'a str {
    match (column.ty, column.stored) {
        (Type::Timestamp { .. }, Some(Type::Timestamp { .. } | Type::DateTime { .. })) => {
            text.trim_end_matches('Z')
        }
        _ => text,
    }
}

/// A lock has one holder, so each writer takes the first of these that is free.
fn writer_locks(pipeline: String) -> impl Iterator<Item = String> {
    (0..8).map(move |slot| {
        format!("CONCAT('weir {slot} ', SHA2(CONCAT(DATABASE(), ' ', {pipeline}), 224))")
    })
}

//! SQLite's SQL. A column has no type, only an affinity, so each value is checked as it comes.

use weir_model::{Column, Result, Type, Value, text::Decimal};
use weir_sql::{Binding, Dialect, Locking, Parameter, Question, Retype, Script};

use crate::Sqlite;

/// The significant digits that survive conversion to REAL.
const REAL_DIGITS: usize = 15;

impl Dialect for Sqlite {
    const BEGIN: &str = "BEGIN IMMEDIATE";
    const ROLLBACK: &str = "SAVEPOINT begun; ROLLBACK";
    const LOCKING: Locking = Locking::Begin;
    const ROW_ID: Option<&str> = Some("_rowid_");

    fn ask(question: Question<'_>) -> String {
        match question {
            Question::Tables => "SELECT name FROM sqlite_schema WHERE type = 'table'".into(),
            Question::ForeignKeys => r#"SELECT t.name, f."table"
                FROM sqlite_schema t, pragma_foreign_key_list(t.name) f WHERE t.type = 'table'"#
                .into(),
            Question::Columns(table) => {
                format!(
                    "SELECT name, type, hidden > 1 FROM pragma_table_xinfo({})",
                    Self::text(table)
                )
            }
            Question::UniqueKeys(table) => format!(
                r#"SELECT '', name FROM pragma_table_info({0}) WHERE pk > 0 UNION ALL
                SELECT i.name, iif(i.partial, NULL, c.name)
                FROM pragma_index_list({0}) i, pragma_index_info(i.name) c WHERE i."unique" ORDER BY 1"#,
                Self::text(table)
            ),
            Question::Triggers(table) => format!(
                "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {} COLLATE NOCASE",
                Self::text(table)
            ),
            Question::CannotWrite(_) | Question::CannotWiden(_) | Question::CannotCreate(_) => {
                "SELECT 1 WHERE false".into()
            }
        }
    }

    fn write_text(text: &str, sql: &mut String) {
        sql.push('\'');
        for piece in text.split_inclusive(['\'', '\0']) {
            match piece.strip_suffix('\0') {
                Some(before) => sql.extend([before, "' || char(0) || '"]),
                None => sql.extend([piece, if piece.ends_with('\'') { "'" } else { "" }]),
            }
        }
        sql.push('\'');
    }

    fn write_value(
        column: &Binding,
        value: Value<'_>,
        script: &mut Script,
    ) -> Result<(), &'static str> {
        const ALTERED: &str = "the column's numeric affinity would alter it";
        let mut bind = |parameter| {
            script.push("?");
            script.parameters.push(parameter);
        };
        let numeric = matches!(column.stored, Some(Type::Int64 | Type::Float64));
        match value {
            Value::Null => script.push("NULL"),
            Value::Int(value)
                if column.stored == Some(Type::Float64) && value.unsigned_abs() > 1 << 53 =>
            {
                return Err(ALTERED);
            }
            Value::Int(value) => script.push_integer(value),
            Value::UInt(value) => match i64::try_from(value) {
                Ok(value) => return Self::write_value(column, Value::Int(value), script),
                Err(_) if numeric => return Err(ALTERED),
                Err(_) => bind(Parameter::Text(value.to_string())),
            },
            Value::Float(value) if value.is_nan() => return Err("SQLite would store NULL"),
            Value::Float(value) => {
                let value = if column.ty == Type::Float32 { widen(value) } else { value };
                bind(match column.stored {
                    Some(Type::Text) => Parameter::Text(format!("{value:?}")),
                    _ => Parameter::Float(value),
                });
            }
            Value::Text(text) if numeric && !survives_as_number(column.ty, text) => {
                return Err(ALTERED);
            }
            // A long chain of `char(0)` would pass the limit on an expression's depth.
            Value::Text(text) if text.len() > Script::LARGE || text.contains('\0') => {
                bind(Parameter::Text(text.to_owned()))
            }
            Value::Text(text) => Self::write_text(text, &mut script.sql),
            Value::Bytes(bytes) if bytes.len() > Script::LARGE => {
                bind(Parameter::Bytes(bytes.to_owned()))
            }
            Value::Bytes(bytes) => script.push_hex("x'", bytes, "'"),
        }
        Ok(())
    }

    fn as_text(Binding { quoted, .. }: &Binding) -> String {
        format!("iif(typeof({quoted}) = 'real', quote({quoted}), {quoted})")
    }

    fn declare(&self, column: &Column, _in_key: bool) -> String {
        match column.ty {
            Type::Bool | Type::Int16 | Type::Int32 | Type::Int64 => "INTEGER",
            // With no affinity, a value too large for INTEGER stays TEXT rather than turn REAL.
            Type::UInt64 => "",
            Type::Float32 | Type::Float64 => "REAL",
            Type::Bytes => "BLOB",
            _ => "TEXT",
        }
        .into()
    }

    fn retype(&self, existing: &Binding, column: &Column, in_key: bool, _shared: bool) -> Retype {
        let fits =
            [None, Self::stored_type(&self.declare(column, in_key))].contains(&existing.stored);
        if fits { Retype::Needless } else { Retype::Impossible }
    }

    fn stored_type(declared: &str) -> Option<Type> {
        let declared = declared.to_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match () {
            () if has(&["INT"]) => Some(Type::Int64),
            () if has(&["CHAR", "CLOB", "TEXT"]) => Some(Type::Text),
            () if has(&["BLOB"]) || declared.is_empty() => None,
            () if has(&["REAL", "FLOA", "DOUB"]) => Some(Type::Float64),
            () => Some(Type::Int64),
        }
    }

    /// A column such as DATE or DECIMAL has numeric affinity, but takes text too.
    fn implied_type(declared: &str) -> Option<Type> {
        let declared = declared.to_uppercase();
        match Self::stored_type(&declared) {
            Some(Type::Int64) if !declared.contains("INT") => None,
            None if declared == "BLOB" => Some(Type::Bytes),
            stored => stored,
        }
    }

    fn holds(_column: &Column, _in_key: bool, _stored: &Binding) -> bool {
        true
    }

    fn equals(column: &Binding) -> (String, &'static str) {
        (format!("{} COLLATE BINARY = ", column.quoted), "")
    }
}

/// The double that reads as the 32-bit float does: 3.14, not 3.140000104904175.
fn widen(value: f64) -> f64 {
    let narrow = value as f32;
    narrow.to_string().parse().ok().filter(|&wide: &f64| wide as f32 == narrow).unwrap_or(value)
}

fn survives_as_number(ty: Type, text: &str) -> bool {
    match (ty, text.trim().parse::<f64>()) {
        (Type::Decimal { .. } | Type::Number, _) => {
            Decimal::parse(text).is_some_and(|it| it.whole.len() + it.fraction.len() <= REAL_DIGITS)
        }
        (_, Ok(number)) => number.to_string() == text,
        (_, Err(_)) => true,
    }
}

//! PostgreSQL's SQL. Every literal is quoted, so the column's own type reads it and none is cast.

use weir_model::{Column, NativeType, Result, Type, Value, text::Civil};
use weir_sql::{Binding, Dialect, Locking, Question, Retype, Script, Substitute};

use super::Postgres;

/// The most decimals of a second that PostgreSQL keeps.
const MAX_DIGITS: u8 = 6;
/// These have no `=`, or one that holds between different values.
const UNEQUAL: [&str; 10] =
    ["box", "circle", "json", "jsonpath", "line", "lseg", "path", "point", "polygon", "xml"];
const JSON_NUL: &str = r"\u0000";

impl Dialect for Postgres {
    const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
    const LOCKING: Locking = Locking::Select { for_share: "FOR SHARE" };
    // A ctid is unique only within one partition.
    const ROW_ID: Option<&str> = Some("tableoid, ctid");

    fn ask(question: Question<'_>) -> String {
        let id = |table| format!("{}::regclass", Self::text(&Self::quote(table)));
        match question {
            Question::Tables => "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p')
                AND pg_table_is_visible(oid) AND relnamespace <> 'pg_catalog'::regnamespace"
                .into(),
            Question::ForeignKeys => "SELECT a.relname, b.relname FROM pg_constraint
                JOIN pg_class a ON a.oid = conrelid JOIN pg_class b ON b.oid = confrelid
                WHERE contype = 'f' AND pg_table_is_visible(a.oid)"
                .into(),
            Question::Columns(table) => format!(
                "SELECT attname, format_type(atttypid, atttypmod), (attgenerated <> '')::int FROM pg_attribute
                WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped",
                id(table)
            ),
            Question::UniqueKeys(table) => format!(
                "SELECT indexrelid, attname FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) part
                LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[part] AND indpred IS NULL
                WHERE indrelid = {} AND (indisunique OR indisexclusion) ORDER BY NOT indisprimary, indexrelid, part",
                id(table)
            ),
            Question::Triggers(table) => {
                format!("SELECT tgname FROM pg_trigger WHERE tgrelid = {} AND NOT tgisinternal", id(table))
            }
            Question::CannotWrite(table) => format!(
                "SELECT format('%s lacks %s on %s', current_user, needed, {0}),
                    format('run `GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %I`', {0}, current_user)
                FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) needed
                WHERE NOT has_table_privilege({0}, needed)",
                id(table)
            ),
            Question::CannotWiden(table) => format!(
                "SELECT format('%s lacks columns, and %s may not add them', {0}, current_user),
                    format('add them, or run `ALTER TABLE %s OWNER TO %I`', {0}, current_user)
                FROM pg_class WHERE oid = {0} AND NOT pg_has_role(relowner, 'USAGE')",
                id(table)
            ),
            Question::CannotCreate(table) => format!(
                "SELECT format('%s may not create the table %I', current_user, {}),
                    format('run `GRANT USAGE, CREATE ON SCHEMA %I TO %I`', coalesce(current_schema(), 'public'), current_user)
                WHERE has_schema_privilege(current_schema(), 'CREATE') IS NOT TRUE",
                Self::text(table)
            ),
        }
    }

    fn max_name(&self) -> usize {
        63
    }

    fn write_text(text: &str, sql: &mut String) {
        // In this form a backslash means the same whatever the server's settings.
        sql.push_str("E'");
        for piece in text.split_inclusive(['\'', '\\']) {
            sql.push_str(piece);
            sql.extend(piece.chars().next_back().filter(|last| matches!(last, '\'' | '\\')));
        }
        sql.push('\'');
    }

    fn write_value(
        column: &Binding,
        value: Value<'_>,
        script: &mut Script,
    ) -> Result<(), &'static str> {
        match value {
            Value::Null => script.push("NULL"),
            Value::Bytes(bytes) => script.push_hex(r"E'\\x", bytes, "'"),
            Value::Text(text) => match column.stored {
                Some(Type::Bytes) => script.push_hex(r"E'\\x", text.as_bytes(), "'"),
                _ if has_nul(column, text) => return Err("PostgreSQL cannot hold a NUL character"),
                _ if is_no_day(column, text) => return Err("the calendar has no such day"),
                Some(Type::Text) if is_too_long(text, &column.declared) => {
                    return Err("it is too long");
                }
                _ => Self::write_text(text, &mut script.sql),
            },
            Value::Int(value)
                if column.stored.is_some_and(|stored| !stored.integers().contains(&value)) =>
            {
                return Err("it is out of range");
            }
            Value::Float(value) => script.push(&format!("'{value:?}'")),
            Value::Int(_) | Value::UInt(_) => script.push(&format!("'{value}'")),
        }
        Ok(())
    }

    fn substitute(column: &Binding, text: &str) -> Option<Substitute> {
        if is_no_day(column, text) {
            return Some(Substitute {
                text: None,
                how_and_why: "by NULL, as the calendar has no such day",
            });
        }
        has_nul(column, text).then(|| {
            let text = match column.stored {
                Some(Type::Json) => {
                    Vec::from_iter(json_pieces(text).map(|it| it.replace(JSON_NUL, r"\ufffd")))
                        .join(r"\\")
                }
                _ => text.replace('\0', "\u{fffd}"),
            };
            Substitute {
                text: Some(text),
                how_and_why: "with U+FFFD for each NUL character, which PostgreSQL cannot hold",
            }
        })
    }

    fn as_text(Binding { quoted, ty, stored, .. }: &Binding) -> String {
        match (ty, stored) {
            (_, Some(Type::Bool)) => format!("{quoted}::int"),
            (Type::Bytes, _) => format!("encode({quoted}, 'hex')"),
            (_, Some(Type::Bytes)) => format!("convert_from({quoted}, 'UTF8')"),
            // Without the padding of `character(n)`.
            (_, Some(Type::Text)) => format!("{quoted}::text"),
            _ => quoted.clone(),
        }
    }

    fn declare(&self, column: &Column, _in_key: bool) -> String {
        if let Some(NativeType::Postgres { declared }) = &column.native {
            return declared.to_string();
        }
        match column.ty {
            Type::Bool => "boolean".into(),
            Type::Int16 => "smallint".into(),
            Type::Int32 => "integer".into(),
            Type::Int64 => "bigint".into(),
            Type::UInt64 => "numeric(20,0)".into(),
            Type::Float32 => "real".into(),
            Type::Float64 => "double precision".into(),
            Type::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
            Type::Number => "numeric".into(),
            Type::Bytes => "bytea".into(),
            Type::Json => "jsonb".into(),
            Type::Date => "date".into(),
            Type::Time { digits: digits @ ..=MAX_DIGITS } => format!("interval({digits})"),
            Type::DateTime { digits: digits @ ..=MAX_DIGITS } => format!("timestamp({digits})"),
            Type::Timestamp { digits: digits @ ..=MAX_DIGITS } => format!("timestamptz({digits})"),
            _ => "text".into(),
        }
    }

    fn retype(&self, existing: &Binding, column: &Column, in_key: bool, shared: bool) -> Retype {
        let (name, mut wanted) = (&existing.quoted, self.declare(column, in_key));
        if shared && column.ty == Type::Text && existing.declared != wanted {
            wanted = "text".into();
        }
        match existing.declared == wanted
            || existing.stored == Some(column.ty) && column.ty != Type::Text
        {
            true => Retype::Needless,
            false => Retype::By(format!(
                "ALTER COLUMN {name} TYPE {wanted} USING {name}::text::{wanted}"
            )),
        }
    }

    fn mark_writer(pipeline: &str) -> Option<String> {
        Some(format!(
            "SELECT pg_advisory_lock_shared({})::text",
            writer_lock(&Self::text(pipeline))
        ))
    }

    fn evictions(pipeline: &str) -> Option<String> {
        Some(format!(
            "SELECT 'SELECT pg_terminate_backend(' || pid || ')' FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = {}
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            writer_lock(&Self::text(pipeline))
        ))
    }

    fn stored_type(declared: &str) -> Option<Type> {
        let (name, numbers) = split_type(declared);
        let digits = numbers.first().map_or(MAX_DIGITS, |&it| it.min(MAX_DIGITS.into()) as u8);
        Some(match (&*name, &numbers[..]) {
            ("boolean", _) => Type::Bool,
            ("smallint", _) => Type::Int16,
            ("integer", _) => Type::Int32,
            ("bigint", _) => Type::Int64,
            ("real", _) => Type::Float32,
            ("double precision", _) => Type::Float64,
            ("numeric", &[precision, scale]) => Type::Decimal { precision, scale },
            ("numeric", []) => Type::Number,
            ("text" | "character varying" | "character", _) => Type::Text,
            ("bytea", _) => Type::Bytes,
            ("json" | "jsonb", _) => Type::Json,
            ("date", _) => Type::Date,
            ("interval" | "time without time zone", _) => Type::Time { digits },
            ("timestamp without time zone", _) => Type::DateTime { digits },
            ("timestamp with time zone", _) => Type::Timestamp { digits },
            _ => return None,
        })
    }

    fn equals(column: &Binding) -> (String, &'static str) {
        let cast = match &*column.declared {
            "json" => "::jsonb",
            declared if UNEQUAL.contains(&declared.trim_end_matches("[]")) => "::text",
            _ => "",
        };
        (format!("{}{cast} = ", column.quoted), "")
    }
}

/// An infinite time, or one beyond the years 1 to 9999, is the server's to judge.
fn is_no_day(column: &Binding, text: &str) -> bool {
    let is_calendar =
        |ty| matches!(ty, Type::Date | Type::DateTime { .. } | Type::Timestamp { .. });
    is_calendar(column.ty)
        && column.stored.is_some_and(is_calendar)
        && micros(text).is_none()
        && Civil::parse(text).is_some()
}

fn has_nul(column: &Binding, text: &str) -> bool {
    match column.stored {
        Some(Type::Bytes) => false,
        Some(Type::Json) if json_pieces(text).any(|piece| piece.contains(JSON_NUL)) => true,
        _ => text.contains('\0'),
    }
}

/// What lies between escaped backslashes, so that each backslash in it begins an escape.
fn json_pieces(json: &str) -> impl Iterator<Item = &str> {
    json.split(r"\\")
}

fn is_too_long(text: &str, declared: &str) -> bool {
    let most = declared.strip_suffix(')').and_then(|it| it.rsplit('(').next()?.parse().ok());
    most.is_some_and(|most| text.chars().nth(most).is_some())
}

/// Takes `timestamp(3) with time zone` apart into `timestamp with time zone` and 3.
pub(crate) fn split_type(declared: &str) -> (String, Vec<u16>) {
    let mut parts = declared.split(['(', ')']);
    let [head, numbers, tail] = [(); 3].map(|()| parts.next().unwrap_or_default());
    (format!("{head}{tail}"), numbers.split(',').filter_map(|number| number.parse().ok()).collect())
}

/// Since 1970, if PostgreSQL's calendar has the day. It has no year 0.
pub(crate) fn micros(text: &str) -> Option<i64> {
    Civil::parse(text).filter(|civil| civil.year > 0)?.unix_micros()
}

/// The key of the advisory lock that a pipeline's writers share.
fn writer_lock(pipeline: &str) -> String {
    format!("hashtextextended('weir ' || current_schema() || ' ' || {pipeline}, 0)")
}

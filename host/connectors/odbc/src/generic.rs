//! The rules for values that Db2, SQL Server, PostgreSQL, MySQL and SQLite share.
//!
//! Where two of them mean different things by one type's name, a product's catalog gives another.

use std::borrow::Cow;

use weir_model::Type;
use weir_sql::Binding;

use crate::{
    Rules,
    commands::{EXACT_FLOAT, EXACT_TIME},
    types::Declared,
};

/// SQL Server's `datetime`, which counts in three-hundredths of a second.
const TICKS: &str = "[datetime]";

pub(crate) struct Generic;

impl Rules for Generic {
    const EMPTY_IS_NULL: bool = false;
    const BINDS_FLOATS: bool = true;

    fn stored_type(declared: &Declared) -> Option<Type> {
        let (name, is_unsigned) = declared
            .name
            .split_once(" unsigned")
            .map_or((&*declared.name, false), |it| (it.0, true));
        Some(match name {
            "bit" if declared.numbers.is_empty() => Type::Bool,
            "boolean" => Type::Bool,
            "smallint" if is_unsigned => Type::Int32,
            "int" if is_unsigned => Type::Int64,
            "bigint" if is_unsigned => Type::UInt64,
            "tinyint" | "smallint" => Type::Int16,
            "mediumint" | "int" | "integer" => Type::Int32,
            "bigint" => Type::Int64,
            "real" | "float" => Type::Float32,
            "double" | "double precision" => Type::Float64,
            "decimal" | "numeric" => declared.decimal(),
            "char" | "character" | "nchar" | "varchar" | "character varying" | "nvarchar"
            | "graphic" | "vargraphic" | "clob" | "dbclob" => Type::Text,
            "binary" | "varbinary" | "bytea" | "image" => Type::Bytes,
            "json" | "jsonb" => Type::Json,
            "date" => Type::Date,
            "time" => Type::Time { digits: declared.digits(0) },
            "time without time zone" | "interval" => Type::Time { digits: declared.digits(6) },
            "datetime" | "datetime2" | "timestamp" | "smalldatetime" => {
                Type::DateTime { digits: declared.digits(0) }
            }
            TICKS => Type::DateTime { digits: 3 },
            "timestamp without time zone" => Type::DateTime { digits: declared.digits(6) },
            "timestamp with time zone" | "datetimeoffset" => {
                Type::Timestamp { digits: declared.digits(6) }
            }
            _ if name.ends_with("text") => Type::Text,
            _ if name.ends_with("blob") => Type::Bytes,
            _ => return None,
        })
    }

    fn is_safe(ty: Type, declared: &Declared) -> bool {
        match &*declared.name {
            // It would take a number's digits for its bits.
            "bit" => declared.numbers.is_empty(),
            "float" | "double" => declared.numbers.is_empty(),
            "smalldatetime" => ty == Type::Date,
            // SQLite makes a number of whatever looks like one, and keeps 15 digits of it.
            "numeric affinity" => !matches!(
                ty,
                Type::Text
                    | Type::Json
                    | Type::Number
                    | Type::UInt64
                    | Type::Decimal { precision: 16.., .. }
            ),
            _ => true,
        }
    }

    fn fit<'a>(declared: &Declared, text: Cow<'a, str>) -> Result<Cow<'a, str>, &'static str> {
        if declared.name == TICKS && !text.ends_with(['0', '3', '7']) {
            Err("a `datetime` would round it")
        } else if declared.is_narrow() && !text.is_ascii() {
            Err("the column's code page may lack its characters; make it `nvarchar`")
        } else {
            Ok(text)
        }
    }

    fn convert(column: &Binding, value: &str) -> String {
        match column.stored {
            // MySQL would compare a decimal and a text as doubles.
            Some(Type::Decimal { precision, scale }) => {
                format!("CAST({value} AS DECIMAL({precision},{scale}))")
            }
            _ => value.to_owned(),
        }
    }

    fn as_text(Binding { quoted, stored, declared, .. }: &Binding) -> String {
        match stored {
            Some(Type::Float32 | Type::Float64) => format!("{EXACT_FLOAT}{quoted}}}"),
            Some(
                Type::Date | Type::Time { .. } | Type::DateTime { .. } | Type::Timestamp { .. },
            ) => format!("{EXACT_TIME}{quoted}}}"),
            _ if declared.starts_with("bit(") => format!("{quoted} + 0"),
            _ => quoted.clone(),
        }
    }
}

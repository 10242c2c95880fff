//! The WIT bindings, and what each role's glue shares. Only the macros name this.

pub mod alerter;
pub mod converter;
pub mod filter;
pub(crate) mod http;
pub mod loader;

use std::{any::Any, cell::RefCell};

use bindings::weir::plugin::{
    logging, rows,
    types::{self, ColumnType, DecimalDigits, Gap, PackedValues},
};

use crate::{
    Error, ErrorKind, Field, Level, Result, Table, Type,
    columns::{Columns, Values},
};

#[allow(unsafe_code, clippy::all)]
pub mod bindings {
    wit_bindgen::generate!({ world: "filter-plugin", pub_export_macro: true, export_macro_name: "export_filter" });
}

const NUMBER: &str = "number";

thread_local! {
    /// A static cannot be generic, so this holds whatever the one exported role keeps.
    static STATE: RefCell<Box<dyn Any>> = RefCell::new(Box::new(()));
}

fn start<S: 'static>(state: impl FnOnce() -> Result<S>) -> Result<(), types::Error> {
    std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
    STATE.set(Box::new(state()?));
    Ok(())
}

fn with_state<S: 'static, T>(work: impl FnOnce(&mut S) -> Result<T>) -> Result<T, types::Error> {
    let uninitialised = || Error::fatal("`init` was not called");
    Ok(STATE.with_borrow_mut(|state| work(state.downcast_mut().ok_or_else(uninitialised)?))?)
}

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => logging::Level::Debug,
        Level::Info => logging::Level::Info,
        Level::Warn => logging::Level::Warn,
        Level::Error => logging::Level::Error,
    };
    logging::log(level, message);
}

fn with_columns<T>(table: &Table, batch: &rows::Batch, work: impl FnOnce(&Columns<'_>) -> T) -> T {
    let fetch = |column: usize| {
        let values = lift(batch.column(column as u32), &table.fields()[column].ty);
        (values, batch.gaps(column as u32, Gap::Null))
    };
    work(&Columns::new(table, &fetch, &|column| batch.gaps(column as u32, Gap::Absent)))
}

fn lift(values: types::Values, ty: &Type) -> Values {
    match values {
        types::Values::Ints(values) => Values::Ints(values),
        types::Values::Uints(values) => Values::UInts(values),
        types::Values::Floats(values) => Values::Floats(values),
        types::Values::Packed(PackedValues { offsets, data }) if *ty == Type::Bytes => {
            Values::Bytes(offsets, data)
        }
        types::Values::Packed(PackedValues { offsets, data }) => {
            Values::Texts(offsets, String::from_utf8(data).expect("the host's text is UTF-8"))
        }
        types::Values::Strings(_) => unreachable!("`column` packs text"),
    }
}

fn lower(values: Values) -> types::Values {
    match values {
        Values::Ints(values) => types::Values::Ints(values),
        Values::UInts(values) => types::Values::Uints(values),
        Values::Floats(values) => types::Values::Floats(values),
        Values::Texts(offsets, data) => {
            types::Values::Packed(PackedValues { offsets, data: data.into() })
        }
        Values::Bytes(offsets, data) => types::Values::Packed(PackedValues { offsets, data }),
    }
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Retry => Self::Retry(error.to_string()),
            ErrorKind::Reject => Self::Reject(error.to_string()),
            ErrorKind::Fatal => Self::Fatal(error.to_string()),
        }
    }
}

impl From<types::Table> for Table {
    fn from(types::Table { database, name, columns, key }: types::Table) -> Self {
        let key = Vec::from_iter(key.into_iter().map(|index| index as usize));
        Self::new(database, name, columns.into_iter().map(Field::from).collect(), &key)
    }
}

impl From<types::Column> for Field {
    fn from(types::Column { name, kind, nullable, volatile }: types::Column) -> Self {
        let ty = match kind {
            ColumnType::Boolean => Type::Bool,
            ColumnType::Int16 => Type::Int16,
            ColumnType::Int32 => Type::Int32,
            ColumnType::Int64 => Type::Int64,
            ColumnType::Uint64 => Type::UInt64,
            ColumnType::Real => Type::Float32,
            ColumnType::Double => Type::Float64,
            ColumnType::Decimal(DecimalDigits { precision, scale }) => {
                Type::Decimal { precision, scale }
            }
            ColumnType::Text => Type::Text,
            ColumnType::Bytes => Type::Bytes,
            ColumnType::Json => Type::Json,
            ColumnType::Date => Type::Date,
            ColumnType::Time(digits) => Type::Time { digits },
            ColumnType::Datetime(digits) => Type::DateTime { digits },
            ColumnType::Timestamp(digits) => Type::Timestamp { digits },
            ColumnType::Other(name) if name == NUMBER => Type::Number,
            ColumnType::Other(name) => Type::Other(name),
        };
        Self { name, ty, nullable, volatile }
    }
}

impl From<Field> for types::Column {
    fn from(Field { name, ty, nullable, volatile }: Field) -> Self {
        let kind = match ty {
            Type::Bool => ColumnType::Boolean,
            Type::Int16 => ColumnType::Int16,
            Type::Int32 => ColumnType::Int32,
            Type::Int64 => ColumnType::Int64,
            Type::UInt64 => ColumnType::Uint64,
            Type::Float32 => ColumnType::Real,
            Type::Float64 => ColumnType::Double,
            Type::Decimal { precision, scale } => {
                ColumnType::Decimal(DecimalDigits { precision, scale })
            }
            Type::Text => ColumnType::Text,
            Type::Bytes => ColumnType::Bytes,
            Type::Json => ColumnType::Json,
            Type::Date => ColumnType::Date,
            Type::Time { digits } => ColumnType::Time(digits),
            Type::DateTime { digits } => ColumnType::Datetime(digits),
            Type::Timestamp { digits } => ColumnType::Timestamp(digits),
            Type::Number => ColumnType::Other(NUMBER.to_owned()),
            Type::Other(name) => ColumnType::Other(name),
        };
        Self { name, kind, nullable, volatile }
    }
}

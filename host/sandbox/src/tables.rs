//! Schemas, to and from the interface's tables.

use std::sync::Arc;

use weir_model::{Column, Error, Result, Schema, TableName, Type, Typing};

use crate::bindings::{
    filter::exports::weir::plugin::filter::OutputTable,
    weir::plugin::types::{self, ColumnType, DecimalDigits, Table},
};

const MAX_TABLES: usize = 1000;
const MAX_COLUMNS: usize = 4096;
const MAX_PRECISION: u16 = 1000;
const MAX_DIGITS: u8 = 9;
const NUMBER: &str = "number";

/// An output table, checked.
pub(crate) struct Declared {
    pub schema: Arc<Schema>,
    /// For each column, the input column that it starts as.
    pub sources: Vec<Option<usize>>,
}

pub(crate) fn describe(schema: &Schema) -> Table {
    let column = |Column { name, ty, nullable, volatile, .. }: &Column| types::Column {
        name: name.clone(),
        kind: kind(*ty),
        nullable: *nullable,
        volatile: *volatile,
    };
    Table {
        database: schema.name.database.to_string(),
        name: schema.name.table.to_string(),
        columns: schema.columns.iter().map(column).collect(),
        key: schema.key.iter().map(|&index| index as u32).collect(),
    }
}

pub(crate) fn resolve(input: &[Column], outputs: &[OutputTable]) -> Result<Arc<[Declared]>> {
    if outputs.len() > MAX_TABLES {
        return Err(Error::invalid(format!("it declared over {MAX_TABLES} tables")));
    }
    outputs.iter().map(|output| resolve_table(input, output)).collect()
}

fn resolve_table(
    input: &[Column],
    OutputTable { table, sources }: &OutputTable,
) -> Result<Declared> {
    let fault = |fault: String| {
        Error::invalid(format!("it declared the table `{}` with {fault}", table.name))
            .help("correct the tables that the plugin declares")
    };
    let count = table.columns.len();
    if table.name.is_empty() || table.name.starts_with("_weir_") {
        return Err(fault("a name that cannot be used".into()));
    }
    if count > MAX_COLUMNS
        || sources.len() != count
        || table.key.iter().any(|&index| index as usize >= count)
    {
        return Err(fault(format!(
            "over {MAX_COLUMNS} columns, or a key or sources that do not fit its columns"
        )));
    }
    let sources: Vec<_> = sources.iter().map(|source| source.map(|index| index as usize)).collect();
    let column = |(column, source): (&types::Column, &Option<usize>)| {
        let name = &column.name;
        let ty =
            ty(&column.kind).ok_or_else(|| fault(format!("too many digits in column `{name}`")))?;
        let like = match source.map(|index| input.get(index)) {
            None => Column::new(name, ty),
            Some(Some(source)) if source.ty == ty => source.clone(),
            Some(_) => return Err(fault(format!("a source of another type for column `{name}`"))),
        };
        // The plugin may write to a column that has had nothing but NULL.
        let typing = if like.typing == Typing::Untyped { Typing::Declared } else { like.typing };
        let volatile = column.volatile || like.volatile;
        Ok(Column { name: name.clone(), nullable: column.nullable, volatile, typing, ..like })
    };
    let schema = Schema::new(
        TableName::new(&table.database, &table.name),
        table.columns.iter().zip(&sources).map(column).collect::<Result<_>>()?,
        table.key.iter().map(|&index| index as usize).collect(),
    );
    schema.validate()?;
    Ok(Declared { schema: Arc::new(schema), sources })
}

fn kind(ty: Type) -> ColumnType {
    match ty {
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
        Type::Number => ColumnType::Other(NUMBER.into()),
        Type::Text => ColumnType::Text,
        Type::Bytes => ColumnType::Bytes,
        Type::Json => ColumnType::Json,
        Type::Date => ColumnType::Date,
        Type::Time { digits } => ColumnType::Time(digits),
        Type::DateTime { digits } => ColumnType::Datetime(digits),
        Type::Timestamp { digits } => ColumnType::Timestamp(digits),
    }
}

fn ty(kind: &ColumnType) -> Option<Type> {
    Some(match *kind {
        ColumnType::Boolean => Type::Bool,
        ColumnType::Int16 => Type::Int16,
        ColumnType::Int32 => Type::Int32,
        ColumnType::Int64 => Type::Int64,
        ColumnType::Uint64 => Type::UInt64,
        ColumnType::Real => Type::Float32,
        ColumnType::Double => Type::Float64,
        ColumnType::Decimal(DecimalDigits { precision: precision @ 1..=MAX_PRECISION, scale })
            if scale <= precision =>
        {
            Type::Decimal { precision, scale }
        }
        ColumnType::Other(ref name) if name == NUMBER => Type::Number,
        ColumnType::Text | ColumnType::Other(_) => Type::Text,
        ColumnType::Bytes => Type::Bytes,
        ColumnType::Json => Type::Json,
        ColumnType::Date => Type::Date,
        ColumnType::Time(digits @ ..=MAX_DIGITS) => Type::Time { digits },
        ColumnType::Datetime(digits @ ..=MAX_DIGITS) => Type::DateTime { digits },
        ColumnType::Timestamp(digits @ ..=MAX_DIGITS) => Type::Timestamp { digits },
        _ => return None,
    })
}

//! A row image, to be read.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer, ser::Error as _};
use serde_json::value::RawValue;

use crate::{Column, Error, Field, FromValue, Locate, Result, Type, Value, columns::Columns};

/// It serialises as a map of the columns that it has. Decimals and times are then strings, and
/// bytes are Base64.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) columns: &'a Columns<'a>,
    pub(crate) index: usize,
}

impl<'a> Record<'a> {
    /// `None` for NULL.
    #[inline(always)]
    pub fn get<T: FromValue<'a>>(&self, column: impl Locate) -> Result<Option<T>> {
        let index = self.find(column)?.index;
        match self.columns.get(index, self.index) {
            None => Err(self.lacks(index)),
            Some(Value::Null) => Ok(None),
            Some(value) => match T::from_value(value) {
                None => Err(misread::<T>(&self.columns.table.fields()[index])),
                value => Ok(value),
            },
        }
    }

    /// False if a partial image left the column out.
    #[inline]
    pub fn has(&self, column: impl Locate) -> Result<bool> {
        Ok(self.columns.has(self.find(column)?.index, self.index))
    }

    /// The columns that it has, in the table's order.
    pub fn cells(&self) -> impl Iterator<Item = (&'a Field, Value<'a>)> + use<'a> {
        let Self { columns, index: row } = *self;
        let present =
            columns.table.fields().iter().enumerate().filter(move |it| columns.has(it.0, row));
        present.filter_map(move |(column, field)| Some((field, columns.get(column, row)?)))
    }

    #[inline(always)]
    pub(crate) fn find(&self, column: impl Locate) -> Result<Column> {
        let table = self.columns.table;
        let found = Some(column.locate(|name| table.column(name))?)
            .filter(|it| it.output == 0 && it.index < table.fields().len());
        found.ok_or_else(|| Error::fatal("only a column of the input can be read"))
    }

    #[cold]
    fn lacks(&self, column: usize) -> Error {
        let name = &self.columns.table.fields()[column].name;
        Error::reject(format!("the change lacks column `{name}`"))
    }
}

#[cold]
pub(crate) fn misread<T>(Field { name, ty, .. }: &Field) -> Error {
    let wanted = std::any::type_name::<T>();
    Error::reject(format!("column `{name}` is {ty:?}, and cannot be read as {wanted}"))
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.cells().map(|(field, value)| (&field.name, Cell(&field.ty, value))))
    }
}

struct Cell<'a>(&'a Type, Value<'a>);

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self(_, Value::Null) => serializer.serialize_none(),
            Self(Type::Bool, Value::Int(value)) => serializer.serialize_bool(*value != 0),
            Self(_, Value::Int(value)) => serializer.serialize_i64(*value),
            Self(_, Value::UInt(value)) => serializer.serialize_u64(*value),
            Self(_, Value::Float(value)) if value.is_finite() => serializer.serialize_f64(*value),
            Self(_, Value::Bytes(bytes)) => {
                serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
            }
            // Outside a string, where they cannot stand unescaped, line ends mean nothing.
            Self(Type::Json, Value::Text(json)) => {
                RawValue::from_string(json.replace(['\n', '\r'], " "))
                    .map_err(S::Error::custom)?
                    .serialize(serializer)
            }
            Self(_, value) => serializer.collect_str(value),
        }
    }
}

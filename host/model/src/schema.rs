//! Tables, their columns and their types. Dead letters hold these, so they are a stored format.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Error, Layout, Result, Typing, names};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    /// Empty for a target table, which lives wherever the loader points.
    pub database: Arc<str>,
    pub table: Arc<str>,
}

impl TableName {
    pub fn new(database: &str, table: &str) -> Self {
        Self { database: database.into(), table: table.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.database {
            "" => f.write_str(&self.table),
            database => write!(f, "{database}.{}", self.table),
        }
    }
}

/// What a column's values mean. [`Layout`] is how they are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Bool,
    Int16,
    Int32,
    Int64,
    UInt64,
    Float32,
    Float64,
    Decimal {
        precision: u16,
        scale: u16,
    },
    /// A decimal of any size, with the digits that each value came with.
    Number,
    Text,
    Bytes,
    Json,
    Date,
    /// A signed span, which may pass 24 hours. `digits` counts the decimals of a second.
    Time {
        digits: u8,
    },
    /// A calendar and clock reading in no zone.
    DateTime {
        digits: u8,
    },
    /// An instant, held in UTC.
    Timestamp {
        digits: u8,
    },
}

impl Type {
    /// The signed integers that it may hold.
    pub fn integers(self) -> RangeInclusive<i64> {
        match self {
            Self::Bool => 0..=1,
            Self::Int16 => i16::MIN.into()..=i16::MAX.into(),
            Self::Int32 => i32::MIN.into()..=i32::MAX.into(),
            _ => i64::MIN..=i64::MAX,
        }
    }

    pub fn layout(self) -> Layout {
        match self {
            Self::Bool | Self::Int16 | Self::Int32 | Self::Int64 => Layout::Int,
            Self::UInt64 => Layout::UInt,
            Self::Float32 | Self::Float64 => Layout::Float,
            Self::Bytes => Layout::Bytes,
            _ => Layout::Text,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Time { digits } => write!(f, "time({digits})"),
            Self::DateTime { digits } => write!(f, "datetime({digits})"),
            Self::Timestamp { digits } => write!(f, "timestamp({digits})"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

/// A column's type in the words of the system it came from, so that a target of the same kind
/// can keep it. The text goes into DDL, so it is always rendered from a parsed type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NativeType {
    MySql { declared: Arc<str>, collation: Option<Arc<str>> },
    Postgres { declared: Arc<str> },
}

/// Stored shapes hold this.
impl fmt::Display for NativeType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql { declared, collation } => {
                write!(f, "{declared} {}", collation.as_deref().unwrap_or_default())
            }
            Self::Postgres { declared } => f.write_str(declared),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub native: Option<NativeType>,
    pub typing: Typing,
    pub nullable: bool,
    /// Not a function of the row, so never used to recognise one.
    pub volatile: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            native: None,
            typing: Typing::Declared,
            nullable: true,
            volatile: false,
        }
    }

    /// Its type and its collation, if it comes from MySQL.
    pub fn in_mysql(&self) -> Option<(&str, Option<&str>)> {
        let NativeType::MySql { declared, collation } = self.native.as_ref()? else { return None };
        Some((declared, collation.as_deref()))
    }
}

/// One version of a table's shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Indices into `columns`. A table without a key is a bag of rows.
    pub key: Vec<usize>,
    /// In a target that keeps its deleted rows, the column that holds the time of their deletion.
    #[serde(skip)]
    pub deleted_at: Option<usize>,
}

impl Schema {
    pub fn new(name: TableName, columns: Vec<Column>, key: Vec<usize>) -> Self {
        Self { name, columns, key, deleted_at: None }
    }

    /// The indices of the columns that are not in the key.
    pub fn besides_key(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|index| !self.key.contains(index))
    }

    /// In any letter case, where that is unambiguous.
    pub fn find(&self, name: &str) -> Option<usize> {
        names::find(name, self.columns.iter().map(|column| column.name.as_str()))
    }

    /// The index of a column that a user named.
    pub fn column(&self, name: &str) -> Result<usize> {
        let known = self.columns.iter().map(|column| column.name.as_str());
        self.find(name).ok_or_else(|| {
            Error::invalid(format!("column `{name}` is not in {}", self.name))
                .help(names::suggest(name, known))
        })
    }

    /// The columns that tell rows apart: the key, or else all that are not volatile.
    pub fn identity(&self) -> Vec<usize> {
        if !self.key.is_empty() {
            return self.key.clone();
        }
        (0..self.columns.len()).filter(|&index| !self.columns[index].volatile).collect()
    }

    /// Refuses a shape that no target could hold.
    pub fn validate(&self) -> Result<()> {
        let table = &self.name;
        if self.identity().is_empty() {
            return Err(Error::invalid(format!("{table} has no column that tells its rows apart")));
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(twin) = self.columns.iter().find(|c| !seen.insert(c.name.to_lowercase())) {
            let message = format!("{table} would have two columns named `{}`", twin.name);
            return Err(Error::invalid(message).help("rename or drop one of them"));
        }
        for (nth, &index) in self.key.iter().enumerate() {
            let Column { name, volatile, .. } = &self.columns[index];
            if *volatile {
                return Err(Error::invalid(format!(
                    "the key of {table} holds volatile column `{name}`"
                ))
                .help("a key must be the same each time that a row passes"));
            }
            if self.key[..nth].contains(&index) {
                return Err(Error::invalid(format!("the key of {table} names `{name}` twice")));
            }
        }
        Ok(())
    }
}

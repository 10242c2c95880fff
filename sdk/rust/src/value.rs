use std::{borrow::Cow, fmt};

/// One cell, as it travels. Decimals, JSON, dates and times are text, and a boolean is 0 or 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    Null,
    Int(i64),
    UInt(u64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Int(value) => Value::Int(value),
            Self::UInt(value) => Value::UInt(value),
            Self::Float(value) => Value::Float(value),
            Self::Text(text) => text.into_owned().into(),
            Self::Bytes(bytes) => bytes.into_owned().into(),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
        }
    }
}

macro_rules! into_value {
    ($($variant:ident: $($from:ty),+;)+) => {$($(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

into_value! {
    Int: bool, i16, i32, i64, u32;
    UInt: u64;
    Float: f32, f64;
    Text: &'a str, &'a String, String, Cow<'a, str>;
    Bytes: &'a [u8], Vec<u8>;
}

impl<'a, T: Into<Self>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// What a cell can be read as.
pub trait FromValue<'a>: Sized {
    /// `None` unless this type holds the value exactly.
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! from_value {
    ($($to:ty { $($pattern:pat => $result:expr,)+ })+) => {$(
        impl<'a> FromValue<'a> for $to {
            #[inline(always)]
            fn from_value(value: Value<'a>) -> Option<Self> {
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    )+};
}

from_value! {
    bool { Value::Int(value @ (0 | 1)) => Some(value == 1), }
    i16 {
        Value::Int(value) => value.try_into().ok(),
        Value::UInt(value) => value.try_into().ok(),
    }
    i32 {
        Value::Int(value) => value.try_into().ok(),
        Value::UInt(value) => value.try_into().ok(),
    }
    i64 {
        Value::Int(value) => Some(value),
        Value::UInt(value) => value.try_into().ok(),
    }
    u64 {
        Value::Int(value) => value.try_into().ok(),
        Value::UInt(value) => Some(value),
    }
    f32 { Value::Float(value) => Some(value as f32).filter(|it| f64::from(*it) == value || it.is_nan()), }
    f64 { Value::Float(value) => Some(value), }
    &'a str { Value::Text(Cow::Borrowed(text)) => Some(text), }
    String { Value::Text(text) => Some(text.into_owned()), }
    &'a [u8] { Value::Bytes(Cow::Borrowed(bytes)) => Some(bytes), }
    Vec<u8> { Value::Bytes(bytes) => Some(bytes.into_owned()), }
}

impl<'a> FromValue<'a> for Value<'a> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        Some(value)
    }
}

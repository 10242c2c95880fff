//! One cell, borrowed from its column.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    UInt(u64),
    Float(f64),
    /// Also decimals, JSON and times, in the forms that [`crate::text`] defines.
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    /// Appends bytes that are the same for two values of one column only if the values are.
    /// They delimit themselves, so those of several columns can be joined.
    pub fn write_identity(self, out: &mut Vec<u8>) {
        let (word, rest) = match self {
            Self::Null => return out.push(0),
            Self::Int(value) => (value.cast_unsigned(), &[][..]),
            Self::UInt(value) => (value, &[][..]),
            Self::Float(value) => (value.to_bits(), &[][..]),
            Self::Text(text) => (text.len() as u64, text.as_bytes()),
            Self::Bytes(bytes) => (bytes.len() as u64, bytes),
        };
        out.push(1);
        out.extend_from_slice(&word.to_le_bytes());
        out.extend_from_slice(rest);
    }

    /// About how many bytes the value takes.
    pub fn size(self) -> usize {
        match self {
            Self::Text(text) => 4 + text.len(),
            Self::Bytes(bytes) => 4 + bytes.len(),
            _ => 8,
        }
    }
}

/// For messages: long values are cut short.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 64;
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Int(value) => write!(f, "{value}"),
            Self::UInt(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value}"),
            Self::Text(text) => write!(f, "{:?}", &text[..text.floor_char_boundary(SHOWN)]),
            Self::Bytes(bytes) => {
                f.write_str("0x")?;
                bytes.iter().take(SHOWN / 2).try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }
    }
}

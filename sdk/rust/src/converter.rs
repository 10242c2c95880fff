//! Turning messages of any format into changes.

use crate::{Changes, Config, Field, Result, Type};

/// Reads messages. Several run at once, so each message must say all that is needed to read it.
///
/// ```
/// use weir_sdk::{Changes, Converter, Message, NoConfig, Result, Schema, Type};
///
/// struct Words(Schema);
///
/// impl Converter for Words {
///     type Config = NoConfig;
///
///     fn new(_: NoConfig) -> Result<Self> {
///         Ok(Self(Schema::new("", "words").key("word", Type::Text)))
///     }
///
///     fn convert(&self, message: &Message, changes: &mut Changes) -> Result<()> {
///         let mut words = message.text()?.split_whitespace();
///         words.try_for_each(|word| changes.insert(&self.0, &[("word", word.into())]))
///     }
/// }
///
/// weir_sdk::converter!(Words);
/// ```
pub trait Converter: Sized + 'static {
    /// The manifest's `config`: anything that serde can deserialise, or [`NoConfig`](crate::NoConfig).
    type Config: Config;

    fn new(config: Self::Config) -> Result<Self>;

    /// An error that rejects the message also undoes its changes.
    fn convert(&self, message: &Message, changes: &mut Changes) -> Result<()>;
}

/// A record of a topic, or a line of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The topic or file.
    pub origin: String,
    pub key: Option<Vec<u8>>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Message {
    /// The value, which must be UTF-8. A tombstone's is empty.
    pub fn text(&self) -> Result<&str> {
        Ok(str::from_utf8(self.value.as_deref().unwrap_or_default())?)
    }
}

impl From<&str> for Message {
    fn from(value: &str) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }
}

/// A table that a converter gives changes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    pub(crate) database: String,
    pub(crate) name: String,
    pub(crate) fields: Vec<Field>,
    pub(crate) key: Vec<u32>,
}

impl Schema {
    /// `database` may be empty.
    pub fn new(database: &str, name: &str) -> Self {
        Self {
            database: database.to_owned(),
            name: name.to_owned(),
            fields: Vec::new(),
            key: Vec::new(),
        }
    }

    /// Adds a column that is part of the key.
    #[must_use]
    pub fn key(mut self, name: &str, ty: Type) -> Self {
        self.key.push(self.fields.len() as u32);
        self.column(name, ty)
    }

    #[must_use]
    pub fn column(mut self, name: &str, ty: Type) -> Self {
        self.fields.push(Field::new(name, ty));
        self
    }
}

/// Makes this crate a plugin, given its [`Converter`].
#[macro_export]
macro_rules! converter {
    ($converter:ty) => {
        $crate::export!(converter, export_converter, $converter as Converter: new, convert);
    };
}

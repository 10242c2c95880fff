//! The ways in which one value may be written, for the parser and for the JSON Schema alike.

use std::{
    borrow::Cow,
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer},
};

pub(crate) type Text = Spanned<String>;

/// A value with its place in the file.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(crate) struct Spanned<T>(serde_saphyr::Spanned<T>);

impl<T> Spanned<T> {
    /// Another value at the same place.
    pub(crate) fn with<U>(&self, value: U) -> Spanned<U> {
        Spanned(serde_saphyr::Spanned::new(value, self.referenced, self.defined))
    }
}

impl<T> Deref for Spanned<T> {
    type Target = serde_saphyr::Spanned<T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Spanned<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Spanned{}", T::schema_id()).into()
    }

    /// Any scalar is read as the text that it was written with.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        match T::schema_id() == String::schema_id() {
            true => json_schema!({ "type": ["string", "number", "boolean"] }),
            false => generator.subschema_for::<T>(),
        }
    }
}

/// One of a few fixed words, in any letter case.
#[derive(Clone, Copy, JsonSchema)]
#[schemars(transparent)]
pub(crate) struct Word<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?;
        if word.ends_with(".wasm") {
            return Err(de::Error::custom(format_args!(
                "a plugin is written as `{{plugin: {word}}}`"
            )));
        }
        T::deserialize(word.to_lowercase().into_deserializer()).map(Self)
    }
}

/// A word, or a mapping. Serde's untagged enums would lose the places within it, and its errors.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum Either<W, K> {
    Word(W),
    Keys(Box<K>),
}

impl<'de, W: Deserialize<'de>, K: Deserialize<'de>> Deserialize<'de> for Either<W, K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Chooser(PhantomData))
    }
}

struct Chooser<W, K>(PhantomData<(W, K)>);

impl<'de, W: Deserialize<'de>, K: Deserialize<'de>> Visitor<'de> for Chooser<W, K> {
    type Value = Either<W, K>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, or keys and values")
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
        W::deserialize(word.into_deserializer()).map(Either::Word)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Either::Keys)
    }
}

/// A list, or one text with commas or semicolons in it.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected `host:port`, or a list of them")]
#[schemars(inline)]
pub(crate) enum Addresses {
    Joined(String),
    Listed(Vec<String>),
}

impl Spanned<Addresses> {
    pub(crate) fn joined(&self) -> Text {
        self.with(match &self.value {
            Addresses::Joined(text) => text.clone(),
            Addresses::Listed(texts) => texts.join(","),
        })
    }
}

//! A JSON object, in order, borrowed from its text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use weir_model::Result;

pub(super) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

/// Borrows unless the string holds an escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A string's content, or any other value as it is written. `None` for null.
pub(super) fn text(value: &RawValue) -> Result<Option<Cow<'_, str>>> {
    Ok(match value.get() {
        "null" => None,
        quoted if quoted.starts_with('"') => Some(super::parse::<Text<'_>>(quoted)?.0),
        bare => Some(bare.into()),
    })
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of columns")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

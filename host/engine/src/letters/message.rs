//! Letters for the messages that could not be read. What such a letter holds is a stored format.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use serde::{Deserialize, Serialize};
use weir_model::{Error, Message, Result, Route};

use super::Letter;
use crate::stored::{self, digest};

/// A message byte for byte, in base64.
#[derive(Serialize, Deserialize)]
pub struct Sealed {
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl Sealed {
    pub fn value(&self) -> Vec<u8> {
        self.value.as_ref().and_then(|it| BASE64.decode(it).ok()).unwrap_or_default()
    }
}

impl Letter {
    /// It is on a route from the message's topic or file to no table.
    pub(crate) fn of_message(message: &Message, position: String, error: &Error) -> Result<Self> {
        let Message { id, origin, key, value, headers, .. } = message;
        let headers =
            headers.iter().map(|(name, value)| (name.clone(), BASE64.encode(value))).collect();
        let [key, value] = [key, value].map(|bytes| bytes.as_ref().map(|it| BASE64.encode(it)));
        Ok(Self {
            id: digest([&*id.partition, &id.number.to_string()]),
            route: Route { source: origin.to_string(), target: String::new() },
            position,
            rejected_at: stored::now(),
            cause: error.message.clone(),
            change: stored::print(&Sealed { key, value, headers })?,
            ..Self::default()
        })
    }

    /// `None` if it is for a change.
    pub fn message(&self) -> Option<Sealed> {
        self.route.target.is_empty().then(|| stored::parse(&self.change).ok())?
    }
}

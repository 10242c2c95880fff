//! A node's settings as they are written.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Addresses, Alert, Properties, Spanned, Text, Word};
use crate::Access;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Node {
    pub name: Option<Text>,
    pub labels: Option<IndexMap<String, Text>>,
    pub advertise: Option<Text>,
    pub session_timeout: Option<Text>,
    pub limits: Option<NodeLimits>,
    pub tokens: Option<Vec<Token>>,
    pub tls: Option<Tls>,
    pub allow: Option<Allow>,
    pub alerts: Option<Vec<Spanned<Alert>>>,
    pub statistics: Option<Statistics>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeLimits {
    pub pipelines: Option<Text>,
    pub rows_per_second: Option<Text>,
    pub bytes_per_second: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Token {
    pub name: Text,
    pub access: Word<Access>,
    pub token: Text,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    pub cert: Text,
    pub key: Text,
    pub ca: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Allow {
    pub env: Option<Vec<Text>>,
    pub dirs: Option<Vec<Text>>,
    pub http: Option<Vec<Text>>,
    pub listen: Option<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Statistics {
    pub brokers: Spanned<Addresses>,
    pub topic: Text,
    pub properties: Option<Properties>,
    pub every: Option<Text>,
}

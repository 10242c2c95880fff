//! The keys of alerts.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Grants, PluginLimits, Spanned, Text};

/// A `webhook`, an `email` or a `plugin`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Alert {
    /// A URL, which is sent each alert as JSON.
    pub webhook: Option<Text>,
    pub email: Option<Spanned<Email>>,
    /// A `.wasm` file, relative to the manifest.
    pub plugin: Option<Text>,
    /// Given to the plugin as JSON.
    pub config: Option<Config>,
    pub limits: Option<PluginLimits>,
    pub allow: Option<Spanned<Grants>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Email {
    /// `smtp+starttls://user:${PASSWORD}@host`, or `smtps://`, or `smtp://` for no TLS.
    pub url: Text,
    pub from: Text,
    pub to: Spanned<Vec<Text>>,
}

/// How much of each trouble is an alert.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AlertAfter {
    /// How far the target may be behind. Default: 5m.
    pub lag: Option<Text>,
    /// How long the position may stand still while there is work. Default: 5m.
    pub stuck: Option<Text>,
    /// A postgres source: how much WAL its slot may hold back. Default: 1GiB.
    pub retained_wal: Option<Text>,
    /// A rocketmq source: how long its name servers may differ. Default: 45s.
    pub views_differ: Option<Text>,
}

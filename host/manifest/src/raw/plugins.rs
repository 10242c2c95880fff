//! The keys of plugins, and of their tests.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Either, Spanned, Text};

pub(crate) type Config = Spanned<serde_json::Map<String, serde_json::Value>>;
pub(crate) type Row = Spanned<IndexMap<String, Option<Text>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plugin {
    /// A `.wasm` file, relative to the manifest.
    pub plugin: Text,
    /// Given to the plugin as JSON.
    pub config: Option<Config>,
    pub limits: Option<PluginLimits>,
    pub allow: Option<Spanned<Grants>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    /// A `.wasm` file, relative to the manifest.
    pub plugin: Text,
    /// Globs for the tables that it sees. Default: all.
    pub tables: Option<Vec<Text>>,
    /// Given to the plugin as JSON.
    pub config: Option<Config>,
    pub limits: Option<PluginLimits>,
    pub allow: Option<Spanned<Grants>>,
}

/// Past one of these, the plugin is stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PluginLimits {
    /// For each instance. Default: 256MiB.
    pub memory: Option<Text>,
    /// For each call. Default: 10s.
    pub time: Option<Text>,
}

/// What the plugin may reach. Default: nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grants {
    /// Each as `host:port`.
    pub http: Option<Vec<Text>>,
    /// Folders to read, or as `{path: out, write: true}` to write.
    pub dirs: Option<Vec<Spanned<Either<String, Folder>>>>,
    /// The names of environment variables.
    pub env: Option<Vec<Text>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Folder {
    /// Relative to the manifest.
    pub path: String,
    pub write: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Test {
    pub name: Text,
    /// The source table of `changes`, or the topic or file of `messages`.
    pub table: Option<Text>,
    /// Default: `id`, if there is such a column.
    pub key: Option<Vec<Text>>,
    /// Types, such as `int32` or `"decimal(12,2)"`, where the values do not show them.
    pub columns: Option<IndexMap<String, Text>>,
    pub changes: Option<Vec<Spanned<Change>>>,
    /// For the converter.
    pub messages: Option<Vec<Text>>,
    /// A file that `weir tap --record` wrote.
    pub sample: Option<Text>,
    /// For each target table, all the rows that it must end with. Columns left out are not compared.
    pub expect: Option<Spanned<IndexMap<String, Vec<Row>>>>,
    /// Text that a rejection or a failure must hold.
    pub error: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Change {
    pub insert: Option<Row>,
    /// The key, and the columns that change.
    pub update: Option<Row>,
    /// The key is enough.
    pub delete: Option<Row>,
    /// With `update`: the row as it was, for when its key changes.
    pub before: Option<Row>,
}

impl Change {
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Row> {
        [&self.insert, &self.before, &self.update, &self.delete].into_iter().flatten()
    }
}

//! The manifest as it is written. The comments on its keys are what editors show.

mod alerts;
mod node;
mod plugins;
mod scalars;

pub(crate) use alerts::{Alert, AlertAfter, Email};
use indexmap::IndexMap;
pub(crate) use node::{Allow, Node, Statistics, Tls, Token};
pub(crate) use plugins::{Change, Config, Filter, Grants, Plugin, PluginLimits, Row, Test};
pub(crate) use scalars::{Addresses, Either, Spanned, Text, Word};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_saphyr::{RenderOptions, SnippetMode, UserMessageFormatter};
use weir_model::{Error, Result, names};

use crate::{
    Format, Mode, OdbcDialect, OnDrop, OnError, OnReload, OnSchemaChange, OnUnfit, Order,
    resolve::Resolver,
};

pub(crate) type Properties = Spanned<IndexMap<String, Text>>;
pub(crate) type Converter = Either<Word<Format>, Plugin>;

/// A weir pipeline.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    /// Checkpoints are kept under it. Default: the file's name.
    pub name: Option<Text>,
    pub source: Spanned<Source>,
    /// How to read the messages of a kafka or file source.
    pub converter: Option<Spanned<Converter>>,
    /// Plugins that each row passes, in order.
    pub filters: Option<Vec<Filter>>,
    /// The first entry that matches a table applies to it.
    pub tables: Option<Vec<Table>>,
    pub loader: Option<Spanned<Loader>>,
    /// In place of `loader`: several, each with its own checkpoint. The source's log is read once.
    pub loaders: Option<Spanned<Vec<Spanned<Loader>>>>,
    /// Who is told when the pipeline needs someone.
    pub alerts: Option<Vec<Spanned<Alert>>>,
    pub alert_after: Option<AlertAfter>,
    /// In a cluster: how many nodes run it at once. Default: 1.
    pub replicas: Option<Text>,
    /// In a cluster: only a node with these labels runs it.
    pub node_labels: Option<IndexMap<String, Text>>,
    pub order: Option<Word<Order>>,
    pub on_error: Option<Word<OnError>>,
    pub on_drop: Option<Word<OnDrop>>,
    pub on_reload: Option<Word<OnReload>>,
    pub on_schema_change: Option<Word<OnSchemaChange>>,
    pub limits: Option<Limits>,
    /// For `weir test`.
    pub tests: Option<Vec<Test>>,
}

impl Manifest {
    pub(crate) fn loaders_mut(&mut self) -> impl Iterator<Item = &mut Loader> {
        let listed = self.loaders.iter_mut().flat_map(|it| &mut it.value);
        self.loader.iter_mut().chain(listed).map(|it| &mut it.value)
    }
}

// It has the keys of every type of source. An enum tagged by `type` would lose their places.
/// Where changes come from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    #[serde(rename = "type")]
    pub kind: Option<Spanned<Word<SourceKind>>>,
    /// A named connection, which gives `type` and the server's keys.
    pub connection: Option<Text>,
    /// mysql, postgres, poll: `mysql://user:${PASSWORD}@host:3306/database`, or the like. A registry: its servers, with commas between them.
    pub url: Option<Text>,
    /// file: a file, a glob, or `-` for standard input. poll: an SQLite database. rocketmq-namesrv: where its KV is kept.
    pub path: Option<Text>,
    /// Globs, as `table` or `database.table`. One after `!` leaves tables out. Default: all.
    pub tables: Option<Vec<Text>>,
    /// mysql, postgres, poll: whether a first run copies the tables.
    pub snapshot: Option<Spanned<Word<Snapshot>>>,
    pub start: Option<Spanned<Start>>,
    /// mysql, postgres: how many chunks a snapshot reads at once.
    pub readers: Option<Text>,
    /// postgres: the replication slot. Default: `weir_` and the pipeline's name.
    pub slot: Option<Text>,
    /// postgres: a publication that someone else keeps. Default: weir keeps one, named as the slot.
    pub publication: Option<Text>,
    /// poll: the column that rises with each change, or one for each glob of tables.
    pub cursor: Option<Spanned<Either<String, IndexMap<String, Text>>>>,
    /// poll: how late a transaction may commit, and still be seen.
    pub window: Option<Text>,
    /// poll: how often each table is read whole, to find its deletes.
    pub resync_every: Option<Text>,
    /// poll, by ODBC: whose SQL the database speaks.
    pub dialect: Option<Spanned<Word<OdbcDialect>>>,
    /// kafka: `host:port` pairs, with commas between them.
    pub brokers: Option<Spanned<Addresses>>,
    /// kafka: globs.
    pub topics: Option<Spanned<Vec<Text>>>,
    /// kafka: the consumer group; default: `weir-` and the pipeline's name. zookeeper: Dubbo's root; default: `dubbo`.
    pub group: Option<Text>,
    /// kafka: librdkafka's settings, such as those for TLS and SASL. rocketmq-namesrv: the name server's.
    pub properties: Option<Properties>,
    /// A registry: globs of services, or of Dubbo's interfaces. Default: all.
    pub services: Option<Spanned<Vec<Text>>>,
    /// A registry: what copies' markers call it. Default: its address.
    pub name: Option<Text>,
    /// nacos: the namespace's id. Default: `public`.
    pub namespace: Option<Text>,
    /// nacos. Default: `[DEFAULT_GROUP]`.
    pub groups: Option<Spanned<Vec<Text>>>,
    /// consul: an ACL token.
    pub token: Option<Text>,
    /// poll: how often it asks for changes. A registry, rocketmq: how often all of it is read.
    pub every: Option<Text>,
    /// rocketmq: the name servers, as `host:port`.
    pub namesrv: Option<Spanned<Addresses>>,
    /// rocketmq-namesrv: the address to serve, such as `0.0.0.0:9876`.
    pub listen: Option<Text>,
    /// rocketmq-namesrv. Default: 16384.
    pub max_connections: Option<Text>,
    /// rocketmq-namesrv. Default: 16MiB.
    pub max_frame: Option<Text>,
}

impl Source {
    pub(crate) fn kind(&self) -> Result<&Spanned<Word<SourceKind>>> {
        let missing = || Error::invalid("the key `type` is missing").help("add `type:`");
        self.kind.as_ref().ok_or_else(missing)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SourceKind {
    MySql,
    Postgres,
    Poll,
    Kafka,
    File,
    Nacos,
    ZooKeeper,
    Eureka,
    Consul,
    RocketMq,
    #[serde(rename = "rocketmq-namesrv")]
    NameServer,
}

impl SourceKind {
    pub(crate) fn gives_messages(self) -> bool {
        matches!(self, Self::Kafka | Self::File)
    }

    /// Whether it shows only its present state, which is small enough to read again at will.
    pub(crate) fn has_no_log(self) -> bool {
        !matches!(self, Self::MySql | Self::Postgres | Self::Poll | Self::Kafka | Self::File)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Snapshot {
    Initial,
    Never,
}

/// Where in the log a first run begins.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    /// mysql: the transactions to pass over.
    pub gtid: Option<Text>,
    /// mysql: a binlog, with `offset`.
    pub file: Option<Text>,
    pub offset: Option<Text>,
    pub time: Option<Text>,
    /// kafka: where this consumer group has got to.
    pub group: Option<Text>,
}

/// Where rows go: a `type`, or a `plugin`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Loader {
    #[serde(rename = "type")]
    pub kind: Option<Spanned<Word<LoaderKind>>>,
    /// A named connection, which gives `type` and the server's keys.
    pub connection: Option<Text>,
    pub on_unfit: Option<Spanned<Word<OnUnfit>>>,
    /// mysql, postgres: `postgres://user:${PASSWORD}@host:5432/database`. odbc: a connection string. kudu, a registry: its servers, with commas between them.
    pub url: Option<Text>,
    /// odbc: whose SQL the database speaks.
    pub dialect: Option<Spanned<Word<OdbcDialect>>>,
    /// sqlite: the database. file: may hold `{database}` and `{table}`, or be `-`.
    pub path: Option<Text>,
    /// kafka: `host:port` pairs, with commas between them.
    pub brokers: Option<Spanned<Addresses>>,
    /// kafka. Default: `{database}.{table}`.
    pub topic: Option<Text>,
    /// kafka, kudu: of a topic or a table that weir creates.
    pub partitions: Option<Text>,
    /// kudu: how many copies a table that weir creates has.
    pub replication: Option<Text>,
    /// kafka: librdkafka's settings, such as those for TLS and SASL.
    pub properties: Option<Properties>,
    /// kafka, file: how each change is written.
    pub format: Option<Spanned<Word<Format>>>,
    /// Whether each message of debezium-json has its schema. Default: true.
    pub schemas: Option<Spanned<bool>>,
    /// A `.wasm` file, relative to the manifest.
    pub plugin: Option<Text>,
    /// Given to the plugin as JSON.
    pub config: Option<Config>,
    pub limits: Option<Spanned<PluginLimits>>,
    pub allow: Option<Spanned<Grants>>,
    /// Globs of the source's tables that it gets. One after `!` leaves tables out. Default: all.
    pub only: Option<Vec<Text>>,
    /// Its own, which come after the pipeline's.
    pub filters: Option<Vec<Filter>>,
    /// Its own entries, which are tried before the pipeline's.
    pub tables: Option<Vec<Table>>,
    /// In `loaders`: what logs and commands call it, and part of its checkpoint's name. A registry: what copies' markers call it; default: its address.
    pub name: Option<Text>,
    /// nacos: the namespace's id. Default: each row's.
    pub namespace: Option<Text>,
    /// nacos; default: each row's. zookeeper: Dubbo's root; default: `dubbo`.
    pub group: Option<Text>,
    /// consul: an ACL token.
    pub token: Option<Text>,
    /// A registry: how often the copies are compared with it. Default: 15s.
    pub every: Option<Text>,
    /// A registry: the most that it registers. Default: 2000.
    pub instances_per_second: Option<Text>,
    pub guard: Option<Spanned<Guard>>,
    /// rocketmq: the name servers, as `host:port`.
    pub namesrv: Option<Spanned<Addresses>>,
    /// rocketmq: every broker of this cluster gets each topic.
    pub cluster: Option<Text>,
    /// rocketmq: the broker of this name gets each topic.
    pub broker: Option<Text>,
    /// rocketmq: for brokers with an ACL.
    pub access_key: Option<Text>,
    pub secret_key: Option<Text>,
    /// rocketmq: only log what would be done.
    pub dry_run: Option<Spanned<bool>>,
}

impl Loader {
    pub(crate) fn on_unfit(&self) -> OnUnfit {
        self.on_unfit.as_ref().map(|it| it.value.0).unwrap_or_default()
    }
}

/// A registry: when removals are so many that they wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Guard {
    /// The share of the copies that may go at once. Default: 30%.
    pub share: Option<Text>,
    /// Fewer than this may always go. Default: 10.
    pub least: Option<Text>,
    /// How long the others wait for their instances to come back. Default: 2m.
    pub wait: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LoaderKind {
    Sqlite,
    Postgres,
    MySql,
    Odbc,
    Kudu,
    Kafka,
    File,
    Nacos,
    ZooKeeper,
    Eureka,
    Consul,
    RocketMq,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Table {
    /// A glob, as `table` or `database.table`.
    #[serde(rename = "match")]
    pub pattern: Text,
    /// An SQL expression on the source's columns. Only the rows that meet it go on.
    #[serde(rename = "where")]
    pub condition: Option<Text>,
    /// The target table. May hold `{database}` and `{table}`.
    pub to: Option<Text>,
    /// New columns. May hold `{database}`, `{table}`, `{commit_time}`, `{op}` and `{position}`.
    pub add: Option<Spanned<IndexMap<String, Text>>>,
    /// The target's key. Default: the source's.
    pub key: Option<Vec<Text>>,
    /// The key's columns that say whose a row is, where tables are merged.
    pub scope: Option<Vec<Text>>,
    pub mode: Option<Word<Mode>>,
    /// Columns, each with its new name.
    pub rename: Option<Spanned<IndexMap<String, Text>>>,
    /// Columns to leave out.
    pub drop: Option<Vec<Text>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    /// Default: no limit.
    pub rows_per_second: Option<Text>,
    /// Of what is read from the source, such as `10MiB`. Default: no limit.
    pub bytes_per_second: Option<Text>,
    /// The largest message. Default: 64MiB.
    pub message: Option<Text>,
    /// What the pipeline sizes its queues to stay within. Default: 128MiB.
    pub memory: Option<Text>,
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str, resolver: &Resolver<'_>) -> Result<T> {
    // Without this, a config value such as `no` or `y` would turn into a boolean.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let place = resolver.locate(error.location());
        explain(error.without_snippet()).at(&place)
    })
}

fn explain(error: &serde_saphyr::Error) -> Error {
    use serde_saphyr::Error::{SerdeMissingField, SerdeUnknownField, SerdeUnknownVariant};
    match error {
        SerdeUnknownField { field, expected, .. } => {
            Error::invalid(format!("unknown key `{field}`"))
                .help(names::suggest(field, expected.iter().copied()))
        }
        SerdeUnknownVariant { variant, expected, .. } => {
            Error::invalid(format!("`{variant}` is not supported here"))
                .help(names::suggest(variant, expected.iter().copied()))
        }
        SerdeMissingField { field, .. } => {
            Error::invalid(format!("the key `{field}` is missing")).help(format!("add `{field}:`"))
        }
        other => {
            let mut options = RenderOptions::new(&UserMessageFormatter);
            options.snippets = SnippetMode::Off;
            let error = Error::invalid(other.render_with_options(options));
            if error.message.contains("expected sequence") {
                return error
                    .help("this key takes a list, as in `[a]`, or lines that start with `- `");
            }
            error.help(
                "indent with spaces, put one after each `:`, and quote values that start with `*`, `!` or `{`; \
                 `source` and `loader` begin with `type:`, each of `filters` with `plugin:`, each of `tables` with `match:`, \
                 and each of a node's `tokens` with `name:`",
            )
        }
    }
}

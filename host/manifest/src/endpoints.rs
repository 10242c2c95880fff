//! Which keys each type of source and loader takes.

use weir_model::{Error, Place, Result};

use crate::{
    ConverterPlan, FileSourcePlan, LoaderPlan, LogicPlan, Placed, RegistryKind, ServerUrl,
    SourcePlan,
    raw::{self, LoaderKind, SourceKind, Spanned, Text},
    resolve::{Resolver, count_up_to},
};

const MAX_READERS: u16 = 16;
const RETAINED_WAL: &str = "alert_after.retained_wal";
const VIEWS_DIFFER: &str = "alert_after.views_differ";
pub(crate) const MYSQL: &[&str] = &["mysql"];
pub(crate) const POSTGRES: &[&str] = &["postgres", "postgresql"];

/// A key and its place, if the manifest has it.
type Given = Option<(&'static str, Place)>;

/// A [`Given`] for each key before the `;`. Every key of the struct must stand on one side of it, so
/// that a new one cannot be accepted everywhere by oversight.
macro_rules! given {
    ($resolver:ident, $value:ident: $raw:ident { $($key:ident),* ; $($other:ident),* }) => {{
        let raw::$raw { $($key,)* $($other: _,)* } = $value;
        vec![$($resolver.given(stringify!($key), $key)),*]
    }};
}

impl Resolver<'_> {
    pub(crate) fn source(
        &self,
        manifest: &raw::Manifest,
        pipeline: &str,
        logic: &LogicPlan,
    ) -> Result<Placed<SourcePlan>> {
        let (source, unset) = (&manifest.source.value, raw::AlertAfter::default());
        let raw::Source { url, path, brokers, tables, .. } = source;
        let (kind, alert_after) = (source.kind()?, manifest.alert_after.as_ref().unwrap_or(&unset));
        let mut given = given!(self, source: Source {
            url, path, snapshot, start, readers, slot, publication, cursor, window, resync_every,
            dialect, brokers, topics, group, properties, services, name, namespace, groups, token,
            every, namesrv, listen, max_connections, max_frame;
            kind, connection, tables
        });
        let table = tables.iter().flatten().next().filter(|_| kind.value.0.has_no_log());
        given.extend([
            table.map(|it| ("tables", self.place(it))),
            self.given("converter", &manifest.converter),
            self.given(RETAINED_WAL, &alert_after.retained_wal),
            self.given(VIEWS_DIFFER, &alert_after.views_differ),
        ]);
        let place = self.place(kind);
        let registry = |kind: RegistryKind, own: &[&str]| {
            let taken = [&["url", "services", "name", "every"], own].concat();
            self.refuse(&given, &taken, &format!("a {kind} source"))?;
            self.registry_source(kind, source, &place).map(SourcePlan::Registry)
        };
        let value = match kind.value.0 {
            SourceKind::MySql => {
                self.refuse(&given, &["url", "snapshot", "start", "readers"], "a mysql source")?;
                SourcePlan::MySql(self.mysql_source(source, require("url", url.as_ref(), &place)?)?)
            }
            SourceKind::Postgres => {
                let taken = ["url", "snapshot", "readers", "slot", "publication", RETAINED_WAL];
                self.refuse(&given, &taken, "a postgres source")?;
                SourcePlan::Postgres(self.postgres_source(source, alert_after, pipeline, &place)?)
            }
            SourceKind::Poll => {
                self.refuse(&given, crate::poll::KEYS, "a poll source")?;
                SourcePlan::Poll(self.poll_source(source, &logic.rules, &place)?)
            }
            SourceKind::Kafka => {
                self.refuse(
                    &given,
                    &["converter", "brokers", "topics", "group", "properties", "start"],
                    "a kafka source",
                )?;
                SourcePlan::Kafka(self.kafka_source(source, pipeline, &place)?)
            }
            SourceKind::File => {
                self.refuse(&given, &["converter", "path"], "a file source")?;
                SourcePlan::File(FileSourcePlan {
                    folder: self.variables.folder.to_owned(),
                    path: self.read(require("path", path.as_ref(), &place)?, |path| {
                        self.check_stream(path).map(|()| path.to_owned())
                    })?,
                    format: logic.converter.as_ref().and_then(ConverterPlan::format),
                    allowance: self.context.allowance.cloned(),
                })
            }
            SourceKind::Nacos => registry(RegistryKind::Nacos, &["namespace", "groups"])?,
            SourceKind::ZooKeeper => registry(RegistryKind::ZooKeeper, &["group"])?,
            SourceKind::Eureka => registry(RegistryKind::Eureka, &[])?,
            SourceKind::Consul => registry(RegistryKind::Consul, &["token"])?,
            SourceKind::RocketMq => {
                self.refuse(
                    &given,
                    &["namesrv", "topics", "every", VIEWS_DIFFER],
                    "a rocketmq source",
                )?;
                SourcePlan::RocketMq(self.rocketmq_source(source, alert_after, &place)?)
            }
            SourceKind::NameServer => {
                let taken = ["listen", "path", "properties", "max_connections", "max_frame"];
                self.refuse(&given, &taken, "a rocketmq-namesrv source")?;
                SourcePlan::NameServer(self.name_server(source, &place)?)
            }
        };
        Ok(Placed { value, place: self.address([url, path], brokers, place) })
    }

    pub(crate) fn readers(&self, source: &raw::Source) -> Result<usize> {
        let readers = self.read_optional(&source.readers, |text| count_up_to(text, MAX_READERS))?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(readers.map_or(cores.min(4), usize::from))
    }

    /// The database that a source's tables are in unless they name another.
    pub(crate) fn home(&self, source: &raw::Source) -> Option<String> {
        let url = source.url.as_ref()?;
        match self.url(url, POSTGRES) {
            Ok(_) => Some(crate::DEFAULT_SCHEMA.to_owned()),
            Err(_) => self.url(url, MYSQL).ok()?.database(),
        }
    }

    pub(crate) fn loader(
        &self,
        whole: &Spanned<raw::Loader>,
        source: &SourcePlan,
        is_listed: bool,
    ) -> Result<Placed<LoaderPlan>> {
        let loader = &whole.value;
        let raw::Loader { kind, url, path, brokers, plugin, name, .. } = loader;
        let mut given = given!(self, loader: Loader {
            on_unfit, url, path, brokers, topic, dialect, partitions, replication, properties,
            format, schemas, plugin, config, limits, allow, namespace, group, token, every,
            instances_per_second, guard, namesrv, cluster, broker, access_key, secret_key, dry_run;
            kind, connection, only, filters, tables, name
        });
        given.push(self.given("name", name).filter(|_| !is_listed));
        let Some(kind) = kind else {
            let plugin = plugin.as_ref().ok_or_else(|| {
                Error::invalid("the key `type` is missing")
                    .help("add `type:`, or `plugin:` for a loader of your own")
                    .at(&self.place(whole))
            })?;
            self.refuse(&given, &["plugin", "config", "limits", "allow"], "a loader plugin")?;
            return Ok(Placed { value: LoaderPlan::Plugin, place: self.place(plugin) });
        };
        let place = self.place(kind);
        let registry = |kind: RegistryKind, own: &[&str]| {
            let taken = [&["url", "name", "every", "instances_per_second", "guard"], own].concat();
            self.refuse(&given, &taken, &format!("a {kind} loader"))?;
            require_tables(source, &place)?;
            self.registry_loader(kind, loader, source, &place).map(LoaderPlan::Registry)
        };
        let value = match kind.value.0 {
            LoaderKind::Postgres => {
                self.refuse(&given, &["url", "on_unfit"], "a postgres loader")?;
                let url = self.database(require("url", url.as_ref(), &place)?, POSTGRES)?;
                LoaderPlan::Postgres(url, loader.on_unfit())
            }
            LoaderKind::MySql => {
                self.refuse(&given, &["url"], "a mysql loader")?;
                LoaderPlan::MySql(self.database(require("url", url.as_ref(), &place)?, MYSQL)?)
            }
            LoaderKind::Odbc => {
                self.refuse(&given, crate::odbc::KEYS, "an odbc loader")?;
                LoaderPlan::Odbc(self.odbc_loader(loader, &place)?)
            }
            LoaderKind::Kudu => {
                self.refuse(&given, crate::kudu::KEYS, "a kudu loader")?;
                LoaderPlan::Kudu(self.kudu_loader(loader, &place)?)
            }
            LoaderKind::Sqlite => {
                self.refuse(&given, &["path"], "a sqlite loader")?;
                LoaderPlan::Sqlite(self.file(require("path", path.as_ref(), &place)?)?)
            }
            LoaderKind::Kafka => {
                self.refuse(
                    &given,
                    &[
                        "brokers",
                        "topic",
                        "partitions",
                        "properties",
                        "format",
                        "schemas",
                        "on_unfit",
                    ],
                    "a kafka loader",
                )?;
                LoaderPlan::Kafka(self.kafka_loader(loader, &place)?)
            }
            LoaderKind::File => {
                self.refuse(&given, &["path", "format", "schemas", "on_unfit"], "a file loader")?;
                LoaderPlan::File(self.file_loader(loader, &place)?)
            }
            LoaderKind::Nacos => registry(RegistryKind::Nacos, &["namespace", "group"])?,
            LoaderKind::ZooKeeper => registry(RegistryKind::ZooKeeper, &["group"])?,
            LoaderKind::Eureka => registry(RegistryKind::Eureka, &[])?,
            LoaderKind::Consul => registry(RegistryKind::Consul, &["token"])?,
            LoaderKind::RocketMq => {
                let taken = ["namesrv", "cluster", "broker", "access_key", "secret_key", "dry_run"];
                self.refuse(&given, &taken, "a rocketmq loader")?;
                require_tables(source, &place)?;
                LoaderPlan::RocketMq(self.rocketmq_loader(loader, &place)?)
            }
        };
        Ok(Placed { value, place: self.address([url, path], brokers, place) })
    }

    /// The place of whichever of these says where an endpoint is.
    fn address(
        &self,
        keys: [&Option<Text>; 2],
        brokers: &Option<raw::Spanned<raw::Addresses>>,
        kind: Place,
    ) -> Place {
        let text = keys.into_iter().flatten().next().map(|text| self.place(text));
        text.or(brokers.as_ref().map(|it| self.place(it))).unwrap_or(kind)
    }

    pub(crate) fn database(&self, text: &Text, schemes: &[&str]) -> Result<ServerUrl> {
        Some(self.url(text, schemes)?).filter(|url| url.database().is_some()).ok_or_else(|| {
            Error::invalid("the URL names no database")
                .help("end it with the database to load, as in `/reports`")
                .at(&self.place(text))
        })
    }

    pub(crate) fn url(&self, text: &Text, schemes: &[&str]) -> Result<ServerUrl> {
        let url = self.variables.expand_url(&text.value);
        url.and_then(|url| ServerUrl::parse(&url, schemes, self.variables.folder))
            .and_then(|url| self.allowed(|it| it.url(&url)).map(|()| url))
            .map_err(|error| error.at(&self.place(text)))
    }

    pub(crate) fn given<T>(&self, key: &'static str, value: &Option<Spanned<T>>) -> Given {
        value.as_ref().map(|value| (key, self.place(value)))
    }

    pub(crate) fn refuse(&self, given: &[Given], taken: &[&str], owner: &str) -> Result<()> {
        let Some((key, place)) = given.iter().flatten().find(|(key, _)| !taken.contains(key))
        else {
            return Ok(());
        };
        // One type takes `group` or `broker` where another takes the plural.
        let twin = taken.iter().find(|it| it.trim_end_matches('s') == key.trim_end_matches('s'));
        let help = twin.map_or_else(
            || format!("remove it; the keys for it are `{}`", taken.join("`, `")),
            |it| format!("did you mean `{it}`?"),
        );
        Err(Error::invalid(format!("{owner} takes no `{key}`")).help(help).at(place))
    }
}

/// For a loader that needs every row again at each start.
fn require_tables(source: &SourcePlan, loader: &Place) -> Result<()> {
    match source {
        SourcePlan::Kafka(_) | SourcePlan::File(_) => {
            Err(Error::invalid("this loader needs a source that can be read whole")
                .help("read a registry, a name server or a database")
                .at(loader))
        }
        _ => Ok(()),
    }
}

pub(crate) fn require<'a, T>(key: &str, value: Option<&'a T>, kind: &Place) -> Result<&'a T> {
    value.ok_or_else(|| {
        Error::invalid(format!("the key `{key}` is missing"))
            .help(format!("add `{key}:` beside `type`"))
            .at(kind)
    })
}

pub(crate) fn is_host_and_port(text: &str) -> bool {
    !text.contains(['/', '@'])
        && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

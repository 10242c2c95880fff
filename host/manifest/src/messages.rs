//! The keys of the sources and loaders that deal in messages.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Error, Place, Result, TableName, Unwritable};

use crate::{
    ConverterKind, ConverterPlan, OnUnfit, Start, TablePattern, Template,
    endpoints::{is_host_and_port, require},
    pattern::glob,
    raw::{self, Spanned},
    resolve::Resolver,
    secrets,
};

const DEFAULT_TOPIC: &str = "{database}.{table}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    CanalJson,
    DebeziumJson,
    MaxwellJson,
    OggJson,
    Jsonl,
    Csv,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::CanalJson => "canal-json",
            Self::DebeziumJson => "debezium-json",
            Self::MaxwellJson => "maxwell-json",
            Self::OggJson => "ogg-json",
            Self::Jsonl => "jsonl",
            Self::Csv => "csv",
        }
    }
}

/// How a loader writes its messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding {
    pub format: Format,
    /// Each of Debezium's messages has its schema.
    pub schemas: bool,
    pub on_unfit: OnUnfit,
}

impl Encoding {
    /// Of these formats, only GoldenGate's can leave a value out.
    pub fn unwritable(self) -> Unwritable {
        Unwritable { needs_whole_rows: self.format != Format::OggJson, ..Unwritable::default() }
    }
}

/// How to reach Kafka. It prints as the brokers alone.
#[derive(Clone, PartialEq)]
pub struct Cluster {
    pub brokers: String,
    /// librdkafka's, which may be secret.
    pub properties: Vec<(String, String)>,
}

impl Cluster {
    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(it, _)| it == name).map(|(_, value)| &**value)
    }

    /// Takes the values of secret properties out of a text.
    pub fn blank(&self, text: &str) -> String {
        let secrets = self
            .properties
            .iter()
            .filter(|(name, value)| secrets::is_secret(name) && !value.is_empty());
        secrets.fold(text.to_owned(), |text, (_, value)| text.replace(value, "***"))
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.brokers)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KafkaSourcePlan {
    pub cluster: Cluster,
    pub topics: Topics,
    pub group: String,
    pub start: Option<KafkaStart>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topics(pub Vec<glob::Pattern>);

impl Topics {
    /// A wildcard matches none of the topics that begin with `_`, as Kafka's own and weir's do.
    pub fn contains(&self, topic: &str) -> bool {
        self.0.iter().any(|it| {
            it.matches(topic) && (it.as_str().starts_with('_') || !topic.starts_with('_'))
        })
    }
}

/// Where to begin in a partition that the target has no offset for, if not at its first message.
#[derive(Clone, Debug, PartialEq)]
pub enum KafkaStart {
    /// Where this consumer group has got to.
    Group(String),
    /// Seconds since 1970.
    Time(i64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KafkaLoaderPlan {
    pub cluster: Cluster,
    pub topic: Template,
    /// Of a topic that weir creates. `None` leaves it to the broker.
    pub partitions: Option<i32>,
    pub encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileLoaderPlan {
    /// The manifest's folder, which `path` is relative to.
    pub folder: std::path::PathBuf,
    /// `None` for standard output.
    pub path: Option<Template>,
    pub encoding: Encoding,
    pub allowance: Option<crate::Allowance>,
}

impl Resolver<'_> {
    pub(crate) fn converter(
        &self,
        source: &raw::Source,
        given: Option<&Spanned<raw::Converter>>,
    ) -> Result<Option<ConverterPlan>> {
        let Some(given) = given else {
            return match source.kind()?.value.0.gives_messages() {
                false => Ok(None),
                true => Err(Error::invalid("this source needs a converter")
                    .help("add one at the top level, such as `converter: debezium-json`")
                    .at(&self.place(source.kind()?))),
            };
        };
        let kind = match &given.value {
            raw::Either::Word(format) => ConverterKind::Builtin(format.0),
            raw::Either::Keys(it) => ConverterKind::Plugin(self.plugin(
                &it.plugin,
                &it.config,
                it.limits.as_ref(),
                &it.allow,
            )?),
        };
        Ok(Some(ConverterPlan {
            kind,
            tables: self.table_set(&source.tables, TablePattern::parse)?,
        }))
    }

    pub(crate) fn kafka_source(
        &self,
        source: &raw::Source,
        pipeline: &str,
        kind: &Place,
    ) -> Result<KafkaSourcePlan> {
        let topics = source.topics.as_ref().map(|it| &it.value).filter(|it| !it.is_empty());
        let topics = require("topics", topics, kind)?.iter().map(|text| self.read(text, glob));
        let start = |start: &Spanned<raw::Start>| match &start.value {
            raw::Start { gtid: None, file: None, offset: None, time: Some(time), group: None } => {
                self.read(time, Start::seconds).map(KafkaStart::Time)
            }
            raw::Start { gtid: None, file: None, offset: None, time: None, group: Some(group) } => {
                self.read(group, |name| Ok(KafkaStart::Group(name.to_owned())))
            }
            _ => Err(Error::invalid("for Kafka, `start` takes one of `time` or `group`")
                .at(&self.place(start))),
        };
        let group = self.read_optional(&source.group, |name| Ok(name.to_owned()))?;
        Ok(KafkaSourcePlan {
            cluster: self
                .cluster(require("brokers", source.brokers.as_ref(), kind)?, &source.properties)?,
            topics: Topics(topics.collect::<Result<_>>()?),
            group: group.filter(|it| !it.is_empty()).unwrap_or_else(|| format!("weir-{pipeline}")),
            start: source.start.as_ref().map(start).transpose()?,
        })
    }

    pub(crate) fn kafka_loader(
        &self,
        loader: &raw::Loader,
        kind: &Place,
    ) -> Result<KafkaLoaderPlan> {
        let topic = |text: &str| {
            let template = Template::parse_table_name(text)?;
            let sample = template.constant_for(&TableName::new("d", "t")).unwrap_or_default();
            sample.chars().all(is_in_topics).then_some(template).ok_or_else(|| {
                Error::invalid("this cannot name a topic")
                    .help("use letters, digits, `.`, `_`, `-`, `{database}` and `{table}`")
            })
        };
        let count = |text: &str| {
            text.parse()
                .ok()
                .filter(|&it| it > 0)
                .ok_or_else(|| Error::invalid(format!("`{text}` is not a number above 0")))
        };
        Ok(KafkaLoaderPlan {
            cluster: self
                .cluster(require("brokers", loader.brokers.as_ref(), kind)?, &loader.properties)?,
            topic: self
                .read_optional(&loader.topic, topic)?
                .map_or_else(|| topic(DEFAULT_TOPIC), Ok)?,
            partitions: self.read_optional(&loader.partitions, count)?,
            encoding: self.encoding(loader, kind)?,
        })
    }

    pub(crate) fn file_loader(&self, loader: &raw::Loader, kind: &Place) -> Result<FileLoaderPlan> {
        let path = |text: &str| {
            self.check_stream(text)?;
            (text != "-").then(|| Template::parse_table_name(text)).transpose()
        };
        Ok(FileLoaderPlan {
            folder: self.variables.folder.to_owned(),
            path: self.read(require("path", loader.path.as_ref(), kind)?, path)?,
            allowance: self.context.allowance.cloned(),
            encoding: self.encoding(loader, kind)?,
        })
    }

    fn encoding(&self, loader: &raw::Loader, kind: &Place) -> Result<Encoding> {
        let format = require("format", loader.format.as_ref(), kind)?.value.0;
        if format != Format::DebeziumJson {
            self.refuse(
                &[self.given("schemas", &loader.schemas), self.given("on_unfit", &loader.on_unfit)],
                &[],
                format.name(),
            )?;
        }
        let schemas = loader.schemas.as_ref().is_none_or(|it| it.value);
        Ok(Encoding { format, schemas, on_unfit: loader.on_unfit() })
    }

    pub(crate) fn cluster(
        &self,
        brokers: &Spanned<raw::Addresses>,
        given: &Option<raw::Properties>,
    ) -> Result<Cluster> {
        let brokers = self.read(&brokers.joined(), |text| {
            let addresses =
                Vec::from_iter(text.split([',', ';']).map(str::trim).filter(|it| !it.is_empty()));
            (!addresses.is_empty() && addresses.iter().all(|it| is_host_and_port(it)))
                .then(|| addresses.join(","))
                .ok_or_else(|| {
                    Error::invalid(
                        "`brokers` takes `host:port` pairs, in a list or with commas between them",
                    )
                    .help("TLS and SASL are set in `properties`")
                })
        })?;
        let mut properties = Vec::new();
        for (name, value) in given.iter().flat_map(|it| &it.value) {
            self.allowed(|it| it.property(name)).map_err(|error| error.at(&self.place(value)))?;
            let text = match name.ends_with(".location") && value.value != "probe" {
                true => self.file(value)?.to_string_lossy().into_owned(),
                false => self.read(value, |text| Ok(text.to_owned()))?,
            };
            properties.push((name.clone(), text));
        }
        Ok(Cluster { brokers, properties })
    }
}

/// Whether a topic's name may have this character.
pub fn is_in_topics(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

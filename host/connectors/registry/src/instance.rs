//! One address that serves a service, and its row.

use std::{
    collections::BTreeMap,
    fmt,
    hash::BuildHasher,
    sync::{Arc, LazyLock},
};

use foldhash::quality::FixedState;
use serde_json::Value as Json;
use weir_census::Row;
use weir_manifest::{DEFAULT_GROUP, DEFAULT_NAMESPACE};
use weir_model::{Error, NativeType, Result, Schema, TableName, Type, Value};

pub(crate) const DEFAULT_CLUSTER: &str = "DEFAULT";
pub(crate) const WEIGHT: &str = "weight";

const KEY: [(&str, Type); 6] = [
    ("namespace", Type::Text),
    ("group", Type::Text),
    ("service", Type::Text),
    ("cluster", Type::Text),
    ("ip", Type::Text),
    ("port", Type::Int32),
];
/// Of its texts in MySQL, where a key may take 3072 bytes.
const KEY_LENGTHS: [usize; 5] = [64, 128, 350, 64, 160];
const REST: [(&str, Type); 6] = [
    ("weight", Type::Float64),
    ("healthy", Type::Bool),
    ("enabled", Type::Bool),
    ("ephemeral", Type::Bool),
    ("metadata", Type::Json),
    ("origin", Type::Text),
];

pub(crate) static INSTANCES: LazyLock<Arc<Schema>> = LazyLock::new(|| schema(""));

pub(crate) fn schema(database: &str) -> Arc<Schema> {
    let mut schema = weir_census::table(TableName::new(database, "instances"), &KEY, &REST);
    for (column, length) in Arc::make_mut(&mut schema).columns.iter_mut().zip(KEY_LENGTHS) {
        let declared = format!("varchar({length})").into();
        column.native = Some(NativeType::MySql { declared, collation: None });
    }
    schema
}

pub(crate) type Metadata = BTreeMap<String, String>;

/// Also names a *folder*: that which a registry lists in one call. Only in ZooKeeper may that hold
/// several services.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Service {
    pub namespace: String,
    pub group: String,
    pub name: String,
}

impl Service {
    /// In a registry with no namespaces or groups.
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self { namespace: DEFAULT_NAMESPACE.into(), group: DEFAULT_GROUP.into(), name: name.into() }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.group {
            DEFAULT_GROUP => write!(f, "{}", self.name.escape_debug()),
            group => write!(f, "{group}@@{}", self.name.escape_debug()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Instance {
    pub service: Service,
    pub cluster: String,
    pub ip: String,
    pub port: u16,
    pub weight: f64,
    pub healthy: bool,
    pub enabled: bool,
    pub ephemeral: bool,
    pub metadata: Metadata,
    /// Of a copy whose markers have been taken out of its metadata.
    pub origin: Option<String>,
}

/// What makes two instances in one folder the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Spot {
    pub service: Box<str>,
    pub cluster: Box<str>,
    /// Without any brackets.
    pub ip: Box<str>,
    pub port: u16,
}

impl Spot {
    /// The same in every process.
    pub(crate) fn digest(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

impl Instance {
    pub(crate) fn new(service: Service, ip: String, port: u16, metadata: Metadata) -> Self {
        let (cluster, origin) = (DEFAULT_CLUSTER.to_owned(), None);
        let (weight, healthy, enabled, ephemeral) = (1.0, true, true, true);
        Self { service, cluster, ip, port, weight, healthy, enabled, ephemeral, metadata, origin }
    }

    pub(crate) fn spot(&self) -> Spot {
        Spot {
            service: self.service.name.to_lowercase().into(),
            cluster: (*self.cluster).into(),
            ip: self.ip.trim_matches(['[', ']']).into(),
            port: self.port,
        }
    }

    /// For people.
    pub(crate) fn address(&self) -> String {
        match self.spot() {
            Spot { ip, port, .. } if ip.contains(':') => format!("[{ip}]:{port}"),
            Spot { ip, port, .. } => format!("{ip}:{port}"),
        }
    }

    /// Whether calls may go to it.
    pub(crate) fn is_offered(&self) -> bool {
        self.healthy && self.enabled
    }

    /// Its metadata, for a registry that has no other place for a weight.
    pub(crate) fn metadata_with_weight(&self) -> Metadata {
        let mut metadata = self.metadata.clone();
        if self.weight != 1.0 && !crate::dubbo::is_provider(&self.service.name) {
            metadata.insert(WEIGHT.to_owned(), self.weight.to_string());
        }
        metadata
    }

    #[must_use]
    pub(crate) fn weighed_by_metadata(self) -> Self {
        let weight = self.metadata.get(WEIGHT).and_then(|it| it.trim().parse::<f64>().ok());
        Self { weight: weight.filter(|it| it.is_finite()).unwrap_or(self.weight), ..self }
    }

    pub(crate) fn digest(&self) -> u64 {
        let Self { service, cluster, ip, port, weight, healthy, enabled, metadata, .. } = self;
        let all = (service, cluster, ip, port, weight.to_bits(), healthy, enabled, metadata);
        FixedState::default().hash_one(all)
    }

    pub(crate) fn row(&self) -> Row {
        let Self { service: Service { namespace, group, name }, cluster, ip, .. } = self;
        let metadata = serde_json::to_string(&self.metadata).unwrap_or_default();
        let names = [namespace, group, name, cluster, ip].map(|it| Value::Text(it));
        let numbers = [Value::Int(self.port.into()), Value::Float(self.weight)];
        let flags = [self.healthy, self.enabled, self.ephemeral].map(|it| Value::Int(it.into()));
        let rest =
            [Value::Text(&metadata), self.origin.as_deref().map_or(Value::Null, Value::Text)];
        Row::new(names.into_iter().chain(numbers).chain(flags).chain(rest))
    }

    /// Reads the columns of [`INSTANCES`], in any type that a table of the user's may give them.
    /// All but `service`, `ip` and `port` may be NULL.
    pub(crate) fn from_cells<'a>(cells: impl Iterator<Item = Value<'a>>) -> Result<Self> {
        let mut cells = Cells(cells.zip(INSTANCES.columns.iter().map(|it| &*it.name)));
        let text = |text: &str| Some(text.to_owned());
        let flag = |text: &str| match &*text.to_lowercase() {
            "1" | "true" => Some(true),
            "0" | "false" => Some(false),
            _ => None,
        };
        let service = Service {
            namespace: cells.next(text, Some(DEFAULT_NAMESPACE.to_owned()))?,
            group: cells.next(text, Some(DEFAULT_GROUP.to_owned()))?,
            name: cells.next(text, None)?,
        };
        Ok(Self {
            service,
            cluster: cells.next(text, Some(DEFAULT_CLUSTER.to_owned()))?,
            ip: cells.next(text, None)?,
            port: cells.next(|it| it.parse().ok(), None)?,
            weight: cells
                .next(|it| it.parse().ok().filter(|it: &f64| it.is_finite()), Some(1.0))?,
            healthy: cells.next(flag, Some(true))?,
            enabled: cells.next(flag, Some(true))?,
            ephemeral: cells.next(flag, Some(true))?,
            metadata: cells
                .next(|it| metadata(serde_json::from_str(it).ok()?), Some(Metadata::new()))?,
            origin: cells.next(|it| Some(text(it)), Some(None))?,
        })
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.service, self.address().escape_debug())
    }
}

/// An object, whose values become text. `null` is an empty one.
pub(crate) fn metadata(json: Json) -> Option<Metadata> {
    let member = |(key, value)| match value {
        Json::String(text) => (key, text),
        Json::Null => (key, String::new()),
        other => (key, other.to_string()),
    };
    match json {
        Json::Null => Some(Metadata::new()),
        Json::Object(members) => Some(members.into_iter().map(member).collect()),
        _ => None,
    }
}

struct Cells<I>(I);

impl<'a, I: Iterator<Item = (Value<'a>, &'static str)>> Cells<I> {
    fn next<T>(&mut self, parse: impl Fn(&str) -> Option<T>, default: Option<T>) -> Result<T> {
        let (cell, column) = self.0.next().unwrap_or((Value::Null, ""));
        let parsed = match cell {
            Value::Null | Value::Text("") => default,
            Value::Text(text) => parse(text),
            Value::Bytes(_) => None,
            number => parse(&number.to_string()),
        };
        parsed.ok_or_else(|| {
            Error::rejected(format!("an instance's `{column}` cannot be {cell}")).help(
                "`service`, `ip` and `port` need values; `weight` is a number, the flags are true or false, and `metadata` is a JSON object",
            )
        })
    }
}

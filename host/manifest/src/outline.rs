//! A source or a loader in a few words, with no secret among them.

use serde::{Deserialize, Serialize};

use crate::{Branch, LoaderPlan, Plan, Registry, SourcePlan};

/// A stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

impl Outline {
    fn new(kind: &str, address: impl ToString) -> Self {
        Self { kind: kind.to_owned(), address: address.to_string() }
    }

    fn of_registry(registry: &Registry) -> Self {
        Self::new(&registry.kind.to_string(), registry.address())
    }

    pub fn of_source(plan: &Plan) -> Self {
        match &plan.source.value {
            SourcePlan::MySql(it) => Self::new("mysql", &it.url),
            SourcePlan::Postgres(it) => Self::new("postgres", &it.url),
            SourcePlan::Poll(it) => Self::new("poll", it.address()),
            SourcePlan::Kafka(it) => Self::new("kafka", &it.cluster.brokers),
            SourcePlan::File(it) => Self::new("file", &it.path),
            SourcePlan::Registry(it) => Self::of_registry(&it.registry),
            SourcePlan::RocketMq(it) => Self::new("rocketmq", &it.servers),
            SourcePlan::NameServer(it) => Self::new("rocketmq-namesrv", it.listen),
        }
    }

    pub fn of_loaders(plan: &Plan) -> Vec<Self> {
        plan.branches.iter().map(Self::of_loader).collect()
    }

    fn of_loader(Branch { loader, logic, .. }: &Branch) -> Self {
        match &loader.value {
            LoaderPlan::Sqlite(it) => {
                Self::new("sqlite", it.file_name().unwrap_or_default().display())
            }
            LoaderPlan::Postgres(url, _) => Self::new("postgres", url),
            LoaderPlan::MySql(url) => Self::new("mysql", url),
            LoaderPlan::Odbc(it) => Self::new("odbc", it.source.address()),
            LoaderPlan::Kudu(it) => Self::new("kudu", it.masters.join(",")),
            LoaderPlan::Kafka(it) => Self::new("kafka", &it.cluster.brokers),
            LoaderPlan::File(it) => match &it.path {
                Some(path) => Self::new("file", path),
                None => Self::new("file", "-"),
            },
            LoaderPlan::Registry(it) => Self::of_registry(&it.registry),
            LoaderPlan::RocketMq(it) => Self::new("rocketmq", &it.servers),
            LoaderPlan::Plugin => Self::new(
                "plugin",
                String::from_iter(logic.loader.iter().map(|it| it.value.name())),
            ),
        }
    }
}

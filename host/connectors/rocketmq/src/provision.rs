//! Gives brokers topics. It never deletes one, nor lowers its number of queues, as either would
//! strand messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use futures_util::future::join_all;
use weir_manifest::{Credentials, NameServers};
use weir_model::{Error, Result, names};

use crate::{
    bodies::{BrokerData, Clusters, MASTER, TopicConfig, TopicTable},
    client::Client,
    routes::Shape,
    wire::{Command, ask},
};

/// Brokers make these for themselves, and likewise a topic named for each broker and cluster.
const SYSTEM_TOPICS: [&str; 10] = [
    "TBW102",
    "SCHEDULE_TOPIC_XXXX",
    "BenchmarkTest",
    "SELF_TEST_TOPIC",
    "OFFSET_MOVED_EVENT",
    "CHECKPOINT_TOPIC",
    "TRANS_CHECK_MAX_TIME_TOPIC",
    "RMQ_SYS_TRANS_HALF_TOPIC",
    "RMQ_SYS_TRANS_OP_HALF_TOPIC",
    "RMQ_SYS_TRACE_TOPIC",
];
const SYSTEM_PREFIXES: [&str; 3] = ["rmq_sys_", "%RETRY%", "%DLQ%"];

/// Some of the brokers that name servers know. With neither a cluster nor a name, it is all of them.
#[derive(Clone)]
pub struct Brokers {
    pub servers: NameServers,
    pub cluster: Option<String>,
    pub name: Option<String>,
    pub credentials: Option<Credentials>,
}

impl Brokers {
    /// By name. A name server that has just started knows only some, so all that answer are asked.
    pub(crate) async fn all(&self) -> Result<BTreeMap<String, BrokerData>> {
        let ask = async |address| {
            Client::connect(address, None).await?.get::<Clusters>(ask::CLUSTERS).await
        };
        let answers = join_all(self.servers.0.iter().map(|address| ask(address))).await;
        if let Some(Err(error)) = answers.first().filter(|_| answers.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let mut brokers =
            Vec::from_iter(answers.into_iter().flatten().flat_map(|it| it.broker_addr_table));
        brokers.sort_by_key(|(_, broker)| broker.broker_addrs.contains_key(&MASTER));
        Ok(brokers.into_iter().collect())
    }

    pub(crate) fn choose<'a>(
        &self,
        all: &'a BTreeMap<String, BrokerData>,
    ) -> Result<Vec<&'a BrokerData>> {
        let is_any =
            |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|it| it == name);
        let chosen = Vec::from_iter(all.values().filter(|it| {
            is_any(&self.cluster, &it.cluster) && is_any(&self.name, &it.broker_name)
        }));
        if !chosen.is_empty() {
            return Ok(chosen);
        }
        let clusters = BTreeSet::from_iter(all.values().map(|it| &*it.cluster));
        let (what, help) = match (&self.cluster, &self.name) {
            (Some(cluster), _) if !clusters.contains(&**cluster) => {
                (format!("cluster `{cluster}`"), names::suggest(cluster, clusters.iter().copied()))
            }
            (_, Some(name)) => {
                (format!("broker `{name}`"), names::suggest(name, all.keys().map(String::as_str)))
            }
            _ => ("broker".to_owned(), "start one".to_owned()),
        };
        Err(Error::transient(format!("the name server at {} knows no {what}", self.servers))
            .help(help))
    }

    pub(crate) async fn master(&self, broker: &BrokerData) -> Result<Master> {
        let name = broker.broker_name.clone();
        let address = broker
            .broker_addrs
            .get(&MASTER)
            .ok_or_else(|| Error::transient(format!("broker {name} has no master")))?;
        let mut client = Client::connect(address, self.credentials.as_ref()).await?;
        let table = client.get(ask::TOPIC_SETTINGS).await?;
        Ok(Master { name, client, table })
    }
}

/// `names` has those of the brokers and clusters that the topic comes from.
pub(crate) fn is_system(topic: &str, names: &BTreeSet<String>) -> bool {
    SYSTEM_TOPICS.contains(&topic)
        || SYSTEM_PREFIXES.iter().any(|prefix| topic.starts_with(prefix))
        || names.contains(topic.trim_end_matches("_REPLY_TOPIC"))
}

pub(crate) struct Master {
    name: String,
    client: Client,
    pub table: TopicTable,
}

/// What may be changed in a topic that a broker has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Licence {
    Nothing,
    Queues,
    QueuesAndPerm,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Create,
    Change,
    /// The broker has it as it is wanted.
    Same,
    /// The broker has it otherwise, and it stays so.
    Differs,
}

pub struct Action {
    pub topic: String,
    pub broker: String,
    pub effect: Effect,
    before: Option<Shape>,
    wanted: Shape,
    /// As the broker is to have it.
    config: TopicConfig,
}

fn shape(topic: &TopicConfig) -> Shape {
    Shape { read: topic.read_queue_nums, write: topic.write_queue_nums, perm: topic.perm }
}

impl Master {
    pub(crate) fn plan(&self, topic: &TopicConfig, licence: Licence) -> Action {
        let existing = self.table.topic_config_table.get(&topic.topic_name);
        let wanted = shape(topic);
        let config = existing.map_or(topic.clone(), |existing| TopicConfig {
            read_queue_nums: wanted.read.max(existing.read_queue_nums),
            write_queue_nums: wanted.write.max(existing.write_queue_nums),
            perm: if licence == Licence::QueuesAndPerm { wanted.perm } else { existing.perm },
            // They are sent as edits, and it is to get none.
            attributes: None,
            ..existing.clone()
        });
        let lacks = |existing: &TopicConfig| {
            let has = |(key, value)| {
                existing.attributes.as_ref().and_then(|it| it.get(key)) == Some(value)
            };
            topic.order && !existing.order || !topic.attributes.iter().flatten().all(has)
        };
        let effect = match existing {
            None => Effect::Create,
            Some(existing) if licence != Licence::Nothing && shape(existing) != shape(&config) => {
                Effect::Change
            }
            Some(existing) if shape(existing) == wanted && !lacks(existing) => Effect::Same,
            Some(_) => Effect::Differs,
        };
        Action {
            topic: topic.topic_name.clone(),
            broker: self.name.clone(),
            effect,
            before: existing.map(shape),
            wanted,
            config,
        }
    }

    pub(crate) async fn carry_out(&mut self, Action { effect, config, .. }: &Action) -> Result<()> {
        if !matches!(effect, Effect::Create | Effect::Change) {
            return Ok(());
        }
        let mut request = Command::new(ask::CREATE_TOPIC)
            .with("topic", &config.topic_name)
            .with("defaultTopic", SYSTEM_TOPICS[0])
            .with("readQueueNums", config.read_queue_nums)
            .with("writeQueueNums", config.write_queue_nums)
            .with("perm", config.perm)
            .with("topicFilterType", config.topic_filter_type.as_deref().unwrap_or("SINGLE_TAG"))
            .with("topicSysFlag", config.topic_sys_flag)
            .with("order", config.order);
        let attributes = Vec::from_iter(
            config.attributes.iter().flatten().map(|(key, value)| format!("+{key}={value}")),
        );
        if !attributes.is_empty() {
            request = request.with("attributes", attributes.join(","));
        }
        let subject = format!("topic {} on {}", config.topic_name, self.name);
        self.client.call(request).await.map(drop).map_err(|error| error.within(subject))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, broker, wanted, .. } = self;
        match (self.effect, self.before) {
            (Effect::Change, Some(before)) => {
                write!(f, "change {topic} on {broker} from {before} to {}", shape(&self.config))
            }
            (Effect::Differs, Some(before)) if before == *wanted => {
                write!(
                    f,
                    "leave {topic} on {broker}, though it lacks its source's order or attributes"
                )
            }
            (Effect::Differs, Some(before)) => {
                write!(f, "leave {topic} on {broker} with {before}, though its source has {wanted}")
            }
            (Effect::Same, _) => write!(f, "leave {topic} on {broker}, which has {wanted}"),
            _ => write!(f, "create {topic} on {broker} with {wanted}"),
        }
    }
}

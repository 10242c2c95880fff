//! Names topics, and creates those that are missing.

use std::{
    collections::BTreeMap,
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    error::RDKafkaErrorCode as Code,
};
use tokio::runtime::Handle;
use tracing::info;
use weir_manifest::is_in_topics;
use weir_model::{Error, Result, TableName};

use super::Target;
use crate::client::{self, TIMEOUT, Witness, lock};

pub(super) const OWN_TOPICS: &str = "_weir-";
const MAX_BYTES: &str = "max.message.bytes";
/// The brokers' own default, for where they do not say.
const USUAL_MAX_BYTES: usize = 1_048_588;
const BROKERS_CHOICE: i32 = -1;
const CLEANUP: (&str, &str) = ("cleanup.policy", "compact");
/// Only closed segments are compacted, and a start reads the rest.
const JOURNAL: [(&str, &str); 3] = [CLEANUP, ("segment.ms", "600000"), (MAX_BYTES, "100000000")];

type Settings = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Admin {
    client: OnceLock<Result<AdminClient<Witness>>>,
    /// For each topic in use, the most bytes in a message.
    limits: Mutex<BTreeMap<String, usize>>,
}

impl Target {
    pub(super) fn journal_topic(&self) -> String {
        format!("{OWN_TOPICS}checkpoints-{}", escape(&self.pipeline))
    }

    pub(super) fn request_topic(&self) -> String {
        format!("{OWN_TOPICS}requests-{}", escape(&self.pipeline))
    }

    pub(super) fn topic(&self, table: &TableName) -> String {
        let name = self.plan.topic.constant_for(table).unwrap_or_default();
        name.trim_start_matches('.').replace(|c| !is_in_topics(c), "_")
    }

    pub(super) fn create_own_topics(&self) -> Result<()> {
        lock(&self.admin.limits).clear();
        let topic = self.journal_topic();
        let settings = self.provide(&topic, 1, &JOURNAL)?;
        if settings.get(CLEANUP.0).is_some_and(|policy| policy != CLEANUP.1) {
            return Err(Error::misconfigured(format!(
                "retention would remove the checkpoints in topic {topic}"
            ))
            .help("set its `cleanup.policy` to `compact`"));
        }
        self.provide(&self.request_topic(), 1, &[]).map(drop)
    }

    /// Readies a topic for rows, and returns the most bytes that it takes in a message.
    pub(super) fn open_topic(&self, topic: &str) -> Result<usize> {
        if let Some(&limit) = lock(&self.admin.limits).get(topic) {
            return Ok(limit);
        }
        let shares_a_broker = |brokers: &str| {
            brokers.split(',').any(|it| self.plan.cluster.brokers.split(',').any(|own| own == it))
        };
        if self
            .source
            .as_ref()
            .is_some_and(|it| it.topics.contains(topic) && shares_a_broker(&it.cluster.brokers))
        {
            return Err(Error::invalid(format!(
                "the pipeline both reads and writes topic {topic}"
            ))
            .help("give the loader a `topic` that the source's `topics` leaves out"));
        }
        let settings = self.provide(topic, self.plan.partitions.unwrap_or(BROKERS_CHOICE), &[])?;
        let limit =
            settings.get(MAX_BYTES).and_then(|it| it.parse().ok()).unwrap_or(USUAL_MAX_BYTES);
        lock(&self.admin.limits).insert(topic.to_owned(), limit);
        Ok(limit)
    }

    /// Returns the topic's settings, or none if this user may not see them.
    fn provide(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<Settings> {
        let create = || client::create(&self.plan.cluster, &[], Witness::new(&self.plan.cluster));
        let admin = self.admin.client.get_or_init(create).as_ref().map_err(Error::clone)?;
        let witness = self.probe.witness()?;
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        if !self.probe.is_ready(topic)? {
            let new = NewTopic {
                config: settings.to_vec(),
                ..NewTopic::new(topic, partitions, TopicReplication::Fixed(BROKERS_CHOICE))
            };
            let created = Handle::current().block_on(admin.create_topics([&new], &options));
            match created.map_err(|it| witness.explain(it))?.pop() {
                Some(Err((_, Code::TopicAlreadyExists))) => {}
                Some(Err((_, code))) => {
                    return Err(
                        witness.classify(code, &format!("cannot create topic {topic}: {code}"))
                    );
                }
                _ => info!("created topic {topic}"),
            }
            let began = Instant::now();
            while !self.probe.is_ready(topic)? {
                if began.elapsed() > TIMEOUT {
                    return Err(Error::transient(format!(
                        "topic {topic} has a partition without a leader"
                    )));
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        let described = Handle::current()
            .block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
        let entries = described
            .map_err(|it| witness.explain(it))?
            .into_iter()
            .flatten()
            .flat_map(|it| it.entries);
        Ok(entries.filter_map(|it| Some((it.name, it.value?))).collect())
    }
}

/// Two names never come out the same.
fn escape(name: &str) -> String {
    let escape = |byte: u8| match char::from(byte) {
        c if c.is_ascii_alphanumeric() || c == '-' || c == '_' => c.to_string(),
        _ => format!(".{byte:02x}"),
    };
    name.bytes().map(escape).collect()
}

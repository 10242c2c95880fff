//! Asks the brokers about topics and offsets.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaResult, RDKafkaErrorCode as Code},
    metadata::Metadata,
};
use weir_manifest::{Cluster, Topics};
use weir_model::{Error, Result};

use crate::{
    client::{self, TIMEOUT, Witness},
    partition::{self, Offsets, Partition},
};

/// The first wait for an answer. A refused login shows only between two waits.
const GLANCE: Duration = Duration::from_millis(500);

/// An answer has an error for each partition, besides its own.
fn offsets(answer: TopicPartitionList) -> KafkaResult<Offsets> {
    answer.elements().iter().try_for_each(|it| it.error())?;
    Ok(partition::from_list(&answer))
}

pub(crate) struct Probe {
    cluster: Cluster,
    client: OnceLock<Result<BaseConsumer<Witness>>>,
}

impl Probe {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self { cluster, client: OnceLock::new() }
    }

    pub(crate) fn witness(&self) -> Result<&Witness> {
        Ok(self.client()?.context())
    }

    /// In order.
    pub(crate) fn partitions(&self, topics: &Topics) -> Result<Vec<Partition>> {
        let mut partitions = Vec::new();
        for topic in self.metadata(None)?.topics().iter().filter(|it| topics.contains(it.name())) {
            if let Some(code) = topic.error().map(Code::from) {
                return Err(self
                    .witness()?
                    .classify(code, &format!("topic {}: {code}", topic.name())));
            }
            partitions.extend(
                topic
                    .partitions()
                    .iter()
                    .map(|it| Partition { topic: topic.name().to_owned(), number: it.id() }),
            );
        }
        partitions.sort();
        Ok(partitions)
    }

    /// Whether the topic exists, and each of its partitions has a leader.
    pub(crate) fn is_ready(&self, topic: &str) -> Result<bool> {
        let metadata = self.metadata(Some(topic))?;
        let Some(found) = metadata.topics().first() else { return Ok(false) };
        match found.error().map(Code::from) {
            None => Ok(found.partitions().iter().all(|it| it.leader() >= 0)),
            Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable) => Ok(false),
            Some(code) => Err(self.witness()?.classify(code, &format!("topic {topic}: {code}"))),
        }
    }

    /// The offset of each partition's first message.
    pub(crate) fn beginnings(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.look_up(partitions, Offset::Beginning)
    }

    /// Each partition's end, or the beginning of its first open transaction.
    pub(crate) fn ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.look_up(partitions, Offset::End)
    }

    /// Likewise, or of its first message since this time.
    pub(crate) fn since(&self, partitions: &[Partition], seconds: i64) -> Result<Offsets> {
        let mut offsets = self.ends(partitions)?;
        offsets
            .extend(self.look_up(partitions, Offset::Offset(seconds.max(0).saturating_mul(1000)))?);
        Ok(offsets)
    }

    /// Leaves out the partitions for which the group has none.
    pub(crate) fn committed(&self, partitions: &[Partition], group: &str) -> Result<Offsets> {
        let consumer = self.reader(group)?;
        let list = partition::to_list(partitions.iter().map(|it| (it, Offset::Invalid)));
        consumer
            .committed_offsets(list, TIMEOUT)
            .and_then(offsets)
            .map_err(|error| consumer.context().explain(error))
    }

    pub(crate) fn reader(&self, group: &str) -> Result<BaseConsumer<Witness>> {
        client::create(&self.cluster, &client::reading(group), Witness::new(&self.cluster))
    }

    fn look_up(&self, partitions: &[Partition], time: Offset) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let list = partition::to_list(partitions.iter().map(|it| (it, time)));
        let offsets = self.ask(|client, patience| {
            client.offsets_for_times(list.clone(), patience).and_then(offsets)
        })?;
        // Only a time may have no message since it.
        let is_time = matches!(time, Offset::Offset(_));
        match partitions.iter().find(|it| !is_time && !offsets.contains_key(it)) {
            Some(partition) => {
                Err(Error::transient(format!("Kafka gives no offsets for {partition}")))
            }
            None => Ok(offsets),
        }
    }

    fn metadata(&self, topic: Option<&str>) -> Result<Metadata> {
        self.ask(|client, patience| client.fetch_metadata(topic, patience))
    }

    fn ask<T>(
        &self,
        question: impl Fn(&BaseConsumer<Witness>, Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let (client, began, mut patience) = (self.client()?, Instant::now(), GLANCE);
        loop {
            let (asked, answer) = (Instant::now(), question(client, patience));
            while client.poll(Duration::from_millis(answer.is_err().into())).is_some() {}
            let refusal = client.context().check();
            match answer {
                Ok(answer) => return Ok(answer),
                Err(error) if refusal.is_ok() && began.elapsed() + patience > TIMEOUT => {
                    return Err(client.context().explain(error));
                }
                Err(_) => refusal?,
            }
            std::thread::sleep((GLANCE / 5).saturating_sub(asked.elapsed()));
            patience = (2 * patience).min(TIMEOUT / 2);
        }
    }

    fn client(&self) -> Result<&BaseConsumer<Witness>> {
        let create = || client::create(&self.cluster, &[], Witness::new(&self.cluster));
        self.client.get_or_init(create).as_ref().map_err(Error::clone)
    }
}

//! One claim's producer, which its writers use in turn.

use std::time::{Duration, Instant};

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
};
use weir_formats::Outgoing;
use weir_manifest::Cluster;
use weir_model::{Error, Result};

use crate::client::{self, Witness};

const PATIENCE: Duration = Duration::from_secs(20);
/// librdkafka's binding waits in steps of 100 ms, which would be added to each commit.
const TICK: Duration = Duration::from_millis(1);

pub(super) struct Transactor {
    producer: BaseProducer<Witness>,
    is_open: bool,
    pub epoch: i64,
    /// Counts the writers. Work that an earlier one left behind must not join a later one's transaction.
    pub turn: u64,
}

impl Transactor {
    /// Fences off every earlier producer of this id.
    pub(super) fn new(cluster: &Cluster, id: &str) -> Result<Self> {
        let settings = [
            ("transactional.id", id),
            ("transaction.timeout.ms", "600000"),
            ("message.timeout.ms", "20000"),
            ("partitioner", "murmur2"),
            ("compression.codec", "lz4"),
            ("linger.ms", "2"),
            ("retry.backoff.ms", "10"),
            // Each topic's own limit is checked before a message is sent.
            ("message.max.bytes", "1000000000"),
        ];
        let producer = client::create(cluster, &settings, Witness::new(cluster))?;
        let this = Self { producer, is_open: false, epoch: 0, turn: 0 };
        this.producer.init_transactions(PATIENCE).map_err(|error| this.explain(error))?;
        Ok(this)
    }

    /// Returns the next writer's turn.
    pub(super) fn hand_over(&mut self) -> Result<u64> {
        self.turn += 1;
        self.abort(PATIENCE).map(|()| self.turn)
    }

    /// Messages without a key all go to one partition, and so keep their order. So do weir's own.
    pub(super) fn send(
        &mut self,
        topic: &str,
        Outgoing { key, value, headers }: &Outgoing,
    ) -> Result<()> {
        if !self.is_open {
            self.producer.begin_transaction().map_err(|error| self.explain(error))?;
            self.is_open = true;
        }
        let add = |all: OwnedHeaders, (key, value): &(&str, String)| {
            all.insert(Header { key, value: Some(value) })
        };
        let mut record = BaseRecord {
            partition: (key.is_none() || topic.starts_with(super::admin::OWN_TOPICS)).then_some(0),
            key: key.as_deref(),
            payload: value.as_deref(),
            headers: (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::to(topic)
        };
        while let Err((error, unsent)) = self.producer.send(record) {
            if client::code(&error) != Code::QueueFull {
                return Err(self.explain(error));
            }
            self.producer.poll(TICK);
            record = unsent;
        }
        Ok(())
    }

    /// Waits until the brokers have all that was sent.
    fn flush(&mut self, patience: Duration) -> Result<()> {
        let began = Instant::now();
        while self.producer.in_flight_count() > 0 {
            if began.elapsed() > patience {
                return Err(self.explain(KafkaError::Flush(Code::OperationTimedOut)));
            }
            self.producer.poll(TICK);
        }
        Ok(())
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        self.flush(PATIENCE)
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        if self.is_open {
            self.settle()?;
            self.producer.commit_transaction(PATIENCE).map_err(|error| self.explain(error))?;
        }
        self.is_open = false;
        Ok(())
    }

    pub(super) fn abandon(&mut self) -> Result<()> {
        self.abort(PATIENCE)
    }

    fn abort(&mut self, patience: Duration) -> Result<()> {
        if self.is_open {
            self.flush(patience)?;
            self.producer.abort_transaction(patience).map_err(|error| self.explain(error))?;
        }
        self.is_open = false;
        Ok(())
    }

    fn explain(&self, error: KafkaError) -> Error {
        self.producer.poll(TICK);
        self.producer.context().explain(error)
    }
}

impl Drop for Transactor {
    /// An open transaction holds up its topics' readers.
    fn drop(&mut self) {
        drop(self.abort(Duration::from_secs(1)));
    }
}

//! A mailbox in a topic. Each record is JSON: the offset that its writer expected it to get, and the
//! new text. It counts only if it did get that offset, so of two that race, one wins.

use std::{
    sync::{Arc, MutexGuard},
    time::Instant,
};

use async_trait::async_trait;
use rdkafka::{
    Message,
    producer::{BaseProducer, BaseRecord, Producer},
};
use weir_model::{Error, Mailbox, Result};

use super::{Target, journal};
use crate::client::{self, TIMEOUT, Witness, lock};

pub(super) struct KafkaMailbox(pub Arc<Target>);

#[derive(Default)]
pub(super) struct Requests {
    text: String,
    next: i64,
}

#[async_trait]
impl Mailbox for KafkaMailbox {
    async fn read(&mut self) -> Result<String> {
        self.0.run(|target| Ok(target.read_requests(&mut |_| {})?.text.clone())).await
    }

    async fn swap(&mut self, old: &str, new: &str) -> Result<bool> {
        let (old, new) = (old.to_owned(), new.to_owned());
        self.0.run(move |target| target.swap(&old, &new)).await
    }
}

impl Target {
    /// `seen` is given each new record that counts.
    fn read_requests(&self, seen: &mut dyn FnMut(&[u8])) -> Result<MutexGuard<'_, Requests>> {
        let mut requests = lock(&self.requests);
        let Requests { text, next } = &mut *requests;
        self.read_on(&self.request_topic(), next, |message| {
            let record = message.payload().unwrap_or_default();
            let (offset, new): (i64, String) = journal::parse(record)?;
            if offset == message.offset() {
                *text = new;
                seen(record);
            }
            Ok(())
        })?;
        Ok(requests)
    }

    /// May return false though it has worked, if another thread reads the record first.
    fn swap(&self, old: &str, new: &str) -> Result<bool> {
        let Some(offset) =
            Some(self.read_requests(&mut |_| {})?).filter(|it| it.text == old).map(|it| it.next)
        else {
            return Ok(false);
        };
        let topic = self.request_topic();
        let record = serde_json::to_vec(&(offset, new)).map_err(Error::fatal)?;
        let producer: BaseProducer<_> =
            client::create(&self.plan.cluster, &[], Witness::new(&self.plan.cluster))?;
        let sent = producer
            .send(BaseRecord::<(), _>::to(&topic).partition(0).payload(&record))
            .map_err(|(error, _)| error);
        sent.and_then(|()| producer.flush(TIMEOUT))
            .map_err(|error| producer.context().explain(error))?;
        producer.context().check()?;
        let (mut has_won, began) = (false, Instant::now());
        while self.read_requests(&mut |seen| has_won |= seen == record)?.next <= offset {
            if began.elapsed() > TIMEOUT {
                return Err(Error::transient(format!(
                    "Kafka has not stored a request in topic {topic}"
                )));
            }
        }
        Ok(has_won)
    }
}

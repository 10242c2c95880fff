//! Turns writes into messages. All of them are made and measured before any is sent, so a rejection
//! leaves the transaction as it was.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use weir_formats::{Encoded, Encoder, Outgoing};
use weir_model::{Batch, Entries, Error, Result, Route, Value, Write, Writer};

use super::{
    Target,
    journal::{self, Key},
    transactor::Transactor,
};
use crate::client::lock;

/// What a record and its batch add to a message, at most.
const FRAMING_BYTES: usize = 100;
/// The column that holds a letter's id.
const LETTER_ID: usize = 1;

pub(super) struct KafkaWriter {
    target: Arc<Target>,
    encoder: Arc<Mutex<Encoder>>,
    /// The transactor's epoch and turn.
    ticket: (i64, u64),
}

impl KafkaWriter {
    pub(super) fn new(target: Arc<Target>, ticket: (i64, u64)) -> Self {
        let encoder = Encoder::new(target.plan.encoding, &target.pipeline, true);
        Self { target, encoder: Arc::new(Mutex::new(encoder)), ticket }
    }

    async fn transact(
        &self,
        work: impl FnOnce(&Target, &mut Transactor) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let ticket = self.ticket;
        self.target
            .run(move |target| {
                match lock(&target.transactor).as_mut().filter(|it| (it.epoch, it.turn) == ticket) {
                    Some(transactor) => work(target, transactor),
                    None => Err(Error::transient("another writer has taken this one's place")),
                }
            })
            .await
    }
}

#[async_trait]
impl Writer for KafkaWriter {
    async fn attempt(&mut self, writes: &[Write]) -> Result<()> {
        let (writes, encoder) = (writes.to_vec(), self.encoder.clone());
        self.transact(move |target, transactor| {
            let mut parcels = Vec::new();
            for write in &writes {
                if let Some(batch) = write.letters() {
                    parcels.push((target.journal_topic(), letters(batch)?));
                } else if let Some(encoded) = lock(&encoder).encode(write)? {
                    parcels.push(address(target, encoded)?);
                }
            }
            // What an earlier call sent is all that the producer holds.
            transactor.settle()?;
            parcels.into_iter().try_for_each(|(topic, messages)| {
                messages.iter().try_for_each(|it| transactor.send(&topic, it))
            })
        })
        .await
    }

    async fn abandon(&mut self) -> Result<()> {
        self.transact(|_, transactor| transactor.abandon()).await
    }

    async fn commit(&mut self, checkpoints: &Entries) -> Result<()> {
        let checkpoints = checkpoints.clone();
        self.transact(move |target, transactor| {
            for (Route { source, target: table }, text) in checkpoints {
                transactor.send(
                    &target.journal_topic(),
                    &journal::record(&Key::Checkpoint(source, table), Some(&text))?,
                )?;
            }
            transactor.commit()
        })
        .await
    }
}

fn address(
    target: &Target,
    Encoded { table, header, mut messages }: Encoded,
) -> Result<(String, Vec<Outgoing>)> {
    let topic = target.topic(&table);
    let limit = target.open_topic(&topic)?;
    for Outgoing { key, value, headers } in &mut messages {
        if let Some(value) = value.as_mut().filter(|_| !header.is_empty()) {
            value.insert_str(0, &header);
        }
        let texts = key
            .iter()
            .chain(&*value)
            .map(String::len)
            .chain(headers.iter().map(|(name, value)| name.len() + value.len()));
        let bytes = FRAMING_BYTES + texts.sum::<usize>();
        if bytes > limit {
            return Err(Error::rejected(format!(
                "its message has {bytes} bytes, and topic {topic} takes {limit}"
            ))
            .help("raise the topic's `max.message.bytes`, or `drop` the large column"));
        }
    }
    Ok((topic, messages))
}

fn letters(Batch { rows, changes, .. }: &Batch) -> Result<Vec<Outgoing>> {
    let cell =
        |image, column| if let Value::Text(text) = rows.get(image, column) { text } else { "" };
    let mut records = Vec::new();
    for (change, image) in changes.iter().filter_map(|it| Some((it, it.images().last()?))) {
        let cells = change
            .new
            .map(|new| Vec::from_iter((0..rows.columns().len()).map(|column| cell(new, column))));
        records.push(journal::record(
            &Key::Letter(cell(image, LETTER_ID).to_owned()),
            cells.as_ref(),
        )?);
    }
    Ok(records)
}

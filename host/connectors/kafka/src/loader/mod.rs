//! Writes messages and their checkpoints in one transaction, so `read_committed` readers see each once.
//!
//! **Fencing.** A pipeline has one transactional id. A claim starts a new producer under it, whereupon
//! the brokers end the old one's transaction and refuse its next. The claim then commits a record of its
//! owner, and reads the checkpoints up to that record, so they are final. A producer is also fenced off
//! when its transaction times out, so that is taken as transient, and the owner's record tells the two apart.

mod admin;
mod journal;
mod mailbox;
mod transactor;
mod writer;

use std::sync::{Arc, Mutex};

use admin::Admin;
use async_trait::async_trait;
use journal::{Journal, Key, Owner};
use mailbox::Requests;
use tokio::sync::mpsc;
use transactor::Transactor;
use weir_manifest::{KafkaLoaderPlan, KafkaSourcePlan};
use weir_model::{
    BatchBuilder, CHECKPOINT_FORMAT, Claim, Claimed, Entries, Error, Fence, Loader, Mailbox,
    Placement, Result, Rows, Schema, Scope, Unwritable, Value, Writer,
};
use writer::KafkaWriter;

use crate::{blocking, client::lock, probe::Probe};

pub struct KafkaLoader(Arc<Target>);

struct Target {
    pipeline: String,
    plan: KafkaLoaderPlan,
    source: Option<KafkaSourcePlan>,
    probe: Probe,
    admin: Admin,
    journal: Mutex<Journal>,
    requests: Mutex<Requests>,
    /// Of the last claim.
    transactor: Mutex<Option<Transactor>>,
}

impl KafkaLoader {
    /// `source` is what the pipeline reads.
    pub fn new(pipeline: &str, plan: KafkaLoaderPlan, source: Option<KafkaSourcePlan>) -> Self {
        Self(Arc::new(Target {
            pipeline: pipeline.to_owned(),
            probe: Probe::new(plan.cluster.clone()),
            plan,
            source,
            admin: Admin::default(),
            journal: Mutex::default(),
            requests: Mutex::default(),
            transactor: Mutex::default(),
        }))
    }
}

impl Target {
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this)).await
    }

    fn claim(&self, name: String, renewal: bool) -> Result<Claimed> {
        self.create_own_topics()?;
        let earlier = self.read_journal(None)?.owner()?;
        if renewal && earlier.as_ref().is_some_and(|it| it.name != name) {
            return Err(Fence::taken_over(&self.pipeline));
        }
        let mut slot = lock(&self.transactor);
        *slot = None;
        let transactor = slot.insert(Transactor::new(&self.plan.cluster, &self.own_name())?);
        let owner =
            Owner { format: CHECKPOINT_FORMAT, name, epoch: chrono::Utc::now().timestamp_micros() };
        transactor.send(&self.journal_topic(), &journal::record(&Key::Owner, Some(&owner))?)?;
        transactor.commit()?;
        let fence =
            Fence { pipeline: self.pipeline.clone(), epoch: owner.epoch, shares: Vec::new() };
        transactor.epoch = owner.epoch;
        Ok(Claimed {
            fence,
            checkpoints: self.read_journal(Some(&owner))?.entries()?,
            foreign: Vec::new(),
        })
    }

    /// The transactional id, and the group of the consumers that read weir's own topics.
    fn own_name(&self) -> String {
        format!("weir-{}", self.pipeline)
    }
}

#[async_trait]
impl Loader for KafkaLoader {
    fn max_writers(&self) -> usize {
        1
    }

    async fn unwritable(&self, tables: &[Arc<Schema>]) -> Result<Vec<Unwritable>> {
        Ok(vec![self.0.plan.encoding.unwritable(); tables.len()])
    }

    async fn inspect(&self, tables: &[Arc<Schema>], _: bool) -> Result<Vec<Placement>> {
        self.0.run(|target| target.probe.is_ready(&target.journal_topic())).await?;
        Ok(tables
            .iter()
            .map(|table| Placement::unseen(table, self.0.plan.topic.has_table()))
            .collect())
    }

    async fn claim(&self, Claim { owner, renewal, .. }: &Claim) -> Result<Claimed> {
        let (owner, renewal) = (owner.clone(), *renewal);
        self.0.run(move |target| target.claim(owner, renewal)).await
    }

    async fn writer(&self, fence: &Fence) -> Result<Box<dyn Writer>> {
        let epoch = fence.epoch;
        let turn = self.0.run(move |target| {
            match lock(&target.transactor).as_mut().filter(|it| it.epoch == epoch) {
                Some(transactor) => transactor.hand_over(),
                None => Err(Error::transient("the pipeline has no claim on Kafka")),
            }
        });
        Ok(Box::new(KafkaWriter::new(self.0.clone(), (epoch, turn.await?))))
    }

    async fn checkpoints(&self, _: &str) -> Result<Entries> {
        self.0.run(|target| target.read_journal(None)?.entries()).await
    }

    async fn mailbox(&self, _: &str) -> Result<Box<dyn Mailbox>> {
        Ok(Box::new(mailbox::KafkaMailbox(self.0.clone())))
    }

    async fn scan(&self, table: &Arc<Schema>, _: &Scope, rows: mpsc::Sender<Rows>) -> Result<()> {
        table.require_letters()?;
        let mut batch = BatchBuilder::new(table.clone());
        for cells in self.0.run(|target| target.read_journal(None)?.letters()).await? {
            for (index, column) in batch.columns.iter_mut().enumerate() {
                column.push(cells.get(index).map_or(Value::Null, |cell| Value::Text(cell)));
            }
        }
        drop(rows.send(batch.finish()?.rows).await);
        Ok(())
    }
}

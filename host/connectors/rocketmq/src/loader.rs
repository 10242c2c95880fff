//! Gives brokers the topics that the rows of `queues` name.
//!
//! A delete does nothing to a broker: a row also goes when its own broker is merely down. Nor does a
//! change of permissions, which in a route may only mean that its broker is being drained. A topic that
//! a broker has is touched only when the source's is seen to gain queues, so a target can be drained too.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use tokio::sync::Mutex;
use tracing::{info, warn};
use weir_keeper::Destination;
use weir_manifest::RocketMqLoaderPlan;
use weir_model::{Batch, Error, ErrorKind, Result, Schema, Sink, Unwritable, Value, Write};

use crate::{
    Brokers, Effect,
    bodies::{BrokerData, TopicConfig},
    provision::{Licence, is_system},
    routes::{QUEUE_COLUMNS, Shape},
};

pub struct Topics(Arc<Shared>);

struct Shared {
    brokers: Brokers,
    is_dry: bool,
    seen: Mutex<Seen>,
    is_whole: AtomicBool,
    has_been_reached: AtomicBool,
}

/// The rows so far.
#[derive(Default)]
struct Seen {
    /// By topic, and broker name.
    queues: BTreeMap<String, BTreeMap<String, Shape>>,
    /// Of brokers and clusters.
    names: BTreeSet<String>,
    /// Topics that brokers have yet to be given.
    due: BTreeSet<String>,
    /// What each topic was last to be, on each target.
    given: BTreeMap<(String, String), Shape>,
}

impl Topics {
    pub fn new(
        RocketMqLoaderPlan { servers, cluster, broker, credentials, dry_run }: RocketMqLoaderPlan,
    ) -> Self {
        let (seen, is_whole, has_been_reached) = Default::default();
        let brokers = Brokers { servers, cluster, name: broker, credentials };
        Self(Arc::new(Shared { brokers, is_dry: dry_run, seen, is_whole, has_been_reached }))
    }
}

#[async_trait]
impl Destination for Topics {
    fn address(&self) -> String {
        format!("rocketmq {}", self.0.brokers.servers)
    }

    fn unwritable(&self) -> Unwritable {
        Unwritable { needs_whole_rows: true, ..Unwritable::default() }
    }

    fn keeps_tables_apart(&self) -> bool {
        false
    }

    fn open(&self, _: &str, _: Arc<File>) -> Option<Box<dyn Sink>> {
        Some(Box::new(TopicSink(self.0.clone())))
    }

    async fn inspect(&self, tables: &[Arc<Schema>]) -> Result<()> {
        if !tables.iter().any(|table| columns(table).is_some()) {
            return Err(Error::invalid("no table has the columns of `queues`")
                .help(format!("a rocketmq loader needs {}", QUEUE_COLUMNS.join(", "))));
        }
        if !self.0.has_been_reached.load(Relaxed) {
            // Later on, one that is missing has only gone down.
            let all = self.0.brokers.all().await?;
            let chosen = self
                .0
                .brokers
                .choose(&all)
                .map_err(|error| Error { kind: ErrorKind::Misconfigured, ..error })?;
            self.0.brokers.master(chosen[0]).await?;
            self.0.has_been_reached.store(true, Relaxed);
        }
        Ok(())
    }

    fn needs_rows_again(&self) -> bool {
        !self.0.is_whole.load(Relaxed)
    }
}

fn columns(table: &Schema) -> Option<[usize; 5]> {
    QUEUE_COLUMNS.iter().map(|name| table.find(name)).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// To take a row twice does no harm, so it has nothing to abandon.
struct TopicSink(Arc<Shared>);

#[async_trait]
impl Sink for TopicSink {
    async fn send(&mut self, writes: &[Write]) -> Result<()> {
        let mut seen = self.0.seen.lock().await;
        for write in writes {
            match write {
                Write::Changes(batch) if batch.provenance.is_some() => seen.take(batch)?,
                Write::Clear(clear) if columns(&clear.table).is_some() => {
                    self.0.is_whole.store(true, Relaxed)
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn abandon(&mut self) {}

    /// A broker that fails keeps no other from its topics.
    async fn flush(&mut self) -> Result<()> {
        let (brokers, mut seen) = (&self.0.brokers, self.0.seen.lock().await);
        let Seen { queues, names, due, given } = &mut *seen;
        due.retain(|topic| queues.contains_key(topic) && !is_system(topic, names));
        if due.is_empty() || !self.0.is_whole.load(Relaxed) {
            return Ok(());
        }
        let all = brokers.all().await?;
        let targets = brokers.choose(&all)?;
        let is_by_name = brokers.cluster.is_none() && brokers.name.is_none();
        let mut outcome = Ok(());
        for target in &targets {
            let wish = |topic: &String| {
                let rows = &queues[topic];
                let shape = if is_by_name {
                    rows.get(&target.broker_name).copied()
                } else {
                    merge(rows, &targets)
                };
                Some((topic.clone(), shape?))
            };
            let gave = self.0.give(target, due.iter().filter_map(wish).collect(), given).await;
            outcome = outcome.and(gave);
        }
        let is_unknown = |name: &&String| is_by_name && !all.contains_key(*name);
        if let Some(name) = due.iter().flat_map(|topic| queues[topic].keys()).find(is_unknown) {
            return Err(Error::transient(format!(
                "the name server at {} knows no broker `{name}`",
                brokers.servers
            ))
            .help(
                "to give topics to brokers of other names, set the loader's `cluster` or `broker`",
            ));
        }
        outcome.map(|()| due.clear())
    }
}

impl Shared {
    async fn give(
        &self,
        target: &BrokerData,
        wishes: Vec<(String, Shape)>,
        given: &mut BTreeMap<(String, String), Shape>,
    ) -> Result<()> {
        if wishes.is_empty() {
            return Ok(());
        }
        let (mut master, mut outcome) = (self.brokers.master(target).await?, Ok(()));
        for (topic_name, shape @ Shape { read, write, perm }) in wishes {
            let key = (topic_name.clone(), target.broker_name.clone());
            let before = given.get(&key).copied();
            let licence = if before.is_some_and(|it| read > it.read || write > it.write) {
                Licence::Queues
            } else {
                Licence::Nothing
            };
            let topic = TopicConfig {
                topic_name,
                read_queue_nums: read,
                write_queue_nums: write,
                perm,
                ..TopicConfig::default()
            };
            let action = master.plan(&topic, licence);
            match action.effect {
                Effect::Differs if before != Some(shape) => {
                    warn!(
                        "will {action}; `weir routes clone --update` would change its permissions, and add queues"
                    );
                }
                Effect::Same | Effect::Differs => {}
                _ if self.is_dry => info!("would {action}"),
                _ => match master.carry_out(&action).await {
                    Ok(()) => info!("done: {action}"),
                    Err(error) if error.kind == ErrorKind::Transient => return Err(error),
                    refused => {
                        outcome = outcome.and(refused);
                        continue;
                    }
                },
            }
            given.insert(key, shape);
        }
        outcome
    }
}

impl Seen {
    fn take(&mut self, Batch { schema, rows, changes, .. }: &Batch) -> Result<()> {
        let Some([topic, broker, numbers @ ..]) = columns(schema) else {
            // A broker that has come may need every topic.
            let named = ["cluster", "broker_name"].into_iter().filter_map(|name| schema.find(name));
            for (column, new) in named
                .flat_map(|column| changes.iter().filter_map(move |it| Some((column, it.new?))))
            {
                self.names.extend(text(rows.get(new, column)));
            }
            if changes.iter().any(|it| it.new.is_some()) {
                self.due.extend(self.queues.keys().cloned());
            }
            return Ok(());
        };
        let key = |image| text(rows.get(image, topic)).zip(text(rows.get(image, broker)));
        for change in changes {
            if let Some((topic, broker)) = change.old.and_then(key) {
                self.queues.get_mut(&topic).map(|it| it.remove(&broker));
                self.queues.extract_if(topic.clone()..=topic, |_, it| it.is_empty()).for_each(drop);
            }
            let Some(new) = change.new else { continue };
            let number = |column| {
                if let Value::Int(it @ 0..) = rows.get(new, column) {
                    i32::try_from(it).ok()
                } else {
                    None
                }
            };
            let (Some((topic, broker)), [Some(read), Some(write), Some(perm)]) =
                (key(new), numbers.map(number))
            else {
                return Err(Error::rejected(
                    "a row of queues needs a topic, a broker's name and three whole numbers",
                ));
            };
            self.names.insert(broker.clone());
            self.due.insert(topic.clone());
            self.queues.entry(topic).or_default().insert(broker, Shape { read, write, perm });
        }
        Ok(())
    }
}

fn text(value: Value<'_>) -> Option<String> {
    if let Value::Text(text) = value { Some(text.to_owned()) } else { None }
}

/// The most queues and every permission that any broker has. The targets' own rows, which
/// may be this loader's doing, count only if there are no others.
fn merge(rows: &BTreeMap<String, Shape>, targets: &[&BrokerData]) -> Option<Shape> {
    let widest = |a: Shape, b: Shape| Shape {
        read: a.read.max(b.read),
        write: a.write.max(b.write),
        perm: a.perm | b.perm,
    };
    let others = rows.iter().filter(|(name, _)| targets.iter().all(|it| it.broker_name != **name));
    others.map(|it| *it.1).reduce(widest).or_else(|| rows.values().copied().reduce(widest))
}

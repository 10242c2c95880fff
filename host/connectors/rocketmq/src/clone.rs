//! Gives some brokers the topics of others, with all their settings and none of their messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tracing::warn;
use weir_model::{Error, Result};

use crate::{
    Action, Brokers, Effect,
    bodies::{TopicConfig, TopicTable},
    client::Client,
    provision::{Licence, is_system},
    routes::Routes,
};

/// A broker registers a new topic at once, and otherwise with its next heartbeat.
const CONFIRMATION: Duration = Duration::from_secs(45);
const CONFIRMATION_POLL: Duration = Duration::from_millis(200);

pub struct Cloning {
    pub from: Brokers,
    pub to: Brokers,
    /// With none, all.
    pub topics: Vec<glob::Pattern>,
    pub may_change: bool,
    pub is_dry: bool,
}

impl Cloning {
    /// Tells of each action once it is done, and returns once every name server has the new topics.
    pub async fn run(&self, mut tell: impl FnMut(&Action)) -> Result<()> {
        let (topics, mut created) = (self.topics().await?, BTreeSet::new());
        let licence = if self.may_change { Licence::QueuesAndPerm } else { Licence::Nothing };
        for broker in self.to.choose(&self.to.all().await?)? {
            let mut master = self.to.master(broker).await?;
            for action in Vec::from_iter(topics.values().map(|topic| master.plan(topic, licence))) {
                if !self.is_dry {
                    master.carry_out(&action).await?;
                    created.extend(
                        (action.effect == Effect::Create)
                            .then(|| (action.topic.clone(), action.broker.clone())),
                    );
                }
                tell(&action);
            }
        }
        self.confirm(&created).await
    }

    /// Where brokers differ on a topic, it gets the most queues and every permission that any has, and the first's other settings.
    async fn topics(&self) -> Result<BTreeMap<String, TopicConfig>> {
        let (all, targets) = (self.from.all().await?, self.to.all().await?);
        let (mut sources, targets) = (self.from.choose(&all)?, self.to.choose(&targets)?);
        if sources.iter().any(|it| !targets.contains(it)) {
            sources.retain(|it| !targets.contains(it));
        }
        let names =
            all.values().flat_map(|it| [it.cluster.clone(), it.broker_name.clone()]).collect();
        let is_wanted =
            |name: &str| self.topics.is_empty() || self.topics.iter().any(|it| it.matches(name));
        let mut topics = BTreeMap::<_, TopicConfig>::new();
        for broker in sources {
            let TopicTable {
                topic_config_table: found,
                topic_queue_mapping_detail_map: mapped,
                ..
            } = self.from.master(broker).await?.table;
            for (name, topic) in
                found.into_iter().filter(|(name, _)| is_wanted(name) && !is_system(name, &names))
            {
                if mapped.contains_key(&name) {
                    warn!(
                        "{name} is a static topic, and is left out; `mqadmin updateStaticTopic` spreads those"
                    );
                    continue;
                }
                let merged = topics.entry(name).or_insert_with(|| topic.clone());
                merged.perm |= topic.perm;
                merged.read_queue_nums = merged.read_queue_nums.max(topic.read_queue_nums);
                merged.write_queue_nums = merged.write_queue_nums.max(topic.write_queue_nums);
            }
        }
        match self.topics.iter().find(|pattern| !topics.keys().any(|name| pattern.matches(name))) {
            Some(pattern) => {
                Err(Error::invalid(format!("`{pattern}` matches none of the source's topics"))
                    .help("letter case counts, and RocketMQ's own topics are never cloned"))
            }
            None => Ok(topics),
        }
    }

    async fn confirm(&self, created: &BTreeSet<(String, String)>) -> Result<()> {
        let began = Instant::now();
        let topics = BTreeSet::from_iter(created.iter().map(|it| &*it.0));
        for address in self.to.servers.0.iter().filter(|_| !created.is_empty()) {
            let mut client = Client::connect(address, None).await?;
            loop {
                let routes = Routes::read(&mut client, |topic| topics.contains(topic)).await?;
                let Some((topic, broker)) =
                    created.iter().find(|it| !routes.queues.contains_key(it))
                else {
                    break;
                };
                if began.elapsed() > CONFIRMATION {
                    return Err(Error::fatal(format!(
                        "{broker} has the topic {topic}, and {address} has not heard of it"
                    ))
                    .help("check that the broker's `namesrvAddr` has that name server"));
                }
                sleep(CONFIRMATION_POLL).await;
            }
        }
        Ok(())
    }
}

//! The route tables, and the rules by which brokers come and go.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use tokio::{task, time::Instant};
use tracing::info;

use super::{registration::Registration, settings::Settings};
use crate::{
    bodies::{BrokerData, Clusters, DataVersion, MASTER, Mapping, QueueData, TopicTable, WRITE},
    routes::Routes,
};

const MAX_TOPICS: usize = 1_000_000;
const MAX_BROKERS: usize = 10_000;

/// A cluster, and an address.
pub(super) type Place = (String, String);

pub(super) struct Tables {
    pub settings: Settings,
    /// Each topic's queues, sorted by broker name. None is empty.
    pub topics: HashMap<String, Vec<QueueData>>,
    /// By topic, and broker name.
    pub mappings: HashMap<String, BTreeMap<String, Mapping>>,
    /// By broker name. Each has an address.
    pub brokers: BTreeMap<String, BrokerData>,
    pub live: HashMap<Place, Live>,
    /// Whether a route may have changed since this was last cleared.
    pub has_changed: bool,
}

pub(super) struct Live {
    pub version: DataVersion,
    pub filter_servers: Vec<String>,
    pub broker: Broker,
    seen: Instant,
}

/// What a broker says of itself as it registers.
pub(super) struct Broker {
    pub cluster: String,
    pub name: String,
    pub id: i64,
    pub address: String,
    pub replication_address: String,
    pub zone: Option<String>,
    pub lease: Duration,
    /// `None` from a broker that is too old to know of that.
    pub may_act_as_master: Option<bool>,
    pub connection: task::Id,
}

impl Tables {
    pub(super) fn new(settings: Settings) -> Self {
        let (topics, mappings, brokers, live, has_changed) = Default::default();
        Self { settings, topics, mappings, brokers, live, has_changed }
    }

    pub(super) fn register(
        &mut self,
        broker: Broker,
        Registration { filter_servers, topics }: Registration,
    ) -> Result<(), String> {
        let place = (broker.cluster.clone(), broker.address.clone());
        if self.live.len() >= MAX_BROKERS && !self.live.contains_key(&place) {
            return Err(format!("the name server has {MAX_BROKERS} brokers, which is its limit"));
        }
        self.require_room(topics.topic_config_table.keys().map(String::as_str))?;
        let holder =
            self.brokers.get(&broker.name).and_then(|it| it.broker_addrs.get(&broker.id)).cloned();
        let rival = holder.as_ref().filter(|it| **it != broker.address);
        let rival =
            rival.and_then(|address| self.live.get(&(broker.cluster.clone(), address.clone())));
        if rival.is_some_and(|it| it.version.state_version > topics.data_version.state_version) {
            self.unregister(&place, &broker.name);
            return Ok(());
        }
        // One topic alone is news of that topic, which says nothing of the others.
        if holder.is_none() && topics.topic_config_table.len() == 1 {
            return Err("register broker failed".to_owned());
        }
        // Or the old name would outlast the broker, as nothing would ever expire it.
        if let Some(name) =
            self.live.get(&place).map(|it| it.broker.name.clone()).filter(|it| *it != broker.name)
        {
            self.unregister(&place, &name);
        }

        let data = self.brokers.entry(broker.name.clone()).or_default();
        let before = data.clone();
        (data.broker_name, data.cluster) = (broker.name.clone(), broker.cluster.clone());
        (data.enable_acting_master, data.zone_name) =
            (broker.may_act_as_master == Some(true), broker.zone.clone());
        data.broker_addrs.retain(|_, address| *address != broker.address);
        data.broker_addrs.insert(broker.id, broker.address.clone());
        self.has_changed |= *data != before;
        let is_lowest = data.broker_addrs.keys().next() == Some(&broker.id);

        let version = topics.data_version;
        if broker.id == MASTER || is_lowest && broker.may_act_as_master.is_some() {
            let is_news =
                holder.is_none() || self.live.get(&place).is_none_or(|it| it.version != version);
            self.take_topics(&broker, topics, is_news);
        }
        let line = format!(
            "broker {} ({}) of {} has registered from {}",
            broker.name, broker.id, broker.cluster, broker.address
        );
        if self
            .live
            .insert(place, Live { version, filter_servers, broker, seen: Instant::now() })
            .is_none()
        {
            info!("{}", line.escape_debug());
        }
        Ok(())
    }

    /// Unless they are news, queues that are here stay as they are: so writes stay stopped.
    fn take_topics(&mut self, broker: &Broker, table: TopicTable, is_news: bool) {
        let TopicTable {
            topic_config_table: topics, topic_queue_mapping_info_map: mappings, ..
        } = table;
        if self.settings.deletes_unlisted_topics && mappings.is_empty() {
            self.remove_queues(|topic, name| name == broker.name && !topics.contains_key(topic));
        }
        let is_acting = broker.id != MASTER && broker.may_act_as_master == Some(true);
        for (name, topic) in topics {
            let queues = QueueData {
                broker_name: broker.name.clone(),
                perm: if is_acting { topic.perm & !WRITE } else { topic.perm },
                read_queue_nums: topic.read_queue_nums,
                topic_sys_flag: topic.topic_sys_flag,
                write_queue_nums: topic.write_queue_nums,
            };
            self.put_queues(name, queues, is_news);
        }
        for (topic, mapping) in mappings.into_iter().filter(|it| self.topics.contains_key(&it.0)) {
            self.mappings.entry(topic).or_default().insert(broker.name.clone(), mapping);
        }
    }

    /// Stops at a broker that is not known, and then adds no topic that is new.
    pub(super) fn register_topic(
        &mut self,
        topic: &str,
        queues: Vec<QueueData>,
    ) -> Result<(), String> {
        self.require_room([topic].into_iter())?;
        let known =
            queues.iter().take_while(|it| self.brokers.contains_key(&it.broker_name)).count();
        if known == queues.len() || self.topics.contains_key(topic) {
            queues
                .into_iter()
                .take(known)
                .for_each(|queues| self.put_queues(topic.to_owned(), queues, true));
        }
        Ok(())
    }

    fn require_room<'a>(&self, topics: impl Iterator<Item = &'a str>) -> Result<(), String> {
        let new = topics.filter(|it| !self.topics.contains_key(*it)).count();
        if self.topics.len() + new > MAX_TOPICS {
            return Err(format!(
                "the name server would have over {MAX_TOPICS} topics, which is its limit"
            ));
        }
        Ok(())
    }

    fn put_queues(&mut self, topic: String, queues: QueueData, replaces: bool) {
        let all = self.topics.entry(topic).or_insert_with(|| Vec::with_capacity(1));
        match all.binary_search_by(|it| it.broker_name.cmp(&queues.broker_name)) {
            Ok(index) if !replaces || all[index] == queues => return,
            Ok(index) => all[index] = queues,
            Err(index) => all.insert(index, queues),
        }
        self.has_changed = true;
    }

    /// With a cluster, only from its brokers.
    pub(super) fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        let Some(queues) = self.topics.get_mut(topic) else { return };
        let cluster_of = |it: &QueueData| self.brokers.get(&it.broker_name).map(|it| &*it.cluster);
        queues.retain(|it| cluster.is_some() && cluster_of(it) != cluster);
        if queues.is_empty() {
            self.topics.remove(topic);
            self.mappings.remove(topic);
        }
        self.has_changed = true;
    }

    /// Those that are chosen by their topic and their broker's name.
    fn remove_queues(&mut self, is_chosen: impl Fn(&str, &str) -> bool) {
        self.topics.retain(|topic, queues| {
            self.has_changed |=
                queues.extract_if(.., |it| is_chosen(topic, &it.broker_name)).count() > 0;
            !queues.is_empty()
        });
        self.mappings.retain(|topic, _| self.topics.contains_key(topic));
    }

    /// Returns how many topics the broker has.
    pub(super) fn change_perm(&mut self, broker: &str, change: fn(i32) -> i32) -> usize {
        self.has_changed = true;
        let queues = self.topics.values_mut().flatten().filter(|it| it.broker_name == broker);
        queues.map(|it| it.perm = change(it.perm)).count()
    }

    pub(super) fn renew(&mut self, place: &Place) -> Option<DataVersion> {
        let live = self.live.get_mut(place)?;
        live.seen = Instant::now();
        Some(live.version)
    }

    pub(super) fn unregister(&mut self, place: &Place, name: &str) {
        let name = &self.live.remove(place).map_or(name.to_owned(), |it| it.broker.name);
        let Some(data) = self.brokers.get_mut(name) else { return };
        if data.broker_addrs.extract_if(.., |_, address| *address == place.1).count() > 0 {
            info!("broker {} at {} has gone", name.escape_debug(), place.1.escape_debug());
            self.has_changed = true;
        }
        if data.broker_addrs.is_empty() {
            self.brokers.remove(name);
            self.remove_queues(|_, broker| broker == name);
        } else if data.enable_acting_master && !data.broker_addrs.contains_key(&MASTER) {
            self.change_perm(name, |perm| perm & !WRITE);
        }
    }

    pub(super) fn has_connection(&self, connection: task::Id) -> bool {
        self.live.values().any(|it| it.broker.connection == connection)
    }

    pub(super) fn disconnect(&mut self, connection: task::Id) {
        self.unregister_all(|it| it.broker.connection == connection);
    }

    /// Returns the connections of those that have been silent for too long.
    pub(super) fn expire(&mut self, now: Instant) -> Vec<task::Id> {
        self.unregister_all(|it| now.saturating_duration_since(it.seen) > it.broker.lease)
    }

    fn unregister_all(&mut self, is_chosen: impl Fn(&Live) -> bool) -> Vec<task::Id> {
        let gone = Vec::from_iter(self.live.extract_if(|_, it| is_chosen(it)));
        gone.iter().for_each(|(place, live)| self.unregister(place, &live.broker.name));
        gone.into_iter().map(|(_, live)| live.broker.connection).collect()
    }

    pub(super) fn clusters(&self) -> Clusters {
        let mut cluster_addr_table = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, data) in &self.brokers {
            cluster_addr_table.entry(data.cluster.clone()).or_default().insert(name.clone());
        }
        Clusters { broker_addr_table: self.brokers.clone(), cluster_addr_table }
    }

    pub(super) fn routes(&self) -> Routes {
        let mut routes = Routes::of_brokers(self.brokers.values());
        self.topics.iter().for_each(|(topic, queues)| routes.add(topic, queues));
        routes
    }
}

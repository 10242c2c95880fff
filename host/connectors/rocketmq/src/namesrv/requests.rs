//! What each request does. As in RocketMQ's own name server, none needs credentials.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use tokio::task;
use tracing::warn;

use super::{
    State,
    registration::Registration,
    tables::{Broker, Place, Tables},
};
use crate::{
    bodies::{DataVersion, MASTER, QueueData, Queues, READ, TopicList, WRITE},
    json,
    wire::{
        Command,
        answer::{FAILURE, NO_PERMISSION, NO_TOPIC, NOT_FOUND, SUCCESS, UNSUPPORTED},
        ask,
    },
};

const LEASE: Duration = Duration::from_secs(120);
/// The namespace of the KV that says how each ordered topic's queues are spread.
const ORDER: &str = "ORDER_TOPIC_CONFIG";
/// From RocketMQ 4.9.4, a client takes a route in true JSON.
const STANDARD_SINCE: i32 = 401;
const PATH_SETTINGS: [&str; 4] =
    ["kvConfigPath", "configStorePath", "rocketmqHome", "configBlackList"];
const UNIT: i32 = 1;
const UNIT_SUBSCRIBER: i32 = 2;

/// A code other than success, and why.
struct Refusal(i32, String);

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self(FAILURE, cause)
    }
}

type Answer<T = Command> = Result<T, Refusal>;

pub(super) async fn answer(state: &State, connection: task::Id, command: &Command) -> Command {
    let request = Request { state, command };
    let answer = match command.code {
        ask::PUT_KV | ask::DELETE_KV => request.change_kv().await,
        ask::REGISTER_BROKER => request.register(connection),
        _ => request.answer(),
    };
    answer.unwrap_or_else(|Refusal(code, remark)| Command { remark, ..Command::new(code) })
}

struct Request<'a> {
    state: &'a State,
    command: &'a Command,
}

impl Request<'_> {
    fn answer(&self) -> Answer {
        let Self { state, command } = *self;
        match command.code {
            ask::ROUTE => self.route(),
            ask::CLUSTERS => Ok(carrying(&state.read().clusters())),
            ask::MEMBERS => self.members(),
            ask::TOPICS if !state.read().settings.lists_all_topics => {
                Err("disable".to_owned().into())
            }
            ask::TOPICS => Ok(list(&state.read(), |_| true)),
            ask::TOPICS_OF_CLUSTER => {
                let cluster = self.field("cluster")?;
                self.topics(|tables, queues| {
                    queues.iter().any(|it| {
                        tables.brokers.get(&it.broker_name).is_some_and(|it| it.cluster == cluster)
                    })
                })
            }
            ask::UNIT_TOPICS => self.flagged(|flags| flags & UNIT != 0),
            ask::UNIT_SUBSCRIBER_TOPICS => self.flagged(|flags| flags & UNIT_SUBSCRIBER != 0),
            ask::SUBSCRIBER_ONLY_TOPICS => {
                self.flagged(|flags| flags & (UNIT | UNIT_SUBSCRIBER) == UNIT_SUBSCRIBER)
            }
            ask::SYSTEM_TOPICS => {
                let brokers = &state.read().brokers;
                let topic_list = brokers
                    .values()
                    .flat_map(|it| [it.cluster.clone(), it.broker_name.clone()])
                    .collect();
                let broker_addr =
                    brokers.values().flat_map(|it| it.broker_addrs.values()).next().cloned();
                Ok(carrying(&TopicList { broker_addr, topic_list }))
            }
            ask::GET_KV => {
                let (namespace, key) = (self.field("namespace")?, self.field("key")?);
                let value =
                    state.kv.namespaces().get(namespace).and_then(|table| table.get(key).cloned());
                let missing = || {
                    Refusal(NOT_FOUND, format!("No config item, Namespace: {namespace} Key: {key}"))
                };
                Ok(done().with("value", value.ok_or_else(missing)?))
            }
            ask::LIST_KV => {
                let namespace = self.field("namespace")?;
                let missing =
                    || Refusal(NOT_FOUND, format!("No config item, Namespace: {namespace}"));
                Ok(done().carrying(self.kv_table(namespace).ok_or_else(missing)?))
            }
            ask::SETTINGS => {
                let (lines, port) = (state.read().settings.lines(), state.plan.listen.port());
                Ok(done().carrying(format!("{lines}listenPort={port}\n")))
            }
            _ => state.change(|tables| self.change(tables)),
        }
    }

    fn change(&self, tables: &mut Tables) -> Answer {
        let command = self.command;
        match command.code {
            ask::HEARTBEAT => _ = tables.renew(&self.place()?),
            ask::UNREGISTER_BROKER => tables.unregister(&self.place()?, self.field("brokerName")?),
            ask::DATA_VERSION => {
                let given = json::read::<DataVersion>(&command.body)?;
                let known = tables.renew(&self.place()?);
                let body = known.as_ref().map(json::write).unwrap_or_default();
                return Ok(done().with("changed", known != Some(given)).carrying(body));
            }
            ask::STOP_WRITES => {
                return Ok(done().with(
                    "wipeTopicCount",
                    tables.change_perm(self.field("brokerName")?, |perm| perm & !WRITE),
                ));
            }
            ask::ALLOW_WRITES => {
                return Ok(done().with(
                    "addTopicCount",
                    tables.change_perm(self.field("brokerName")?, |_| READ | WRITE),
                ));
            }
            ask::DELETE_TOPIC => tables.delete_topic(
                self.field("topic")?,
                command.field("clusterName").filter(|it| !it.is_empty()),
            ),
            ask::REGISTER_TOPIC if command.body.is_empty() => {}
            ask::REGISTER_TOPIC => {
                tables.register_topic(
                    self.field("topic")?,
                    json::read::<Queues>(&command.body)?.queue_datas,
                )?;
            }
            ask::CHANGE_SETTINGS => {
                let lines = String::from_utf8_lossy(&command.body);
                if PATH_SETTINGS.iter().any(|name| lines.contains(name)) {
                    return Err(Refusal(
                        NO_PERMISSION,
                        "Can not update config in black list.".to_owned(),
                    ));
                }
                tables.settings =
                    tables.settings.changed(&lines).map_err(|error| error.to_string())?;
                warn!(
                    "a request has changed the settings until the next start; to keep them, put them in `properties`"
                );
            }
            code => return Err(Refusal(UNSUPPORTED, format!("request type {code} not supported"))),
        }
        Ok(done())
    }

    fn route(&self) -> Answer {
        let (command, topic, tables) = (self.command, self.field("topic")?, self.state.read());
        let zone = command
            .field("__ZONE_NAME")
            .filter(|it| command.is_set("__ZONE_MODE") && !it.trim().is_empty());
        let namespaces = tables.settings.gives_order_to_clients.then(|| self.state.kv.namespaces());
        let missing = || {
            Refusal(NO_TOPIC, format!("No topic route info in name server for the topic: {topic}"))
        };
        let mut route = tables.route(topic, zone).ok_or_else(missing)?;
        route.order_topic_conf =
            namespaces.as_ref().and_then(|it| it.get(ORDER)?.get(topic)).map(String::as_str);
        let is_standard = zone.is_none()
            && (command.version >= STANDARD_SINCE || command.is_set("acceptStandardJsonOnly"));
        Ok(done().carrying(if is_standard {
            json::write_standard(&route)
        } else {
            json::write(&route)
        }))
    }

    fn register(&self, connection: task::Id) -> Answer {
        let (command, (cluster, address)) = (self.command, self.place()?);
        let registration = Registration::read(command, self.state.plan.max_frame)?;
        let (name, id) = (self.field("brokerName")?, self.field("brokerId")?);
        let id = id.parse().map_err(|_| format!("the brokerId `{id}` is not a number"))?;
        let broker = Broker {
            cluster: cluster.clone(),
            name: name.to_owned(),
            id,
            address,
            replication_address: command.field("haServerAddr").unwrap_or_default().to_owned(),
            zone: command.field("__ZONE_NAME").map(str::to_owned),
            lease: command.parsed("heartbeatTimeoutMillis").map_or(LEASE, Duration::from_millis),
            may_act_as_master: command
                .field("enableActingMaster")
                .map(|_| command.is_set("enableActingMaster")),
            connection,
        };
        self.state.change(|tables| tables.register(broker, registration))?;

        let tables = self.state.read();
        let master = tables
            .brokers
            .get(name)
            .filter(|_| id != MASTER)
            .and_then(|it| it.broker_addrs.get(&MASTER));
        let reply = match master
            .and_then(|address| tables.live.get(&(cluster, address.clone())))
            .map(|it| &it.broker)
        {
            Some(master) => done()
                .with("masterAddr", &master.address)
                .with("haServerAddr", &master.replication_address),
            None => done(),
        };
        Ok(reply.carrying(
            self.kv_table(ORDER)
                .filter(|_| tables.settings.gives_order_to_brokers)
                .unwrap_or_default(),
        ))
    }

    fn members(&self) -> Answer {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Members<'a> {
            broker_addrs: BTreeMap<i64, String>,
            broker_name: &'a str,
            cluster: &'a str,
        }
        let (cluster, broker_name) = (self.field("clusterName")?, self.field("brokerName")?);
        let broker_addrs = self
            .state
            .read()
            .brokers
            .get(broker_name)
            .map(|it| it.broker_addrs.clone())
            .unwrap_or_default();
        Ok(carrying(&BTreeMap::from([(
            "brokerMemberGroup",
            Members { broker_addrs, broker_name, cluster },
        )])))
    }

    async fn change_kv(&self) -> Answer {
        let (namespace, key) = (self.field("namespace")?, self.field("key")?);
        let value = (self.command.code == ask::PUT_KV).then(|| self.field("value")).transpose()?;
        let saved = self.state.kv.set(namespace, key, value).await;
        saved.map(|()| done()).map_err(|error| format!("the KV cannot be saved: {error}").into())
    }

    fn kv_table(&self, namespace: &str) -> Option<Vec<u8>> {
        self.state
            .kv
            .namespaces()
            .get(namespace)
            .map(|table| json::write(&BTreeMap::from([("table", table)])))
    }

    fn flagged(&self, is_chosen: fn(i32) -> bool) -> Answer {
        self.topics(|_, queues| queues.first().is_some_and(|it| is_chosen(it.topic_sys_flag)))
    }

    fn topics(&self, is_chosen: impl Fn(&Tables, &[QueueData]) -> bool) -> Answer {
        let tables = self.state.read();
        match tables.settings.lists_topics {
            true => Ok(list(&tables, |queues| is_chosen(&tables, queues))),
            false => Err("disable".to_owned().into()),
        }
    }

    fn place(&self) -> Answer<Place> {
        Ok((self.field("clusterName")?.to_owned(), self.field("brokerAddr")?.to_owned()))
    }

    fn field(&self, name: &str) -> Answer<&str> {
        self.command.field(name).ok_or_else(|| format!("the field `{name}` is missing").into())
    }
}

fn list(tables: &Tables, is_chosen: impl Fn(&[QueueData]) -> bool) -> Command {
    let chosen = tables.topics.iter().filter(|(_, queues)| is_chosen(queues));
    carrying(&TopicList {
        broker_addr: None,
        topic_list: chosen.map(|(topic, _)| topic.clone()).collect(),
    })
}

fn done() -> Command {
    Command::new(SUCCESS)
}

fn carrying(body: &impl Serialize) -> Command {
    done().carrying(json::write(body))
}

//! A real broker, and what a test does to its topics.

use std::{collections::BTreeMap, fs, sync::LazyLock, time::Duration};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    config::FromClientConfig,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    message::{Header, Headers, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
};

use crate::{
    PATIENCE, QUICK_START, Server, block_on, eventually, java,
    server::{command, free_port, scratch, succeed},
};

/// Its JVM starts sooner for compiling less.
pub static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::new(&[QUICK_START]));

const SETTINGS: &str = "process.roles=broker,controller
node.id=1
log.dirs=data
controller.listener.names=CONTROLLER
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
broker.session.timeout.ms=2000
broker.heartbeat.interval.ms=500
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_weir=\"open-sesame\";
ssl.keystore.type=PKCS12
ssl.keystore.location=keys.p12
ssl.keystore.password=throwaway
";

pub struct Kafka {
    pub server: Server,
    /// Takes TLS with [`Self::certificate`], and the user `weir` with the password `open-sesame`.
    pub secure_port: u16,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub partition: i32,
    pub key: Option<String>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, String)>,
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Record {
    fn from(value: &T) -> Self {
        Self { value: Some(value.as_ref().to_vec()), ..Self::default() }
    }
}

impl Kafka {
    pub fn new(jvm_flags: &[&str]) -> Self {
        let (folder, [port, secure_port, controller]) = (scratch(), [(); 3].map(|()| free_port()));
        let listeners = format!("PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{secure_port}");
        let addresses = format!(
            "listeners={listeners},CONTROLLER://127.0.0.1:{controller}\nadvertised.listeners={listeners}\ncontroller.quorum.voters=1@127.0.0.1:{controller}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
        );
        fs::write(folder.join("settings"), SETTINGS.to_owned() + &addresses).unwrap();
        for action in [
            "-genkeypair -keyalg EC -dname CN=test -ext SAN=ip:127.0.0.1",
            "-exportcert -rfc -file certificate.pem",
        ] {
            succeed(command("keytool", &folder).args(action.split(' ')).args([
                "-keystore",
                "keys.p12",
                "-storepass",
                "throwaway",
            ]));
        }
        let run = |flags: &[&str], main: &str| {
            java(flags.iter().copied().chain(main.split(' ')).map(String::from).collect(), "kafka")
        };
        let format = run(
            &[QUICK_START],
            "kafka.tools.StorageTool format -t d2Vpci10ZXN0LWNsdXN0ZQ -c settings",
        );
        succeed(command(&format[0], &folder).args(&format[1..]));
        let start = run(jvm_flags, "kafka.Kafka settings");
        Self { server: java::serve("kafka", folder, port, &start, &[]), secure_port }
    }

    pub fn brokers(&self) -> String {
        format!("127.0.0.1:{}", self.server.port)
    }

    pub fn certificate(&self) -> Vec<u8> {
        fs::read(self.server.folder.join("certificate.pem")).unwrap()
    }

    /// What a manifest gives as `source` or `loader` to mean this broker, with `more` keys.
    pub fn with(&self, more: &str) -> String {
        format!("{{type: kafka, brokers: '{}', {more}}}", self.brokers())
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let new = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(topic, partitions, TopicReplication::Fixed(1))
        };
        block_on(self.admin().create_topics([&new], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for(topic, partitions);
    }

    pub fn widen(&self, topic: &str, partitions: i32) {
        let new = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin().create_partitions([&new], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for(topic, partitions);
    }

    /// Does to the first partition what retention would.
    pub fn remove_before(&self, topic: &str, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn send(&self, topic: &str, records: impl IntoIterator<Item = impl Into<Record>>) {
        produce(
            &self.client(&[("enable.idempotence", "true"), ("message.max.bytes", "100000000")]),
            topic,
            records,
        );
    }

    pub fn send_in_transaction(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = impl Into<Record>>,
        commits: bool,
    ) {
        let producer: BaseProducer = self.client(&[("transactional.id", topic)]);
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
        produce(&producer, topic, records);
        if commits {
            producer.commit_transaction(PATIENCE)
        } else {
            producer.abort_transaction(PATIENCE)
        }
        .unwrap();
    }

    /// The committed records, in order within each partition.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        let consumer: BaseConsumer = self.client(&[
            ("group.id", "reader"),
            ("enable.partition.eof", "true"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ]);
        let mut list = self.partitions(topic);
        list.set_all_offsets(Offset::Beginning).and_then(|()| consumer.assign(&list)).unwrap();
        let (mut records, mut ended) = (Vec::new(), std::collections::BTreeSet::new());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        while ended.len() < list.count() {
            match consumer.poll(PATIENCE).unwrap() {
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                fetched => {
                    let it = fetched.unwrap();
                    let headers = it
                        .headers()
                        .into_iter()
                        .flat_map(Headers::iter)
                        .map(|it| (it.key.to_owned(), text(it.value.unwrap())));
                    records.push(Record {
                        partition: it.partition(),
                        key: it.key().map(text),
                        value: it.payload().map(<[u8]>::to_vec),
                        headers: headers.collect(),
                    });
                }
            }
        }
        records
    }

    /// A group's offset in each partition that it has one for.
    pub fn committed(&self, group: &str, topic: &str) -> BTreeMap<i32, i64> {
        let list = self
            .client::<BaseConsumer>(&[("group.id", group)])
            .committed_offsets(self.partitions(topic), PATIENCE)
            .unwrap();
        list.elements()
            .iter()
            .filter_map(|it| Some((it.partition(), it.offset().to_raw().filter(|&it| it >= 0)?)))
            .collect()
    }

    fn partitions(&self, topic: &str) -> TopicPartitionList {
        let metadata =
            self.client::<BaseConsumer>(&[]).fetch_metadata(Some(topic), PATIENCE).unwrap();
        let mut list = TopicPartitionList::new();
        metadata.topics()[0]
            .partitions()
            .iter()
            .for_each(|it| _ = list.add_partition(topic, it.id()));
        list
    }

    fn wait_for(&self, topic: &str, partitions: i32) {
        eventually(|| {
            self.client::<BaseConsumer>(&[]).fetch_watermarks(
                topic,
                partitions - 1,
                Duration::from_secs(1),
            )
        });
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    fn client<T: FromClientConfig>(&self, settings: &[(&str, &str)]) -> T {
        client(self.server.port, settings)
    }
}

pub(crate) fn answers(port: u16) -> Result<(), String> {
    let metadata =
        client::<BaseConsumer>(port, &[]).fetch_metadata(None, Duration::from_millis(500));
    metadata.map(drop).map_err(|error| error.to_string())
}

fn client<T: FromClientConfig>(port: u16, settings: &[(&str, &str)]) -> T {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", format!("127.0.0.1:{port}"))
        .set("enable.metrics.push", "false");
    settings.iter().for_each(|(name, value)| _ = config.set(*name, *value));
    config.create().unwrap()
}

fn produce(
    producer: &BaseProducer,
    topic: &str,
    records: impl IntoIterator<Item = impl Into<Record>>,
) {
    for Record { partition, key, value, headers } in records.into_iter().map(Into::into) {
        let headers = headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
            all.insert(Header { key, value: Some(value) })
        });
        let record =
            BaseRecord { key: key.as_deref(), payload: value.as_deref(), ..BaseRecord::to(topic) };
        producer
            .send(record.partition(partition).headers(headers))
            .map_err(|(error, _)| error)
            .unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

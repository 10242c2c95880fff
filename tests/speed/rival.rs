//! Debezium's embedded engine, in a JVM that stays warm from run to run.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Stdio},
};

use weir_tests::{Database, Project, QUICK_START, compiled, memory, program};

use crate::cost::Cost;

/// With the batch and the queue four times their defaults, and no pause between polls to speak of.
const SETTINGS: &str = "name=race connector.class=io.debezium.connector.mysql.MySqlConnector topic.prefix=race
    database.hostname=127.0.0.1 database.user=root database.password= database.server.id=4242
    include.schema.changes=false tombstones.on.delete=false max.batch.size=8192 max.queue.size=32768 poll.interval.ms=5
    schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory schema.history.internal.file.filename=history
    offset.storage.file.filename=offsets offset.flush.interval.ms=0 snapshot.mode=no_data";
const SINK: &str = "sink.name=race sink.connection.username=root sink.connection.password=none sink.batch.size=8192
    sink.primary.key.mode=record_key sink.collection.name.format=${source.table}";

pub(crate) struct Debezium {
    jvm: Child,
    answers: BufReader<ChildStdout>,
    folder: Project,
    source: String,
}

impl Debezium {
    /// From these libraries. Each run reads the log from where it now ends.
    pub(crate) fn attach(libraries: &str, source: &Database) -> Self {
        let (folder, mut command) = (Project::default(), compiled(libraries, &[], "Race"));
        // It gets its best compiler, and the collector with the most throughput.
        command.retain(|it| it != QUICK_START);
        command.iter_mut().for_each(|it| *it = it.replace("UseSerialGC", "UseParallelGC"));
        let log = fs::File::create(folder.path("log")).unwrap();
        let mut jvm = program(&command);
        jvm.current_dir(folder.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut jvm = jvm.spawn().unwrap();
        let port = url::Url::parse(&source.url).unwrap().port().unwrap();
        let source = format!("database.port={port} database.include.list={}", source.name());
        let mut debezium =
            Self { answers: BufReader::new(jvm.stdout.take().unwrap()), jvm, folder, source };
        debezium.ask("heartbeat.interval.ms=100", 2);
        for (file, kept) in debezium.files() {
            fs::copy(file, kept).unwrap();
        }
        debezium
    }

    /// The settings that send its records to a PostgreSQL database.
    pub(crate) fn sink(target: &Database, only_inserts: bool) -> String {
        let url = target.url.replace("postgres://root@", "jdbc:postgresql://");
        let mode = match only_inserts {
            true => "insert",
            false => "upsert sink.delete.enabled=true sink.use.reduction.buffer=true",
        };
        format!(
            "{SINK} sink.connection.url={url}?reWriteBatchedInserts=true sink.insert.mode={mode}"
        )
    }

    /// Also returns what it has printed.
    pub(crate) fn run(&mut self, settings: &str, records: u64) -> (Cost, Vec<String>) {
        for (file, kept) in self.files() {
            match settings.contains("snapshot.mode") {
                true => drop(fs::remove_file(file)),
                false => _ = fs::copy(kept, file).unwrap(),
            }
        }
        self.ask(settings, records)
    }

    fn files(&self) -> [(PathBuf, PathBuf); 2] {
        ["offsets", "history"]
            .map(|it| (self.folder.path(it), self.folder.path(&format!("first-{it}"))))
    }

    fn ask(&mut self, settings: &str, records: u64) -> (Cost, Vec<String>) {
        let line = format!("{SETTINGS} {} {settings} race.records={records}", self.source);
        writeln!(self.jvm.stdin.as_mut().unwrap(), "{}", line.replace('\n', " ")).unwrap();
        let mut printed = Vec::new();
        for line in (&mut self.answers).lines().map(Result::unwrap) {
            let Some(figures) = line.strip_prefix("done ").and_then(|it| it.split_once(' ')) else {
                printed.push(line);
                continue;
            };
            let [seconds, cpu_seconds] = <[_; 2]>::from(figures).map(|it| it.parse().unwrap());
            let peak_mib = memory(self.jvm.id(), "VmHWM").unwrap();
            return (Cost { seconds, cpu_seconds, peak_mib }, printed);
        }
        panic!("Debezium has ended: {}", fs::read_to_string(self.folder.path("log")).unwrap())
    }
}

impl Drop for Debezium {
    fn drop(&mut self) {
        drop(self.jvm.kill());
        drop(self.jvm.wait());
    }
}

//! weir and Debezium in turn, on the same servers and the same binlog, with their results compared.

use std::{fs, process::Command, time::Duration};

use serde_json::Value;
use weir_tests::{Database, Project, Server};

use crate::{
    chart,
    cost::{Cost, run_weir},
    median,
    postgres::BareCopy,
    report,
    rival::Debezium,
    share, timed,
    workload::{self, digest},
};

const ROUNDS: usize = 3;
/// The messages that are compared.
const SAMPLE: usize = 5000;
const SYSBENCH_TABLES: [&str; 4] = ["sbtest1", "sbtest2", "sbtest3", "sbtest4"];

struct Race {
    mysql: Server,
    postgres: Server,
    rows: u64,
    /// Each case's name, with weir's rate and Debezium's.
    rates: Vec<(&'static str, [f64; 2])>,
}

pub(crate) fn side_by_side(rows: u64) {
    // Only the source gives up durability, to write the backlogs sooner.
    let mysql = workload::mysql(&["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"]);
    let mut race = Race { mysql, postgres: workload::postgres(&[]), rows, rates: Vec::new() };
    race.messages("Binlog to JSON", ("", ""), "");
    race.messages(
        "Binlog to JSON, no schemas",
        ("schemas: false", ""),
        "converter.schemas.enable=false",
    );
    race.messages(
        "Binlog to JSON, masked",
        ("", "filters: [{plugin: stars.wasm}]"),
        "column.mask.with.12.chars=.*\\.t\\.s1",
    );
    race.inserts();
    race.backlog(
        "Mixed backlog to PostgreSQL",
        &["t"],
        |it| _ = it.run(workload::TABLE),
        workload::mix,
    );
    race.backlog(
        "sysbench to PostgreSQL",
        &SYSBENCH_TABLES,
        |it| sysbench(it, "prepare", 0),
        |it, rows| sysbench(it, "run", rows / 4),
    );
    race.first_row();
    if let Ok(path) = std::env::var("CHART") {
        fs::write(path, chart::draw(["weir", "Debezium"], &race.rates)).unwrap();
    }
}

impl Race {
    fn messages(&mut self, name: &'static str, (keys, more): (&str, &str), settings: &str) {
        let (project, source, rows) = (Project::default(), self.mysql.database(), self.rows);
        source.run(workload::TABLE);
        let loader = format!("{{type: file, path: '-', format: debezium-json, {keys}}}");
        project.manifest(source.with("snapshot: never"), loader, &format!("name: race\n{more}"));
        project.once().succeeded();
        let copy = |from: &str, to: &str| {
            drop(fs::remove_dir_all(project.path(to)));
            let mut copy = Command::new("cp");
            assert!(
                copy.arg("-R")
                    .args([from, to].map(|it| project.path(it)))
                    .status()
                    .unwrap()
                    .success()
            );
        };
        copy(".weir", "first");
        let mut debezium = Debezium::attach("debezium", &source);
        workload::insert(&source, rows);

        let images = |lines: Vec<&str>| {
            let image = |line: &str| {
                // Only Debezium notes a mask in the schema.
                let line = line.replace(r#""parameters":{"masked":"true"},"#, "");
                let message: Value = serde_json::from_str(&line).unwrap();
                (
                    message["schema"].clone(),
                    message.get("payload").unwrap_or(&message)["after"].clone(),
                )
            };
            Vec::from_iter(lines.into_iter().take(SAMPLE).map(image))
        };
        let (ours, theirs) = (
            project.once().succeeded().stdout,
            debezium.run(&format!("{settings} race.prints="), SAMPLE as u64).1,
        );
        assert_eq!(ours.lines().count() as u64, rows);
        assert!(
            images(ours.lines().collect()) == images(theirs.iter().map(String::as_str).collect()),
            "{name}"
        );
        drop(ours);

        let weir = || {
            copy("first", ".weir");
            run_weir(&project)
        };
        self.measure(name, weir, || debezium.run(settings, rows).0);
    }

    /// As a backlog and as a snapshot.
    fn inserts(&mut self) {
        let (create, rows) = (|it: &Database| _ = it.run(workload::TABLE), self.rows);
        let (mut course, backlog) =
            self.backlog("Insert backlog to PostgreSQL", &["t"], create, workload::insert);
        let Course { project, source, target, debezium } = &mut course;
        project.manifest(&*source, &*target, "");
        let settings = format!(
            "{} snapshot.mode=initial snapshot.max.threads=2",
            Debezium::sink(target, true)
        );
        let expected = digest(target, &["t"]);
        let load = |load: &mut dyn FnMut() -> Cost| {
            target.run("TRUNCATE t, _weir_checkpoints; CHECKPOINT");
            let cost = load();
            assert_eq!(digest(target, &["t"]), expected);
            cost
        };
        let snapshot = self.measure(
            "Snapshot to PostgreSQL",
            || load(&mut || run_weir(project)),
            || load(&mut || debezium.run(&settings, rows).0),
        );
        let bare = BareCopy::of(target);
        let copy = [(); ROUNDS].map(|()| bare.run());
        report(
            "against a bare COPY",
            format!("backlog {}, snapshot {}", share(&[backlog], &copy), share(&[snapshot], &copy)),
        );
    }

    /// Also returns weir's seconds.
    fn backlog(
        &mut self,
        name: &'static str,
        tables: &[&str],
        create: fn(&Database),
        write: fn(&Database, u64),
    ) -> (Course, f64) {
        let (project, source, target) =
            (Project::default(), self.mysql.database(), self.postgres.database());
        create(&source);
        project.manifest(source.with("snapshot: never"), &target, "");
        project.once().succeeded();
        target.run("CREATE TABLE first AS TABLE _weir_checkpoints");
        let (mut debezium, rows) = (Debezium::attach("debezium-jdbc", &source), self.rows);
        write(&source, rows);
        project.once().succeeded();

        let (expected, settings) =
            (digest(&target, tables), Debezium::sink(&target, name.starts_with("Insert")));
        let load = |load: &mut dyn FnMut() -> Cost| {
            target.run(&format!("TRUNCATE {}, _weir_checkpoints; INSERT INTO _weir_checkpoints TABLE first; CHECKPOINT", tables.join(", ")));
            let cost = load();
            assert_eq!(digest(&target, tables), expected, "{name}");
            cost
        };
        let seconds = self.measure(
            name,
            || load(&mut || run_weir(&project)),
            || load(&mut || debezium.run(&settings, rows).0),
        );
        (Course { project, source, target, debezium }, seconds)
    }

    /// Returns weir's seconds.
    fn measure(
        &mut self,
        name: &'static str,
        mut weir: impl FnMut() -> Cost,
        mut debezium: impl FnMut() -> Cost,
    ) -> f64 {
        debezium();
        let rounds = [(); ROUNDS].map(|()| [weir(), debezium()]);
        let [ours, theirs] = [0, 1].map(|tool| {
            let middle = |figure: fn(Cost) -> f64| median(&rounds.map(|it| figure(it[tool])));
            Cost {
                seconds: middle(|it| it.seconds),
                cpu_seconds: middle(|it| it.cpu_seconds),
                peak_mib: middle(|it| it.peak_mib),
            }
        });
        let rates = [ours, theirs].map(|it| self.rows as f64 / it.seconds);
        for (tool, Cost { seconds, cpu_seconds, peak_mib }, rate) in
            [("weir", ours, rates[0]), ("Debezium", theirs, rates[1])]
        {
            let figures = format!(
                "{rate:>9.0} rows/s, {seconds:.2} s, {cpu_seconds:.2} s of CPU, {peak_mib:.0} MiB"
            );
            report(&format!("{name}, {tool}"), figures);
        }
        report(
            "",
            format!(
                "{:.1} times the rate, in 1/{:.1} of the memory",
                rates[0] / rates[1],
                theirs.peak_mib / ours.peak_mib
            ),
        );
        self.rates.push((name, rates));
        ours.seconds
    }

    fn first_row(&self) {
        let (project, source, target) =
            (Project::default(), self.mysql.database(), self.postgres.database());
        source.run(workload::TABLE);
        project.manifest(&source, &target, "");
        project.once().succeeded();
        let times = Vec::from_iter((1..=9).map(|id| {
            source.run(&format!("INSERT INTO t (id) VALUES ({id})"));
            let mut weir = None;
            timed(|| {
                weir = Some(project.start("run p.yaml"));
                while target.number("SELECT COUNT(*) FROM t") < id {
                    std::thread::sleep(Duration::from_millis(2));
                }
            })
        }));
        report("launch to first row", format!("{:.0} ms", 1000.0 * median(&times)));
    }
}

struct Course {
    project: Project,
    source: Database,
    target: Database,
    debezium: Debezium,
}

/// Each of its events is a transaction of two updates, a delete and an insert.
fn sysbench(source: &Database, step: &str, events: u64) {
    let port = url::Url::parse(&source.url).unwrap().port().unwrap();
    let arguments = format!(
        "oltp_write_only --mysql-host=127.0.0.1 --mysql-port={port} --mysql-user=root --mysql-db={} --tables={}
        --table-size=50000 --rand-seed=1 --threads=1 --time=0 --events={events} {step}",
        source.name(),
        SYSBENCH_TABLES.len()
    );
    let ended = Command::new("sysbench").args(arguments.split_whitespace()).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stdout));
}

//! One process under load, reloads, schema changes and faults, for 45 minutes or `SOAK_MINUTES`.
//!
//! It loads PostgreSQL, SQLite and a file, which share one disk with its state folder. It is never
//! killed, since that would hide a leak: `faults` does that.

use std::{
    collections::BTreeSet,
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use fastrand::Rng;
use weir_tests::{
    Database, Disk, Load, Project, Proxy, Running, Server, Workload, guest, isolated,
};

use crate::shop;

/// What is sampled, and by how much its median may grow from the second quarter to the last.
const GAUGES: [(&str, f64); 3] = [("MiB", 10.0), ("descriptors", 4.0), ("threads", 4.0)];

/// `{n}` counts the passes through this list.
const SCHEMA_CHANGES: [&str; 8] = [
    "ALTER TABLE drift ADD extra INT DEFAULT {n}",
    "CREATE TABLE passing_{n} (id INT PRIMARY KEY); INSERT INTO passing_{n} VALUES (1)",
    "ALTER TABLE drift MODIFY extra BIGINT",
    "ALTER TABLE drift RENAME COLUMN extra TO spare",
    "ALTER TABLE drift MODIFY spare VARCHAR(20)",
    "DROP TABLE passing_{n}",
    "ALTER TABLE drift DROP spare",
    "TRUNCATE drift",
];

struct Soak {
    weir: Running,
    workload: Option<Workload>,
    project: Project,
    random: Rng,
    proxy: Proxy,
    mysql: Server,
    postgres: Server,
    /// The source, then the targets that are databases.
    urls: [String; 3],
    disk: Disk,
    ticks: u64,
    schema_changes: usize,
}

#[test]
#[ignore = "slow"]
fn a_long_run_stays_flat_and_ends_equal() {
    isolated(|| {
        let minutes = std::env::var("SOAK_MINUTES").map_or(45, |it| it.parse().unwrap());
        let (mut soak, mut samples, mut faults) = (Soak::begin(), Vec::new(), 0);
        let end = Instant::now() + Duration::from_secs(60 * minutes);
        while Instant::now() < end {
            soak.save_plugin(samples.len());
            match samples.len() % 4 {
                0 => soak.change_schema(),
                2 => {
                    // Each kind comes once, and then by chance.
                    let kind = if faults < 7 { faults } else { soak.random.u8(..7).into() };
                    soak.strike(kind);
                    faults += 1;
                }
                _ => soak.workload().advance(300),
            }
            soak.wait_for_a_tick();
            samples.push(soak.sample());
        }

        let (reloads, schema_changes) = (soak.reloads(), soak.schema_changes);
        println!("{reloads} reloads, {schema_changes} schema changes, {faults} faults");
        assert!(reloads > samples.len(), "of {} saves, for two pipelines", samples.len());
        soak.end();
        assert_flat(&samples);
    });
}

impl Soak {
    fn begin() -> Self {
        let (mysql, postgres, disk) = (Server::mysql(&[]), Server::postgres(&[]), Disk::new(1024));
        let (project, source, proxy) =
            (Project::default(), mysql.database(), Proxy::new(&postgres));
        shop::create(&source);
        source.run(
            "CREATE TABLE drift (id INT PRIMARY KEY, note TEXT); CREATE TABLE tick (id INT PRIMARY KEY)",
        );
        let place = disk.folder("postgres");
        postgres.admin().run(&format!("CREATE TABLESPACE small LOCATION '{}'", place.display()));
        postgres.admin().run("CREATE DATABASE soak TABLESPACE small");
        let targets =
            [Database::connect(&postgres.url("soak")), Database::sqlite(&disk.path("target.db"))];
        for target in &targets {
            target.run("CREATE TABLE visit (page VARCHAR(10), hits INT); CREATE INDEX found ON visit (page, hits)");
        }

        let proxied = format!("postgres://root@127.0.0.1:{}/soak?sslmode=disable", proxy.port);
        let filtered = format!("{}\non_drop: drop", shop::FILTER);
        let path = disk.path("ticks.jsonl");
        for (name, tables, loader, more) in [
            ("postgres", "'*'", format!("{{type: postgres, url: '{proxied}'}}"), &*filtered),
            ("sqlite", "'*'", targets[1].to_string(), &*filtered),
            ("file", "tick", format!("{{type: file, path: {path:?}, format: jsonl}}"), ""),
        ] {
            project.manifest(source.with(&format!("tables: [{tables}]")), loader, more);
            fs::rename(project.path("p.yaml"), project.path(&format!("{name}.yaml"))).unwrap();
        }
        let weir = project.start(&format!("run . --state {}", disk.path("state").display()));
        weir.wait_for_log("started", 3);
        let urls = [&source, &targets[0], &targets[1]].map(|it| it.url.clone());
        let (random, workload, ticks, schema_changes) = (Rng::with_seed(1), None, 0, 0);
        Self {
            weir,
            workload,
            project,
            random,
            proxy,
            mysql,
            postgres,
            urls,
            disk,
            ticks,
            schema_changes,
        }
    }

    fn source(&self) -> Database {
        Database::connect(&self.urls[0])
    }

    fn workload(&mut self) -> &Workload {
        let (source, seed) = (self.source(), self.random.u64(..1 << 32));
        self.workload.get_or_insert_with(|| Workload::start(&source, 2, seed, change))
    }

    /// The same filter, as a file that weir has not seen: it ends in a custom section.
    fn save_plugin(&self, version: usize) {
        let section = [&[0, 10, 1, b'v'], &(version as u64).to_le_bytes()[..]].concat();
        self.project.write("active_users.wasm", [guest("active_users"), section].concat());
    }

    fn reloads(&self) -> usize {
        self.weir.log().matches("reloaded").count()
    }

    fn change_schema(&mut self) {
        let (pass, step) = (self.schema_changes / 8, self.schema_changes % 8);
        self.source().run(&SCHEMA_CHANGES[step].replace("{n}", &pass.to_string()));
        self.schema_changes += 1;
        self.workload().advance(300);
    }

    fn strike(&mut self, kind: usize) {
        match kind {
            0 | 1 => self.proxy.cut_next_commit(kind == 0),
            2 => {
                self.workload().expect_to_be_cut_off();
                self.mysql.crash();
                self.workload = None;
                self.mysql.start();
            }
            3 => {
                self.postgres.crash();
                self.postgres.start();
            }
            4 => self.disk.while_full(|| {
                self.save_plugin(usize::MAX - self.ticks as usize);
                self.source().run(&burst(self.ticks));
                self.workload.iter().for_each(|it| it.advance(1000));
            }),
            5 => {
                let failures = self.weir.log().matches("reload failed").count();
                self.project.write("active_users.wasm", self.ticks.to_string());
                self.weir.wait_for_log("reload failed", failures + 1);
            }
            _ => _ = self.source().run(&burst(self.ticks)),
        }
        self.workload().advance(100);
    }

    /// Returns once both databases have a row that is written now.
    fn wait_for_a_tick(&mut self) {
        self.ticks += 1;
        self.source().run(&format!("INSERT INTO tick VALUES ({})", self.ticks));
        for url in &self.urls[1..] {
            Database::connect(url).wait_for("SELECT MAX(id) FROM tick", &[self.ticks.to_string()]);
        }
    }

    fn sample(&self) -> [f64; 3] {
        let count = |folder| {
            fs::read_dir(format!("/proc/{}/{folder}", self.weir.process())).unwrap().count() as f64
        };
        [self.weir.memory("VmRSS").unwrap(), count("fd"), count("task")]
    }

    fn end(mut self) {
        self.workload = None;
        self.save_plugin(0);
        self.wait_for_a_tick();
        let state = self.disk.path("state");
        for (name, url) in ["postgres", "sqlite"].into_iter().zip(&self.urls[1..]) {
            let (source, target) = (self.source(), Database::connect(url));
            shop::wait_until_equal(&source, &target);
            target.wait_for("SELECT * FROM drift", &source.run("SELECT * FROM drift"));
            let verify = format!("verify {name}.yaml --state {}", state.display());
            let report = self.project.run(&verify).succeeded().stdout;
            assert!(report.matches(" 0 different\n").count() >= 5, "{report}");
        }
        let log = self.weir.terminate().succeeded().stderr;
        assert!(log.contains("No space left") && log.contains("disk is full"), "{log}");
        // A resync would have mended whatever had been lost or doubled.
        for table in ["t_user", "line", "visit", "tick"] {
            assert!(!log.contains(&format!("resyncing {table}")), "{log}");
        }
        let lines = fs::read_to_string(self.disk.path("ticks.jsonl")).unwrap();
        let expected = Vec::from_iter((1..=self.ticks).map(|id| format!(r#"{{"id":{id}}}"#)));
        assert_eq!(BTreeSet::from_iter(lines.lines()), expected.iter().map(|it| &**it).collect());
    }
}

/// A few hundred statements a second.
fn change(random: &mut Rng, count: u64) -> String {
    sleep(Duration::from_millis(5));
    match random.u32(..10) {
        0 => format!("REPLACE INTO drift (id, note) VALUES ({}, '{count}')", random.u32(..500)),
        _ => shop::change(random, count),
    }
}

/// One transaction of 20,000 rows and 10 MB. Its keys are not those that `change` writes.
fn burst(mark: u64) -> String {
    format!(
        "REPLACE INTO drift (id, note) SELECT 1000 + i, RPAD(MD5(i + {mark}), 500, 'x') FROM {}",
        shop::sequence(20_000)
    )
}

fn assert_flat(samples: &[[f64; 3]]) {
    let medians = [0, 1, 2].map(|gauge| {
        let median = |quarter: &[[f64; 3]]| {
            let mut values = Vec::from_iter(quarter.iter().map(|sample| sample[gauge]));
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        let medians = Vec::from_iter(samples.chunks(samples.len().div_ceil(4)).map(median));
        let most = samples.iter().map(|sample| sample[gauge]).fold(0.0, f64::max);
        println!("{}: {medians:.0?} by quarter, and {most:.0} at most", GAUGES[gauge].0);
        medians
    });
    for ((name, slack), medians) in GAUGES.into_iter().zip(medians) {
        assert!(medians[3] <= medians[1] + slack, "{name} have grown: {medians:?}");
    }
}

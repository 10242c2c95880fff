//! From commit to commit at a steady rate, and what a reload does to that.
//!
//! Both times are the servers' own commit timestamps, on one clock.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use weir_tests::{Database, Project, probe};

use crate::{median, quantile, report, timed, workload};

const WRITERS: u64 = 16;
/// Each writer commits one row this often, which makes 2,000 rows a second.
const INTERVAL: Duration = Duration::from_millis(8);
const STEADY: Duration = Duration::from_secs(20);
const RELOADS: u16 = 20;

/// One row's journey, in milliseconds since 1970.
struct Arrival {
    version: u16,
    source: f64,
    target: f64,
}

pub(crate) fn steady_and_reloading() {
    let (mysql, postgres) =
        (workload::mysql(&[]), workload::postgres(&["--track_commit_timestamp=on"]));
    let (project, source, target) = (Project::default(), mysql.database(), postgres.database());
    source.run(workload::TABLE);
    project.manifest(
        &source,
        &target,
        "filters: [{plugin: probe.wasm}]\ntables: [{match: t, add: {committed: '{commit_time}'}}]",
    );
    project.once().succeeded();
    let weir = project.follow();

    let reload = |version: u16| {
        project.write("probe.wasm", probe(version));
        weir.wait_for_log("reloaded", version.into());
    };
    let (stop, mut saved) = (AtomicBool::new(false), Vec::new());
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (url, stop) = (&source.url, &stop);
            scope.spawn(move || write_steadily(url, writer, stop));
        }
        sleep(STEADY);
        for version in 1..=RELOADS {
            saved.push(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1000.0);
            reload(version);
            sleep(Duration::from_millis(500));
        }
        stop.store(true, Relaxed);
    });
    target.wait_for("SELECT COUNT(*) FROM t", &source.run("SELECT COUNT(*) FROM t"));

    let idle = Vec::from_iter(
        (RELOADS + 1..=2 * RELOADS).map(|version| 1000.0 * timed(|| reload(version))),
    );

    let arrivals = arrivals(&target);
    let (steady, reloading) =
        arrivals.split_at(arrivals.partition_point(|it| it.target < saved[0]));
    let rate = steady.len() as f64 / STEADY.as_secs_f64();
    let delays = |rows: &[Arrival]| spread(rows.iter().map(|it| it.target - it.source));
    report(&format!("commit to commit, at {rate:.0} rows/s"), delays(steady));
    report("the same, while reloading", delays(reloading));

    let gaps =
        steady.windows(2).map(|pair| pair[1].target - pair[0].target).filter(|&gap| gap > 0.0);
    report("between target commits", spread(gaps));
    let swaps = arrivals.windows(2).filter(|pair| pair[0].version != pair[1].version);
    report(
        "the same, from old version to new",
        spread(swaps.clone().map(|pair| pair[1].target - pair[0].target)),
    );
    report(
        "new file to its first row in the target",
        spread(swaps.zip(&saved).map(|(pair, saved)| pair[1].target - saved)),
    );
    report("new file to `reloaded`, with no load", spread(idle.into_iter()));
}

fn write_steadily(url: &str, writer: u64, stop: &AtomicBool) {
    let (source, mut due) =
        (Database::connect(url), Instant::now() + INTERVAL * writer as u32 / WRITERS as u32);
    for id in (writer..).step_by(WRITERS as usize).take_while(|_| !stop.load(Relaxed)) {
        sleep(due.saturating_duration_since(Instant::now()));
        source.run(&format!("INSERT INTO t VALUES ({})", workload::row(&id.to_string())));
        due += INTERVAL;
    }
}

fn arrivals(target: &Database) -> Vec<Arrival> {
    let millis = |time| format!("EXTRACT(epoch FROM {time}) * 1000");
    let sql = format!(
        "SELECT version, {}, {} FROM t ORDER BY 3, 1",
        millis("committed"),
        millis("pg_xact_commit_timestamp(xmin)")
    );
    let arrival = |row: &String| {
        let cells: Vec<f64> = row.split('|').map(|cell| cell.parse().unwrap()).collect();
        Arrival { version: cells[0] as u16, source: cells[1], target: cells[2] }
    };
    target.run(&sql).iter().map(arrival).collect()
}

fn spread(millis: impl Iterator<Item = f64>) -> String {
    let millis: Vec<_> = millis.collect();
    format!(
        "median {:.1} ms, p99 {:.1} ms, most {:.1} ms",
        median(&millis),
        quantile(&millis, 0.99),
        quantile(&millis, 1.0)
    )
}

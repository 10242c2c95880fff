//! A snapshot and a backlog of inserts into PostgreSQL, with and without a filter, and `verify`.

use futures_util::TryStreamExt;
use sqlx::{Connection, PgConnection};
use weir_tests::{Database, Project, block_on};

use crate::{
    cost::{Cost, run_weir},
    rate, report, share, timed, workload,
};

/// Each round runs every contender once, so that a slow spell falls on all of them.
const ROUNDS: usize = 7;
const FILTER: &str = "filters: [{plugin: tidy.wasm}]";

pub(crate) fn against_copy(rows: u64) {
    let (mysql, postgres) = (workload::mysql(&[]), workload::postgres(&[]));
    let (project, source, target) = (Project::default(), mysql.database(), postgres.database());
    let backlog = workload::starting_at(&workload::fill(&source, rows));
    let load = |start: &str, filters: &str| {
        project.manifest(source.with(start), &target, filters);
        load(&project, &target, rows).seconds
    };
    // This also creates the table and compiles the filter.
    load("", FILTER);
    let bare = BareCopy::of(&target);

    let mut times: [Vec<f64>; 6] = Default::default();
    for _ in 0..ROUNDS {
        let copy = bare.run();
        let (snapshot, verify) =
            (load("", ""), timed(|| _ = project.run("verify p.yaml").succeeded()));
        let round =
            [copy, snapshot, verify, load("", FILTER), load(&backlog, ""), load(&backlog, FILTER)];
        times.iter_mut().zip(round).for_each(|(times, time)| times.push(time));
    }

    let [copy, snapshot, verify, filtered_snapshot, backlog, filtered_backlog] = times;
    report("bare binary COPY", rate(rows, &copy));
    report(
        "verify",
        format!("{}: {} of the snapshot's", rate(rows, &verify), share(&verify, &snapshot)),
    );
    for (name, plain, filtered) in
        [("snapshot", snapshot, filtered_snapshot), ("insert backlog", backlog, filtered_backlog)]
    {
        report(name, format!("{}: {} of COPY", rate(rows, &plain), share(&plain, &copy)));
        let result =
            format!("{}: {} of the rate without", rate(rows, &filtered), share(&filtered, &plain));
        report(&format!("{name}, filtered"), result);
    }
}

pub(crate) fn memory(rows: u64) {
    let (mysql, postgres) = (workload::mysql(&[]), workload::postgres(&[]));
    for rows in [rows, 10 * rows] {
        let (source, target) = (mysql.database(), postgres.database());
        let backlog = workload::starting_at(&workload::fill(&source, rows));
        for (name, start) in [("snapshot", ""), ("insert backlog", &backlog)] {
            // A new folder, so that the peak includes compiling the filter.
            let project = Project::default();
            project.manifest(source.with(start), &target, FILTER);
            report(
                &format!("peak, {name} of {rows} rows"),
                format!("{:.0} MiB", load(&project, &target, rows).peak_mib),
            );
        }
    }
}

pub(crate) fn load(project: &Project, target: &Database, rows: u64) -> Cost {
    empty(target);
    let measured = run_weir(project);
    assert_eq!(target.number("SELECT COUNT(*) FROM t") as u64, rows);
    measured
}

fn empty(target: &Database) {
    // Neither exists before the first run.
    drop(target.try_run("TRUNCATE t, _weir_checkpoints"));
    target.run("CHECKPOINT");
}

/// The rows that `t` has, encoded beforehand.
pub(crate) struct BareCopy<'a> {
    target: &'a Database,
    payload: Vec<u8>,
}

impl<'a> BareCopy<'a> {
    pub(crate) fn of(target: &'a Database) -> Self {
        let payload = block_on(async {
            let mut connection = PgConnection::connect(&target.url).await?;
            let pieces = connection.copy_out_raw("COPY t TO STDOUT (FORMAT binary)").await?;
            pieces.try_collect::<Vec<_>>().await.map(|pieces| pieces.concat())
        });
        Self { target, payload: payload.unwrap() }
    }

    /// Returns the seconds that they take to load into the emptied table.
    pub(crate) fn run(&self) -> f64 {
        empty(self.target);
        let mut connection = block_on(PgConnection::connect(&self.target.url)).unwrap();
        let seconds = timed(|| block_on(copy(&mut connection, &self.payload)).unwrap());
        block_on(connection.close()).unwrap();
        seconds
    }
}

async fn copy(connection: &mut PgConnection, payload: &[u8]) -> sqlx::Result<()> {
    let mut copy = connection.copy_in_raw("COPY t FROM STDIN (FORMAT binary)").await?;
    for piece in payload.chunks(128 << 10) {
        copy.send(piece).await?;
    }
    copy.finish().await.map(drop)
}

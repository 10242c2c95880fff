//! Backlogs from PostgreSQL to PostgreSQL, against a built-in subscription.

use std::time::Duration;

use weir_tests::{Database, Pgbench, Project, discard_slot};

use crate::{cost::run_weir, median, rate, report, timed, workload};

const ROUNDS: usize = 3;
const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY, n1 int, n2 int, n3 int, price numeric(12,2), at timestamp,
    s1 varchar(20), s2 varchar(20), s3 varchar(20), s4 varchar(20), s5 varchar(20), s6 varchar(20))";

struct Backlog {
    name: &'static str,
    tables: &'static [&'static str],
    create: fn(&Database),
    /// Writes about this many changes.
    write: fn(&Database, u64),
}

const BACKLOGS: [Backlog; 3] = [
    Backlog { name: "inserts", tables: &["t"], create: |it| _ = it.run(TABLE), write: inserts },
    Backlog { name: "mixed", tables: &["t"], create: |it| _ = it.run(TABLE), write: mixed },
    Backlog {
        name: "pgbench",
        tables: &["pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"],
        create: |it| Pgbench::create(it, 4),
        write: |it, changes| Pgbench::run(it, changes / 4),
    },
];

pub(crate) fn against_a_subscription(changes: u64) {
    for backlog in &BACKLOGS {
        let rounds = Vec::from_iter((0..ROUNDS).map(|_| drain(backlog, changes)));
        let [native, weir, bare] =
            [0, 1, 2].map(|nth| Vec::from_iter(rounds.iter().map(|it| it[nth])));
        let (name, ratio) = (backlog.name, median(&native) / median(&weir));
        report(&format!("{name}, subscription"), rate(changes, &native));
        report(&format!("{name}, weir"), format!("{}: {ratio:.1} times", rate(changes, &weir)));
        report(&format!("{name}, pg_recvlogical to nowhere"), rate(changes, &bare));
    }
}

/// Returns the seconds that the subscription takes, that weir does, and that it takes only to receive.
fn drain(backlog: &Backlog, changes: u64) -> [f64; 3] {
    // Only the source gives up durability, to write the backlog sooner.
    let primary = workload::postgres(&["--wal-level=logical", "--synchronous-commit=off"]);
    let secondary = workload::postgres(&[]);
    let (project, source) = (Project::default(), primary.database());
    let [target, subscriber] = [(); 2].map(|()| secondary.database());
    [&source, &target, &subscriber].into_iter().for_each(backlog.create);
    project.manifest(source.with("snapshot: never"), &target, "");
    project.once().succeeded();
    // It has no columns, so weir has no use for it. Once the subscription has its row, that has all.
    [&source, &subscriber].into_iter().for_each(|it| _ = it.run("CREATE TABLE last ()"));
    source.run("CREATE PUBLICATION native FOR ALL TABLES");
    subscriber.run(&format!(
        "CREATE SUBSCRIPTION native CONNECTION '{}' PUBLICATION native WITH (copy_data = false, enabled = false)",
        source.url
    ));
    source.run("SELECT pg_create_logical_replication_slot('bare', 'pgoutput')");
    (backlog.write)(&source, changes);
    source.run("SET synchronous_commit = on; INSERT INTO last DEFAULT VALUES");

    [&source, &target].into_iter().for_each(|it| _ = it.run("CHECKPOINT"));
    let weir = run_weir(&project).seconds;

    target.run("CHECKPOINT");
    let bare = timed(|| discard_slot(&source, "bare", "native"));
    subscriber.run("ALTER SUBSCRIPTION native ENABLE");
    let wait_for = |sql: &str| {
        while subscriber.number(sql) == 0 {
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    // The server may take seconds to start its worker, which are not counted.
    wait_for("SELECT COUNT(pid) FROM pg_stat_subscription");
    let native = timed(|| wait_for("SELECT COUNT(*) FROM last"));

    for copy in [&target, &subscriber] {
        assert_eq!(
            workload::digest(copy, backlog.tables),
            workload::digest(&source, backlog.tables)
        );
    }
    [native, weir, bare]
}

fn row(id: &str) -> String {
    let strings = Vec::from_iter((1..=6).map(|n| format!("left(md5(({id} * 8 + {n})::text), 20)")))
        .join(", ");
    format!(
        "{id}, {id} % 1000, hashint8({id}), -{id}, {id} % 100000 / 7.0, timestamp '2026-01-01' + {id} * interval '1001 us', {strings}"
    )
}

/// In transactions of 1,000.
fn inserts(source: &Database, rows: u64) {
    for first in (1..=rows).step_by(1000) {
        let ids = format!("generate_series({first}::int8, {}) i", rows.min(first + 999));
        source.run(&format!("INSERT INTO t SELECT {} FROM {ids}", row("i")));
    }
}

/// Of every ten transactions five insert, four update a row chosen at random, and one deletes.
fn mixed(source: &Database, transactions: u64) {
    source.run(&format!(
        "DO $$ DECLARE oldest int8 = 0; newest int8 = 0; BEGIN FOR n IN 0..{transactions} - 1 LOOP
            IF n % 10 < 5 THEN
                newest = newest + 1;
                INSERT INTO t VALUES ({});
            ELSEIF n % 10 < 9 THEN
                UPDATE t SET n1 = n1 + 1, s2 = left(md5(n::text), 20) WHERE id = oldest + 1 + abs(hashint4(n)::int8) % (newest - oldest);
            ELSE
                oldest = oldest + 1;
                DELETE FROM t WHERE id = oldest;
            END IF;
            COMMIT;
        END LOOP; END $$",
        row("newest")
    ));
}

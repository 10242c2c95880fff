//! Ten times the rows, the tables or the width of a row, from MySQL into PostgreSQL.

use weir_tests::{Project, Server};

use crate::{cost::run_weir, median, report, workload};

const ROUNDS: usize = 3;
const ROWS_IN_A_TRANSACTION: u64 = 1000;

#[derive(Clone, Copy)]
struct Size {
    tables: u64,
    rows_in_each: u64,
    row_bytes: u64,
}

pub(crate) fn tenfold(rows: u64) {
    let mysql = workload::mysql(&["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"]);
    let postgres = workload::postgres(&[]);
    let base = Size { tables: 100, rows_in_each: rows / 1000, row_bytes: 160 };
    let first = load(&mysql, &postgres, base);
    for (name, size) in [
        ("100 tables", base),
        ("10 times the rows", Size { rows_in_each: 10 * base.rows_in_each, ..base }),
        ("10 times the tables", Size { tables: 10 * base.tables, ..base }),
        ("10 times the width", Size { row_bytes: 10 * base.row_bytes, ..base }),
    ] {
        let figures = if name.starts_with("100") { first } else { load(&mysql, &postgres, size) };
        for ((way, (seconds, peak)), (usual, _)) in
            ["snapshot", "backlog"].into_iter().zip(figures).zip(first)
        {
            report(
                &format!("{name}, {way}"),
                format!("{seconds:.2} s, {:.1} times as long, {peak:.0} MiB", seconds / usual),
            );
        }
    }
}

/// The seconds and the peak memory of a snapshot, and of a backlog.
fn load(
    mysql: &Server,
    postgres: &Server,
    Size { tables, rows_in_each, row_bytes }: Size,
) -> [(f64, f64); 2] {
    let (project, source) = (Project::default(), mysql.database());
    (0..tables).for_each(|nth| {
        _ = source.run(&format!("CREATE TABLE t{nth} (id BIGINT PRIMARY KEY, s TEXT)"))
    });
    let start = workload::starting_at(&source.log_end());
    for first in (0..rows_in_each).step_by(ROWS_IN_A_TRANSACTION as usize) {
        let last = rows_in_each.min(first + ROWS_IN_A_TRANSACTION);
        let ids = format!(
            "WITH RECURSIVE ids (i) AS (SELECT {first} + 1 UNION ALL SELECT i + 1 FROM ids WHERE i < {last})"
        );
        (0..tables).for_each(|nth| {
            _ = source.run(&format!(
                "INSERT INTO t{nth} {ids} SELECT i, REPEAT(MD5(i), {}) FROM ids",
                row_bytes / 32
            ))
        });
    }
    ["", &start].map(|keys| {
        let rounds = [(); ROUNDS].map(|()| {
            let target = postgres.database();
            project.manifest(source.with(keys), &target, "");
            let measured = run_weir(&project);
            assert_eq!(
                target.number(&format!("SELECT COUNT(*) FROM t{}", tables - 1)) as u64,
                rows_in_each
            );
            measured
        });
        (median(&rounds.map(|it| it.seconds)), median(&rounds.map(|it| it.peak_mib)))
    })
}

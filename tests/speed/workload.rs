//! A table of 12 columns: four integers, a decimal, a timestamp, and six strings of 20 bytes.

use weir_tests::{Database, Server};

pub(crate) const TABLE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, n1 INT, n2 INT, n3 INT,
    price DECIMAL(12,2), at DATETIME(6), s1 VARCHAR(20), s2 VARCHAR(20), s3 VARCHAR(20),
    s4 VARCHAR(20), s5 VARCHAR(20), s6 VARCHAR(20))";

/// Room for the table. Durability stays at its default.
const MYSQL_FLAGS: [&str; 2] = ["--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=2G"];
const POSTGRES_FLAGS: [&str; 3] =
    ["--shared_buffers=2GB", "--max_wal_size=8GB", "--autovacuum=off"];
const ROWS_IN_A_TRANSACTION: u64 = 1000;

pub(crate) fn mysql(more: &[&str]) -> Server {
    Server::mysql(&[&MYSQL_FLAGS, more].concat())
}

pub(crate) fn postgres(more: &[&str]) -> Server {
    Server::postgres(&[&POSTGRES_FLAGS, more].concat())
}

/// The values of the row whose id is the expression `id`.
pub(crate) fn row(id: &str) -> String {
    let strings =
        (1..=6).map(|n| format!("LEFT(MD5({id} * 8 + {n}), 20)")).collect::<Vec<_>>().join(", ");
    format!(
        "{id}, {id} % 1000, CRC32({id}) >> 1, -{id}, {id} % 100000 / 7, '2026-01-01' + INTERVAL {id} * 1001 MICROSECOND, {strings}"
    )
}

/// The keys of a source that reads the log from a point on.
pub(crate) fn starting_at((file, offset): &(String, u64)) -> String {
    format!("start: {{file: {file}, offset: {offset}}}")
}

/// Creates `t` and fills it. Returns where its inserts begin in the log.
pub(crate) fn fill(source: &Database, rows: u64) -> (String, u64) {
    source.run(TABLE);
    let start = source.log_end();
    insert(source, rows);
    start
}

pub(crate) fn insert(source: &Database, rows: u64) {
    for first in (0..rows).step_by(ROWS_IN_A_TRANSACTION as usize) {
        let last = rows.min(first + ROWS_IN_A_TRANSACTION);
        let ids = format!(
            "WITH RECURSIVE ids (i) AS (SELECT {first} + 1 UNION ALL SELECT i + 1 FROM ids WHERE i < {last})"
        );
        source.run(&format!("INSERT INTO t {ids} SELECT {} FROM ids", row("i")));
    }
}

/// Of every ten transactions five insert, four update a row chosen at random, and one deletes.
pub(crate) fn mix(source: &Database, transactions: u64) {
    // The procedure is no part of the backlog.
    source.run(&format!(
        "SET sql_log_bin = 0; CREATE PROCEDURE mixed() BEGIN
            DECLARE n, oldest, newest, chosen BIGINT DEFAULT 0;
            WHILE n < {transactions} DO
                IF n % 10 < 5 THEN
                    SET newest = newest + 1;
                    INSERT INTO t VALUES ({});
                ELSEIF n % 10 < 9 THEN
                    SET chosen = oldest + 1 + CRC32(n) % (newest - oldest);
                    UPDATE t SET n1 = n1 + 1, s2 = LEFT(MD5(n), 20) WHERE id = chosen;
                ELSE
                    SET oldest = oldest + 1;
                    DELETE FROM t WHERE id = oldest;
                END IF;
                SET n = n + 1;
            END WHILE;
        END",
        row("newest")
    ));
    source.run("SET sql_log_bin = 1; CALL mixed()");
}

/// The same for two PostgreSQL databases only if these tables hold the same rows.
pub(crate) fn digest(database: &Database, tables: &[&str]) -> Vec<String> {
    let sql = |table| format!("SELECT COUNT(*), SUM(hashtext(it::text)) FROM {table} it");
    tables.iter().flat_map(|table| database.run(&sql(table))).collect()
}

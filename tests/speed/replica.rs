//! A backlog of mixed one-row transactions, MySQL to MySQL.

use std::time::Duration;

use weir_tests::{Database, Project};

use crate::{cost::run_weir, rate, report, timed, workload};

pub(crate) fn against_a_replica(transactions: u64) {
    // Only the source gives up durability, to write the backlog sooner.
    let primary = workload::mysql(&["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"]);
    let secondary = workload::mysql(&["--server-id=2"]);
    let (project, source, target) = (Project::default(), primary.database(), secondary.database());
    let replica = secondary.admin();
    replica.run(&format!("CREATE DATABASE {0}; USE {0}; {1}", source.name(), workload::TABLE));
    source.run(workload::TABLE);
    let start = source.log_end();
    workload::mix(&source, transactions);
    let end = source.log_end();

    project.manifest(source.with(&workload::starting_at(&start)), &target, "");
    let weir = run_weir(&project).seconds;

    replica.run(&format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root',
        SOURCE_LOG_FILE = '{}', SOURCE_LOG_POS = {}",
        primary.port, start.0, start.1
    ));
    let native = timed(|| {
        replica.run("START REPLICA");
        while replica.number(&format!("SELECT SOURCE_POS_WAIT('{}', {}, 1)", end.0, end.1)) < 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    });

    let checksum = |database: &Database| {
        database.run("CHECKSUM TABLE t")[0].split('|').next_back().unwrap().to_owned()
    };
    assert_eq!([checksum(&target), checksum(&replica)], [checksum(&source), checksum(&source)]);
    report("MySQL's own replica", rate(transactions, &[native]));
    report(
        "weir",
        format!("{}: {:.1} times the replica", rate(transactions, &[weir]), native / weir),
    );
}

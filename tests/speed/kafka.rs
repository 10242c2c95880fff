//! `debezium-json` into columns, and from a topic into PostgreSQL.

use std::{fs, hint::black_box, sync::Arc};

use weir_formats::Builtin;
use weir_manifest::{Format, TableSet};
use weir_model::{Converter, Event, Known, Message, Schema, Tables, TransactionId};
use weir_tests::{Kafka, Project, block_on};

use crate::{
    cost::{Cost, run_weir},
    median,
    postgres::{self, BareCopy},
    rate, report, share, timed, workload,
};

const ROUNDS: usize = 5;
const VARIANTS: [(&str, bool); 2] = [("with schemas", true), ("without schemas", false)];
/// As the Kafka source cuts them.
const SEGMENT_BYTES: usize = 2 << 20;

pub(crate) fn against_serde(rows: u64) {
    let (mysql, rows) = (workload::mysql(&[]), rows / 10);
    let (project, source) = (Project::default(), mysql.database());
    let backlog = workload::starting_at(&workload::fill(&source, rows));
    let converter = Builtin { format: Format::DebeziumJson, wanted: TableSet::all() };
    let mut tables = Tables::new();
    for (name, schemas) in VARIANTS {
        project.manifest(
            source.with(&backlog),
            format!(
                "{{type: file, path: {schemas}.log, format: debezium-json, schemas: {schemas}}}"
            ),
            "",
        );
        project.once().succeeded();
        let log = bytes::Bytes::from(fs::read(project.path(&format!("{schemas}.log"))).unwrap());
        let message = |(line, number)| {
            Message::new(
                TransactionId { partition: "t/0".into(), number },
                "t".into(),
                Some(log.slice_ref(line)),
            )
        };
        let messages =
            Vec::from_iter(log.trim_ascii().split(|&byte| byte == b'\n').zip(1..).map(message));
        // Without schemas, the types are those that a target's table would give.
        for sketch in converter.survey(&messages[..1]).into_iter().filter(|_| schemas) {
            let schema = Arc::new(Schema::new(sketch.name.clone(), sketch.columns, vec![0]));
            tables.insert(sketch.name, Known { schema, is_complete: true });
        }

        let (mut parsed, mut converted) = (Vec::new(), Vec::new());
        let parse = |message: &Message| {
            drop(black_box(
                serde_json::from_slice::<serde_json::Value>(message.value.as_ref().unwrap())
                    .unwrap(),
            ))
        };
        let convert =
            |segment| match &block_on(converter.convert(segment, &tables)).unwrap().events[..] {
                [Event::Changes(batch)] => assert_eq!(batch.changes.len(), segment.len()),
                _ => panic!("the messages gave no batch"),
            };
        for _ in 0..ROUNDS {
            parsed.push(timed(|| messages.iter().for_each(parse)));
            converted.push(timed(|| {
                messages.chunks(SEGMENT_BYTES * messages.len() / log.len()).for_each(convert)
            }));
        }
        report(
            &format!("serde_json::Value, {name}"),
            format!("{}, {} bytes each", rate(rows, &parsed), log.len() as u64 / rows),
        );
        report(
            &format!("to columns, {name}"),
            format!(
                "{}: {:.1}× as fast",
                rate(rows, &converted),
                median(&parsed) / median(&converted)
            ),
        );
    }
}

pub(crate) fn against_copy(rows: u64) {
    let (mysql, postgres, kafka) = (workload::mysql(&[]), workload::postgres(&[]), Kafka::new(&[]));
    let (project, source, target) = (Project::default(), mysql.database(), postgres.database());
    let backlog = workload::starting_at(&workload::fill(&source, rows));
    for (name, schemas) in VARIANTS {
        let loader =
            kafka.with(&format!("topic: t-{schemas}, format: debezium-json, schemas: {schemas}"));
        project.manifest(source.with(&backlog), loader, &format!("name: {schemas}-writer"));
        report(&format!("MySQL to a topic, {name}"), rate(rows, &[run_weir(&project).seconds]));
    }
    drop((source, mysql));
    let load = |schemas: bool| {
        project.manifest(
            kafka.with(&format!("topics: [t-{schemas}]")),
            &target,
            "converter: debezium-json",
        );
        postgres::load(&project, &target, rows)
    };
    // This also creates the table, and warms the broker up.
    load(true);
    let bare = BareCopy::of(&target);

    let (mut copy, mut times, mut peak) = (Vec::new(), [Vec::new(), Vec::new()], 0_f64);
    for _ in 0..ROUNDS {
        copy.push(bare.run());
        for ((_, schemas), times) in VARIANTS.into_iter().zip(&mut times) {
            let Cost { seconds, peak_mib: memory, .. } = load(schemas);
            times.push(seconds);
            peak = peak.max(memory);
        }
    }
    report("bare binary COPY", rate(rows, &copy));
    for ((name, _), times) in VARIANTS.into_iter().zip(times) {
        report(
            &format!("topic to PostgreSQL, {name}"),
            format!("{}: {} of COPY", rate(rows, &times), share(&times, &copy)),
        );
    }
    report("peak memory", format!("{peak:.0} MiB"));
}

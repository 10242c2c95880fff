//! One filter in each language: it keeps the rows whose `flag` is 0, and masks their `email`.

use std::{fs, hint::black_box};

use arrow_array::{Int64Array, StringArray, UInt32Array, builder::StringBuilder};
use serde_json::Value;
use weir_model::Array;
use weir_tests::{LANGUAGES, Project, entry, source, written};

use crate::{cost::run_weir, median, postgres, rate, report, share, timed, workload};

const ROUNDS: usize = 5;
/// As in `weir plugin bench`.
const BATCH_ROWS: i64 = 4096;
const MIB: f64 = (1 << 20) as f64;

pub(crate) fn against_native(rows: u64) {
    let project = Project::default();
    for (language, _) in LANGUAGES {
        project.write("mask.wasm", written(language, "mask"));
        let rows = if matches!(language, "python" | "js") { rows } else { 10 * rows };
        let (mut own, mut native, mut peak) = (Vec::new(), Vec::new(), 0.0);
        for _ in 0..ROUNDS {
            let figures = project
                .run(&format!("plugin bench mask.wasm --json --rows {rows}"))
                .succeeded()
                .stdout;
            let figures: Value = serde_json::from_str(&figures).unwrap();
            own.push(figures["ns_per_row"].as_f64().unwrap());
            peak = figures["peak_bytes"].as_f64().unwrap() / MIB;
            native.push(native_nanos());
        }
        let (own, native) = (median(&own), median(&native));
        report(
            language,
            format!(
                "{own:.0} ns per row: {:.1}× native's {native:.0}; {peak:.1} MiB",
                own / native
            ),
        );
    }
}

/// From the columns that `weir plugin bench` has, to those that the filter gives.
fn native_nanos() -> f64 {
    let texts =
        |spell: fn(i64) -> String| StringArray::from_iter_values((0..BATCH_ROWS).map(spell));
    let flags = Int64Array::from_iter_values((0..BATCH_ROWS).map(|id| (id % 4 == 0).into()));
    let emails = texts(|id| format!("user{id}@example.com"));
    let others = [
        Array::Int(Int64Array::from_iter_values(0..BATCH_ROWS)),
        Array::Int(flags.clone()),
        Array::Text(texts(|id| format!("User {id}"))),
        Array::Text(texts(|id| format!("{id}.50"))),
        Array::Text(texts(|id| format!("2024-02-29T23:59:58.{id:06}"))),
    ];
    let filter = || {
        let (mut kept, mut masked) = (Vec::new(), StringBuilder::new());
        for ((flag, email), row) in black_box(&flags).iter().zip(black_box(&emails)).zip(0..) {
            if flag == Some(0) {
                kept.push(row);
                masked.append_option(
                    email.map(|it| ["***", &it[it.find('@').unwrap_or(0)..]].concat()),
                );
            }
        }
        let kept = UInt32Array::from(kept);
        black_box((masked.finish(), others.each_ref().map(|it| it.take(&kept).unwrap())));
    };
    let calls = 2500;
    timed(|| (0..calls).for_each(|_| filter())) * 1e9 / (calls * BATCH_ROWS) as f64
}

/// Every row is kept.
pub(crate) fn against_no_filter(rows: u64) {
    let (mysql, postgres) = (workload::mysql(&[]), workload::postgres(&[]));
    let (project, source, target) = (Project::default(), mysql.database(), postgres.database());
    workload::fill(&source, rows);
    source.run("ALTER TABLE t RENAME COLUMN s1 TO email, DROP n1, ADD flag INT DEFAULT 0");
    let load = |filters: &str| {
        project.manifest(&source, &target, filters);
        postgres::load(&project, &target, rows).seconds
    };
    let filters = LANGUAGES.map(|(language, _)| {
        project.plugin(&format!("{language}.wasm"), &written(language, "mask"));
        let filters = format!("filters: [{{plugin: {language}.wasm}}]");
        load(&filters);
        filters
    });
    let (mut plain, mut filtered) = (Vec::new(), <[Vec<f64>; 5]>::default());
    for _ in 0..ROUNDS {
        plain.push(load(""));
        filtered.iter_mut().zip(&filters).for_each(|(times, filters)| times.push(load(filters)));
    }
    report("no filter", rate(rows, &plain));
    for ((language, _), times) in LANGUAGES.iter().zip(filtered) {
        report(
            language,
            format!("{}: {} of the rate without", rate(rows, &times), share(&times, &plain)),
        );
    }
}

pub(crate) fn saves_and_starts() {
    for (language, _) in LANGUAGES {
        let (project, path) = (Project::default(), format!("mine/{}", entry(language)));
        let mask = fs::read_to_string(source(language, "mask")).unwrap();
        project.new_filter(language);
        project.write(&path, &mask);
        project.run("plugin build mine").succeeded();
        project.write("t.jsonl", "{\"id\": 1, \"flag\": 0, \"email\": \"ada@example.com\"}\n");
        let rules = "converter: jsonl\nfilters: [{plugin: mine/plugin.wasm}]\ntables: [{match: t, key: [id]}]";
        project.manifest("{type: file, path: t.jsonl}", project.sqlite(), rules);
        let dev = project.start("dev p.yaml");
        dev.wait_for_output("***@example.com");

        let save = |nth: usize| {
            project.write(&path, mask.replace("***", &format!("*{nth}*")));
            dev.wait_for_output(&format!("*{nth}*@example.com"));
        };
        let saves = Vec::from_iter((0..ROUNDS).map(|nth| timed(|| save(nth))));
        drop(dev);
        let starts = Vec::from_iter((0..ROUNDS).map(|_| run_weir(&project).seconds));

        report(
            language,
            format!(
                "{:.2} s from save to output; {:.2} s for a cached run",
                median(&saves),
                median(&starts)
            ),
        );
    }
}

//! Measures weir against what the same servers do without it, and prints ratios from one run.
//!
//! `tests/run --bench [PART...]`. `ROWS` scales the workload. docs/performance.md has the method.

mod chart;
mod cost;
mod debezium;
mod decode;
mod kafka;
mod latency;
mod namesrv;
mod node;
mod plugins;
mod postgres;
mod registries;
mod replica;
mod rival;
mod scaling;
mod subscription;
mod workload;

use std::time::Instant;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Part = fn(u64);

const PARTS: [(&str, Part); 18] = [
    ("debezium", debezium::side_by_side),
    ("scaling", scaling::tenfold),
    ("postgres", postgres::against_copy),
    ("decode", decode::against_raw_events),
    ("convert", kafka::against_serde),
    ("kafka", kafka::against_copy),
    ("latency", |_| latency::steady_and_reloading()),
    ("replica", replica::against_a_replica),
    ("subscription", subscription::against_a_subscription),
    ("memory", postgres::memory),
    ("plugins", plugins::against_native),
    ("filtered", plugins::against_no_filter),
    ("saves", |_| plugins::saves_and_starts()),
    ("registries", registries::at_scale),
    ("namesrv", |_| namesrv::against_java()),
    ("idle", |_| node::idle()),
    ("watched", node::watched),
    ("failover", |_| node::failover()),
];

fn main() {
    let wanted: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let rows = std::env::var("ROWS")
        .map_or(1_000_000, |rows| rows.parse().expect("ROWS must be a number"));
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            println!("\n{name}");
            part(rows);
        }
    }
}

fn report(measure: &str, result: String) {
    println!("  {measure:<44}{result}");
}

fn timed(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// The value that `fraction` of them do not pass.
fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * fraction).round() as usize]
}

fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// The median rate, and the range of the times.
fn rate(rows: u64, seconds: &[f64]) -> String {
    let (fastest, slowest) = (quantile(seconds, 0.0), quantile(seconds, 1.0));
    format!("{:>9.0} rows/s ({fastest:.2} to {slowest:.2} s)", rows as f64 / median(seconds))
}

/// The rate of `seconds` as a share of that of `baseline`.
fn share(seconds: &[f64], baseline: &[f64]) -> String {
    format!("{:.0}%", 100.0 * median(baseline) / median(seconds))
}

use std::{
    num::NonZero,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use serde_json::{Map, Value, json};
use weir_engine::{Logic, Plugins, Sample, Trial};
use weir_manifest::{LogicPlan, PluginPlan, Role, TableSet};
use weir_model::{
    BatchBuilder, Change, Column, Error, Literal, Result, Schema, Stamp, TableName, Tables, Type,
};
use weir_sandbox::{Inventory, Sandbox};

use crate::console;

const BATCH_ROWS: u32 = 4096;

/// Measure a plugin's time for each row, and its memory. A loader only prepares its rows
#[derive(clap::Args)]
pub(super) struct Bench {
    /// A plugin, or its folder
    #[arg(value_name = "FILE|DIR", default_value = ".")]
    path: PathBuf,
    /// Its config, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = config)]
    config: String,
    /// What `weir tap --record` wrote [default: a table `users` of id, flag, email, name, balance and created]
    #[arg(long, value_name = "FILE")]
    sample: Option<PathBuf>,
    /// The sample is repeated until this many rows have passed
    #[arg(long, value_name = "N", default_value = "1000000")]
    rows: NonZero<usize>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

fn config(text: &str) -> serde_json::Result<String> {
    serde_json::from_str::<Map<_, _>>(text).map(|it| Value::from(it).to_string())
}

impl Bench {
    pub(super) async fn execute(&self) -> Result<()> {
        let plan = PluginPlan::new(super::built(&self.path));
        let plan =
            PluginPlan { config: self.config.clone(), grants: plan.grants.harmless(), ..plan };
        let role = Inventory::read(&plan.path)
            .and_then(|it| it.role())
            .map_err(|it| it.within(plan.path.display()))?;
        let sample = self.sample.as_deref().map_or_else(users, Sample::read)?;
        let (sandbox, began) = (Sandbox::new(None)?, Instant::now());
        let stopwatch = |wanted: &str, has_them: bool| match has_them {
            true => Ok(Stopwatch { bench: self, sandbox: &sandbox, start: began.elapsed() }),
            false => {
                Err(Error::invalid(format!("{} needs a sample of {wanted}", role.with_article()))
                    .help("name one with `--sample`; `weir tap --record` writes it"))
            }
        };
        match role {
            Role::Filter => {
                let (filter, mut tables) = (sandbox.filter(&plan).await?, Vec::new());
                for batch in &sample.batches {
                    tables.push((filter.declare(&batch.schema).await?, &batch.rows));
                }
                let apply = async |nth: usize| {
                    let (filter, rows) = &tables[nth % tables.len()];
                    filter.apply(rows).await.map(|_| rows.len())
                };
                stopwatch("changes", !tables.is_empty())?.time(apply).await
            }
            Role::Converter => {
                let (converter, messages) =
                    (sandbox.converter(&plan, TableSet::all()).await?, &sample.messages);
                let convert = async |_| {
                    let faults = converter.convert(messages, &Tables::new()).await?.faults;
                    faults.into_values().next().map_or(Ok(messages.len()), Err)
                };
                stopwatch("messages", !messages.is_empty())?.time(convert).await
            }
            Role::Loader => {
                let loader = sandbox.loader(&plan).await?;
                let stopwatch = stopwatch("changes", !sample.batches.is_empty())?;
                let writes =
                    Trial::once(&Logic::new(&LogicPlan::default(), Plugins::default()), &sample)
                        .await?
                        .writes;
                let prepare = async |nth: usize| {
                    let nth = nth % writes.len();
                    loader.prepare(&writes[nth]).await.map(|_| sample.batches[nth].changes.len())
                };
                stopwatch.time(prepare).await
            }
            Role::Alerter => Err(Error::invalid("an alerter is given no rows to time")),
        }
    }
}

struct Stopwatch<'a> {
    bench: &'a Bench,
    sandbox: &'a Sandbox,
    start: Duration,
}

impl Stopwatch<'_> {
    /// `call` is given a count, and returns how many rows it passed.
    async fn time(&self, call: impl AsyncFn(usize) -> Result<usize>) -> Result<()> {
        let (usage, wanted) = (&self.sandbox.usage, self.bench.rows.get());
        let (began, mut rows, mut calls, mut early) = (Instant::now(), 0, 0, None);
        while rows < wanted {
            rows += call(calls).await?;
            calls += 1;
            early = early.or((rows >= wanted / 10).then(|| usage.peak.get()));
        }
        let (nanos, start) =
            (began.elapsed().as_nanos() as f64 / rows as f64, self.start.as_secs_f64());
        let (early, last, instances) =
            (early.unwrap_or(0), usage.peak.get(), usage.instances.get());
        console::print(match self.bench.json {
            true => json!({
                "rows": rows, "ns_per_row": nanos, "start_seconds": start,
                "early_bytes": early, "peak_bytes": last, "instances": instances,
            })
            .to_string(),
            false => format!(
                "time    {nanos:.0} ns per row, over {rows} rows, {} to a call\nmemory  {} after a tenth of them, and {} at most, in {}\nstart   {start:.2} s, with nothing cached",
                rows / calls,
                ByteSize(early),
                ByteSize(last),
                console::count(instances, "instance"),
            ),
        });
        Ok(())
    }
}

fn users() -> Result<Sample> {
    let columns = [
        ("id", Type::Int64),
        ("flag", Type::Int32),
        ("email", Type::Text),
        ("name", Type::Text),
        ("balance", Type::Decimal { precision: 12, scale: 2 }),
        ("created", Type::DateTime { digits: 6 }),
    ];
    let columns = columns.map(|(name, ty)| Column::new(name, ty)).into();
    let mut batch = BatchBuilder::new(Arc::new(Schema::new(
        TableName::new("bench", "users"),
        columns,
        vec![0],
    )));
    for id in 0..BATCH_ROWS {
        let cells = [
            id.to_string(),
            u8::from(id % 4 == 0).to_string(),
            format!("user{id}@example.com"),
            format!("User {id}"),
            format!("{id}.50"),
            format!("2024-02-29T23:59:58.{id:06}"),
        ];
        let new = Some(batch.push_literals(&cells.map(Literal::Text), false)?);
        batch.changes.push(Change { old: None, new, stamp: Stamp { transaction: 0, order: id } });
    }
    Ok(Sample { messages: Vec::new(), batches: vec![batch.finish()?] })
}

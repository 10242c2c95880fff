//! The engine between a simulated source and up to three targets, on a simulated clock.
//!
//! Each seed picks what may happen, and then when: changes, schema changes, reloads, rejections,
//! stalls, errors, and crashes at any step of a commit. The model is the source's own state, put
//! through the last condition. `SEED=7` runs one seed. Tokio's own choices among ready tasks are not
//! seeded, so a failure may need a few tries to recur.

mod chance;
mod source;
mod target;

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use chance::Chance;
use fastrand::Rng;
use futures_util::future::try_join_all;
use source::{Features, World};
use target::{Cell, Target};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use weir_engine::{Logic, Operator, Pipeline, Progress, Proposal, Recall, Request, Until};
use weir_manifest::Plan;
use weir_model::{Result, Source};

const STEPS: usize = 60;
/// A run that takes this long is going round in circles.
const AN_AGE: Duration = Duration::from_secs(900);

struct Simulation {
    world: World,
    /// Several share one reader.
    targets: Vec<Target>,
    chance: Chance,
    order: &'static str,
    /// Rows pass unless their value leaves this remainder by 4.
    dropped: i64,
    /// So little that a few rows fill a round, or plenty.
    memory: usize,
}

struct Running {
    task: JoinHandle<Result<()>>,
    proposals: watch::Sender<Option<Proposal>>,
}

impl Simulation {
    fn plan(&self) -> Plan {
        let Self { order, dropped, .. } = self;
        let merged = "to: merged, add: {shard: '{table}'}, key: [shard, id], scope: [shard]";
        let text = format!(
            "name: p\nsource: {{type: mysql, url: 'mysql://unused/d'}}\nloader: {{type: sqlite, path: unused}}
order: {order}\non_error: dead-letter\non_reload: resync\ntables:
  - {{match: 'shard?', where: v % 4 <> {dropped}, {merged}}}
  - {{match: history, mode: append}}
  - {{match: soft, mode: soft-delete}}
  - {{match: '*', where: v % 4 <> {dropped}}}"
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        weir_manifest::load(file.path()).unwrap()
    }

    fn logic(&self) -> Arc<Logic> {
        Arc::new(Logic::new(&self.plan().branches[0].logic, Default::default()))
    }

    fn start(&self, until: Until) -> Running {
        let (Plan { name, order, on_error, mut limits, .. }, logic) = (self.plan(), self.logic());
        limits.memory = self.memory;
        let progresses = Vec::from_iter(self.targets.iter().map(|_| Arc::<Progress>::default()));
        let sources: Vec<Arc<dyn Source>> = match progresses.len() {
            1 => vec![Arc::new(self.world.clone())],
            _ => weir_engine::fork(Arc::new(self.world.clone()), Recall::Tables, &progresses),
        };
        let (proposals, proposed) = watch::channel(None);
        let run = |((source, target), progress): ((_, &Target), _)| {
            let (name, loader) = (name.clone(), Arc::new(target.clone()));
            let (controls, stop) = (Arc::default(), CancellationToken::new());
            let pipeline = Pipeline {
                name,
                source,
                loader,
                order,
                on_error,
                limits,
                until,
                progress,
                controls,
                stop,
            };
            let (logic, proposed) = (logic.clone(), proposed.clone());
            async move { pipeline.run(logic, proposed).await }
        };
        let all = try_join_all(sources.into_iter().zip(&self.targets).zip(progresses).map(run));
        Running { task: tokio::spawn(async { all.await.map(drop) }), proposals }
    }

    async fn storm(&mut self, random: &mut Rng, reloads: bool) {
        let mut running = self.start(Until::Stopped);
        let mut rivals = Vec::new();
        for _ in 0..STEPS {
            (0..random.usize(..4)).for_each(|_| self.world.step(random));
            sleep(Duration::from_millis(random.u64(..400))).await;
            if running.task.is_finished() {
                let error = (&mut running.task).await.unwrap().unwrap_err();
                assert!(!rivals.is_empty() && error.message.contains("fenced"), "{error}");
                running = self.start(Until::Stopped);
            } else if self.chance.take_crash() || random.u8(..25) == 0 {
                running.task.abort();
                running = self.start(Until::Stopped);
            } else if reloads && random.u8(..12) == 0 {
                self.dropped = random.i64(0..4);
                running.proposals.send_replace(Some(Ok(self.logic())));
            } else if random.u8(..40) == 0 {
                rivals.push(std::mem::replace(&mut running, self.start(Until::Stopped)));
            }
        }
        rivals.iter().chain([&running]).for_each(|it| it.task.abort());
    }

    async fn calm(&self) {
        self.chance.calm();
        self.start(Until::End).task.await.unwrap().unwrap();
        for target in &self.targets {
            target.accept_everything();
            let operator = Operator { name: "p", source: &self.world, loader: target };
            let letters = operator.letters(|_| true).await.unwrap();
            operator.post(&Request::replay(letters.into_iter().map(|it| it.id))).await.unwrap();
            self.start(Until::End).task.await.unwrap().unwrap();
            assert!(operator.letters(|_| true).await.unwrap().is_empty());
        }
    }

    fn compare(&self, target: &Target) {
        for (name, table) in self.world.tables() {
            let is_kept =
                |row: &&Vec<i64>| ["history", "soft"].contains(&name) || row[1] % 4 != self.dropped;
            let mut expected: Vec<_> = table.rows.iter().filter(is_kept).cloned().collect();
            let mut rows = target.rows(if name.starts_with("shard") { "merged" } else { name });
            rows.retain(|row| {
                row.get("shard").is_none_or(|it| *it == Cell::Text(name.into()))
                    && !row.contains_key("deleted_at")
            });
            if name == "history" {
                self.compare_history(&rows);
                continue;
            }
            let values = |row: &BTreeMap<String, Cell>| {
                let value = |column: &String| {
                    if let Some(&Cell::Int(value)) = row.get(column) { value } else { -1 }
                };
                table.columns.iter().map(value).collect()
            };
            let mut found: Vec<Vec<_>> = rows.iter().map(values).collect();
            expected.sort();
            found.sort();
            assert_eq!(found, expected, "{name}, with {:?}", table.columns);
        }
    }

    /// Every value is written once, and they rise. So each change must be there once, in order.
    fn compare_history(&self, rows: &[BTreeMap<String, Cell>]) {
        let is_write = |row: &&BTreeMap<_, _>| {
            ["insert", "update"].map(|it| Cell::Text(it.into())).contains(&row["_op"])
        };
        let found: Vec<_> = rows.iter().filter(is_write).map(|row| row["v"].clone()).collect();
        let written = self.world.written_to_history();
        // A loader whose first start was cut short begins where the others have got to.
        let missed =
            if self.targets.len() > 1 { written.len().saturating_sub(found.len()) } else { 0 };
        assert_eq!(found, Vec::from_iter(written.into_iter().skip(missed).map(Cell::Int)));
        assert!(rows.iter().zip(1..).all(|(row, nth)| row["_sequence"] == Cell::Int(nth)));
    }
}

async fn simulate(seed: u64) {
    let mut random = Rng::with_seed(seed);
    // Several of these lead to resyncs, which would hide a loss, so each is often off.
    let [alters, rewrites, partial_images, reloads, rejects, whole_transactions, ddl_commits] =
        [(); 7].map(|()| random.u8(..3) == 0);
    let chance = Chance::new(random.fork());
    let world =
        World::new(Features { alters, rewrites, partial_images }, chance.clone(), &mut random);
    let target = |_| {
        Target::new(
            target::Rules { rejects, ddl_commits, writers: random.usize(1..4) },
            chance.clone(),
        )
    };
    let targets = (0..[1, 1, 2, 3][seed as usize % 4]).map(target).collect();
    let order = if whole_transactions { "transaction" } else { "table" };
    let memory = [128 << 20, 128 << 10][seed as usize / 4 % 2];
    let mut simulation = Simulation { world, targets, chance, order, dropped: 0, memory };

    simulation.storm(&mut random, reloads).await;
    simulation.calm().await;
    simulation.targets.iter().for_each(|target| simulation.compare(target));
}

fn simulate_each(seeds: Range<u64>) {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    for seed in chosen.map_or(seeds, |seed| seed..seed + 1) {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let run =
            || runtime.unwrap().block_on(async { timeout(AN_AGE, simulate(seed)).await.unwrap() });
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok(), "SEED={seed}");
    }
}

#[test]
fn the_target_ends_equal_to_the_model() {
    simulate_each(0..500);
}

#[test]
#[ignore = "slow"]
fn thousands_of_seeds_end_equal_to_the_model() {
    simulate_each(500..5000);
}

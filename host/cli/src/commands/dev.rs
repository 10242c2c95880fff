use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZero,
    path::PathBuf,
    time::{Instant, SystemTime},
};

use weir_engine::{Sample, SampleWriter, Trial, Until};
use weir_manifest::{LogicPlan, PluginPlan, Suite};
use weir_model::{Error, Result};

use super::{run, test};
use crate::{
    assemble::Plugins,
    console::{self, trials::Comparison},
    sampling::{Recording, Sampling},
    subject::State,
    watcher::Watcher,
    workbench::{self, Workbench},
};

const PREVIEW_LINES: usize = 6;
const SHOWN_REJECTIONS: usize = 3;

/// Rebuild the plugins at each save, and show what they make of a sample of real changes
#[derive(clap::Args)]
pub(crate) struct Dev {
    /// A manifest
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    /// Which of its `loaders` [default: the first]
    #[arg(long, value_name = "NAME")]
    loader: Option<String>,
    #[command(flatten)]
    sampling: Sampling,
    /// Take a new sample from the source, in place of the one that is kept
    #[arg(long, conflicts_with = "sample")]
    resample: bool,
    /// How many rows of each table a new sample has
    #[arg(long, value_name = "N", default_value = "100")]
    rows: NonZero<usize>,
    /// How many changes to show
    #[arg(long, value_name = "N", default_value = "8")]
    show: usize,
    /// Build and show once, then exit
    #[arg(long)]
    once: bool,
    /// Also run the pipeline, into its real target, with each build as it comes
    #[arg(long, conflicts_with = "once")]
    load: bool,
    #[command(flatten)]
    state: State,
}

/// What lasts from one save to the next.
struct Session {
    plugins: Plugins,
    watcher: Watcher,
    /// The files that matter, as they were when last read.
    seen: BTreeMap<PathBuf, Option<SystemTime>>,
    workbench: Workbench,
    has_recorded: bool,
    last: Option<Trial>,
}

impl Dev {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let state = self.state.folder(&self.path);
        let (seen, workbench, has_recorded, last) = Default::default();
        let mut session = Session {
            plugins: Plugins::in_state(&state),
            watcher: Watcher::new(),
            seen,
            workbench,
            has_recorded,
            last,
        };
        let first = self.round(&mut session).await.map_err(|error| session.workbench.locate(error));
        if self.once || !self.path.exists() {
            return first;
        }
        let follow = async {
            let mut outcome = first;
            loop {
                outcome
                    .err()
                    .into_iter()
                    .for_each(|error| console::report(&console::with_commands(error, &self.path)));
                console::print(::console::style("Watching for changes.").dim());
                while !session.has_changed() {
                    session.watcher.changed().await;
                }
                if !self.load {
                    console::clear_screen();
                }
                outcome =
                    self.round(&mut session).await.map_err(|error| session.workbench.locate(error));
            }
        };
        tokio::select! {
            never = follow => never,
            ended = run::run(&self.path, &state, Until::Stopped, true), if self.load => ended,
            _ = tokio::signal::ctrl_c(), if !self.load => Ok(0),
        }
    }

    /// Returns 1 if a test fails.
    async fn round(&self, session: &mut Session) -> Result<u8> {
        let (began, gone) = (Instant::now(), session.look_again());
        session.watch([self.path.clone()]);
        let suite = weir_manifest::load_tests(&self.path, self.loader.as_deref())?;
        let Suite { logic: plan, cases, unset, .. } = &suite;
        unset.iter().for_each(console::warn);
        session.watch(
            plan.plugins()
                .filter_map(|(_, it)| Some(it.path.parent()?.join(weir_toolchain::DESCRIPTION))),
        );
        session.workbench = Workbench::of(plan)?;
        session.watch(session.workbench.sources());
        let built = session.workbench.build(&gone).await;
        session.watch(plan.plugins().map(|(_, it)| it.path.clone()));
        built?;
        let (sample, logic) =
            (self.sample(&suite, session).await?, session.plugins.logic(&plan.inward()).await?);
        let trial = Trial::twice(&logic, &sample).await?;

        let comparison = Comparison { now: &trial, earlier: session.last.as_ref() };
        comparison.show(self.show, false);
        for rejection in unlike_rejections(&trial).take(SHOWN_REJECTIONS) {
            console::warn(&session.workbench.locate(Error::rejected(rejection)));
        }
        trial.impurity.iter().for_each(console::warn);
        if let Err(error) = preview(plan, &trial, &session.plugins).await {
            let error = error.within("in a preview, which sends no request and writes no file");
            console::warn(&session.workbench.locate(error));
        }
        console::print(format_args!(
            "{} ({:.2} s)",
            console::trials::tally(&trial),
            began.elapsed().as_secs_f64()
        ));
        if session.last.is_some() {
            console::print(comparison.summary("since the last build"));
        }
        session.last = Some(trial);

        let mut outcomes = Vec::new();
        for case in cases {
            outcomes.push(test::judge(case, &logic, &session.workbench).await?);
        }
        if !outcomes.is_empty() {
            console::print(test::summary(&outcomes));
        }
        Ok(u8::from(outcomes.contains(&false)))
    }

    /// The one that is named, or else one that is kept in the state folder, so the source is read only once.
    async fn sample(&self, suite: &Suite, session: &mut Session) -> Result<Sample> {
        let name = PathBuf::from(self.path.file_name().unwrap_or_default()).with_extension("jsonl");
        let kept = self.state.folder(&self.path).join("samples").join(name);
        let wants_new = (self.resample || self.sampling.names_tables()) && !session.has_recorded;
        if self.sampling.sample.is_none() && (wants_new || !kept.exists()) {
            let sample = self.sampling.take(suite, self.rows.get()).await?;
            Recording::create(&kept)?.append(&SampleWriter::default().write(&sample)?)?;
            console::print(format_args!(
                "Recorded {} in {}; `--resample` takes a new one.",
                console::count(sample.len() as u64, "change"),
                kept.display()
            ));
            session.has_recorded = true;
        }
        let path = self.sampling.sample.as_ref().unwrap_or(&kept);
        session.watch([path.clone()]);
        self.sampling.read(path)
    }
}

impl Session {
    /// Each is watched from before it is read, so no save is missed.
    fn watch(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.seen.extend(paths.into_iter().map(|path| (path.clone(), workbench::modified(&path))));
        self.watcher.set(self.seen.keys());
    }

    /// Returns the files that have gone since the last look.
    fn look_again(&mut self) -> Vec<PathBuf> {
        let earlier = std::mem::take(&mut self.seen);
        self.watch(earlier.keys().cloned().chain(self.workbench.sources()));
        let is_gone = |(path, seen): &(PathBuf, Option<_>)| seen.is_some() && !path.exists();
        earlier.into_iter().filter(is_gone).map(|(path, _)| path).collect()
    }

    /// A folder wakes the watcher for anything put in it, and only a new source counts.
    fn has_changed(&self) -> bool {
        self.seen.iter().any(|(path, seen)| workbench::modified(path) != *seen)
            || self.workbench.sources().any(|it| !self.seen.contains_key(&it))
    }
}

/// The first with each cause. A message's first line names the place, and ends with that.
fn unlike_rejections(trial: &Trial) -> impl Iterator<Item = &str> {
    let mut causes = BTreeSet::new();
    let rejections = trial.steps.values().filter_map(|it| it.rejection.as_deref());
    rejections
        .filter(move |it| causes.insert(it.lines().next().and_then(|it| it.rsplit(": ").next())))
}

/// Shows the start of what a loader plugin prepares. It has no grant by which it could write.
async fn preview(plan: &LogicPlan, trial: &Trial, plugins: &Plugins) -> Result<()> {
    let Some((loader, write)) = plan.loader.as_ref().zip(trial.writes.first()) else {
        return Ok(());
    };
    let harmless = PluginPlan { grants: loader.value.grants.harmless(), ..loader.value.clone() };
    let prepared = async { plugins.sandbox()?.loader(&harmless).await?.prepare(write).await };
    let prepared = prepared.await.map_err(|error| error.at(&loader.place))?.unwrap_or_default();
    console::print(format_args!(
        "{} would send {}:",
        harmless.name(),
        console::count(prepared.len() as u64, "byte")
    ));
    for line in String::from_utf8_lossy(&prepared).lines().take(PREVIEW_LINES) {
        console::print(format_args!("  {}", console::rows::printable(line, 160)));
    }
    Ok(())
}

//! A plan's parts, made real. This is the only file that names every connector.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use weir_cluster::Cluster;
use weir_engine::{Ends, Logic, Overview, Progress, Recall, Report};
use weir_file::{FileSource, Files};
use weir_formats::Builtin;
use weir_kafka::{KafkaLoader, KafkaSource};
use weir_keeper::{Destination, Kept};
use weir_manifest::{
    Branch, ConverterKind, ConverterPlan, FileLoaderPlan, LoaderPlan, LogicPlan, Placed, Plan,
    PluginPlan, PollSourcePlan, Polled, RegistryKind, RegistryLoaderPlan, RegistrySourcePlan, Role,
    SourcePlan, Spread,
};
use weir_model::{Alerter, Converter, Error, Loader, Result, Source};
use weir_mysql::MySqlSource;
use weir_postgres::PostgresSource;
use weir_registry::Copies;
use weir_rocketmq::Topics;
use weir_sandbox::Sandbox;

/// Where checkpoints go if the target cannot hold them.
#[derive(Clone)]
pub(crate) struct Keeping {
    pub state: PathBuf,
    pub cluster: Option<Cluster>,
}

impl Keeping {
    pub(crate) fn in_state(state: &Path) -> Self {
        Self { state: state.to_owned(), cluster: None }
    }

    /// For a destination that goes on from its checkpoint, on whichever node.
    fn resuming(
        &self,
        (spread, name): (&Spread, &str),
        destination: impl Destination + 'static,
        target: &str,
    ) -> Arc<dyn Loader> {
        // A vital one must not need the cluster, and reads its source whole where it starts.
        let cluster = self.cluster.as_ref().filter(|_| !spread.is_vital);
        let keeper = cluster.and_then(|it| it.keeper(name, target)).map(Arc::from);
        Arc::new(Kept::new(name, destination, &self.state).with_keeper(keeper))
    }
}

/// Only for a look at its rows.
pub(crate) fn source(plan: &SourcePlan) -> Arc<dyn Source> {
    lasting_source("", plan, Path::new(""))
}

pub(crate) fn lasting_source(pipeline: &str, plan: &SourcePlan, state: &Path) -> Arc<dyn Source> {
    match plan.clone() {
        SourcePlan::MySql(plan) => Arc::new(MySqlSource::new(plan)),
        SourcePlan::Postgres(plan) => Arc::new(PostgresSource::new(plan)),
        SourcePlan::Kafka(plan) => Arc::new(KafkaSource::new(plan)),
        SourcePlan::File(plan) => Arc::new(FileSource::new(plan)),
        SourcePlan::Poll(plan) => poll(plan),
        SourcePlan::Registry(plan) => weir_registry::source(plan),
        SourcePlan::RocketMq(plan) => weir_rocketmq::source(plan),
        SourcePlan::NameServer(plan) => weir_rocketmq::name_server(pipeline, plan, state),
    }
}

fn poll(plan: PollSourcePlan) -> Arc<dyn Source> {
    match plan.database.clone() {
        Polled::MySql(url) => weir_mysql::poll(url, plan),
        Polled::Postgres(url) => weir_postgres::poll(url, plan),
        Polled::Sqlite(path) => weir_sqlite::poll(path, plan),
        Polled::Odbc(source) => weir_odbc::poll(source, plan),
    }
}

/// One for each of a pipeline's loaders.
pub(crate) fn sources(
    plan: &Plan,
    loaders: &[Arc<Progress>],
    state: &Path,
) -> Vec<Arc<dyn Source>> {
    let source = || lasting_source(&plan.name, &plan.source.value, state);
    let recall = match &plan.source.value {
        _ if loaders.len() == 1 => return vec![source()],
        SourcePlan::MySql(_) | SourcePlan::Postgres(_) => Recall::Tables,
        pipe if reads_a_pipe(pipe) => Recall::Nothing,
        SourcePlan::Kafka(_) | SourcePlan::File(_) => Recall::Messages,
        // There is no log to share.
        _ => return loaders.iter().map(|_| source()).collect(),
    };
    weir_engine::fork(source(), recall, loaders)
}

/// The plan without what only a first run uses, and which may be long gone from the log.
pub(crate) fn resumed(mut plan: SourcePlan) -> SourcePlan {
    if let SourcePlan::MySql(source) = &mut plan {
        source.start = None;
    }
    plan
}

pub(crate) fn ends(mut plan: Plan, keeping: &Keeping) -> Ends {
    plan.source.value = resumed(plan.source.value);
    let loaders = plan.branches.iter().map(|it| loader(&plan, it, keeping)).collect();
    Ends { source: source(&plan.source.value), loaders, plan }
}

pub(crate) fn loader(plan: &Plan, branch: &Branch, keeping: &Keeping) -> Arc<dyn Loader> {
    let (state, name) = (&keeping.state, &*branch.checkpoint);
    match branch.loader.value.clone() {
        LoaderPlan::Sqlite(path) => weir_sqlite::loader(path),
        LoaderPlan::Postgres(url, on_unfit) => weir_postgres::loader(url, on_unfit),
        LoaderPlan::MySql(url) => weir_mysql::loader(url),
        LoaderPlan::Odbc(plan) => weir_odbc::loader(plan),
        LoaderPlan::Kafka(kafka) => {
            let source = if let SourcePlan::Kafka(source) = &plan.source.value {
                Some(source.clone())
            } else {
                None
            };
            Arc::new(KafkaLoader::new(name, kafka, source))
        }
        LoaderPlan::File(file) => {
            let source =
                if let SourcePlan::File(source) = &plan.source.value { Some(source) } else { None };
            // Without the folder, which differs between nodes.
            let target = serde_json::json!(file.path).to_string();
            keeping.resuming((&plan.spread, name), Files::new(file, source), &target)
        }
        LoaderPlan::Kudu(kudu) => {
            let kudu = weir_kudu::Kudu::new(kudu);
            let target = kudu.address();
            keeping.resuming((&plan.spread, name), kudu, &target)
        }
        LoaderPlan::Plugin => keeping.resuming((&plan.spread, name), weir_keeper::Plugin, "plugin"),
        LoaderPlan::Registry(registry) => {
            Arc::new(Kept::new(name, copies(plan, &registry, state), state))
        }
        LoaderPlan::RocketMq(rocketmq) => Arc::new(Kept::new(name, Topics::new(rocketmq), state)),
    }
}

pub(crate) fn copies(plan: &Plan, loader: &RegistryLoaderPlan, state: &Path) -> Copies {
    Copies::new(&plan.name, loader.clone(), registry(plan).map(|it| &it.registry), state)
}

/// Returns what there was to drop.
pub(crate) async fn drop_slot(source: &Placed<SourcePlan>) -> Result<Vec<String>> {
    let SourcePlan::Postgres(plan) = &source.value else {
        return Err(Error::invalid("only a PostgreSQL source has a slot")
            .help("to end this pipeline, stop it")
            .at(&source.place));
    };
    PostgresSource::new(plan.clone()).drop_slot().await
}

/// The one that a pipeline reads, if it reads one.
pub(crate) fn registry(plan: &Plan) -> Option<&RegistrySourcePlan> {
    if let SourcePlan::Registry(source) = &plan.source.value { Some(source) } else { None }
}

/// Whether what it loads lasts only for as long as it runs.
pub(crate) fn loads_leases(branch: &Branch) -> bool {
    matches!(&branch.loader.value, LoaderPlan::Registry(it) if it.registry.kind != RegistryKind::Consul)
}

pub(crate) use weir_kafka::Publisher;
pub(crate) use weir_registry::services;

/// `None` for a plugin.
pub(crate) fn builtin(plan: &ConverterPlan) -> Option<Arc<dyn Converter>> {
    Some(Arc::new(Builtin { format: plan.format()?, wanted: plan.tables.clone() }))
}

/// Finds what Kafka's client or the name server would refuse, without connecting.
pub(crate) fn check_properties(Plan { source, branches, .. }: &Plan) -> Result<()> {
    if let SourcePlan::Kafka(kafka) = &source.value {
        weir_kafka::check(&kafka.cluster).map_err(|error| error.at(&source.place))?;
    }
    if let SourcePlan::NameServer(server) = &source.value {
        weir_rocketmq::check(server)?;
    }
    for Branch { loader, .. } in branches {
        if let LoaderPlan::Kafka(kafka) = &loader.value {
            weir_kafka::check(&kafka.cluster).map_err(|error| error.at(&loader.place))?;
        }
    }
    Ok(())
}

pub(crate) fn writes_stdout(branch: &Branch) -> bool {
    matches!(branch.loader.value, LoaderPlan::File(FileLoaderPlan { path: None, .. }))
}

/// Whether a look at the source would use up its messages.
pub(crate) fn reads_a_pipe(plan: &SourcePlan) -> bool {
    matches!(plan, SourcePlan::File(file) if FileSource::new(file.clone()).is_stream())
}

/// Checks a pipeline against its source, its targets and their checkpoints. `logics` has one for each.
pub(crate) async fn check(plan: &Plan, logics: &[Arc<Logic>], keeping: &Keeping) -> Result<Report> {
    check_properties(plan)?;
    let (ends, mut report) = (ends(plan.clone(), keeping), Report::default());
    for ((branch, operator), logic) in ends.each().into_iter().zip(logics) {
        let checked = async {
            if reads_a_pipe(&plan.source.value) {
                return operator.loader.inspect(&[], false).await.map(|_| Report::default());
            }
            let source = if operator.can_resume().await? {
                ends.source.clone()
            } else {
                source(&plan.source.value)
            };
            weir_engine::check(plan, operator.name, &*source, logic, Some(operator.loader)).await
        };
        report.absorb(checked.await.map_err(|it| branch.blame(it))?, branch);
    }
    Ok(report)
}

/// A sandbox that is set up when the first plugin needs it.
#[derive(Default)]
pub(crate) struct Plugins {
    cache: Option<PathBuf>,
    sandbox: OnceLock<Result<Sandbox>>,
}

impl Plugins {
    /// With a cache in the state folder.
    pub(crate) fn in_state(state: &Path) -> Self {
        Self { cache: Some(state.join("cache")), sandbox: OnceLock::new() }
    }

    pub(crate) async fn logic(&self, plan: &LogicPlan) -> Result<Arc<Logic>> {
        self.counted_logic(plan, &Overview::default()).await
    }

    pub(crate) async fn counted_logic(
        &self,
        plan: &LogicPlan,
        overview: &Overview,
    ) -> Result<Arc<Logic>> {
        let sandbox =
            |plugin: &PluginPlan| self.sandbox().map(|it| it.counting(overview.usage(plugin)));
        let mut plugins = weir_engine::Plugins {
            converter: plan.converter.as_ref().and_then(builtin),
            ..Default::default()
        };
        if let Some(ConverterPlan {
            kind: ConverterKind::Plugin(Placed { value, place }),
            tables,
        }) = &plan.converter
        {
            plugins.converter = Some(
                sandbox(value)?
                    .converter(value, tables.clone())
                    .await
                    .map_err(|it| it.at(place))?,
            );
        }
        for Placed { value, place } in plan.filters.iter().map(|it| &it.plugin) {
            plugins.filters.push(sandbox(value)?.filter(value).await.map_err(|it| it.at(place))?);
        }
        if let Some(Placed { value, place }) = &plan.loader {
            plugins.loader = Some(sandbox(value)?.loader(value).await.map_err(|it| it.at(place))?);
        }
        plugins.alerters = self.alerters(plan, overview).await?;
        Ok(Arc::new(Logic::new(plan, plugins)))
    }

    pub(crate) async fn alerters(
        &self,
        plan: &LogicPlan,
        overview: &Overview,
    ) -> Result<Vec<Arc<dyn Alerter>>> {
        let mut alerters = Vec::new();
        for Placed { value, place } in &plan.alerters {
            let sandbox = self.sandbox()?.counting(overview.usage(value));
            alerters.push(sandbox.alerter(value).await.map_err(|it| it.at(place))?);
        }
        alerters
            .into_iter()
            .map(Ok)
            .chain(plan.channels.iter().map(weir_manager::alerter))
            .collect()
    }

    /// One for each of the plan's loaders, as [`Self::inward_logic`].
    pub(crate) async fn inward_logics(&self, plan: &Plan) -> Result<Vec<Arc<Logic>>> {
        let mut logics = Vec::new();
        for branch in &plan.branches {
            logics.push(self.inward_logic(&branch.logic).await?);
        }
        Ok(logics)
    }

    /// A loader and the alerters are only linked, since even their `init` may write to the outside.
    pub(crate) async fn inward_logic(&self, plan: &LogicPlan) -> Result<Arc<Logic>> {
        let loader = plan.loader.iter().map(|it| (Role::Loader, it));
        let alerters = plan.alerters.iter().map(|it| (Role::Alerter, it));
        for (role, Placed { value, place }) in loader.chain(alerters) {
            self.sandbox()?.vet(role, value).await.map_err(|it| it.at(place))?;
        }
        plan.channels.iter().try_for_each(|it| weir_manager::alerter(it).map(drop))?;
        self.logic(&plan.inward()).await
    }

    pub(crate) fn sandbox(&self) -> Result<Sandbox> {
        self.sandbox.get_or_init(|| Sandbox::new(self.cache.as_deref())).clone()
    }
}

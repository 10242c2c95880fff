//! Keeps copies of a table's rows in a registry.
//!
//! A registry forgets, and a copy must be kept alive while the source is down and no session runs.
//! So a commit only changes what is `wanted`, which is held in memory. A `steward`, which lasts as
//! long as the loader, reads each folder that is on its `agenda` and makes the `edit` that brings it
//! in line. A change, a failed write, a restart of the registry and the periodic comparison all just
//! put folders on that agenda.

mod agenda;
mod columns;
mod edit;
mod inspection;
mod pass;
mod record;
mod report;
mod sink;
mod steward;
mod wanted;

use std::{
    fs::File,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use columns::Columns;
use inspection::Inspection;
use record::RecordFile;
pub(crate) use record::Retirement;
use sink::CopySink;
use tokio::{
    sync::{Notify, OnceCell, mpsc},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, warn};
use wanted::Wanted;
use weir_keeper::Destination;
use weir_manifest::{Registry, RegistryLoaderPlan};
use weir_model::{Batch, Conditions, Error, Result, Rows, Schema, Sink, Unwritable};

use crate::{
    dubbo::Annex,
    instance::{Instance, Service},
    marks::{Identity, Marks},
    protocol::{self, Connection, Notices, Protocol, Refusal, Role, lock},
};

/// How long a removal waits if the source has just come back, and may not yet have heard from all
/// its instances; or if the copy may be one that a peer has heard of first.
const SETTLING: Duration = Duration::from_secs(10);
/// How long writes may fail before a run that is meant to end gives up.
const PATIENCE: Duration = Duration::from_secs(30);
const SETTLE_POLL: Duration = Duration::from_millis(20);

pub struct Copies {
    pub(crate) shared: Arc<Shared>,
    steward: Mutex<Option<AbortOnDropHandle<()>>>,
    is_reachable: OnceCell<()>,
    inspection: Inspection,
}

/// What the loader, its sinks and its steward all see.
pub(crate) struct Shared {
    pipeline: String,
    pub plan: RegistryLoaderPlan,
    protocol: Arc<dyn Protocol>,
    pub marks: Marks,
    pub record: RecordFile,
    board: Mutex<Board>,
    /// Wakes the steward.
    bell: Notify,
    /// Held by whatever vouches that the wanted rows are up to date.
    currency: Arc<()>,
}

struct Board {
    wanted: Wanted,
    /// The pipeline has been deleted.
    withdrawal: Option<Retirement>,
    /// The steward has had nothing to do at some time since this was last cleared.
    is_settled: bool,
    /// Asks the steward to look for copies in every folder.
    needs_survey: bool,
    /// Why writes are failing, and since when.
    failure: Option<(Error, Instant)>,
    /// Why the registry is not as it should be, though all has been tried.
    shortfall: Option<Error>,
}

impl Copies {
    /// `source` is the registry that the pipeline reads, if it reads one.
    pub fn new(
        pipeline: &str,
        plan: RegistryLoaderPlan,
        source: Option<&Registry>,
        state: &Path,
    ) -> Self {
        let source = source.map_or_else(|| Identity::new(pipeline, "WEIR"), Identity::of);
        let record =
            RecordFile::new(&weir_keeper::stem(state, pipeline, &address(&plan)), source.short());
        let sources = record.read().map(|it| it.sources).unwrap_or_default();
        let board = Board {
            wanted: Wanted::new(plan.guard),
            withdrawal: None,
            is_settled: false,
            needs_survey: false,
            failure: None,
            shortfall: None,
        };
        let shared = Shared {
            pipeline: pipeline.to_owned(),
            protocol: protocol::of(&plan.registry),
            marks: Marks::new(pipeline, source, Identity::of(&plan.registry), sources),
            plan,
            record,
            board: Mutex::new(board),
            bell: Notify::new(),
            currency: Arc::default(),
        };
        let (steward, is_reachable, inspection) = Default::default();
        Self { shared: Arc::new(shared), steward, is_reachable, inspection }
    }

    pub(crate) fn engage_steward(&self, conditions: &Conditions) {
        lock(&self.steward).get_or_insert_with(|| {
            let work = steward::run(self.shared.clone(), conditions.clone());
            AbortOnDropHandle::new(tokio::spawn(work.in_current_span()))
        });
    }

    /// Has the steward compare the whole registry with what is wanted, and waits for that.
    pub(crate) async fn compare_all(&self) -> Result<()> {
        let _vouching = self.shared.currency.clone();
        self.shared.change(|board| board.needs_survey = true);
        loop {
            match &*lock(&self.shared.board) {
                Board { is_settled: true, shortfall, .. } => {
                    return shortfall.clone().map_or(Ok(()), Err);
                }
                Board { failure: Some((error, since)), .. } if since.elapsed() > PATIENCE => {
                    return Err(error
                        .clone()
                        .within(format_args!("gave up after {} s", PATIENCE.as_secs())));
                }
                _ => {}
            }
            tokio::time::sleep(SETTLE_POLL).await;
        }
    }
}

fn retired() -> Error {
    Error::fatal("the pipeline is retired, and keeps no copies")
        .help("`weir retire FILE --undo` brings them back")
}

fn address(plan: &RegistryLoaderPlan) -> String {
    format!("{} {}", plan.registry.kind, plan.registry.address())
}

impl Shared {
    fn change<T>(&self, change: impl FnOnce(&mut Board) -> T) -> T {
        let mut board = lock(&self.board);
        board.is_settled = false;
        self.bell.notify_one();
        change(&mut board)
    }

    /// Where a row's copy goes.
    fn place(&self, Service { namespace, group, name }: &Service) -> Service {
        let namespace = self.plan.namespace.as_ref().unwrap_or(namespace).clone();
        Service {
            namespace,
            group: self.plan.group.as_ref().unwrap_or(group).clone(),
            name: name.clone(),
        }
    }

    fn folder(&self, row: &Instance) -> Service {
        self.protocol.folder(&self.place(&row.service))
    }

    /// A row's copy as the registry will show it, if it is to have one.
    fn copy(&self, mut row: Instance) -> Result<Option<(Instance, Option<Annex>)>, Refusal> {
        row.service = self.place(&row.service);
        let annex = Annex::take(&mut row.metadata);
        let copy = self.marks.put_on(row).map(|marked| self.protocol.fit(marked)).transpose()?;
        Ok(copy.flatten().map(|copy| (copy, annex)))
    }

    pub(crate) async fn visit(&self) -> Result<Arc<dyn Connection>> {
        self.protocol.connect(Role::Visitor, Notices::new().0).await
    }
}

#[async_trait]
impl Destination for Copies {
    fn address(&self) -> String {
        address(&self.shared.plan)
    }

    fn unwritable(&self) -> Unwritable {
        Unwritable { needs_whole_rows: true, ..Unwritable::default() }
    }

    fn keeps_tables_apart(&self) -> bool {
        false
    }

    fn open(&self, _: &str, _: Arc<File>) -> Option<Box<dyn Sink>> {
        Some(Box::new(CopySink::new(self.shared.clone())))
    }

    /// After the first time, an outage is the steward's to see to.
    async fn inspect(&self, tables: &[Arc<Schema>]) -> Result<()> {
        if let [first, second, ..] = tables {
            let message = format!(
                "a registry takes one table, and would get {} and {}",
                first.name, second.name
            );
            return Err(Error::invalid(message).help("give each its own pipeline"));
        }
        tables.iter().try_for_each(|table| Columns::of(table).map(drop))?;
        let reach = async || {
            if lock(&self.steward).is_none() && self.shared.record.read()?.retirement.is_some() {
                warn!("{}", retired());
            }
            self.shared.visit().await?.folders().await.map(drop)
        };
        self.is_reachable.get_or_try_init(reach).await.copied()
    }

    async fn scan(&self, table: &Arc<Schema>, rows: mpsc::Sender<Rows>) -> Result<()> {
        self.inspection.scan(&self.shared, table, rows).await
    }

    async fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        self.inspection.as_stored(&self.shared, batch).await
    }

    fn attend(&self, conditions: &Conditions) -> Result<()> {
        self.shared.record.amend(|_| {})?;
        self.engage_steward(conditions);
        Ok(())
    }

    fn needs_rows_again(&self) -> bool {
        !lock(&self.shared.board).wanted.is_whole()
    }

    /// A run that only replays dead letters has not read the source, and has nothing to compare.
    async fn settle(&self) -> Result<()> {
        if !self.needs_rows_again() {
            self.compare_all().await?;
        }
        self.shared.record.read()?.retirement.map_or(Ok(()), |_| Err(retired()))
    }

    async fn withdraw(&self) -> Result<()> {
        self.shared
            .change(|board| board.withdrawal = Some(Retirement::starting_now(Duration::ZERO)));
        self.engage_steward(&Conditions::default());
        self.compare_all().await?;
        self.shared.record.amend(|record| record.retirement = None)
    }
}

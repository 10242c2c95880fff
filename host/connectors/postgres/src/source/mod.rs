//! Copies PostgreSQL's tables, and follows its log by logical replication.
//!
//! - `server` checks settings; `slot` and `publication` keep what weir makes there.
//! - `catalog` reads the tables' `definition`s for a `survey`, and `memo` keeps them with the checkpoint.
//! - `log` is the slot's stream. `follower` cuts it into segments, and a `layout` decodes its rows.
//! - `snapshot` weaves copies into the stream, and `finder` reads what the log leaves out. Both
//!   `select` rows, once `visibility` allows.

mod catalog;
mod definition;
mod finder;
mod follower;
#[cfg(test)]
mod fuzz;
mod layout;
mod log;
mod memo;
mod publication;
mod select;
mod server;
mod slot;
mod snapshot;
#[cfg(test)]
mod stored_tests;
mod survey;
mod value;
mod visibility;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use definition::{Definition, Table};
use finder::ByKey;
use follower::{Follower, Outset};
use log::{Log, Lsn, Wire};
use memo::Memo;
use publication::Publications;
use server::{FROM_NOW, Server, in_time};
use slot::Slot;
use snapshot::Weave;
use survey::Survey;
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use weir_manifest::PostgresSourcePlan;
use weir_model::{
    Assignment, Bookmark, Conditions, Error, Opened, Outlet, Position, Reader, Rest, Result,
    Source, SourceTable,
};
use weir_snapshot::{Finder, Snapshot};

/// How long a run that has ended waits for the slot to move.
const SETTLING: Duration = Duration::from_secs(2);

pub struct PostgresSource {
    plan: PostgresSourcePlan,
    /// Only a pipeline that runs has one, and only that owns the slot.
    watcher: OnceLock<AbortOnDropHandle<()>>,
    shared: Arc<Shared>,
}

/// What lasts from one reader to the next.
#[derive(Default)]
struct Shared {
    /// The target has all before this.
    loaded: watch::Sender<Lsn>,
    /// A stream that was read to the end, and where it goes on. A command that reads again needs
    /// it, as the pipeline may have moved the slot further. One that began with no checkpoint has no stream.
    parked: Mutex<Option<(Lsn, Option<Log>)>>,
}

#[async_trait]
impl Source for PostgresSource {
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        self.connect(resume).await.map_err(|error| self.blame(error))
    }

    fn begins_anew(&self, bookmark: &Bookmark) -> bool {
        Memo::read(&bookmark.memo).is_ok_and(|it| it.renews_slot)
    }

    async fn attend(&self, conditions: &Conditions) -> Result<()> {
        let watch = slot::watch(self.plan.clone(), conditions.clone()).in_current_span();
        self.watcher.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(watch)));
        Ok(())
    }

    fn acknowledge(&self, position: &Position) {
        let loaded = Lsn::after(position);
        self.shared.loaded.send_if_modified(|it| std::mem::replace(it, loaded) != loaded);
    }

    async fn settle(&self) -> Result<()> {
        let loaded = *self.shared.loaded.borrow();
        let heard = async {
            let (slot, mut server) =
                (Slot(&self.plan.slot), Server::connect(&self.plan.url).await?);
            while slot
                .state(&mut server)
                .await?
                .is_some_and(|it| it.holder.is_some() && it.confirmed < Some(loaded))
            {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            self.shared.parked.lock().await.take();
            server.close().await;
            Ok::<_, Error>(())
        };
        // Otherwise the next run tells it.
        drop(tokio::time::timeout(SETTLING, heard).await);
        Ok(())
    }

    fn spell(&self, bookmark: &Bookmark) -> Result<String> {
        Ok(Lsn::after(&bookmark.position).to_string())
    }

    async fn seek(&self, from: &Bookmark, position: Option<&str>) -> Result<Bookmark> {
        let (wanted, memo) =
            (position.map(str::parse::<Lsn>).transpose()?, Memo::read(&from.memo)?);
        let end = async { Server::connect(&self.plan.url).await?.end().await };
        let (now, end) = (Lsn::after(&from.position), end.await.map_err(|it| self.blame(it))?);
        match wanted {
            None => Ok(Bookmark::new(end.position(), Memo { renews_slot: true, ..memo }.write()?)),
            Some(wanted) if (now..=end).contains(&wanted) => {
                Ok(Bookmark::new(wanted.position(), from.memo.clone()))
            }
            Some(wanted) => Err(Error::invalid(format!(
                "the slot has the log from {now} to {end}, and so not {wanted}"
            ))
            .help("give a place between those; to load again what came before, run `weir resync FILE`")),
        }
    }
}

impl PostgresSource {
    pub fn new(plan: PostgresSourcePlan) -> Self {
        Self { plan, watcher: OnceLock::new(), shared: Arc::default() }
    }

    /// Drops the slot, and the publications if they are weir's. Returns what there was to drop.
    pub async fn drop_slot(&self) -> Result<Vec<String>> {
        let dropped = async {
            let (slot, mut server) =
                (Slot(&self.plan.slot), Server::connect(&self.plan.url).await?);
            let mut dropped = Vec::new();
            if let Some(state) = slot.state(&mut server).await? {
                let help = Some("stop or pause the pipeline first".to_owned());
                slot.refuse_if_read(&state).map_err(|error| Error { help, ..error })?;
                slot.free(&mut server).await?;
                slot.remove(&mut server).await?;
                dropped.push(format!("slot {}", slot.0));
            }
            let publications = Publications::new(&self.plan).remove(&mut server).await?;
            dropped.extend(publications.iter().map(|name| format!("publication {name}")));
            Ok(dropped)
        };
        dropped.await.map_err(|error: Error| error.within(&self.plan.url))
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("cannot read {}", self.plan.url))
    }

    async fn connect(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let (plan, is_owner) = (&self.plan, self.watcher.get().is_some());
        let mut server = Server::connect(&plan.url).await?;
        server.check().await?;
        let mut wire = Wire::connect(&plan.url).await?;
        let system =
            in_time(wire.command("IDENTIFY_SYSTEM")).await?.into_iter().next().unwrap_or_default();
        let memo = resume.map(|it| Memo::read(&it.memo)).transpose()?;
        let from = resume
            .map(|it| Lsn::after(&it.position))
            .filter(|_| memo.as_ref().is_some_and(|it| !it.renews_slot));
        if from.is_some() && memo.as_ref().is_some_and(|it| it.system != system) {
            return Err(Error::misconfigured("the checkpoint comes from another server")
                .help(format!("point `url` at that one, or else {FROM_NOW}")));
        }
        let parked = self.shared.parked.lock().await.take().filter(|(at, _)| Some(*at) == from);
        let slot = Slot(&plan.slot);
        let existing = slot.state(&mut server).await?;
        match (from, &existing) {
            (Some(_), _) if parked.is_some() => {}
            (Some(from), _) => slot.check(&mut server, from, is_owner).await?,
            (None, Some(state)) if is_owner && resume.is_none() => slot.refuse_if_read(state)?,
            (None, _) => slot.check_room(&mut server).await?,
        }

        // A slot cannot give what was written before its publications were made.
        let Survey { tables: found, mut warnings } =
            Survey::take(plan, &mut server, memo.as_ref(), is_owner).await?;
        let takes_over = resume.is_none() && !plan.snapshot && plan.publication.is_some();
        let start = match from.or(existing.and_then(|it| it.confirmed).filter(|_| takes_over)) {
            Some(start) => start,
            None if is_owner => {
                self.shared.loaded.send_replace(Lsn::default());
                slot.renew(&mut server, &mut wire).await?
            }
            None => server.end().await?,
        };
        let mut memo = Memo { system, renews_slot: false, ..memo.unwrap_or_default() };
        let since = if from.is_some() { server.end().await? } else { Lsn::default() };
        if from.is_none() {
            memo.start_afresh(&found);
        }
        memo.select(&plan.tables, &found, since);
        warnings.extend(memo.tables.iter().flat_map(Definition::warnings));

        let tables = BTreeMap::from_iter(
            memo.tables.iter().map(|it| (it.name.clone(), Arc::new(Table::new(it)))),
        );
        let estimates =
            BTreeMap::from_iter(found.iter().map(|it| (it.definition.oid, it.estimated_rows)));
        let listed = tables.values().map(|table| SourceTable {
            schema: table.schema.clone(),
            address: crate::client::address(
                &memo.system,
                &plan.url.database().unwrap_or_default(),
                &table.schema.name,
            ),
            estimated_rows: estimates.get(&table.definition.oid).copied().unwrap_or(0),
            snapshot: plan.snapshot || table.definition.born,
            version: table.definition.version.clone(),
            alteration: table.definition.alteration.clone(),
        });
        let (listed, dropped) = (Some(listed.collect()), memo.dropped.iter().cloned().collect());
        let (bookmark, unseen) = (Bookmark::new(start.position(), memo.write()?), Arc::default());
        let by_key = ByKey { url: plan.url.clone(), unseen: Arc::clone(&unseen) };
        let finder = Finder::new(by_key, tables.clone());
        let link = match parked {
            Some((_, log)) => log.map_or(Link::None, Link::Parked),
            None if is_owner || from.is_some() => Link::Fresh(wire),
            None => Link::None,
        };
        let warned = warnings.iter().map(|it| it.message.clone()).collect();
        let outset =
            Outset { plan: plan.clone(), warned, server, memo, tables, unseen, start, is_owner };
        let reader = Box::new(PostgresReader { outset, link, shared: self.shared.clone() });
        Ok(Opened {
            tables: listed,
            dropped,
            warnings,
            lookup: Some(Arc::new(finder)),
            ..Opened::new(bookmark, reader)
        })
    }
}

enum Link {
    Fresh(Wire),
    Parked(Log),
    /// The pipeline has no slot yet, or the command no need of it.
    None,
}

struct PostgresReader {
    outset: Outset,
    link: Link,
    shared: Arc<Shared>,
}

#[async_trait]
impl Reader for PostgresReader {
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest> {
        let Self { mut outset, link, shared } = *self;
        let address = outset.plan.url.to_string();
        let read = async {
            let log = match link {
                Link::Fresh(wire) => Some(start(&mut outset, wire, &shared).await?),
                Link::Parked(log) => Some(log),
                Link::None => None,
            };
            let (readers, most_rows) = (outset.plan.readers, assignment.segment_rows);
            let mut follower = Follower::new(outset, log, &assignment, outlet)?;
            let stream = &mut Weave { follower: &mut follower, settled: BTreeSet::new() };
            Snapshot { stream, readers, most_rows }.run(&assignment.copies).await?;
            match assignment.once {
                true => follower.catch_up().await?,
                false => follower.follow().await?,
            }
            *shared.parked.lock().await = Some((follower.reached, follower.log.take()));
            follower.server.close().await;
            Ok::<_, weir_snapshot::Halt>(())
        };
        read.await.map_or_else(|halt| halt.into_rest(address), |()| Ok(Rest::None))
    }
}

async fn start(outset: &mut Outset, mut wire: Wire, shared: &Shared) -> Result<Log> {
    let Outset { plan, server, start, is_owner, .. } = outset;
    let (slot, publications) = (Slot(&plan.slot), Publications::new(plan).names);
    if !*is_owner {
        let copy = slot.copy(&mut wire).await?;
        return Log::start(wire, (&copy, &publications), *start, watch::channel(Lsn::default()).1)
            .await;
    }
    slot.free(server).await?;
    let log = Log::start(wire, (slot.0, &publications), *start, shared.loaded.subscribe()).await?;
    // The server would begin later than it was asked to, without a word.
    slot.check(server, *start, true).await.map(|()| log)
}

//! Opens a session: finds the tables, and gives each that is new or changed a place to start.

use std::sync::Arc;

use async_trait::async_trait;
use weir_manifest::{PollSourcePlan, TablePattern};
use weir_model::{Bookmark, Error, Opened, Position, Result, Source, SourceTable, names, text};

use super::{
    Pollable,
    catalog::{self, Polled},
    clock::{Clock, micros},
    lookup::Finder,
    mark::Mark,
    memo::{Memo, START},
    pass::{Poller, Recollection},
    reader::PollReader,
    watch::Watch,
};
use crate::{Connection, Target};

pub struct PollSource<T>(Arc<Database<T>>);

pub(super) struct Database<T> {
    target: T,
    pub plan: PollSourcePlan,
}

impl<T> PollSource<T> {
    pub fn new(target: T, plan: PollSourcePlan) -> Self {
        Self(Arc::new(Database { target, plan }))
    }
}

#[async_trait]
impl<T: Target<Connection: Pollable>> Source for PollSource<T> {
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let (database, plan) = (&self.0, &self.0.plan);
        let mut memo = resume.map_or_else(|| Ok(Memo::new()), Memo::read)?;
        let mut connection = database.connect().await?;
        let clock = Clock::read(&mut connection).await?;
        let tables: Arc<[Polled]> = catalog::tables(&mut connection, plan).await?.into();

        let selection = plan.tables.entries().join(", ");
        let has_same_selection =
            std::mem::replace(&mut memo.selection, selection) == memo.selection;
        if tables.is_empty() && !has_same_selection {
            let (address, selection) = (database.target.address(), &memo.selection);
            return Err(Error::misconfigured(format!("no table of {address} matches {selection}"))
                .help("check the source's address and its `tables`, and that the user may SELECT from them"));
        }
        let mut warnings = Vec::new();
        for (name, _) in memo.watches.extract_if(.., |name, _| !has(&tables, name)) {
            let warning = Error::misconfigured(format!("{name} is gone from the source"))
                .help("its target stays as it is, and is resynced if the table comes back");
            warnings.extend(has_same_selection.then_some(warning));
        }
        // The database's clock may have been set back.
        memo.copied_at = memo.copied_at.map(|time| time.min(clock.latest()));

        let mut poller = Poller { connection, clock, window: micros(plan.window), memo };
        let (mut described, mut overlap) = (Vec::new(), Position::default());
        for polled in tables.iter() {
            database.begin(&mut poller, polled, has_same_selection).await?;
            warnings.extend(survey(&mut poller, polled).await?);
            // A poll sees a unique value's new holder, but not that its last one has been deleted.
            overlap.insert(&polled.table.name.as_str().into(), 1..=u64::MAX);
            let schema = polled.table.schema.clone();
            described.push(SourceTable {
                address: poller.connection.address_of(&schema.name).unwrap_or_default(),
                schema,
                estimated_rows: polled.estimated_rows,
                snapshot: plan.snapshot,
                version: polled.version.clone(),
                alteration: None,
            });
        }
        let (start, has_gap) = (poller.memo.bookmark()?, database.is_resync_due(&poller));
        let lookup = Arc::new(Finder { database: database.clone(), tables: tables.clone() });
        let reader = PollReader::new(database.clone(), tables, poller, start.clone(), has_gap);
        Ok(Opened {
            tables: Some(described),
            overlap,
            warnings,
            lookup: Some(lookup),
            in_step: true,
            has_gap,
            ..Opened::new(start, Box::new(reader))
        })
    }

    fn spell(&self, bookmark: &Bookmark) -> Result<String> {
        Memo::read(bookmark).map(|memo| memo.spell())
    }

    async fn seek(&self, from: &Bookmark, position: Option<&str>) -> Result<Bookmark> {
        let Some(position) = position else { return Memo::new().bookmark() };
        let (mut memo, mut connection) = (Memo::read(from)?, self.0.connect().await?);
        let mut tables = catalog::tables(&mut connection, &self.0.plan).await?;
        connection.close().await;
        tables.retain(|it| memo.watches.contains_key(&it.table.name));
        for part in position.split(',') {
            let (glob, value) = part.rsplit_once('=').unwrap_or(("*", part));
            let pattern = TablePattern::parse(glob.trim())?;
            let mut chosen =
                tables.iter().filter(|it| pattern.matches(&it.table.schema.name)).peekable();
            if chosen.peek().is_none() {
                return Err(Error::invalid(format!(
                    "`{glob}` matches none of the pipeline's tables"
                ))
                .help(names::suggest(glob, tables.iter().map(|it| &*it.table.name))));
            }
            for polled in chosen {
                let (low, name) =
                    (parse::<T::Connection>(polled, value.trim())?, &polled.table.name);
                // A transaction that the target never gets tells the engine that rows are passed over.
                if low > memo.watch(name).low {
                    memo.count(name);
                }
                let watch = memo.watch(name);
                watch.forget();
                (watch.low, watch.sightings) = (low, Vec::new());
            }
        }
        memo.bookmark()
    }
}

impl<T: Target<Connection: Pollable>> Database<T> {
    pub(super) async fn connect(&self) -> Result<T::Connection> {
        let connecting = async {
            let mut connection = self.target.connect(false).await?;
            connection.read_only().await.map(|()| connection)
        };
        let connected = crate::open(&self.target, connecting).await;
        connected.map_err(|error| error.help("check the source's address, and that it is up"))
    }

    pub(super) fn is_resync_due(&self, Poller { memo, clock, .. }: &Poller<T::Connection>) -> bool {
        let due = memo.copied_at.zip(self.plan.resync_every).map(|(at, every)| at + micros(every));
        due.is_some_and(|due| due <= clock.earliest())
    }

    /// Gives a table a watch, unless it has one that fits.
    async fn begin(
        &self,
        poller: &mut Poller<T::Connection>,
        polled: &Polled,
        has_same_selection: bool,
    ) -> Result<()> {
        let known = poller.memo.watches.get(&polled.table.name).map(|it| &it.version);
        if known == Some(&polled.version) {
            return Ok(());
        }
        // The engine resyncs a table that has changed, with snapshots or without.
        let awaits_copy = self.plan.snapshot || known.is_some();
        polled.check_key(&mut poller.connection).await?;
        *poller.watch(polled) =
            Watch { version: polled.version.clone(), awaits_copy, ..Watch::default() };
        let top = poller.sight(polled).await?.so_far;
        // A time says by itself what has settled. For a number, that takes a window to learn.
        let settled = top.as_ref().and_then(|it| it.before(poller.window, polled.cursor_type()));
        match (awaits_copy, has_same_selection) {
            (true, _) => poller.watch(polled).low = settled,
            // It has been created since the pipeline began, so all its rows are changes.
            (false, true) => {}
            (false, false) => {
                poller.watch(polled).low = settled.or(top);
                poller.poll(polled, &mut Recollection::default(), None).await?;
            }
        }
        Ok(())
    }
}

fn has(tables: &[Polled], name: &str) -> bool {
    tables.iter().any(|it| it.table.name == name)
}

/// What makes polling a table slow, or leaves some of its rows to the resync.
async fn survey(poller: &mut Poller<impl Pollable>, polled: &Polled) -> Result<Vec<Error>> {
    let (table, cursor, mut warnings) = (&polled.table, polled.cursor_name(), Vec::new());
    let mut warn = |fault: &str, help: &str| {
        let message = format!("the cursor `{cursor}` of {} {fault}", table.name);
        warnings.push(Error::misconfigured(message).help(help));
    };
    if !polled.has_index {
        warn("has no index, so each poll reads the whole table", "create one that begins with it");
    }
    let is_null = format!("{} IS NULL", table.columns[polled.cursor].quoted);
    if table.schema.columns[polled.cursor].nullable
        && polled.has_row(&mut poller.connection, &is_null).await?
    {
        warn(
            "is NULL in some rows, which only the first copy and each resync read",
            "have every insert and update set it",
        );
    }
    let top = polled.top(&mut poller.connection, &poller.clock).await?;
    if top.so_far != top.of_all {
        warn(
            "is ahead of the database's clock in some rows, so each poll reads those again",
            "check the clocks and the time zones of what writes it",
        );
    }
    Ok(warnings)
}

/// Reads a value of a table's cursor that a person wrote.
fn parse<C: Pollable>(polled: &Polled, value: &str) -> Result<Option<Mark>> {
    if value == START {
        return Ok(None);
    }
    let mut spelled = Vec::new();
    let mark = text::normalise(polled.cursor_type(), value, &mut spelled)
        .and_then(|()| String::from_utf8(spelled).ok().map(Mark::from))
        .filter(|it| {
            it.is_sound() && polled.compare::<C>(polled.cursor, "=", &it.to_string()).is_ok()
        });
    mark.map(Some).ok_or_else(|| {
        let (cursor, table) = (polled.cursor_name(), &polled.table.name);
        Error::invalid(format!("`{value}` is no value of the cursor `{cursor}` of {table}"))
            .help("write `TABLE=VALUE`, with commas between tables, as `weir position` prints it")
    })
}

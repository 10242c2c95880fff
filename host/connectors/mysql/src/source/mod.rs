//! Copies the tables of MySQL or MariaDB, and follows its binlog.
//!
//! A row goes one way:
//!
//! 1. `log` receives its event, and says where transactions begin and end.
//! 2. `follower` keeps it if its table is followed, and cuts what it has kept into segments.
//! 3. `decode` turns a segment's events into batches, in parallel with other segments.
//! 4. `finder` reads any values that the log left out.
//!
//! Around that path:
//!
//! - `server` checks settings and asks where the log ends; `position` names points in it.
//! - `catalog` reads the `tables`' `definition`s, which the log does not carry. They then follow
//!   the SQL in the log, which `statement` and `alter` read as `words`.
//! - `snapshot` weaves copies into the stream, reading them with `select` under a `watch`.

mod alter;
mod catalog;
mod charset;
mod decode;
mod definition;
mod finder;
#[cfg(test)]
mod fixtures;
mod follower;
mod log;
mod position;
mod select;
mod server;
mod snapshot;
mod statement;
mod tables;
mod watch;
mod words;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use catalog::Survey;
use charset::{Charset, Collations};
use definition::{Definition, Table};
use finder::ByKey;
use follower::Follower;
use position::Numbering;
use server::{Server, Status};
use snapshot::Weave;
use tables::{Memo, Tables};
use tokio::sync::Mutex;
use weir_manifest::{MySqlSourcePlan, Start};
use weir_model::{
    Assignment, Bookmark, Error, Opened, Outlet, Position, Reader, Rest, Result, Source,
};
use weir_snapshot::{Finder, Snapshot};

use crate::client;

pub struct MySqlSource {
    plan: MySqlSourcePlan,
    /// Read once, since some take thousands of rows.
    charsets: Mutex<BTreeMap<String, Charset>>,
}

/// A server, with its tables as of the end of its log.
struct Visit {
    server: Server,
    identity: String,
    /// The log's end before the tables were read, and after.
    began: Status,
    found: Survey,
    end: Status,
}

#[async_trait]
impl Source for MySqlSource {
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        self.connect(resume).await.map_err(|error| self.blame(error))
    }

    fn spell(&self, bookmark: &Bookmark) -> Result<String> {
        Ok(Memo::read(&bookmark.memo)?.numbering.spell(&bookmark.position))
    }

    async fn seek(&self, from: &Bookmark, position: Option<&str>) -> Result<Bookmark> {
        let (start, old) = (position.map(Start::parse).transpose()?, Memo::read(&from.memo)?);
        let sought = async {
            let (mut memo, position) = self.begin(&mut self.visit().await?, start.as_ref()).await?;
            let has_same_patterns = memo.patterns == old.patterns;
            for new in &mut memo.tables {
                match old.tables.iter().find(|old| old.name() == new.name()) {
                    Some(old) => new.inherit(old),
                    None => new.born = has_same_patterns,
                }
            }
            Ok(Bookmark::new(position, memo.write()?))
        };
        sought.await.map_err(|error| self.blame(error))
    }
}

impl MySqlSource {
    pub fn new(plan: MySqlSourcePlan) -> Self {
        Self { plan, charsets: Mutex::default() }
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("cannot read {}", self.plan.url))
    }

    async fn visit(&self) -> Result<Visit> {
        let mut server = Server::connect(&self.plan.url).await?;
        let identity = client::identity(&mut server.connection).await?;
        let began = server.status().await?;
        let found = catalog::read(&mut server, &self.plan.tables).await?;
        Ok(Visit { end: server.status().await?, server, identity, began, found })
    }

    async fn connect(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let (plan, mut visit) = (&self.plan, self.visit().await?);
        let (memo, position) = match resume {
            Some(bookmark) => (self.resume(&mut visit, bookmark).await?, bookmark.position.clone()),
            None => self.begin(&mut visit, plan.start.as_ref()).await?,
        };
        visit.end.check_logged(&memo.tables)?;
        let start = Bookmark::new(position, memo.write()?);
        let (dropped, overlap) = (memo.dropped.iter().cloned().collect(), memo.overlap.clone());
        let tables = self.tables(memo, &mut visit).await?;
        let Visit { mut server, identity, found, end, .. } = visit;
        let mut warnings = found.check_patterns(&tables, resume.is_none())?;
        warnings.extend(found.cascades(&mut server).await);
        warnings.extend(end.filters_statements());
        let listed = Some(found.list(&tables, &identity, plan.snapshot));
        let finder = Arc::new(Finder::new(ByKey(plan.url.clone()), tables.known.clone()));
        let follower = Follower::connect(&plan.url, start.clone(), tables).await?;
        let reader = Box::new(MySqlReader { server, follower, readers: plan.readers });
        Ok(Opened {
            tables: listed,
            dropped,
            overlap,
            warnings,
            lookup: Some(finder),
            ..Opened::new(start, reader)
        })
    }

    /// The notes for a stream from `start`, or from the log's end, and that position.
    async fn begin(&self, visit: &mut Visit, start: Option<&Start>) -> Result<(Memo, Position)> {
        let mut memo = Memo::new(visit.server.numbering, &visit.identity);
        let present = visit.end.position(memo.numbering)?;
        self.learn_tables(&mut memo, &Position::default(), visit).await?;
        let Some(start) = start else { return Ok((memo, present)) };

        let position = log::seek::locate(&mut visit.server, start, &present).await?;
        let latest = visit.server.status().await?.position(memo.numbering)?;
        check_reachable(&memo, &position, visit, &latest)?;
        memo.overlap = present;
        let (from, tables) =
            (Bookmark::new(position.clone(), "".into()), self.tables(memo.clone(), visit).await?);
        Follower::connect(&self.plan.url, from, tables).await?.refuse_ddl(&visit.end.end).await?;
        Ok((memo, position))
    }

    async fn resume(&self, visit: &mut Visit, bookmark: &Bookmark) -> Result<Memo> {
        let mut memo = Memo::read(&bookmark.memo)?;
        if memo.numbering.is_mariadb() != visit.server.numbering.is_mariadb() {
            return Err(Error::misconfigured(
                "MySQL and MariaDB cannot go on from each other's checkpoints",
            )
            .help(ELSEWHERE));
        }
        let present = visit.end.position(memo.numbering)?;
        check_reachable(&memo, &bookmark.position, visit, &present)?;
        self.learn_tables(&mut memo, &present, visit).await?;
        Ok(memo)
    }

    /// Adds the tables that the memo lacks, whose definitions do not fit the transactions in `since`.
    async fn learn_tables(
        &self,
        memo: &mut Memo,
        since: &Position,
        visit: &mut Visit,
    ) -> Result<()> {
        let selected = &self.plan.tables;
        let patterns = selected.entries();
        // Under the same patterns, a new table's rows all came after the start, and so are wanted.
        let born = std::mem::replace(&mut memo.patterns, patterns.clone()) == patterns;
        memo.tables.retain(|known| tables::selects(selected, &known.name()));
        memo.missing.retain(|name| tables::selects(selected, name));
        memo.dropped.retain(|name| tables::selects(selected, name));
        for new in visit.found.confirm_new(&memo.tables, selected, &mut visit.server).await? {
            memo.learn(Definition {
                since: since.clone(),
                born,
                version: Definition::new_version(),
                ..new
            });
        }
        Ok(())
    }

    async fn tables(&self, memo: Memo, Visit { server, began, .. }: &mut Visit) -> Result<Tables> {
        let (mut charsets, mut known) = (self.charsets.lock().await, BTreeMap::new());
        for definition in &memo.tables {
            for name in definition.charsets().collect::<Vec<_>>() {
                if !charsets.contains_key(name) {
                    charsets.insert(name.to_owned(), Charset::read(name, server).await?);
                }
            }
            known.insert(definition.name(), Arc::new(Table::new(definition, &charsets)?));
        }
        let (patterns, collations) = (self.plan.tables.clone(), Collations::read(server).await?);
        let (surveyed, ignores_case) = (began.position(memo.numbering)?, server.ignores_case);
        Ok(Tables { known, memo, patterns, surveyed, ignores_case, collations })
    }
}

const ELSEWHERE: &str =
    "point `url` at the server that was read before, or run `weir resync FILE --from-now`";

fn check_reachable(memo: &Memo, start: &Position, visit: &Visit, present: &Position) -> Result<()> {
    let lacks = "the server lacks transactions that come before the start or the checkpoint";
    let error = match memo.numbering {
        Numbering::Offset if memo.server != visit.identity => {
            Error::misconfigured("the checkpoint is a binlog offset on another server")
        }
        numbering if numbering.reaches(present, start) => return Ok(()),
        Numbering::Offset => Error::misconfigured(lacks),
        // A replica may yet catch up.
        Numbering::Gtid | Numbering::Domain => Error::transient(lacks),
    };
    Err(error.help(ELSEWHERE))
}

struct MySqlReader {
    server: Server,
    follower: Follower,
    readers: usize,
}

#[async_trait]
impl Reader for MySqlReader {
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest> {
        let Self { mut server, mut follower, readers } = *self;
        let address = server.url.to_string();
        follower.assign(&assignment);
        let read = async {
            let stream =
                &mut Weave { server: &mut server, follower: &mut follower, outlet: &outlet };
            let snapshot = Snapshot { stream, readers, most_rows: assignment.segment_rows };
            snapshot.run(&assignment.copies).await?;
            let end = if assignment.once { Some(server.status().await?.end) } else { None };
            server.close().await;
            follower.follow(end.as_ref(), &outlet).await
        };
        read.await.map_or_else(|halt| halt.into_rest(address), |()| Ok(Rest::None))
    }
}

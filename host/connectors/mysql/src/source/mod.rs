//! Copies MySQL's tables and follows its binlog.
//!
//! - `server` checks settings and asks where the log ends; `position` names points in it.
//! - `catalog` reads the `tables`' `definition`s, which the log does not carry.
//! - `follower` cuts the log into segments; `statement` and `alter` read the SQL in it.
//! - `binlog` decodes row events into columns.
//! - `snapshot` weaves copies into the stream, reading them with `select`.

mod alter;
mod binlog;
mod catalog;
mod charset;
mod definition;
mod follower;
mod pending;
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
use charset::{Charset, Collations};
use definition::{Definition, Table};
use follower::{Follower, Halt};
use position::Numbering;
use server::{Server, Status};
use tables::{Memo, Tables};
use tokio::sync::Mutex;
use weir_manifest::MySqlSourcePlan;
use weir_model::{
    Assignment, Bookmark, Error, ErrorKind, Opened, Outlet, Position, Reader, Rest, Result, Source,
};

pub struct MySqlSource {
    plan: MySqlSourcePlan,
    /// Read once, since some take thousands of rows.
    charsets: Mutex<BTreeMap<String, Charset>>,
}

#[async_trait]
impl Source for MySqlSource {
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        self.connect(resume)
            .await
            .map_err(|error| error.within(format_args!("cannot read {}", self.plan.url)))
    }
}

impl MySqlSource {
    pub fn new(plan: MySqlSourcePlan) -> Self {
        Self { plan, charsets: Mutex::default() }
    }

    async fn connect(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let plan = &self.plan;
        let mut server = Server::connect(&plan.url).await?;
        let found = catalog::read(&mut server, &plan.tables).await?;
        let end = server.status().await?;
        let (mut memo, start) = match resume {
            Some(bookmark) => (Memo::read(&bookmark.memo)?, bookmark.position.clone()),
            None => self.begin(&server, &end)?,
        };
        let present = end.position(memo.numbering)?;
        check_reachable(&memo, &start, &server, &present)?;

        let patterns: Vec<_> = plan.tables.0.iter().map(ToString::to_string).collect();
        // Under the same patterns, a new table's rows all came after the start, and so are wanted.
        let born = std::mem::replace(&mut memo.patterns, patterns.clone()) == patterns;
        memo.tables.retain(|known| tables::selects(&plan.tables, &known.name()));
        let since = if resume.is_some() { present.clone() } else { Position::default() };
        for new in found.confirm_new(&memo.tables, &plan.tables, &mut server).await? {
            memo.hidden.remove(&new.name().to_string());
            memo.tables.push(Definition {
                since: since.clone(),
                born,
                version: Definition::new_version(),
                ..new
            });
        }
        found.warn_of_cascades();
        end.check_logged(&memo.tables)?;

        let start = Bookmark { position: start, memo: memo.write()? };
        let tables = self.tables(memo.clone(), present.clone(), &mut server).await?;
        found.check_patterns(&tables, resume.is_none())?;
        if resume.is_none() && plan.start.is_some() {
            let unchanged = self.tables(memo, present, &mut server).await?;
            Follower::connect(&plan.url, start.clone(), unchanged)
                .await?
                .refuse_ddl(&end.end)
                .await?;
        }
        let listed = found.list(&tables, &server.uuid, plan.snapshot);
        let follower = Follower::connect(&plan.url, start.clone(), tables).await?;
        Ok(Opened {
            start,
            tables: Some(listed),
            editable: false,
            reader: Box::new(MySqlReader { server, follower }),
        })
    }

    fn begin(&self, server: &Server, end: &Status) -> Result<(Memo, Position)> {
        let (numbering, start) = position::first(self.plan.start.as_ref(), server.gtids, end)?;
        let (patterns, tables, hidden, prepared) = Default::default();
        Ok((
            Memo { numbering, server: server.uuid.clone(), patterns, tables, hidden, prepared },
            start,
        ))
    }

    async fn tables(&self, memo: Memo, surveyed: Position, server: &mut Server) -> Result<Tables> {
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
        Ok(Tables {
            known,
            memo,
            patterns,
            surveyed,
            ignores_case: server.ignores_case,
            collations,
        })
    }
}

fn check_reachable(
    memo: &Memo,
    start: &Position,
    server: &Server,
    present: &Position,
) -> Result<()> {
    const REMEDY: &str =
        "point `url` at the server that was read before, or run `weir resync FILE --from-now`";
    let lacks = "the server lacks transactions that come before the start or the checkpoint";
    let error = match memo.numbering {
        Numbering::Offset if memo.server != server.uuid => {
            Error::misconfigured("the checkpoint is a binlog offset on another server")
        }
        _ if present.covers(start) => return Ok(()),
        // A replica may yet catch up.
        Numbering::Gtid => Error::transient(lacks),
        Numbering::Offset => Error::misconfigured(lacks),
    };
    Err(error.help(REMEDY))
}

struct MySqlReader {
    server: Server,
    follower: Follower,
}

#[async_trait]
impl Reader for MySqlReader {
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest> {
        let Self { mut server, mut follower } = *self;
        let address = server.url.to_string();
        follower.pace(assignment.segment_rows);
        let read = async {
            for request in &assignment.copies {
                let copy = snapshot::Copy {
                    server: &mut server,
                    follower: &mut follower,
                    outlet: &outlet,
                };
                copy.run(request, assignment.segment_rows).await?;
            }
            let end = if assignment.once { Some(server.status().await?.end) } else { None };
            server.close().await;
            follower.follow(end.as_ref(), &outlet).await
        };
        match read.await {
            Ok(()) => Ok(Rest::None),
            Err(Halt::TablesChanged) => Ok(Rest::AfterReopening),
            Err(Halt::Failed(error)) if error.kind == ErrorKind::Transient => {
                Err(error.within(format_args!("reading {address}")))
            }
            Err(Halt::Failed(error)) => Err(error),
        }
    }
}

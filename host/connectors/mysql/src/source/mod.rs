//! Copies MySQL's tables and follows its binlog.
//!
//! - `server` checks settings and asks where the log ends; `position` names points in it.
//! - `catalog` reads the tables' definitions, which the log does not carry.
//! - `follower` cuts the log into segments; `statement` reads the SQL in it.
//! - `binlog` decodes row events into columns.
//! - `snapshot` weaves copies into the stream, reading them with `select`.

mod binlog;
mod catalog;
mod follower;
mod pending;
mod position;
mod select;
mod server;
mod snapshot;
mod statement;
mod watch;

use std::sync::Arc;

use async_trait::async_trait;
use catalog::{Definition, Tables};
use follower::Follower;
use position::Numbering;
use serde::{Deserialize, Serialize};
use server::Server;
use weir_manifest::MySqlSourcePlan;
use weir_model::{
    Assignment, Bookmark, Error, ErrorKind, Opened, Outlet, Position, Reader, Result, Source,
};

pub struct MySqlSource(pub MySqlSourcePlan);

/// Stored with the checkpoints, so the form is fixed.
#[derive(Serialize, Deserialize)]
struct Memo {
    numbering: Numbering,
    /// File names and offsets mean something only on the server with this UUID.
    server: String,
    tables: Vec<Definition>,
}

#[async_trait]
impl Source for MySqlSource {
    async fn open(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        self.connect(resume)
            .await
            .map_err(|error| error.within(format_args!("cannot read {}", self.0.url)))
    }
}

impl MySqlSource {
    async fn connect(&self, resume: Option<&Bookmark>) -> Result<Opened> {
        let plan = &self.0;
        let mut server = Server::connect(&plan.url).await?;
        // Before the definitions are read, so that the stream meets any DDL that they might miss.
        let end = server.status().await?;
        let (mut memo, start) = match resume {
            Some(bookmark) => (read_memo(&bookmark.memo)?, bookmark.position.clone()),
            None => {
                let (numbering, start) = position::first(plan.start.as_ref(), server.gtids, &end)?;
                (Memo { numbering, server: server.uuid.clone(), tables: Vec::new() }, start)
            }
        };
        let present = end.position(memo.numbering)?;
        check_reachable(&memo, &start, &server, &present)?;

        let found = catalog::read(&mut server, &plan.tables).await?;
        memo.tables.retain(|known| plan.tables.contains(&known.name()));
        // A table that will be copied needs none of its earlier changes.
        let since =
            if plan.snapshot && resume.is_some() { present.clone() } else { Position::default() };
        found.add_new(&mut memo.tables, &since, &mut server).await?;

        let tables = Tables::new(&memo.tables, plan.tables.clone(), present, server.ignores_case)?;
        found.check_patterns(&tables)?;
        end.check_logged(&memo.tables)?;

        let text: Arc<str> = serde_json::to_string(&memo).map_err(Error::fatal)?.into();
        let start = Bookmark { position: start, memo: text };
        let listed = found.list(&tables, &server.uuid);
        let follower = Follower::connect(&plan.url, memo.numbering, start.clone(), tables).await?;
        let reader = Box::new(MySqlReader { server, follower });
        Ok(Opened {
            start,
            tables: Some(listed),
            snapshots: plan.snapshot,
            editable: false,
            reader,
        })
    }
}

fn read_memo(text: &str) -> Result<Memo> {
    serde_json::from_str(text).map_err(|_| {
        Error::misconfigured("the target's checkpoint comes from another type of source")
            .help("give this pipeline a `name` of its own")
    })
}

fn check_reachable(
    memo: &Memo,
    start: &Position,
    server: &Server,
    present: &Position,
) -> Result<()> {
    const REMEDY: &str = "point `url` at the server that was read before; \
        or, to copy afresh, drop the target's tables and give the pipeline a new `name`";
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
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<()> {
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
                let copied = copy.run(request, assignment.segment_rows).await;
                copied.map_err(|error| {
                    error.within(format_args!("while copying {}", request.table))
                })?;
            }
            let end = if assignment.once { Some(server.status().await?.end) } else { None };
            server.close().await;
            follower.follow(end.as_ref(), &outlet).await
        };
        read.await.map_err(|error: Error| match error.kind {
            ErrorKind::Transient => error.within(format_args!("reading {address}")),
            _ => error,
        })
    }
}

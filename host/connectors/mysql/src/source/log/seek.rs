//! From a position that a person gave to the beginning of a transaction, by GTID if there are any.

use weir_manifest::Start;
use weir_model::{Error, Position, Result};

use super::{Entry, Log, purged};
use crate::source::{
    position::{Numbering, Point},
    server::{File, Server},
};

/// `present` is the log's end, in the server's own numbering.
pub(in crate::source) async fn locate(
    server: &mut Server,
    start: &Start,
    present: &Position,
) -> Result<Position> {
    match start {
        Start::Gtid(set) => server.numbering.parse(set, present),
        Start::Offset { file, offset } => {
            let (point, files) = (Point::new(file, *offset)?, server.files().await?);
            let holds = |it: &&File| {
                it.start.base == point.base && (it.start.number..=it.end).contains(&point.number)
            };
            let file =
                files.iter().find(holds).ok_or_else(|| purged(&format!("it has no {point}")))?;
            read_up_to(server, &file.start, point.number, i64::MAX).await
        }
        Start::Time(seconds) => {
            let now = server.query("SELECT UNIX_TIMESTAMP()").await?.concat().concat();
            if now.parse().is_ok_and(|now: i64| now < *seconds) {
                return Err(Error::misconfigured(
                    "that time is yet to come, by the server's clock",
                )
                .help("check its zone"));
            }
            let files = server.files().await?;
            for file in files.iter().rev() {
                if file.start.is_first() || created(server, file).await? < *seconds {
                    let end = files.last().map_or(file.end, |last| last.end);
                    return read_up_to(server, &file.start, end, seconds.saturating_mul(1_000_000))
                        .await;
                }
            }
            Err(purged("its oldest file is newer than that time"))
        }
    }
}

async fn created(server: &Server, file: &File) -> Result<i64> {
    let mut log = Log::open(&server.url, Numbering::Offset, &file.start.position()).await?;
    loop {
        if let Entry::File(created) = log.next().await?.entry {
            return Ok(created);
        }
    }
}

/// The position before the first transaction that ends past `end`, or was logged at `time` or later.
async fn read_up_to(server: &Server, start: &Point, end: u64, time: i64) -> Result<Position> {
    let mut log = Log::open(&server.url, Numbering::Offset, &start.position()).await?;
    let (mut boundary, mut done, mut open) = (start.clone(), None::<Position>, None);
    let needs_gtids = server.numbering != Numbering::Offset;
    while boundary.number < end || needs_gtids && done.is_none() {
        match log.next().await?.entry {
            Entry::Earlier(earlier) => _ = done.get_or_insert(earlier),
            Entry::Begin(begin) if begin.logged >= time => break,
            Entry::Begin(begin) => open = begin.gtid,
            _ => {}
        }
        if log.point().number > end && (done.is_some() || !needs_gtids) {
            break;
        } else if !log.in_transaction() {
            boundary.clone_from(log.point());
            done.iter_mut().zip(open.take()).for_each(|(done, id)| server.numbering.add(done, &id));
        }
    }
    Ok(done.filter(|_| needs_gtids).unwrap_or_else(|| boundary.position()))
}

//! The binlog of any server, as entries that say where transactions begin and end.
//!
//! This file receives events, and `entry` reads them. `xa` holds back prepared transactions, and
//! `seek` finds the position that a person means.

mod entry;
#[cfg(test)]
mod fuzz;
mod mariadb;
pub(super) mod seek;
pub(super) mod xa;

use std::time::Duration;

use entry::Interpreter;
pub(super) use entry::{Author, Begin, Entry, Item};
use futures_util::{FutureExt, StreamExt};
use mysql_async::{BinlogStream, binlog::events::Event};
use weir_manifest::ServerUrl;
use weir_model::{Error, Position, Result};

use super::{
    position::{self, Numbering, Point},
    server::{PATIENT, explain_denial},
};
use crate::client;

/// An idle server sends a heartbeat every 5 s. MariaDB sends its own events only if asked.
const SETTINGS: &str = "@master_heartbeat_period = 5000000000, @source_heartbeat_period = 5000000000, \
    @mariadb_slave_capability = 4";
const SILENCE: Duration = Duration::from_secs(20);

pub(super) struct Log {
    stream: BinlogStream,
    interpreter: Interpreter,
}

impl Log {
    /// Asks for all that follows `start`.
    pub(super) async fn open(
        url: &ServerUrl,
        numbering: Numbering,
        start: &Position,
    ) -> Result<Self> {
        let (mut file, mut settings) = (String::new(), format!("{PATIENT}, {SETTINGS}"));
        if numbering == Numbering::Domain {
            settings +=
                &format!(", @slave_connect_state = {}", client::literal(&numbering.spell(start)));
        }
        let request = position::request(numbering, start, &mut file)?;
        let stream = client::connect(url, &settings).await?.get_binlog_stream(request).await;
        let stream = stream.map_err(|error| explain_denial(client::classify(error)))?;
        let mut log = Self { stream, interpreter: Interpreter::default() };
        // The first event says which file the log goes on in, if the server still has it.
        match log.next().await?.entry {
            Entry::Unreadable(error) => Err(*error),
            _ => Ok(log),
        }
    }

    /// Where the next event begins.
    pub(super) fn point(&self) -> &Point {
        &self.interpreter.point
    }

    pub(super) fn in_transaction(&self) -> bool {
        self.interpreter.in_transaction()
    }

    /// `None` if that would mean waiting.
    pub(super) fn ready(&mut self) -> Result<Option<Item>> {
        self.stream.next().now_or_never().map(|event| self.read(event)).transpose()
    }

    pub(super) async fn next(&mut self) -> Result<Item> {
        let event = tokio::time::timeout(SILENCE, self.stream.next()).await;
        self.read(event.map_err(|_| Error::transient("the server has sent nothing for 20 s"))?)
    }

    #[inline]
    fn read(&mut self, event: Option<mysql_async::Result<Event>>) -> Result<Item> {
        const CANNOT_SEND_LOG: u16 = 1236;
        match event {
            Some(Ok(ref event)) => Ok(self.interpreter.item(event)),
            Some(Err(mysql_async::Error::Server(error))) if error.code == CANNOT_SEND_LOG => {
                Err(purged(&error.message))
            }
            Some(Err(error)) => Err(explain_denial(client::classify(error))),
            None => Err(Error::transient("the server ended the binlog stream")),
        }
    }
}

fn purged(cause: &str) -> Error {
    Error::misconfigured(format!("the server cannot send its binlog from that point: {cause}")).help(
        "check `start`. If the log was purged, run `weir resync FILE --from-now`, and raise `binlog_expire_logs_seconds`",
    )
}

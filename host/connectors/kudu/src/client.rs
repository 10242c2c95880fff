//! Brings each call to the server that leads, and waits out an election.
//!
//! The engine's own retry starts again from a checkpoint, which is too much for something as usual
//! as a change of leader. What outlasts [`PATIENCE`] is left to it all the same.

use std::{
    collections::HashMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use tracing::debug;
use weir_model::{Error, ErrorKind, Result};

use crate::{
    proto::{Fault, Outcome, Request, Status, rpc::RequestId, tablet::TabletRequest},
    rpc::{self, Connection, Reply},
    table::Table,
};

const PATIENCE: Duration = Duration::from_secs(15);
const MASTER_SERVICE: &str = "kudu.master.MasterService";
const TABLET_SERVICE: &str = "kudu.tserver.TabletServerService";

pub(crate) struct Client {
    masters: Vec<String>,
    /// The index of the master to try first.
    leader: AtomicUsize,
    idle: Mutex<HashMap<String, Vec<Connection>>>,
}

/// Why a call came to nothing.
enum Miss {
    Unreachable(Error),
    /// It may have taken effect.
    Unanswered(Error),
    Declined(Fault),
}

impl Client {
    pub(crate) fn new(masters: Vec<String>) -> Self {
        Self { masters, leader: AtomicUsize::new(0), idle: Mutex::default() }
    }

    /// Fails with the leader's own verdict only inside, since a caller may expect it.
    pub(crate) async fn master<R: Request>(&self, request: &R) -> Result<Result<R::Reply, Fault>> {
        const NOT_INITIALIZED: i32 = 6;
        const NOT_THE_LEADER: i32 = 7;
        const TABLET_NOT_RUNNING: i32 = 9;

        let (mut wait, mut unreachable) = (Wait::new(), 0);
        loop {
            let index = self.leader.load(Relaxed);
            let address = &self.masters[index];
            if !R::MAY_REPEAT {
                // Kudu closes a connection that has been idle, and a call on that has no known outcome.
                lock(&self.idle).remove(address);
            }
            let miss = match self.call(address, MASTER_SERVICE, request, None).await {
                Ok(reply) => return rpc::decode(&reply.message).map(Ok),
                Err(miss) => miss,
            };
            self.leader.store((index + 1) % self.masters.len(), Relaxed);
            unreachable = if matches!(miss, Miss::Unreachable(_)) { unreachable + 1 } else { 0 };
            let (error, may_repeat) = match miss {
                Miss::Declined(Fault { code, status })
                    if matches!(code, NOT_INITIALIZED | NOT_THE_LEADER | TABLET_NOT_RUNNING)
                        || status.code == Status::SERVICE_UNAVAILABLE =>
                {
                    let help = "`url` must name all the masters, of which most must be up";
                    (Error::transient(status.text()).help(help), true)
                }
                Miss::Declined(fault) => {
                    self.leader.store(index, Relaxed);
                    return Ok(Err(fault));
                }
                Miss::Unanswered(error) => (error, R::MAY_REPEAT),
                Miss::Unreachable(error) => (
                    error.help("check the loader's `url`, and that Kudu is up"),
                    unreachable < self.masters.len(),
                ),
            };
            let error = error.within(format_args!("Kudu's master at {address}"));
            if !may_repeat {
                return Err(error);
            }
            wait.after(error).await?;
        }
    }

    /// Returns the reply's sidecars too.
    pub(crate) async fn tablet<R: TabletRequest>(
        &self,
        table: &Table,
        tablet: &[u8],
        mut request: R,
        mut id: Option<RequestId>,
    ) -> Result<(R::Reply, Vec<Bytes>)> {
        let mut wait = Wait::new();
        loop {
            let (leader, token) = table.access(tablet)?;
            request.authorise(token);
            let error = match leader {
                Some(address) => {
                    let error =
                        match self.call(&address, TABLET_SERVICE, &request, id.clone()).await {
                            Ok(reply) => return Ok((rpc::decode(&reply.message)?, reply.sidecars)),
                            Err(Miss::Unreachable(error) | Miss::Unanswered(error)) => error,
                            Err(Miss::Declined(fault)) => passing(fault)?,
                        };
                    error.within(format_args!("Kudu's tablet server at {address}"))
                }
                None => Error::transient("a tablet has no leader"),
            };
            wait.after(error).await?;
            id.iter_mut().for_each(|id| id.attempt += 1);
            table.relocate(self).await?;
        }
    }

    async fn call(
        &self,
        address: &str,
        service: &str,
        request: &impl Request,
        id: Option<RequestId>,
    ) -> Result<Reply, Miss> {
        let idle = lock(&self.idle).get_mut(address).and_then(Vec::pop);
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::open(address).await.map_err(Miss::Unreachable)?,
        };
        // Whatever ended one connection has most likely ended the others.
        let reply = connection.call(service, request, id).await.map_err(|error| {
            lock(&self.idle).remove(address);
            Miss::Unanswered(error)
        })?;
        let Outcome { fault } = rpc::decode(&reply.message).map_err(Miss::Unanswered)?;
        lock(&self.idle).entry(address.to_owned()).or_default().push(connection);
        fault.map_or(Ok(reply), |fault| Err(Miss::Declined(fault)))
    }
}

/// A tablet server's fault, if the same call may yet succeed.
fn passing(Fault { code, status }: Fault) -> Result<Error> {
    const INVALID_SCHEMA: i32 = 2;
    const MISMATCHED_SCHEMA: i32 = 5;
    const TABLET_NOT_FOUND: i32 = 6;
    const SCANNER_EXPIRED: i32 = 7;
    const TABLET_NOT_RUNNING: i32 = 12;
    const SCAN_OUT_OF_STEP: i32 = 14;
    const NOT_THE_LEADER: i32 = 15;
    const THROTTLED: i32 = 19;
    const TABLET_FAILED: i32 = 20;

    let error = Error::transient(status.text());
    match (code, status.code) {
        // A new session looks at the table afresh.
        (INVALID_SCHEMA | MISMATCHED_SCHEMA | SCANNER_EXPIRED | SCAN_OUT_OF_STEP, _) => Err(error),
        (TABLET_NOT_FOUND | TABLET_NOT_RUNNING | NOT_THE_LEADER | THROTTLED | TABLET_FAILED, _)
        | (
            _,
            Status::ILLEGAL_STATE
            | Status::ABORTED
            | Status::SERVICE_UNAVAILABLE
            | Status::TIMED_OUT,
        ) => Ok(error),
        _ => Err(refusal(&status)),
    }
}

pub(crate) fn declined(fault: Fault) -> Error {
    refusal(&fault.status)
}

pub(crate) fn refusal(status: &Status) -> Error {
    let message = format!("Kudu says: {}", status.text());
    match status.code {
        Status::NOT_AUTHORIZED => rpc::unauthorised(&message),
        Status::NOT_FOUND | Status::ILLEGAL_STATE | Status::ABORTED | Status::TIMED_OUT => {
            Error::transient(message)
        }
        _ => Error::misconfigured(message),
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pauses between attempts at one thing.
pub(crate) struct Wait(Instant);

impl Wait {
    pub(crate) fn new() -> Self {
        Self(Instant::now())
    }

    /// Pauses, or gives the error back if it is one that lasts.
    pub(crate) async fn after(&mut self, error: Error) -> Result<()> {
        let waited = self.0.elapsed();
        if error.kind != ErrorKind::Transient || waited > PATIENCE {
            return Err(error);
        }
        debug!("trying again: {}", error.message);
        let pause = (waited / 4).clamp(Duration::from_millis(10), Duration::from_millis(500));
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

//! Reads with the watches that every version of ZooKeeper has, which fire once.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio_util::sync::{CancellationToken, DropGuard};
use weir_manifest::Registry;
use weir_model::{Error, Result};
use zookeeper_client::{Client, Connector, Error as Failure, OneshotWatcher, SessionState, Stat};

use crate::{
    http::REPLY_TIME,
    protocol::{Notice, Notices, Role, lock},
};

/// How long copies outlast the process that holds them. A server may grant less, by default 40 s.
const HOLDING_TIME: Duration = Duration::from_secs(60);
const READING_TIME: Duration = Duration::from_secs(15);

pub(super) struct Session {
    pub client: Client,
    /// For messages.
    name: String,
    /// `None` if it does not watch.
    watched: Option<Arc<Mutex<HashSet<String>>>>,
    notices: Notices,
    ended: CancellationToken,
    _end: DropGuard,
}

impl Session {
    pub(super) async fn open(registry: &Registry, role: &Role, notices: Notices) -> Result<Self> {
        let connector = match role {
            // It is left to expire, so that the next process finds the copies still there.
            Role::Holder(_) => {
                Client::connector().with_session_timeout(HOLDING_TIME).with_detached()
            }
            _ => Client::connector().with_session_timeout(READING_TIME),
        };
        Self::with(connector, registry, *role == Role::Watcher, notices).await
    }

    pub(super) async fn with(
        mut connector: Connector,
        registry: &Registry,
        watches: bool,
        notices: Notices,
    ) -> Result<Self> {
        if let Some((user, password)) = &registry.login {
            connector =
                connector.with_auth("digest", format!("{user}:{}", password.expose()).as_bytes());
        }
        let name = registry.to_string();
        let chroot = registry.servers[0].path().trim_end_matches('/');
        let cluster = registry.hosts() + chroot;
        let client = within(&name, "", connector.with_fail_eagerly().connect(&cluster)).await?;
        let client = client.map_err(|error| failure(&name, "", &error))?;
        let ended = CancellationToken::new();
        let (mut states, told, lost) = (client.state_watcher(), notices.clone(), name.clone());
        tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
            loop {
                let state = states.changed().await;
                // A holder's session may yet come back, with its nodes.
                if state.is_terminated() || watches && state == SessionState::Disconnected {
                    let error =
                        Error::transient(format!("the session with {lost} is lost ({state:?})"));
                    return told.send(Notice::Lost(error));
                }
            }
        }));
        let (watched, _end) = (watches.then(Arc::default), ended.clone().drop_guard());
        Ok(Self { client, name, watched, notices, ended, _end })
    }

    /// The server's own answer, which may be an error that the caller expects.
    pub(super) async fn call<T>(
        &self,
        path: &str,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<Result<T, Failure>> {
        use Failure::{BadVersion, NoNode, NodeExists};
        match within(&self.name, path, call).await? {
            answer @ (Ok(_) | Err(NoNode | NodeExists | BadVersion)) => Ok(answer),
            Err(error) => Err(self.failure(path, &error)),
        }
    }

    pub(super) fn failure(&self, path: &str, error: &Failure) -> Error {
        failure(&self.name, &format!("{}{path}", self.client.path().trim_end_matches('/')), error)
    }

    /// Below a root that is missing, everything would read as empty.
    pub(super) async fn require_root(&self) -> Result<()> {
        match self.call("/", self.client.check_stat("/")).await? {
            Ok(Some(_)) => Ok(()),
            _ => Err(Error::misconfigured(format!(
                "{} has no node {}",
                self.name,
                self.client.path()
            ))
            .help("create it, or mend the path that `url` ends in")),
        }
    }

    /// A missing node has none.
    pub(super) async fn children(
        &self,
        path: &str,
        notice: impl Fn() -> Notice,
    ) -> Result<Vec<String>> {
        if !self.lacks_watch(path) {
            return Ok(self.call(path, self.client.list_children(path)).await?.unwrap_or_default());
        }
        if let Ok((names, watcher)) =
            self.call(path, self.client.list_and_watch_children(path)).await?
        {
            self.watch(path, watcher, notice());
            return Ok(names);
        }
        match self.call(path, self.client.check_and_watch_stat(path)).await? {
            Ok((None, watcher)) => self.watch(path, watcher, notice()),
            _ => self.notices.send(notice()),
        }
        Ok(Vec::new())
    }

    pub(super) async fn data(
        &self,
        path: &str,
        notice: Option<Notice>,
    ) -> Result<Option<(Vec<u8>, Stat)>> {
        let Some(notice) = notice.filter(|_| self.lacks_watch(path)) else {
            return Ok(self.call(path, self.client.get_data(path)).await?.ok());
        };
        let found = self.call(path, self.client.get_and_watch_data(path)).await?.ok();
        Ok(found.map(|(data, stat, watcher)| {
            self.watch(path, watcher, notice);
            (data, stat)
        }))
    }

    fn lacks_watch(&self, path: &str) -> bool {
        self.watched.as_ref().is_some_and(|watched| !lock(watched).contains(path))
    }

    fn watch(&self, path: &str, watcher: OneshotWatcher, notice: Notice) {
        let (Some(watched), notices) = (self.watched.clone(), self.notices.clone()) else { return };
        let (path, notice) = (path.to_owned(), Box::new(notice));
        lock(&watched).insert(path.clone());
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            watcher.changed().await;
            lock(&watched).remove(&path);
            notices.send(*notice);
        }));
    }
}

async fn within<T>(name: &str, path: &str, call: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(REPLY_TIME, call).await.map_err(|_| failure(name, path, &Failure::Timeout))
}

fn failure(name: &str, path: &str, error: &Failure) -> Error {
    // A provider's URL may hold a token.
    let path = path.split_inclusive("/providers").next().unwrap_or_default();
    match error {
        Failure::NoAuth | Failure::AuthFailed => {
            Error::misconfigured(format!("{name} denies access to {path}"))
                .help("`url` needs a digest user with that right, and its password, as in `user:${PASSWORD}@host:2181`")
        }
        _ if path.is_empty() => Error::transient(format!("cannot reach {name}: {error}")),
        _ => Error::transient(format!("{name} failed at {path}: {error}")),
    }
}

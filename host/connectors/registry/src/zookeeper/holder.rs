//! Writes copies as ephemeral nodes, and takes over those whose holder has gone.
//!
//! A node belongs to one session, and expires long after its process dies. So each holder also has a
//! short session, with a node in `/weir/holders` named for its long one. A copy whose owner has no
//! such node is an orphan: that of a dead peer, or of this process before a restart or a lost
//! session. It is deleted and created in one transaction, so no consumer ever finds it missing.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::BuildHasher,
    sync::Mutex,
    time::Duration,
};

use foldhash::quality::FixedState;
use weir_manifest::Registry;
use weir_model::{Error, Result};
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error as Failure, Stat};

use super::{layout::Layout, session::Session};
use crate::{
    instance::Instance,
    marks,
    protocol::{self, Edit, Entry, Notice, Notices, Refusal, State, lock},
};

const HOLDERS: &str = "/weir/holders";
const PRESENCE_TIME: Duration = Duration::from_secs(6);
pub(super) const LASTING: CreateOptions<'static> =
    CreateMode::Persistent.with_acls(Acls::anyone_all());
const EPHEMERAL: CreateOptions<'static> = CreateMode::Ephemeral.with_acls(Acls::anyone_all());

pub(super) struct Holder {
    presence: Session,
    /// By directory, a digest of the holders, and those of the copies that were this session's among them.
    owned: Mutex<HashMap<String, (u64, HashSet<u64>)>>,
}

impl Holder {
    pub(super) async fn new(
        registry: &Registry,
        session: &Session,
        notices: Notices,
    ) -> Result<Self> {
        let connector = Client::connector().with_session_timeout(PRESENCE_TIME);
        let presence = Session::with(connector, registry, true, notices).await?;
        let path = format!("{HOLDERS}/{:x}", session.client.session_id().0);
        create(&presence, &path, &[], &EPHEMERAL).await?;
        Ok(Self { presence, owned: Mutex::default() })
    }

    pub(super) async fn write(
        &self,
        session: &Session,
        layout: &Layout,
        directory: &str,
        edit: &Edit,
    ) -> Result<Vec<(usize, Refusal)>> {
        let holders =
            BTreeSet::from_iter(self.presence.children(HOLDERS, || Notice::Stirred).await?);
        // A peer may have taken a node from this session, so any change among them voids what is known.
        let company = FixedState::default().hash_one(&holders);
        let owned = lock(&self.owned).remove(directory);
        let owned = owned.filter(|it| it.0 == company).unwrap_or_default().1;
        let folder = Folder { session, layout, directory, holders };
        let hold = async |(copy, state): &(Instance, State)| {
            let (name, data) = layout.print(copy).map_err(Error::fatal)?;
            let is_right = *state == State::Right;
            let is_owned = is_right && owned.contains(&copy.digest())
                || folder.hold(copy, &name, &data, is_right).await?;
            Ok((name, is_owned.then(|| copy.digest())))
        };
        let held = protocol::all(edit.copies.iter().map(hold).collect()).await?;
        let (names, owned): (HashSet<_>, Vec<_>) = held.into_iter().unzip();
        if !names.is_empty() {
            lock(&self.owned)
                .insert(directory.to_owned(), (company, owned.into_iter().flatten().collect()));
        }

        // A changed URL is a new node, and the old one goes only now that the new is there.
        let spots = HashSet::<_>::from_iter(
            edit.copies.iter().map(|it| it.0.spot()).chain(edit.removed.clone()),
        );
        let outdated = edit
            .found
            .iter()
            .filter(|it| !names.contains(&it.id) && spots.contains(&it.instance.spot()));
        protocol::all(outdated.map(|it| folder.delete(it)).collect()).await.map(|_| Vec::new())
    }
}

struct Folder<'a> {
    session: &'a Session,
    layout: &'a Layout,
    directory: &'a str,
    holders: BTreeSet<String>,
}

impl Folder<'_> {
    /// Returns whether the node is this session's, and not a live peer's. If it `is_right`, it has
    /// just been read with this data.
    async fn hold(&self, copy: &Instance, name: &str, data: &[u8], is_right: bool) -> Result<bool> {
        let (session, path) = (self.session, &format!("{}/{name}", self.directory));
        if !is_right && create(session, path, data, &EPHEMERAL).await? {
            return Ok(true);
        }
        let Some(stat) = self.stat_of(copy, name).await? else {
            return create(session, path, data, &EPHEMERAL).await;
        };
        let is_own = stat.ephemeral_owner == session.client.session_id().0;
        let is_orphan = !is_own && !self.holders.contains(&format!("{:x}", stat.ephemeral_owner));
        if !is_orphan && (is_right || data.is_empty()) {
            return Ok(is_own);
        }
        let mut swap = session.client.new_multi_writer();
        let added = swap
            .add_delete(path, Some(stat.version))
            .and_then(|()| swap.add_create(path, data, &EPHEMERAL));
        added.map_err(|error| session.failure(path, &error))?;
        let swapped =
            session.call(path, async { swap.commit().await.map_err(Failure::from) }).await?;
        swapped.map(|_| true).map_err(|error| session.failure(path, &error))
    }

    async fn delete(&self, Entry { instance, id, .. }: &Entry) -> Result<()> {
        let Some(stat) = self.stat_of(instance, id).await? else { return Ok(()) };
        let path = format!("{}/{id}", self.directory);
        self.session
            .call(&path, self.session.client.delete(&path, Some(stat.version)))
            .await
            .map(drop)
    }

    /// `None` unless the node is still this pipeline's. An application's own has the same name as a copy's.
    async fn stat_of(&self, copy: &Instance, name: &str) -> Result<Option<Stat>> {
        let found = self.session.data(&format!("{}/{name}", self.directory), None).await?;
        let is_own = |data: &[u8]| {
            self.layout
                .parse(name.to_owned(), data)
                .is_ok_and(|it| marks::are_of_one_pipeline(copy, &it.instance))
        };
        Ok(found.filter(|(data, _)| is_own(data)).map(|(_, stat)| stat))
    }
}

/// With its parents. Returns false if it is there already.
pub(super) async fn create(
    session: &Session,
    path: &str,
    data: &[u8],
    options: &CreateOptions<'_>,
) -> Result<bool> {
    let mut created = session.call(path, session.client.create(path, data, options)).await?;
    if let (Err(Failure::NoNode), Some((parent, _))) = (&created, path.rsplit_once('/')) {
        _ = session.call(path, session.client.mkdir(parent, &LASTING)).await?;
        created = session.call(path, session.client.create(path, data, options)).await?;
    }
    match created {
        Ok(_) => Ok(true),
        Err(Failure::NodeExists) => Ok(false),
        Err(error) => Err(session.failure(path, &error)),
    }
}

//! Follows a registry: reads each folder again as it is said to have changed, and all of them
//! every so often, in case a notice was lost.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until},
};
use tracing::warn;
use weir_census::{Census, Observable, Observer, Sighting};
use weir_manifest::{RegistrySourcePlan, Services};
use weir_model::{Error, Result, Schema, Source};

use crate::{
    dubbo::{self, Library},
    instance::{self, Instance, Service, Spot},
    marks,
    protocol::{self, AT_ONCE, Connection, Entry, Listing, Notice, Notices, Role, lock},
};

/// After a notice that anything may have changed, the least time between two readings of all.
const PACE_PER_FOLDER: Duration = Duration::from_millis(1);

pub fn source(plan: RegistrySourcePlan) -> Arc<dyn Source> {
    Arc::new(Census::new(Subject { plan, memory: Arc::default() }))
}

struct Subject {
    plan: RegistrySourcePlan,
    memory: Arc<Mutex<Memory>>,
}

/// What outlasts a connection.
#[derive(Default)]
struct Memory {
    /// Those that have had instances when last read, which a new connection's list may yet miss.
    folders: BTreeSet<Service>,
    /// By folder, the sorted digests of their spots, as of when health was last told.
    healthy: HashMap<Service, Vec<u64>>,
    /// Those that have been logged, and still hold.
    faults: HashMap<Service, Vec<String>>,
}

#[async_trait]
impl Observable for Subject {
    fn tables(&self) -> Vec<Arc<Schema>> {
        vec![instance::schema(&self.plan.registry.kind.to_string())]
    }

    fn if_empty(&self) -> Option<Error> {
        let warning =
            Error::invalid(format!("{} has no instance for this source", self.plan.registry));
        Some(warning.help("unless none has registered yet, check `services`, any `namespace`, `group` or `groups`, and the user's rights"))
    }

    async fn observe(&self) -> Result<(Vec<Sighting>, Box<dyn Observer>)> {
        let ((sender, notices), now) = (Notices::new(), Instant::now());
        let known =
            lock(&self.memory).folders.iter().map(|folder| (folder.clone(), false)).collect();
        let mut follower = Follower {
            connection: protocol::of(&self.plan.registry)
                .connect(Role::Watcher, sender.clone())
                .await?,
            plan: self.plan.clone(),
            memory: self.memory.clone(),
            notices,
            _sender: sender,
            known,
            urgent: BTreeSet::new(),
            routine: BTreeMap::new(),
            library: Library::default(),
            last_round: now,
            next_round: now,
            needs_list: false,
        };
        let mut sightings = Vec::new();
        follower.begin_round().await?;
        while follower.has_work() {
            sightings.extend(follower.read().await?);
        }
        Ok((sightings, Box::new(follower)))
    }
}

struct Follower {
    connection: Arc<dyn Connection>,
    plan: RegistrySourcePlan,
    memory: Arc<Mutex<Memory>>,
    notices: UnboundedReceiver<Notice>,
    _sender: Notices,
    /// Each folder that is followed, and whether the last list had it.
    known: BTreeMap<Service, bool>,
    urgent: BTreeSet<Service>,
    routine: BTreeMap<Service, Option<Listing>>,
    library: Library,
    last_round: Instant,
    next_round: Instant,
    needs_list: bool,
}

#[async_trait]
impl Observer for Follower {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        loop {
            while let Ok(notice) = self.notices.try_recv() {
                self.hear(notice)?;
            }
            if self.routine.is_empty() && self.next_round <= Instant::now() {
                self.begin_round().await?;
            } else if std::mem::take(&mut self.needs_list) {
                self.list().await?;
            }
            if self.has_work() {
                return self.read().await;
            }
            tokio::select! {
                Some(notice) = self.notices.recv() => self.hear(notice)?,
                () = sleep_until(self.next_round) => {}
            }
        }
    }
}

impl Follower {
    fn hear(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Changed(folder) if self.known.contains_key(&folder) => {
                _ = self.urgent.insert(folder)
            }
            Notice::Changed(_) => {}
            Notice::Listed => self.needs_list = true,
            Notice::Stirred => {
                let soonest = self.last_round + PACE_PER_FOLDER * self.known.len() as u32;
                self.next_round = self.next_round.min(soonest);
            }
            Notice::Lost(error) => return Err(error),
        }
        Ok(())
    }

    fn has_work(&self) -> bool {
        !self.urgent.is_empty() || !self.routine.is_empty()
    }

    async fn begin_round(&mut self) -> Result<()> {
        self.last_round = Instant::now();
        self.next_round = self.last_round + self.plan.registry.every;
        self.library.doubt();
        self.list().await?;
        for folder in self.known.keys().filter(|it| !self.urgent.contains(it)) {
            self.routine.entry(folder.clone()).or_default();
        }
        Ok(())
    }

    /// A list may miss a folder, so one that is missing is only dropped once it has been read as empty.
    async fn list(&mut self) -> Result<()> {
        let folders = self.connection.folders().await?;
        self.known.values_mut().for_each(|is_listed| *is_listed = false);
        for (folder, listing) in folders {
            if let Some(is_listed) = self.known.get_mut(&folder) {
                *is_listed = true;
            } else if reaches(&self.plan.services, &folder.name) {
                self.known.insert(folder.clone(), true);
                self.urgent.extend(listing.is_none().then(|| folder.clone()));
            } else {
                continue;
            }
            self.routine.extend(listing.map(|listing| (folder, Some(listing))));
        }
        Ok(())
    }

    /// A few folders, so that a change never waits long behind a round.
    async fn read(&mut self) -> Result<Vec<Sighting>> {
        let mut folders = Vec::from_iter(
            std::iter::from_fn(|| self.urgent.pop_first()).take(4 * AT_ONCE).map(|it| (it, None)),
        );
        if folders.is_empty() {
            folders.extend(std::iter::from_fn(|| self.routine.pop_first()).take(AT_ONCE));
        }
        let reads = folders
            .into_iter()
            .map(|(folder, listing)| protocol::read(&*self.connection, folder, listing));
        let mut found = Vec::new();
        for (folder, listing) in protocol::all(reads.collect()).await? {
            if listing.entries.is_empty() && self.known.get(&folder) == Some(&false) {
                self.known.remove(&folder);
                self.routine.remove(&folder);
                self.connection.forget(&folder).await;
            }
            let instances = self.instances(&folder, listing);
            self.library.expect(&instances);
            found.push((folder, instances));
        }
        let mut sightings = Vec::new();
        for (folder, mut instances) in found {
            if let Some(documents) = self.connection.documents() {
                self.library.annex(documents, &mut instances).await?;
            }
            let part = format!("{}@@{}", folder.group, folder.name);
            let rows = instances.iter().map(Instance::row).collect();
            sightings.push(Sighting { table: 0, part, rows });
        }
        Ok(sightings)
    }

    fn instances(&self, folder: &Service, listing: Listing) -> Vec<Instance> {
        let Listing { mut entries, mut faults, hides_health } = listing;
        let mut memory = lock(&self.memory);
        entries.retain(|it| selects(&self.plan.services, &it.instance.service.name));
        if entries.is_empty() {
            memory.folders.remove(folder);
        } else if !memory.folders.contains(folder) {
            memory.folders.insert(folder.clone());
        }
        if hides_health {
            faults.push("it is at its protection threshold, and this user cannot read its true health; until that passes, only instances that were last seen healthy count as such".to_owned());
            let known = memory.healthy.get(folder);
            for Entry { instance, .. } in &mut entries {
                instance.healthy =
                    known.is_some_and(|it| it.binary_search(&instance.spot().digest()).is_ok());
            }
        } else {
            let healthy = entries.iter().filter(|it| it.instance.healthy);
            let mut healthy = Vec::from_iter(healthy.map(|it| it.instance.spot().digest()));
            healthy.sort_unstable();
            keep(&mut memory.healthy, folder, healthy);
        }
        let logged = memory.faults.get(folder);
        for fault in faults.iter().filter(|fault| logged.is_none_or(|it| !it.contains(fault))) {
            warn!("in {folder} of {}: {fault}", self.plan.registry);
        }
        keep(&mut memory.faults, folder, faults);
        one_for_each_spot(entries)
    }
}

fn keep<T>(all: &mut HashMap<Service, Vec<T>>, folder: &Service, items: Vec<T>) {
    if items.is_empty() {
        all.remove(folder)
    } else {
        all.insert(folder.clone(), items)
    };
}

/// A native instance counts before a copy, a copy before a copy's copy, and then the newest.
fn one_for_each_spot(mut entries: Vec<Entry>) -> Vec<Instance> {
    entries.sort_by_cached_key(|Entry { instance, id, time }| {
        let distance = marks::is_copy(instance, id).then(|| marks::hops(instance).wrapping_sub(1));
        (std::cmp::Reverse(distance), instance.healthy, *time, instance.digest())
    });
    let instances = entries.into_iter().map(|it| marks::take_off(it.instance, &it.id));
    BTreeMap::<Spot, _>::from_iter(instances.map(|it| (it.spot(), it))).into_values().collect()
}

/// A glob may also name a provider's interface.
pub(crate) fn selects(services: &Services, name: &str) -> bool {
    services.contains(name) || dubbo::interface(name).is_some_and(|it| services.contains(&it))
}

/// Whether a folder may hold a service that is selected.
pub(crate) fn reaches(services: &Services, folder: &str) -> bool {
    selects(services, folder) || dubbo::is_prefix(folder) && services.reaches(folder)
}

/// The group and the name of each service that a registry lists.
pub async fn services(registry: &weir_manifest::Registry) -> Result<Vec<(String, String)>> {
    let connection = protocol::of(registry).connect(Role::Visitor, Notices::new().0).await?;
    let folders = connection.folders().await?.into_iter();
    Ok(folders.map(|(it, _)| (it.group, it.name)).collect())
}

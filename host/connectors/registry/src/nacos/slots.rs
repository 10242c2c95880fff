//! A connection has one slot in each service. A batch replaces all that is in it, and a
//! deregistration empties it, whichever instance it names.

use std::{collections::HashMap, hash::BuildHasher, sync::Mutex};

use foldhash::quality::FixedState;
use serde_json::{Value as Json, json};
use weir_model::{ErrorKind, Result};

use super::{host, link::Link};
use crate::{
    instance::{Instance, Metadata, Service},
    protocol::{Edit, Refusal, State, lock},
};

/// The digest of what each holds. `None` after a write that may or may not have arrived.
#[derive(Default)]
pub(super) struct Slots(Mutex<HashMap<Service, Option<u64>>>);

impl Slots {
    pub(super) fn has(&self, folder: &Service) -> bool {
        lock(&self.0).contains_key(folder)
    }

    /// A batch that is refused changes nothing, so halves of what is new are tried on top of the
    /// rest, until the instances at fault are found. Those stay as they were.
    pub(super) async fn write(
        &self,
        link: &Link,
        folder: &Service,
        edit: &Edit,
    ) -> Result<Vec<(usize, Refusal)>> {
        let found = HashMap::<_, _>::from_iter(
            edit.found.iter().map(|it| (it.instance.spot(), &it.instance)),
        );
        let (mut accepted, mut new) = (Vec::new(), Vec::new());
        for (nth, (copy, state)) in edit.copies.iter().enumerate() {
            // An edit in the console overlays what is registered, and no registration undoes it.
            let is_old = matches!(state, State::Right | State::Altered);
            accepted.push(if is_old { Some(copy) } else { found.get(&copy.spot()).copied() });
            new.extend((!is_old).then_some(nth));
        }
        let mut suspects = Vec::from_iter((!new.is_empty()).then_some(&new[..]));
        let mut refused = Vec::new();
        while let Some(suspect) = suspects.pop() {
            let mut tried = accepted.clone();
            suspect.iter().for_each(|&nth| tried[nth] = Some(&edit.copies[nth].0));
            match (
                self.fill(link, folder, &Vec::from_iter(tried.iter().flatten().copied())).await,
                suspect,
            ) {
                (Ok(()), _) => accepted = tried,
                (Err(error), _) if error.kind != ErrorKind::Rejected => return Err(error),
                (Err(error), &[nth]) => {
                    refused.push((nth, explain(&error.message, &edit.copies[nth].0)))
                }
                (Err(_), _) => suspects.extend(<[_; 2]>::from(suspect.split_at(suspect.len() / 2))),
            }
        }
        let accepted = Vec::from_iter(accepted.into_iter().flatten());
        let held = lock(&self.0).get(folder).copied();
        if held != (!accepted.is_empty()).then(|| Some(digest(&accepted))) {
            self.fill(link, folder, &accepted).await?;
        }
        Ok(refused)
    }

    async fn fill(&self, link: &Link, folder: &Service, instances: &[&Instance]) -> Result<()> {
        let before = lock(&self.0).insert(folder.clone(), None);
        let filled = match instances {
            [] => {
                deregister(
                    link,
                    &Instance::new(folder.clone(), "0.0.0.0".into(), 1, Metadata::new()),
                )
                .await
            }
            _ => register(link, folder, instances).await,
        };
        let after = match &filled {
            Ok(()) => (!instances.is_empty()).then(|| Some(digest(instances))),
            Err(error) if error.kind == ErrorKind::Rejected => before,
            Err(_) => Some(None),
        };
        match after {
            Some(digest) => lock(&self.0).insert(folder.clone(), digest),
            None => lock(&self.0).remove(folder),
        };
        filled
    }
}

pub(super) async fn register(link: &Link, folder: &Service, instances: &[&Instance]) -> Result<()> {
    let mut hosts = Json::from_iter(instances.iter().copied().map(host::encode));
    if link.is_rnacos {
        super::rnacos::nudge_weights(&mut hosts);
    }
    let fields = json!({ "type": "batchRegisterInstance", "instances": hosts });
    link.naming("BatchInstanceRequest", folder, fields).await.map(drop)
}

pub(super) async fn deregister(link: &Link, instance: &Instance) -> Result<()> {
    let fields = json!({ "type": "deregisterInstance", "instance": host::encode(instance) });
    link.naming("InstanceRequest", &instance.service, fields).await.map(drop)
}

/// The same in any order.
fn digest(instances: &[&Instance]) -> u64 {
    let mut digests = Vec::from_iter(instances.iter().map(|it| it.digest()));
    digests.sort_unstable();
    FixedState::default().hash_one(digests)
}

fn explain(answer: &str, Instance { metadata, .. }: &Instance) -> Refusal {
    if !answer.to_lowercase().contains("metadata") {
        return answer.to_owned();
    }
    let size: usize =
        metadata.iter().flat_map(<[_; 2]>::from).map(|it| it.encode_utf16().count()).sum();
    format!(
        "{answer}; its metadata has {size} characters with the markers, so raise the server's `nacos.naming.service.metadata.length`"
    )
}

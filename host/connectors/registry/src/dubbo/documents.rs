//! What a consumer needs to find and call an application: which interfaces are the application's,
//! and, if it does not describe itself, the description that it has stored.
//!
//! A row carries both in its metadata, as its *annex*, and a loader files them where Dubbo looks.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use tracing::warn;
use weir_model::{Error, ErrorKind, Result};

use crate::instance::{Instance, Metadata};

/// The groups of documents, as Nacos names them.
pub(crate) const MAPPING: &str = "mapping";
pub(crate) const RULES: &str = "dubbo";
const REVISION: &str = "dubbo.metadata.revision";
const STORAGE: &str = "dubbo.metadata.storage-type";
const INTERFACES: &str = "weir.interfaces";
const DESCRIPTION: &str = "weir.description";
const SWAPS: usize = 10;

pub(crate) struct Document {
    pub text: String,
    /// Changes whenever the text does.
    pub version: String,
}

/// A description's group is its revision, and its name the application's.
#[async_trait]
pub(crate) trait Documents: Send + Sync {
    /// Of [`MAPPING`] or [`RULES`]. Each name, with its text.
    async fn list(&self, group: &str) -> Result<Vec<(String, String)>>;

    async fn get(&self, group: &str, name: &str) -> Result<Option<Document>>;

    /// Does nothing, and returns false, unless the document is still `old`.
    async fn swap(
        &self,
        group: &str,
        name: &str,
        old: Option<&Document>,
        text: &str,
    ) -> Result<bool>;
}

/// A source's documents, as far as its instances have called for them.
#[derive(Default)]
pub(crate) struct Library {
    /// By application. `None` until they are needed again.
    interfaces: Option<BTreeMap<String, BTreeSet<String>>>,
    /// By application, and revision.
    descriptions: BTreeMap<String, BTreeMap<String, Option<String>>>,
    has_been_denied: bool,
}

impl Library {
    pub(crate) fn doubt(&mut self) {
        self.interfaces = None;
    }

    /// Gives the instances of one folder their annexes.
    pub(crate) async fn annex(
        &mut self,
        documents: &dyn Documents,
        instances: &mut [Instance],
    ) -> Result<()> {
        let Some(application) = instances.first().map(|it| it.service.name.clone()) else {
            return Ok(());
        };
        let mut known = self.descriptions.remove(&application).unwrap_or_default();
        let mut kept = BTreeMap::new();
        for Instance { metadata, .. } in instances {
            let Some(revision) = metadata.get(REVISION).cloned() else { continue };
            if !kept.contains_key(&revision) {
                let description = match known.remove(&revision).flatten() {
                    None if metadata.get(STORAGE).is_some_and(|it| it == "remote") => {
                        documents.get(&revision, &application).await?.map(|it| it.text)
                    }
                    description => description,
                };
                kept.insert(revision.clone(), description);
            }
            metadata.extend(kept[&revision].clone().map(|it| (DESCRIPTION.to_owned(), it)));
            if let Some(interfaces) = self.interfaces(documents).await?.get(&application) {
                let interfaces = Vec::from_iter(interfaces.iter().map(String::as_str));
                metadata.insert(INTERFACES.to_owned(), interfaces.join(","));
            }
        }
        self.descriptions.extend((!kept.is_empty()).then_some((application, kept)));
        Ok(())
    }

    /// Comes before [`Self::annex`], as a new revision may have new interfaces.
    pub(crate) fn expect(&mut self, instances: &[Instance]) {
        for Instance { service, metadata, .. } in instances {
            let Some(revision) = metadata.get(REVISION) else { continue };
            let known = self.descriptions.entry(service.name.clone()).or_default();
            if !known.contains_key(revision) {
                known.insert(revision.clone(), None);
                self.interfaces = None;
            }
        }
    }

    async fn interfaces(
        &mut self,
        documents: &dyn Documents,
    ) -> Result<&BTreeMap<String, BTreeSet<String>>> {
        if self.interfaces.is_none() {
            let mut all = BTreeMap::<_, BTreeSet<_>>::new();
            let mappings = match documents.list(MAPPING).await {
                // Their instances, and all other services, are of use without them.
                Err(error) if error.kind == ErrorKind::Misconfigured => {
                    if !std::mem::replace(&mut self.has_been_denied, true) {
                        warn!("Dubbo's applications are copied without their mappings, as {error}");
                    }
                    Vec::new()
                }
                mappings => mappings?,
            };
            for (interface, applications) in mappings {
                for application in names(&applications) {
                    all.entry(application.to_owned()).or_default().insert(interface.clone());
                }
            }
            self.interfaces = Some(all);
        }
        Ok(self.interfaces.get_or_insert_default())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Annex {
    interfaces: String,
    /// With its revision.
    description: Option<(String, String)>,
}

impl Annex {
    pub(crate) fn take(metadata: &mut Metadata) -> Option<Self> {
        let interfaces = metadata.remove(INTERFACES).unwrap_or_default();
        let description = metadata.remove(DESCRIPTION);
        let description = metadata.get(REVISION).cloned().zip(description);
        Some(Self { interfaces, description }).filter(|it| *it != Self::default())
    }

    /// Other applications share a mapping, so this one is only added to it. As with Dubbo's own, nothing is ever removed.
    pub(crate) async fn file(&self, application: &str, documents: &dyn Documents) -> Result<()> {
        if let Some((revision, text)) = &self.description
            && documents.get(revision, application).await?.is_none()
        {
            documents.swap(revision, application, None, text).await?;
        }
        'interfaces: for interface in names(&self.interfaces) {
            for _ in 0..SWAPS {
                let old = documents.get(MAPPING, interface).await?;
                let mapped = Vec::from_iter(old.iter().flat_map(|it| names(&it.text)));
                let text = [&mapped[..], &[application]].concat().join(",");
                if mapped.contains(&application)
                    || documents.swap(MAPPING, interface, old.as_ref(), &text).await?
                {
                    continue 'interfaces;
                }
            }
            return Err(Error::transient(format!(
                "cannot add {application} to the mapping of {interface}"
            )));
        }
        Ok(())
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

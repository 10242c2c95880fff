//! What tells a copy from a native instance, and keeps it from going round.
//!
//! A copy has NacosSync's markers, which name its origin, and two of weir's: whose it is, and the
//! registries that it has passed. It is never written to one of those, so it cannot return to its
//! origin, nor circle between two others once its original has gone. If two pipelines know one
//! registry by different names, it may return once. The pipeline that first copied it then finds
//! its own source among those passed, and copies it no further.

use std::collections::BTreeSet;

use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use weir_manifest::{Registry, RegistryKind};

use crate::instance::{Instance, Metadata};

const ORIGIN: &str = "sourceClusterId";
const DESTINATION: &str = "destClusterId";
const SOURCE_TYPE: &str = "syncSource";
const TAG: &str = "sync.instance.tag";
const PIPELINE: &str = "weirPipeline";
/// The short ids of the registries passed, with `-` between them. It stays in a row's metadata.
const VIA: &str = "weirVia";
/// Starts a copy's id, in the registries that have ids.
const ID_PREFIX: &str = "weir-";
const SHORT: usize = 8;
const PLAIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Whatever a pipeline reads or writes, as markers know it.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// As NacosSync makes it of a cluster's name.
    id: String,
    kind: &'static str,
}

impl Identity {
    pub(crate) fn of(registry: &Registry) -> Self {
        Self::new(
            &registry.name,
            match registry.kind {
                RegistryKind::Nacos => "NACOS",
                RegistryKind::ZooKeeper => "ZK",
                RegistryKind::Eureka => "EUREKA",
                RegistryKind::Consul => "CONSUL",
            },
        )
    }

    pub(crate) fn new(name: &str, kind: &'static str) -> Self {
        Self { id: hex::encode(Md5::digest(format!("{name}_{kind}"))), kind }
    }

    pub(crate) fn short(&self) -> &str {
        &self.id[..SHORT]
    }

    /// Whether a row has been here already.
    fn has_had(&self, row: &Instance) -> bool {
        row.origin.as_ref() == Some(&self.id) || via(&row.metadata).any(|it| it == self.short())
    }
}

/// One pipeline's markers.
pub(crate) struct Marks {
    pipeline: String,
    source: Identity,
    target: Identity,
    /// The short ids of the sources that the pipeline has had.
    sources: BTreeSet<String>,
}

impl Marks {
    pub(crate) fn new(
        name: &str,
        source: Identity,
        target: Identity,
        mut sources: BTreeSet<String>,
    ) -> Self {
        sources.insert(source.short().to_owned());
        Self { pipeline: utf8_percent_encode(name, PLAIN).to_string(), source, target, sources }
    }

    /// Whether a row may be copied.
    pub(crate) fn admit(&self, row: &Instance) -> bool {
        // Nothing says where another tool's copy has been.
        let is_untraced = row.origin.is_some() && !row.metadata.contains_key(VIA);
        !(is_untraced || self.source.has_had(row) || self.target.has_had(row))
    }

    /// `None` if the row is not admitted.
    pub(crate) fn put_on(&self, mut row: Instance) -> Option<Instance> {
        if !self.admit(&row) {
            return None;
        }
        let origin = row.origin.take().unwrap_or_else(|| self.source.id.clone());
        let via = Vec::from_iter(via(&row.metadata).chain([self.source.short()])).join("-");
        let tag = (self.source.kind == "NACOS" && self.target.kind == "NACOS")
            .then(|| (TAG, format!("{origin}@@null")));
        let marks = [
            (ORIGIN, origin),
            (DESTINATION, self.target.id.clone()),
            (SOURCE_TYPE, self.source.kind.to_owned()),
            (PIPELINE, self.pipeline.clone()),
            (VIA, via),
        ];
        row.metadata.extend(marks.into_iter().chain(tag).map(|(key, it)| (key.to_owned(), it)));
        Some(row)
    }

    /// Another pipeline may have the same name, but not the same source as well.
    pub(crate) fn owns(&self, Instance { metadata, .. }: &Instance) -> bool {
        metadata.get(PIPELINE) == Some(&self.pipeline)
            && via(metadata).last().is_some_and(|source| self.sources.contains(source))
    }
}

/// Leaves a copy with its `origin`. One that has lost its markers may still be known by its id.
pub(crate) fn take_off(mut instance: Instance, id: &str) -> Instance {
    let mut take = |key| instance.metadata.remove(key).filter(|it| !it.trim().is_empty());
    let [origin, tag, ..] = [ORIGIN, TAG, DESTINATION, SOURCE_TYPE, PIPELINE].map(&mut take);
    let tagged = tag.and_then(|tag| tag.split("@@").next().map(str::to_owned));
    let origin = origin.or(tagged).or_else(|| has_own_form(id).then(|| "unknown".to_owned()));
    Instance { origin, ..instance }
}

pub(crate) fn is_copy(Instance { metadata, .. }: &Instance, id: &str) -> bool {
    let has = |key| metadata.get(key).is_some_and(|it| !it.trim().is_empty());
    has(ORIGIN) || has(TAG) || has_own_form(id)
}

pub(crate) fn are_of_one_pipeline(copy: &Instance, other: &Instance) -> bool {
    copy.metadata.get(PIPELINE) == other.metadata.get(PIPELINE)
}

/// How many registries it has passed.
pub(crate) fn hops(instance: &Instance) -> usize {
    via(&instance.metadata).count()
}

/// What the ids of one pipeline's copies start with.
pub(crate) fn id_prefix(pipeline: &str) -> String {
    format!("{ID_PREFIX}{}", Identity::new(pipeline, "").short())
}

fn has_own_form(id: &str) -> bool {
    let hash = id.strip_prefix(ID_PREFIX).and_then(|rest| rest.split_once(':'));
    hash.is_some_and(|(hash, _)| hash.len() == SHORT && hex::decode(hash).is_ok())
}

fn via(metadata: &Metadata) -> impl Iterator<Item = &str> {
    metadata.get(VIA).into_iter().flat_map(|ids| ids.split('-'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instance::Service;

    #[test]
    fn an_id_is_the_md5_that_nacos_sync_makes() {
        assert_eq!(Identity::new("old", "ZK").id, "eff21c1cf73279b0efd30bd6a1b6e246");
    }

    /// Each pipeline, in any order, copies what it finds. The original has gone.
    #[test]
    fn copies_die_out_in_any_mesh() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let place = |nth: usize| Identity::new(&nth.to_string(), "ZK");
            let links = (0..16).map(|it| (it / 4, it % 4)).filter(|(a, b)| a != b && rng.bool());
            let links = Vec::from_iter(links);
            let mut copies = vec![None::<Instance>; links.len()];
            let native = Instance::new(Service::named("s"), "h".into(), 1, Metadata::new());
            for round in 0..10 {
                let mut order = Vec::from_iter(0..links.len());
                rng.shuffle(&mut order);
                for link in order {
                    let (from, to) = links[link];
                    let there = copies.iter().zip(&links).filter(|(_, link)| link.1 == from);
                    let found = there
                        .flat_map(|it| it.0)
                        .chain((from == 0 && round < 5).then_some(&native));
                    let row = found.min_by_key(|it| hops(it)).map(|it| take_off(it.clone(), ""));
                    let marks = Marks::new("p", place(from), place(to), BTreeSet::new());
                    copies[link] = row.and_then(|row| marks.put_on(row));
                    assert!(to != 0 || copies[link].is_none(), "seed {seed}");
                    assert!(
                        from != 0 || round >= 5 || copies[link].iter().any(|it| marks.owns(it))
                    );
                }
            }
            assert!(copies.iter().all(Option::is_none), "seed {seed}");
        }
    }
}

//! Which node runs what.
//!
//! There is no master. Every node works out the same answer from the same view, and does its own
//! part. Two whose views differ for a moment may both try for a lease, which only one can create.

use std::collections::BTreeMap;

use weir_model::Error;

use crate::{Lease, PipelineRecord, Presence, View, replica_name};

/// How many pipelines each node that is up has.
type Loads<'a> = BTreeMap<&'a str, usize>;

impl View {
    /// Whether its node should go on holding it.
    pub fn upholds(&self, lease: &Lease) -> bool {
        self.pipelines.get(&lease.pipeline).is_some_and(|pipeline| {
            !pipeline.paused
                && lease.replica < pipeline.spread.replicas
                && self.suits(&lease.node, pipeline)
        })
    }

    /// The leases that nobody holds, each with the node that is to take it.
    pub fn vacancies(&self) -> Vec<Lease> {
        let (mut loads, mut vacancies) = (self.loads(), Vec::new());
        // Those that few nodes can run go first, while those nodes have room.
        let mut pipelines = Vec::from_iter(self.pipelines.iter().filter(|(_, it)| !it.paused));
        pipelines.sort_by_key(|(_, it)| it.spread.node_labels.is_empty());
        for (name, pipeline) in pipelines {
            let mut holders = Vec::from_iter(self.leases_of(name).map(|it| &*it.node));
            if holders.len() >= pipeline.spread.replicas {
                continue;
            }
            let is_vacant =
                |replica: &usize| !self.leases.contains_key(&replica_name(name, *replica));
            for replica in (0..pipeline.spread.replicas).filter(is_vacant) {
                let Some((node, _)) = self.least_loaded(pipeline, &holders, &loads) else { break };
                holders.push(node);
                *loads.entry(node).or_default() += 1;
                let process = self.nodes[node].process.clone();
                vacancies.push(Lease {
                    pipeline: name.clone(),
                    replica,
                    node: node.to_owned(),
                    process,
                });
            }
        }
        vacancies
    }

    /// Whether a node is about to take one of its replicas.
    pub fn is_placing(&self, pipeline: &str) -> bool {
        self.vacancies().iter().any(|it| it.pipeline == pipeline)
    }

    /// The one lease to give up next, for a node with at least two fewer pipelines to take.
    pub fn surplus(&self) -> Option<&Lease> {
        let loads = self.loads();
        let gain = |lease: &Lease| {
            let pipeline =
                self.pipelines.get(&lease.pipeline).filter(|it| !it.spread.is_settled)?;
            let holders = Vec::from_iter(self.leases_of(&lease.pipeline).map(|it| &*it.node));
            let (_, least) = self.least_loaded(pipeline, &holders, &loads)?;
            loads.get(&*lease.node)?.checked_sub(least + 2)
        };
        let gains = self.leases.values().filter_map(|lease| Some((gain(lease)?, lease)));
        let (_, lease) = gains.max_by_key(|(gain, _)| *gain)?;
        self.vacancies().is_empty().then_some(lease)
    }

    /// Why no node can take a pipeline that none runs, unless one is about to.
    pub fn hindrance(&self, pipeline: &PipelineRecord) -> Option<Error> {
        if self.least_loaded(pipeline, &[], &self.loads()).is_some() {
            return None;
        }
        Some(if !self.nodes.values().any(|it| has_labels(it, pipeline)) {
            let labels = pipeline.spread.node_labels.iter();
            let labels = Vec::from_iter(labels.map(|(key, it)| format!("{key}={it}")));
            Error::transient(format!("no node that is up has {}", labels.join(" and ")))
                .help("start one with those `labels`, or change `node_labels`")
        } else if self.nodes.keys().any(|it| self.suits(it, pipeline)) {
            Error::transient("every node that could run it is at its `limits.pipelines`")
                .help("add a node, or raise that limit")
        } else {
            Error::transient("every node that could run it is drained or stopping")
                .help("resume one, or add a node")
        })
    }

    fn suits(&self, node: &str, pipeline: &PipelineRecord) -> bool {
        let is_drained = self.members.get(node).is_some_and(|it| it.drained);
        !is_drained
            && self.nodes.get(node).is_some_and(|it| !it.leaving && has_labels(it, pipeline))
    }

    fn loads(&self) -> Loads<'_> {
        let mut loads = Loads::from_iter(self.nodes.keys().map(|it| (&**it, 0)));
        for lease in self.leases.values() {
            loads.entry(&lease.node).and_modify(|it| *it += 1);
        }
        loads
    }

    fn least_loaded<'a>(
        &self,
        pipeline: &PipelineRecord,
        holders: &[&str],
        loads: &Loads<'a>,
    ) -> Option<(&'a str, usize)> {
        let can_take = |&(node, load): &(&str, usize)| {
            let has_room = self.nodes[node].max_pipelines.is_none_or(|most| load < most);
            has_room && !holders.contains(&node) && self.suits(node, pipeline)
        };
        loads.iter().map(|(node, load)| (*node, *load)).filter(can_take).min_by_key(|it| it.1)
    }
}

fn has_labels(node: &Presence, pipeline: &PipelineRecord) -> bool {
    pipeline.spread.node_labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn zone(random: &mut Rng) -> BTreeMap<String, String> {
        Iterator::collect(
            (0..random.usize(..2)).map(|_| ("zone".into(), random.u8(..2).to_string())),
        )
    }

    fn stir(view: &mut View, random: &mut Rng) {
        let (node, pipeline) = (format!("n{}", random.u8(..5)), format!("p{}", random.u8(..20)));
        match random.u8(..8) {
            0..2 => {
                let max_pipelines = random.bool().then(|| random.usize(1..6));
                let labels = zone(random);
                view.nodes.entry(node).or_insert(Presence {
                    labels,
                    max_pipelines,
                    ..Presence::default()
                });
            }
            2 => {
                view.nodes.remove(&node);
                view.leases.retain(|_, it| it.node != node);
            }
            3 => view.members.entry(node).or_default().drained ^= true,
            _ => {
                let record = view.pipelines.entry(pipeline).or_default();
                (record.spread.replicas, record.spread.node_labels) =
                    (random.usize(1..4), zone(random));
                record.paused = random.u8(..6) == 0;
            }
        }
    }

    /// Does what the nodes would, and says whether there was anything to do.
    fn step(view: &mut View) -> bool {
        let unwanted = view.leases.values().find(|it| !view.upholds(it)).or(view.surplus());
        match (unwanted.map(Lease::name), view.vacancies().pop()) {
            (Some(name), _) => view.leases.remove(&name).is_some(),
            (None, Some(lease)) => view.leases.insert(lease.name(), lease).is_none(),
            (None, None) => false,
        }
    }

    #[test]
    fn nodes_come_to_rest_within_their_limits_with_all_placed_that_can_be() {
        for seed in 0..100 {
            let (mut view, mut random) = (View::default(), Rng::with_seed(seed));
            for _ in 0..60 {
                stir(&mut view, &mut random);
                assert!((0..500).any(|_| !step(&mut view)), "seed {seed} never rests");
                let loads = view.loads();
                let room = |node: &str| {
                    view.nodes[node].max_pipelines.unwrap_or(99) as isize - loads[node] as isize
                };
                assert!(loads.keys().all(|it| room(it) >= 0), "seed {seed}");
                for (name, pipeline) in view.pipelines.iter().filter(|(_, it)| !it.paused) {
                    let holders = Vec::from_iter(view.leases_of(name).map(|it| &*it.node));
                    assert!(
                        holders.iter().all(|it| holders
                            .iter()
                            .filter(|other| *other == it)
                            .count()
                            == 1)
                    );
                    let is_free = |it: &&&str| {
                        room(it) > 0 && view.suits(it, pipeline) && !holders.contains(it)
                    };
                    for free in loads.keys().filter(is_free) {
                        assert_eq!(holders.len(), pipeline.spread.replicas, "seed {seed}");
                        assert!(
                            holders.iter().all(|it| loads[it] <= loads[free] + 1),
                            "seed {seed}"
                        );
                    }
                }
            }
        }
    }
}

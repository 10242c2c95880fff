//! The last sighting of each part.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Row, Sighting};

#[derive(Default)]
pub(crate) struct View {
    /// By table and part. Each part's rows are sorted, so also by key.
    parts: BTreeMap<(usize, String), Vec<Row>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Difference {
    pub table: usize,
    pub old: Option<Row>,
    pub new: Option<Row>,
}

impl View {
    /// With nothing to compare them to. `keys` has the number of key columns in each table.
    pub(crate) fn new(keys: &[usize], sightings: Vec<Sighting>) -> Self {
        let part = |Sighting { table, part, rows }| ((table, part), sorted(rows, keys[table]));
        Self { parts: sightings.into_iter().filter(|it| !it.rows.is_empty()).map(part).collect() }
    }

    /// Deletes come last, so that a target never has fewer rows on the way than at either end.
    pub(crate) fn update(&mut self, keys: &[usize], sightings: Vec<Sighting>) -> Vec<Difference> {
        let mut differences = Vec::new();
        for Sighting { table, part, rows } in sightings {
            let (place, width) = ((table, part), keys[table]);
            let before = self.parts.remove(&place).unwrap_or_default();
            let after = sorted(rows, width);
            let mut left = BTreeMap::from_iter(before.iter().map(|row| (row.prefix(width), row)));
            for new in &after {
                let old = left.remove(new.prefix(width));
                if old != Some(new) {
                    differences.push(Difference {
                        table,
                        old: old.cloned(),
                        new: Some(new.clone()),
                    });
                }
            }
            let delete = |old: &Row| Difference { table, old: Some(old.clone()), new: None };
            differences.extend(left.into_values().map(delete));
            if !after.is_empty() {
                self.parts.insert(place, after);
            }
        }
        differences.sort_by_key(|it| it.new.is_none());
        differences
    }

    /// As [`Self::update`], where a part that has not been sighted is gone.
    pub(crate) fn replace(&mut self, keys: &[usize], mut all: Vec<Sighting>) -> Vec<Difference> {
        let seen = BTreeSet::from_iter(all.iter().map(|it| (it.table, it.part.clone())));
        let gone = self.parts.keys().filter(|place| !seen.contains(place)).cloned();
        all.extend(gone.map(|(table, part)| Sighting { table, part, rows: Vec::new() }));
        self.update(keys, all)
    }

    pub(crate) fn rows(&self, table: usize) -> impl Iterator<Item = &Row> {
        self.parts.iter().filter(move |(place, _)| place.0 == table).flat_map(|(_, rows)| rows)
    }
}

fn sorted(mut rows: Vec<Row>, width: usize) -> Vec<Row> {
    rows.sort_unstable();
    rows.dedup_by(|a, b| a.prefix(width) == b.prefix(width));
    rows.shrink_to_fit();
    rows
}

#[cfg(test)]
mod tests {
    use weir_model::Value;

    use super::*;

    #[test]
    fn differences_take_a_copy_of_the_view_along_with_it() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut view, mut copy) = (View::default(), BTreeSet::new());
            for _ in 0..10 {
                let parts = Vec::from_iter((0..3).filter(|_| rng.bool()));
                let sight = |part: i64| {
                    let count = rng.usize(..4);
                    let row = |_| Row::new([part, rng.i64(..4), rng.i64(..2)].map(Value::Int));
                    Sighting {
                        table: 0,
                        part: part.to_string(),
                        rows: (0..count).map(row).collect(),
                    }
                };
                let sightings = parts.into_iter().map(sight).collect();
                let apply = if rng.bool() { View::update } else { View::replace };
                for Difference { old, new, .. } in apply(&mut view, &[2], sightings) {
                    assert_ne!(old, new, "seed {seed}");
                    assert!(old.is_none_or(|old| copy.remove(&old)), "seed {seed}");
                    assert!(new.is_none_or(|new| copy.insert(new)), "seed {seed}");
                }
                assert!(view.rows(0).eq(&copy), "seed {seed}");
            }
        }
    }
}

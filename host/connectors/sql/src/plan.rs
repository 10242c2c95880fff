//! Turns a table's changes into a few steps with the same effect.
//!
//! **Folding** keeps only each key's last state: all deletes first, then the writes. Keys are
//! compared as bytes, while the target may hold `fig` and `FIG` to be one. That is safe, because
//! of keys that are equal in the source at most one is alive at the end, and the deletes of the
//! others come before its write. Folding is wrong where a state in between can be seen or can
//! clash: with a second unique key, a foreign key, a trigger, a column that weir does not
//! write, or a soft delete. There the changes stay **in order**, and only like neighbours share a
//! step. So they do where a partial image changes its key. Any other comes after the writes, unless
//! a whole one or a delete overtakes it.

use foldhash::{HashMap, HashMapExt, HashSet};
use weir_model::{Batch, Result, Value};

use crate::{Row, Table};

pub(crate) enum Step<'a> {
    Delete(Vec<Row<'a>>),
    /// No key comes twice. If `new`, none is expected to be in the target.
    Write {
        rows: Vec<Row<'a>>,
        new: bool,
    },
    /// Sets the columns that a partial image has, in the row with its key.
    Patch(Row<'a>),
    /// An update of the key, which the row's other columns and foreign keys follow.
    Move {
        old: Row<'a>,
        new: Row<'a>,
    },
}

/// The new rows, if every change is an insert and no key is NULL.
pub(crate) fn only_inserts<'a>(table: &Table, batches: &[&'a Batch]) -> Option<Vec<Row<'a>>> {
    let mut rows = Vec::new();
    for batch in batches {
        if table
            .schema
            .key
            .iter()
            .any(|&column| batch.rows.columns()[column].arrow().null_count() > 0)
        {
            return None;
        }
        for change in &batch.changes {
            rows.push(Row {
                rows: &batch.rows,
                index: change.new.filter(|_| change.old.is_none())?,
            });
        }
    }
    Some(rows)
}

pub(crate) fn plan<'a>(table: &Table, batches: &[&'a Batch]) -> Result<Vec<Step<'a>>> {
    let mut keys = Vec::new();
    let mut changes = Vec::with_capacity(batches.iter().map(|batch| batch.changes.len()).sum());
    for batch in batches {
        let mut image = |index| {
            let (row, start) = (Row { rows: &batch.rows, index }, keys.len());
            for &column in &table.schema.key {
                match row.get(column) {
                    Value::Null => return Err(table.reject(row, column, "a key cannot be NULL")),
                    value => value.write_identity(&mut keys),
                }
            }
            Ok((row, start..keys.len()))
        };
        for change in &batch.changes {
            changes.push([
                change.old.map(&mut image).transpose()?,
                change.new.map(&mut image).transpose()?,
            ]);
        }
    }
    let keyed = |(row, key): (Row<'a>, std::ops::Range<usize>)| Image { row, key: &keys[key] };
    let changes = changes.iter().map(|images| images.clone().map(|image| image.map(keyed)));
    let moves_partial = |[old, new]: Images<'_, '_>| {
        new.is_some_and(|new| !new.row.is_whole() && old.is_none_or(|old| old.key != new.key))
    };
    Ok(match table.foldable && !changes.clone().any(moves_partial) {
        true => fold(changes),
        false => in_order(changes),
    })
}

#[derive(Clone, Copy)]
struct Image<'a, 'k> {
    row: Row<'a>,
    /// Empty if the table has no key.
    key: &'k [u8],
}

/// The old image and the new.
type Images<'a, 'k> = [Option<Image<'a, 'k>>; 2];

fn fold<'a, 'k>(changes: impl ExactSizeIterator<Item = Images<'a, 'k>>) -> Vec<Step<'a>> {
    struct Last<'a> {
        row: Row<'a>,
        /// Of its change, among all.
        nth: usize,
        alive: bool,
        first_inserted: bool,
    }
    let mut places = HashMap::with_capacity(changes.len());
    let (mut lasts, mut patches) = (Vec::with_capacity(changes.len()), Vec::new());
    for (nth, [old, new]) in changes.enumerate() {
        if let Some(partial) = new.filter(|it| !it.row.is_whole()) {
            patches.push((nth, partial));
            continue;
        }
        for (image, alive) in [(old, false), (new, true)] {
            let Some(Image { row, key }) = image else { continue };
            let place = *places.entry(key).or_insert(lasts.len());
            match lasts.get_mut(place) {
                Some(last) => *last = Last { row, nth, alive, ..*last },
                None => lasts.push(Last { row, nth, alive, first_inserted: alive }),
            }
        }
    }
    patches.retain(|(nth, it)| places.get(it.key).is_none_or(|&place| lasts[place].nth < *nth));
    let rows =
        |wanted: fn(&&Last<'a>) -> bool| lasts.iter().filter(wanted).map(|last| last.row).collect();
    let steps = [
        // An inserted key is deleted too, since the insert may have replaced a row.
        Step::Delete(rows(|last| !last.alive)),
        Step::Write { rows: rows(|last| last.alive && !last.first_inserted), new: false },
        Step::Write { rows: rows(|last| last.alive && last.first_inserted), new: true },
    ];
    steps.into_iter().chain(patches.into_iter().map(|(_, it)| Step::Patch(it.row))).collect()
}

fn in_order<'a, 'k>(changes: impl Iterator<Item = Images<'a, 'k>>) -> Vec<Step<'a>> {
    let (mut steps, mut written) = (Vec::new(), HashSet::default());
    for [old, new] in changes {
        match (old, new) {
            (Some(old), Some(new)) if old.key != new.key => {
                steps.push(Step::Move { old: old.row, new: new.row });
            }
            (Some(old), _) if new.is_none() || old.key.is_empty() => match steps.last_mut() {
                Some(Step::Delete(rows)) => rows.push(old.row),
                _ => steps.push(Step::Delete(vec![old.row])),
            },
            _ => {}
        }
        let Some(Image { row, key }) = new else { continue };
        match steps.last_mut() {
            _ if !row.is_whole() => steps.push(Step::Patch(row)),
            Some(Step::Write { rows, new }) if key.is_empty() || written.insert(key) => {
                rows.push(row);
                *new &= old.is_none();
            }
            _ => {
                written = HashSet::from_iter([key]);
                steps.push(Step::Write { rows: vec![row], new: old.is_none() });
            }
        }
    }
    steps
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, sync::Arc};

    use weir_model::{Absence, BatchBuilder, Change, Column, Schema, Stamp, TableName, Type};

    use super::*;

    /// Keys are equal if they are equal modulo this, as under a collation.
    const CLASSES: i64 = 5;
    type Model = BTreeMap<i64, [i64; 3]>;

    /// An old image may have only its key, and a new one that keeps its key may lack its last value.
    fn random_changes(
        random: &mut fastrand::Rng,
        model: &mut Model,
        schema: &Arc<Schema>,
    ) -> Batch {
        let mut batch = BatchBuilder::new(schema.clone());
        for _ in 0..random.usize(..20) {
            let old = model.remove(&random.i64(0..CLASSES));
            let key =
                old.filter(|_| random.bool()).map_or(random.i64(0..2 * CLASSES), |old| old[0]);
            let kept = old.filter(|old| old[0] == key && random.bool()).map(|old| old[2]);
            let values = [key, random.i64(..), kept.unwrap_or(random.i64(..))];
            let new = (!model.contains_key(&(key % CLASSES))).then_some(values);
            model.extend(new.map(|new| (key % CLASSES, new)));
            let widths = [[1, 3][random.usize(..2)], 3 - usize::from(kept.is_some())];
            let [old, new] = [(old, widths[0]), (new, widths[1])].map(|(image, width)| {
                for (index, (column, value)) in batch.columns.iter_mut().zip(image?).enumerate() {
                    column.push(if index < width { Value::Int(value) } else { Value::Null });
                }
                Some(match width {
                    3 => batch.end_image(),
                    _ => batch.end_partial_image(Absence::of(width..3)),
                })
            });
            batch.changes.extend(old.or(new).map(|_| Change { old, new, stamp: Stamp::default() }));
        }
        batch.finish().unwrap()
    }

    fn apply(steps: Vec<Step<'_>>, target: &mut Model) {
        let cell = |row: &Row<'_>, column| row.get(column).to_string().parse::<i64>().unwrap();
        for step in steps {
            let (deleted, written) = match step {
                Step::Delete(rows) => (rows, vec![]),
                Step::Write { rows, .. } => (vec![], rows),
                Step::Move { old, new } => (vec![old], vec![new]),
                Step::Patch(row) => {
                    target.get_mut(&(cell(&row, 0) % CLASSES)).unwrap()[1] = cell(&row, 1);
                    continue;
                }
            };
            target.retain(|class, _| deleted.iter().all(|row| cell(row, 0) % CLASSES != *class));
            let keys: HashSet<_> = written.iter().map(|row| cell(row, 0)).collect();
            assert_eq!(keys.len(), written.len(), "a key comes twice in one statement");
            target.extend(
                written
                    .iter()
                    .map(|row| (cell(row, 0) % CLASSES, [0, 1, 2].map(|it| cell(row, it)))),
            );
        }
    }

    #[test]
    fn the_steps_have_the_effect_of_the_changes() {
        let columns = ["id", "value", "large"].map(|name| Column::new(name, Type::Int64)).into();
        let schema = Arc::new(Schema::new(TableName::new("", "t"), columns, vec![0]));
        for seed in 0..3000 {
            let (mut random, mut source) = (fastrand::Rng::with_seed(seed), Model::new());
            let plain = Table::new(schema.clone(), String::new(), String::new(), Vec::new());
            let table = Table { foldable: random.bool(), ..plain };
            random_changes(&mut random, &mut source, &table.schema);
            let mut target = source.clone();
            let batches = [(); 2].map(|()| random_changes(&mut random, &mut source, &table.schema));

            apply(plan(&table, &batches.each_ref()).unwrap(), &mut target);
            assert_eq!(target, source, "seed {seed}");
        }
    }
}

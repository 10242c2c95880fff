//! Compares the tables that a trial would leave with those that a test expects.

use std::{collections::BTreeMap, sync::Arc};

use weir_manifest::{Case, ExpectedRow, Placed};
use weir_model::{Error, Literal, Result, Schema, names};

use super::{Edit, Trial};

/// A row that is wrong. One that is missing has nothing `found`, and one that is extra nothing `expected`.
pub struct Mismatch {
    pub schema: Arc<Schema>,
    pub expected: Option<ExpectedRow>,
    pub found: Option<Vec<Literal>>,
}

pub fn mismatches(case: &Case, trial: &Trial) -> Result<Vec<Mismatch>> {
    let mut mismatches = Vec::new();
    for (name, rows) in &case.expect {
        let tables = || trial.tables.iter().rev().map(|it| &*it.name.table);
        let found =
            tables().position(|it| it.eq_ignore_ascii_case(&name.value)).ok_or_else(|| {
                Error::invalid(format!("no rows go to a table named `{}`", name.value))
                    .help(names::suggest(&name.value, tables()))
                    .at(&name.place)
            })?;
        let schema = &trial.tables[trial.tables.len() - 1 - found];
        if trial.half_emptied.contains(&schema.name) {
            return Err(Error::invalid(
                "a test cannot follow a truncate under `scope` or `soft-delete`",
            )
            .help("leave the truncate out of its input")
            .at(&name.place));
        }
        let mut expected: Vec<_> =
            rows.iter().map(|row| normalise(row, schema)).collect::<Result<_>>()?;
        // A row that says more is harder to match, so it chooses first.
        expected.sort_by_key(|row| std::cmp::Reverse(row.len()));
        let mut left = load(schema, trial);
        let mut take = |is_it: &dyn Fn(&[Literal]) -> bool| {
            Some(left.remove(left.iter().position(|it| is_it(it))?))
        };
        expected.retain(|row| {
            take(&|found| row.iter().all(|(at, cell)| found[*at] == *cell)).is_none()
        });
        for row in expected {
            let has_key = |found: &[Literal]| {
                let agrees = |at: &usize| row.iter().any(|it| it.0 == *at && it.1 == found[*at]);
                !schema.key.is_empty() && schema.key.iter().all(agrees)
            };
            let found = take(&has_key);
            let named = row.into_iter().map(|(at, cell)| (schema.columns[at].name.clone(), cell));
            mismatches.push(Mismatch {
                schema: schema.clone(),
                expected: Some(named.collect()),
                found,
            });
        }
        mismatches.extend(left.into_iter().map(|it| Mismatch {
            schema: schema.clone(),
            expected: None,
            found: Some(it),
        }));
    }
    Ok(mismatches)
}

fn normalise(row: &Placed<ExpectedRow>, schema: &Schema) -> Result<Vec<(usize, Literal)>> {
    let cell = |(name, cell): &(String, Literal)| {
        let index = schema.column(name)?;
        Ok((index, cell.normalise(&schema.columns[index])?))
    };
    row.value.iter().map(cell).collect::<Result<_>>().map_err(|error| error.at(&row.place))
}

/// The rows of a table that began empty, as a SQL target would hold them.
fn load(schema: &Schema, trial: &Trial) -> Vec<Vec<Literal>> {
    let (identity, mut table) = (schema.identity(), BTreeMap::<_, Vec<Vec<Literal>>>::new());
    let key = |row: &[Literal]| Vec::from_iter(identity.iter().map(|&it| row[it].clone()));
    let edits = trial.steps.values().flat_map(|it| &it.outputs);
    for edit in edits.filter(|it| it.schema.name.table.eq_ignore_ascii_case(&schema.name.table)) {
        let [old, new] = [0, 1].map(|image| widen(edit, image, schema));
        let stored = old.as_ref().and_then(|old| table.get_mut(&key(old))?.pop());
        let Some(mut new) = new else {
            table.retain(|_, _| old.is_some());
            continue;
        };
        for (index, cell) in new.iter_mut().enumerate().filter(|(_, it)| **it == Literal::Absent) {
            *cell = stored.as_ref().map_or(Literal::Absent, |it| it[index].clone());
        }
        // A partial image changes only a row that exists.
        if !new.contains(&Literal::Absent) {
            let rows = table.entry(key(&new)).or_default();
            rows.retain(|_| schema.key.is_empty());
            rows.push(new);
        }
    }
    table.into_values().flatten().collect()
}

/// An edit's old or new image, with the columns that its table ended with.
fn widen(edit: &Edit, image: usize, schema: &Schema) -> Option<Vec<Literal>> {
    [&edit.old, &edit.new][image].as_ref()?;
    let cell =
        |name| edit.cells(name).and_then(|it| it[image]).map_or(Literal::Null, Literal::clone);
    Some(schema.columns.iter().map(|it| cell(&it.name)).collect())
}

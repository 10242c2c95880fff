//! The `batch` resource.

use std::collections::BTreeSet;

use wasmtime::{Result, component::Resource, format_err};
use weir_model::{Array, Rows, Trace};

use super::values;
use crate::{
    bindings::weir::plugin::{
        rows::{self, HostBatch},
        types::{Gap, Values},
    },
    instance::Host,
};

/// Rows that a guest is looking at, and what it has looked at.
#[expect(unreachable_pub, reason = "the generated bindings re-export it")]
pub struct Lent {
    rows: Rows,
    /// The columns whose absent cells it has asked for.
    heeded: BTreeSet<usize>,
    pub(crate) trace: Trace,
}

impl Lent {
    pub(crate) fn new(rows: Rows) -> Self {
        Self { rows, heeded: BTreeSet::new(), trace: Trace::default() }
    }

    fn array(&self, column: usize) -> Result<&Array> {
        self.rows
            .columns()
            .get(column)
            .ok_or_else(|| format_err!("it read column {column}, which is not in the table"))
    }

    fn read(&mut self, column: usize) -> Result<&Array> {
        self.array(column)?;
        self.trace.used.insert(column);
        self.trace.blind |=
            !self.heeded.contains(&column) && self.rows.absences().any(|(_, it)| it.lacks(column));
        self.array(column)
    }
}

impl rows::Host for Host {}

impl HostBatch for Host {
    fn size(&mut self, batch: Resource<Lent>) -> Result<u32> {
        Ok(self.resources.get(&batch)?.rows.len() as u32)
    }

    fn column(&mut self, batch: Resource<Lent>, index: u32) -> Result<Values> {
        self.resources.get_mut(&batch)?.read(index as usize).map(values::lower)
    }

    fn column_as_strings(&mut self, batch: Resource<Lent>, index: u32) -> Result<Values> {
        Ok(match self.resources.get_mut(&batch)?.read(index as usize)? {
            Array::Text(texts) => {
                Values::Strings(texts.iter().map(|it| it.unwrap_or_default().to_owned()).collect())
            }
            other => values::lower(other),
        })
    }

    fn column_joined(&mut self, batch: Resource<Lent>, index: u32) -> Result<Option<String>> {
        self.resources.get_mut(&batch)?.read(index as usize).map(values::join)
    }

    fn gaps(&mut self, batch: Resource<Lent>, index: u32, kind: Gap) -> Result<Vec<u32>> {
        let (lent, column) = (self.resources.get_mut(&batch)?, index as usize);
        let nulls = lent.array(column)?.arrow().nulls().map(|valid| !valid.inner());
        lent.heeded.extend((kind == Gap::Absent).then_some(column));
        lent.read(column)?;
        let is_of_kind = |&row: &u32| lent.rows.has(row, column) == (kind == Gap::Null);
        Ok(nulls.map(|it| it.set_indices_u32().filter(is_of_kind).collect()).unwrap_or_default())
    }

    /// A guest only ever borrows one.
    fn drop(&mut self, _: Resource<Lent>) -> Result<()> {
        Ok(())
    }
}

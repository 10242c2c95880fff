//! The `output` resource.

use std::sync::Arc;

use wasmtime::{Result, component::Resource, format_err};
use weir_model::{Emitted, Error, Rows};

use super::values;
use crate::{
    bindings::weir::plugin::{
        rows::HostOutput,
        types::{Gap, Values},
    },
    instance::Host,
    staged::{self, Staged},
    tables::Declared,
};

#[expect(unreachable_pub, reason = "the generated bindings re-export it")]
pub enum Output {
    Staged(Staged),
    /// A converter declares its tables only as it returns, so its calls are held until then.
    Deferred {
        calls: Vec<Call>,
        allowance: usize,
        limit: usize,
    },
}

#[expect(unreachable_pub, reason = "the generated bindings re-export what holds it")]
pub struct Call {
    table: usize,
    rows: Vec<u32>,
    /// A column and its cells. `None` emits the rows.
    cells: Option<(usize, Result<Values, Gap>)>,
}

impl Output {
    pub(crate) fn deferred(limit: usize) -> Self {
        Self::Deferred { calls: Vec::new(), allowance: limit, limit }
    }

    pub(crate) fn finish(
        self,
        input: &Rows,
        declared: &Arc<[Declared]>,
    ) -> weir_model::Result<Vec<Emitted>> {
        match self {
            Self::Staged(staged) => staged.finish(),
            Self::Deferred { calls, limit, .. } => {
                let mut output =
                    Self::Staged(Staged::of_converter(input.clone(), declared.clone(), limit));
                calls.into_iter().try_for_each(|call| output.take(call)).map_err(Error::fatal)?;
                output.finish(input, declared)
            }
        }
    }

    fn take(&mut self, call: Call) -> Result<()> {
        match (self, call) {
            (Self::Deferred { calls, allowance, .. }, call) => {
                let values =
                    call.cells.iter().flat_map(|(_, it)| it).map(values::size).sum::<usize>();
                staged::spend(allowance, size_of::<Call>() + size_of_val(&call.rows[..]) + values)?;
                calls.push(call);
                Ok(())
            }
            (Self::Staged(staged), Call { table, rows, cells: None }) => staged.emit(table, rows),
            (Self::Staged(staged), Call { table, rows, cells: Some((column, cells)) }) => {
                let is_absent = matches!(cells, Err(Gap::Absent));
                staged.set((table, column), rows, is_absent, |ty| {
                    cells.ok().map(|it| values::lift(it, ty)).transpose()
                })
            }
        }
    }
}

impl HostOutput for Host {
    fn emit(&mut self, output: Resource<Output>, table: u32, rows: Vec<u32>) -> Result<()> {
        self.resources.get_mut(&output)?.take(Call { table: table as usize, rows, cells: None })
    }

    fn set(
        &mut self,
        output: Resource<Output>,
        table: u32,
        column: u32,
        rows: Vec<u32>,
        values: Values,
    ) -> Result<()> {
        let cells = Some((column as usize, Ok(values)));
        self.resources.get_mut(&output)?.take(Call { table: table as usize, rows, cells })
    }

    fn set_joined(
        &mut self,
        output: Resource<Output>,
        table: u32,
        column: u32,
        rows: Vec<u32>,
        texts: Vec<u8>,
    ) -> Result<()> {
        let values = values::split(&texts, rows.len())
            .ok_or_else(|| format_err!("it set a column with more or fewer texts than rows"))?;
        self.set(output, table, column, rows, values)
    }

    fn set_gaps(
        &mut self,
        output: Resource<Output>,
        table: u32,
        column: u32,
        rows: Vec<u32>,
        kind: Gap,
    ) -> Result<()> {
        let cells = Some((column as usize, Err(kind)));
        self.resources.get_mut(&output)?.take(Call { table: table as usize, rows, cells })
    }

    fn drop(&mut self, _: Resource<Output>) -> Result<()> {
        Ok(())
    }
}

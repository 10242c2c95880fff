//! The `batch` and `output` resources.

use wasmtime::{Result, component::Resource, ensure, format_err};
use weir_model::{Array, Rows};

use super::values;
use crate::{
    bindings::weir::plugin::{
        rows::{self, HostBatch, HostOutput},
        types::{Gap, Values},
    },
    instance::Host,
    staged::Staged,
};

impl rows::Host for Host {}

impl Host {
    fn array(&self, batch: &Resource<Rows>, index: u32) -> Result<&Array> {
        let column = self.resources.get(batch)?.columns().get(index as usize);
        column.ok_or_else(|| format_err!("it read column {index}, which is not in the table"))
    }
}

impl HostBatch for Host {
    fn size(&mut self, batch: Resource<Rows>) -> Result<u32> {
        Ok(self.resources.get(&batch)?.len() as u32)
    }

    fn column(&mut self, batch: Resource<Rows>, index: u32) -> Result<Values> {
        self.array(&batch, index).map(values::lower)
    }

    fn column_as_strings(&mut self, batch: Resource<Rows>, index: u32) -> Result<Values> {
        Ok(match self.array(&batch, index)? {
            Array::Text(texts) => {
                Values::Strings(texts.iter().map(|it| it.unwrap_or_default().to_owned()).collect())
            }
            other => values::lower(other),
        })
    }

    fn gaps(&mut self, batch: Resource<Rows>, index: u32, kind: Gap) -> Result<Vec<u32>> {
        let nulls = self.array(&batch, index)?.arrow().nulls().filter(|_| kind == Gap::Null);
        Ok(nulls.map(|valid| (!valid.inner()).set_indices_u32().collect()).unwrap_or_default())
    }

    /// A guest only ever borrows one.
    fn drop(&mut self, _: Resource<Rows>) -> Result<()> {
        Ok(())
    }
}

impl HostOutput for Host {
    fn emit(&mut self, output: Resource<Staged>, table: u32, inputs: Vec<u32>) -> Result<()> {
        self.resources.get_mut(&output)?.emit(table as usize, inputs)
    }

    fn set(
        &mut self,
        output: Resource<Staged>,
        table: u32,
        column: u32,
        rows: Vec<u32>,
        values: Values,
    ) -> Result<()> {
        let values = |ty| values::lift(values, ty).map(Some);
        self.resources.get_mut(&output)?.set((table as usize, column as usize), rows, values)
    }

    fn set_gaps(
        &mut self,
        output: Resource<Staged>,
        table: u32,
        column: u32,
        rows: Vec<u32>,
        kind: Gap,
    ) -> Result<()> {
        ensure!(
            kind == Gap::Null || rows.is_empty(),
            "it made a cell absent, though its input had none that was"
        );
        self.resources.get_mut(&output)?.set((table as usize, column as usize), rows, |_| Ok(None))
    }

    fn drop(&mut self, _: Resource<Staged>) -> Result<()> {
        Ok(())
    }
}

//! What one call has emitted and written. It becomes rows only if the call succeeds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arrow_array::UInt32Array;
use wasmtime::{ensure, format_err};
use weir_model::{Absence, Array, Emitted, Error, Result, Rows, Trace, Type, Value};

use crate::tables::Declared;

#[expect(unreachable_pub, reason = "the generated bindings re-export it")]
pub struct Staged {
    input: Rows,
    declared: Arc<[Declared]>,
    tables: Vec<Table>,
    /// The bytes that the call may yet make the host hold.
    allowance: usize,
    /// Why a value does not fit its column, which is the rows' fault as much as the plugin's.
    misfit: Option<Error>,
    /// A message may give a partial image. A filter may not make one of a whole row.
    is_converter: bool,
}

#[derive(Clone, Default)]
struct Table {
    inputs: Vec<u32>,
    /// By column, in the order written.
    edits: BTreeMap<usize, Vec<Edit>>,
}

#[derive(Clone)]
struct Edit {
    rows: Vec<u32>,
    /// `None` sets the rows to NULL, or makes them absent.
    values: Option<Array>,
    is_absent: bool,
}

impl Staged {
    pub(crate) fn new(input: Rows, declared: Arc<[Declared]>, allowance: usize) -> Self {
        let tables = vec![Table::default(); declared.len()];
        Self { input, declared, tables, allowance, misfit: None, is_converter: false }
    }

    pub(crate) fn of_converter(input: Rows, declared: Arc<[Declared]>, allowance: usize) -> Self {
        Self { is_converter: true, ..Self::new(input, declared, allowance) }
    }

    pub(crate) fn emit(&mut self, table: usize, inputs: Vec<u32>) -> wasmtime::Result<()> {
        let sources = &self
            .declared
            .get(table)
            .ok_or_else(|| format_err!("it declared no table {table}"))?
            .sources;
        let mut previous = self.tables[table].inputs.last().copied();
        let mut bytes = inputs.len() * sources.len() * size_of::<u64>();
        let size = self.input.len();
        for &input in &inputs {
            ensure!(
                (input as usize) < size,
                "it emitted from row {input}, which is not in the batch"
            );
            ensure!(
                previous.is_none_or(|it| it <= input),
                "it emitted rows out of their inputs' order"
            );
            if previous.replace(input) == Some(input) {
                bytes += sources
                    .iter()
                    .flatten()
                    .map(|&it| self.input.get(input, it).size())
                    .sum::<usize>();
            }
        }
        spend(&mut self.allowance, bytes)?;
        self.tables[table].inputs.extend(inputs);
        Ok(())
    }

    /// `values` is given the column's type, and returns `Ok(None)` to write NULL.
    pub(crate) fn set(
        &mut self,
        (table, column): (usize, usize),
        rows: Vec<u32>,
        is_absent: bool,
        values: impl FnOnce(Type) -> Result<Option<Array>>,
    ) -> wasmtime::Result<()> {
        let declared = self.declared.get(table).and_then(|it| it.schema.columns.get(column));
        let declared = declared
            .ok_or_else(|| format_err!("it declared no column {column} in table {table}"))?;
        let (name, emitted) = (&declared.name, self.tables[table].inputs.len());
        ensure!(
            rows.iter().all(|&row| (row as usize) < emitted),
            "it set `{name}` in a row that it had not emitted"
        );
        let values = match values(declared.ty) {
            Ok(values) => values,
            Err(error) => {
                self.misfit.get_or_insert(error.within(format_args!("column `{name}`")));
                return Ok(());
            }
        };
        let array = values.as_ref().map(Array::arrow);
        ensure!(
            array.is_none_or(|it| it.len() == rows.len()),
            "it set `{name}` with more or fewer values than rows"
        );
        let is_partial =
            |&row: &u32| self.input.absence(self.tables[table].inputs[row as usize]).is_some();
        ensure!(
            !is_absent || self.is_converter || rows.iter().all(is_partial),
            "it made a cell absent, though its input had none that was"
        );
        spend(
            &mut self.allowance,
            size_of::<Edit>()
                + size_of_val(&rows[..])
                + array.map_or(0, |it| it.get_buffer_memory_size()),
        )?;
        self.tables[table].edits.entry(column).or_default().push(Edit { rows, values, is_absent });
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Vec<Emitted>> {
        self.misfit.map_or(Ok(()), Err)?;
        let finish = |(table, declared): (Table, &Declared)| table.finish(declared, &self.input);
        self.tables.into_iter().zip(&*self.declared).map(finish).collect()
    }
}

pub(crate) fn spend(allowance: &mut usize, bytes: usize) -> wasmtime::Result<()> {
    let left = allowance.checked_sub(bytes);
    *allowance = left.ok_or_else(|| {
        format_err!("its output passed its memory limit, which `limits.memory` sets")
    })?;
    Ok(())
}

impl Table {
    fn finish(self, declared: &Declared, input: &Rows) -> Result<Emitted> {
        let every_row = |rows: &[u32], count| rows.iter().copied().eq(0..count as u32);
        let taken =
            (!every_row(&self.inputs, input.len())).then(|| UInt32Array::from(self.inputs.clone()));
        let column = |(index, source): (usize, &Option<usize>)| {
            let source = source.map(|source| &input.columns()[source]);
            match (self.edits.get(&index).map_or(&[][..], Vec::as_slice), source, &taken) {
                ([], Some(source), None) => Ok(source.clone()),
                ([], Some(source), Some(rows)) => source.take(rows),
                ([Edit { rows, values: Some(values), .. }], ..)
                    if every_row(rows, self.inputs.len()) =>
                {
                    Ok(values.clone())
                }
                (edits, source, _) => self.patch(declared.schema.columns[index].ty, source, edits),
            }
        };
        let columns = declared.sources.iter().enumerate().map(column).collect::<Result<_>>()?;
        let rekeyed = declared.schema.key.iter().any(|column| self.edits.contains_key(column));
        let used = self.edits.keys().filter_map(|&column| declared.sources[column]).collect();
        let rows = Rows::new(columns).with_absences(self.absences(declared, input));
        Ok(Emitted { rows, inputs: self.inputs, trace: Trace { rekeyed, used, blind: false } })
    }

    /// A partial row gives partial rows, whose cells are absent where its own were and nothing was written.
    fn absences(&self, declared: &Declared, input: &Rows) -> Vec<(u32, Absence)> {
        let mut lacking = BTreeMap::<u32, BTreeSet<usize>>::new();
        for (row, &from) in (0..).zip(&self.inputs).filter(|&(_, &it)| input.absence(it).is_some())
        {
            let is_absent =
                |&column: &usize| declared.sources[column].is_some_and(|it| !input.has(from, it));
            lacking.insert(row, (0..declared.sources.len()).filter(is_absent).collect());
        }
        for (&column, edit) in
            self.edits.iter().flat_map(|(column, edits)| edits.iter().map(move |it| (column, it)))
        {
            for &row in edit.rows.iter().take_while(|_| edit.is_absent) {
                lacking.entry(row).or_default().insert(column);
            }
            if !edit.is_absent && !lacking.is_empty() {
                edit.rows
                    .iter()
                    .for_each(|row| _ = lacking.get_mut(row).map(|it| it.remove(&column)));
            }
        }
        let absence = |(row, columns): (u32, BTreeSet<usize>)| {
            let own = input.absence(self.inputs[row as usize]).cloned().unwrap_or(Absence::of([]));
            (row, Absence { columns: columns.into_iter().collect(), ..own })
        };
        lacking.into_iter().map(absence).collect()
    }

    fn patch(&self, ty: Type, source: Option<&Array>, edits: &[Edit]) -> Result<Array> {
        let mut cells: Vec<_> = self.inputs.iter().map(|&input| (source, input as usize)).collect();
        for Edit { rows, values, .. } in edits {
            for (nth, &row) in rows.iter().enumerate() {
                cells[row as usize] = (values.as_ref(), nth);
            }
        }
        let values =
            cells.into_iter().map(|(array, row)| array.map_or(Value::Null, |it| it.get(row)));
        Array::collect(ty.layout(), values)
    }
}

#[cfg(test)]
mod tests {
    use weir_model::{Column, Layout, Schema, TableName};

    use super::*;

    #[test]
    fn only_a_converter_makes_a_partial_row_of_a_whole_input() {
        let input = Rows::new(vec![Array::collect(Layout::Int, [Value::Int(1)]).unwrap()]);
        let columns = vec![Column::new("id", Type::Int64), Column::new("n", Type::Int64)];
        let schema = Arc::new(Schema::new(TableName::new("", "t"), columns, vec![0]));
        let all_new: Arc<[_]> = [Declared { schema, sources: vec![None, None] }].into();
        let make_absent = |mut staged: Staged| {
            staged.emit(0, vec![0]).unwrap();
            staged.set((0, 1), vec![0], true, |_| Ok(None))
        };

        assert!(make_absent(Staged::new(input.clone(), all_new.clone(), 1 << 20)).is_err());
        assert!(make_absent(Staged::of_converter(input, all_new, 1 << 20)).is_ok());
    }
}

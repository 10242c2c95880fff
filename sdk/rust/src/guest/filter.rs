//! The `filter-plugin` world, for any [`Filter`].

use std::{collections::BTreeMap, marker::PhantomData};

pub use super::bindings;
use super::{
    bindings::{
        exports::weir::plugin::filter::{Guest, OutputTable},
        weir::plugin::{
            rows,
            types::{self, Gap},
        },
    },
    lower, start, with_columns, with_state,
};
use crate::{Config, Error, Filter, Result, Table, table::Output};

pub struct Plugin<F>(PhantomData<F>);

struct State<F: Filter> {
    config: F::Config,
    tables: BTreeMap<u32, (Table, F)>,
}

impl<F: Filter> Guest for Plugin<F> {
    fn init(config: String) -> Result<(), types::Error> {
        start(|| Ok(State::<F> { config: F::Config::from_json(&config)?, tables: BTreeMap::new() }))
    }

    fn declare(id: u32, input: types::Table) -> Result<Vec<OutputTable>, types::Error> {
        with_state(|state: &mut State<F>| {
            let mut table = Table::from(input);
            let filter = F::declare(&state.config, &mut table)?;
            let outputs =
                table.outputs.iter().map(|output| describe(&table.database, output)).collect();
            state.tables.insert(id, (table, filter));
            outputs
        })
    }

    fn apply(id: u32, input: &rows::Batch, out: &rows::Output) -> Result<(), types::Error> {
        with_state(|state: &mut State<F>| {
            let (table, filter) =
                state.tables.get(&id).ok_or_else(|| Error::fatal("`declare` was not called"))?;
            let emitted = with_columns(table, input, |columns| {
                columns.run(input.size() as usize, |row| filter.apply(row))
            })?;
            for ((output, emitted), index) in table.outputs.iter().zip(emitted).zip(0..) {
                out.emit(index, &emitted.inputs);
                for edits in emitted.edits {
                    let column =
                        output.slots[..edits.slot].iter().filter(|slot| !slot.removed).count()
                            as u32;
                    out.set(index, column, &edits.rows, &lower(edits.values));
                    if !edits.nulls.is_empty() {
                        out.set_gaps(index, column, &edits.nulls, Gap::Null);
                    }
                }
            }
            Ok(())
        })
    }
}

fn describe(database: &str, output: &Output) -> Result<OutputTable> {
    let slots = output.slots.iter().filter(|slot| !slot.removed);
    let table = types::Table {
        database: database.to_owned(),
        name: output.name.clone(),
        columns: slots.clone().map(|slot| slot.field.clone().into()).collect(),
        key: output.key_places()?.into_iter().map(|place| place as u32).collect(),
    };
    Ok(OutputTable {
        table,
        sources: slots.map(|slot| slot.source.map(|index| index as u32)).collect(),
    })
}

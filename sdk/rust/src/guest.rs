//! The `filter-plugin` world, for any [`Filter`]. Only [`filter!`](crate::filter) names this.

use std::{any::Any, cell::RefCell, collections::BTreeMap, marker::PhantomData};

use bindings::{
    exports::weir::plugin::filter::{Guest, OutputTable},
    weir::plugin::{
        logging, rows,
        types::{self, ColumnType, DecimalDigits, Gap, PackedValues},
    },
};

use crate::{
    Config, Error, ErrorKind, Field, Filter, Level, Result, Table, Type,
    batch::{Batch, Values},
    table::Output,
};

#[allow(unsafe_code, clippy::all)]
pub mod bindings {
    wit_bindgen::generate!({ world: "filter-plugin", pub_export_macro: true });
}

pub struct Plugin<F>(PhantomData<F>);

struct State<F: Filter> {
    config: F::Config,
    tables: BTreeMap<u32, (Table, F)>,
}

thread_local! {
    /// A static cannot be generic, so this holds a [`State`] of the one exported filter.
    static STATE: RefCell<Box<dyn Any>> = RefCell::new(Box::new(()));
}

fn with_state<F: Filter, T>(
    work: impl FnOnce(&mut State<F>) -> Result<T>,
) -> Result<T, types::Error> {
    let uninitialised = || Error::fatal("`init` was not called");
    Ok(STATE.with_borrow_mut(|state| work(state.downcast_mut().ok_or_else(uninitialised)?))?)
}

impl<F: Filter> Guest for Plugin<F> {
    fn init(config: String) -> Result<(), types::Error> {
        std::panic::set_hook(Box::new(|panic| log(Level::Error, &panic.to_string())));
        STATE.set(Box::new(State::<F> {
            config: F::Config::from_json(&config)?,
            tables: BTreeMap::new(),
        }));
        Ok(())
    }

    fn declare(id: u32, input: types::Table) -> Result<Vec<OutputTable>, types::Error> {
        with_state(|state: &mut State<F>| {
            let key: Vec<_> = input.key.iter().map(|&index| index as usize).collect();
            let fields = input.columns.into_iter().map(Field::from).collect();
            let mut table = Table::new(input.database, input.name, fields, &key);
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
            let fetch = |column: usize| {
                let values = lift(input.column(column as u32), &table.fields()[column].ty);
                (values, input.gaps(column as u32, Gap::Null))
            };
            let emitted =
                Batch::new(table, &fetch).run(input.size() as usize, |row| filter.apply(row))?;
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

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => logging::Level::Debug,
        Level::Info => logging::Level::Info,
        Level::Warn => logging::Level::Warn,
        Level::Error => logging::Level::Error,
    };
    logging::log(level, message);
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

fn lift(values: types::Values, ty: &Type) -> Values {
    match values {
        types::Values::Ints(values) => Values::Ints(values),
        types::Values::Uints(values) => Values::UInts(values),
        types::Values::Floats(values) => Values::Floats(values),
        types::Values::Packed(PackedValues { offsets, data }) if *ty == Type::Bytes => {
            Values::Bytes(offsets, data)
        }
        types::Values::Packed(PackedValues { offsets, data }) => {
            Values::Texts(offsets, String::from_utf8(data).expect("the host's text is UTF-8"))
        }
        types::Values::Strings(_) => unreachable!("`column` packs text"),
    }
}

fn lower(values: Values) -> types::Values {
    match values {
        Values::Ints(values) => types::Values::Ints(values),
        Values::UInts(values) => types::Values::Uints(values),
        Values::Floats(values) => types::Values::Floats(values),
        Values::Texts(offsets, data) => {
            types::Values::Packed(PackedValues { offsets, data: data.into() })
        }
        Values::Bytes(offsets, data) => types::Values::Packed(PackedValues { offsets, data }),
    }
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Retry => Self::Retry(error.to_string()),
            ErrorKind::Reject => Self::Reject(error.to_string()),
            ErrorKind::Fatal => Self::Fatal(error.to_string()),
        }
    }
}

impl From<types::Column> for Field {
    fn from(types::Column { name, kind, nullable, volatile }: types::Column) -> Self {
        let ty = match kind {
            ColumnType::Boolean => Type::Bool,
            ColumnType::Int16 => Type::Int16,
            ColumnType::Int32 => Type::Int32,
            ColumnType::Int64 => Type::Int64,
            ColumnType::Uint64 => Type::UInt64,
            ColumnType::Real => Type::Float32,
            ColumnType::Double => Type::Float64,
            ColumnType::Decimal(DecimalDigits { precision, scale }) => {
                Type::Decimal { precision, scale }
            }
            ColumnType::Text => Type::Text,
            ColumnType::Bytes => Type::Bytes,
            ColumnType::Json => Type::Json,
            ColumnType::Date => Type::Date,
            ColumnType::Time(digits) => Type::Time { digits },
            ColumnType::Datetime(digits) => Type::DateTime { digits },
            ColumnType::Timestamp(digits) => Type::Timestamp { digits },
            ColumnType::Other(name) => Type::Other(name),
        };
        Self { name, ty, nullable, volatile }
    }
}

impl From<Field> for types::Column {
    fn from(Field { name, ty, nullable, volatile }: Field) -> Self {
        let kind = match ty {
            Type::Bool => ColumnType::Boolean,
            Type::Int16 => ColumnType::Int16,
            Type::Int32 => ColumnType::Int32,
            Type::Int64 => ColumnType::Int64,
            Type::UInt64 => ColumnType::Uint64,
            Type::Float32 => ColumnType::Real,
            Type::Float64 => ColumnType::Double,
            Type::Decimal { precision, scale } => {
                ColumnType::Decimal(DecimalDigits { precision, scale })
            }
            Type::Text => ColumnType::Text,
            Type::Bytes => ColumnType::Bytes,
            Type::Json => ColumnType::Json,
            Type::Date => ColumnType::Date,
            Type::Time { digits } => ColumnType::Time(digits),
            Type::DateTime { digits } => ColumnType::Datetime(digits),
            Type::Timestamp { digits } => ColumnType::Timestamp(digits),
            Type::Other(name) => ColumnType::Other(name),
        };
        Self { name, kind, nullable, volatile }
    }
}

//! The `loader-plugin` world, for any [`Loader`].

use std::marker::PhantomData;

use bindings::exports::weir::plugin::loader::{self as wit, Guest};

use super::{
    bindings::weir::plugin::{rows, types},
    start, with_columns, with_state,
};
use crate::{Batch, Change, Config, Error, Loader, Operation, Position, Record, Table};

#[allow(unsafe_code, clippy::all)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "loader-plugin",
        pub_export_macro: true,
        export_macro_name: "export_loader",
        with: {
            "weir:plugin/logging@1.0.0": crate::guest::bindings::weir::plugin::logging,
            "weir:plugin/rows@1.0.0": crate::guest::bindings::weir::plugin::rows,
            "weir:plugin/types@1.0.0": crate::guest::bindings::weir::plugin::types,
        },
    });
}

pub struct Plugin<L>(PhantomData<L>);

impl<L: Loader> Guest for Plugin<L> {
    fn init(config: String) -> Result<(), types::Error> {
        start(|| L::new(L::Config::from_json(&config)?))
    }

    fn prepare(changes: wit::Changes, images: &rows::Batch) -> Result<Vec<u8>, types::Error> {
        let wit::Changes { source, table, scope, changes, positions } = changes;
        let table = &Table::from(table);
        with_columns(table, images, |columns| {
            // The host does not step in for a loader that reads an absent cell. A truncate has no columns.
            if images.size() > 0 {
                (0..table.fields().len()).for_each(|column| _ = columns.has(column, 0));
            }
            let record = |index: u32| Record { columns, index: index as usize };
            let change = |(change, position): (types::Change, Option<wit::Position>)| Change {
                operation: change.operation.into(),
                before: change.before.map(record),
                after: change.after.map(record),
                position: position.map(Into::into),
            };
            let changes = changes.into_iter().zip(positions).map(change).collect();
            with_state(|loader: &mut L| loader.prepare(&Batch { source, table, scope, changes }))
        })
    }

    fn load(table: types::Table, prepared: Vec<u8>) -> Result<(), types::Error> {
        with_state(|loader: &mut L| loader.load(&table.into(), prepared).map_err(Error::or_fatal))
    }

    fn flush() -> Result<(), types::Error> {
        with_state(|loader: &mut L| loader.flush().map_err(Error::or_fatal))
    }
}

impl From<types::Operation> for Operation {
    fn from(operation: types::Operation) -> Self {
        match operation {
            types::Operation::Insert => Self::Insert,
            types::Operation::Update => Self::Update,
            types::Operation::Delete => Self::Delete,
            types::Operation::Snapshot => Self::Snapshot,
            types::Operation::Truncate => Self::Truncate,
        }
    }
}

impl From<wit::Position> for Position {
    fn from(wit::Position { partition, transaction, row, output }: wit::Position) -> Self {
        Self { partition, transaction, row, output }
    }
}

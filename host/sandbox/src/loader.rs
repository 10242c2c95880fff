//! The loader role.
//!
//! The writes of a round are prepared in parallel, and held until all are or they fill the memory
//! limit, so a row that `prepare` rejects seldom causes repeats. One instance does the loading, and is
//! kept from one flush to the next unless it fails or is worn. Whatever it had not flushed goes with
//! it, and is sent again.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, warn};
use wasmtime::component::Resource;
use weir_model::{
    Batch, Change, Clear, Error, LoaderPlugin, Provenance, Result, Rows, Schema, Scope, Sink, Write,
};

use crate::{
    bindings::{
        loader::{LoaderPlugin as World, LoaderPluginPre, exports::weir::plugin::loader as wit},
        weir::plugin::types::{self, Operation, Table},
    },
    imports::Lent,
    instance,
    pool::{Instance, Pool, guest, refusal},
    tables,
};

/// How many writes are prepared beyond the first that is not yet.
const AHEAD: usize = 8;

guest!(Loader, World, LoaderPluginPre, weir_plugin_loader);

pub(crate) struct WasmLoader(pub Arc<Pool<World>>);

#[async_trait]
impl LoaderPlugin for WasmLoader {
    fn identity(&self) -> &str {
        &self.0.identity
    }

    fn open(&self) -> Box<dyn Sink> {
        Box::new(WasmSink { pool: self.0.clone(), instance: None, is_flushed: true })
    }

    async fn prepare(&self, write: &Write) -> Result<Option<Vec<u8>>> {
        let prepared = self.0.prepare(write).await.map_err(|error| self.0.blame(error))?;
        Ok(prepared.map(|(_, bytes)| bytes))
    }
}

struct WasmSink {
    pool: Arc<Pool<World>>,
    instance: Option<Instance<World>>,
    is_flushed: bool,
}

#[async_trait]
impl Sink for WasmSink {
    async fn send(&mut self, writes: &[Write]) -> Result<()> {
        let rows = |it: &Write| if let Write::Changes(it) = it { it.changes.len() } else { 0 };
        self.pool.plugin.usage.rows.add(writes.iter().map(rows).sum());
        self.prepare_and_load(writes).await.map_err(|error| self.fail(error))
    }

    fn rejects_late(&self) -> bool {
        true
    }

    fn abandon(&mut self) {
        if !std::mem::replace(&mut self.is_flushed, true) {
            self.instance = None;
        }
    }

    async fn flush(&mut self) -> Result<()> {
        let Some(Instance { store, guest, .. }) =
            self.instance.as_mut().filter(|_| !self.is_flushed)
        else {
            return Ok(());
        };
        let flushed =
            instance::call(store, async |store| guest.weir_plugin_loader().call_flush(store).await);
        flushed.await.and_then(|it| it.map_err(refusal)).map_err(|error| self.fail(error))?;
        self.is_flushed = true;
        self.instance.take_if(|it| it.is_worn());
        Ok(())
    }
}

impl WasmSink {
    async fn prepare_and_load(&mut self, writes: &[Write]) -> Result<()> {
        let pool = self.pool.clone();
        let begin = move |write: Write| {
            let pool = pool.clone();
            let prepared = async move { pool.prepare(&write).await };
            AbortOnDropHandle::new(tokio::spawn(prepared.in_current_span()))
        };
        let mut prepared = stream::iter(writes.to_vec()).map(begin).buffered(AHEAD);
        let (mut held, mut bytes) = (Vec::new(), 0);
        while let Some(next) = prepared.next().await {
            held.extend(next??.inspect(|(_, it)| bytes += it.len()));
            if bytes > self.pool.plugin.plan.memory {
                self.load(std::mem::take(&mut held)).await?;
                bytes = 0;
            }
        }
        self.load(held).await
    }

    async fn load(&mut self, prepared: Vec<(Table, Vec<u8>)>) -> Result<()> {
        for (table, bytes) in prepared {
            let Instance { store, guest, .. } = match &mut self.instance {
                Some(instance) => instance,
                none => none.insert(self.pool.start().await?),
            };
            self.is_flushed = false;
            let guest = guest.weir_plugin_loader();
            let loaded =
                instance::call(store, async |store| guest.call_load(store, &table, &bytes).await);
            loaded.await?.map_err(refusal)?;
        }
        Ok(())
    }

    fn fail(&mut self, error: Error) -> Error {
        self.abandon();
        self.pool.blame(error)
    }
}

impl Pool<World> {
    async fn prepare(&self, write: &Write) -> Result<Option<(Table, Vec<u8>)>> {
        let _turn = self.turns.acquire().await;
        let Some((changes, rows)) = lower(write)? else { return Ok(None) };
        let mut instance = self.take().await?;
        let guest = instance.guest.weir_plugin_loader();
        let outcome = instance::call(&mut instance.store, async |store| {
            let images = store.data_mut().resources.push(Lent::new(rows))?;
            let outcome = guest
                .call_prepare(&mut *store, &changes, Resource::new_borrow(images.rep()))
                .await?;
            store.data_mut().resources.delete(images)?;
            Ok(outcome)
        })
        .await?;
        self.give_back(instance);
        Ok(Some((changes.table, outcome.map_err(refusal)?)))
    }

    fn blame(&self, error: Error) -> Error {
        error
            .within(self.subject())
            .help("nothing is lost: what it has not flushed will be sent again")
    }
}

/// `None` for a write of weir's own.
fn lower(write: &Write) -> Result<Option<(wit::Changes, Rows)>> {
    Ok(match write {
        Write::Changes(Batch { schema, rows, changes, provenance: Some(provenance) }) => {
            if changes.iter().filter_map(|it| it.new).any(|new| rows.absence(new).is_some()) {
                return Err(Error::rejected("a change lacks some of its row's values")
                    .help("have the source send whole rows, before and after each change"));
            }
            Some((describe(schema, &Scope::new(), changes, provenance), rows.clone()))
        }
        Write::Clear(Clear { table, marks: Some(_), .. }) => {
            warn!(
                "{} has been sent again, but a loader plugin is not told which of its older rows the source now lacks",
                table.name
            );
            None
        }
        Write::Clear(Clear { table, .. }) if table.deleted_at.is_some() => {
            return Err(Error::fatal(format!(
                "it cannot be told to mark every row of {} as deleted",
                table.name
            ))
            .help("use `mode: mirror` or `append`"));
        }
        Write::Clear(Clear { table, scope, stamp, provenance, .. }) => {
            let truncate = Change { old: None, new: None, stamp: *stamp };
            Some((describe(table, scope, &[truncate], provenance), Rows::new(Vec::new())))
        }
        _ => None,
    })
}

fn describe(
    schema: &Schema,
    scope: &Scope,
    changes: &[Change],
    provenance: &Provenance,
) -> wit::Changes {
    let Provenance { table: source, origin, ordinals } = provenance;
    let change = |&Change { old, new, .. }: &Change| {
        let operation = match (old, new) {
            (None, None) => Operation::Truncate,
            (None, _) if origin.is_copy() => Operation::Snapshot,
            (None, _) => Operation::Insert,
            (_, None) => Operation::Delete,
            _ => Operation::Update,
        };
        types::Change { operation, before: old, after: new }
    };
    let position = |(Change { stamp, .. }, output): (&Change, u32)| {
        let (id, row) = (&origin.transaction(*stamp)?.id, ordinals.of(*stamp)?);
        Some(wit::Position {
            partition: id.partition.to_string(),
            transaction: id.number,
            row,
            output,
        })
    };
    let of_each_source_change = changes.chunk_by(|a, b| a.stamp == b.stamp);
    wit::Changes {
        source: source.to_string(),
        table: tables::describe(schema),
        scope: scope.clone(),
        changes: changes.iter().map(change).collect(),
        positions: of_each_source_change
            .flat_map(|run| run.iter().zip(0..))
            .map(position)
            .collect(),
    }
}

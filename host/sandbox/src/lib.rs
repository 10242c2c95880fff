//! Runs plugins. This is the only crate that knows WebAssembly.
//!
//! - `compile` turns a file into a component.
//! - `instance` gives one its limits, and explains its traps.
//! - `filter` is that role; `imports` is what a guest may call.
//! - `tables` translates schemas, and `staged` holds a call's output until it succeeds.

mod compile;
mod filter;
mod imports;
mod instance;
mod staged;
mod tables;

use std::{path::Path, sync::Arc, time::Duration};

use instance::Host;
use tracing::warn;
use wasmtime::{
    Cache, CacheConfig, Config, Engine,
    component::{HasSelf, Linker},
};
use weir_manifest::PluginPlan;
use weir_model::{Error, Filter, Result};

mod bindings {
    wasmtime::component::bindgen!({
        world: "filter-plugin",
        imports: { default: trappable },
        exports: { default: async },
        additional_derives: [PartialEq],
        with: {
            "weir:plugin/rows.batch": weir_model::Rows,
            "weir:plugin/rows.output": crate::staged::Staged,
        },
    });
}

/// How long a guest computes before other tasks, and its own time limit, get a turn.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Sandbox {
    linker: Arc<Linker<Host>>,
}

impl Sandbox {
    /// Compiled code is kept in `cache`, if one is given.
    pub fn new(cache: Option<&Path>) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).cache(cache.and_then(open_cache));
        let engine = Engine::new(&config).map_err(Error::fatal)?;

        let mut linker = Linker::new(&engine);
        // Some languages import files and sockets that they never use. All of it grants nothing.
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(Error::fatal)?;
        bindings::FilterPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)
            .map_err(Error::fatal)?;

        let engine = engine.weak();
        std::thread::spawn(move || {
            while engine.upgrade().inspect(Engine::increment_epoch).is_some() {
                std::thread::sleep(TICK);
            }
        });
        Ok(Self { linker: Arc::new(linker) })
    }

    /// Reads, compiles, links and initialises a filter.
    pub async fn filter(&self, plan: &PluginPlan) -> Result<Arc<dyn Filter>> {
        let (linker, path) = (self.linker.clone(), plan.path.clone());
        let compiled =
            tokio::task::spawn_blocking(move || compile::compile(&linker, &path)).await?;
        let filter = async { filter::WasmFilter::new(compiled?, plan.clone()).await };
        match filter.await {
            Ok(filter) => Ok(Arc::new(filter)),
            Err(error) => Err(error.within(instance::subject(plan))),
        }
    }
}

fn open_cache(folder: &Path) -> Option<Cache> {
    let mut config = CacheConfig::new();
    config.with_directory(std::path::absolute(folder).ok()?);
    let unusable = |error: &_| {
        warn!(
            "plugins are compiled at each start, as {} cannot be used: {error:#}",
            folder.display()
        )
    };
    Cache::new(config).inspect_err(unusable).ok()
}

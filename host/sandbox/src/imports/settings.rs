//! The config, a value at a time.

use crate::{bindings::weir::plugin::settings, instance::Host};

impl settings::Host for Host {
    fn get(&mut self, pointer: String) -> wasmtime::Result<Option<String>> {
        let value = self.plugin.config.pointer(&pointer).filter(|it| !it.is_null());
        Ok(value.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)))
    }
}

//! What a guest may call, one file for each interface.

mod logging;
mod rows;
mod values;

pub(crate) use logging::Console;

impl crate::bindings::weir::plugin::types::Host for crate::instance::Host {}

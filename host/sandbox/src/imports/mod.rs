//! What a guest may call, one file for each interface.

mod logging;
mod output;
mod rows;
mod settings;
mod values;

pub(crate) use logging::{Console, Log, MAX_BYTES};
#[expect(unreachable_pub, reason = "the generated bindings re-export them")]
pub use {output::Output, rows::Lent};

impl crate::bindings::weir::plugin::types::Host for crate::instance::Host {}

//! MySQL as a source and as a target.

mod client;
mod loader;
mod source;

pub use loader::loader;
pub use source::MySqlSource;

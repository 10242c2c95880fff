//! PostgreSQL, as a `source` and as a target for the `loader`. They share a `client`.

mod client;
mod loader;
mod source;

pub use loader::{loader, poll};
pub use source::PostgresSource;

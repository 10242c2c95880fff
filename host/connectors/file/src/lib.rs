//! Reads messages from files or standard input, and writes them to files or standard output.

mod loader;
mod source;

pub use loader::Files;
pub use source::FileSource;

//! Starts and builds plugins.
//!
//! A [`Project`] is a folder with a user's source, a `weir-plugin.yaml`, and a copy of that language's
//! SDK in `weir/`. The binary carries the SDKs, so no package needs to be published or fetched.
//!
//! - `language` knows each one's files, and `build` its tools.
//! - `tool` runs one of those, and says how to install one that is missing.

mod build;
mod language;
mod project;
mod tool;

pub use language::Language;
pub use project::{DESCRIPTION, Project};

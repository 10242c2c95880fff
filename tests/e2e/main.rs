//! Tests that drive the binary. They are one program, so that they link once and share servers.

mod canal;
mod commands;
mod convergence;
mod files;
mod mapping;
mod mysql_source;
mod order;
mod plugins;
mod reload;
mod resync;
mod schema_changes;
mod shop;
mod targets;
mod types;
mod verify;

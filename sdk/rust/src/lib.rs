//! Write plugins for weir in Rust.
//!
//! A filter is a function of one row. weir runs both images of an update through it, and works out
//! what to insert, update and delete.
//!
//! ```
//! use weir_sdk::{Result, Row, Verdict};
//!
//! fn active_users(row: &mut Row) -> Result<Verdict> {
//!     if row.get::<i64>("flag")? != Some(0) {
//!         return Ok(Verdict::Drop);
//!     }
//!     row.update("email", |email: &str| email.to_lowercase())?;
//!     Ok(Verdict::Keep)
//! }
//!
//! weir_sdk::filter!(fn active_users);
//! ```
//!
//! To take a config, or to add columns and tables, implement [`Filter`]. To test either kind
//! without WebAssembly, see [`testing`]. The other roles are [`Converter`], [`Loader`] and
//! [`Alerter`].

mod alerter;
mod changes;
mod columns;
mod converter;
mod error;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
pub mod http;
mod loader;
mod names;
mod record;
mod row;
mod spelled;
mod table;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod value;

pub use alerter::{Alert, Alerter, Severity};
pub use bigdecimal;
pub use changes::{Changes, Image};
pub use chrono;
pub use converter::{Converter, Message, Schema};
pub use error::{Error, ErrorKind, Result};
pub use loader::{Batch, Change, Loader, Operation, Position};
pub use record::Record;
pub use row::{Locate, NewRow, Row, Verdict};
pub use table::{Column, Field, Output, OutputId, Table, Type};
pub use value::{FromValue, Value};

/// A filter that has been set up for one table.
pub trait Filter: Sized + 'static {
    /// The manifest's `config`: anything that serde can deserialise, or [`NoConfig`].
    type Config: Config;

    /// Finds the columns that the filter needs and shapes its output, before any row moves.
    fn declare(config: &Self::Config, table: &mut Table) -> Result<Self>;

    /// Must give the same result whenever it is given the same row.
    fn apply(&self, row: &mut Row<'_>) -> Result<Verdict>;
}

/// What a plugin's `config` is read into.
pub trait Config: Sized + 'static {
    fn from_json(json: &str) -> Result<Self>;
}

impl<T: serde::de::DeserializeOwned + 'static> Config for T {
    fn from_json(json: &str) -> Result<Self> {
        // Going through a value leaves out positions in a text that the user never saw.
        let config = serde_json::from_str(json).and_then(serde_json::from_value);
        config.map_err(|error| Error::fatal(format!("bad config: {error}")))
    }
}

/// The config of a plugin that takes none.
pub struct NoConfig;

impl Config for NoConfig {
    fn from_json(json: &str) -> Result<Self> {
        if json != "{}" {
            log(Level::Warn, "this plugin takes no config, and ignores the one given");
        }
        Ok(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes to weir's log, under the plugin's name.
pub fn log(level: Level, message: &str) {
    #[cfg(target_arch = "wasm32")]
    guest::log(level, message);
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{level:?}: {message}");
}

/// Makes this crate a plugin: `filter!(fn name)` for a function of a row, or `filter!(Type)` for a
/// [`Filter`].
#[macro_export]
macro_rules! filter {
    (fn $function:path) => {
        const _: () = {
            struct RowFunction;

            impl $crate::Filter for RowFunction {
                type Config = $crate::NoConfig;

                fn declare(_: &Self::Config, _: &mut $crate::Table) -> $crate::Result<Self> {
                    Ok(Self)
                }

                fn apply(&self, row: &mut $crate::Row<'_>) -> $crate::Result<$crate::Verdict> {
                    $function(row)
                }
            }

            $crate::filter!(RowFunction);
        };
    };
    ($filter:ty) => {
        $crate::export!(filter, export_filter, $filter as Filter: declare, apply);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export {
    ($role:ident, $export:ident, $plugin:ty as $trait:ident: $($method:ident),+) => {
        #[cfg(target_arch = "wasm32")]
        #[allow(unsafe_code)]
        const _: () = {
            use $crate::guest::$role::{Plugin, bindings};
            type Exported = Plugin<$plugin>;
            bindings::$export!(Exported with_types_in bindings);
        };
        // Natively nothing is exported, and the plugin would count as unused.
        #[cfg(not(target_arch = "wasm32"))]
        const _: () = {
            $(let _ = <$plugin as $crate::$trait>::$method;)+
        };
    };
}

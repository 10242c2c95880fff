//! What every part of weir agrees on. Nothing here does I/O.
//!
//! A [`Source`] cuts its log into [`Segment`]s. Each decodes, by itself or through a [`Converter`],
//! to [`Batch`]es: changes to one table, pointing at row images held as columns.
//! A [`Filter`] turns images into images, and a [`Loader`] commits the resulting changes together
//! with a [`Checkpoint`]. A [`Sink`] is a target that cannot hold one.

mod alert;
mod array;
mod batch;
mod checkpoint;
mod condition;
mod error;
mod events;
mod filter;
mod format;
mod lineage;
mod literal;
mod loader;
mod message;
pub mod names;
mod origin;
mod position;
mod rows;
mod schema;
mod sink;
mod source;
mod tenure;
pub mod text;
mod typing;
mod usage;
mod value;

pub use alert::{Alert, Alerter, Severity};
pub use array::{Array, ArrayBuilder, Layout};
pub use batch::{Batch, BatchBuilder, Change, Stamp};
pub use checkpoint::{CHECKPOINT_FORMAT, Checkpoint, CopyState, Cursor, Resync, Route};
pub use condition::{Condition, Conditions};
pub use error::{Blocker, Document, Error, ErrorKind, Obstacle, Place, Result};
pub use events::EventsBuilder;
pub use filter::{Emitted, Filter, TableFilter, Trace};
pub use format::require_format;
pub use lineage::{Alteration, Descent, Reshape, Reshaped};
pub use literal::Literal;
pub use loader::{
    Claim, Claimed, Clear, DEAD_LETTERS, Entries, Fence, Loader, Mailbox, Placement, Scope,
    Unwritable, Write, Writer,
};
pub use message::{Converted, Converter, Cut, Known, Message, Messages, Sketch, Tables};
pub use origin::{Ordinals, Origin, Provenance, Site, Speller};
pub use position::{Position, TransactionId};
pub use rows::{Absence, Rows};
pub use schema::{Column, NativeType, Schema, TableName, Type};
pub use sink::{LoaderPlugin, Sink};
pub use source::{
    Assignment, Bookmark, Chunk, Content, CopyMethod, CopyRequest, Decoded, Event, Lookup, Opened,
    Outlet, Reader, Rest, Segment, Shares, Source, SourceTable, Transaction,
};
pub use tenure::Tenure;
pub use typing::Typing;
pub use usage::{Count, Usage};
pub use value::Value;

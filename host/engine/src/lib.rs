//! Runs a pipeline. It knows no connector and no plugin runtime, only the model's traits.
//!
//! ```text
//! reader ─► dispatcher ─► transforms ─► sequencer ─► lanes
//! serial    binds each     parallel     in order     one writer each
//!           segment to a
//!           generation
//! ```
//!
//! - `pipeline` retries; `session` is one attempt, from claim to drain.
//! - `logic` holds the user's filters and rules; `reload` swaps them.
//! - `transform` is what they do to one table: `predicate`, filters, `mapping`, `pairing`.
//! - `sequencer` consults the `ledger` of checkpoints and feeds the `lanes`.
//! - `evolve` takes a target across a schema change, from one `shape` to the next or by a `resync`.

mod budget;
mod check;
mod evolve;
mod floor;
mod lanes;
mod ledger;
mod logic;
mod pipeline;
mod progress;
mod reload;
mod resync;
mod sequencer;
mod session;
mod shape;
mod transform;
mod verify;

pub use check::{CheckedRoute, Report, check};
pub use logic::Logic;
pub use pipeline::{Pipeline, ResyncRequest};
pub use progress::{Progress, Snapshot, Tally};
pub use reload::Proposal;
pub use verify::{Comparison, Difference, Verification};

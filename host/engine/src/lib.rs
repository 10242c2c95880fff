//! Runs a pipeline. It knows no connector and no plugin runtime, only the model's traits.
//!
//! ```text
//! reader ─► dispatcher ─► convert ─► transform ─► sequencer ─► lanes
//! serial    serial        └──── parallel ─────┘   in order     one writer each
//! ```
//!
//! A `pipeline` is one retry loop. Each attempt is a `session`, whose `startup` claims the target
//! and opens the source. From there, a row goes one way:
//!
//! 1. The `dispatcher` takes its segment from the reader, and starts a task for it.
//! 2. `convert` decodes the segment into batches of changes.
//! 3. `transform` puts each batch through the user's `logic`: `where`, filters and mapping.
//! 4. The `sequencer` takes the results in source order, leaves out what the `ledger` says that the
//!    target holds, and deals out the rest with the checkpoints that cover it.
//! 5. One of the `lanes` commits the row and its checkpoint together, or else one of the dead `letters`.
//!
//! Beside that path:
//!
//! - `budget` bounds its queues, and `controls` lets others slow it or end its lease.
//! - `stored` reads and writes the entries that a target keeps.
//! - `evolve` takes a target across a schema change, and `resync` reads a table again.
//! - `fork` lets several loaders, each a pipeline of its own, share one reader.
//! - `progress` is what others see of it, and a `tap` shows them its rows.
//!
//! With no session:
//!
//! - `check` finds what would go wrong, and `verify` what has.
//! - An `operator` moves the checkpoints, or leaves a request for whichever process runs the pipeline.
//! - A `trial` runs the logic alone on a `sample`.

mod budget;
mod check;
mod controls;
mod convert;
mod dispatcher;
mod evolve;
mod fork;
mod lanes;
mod ledger;
mod letters;
mod logic;
mod operator;
mod pipeline;
mod progress;
mod resync;
mod sample;
mod sequencer;
mod session;
mod startup;
mod stored;
mod tap;
mod transform;
mod trial;
mod verify;

pub use check::{CheckedRoute, Report, check};
pub use controls::{Controls, Throttle};
pub use fork::{Recall, fork};
pub use letters::{Letter, Sealed};
pub use logic::{Logic, Plugins, Proposal};
pub use operator::{Ends, Errand, Operator, Request, Standing};
pub use pipeline::{Pipeline, Until};
pub use progress::{Audience, Overview, Phase, Progress, Snapshot, Tally, deliver};
pub use sample::{Sample, SampleReader, SampleWriter, record};
pub use stored::Stop;
pub use tap::{Stage, Tap};
pub use trial::{Edit, Mismatch, Trial, Tried, mismatches};
pub use verify::{Comparison, Difference, Verification};

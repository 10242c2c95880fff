//! A source for a database whose log is out of reach. It only ever runs SELECT.
//!
//! **The premise.** A write gives its row a *cursor* value no lower than any given before, and
//! commits within `window` of that. So once a value has been sighted and `window` has passed, no row
//! below it is still to come: the value has *settled*. That takes a stopwatch, but no two clocks that
//! agree, and holds for numbers as it does for times.
//!
//! **No row is missed.** Each table has a *low* mark, below which every row has been sent. A *pass*
//! reads all the rows from the mark on, ties with it included, in the order of cursor and key. A write
//! moves a row only forward in that order, so paging skips none that had committed when the pass
//! began. The mark then rises, but only to a value that had settled by that beginning. So the last pass
//! to cover a value begins after the last commit below the new mark.
//!
//! **No row goes back in time.** One connection reads passes and copies, and sends each page before
//! it reads the next. So a row's states reach the target in the order in which it had them.
//!
//! **Few rows come twice.** A pass leaves out what the one before it read, by digests. Those and the
//! marks are committed with the rows. To forget a digest costs only a repeat, which is an upsert.
//!
//! A digest tells what a pass read, and not what a copy has sent since. So if a row goes from A to B
//! and back at one cursor value, and only a copy reads B, the target keeps B until the next resync.
//! To forget the digests after each page would mend that, but send the whole window again each time.
//!
//! A delete leaves nothing to read, and neither does a write that breaks the premise. So from time
//! to time the source reports a gap, and the engine resyncs.
//!
//! - `catalog` finds the tables, with the help of a `dialect`, and `select` reads them in `pages`.
//! - `watch` is what is known of one table, in terms of `mark`s and of what has been `seen`.
//! - `pass` brings that up to date, and `reader` says when. `memo` is what the target stores.

mod catalog;
mod clock;
mod dialect;
mod lookup;
mod mark;
mod memo;
mod pages;
mod pass;
mod reader;
mod seen;
mod select;
mod source;
mod watch;

pub use dialect::{Inquiry, Pollable};
pub use source::PollSource;

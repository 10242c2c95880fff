//! The point that a restart reads from.
//!
//! A route's checkpoint moves only when its table changes, so the lowest of them would hold an
//! idle pipeline at a log that the source is about to purge. The floor is a bookmark below which
//! *every* route is complete. It is noted, and stored once each lane has committed all that it had
//! been sent by then.

use std::time::Duration;

use tokio::time::Instant;
use weir_model::{Bookmark, Entries, Position, Result};

use crate::{
    lanes::{Lanes, Sent},
    stored,
};

/// How often a floor is stored while no row moves. It cannot be at every change of position:
/// where source and target are one server, storing it is such a change.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Floor {
    stored: Bookmark,
    stored_at: Instant,
    /// The end of the last segment sent to the lanes.
    latest: Bookmark,
    /// There is one lane, and each of its commits stores the floor.
    in_step: bool,
    /// Whether rows have moved since the last candidate was noted.
    busy: bool,
    candidate: Option<(Bookmark, Sent)>,
    /// A floor on its way to the target, which the source is to hear of once it is there.
    unconfirmed: Option<(Bookmark, Sent)>,
    confirmed: Option<Position>,
}

impl Floor {
    pub(crate) fn new(stored: Bookmark, in_step: bool) -> Self {
        let (latest, stored_at) = (stored.clone(), Instant::now());
        Self {
            stored,
            stored_at,
            latest,
            in_step,
            busy: false,
            candidate: None,
            unconfirmed: None,
            confirmed: None,
        }
    }

    /// The entries to commit with the segment that ends at `end`.
    pub(super) fn keep_step(&mut self, end: &Bookmark) -> Result<Entries> {
        match self.in_step && !self.is_past(end) {
            true => stored::floor(Some(&std::mem::replace(&mut self.stored, end.clone())), end),
            false => Ok(Entries::new()),
        }
    }

    pub(super) fn reach(&mut self, end: Bookmark, moved_rows: bool) {
        if !self.is_past(&end) {
            self.latest = end;
            self.busy |= moved_rows;
        }
    }

    /// A reader that serves another loader too may have begun further back.
    pub(super) fn is_past(&self, end: &Bookmark) -> bool {
        self.stored.position.is_past(&end.position)
    }

    /// Stores the candidate if the lanes have passed it, and notes the next.
    pub(super) async fn raise(&mut self, lanes: &mut Lanes) -> Result<()> {
        if let Some((bookmark, _)) = self.candidate.take_if(|(_, sent)| lanes.have_committed(sent))
        {
            lanes.note(stored::floor(Some(&self.stored), &bookmark)?).await?;
            (self.stored, self.stored_at) = (bookmark, Instant::now());
        }
        let due = self.busy || self.stored_at.elapsed() > IDLE_INTERVAL;
        if due && self.candidate.is_none() && self.latest != self.stored {
            self.candidate = Some((self.latest.clone(), lanes.sent()));
            self.busy = false;
        }
        Ok(())
    }

    /// Whether there is nothing to raise or to confirm.
    pub(super) fn is_at_rest(&self) -> bool {
        self.confirmed.as_ref() == Some(&self.latest.position)
            && self.candidate.is_none()
            && self.latest == self.stored
    }

    /// A floor that the target has committed since the last call, if there is one.
    pub(super) fn confirm(&mut self, lanes: &Lanes) -> Option<Bookmark> {
        let confirmed = self.unconfirmed.take_if(|(_, sent)| lanes.have_committed(sent));
        self.unconfirmed.get_or_insert_with(|| (self.stored.clone(), lanes.sent()));
        confirmed
            .map(|(bookmark, _)| bookmark)
            .inspect(|it| self.confirmed = Some(it.position.clone()))
    }

    /// Lets every lane finish, and stores the last floor. Returns that, if it is stored.
    pub(super) async fn finish(self, lanes: Lanes) -> Result<Option<Position>> {
        let last = if self.in_step { &self.stored } else { &self.latest };
        let drained = lanes.drain(stored::floor(Some(&self.stored), last)?).await?;
        Ok(drained.then(|| last.position.clone()))
    }
}

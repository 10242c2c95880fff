//! The point that a restart reads from.
//!
//! A route's checkpoint moves only when its table changes, so the lowest of them would hold an
//! idle pipeline at a log that the source is about to purge. The floor is a bookmark below which
//! *every* route is complete. It is noted, and stored once each lane has committed all that it had
//! been sent by then.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;
use weir_model::{Bookmark, Error, Result, Route};

use crate::lanes::{Lanes, Marks};

/// How often a floor is stored while no row moves. It cannot be at every change of position:
/// where source and target are one server, storing it is such a change.
const IDLE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Floor {
    stored: Bookmark,
    stored_at: Instant,
    /// The end of the last segment sent to the lanes.
    latest: Bookmark,
    /// There is one lane, and each of its commits stores the floor.
    in_step: bool,
    /// Whether rows have moved since the last candidate was noted.
    busy: bool,
    candidate: Option<(Bookmark, Marks)>,
}

impl Floor {
    /// Removes the floor from a pipeline's checkpoints. `None` before the first run.
    pub(crate) fn take(checkpoints: &mut BTreeMap<Route, String>) -> Result<Option<Bookmark>> {
        let memo = checkpoints.remove(&memo_route()).unwrap_or_default();
        let Some(position) = checkpoints.remove(&position_route()) else { return Ok(None) };
        let position = serde_json::from_str(&position).map_err(|error| unreadable(&error))?;
        Ok(Some(Bookmark { position, memo: memo.into() }))
    }

    /// Also returns the entries that must be stored before a row moves.
    pub(crate) fn new(
        stored: Option<&Bookmark>,
        start: Bookmark,
        in_step: bool,
    ) -> Result<(Self, BTreeMap<Route, String>)> {
        let (entries, stored_at) = (entries(stored, &start)?, Instant::now());
        Ok((
            Self {
                stored: start.clone(),
                stored_at,
                latest: start,
                in_step,
                busy: false,
                candidate: None,
            },
            entries,
        ))
    }

    /// The entries to commit with the segment that ends at `end`.
    pub(crate) fn keep_step(&mut self, end: &Bookmark) -> Result<BTreeMap<Route, String>> {
        match self.in_step {
            true => entries(Some(&std::mem::replace(&mut self.stored, end.clone())), end),
            false => Ok(BTreeMap::new()),
        }
    }

    pub(crate) fn reach(&mut self, end: Bookmark, moved_rows: bool) {
        self.latest = end;
        self.busy |= moved_rows;
    }

    /// Stores the candidate if the lanes have passed it, and notes the next.
    pub(crate) async fn raise(&mut self, lanes: &mut Lanes) -> Result<()> {
        if let Some((bookmark, _)) = self.candidate.take_if(|(_, marks)| lanes.have_passed(marks)) {
            lanes.note(entries(Some(&self.stored), &bookmark)?).await?;
            (self.stored, self.stored_at) = (bookmark, Instant::now());
        }
        let due = self.busy || self.stored_at.elapsed() > IDLE_INTERVAL;
        if due && self.candidate.is_none() && self.latest != self.stored {
            self.candidate = Some((self.latest.clone(), lanes.marks()));
            self.busy = false;
        }
        Ok(())
    }

    /// What to store once every lane has drained.
    pub(crate) fn last_entries(&self) -> Result<BTreeMap<Route, String>> {
        entries(Some(&self.stored), if self.in_step { &self.stored } else { &self.latest })
    }
}

/// The memo can be large and seldom changes, so it has a row of its own.
fn entries(stored: Option<&Bookmark>, next: &Bookmark) -> Result<BTreeMap<Route, String>> {
    let mut entries = BTreeMap::new();
    if stored.is_none_or(|stored| stored.position != next.position) {
        entries
            .insert(position_route(), serde_json::to_string(&next.position).map_err(Error::fatal)?);
    }
    if stored.is_none_or(|stored| stored.memo != next.memo) {
        entries.insert(memo_route(), next.memo.to_string());
    }
    Ok(entries)
}

fn position_route() -> Route {
    Route { source: "*".into(), target: "*".into() }
}

fn memo_route() -> Route {
    Route { source: "*".into(), target: String::new() }
}

pub(crate) fn unreadable(error: &serde_json::Error) -> Error {
    Error::fatal(format!("a checkpoint in the target cannot be read: {error}"))
        .help("restore `_weir_checkpoints` from a backup, or give the pipeline a new `name` to start afresh")
}

//! Takes transformed segments in source order, and deals them out to the lanes.
//!
//! The `dealer` works out what each event means for each route, given what the ledger says that the
//! route holds. The `floor` follows behind the lanes' commits.

mod dealer;
mod floor;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use dealer::Dealer;
pub(crate) use floor::Floor;
use tokio::{sync::mpsc, time::MissedTickBehavior};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::info;
use weir_manifest::Order;
use weir_model::{Bookmark, Origin, Result, Route, Source, TableName};

use crate::{
    Controls, Pipeline, Progress,
    budget::Share,
    lanes::{Dealt, Delivery, Lanes},
    ledger::{Changes, Ledger},
    letters::{Policy, Replay},
    transform::{Effect, Generation, Step, Transformed},
};

const TICK: Duration = Duration::from_millis(500);

pub(crate) enum Item {
    Segment {
        work: AbortOnDropHandle<Result<Transformed>>,
        replay: Option<Replay>,
        bytes: usize,
        _share: Share,
    },
    /// Every later segment was transformed by this generation.
    Swap(Arc<Generation>),
}

/// Why a session ended, other than by an error.
pub(crate) enum Ended {
    /// The source has ended, or the pipeline was asked to stop.
    Finished,
    /// A source table has changed, or a reload or a request calls for work. The next session sees to it.
    ToGoOn,
}

pub(crate) struct Sequencer {
    ledger: Ledger,
    floor: Floor,
    lanes: Lanes,
    policy: Arc<Policy>,
    order: Order,
    /// A keyless table is being replaced, which readers are to see all at once.
    replacing: bool,
    controls: Arc<Controls>,
    /// What the reader was asked for, to suit the rates as they were.
    segment_rows: usize,
    stop: CancellationToken,
    progress: Arc<Progress>,
    source: Arc<dyn Source>,
}

/// A segment that is being dealt.
struct Hand {
    origin: Arc<Origin>,
    end: Bookmark,
    replay: Option<Replay>,
    /// The share of each route that it has touched so far, with the route's source table.
    deliveries: BTreeMap<Route, (TableName, Delivery)>,
    /// The source rows in those.
    rows: usize,
}

impl Sequencer {
    pub(crate) fn new(
        pipeline: &Pipeline,
        ledger: Ledger,
        floor: Floor,
        lanes: Lanes,
        policy: Arc<Policy>,
        segment_rows: usize,
    ) -> Self {
        Self {
            ledger,
            floor,
            lanes,
            policy,
            order: pipeline.order,
            replacing: false,
            controls: pipeline.controls.clone(),
            segment_rows,
            stop: pipeline.stop.clone(),
            progress: pipeline.progress.clone(),
            source: pipeline.source.clone(),
        }
    }

    /// However it ends, the lanes first load what they were sent.
    pub(crate) async fn run(
        mut self,
        items: mpsc::Receiver<Item>,
        may_end_early: bool,
    ) -> Result<Ended> {
        let ended = self.follow(items, may_end_early).await;
        let stored = self.floor.finish(self.lanes).await;
        stored.iter().flatten().for_each(|position| self.source.acknowledge(position));
        ended.and_then(|ended| stored.map(|_| ended))
    }

    async fn follow(
        &mut self,
        mut items: mpsc::Receiver<Item>,
        may_end_early: bool,
    ) -> Result<Ended> {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let may_end = may_end_early && self.lanes.may_commit;
            if may_end && self.controls.segment_rows() != self.segment_rows {
                return Ok(Ended::ToGoOn);
            }
            let has_chores = !self.floor.is_at_rest() || self.ledger.wants_resync();
            tokio::select! {
                error = self.lanes.failure() => return Err(error),
                _ = tick.tick(), if has_chores => {
                    if may_end && self.ledger.wants_resync() {
                        return Ok(Ended::ToGoOn);
                    }
                    self.floor.raise(&mut self.lanes).await?;
                    if let Some(bookmark) = self.floor.confirm(&self.lanes) {
                        self.source.acknowledge(&bookmark.position);
                        self.progress.reach(self.source.spell(&bookmark)?);
                    }
                }
                item = items.recv() => match item {
                    Some(Item::Segment { work, replay, bytes, _share }) => {
                        self.segment(work.await??, replay, bytes).await?;
                    }
                    Some(Item::Swap(generation)) => {
                        if self.swap(&generation).await? {
                            return Ok(Ended::ToGoOn);
                        }
                    }
                    None if self.ledger.wants_resync() => return Ok(Ended::ToGoOn),
                    None => return Ok(Ended::Finished),
                },
            }
        }
    }

    /// Returns whether it calls for a new session, as only that can ask the source for copies.
    async fn swap(&mut self, generation: &Generation) -> Result<bool> {
        let (uncopied, tables) = (self.ledger.uncopied(), generation.all().await);
        // DDL may commit, and so show part of a replacement. That is given up, and begins again.
        let must_wait = self.replacing && !tables.iter().all(|it| self.ledger.has_prepared(it));
        if !must_wait {
            self.lanes.switch(&generation.logic).await?;
            for table in &tables {
                self.ledger.adopt(table, &mut self.lanes).await?;
            }
        }
        info!("reloaded");
        Ok(must_wait || self.ledger.wants_resync() || !self.ledger.uncopied().is_subset(&uncopied))
    }

    async fn segment(
        &mut self,
        segment: Transformed,
        replay: Option<Replay>,
        bytes: usize,
    ) -> Result<()> {
        let Transformed { end, open, origin, steps, letters, stop } = segment;
        self.progress.offers.steps(&steps);
        self.progress.bytes.add(bytes);
        let committed = origin.transactions.iter().find_map(|it| it.committed);
        let has_work = replay.is_none() && (committed.is_some() || !steps.is_empty());
        let ticket = has_work.then(|| self.progress.lag.issue(committed));

        let mut hand = Hand { origin, end, replay, deliveries: BTreeMap::new(), rows: 0 };
        for step in steps {
            self.ledger.adopt(&step.table, &mut self.lanes).await?;
            self.deal(&step, &mut hand)?;
        }
        let Hand { end, deliveries, rows, .. } = hand;
        self.stop.run_until_cancelled(self.controls.pace(rows, bytes)).await;

        let moved_rows = !deliveries.is_empty();
        let with_checkpoint = |(route, (table, delivery))| {
            let checkpoint = self.ledger.advance(&table, &route, &end.position, open.as_ref());
            (route, checkpoint, delivery)
        };
        let must_wait = self.replacing || open.is_some() && self.order == Order::Transaction;
        let dealt = Dealt {
            deliveries: deliveries.into_iter().map(with_checkpoint).collect(),
            notes: self.floor.keep_step(&end)?,
            unread: letters,
            ticket,
            may_commit: !must_wait,
        };
        self.lanes.deliver(dealt).await?;
        self.floor.reach(end, moved_rows);
        stop.map_or(Ok(()), Err)
    }

    /// Adds one event to the delivery of each of its table's routes.
    fn deal(&mut self, Step { table, stamps, effect }: &Step, hand: &mut Hand) -> Result<()> {
        let Hand { origin, end, replay, deliveries, rows } = hand;
        let (name, outputs) = (&table.transform.input.name, &table.transform.outputs);
        let changes = Changes { stamps, transactions: &origin.transactions };
        let ordinals = self.ledger.ordinals(name, stamps, &origin.transactions);
        for (index, (output, placement)) in outputs.iter().zip(&table.placements).enumerate() {
            let route = &output.route;
            if replay.as_ref().is_some_and(|replay| replay.route != *route) {
                continue;
            }
            let new = || (name.clone(), Delivery::new(placement.clone(), replay.clone()));
            let (_, delivery) = deliveries.entry(route.clone()).or_insert_with(new);
            let mut dealer = Dealer {
                ledger: &mut self.ledger,
                policy: &self.policy,
                table: name,
                output,
                index,
                origin,
                ordinals: &ordinals,
                delivery,
            };
            *rows += match effect {
                Effect::Changes(outcome) => dealer.stream(outcome, changes)?,
                Effect::Truncate => dealer.truncate(changes)?,
                Effect::Copied(outcome, chunk) => {
                    dealer.ledger.check_copy(route, &end.position, self.floor.is_past(end))?;
                    self.replacing |= dealer.replaces();
                    dealer.copy(outcome, chunk)?
                }
            };
        }
        match effect {
            Effect::Copied(_, chunk) => {
                self.replacing &= !chunk.last;
                self.progress.copied(name, stamps.len() as u64, chunk.last);
            }
            _ => self.ledger.count(name, changes),
        }
        Ok(())
    }
}

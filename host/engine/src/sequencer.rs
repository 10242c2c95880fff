//! Takes transformed segments in source order, and deals them out to the lanes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::info;
use weir_model::{Batch, Change, Chunk, CopyState, Result, Resync, Route, TableName, Write};

use crate::{
    Pipeline, Progress, Tally,
    budget::Share,
    floor::Floor,
    lanes::{Delivery, Lanes},
    ledger::{Changes, Ledger},
    logic::Generation,
    resync,
    session::Ended,
    transform::{Effect, Output, Step, Transformed},
};

const FLOOR_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) enum Item {
    Segment(AbortOnDropHandle<Result<Transformed>>, Share),
    /// Every later segment was transformed by this generation.
    Swap(Arc<Generation>),
}

pub(crate) struct Sequencer {
    ledger: Ledger,
    floor: Floor,
    lanes: Lanes,
    pace: Option<Pace>,
    progress: Arc<Progress>,
}

/// A segment's share for each route that it touches, with the route's source table.
type Deliveries = BTreeMap<Route, (TableName, Delivery)>;

impl Sequencer {
    pub(crate) fn new(pipeline: &Pipeline, ledger: Ledger, floor: Floor, lanes: Lanes) -> Self {
        let pace = pipeline.limits.rows_per_second;
        let pace = pace.map(|rate| Pace { rate, due: Instant::now(), stop: pipeline.stop.clone() });
        Self { ledger, floor, lanes, pace, progress: pipeline.progress.clone() }
    }

    /// However it ends, the lanes first load what they were sent.
    pub(crate) async fn run(mut self, items: mpsc::Receiver<Item>) -> Result<Ended> {
        let ended = self.follow(items).await;
        let drained = self.lanes.drain(self.floor.last_entries()?).await;
        ended.and_then(|ended| drained.map(|()| ended))
    }

    async fn follow(&mut self, mut items: mpsc::Receiver<Item>) -> Result<Ended> {
        let mut tick = tokio::time::interval(FLOOR_INTERVAL);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                error = self.lanes.failure() => return Err(error),
                _ = tick.tick() => self.floor.raise(&mut self.lanes).await?,
                item = items.recv() => match item {
                    Some(Item::Segment(work, _share)) => self.segment(work.await??).await?,
                    Some(Item::Swap(generation)) => {
                        let uncopied = self.ledger.uncopied();
                        for table in generation.all().await {
                            self.ledger.adopt(&table, &mut self.lanes).await?;
                        }
                        info!("reloaded");
                        if self.ledger.wants_resync() || !self.ledger.uncopied().is_subset(&uncopied) {
                            return Ok(Ended::ToGoOn);
                        }
                    }
                    None => return Ok(Ended::Finished),
                },
            }
        }
    }

    async fn segment(&mut self, segment: Transformed) -> Result<()> {
        let Transformed { end, open, transactions, steps } = segment;
        let (mut deliveries, mut rows) = (Deliveries::new(), 0);
        for Step { table, stamps, effect } in steps {
            self.ledger.adopt(&table, &mut self.lanes).await?;
            let (name, outputs) = (&table.transform.input.name, &table.transform.outputs);
            let changes = Changes { stamps: &stamps, transactions: &transactions };
            for (index, (output, placement)) in outputs.iter().zip(&table.placements).enumerate() {
                let new = || (name.clone(), Delivery::new(placement.clone()));
                let (_, delivery) = deliveries.entry(output.route.clone()).or_insert_with(new);
                rows += match &effect {
                    Effect::Copied(batches, chunk) => {
                        self.copy(output, &batches[index], stamps.len(), chunk, delivery)?
                    }
                    Effect::Changes(batches) => {
                        self.stream(name, output, Some(&batches[index]), changes, delivery)?
                    }
                    Effect::Truncate => self.stream(name, output, None, changes, delivery)?,
                };
            }
            match &effect {
                Effect::Copied(_, chunk) => {
                    self.progress.copied(name, stamps.len() as u64, chunk.last)
                }
                _ => self.ledger.count(name, changes),
            }
        }
        if let Some(pace) = &mut self.pace {
            pace.wait(rows).await;
        }
        let moved_rows = !deliveries.is_empty();
        let with_checkpoint = |(route, (table, delivery))| {
            let checkpoint = self.ledger.advance(&table, &route, &end.position, open.as_ref());
            (route, checkpoint, delivery)
        };
        let deliveries = deliveries.into_iter().map(with_checkpoint).collect();
        self.lanes.deliver(deliveries, self.floor.keep_step(&end)?, open.is_none()).await?;
        self.floor.reach(end, moved_rows);
        Ok(())
    }

    /// Delivers the changes that the route lacks, or a truncate if there is no batch. Returns how
    /// many source changes that was.
    fn stream(
        &mut self,
        table: &TableName,
        output: &Output,
        batch: Option<&Batch>,
        changes: Changes<'_>,
        delivery: &mut Delivery,
    ) -> Result<usize> {
        // A copy that is yet to come is as of a later point, and so includes these changes. For a
        // bag, which cannot tell a streamed row from a copied one, so is any unfinished copy.
        match self.ledger.entry(&output.route).checkpoint.copy {
            CopyState::Pending => return Ok(0),
            CopyState::Begun(_) if output.schema.key.is_empty() => return Ok(0),
            _ => {}
        }
        let held = self.ledger.held(table, &output.route, changes);
        let fresh = changes.stamps.len() - held.len();
        match batch {
            _ if fresh == 0 => {}
            None => delivery.clear(self.clear(output)?, changes.stamps[0].order),
            Some(batch) => {
                let mut batch = batch.clone();
                if !held.is_empty() {
                    batch.changes.retain(|change| held.binary_search(&change.stamp.order).is_err());
                }
                delivery.tally += tally(&batch.changes, fresh);
                self.write(output, batch, delivery);
            }
        }
        Ok(fresh)
    }

    fn copy(
        &mut self,
        output: &Output,
        batch: &Batch,
        source_rows: usize,
        chunk: &Chunk,
        delivery: &mut Delivery,
    ) -> Result<usize> {
        let state = &mut self.ledger.entry(&output.route).checkpoint.copy;
        let next =
            if chunk.last { CopyState::Done } else { CopyState::Begun(chunk.cursor.clone()) };
        if *state == CopyState::Done {
            return Ok(0);
        }
        let begun = std::mem::replace(state, next) != CopyState::Pending;
        if begun && chunk.first && output.schema.key.is_empty() {
            delivery.clear(self.clear(output)?, 0);
        }
        let Tally { inserted, filtered, .. } = tally(&batch.changes, source_rows);
        delivery.tally += Tally { copied: inserted, filtered, ..Tally::default() };
        self.write(output, batch.clone(), delivery);
        let entry = self.ledger.entry(&output.route);
        if chunk.last && entry.checkpoint.resync == Resync::Running {
            entry.checkpoint.resync = Resync::None;
            if let Some(marks) = entry.marks.take() {
                let (table, scope) = (output.route.target.clone(), output.scope.clone());
                delivery.clear(Write::Sweep { table, scope, marks }, u32::MAX);
            }
        }
        Ok(source_rows)
    }

    fn write(&mut self, output: &Output, batch: Batch, delivery: &mut Delivery) {
        if let Some(marks) = &self.ledger.entry(&output.route).marks {
            delivery.write(resync::mark(marks, &batch));
        }
        delivery.write(batch);
    }

    fn clear(&self, output: &Output) -> Result<Write> {
        self.ledger.check_clear(output)?;
        Ok(Write::Clear { table: output.route.target.clone(), scope: output.scope.clone() })
    }
}

fn tally(changes: &[Change], source_changes: usize) -> Tally {
    let with_output = changes.chunk_by(|a, b| a.stamp == b.stamp).count();
    let mut tally = Tally { filtered: (source_changes - with_output) as u64, ..Tally::default() };
    for change in changes {
        match (change.old, change.new) {
            (None, _) => tally.inserted += 1,
            (_, None) => tally.deleted += 1,
            _ => tally.updated += 1,
        }
    }
    tally
}

/// Holds the stream to `limits.rows_per_second`.
struct Pace {
    rate: u64,
    due: Instant,
    stop: CancellationToken,
}

impl Pace {
    /// Time spent idle earns this much credit at most.
    const BURST: Duration = Duration::from_millis(100);

    async fn wait(&mut self, rows: usize) {
        let earliest = Instant::now().checked_sub(Self::BURST).unwrap_or(self.due);
        self.due = self.due.max(earliest) + Duration::from_secs_f64(rows as f64 / self.rate as f64);
        self.stop.run_until_cancelled(tokio::time::sleep_until(self.due)).await;
    }
}

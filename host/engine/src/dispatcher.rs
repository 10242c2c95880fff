//! Starts a transform for each segment, and queues them in source order.
//!
//! This is the only place where a segment meets a generation, and it is serial. So every table
//! sees the old logic and then the new, never the old again, and a swap pauses nothing.

use std::{convert::Infallible, sync::Arc};

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use weir_manifest::Order;
use weir_model::{Lookup, Segment};

use crate::{
    Progress,
    budget::Budget,
    convert::{Conversion, Turns},
    letters::Replay,
    sequencer::Item,
    transform::{self, Generation, Transformed},
};

pub(crate) struct Dispatcher {
    pub order: Order,
    pub generation: Arc<Generation>,
    pub conversion: Arc<Conversion>,
    pub turns: Turns,
    pub lookup: Option<Arc<dyn Lookup>>,
    pub budget: Budget,
    pub items: mpsc::Sender<Item>,
    pub progress: Arc<Progress>,
}

impl Dispatcher {
    pub(crate) async fn run(
        mut self,
        mut segments: mpsc::Receiver<Segment>,
        mut swaps: mpsc::Receiver<Arc<Generation>>,
    ) {
        let mut may_swap = true;
        loop {
            tokio::select! {
                biased;
                Some(generation) = swaps.recv(), if may_swap => {
                    self.generation = generation.clone();
                    self.send(Item::Swap(generation)).await;
                }
                segment = segments.recv() => {
                    let Some(segment) = segment else { return };
                    // A swap may alter the target, which a writer can do only between commits.
                    may_swap = segment.open.is_none() || self.order == Order::Table;
                    self.dispatch(segment, None).await;
                }
            }
        }
    }

    /// Never returns, so that the sequencer has the last word.
    pub(crate) async fn replay(mut self, segments: Vec<(Segment, Replay)>) -> Infallible {
        for (segment, replay) in segments {
            self.dispatch(segment, Some(replay)).await;
        }
        drop(self);
        std::future::pending().await
    }

    async fn dispatch(&mut self, segment: Segment, replay: Option<Replay>) {
        let _share = self.budget.take(segment.bytes).await;
        let (generation, conversion, lookup) =
            (self.generation.clone(), self.conversion.clone(), self.lookup.clone());
        let (Segment { end, open, content, bytes }, turn) = (segment, self.turns.next());
        self.progress.offers.content(&content);
        let work = async move {
            let (decoded, unread) =
                conversion.run(content, turn, &generation.logic, Some(&*generation.loader)).await?;
            let (steps, origin) =
                transform::events(decoded, &generation, lookup.as_deref()).await?;
            let (end, stop) = unread.stop.map_or((end, None), |(end, error)| (end, Some(error)));
            Ok(Transformed { end, open, origin, steps, letters: unread.letters, stop })
        };
        let work = AbortOnDropHandle::new(tokio::spawn(work.in_current_span()));
        self.send(Item::Segment { work, replay, bytes, _share }).await;
    }

    async fn send(&self, item: Item) {
        if self.items.send(item).await.is_err() {
            // The sequencer has ended, and is about to halt the feed.
            std::future::pending::<()>().await;
        }
    }
}

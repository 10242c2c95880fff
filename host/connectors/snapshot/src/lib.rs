//! Copies a database's tables while its log is followed, with no lock and no long transaction.
//!
//! A keyed table is read in `chunks`. A watch on the stream begins, the chunk is selected, and
//! the stream is followed to the log's end; only then does the chunk enter it. A row whose key the
//! watch saw change is left out, because the stream has already delivered it whole, or deleted it.
//! Any other row did not change between the watch's beginning and that end, so the chunk has its
//! value as of the point where it enters. One watch serves several chunks that are read at once.
//!
//! That needs the SELECT to see every transaction logged before the watch began. But a server logs a
//! transaction before it makes it visible, and each has its own way to say when it has. That, and how
//! a table with no key is read in one view, is left to the [`Stream`].
//!
//! Apart from copies, a [`Finder`] reads single rows for the values that the log leaves out.

mod chunks;
mod finder;
mod stream;
mod touched;

use chunks::Copying;
pub use finder::{Database, Finder};
pub use stream::{Halt, Range, Reader, Stream, Table};
pub use touched::Touched;
use weir_model::{CopyMethod, CopyRequest, ErrorKind};

/// The size to aim at for a batch.
pub const BATCH_BYTES: usize = 2 << 20;

pub struct Snapshot<'a, S: Stream> {
    pub stream: &'a mut S,
    /// How many chunks may be read at once, and the most rows in each.
    pub readers: usize,
    pub most_rows: usize,
}

impl<S: Stream> Snapshot<'_, S> {
    pub async fn run(mut self, requests: &[CopyRequest]) -> Result<(), Halt> {
        if requests.is_empty() {
            return Ok(());
        }
        // A watch over a backlog would only fill up.
        self.stream.catch_up().await?;
        let copied = self.copy(requests).await;
        if let Err(Halt::Failed(error)) = &copied
            && error.kind != ErrorKind::Transient
            && !self.stream.has_failed()
        {
            // The cause may be DDL that the stream has yet to meet.
            self.stream.catch_up().await?;
        }
        copied
    }

    async fn copy(&mut self, mut waiting: &[CopyRequest]) -> Result<(), Halt> {
        let (mut active, mut idle) = (Vec::<Copying<'_, S::Table>>::new(), Vec::new());
        while !(waiting.is_empty() && active.is_empty()) {
            let tables = waiting.iter().map(|it| (it, self.stream.table(&it.table)));
            let mut next = tables.map(|(request, table)| match &request.method {
                CopyMethod::Chunks { after } if table.has_order() => (request, table, Some(after)),
                _ => (request, table, None),
            });
            match next.next() {
                Some((_, table, None)) if active.is_empty() => {
                    let more = next.map_while(|(_, table, after)| after.is_none().then_some(table));
                    let tables = Vec::from_iter([table].into_iter().chain(more));
                    self.stream.copy_whole(&tables, self.most_rows).await?;
                    waiting = &waiting[tables.len()..];
                }
                Some((request, table, Some(after)))
                    if active.len() < self.readers
                        && !active.iter().any(|it| it.holds_up(request)) =>
                {
                    active.push(self.begin(table, request, after).await?);
                    waiting = &waiting[1..];
                }
                _ => self.round(&mut active, &mut idle).await?,
            }
        }
        for reader in idle {
            reader.close().await;
        }
        Ok(())
    }
}

//! Sends the view's differences and copies as segments.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;
use weir_model::{
    Assignment, BatchBuilder, Bookmark, Chunk, Content, Decoded, Event, EventsBuilder, Origin,
    Outlet, Reader, Rest, Result, Schema, Segment, Transaction, TransactionId,
};

use crate::{
    Observer, Row, Sighting,
    source::as_outage,
    view::{Difference, View},
};

pub(crate) const PARTITION: &str = "census";
const SEGMENT_ROWS: usize = 2000;

/// What has been sent. It outlasts a reader.
#[derive(Default)]
pub(crate) struct Told {
    view: View,
    /// The transaction that brings a target up to the view. `None` while that is yet to be sent.
    pub number: Option<u64>,
}

pub(crate) struct CensusReader {
    pub schemas: Vec<Arc<Schema>>,
    pub number: u64,
    pub has_gap: bool,
    pub told: Arc<Mutex<Told>>,
    pub sightings: Vec<Sighting>,
    pub observer: Box<dyn Observer>,
}

#[async_trait]
impl Reader for CensusReader {
    async fn read(self: Box<Self>, assignment: Assignment, outlet: Outlet) -> Result<Rest> {
        let Self { schemas, number, has_gap, told, sightings, mut observer } = *self;
        let keys = Vec::from_iter(schemas.iter().map(|schema| schema.key.len()));
        let rows = assignment.segment_rows.clamp(1, SEGMENT_ROWS);
        let (mut sender, mut told) = (Sender { schemas, number, rows, outlet }, told.lock().await);
        told.number = None;
        match has_gap {
            true => told.view = View::new(&keys, sightings),
            false => sender.changes(told.view.replace(&keys, sightings)).await?,
        }
        told.number = Some(sender.number);
        for (table, schema) in sender.schemas.iter().enumerate() {
            if assignment.copies.iter().any(|copy| copy.table == schema.name) {
                sender.copy(schema, told.view.rows(table).collect()).await?;
            }
        }
        if assignment.once {
            return Ok(Rest::None);
        }
        loop {
            let sightings = observer.next().await.map_err(as_outage)?;
            told.number = None;
            sender.changes(told.view.update(&keys, sightings)).await?;
            told.number = Some(sender.number);
        }
    }
}

struct Sender {
    schemas: Vec<Arc<Schema>>,
    /// Of the last transaction sent.
    number: u64,
    /// In a segment.
    rows: usize,
    outlet: Outlet,
}

impl Sender {
    async fn changes(&mut self, differences: Vec<Difference>) -> Result<()> {
        for differences in differences.chunks(self.rows) {
            let mut events = EventsBuilder::default();
            for run in differences.chunk_by(|a, b| a.table == b.table) {
                let mut rest = run.iter();
                events.changes(&self.schemas[run[0].table], 0, |batch| {
                    let mut image = |row: &Option<Row>| {
                        push(batch, row.as_ref()?);
                        Some(batch.end_image())
                    };
                    Ok(rest.next().map(|it| (image(&it.old), image(&it.new))))
                })?;
            }
            self.number += 1;
            let id = TransactionId { partition: PARTITION.into(), number: self.number };
            let committed = Some(chrono::Utc::now().timestamp_micros());
            let origin =
                Origin::new(vec![Transaction { id, committed }], |id| id.number.to_string());
            let rows = differences.iter().flat_map(|it| it.old.iter().chain(&it.new));
            self.send(rows.map(Row::bytes).sum(), Decoded { origin, events: events.finish()? })
                .await;
        }
        Ok(())
    }

    async fn copy(&self, schema: &Arc<Schema>, rows: Vec<&Row>) -> Result<()> {
        let count = rows.len().div_ceil(self.rows).max(1);
        let mut chunks = rows.chunks(self.rows);
        for nth in 0..count {
            let rows = chunks.next().unwrap_or_default();
            let mut batch = BatchBuilder::new(schema.clone());
            for row in rows {
                push(&mut batch, row);
                batch.end_row();
            }
            let chunk = Chunk { first: nth == 0, last: nth + 1 == count, cursor: None };
            let events = vec![Event::Copied(batch.finish()?, chunk)];
            let bytes = rows.iter().map(|row| row.bytes()).sum();
            self.send(bytes, Decoded { origin: Origin::of_copy(), events }).await;
        }
        Ok(())
    }

    async fn send(&self, bytes: usize, decoded: Decoded) {
        let mut end = Bookmark::default();
        if self.number > 0 {
            end.position.insert(&PARTITION.into(), 1..=self.number);
        }
        self.outlet
            .send(Segment { end, open: None, bytes, content: Content::decoded(decoded) })
            .await;
    }
}

fn push(batch: &mut BatchBuilder, row: &Row) {
    batch.columns.iter_mut().zip(row.cells()).for_each(|(column, cell)| column.push(cell));
}

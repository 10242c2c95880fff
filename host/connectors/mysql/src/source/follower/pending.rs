//! Events that have been read but not yet cut into a segment.

use std::sync::Arc;

use weir_model::{
    Decoded, EventsBuilder, Obstacle, Origin, Result, Site, Speller, Transaction, TransactionId,
};

use crate::source::{
    decode::{RowsEvent, TableMap},
    definition::Table,
    log::Author,
    position::{Numbering, Point},
};

pub(super) enum Piece {
    Rows(Arc<TableMap>, RowsEvent, Point),
    Truncate(Arc<Table>, Author, Point),
}

#[derive(Default)]
pub(super) struct Pending {
    pub bytes: usize,
    /// Only those that change a followed table.
    transactions: Vec<Transaction>,
    /// Each with an index into `transactions`.
    pieces: Vec<(u32, Piece)>,
}

impl Pending {
    pub(super) fn push(&mut self, transaction: &Transaction, piece: Piece) {
        if !self.ends_with(&transaction.id) {
            self.transactions.push(transaction.clone());
        }
        self.bytes += size_of::<Piece>();
        if let Piece::Rows(_, event, _) = &piece {
            self.bytes += event.len();
        }
        self.pieces.push((self.transactions.len() as u32 - 1, piece));
    }

    pub(super) fn len(&self) -> usize {
        self.pieces.len()
    }

    /// Forgets what a transaction has done since there were `mark` pieces.
    pub(super) fn roll_back(&mut self, id: &TransactionId, mark: usize) {
        let own = self
            .pieces
            .iter()
            .rev()
            .take_while(|(index, _)| self.transactions[*index as usize].id == *id);
        self.pieces.truncate(mark.max(self.pieces.len() - own.count()));
    }

    pub(super) fn decode(self, spell: Speller) -> Result<Decoded> {
        let (mut events, mut origin) =
            (EventsBuilder::default(), Origin::new(self.transactions, spell));
        for (index, piece) in self.pieces {
            let first = events.order();
            let (at, server, thread) = match piece {
                Piece::Rows(map, event, at) => {
                    map.decode(&event, index, &mut events)
                        .map_err(|error| error.blocking(Obstacle::Event, &at))?;
                    (at, event.server, event.thread)
                }
                Piece::Truncate(table, author, at) => {
                    events.truncate(&table.schema, index)?;
                    (at, author.server, Some(author.thread))
                }
            };
            let at = TransactionId { partition: at.base, number: at.number };
            origin.sites.push(Site {
                first,
                at,
                spell: Numbering::Offset.speller(),
                server,
                thread,
            });
        }
        Ok(Decoded { origin, events: events.finish()? })
    }

    fn ends_with(&self, id: &TransactionId) -> bool {
        self.transactions.last().is_some_and(|last| last.id == *id)
    }
}

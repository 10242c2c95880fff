//! What the log does to one table while some of it is being copied.

use foldhash::HashSet;
use weir_model::{Decoded, Event, TableName};

/// Past this many, it is cheaper to read a chunk again than to remember them.
const MAX_KEYS: usize = 200_000;

pub(super) struct Watch {
    pub table: TableName,
    /// Transactions that have ended since the watch began, on any table.
    pub transactions: u64,
    /// The value of `transactions` after the last one that changed the table.
    pub last_change: u64,
    /// The identities of the keys that changed. `None` if any might have.
    pub keys: Option<HashSet<Vec<u8>>>,
}

impl Watch {
    pub(super) fn new(table: TableName) -> Self {
        Self { table, transactions: 0, last_change: 0, keys: Some(HashSet::default()) }
    }

    /// The open transaction changes this table.
    pub(super) fn note_change(&mut self, table: &TableName) {
        if *table == self.table {
            self.last_change = self.transactions + 1;
        }
    }

    pub(super) fn note_keys(&mut self, decoded: &Decoded) {
        for event in decoded.events.iter().filter(|event| event.schema().name == self.table) {
            match (event, &mut self.keys) {
                (Event::Changes(batch), Some(keys)) if keys.len() < MAX_KEYS => {
                    let images = 0..batch.rows.len() as u32;
                    keys.extend(images.map(|image| batch.rows.identity(image, &batch.schema.key)));
                }
                _ => self.keys = None,
            }
        }
    }
}

//! The events that only MariaDB has, but for its compressed rows.

use mysql_async::binlog::events::Event;
use weir_model::{Position, TransactionId};

use super::Begin;
use crate::source::{decode::Input, position::Numbering};

pub(super) const GTID: u8 = 162;
pub(super) const GTID_LIST: u8 = 163;
pub(super) const COMPRESSED_QUERY: u8 = 165;
/// A statement's text, a note for crash recovery, and the start of encryption on disk.
pub(super) const IRRELEVANT: [u8; 3] = [160, 161, 164];

const STANDALONE: u64 = 1;
const HAS_COMMIT_ID: u64 = 2;
const PREPARED_XA: u64 = 64;
const HAS_XID: u64 = PREPARED_XA | 128;
/// In the extra flags. `binlog_alter_two_phase` logs an ALTER as it begins, and again as it ends.
const START_OR_ROLLBACK_ALTER: u64 = 2 | 8;

/// Also says whether it stands for a BEGIN.
pub(super) fn begin(event: &Event) -> Option<(Begin, bool)> {
    let (header, mut input) = (event.header(), Input(event.data()));
    let (number, domain, flags) = (input.little(8)?, input.little(4)?, input.little(1)?);
    let (gtid, time) = (
        Some(id(domain, header.server_id().into(), number)),
        i64::from(header.timestamp()) * 1_000_000,
    );
    input.take(if flags & HAS_COMMIT_ID == 0 { 0 } else { 8 })?;
    let extra = input.little(1).filter(|_| flags & HAS_XID == 0).unwrap_or(0);
    let (xa, void) = (flags & PREPARED_XA != 0, extra & START_OR_ROLLBACK_ALTER != 0);
    Some((Begin { gtid, committed: time, logged: time, xa, void }, flags & STANDALONE == 0))
}

pub(super) fn earlier(event: &Event) -> Option<Position> {
    const COUNT_BITS: u32 = 28;
    let (mut input, mut position) = (Input(event.data()), Position::default());
    for _ in 0..input.little(4)? % (1 << COUNT_BITS) {
        Numbering::Domain
            .add(&mut position, &id(input.little(4)?, input.little(4)?, input.little(8)?));
    }
    Some(position)
}

fn id(domain: u64, server: u64, number: u64) -> TransactionId {
    TransactionId { partition: format!("{domain}-{server}").into(), number }
}

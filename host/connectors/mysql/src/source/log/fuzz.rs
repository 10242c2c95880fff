//! Damaged events become unreadable entries, or others, but always leave a point to go on from.

use super::{Entry, entry::Interpreter, mariadb, xa::Branches};
use crate::source::fixtures::{self, bytes, compress};

/// The format description and MySQL's GTIDs, which are the driver's to parse.
const OF_THE_DRIVER: [u8; 5] = [15, 33, 34, 35, 42];
/// Stands between events, each of which is its type and then its data.
const GAP: u8 = b'|';

fn query(kind: u8, text: &[u8]) -> Vec<u8> {
    let header = bytes("09000000 00000000 04 0000 0700 04 2d002d002d00");
    [&[kind][..], &header, b"shop\0", text].concat()
}

/// Returns a letter for each entry.
fn interpret(log: &[u8]) -> String {
    let (mut interpreter, mut branches) = (Interpreter::default(), Branches::default());
    let events = log.split(|&byte| byte == GAP).filter_map(<[u8]>::split_first);
    let letter = |(&kind, data): (&u8, &[u8])| {
        let mut item = interpreter.item(&fixtures::event(kind, data));
        let point = &interpreter.point;
        assert!(point.position().last(&point.base) <= Some(point.number));
        assert!(!(item.ends && interpreter.in_transaction()));
        match (branches.divert(&mut item), item.entry) {
            (Some(_), _) => 'X',
            (_, Entry::Begin(_)) => 'B',
            (_, Entry::Statement(..)) => 'S',
            (_, Entry::Map(_) | Entry::Rows(_)) => 'R',
            (_, Entry::Earlier(_)) => 'E',
            (_, Entry::Unreadable(_)) => 'U',
            _ => 'n',
        }
    };
    events.filter(|(kind, _)| !OF_THE_DRIVER.contains(kind)).map(letter).collect()
}

#[test]
fn fuzz_events() {
    let rotate = [&bytes("04 0400000000000000")[..], b"binlog.000007"].concat();
    let begin = |flags: &str| bytes(&format!("a2 3900000000000000 00000000 {flags}"));
    let earlier = bytes("a3 01000000 00000000 01000000 3800000000000000");
    let (map, rows) = (bytes("13 010000000000 0100"), bytes("17 010000000000 0100 01 01 00 07"));
    let compressed = query(mariadb::COMPRESSED_QUERY, &compress("TRUNCATE é".as_bytes()));
    let [end, commit] = ["END", "COMMIT"].map(|it| query(2, format!("XA {it} X'61'").as_bytes()));
    let logs = [
        (vec![earlier, begin("02 0100000000000000 00"), map, rows.clone(), bytes("10")], "nEBRRn"),
        (vec![begin("01 00"), compressed, begin("01 02"), bytes("1a")], "nBSBU"),
        (vec![begin("40"), rows, end, bytes("26 00"), begin("81"), commit], "nBnSnBX"),
    ];
    let seeds = logs.map(|(events, expected)| {
        let log = [vec![rotate.clone()], events].concat().join(&GAP);
        assert_eq!(interpret(&log), expected);
        log
    });
    weir_fuzz::fuzz(&seeds, &["|", "16777215", "\u{2}", "\u{4}"], interpret);
}

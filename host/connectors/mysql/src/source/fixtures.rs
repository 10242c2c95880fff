//! What the tests make up in place of a server.

use std::sync::Arc;

use flate2::{Compression, read::ZlibEncoder};
use mysql_async::binlog::{
    BinlogVersion,
    events::{BinlogEventHeader, Event, FormatDescriptionEvent},
};

use super::{
    charset::Charset,
    definition::{ColumnDefinition, Definition, Table},
};

/// It has no checksum, and says that it ends at offset 1000.
pub(super) fn event(kind: u8, body: &[u8]) -> Event {
    let [time, server, size, end] =
        [1, 1, (BinlogEventHeader::LEN + body.len()) as u32, 1000].map(u32::to_le_bytes);
    let bytes = [&time[..], &[kind], &server, &size, &end, &[0, 0], body].concat();
    Event::read(&FormatDescriptionEvent::new(BinlogVersion::Version4), &bytes[..]).unwrap()
}

/// Spaces between the digits are for the reader.
pub(super) fn bytes(digits: &str) -> Vec<u8> {
    hex::decode(digits.replace(' ', "")).unwrap()
}

/// As MariaDB does it.
pub(super) fn compress(plain: &[u8]) -> Vec<u8> {
    let mut stored = [&[0x82][..], &(plain.len() as u16).to_be_bytes()].concat();
    std::io::copy(&mut ZlibEncoder::new(plain, Compression::default()), &mut stored).unwrap();
    stored
}

/// Of `shop.t`, whose columns are `c0`, `c1` and so on, and whose key is the first.
pub(super) fn definition<'a>(types: impl IntoIterator<Item = &'a str>) -> Definition {
    let column = |(index, text): (usize, &str)| {
        let (declared, collation) = text.split_once(" collate ").unwrap_or((text, ""));
        ColumnDefinition {
            name: format!("c{index}"),
            declared: declared.into(),
            collation: collation.into(),
            nullable: index > 0,
            is_virtual: declared.ends_with(" virtual"),
            auto_increment: false,
        }
    };
    Definition {
        database: "shop".into(),
        table: "t".into(),
        columns: types.into_iter().enumerate().map(column).collect(),
        key: vec!["c0".into()],
        key_index: "PRIMARY".into(),
        collation: "utf8mb4_bin".into(),
        transactional: true,
        ..Definition::default()
    }
}

pub(super) fn table(definition: &Definition) -> Arc<Table> {
    let charset = |name: &str| match name {
        "utf16" => Charset::Utf16 { big_endian: true },
        "utf32" => Charset::Utf32,
        "gb18030" => Charset::Table(Arc::new([(0x61, 'a'), (0xd6d0, '中')].into_iter().collect())),
        _ => Charset::Utf8,
    };
    let charsets = definition.charsets().map(|name| (name.to_owned(), charset(name))).collect();
    Arc::new(Table::new(definition, &charsets).unwrap())
}

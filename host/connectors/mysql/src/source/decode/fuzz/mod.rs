//! Damaged table maps, row events and values are refused, or come to well-formed batches.

mod documents;

use std::sync::Arc;

use serde::de::IgnoredAny;
use weir_fuzz::fuzz;
use weir_model::{Batch, Error, Event, EventsBuilder, Result, Type, Value, text};

use super::{RowsEvent, RowsForm, TableMap};
use crate::source::{
    definition::Table,
    fixtures::{self, bytes, compress},
};

const INSERT: u8 = 30;
const UPDATE: u8 = 31;
const DELETE: u8 = 32;
const AMEND: u8 = 39;

/// A declaration, its type and metadata in a table map, a stored value, and what that means.
type Sample = [&'static str; 4];

const MYSQL: [Sample; 32] = [
    ["int", "03", "07000000", "7"],
    ["json", "f5 04", "0d000000 00 0100 0c00 0b00 0100 040100 61", r#"{"a": true}"#],
    ["tinyint", "01", "ff", "-1"],
    ["smallint unsigned", "02", "ffff", "65535"],
    ["mediumint", "09", "000080", "-8388608"],
    ["bigint unsigned", "08", "ffffffffffffffff", "18446744073709551615"],
    ["float", "04 04", "0000c03f", "1.5"],
    ["double", "05 08", "000000000000f83f", "1.5"],
    ["decimal(14,4)", "f6 0e04", "7ef204c72dfb2d", "-1234567890.1234"],
    ["decimal(10,10)", "f6 0a0a", "9dcd650001", "0.5000000001"],
    ["decimal(2,1)", "f6 0201", "7ffe", "-0.1"],
    ["bit(10)", "10 0201", "0201", "513"],
    ["year", "0d", "7c", "2024"],
    ["date", "0a", "5dd00f", "2024-02-29"],
    ["time(1)", "13 01", "4b9105ce", "-838:59:58.5"],
    ["datetime", "12 00", "8000000000", "0000-00-00T00:00:00"],
    ["datetime(6)", "12 06", "99b2bb7efa 01e240", "2024-02-29T23:59:58.123456"],
    ["timestamp(3)", "11 03", "65e11a7e 04ce", "2024-02-29T23:59:58.123Z"],
    ["varchar(300) collate utf8mb4_bin", "0f b004", "0200 c3a9", "é"],
    ["char(4) collate utf32_bin", "fe fe10", "04 0001f600", "😀"],
    ["char(100) collate utf16_bin", "fe ee90", "0600 00e9d83dde00", "é😀"],
    ["text collate gb18030_bin", "fc 02", "0700 61d6d09439fc36", "a中😀"],
    ["binary(4)", "fe fe04", "02 0102", "01020000"],
    ["varbinary(4)", "0f 0400", "01 ff", "ff"],
    ["mediumblob", "fc 03", "010000 ff", "ff"],
    ["point", "ff 04", "04000000 e6100000", "e6100000"],
    ["vector(1)", "f2 04", "04000000 0000c03f", "0000c03f"],
    ["uuid", "fe fe10", "01 ab", "ab000000-0000-0000-0000-000000000000"],
    ["inet4", "fe fe04", "01 0a", "10.0.0.0"],
    ["inet6", "fe fe10", "02 fe80", "fe80::"],
    ["enum('a','b') collate utf8mb4_bin", "fe f701", "02", "b"],
    ["set('a','b','c') collate utf8mb4_bin", "fe f801", "05", "a,c"],
];

/// The last is the hash of a long unique index, which the definition lacks.
const MARIADB: [Sample; 6] = [
    ["int", "03", "07000000", "7"],
    ["text collate utf8mb4_bin", "8c 02", "0700 8908 4b4c840000", "aaaaaaaa"],
    ["varbinary(9)", "8d 0a00", "02 00ff", "ff"],
    ["enum('a','?') collate utf8mb4_bin", "fe f701", "01", "a"],
    ["int virtual", "03", "08000000", "8"],
    ["", "08", "0102030405060708", ""],
];

fn table(samples: &[Sample]) -> Arc<Table> {
    let declared = samples.iter().map(|it| it[0]).filter(|it| !it.is_empty());
    fixtures::table(&fixtures::definition(declared))
}

fn logged_map(samples: &[Sample]) -> Vec<u8> {
    let types = Vec::from_iter(samples.iter().map(|it| bytes(it[1])[0]));
    let metadata = Vec::from_iter(samples.iter().flat_map(|it| bytes(it[1]).split_off(1)));
    let counted = |part: Vec<u8>| [vec![part.len() as u8], part].concat();
    [b"\x04shop\0\x01t\0".to_vec(), counted(types), counted(metadata)].concat()
}

fn map(samples: &[Sample]) -> TableMap {
    TableMap::new(table(samples), &logged_map(samples), samples == MARIADB).unwrap()
}

fn image(samples: &[Sample]) -> Vec<u8> {
    let nulls = vec![0; samples.len().div_ceil(8)];
    nulls.into_iter().chain(samples.iter().flat_map(|it| bytes(it[2]))).collect()
}

/// The event's type, and then its data. `columns` is their count and their bitmaps.
fn rows(kind: u8, columns: &str, images: &[u8]) -> Vec<u8> {
    let extra = if (INSERT..=AMEND).contains(&kind) { "0200" } else { "" };
    [&[kind][..], &bytes(&format!("010000000000 0100 {extra} {columns}")), images].concat()
}

fn decode(map: &TableMap, rows: &[u8]) -> Result<Batch> {
    let form = rows.first().and_then(|&kind| RowsForm::of(kind));
    let form = form.ok_or_else(|| Error::invalid("it is another event"))?;
    let event = RowsEvent::new(&fixtures::event(rows[0], &rows[1..]), form, None);
    let mut events = EventsBuilder::default();
    map.is_blank(&event);
    map.decode(&event, 0, &mut events)?;
    let Some(Event::Changes(batch)) = events.finish()?.pop() else { panic!("there is no batch") };
    Ok(batch)
}

fn shown(batch: &Batch, row: u32) -> Vec<String> {
    let show = |column| match batch.rows.get(row, column) {
        Value::Text(text) => text.to_owned(),
        Value::Bytes(bytes) => hex::encode(bytes),
        Value::Float(number) => number.to_string(),
        value => value.to_string(),
    };
    (0..batch.schema.columns.len()).map(show).collect()
}

/// Checks a batch, and says which way the decoder went.
fn judge(decoded: Result<Batch>) -> String {
    let batch = match decoded {
        Ok(batch) => batch,
        Err(error) => return error.message,
    };
    let images = Vec::from_iter(batch.changes.iter().flat_map(|change| change.images()));
    assert!(images.iter().copied().eq(0..batch.rows.len() as u32));
    for (column, values) in batch.schema.columns.iter().zip(batch.rows.columns()) {
        assert_eq!(values.arrow().len(), images.len());
        for row in 0..images.len() {
            let Value::Text(value) = values.get(row) else { continue };
            let mut spelled = Vec::new();
            text::normalise(column.ty, value, &mut spelled);
            assert_eq!(String::from_utf8_lossy(&spelled), value, "{:?}", column.ty);
            assert!(column.ty != Type::Json || is_json(value), "{value}");
        }
    }
    format!("{} {}", batch.rows.are_whole(), "row".repeat(images.len().min(4)))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn fuzz_rows(samples: &[Sample], seeds: &[Vec<u8>]) {
    let map = map(samples);
    for seed in seeds {
        decode(&map, seed).unwrap();
    }
    let meant = Vec::from_iter(samples.iter().map(|it| it[3]).filter(|it| !it.is_empty()));
    assert_eq!(shown(&decode(&map, &seeds[0]).unwrap(), 0), meant);
    fuzz(seeds, &[], |input| judge(decode(&map, input)));
}

#[test]
fn fuzz_mysql_rows() {
    let (whole, key) = (image(&MYSQL), image(&MYSQL[..1]));
    let diff = bytes("01 01 00 09000000 00 03242e61 03050900");
    let seeds = [
        rows(INSERT, "20 ffffffff", &whole),
        rows(UPDATE, "20 ffffffff ffffffff", &[&whole[..], &bytes("feffffff 08000000")].concat()),
        rows(UPDATE, "20 01000000 0f000000", &[key.clone(), image(&MYSQL[..4])].concat()),
        rows(DELETE, "20 01000000", &key.repeat(3)),
        rows(AMEND, "20 ffffffff 02000000", &[whole, diff.clone()].concat()),
        rows(AMEND, "20 01000000 02000000", &[key, diff].concat()),
    ];
    assert_eq!(shown(&decode(&map(&MYSQL), &seeds[4]).unwrap(), 1)[1], r#"{"a": 9}"#);
    fuzz_rows(&MYSQL, &seeds);
}

#[test]
fn fuzz_mariadb_rows() {
    let (whole, key) = (image(&MARIADB), image(&MARIADB[..1]));
    let seeds = [
        rows(23, "06 3f", &whole),
        rows(24, "06 01 3f", &[key, whole.clone()].concat()),
        rows(166, "06 3f", &compress(&whole.repeat(2))),
        rows(167, "06 3f 3f", &compress(&whole.repeat(2))),
    ];
    fuzz_rows(&MARIADB, &seeds);
}

#[test]
fn fuzz_table_maps() {
    for (samples, columns) in [(&MYSQL[..], "20 ffffffff"), (&MARIADB[..], "06 3f")] {
        let (table, insert) = (table(samples), rows(INSERT, columns, &image(samples)));
        fuzz(&[logged_map(samples)], &[], |input| {
            let map = TableMap::new(table.clone(), input, samples == MARIADB);
            judge(map.and_then(|map| decode(&map, &insert)))
        });
    }
}

/// Damage to a long row seldom gets past the columns before it.
#[test]
fn fuzz_single_values() {
    let maps = MYSQL.map(|sample| map(&[sample]));
    let seeds = (0..).zip(MYSQL).map(|(index, sample)| [vec![index], image(&[sample])].concat());
    fuzz(&Vec::from_iter(seeds), &[], |input| {
        let (&index, image) = input.split_first().unwrap_or((&0, &[]));
        let index = usize::from(index) % MYSQL.len();
        judge(decode(&maps[index], &rows(INSERT, "01 01", image))) + MYSQL[index][0]
    });
}

fn value(declared: &'static str, logged: &'static str, stored: &'static str) -> Option<String> {
    let samples = [[declared, logged, stored, ""]];
    shown(&decode(&map(&samples), &rows(INSERT, "01 01", &image(&samples))).ok()?, 0).pop()
}

#[test]
fn a_time_that_no_server_stores_is_refused() {
    assert_eq!(value("date", "0a", "a1d10f"), None, "month 13");
    assert_eq!(value("date", "0a", "21f05d"), None, "year 12024");
    assert_eq!(value("time", "13 00", "80003c"), None, "second 60");
    assert_eq!(value("time(2)", "13 02", "800000 64"), None, "100 hundredths");
    assert_eq!(value("datetime", "12 00", "99b2bb8000"), None, "hour 24");
    assert_eq!(value("datetime", "12 00", "0000000000"), None, "the least number");
}

#[test]
fn zero_has_no_sign() {
    assert_eq!(value("decimal(2,1)", "f6 0201", "7fff").unwrap(), "0.0");
    assert_eq!(value("time(1)", "13 01", "7fffffff").unwrap(), "00:00:00.0");
}

#[test]
fn text_that_ends_within_a_character_is_refused() {
    assert_eq!(value("text collate utf16_bin", "fc 02", "0300 006100"), None);
    assert_eq!(value("text collate utf32_bin", "fc 02", "0500 0000006100"), None);
}

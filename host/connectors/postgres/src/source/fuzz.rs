//! Damaged messages and values are refused, or come to well-formed rows.

use std::sync::Arc;

use bytes::BufMut;
use weir_fuzz::fuzz;
use weir_model::{ArrayBuilder, BatchBuilder, Result, Type, Value};

use super::{
    definition::{Attribute, Definition, Table},
    layout::Layout,
    log::{Field, Images, Message},
    value::{self, Reading},
};

/// Each type, with a value as the server prints it.
const COLUMNS: [(&str, &str); 13] = [
    ("integer", "-7"),
    ("text", "é"),
    ("character(4)", "a b "),
    ("boolean", "t"),
    ("real", "1.1754944e-38"),
    ("double precision", "-Infinity"),
    ("numeric(5,2)", "1.50"),
    ("bytea", r"\x00ff"),
    ("jsonb", r#"{"a": 1}"#),
    ("date", "2024-02-29"),
    ("time(3) without time zone", "24:00:00"),
    ("timestamp(0) without time zone", "0044-03-15 12:00:00 BC"),
    ("timestamp with time zone", "2024-02-29 23:59:58.5+00"),
];
/// The tag of log data, and its header.
const KIND_AT: usize = 25;

fn table() -> Arc<Table> {
    let column = |(number, (declared, _)): (i16, (&str, &str))| Attribute {
        number,
        name: format!("c{number}"),
        type_oid: 25,
        modifier: -1,
        declared: declared.into(),
        labels: Vec::new(),
        operators: None,
        is_nullable: number > 1,
        is_generated: false,
        stamp: String::new(),
    };
    let columns = (1..).zip(COLUMNS).map(column).collect();
    Arc::new(Table::new(&Definition { columns, key: vec![1], ..Definition::default() }))
}

fn message(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[b'w'; KIND_AT][..], &[kind], &parts.concat()].concat()
}

/// The first `texts` cells have values, and the others are `rest`.
fn tuple(tag: u8, texts: usize, rest: u8) -> Vec<u8> {
    let mut data = vec![tag, 0, COLUMNS.len() as u8];
    for (_, text) in &COLUMNS[..texts] {
        data.put_u8(b't');
        data.put_u32(text.len() as u32);
        data.put_slice(text.as_bytes());
    }
    data.put_bytes(rest, COLUMNS.len() - texts);
    data
}

fn relation() -> Vec<u8> {
    let mut data = message(b'R', &[&[0; 4], b"public\0t\0d", &[0, COLUMNS.len() as u8]]);
    for number in 1..=COLUMNS.len() {
        data.put_u8((number == 1).into());
        data.put_slice(format!("c{number}\0").as_bytes());
        data.put_u32(25);
        data.put_i32(-1);
    }
    data
}

/// Takes a message as far as the follower would, and says what it came to.
fn follow(table: &Arc<Table>, fields: &[Field], data: &[u8]) -> Result<String> {
    match Message::parse(data.to_vec().into())? {
        Message::Relation { fields, .. } if table.definition.fits(&fields) => {
            let update = message(b'U', &[&[0; 4], &tuple(b'N', 2, b'u')]);
            Ok(follow(table, &fields, &update)? + "laid out")
        }
        Message::Row { change, .. } => {
            let (layout, mut images) = (Layout::new(table, 0, fields), Images::default());
            let mut batch = BatchBuilder::new(table.schema.clone());
            change.read(layout.width, &mut images)?;
            let (old, new) = layout.decode(&images, false, &mut batch)?;
            let kind = data[KIND_AT];
            assert_eq!((old.is_some(), new.is_some()), (kind != b'I', kind != b'D'));
            let (rows, count) = (batch.finish()?.rows, old.iter().chain(&new).count());
            assert!(rows.columns().iter().all(|column| column.arrow().len() == count));
            Ok(format!("{} {}", char::from(kind), "lacks".repeat(rows.absences().count())))
        }
        other => Ok(format!("{other:?}").chars().take(5).collect()),
    }
}

#[test]
fn fuzz_messages() {
    let Ok(Message::Relation { fields, .. }) = Message::parse(relation().into()) else {
        panic!("it is no relation");
    };
    let (table, oid, all) = (table(), &[0; 4][..], COLUMNS.len());
    let seeds = [
        relation(),
        [b'k'; 18].into(),
        message(b'B', &[&[1; 20]]),
        message(b'C', &[&[1; 25]]),
        message(b'T', &[&[0, 0, 0, 2, 0], oid, oid]),
        message(b'M', &[b"weir"]),
        message(b'I', &[oid, &tuple(b'N', all, b'n')]),
        message(b'U', &[oid, &tuple(b'N', 3, b'u')]),
        message(b'U', &[oid, &tuple(b'O', all, b'n'), &tuple(b'N', 1, b'u')]),
        message(b'D', &[oid, &tuple(b'K', 1, b'n')]),
    ];
    for seed in &seeds {
        follow(&table, &fields, seed).unwrap();
    }
    fuzz(&seeds, &["I", "U", "D", "K", "O", "N", "n", "u", "t"], |input| {
        follow(&table, &fields, input).unwrap_or_else(|error| error.message)
    });
}

/// As a cursor would hold it.
fn respelled(declared: &str, printed: &[u8]) -> Option<String> {
    let ty = value::column("c", declared).ty;
    let mut column = ArrayBuilder::new(ty.layout());
    Reading::of(declared).push(Some(printed), &mut column)?;
    Some(match column.finish().ok()?.get(0) {
        Value::Int(number) if ty == Type::Bool => ["f", "t"][number as usize].into(),
        value => value::spell(value),
    })
}

#[test]
fn fuzz_values() {
    assert!(COLUMNS.iter().all(|(declared, it)| respelled(declared, it.as_bytes()).is_some()));
    let seeds = COLUMNS.map(|(declared, printed)| format!("{printed}|{declared}"));
    let words = ["NaN", "infinity", "e999", "+00", "-05:30", ":60", ".999999999", "(255)", "[]"];
    fuzz(&seeds, &words, |input| {
        let at = input.iter().rposition(|&byte| byte == b'|').unwrap_or(0);
        let declared = String::from_utf8_lossy(input.get(at + 1..).unwrap_or_default());
        let spelled = respelled(&declared, &input[..at]);
        if let Some(spelled) = &spelled {
            assert_eq!(respelled(&declared, spelled.as_bytes()).as_ref(), Some(spelled));
        }
        format!("{:?} {}", value::column("c", &declared).ty, spelled.is_some())
    });
}

//! Each codec reads back what it writes.

use std::sync::Arc;

use fastrand::Rng;
use weir_manifest::{Encoding, Format, OnUnfit, TableSet};
use weir_model::*;

use crate::{Builtin, Encoded, Encoder, Outgoing};

const FORMATS: [Format; 6] = [
    Format::CanalJson,
    Format::DebeziumJson,
    Format::MaxwellJson,
    Format::OggJson,
    Format::Jsonl,
    Format::Csv,
];
const TYPES: [Type; 17] = [
    Type::Int64,
    Type::Bool,
    Type::Int16,
    Type::Int32,
    Type::UInt64,
    Type::Float32,
    Type::Float64,
    Type::Decimal { precision: 65, scale: 30 },
    Type::Decimal { precision: 7, scale: 0 },
    Type::Text,
    Type::Bytes,
    Type::Json,
    Type::Date,
    Type::Time { digits: 6 },
    Type::DateTime { digits: 3 },
    Type::DateTime { digits: 6 },
    Type::Timestamp { digits: 6 },
];

fn push(ty: Type, random: &mut Rng, column: &mut ArrayBuilder) {
    let letters = ['a', ' ', '"', '\\', ',', ';', '\n', '\r', '\0', '0', '.', 'é', '🌊'];
    let words =
        String::from_iter((0..random.usize(..6)).map(|_| letters[random.usize(..letters.len())]));
    let instant = text::instant(
        random.i64(-62_000_000_000..253_000_000_000) * 1_000_000 + random.i64(0..1000) * 1000,
    );
    let sign = if random.bool() { "-" } else { "" };
    let spelled = match ty {
        Type::Bool | Type::Int16 | Type::Int32 | Type::Int64 => {
            return column.push(Value::Int(random.i64(ty.integers())));
        }
        Type::UInt64 => return column.push(Value::UInt(random.u64(..))),
        Type::Float32 => {
            return column
                .push(Value::Float((random.f32() * 10_f32.powi(random.i32(-30..30))).into()));
        }
        Type::Float64 => {
            return column.push(Value::Float(-random.f64() * 10_f64.powi(random.i32(-300..300))));
        }
        Type::Bytes => {
            return column.push(Value::Bytes(&Vec::from_iter(
                (0..random.usize(..5)).map(|_| random.u8(..)),
            )));
        }
        // That one is `1234` in base64.
        Type::Decimal { scale: 0, .. } if random.bool() => "-2658824".into(),
        Type::Decimal { scale: 0, .. } => format!("{sign}{}", random.u32(..10_000)),
        Type::Decimal { .. } if random.bool() => {
            format!("{sign}0.{:030}", random.u64(..) >> random.u32(..64))
        }
        Type::Decimal { .. } => format!(
            "{sign}{}.{}",
            random.u128(..10_u128.pow(35)) >> random.u32(..120),
            random.u64(..)
        ),
        Type::Json => serde_json::json!([words, {"n": random.u64(..)}]).to_string(),
        Type::Date => instant[..10].to_owned(),
        Type::Time { .. } => format!("{sign}{:02}{}", random.u32(..838), &instant[13..26]),
        Type::DateTime { .. } => instant[..23].to_owned(),
        Type::Timestamp { .. } => instant,
        _ => words,
    };
    column.push_with(|out| text::normalise(ty, &spelled, out)).unwrap();
}

/// The first column is the key, and an update keeps it.
fn random_batch(schema: &Arc<Schema>, only_inserts: bool, random: &mut Rng) -> Batch {
    let mut batch = BatchBuilder::new(schema.clone());
    for order in 0..20 {
        let (key, kind) = (random.i64(..), if only_inserts { 0 } else { random.u8(..3) });
        let mut image = || {
            batch.columns[0].push(Value::Int(key));
            for (column, &ty) in batch.columns.iter_mut().zip(&TYPES).skip(1) {
                if random.u8(..6) == 0 {
                    column.push(Value::Null)
                } else {
                    push(ty, random, column)
                }
            }
            batch.end_image()
        };
        let (old, new) = ((kind != 0).then(&mut image), (kind != 1).then(&mut image));
        batch.changes.push(Change { old, new, stamp: Stamp { transaction: 0, order } });
    }
    let transaction = Transaction { id: id(1), committed: Some(1_700_000_000_000_000) };
    let origin = Arc::new(Origin::new(vec![transaction], |_| String::new()));
    Batch {
        provenance: Some(Provenance {
            table: schema.name.clone(),
            origin,
            ordinals: Default::default(),
        }),
        ..batch.finish().unwrap()
    }
}

fn id(number: u64) -> TransactionId {
    TransactionId { partition: "t/0".into(), number }
}

fn spell(batch: &Batch) -> Vec<String> {
    let image =
        |row: u32| Vec::from_iter((0..TYPES.len()).map(|column| batch.rows.get(row, column)));
    batch
        .changes
        .iter()
        .map(|it| format!("{:?} to {:?}", it.old.map(image), it.new.map(image)))
        .collect()
}

fn messages(format: Format, batch: &Batch) -> Vec<Message> {
    let mut encoder =
        Encoder::new(Encoding { format, schemas: true, on_unfit: OnUnfit::Stop }, "p", true);
    let Encoded { header, messages, .. } =
        encoder.encode(&Write::Changes(batch.clone())).unwrap().unwrap();
    let message = |(Outgoing { key, value, .. }, number)| Message {
        key: key.map(Into::into),
        ..Message::new(id(number), "t".into(), value.map(|value| format!("{header}{value}").into()))
    };
    messages.into_iter().zip(1..).map(message).collect()
}

/// As a target's table would give it.
fn table() -> (Arc<Schema>, Tables) {
    let columns = TYPES.iter().enumerate().map(|(index, &ty)| Column {
        typing: Typing::Target,
        ..Column::new(format!("c\"{index}"), ty)
    });
    let schema = Arc::new(Schema::new(TableName::new("", "t"), columns.collect(), vec![0]));
    (schema.clone(), [(schema.name.clone(), Known { schema, is_complete: true })].into())
}

#[tokio::test]
async fn each_format_reads_back_what_it_wrote() {
    let (schema, tables) = table();
    for (format, seed) in
        FORMATS.into_iter().flat_map(|format| (0..50).map(move |seed| (format, seed)))
    {
        let batch = random_batch(
            &schema,
            matches!(format, Format::Jsonl | Format::Csv),
            &mut Rng::with_seed(seed),
        );

        let converted = Builtin { format, wanted: TableSet::all() }
            .convert(&messages(format, &batch), &tables)
            .await
            .unwrap();

        assert!(converted.faults.is_empty(), "{format:?}, seed {seed}: {:?}", converted.faults);
        let [Event::Changes(read)] = &converted.events[..] else {
            panic!("{format:?} gives no single batch")
        };
        assert_eq!(read.changes.len(), batch.changes.len());
        for (read, written) in spell(read).iter().zip(&spell(&batch)) {
            assert_eq!(read, written, "{format:?}, seed {seed}");
        }
    }
}

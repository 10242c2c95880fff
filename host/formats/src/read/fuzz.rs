//! A damaged message is read or refused whole, and spoils no other.

use std::iter;

use weir_manifest::{Format, TableSet};
use weir_model::*;

use super::Builtin;

/// The target's columns after `id`, named from `a` on. So one flipped bit gives a value another type.
const TYPES: [Type; 14] = [
    Type::Bool,
    Type::Int16,
    Type::UInt64,
    Type::Float32,
    Type::Float64,
    Type::Decimal { precision: 9, scale: 2 },
    Type::Number,
    Type::Text,
    Type::Bytes,
    Type::Json,
    Type::Date,
    Type::Time { digits: 6 },
    Type::DateTime { digits: 3 },
    Type::Timestamp { digits: 6 },
];
/// Stands between a seed's key and its value.
const KEY_MARK: u8 = b'~';
const WORDS: &str = r#"null true "" {} [] "a": "id":1, "id", , ; " \u0000 \ud83c é İ ~ - . 0 1e999 1E-999
    9223372036854775807 -9223372036854775808 18446744073709551616 2147483647 -2147483648 65535 16383
    ==  __debezium_unavailable_value 0000-00-00 9999-12-31 T23:59:60 +23:59 .999999999 Nano unsigned"#;

struct Case {
    format: Format,
    /// Inserts a row that has only an `id`.
    neighbour: &'static str,
    seeds: &'static [&'static str],
}

const OGG: Case = Case {
    format: Format::OggJson,
    neighbour: r#"{"table":"t","op_type":"I","after":{"id":7}}"#,
    seeds: &[
        r#"{"table":"t","op_type":"I","op_ts":"2024-02-29 23:59:58.5","primary_keys":["id"],"after":{"id":1,"a":true,"f":1.50,"h":"é\n"}}"#,
        r#"{"table":"t","op_type":"U","before":{"id":1,"k":"2024-02-29"},"after":{"ID":2,"m":"2024-02-29:23:59:58.120","i":"AP8="}}"#,
        r#"{"table":"t","op_type":"D","before":{"id":1,"n":"2024-03-01T01:00:00+02:00"}} {"table":"t","op_type":"T"}"#,
    ],
};
const CANAL: Case = Case {
    format: Format::CanalJson,
    neighbour: r#"{"table":"t","type":"INSERT","data":[{"id":"7"}]}"#,
    seeds: &[
        r#"{"table":"t","type":"INSERT","es":1700000000000,"pkNames":["id"],"mysqlType":{"id":"int(11)","f":"decimal(9,2)"},"data":[{"id":"1","f":"1.5"},{"id":"2","f":null}]}"#,
        r#"{"table":"t","type":"UPDATE","mysqlType":{"h":"enum('x','y')","i":"blob"},"data":[{"id":"1","h":"2","i":"ÿ\u0000"}],"old":[{"h":"1"}]}"#,
        r#"{"table":"t","type":"DELETE","mysqlType":{"l":"time(6)","m":"timestamp(3)"},"data":[{"id":"1","l":"-838:59:58.5","m":"2024-02-29 23:59:58"}]}"#,
        r#"{"table":"t","type":"INIT","mysqlType":{"h":"set('x','y')","c":"bit(64)","j":"json"},"data":[{"id":"1","h":"3","c":"5","j":"[1]"}]}{"table":"t","type":"TRUNCATE"}"#,
    ],
};
const MAXWELL: Case = Case {
    format: Format::MaxwellJson,
    neighbour: r#"{"table":"t","type":"insert","data":{"id":7}}"#,
    seeds: &[
        r#"{"table":"t","pk.id":1}~{"table":"t","type":"insert","ts":1700000000,"data":{"id":1,"c":18446744073709551615,"j":{"x": [1]}}}"#,
        r#"["","t",[{"id":1}]]~{"table":"t","type":"update","data":{"id":1,"d":1.5e3,"j":"x"},"old":{"d":null}}"#,
        r#"{"table":"t","type":"delete","primary_key_columns":["id"],"data":{"id":1,"l":"10:00:00","i":"AP8="}}"#,
    ],
};
const DEBEZIUM: Case = Case {
    format: Format::DebeziumJson,
    neighbour: r#"{"op":"c","source":{"table":"t"},"after":{"id":7}}"#,
    seeds: &[
        r#"{"id":1}~{"op":"c","source":{"table":"t","ts_ms":1700000000000},"after":{"id":1,"f":"AJY=","k":19782,"l":3600000000,"m":1700000000123}}"#,
        r#"{"op":"u","source":{"table":"t"},"before":{"id":1,"h":"x"},"after":{"id":1,"h":"__debezium_unavailable_value","g":{"scale":2,"value":"AJY="}}}"#,
        r#"{"schema":{},"payload":{"id":1}}~{"op":"d","source":{"connector":"postgresql","table":"t"},"before":null}"#,
        r#"{"op":"r","source":{"table":"t"},"after":{"id":1,"i":{"wkb":"AQE=","srid":4326},"n":1700000000123456}}"#,
    ],
};

/// An insert of one column besides `id`, with its schema.
macro_rules! declared {
    ($column:literal, $schema:literal, $value:literal) => {
        concat!(
            r#"{"schema":{"fields":[{"field":"after","fields":[{"field":""#,
            $column,
            r#"","#,
            $schema,
            r#"}]}]},"payload":{"op":"c","source":{"table":"t"},"after":{"id":1,""#,
            $column,
            r#"":"#,
            $value,
            "}}}"
        )
    };
}

const DEBEZIUM_WITH_SCHEMAS: Case = Case {
    seeds: &[
        declared!("b", r#""type":"int16""#, "-32768"),
        declared!("c", r#""name":"Bits","parameters":{"length":"64"}"#, r#""//////////8=""#),
        declared!(
            "f",
            r#""name":"Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}"#,
            r#""/2o=""#
        ),
        declared!("g", r#""name":"VariableScaleDecimal""#, r#"{"scale":-3,"value":"AJY="}"#),
        declared!("i", r#""name":"data.geometry.Point""#, r#"{"wkb":"AQE=","srid":null}"#),
        declared!("i", r#""type":"bytes""#, r#""AP8=""#),
        declared!("k", r#""name":"Date""#, "-719162"),
        declared!("l", r#""name":"MicroTime""#, "-3020399000000"),
        declared!("m", r#""name":"Timestamp""#, "253402300799999"),
        declared!("n", r#""name":"ZonedTimestamp""#, r#""2024-02-29T23:59:58.5+02:00""#),
    ],
    ..DEBEZIUM
};
const JSONL: Case = Case {
    format: Format::Jsonl,
    neighbour: r#"{"id":7}"#,
    seeds: &[
        r#"{"id":1,"a":false,"b":1.0,"e":-1e300,"f":"125E-2","g":0.10,"h":"\u00e9","j":[{"x":null}]}"#,
        r#"{"id":1,"k":"0000-00-00","l":"1:02:03.5"} null {"id":2,"n":"2024-02-29T23:59:58Z"}"#,
    ],
};
const CSV: Case = Case {
    format: Format::Csv,
    neighbour: "id\n7",
    seeds: &[
        "\u{feff}id,a,h,j\r\n1,yes,\"x\"\"\ny\",[1]\r\n2,,\"\",\r\n",
        "id;f;k;m;\n1;1,5;29.2.2024;2024/2/29 23:59;\nid;f;k;m;\n",
        "\"id\"\t\"i\"\t\"e\"~\"1\"\t\"AP8=\"\t\"\"",
        "id, l, g\n1, 10:00, 1.200",
    ],
};

fn message(text: &[u8], format: Format) -> Message {
    let (key, value) = match text.iter().position(|&byte| byte == KEY_MARK) {
        Some(mark) => (Some(text[..mark].to_vec().into()), &text[mark + 1..]),
        None => (None, text),
    };
    let id = TransactionId { partition: "t/0".into(), number: 1 };
    let message = Message::new(id, "t".into(), Some(value.to_vec().into()));
    match key {
        Some(row) if format == Format::Csv => {
            Message { headers: vec![(super::csv::HEADER.into(), row)], ..message }
        }
        key => Message { key, ..message },
    }
}

/// With each column's type moved along by `shift`.
fn target(shift: usize) -> Tables {
    let types = TYPES.into_iter().cycle().skip(shift).take(TYPES.len());
    let columns = ('a'..).zip(types).map(|(name, ty)| Column::new(name, ty));
    let columns = [Column::new("id", Type::Int64)].into_iter().chain(columns);
    let columns = columns.map(|column| Column { typing: Typing::Target, ..column }).collect();
    let schema = Schema::new(TableName::new("", "t"), columns, vec![0]);
    [(schema.name.clone(), Known { schema: schema.into(), is_complete: shift != 1 })].into()
}

/// As the engine does, but with no manifest or target to ask.
fn grow(mut tables: Tables, sketches: Vec<Sketch>) -> Tables {
    for Sketch { name, columns, key, .. } in sketches {
        let mut schema = match tables.get(&name) {
            Some(known) => Schema::clone(&known.schema),
            None if columns.is_empty() => continue,
            None => Schema::new(name.clone(), Vec::new(), Vec::new()),
        };
        for column in columns {
            match schema.find(&column.name) {
                Some(index) => schema.columns[index] = schema.columns[index].join(&column),
                None => schema.columns.push(column),
            }
        }
        if let Some(key) = key.and_then(|key| key.iter().map(|it| schema.find(it)).collect()) {
            schema.key = key;
        }
        schema.validate().unwrap();
        tables.insert(name, Known { schema: schema.into(), is_complete: true });
    }
    tables
}

impl Case {
    fn converter(&self) -> Builtin {
        Builtin { format: self.format, wanted: TableSet::all() }
    }

    /// Converts `text` and the neighbour, and again if the tables must grow for them.
    fn read(&self, text: &[u8], tables: &Tables) -> Converted {
        let messages = [text, self.neighbour.as_bytes()].map(|it| message(it, self.format));
        let converter = self.converter();
        let convert = |tables: &Tables| {
            let converted = converter.read(&messages, tables).unwrap();
            assert_nothing_is_spoilt(&converted);
            converted
        };
        let converted = convert(tables);
        assert!(tables.is_empty() || !converted.faults.contains_key(&1), "{:?}", converted.faults);
        match converted.outgrown {
            true => convert(&grow(tables.clone(), converter.survey(&messages))),
            false => converted,
        }
    }

    fn fuzz(&self) {
        let seeds = Vec::from_iter(self.seeds.iter().map(|it| message(it.as_bytes(), self.format)));
        let id = self.converter().survey(&[message(self.neighbour.as_bytes(), self.format)]);
        let learnt = grow(grow(Tables::new(), self.converter().survey(&seeds)), id);
        let targets = Vec::from_iter((0..TYPES.len()).map(target));
        let unknown = Tables::new();
        for (seed, tables) in self.seeds.iter().flat_map(|it| iter::repeat(it).zip(&targets)) {
            self.read(seed.as_bytes(), tables);
        }
        weir_fuzz::fuzz(self.seeds, &Vec::from_iter(WORDS.split_whitespace()), |input| {
            // The input chooses, so that it is all that a failure needs.
            let sum: usize = input.iter().copied().map(usize::from).sum();
            let other = &targets[sum / 4 % targets.len()];
            let tables = [&unknown, &learnt, &targets[0], other][sum % 4];
            self.read(input, tables).faults.get(&0).map_or("read".into(), Error::to_string)
        });
    }
}

fn assert_nothing_is_spoilt(Converted { events, faults, .. }: &Converted) {
    let mut neighbours = 0;
    for event in events {
        let batch = match event {
            Event::Changes(batch) => batch,
            Event::Truncate(..) if !faults.contains_key(&0) => continue,
            _ => panic!("a refused message has left an event"),
        };
        let (columns, images) =
            (batch.rows.columns(), batch.changes.iter().flat_map(|it| it.images()).count());
        assert!(columns.iter().all(|it| it.arrow().len() == images), "a row is not whole");
        for Change { new, stamp, .. } in &batch.changes {
            assert!(!faults.contains_key(&(stamp.transaction as usize)));
            if stamp.transaction == 1 {
                let values = columns.iter().map(|it| it.get(new.unwrap() as usize));
                assert_eq!(values.filter(|it| *it != Value::Null).count(), 1);
                neighbours += 1;
            }
        }
    }
    assert_eq!(neighbours, usize::from(!faults.contains_key(&1)));
}

#[test]
fn each_seed_of_the_fuzzer_gives_rows() {
    let mut unread = Vec::new();
    for case in [OGG, CANAL, MAXWELL, DEBEZIUM, DEBEZIUM_WITH_SCHEMAS, JSONL, CSV] {
        for (seed, tables) in
            case.seeds.iter().flat_map(|it| [(it, Tables::new()), (it, target(0))])
        {
            let Converted { events, faults, .. } = case.read(seed.as_bytes(), &tables);
            let is_read = matches!(&events[..], [Event::Changes(batch), ..] if batch.changes[0].stamp.transaction == 0);
            unread.extend((!is_read || !faults.is_empty()).then_some((seed, faults)));
        }
    }
    assert!(unread.is_empty(), "{unread:#?}");
}

#[test]
fn fuzz_ogg() {
    OGG.fuzz();
}

#[test]
fn fuzz_canal() {
    CANAL.fuzz();
}

#[test]
fn fuzz_maxwell() {
    MAXWELL.fuzz();
}

#[test]
fn fuzz_debezium_without_schemas() {
    DEBEZIUM.fuzz();
}

#[test]
fn fuzz_debezium_with_schemas() {
    DEBEZIUM_WITH_SCHEMAS.fuzz();
}

#[test]
fn fuzz_jsonl() {
    JSONL.fuzz();
}

#[test]
fn fuzz_csv_rows() {
    CSV.fuzz();
}

#[test]
fn a_column_of_numbers_that_has_become_an_enum_takes_its_labels() {
    let text = br#"{"table":"t","type":"INSERT","mysqlType":{"b":"enum('x','y')"},"data":[{"id":"1","b":"2"}]}"#;

    let Converted { events, .. } = CANAL.read(text, &target(0));

    let [Event::Changes(batch)] = &events[..] else { panic!("there is no single batch") };
    assert_eq!(batch.rows.get(0, 2), Value::Text("y"));
}

#[test]
fn a_key_has_each_column_once() {
    let text = br#"{"table":"t","op_type":"I","primary_keys":["id","ID"],"after":{"id":1}}"#;

    let sketches = OGG.converter().survey(&[message(text, OGG.format)]);

    assert_eq!(sketches[0].key.as_deref().unwrap(), ["id"]);
}

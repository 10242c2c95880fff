//! Damaged binary JSON and differences are refused, or come to JSON.

use weir_fuzz::fuzz;

use super::is_json;
use crate::source::{
    decode::{json, json_diff},
    fixtures::bytes,
};

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

const SCALARS: [(&str, &str); 14] = [
    ("04 00", "null"),
    ("05 ffff", "-1"),
    ("06 ffff", "65535"),
    ("07 feffffff", "-2"),
    ("08 03000000", "3"),
    ("09 fcffffffffffffff", "-4"),
    ("0a 0500000000000000", "5"),
    ("0b 000000000000f83f", "1.5"),
    ("0c 03 22c3a9", r#""\"é""#),
    ("0f f6 04 0201 7efa", "-1.5"),
    ("0f 0b 08 0000007defffffff", r#""-01:02:03.000000""#),
    ("0f 0c 08 40e201fa7ebbb219", r#""2024-02-29 23:59:58.123456""#),
    ("0f fd 01 61", r#""a""#),
    ("0f fc 01 ff", r#""base64:type252:/w==""#),
];
const DOCUMENT: &str = r#"{"a": [1, {"b c": 2.50}, []], "bb": "x"}"#;

/// Types 0 and 1 are objects, 2 and 3 are arrays, and the odd ones are large.
fn container(kind: u8, keys: &[&str], values: &[Vec<u8>]) -> Vec<u8> {
    let (width, inline) = if kind & 1 == 0 { (2, 4..=6) } else { (4, 4..=8) };
    let number = |number: usize| number.to_le_bytes()[..width].to_vec();
    let start = 2 * width + keys.len() * (width + 2) + values.len() * (width + 1);
    let (mut entries, mut rest) = (Vec::new(), Vec::new());
    for key in keys {
        entries.extend(number(start + rest.len()));
        entries.extend((key.len() as u16).to_le_bytes());
        rest.extend(key.bytes());
    }
    for value in values {
        if inline.contains(&value[0]) {
            entries.extend(value.iter().copied().chain([0; 3]).take(1 + width));
        } else {
            entries.push(value[0]);
            entries.extend(number(start + rest.len()));
            rest.extend_from_slice(&value[1..]);
        }
    }
    [vec![kind], number(values.len()), number(start + rest.len()), entries, rest].concat()
}

fn printed(document: &[u8]) -> Option<String> {
    let mut out = Vec::new();
    json::write(document, &mut out).map(|()| String::from_utf8(out).unwrap())
}

/// Any value that it needs is 9.
fn diff(operation: u8, path: &str) -> Vec<u8> {
    let length = (path.len() as u16).to_le_bytes();
    let value = bytes(if operation == REMOVE { "" } else { "03 050900" });
    [&[operation, 0xfc][..], &length, path.as_bytes(), &value].concat()
}

fn amended(diffs: &[u8]) -> Option<String> {
    json_diff::apply(DOCUMENT.into(), diffs)
}

fn judge(text: Option<String>) -> String {
    let Some(text) = text else { return "refused".into() };
    assert!(is_json(&text), "{text}");
    let count = |mark| text.matches(mark).count().min(8);
    "a".repeat(count('[')) + &"o".repeat(count('{')) + &"c".repeat(count(','))
}

#[test]
fn fuzz_binary_json() {
    let (scalars, all) = (SCALARS.map(|it| bytes(it.0)), SCALARS.map(|it| it.1).join(", "));
    let arrays = [2, 3].map(|kind| container(kind, &[], &scalars));
    let objects = [0, 1].map(|kind| container(kind, &["a", "bb"], &arrays));
    for object in &objects {
        assert_eq!(printed(object).unwrap(), format!(r#"{{"a": [{all}], "bb": [{all}]}}"#));
    }
    let nested = (0..100).fold(scalars[0].clone(), |inner, _| container(2, &[], &[inner]));
    assert!(printed(&nested).is_some());
    fuzz(&[&objects[..], &arrays, &scalars, &[nested]].concat(), &[], |input| {
        judge(printed(input).inspect(|text| assert!(text.len() <= 20 * input.len() + 400)))
    });
}

#[test]
fn fuzz_json_diffs() {
    let seeds = [
        (diff(REPLACE, r#"$.a[1]."b c""#), r#"{"a": [1, {"b c": 9}, []], "bb": "x"}"#),
        (diff(INSERT, "$.a[last][5]"), r#"{"a": [1, {"b c": 2.50}, [9]], "bb": "x"}"#),
        (diff(REMOVE, "$.a[last-1]"), r#"{"a": [1, []], "bb": "x"}"#),
        (diff(REPLACE, "$.bb[0]"), r#"{"a": [1, {"b c": 2.50}, []], "bb": 9}"#),
        ([diff(REMOVE, "$.a"), diff(INSERT, "$.c")].concat(), r#"{"c": 9, "bb": "x"}"#),
    ];
    for (diffs, expected) in &seeds {
        assert_eq!(amended(diffs).as_deref(), Some(*expected));
    }
    let words = ["[0]", ".a", ".bb", "[last-", "18446744073709551615]", r#"."\u00e9""#, "$"];
    fuzz(&seeds.map(|it| it.0), &words, |input| judge(amended(input)));
}

#[test]
fn a_document_whose_entries_share_their_values_is_refused() {
    let doubled = bytes("0200 0000 02 0a00 02 0a00");
    let document = [vec![2], doubled.repeat(16), bytes("0000 0400")].concat();
    assert_eq!(printed(&document).map(|text| text.len()), None);
}

#[test]
fn a_path_that_is_deeper_than_any_document_is_refused() {
    assert_eq!(amended(&diff(REPLACE, &format!("${}", "[0]".repeat(20_000)))), None);
}

#[test]
fn an_index_far_before_the_last_is_the_first() {
    let removed = amended(&diff(REMOVE, &format!("$.a[last-{}]", usize::MAX)));
    assert_eq!(removed.unwrap(), r#"{"a": [{"b c": 2.50}, []], "bb": "x"}"#);
}

#[test]
fn a_difference_that_means_nothing_is_refused() {
    for diffs in [diff(REMOVE, "$"), diff(REMOVE, "$.bb[0]"), diff(3, "$.bb")] {
        assert_eq!(amended(&diffs), None);
    }
}

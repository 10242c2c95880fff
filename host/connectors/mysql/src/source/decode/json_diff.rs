//! Applies the differences that MySQL logs for a partial update of a JSON document.
//!
//! Only the containers along each path are taken apart, so every number keeps its very digits.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Deserializer, value::RawValue};

use super::{Input, json};

const REPLACE: u64 = 0;
const INSERT: u64 = 1;
const REMOVE: u64 = 2;

/// `document` is as MySQL prints it, and so is the result.
pub(super) fn apply(mut document: String, diffs: &[u8]) -> Option<String> {
    let mut input = Input(diffs);
    while !input.0.is_empty() {
        let operation = input.little(1).filter(|&it| it <= REMOVE)?;
        let path = str::from_utf8(input.packed_bytes()?).ok()?.strip_prefix('$')?;
        let mut value = Vec::new();
        if operation != REMOVE {
            json::write(input.packed_bytes()?, &mut value)?;
        }
        document = edit(&document, path, (operation, str::from_utf8(&value).ok()?), 0)?;
    }
    Some(document)
}

fn edit(document: &str, path: &str, diff: (u64, &str), depth: usize) -> Option<String> {
    let (operation, value) = (depth <= json::MAX_DEPTH).then_some(diff)?;
    let within = |child: &str, rest| edit(child, rest, diff, depth + 1).map(Cow::Owned);
    if let Some(path) = path.strip_prefix('.') {
        let (name, rest) = member(path)?;
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(document).ok()?;
        // MySQL orders members by the length of their names first.
        let mut members: BTreeMap<_, _> = members
            .into_iter()
            .map(|(name, it)| ((name.len(), name), Cow::from(it.get())))
            .collect();
        let key = (name.len(), name);
        match (rest, operation) {
            ("", REMOVE) => members.remove(&key),
            ("", _) => members.insert(key, value.into()),
            _ => members.insert(key.clone(), within(members.get(&key)?, rest)?),
        };
        let print = |((_, name), value): ((usize, String), Cow<'_, str>)| {
            format!("{}: {value}", serde_json::Value::from(name))
        };
        return Some(format!("{{{}}}", Vec::from_iter(members.into_iter().map(print)).join(", ")));
    }
    let Some((index, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']')) else {
        return (path.is_empty() && operation == REPLACE).then(|| value.to_owned());
    };
    // The first and last element of anything else is that thing itself.
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(document) else {
        return edit(document, rest, diff, depth + 1);
    };
    let mut items: Vec<_> = items.into_iter().map(|it| Cow::from(it.get())).collect();
    let index = match index.strip_prefix("last") {
        Some(back) => {
            let back = back.strip_prefix('-').map_or(Some(0), |it| it.trim().parse().ok())?;
            items.len().saturating_sub(1).saturating_sub(back)
        }
        None => index.parse().ok()?,
    };
    match (rest, operation) {
        ("", INSERT) => items.insert(index.min(items.len()), value.into()),
        ("", REMOVE) => drop((index < items.len()).then(|| items.remove(index))?),
        ("", REPLACE) => *items.get_mut(index)? = value.into(),
        _ => *items.get_mut(index)? = within(items.get(index)?, rest)?,
    }
    Some(format!("[{}]", items.join(", ")))
}

/// The name that a path begins with, and the rest of the path.
fn member(path: &str) -> Option<(String, &str)> {
    if !path.starts_with('"') {
        let (name, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        return Some((name.to_owned(), rest));
    }
    let mut strings = Deserializer::from_str(path).into_iter();
    Some((strings.next()?.ok()?, &path[strings.byte_offset()..]))
}

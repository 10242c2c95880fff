//! Writes JSON so that its numbers arrive exactly.
//!
//! MySQL's JSON parser reads every fraction as a double, and not always the nearest one. Its SQL
//! parser is exact. So a document with such a number is built by SQL functions instead.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use weir_model::text::Decimal;
use weir_sql::Dialect;

use super::MySql;

/// The parser is exact for this many characters of a plain number.
const SAFE_LENGTH: usize = 15;
/// MySQL refuses a deeper document, with its own message.
const MAX_DEPTH: usize = 100;

/// Whether the parser might alter a number. One inside a string may raise a needless alarm.
pub(super) fn is_delicate(json: &str) -> bool {
    let is_number = |word: &&str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let mut numbers =
        json.split([' ', ',', ':', '[', ']', '{', '}', '\n', '\t', '\r']).filter(is_number);
    numbers.any(|number| {
        let fractional = number.contains(['.', 'e', 'E']) && number.parse::<f64>().is_ok();
        fractional
            && (number.len() > SAFE_LENGTH || number.contains(['e', 'E']) || !is_double(number))
    })
}

/// Whether this is how MySQL prints a double. Otherwise it was a decimal.
fn is_double(number: &str) -> bool {
    number
        .parse::<f64>()
        .is_ok_and(|value| number.strip_suffix(".0").unwrap_or(number) == value.to_string())
}

/// `None` if the text is not JSON that MySQL would take.
pub(super) fn expression(json: &str, depth: usize) -> Option<String> {
    let inner = |value: &RawValue| expression(value.get(), depth + 1);
    let json = json.trim();
    Some(match json.as_bytes().first().filter(|_| depth <= MAX_DEPTH)? {
        first if *first == b'"' || !is_delicate(json) => {
            format!("CAST({} AS JSON)", MySql::text(json))
        }
        b'[' => {
            let items = serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(inner);
            format!("JSON_ARRAY({})", items.collect::<Option<Vec<_>>>()?.join(", "))
        }
        b'{' => {
            let member = |(name, value): (String, &RawValue)| {
                Some(format!("{}, {}", MySql::text(&name), inner(value)?))
            };
            let members =
                serde_json::from_str::<BTreeMap<_, _>>(json).ok()?.into_iter().map(member);
            format!("JSON_OBJECT({})", members.collect::<Option<Vec<_>>>()?.join(", "))
        }
        _ => match Decimal::parse(json)
            .filter(|it| !is_double(json) && it.whole.len() <= 35 && it.fraction.len() <= 30)
        {
            Some(_) => format!("CAST({json} AS JSON)"),
            None => {
                format!("CAST({:e} AS JSON)", json.parse::<f64>().ok().filter(|it| it.is_finite())?)
            }
        },
    })
}

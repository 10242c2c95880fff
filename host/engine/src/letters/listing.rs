//! A letter as JSON, for whoever lists them.

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::Letter;

/// Its row is never parsed into numbers, so those keep all their digits.
#[derive(Serialize)]
struct Listing {
    #[serde(flatten)]
    heading: Value,
    row: Option<Box<RawValue>>,
}

impl Letter {
    pub(crate) fn listing(&self, loader: Option<&str>) -> impl Serialize + use<> {
        let Self { id, route, position, rejected_at, key, cause, row, .. } = self;
        let mut heading = json!({
            "id": id, "source": route.source, "target": route.target, "key": key,
            "position": position, "rejected_at": rejected_at, "cause": cause,
            "message": self.message(),
        });
        if let Some(label) = loader {
            heading["loader"] = label.into();
        }
        // A JSON column may have line breaks, but never within a string.
        Listing { heading, row: RawValue::from_string(row.replace(['\n', '\r'], " ")).ok() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(row: &str) -> Letter {
        Letter { id: "a1".into(), row: row.into(), ..Letter::default() }
    }

    #[test]
    fn a_line_keeps_every_digit_of_a_json_column() {
        let numbers = "123456789012345678901234567890, 0.12345678901234567890123, 1e999";

        let listing = letter(&format!("{{\"doc\": [\r\n{numbers}]}}")).listing(None);
        let line = serde_json::to_string(&listing).unwrap();

        assert!(line.contains(numbers) && !line.contains(['\n', '\r']), "{line}");
    }
}

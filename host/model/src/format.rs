//! Whatever weir stores says which format it is in, and one that this weir does not read is refused.

use std::fmt::Display;

use serde::Deserialize;

use crate::{Error, Result};

impl Error {
    pub fn other_format(format: impl Display, known: impl Display) -> Self {
        Self::misconfigured(format!("it has format {format}, and this weir reads format {known}"))
            .help("run the version of weir that wrote it, or a later one")
    }
}

/// For a JSON object with a `format`. It comes before the rest is parsed, which a later weir may
/// have laid out otherwise: that would pass for damage. Damage is left to that parse.
pub fn require_format(json: &[u8], known: impl Into<i64>) -> Result<()> {
    #[derive(Deserialize)]
    struct Head {
        format: i64,
    }
    let known = known.into();
    match serde_json::from_slice(json) {
        Ok(Head { format }) if format != known => Err(Error::other_format(format, known)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_known_format_passes() {
        let refusal = |json: &str| require_format(json.as_bytes(), 1).err().map(|it| it.message);
        assert_eq!(refusal(r#"{"format":1,"more":[]}"#), None);
        for format in [0, 2] {
            let expected = format!("it has format {format}, and this weir reads format 1");
            assert_eq!(refusal(&format!(r#"{{"format":{format}}}"#)), Some(expected));
        }
    }
}

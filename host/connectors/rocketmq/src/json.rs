//! RocketMQ's bodies are JSON, but for a key that is a number, which has no quotes.

use std::io::{self, Write};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::ser::{CharEscape, CompactFormatter, Formatter, Serializer};

/// Takes such keys with quotes too.
pub(crate) fn read<T: DeserializeOwned>(mut body: &[u8]) -> Result<T, String> {
    let (mut json, mut in_string) = (Vec::with_capacity(body.len()), false);
    while let [first, ..] = body {
        let digits = || body.iter().take_while(|it| it.is_ascii_digit() || **it == b'-').count();
        let length = match (in_string, first) {
            (true, b'\\') => body.len().min(2),
            (false, b'0'..=b'9' | b'-') => digits(),
            _ => 1,
        };
        let (token, rest) = body.split_at(length);
        let is_key = !in_string
            && token.last().is_some_and(u8::is_ascii_digit)
            && rest.trim_ascii_start().starts_with(b":");
        json.extend(is_key.then_some(b'"'));
        json.extend_from_slice(token);
        json.extend(is_key.then_some(b'"'));
        in_string ^= *first == b'"';
        body = rest;
    }
    serde_json::from_slice(&json).map_err(|error| error.to_string())
}

pub(crate) fn write(body: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::new();
    _ = body.serialize(&mut Serializer::with_formatter(&mut json, BareNumbers::Outside));
    json
}

pub(crate) fn write_standard(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).unwrap_or_default()
}

/// Serde writes such a key as a string that holds a number. So the opening quote waits to see what follows.
#[derive(Clone, Copy, PartialEq)]
enum BareNumbers {
    Outside,
    Opening,
    Number,
}

impl BareNumbers {
    fn open<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        if std::mem::replace(self, Self::Outside) == Self::Opening {
            writer.write_all(b"\"")
        } else {
            Ok(())
        }
    }
}

impl Formatter for BareNumbers {
    fn begin_string<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        *self = Self::Opening;
        Ok(())
    }

    fn write_i64<W: ?Sized + Write>(&mut self, writer: &mut W, value: i64) -> io::Result<()> {
        if *self == Self::Opening {
            *self = Self::Number;
        }
        CompactFormatter.write_i64(writer, value)
    }

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        self.open(writer)?;
        writer.write_all(fragment.as_bytes())
    }

    fn write_char_escape<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        self.open(writer)?;
        CompactFormatter.write_char_escape(writer, escape)
    }

    fn end_string<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        let is_bare = *self == Self::Number;
        self.open(writer)?;
        if is_bare { Ok(()) } else { writer.write_all(b"\"") }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;

    type Body = BTreeMap<String, BTreeMap<i64, (String, i64)>>;

    #[test]
    fn only_a_number_loses_its_quotes() {
        let body = Body::from([("1".into(), [(0, (String::new(), -2))].into())]);
        assert_eq!(write(&body), br#"{"1":{0:["",-2]}}"#);
    }

    #[test]
    fn fuzz_json_means_what_it_does_with_quotes() {
        let seeds = [r#"{"a":{0:["\"1:",-2.5e3],-1 :{"\\":null}}}"#, r#"[{"1":2,"b":"{3:"},10]"#];
        assert!(seeds.iter().all(|it| read::<Value>(it.as_bytes()).is_ok()));
        weir_fuzz::fuzz(&seeds, &["{1:", ":", "-", "\"", "\\", "[", " "], |input| {
            let lenient = read::<Value>(input);
            if let Ok(standard) = serde_json::from_slice(input) {
                assert_eq!(lenient, Ok(standard));
            }
            lenient.err().unwrap_or_default()
        });
    }

    #[test]
    fn a_body_comes_back_in_either_form() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let numbers = [rng.i64(..), rng.i64(-2..2)];
            let pieces = ["\"", "\\", "{1:", ",2:", "-", "é", "\n"];
            let mut text =
                || String::from_iter((0..rng.usize(..5)).map(|_| *rng.choice(&pieces).unwrap()));
            let body = Body::from([(text(), numbers.map(|it| (it, (text(), it))).into())]);
            assert_eq!(read(&write(&body)).as_ref(), Ok(&body), "seed {seed}");
            assert_eq!(read(&write_standard(&body)), Ok(body), "seed {seed}");
        }
    }
}

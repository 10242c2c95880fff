//! JSON, read in place. It builds no tree, allocates only for a string with an escape, and leaves
//! each number as it was written. Most tokens are a few bytes, so a call for each would cost more than
//! reading it.

use std::{borrow::Cow, fmt::Display};

use weir_model::{Error, Result};

const MAX_DEPTH: usize = 128;
/// A 1 in each byte.
const ONES: u64 = u64::MAX / 0xff;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    Text(Cow<'a, str>),
    /// An object or an array, as it was written.
    Nested(&'a str),
}

pub(crate) struct Json<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Json<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    /// The next byte that is no white space.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Moves past this text, if it comes next.
    #[inline(always)]
    pub(crate) fn take(&mut self, text: &str) -> bool {
        self.peek();
        let found = self.text.as_bytes()[self.at..].starts_with(text.as_bytes());
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Calls `each` with every name of an object, to read that member's value.
    #[inline(always)]
    pub(crate) fn members(
        &mut self,
        mut each: impl FnMut(Cow<'a, str>, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.list(b'{', b'}', |json| {
            let name = json.string()?;
            json.expect(b':')?;
            each(name, json)
        })
    }

    pub(crate) fn items(&mut self, each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.list(b'[', b']', each)
    }

    #[inline(always)]
    pub(crate) fn cell(&mut self) -> Result<Cell<'a>> {
        Ok(match self.peek() {
            Some(b'"') => Cell::Text(self.string()?),
            Some(b'-' | b'0'..=b'9') => Cell::Number(self.number()?),
            Some(b'{' | b'[') => Cell::Nested(self.raw()?),
            _ if self.take("null") => Cell::Null,
            _ if self.take("true") => Cell::Bool(true),
            _ if self.take("false") => Cell::Bool(false),
            _ => return Err(self.expected("a value")),
        })
    }

    /// Checks a value, and returns it as it was written.
    pub(crate) fn raw(&mut self) -> Result<&'a str> {
        let (first, start) = (self.peek(), self.at);
        match first {
            Some(b'{') => self.members(|_, json| json.skip())?,
            Some(b'[') => self.items(Self::skip)?,
            _ => self.skip()?,
        }
        Ok(&self.text[start..self.at])
    }

    #[inline(always)]
    pub(crate) fn skip(&mut self) -> Result<()> {
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(b'-' | b'0'..=b'9') => self.number().map(drop),
            _ if self.take("null") => Ok(()),
            _ => self.skip_other(),
        }
    }

    #[inline(never)]
    fn skip_other(&mut self) -> Result<()> {
        self.cell().map(drop)
    }

    /// A string, or empty for null.
    #[inline(always)]
    pub(crate) fn text(&mut self) -> Result<Cow<'a, str>> {
        if self.take("null") { Ok(Cow::Borrowed("")) } else { self.string() }
    }

    /// A whole number, bare or in a string. `None` for any other value.
    pub(crate) fn integer(&mut self) -> Result<Option<i64>> {
        let parse = |text: &str| text.strip_suffix(".0").unwrap_or(text).parse().ok();
        Ok(match self.cell()? {
            Cell::Number(text) => parse(text),
            Cell::Text(text) => parse(&text),
            _ => None,
        })
    }

    #[inline(always)]
    fn list(
        &mut self,
        open: u8,
        close: u8,
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::rejected(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        if self.peek() != Some(close) {
            loop {
                each(self)?;
                if self.peek() != Some(b',') {
                    break;
                }
                self.at += 1;
            }
        }
        self.depth -= 1;
        self.expect(close)
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.text.as_bytes().get(self.at) != Some(&byte) && self.peek() != Some(byte) {
            return Err(self.expected(format_args!("`{}`", char::from(byte))));
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.expect(b'"')?;
        let start = self.at;
        self.at += plain_length(&self.text.as_bytes()[start..]);
        if self.text.as_bytes().get(self.at) != Some(&b'"') {
            return self.escaped(start - 1).map(Cow::Owned);
        }
        self.at += 1;
        Ok(Cow::Borrowed(&self.text[start..self.at - 1]))
    }

    #[cold]
    fn escaped(&mut self, quote: usize) -> Result<String> {
        let mut strings = serde_json::Deserializer::from_str(&self.text[quote..]).into_iter();
        let Some(Ok(text)) = strings.next() else {
            self.at = quote;
            return Err(self.expected("a whole string, with sound escapes"));
        };
        self.at = quote + strings.byte_offset();
        Ok(text)
    }

    #[inline(always)]
    fn number(&mut self) -> Result<&'a str> {
        let length = number_length(&self.text.as_bytes()[self.at..])
            .ok_or_else(|| self.expected("a number"))?;
        self.at += length;
        Ok(&self.text[self.at - length..self.at])
    }

    #[cold]
    fn expected(&self, what: impl Display) -> Error {
        let place = if self.at < self.text.len() {
            format!("byte {}", self.at + 1)
        } else {
            "its end".into()
        };
        Error::rejected(format!("its JSON should have {what} at {place}"))
    }
}

/// Up to the first quote, backslash or control character. It tests eight bytes at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().map(|it| u64::from_le_bytes(*it)).enumerate() {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, b' ') | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

/// Likewise, up to the first byte that is no digit.
#[inline(always)]
fn digits_length(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().map(|it| u64::from_le_bytes(*it)).enumerate() {
        let value = word ^ (ONES * u64::from(b'0'));
        let found = (value.wrapping_add(ONES * (0x80 - 10)) | value) & (ONES << 7);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Of the JSON number that these bytes begin with.
#[inline(always)]
pub(crate) fn number_length(bytes: &[u8]) -> Option<usize> {
    let digits = |from: usize| {
        let count = digits_length(&bytes[from..]);
        (count > 0).then_some(from + count)
    };
    let start = usize::from(bytes.first() == Some(&b'-'));
    let mut end = digits(start).filter(|&end| bytes[start] != b'0' || end == start + 1)?;
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        end = digits(end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some(end)
}

pub(crate) fn is_valid(text: &str) -> bool {
    let mut json = Json::new(text);
    json.skip().is_ok() && json.peek().is_none()
}

/// Valid JSON in pieces, without the white space between its tokens.
pub(crate) fn compact(json: &str) -> impl Iterator<Item = &str> {
    let (mut in_string, mut escaped) = (false, false);
    json.split(move |c: char| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        !in_string && c.is_ascii_whitespace()
    })
}

pub(crate) fn write_string(text: &str, out: &mut String) {
    match plain_length(text.as_bytes()) == text.len() {
        true => {
            out.reserve(text.len() + 2);
            out.push('"');
            out.push_str(text);
            out.push('"');
        }
        false => out.push_str(&serde_json::Value::from(text).to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_takes_the_texts_that_serde_takes() {
        let seeds = [
            r#"{"key": [0, -12.5e+3, 1234567890123, null], "a long é string": {"": true}}"#,
            " [\"\\\"\\\\ \\u00e9\\ud83c\\udf0a\" ,\n\tfalse, {}, []] ",
            "-0.12345678E9",
        ];
        assert!(seeds.into_iter().all(is_valid));
        let words =
            ["{", "}", "[", "]", ",", ":", "\"", "\\", "\\ud83c", "0", "-", ".", "e", "tru"];
        weir_fuzz::fuzz(&seeds, &words, |input| {
            let text = String::from_utf8_lossy(input);
            match (serde_json::from_str::<serde_json::Value>(&text), is_valid(&text)) {
                (Ok(value), is_valid) => {
                    assert!(is_valid);
                    let compact = String::from_iter(compact(&text));
                    assert_eq!(serde_json::from_str(&compact).ok(), Some(value));
                    "valid".into()
                }
                (Err(error), is_valid) => {
                    let error = error.to_string();
                    let is_a_limit = error.contains("out of range") || error.contains("recursion");
                    assert!(!is_valid || is_a_limit, "{error}");
                    error
                }
            }
        });
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(is_valid(&nested(MAX_DEPTH)) && !is_valid(&nested(1_000_000)));
    }
}

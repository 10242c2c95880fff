//! CSV as spreadsheets save it. An empty field is NULL, and `""` is empty text.

use std::borrow::Cow;

use weir_model::{Error, Message, Result, Type};

use super::record::{self, Emit, Record};
use crate::json::{self, Cell};

/// The name of a message's header that holds its header row. Without one, that is its first row.
pub const HEADER: &str = "csv.header";
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

struct Field<'a> {
    text: Cow<'a, str>,
    is_quoted: bool,
}

/// The last message's, which is most likely the next one's too.
#[derive(Default)]
pub(super) struct Header<'a> {
    text: &'a [u8],
    separator: char,
    names: Vec<Field<'a>>,
}

impl<'a> Header<'a> {
    fn take(rest: &mut &'a str) -> Result<Self> {
        let (text, separator) = (rest.as_bytes(), separator(rest));
        Ok(Self { text, separator, names: split(rest, separator)? })
    }
}

/// Whether a line ends within quotes, given whether it begins so.
pub fn is_open(line: &[u8], mut in_quotes: bool) -> bool {
    let mut may_open = true;
    for &byte in line {
        // A quote in the middle of a field, as in `5" nail`, opens nothing.
        in_quotes ^= byte == b'"' && (in_quotes || may_open);
        may_open = in_quotes
            || SEPARATORS.contains(&byte.into())
            || matches!(byte, b'"' | b' ') && may_open;
    }
    in_quotes
}

/// Whether a row has nothing but separators.
pub fn is_blank(row: &[u8]) -> bool {
    row.iter().all(|&byte| byte == b' ' || SEPARATORS.contains(&byte.into()))
}

/// The index of the header among a file's first rows, of which none is blank. Above it may stand a
/// title: rows with one value, or with fewer fields than those that follow.
pub fn find_header(rows: &[&str]) -> usize {
    let shape = |row: &str| {
        let fields = fields(row, separator(row));
        (fields.len(), fields.iter().filter(|it| !it.text.trim().is_empty()).count())
    };
    let could_head = |row: &&str| {
        !row.starts_with("sep=")
            && shape(row).1 > 1
            && fields(row, separator(row)).iter().all(|it| !is_number(it.text.trim()))
    };
    let is_followed = |index: usize| {
        let separator = separator(rows[index]);
        let width = |row: &str| fields(row, separator).len();
        let (own, later) = (width(rows[index]), &rows[index + 1..]);
        // A title may hold a comma too.
        let is_title = later.first().is_some_and(|next| width(next) != own && could_head(next));
        !is_title && 2 * later.iter().filter(|row| width(row) == own).count() >= later.len().max(1)
    };
    let first = rows.iter().position(|row| !row.starts_with("sep=")).unwrap_or(0);
    // Years may name columns too, in the first row that has several values.
    let widest = (first..rows.len()).find(|&index| shape(rows[index]).1 > 1);
    let is_full = |index| {
        Some(index) == widest && matches!(shape(rows[index]), (fields, values) if values == fields)
    };
    let found = (first..rows.len())
        .find(|&index| (is_full(index) || could_head(&rows[index])) && is_followed(index));
    // A header may have no row under it yet.
    let wider = || widest.filter(|&it| it + 1 == rows.len() && could_head(&rows[it]));
    found.or_else(wider).unwrap_or(first)
}

pub(super) fn parse<'a>(
    text: &'a str,
    message: &'a Message,
    header: &mut Header<'a>,
    record: &mut Record<'a>,
    emit: Emit<'_, 'a>,
) -> Result<()> {
    let mut rest = text.trim_start_matches('\u{feff}');
    match message.header(HEADER) {
        Some(given) if given == header.text => {}
        Some(given) => *header = Header::take(&mut super::utf8(given)?)?,
        None => *header = Header::take(&mut rest)?,
    }
    let (separator, names) = (header.separator, &header.names);
    let is_spaced = names.len() > 1 && names[1..].iter().all(|it| it.text.starts_with(' '));
    let named = names.iter().rposition(|name| !name.text.is_empty()).map_or(0, |last| last + 1);
    while !rest.is_empty() {
        let fields = split(&mut rest, separator)?;
        // Files that were joined have their header again.
        let is_header = names.len() > 1
            && fields
                .iter()
                .map(|it| it.text.trim_start_matches('\u{feff}'))
                .eq(names.iter().map(|it| &*it.text));
        if is_header || fields.iter().all(|it| it.text.is_empty() && !it.is_quoted) {
            continue;
        }
        if fields.len() < named {
            return Err(Error::rejected(format!(
                "the row has {} fields, and the header {}",
                fields.len(),
                names.len()
            )));
        }
        // Where every field is quoted, so is one with no value.
        let quotes_all = names.iter().chain(&fields).all(|it| it.is_quoted);
        record.clear();
        for (index, Field { text, is_quoted }) in fields.into_iter().enumerate() {
            let text = match text {
                Cow::Borrowed(text) if is_spaced && !is_quoted => {
                    text.trim_start_matches(' ').into()
                }
                text => text,
            };
            let cell = match text {
                text if text.is_empty() && (quotes_all || !is_quoted) => Cell::Null,
                Cow::Borrowed(digits) if is_number(digits) => Cell::Number(digits),
                text => Cell::Text(text),
            };
            match names.get(index).map(|name| &name.text) {
                Some(Cow::Borrowed(name)) if !name.trim().is_empty() => {
                    record.cells.push((name.trim().into(), cell))
                }
                Some(Cow::Owned(name)) => record.cells.push((name.trim().to_owned().into(), cell)),
                _ if cell == Cell::Null => {}
                // pandas and R write their row labels so.
                Some(_) if index == 0 => record.cells.push(("column_1".into(), cell)),
                _ => {
                    return Err(Error::rejected(format!(
                        "the header has no name for field {}",
                        index + 1
                    ))
                    .help(format!("name it, or quote each value that holds a `{separator}`")));
                }
            }
        }
        (record.table, record.after) = (record::table_of(message).into(), 0..record.cells.len());
        record.has_decimal_commas = separator == ';';
        emit(record)?;
    }
    Ok(())
}

/// The one that gives a header the most fields.
fn separator(header: &str) -> char {
    SEPARATORS.into_iter().rev().max_by_key(|&it| fields(header, it).len()).unwrap_or(',')
}

/// Empty if the row cannot be read.
fn fields(mut row: &str, separator: char) -> Vec<Field<'_>> {
    split(&mut row, separator).unwrap_or_default()
}

/// Takes one row. A crate would not say which fields were quoted.
fn split<'a>(rest: &mut &'a str, separator: char) -> Result<Vec<Field<'a>>> {
    let mut fields = Vec::new();
    loop {
        let quoted = rest.trim_start_matches(' ').strip_prefix('"');
        let (text, after) = match quoted {
            Some(inner) => unquote(inner)?,
            None => {
                let (text, after) =
                    rest.split_at(rest.find([separator, '\n', '\r']).unwrap_or(rest.len()));
                (text.into(), after)
            }
        };
        fields.push(Field { text, is_quoted: quoted.is_some() });
        *rest =
            after.strip_prefix(separator).unwrap_or_else(|| after.trim_start_matches(['\r', '\n']));
        match after.chars().next() {
            None | Some('\r' | '\n') => return Ok(fields),
            Some(next) if next == separator => {}
            Some(_) => {
                return Err(Error::rejected("text follows a closing quote")
                    .help("within quotes, write a quote as `\"\"`"));
            }
        }
    }
}

fn unquote(inner: &str) -> Result<(Cow<'_, str>, &str)> {
    let mut end = 0;
    loop {
        end += inner[end..].find('"').ok_or_else(|| {
            Error::rejected("a quote is never closed, so it takes in all the rows after it")
                .help("close it")
        })?;
        if !inner[end + 1..].starts_with('"') {
            let text = &inner[..end];
            return Ok((
                if text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() },
                &inner[end + 1..],
            ));
        }
        end += 2;
    }
}

/// Only where it would be written back the same: `007`, `1e5` and `-0` are text.
fn is_number(text: &str) -> bool {
    json::number_length(text.as_bytes()) == Some(text.len())
        && !text.contains(['e', 'E'])
        && text != "-0"
}

/// A value for a column of a known type, from a spreadsheet's spelling. `None` if it has two readings.
pub(super) fn respell(text: &str, ty: Type) -> Option<Cow<'_, str>> {
    let trimmed = text.trim();
    Some(match ty {
        Type::Text | Type::Json | Type::Bytes => text.into(),
        Type::Date | Type::DateTime { .. } | Type::Timestamp { .. } if !trimmed.is_empty() => {
            let (date, time) = trimmed.split_at(trimmed.find([' ', 'T']).unwrap_or(trimmed.len()));
            let parts = Vec::from_iter(date.split(['-', '/', '.']));
            let (year, month, day) = match parts[..] {
                [year, month, day] if year.len() == 4 => (year, month, day),
                // With slashes, the month may come first.
                [day, month, year] if date.contains('.') => (year, month, day),
                _ => return None,
            };
            format!("{year}-{month:0>2}-{day:0>2}{time}").into()
        }
        // `1,234` may be either.
        _ if trimmed.split_once(',').is_some_and(|(_, fraction)| fraction.len() != 3) => {
            trimmed.replacen(',', ".", 1).into()
        }
        _ => trimmed.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_is_found_under_a_title() {
        for (rows, expected) in [
            (&["id,name", "1,a"][..], 0),
            (&["Sales, by region", "id;name;price", "1;a;1,5"], 1),
            (&["Sales,,", "id,name,price", "1,a,2", "2,b,3"], 1),
            (&["sep=;", "Sales", "id;name", "1;a"], 2),
            (&["name", "ada", "bob"], 0),
            (&["id,name", "1,a,b", "2,c,d"], 0),
            (&["Sales", "id,name"], 1),
            (&["country,2022,2023", "DE,1,2", "FR,n/a,-", "IT,3,4"], 0),
        ] {
            assert_eq!(find_header(rows), expected, "{rows:?}");
        }
    }

    #[test]
    fn fuzz_csv_header_is_one_of_the_rows() {
        let seeds = ["sep=;\nSales, by region\nid;\"a \"\"name\"\"\"\n1;a", "a|2022\nDE|1"];
        weir_fuzz::fuzz(&seeds, &["\n", ",", "\t", "\"", "sep="], |input| {
            // Longer rows take more time, and reach no further.
            let text = String::from_utf8_lossy(&input[..input.len().min(256)]);
            let rows = text.lines().filter(|it| !is_blank(it.as_bytes()));
            let rows = Vec::from_iter(rows.take(20));
            let index = find_header(&rows);
            assert!(index < rows.len().max(1));
            format!("{} {}", "title".repeat(index), is_open(input, false))
        });
    }

    #[test]
    fn a_row_goes_on_only_within_quotes() {
        for (row, expected) in
            [("1,\"a", true), ("1,\"a\"\"", true), ("1,\"a\"\"\"", false), ("1,5\" nail", false)]
        {
            assert_eq!(is_open(row.as_bytes(), false), expected, "{row}");
        }
    }
}

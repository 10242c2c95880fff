//! Turns the binlog's text, which is in each column's own character set, into UTF-8.
//!
//! MySQL's tables for the legacy sets differ from everyone else's in places, and between its own
//! versions. A copied row is converted by the server, so a streamed one is converted by a table
//! read from the same server.

use std::sync::Arc;

use foldhash::HashMap;
use weir_model::{Error, Result};

use super::server::Server;

/// GB18030 counts the characters past U+FFFF from this code on.
const GB18030_ASTRAL: [u8; 4] = [0x90, 0x30, 0x81, 0x30];

#[derive(Clone)]
pub(super) enum Charset {
    Utf8,
    Utf16 {
        big_endian: bool,
    },
    Utf32,
    /// By a character's bytes, read as a big-endian number.
    Table(Arc<HashMap<u32, char>>),
}

impl Charset {
    pub(super) async fn read(name: &str, server: &mut Server) -> Result<Self> {
        Ok(match name {
            "" | "utf8mb4" | "utf8mb3" | "utf8" => Self::Utf8,
            "utf16" | "ucs2" => Self::Utf16 { big_endian: true },
            "utf16le" => Self::Utf16 { big_endian: false },
            "utf32" => Self::Utf32,
            _ => Self::Table(Arc::new(read_table(name, server).await?)),
        })
    }

    /// `None` if the bytes are not valid. UTF-8 is checked later, a column at a time.
    #[inline]
    pub(super) fn decode(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut push = |letter: char| out.extend(letter.encode_utf8(&mut [0; 4]).bytes());
        match self {
            Self::Utf8 => out.extend_from_slice(bytes),
            Self::Utf16 { big_endian } => {
                let unit = |&pair: &[u8; 2]| {
                    if *big_endian { u16::from_be_bytes(pair) } else { u16::from_le_bytes(pair) }
                };
                let (pairs, []) = bytes.as_chunks() else { return None };
                char::decode_utf16(pairs.iter().map(unit))
                    .try_for_each(|it| it.ok().map(&mut push))?;
            }
            Self::Utf32 => {
                let (codes, []) = bytes.as_chunks() else { return None };
                codes
                    .iter()
                    .try_for_each(|&it| char::from_u32(u32::from_be_bytes(it)).map(&mut push))?;
            }
            Self::Table(table) => {
                let mut code = 0;
                while let Some(&byte) = bytes.split_off_first() {
                    code = code << 8 | u32::from(byte);
                    let letter = match table.get(&code) {
                        None if code >> 24 == 0 => continue,
                        None => gb18030_astral(code)?,
                        Some(&letter) => letter,
                    };
                    push(letter);
                    code = 0;
                }
                (code == 0).then_some(())?;
            }
        }
        Some(())
    }
}

fn gb18030_astral(code: u32) -> Option<char> {
    let linear = |[a, b, c, d]: [u8; 4]| {
        ((u32::from(a) * 10 + u32::from(b)) * 126 + u32::from(c)) * 10 + u32::from(d)
    };
    char::from_u32(linear(code.to_be_bytes()).checked_sub(linear(GB18030_ASTRAL))? + 0x1_0000)
}

async fn read_table(charset: &str, server: &mut Server) -> Result<HashMap<u32, char>> {
    // Each pattern gives the range of each byte of a character.
    const HIGH: (u8, u8) = (0x81, 0xfe);
    const DIGIT: (u8, u8) = (0x30, 0x39);
    let mut patterns = vec![vec![(0, 0xff)]];
    let longest = server.query(format!("SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = '{charset}'"));
    match longest.await?.concat().concat().as_str() {
        "1" => {}
        "2" => patterns.push(vec![HIGH, (0x40, 0xfe)]),
        "3" => patterns.extend([vec![HIGH, HIGH], vec![(0x8f, 0x8f), HIGH, HIGH]]),
        "4" if charset == "gb18030" => {
            patterns.extend([vec![HIGH, (0x40, 0xfe)], vec![(0x81, 0x84), DIGIT, HIGH, DIGIT]])
        }
        _ => {
            return Err(Error::fatal(format!(
                "weir does not handle the character set `{charset}`"
            )));
        }
    }
    let mut table = HashMap::default();
    for pattern in patterns {
        let values = |(nth, &(first, last)): (usize, &(u8, u8))| {
            let rows: Vec<_> =
                (first..=last).map(|byte| format!("SELECT x'{byte:02x}' b")).collect();
            format!("({}) b{nth}", rows.join(" UNION ALL "))
        };
        let tables: Vec<_> = pattern.iter().enumerate().map(values).collect();
        let bytes = format!(
            "CONCAT({})",
            Vec::from_iter((0..pattern.len()).map(|nth| format!("b{nth}.b"))).join(", ")
        );
        let letter = format!("CONVERT({bytes} USING {charset})");
        let sql = format!(
            "SELECT HEX({bytes}), CONVERT({letter} USING utf8mb4) FROM {}
            WHERE CHAR_LENGTH({letter}) = 1 AND HEX({letter}) = HEX({bytes})",
            tables.join(", ")
        );
        for row in server.query(sql).await? {
            table.extend(u32::from_str_radix(&row[0], 16).ok().zip(row[1].chars().next()));
        }
    }
    // Some versions take the first byte of a longer character for an unknown one by itself.
    let prefixes: Vec<_> = table
        .keys()
        .filter(|&&code| code > 0xff)
        .flat_map(|code| [code >> 8, code >> 16, code >> 24])
        .collect();
    prefixes.into_iter().filter(|&prefix| prefix != 0).for_each(|prefix| _ = table.remove(&prefix));
    Ok(table)
}

/// The server's collations.
#[derive(Default)]
pub(super) struct Collations {
    all: Vec<Collation>,
    pub of_mysql: bool,
}

struct Collation {
    id: u16,
    name: String,
    is_default: bool,
}

impl Collations {
    pub(super) async fn read(server: &mut Server) -> Result<Self> {
        let rows = server
            .query("SELECT id, collation_name, is_default FROM information_schema.collations")
            .await?;
        let collation = |row: &Vec<String>| {
            Some(Collation {
                id: row[0].parse().ok()?,
                name: row[1].clone(),
                is_default: row[2] == "Yes",
            })
        };
        // Under `binary`, a type of text becomes one of bytes.
        let all = rows.iter().filter_map(collation).filter(|it| it.name != "binary").collect();
        Ok(Self { all, of_mysql: !server.numbering.is_mariadb() })
    }

    #[cfg(test)]
    pub(super) fn few() -> Self {
        let collation = |name: &str| Collation { id: 0, name: name.into(), is_default: true };
        Self { all: ["utf8mb4_bin", "latin1_bin"].map(collation).into(), of_mysql: true }
    }

    pub(super) fn named(&self, name: &str) -> Option<&str> {
        self.all.iter().map(|it| it.name.as_str()).find(|it| *it == name)
    }

    pub(super) fn default_of(&self, charset: &str) -> Option<&str> {
        self.all
            .iter()
            .find(|it| it.is_default && charset_of(&it.name) == charset)
            .map(|it| it.name.as_str())
    }

    pub(super) fn charset_with_id(&self, id: u16) -> Option<&str> {
        self.all.iter().find(|it| it.id == id).map(|it| charset_of(&it.name))
    }
}

/// Only letters and digits, and so safe in SQL.
pub(super) fn charset_of(collation: &str) -> &str {
    collation.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default()
}

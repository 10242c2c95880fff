//! The messages of the `pgoutput` plugin, in version 1 of its protocol, with values as text.

use bytes::{Buf, Bytes};
use weir_model::{Error, Result};

use super::Lsn;

/// From 1970 to 2000, where the server counts from.
const EPOCH_MICROS: i64 = 946_684_800_000_000;
/// Where the data begins and the WAL ends, and the server's clock.
const DATA_HEADER: usize = 24;

#[derive(Debug, PartialEq)]
pub(in crate::source) enum Message {
    /// Every transaction that commits before this has been sent, unless one is open.
    Progress(Lsn),
    Begin {
        commit: Lsn,
        micros: i64,
        xid: u32,
    },
    Commit {
        end: Lsn,
    },
    Relation {
        oid: u32,
        fields: Vec<Field>,
    },
    Row {
        oid: u32,
        change: RowChange,
    },
    Truncate {
        oids: Vec<u32>,
    },
    /// A type's name, an origin, or a message of some application's.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::source) struct Field {
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    /// Old images have it.
    pub identifies: bool,
}

/// Taken apart later, and in parallel.
#[derive(Debug, PartialEq)]
pub(in crate::source) struct RowChange {
    /// `I`, `U` or `D`.
    kind: u8,
    tuples: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::source) enum Cell<'a> {
    Null,
    /// It is stored apart from its row, and the change left it as it was.
    Unchanged,
    Text(&'a [u8]),
}

/// An image that the change lacks is empty. An update has no old one unless its identity changed, or
/// that is the whole row.
#[derive(Default)]
pub(in crate::source) struct Images<'a> {
    pub old: Vec<Cell<'a>>,
    pub new: Vec<Cell<'a>>,
    pub is_update: bool,
}

impl Message {
    pub(in crate::source) fn parse(data: Bytes) -> Result<Self> {
        Self::read(data).ok_or_else(unreadable)
    }

    fn read(mut data: Bytes) -> Option<Self> {
        match data.try_get_u8().ok()? {
            b'k' => return Some(Self::Progress(lsn(&mut data)?)),
            b'w' => skip(&mut data, DATA_HEADER)?,
            _ => return None,
        }
        Some(match data.try_get_u8().ok()? {
            b'B' => Self::Begin {
                commit: lsn(&mut data)?,
                micros: data.try_get_i64().ok()?.saturating_add(EPOCH_MICROS),
                xid: data.try_get_u32().ok()?,
            },
            b'C' => Self::Commit { end: skip(&mut data, 9).and_then(|()| lsn(&mut data))? },
            b'R' => {
                let oid = data.try_get_u32().ok()?;
                // Its schema and name, which may have changed since, and its kind of identity.
                text(&mut data).and(text(&mut data)).and(skip(&mut data, 1))?;
                let fields = (0..data.try_get_u16().ok()?).map(|_| field(&mut data));
                Self::Relation { oid, fields: fields.collect::<Option<_>>()? }
            }
            kind @ (b'I' | b'U' | b'D') => Self::Row {
                oid: data.try_get_u32().ok()?,
                change: RowChange { kind, tuples: data },
            },
            b'T' => {
                let count = data.try_get_u32().ok()?;
                skip(&mut data, 1)?;
                let oids = (0..count).map(|_| data.try_get_u32().ok());
                Self::Truncate { oids: oids.collect::<Option<_>>()? }
            }
            b'Y' | b'O' | b'M' => Self::Other,
            _ => return None,
        })
    }
}

impl RowChange {
    pub(in crate::source) fn len(&self) -> usize {
        self.tuples.len()
    }

    /// Each image that it has must have `width` cells.
    pub(in crate::source) fn read<'a>(
        &'a self,
        width: usize,
        images: &mut Images<'a>,
    ) -> Result<()> {
        images.old.clear();
        images.new.clear();
        images.is_update = self.kind == b'U';
        let mut data = &self.tuples[..];
        if self.kind == b'D' || images.is_update && data.first() != Some(&b'N') {
            tuple(&mut data, b"KO", width, &mut images.old).ok_or_else(unreadable)?;
        }
        if self.kind != b'D' {
            tuple(&mut data, b"N", width, &mut images.new).ok_or_else(unreadable)?;
        }
        if data.is_empty() { Ok(()) } else { Err(unreadable()) }
    }
}

/// One with no cells is refused, as it would pass for an image that is not there.
fn tuple<'a>(
    data: &mut &'a [u8],
    tags: &[u8],
    width: usize,
    cells: &mut Vec<Cell<'a>>,
) -> Option<()> {
    let (tag, count) = (data.try_get_u8().ok()?, data.try_get_u16().ok()?);
    (tags.contains(&tag) && usize::from(count) == width && width > 0).then_some(())?;
    for _ in 0..width {
        cells.push(match data.try_get_u8().ok()? {
            b'n' => Cell::Null,
            b'u' => Cell::Unchanged,
            b't' => {
                let length = data.try_get_u32().ok()? as usize;
                Cell::Text(data.split_off(..length)?)
            }
            _ => return None,
        });
    }
    Some(())
}

fn field(data: &mut Bytes) -> Option<Field> {
    Some(Field {
        identifies: data.try_get_u8().ok()? & 1 == 1,
        name: text(data)?,
        type_oid: data.try_get_u32().ok()?,
        modifier: data.try_get_i32().ok()?,
    })
}

fn lsn(data: &mut Bytes) -> Option<Lsn> {
    data.try_get_u64().ok().map(Lsn)
}

fn skip(data: &mut Bytes, count: usize) -> Option<()> {
    (count <= data.len()).then(|| data.advance(count))
}

fn text(data: &mut Bytes) -> Option<String> {
    let text = data.split_to(data.iter().position(|&byte| byte == 0)? + 1);
    Some(String::from_utf8_lossy(&text[..text.len() - 1]).into_owned())
}

fn unreadable() -> Error {
    Error::fatal("the slot gave a message that weir cannot read")
        .help("`weir resync FILE --from-now` goes on from the present")
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    const TEXTS: [&[u8]; 3] = [b"", b"7", "a\0\u{1f980}".as_bytes()];

    fn random_cells(rng: &mut fastrand::Rng, width: usize) -> Vec<Cell<'static>> {
        let cell = |_| match rng.usize(..5) {
            3 => Cell::Null,
            4 => Cell::Unchanged,
            text => Cell::Text(TEXTS[text]),
        };
        (0..width).map(cell).collect()
    }

    fn encode(kind: u8, images: [(u8, &[Cell<'_>]); 2]) -> Vec<u8> {
        let mut data = [&b"w"[..], &[0; DATA_HEADER], &[kind], &7_u32.to_be_bytes()].concat();
        for (tag, cells) in images.into_iter().filter(|(_, cells)| !cells.is_empty()) {
            data.push(tag);
            data.put_u16(cells.len() as u16);
            for cell in cells {
                match cell {
                    Cell::Null => data.push(b'n'),
                    Cell::Unchanged => data.push(b'u'),
                    Cell::Text(text) => {
                        data.push(b't');
                        data.put_u32(text.len() as u32);
                        data.put_slice(text);
                    }
                }
            }
        }
        data
    }

    #[test]
    fn a_change_reads_as_it_was_written() {
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (kind, width) = (b"IUD"[rng.usize(..3)], rng.usize(1..6));
            let has_old = kind == b'D' || kind == b'U' && rng.bool();
            let old = random_cells(&mut rng, if has_old { width } else { 0 });
            let new = random_cells(&mut rng, if kind == b'D' { 0 } else { width });
            let data = encode(kind, [(b'K', &old), (b'N', &new)]);

            let Ok(Message::Row { oid: 7, change }) = Message::parse(data.into()) else {
                panic!("seed {seed}");
            };
            let mut images = Images::default();
            change.read(width, &mut images).unwrap();
            assert_eq!((&images.old, &images.new), (&old, &new), "seed {seed}");
            assert!(change.read(width + 1, &mut images).is_err(), "seed {seed}");
        }
    }

    #[test]
    fn a_change_with_the_images_of_another_kind_is_refused() {
        let cells = &[Cell::Null][..];
        for (kind, images) in [
            (b'I', [(b'K', cells), (b'N', &[][..])]),
            (b'I', [(b'O', cells), (b'N', cells)]),
            (b'D', [(b'K', &[][..]), (b'N', cells)]),
            (b'U', [(b'N', cells), (b'K', cells)]),
        ] {
            let Ok(Message::Row { change, .. }) = Message::parse(encode(kind, images).into())
            else {
                panic!("it is no row");
            };
            assert!(change.read(1, &mut Images::default()).is_err(), "{images:?}");
        }
    }
}

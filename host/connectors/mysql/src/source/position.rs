//! Points in a binlog, and how they become the model's positions.

use std::{fmt, sync::Arc};

use mysql_async::{BinlogStreamRequest, Sid, binlog::events::GtidEvent};
use serde::{Deserialize, Serialize};
use weir_manifest::Start;
use weir_model::{Error, Position, Result, TransactionId};

use super::server::Status;

const OFFSET_BITS: u32 = 40;
/// Where a file's first event starts.
const FIRST_OFFSET: u64 = 4;

/// How a pipeline names transactions. It keeps the way that it began with.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Numbering {
    Gtid,
    /// By the [`Point`] where they begin.
    Offset,
}

impl Numbering {
    pub(super) fn speller(self) -> fn(&TransactionId) -> String {
        match self {
            Self::Gtid => |id| format!("{}:{}", id.partition, id.number),
            Self::Offset => {
                |id| Point { base: id.partition.clone(), number: id.number }.to_string()
            }
        }
    }
}

/// A byte of the log, as in `binlog.000007:1234`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Point {
    pub base: Arc<str>,
    /// The file's number, above the offset's bits.
    pub number: u64,
}

impl Point {
    pub(super) fn new(file: &str, offset: u64) -> Result<Self> {
        let parsed = file.rsplit_once('.').and_then(|(base, index)| {
            let number = index.parse::<u64>().ok()?.checked_mul(1 << OFFSET_BITS)?;
            (offset >> OFFSET_BITS == 0)
                .then(|| Self { base: base.into(), number: number + offset.max(FIRST_OFFSET) })
        });
        parsed.ok_or_else(|| {
            Error::invalid(format!("`{file}:{offset}` is no point in a binlog"))
                .help("name a file like `binlog.000007`")
        })
    }

    /// Moves on within a file, to an offset of which events hold only the low 32 bits.
    pub(super) fn advance(&mut self, low_bits: u32) {
        self.number += u64::from(low_bits.wrapping_sub(self.number as u32));
    }

    /// Every transaction that begins before this point.
    pub(super) fn position(&self) -> Position {
        let mut position = Position::default();
        position.insert(&self.base, 0..=self.number - 1);
        position
    }

    fn file(&self) -> String {
        format!("{}.{:06}", self.base, self.number >> OFFSET_BITS)
    }

    fn offset(&self) -> u64 {
        self.number % (1 << OFFSET_BITS)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.offset())
    }
}

/// Where a first run begins.
pub(super) fn first(
    start: Option<&Start>,
    gtids: bool,
    end: &Status,
) -> Result<(Numbering, Position)> {
    match start {
        Some(Start::Offset { file, offset }) => {
            Ok((Numbering::Offset, Point::new(file, *offset)?.position()))
        }
        Some(Start::Gtid(set)) if gtids => Ok((Numbering::Gtid, parse_gtids(set)?)),
        Some(Start::Gtid(_)) => {
            Err(Error::misconfigured("`start` is a GTID set, but `gtid_mode` is not ON")
                .help("start from a `file` and `offset`, or turn GTIDs on"))
        }
        None => {
            let numbering = if gtids { Numbering::Gtid } else { Numbering::Offset };
            Ok((numbering, end.position(numbering)?))
        }
    }
}

/// Reads `uuid:1-5:7:tag:1-2,uuid:3`.
pub(super) fn parse_gtids(text: &str) -> Result<Position> {
    let bad = || {
        Error::invalid(format!("`{text}` is not a GTID set"))
            .help("write it as `SELECT @@gtid_executed` prints it, like `3e11fa47-71ca-11e1-9e33-c80aa9429562:1-57`")
    };
    let mut position = Position::default();
    for set in text
        .to_lowercase()
        .replace(r"\n", "")
        .split(',')
        .map(str::trim)
        .filter(|set| !set.is_empty())
    {
        let (uuid, parts) = set.split_once(':').ok_or_else(bad)?;
        let uuid = spell_uuid(&format!("{uuid}:1").parse::<Sid<'_>>().map_err(|_| bad())?.uuid());
        let mut partition: Arc<str> = uuid.as_str().into();
        for part in parts.split(':') {
            if part.starts_with(|c: char| !c.is_ascii_digit()) {
                partition = format!("{uuid}:{part}").into();
                continue;
            }
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.parse::<i64>(), last.parse::<i64>()) {
                (Ok(first @ 1..), Ok(last)) if first <= last => {
                    position.insert(&partition, first as u64..=last as u64)
                }
                _ => return Err(bad()),
            }
        }
    }
    Ok(position)
}

fn spell_uuid(bytes: &[u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}

/// Spells a GTID's server once for each run of its transactions.
#[derive(Default)]
pub(super) struct Origins(Option<([u8; 16], Arc<str>)>);

impl Origins {
    pub(super) fn id(&mut self, event: &GtidEvent) -> TransactionId {
        let uuid = event.sid();
        self.0.take_if(|(last, _)| *last != uuid);
        let (_, server) = self.0.get_or_insert_with(|| (uuid, spell_uuid(&uuid).into()));
        let partition = match event.tag().map(|tag| tag.as_str()) {
            None | Some("") => server.clone(),
            Some(tag) => format!("{server}:{tag}").into(),
        };
        TransactionId { partition, number: event.gno() }
    }
}

/// Asks for all that follows `start`. `file` holds what the request borrows.
pub(super) fn request<'a>(
    numbering: Numbering,
    start: &Position,
    file: &'a mut String,
) -> Result<BinlogStreamRequest<'a>> {
    // A server drops an earlier reader with the same id, so each has its own, clear of real replicas'.
    let request = BinlogStreamRequest::new(fastrand::u32(1 << 30..1 << 31));
    if numbering == Numbering::Gtid {
        let sid = |(partition, ranges): (&str, &[(u64, u64)])| {
            let ranges: Vec<_> =
                ranges.iter().map(|(first, last)| format!("{first}-{last}")).collect();
            format!("{partition}:{}", ranges.join(":")).parse::<Sid<'_>>().map_err(Error::invalid)
        };
        return Ok(request
            .with_gtid()
            .with_gtid_set(start.partitions().map(sid).collect::<Result<Vec<_>>>()?));
    }
    let last = start.partitions().find_map(|(base, ranges)| Some((base, ranges.last()?.1)));
    let point =
        last.map(|(base, last)| Point { base: base.into(), number: last + 1 }).unwrap_or_default();
    if point.offset() > u32::MAX.into() {
        return Err(Error::fatal(format!(
            "MySQL cannot send its log from {point}, which is past 4 GiB"
        ))
        .help("turn GTIDs on, then run `weir resync FILE --from-now`"));
    }
    *file = point.file();
    Ok(request.with_filename(file.as_bytes()).with_pos(point.offset()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn a_gtid_set_is_read_as_mysql_prints_it() {
        let position =
            parse_gtids(&format!("{}:1-5:7:nightly:2,\n{UUID}:6", UUID.to_uppercase())).unwrap();
        let tagged = format!("{UUID}:nightly");
        assert_eq!(
            Vec::from_iter(position.partitions()),
            [(UUID, &[(1, 7)][..]), (&*tagged, &[(2, 2)])]
        );
        for bad in ["7", "x:1", &format!("{UUID}:5-1"), &format!("{UUID}:0"), &format!("{UUID}:")] {
            assert!(parse_gtids(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_offset_carries_past_4_gib() {
        let mut point = Point::new("bin.log.000012", (1 << 32) - 10).unwrap();
        point.advance(20);
        assert_eq!(point.to_string(), "bin.log.000012:4294967316");
    }
}

//! Points in a binlog, and how they become the model's positions.

use std::{collections::BTreeMap, fmt, sync::Arc};

use mysql_async::{
    BinlogStreamRequest, Sid,
    binlog::events::{GtidEvent, PreviousGtidsEvent},
};
use serde::{Deserialize, Serialize};
use weir_model::{Error, Position, Result, TransactionId};

const OFFSET_BITS: u32 = 40;
/// Where a file's first event starts.
const FIRST_OFFSET: u64 = 4;

/// How a pipeline names transactions. It keeps the way that it began with.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Numbering {
    Gtid,
    /// By MariaDB's GTIDs. A partition is a domain and a server, whose numbers rise but have gaps.
    Domain,
    /// By the [`Point`] where they begin.
    Offset,
}

impl Numbering {
    /// MariaDB always has GTIDs.
    pub(super) fn is_mariadb(self) -> bool {
        self == Self::Domain
    }

    pub(super) fn speller(self) -> fn(&TransactionId) -> String {
        match self {
            Self::Gtid => |id| format!("{}:{}", id.partition, id.number),
            Self::Domain => |id| format!("{}-{}", id.partition, id.number),
            Self::Offset => {
                |id| Point { base: id.partition.clone(), number: id.number }.to_string()
            }
        }
    }

    pub(super) fn spell(self, position: &Position) -> String {
        match self {
            Self::Gtid => Vec::from_iter(gtid_sets(position)).join(","),
            Self::Domain => {
                Vec::from_iter(last_in_each_domain(position).values().map(self.speller())).join(",")
            }
            Self::Offset => Point::after(position).to_string(),
        }
    }

    /// Reads a set of GTIDs. One of MariaDB's also stands for the `known` ones before it in its domain.
    pub(super) fn parse(self, text: &str, known: &Position) -> Result<Position> {
        match self {
            Self::Gtid => parse_gtids(text),
            Self::Domain => parse_domains(text, known),
            Self::Offset => Err(Error::misconfigured(format!(
                "`{text}` is taken for a GTID set, but `gtid_mode` is not ON"
            ))
            .help("give a file and an offset, or a time, or turn GTIDs on")),
        }
    }

    pub(super) fn add(self, position: &mut Position, id: &TransactionId) {
        match self {
            Self::Domain => position.insert(&id.partition, 0..=id.number),
            _ => position.add(id),
        }
    }

    /// Whether a server whose log ends at `present` has got as far as `start`.
    pub(super) fn reaches(self, present: &Position, start: &Position) -> bool {
        match self {
            // A replica that was made from a backup knows nothing of older servers.
            Self::Domain => last_in_each_domain(start).values().all(|id| present.contains(id)),
            _ => present.covers(start),
        }
    }
}

fn last_of_each(position: &Position) -> impl Iterator<Item = TransactionId> {
    position.partitions().filter_map(|(partition, ranges)| {
        Some(TransactionId { partition: partition.into(), number: ranges.last()?.1 })
    })
}

fn domain(id: &TransactionId) -> String {
    id.partition.split('-').next().unwrap_or_default().to_owned()
}

fn last_in_each_domain(position: &Position) -> BTreeMap<String, TransactionId> {
    let mut ids: Vec<_> = last_of_each(position).collect();
    ids.sort_by_key(|id| id.number);
    ids.into_iter().map(|id| (domain(&id), id)).collect()
}

/// Reads `0-1-57,1-2-9`.
fn parse_domains(text: &str, known: &Position) -> Result<Position> {
    let mut position = Position::default();
    for gtid in text.split(',').map(str::trim).filter(|gtid| !gtid.is_empty()) {
        let numbers: Option<Vec<u64>> = gtid.split('-').map(|number| number.parse().ok()).collect();
        let Some(&[in_domain, server, number]) = numbers.as_deref() else {
            return Err(Error::invalid(format!("`{text}` is not a list of MariaDB's GTIDs"))
                .help("write it as `SELECT @@gtid_binlog_pos` prints it, like `0-1-57`"));
        };
        let id = TransactionId { partition: format!("{in_domain}-{server}").into(), number };
        let earlier =
            last_of_each(known).filter(|it| domain(it) == domain(&id) && it.number < number);
        earlier.chain([id.clone()]).for_each(|id| Numbering::Domain.add(&mut position, &id));
    }
    Ok(position)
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

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (file, offset) = text.rsplit_once(':')?;
        Self::new(file, offset.parse().ok()?).ok()
    }

    /// The opposite of [`Self::position`].
    fn after(position: &Position) -> Self {
        last_of_each(position)
            .next()
            .map(|id| Self { base: id.partition, number: id.number + 1 })
            .unwrap_or_default()
    }

    /// Whether no file can have come before this one's.
    pub(super) fn is_first(&self) -> bool {
        self.number >> OFFSET_BITS == 1
    }

    /// Moves on within a file, to an offset of which events hold only the low 32 bits.
    pub(super) fn advance(&mut self, low_bits: u32) {
        self.number = self.number.saturating_add(low_bits.wrapping_sub(self.number as u32).into());
    }

    /// Every transaction that begins before this point.
    pub(super) fn position(&self) -> Position {
        let mut position = Position::default();
        position.insert(&self.base, 0..=self.number.saturating_sub(1));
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

/// Reads `uuid:1-5:7:tag:1-2,uuid:3`.
fn parse_gtids(text: &str) -> Result<Position> {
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
        let mut parts = parts.split(':').peekable();
        while let Some(part) = parts.next() {
            if is_tag(part) && parts.peek().is_some_and(|next| !is_tag(next)) {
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

fn is_tag(text: &str) -> bool {
    const LONGEST: usize = 32;
    text.len() <= LONGEST
        && text.starts_with(|c: char| !c.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn gtid_sets(position: &Position) -> impl Iterator<Item = String> {
    position.partitions().map(|(partition, ranges)| {
        let ranges: Vec<_> = ranges.iter().map(|(first, last)| format!("{first}-{last}")).collect();
        format!("{partition}:{}", ranges.join(":"))
    })
}

pub(super) fn earlier(event: &PreviousGtidsEvent<'_>) -> Position {
    let mut position = Position::default();
    for sid in event.sids() {
        let partition = tagged(&spell_uuid(&sid.uuid()).into(), sid.tag().map(|tag| tag.as_str()));
        for range in sid.intervals().iter().filter(|range| range.start() < range.end()) {
            position.insert(&partition, range.start()..=range.end() - 1);
        }
    }
    position
}

fn tagged(server: &Arc<str>, tag: Option<&str>) -> Arc<str> {
    match tag {
        None | Some("") => server.clone(),
        Some(tag) => format!("{server}:{tag}").into(),
    }
}

pub(super) fn spell_uuid(bytes: &[u8; 16]) -> String {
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
        let partition = tagged(server, event.tag().map(|tag| tag.as_str()));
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
        let sets = gtid_sets(start).map(|set| set.parse::<Sid<'_>>().map_err(Error::invalid));
        return Ok(request.with_gtid().with_gtid_set(sets.collect::<Result<Vec<_>>>()?));
    } else if numbering == Numbering::Domain {
        // MariaDB takes its position from a variable.
        return Ok(request);
    }
    let point = Point::after(start);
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
    fn a_mariadb_position_is_the_last_gtid_of_each_domain() {
        let state = Numbering::Domain.parse("0-1-40,0-2-57, 7-1-3", &Position::default()).unwrap();
        assert_eq!(Numbering::Domain.spell(&state), "0-2-57,7-1-3");
        assert_eq!(Numbering::Domain.parse("0-2-57,7-1-3", &state).unwrap(), state);
        assert!(Numbering::Domain.parse("0-1", &state).is_err());
    }

    #[test]
    fn an_offset_carries_past_4_gib() {
        let mut point = Point::new("bin.log.000012", (1 << 32) - 10).unwrap();
        point.advance(20);
        assert_eq!(point.to_string(), "bin.log.000012:4294967316");
    }

    #[test]
    fn a_slip_in_a_gtid_set_is_not_taken_for_a_tag() {
        for bad in ["1-5:-7", "1-5: 7", "l-57", "nightly", "a:b:1", "a b:1", "a-b:1"] {
            assert!(parse_gtids(&format!("{UUID}:{bad}")).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_first_and_last_points_do_not_overflow() {
        assert_eq!(Point::default().position().last(""), Some(0));
        let mut last = Point::new("binlog.16777215", (1 << OFFSET_BITS) - 1).unwrap();
        last.advance(20);
        assert_eq!(last.number, u64::MAX);
    }

    const WORDS: [&str; 9] =
        [":", "-", ",", ".", " ", "tag", "16777215", "9223372036854775807", "18446744073709551615"];

    #[test]
    fn fuzz_gtid_sets() {
        let mysql = [format!("{UUID}:1-5:7:nightly:2,\n{UUID}:9"), format!("{UUID}:3")];
        let mariadb = ["0-1-40,0-2-57, 7-1-3", "0-1-5"].map(String::from);
        for (numbering, seeds) in [(Numbering::Gtid, mysql), (Numbering::Domain, mariadb)] {
            let known = numbering.parse(&seeds[0], &Position::default()).unwrap();
            weir_fuzz::fuzz(&seeds, &WORDS, |input| {
                let Ok(position) = numbering.parse(&String::from_utf8_lossy(input), &known) else {
                    return "refused".into();
                };
                let spelled = numbering.spell(&position);
                let again = numbering.parse(&spelled, &position).unwrap();
                assert!(position.covers(&again) && numbering.reaches(&again, &position));
                request(numbering, &position, &mut String::new()).unwrap();
                "part".repeat(position.partitions().count().min(4))
            });
        }
    }

    #[test]
    fn fuzz_points() {
        let seeds = ["binlog.000007:1234", "a:b.c.1:4294967316"];
        assert!(seeds.iter().all(|it| Point::parse(it).is_some()));
        weir_fuzz::fuzz(&seeds, &WORDS, |input| {
            let Some(point) = Point::parse(&String::from_utf8_lossy(input)) else {
                return "refused".into();
            };
            let position = point.position();
            assert_eq!(Point::parse(&Numbering::Offset.spell(&position)), Some(point));
            request(Numbering::Offset, &position, &mut String::new()).is_ok().to_string()
        });
    }
}

//! Pairs the two sides' rows by key, through temporary files, a share of the keys at a time.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
};

use foldhash::HashMap;
use weir_model::{Error, Result};

use super::{
    Difference, Group,
    digest::{CELL_BYTES, Digest},
};

const SHARES: usize = 256;
const MAX_EXAMPLES: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Side {
    Source,
    Target,
    /// Changed in the source while the comparison went on.
    Touched,
}

pub(super) struct Spill(Vec<BufWriter<File>>);

/// All that was seen of one key.
#[derive(Default)]
struct Sightings<'a> {
    /// By side.
    counts: [u64; 3],
    cells: [&'a [u8]; 3],
    description: &'a [u8],
}

impl Spill {
    pub(super) fn new() -> Result<Self> {
        (0..SHARES)
            .map(|_| tempfile::tempfile().map(BufWriter::new))
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(failed)
    }

    pub(super) fn add(&mut self, group: usize, side: Side, digest: Digest<'_>) -> Result<()> {
        let file = &mut self.0[digest.key as usize % SHARES];
        let [group, length] =
            [group, digest.description.len()].map(|number| (number as u32).to_le_bytes());
        let parts = [
            &digest.key.to_le_bytes()[..],
            &group,
            &length,
            &[side as u8],
            digest.description.as_bytes(),
            digest.cells,
        ];
        parts.iter().try_for_each(|part| file.write_all(part)).map_err(failed)
    }

    pub(super) fn join(self, groups: &mut [Group<'_>]) -> Result<()> {
        let mut bytes = Vec::new();
        for writer in self.0 {
            bytes.clear();
            let mut file = writer.into_inner().map_err(|error| failed(error.into_error()))?;
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map_err(failed)?;
            let keys =
                parse(&bytes, groups).ok_or_else(|| failed(io::ErrorKind::UnexpectedEof.into()))?;
            keys.into_iter()
                .for_each(|((group, _), sightings)| judge(&sightings, &mut groups[group]));
        }
        groups.iter_mut().for_each(|group| group.comparison.examples.sort());
        Ok(())
    }
}

fn parse<'a>(
    mut bytes: &'a [u8],
    groups: &[Group<'_>],
) -> Option<HashMap<(usize, u128), Sightings<'a>>> {
    let mut keys = HashMap::<_, Sightings<'_>>::default();
    while !bytes.is_empty() {
        let key = u128::from_le_bytes(bytes.split_off(..16)?.try_into().ok()?);
        let mut number =
            || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize);
        let (group, length, side) = (number()?, number()?, usize::from(*bytes.split_off_first()?));
        let sightings = keys.entry((group, key)).or_default();
        sightings.description = bytes.split_off(..length)?;
        sightings.cells[side] =
            bytes.split_off(..groups[group].digester.compared.len() * CELL_BYTES)?;
        sightings.counts[side] += 1;
    }
    Some(keys)
}

fn judge(sightings: &Sightings<'_>, Group { output, digester, comparison }: &mut Group<'_>) {
    let Sightings { counts: [source, target, touched], cells: [wanted, found, _], description } =
        *sightings;
    let (difference, rows) = match () {
        () if touched > 0 => return comparison.in_flux += source.max(target).max(1),
        () if source < target => (Difference::Extra, target - source),
        // Under a key, this is also how source rows that replace each other show.
        () if source > target => (Difference::Missing, source - target),
        () if wanted == found || output.schema.key.is_empty() => return comparison.equal += source,
        () => {
            let cells =
                wanted.chunks(CELL_BYTES).zip(found.chunks(CELL_BYTES)).zip(&digester.compared);
            (
                Difference::Columns(
                    cells.filter(|((a, b), _)| a != b).map(|(_, name)| name.clone()).collect(),
                ),
                1,
            )
        }
    };
    comparison.different += rows;
    if comparison.examples.len() < MAX_EXAMPLES {
        comparison.examples.push((String::from_utf8_lossy(description).into_owned(), difference));
    }
}

fn failed(error: io::Error) -> Error {
    Error::fatal(format!("cannot use a temporary file: {error}"))
        .help("point TMPDIR at a disk with room")
}

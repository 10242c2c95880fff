//! A little of a pipeline's input, to try its logic on.

mod codec;
mod record;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

pub use codec::{SampleReader, SampleWriter};
pub(crate) use record::Glimpse;
pub use record::record;
use weir_model::{Batch, Error, Message, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Clone, Default)]
pub struct Sample {
    /// These are yet to be converted.
    pub messages: Vec<Message>,
    pub batches: Vec<Batch>,
}

impl Sample {
    pub fn read(path: &Path) -> Result<Self> {
        let help = "a sample is what `weir tap FILE --record` writes";
        let unreadable =
            |error| Error::invalid(format!("cannot read {}: {error}", path.display())).help(help);
        let mut file =
            BufReader::new(File::open(path).map_err(unreadable)?.take(MAX_FILE_BYTES + 1));
        let mut reader = SampleReader::default();
        for (line, number) in file.by_ref().lines().zip(1..) {
            let line = line.map_err(unreadable)?;
            let within =
                |error: Error| error.within(format_args!("{}:{number}", path.display())).help(help);
            reader.read(&line).map_err(within)?;
        }
        match file.get_ref().limit() {
            0 => Err(Error::invalid(format!("{} is over 256 MiB", path.display()))
                .help("record fewer changes")),
            _ => reader.take(),
        }
    }

    pub fn len(&self) -> usize {
        self.messages.len() + self.batches.iter().map(|it| it.changes.len()).sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

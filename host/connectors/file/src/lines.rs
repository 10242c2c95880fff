//! Cuts one input into numbered lines, as its bytes arrive.

use bytes::{Bytes, BytesMut};
use serde::de::IgnoredAny;
use tokio::io::AsyncReadExt;
use weir_model::{Error, Result};

use crate::input::{ByteStream, Input, unreadable};

const BLOCK_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line that is not blank, trimmed.
pub(crate) struct Line {
    pub number: u64,
    pub text: Bytes,
    /// Of all the lines before this one.
    pub checksum_before: u32,
    /// Of those and this one.
    pub checksum: u32,
}

#[derive(Default)]
pub(crate) struct Lines {
    pub inode: Option<u64>,
    pub offset: u64,
    /// What follows the last line given out.
    tail: BytesMut,
    newlines: u64,
    last_number: u64,
    checksum: crc32fast::Hasher,
}

impl Lines {
    pub(crate) fn of(inode: u64) -> Self {
        Self { inode: Some(inode), ..Self::default() }
    }

    /// The number of the last line given out.
    pub(crate) fn count(&self) -> u64 {
        self.last_number
    }

    /// `None` at the present end. Unless the input is `finished`, a last line may yet grow.
    pub(crate) async fn next(
        &mut self,
        input: &Input,
        bytes: &mut ByteStream,
        finished: bool,
    ) -> Result<Option<Vec<Line>>> {
        let searched = self.tail.len();
        self.tail.reserve(BLOCK_BYTES);
        let read = bytes.read_buf(&mut self.tail).await.map_err(|e| unreadable(&input.name, &e))?;
        self.offset += read as u64;
        if read == 0 {
            let whole = || serde_json::from_slice::<IgnoredAny>(trim(&self.tail)).is_ok();
            if self.tail.is_empty() || !(finished || input.stream || whole()) {
                // A glob may match thousands of files, so none keeps a whole block.
                self.tail = BytesMut::from(&self.tail[..]);
                return Ok(None);
            }
            return self.take(self.tail.len(), input).map(Some);
        }
        match self.tail[searched..].iter().rposition(|&byte| byte == b'\n') {
            Some(last) => self.take(searched + last + 1, input).map(Some),
            None if self.tail.len() > MAX_LINE_BYTES => Err(Error::rejected(format!(
                "{}:{}: the line is over 256 MiB",
                input.name,
                self.newlines + 1
            ))
            .help("put each message on a line of its own")),
            None => Ok(Some(Vec::new())),
        }
    }

    fn take(&mut self, length: usize, input: &Input) -> Result<Vec<Line>> {
        let (block, mut lines) = (self.tail.split_to(length).freeze(), Vec::new());
        for raw in block.split_inclusive(|&byte| byte == b'\n') {
            let (number, text) = (self.newlines + 1, trim(raw));
            self.newlines += u64::from(raw.ends_with(b"\n"));
            if text.is_empty() {
                continue;
            }
            if std::mem::replace(&mut self.last_number, number) == number {
                return Err(Error::rejected(format!(
                    "{}:{number}: more follows a whole message",
                    input.name
                ))
                .help("put each message on a line of its own"));
            }
            let checksum_before = self.checksum.clone().finalize();
            self.checksum.update(text);
            let checksum = self.checksum.clone().finalize();
            lines.push(Line { number, text: block.slice_ref(text), checksum_before, checksum });
        }
        Ok(lines)
    }
}

fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}

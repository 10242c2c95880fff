//! The values of messages, one to a line.

use std::io::IoSlice;

use weir_model::Result;

pub struct Lines {
    /// What every line begins with. A schema is most of a message, so it is held once.
    opening: String,
    rests: String,
    /// Where each line's rest ends.
    ends: Vec<usize>,
    expected: usize,
}

impl Lines {
    pub(super) fn new(opening: &str, expected: usize) -> Self {
        let ends = Vec::with_capacity(expected);
        Self { opening: opening.to_owned(), rests: String::new(), ends, expected }
    }

    pub(super) fn push(&mut self, rest: impl FnOnce(&mut String) -> Result<()>) -> Result<()> {
        // Room for all the lines at once, by the length of the first, spares copying them as they grow.
        const MOST_GUESSED_BYTES: usize = 4 << 20;
        rest(&mut self.rests)?;
        self.rests.push('\n');
        if self.ends.is_empty() {
            let guess = self.rests.len().saturating_mul(self.expected.saturating_sub(1));
            self.rests.reserve_exact(guess.min(MOST_GUESSED_BYTES) * 9 / 8);
        }
        self.ends.push(self.rests.len());
        Ok(())
    }

    pub fn bytes_held(&self) -> usize {
        self.opening.len() + self.rests.capacity()
    }

    /// All its bytes in order, for a vectored write.
    pub fn pieces(&self) -> Vec<IoSlice<'_>> {
        let (opening, rests) = (self.opening.as_bytes(), self.rests.as_bytes());
        if opening.is_empty() {
            return Vec::from_iter((!rests.is_empty()).then(|| IoSlice::new(rests)));
        }
        let starts = [0].iter().chain(&self.ends);
        let line = |(&start, &end): (&usize, &usize)| [opening, &rests[start..end]];
        starts.zip(&self.ends).flat_map(line).map(IoSlice::new).collect()
    }
}

//! Reading from the front of a slice. Each method gives `None` rather than pass its end.

pub(in crate::source) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub(in crate::source) fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub(in crate::source) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    /// A little-endian number of up to 8 bytes.
    #[inline]
    pub(in crate::source) fn little(&mut self, bytes: usize) -> Option<u64> {
        Some(match bytes {
            1 => self.array::<1>()?[0].into(),
            4 => u32::from_le_bytes(self.array()?).into(),
            8 => u64::from_le_bytes(self.array()?),
            _ => self.take(bytes)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
        })
    }

    /// A big-endian number of up to 8 bytes.
    #[inline]
    pub(in crate::source) fn big(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes that follow their length, itself of `width` bytes.
    #[inline]
    pub(in crate::source) fn prefixed(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.little(width)?;
        self.take(length as usize)
    }

    /// The protocol's length-encoded integer.
    pub(in crate::source) fn packed(&mut self) -> Option<usize> {
        let number = match self.little(1)? {
            0xfc => self.little(2)?,
            0xfd => self.little(3)?,
            0xfe => self.little(8)?,
            small => small,
        };
        number.try_into().ok()
    }

    pub(in crate::source) fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }
}

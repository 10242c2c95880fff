use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an error asks of the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The cause may pass: wait, then go on from the checkpoint.
    Retry,
    /// This row cannot be handled, though others could.
    Reject,
    /// Nothing can be handled.
    Fatal,
}

/// With `?`, any other error becomes one that rejects the row, or in `load` and `flush` is fatal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// `None` for one of another type.
    kind: Option<ErrorKind>,
    message: String,
}

impl Error {
    pub fn retry(message: impl fmt::Display) -> Self {
        Self { kind: Some(ErrorKind::Retry), message: message.to_string() }
    }

    pub fn reject(message: impl fmt::Display) -> Self {
        Self { kind: Some(ErrorKind::Reject), message: message.to_string() }
    }

    pub fn fatal(message: impl fmt::Display) -> Self {
        Self { kind: Some(ErrorKind::Fatal), message: message.to_string() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind.unwrap_or(ErrorKind::Reject)
    }

    /// For a call in which a failure, such as a full disk, says nothing of the rows.
    #[cfg(target_arch = "wasm32")]
    pub(crate) fn or_fatal(self) -> Self {
        Self { kind: self.kind.or(Some(ErrorKind::Fatal)), ..self }
    }

    pub(crate) fn within(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self { kind: None, message: error.to_string() }
    }
}

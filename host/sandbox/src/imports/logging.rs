//! A guest's log, which its standard output and standard error also go to.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use tokio::io::AsyncWrite;
use tracing::{Span, debug, error, info, warn};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};

use crate::{
    bindings::weir::plugin::logging::{self, Level},
    instance::Host,
};

/// A longer message or line is cut.
const MAX_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Console(Arc<Mutex<State>>);

struct State {
    plugin: String,
    span: Span,
    /// Printed, but not yet ended by a newline.
    line: Vec<u8>,
    /// The last error logged, or the last lines printed.
    last_words: String,
}

impl Console {
    pub(crate) fn new(plugin: String) -> Self {
        let state =
            State { plugin, span: Span::current(), line: Vec::new(), last_words: String::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(crate) fn take_last_words(&self) -> String {
        let mut state = self.state();
        state.end_line();
        std::mem::take(&mut state.last_words).trim().to_owned()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        if !line.is_empty() {
            info!(parent: &self.span, "{}: {line}", self.plugin);
            self.last_words.extend([" ", &line]);
            let excess = self.last_words.len().saturating_sub(MAX_BYTES);
            self.last_words.drain(..self.last_words.ceil_char_boundary(excess));
        }
    }
}

impl logging::Host for Host {
    fn log(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let State { plugin, last_words, .. } = &mut *self.console.state();
        let message = message[..message.floor_char_boundary(MAX_BYTES)].replace(['\n', '\r'], " ");
        match level {
            Level::Debug => debug!("{plugin}: {message}"),
            Level::Info => info!("{plugin}: {message}"),
            Level::Warn => warn!("{plugin}: {message}"),
            Level::Error => {
                error!("{plugin}: {message}");
                *last_words = message;
            }
        }
        Ok(())
    }
}

impl AsyncWrite for Console {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.state();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            state.line.extend(piece);
            if piece.ends_with(b"\n") || state.line.len() >= MAX_BYTES {
                state.end_line();
            }
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl IsTerminal for Console {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Console {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

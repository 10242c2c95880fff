//! A guest's log, which its standard output and standard error also go to.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    time::Instant,
};

use tokio::io::AsyncWrite;
use tracing::{Span, debug, enabled, error, info, warn};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};

use crate::{
    bindings::weir::plugin::logging::{self, Level},
    instance::Host,
};

/// A longer message or line is cut.
pub(crate) const MAX_BYTES: usize = 4096;
const BURST: f64 = 200.0;
const LINES_PER_SECOND: f64 = 20.0;

/// Shared by a plugin's instances, so that more of them cannot say more.
pub(crate) struct Log {
    plugin: String,
    allowance: Mutex<Allowance>,
}

struct Allowance {
    lines: f64,
    as_of: Instant,
    dropped: u64,
}

impl Log {
    pub(crate) fn new(plugin: String) -> Arc<Self> {
        let allowance = Allowance { lines: BURST, as_of: Instant::now(), dropped: 0 };
        Arc::new(Self { plugin, allowance: Mutex::new(allowance) })
    }

    fn write(&self, level: Level, span: &Span, line: &str) {
        let (plugin, _entered) = (&self.plugin, span.enter());
        match level {
            Level::Debug if !enabled!(tracing::Level::DEBUG) => {}
            _ if !self.admit() => {}
            Level::Debug => debug!("{plugin}: {line}"),
            Level::Info => info!("{plugin}: {line}"),
            Level::Warn => warn!("{plugin}: {line}"),
            Level::Error => error!("{plugin}: {line}"),
        }
    }

    fn admit(&self) -> bool {
        let Allowance { lines, as_of, dropped } =
            &mut *self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = std::mem::replace(as_of, Instant::now());
        *lines = BURST.min(*lines + (*as_of - earlier).as_secs_f64() * LINES_PER_SECOND);
        if *lines >= 1.0 {
            *lines -= 1.0;
            return true;
        }
        *dropped += 1;
        if 10_u64.pow(dropped.ilog10()) == *dropped {
            warn!(
                "{} logs over {LINES_PER_SECOND} lines a second; {dropped} dropped so far",
                self.plugin
            );
        }
        false
    }
}

/// One instance's way to the log.
#[derive(Clone)]
pub(crate) struct Console(Arc<Mutex<State>>);

struct State {
    log: Arc<Log>,
    span: Span,
    /// Printed, but not yet ended by a newline.
    line: Vec<u8>,
    /// The last error logged, or the last lines printed.
    last_words: String,
}

impl Console {
    pub(crate) fn new(log: Arc<Log>) -> Self {
        let state =
            State { log, span: Span::current(), line: Vec::new(), last_words: String::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Ends a call, and returns its last words.
    pub(crate) fn finish(&self) -> String {
        let mut state = self.state();
        state.end_line();
        std::mem::take(&mut state.last_words).trim().to_owned()
    }

    pub(crate) fn begin(&self) {
        self.state().span = Span::current();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(line[..line.len().min(MAX_BYTES)].trim_ascii_end());
        if !line.is_empty() {
            self.log.write(Level::Info, &self.span, &line.replace('\r', " "));
            self.last_words.extend([" ", &line]);
            let excess = self.last_words.len().saturating_sub(MAX_BYTES);
            self.last_words.drain(..self.last_words.ceil_char_boundary(excess));
        }
    }
}

impl logging::Host for Host {
    fn log(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let State { log, span, last_words, .. } = &mut *self.console.state();
        let message = message[..message.floor_char_boundary(MAX_BYTES)].replace(['\n', '\r'], " ");
        log.write(level, span, &message);
        if level == Level::Error {
            *last_words = message;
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

//! Says why a guest crashed, and where in its source.

use wasmtime::{FrameInfo, Trap, WasmBacktrace};
use weir_model::Error;

const SHOWN_FRAMES: usize = 12;
/// These only carry out a crash, and say nothing of its cause.
const UNDERTAKERS: [&str; 6] = [
    "core::panicking",
    "core::option::",
    "core::result::unwrap_failed",
    "abort",
    "__assert_fail",
    "runtime.fatal",
];

pub(crate) fn explain(trap: &wasmtime::Error, last_words: &str) -> Error {
    let mut message = match trap.downcast_ref() {
        Some(Trap::UnreachableCodeReached) if !last_words.is_empty() => {
            format!("it crashed: {last_words}")
        }
        _ if last_words.is_empty() => format!("it was stopped: {}", trap.root_cause()),
        _ => format!("it was stopped: {}, having said: {last_words}", trap.root_cause()),
    };
    let frames = trap.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
    let calls = Vec::from_iter(frames.flat_map(calls));
    let is_undertaker = |call: &&String| UNDERTAKERS.iter().any(|it| call.starts_with(it));
    let first = calls
        .iter()
        .take_while(|it| !it.contains("weir_sdk::"))
        .enumerate()
        .filter(|(_, it)| is_undertaker(it))
        .last();
    let shown = calls.iter().skip(first.map_or(0, |(index, _)| index + 1)).take(SHOWN_FRAMES);
    message.extend(shown.flat_map(|call| ["\n  in ", call]));
    Error::fatal(message).help("save a corrected build; no row that it failed on has been passed")
}

/// With debug information, one frame may stand for several calls that were inlined.
fn calls(frame: &FrameInfo) -> Vec<String> {
    let readable = |name| format!("{:#}", rustc_demangle::demangle(name));
    if frame.symbols().is_empty() {
        return Vec::from_iter(frame.func_name().map(readable));
    }
    let call = |symbol: &wasmtime::FrameSymbol| {
        let place =
            symbol.file().zip(symbol.line()).map(|(file, line)| format!(", at {file}:{line}"));
        Some(format!("{:#}{}", rustc_demangle::demangle(symbol.name()?), place.unwrap_or_default()))
    };
    frame.symbols().iter().filter_map(call).collect()
}

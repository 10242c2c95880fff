//! Errors, with the line of the manifest that they point at.

use std::{io::Write, path::Path};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report,
    Severity,
};
use serde_json::json;
use weir_model::{Blocker, Error, ErrorKind, Obstacle};

pub(crate) fn exit_code(error: &Error) -> u8 {
    match error.kind {
        ErrorKind::Rejected | ErrorKind::Fatal | ErrorKind::Fenced => 1,
        ErrorKind::Invalid => 2,
        ErrorKind::Transient | ErrorKind::Misconfigured => 3,
    }
}

/// Offers a skip where one would help, and makes each command in the help ready to paste.
pub(crate) fn with_commands(error: Error, manifest: &Path) -> Error {
    let file = quote(&manifest.to_string_lossy());
    let help = error.help.map(|help| help.replace(" FILE", &format!(" {file}")));
    with_skip(Error { help, ..error }, |at| format!("`weir skip {file} --at {}`", quote(at)))
}

/// Likewise on a node, where a pipeline may have no file.
pub(crate) fn with_routes(error: Error) -> Error {
    with_skip(error, |at| format!("a PUT of `{}` to its `/position`", json!({ "skip": at })))
}

/// `way` says how to skip a position.
fn with_skip(error: Error, way: impl Fn(&str) -> String) -> Error {
    let skip = error.blocker.iter().map(|blocker| {
        format!("{} passes this, and {}", way(&blocker.at), effect_of_skip(blocker))
    });
    let help = Vec::from_iter(error.help.iter().cloned().chain(skip)).join("\n");
    Error { help: Some(help).filter(|it| !it.is_empty()), ..error }
}

pub(crate) fn effect_of_skip(blocker: &Blocker) -> &'static str {
    match blocker.obstacle {
        Obstacle::Event => "resyncs any table of a database that it may have changed",
        Obstacle::Message => "keeps that message as a dead letter",
        Obstacle::SchemaChange => "alters and resyncs the table",
        Obstacle::Rows => "keeps the rejected rows of that transaction as dead letters",
    }
}

/// For a shell.
pub(crate) fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:,+".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

pub(crate) fn report(error: &Error) {
    show(error, Severity::Error);
}

pub(crate) fn warn(warning: &Error) {
    show(warning, Severity::Warning);
}

fn show(error: &Error, severity: Severity) {
    match (*super::LOGS_JSON, severity) {
        (true, Severity::Error) => return tracing::error!("{error}"),
        (true, _) => return tracing::warn!("{error}"),
        (false, _) => {}
    }
    let mut diagnostic = MietteDiagnostic::new(&error.message).with_severity(severity);
    diagnostic.help.clone_from(&error.help);
    let report = match &error.place {
        Some(place) => {
            Report::new(diagnostic.with_label(LabeledSpan::underline(place.span.clone())))
                .with_source_code(NamedSource::new(
                    &place.document.name,
                    place.document.text.clone(),
                ))
        }
        None => Report::new(diagnostic),
    };
    let mut theme = if super::in_colour() {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    (theme.characters.error, theme.characters.warning) = ("error:".into(), "warning:".into());
    // Unwrapped, a message can be searched for and a command in it can be pasted.
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    let mut text = String::new();
    if handler.render_report(&mut text, &*report).is_err() {
        text = format!("error: {error}");
    }
    drop(super::Stderr.write_all(format!("{}\n", text.trim()).as_bytes()));
}

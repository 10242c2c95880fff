//! Errors, with the line of the manifest that they point at.

use std::io::Write;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report,
    Severity,
};
use weir_model::{Error, ErrorKind};

pub(crate) fn exit_code(error: &Error) -> u8 {
    match error.kind {
        ErrorKind::Rejected | ErrorKind::Fatal => 1,
        ErrorKind::Invalid => 2,
        ErrorKind::Transient | ErrorKind::Misconfigured => 3,
    }
}

pub(crate) fn report(error: &Error) {
    show(error, Severity::Error);
}

pub(crate) fn warn(warning: &Error) {
    show(warning, Severity::Warning);
}

fn show(error: &Error, severity: Severity) {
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

//! Runs one of a language's tools.

use std::{
    ffi::OsStr,
    io::ErrorKind,
    path::Path,
    process::{Output, Stdio},
};

use tokio::process::Command;
use weir_model::{Error, Result};

pub(crate) struct Tool {
    pub name: &'static str,
    /// The command that installs it.
    pub install: &'static str,
    /// What it says when a part of it is missing, each with the command that installs that.
    pub lacks: &'static [(&'static str, &'static str)],
}

impl Tool {
    /// `program` is the tool's name, or else a path to it.
    pub(crate) fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Returns its standard output.
    pub(crate) async fn run(&self, command: &mut Command) -> Result<Vec<u8>> {
        let name = self.name;
        let Output { status, stdout, stderr } =
            command.output().await.map_err(|error| match error.kind() {
                ErrorKind::NotFound => missing(
                    format!("the build needs `{name}`, which is not installed"),
                    self.install,
                ),
                _ => Error::invalid(format!("cannot run `{name}`: {error}")),
            })?;
        if status.success() {
            return Ok(stdout);
        }
        let said =
            String::from_utf8_lossy(if stderr.trim_ascii().is_empty() { &stdout } else { &stderr });
        let message = format!("`{name}` failed:\n{}", said.trim_end());
        Err(match self.lacks.iter().find(|(sign, _)| said.contains(sign)) {
            Some((_, install)) => missing(message, install),
            None => Error::invalid(message),
        })
    }
}

fn missing(message: String, install: &str) -> Error {
    Error::invalid(message).help(format!("to install it: {install}"))
}

//! Programs for the JVM.

use std::{path::PathBuf, process::Command};

use crate::{
    Server, repository,
    server::{installed, succeed},
};

pub const QUICK_START: &str = "-XX:TieredStopAtLevel=1";

/// A JVM that looks up no address.
pub fn java(command: Vec<String>, libraries: &str) -> Vec<String> {
    let fixed = [
        "java",
        "-Djdk.net.hosts.file=/etc/hosts",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-XX:+UseSerialGC",
        "-Xmx1g",
        "-cp",
        &installed(&format!("{libraries}/*")),
    ];
    fixed.map(String::from).into_iter().chain(command).collect()
}

/// Starts a server from what [`java`] or [`compiled`] gave, with `more` arguments.
pub(crate) fn serve(
    scheme: &'static str,
    folder: PathBuf,
    port: u16,
    command: &[String],
    more: &[&str],
) -> Server {
    let command = Vec::from_iter(command.iter().map(String::as_str));
    Server::new(scheme, folder, port, &[&["KILL"], &command[..], more].concat())
}

pub fn program(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Compiles `tests/java/NAME/*.java` into its libraries' folder, if it has changed. Returns the
/// command that runs its class `main`.
pub fn compiled(name: &str, flags: &[&str], main: &str) -> Vec<String> {
    static COMPILING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = COMPILING.lock();
    let (libraries, source) =
        (installed(name), repository().join(format!("tests/java/{name}/{main}.java")));
    let (text, kept) = (std::fs::read(&source).unwrap(), format!("{libraries}/{main}.java"));
    if std::fs::read(&kept).ok().as_ref() != Some(&text) {
        let (all, classes) = (format!("{libraries}/*"), format!("{libraries}/classes"));
        succeed(
            Command::new("javac").args(["-proc:none", "-cp", &all, "-d", &classes]).arg(source),
        );
        succeed(Command::new("jar").args([
            "-cf",
            &format!("{libraries}/own.jar"),
            "-C",
            &classes,
            ".",
        ]));
        std::fs::write(kept, text).unwrap();
    }
    java(
        [&[QUICK_START], flags, &[&format!("peers.{main}")]]
            .concat()
            .into_iter()
            .map(String::from)
            .collect(),
        name,
    )
}

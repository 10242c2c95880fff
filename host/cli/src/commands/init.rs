use std::path::PathBuf;

use weir_model::{Error, Result};

use crate::console;

const FILES: [(&str, &[u8]); 3] = [
    ("quickstart.yaml", include_bytes!("../../quickstart/quickstart.yaml")),
    ("users.canal.jsonl", include_bytes!("../../quickstart/users.canal.jsonl")),
    ("active_users.wasm", include_bytes!("../../quickstart/active_users.wasm")),
];

/// Write an example pipeline, with its data and its plugin
#[derive(clap::Args)]
pub(crate) struct Init {
    /// The folder to write to; created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Init {
    pub(crate) fn execute(&self) -> Result<u8> {
        let files = FILES.map(|(name, bytes)| (self.folder.join(name), bytes));
        let differs =
            |(path, bytes): &&(PathBuf, &[u8])| std::fs::read(path).is_ok_and(|it| it != *bytes);
        if let Some((path, _)) = files.iter().find(differs) {
            return Err(Error::invalid(format!(
                "{} exists, and would be overwritten",
                path.display()
            ))
            .help("name another folder, or move that file away"));
        }
        let written = std::fs::create_dir_all(&self.folder)
            .and_then(|()| files.iter().try_for_each(|(path, bytes)| std::fs::write(path, bytes)));
        written.map_err(|error| {
            Error::fatal(format!("cannot write to {}: {error}", self.folder.display()))
                .help("name a folder that you may write to")
        })?;
        let manifest = console::quote(&files[0].0.to_string_lossy());
        console::print(format_args!(
            "Wrote {manifest}, its data and its plugin. Next:\n\n  weir run {manifest} --once"
        ));
        Ok(0)
    }
}

use clap::CommandFactory;
use weir_model::Result;

use crate::console;

/// Print the JSON Schema of a manifest, with which an editor completes and checks one
#[derive(clap::Args)]
pub(crate) struct Schema;

impl Schema {
    pub(crate) fn execute(&self) -> Result<u8> {
        console::print(format_args!("{:#}", weir_manifest::json_schema()));
        Ok(0)
    }
}

/// Print a shell's completions for weir
#[derive(clap::Args)]
pub(crate) struct Completions {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn execute(&self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Command::command(), "weir", &mut script);
        console::print(String::from_utf8_lossy(&script).trim_end());
        Ok(0)
    }
}

mod bench;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use bytesize::ByteSize;
use weir_manifest::Role;
use weir_model::Result;
use weir_sandbox::{Inventory, Need};
use weir_toolchain::{Language, Project};

use crate::console;

/// Start, build and look into plugins
#[derive(clap::Args)]
pub(crate) struct Plugin {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a plugin, with its SDK
    New {
        /// The folder to write to; created if need be
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// rust, go, python, js, ts or c
        #[arg(long, default_value = "rust")]
        lang: Language,
        /// filter, converter, loader or alerter
        #[arg(long, default_value = "filter")]
        role: Role,
    },
    /// Build DIR/plugin.wasm
    Build {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Show a plugin's role, interface version, imports and the grants that it needs
    Inspect {
        /// A plugin, or its folder
        #[arg(value_name = "FILE|DIR")]
        path: PathBuf,
    },
    Bench(bench::Bench),
}

impl Plugin {
    pub(crate) async fn execute(&self) -> Result<u8> {
        match &self.action {
            Action::New { folder, lang, role } => new(folder, *lang, *role),
            Action::Build { folder } => build(folder).await,
            Action::Inspect { path } => inspect(&built(path)),
            Action::Bench(bench) => bench.execute().await,
        }
        .map(|()| 0)
    }
}

/// The file that a plugin's folder stands for.
pub(crate) fn built(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("plugin.wasm") } else { path.to_owned() }
}

fn new(folder: &Path, language: Language, role: Role) -> Result<()> {
    let project = Project::create(folder, language, role)?;
    let entry = format!("{{plugin: {}}}", project.output().display());
    let key = match role {
        Role::Filter => format!("filters: [{entry}]"),
        Role::Alerter => format!("alerts: [{entry}]"),
        Role::Converter | Role::Loader => format!("{}: {entry}", role.name()),
    };
    console::print(format_args!(
        "Wrote {}, in {}. Name it in a manifest:\n\n  {key}\n\nThen `weir dev MANIFEST` builds it at each save, or `weir plugin build {}` once.",
        role.with_article(),
        folder.join(language.entry()).display(),
        console::quote(&folder.to_string_lossy()),
    ));
    Ok(())
}

async fn build(folder: &Path) -> Result<()> {
    let (project, began) = (Project::open(folder)?, Instant::now());
    console::while_spinning("building", project.build()).await?;
    let (output, seconds) = (project.output(), began.elapsed().as_secs_f64());
    console::print(format_args!(
        "Built {} ({}) in {seconds:.1} s",
        output.display(),
        size(&output)
    ));
    Ok(())
}

fn inspect(path: &Path) -> Result<()> {
    let read = Inventory::read(path).and_then(|it| it.role().map(|_| it));
    let Inventory { roles, imports, http, dirs, env } =
        read.map_err(|error| error.within(path.display()))?;
    let row = |name: &str, lines: Vec<String>| {
        console::print(format_args!("{name:<11}{}", lines.join(&format!("\n{:11}", ""))))
    };
    let grant = |(name, need, purpose)| match need {
        Need::No => None,
        Need::Perhaps => Some(format!("allow.{name}, only if its own code {purpose}")),
        Need::Yes => Some(format!("allow.{name}, as it {purpose}")),
    };
    let grants = [
        ("http", http, "sends HTTP requests"),
        ("dirs", dirs, "opens files"),
        ("env", env, "reads variables"),
    ];
    let grants = Vec::from_iter(grants.into_iter().filter_map(grant));
    row("file", vec![format!("{} ({})", path.display(), size(path))]);
    row("role", roles.iter().map(|(role, _)| role.name().to_owned()).collect());
    row("interface", roles.iter().map(|(_, version)| format!("weir:plugin@{version}")).collect());
    row("grants", if grants.is_empty() { vec!["none".to_owned()] } else { grants });
    row("imports", if imports.is_empty() { vec!["none".to_owned()] } else { imports });
    Ok(())
}

fn size(path: &Path) -> ByteSize {
    ByteSize(path.metadata().map_or(0, |it| it.len()))
}

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use tracing::warn;
use weir_manager::{Client, nacos_sync};
use weir_manifest::Role;
use weir_model::{Error, Result};
use weir_porter::{Imported, NODE_FILE};
use weir_toolchain::{Language, Project};

use crate::{commands::status, console};

/// Write manifests that do what another tool does now
#[derive(clap::Args)]
pub(crate) struct Import {
    #[command(subcommand)]
    from: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// From Porter's properties: a manifest for each task, and a list of what is not carried over
    Porter {
        /// application.properties and the tasks' files. A later one overrides an earlier one
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// From a running NacosSync: one manifest for the tasks of each source, target and group
    NacosSync {
        /// Its address, such as http://host:8083
        url: String,
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Send it the token in WEIR_TOKEN, which a weir node needs
        #[arg(long)]
        with_token: bool,
        /// The certificate of the authority that has signed the server's
        #[arg(long, value_name = "FILE", env = "WEIR_CA")]
        ca: Option<PathBuf>,
    },
}

impl Import {
    pub(crate) async fn execute(&self) -> Result<u8> {
        match &self.from {
            Tool::Porter { files, out } => porter(files, out),
            Tool::NacosSync { url, out, with_token, ca } => {
                nacos_sync(&Client::new(ca.as_deref())?, url, out, *with_token).await
            }
        }
        .map(|()| 0)
    }
}

fn porter(files: &[PathBuf], out: &Path) -> Result<()> {
    let imported = weir_porter::import(files)?;
    let folders = imported.plugins.iter().map(|it| &it.folder);
    refuse_existing(out, imported.files.keys().chain(folders))?;
    imported.files.iter().try_for_each(|(name, text)| write(out, name, text))?;
    for plugin in &imported.plugins {
        let project = Project::create(&out.join(&plugin.folder), Language::Rust, Role::Filter)?;
        let entry = project.folder.join(project.language.entry());
        fs::write(&entry, plugin.source()).map_err(unwritable(&entry))?;
        console::print(entry.display());
    }
    let variables = imported.variables.iter();
    let variables = variables.map(|it| format!("{} (the password at {})", it.name, it.place));
    print_list("Not carried over:", &imported.not_carried);
    print_list(
        "Set these variables. Until then, each password is empty:",
        &Vec::from_iter(variables),
    );
    print_list("Next:", &next_steps(&imported, out));
    Ok(())
}

fn next_steps(imported: &Imported, out: &Path) -> Vec<String> {
    let (path, mut steps) = (|path: &Path| console::quote(&path.to_string_lossy()), Vec::new());
    for plugin in &imported.plugins {
        let (class, folder) = (&plugin.class, path(&out.join(&plugin.folder)));
        steps.push(format!(
            "weir plugin build {folder}  # fill it in first, with what {class} does"
        ));
    }
    let node = match (&imported.cluster, imported.files.contains_key(NODE_FILE)) {
        (Some(cluster), _) => format!(" --cluster {}", console::quote(cluster)),
        (None, true) => format!(" --config {}", path(&out.join(NODE_FILE))),
        (None, false) => String::new(),
    };
    steps.push(format!("weir check {} --connect", path(out)));
    steps.push(format!("weir run {}{node}", path(out)));
    steps
}

fn print_list(heading: &str, lines: &[String]) {
    if !lines.is_empty() {
        console::print(format_args!("\n{heading}\n  {}", lines.join("\n  ")));
    }
}

async fn nacos_sync(client: &Client, url: &str, out: &Path, with_token: bool) -> Result<()> {
    let token = status::token().filter(|_| with_token);
    let imported = nacos_sync::import(client, url, token.as_ref()).await?;
    refuse_existing(out, imported.manifests.keys())?;
    imported.manifests.iter().try_for_each(|(name, text)| write(out, name, text))?;
    imported.left_out.iter().for_each(|it| warn!("left out {it}"));
    let (tasks, manifests) = (imported.tasks as u64, imported.manifests.len() as u64);
    console::print(format_args!(
        "{} in {}",
        console::count(tasks, "task"),
        console::count(manifests, "manifest")
    ));
    for variable in &imported.variables {
        console::print(format_args!("set {variable}: NacosSync does not give passwords out"));
    }
    Ok(())
}

fn refuse_existing<'a>(out: &Path, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let existing = names.map(|it| out.join(it)).find(|it| it.symlink_metadata().is_ok());
    existing.map_or(Ok(()), |path| {
        Err(Error::invalid(format!("{} exists already, so nothing was written", path.display()))
            .help("give `--out` another folder"))
    })
}

fn write(out: &Path, name: &str, text: &str) -> Result<()> {
    let path = out.join(name);
    let file = fs::create_dir_all(out).and_then(|()| File::create_new(&path));
    file.and_then(|mut it| it.write_all(text.as_bytes())).map_err(unwritable(&path))?;
    console::print(path.display());
    Ok(())
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| {
        Error::invalid(format!("cannot write {}: {error}", path.display()))
            .help("give `--out` a folder that you may write to")
    }
}

//! A plugin's folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use weir_manifest::Role;
use weir_model::{Error, Result};

use crate::{Language, build, language::Files};

/// Says what a folder holds.
pub const DESCRIPTION: &str = "weir-plugin.yaml";
pub(crate) const SDK: &str = "weir";
const OUTPUT: &str = "plugin.wasm";
/// What tools put in a project.
const NOT_SOURCES: [&str; 5] = [SDK, "target", "node_modules", "venv", "__pycache__"];

#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub folder: PathBuf,
    pub language: Language,
    /// `None` for a crate that names the SDK for itself.
    pub(crate) role: Option<Role>,
    pub(crate) http: bool,
}

/// A stored format, which grows only by optional keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    /// Left out while it is 1.
    format: Option<i64>,
    language: String,
    role: String,
    #[serde(default)]
    http: bool,
}

impl Project {
    /// Overwrites nothing.
    pub fn create(folder: &Path, language: Language, role: Role) -> Result<Self> {
        let project = Self { folder: folder.to_owned(), language, role: Some(role), http: false };
        let name = std::path::absolute(folder).map_err(unwritable(folder))?;
        let name = name.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut files =
            language.template(role, &name.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        let mut description = format!("language: {}\nrole: {}\n", language.name(), role.name());
        if matches!(language, Language::Python | Language::JavaScript | Language::TypeScript) {
            description += "http: false # true for a plugin that sends requests\n";
        }
        files.push((DESCRIPTION.into(), description.into()));
        let mut paths = files.iter().map(|(path, _)| folder.join(path)).chain([folder.join(SDK)]);
        if let Some(path) = paths.find(|it| it.exists()) {
            return Err(Error::invalid(format!(
                "{} exists, and would be overwritten",
                path.display()
            ))
            .help("name a new folder"));
        }
        write(folder, &files)?;
        project.write_sdk().map(|()| project)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let (path, folder) = (folder.join(DESCRIPTION), folder.to_owned());
        if !path.exists() && folder.join("Cargo.toml").exists() {
            return Ok(Self { folder, language: Language::Rust, role: None, http: false });
        }
        let read = || {
            let text = fs::read_to_string(&path).map_err(Error::invalid)?;
            let options = serde_saphyr::options! { with_snippet: false };
            let Description { format, language, role, http } =
                serde_saphyr::from_str_with_options(&text, options).map_err(Error::invalid)?;
            if let Some(format @ 2..) = format {
                return Err(Error::other_format(format, 1));
            }
            Ok(Self { folder, language: language.parse()?, role: Some(role.parse()?), http })
        };
        read().map_err(|error: Error| {
            error.within(format_args!("cannot read {}", path.display())).help(
                "it gives the plugin's `language` and `role`; `weir plugin new DIR` writes one",
            )
        })
    }

    /// The one that builds this file, if it is a project's.
    pub fn of(plugin: &Path) -> Option<Result<Self>> {
        let folder = Path::new(".").join(plugin.parent()?);
        let is_project = [DESCRIPTION, "Cargo.toml"].iter().any(|it| folder.join(it).exists());
        let shown = plugin.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(&folder);
        (is_project && plugin.ends_with(OUTPUT)).then(|| Self::open(shown))
    }

    pub fn output(&self) -> PathBuf {
        self.folder.join(OUTPUT)
    }

    /// The user's own files, and the folders that hold them.
    pub fn sources(&self) -> Vec<PathBuf> {
        let mut found = vec![self.folder.clone()];
        for index in 0.. {
            let Some(path) = found.get(index) else { break };
            let entries = path.read_dir().into_iter().flatten().flatten().filter(|entry| {
                let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
                let is_read = path
                    .extension()
                    .is_some_and(|it| self.language.extensions().iter().any(|own| it == *own));
                let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
                !name.starts_with('.')
                    && !NOT_SOURCES.contains(&&*name)
                    && (is_folder || is_read || name == DESCRIPTION)
            });
            found.extend(Vec::from_iter(entries.map(|it| it.path())));
        }
        found.sort();
        found
    }

    /// Replaces the output in one step, so a running pipeline never sees part of it.
    pub async fn build(&self) -> Result<()> {
        self.write_sdk()?;
        let component =
            build::build(self).await.map_err(|error| error.within(self.folder.display()))?;
        let (output, partial) = (self.output(), self.folder.join(".plugin.wasm.partial"));
        fs::write(&partial, component)
            .and_then(|()| fs::rename(&partial, &output))
            .map_err(unwritable(&output))
    }

    fn write_sdk(&self) -> Result<()> {
        self.role.map_or(Ok(()), |role| {
            write(&self.folder.join(SDK), &self.language.sdk(role, self.http))
        })
    }
}

/// Leaves alone those that are the same, lest a compiler think them new.
fn write(folder: &Path, files: &Files) -> Result<()> {
    for (path, content) in files {
        let path = folder.join(path);
        if fs::read(&path).ok().as_ref() != Some(content) {
            let written = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, content));
            written.map_err(unwritable(&path))?;
        }
    }
    Ok(())
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        Error::fatal(format!("cannot write {}: {error}", path.display()))
            .help("name a folder that you may write to")
    }
}

//! The languages, and the files that each one's project starts with.

use std::{path::PathBuf, str::FromStr};

use include_dir::{Dir, include_dir};
use weir_manifest::Role;
use weir_model::{Error, Result, names};

/// Links to the repository's `sdk`, so that this crate's package holds it. Cargo would leave out a
/// folder with a `Cargo.toml`, so such names end in `.in` here.
static SDKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/sdk");

/// Within the SDK's folder in a project.
pub(crate) const WORLD: &str = "world";

/// Paths, each with its content.
pub(crate) type Files = Vec<(PathBuf, Vec<u8>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Go,
    Python,
    JavaScript,
    TypeScript,
    C,
}

impl Language {
    const ALL: [Self; 6] =
        [Self::Rust, Self::Go, Self::Python, Self::JavaScript, Self::TypeScript, Self::C];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Python => "python",
            Self::JavaScript => "js",
            Self::TypeScript => "ts",
            Self::C => "c",
        }
    }

    /// The file that a user begins with.
    pub fn entry(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Go => "plugin.go",
            Self::Python => "plugin.py",
            Self::JavaScript => "plugin.js",
            Self::TypeScript => "plugin.ts",
            Self::C => "plugin.c",
        }
    }

    /// Of the files that a build may read.
    pub(crate) fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["rs", "toml"],
            Self::Go => &["go", "mod"],
            Self::Python => &["py"],
            Self::JavaScript | Self::TypeScript => &["js", "mjs", "ts", "json"],
            Self::C => &["c", "h"],
        }
    }

    /// A new project's own files. In `sdk/templates`, each role has its entry, and `project` the rest.
    pub(crate) fn template(self, role: Role, name: &str) -> Files {
        let entry = PathBuf::from(self.entry());
        let own = PathBuf::from(role.name()).with_extension(entry.extension().unwrap_or_default());
        let place = |(path, content): (PathBuf, Vec<u8>)| {
            let path = if path == own { &entry } else { path.strip_prefix("project").ok()? };
            Some((path.into(), String::from_utf8_lossy(&content).replace("PROJECT", name).into()))
        };
        files(&SDKS, &format!("templates/{}", self.folder()))
            .into_iter()
            .filter_map(place)
            .collect()
    }

    /// What goes in a project's `weir/`.
    pub(crate) fn sdk(self, role: Role, http: bool) -> Files {
        let mut sdk = match self {
            Self::Rust => return files(&SDKS, "rust"),
            Self::Python => files(&SDKS, "python/weir"),
            _ => files(&SDKS, self.folder()),
        };
        // A linker leaves out the imports that are not used.
        let http = http || matches!(self, Self::Go | Self::C);
        let (folder, interfaces) = (PathBuf::from(WORLD), files(&SDKS, "rust/wit").into_iter());
        sdk.push((folder.join("world.wit"), world(role, http).into()));
        sdk.extend(
            interfaces.map(|(path, content)| (folder.join("deps/plugin").join(path), content)),
        );
        sdk
    }

    fn folder(self) -> &'static str {
        if self == Self::TypeScript { Self::JavaScript.name() } else { self.name() }
    }
}

/// What a project is built for. It has every import that an SDK's shared code names.
fn world(role: Role, http: bool) -> String {
    let role = role.name();
    let http = if http { "\n    import weir:plugin/http@1.0.0;" } else { "" };
    format!(
        "package weir:project;

world plugin {{
    include weir:plugin/{role}-plugin@1.0.0;
    import weir:plugin/rows@1.0.0;
    import weir:plugin/settings@1.0.0;{http}
}}
"
    )
}

/// All within `folder`, relative to it, and without any `.in`.
fn files(root: &Dir<'_>, folder: &str) -> Files {
    let own = root.files().filter_map(|it| {
        let path = it.path().strip_prefix(folder).ok()?.to_str()?;
        Some((path.trim_end_matches(".in").into(), it.contents().to_vec()))
    });
    own.chain(root.dirs().flat_map(|it| files(it, folder))).collect()
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = match &*text.to_lowercase() {
            "golang" => "go".to_owned(),
            "py" => "python".to_owned(),
            "javascript" => "js".to_owned(),
            "typescript" => "ts".to_owned(),
            other => other.to_owned(),
        };
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| {
            Error::invalid(format!("there is no SDK for `{text}`"))
                .help(names::suggest(text, Self::ALL.map(Self::name).into_iter()))
        })
    }
}

//! Plugins in each language, built from source as a user builds them.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Project, provided, repository};

/// Each name, with the file that its source goes in.
pub const LANGUAGES: [(&str, &str); 5] = [
    ("rust", "src/lib.rs"),
    ("go", "plugin.go"),
    ("python", "plugin.py"),
    ("js", "plugin.js"),
    ("c", "plugin.c"),
];

/// The source of one of `tests/guests/languages`.
pub fn source(language: &str, name: &str) -> PathBuf {
    let extension = entry(language).rsplit('.').next().unwrap();
    repository().join(format!("tests/guests/languages/{language}/{name}.{extension}"))
}

pub fn entry(language: &str) -> &'static str {
    LANGUAGES.iter().find(|it| it.0 == language).map_or("plugin.ts", |it| it.1)
}

/// One of `tests/guests/languages`. Its name is its role, or else it is a filter.
pub fn written(language: &str, name: &str) -> Vec<u8> {
    let role = if name == "mask" { "filter" } else { name };
    build(language, role, name, Some(&source(language, name)))
}

/// What `weir plugin new` writes.
pub fn template(language: &str, role: &str) -> Vec<u8> {
    build(language, role, &format!("new-{role}"), None)
}

/// One of `guest-examples` that is not a crate.
pub fn example(language: &str, role: &str, name: &str) -> Vec<u8> {
    let source = repository().join("guest-examples").join(name).join(entry(language));
    build(language, role, name, Some(&source))
}

/// The `nth` block of code on a language's page.
pub fn documented(language: &str, nth: usize) -> Vec<u8> {
    let page =
        repository().join(format!("docs/plugins/{}.md", language.replace("js", "javascript")));
    let (page, name) = (fs::read_to_string(page).unwrap(), format!("page-{nth}"));
    let code = page.split("```").nth(2 * nth + 1).unwrap().strip_prefix(language).unwrap();
    let source = cache().join(format!("{language}-{name}.txt"));
    fs::write(&source, code).unwrap();
    build(language, "filter", &name, Some(&source))
}

/// It is kept until its source, its SDK or the code that builds it changes.
fn build(language: &str, role: &str, name: &str, source: Option<&Path>) -> Vec<u8> {
    let folder = cache().join(format!("{language}-{name}"));
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (sdk, mut hasher) = (language.replace("ts", "js"), DefaultHasher::new());
    let inputs = [format!("sdk/{sdk}"), format!("sdk/templates/{sdk}"), "host/toolchain".into()];
    let inputs = inputs.iter().map(|it| repository().join(it));
    inputs.chain(source.map(Path::to_owned)).for_each(|it| hash(&it, &mut hasher));
    let kept = folder.join(format!(".{:x}.wasm", hasher.finish()));
    if !kept.exists() {
        drop(fs::remove_dir_all(&folder));
        weir(&folder, &["new", "--lang", language, "--role", role]);
        if let Some(source) = source {
            fs::copy(source, folder.join(entry(language))).unwrap();
            let sends = fs::read_to_string(source).unwrap().contains("http");
            let description = format!("language: {language}\nrole: {role}\nhttp: {sends}\n");
            fs::write(folder.join("weir-plugin.yaml"), description).unwrap();
        }
        weir(&folder, &["build"]);
        fs::rename(folder.join("plugin.wasm"), &kept).unwrap();
    }
    fs::read(kept).unwrap()
}

fn weir(folder: &Path, arguments: &[&str]) {
    let mut weir = Command::new(provided("WEIR_BIN"));
    weir.arg("plugin").args(arguments).arg(folder).env("CARGO_TARGET_DIR", cache().join("target"));
    let output = weir.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn hash(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = path.read_dir() else { return fs::read(path).unwrap().hash(hasher) };
    let mut paths = Vec::from_iter(entries.map(|it| it.unwrap().path()));
    paths.sort();
    paths.iter().for_each(|it| hash(it, hasher));
}

/// The JavaScript tools are in the folder above it.
pub(crate) fn cache() -> PathBuf {
    let folder = provided("WEIR_CACHE").join("plugins");
    fs::create_dir_all(folder.join("compiled")).unwrap();
    folder
}

impl Project {
    /// Saves a plugin. Compiled code is shared with the other tests, as Python's takes seconds.
    pub fn plugin(&self, name: &str, plugin: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.write(name, plugin);
        if fs::create_dir(self.path(".weir")).is_ok() {
            symlink(cache().join("compiled"), self.path(".weir/cache")).unwrap();
        }
    }

    /// Starts a filter in the folder `mine`, with the tools that the other tests use.
    pub fn new_filter(&self, language: &str) {
        self.run(&format!("plugin new mine --lang {language} --role filter")).succeeded();
        symlink(cache().join("../node_modules"), self.path("mine/node_modules")).unwrap();
    }
}

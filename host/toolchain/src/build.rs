//! From each language's source to a component.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tracing::info;
use weir_manifest::Role;
use weir_model::{Error, Result};

use crate::{Language, Project, language::WORLD, project::SDK, tool::Tool};

const CARGO: Tool = Tool {
    name: "cargo",
    install: "`curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target wasm32-wasip2`",
    lacks: &[("target may not be installed", "`rustup target add wasm32-wasip2`")],
};
const INSTALL_GO: &str =
    "`brew install go` or `sudo snap install go --classic`, for Go 1.24 or later";
const GO: Tool = Tool {
    name: "go",
    install: INSTALL_GO,
    lacks: &[("requires go", INSTALL_GO), ("not supported on wasip1", INSTALL_GO)],
};
const COMPONENTIZE_PY: Tool =
    Tool { name: "componentize-py", install: "`pip install componentize-py==0.25.1`", lacks: &[] };
const INSTALL_NODE: &str =
    "`sudo apt install nodejs npm` or `brew install node`, for Node.js 20 or later";
const NODE: Tool = Tool {
    name: "node",
    install: INSTALL_NODE,
    lacks: &[("ERR_MODULE_NOT_FOUND", "`npm install`, in the plugin's folder")],
};
const NPM: Tool = Tool { name: "npm", install: INSTALL_NODE, lacks: &[] };
const INSTALL_CLANG: &str = "`sudo apt install clang lld wasi-libc libclang-rt-dev-wasm32`, or set WASI_SDK_PATH to a WASI SDK";
const CLANG: Tool = Tool {
    name: "clang",
    install: INSTALL_CLANG,
    lacks: &[
        ("'stdlib.h' file not found", INSTALL_CLANG),
        ("bits/libc-header-start.h", INSTALL_CLANG),
        ("Executable \"wasm-ld", INSTALL_CLANG),
        ("libclang_rt.builtins", INSTALL_CLANG),
        ("No available targets", INSTALL_CLANG),
    ],
};

pub(crate) async fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir().map_err(Error::fatal)?;
    let folder = std::path::absolute(&project.folder).map_err(Error::fatal)?;
    let build = Build {
        project,
        world: folder.join(SDK).join(WORLD),
        out: scratch.path().join("out.wasm"),
        folder,
    };
    match (project.language, project.role) {
        (Language::Rust, _) | (_, None) => build.rust().await,
        (Language::Go, _) => build.go().await,
        (Language::Python, Some(role)) => build.python(role).await,
        (Language::JavaScript | Language::TypeScript, Some(role)) => build.javascript(role).await,
        (Language::C, Some(role)) => build.c(role).await,
    }
}

struct Build<'a> {
    project: &'a Project,
    folder: PathBuf,
    world: PathBuf,
    out: PathBuf,
}

impl Build<'_> {
    async fn rust(&self) -> Result<Vec<u8>> {
        let mut cargo = Tool::command(CARGO.name, &self.folder);
        cargo.args([
            "build",
            "--quiet",
            "--release",
            "--target=wasm32-wasip2",
            "--message-format=json-render-diagnostics",
        ]);
        let messages = CARGO.run(&mut cargo).await?;
        let messages =
            serde_json::Deserializer::from_slice(&messages).into_iter::<Value>().flatten();
        let files = messages
            .filter_map(|it| serde_json::from_value::<Vec<String>>(it["filenames"].clone()).ok());
        let built = files.flatten().filter(|it| it.ends_with(".wasm")).last().ok_or_else(|| {
            Error::invalid("cargo built no WebAssembly")
                .help("add `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml")
        })?;
        read(Path::new(&built))
    }

    async fn go(&self) -> Result<Vec<u8>> {
        let mut go = Tool::command(GO.name, &self.folder);
        // The SDK takes the host's lists in memory from the runtime's `sbrk`, which the collector never sees.
        go.args([
            "build",
            "-buildmode=c-shared",
            "-buildvcs=false",
            "-trimpath",
            "-ldflags=-checklinkname=0",
            "-o",
        ]);
        GO.run(go.arg(&self.out).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")])).await?;
        weir_sandbox::componentize(read(&self.out)?, &self.world)
    }

    async fn python(&self, role: Role) -> Result<Vec<u8>> {
        let environment = self.folder.join(".venv");
        let own = Some(environment.join("bin").join(COMPONENTIZE_PY.name)).filter(|it| it.exists());
        let mut tool =
            Tool::command(own.as_deref().unwrap_or(COMPONENTIZE_PY.name.as_ref()), &self.folder);
        tool.envs(environment.exists().then_some(("VIRTUAL_ENV", &environment)));
        tool.args(["--quiet", "--wit-path"])
            .arg(&self.world)
            .args(["componentize", "--output"])
            .arg(&self.out);
        tool.arg(format!("weir._export_{}", role.name())).env("RUST_BACKTRACE", "0");
        let built = COMPONENTIZE_PY.run(&mut tool).await;
        built.map_err(|error| Error { message: own_traceback(&error.message), ..error })?;
        read(&self.out)
    }

    async fn javascript(&self, role: Role) -> Result<Vec<u8>> {
        if !self
            .folder
            .ancestors()
            .any(|it| it.join("node_modules/@bytecodealliance/componentize-js").exists())
        {
            info!("installing what {} lists", self.project.folder.join("package.json").display());
            NPM.run(Tool::command(NPM.name, &self.folder).args([
                "install",
                "--no-audit",
                "--no-fund",
            ]))
            .await?;
        }
        let mut node = Tool::command(NODE.name, &self.folder);
        node.arg(Path::new(SDK).join("build.mjs"))
            .args([self.project.language.entry(), role.name()]);
        NODE.run(node.arg(&self.world).arg(&self.out)).await?;
        read(&self.out)
    }

    async fn c(&self, role: Role) -> Result<Vec<u8>> {
        let sdk = env::var_os("WASI_SDK_PATH").map(|it| Path::new(&it).join("bin/clang"));
        let mut clang = Tool::command(sdk.as_deref().unwrap_or(CLANG.name.as_ref()), &self.folder);
        clang.args(sdk.is_none().then_some("--target=wasm32-wasi"));
        clang.args([
            "-mexec-model=reactor",
            "-std=gnu11",
            // Given a plain `-O2`, clang also runs any wasm-opt that it finds, which spoils backtraces.
            "-Xclang",
            "-O2",
            "-g",
            "-fdebug-compilation-dir=.",
            "-flto",
            "-Wall",
            "-Wl,-z,stack-size=1048576,--stack-first",
            "-I",
            SDK,
        ]);
        let own = self
            .project
            .sources()
            .into_iter()
            .filter(|it| it.extension().is_some_and(|it| it == "c"));
        clang.args(own.filter_map(|it| {
            Some(Path::new(".").join(it.strip_prefix(&self.project.folder).ok()?))
        }));
        let parts = ["call", "table", "cells", "values", "http", role.name()];
        CLANG
            .run(clang.args(parts.map(|it| format!("{SDK}/{it}.c"))).arg("-o").arg(&self.out))
            .await?;
        weir_sandbox::componentize(read(&self.out)?, &self.world)
    }
}

/// Leaves out the frames before the plugin's first, and componentize-py's summary after its last.
fn own_traceback(message: &str) -> String {
    // It gives the project's folder to Python under this name.
    let message = message.replace("\"/0/", "\"");
    let Some(start) = message.find("  File \"plugin.py\"") else { return message };
    let own = message[start..].split("\n\nCaused by:").next().unwrap_or_default();
    format!("Python cannot import it:\n{}", own.trim_end())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| Error::fatal(format!("cannot read what was built: {error}")))
}

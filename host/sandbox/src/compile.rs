//! From a file to a linked component.

use std::{fs::File, io::Read, path::Path};

use sha2::{Digest, Sha256};
use wasmtime::component::{Component, InstancePre, Linker};
use weir_model::{Error, Result};
use wit_component::ComponentEncoder;

use crate::instance::Host;

const MAX_PLUGIN_BYTES: u64 = 256 << 20;
const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub(crate) struct Compiled {
    pub linked: InstancePre<Host>,
    /// Has taken in the file's bytes.
    pub hasher: Sha256,
}

pub(crate) fn compile(linker: &Linker<Host>, path: &Path) -> Result<Compiled> {
    let mut bytes = read(path)?;
    let hasher = Sha256::new_with_prefix(&bytes);
    let damaged = |cause: String| {
        Error::invalid(format!("it is not a whole, valid plugin: {cause}"))
            .help("build it again, for `wasm32-wasip2`, and let the build or the copy finish")
    };
    if bytes.starts_with(CORE_MODULE) {
        let wrapped = ComponentEncoder::default()
            .validate(true)
            .module(&bytes)
            .and_then(|mut it| it.encode());
        bytes = wrapped.map_err(|error| damaged(format!("{error:#}")))?;
    }
    let component = Component::from_binary(linker.engine(), &bytes)
        .map_err(|error| damaged(format!("{error:#}")))?;
    let linked = linker.instantiate_pre(&component).map_err(|error| {
        Error::invalid(format!("it needs what weir does not offer: {error:#}"))
            .help("a plugin may import `weir:plugin@1.0.0` and WASI 0.2")
    })?;
    Ok(Compiled { linked, hasher })
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size =
        File::open(path).and_then(|file| file.take(MAX_PLUGIN_BYTES + 1).read_to_end(&mut bytes));
    let size = size.map_err(|error| {
        Error::invalid(format!("cannot read {}: {error}", path.display()))
            .help("the path is relative to the manifest")
    })?;
    let fault = match size as u64 {
        0 => "the file is empty",
        size if size > MAX_PLUGIN_BYTES => "the file is over 256 MiB",
        _ if !bytes.starts_with(MAGIC) => "the file is not WebAssembly",
        _ => return Ok(bytes),
    };
    Err(Error::invalid(fault)
        .help("name the `.wasm` file that `cargo build --release --target wasm32-wasip2` writes"))
}

//! What a plugin is and what it needs, as its imports and exports show.

use std::path::Path;

use weir_manifest::Role;
use weir_model::{Error, Result};
use wit_component::DecodedWasm;
use wit_parser::{WorldItem, WorldKey};

use crate::compile;

const PACKAGE: &str = "weir:plugin/";

pub struct Inventory {
    /// Each with the version of the interface that it was built for.
    pub roles: Vec<(Role, String)>,
    /// The interfaces whose functions it calls.
    pub imports: Vec<String>,
    pub http: Need,
    pub dirs: Need,
    pub env: Need,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    No,
    /// Its language's runtime has the import, whether or not the plugin's own code uses it.
    Perhaps,
    Yes,
}

impl Inventory {
    /// Neither compiles nor runs it.
    pub fn read(path: &Path) -> Result<Self> {
        Self::of(&compile::wrap(compile::read(path)?)?)
    }

    pub(crate) fn of(component: &[u8]) -> Result<Self> {
        let DecodedWasm::Component(resolve, world) =
            wit_component::decode(component).map_err(compile::damaged)?
        else {
            return Err(compile::damaged("it holds only an interface"));
        };
        let functions = |(key, item): (&WorldKey, &WorldItem)| {
            let names = match item {
                WorldItem::Interface { id, .. } => {
                    Vec::from_iter(resolve.interfaces[*id].functions.keys().cloned())
                }
                _ => Vec::new(),
            };
            (!names.is_empty()).then(|| (resolve.name_world_key(key), names))
        };
        let world = &resolve.worlds[world];
        let imports = Vec::from_iter(world.imports.iter().filter_map(functions));
        let role = |(name, _): (String, _)| {
            let (name, version) = name.strip_prefix(PACKAGE)?.split_once('@')?;
            Some((Role::ALL.into_iter().find(|it| it.name() == name)?, version.to_owned()))
        };
        let calls = |interface: &str, function: &str| {
            imports.iter().any(|(name, all)| {
                name.starts_with(interface) && all.iter().any(|it| it.ends_with(function))
            })
        };
        // A linker keeps only what is used. Python imports all of WASI, and Go's runtime can always open files.
        let has_runtime = calls("wasi:sockets/tcp", "start-listen")
            || calls("wasi:io/poll", "poll") && calls("wasi:cli/environment", "get-arguments");
        let need = |is_imported: bool, is_certain: bool| match (is_imported, is_certain) {
            (false, _) => Need::No,
            (true, false) => Need::Perhaps,
            (true, true) => Need::Yes,
        };
        Ok(Self {
            roles: world.exports.iter().filter_map(functions).filter_map(role).collect(),
            http: need(calls("weir:plugin/http", "send"), true),
            dirs: need(calls("wasi:filesystem/types", "open-at"), !has_runtime),
            env: need(calls("wasi:cli/environment", "get-environment"), false),
            imports: imports.into_iter().map(|(name, _)| name).collect(),
        })
    }

    /// The first, if it has several.
    pub fn role(&self) -> Result<Role> {
        self.roles.first().map(|(role, _)| *role).ok_or_else(|| {
            Error::invalid(
                "it is not a plugin for weir, as it exports no interface of `weir:plugin`",
            )
            .help("`weir plugin new` starts one")
        })
    }
}

//! Named connections: the keys of a source or a loader that several manifests share.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weir_model::{Error, Result, names};

use crate::{
    Beside, Context,
    raw::{self, Addresses, Spanned, Text, Word},
    resolve::Resolver,
    secrets,
};

pub const FILE_NAME: &str = "connections.yaml";

/// As it was written, with its variables. A stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    #[serde(rename = "type")]
    pub kind: String,
    url: Option<String>,
    brokers: Option<Addresses>,
    properties: Option<IndexMap<String, String>>,
    name: Option<String>,
    namespace: Option<String>,
    token: Option<String>,
    namesrv: Option<Addresses>,
    access_key: Option<String>,
    secret_key: Option<String>,
}

impl Connection {
    /// Reads YAML or JSON.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let connection: Self = read(Path::new(name), text)?;
        let is_known = kind::<raw::SourceKind>(&connection.kind).is_ok()
            || kind::<raw::LoaderKind>(&connection.kind).is_ok();
        if !is_known {
            return Err(Error::invalid(format!("`{}` is not a type of server", connection.kind))
                .help("write the `type` of the sources or loaders that will use it"));
        }
        Ok(connection)
    }
}

pub(crate) fn find(path: &Path, name: &str) -> Result<Connection> {
    if !path.exists() {
        return Err(Error::invalid(format!("there is no {}", path.display()))
            .help(format!("write it, with `{name}:` and the connection's keys below that")));
    }
    let mut all: IndexMap<String, Connection> = read(path, &crate::read(path)?)?;
    all.swap_remove(name).ok_or_else(|| {
        Error::invalid(format!("{} has no connection `{name}`", path.display()))
            .help(names::suggest(name, all.keys().map(String::as_str)))
    })
}

fn read<T: serde::de::DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let (text, library) = (text.trim_start_matches('\u{feff}'), Beside(path));
    let context = Context::of_file(path, &library);
    raw::parse(text, &Resolver::new(&context, text, &|_| None)).map_err(secrets::blank_error)
}

fn kind<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<Word<T>> {
    serde_json::from_value(text.into())
}

/// Gives a connection's keys the place of its name.
struct Filler<'a, 'r> {
    resolver: &'a Resolver<'r>,
    name: &'a Text,
}

impl Filler<'_, '_> {
    /// A manifest cannot replace a key, lest it send the connection's login elsewhere.
    fn fill<T>(&self, key: &str, slot: &mut Option<Spanned<T>>, value: Option<T>) -> Result<()> {
        match (&*slot, value) {
            (Some(given), Some(_)) => {
                return Err(Error::invalid(format!("the connection sets `{key}` already"))
                    .help("remove it here")
                    .at(&self.resolver.place(given)));
            }
            (None, Some(value)) => *slot = Some(self.name.with(value)),
            (_, None) => {}
        }
        Ok(())
    }

    fn fill_kind<T>(
        &self,
        slot: &mut Option<Spanned<Word<T>>>,
        text: &str,
        role: &str,
    ) -> Result<()>
    where
        T: serde::de::DeserializeOwned + PartialEq,
    {
        let given = slot.as_ref().map(|it| &it.value.0);
        let kind = kind(text).ok().filter(|it| given.is_none_or(|given| *given == it.0));
        let kind = kind.ok_or_else(|| {
            Error::invalid(format!("this connection is to {text}, which this {role} cannot use"))
                .at(&self.resolver.place(self.name))
        })?;
        *slot = Some(self.name.with(kind));
        Ok(())
    }

    fn properties(&self, all: Option<IndexMap<String, String>>) -> Option<IndexMap<String, Text>> {
        Some(all?.into_iter().map(|(key, value)| (key, self.name.with(value))).collect())
    }
}

/// Fills in the keys that a source and a loader both have.
macro_rules! fill_shared {
    ($filler:ident, $end:ident, $connection:ident) => {
        $filler.fill("url", &mut $end.url, $connection.url)?;
        $filler.fill("brokers", &mut $end.brokers, $connection.brokers)?;
        $filler.fill("name", &mut $end.name, $connection.name)?;
        $filler.fill("namespace", &mut $end.namespace, $connection.namespace)?;
        $filler.fill("token", &mut $end.token, $connection.token)?;
        $filler.fill("namesrv", &mut $end.namesrv, $connection.namesrv)?;
        $filler.fill(
            "properties",
            &mut $end.properties,
            $filler.properties($connection.properties),
        )?;
    };
}

impl Resolver<'_> {
    /// Writes each named connection's keys into the manifest.
    pub(crate) fn connect(&self, manifest: &mut raw::Manifest) -> Result<()> {
        let look_up = |name: &Text| self.read(name, |name| self.context.library.connection(name));
        let source = &mut manifest.source.value;
        if let Some(name) = &source.connection.take() {
            let (filler, connection) = (Filler { resolver: self, name }, look_up(name)?);
            filler.fill_kind(&mut source.kind, &connection.kind, "source")?;
            fill_shared!(filler, source, connection);
        }
        for loader in manifest.loaders_mut() {
            let Some(name) = &loader.connection.take() else { continue };
            let (filler, connection) = (Filler { resolver: self, name }, look_up(name)?);
            filler.fill_kind(&mut loader.kind, &connection.kind, "loader")?;
            fill_shared!(filler, loader, connection);
            filler.fill("access_key", &mut loader.access_key, connection.access_key)?;
            filler.fill("secret_key", &mut loader.secret_key, connection.secret_key)?;
        }
        let source = &manifest.source;
        source.value.kind().map(drop).map_err(|error| error.at(&self.place(source)))
    }
}

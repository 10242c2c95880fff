//! YAML in, a checked [`Plan`] out.
//!
//! `raw` mirrors the file and keeps each value's place. `resolve` and the modules beside it fill in defaults
//! and refuse what cannot work, so nothing after this crate meets YAML or a missing setting.

mod alerts;
mod allowance;
mod branches;
mod cases;
mod connections;
mod context;
mod endpoints;
mod expr;
mod grants;
mod kudu;
mod messages;
mod mysql;
mod node;
mod odbc;
mod outline;
mod pattern;
mod plan;
mod poll;
mod postgres;
mod raw;
mod registries;
mod resolve;
mod rocketmq;
mod role;
mod secrets;
mod spread;
mod start;
mod template;
mod variables;

use std::{io::Read, path::Path};

pub use alerts::{Channel, Email, MailSecurity, Patience};
pub use allowance::Allowance;
pub use branches::{Branch, choose as choose_loader};
pub use cases::{Case, ExpectedRow, Input, Suite};
pub use connections::{Connection, FILE_NAME as CONNECTIONS_FILE};
pub use context::{Beside, Context, Library};
pub use expr::{Arithmetic, Comparison, Expr, Function};
pub use grants::{Endpoint, Folder, Grants};
pub use kudu::*;
pub use messages::{
    Cluster, Encoding, FileLoaderPlan, Format, KafkaLoaderPlan, KafkaSourcePlan, KafkaStart,
    Topics, is_in_topics,
};
pub use node::{Access, NodeSettings, Statistics, Tls, Token, plain_name};
pub use odbc::*;
pub use outline::Outline;
pub use pattern::{TablePattern, TableSet};
pub use plan::*;
pub use poll::*;
pub use postgres::{DEFAULT_SCHEMA, PostgresSourcePlan};
pub use registries::{
    DEFAULT_GROUP, DEFAULT_NAMESPACE, Guard, Registry, RegistryKind, RegistryLoaderPlan,
    RegistrySourcePlan, Services,
};
pub use resolve::{pipeline_name, size};
pub use rocketmq::{
    Credentials, NameServerPlan, NameServers, RocketMqLoaderPlan, RocketMqSourcePlan,
};
pub use role::Role;
pub use secrets::{Secret, ServerUrl, hide, restore};
pub use spread::Spread;
pub use start::Start;
pub use template::{Part, Template};
use weir_model::{Error, Result};

pub const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub fn load(path: &Path) -> Result<Plan> {
    load_text(&read(path)?, &Context::of_file(path, &Beside(path)))
}

pub fn load_text(text: &str, context: &Context<'_>) -> Result<Plan> {
    parse(context, text, &|name| std::env::var(name).ok(), |resolver, it| resolver.plan(it))
}

/// Needs no variable to be set, and no source or loader that can work. With no label, it is for the first loader.
pub fn load_tests(path: &Path, label: Option<&str>) -> Result<Suite> {
    let (library, environment) = (Beside(path), |name: &str| std::env::var(name).ok());
    let context = Context::of_file(path, &library);
    parse(&context, &read(path)?, &environment, |resolver, it| resolver.suite(&it, label))
}

/// Describes a manifest, for editors.
pub fn json_schema() -> serde_json::Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<raw::Manifest>().to_value()
}

pub fn read(path: &Path) -> Result<String> {
    if path.is_dir() {
        return Err(Error::invalid(format!("{} is a folder", path.display()))
            .help("name one manifest in it"));
    }
    let mut text = String::new();
    let size = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_MANIFEST_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| {
            Error::invalid(format!("cannot read {}: {error}", path.display()))
                .help("a manifest is a YAML file in UTF-8; `weir init DIR` writes an example")
        })?;
    if size as u64 > MAX_MANIFEST_BYTES {
        return Err(Error::invalid(format!("{} is over 1 MiB", path.display()))
            .help("split it into several pipelines, or match tables by globs"));
    }
    Ok(text)
}

fn parse<T>(
    context: &Context<'_>,
    text: &str,
    environment: variables::Environment<'_>,
    resolve: impl FnOnce(&mut resolve::Resolver<'_>, raw::Manifest) -> Result<T>,
) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("{} is empty", context.document))
            .help("`weir init DIR` writes an example"));
    }
    let mut resolver = resolve::Resolver::new(context, text, environment);
    let plan = raw::parse(text, &resolver).and_then(|mut manifest| {
        resolver.connect(&mut manifest)?;
        resolve(&mut resolver, manifest)
    });
    plan.map_err(|error| secrets::blank_error(resolver.variables.conceal(error)))
}

#[cfg(test)]
mod tests;

//! From what was written to what will run.

use std::{path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use serde_json::{Value, json};
use serde_saphyr::Location;
use weir_model::{Document, Error, Place, Result};

use crate::{
    Allowance, Context, Expr, FilterPlan, Limits, LogicPlan, OnReload, Placed, Plan, PluginPlan,
    Rates, Suite, TablePattern, TableRule, TableSet, Template,
    branches::{self, Entry},
    raw::{self, Spanned, Text},
    secrets,
    variables::{Environment, UNSET, Variables},
};

const MIB: usize = 1 << 20;
const DEFAULT_PIPELINE_MEMORY: usize = 128 * MIB;
const DEFAULT_MESSAGE: usize = 64 * MIB;
const MAX_NAME_BYTES: usize = 200;
/// So that any length of time in a manifest can be added to a clock's reading.
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

pub(crate) struct Resolver<'a> {
    pub context: &'a Context<'a>,
    document: Arc<Document>,
    pub variables: Variables<'a>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(context: &'a Context<'a>, text: &str, environment: Environment<'a>) -> Self {
        let document = Document { name: context.document.clone(), text: secrets::blank(text) };
        Self {
            context,
            document: Arc::new(document),
            variables: Variables::new(context, environment),
        }
    }

    /// Runs a check only if the manifest is confined.
    pub(crate) fn allowed(&self, check: impl FnOnce(&Allowance) -> Result<()>) -> Result<()> {
        self.context.allowance.map_or(Ok(()), check)
    }

    pub(crate) fn plan(&self, manifest: raw::Manifest) -> Result<Plan> {
        let (name, entries) = (self.name(manifest.name.as_ref())?, self.entries(&manifest)?);
        let logics = entries.iter().map(|it| self.logic(&manifest, &it.loader.value));
        let logics: Vec<_> = logics.collect::<Result<_>>()?;
        let source = self.source(&manifest, &name, &logics[0])?;
        let branches = self.branches(&name, &source, entries.into_iter().zip(logics))?;
        Ok(Plan {
            spread: self.spread(&manifest, &source.value, &branches)?,
            branches,
            source,
            name,
            order: manifest.order.map(|order| order.0).unwrap_or_default(),
            on_error: manifest.on_error.map(|word| word.0).unwrap_or_default(),
            limits: self.limits(&manifest.limits.unwrap_or_default())?,
        })
    }

    pub(crate) fn suite(&mut self, manifest: &raw::Manifest, label: Option<&str>) -> Result<Suite> {
        self.variables.is_lenient = true;
        let mut entries = self.entries(manifest)?;
        let chosen = branches::choose(entries.iter().map(|it| it.label.as_deref()), label)?;
        let Entry { loader, label } = entries.swap_remove(chosen);
        let loader = &loader.value;
        self.variables.is_lenient = false;
        let help = format!("export it; until then, the word `{UNSET}` stands in for it here");
        let unset = self.inward(manifest, loader).err().map(|it| Error { help: Some(help), ..it });
        self.variables.is_lenient = true;
        let (name, logic) = (self.name(manifest.name.as_ref())?, self.logic(manifest, loader)?);
        let database = self.home(&manifest.source.value).unwrap_or_default();
        let cases = manifest.tests.iter().flatten().map(|test| self.case(test, &database));
        let cases = cases.collect::<Result<_>>()?;
        self.variables.is_lenient = false;
        let source = self.source(manifest, &name, &logic);
        let source = source.map(|it| it.value).map_err(secrets::blank_error);
        Ok(Suite { name, label, source, logic, unset, cases })
    }

    fn logic(&self, manifest: &raw::Manifest, loader: &raw::Loader) -> Result<LogicPlan> {
        let inward = self.inward(manifest, loader)?;
        let raw::Loader { plugin, config, limits, allow, .. } = loader;
        let limits = limits.as_ref().map(|it| &it.value);
        let (alerters, channels) = self.alerts(&manifest.alerts)?;
        Ok(LogicPlan {
            loader: plugin
                .as_ref()
                .map(|path| self.plugin(path, config, limits, allow))
                .transpose()?,
            alerters,
            channels,
            patience: self.patience(&manifest.alert_after)?,
            ..inward
        })
    }

    /// As [`LogicPlan::inward`].
    fn inward(&self, manifest: &raw::Manifest, loader: &raw::Loader) -> Result<LogicPlan> {
        let filters = manifest.filters.iter().chain(&loader.filters).flatten();
        let own = loader.tables.iter().flatten().map(|it| self.rule(it, false));
        let is_shared = manifest.loaders.is_some();
        let shared = manifest.tables.iter().flatten().map(|it| self.rule(it, is_shared));
        let only = loader.only.is_some().then(|| self.table_set(&loader.only, TablePattern::parse));
        let has_no_log = manifest.source.value.kind()?.value.0.has_no_log();
        let usual_reload = if has_no_log { OnReload::Resync } else { OnReload::Keep };
        Ok(LogicPlan {
            converter: self.converter(&manifest.source.value, manifest.converter.as_ref())?,
            only: only.transpose()?,
            filters: filters.map(|filter| self.filter(filter)).collect::<Result<_>>()?,
            rules: own.chain(shared).collect::<Result<_>>()?,
            on_drop: manifest.on_drop.map(|word| word.0).unwrap_or_default(),
            on_reload: manifest.on_reload.map_or(usual_reload, |word| word.0),
            on_schema_change: manifest.on_schema_change.map(|word| word.0).unwrap_or_default(),
            ..LogicPlan::default()
        })
    }

    fn name(&self, given: Option<&Text>) -> Result<String> {
        let Context { name: usual, allowance, .. } = self.context;
        let Some(given) = given else { return Ok(usual.clone()) };
        self.read(given, |name| match allowance.is_some() && name != usual {
            true => Err(Error::invalid(format!("this pipeline is `{usual}`, and not `{name}`"))
                .help("remove `name`, or make the two the same")),
            false => pipeline_name(name),
        })
    }

    pub(crate) fn rates(&self, rows: &Option<Text>, bytes: &Option<Text>) -> Result<Rates> {
        Ok(Rates {
            rows_per_second: self.read_optional(rows, count)?,
            bytes_per_second: self.read_optional(bytes, |text| Ok(size(text, 1)? as u64))?,
        })
    }

    fn limits(&self, limits: &raw::Limits) -> Result<Limits> {
        let memory = self.read_optional(&limits.memory, |text| size(text, 16 * MIB))?;
        Ok(Limits {
            rates: self.rates(&limits.rows_per_second, &limits.bytes_per_second)?,
            memory: memory.unwrap_or(DEFAULT_PIPELINE_MEMORY),
            message: self
                .read_optional(&limits.message, |text| size(text, 1 << 10))?
                .unwrap_or(DEFAULT_MESSAGE),
        })
    }

    fn filter(&self, filter: &raw::Filter) -> Result<FilterPlan> {
        Ok(FilterPlan {
            plugin: self.plugin(
                &filter.plugin,
                &filter.config,
                filter.limits.as_ref(),
                &filter.allow,
            )?,
            tables: self.table_set(&filter.tables, TablePattern::parse)?,
        })
    }

    pub(crate) fn plugin(
        &self,
        path: &Text,
        config: &Option<raw::Config>,
        limits: Option<&raw::PluginLimits>,
        allow: &Option<Spanned<raw::Grants>>,
    ) -> Result<Placed<PluginPlan>> {
        let mut plugin =
            PluginPlan::new(self.read(path, |name| self.context.library.plugin(name))?);
        if let Some(config) = config {
            let expanded = self.expand_json(config.value.clone().into());
            plugin.config = expanded.map_err(|error| error.at(&self.place(config)))?.to_string();
        }
        if let Some(raw::PluginLimits { memory, time }) = limits {
            plugin.memory =
                self.read_optional(memory, |text| size(text, MIB))?.unwrap_or(plugin.memory);
            plugin.time = self.read_optional(time, duration)?.unwrap_or(plugin.time);
        }
        if let Some(allow) = allow {
            plugin.grants = self.grants(&allow.value)?;
        }
        Ok(Placed { value: plugin, place: self.place(path) })
    }

    fn expand_json(&self, value: Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => self.variables.expand(&text)?.into(),
            Value::Array(items) => {
                items.into_iter().map(|item| self.expand_json(item)).collect::<Result<_>>()?
            }
            Value::Object(members) => members
                .into_iter()
                .map(|(key, member)| Ok((key, self.expand_json(member)?)))
                .collect::<Result<_>>()?,
            scalar => scalar,
        })
    }

    fn rule(&self, table: &raw::Table, is_shared: bool) -> Result<TableRule> {
        let names = |list: &Option<Vec<Text>>| -> Result<Vec<_>> {
            list.iter().flatten().map(|name| self.read_placed(name, column_name)).collect()
        };
        let mut rule = TableRule {
            pattern: self.read_placed(&table.pattern, TablePattern::parse)?,
            condition: table
                .condition
                .as_ref()
                .map(|c| self.read_placed(c, Expr::parse))
                .transpose()?,
            to: self.read_optional(&table.to, Template::parse_table_name)?,
            add: self.by_column(&table.add, Template::parse)?,
            rename: self.by_column(&table.rename, column_name)?,
            drop: names(&table.drop)?,
            key: table.key.is_some().then(|| names(&table.key)).transpose()?,
            scope: names(&table.scope)?,
            mode: table.mode.map(|word| word.0).unwrap_or_default(),
            is_shared,
            fingerprint: String::new(),
        };
        rule.fingerprint = fingerprint(&rule);
        Ok(rule)
    }

    /// Reads a mapping whose keys are columns.
    fn by_column<T>(
        &self,
        mapping: &Option<Spanned<IndexMap<String, Text>>>,
        parse: fn(&str) -> Result<T>,
    ) -> Result<Vec<(Placed<String>, T)>> {
        let Some(mapping) = mapping else { return Ok(Vec::new()) };
        let entry = |(name, value): (&String, &Text)| {
            // Keys carry no place of their own, but each stands before its value, on its line.
            let mut place = self.place(value);
            let before = self.document.text.get(..place.span.start).unwrap_or_default();
            place.span.start = before.rfind('\n').map_or(0, |end| end + 1);
            let place = place.narrow(name);
            let name = column_name(name).map_err(|error| error.at(&place))?;
            Ok((Placed { value: name, place }, self.read(value, parse)?))
        };
        mapping.value.iter().map(entry).collect()
    }

    pub(crate) fn table_set(
        &self,
        patterns: &Option<Vec<Text>>,
        parse: impl Fn(&str) -> Result<TablePattern>,
    ) -> Result<TableSet> {
        let mut set = TableSet::of(Vec::new());
        for text in patterns.iter().flatten() {
            let entry = self.variables.expand(&text.value);
            entry.and_then(|it| set.add(&it, &parse)).map_err(|it| it.at(&self.place(text)))?;
        }
        if patterns.is_none() || set.included.is_empty() && !set.excluded.is_empty() {
            set.included.push(parse("*")?);
        }
        Ok(set)
    }

    pub(crate) fn file(&self, text: &Text) -> Result<PathBuf> {
        self.read(text, |path| self.variables.path(path))
    }

    /// For a file source or loader, to which `-` is standard input or output.
    pub(crate) fn check_stream(&self, path: &str) -> Result<()> {
        self.allowed(|_| match path {
            "-" => Err(crate::allowance::never("standard input or output")),
            path => self.variables.path(path).map(drop),
        })
    }

    /// Expands a string's variables and parses it. Any error points at the string.
    pub(crate) fn read<T>(&self, text: &Text, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        let parsed = self.variables.expand(&text.value).and_then(|text| parse(&text));
        parsed.map_err(|error| error.at(&self.place(text)))
    }

    pub(crate) fn read_placed<T>(
        &self,
        text: &Text,
        parse: fn(&str) -> Result<T>,
    ) -> Result<Placed<T>> {
        Ok(Placed { value: self.read(text, parse)?, place: self.place(text) })
    }

    pub(crate) fn read_optional<T>(
        &self,
        text: &Option<Text>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        text.as_ref().map(|text| self.read(text, parse)).transpose()
    }

    pub(crate) fn place<T>(&self, spanned: &Spanned<T>) -> Place {
        self.locate(Some(spanned.referenced))
    }

    pub(crate) fn locate(&self, location: Option<Location>) -> Place {
        let span = location.map(|location| location.span());
        // An error of syntax has only a line.
        let lines = self.document.text.split_inclusive('\n');
        let line_start = || {
            lines
                .take(location.map_or(0, |it| it.line().saturating_sub(1) as usize))
                .map(str::len)
                .sum()
        };
        let start = span
            .and_then(|span| span.byte_offset())
            .map_or_else(line_start, |offset| offset as usize);
        let length = span.and_then(|span| span.byte_len()).unwrap_or(0) as usize;
        Place { document: self.document.clone(), span: start..start + length }
    }
}

/// Checkpoints hold a hash of this, so its form must not change with the code's.
fn fingerprint(rule: &TableRule) -> String {
    let names =
        |list: &[Placed<String>]| list.iter().map(|name| json!(name.value)).collect::<Value>();
    json!([
        rule.condition.as_ref().map(|condition| &condition.value),
        rule.add.iter().map(|(name, value)| json!([name.value, value])).collect::<Value>(),
        rule.rename.iter().map(|(old, new)| json!([old.value, new])).collect::<Value>(),
        names(&rule.drop),
        rule.key.as_deref().map(names),
        rule.mode,
    ])
    .to_string()
}

pub fn pipeline_name(name: &str) -> Result<String> {
    match (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        true => Ok(name.to_owned()),
        false => {
            Err(Error::invalid(format!("a name takes 1 to {MAX_NAME_BYTES} bytes, on one line")))
        }
    }
}

fn column_name(name: &str) -> Result<String> {
    match name {
        "" => Err(Error::invalid("a column's name cannot be empty")),
        name => Ok(name.to_owned()),
    }
}

pub(crate) fn count(text: &str) -> Result<u64> {
    text.replace('_', "").parse().ok().filter(|&count| count > 0).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a count")).help("give a whole number above 0")
    })
}

pub(crate) fn count_up_to(text: &str, most: u16) -> Result<u16> {
    let count = text.parse().ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| Error::invalid(format!("`{text}` is not a number from 1 to {most}")))
}

pub fn size(text: &str, least: usize) -> Result<usize> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
    bytes.filter(|&bytes| bytes >= least).ok_or_else(|| {
        Error::invalid(format!(
            "`{text}` is not a size of at least {}",
            bytesize::ByteSize(least as u64)
        ))
        .help("write it like `256MiB`")
    })
}

pub(crate) fn duration(text: &str) -> Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(time) if time > LONGEST => {
            Err(Error::invalid(format!("`{text}` is over a year")).help("give a shorter time"))
        }
        Ok(time) if !time.is_zero() => Ok(time),
        _ => Err(Error::invalid(format!("`{text}` is not a length of time"))
            .help("write it like `10s` or `500ms`")),
    }
}

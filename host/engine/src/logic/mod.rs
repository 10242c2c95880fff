//! The user's filters and rules. `reload` takes new ones while the pipeline runs.

mod reload;

use std::sync::Arc;

pub use reload::Proposal;
pub(crate) use reload::Reloader;
use weir_manifest::{
    ConverterPlan, FilterPlan, Format, LogicPlan, Mode, OnDrop, OnReload, OnSchemaChange, Patience,
    Placed, PluginPlan, Role, TableRule, TableSet,
};
use weir_model::{Alerter, Converter, Filter, LoaderPlugin, TableName};

use crate::stored::digest;

/// One for each that a [`LogicPlan`] names.
#[derive(Default)]
pub struct Plugins {
    pub converter: Option<Arc<dyn Converter>>,
    pub filters: Vec<Arc<dyn Filter>>,
    pub loader: Option<Arc<dyn LoaderPlugin>>,
    /// Its plugins, and then its channels.
    pub alerters: Vec<Arc<dyn Alerter>>,
}

/// Everything about a pipeline that can change while it runs.
#[derive(Clone)]
pub struct Logic {
    pub(crate) converter: Option<Arc<dyn Converter>>,
    /// A column that a message lacks may well be in its table.
    pub(crate) leaves_columns_out: bool,
    pub(crate) only: Option<TableSet>,
    pub(crate) filters: Vec<(FilterPlan, Arc<dyn Filter>)>,
    pub(crate) rules: Vec<TableRule>,
    /// With its identity, in the manifest's setting.
    pub(crate) loader: Option<(String, Arc<dyn LoaderPlugin>)>,
    pub(crate) alerters: Vec<Arc<dyn Alerter>>,
    pub(crate) patience: Patience,
    pub(crate) plugins: Vec<(Role, PluginPlan)>,
    pub(crate) on_drop: OnDrop,
    pub(crate) on_reload: OnReload,
    pub(crate) on_schema_change: OnSchemaChange,
    /// Two with the same identity behave alike.
    pub(crate) identity: String,
}

impl Logic {
    pub fn new(
        plan: &LogicPlan,
        Plugins { converter, filters, loader, alerters }: Plugins,
    ) -> Self {
        let setting = |Placed { value, .. }: &Placed<PluginPlan>| {
            digest([format!("{:?}", (value.memory, value.time, &value.grants))])
        };
        let of_converter = converter.iter().zip(&plan.converter).map(|(converter, plan)| {
            format!("{} {:?} {:?}", converter.identity(), plan.tables, plan.plugin().map(setting))
        });
        let filters: Vec<_> = plan.filters.iter().cloned().zip(filters).collect();
        let of_filters = filters.iter().map(|(FilterPlan { plugin, tables }, filter)| {
            format!("{} {} {tables:?}", filter.identity(), setting(plugin))
        });
        let of_rules = plan.rules.iter().map(|rule| {
            let scope: Vec<_> = rule.scope.iter().map(|column| &column.value).collect();
            format!("{} {} {:?} {scope:?}", rule.pattern.value, rule.fingerprint, rule.to)
        });
        let loader =
            loader.zip(plan.loader.as_ref()).map(|(it, plan)| (setting(plan) + it.identity(), it));
        let of_alerters = alerters.iter().map(|it| it.identity().to_owned());
        let of_alerters = of_alerters.chain(plan.alerters.iter().map(setting));
        let LogicPlan { patience, on_drop, on_reload, on_schema_change, .. } = *plan;
        let identity = digest(
            of_converter
                .chain(of_filters)
                .chain(of_rules)
                .chain(loader.iter().map(|(identity, _)| identity.clone()))
                .chain(of_alerters)
                .chain([format!("{on_drop:?} {on_reload:?} {patience:?} {:?}", plan.only)]),
        );
        let leaves_columns_out =
            plan.converter.as_ref().and_then(ConverterPlan::format) == Some(Format::OggJson);
        Self {
            converter,
            leaves_columns_out,
            only: plan.only.clone(),
            filters,
            rules: plan.rules.clone(),
            loader,
            alerters,
            patience,
            plugins: plan.plugins().map(|(role, it)| (role, it.clone())).collect(),
            on_drop,
            on_reload,
            on_schema_change,
            identity,
        }
    }

    /// With `where` and its first filters, and no mapping.
    pub(crate) fn up_to(&self, filters: usize) -> Self {
        let condition = |rule: &TableRule| {
            let (to, add, rename, drop, key, scope) = Default::default();
            TableRule { to, add, rename, drop, key, scope, mode: Mode::Mirror, ..rule.clone() }
        };
        let filters = self.filters.iter().take(filters).cloned().collect();
        Self { filters, rules: self.rules.iter().map(condition).collect(), ..self.clone() }
    }

    /// The index of the rule that applies to a table.
    pub(crate) fn rule_for(&self, table: &TableName) -> Option<usize> {
        self.rules.iter().position(|rule| rule.pattern.value.matches(table))
    }
}

//! What a pipeline has done, across its loaders and their restarts.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use weir_manifest::{Plan, PluginPlan};
use weir_model::{Condition, Conditions, Error, Usage};

use super::{Phase, Progress};

pub struct Overview {
    pub conditions: Conditions,
    state: Mutex<State>,
}

struct State {
    /// `None` until it has had a plan.
    name: Option<String>,
    loaders: Vec<Arc<Progress>>,
    /// By each plugin's name.
    usage: BTreeMap<String, Arc<Usage>>,
}

impl Default for Overview {
    fn default() -> Self {
        let conditions = Conditions::default();
        let loaders = vec![Arc::new(Progress::new(None, &conditions))];
        Self {
            conditions,
            state: Mutex::new(State { name: None, loaders, usage: BTreeMap::new() }),
        }
    }
}

impl Overview {
    /// There is at least one.
    pub fn loaders(&self) -> Vec<Arc<Progress>> {
        self.state().loaders.clone()
    }

    /// Returns one for each of the plan's loaders. Those that it had before keep their counts.
    pub fn adopt(&self, plan: &Plan) -> Vec<Arc<Progress>> {
        let mut state = self.state();
        let mut former = std::mem::take(&mut state.loaders);
        for branch in &plan.branches {
            let known = former.extract_if(.., |it| it.label == branch.label).next();
            let new = || Arc::new(Progress::new(branch.label.clone(), &self.conditions));
            state.loaders.push(known.unwrap_or_else(new));
        }
        former.iter().for_each(|it| it.conditions.forget());
        state.name = Some(plan.name.clone());
        state.loaders.clone()
    }

    /// Lasts across the plugin's versions.
    pub fn usage(&self, plugin: &PluginPlan) -> Arc<Usage> {
        self.state().usage.entry(plugin.name()).or_default().clone()
    }

    pub fn has_failed(&self) -> bool {
        self.loaders().iter().any(|it| it.has_failed())
    }

    /// The alert lasts until the loader at fault has recovered, or any if none is at fault.
    pub fn fail(&self, error: &Error) {
        let loaders = self.loaders();
        let is_at_fault = |it: &&Arc<Progress>| {
            it.label.as_ref().is_some_and(|it| error.message.starts_with(&format!("loader `{it}`")))
        };
        loaders.iter().for_each(|it| it.enter(Phase::Failed(error.clone())));
        let conditions =
            loaders.iter().find(is_at_fault).map_or(&self.conditions, |it| &it.conditions);
        conditions.raise(Condition::Stopped, error);
    }

    pub(super) fn name(&self) -> Option<String> {
        self.state().name.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

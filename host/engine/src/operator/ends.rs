//! A pipeline's source and loaders, for what an operator does to all of them at once.

use std::{collections::BTreeSet, sync::Arc};

use weir_manifest::{Branch, Plan, TablePattern};
use weir_model::{Error, ErrorKind, Loader, Result, Source, TableName};

use super::{Operator, Request};
use crate::{Letter, Logic, Stop, Verification};

pub struct Ends {
    pub plan: Plan,
    pub source: Arc<dyn Source>,
    /// One for each of the plan's branches.
    pub loaders: Vec<Arc<dyn Loader>>,
}

/// A request, and the loader that it is for.
pub type Errand<'a> = (Operator<'a>, Request);

impl Ends {
    pub fn each(&self) -> Vec<(&Branch, Operator<'_>)> {
        self.plan
            .branches
            .iter()
            .zip(0..)
            .map(|(branch, index)| (branch, self.operator(index)))
            .collect()
    }

    /// For the loader with this index.
    pub fn operator(&self, index: usize) -> Operator<'_> {
        let (name, loader) = (&self.plan.branches[index].checkpoint, &*self.loaders[index]);
        Operator { name, source: &*self.source, loader }
    }

    pub fn verification(&self, index: usize, logic: Arc<Logic>) -> Verification<'_> {
        let (name, loader) = (&self.plan.branches[index].checkpoint, self.loaders[index].clone());
        Verification { name, source: &*self.source, loader, logic }
    }

    /// Lets the next run pass what stopped the last one, in each loader that stopped there.
    pub async fn skip(&self, at: &str) -> Result<Stop> {
        let mut outcomes = Vec::new();
        for (branch, operator) in self.each() {
            match operator.skip(at).await.map_err(|it| branch.blame(it)) {
                Err(error) if error.kind != ErrorKind::Invalid => return Err(error),
                outcome => outcomes.push(outcome),
            }
        }
        outcomes.swap_remove(outcomes.iter().position(Result::is_ok).unwrap_or(0))
    }

    /// Has the next run read from another position. Returns that, as it was rounded, and whether it
    /// passes over anything.
    pub async fn seek(&self, position: &str) -> Result<(String, bool)> {
        let (mut rounded, mut passes_over) = (String::new(), false);
        for (branch, operator) in self.each() {
            let sought = operator.seek(position).await.map_err(|it| branch.blame(it))?;
            (rounded, passes_over) = (sought.0, passes_over || sought.1);
        }
        Ok((rounded, passes_over))
    }

    /// Has the next run read from the log's present end, and resync every table. All go on from
    /// one bookmark, as a source may begin anew for it.
    pub async fn give_up_checkpoints(&self) -> Result<()> {
        let mut end = Err(Error::invalid("the pipeline has no loader"));
        for (branch, operator) in self.each() {
            if end.is_err() {
                end = operator.present_end().await.map_err(|it| branch.blame(it));
            }
        }
        let end = end?;
        for (branch, operator) in self.each() {
            operator.move_to(&end, |_, _| true).await.map_err(|it| branch.blame(it))?;
        }
        Ok(())
    }

    /// The requests to resync the source tables that these match, or all if there are none.
    pub async fn resync(&self, patterns: &[TablePattern]) -> Result<Vec<Errand<'_>>> {
        let mut errands = Vec::new();
        for (branch, operator) in self.each() {
            let mut sources = operator.sources().await.map_err(|it| branch.blame(it))?;
            sources.retain(|it| {
                patterns.is_empty() || patterns.iter().any(|pattern| names(pattern, it))
            });
            errands.extend((!sources.is_empty()).then(|| (operator, Request::resync(sources))));
        }
        let is_used =
            |pattern| errands.iter().flat_map(|it| &it.1.resync).any(|it| names(pattern, it));
        match patterns.iter().find(|it| !is_used(it)) {
            Some(pattern) => {
                Err(Error::invalid(format!("`{pattern}` matches none of the pipeline's tables"))
                    .help("name a source table"))
            }
            None => Ok(errands),
        }
    }

    /// Those with these ids, or else all, each after its loader's index.
    pub async fn letters(&self, ids: Option<&[String]>) -> Result<Vec<(usize, Letter)>> {
        let mut letters = Vec::new();
        for (index, (branch, operator)) in self.each().into_iter().enumerate() {
            let own = operator.letters(|it| ids.is_none_or(|ids| ids.contains(&it.id))).await;
            letters.extend(own.map_err(|it| branch.blame(it))?.into_iter().map(|it| (index, it)));
        }
        Ok(letters)
    }

    /// The requests to load these letters again, or else to give them up.
    pub async fn dispose(
        &self,
        letters: &[(usize, Letter)],
        replays: bool,
    ) -> Result<Vec<Errand<'_>>> {
        let mut errands = Vec::new();
        for (index, (_, operator)) in self.each().into_iter().enumerate() {
            let own = Vec::from_iter(letters.iter().filter(|it| it.0 == index).map(|it| &it.1));
            let mut ids = BTreeSet::from_iter(own.iter().map(|it| it.id.clone()));
            // Messages give a row's changes only in order, so one that was replayed alone could undo another.
            if replays && self.plan.reads_messages() {
                let is_kin =
                    |it: &Letter| !ids.contains(&it.id) && own.iter().any(|own| own.shares_row(it));
                let kin = operator.letters(is_kin).await?;
                ids.extend(kin.into_iter().map(|it| it.id));
            }
            if !ids.is_empty() {
                errands.push((
                    operator,
                    if replays { Request::replay(ids) } else { Request::discard(ids) },
                ));
            }
        }
        Ok(errands)
    }

    /// For JSON, with exact numbers and its loader's label if that has one.
    pub fn listing(&self, (index, letter): &(usize, Letter)) -> impl serde::Serialize + use<> {
        letter.listing(self.plan.branches[*index].label.as_deref())
    }
}

/// A route's source has a dot between database and table, and may have others.
fn names(pattern: &TablePattern, source: &str) -> bool {
    let mut dots = source.match_indices('.');
    dots.any(|(at, _)| pattern.matches(&TableName::new(&source[..at], &source[at + 1..])))
}

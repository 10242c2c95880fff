//! Which services a source reads.

use std::collections::BTreeSet;

use glob::Pattern;

use crate::pattern::{glob, matches};

/// Globs over the names of services, in any letter case.
#[derive(Clone, Debug, PartialEq)]
pub struct Services {
    /// Those with no wildcard, in lower case. There may be thousands.
    names: BTreeSet<String>,
    globs: Vec<Pattern>,
}

impl Services {
    pub fn all() -> Self {
        Self::new(Vec::from_iter(glob("*")))
    }

    pub(super) fn new(patterns: Vec<Pattern>) -> Self {
        let (globs, names): (Vec<_>, Vec<_>) =
            patterns.into_iter().partition(|it| it.as_str().contains(['*', '?', '[']));
        Self { names: names.iter().map(|it| it.as_str().to_ascii_lowercase()).collect(), globs }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.globs.iter().any(|pattern| matches(pattern, name))
            || self.names.contains(&name.to_ascii_lowercase())
    }

    /// Whether some name that starts so might be among them.
    pub fn reaches(&self, prefix: &str) -> bool {
        let prefix = prefix.to_ascii_lowercase();
        let next = self.names.range(prefix.clone()..).next();
        next.is_some_and(|name| name.starts_with(&prefix))
            || self.globs.iter().any(|pattern| {
                let fixed = pattern.as_str().split(['*', '?', '[']).next().unwrap_or_default();
                let fixed = fixed.to_ascii_lowercase();
                fixed.starts_with(&prefix) || prefix.starts_with(&fixed)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_reached_only_by_globs_that_could_match_a_name_with_it() {
        let reaches =
            |pattern| Services::new(vec![glob(pattern).unwrap()]).reaches("providers:a.B:");
        assert!(["*", "*:1.0:", "providers:A.*", "providers:a.B:1:"].into_iter().all(reaches));
        assert!(!["orders", "providers", "providers:a.C*"].into_iter().any(reaches));
    }
}

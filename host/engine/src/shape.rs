//! What a route last wrote, and how a target table gets from there to a new schema.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_model::{Alteration, Column, Error, NativeType, Origin, Reshape, Result, Route, Schema};

use crate::{floor::unreadable, transform::Output};

/// Stored beside a route's checkpoint, so the form is fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    /// Of the source table. Empty while the target is being altered, when its state is unknown.
    pub version: String,
    pub columns: Vec<Written>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Written {
    name: String,
    /// The source's column, if this one is known to be a plain copy of it.
    source: Option<String>,
    #[serde(rename = "type")]
    ty: String,
}

/// Sets a shape's entry apart from its route's checkpoint.
const MARK: &str = "*shape ";

impl Shape {
    pub(crate) fn new(version: &str, input: &Schema, output: &Output) -> Self {
        let written = |(column, source): (&Column, &Option<usize>)| Written {
            name: column.name.clone(),
            source: source.map(|index| input.columns[index].name.clone()),
            ty: match &column.native {
                Some(NativeType::MySql { declared, collation }) => {
                    format!("{} {declared} {}", column.ty, collation.as_deref().unwrap_or_default())
                }
                None => column.ty.to_string(),
            },
        };
        let columns = output.schema.columns.iter().zip(&output.sources).map(written).collect();
        Self { version: version.to_owned(), columns }
    }

    /// Removes the shapes from a pipeline's checkpoints.
    pub(crate) fn take(entries: &mut BTreeMap<Route, String>) -> Result<BTreeMap<Route, Self>> {
        let read = |(Route { source, target }, text): (Route, String)| {
            let shape = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
            Ok((Route { source: source[MARK.len()..].to_owned(), target }, shape))
        };
        entries.extract_if(.., |route, _| route.source.starts_with(MARK)).map(read).collect()
    }

    pub(crate) fn entry(&self, route: &Route) -> Result<(Route, String)> {
        let route =
            Route { source: format!("{MARK}{}", route.source), target: route.target.clone() };
        Ok((route, serde_json::to_string(self).map_err(Error::fatal)?))
    }

    /// What to store while a target that cannot alter a table atomically goes from this to `next`.
    pub(crate) fn on_the_way_to(&self, next: &Self) -> Self {
        let unsure =
            |column: &Written| Written { source: None, ty: String::new(), ..column.clone() };
        Self {
            version: String::new(),
            columns: self.columns.iter().chain(&next.columns).map(unsure).collect(),
        }
    }

    fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name.to_lowercase() == name.to_lowercase())
    }
}

/// One route's way across a change of its source table.
pub(crate) struct Crossing<'a> {
    pub old: &'a Shape,
    pub new: &'a Shape,
    pub input: &'a Schema,
    pub output: &'a Output,
    /// Only if it leads from the old shape's version, and no filter hides what became of a column.
    pub alteration: Option<&'a Alteration>,
    /// The shapes of the other routes, of any pipeline, that write the same table.
    pub neighbours: Vec<&'a Shape>,
}

impl Crossing<'_> {
    /// Also says whether the rows will be right without a resync.
    pub(crate) fn plan(&self) -> (Reshape, bool) {
        let shared = !self.neighbours.is_empty() || !self.output.scope.is_empty();
        let mut reshape = Reshape {
            table: self.output.schema.clone(),
            scope: self.output.scope.clone(),
            shared,
            dropped: Vec::new(),
            blanked: Vec::new(),
            renamed: Vec::new(),
            retyped: Vec::new(),
            filled: Vec::new(),
        };
        let mut derived = self.alteration.is_some_and(|alteration| !alteration.rewritten);
        let mut unclaimed: Vec<_> = self.old.columns.iter().collect();
        for (index, column) in self.new.columns.iter().enumerate() {
            let origin = self.origin(column);
            let is_predecessor = |old: &&Written| match origin {
                // The others have their own values under the old name, so there it stays.
                Some(Origin::Kept(source)) => {
                    old.source.as_ref() == Some(source) && (!shared || old.name == column.name)
                }
                Some(Origin::Added(_)) => false,
                None => old.name.to_lowercase() == column.name.to_lowercase(),
            };
            let old = unclaimed.iter().copied().find(is_predecessor);
            unclaimed.retain(|other| old.is_none_or(|old| other.name != old.name));
            match (old, origin) {
                (Some(old), _) => reshape.renamed.extend(
                    (old.name != column.name).then(|| (old.name.clone(), column.name.clone())),
                ),
                // Without a scope, a fill would reach the others' rows.
                (None, Some(Origin::Added(Some(_)))) if shared && reshape.scope.is_empty() => {
                    derived = false
                }
                (None, Some(Origin::Added(value))) => {
                    reshape.filled.extend(value.clone().map(|value| (index, value)))
                }
                (None, _) => derived = false,
            }
            // The others may have brought a column of this name, in a narrower type.
            if old.map_or(shared, |old| old.ty != column.ty) {
                reshape.retyped.push(index);
            }
        }
        for Written { name, .. } in unclaimed {
            match self.neighbours.iter().any(|neighbour| neighbour.has(name)) {
                true if reshape.scope.is_empty() => derived = false,
                true => reshape.blanked.push(name.clone()),
                false => reshape.dropped.push(name.clone()),
            }
        }
        (reshape, derived)
    }

    fn origin(&self, column: &Written) -> Option<&Origin> {
        let source = column.source.as_ref()?;
        self.alteration?.origins.get(self.input.columns.iter().position(|it| it.name == *source)?)
    }
}

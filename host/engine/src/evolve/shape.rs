//! What a route last wrote, and how a target table gets from there to a new schema.

use serde::{Deserialize, Serialize};
use weir_manifest::{Mode, OnSchemaChange};
use weir_model::{Alteration, Column, Descent, Error, Reshape, Result, Schema, Typing};

use crate::transform::Output;

/// Stored beside a route's checkpoint, so the form is fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    /// Of the source table. Empty while the target is being altered, when its state is unknown.
    pub version: String,
    pub columns: Vec<Written>,
    /// The names of the columns that tell the source's rows apart.
    pub key: Vec<String>,
    /// The table has not followed its source, as `on_schema_change` was `ignore`.
    pub behind: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Written {
    name: String,
    /// The source's column, if this one is known to be a plain copy of it.
    source: Option<String>,
    #[serde(rename = "type")]
    ty: String,
}

impl Shape {
    pub(crate) fn new(version: &str, input: &Schema, output: &Output) -> Self {
        let written = |(index, column): (usize, &Column)| Written {
            name: column.name.clone(),
            source: output.source_of(index).map(|index| input.columns[index].name.clone()),
            ty: match &column.native {
                Some(native) => format!("{} {native}", column.ty),
                None => column.ty.to_string(),
            },
        };
        let Output { schema, table, kept, behind, .. } = output;
        let columns = table.columns[..kept.len()].iter().enumerate().map(written).collect();
        let key = schema.key.iter().map(|&index| schema.columns[index].name.clone()).collect();
        Self { version: version.to_owned(), columns, key, behind: *behind }
    }

    /// What to store while a target that cannot alter a table atomically goes from this to `next`.
    pub(super) fn on_the_way_to(&self, next: &Self) -> Self {
        let unsure =
            |column: &Written| Written { source: None, ty: String::new(), ..column.clone() };
        Self {
            version: String::new(),
            columns: self.columns.iter().chain(&next.columns).map(unsure).collect(),
            ..self.clone()
        }
    }

    /// For a table that only its messages describe, the columns that may need more room.
    pub(crate) fn grown_from(
        &self,
        old: Option<&Self>,
        output: &Output,
        policy: OnSchemaChange,
    ) -> Result<Vec<usize>> {
        let was = |column: &Written| {
            old.and_then(|old| old.columns.iter().find(|it| it.name == column.name))
        };
        let is_new =
            |column: &&Written| old.is_some() && was(column).is_none_or(|it| it.ty != column.ty);
        let has_grown = |&index: &usize| match output.table.columns[index].typing {
            Typing::Inferred => true,
            Typing::Declared => {
                was(&self.columns[index]).is_some_and(|it| it.ty != self.columns[index].ty)
            }
            Typing::Target | Typing::Untyped => false,
        };
        match (policy, self.columns.iter().find(is_new)) {
            (OnSchemaChange::Stop, Some(Written { name, .. })) => {
                let source = &output.route.source;
                Err(Error::fatal(format!("column `{name}` of {source} is new or has another type, and `on_schema_change` is `stop`"))
                    .help("set `on_schema_change: apply` to have weir alter the target from now on"))
            }
            (OnSchemaChange::Ignore, _) => Ok(Vec::new()),
            _ => Ok((0..self.columns.len()).filter(has_grown).collect()),
        }
    }

    /// The names of the columns that `next` does not write.
    pub(crate) fn left_by<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = &'a str> {
        self.columns.iter().map(|column| &*column.name).filter(|name| !next.has(name))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name.to_lowercase() == name.to_lowercase())
    }
}

/// One route's way across a change of its source table.
pub(super) struct Crossing<'a> {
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
    pub(super) fn plan(&self) -> (Reshape, bool) {
        let shared = !self.neighbours.is_empty() || !self.output.scope.is_empty();
        let mut reshape = Reshape {
            table: self.output.table.clone(),
            scope: self.output.scope.clone(),
            shared,
            rekeyed: false,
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
                Some(Descent::Kept(source)) => {
                    old.source.as_ref() == Some(source) && (!shared || old.name == column.name)
                }
                Some(Descent::Added(_)) => false,
                None => old.name.to_lowercase() == column.name.to_lowercase(),
            };
            let old = unclaimed.iter().copied().find(is_predecessor);
            unclaimed.retain(|other| old.is_none_or(|old| other.name != old.name));
            match (old, origin) {
                (Some(old), _) => reshape.renamed.extend(
                    (old.name != column.name).then(|| (old.name.clone(), column.name.clone())),
                ),
                // Without a scope, a fill would reach the others' rows.
                (None, Some(Descent::Added(Some(_)))) if shared && reshape.scope.is_empty() => {
                    derived = false
                }
                (None, Some(Descent::Added(value))) => {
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
        let new_name = |old: &String| {
            let renamed = reshape.renamed.iter().find(|(from, _)| from == old);
            let is_gone = reshape.dropped.contains(old);
            (!is_gone).then(|| renamed.map_or(old, |(_, to)| to).to_lowercase())
        };
        let key = self.new.key.iter().map(|name| Some(name.to_lowercase()));
        reshape.rekeyed = !self.old.key.iter().map(new_name).eq(key);
        if self.output.mode == Mode::Append {
            // What a history has recorded stays as it was.
            (reshape.dropped, reshape.blanked, reshape.filled) = Default::default();
            (reshape.shared, reshape.rekeyed) = (true, false);
        }
        (reshape, derived)
    }

    fn origin(&self, column: &Written) -> Option<&Descent> {
        let source = column.source.as_ref()?;
        self.alteration?.origins.get(self.input.columns.iter().position(|it| it.name == *source)?)
    }
}

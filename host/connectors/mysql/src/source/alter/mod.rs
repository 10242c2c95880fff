//! Works out what ALTER TABLE makes of a definition.
//!
//! It knows the everyday clauses, and gives up at the first word that it does not. Giving up is
//! safe: the table is then read from the catalog and resynced.

mod column;
#[cfg(test)]
mod fuzz;

use column::{Place, Specification};
use sqlparser::tokenizer::Token;
use weir_model::{Alteration, Descent};

use super::{
    charset::Collations,
    definition::{ColumnDefinition, Definition},
    words::Words,
};

/// How clauses begin that change neither a row nor how it is read.
const HARMLESS: &[&str] = &[
    "ADD INDEX",
    "ADD KEY",
    "ADD UNIQUE",
    "ADD FULLTEXT",
    "ADD SPATIAL",
    "ADD FOREIGN KEY",
    "ADD CHECK",
    "DROP FOREIGN KEY",
    "DROP CHECK",
    "DISABLE KEYS",
    "ENABLE KEYS",
    "FORCE",
    "ALTER",
];
/// Likewise, but these end the statement and may hold commas.
const HARMLESS_PARTITIONING: &[&str] = &[
    "ADD PARTITION",
    "COALESCE PARTITION",
    "ANALYZE PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
    "REMOVE PARTITIONING",
    "PARTITION BY",
];
/// Harmless, unless the index that they go on to name is the key.
const UNINDEXING: &[&str] =
    &["DROP INDEX", "DROP KEY", "DROP CONSTRAINT", "RENAME INDEX", "RENAME KEY"];
const HARMLESS_OPTIONS: &[&str] = &[
    "ALGORITHM",
    "LOCK",
    "AUTO_INCREMENT",
    "COMMENT",
    "ROW_FORMAT",
    "KEY_BLOCK_SIZE",
    "STATS_PERSISTENT",
];

/// `None` if the effect is not certain. If columns have changed, the result has an alteration.
pub(super) fn apply(
    old: &Definition,
    words: Words<'_>,
    collations: &Collations,
) -> Option<Definition> {
    let mut alter = Alter { old, collations, default: old.collation.clone(), edits: Vec::new() };
    for clause in words.clauses().take_while(|clause| !{ *clause }.take_any(HARMLESS_PARTITIONING))
    {
        alter.read(clause)?;
    }
    alter.finish()
}

struct Alter<'a> {
    old: &'a Definition,
    collations: &'a Collations,
    /// The table's collation, which also holds for columns added earlier in the same statement.
    default: String,
    edits: Vec<Edit>,
}

/// Columns are named as they were before the statement, and places as they are after it.
enum Edit {
    Add(Specification),
    Change(usize, Specification),
    Rename(usize, String),
    Drop(usize),
}

impl Alter<'_> {
    fn read(&mut self, mut clause: Words<'_>) -> Option<()> {
        if clause.take("ADD CONSTRAINT") {
            return (0..2)
                .all(|_| !clause.take("PRIMARY") && clause.next().is_some())
                .then_some(());
        } else if clause.take_any(UNINDEXING) {
            let index = clause.word().filter(|index| !index.eq_ignore_ascii_case("IF"))?;
            return (!index.eq_ignore_ascii_case(&self.old.key_index)).then_some(());
        } else if clause.take_any(HARMLESS) {
            return Some(());
        } else if { clause }.take_any(&["ADD PRIMARY", "DROP PRIMARY", "DROP PARTITION"]) {
            return None;
        }
        if clause.take_any(&["ADD COLUMN", "ADD"]) {
            let list = clause.parenthesised().unwrap_or(clause);
            for column in list.clauses() {
                self.edits.push(Edit::Add(Specification::read(column, self.collations)?));
            }
            return Some(());
        }
        let edit = if clause.take_any(&["MODIFY COLUMN", "MODIFY"]) {
            Edit::Change(
                self.old.find({ clause }.word()?)?,
                Specification::read(clause, self.collations)?,
            )
        } else if clause.take_any(&["CHANGE COLUMN", "CHANGE"]) {
            Edit::Change(
                self.old.find(clause.word()?)?,
                Specification::read(clause, self.collations)?,
            )
        } else if clause.take("RENAME COLUMN") {
            let (old, _, new) = (clause.word()?, clause.take("TO"), clause.word()?);
            clause.rest.is_empty().then_some(Edit::Rename(self.old.find(old)?, new.to_owned()))?
        } else if clause.take_any(&["DROP COLUMN", "DROP"]) {
            Edit::Drop(self.old.find(clause.word()?).filter(|_| clause.rest.is_empty())?)
        } else {
            return self.read_options(clause);
        };
        self.edits.push(edit);
        Some(())
    }

    fn read_options(&mut self, mut clause: Words<'_>) -> Option<()> {
        let mut charset_or_collation = None;
        while !clause.rest.is_empty() {
            clause.take("DEFAULT");
            let mut value_of = |names: &[&str]| {
                clause.take_any(names).then(|| {
                    clause.take_token(&Token::Eq);
                    clause
                        .next()
                        .map(|value| value.to_string().trim_matches(['\'', '`']).to_lowercase())
                })?
            };
            if let Some(charset) = value_of(&["CHARACTER SET", "CHARSET"]) {
                charset_or_collation.get_or_insert(self.collations.default_of(&charset)?);
            } else if let Some(collation) = value_of(&["COLLATE"]) {
                charset_or_collation = Some(self.collations.named(&collation)?);
            } else if let Some(engine) = value_of(&["ENGINE"]) {
                (engine == "innodb" && self.old.transactional).then_some(())?;
            } else {
                value_of(HARMLESS_OPTIONS)?;
            }
        }
        if let Some(collation) = charset_or_collation {
            collation.clone_into(&mut self.default);
        }
        Some(())
    }

    fn finish(self) -> Option<Definition> {
        let Self { old, default, edits, .. } = self;
        // There, a type of text becomes one of bytes.
        (default != "binary" || edits.is_empty()).then_some(())?;
        let kept = |column: &ColumnDefinition| (column.clone(), Descent::Kept(column.name.clone()));
        let (mut slots, mut rewritten): (Vec<_>, _) =
            (old.columns.iter().map(kept).map(Some).collect(), false);
        let mut moves = Vec::new();
        for edit in &edits {
            match edit {
                Edit::Drop(index) => slots[*index] = None,
                Edit::Rename(index, name) => slots[*index].as_mut()?.0.name.clone_from(name),
                Edit::Change(index, specification) => {
                    let (before, in_key) =
                        (&old.columns[*index], old.key.contains(&old.columns[*index].name));
                    let column = specification.column(&default, in_key);
                    // A key in another order would also mislead a copy that is under way.
                    rewritten |= !column::keeps_values(before, &column)?
                        || in_key && before.collation != column.collation;
                    slots[*index].as_mut()?.0 = column;
                    moves.extend(
                        specification.place.as_ref().map(|place| (&specification.name, place)),
                    );
                }
                Edit::Add(specification) => {
                    let value = specification.value_in_old_rows();
                    rewritten |= value.is_none();
                    slots.push(Some((
                        specification.column(&default, false),
                        Descent::Added(value.flatten()),
                    )));
                    moves.push((
                        &specification.name,
                        specification.place.as_ref().unwrap_or(&Place::Last),
                    ));
                }
            }
        }
        let mut columns: Vec<_> = slots.into_iter().flatten().collect();
        let find = |columns: &[(ColumnDefinition, Descent)], name: &str| {
            columns.iter().position(|(column, _)| column.name.to_lowercase() == name.to_lowercase())
        };
        // The server would have refused that, so the definition is not what it had.
        let is_first = |index: usize| find(&columns, &columns[index].0.name) == Some(index);
        (!columns.is_empty() && (0..columns.len()).all(is_first)).then_some(())?;
        for (name, place) in moves {
            let column = columns.remove(find(&columns, name)?);
            let index = match place {
                Place::First => 0,
                Place::After(other) => find(&columns, other)? + 1,
                Place::Last => columns.len(),
            };
            columns.insert(index, column);
        }
        let new_name = |name: &String| {
            let found = columns
                .iter()
                .find(|(_, origin)| matches!(origin, Descent::Kept(kept) if kept == name));
            found.filter(|(column, _)| !column.nullable).map(|(column, _)| column.name.clone())
        };
        let key = old.key.iter().map(new_name).collect::<Option<_>>()?;
        let (columns, origins) = columns.into_iter().unzip();
        let mut new =
            Definition { columns, key, collation: default, alteration: None, ..old.clone() };
        if !edits.is_empty() {
            new.alteration = Some(Alteration {
                from: std::mem::replace(&mut new.version, Definition::new_version()),
                origins,
                rewritten,
            });
        }
        Some(new)
    }
}

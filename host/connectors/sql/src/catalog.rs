//! The target's tables: finding, checking, creating and widening them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use weir_model::{
    Column, Error, ErrorKind, Placement, Result, Schema, Type, Typing, Unwritable, names,
};

use crate::{Binding, Connection, Question, Table, TextRow};

pub(crate) struct Catalog {
    names: Vec<String>,
    /// For each table with a foreign key either way, a table that stands for all those tied to it.
    ties: BTreeMap<String, String>,
}

impl Catalog {
    pub(crate) async fn read<C: Connection>(connection: &mut C) -> Result<Self> {
        let names = ask(connection, Question::Tables).await?.concat();
        let mut ties = BTreeMap::new();
        for pair in ask(connection, Question::ForeignKeys).await? {
            let mut group = |name: &String| {
                ties.entry(name.to_lowercase()).or_insert_with(|| name.to_lowercase()).clone()
            };
            let (kept, merged) = (group(&pair[0]), group(&pair[1]));
            ties.values_mut().filter(|group| **group == merged).for_each(|it| it.clone_from(&kept));
        }
        Ok(Self { names, ties })
    }

    /// The table's name as the target spells it, if it exists.
    pub(crate) fn find(&self, name: &str) -> Option<&str> {
        names::find(name, self.names.iter().map(String::as_str)).map(|index| &*self.names[index])
    }

    pub(crate) fn is_tied(&self, name: &str) -> bool {
        self.ties.contains_key(&name.to_lowercase())
    }

    /// The table has been dropped.
    pub(crate) fn forget(&mut self, name: &str) {
        self.names.retain(|other| other != name);
    }

    pub(crate) async fn place<C: Connection>(
        &self,
        connection: &mut C,
        wanted: &str,
    ) -> Result<Placement> {
        let has_rows = match self.find(wanted) {
            Some(name) => !connection.query(connection.any_row(&C::quote(name))).await?.is_empty(),
            None => false,
        };
        let (address, lower) =
            (connection.address(self.find(wanted).unwrap_or(wanted)), wanted.to_lowercase());
        Ok(Placement { group: self.ties.get(&lower).cloned().unwrap_or(lower), address, has_rows })
    }

    pub(crate) async fn unwritable<C: Connection>(
        &self,
        connection: &mut C,
        schema: &Schema,
    ) -> Result<Unwritable> {
        let mut unwritable = Unwritable::default();
        let Some(name) = self.find(&schema.name.table) else { return Ok(unwritable) };
        let existing = ask(connection, Question::Columns(name)).await?;
        for (index, column) in schema.columns.iter().enumerate() {
            match names::find(&column.name, existing.iter().map(|row| &*row[0])) {
                Some(found) => {
                    unwritable.generated.extend(is_generated(&existing[found]).then_some(index))
                }
                None => unwritable.missing.push(index),
            }
        }
        Ok(unwritable)
    }

    /// As [`Loader::describe`](weir_model::Loader::describe).
    pub(crate) async fn describe<C: Connection>(
        &self,
        connection: &mut C,
        given: &Schema,
    ) -> Result<Option<Schema>> {
        let Some(name) = self.find(&given.name.table) else { return Ok(None) };
        let existing = ask(connection, Question::Columns(name)).await?;
        let column = |row: &TextRow| {
            let made = given.find(&row[0]).map(|it| connection.declare(&given.columns[it], false));
            match C::implied_type(&row[1])
                .filter(|&ty| made.is_none_or(|it| C::implied_type(&it) != Some(ty)))
            {
                Some(ty) => Column { typing: Typing::Target, ..Column::new(&row[0], ty) },
                None => Column { typing: Typing::Untyped, ..Column::new(&row[0], Type::Text) },
            }
        };
        let columns = existing.iter().filter(|row| !is_generated(row)).map(column).collect();
        let mut schema = Schema::new(given.name.clone(), columns, Vec::new());
        let parts = ask(connection, Question::UniqueKeys(name)).await?;
        // The primary key comes first.
        let key = |index: &[TextRow]| index.iter().map(|part| schema.find(&part[1])).collect();
        schema.key = parts.chunk_by(|a, b| a[0] == b[0]).find_map(key).unwrap_or_default();
        Ok(Some(schema))
    }

    /// Finds what would keep [`Self::prepare`] from working.
    pub(crate) async fn check<C: Connection>(
        &self,
        connection: &mut C,
        schema: &Arc<Schema>,
        may_widen: bool,
    ) -> Result<()> {
        let (wanted, most) = (&*schema.name.table, connection.max_name());
        let mut names = schema.columns.iter().map(|column| &*column.name).chain([wanted]);
        if let Some(name) = names.find(|it| it.is_empty() || it.len() > most || it.contains('\0')) {
            return Err(Error::misconfigured(format!("the target cannot hold the name {name:?}"))
                .help(format!("give it one of 1 to {most} bytes, with `to` or `rename`")));
        }
        let Some(name) = self.find(wanted) else {
            return refuse_if(connection, Question::CannotCreate(wanted)).await;
        };
        refuse_if(connection, Question::CannotWrite(name)).await?;
        let untyped = |column: &Column| Column { typing: Typing::Untyped, ..column.clone() };
        let loose = || {
            Arc::new(Schema {
                columns: schema.columns.iter().map(untyped).collect(),
                ..Schema::clone(schema)
            })
        };
        match self.bind(connection, &if may_widen { loose() } else { schema.clone() }, name).await?
        {
            Fit::Whole(_) => Ok(()),
            Fit::Lacks(_) => refuse_if(connection, Question::CannotWiden(name)).await,
        }
    }

    /// `None` if there is no such table.
    pub(crate) async fn existing<C: Connection>(
        &self,
        connection: &mut C,
        schema: &Arc<Schema>,
    ) -> Result<Option<Table>> {
        let Some(name) = self.find(&schema.name.table) else { return Ok(None) };
        match self.bind(connection, schema, name).await? {
            Fit::Whole(table) => Ok(Some(table)),
            Fit::Lacks(columns) => {
                let message =
                    format!("{name} lacks the column `{}`", schema.columns[columns[0]].name);
                Err(Error::fatal(message).help("run the pipeline, which adds it"))
            }
        }
    }

    /// Creates the table or the columns that it lacks.
    pub(crate) async fn prepare<C: Connection>(
        &mut self,
        connection: &mut C,
        schema: &Arc<Schema>,
    ) -> Result<Table> {
        match self.try_prepare(connection, schema).await {
            // Another pipeline may have been making the same change.
            Err(error) if error.kind != ErrorKind::Transient => {
                *self = Self::read(connection).await.map_err(|_| error)?;
                self.try_prepare(connection, schema).await
            }
            prepared => prepared,
        }
    }

    async fn try_prepare<C: Connection>(
        &mut self,
        connection: &mut C,
        schema: &Arc<Schema>,
    ) -> Result<Table> {
        let define = |connection: &C, index: usize| {
            let column = &schema.columns[index];
            let in_key = schema.key.contains(&index);
            let nulls = if in_key { "NOT NULL" } else { "NULL" };
            let name = C::quote(&connection.spell(&column.name));
            format!("{name} {} {nulls}", connection.declare(column, in_key))
        };
        let wanted = &*schema.name.table;
        let name = self.find(wanted).map_or_else(|| connection.spell(wanted), str::to_owned);
        let failed = |error: Error| error.within(format_args!("cannot create or widen {name}"));
        if self.find(&name).is_none() {
            let mut parts: Vec<_> =
                (0..schema.columns.len()).map(|it| define(connection, it)).collect();
            parts.extend((!schema.key.is_empty()).then(|| primary_key(connection, schema)));
            let sql = format!(
                "CREATE TABLE {} ({}){}",
                C::quote(&name),
                parts.join(", "),
                C::TABLE_OPTIONS
            );
            connection.query(sql).await.map_err(failed)?;
            self.names.push(name.clone());
        }
        let missing = match self.bind(connection, schema, &name).await? {
            Fit::Whole(table) => return Ok(table),
            Fit::Lacks(columns) => columns,
        };
        for index in missing {
            let sql = format!("ALTER TABLE {} ADD {}", C::quote(&name), define(connection, index));
            connection.query(sql).await.map_err(failed)?;
        }
        match self.bind(connection, schema, &name).await? {
            Fit::Whole(table) => Ok(table),
            Fit::Lacks(_) => {
                Err(Error::transient(format!("{name} is being altered by someone else")))
            }
        }
    }

    async fn bind<C: Connection>(
        &self,
        connection: &mut C,
        schema: &Arc<Schema>,
        name: &str,
    ) -> Result<Fit> {
        let existing = ask(connection, Question::Columns(name)).await?;
        let (mut columns, mut missing, mut key) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (index, column) in schema.columns.iter().enumerate() {
            let in_key = schema.key.contains(&index);
            let found = names::find(&column.name, existing.iter().map(|row| &*row[0]));
            key.extend(in_key.then(|| found.map_or(&*column.name, |found| &existing[found][0])));
            let Some(described @ [spelled, declared, ..]) =
                found.map(|found| existing[found].as_slice())
            else {
                missing.push(index);
                continue;
            };
            let binding = binding::<C>(column, described);
            if column.typing != Typing::Untyped && !C::holds(column, in_key, &binding) {
                let (ty, wanted) = (column.ty, connection.declare(column, in_key));
                return Err(Error::misconfigured(format!(
                    "column `{spelled}` of {name} is {declared}, which could alter the {ty} values that come"
                ))
                .help(format!("change its type to {wanted}, or convert the values in a filter")));
            }
            columns.push(binding);
        }

        let parts = ask(connection, Question::UniqueKeys(name)).await?;
        let unique = unique_keys(&parts);
        if !key.is_empty() && !unique.contains(&key) {
            let key = primary_key(connection, schema);
            return Err(Error::misconfigured(format!(
                "{name} has no {key} or unique index on those columns"
            ))
            .help("name the table's own `key` in the manifest, or give it this one; if the source is a database, you may drop the table for weir to copy afresh"));
        }
        if !missing.is_empty() {
            return Ok(Fit::Lacks(missing));
        }
        let other_unique = unique.iter().any(|columns| *columns != key);
        let tied = self.is_tied(name);
        let watched = !ask(connection, Question::Triggers(name)).await?.is_empty();
        let own_columns = existing.iter().filter(|it| !is_generated(it)).count() > columns.len();
        let foldable = !(key.is_empty()
            || other_unique
            || tied
            || watched
            || own_columns
            || schema.deleted_at.is_some());
        let ours = |name: &&str| names::find(name, schema.columns.iter().map(|it| &*it.name));
        let rivals = unique.iter().filter(|columns| !key.is_empty() && **columns != key);
        let rival_keys = rivals.filter_map(|columns| columns.iter().map(ours).collect()).collect();
        let plain = Table::new(schema.clone(), name.to_owned(), C::quote(name), columns);
        Ok(Fit::Whole(Table { other_unique, rival_keys, tied, foldable, ..plain }))
    }
}

enum Fit {
    Whole(Table),
    /// Indices of the schema's columns that the table lacks.
    Lacks(Vec<usize>),
}

/// Of a row of the answer to [`Question::Columns`].
fn is_generated(described: &TextRow) -> bool {
    described[2] == "1"
}

/// `described` is a row of the answer to [`Question::Columns`].
pub(crate) fn binding<C: Connection>(column: &Column, described: &[String]) -> Binding {
    let (quoted, declared) = (C::quote(&described[0]), described[1].clone());
    Binding { quoted, ty: column.ty, stored: C::stored_type(&declared), declared }
}

/// The different sets of columns in the answer to [`Question::UniqueKeys`].
pub(crate) fn unique_keys(parts: &[TextRow]) -> BTreeSet<BTreeSet<&str>> {
    let mut indexes = BTreeMap::<&str, BTreeSet<&str>>::new();
    for part in parts {
        indexes.entry(&part[0]).or_default().insert(&part[1]);
    }
    indexes.into_values().collect()
}

pub(crate) async fn ask<C: Connection>(
    connection: &mut C,
    question: Question<'_>,
) -> Result<Vec<TextRow>> {
    connection.query(C::ask(question)).await
}

async fn refuse_if<C: Connection>(connection: &mut C, question: Question<'_>) -> Result<()> {
    match ask(connection, question).await?.first().map(Vec::as_slice) {
        Some([problem, remedy]) => Err(Error::misconfigured(problem).help(remedy)),
        _ => Ok(()),
    }
}

fn primary_key<C: Connection>(connection: &C, schema: &Schema) -> String {
    let names = schema.key.iter().map(|&index| connection.spell(&schema.columns[index].name));
    let columns: Vec<_> = names.map(|name| C::quote(&name)).collect();
    format!("PRIMARY KEY ({})", columns.join(", "))
}

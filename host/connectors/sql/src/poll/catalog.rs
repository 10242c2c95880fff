//! Finds the tables to poll, each with its key and its cursor.

use std::sync::Arc;

use weir_manifest::PollSourcePlan;
use weir_model::{Column, Error, Result, Schema, TableName, Type};
use xxhash_rust::xxh3::xxh3_64;

use super::{Inquiry, Pollable};
use crate::{Binding, Table, TextRow};

/// Names the table in each SELECT. In ORDER BY, a bare name could mean a column of the result.
const ALIAS: &str = "t";

pub(super) struct Polled {
    /// Its `name` is the qualified one, and its `quoted` is for FROM.
    pub table: Table,
    pub cursor: usize,
    /// The cursor, then the rest of the key.
    pub order: Vec<usize>,
    pub version: String,
    pub estimated_rows: u64,
    /// A view counts as having one, since its tables may.
    pub has_index: bool,
}

struct Listed {
    name: TableName,
    is_view: bool,
    estimated_rows: u64,
}

/// In the order of their names.
pub(super) async fn tables<C: Pollable>(
    connection: &mut C,
    plan: &PollSourcePlan,
) -> Result<Vec<Polled>> {
    let listed = |row: &TextRow| match &row[..] {
        [database, table, is_view, rows] => Some(Listed {
            name: TableName::new(database, table),
            is_view: is_view == "1",
            estimated_rows: rows.parse().unwrap_or(0),
        }),
        _ => None,
    };
    let mut all: Vec<_> =
        connection.inquire(Inquiry::Tables).await?.iter().filter_map(listed).collect();
    let home = connection.home().await?;
    let chosen = home.map_or_else(|| plan.tables.clone(), |home| plan.tables.at_home_in(&home));
    all.retain(|it| chosen.contains(&it.name) && (!it.is_view || is_meant(&it.name, plan)));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    let mut tables = Vec::new();
    for listed in all {
        tables.push(describe(connection, plan, listed).await?);
    }
    Ok(tables)
}

/// A glob alone does not choose a view.
fn is_meant(view: &TableName, plan: &PollSourcePlan) -> bool {
    let spellings = [view.to_string(), view.table.to_string()];
    let mut patterns = plan.tables.included.iter().map(ToString::to_string);
    !plan.key_of(view).is_empty()
        || patterns.any(|pattern| spellings.iter().any(|it| it.eq_ignore_ascii_case(&pattern)))
}

async fn describe<C: Pollable>(
    connection: &mut C,
    plan: &PollSourcePlan,
    Listed { name, is_view, estimated_rows }: Listed,
) -> Result<Polled> {
    let (mut schema, mut columns) = (Schema::new(name.clone(), Vec::new(), Vec::new()), Vec::new());
    for row in connection.inquire(Inquiry::Columns(&name)).await? {
        let [spelled, declared, nullable] = &row[..] else { continue };
        let column = C::column(spelled, declared).map_err(|error| {
            let error = error.within(format_args!("column `{spelled}` of {name}"));
            error.help("leave the table out of the source's `tables`, or poll a view without that")
        })?;
        columns.push(Binding {
            quoted: format!("{ALIAS}.{}", C::quote(spelled)),
            ty: column.ty,
            declared: declared.clone(),
            stored: C::stored_type(declared),
        });
        schema.columns.push(Column { nullable: nullable == "1", ..column });
    }
    if columns.is_empty() {
        return Err(Error::transient(format!("{name} has no columns, or has just been dropped")));
    }
    let parts = connection.inquire(Inquiry::Indexes(&name)).await?;
    let indexes = Vec::from_iter(parts.chunk_by(|a, b| a[0] == b[0]));
    schema.key = key(&schema, &indexes, plan.key_of(&name))?;
    let cursor = cursor(&schema, plan)?;
    let rest = schema.key.iter().copied().filter(|&column| column != cursor);
    let order: Vec<_> = [cursor].into_iter().chain(rest).collect();
    if let Some(&column) = order.iter().find(|&&it| C::sortable(&columns[it]).is_none()) {
        let column = &schema.columns[column].name;
        return Err(Error::misconfigured(format!(
            "column `{column}` of {name} has no type that weir can page by"
        ))
        .help("declare it as an integer or as text, or choose another `cursor` or `key`"));
    }
    let leads = |index: &&[TextRow]| index[0][1] == schema.columns[cursor].name;
    let quoted = format!("{} {ALIAS}", C::qualified(&name));
    Ok(Polled {
        has_index: is_view || indexes.iter().any(leads),
        version: version(&schema, &columns, cursor),
        table: Table::new(Arc::new(schema), name.to_string(), quoted, columns),
        cursor,
        order,
        estimated_rows,
    })
}

/// The first unique index that allows no NULL, or else what the manifest has `stated`.
fn key(schema: &Schema, indexes: &[&[TextRow]], stated: &[String]) -> Result<Vec<usize>> {
    let column = |part: &TextRow| {
        schema.columns.iter().position(|it| part[2] == "1" && it.name == part[1] && !it.nullable)
    };
    if let Some(key) = indexes.iter().find_map(|index| index.iter().map(column).collect()) {
        return Ok(key);
    }
    if stated.is_empty() {
        let TableName { table, .. } = &schema.name;
        return Err(Error::misconfigured(format!(
            "{} has no key, so a poll cannot tell a changed row from a new one",
            schema.name
        ))
        .help(format!("name the columns that tell its rows apart, as in `tables: [{{match: {table}, key: [id]}}]`, or leave it out of the source's `tables`")));
    }
    stated.iter().map(|name| schema.column(name)).collect()
}

fn cursor(schema: &Schema, plan: &PollSourcePlan) -> Result<usize> {
    const REMEDY: &str = "give each table its own, as in `cursor: {'log_*': id, '*': updated_at}`, or leave this one out of the source's `tables`";
    let table = &schema.name;
    let name = plan.cursor_of(table).ok_or_else(|| {
        Error::invalid(format!("`cursor` names no column for {table}")).help(REMEDY)
    })?;
    let index = schema.column(name).map_err(|error| Error {
        help: error.help.map(|help| format!("{help}\n{REMEDY}")),
        message: format!("the cursor's {}", error.message),
        ..error
    })?;
    match schema.columns[index].ty {
        ty @ (Type::Bool | Type::Bytes | Type::Json | Type::Time { .. }) => {
            Err(Error::invalid(format!("the cursor `{name}` of {table} is of type {ty}"))
                .help("name a number, a date or a timestamp that rises with each change"))
        }
        _ => Ok(index),
    }
}

/// Checkpoints hold this, so its form must not change with the code's.
fn version(schema: &Schema, bindings: &[Binding], cursor: usize) -> String {
    let columns =
        schema.columns.iter().zip(bindings).map(|(it, bound)| [&it.name, &bound.declared]);
    let parts = serde_json::json!([Vec::from_iter(columns), schema.key, cursor]);
    format!("{:016x}", xxh3_64(parts.to_string().as_bytes()))
}

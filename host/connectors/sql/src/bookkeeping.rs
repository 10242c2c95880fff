//! `_weir_pipelines` and `_weir_checkpoints`.
//!
//! **Fencing.** A writer's transaction ends by reading its pipeline's epoch under a shared lock,
//! and commits only if that is still its own. A claim raises the epoch under an exclusive lock. So
//! each commit of the old epoch either ended before the claim read the checkpoints, or never
//! happens. The lock is taken last so that a writer which stalls mid-transaction holds up no claim.
//! Its locks on rows would still hold up the next writer, so a new owner ends its session.
//!
//! Processes that share a source's partitions have one owner and one epoch between them. Each
//! partition then has a row and an epoch of its own, which is raised and checked in the same way.
//! Its owner is the mark that its holder's writers bear, by which the next holder ends them.

use std::{collections::BTreeSet, marker::PhantomData, sync::Arc};

use tracing::warn;
use weir_model::{
    BatchBuilder, CHECKPOINT_FORMAT, Checkpoint, Claim, Claimed, Column, Entries, Error, ErrorKind,
    Fence, Result, Route, Rows, Schema, TableName, Type, Value,
};

use crate::{Connection, Dialect, Locking, TextRow, catalog::Catalog};

/// The source of the entries that belong to no table.
const NO_TABLE: &str = "*";

const GROUP: &str = "group";

pub(crate) const PIPELINES: &str = "_weir_pipelines";
pub(crate) const CHECKPOINTS: &str = "_weir_checkpoints";

/// Stands for an empty name in a checkpoint's key, where that would be NULL.
const BLANK: &str = " ";

pub(crate) enum Hold {
    Shared,
    Exclusive,
}

/// Statements on some rows of `_weir_pipelines`.
pub(crate) struct PipelineRows<D> {
    condition: String,
    dialect: PhantomData<D>,
}

impl<D: Dialect> PipelineRows<D> {
    pub(crate) fn named(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = Vec::from_iter(names.into_iter().map(|name| D::text(name.as_ref())));
        Self { condition: format!("pipeline IN ({})", names.join(", ")), dialect: PhantomData }
    }

    pub(crate) fn select(&self, columns: &str) -> String {
        format!("SELECT {columns} FROM {} WHERE {}", D::quote(PIPELINES), self.condition)
    }

    /// Likewise, and holds them until the transaction ends.
    pub(crate) fn lock(&self, columns: &str, hold: Hold) -> String {
        let select = self.select(columns);
        match (D::LOCKING, hold) {
            (Locking::Select { for_share }, Hold::Shared) => format!("{select} {for_share}"),
            (Locking::Select { .. }, Hold::Exclusive) => format!("{select} FOR UPDATE"),
            (Locking::Update, _) => format!("{}; {select}", self.update("epoch = epoch")),
            (Locking::Begin, _) => select,
        }
    }

    pub(crate) fn update(&self, assignments: &str) -> String {
        format!("UPDATE {} SET {assignments} WHERE {}", D::quote(PIPELINES), self.condition)
    }
}

pub(crate) fn schemas() -> [Arc<Schema>; 2] {
    let schema = |name, columns: &[(&str, Type)], key_length| {
        let columns = columns.iter().map(|&(name, ty)| Column::new(name, ty)).collect();
        Arc::new(Schema::new(TableName::new("", name), columns, (0..key_length).collect()))
    };
    let (text, number) = (Type::Text, Type::Int64);
    let pipelines = [
        ("pipeline", text),
        ("format", number),
        ("epoch", number),
        ("owner", text),
        ("request", text),
    ];
    let checkpoints =
        ["pipeline", "source_table", "target_table", "checkpoint"].map(|name| (name, text));
    [schema(PIPELINES, &pipelines, 1), schema(CHECKPOINTS, &checkpoints, 3)]
}

pub(crate) async fn claim<C: Connection>(connection: &mut C, claim: &Claim) -> Result<Claimed> {
    let mut catalog = Catalog::read(connection).await?;
    for schema in schemas() {
        catalog.prepare(connection, &schema).await?;
    }
    let Claim { pipeline, owner, renewal, shares } = claim;
    let names = Vec::from_iter(shares.iter().flatten().map(|share| format!("{pipeline}/{share}")));
    let of_shares = PipelineRows::<C>::named(&names);
    if !names.is_empty() {
        for mark in BTreeSet::from_iter(connection.query(of_shares.select("owner")).await?.concat())
        {
            evict_writers(connection, &mark).await?;
        }
    } else if !renewal && shares.is_none() {
        evict_writers(connection, pipeline).await?;
    }
    // Held until the connection closes.
    check_lock(connection.query(C::lock_pipeline(&claim.pipeline, true)).await?)?;
    connection.query(C::BEGIN.into()).await?;
    let owner = if shares.is_some() { GROUP } else { owner };
    let epoch = raise_epoch(connection, pipeline, owner, *renewal).await?;
    let mut fence = Fence { pipeline: pipeline.clone(), epoch, shares: Vec::new() };
    for name in names {
        let epoch = raise_epoch(connection, &name, &claim.owner, false).await?;
        fence.shares.push((name, epoch));
    }
    if !fence.shares.is_empty() {
        let mark = C::text(&mark(&fence));
        connection.query(of_shares.update(&format!("owner = {mark}"))).await?;
    }
    // Read again under the lock: the last owner may have created tables up to now.
    let catalog = Catalog::read(connection).await?;
    let mine = format!("FROM {} WHERE pipeline = {}", C::quote(CHECKPOINTS), C::text(pipeline));
    let mut checkpoints = Entries::new();
    for (Route { source, target }, checkpoint) in read(connection, &claim.pipeline).await? {
        if source == NO_TABLE || catalog.find(&target).is_some() {
            checkpoints.insert(Route { source, target }, checkpoint);
            continue;
        }
        if serde_json::from_str(&checkpoint).is_ok_and(|it: Checkpoint| !it.retired) {
            warn!(
                "{target} is gone from the target, and starts afresh: from a new snapshot if there can be one, or else empty"
            );
        }
        connection.query(format!("DELETE {mine} AND target_table = {}", C::text(&target))).await?;
    }
    let others = format!(
        "{} <> {} AND source_table LIKE '{NO_TABLE}_%' ORDER BY pipeline; COMMIT",
        entries_where_pipeline(connection),
        C::text(pipeline)
    );
    let others = connection.query(others).await?;
    let foreign = others.chunk_by(|a, b| a[0] == b[0]).map(entries::<C>).collect();
    Ok(Claimed { fence, checkpoints, foreign })
}

/// No two claims on partitions have the same.
fn mark(Fence { pipeline, shares, .. }: &Fence) -> String {
    shares.first().map_or_else(|| pipeline.clone(), |(name, epoch)| format!("{name}@{epoch}"))
}

pub(crate) async fn mark_writer<C: Connection>(connection: &mut C, fence: &Fence) -> Result<()> {
    let Some(mark) = C::mark_writer(&mark(fence)) else { return Ok(()) };
    connection.query(mark).await.map(drop)
}

async fn evict_writers<C: Connection>(connection: &mut C, mark: &str) -> Result<()> {
    let Some(query) = C::evictions(mark) else { return Ok(()) };
    for eviction in connection.query(query).await?.concat().into_iter().filter(|it| !it.is_empty())
    {
        // It may have ended already, or be another user's. The epoch fences it off all the same.
        drop(connection.query(eviction).await);
    }
    Ok(())
}

pub(crate) async fn read<C: Connection>(connection: &mut C, pipeline: &str) -> Result<Entries> {
    let select = format!("{} = {}", entries_where_pipeline(connection), C::text(pipeline));
    Ok(entries::<C>(&connection.query(select).await?))
}

fn other_format(format: impl std::fmt::Display) -> Error {
    Error::other_format(format, CHECKPOINT_FORMAT).within("cannot read the target's checkpoint")
}

/// For a command that claims nothing. A claim finds this out under its lock.
pub(crate) async fn check_format<C: Connection>(connection: &mut C, pipeline: &str) -> Result<()> {
    let select = PipelineRows::<C>::named([pipeline]).select("format");
    match connection.query(select).await?.concat().pop() {
        Some(format) if format != CHECKPOINT_FORMAT.to_string() => Err(other_format(format)),
        _ => Ok(()),
    }
}

/// Begins a query whose result is for [`entries`].
fn entries_where_pipeline<D: Dialect>(dialect: &D) -> String {
    // SQL Server reserves the word.
    let (checkpoint, table) = (D::quote(&dialect.spell("checkpoint")), D::quote(CHECKPOINTS));
    format!("SELECT pipeline, source_table, target_table, {checkpoint} FROM {table} WHERE pipeline")
}

fn entries<D: Dialect>(rows: &[TextRow]) -> Entries {
    let name =
        |it: &String| if D::EMPTY_IS_NULL && it == BLANK { String::new() } else { it.clone() };
    let route = |row: &TextRow| Route { source: name(&row[1]), target: name(&row[2]) };
    rows.iter().map(|row| (route(row), row[3].clone())).collect()
}

/// Holds the row until the transaction ends.
async fn raise_epoch<C: Connection>(
    connection: &mut C,
    name: &str,
    claimant: &str,
    renewal: bool,
) -> Result<i64> {
    let (pipeline, owner) = (C::text(name), C::text(claimant));
    let row = PipelineRows::<C>::named([name]);
    let found = connection.query(row.lock("format, epoch, owner", Hold::Exclusive)).await?;
    let Some([format, epoch, holder]) = found.first().map(Vec::as_slice) else {
        let columns = format!("{} (pipeline, format, epoch, owner)", C::quote(PIPELINES));
        let insert =
            format!("INSERT INTO {columns} VALUES ({pipeline}, {CHECKPOINT_FORMAT}, 1, {owner})");
        return match connection.query(insert).await {
            Err(error) if error.kind == ErrorKind::Rejected => Err(Error::transient(error.message)),
            inserted => inserted.map(|_| 1),
        };
    };
    let epoch = epoch
        .parse::<i64>()
        .ok()
        .and_then(|epoch| epoch.checked_add((holder != GROUP || claimant != GROUP).into()));
    let Some(epoch) = epoch.filter(|_| *format == CHECKPOINT_FORMAT.to_string()) else {
        return Err(other_format(format));
    };
    if renewal && holder != claimant {
        return Err(Fence::taken_over(name));
    }
    connection.query(row.update(&format!("epoch = {epoch}, owner = {owner}"))).await.map(|_| epoch)
}

/// A query whose result [`check_epoch`] judges.
pub(crate) fn hold_epoch<D: Dialect>(fence: &Fence) -> String {
    let names = fence.shares.iter().map(|(name, _)| name).chain([&fence.pipeline]);
    PipelineRows::<D>::named(names).lock("pipeline, epoch", Hold::Shared)
}

pub(crate) fn check_epoch(result: &[TextRow], fence: &Fence) -> Result<()> {
    let holds = |name: &str, epoch: i64| {
        result.iter().any(|row| row[0] == name && row[1].parse() == Ok(epoch))
    };
    if !holds(&fence.pipeline, fence.epoch) {
        return Err(Fence::taken_over(&fence.pipeline));
    }
    let holds_all = fence.shares.iter().all(|(name, epoch)| holds(name, *epoch));
    holds_all.then_some(()).ok_or_else(|| {
        Error::transient("another process has taken over one of this one's partitions")
    })
}

pub(crate) fn check_lock(result: Vec<TextRow>) -> Result<()> {
    let taken = result.concat() == ["1"];
    taken
        .then_some(())
        .ok_or_else(|| Error::transient("another run of this pipeline is still altering a table"))
}

/// A query for the other pipelines that write to a table.
pub(crate) fn other_writers<D: Dialect>(fence: &Fence, table: &str) -> String {
    let (pipeline, table) = (D::text(&fence.pipeline), D::text(table));
    format!(
        "SELECT pipeline FROM {} WHERE pipeline <> {pipeline} AND LOWER(target_table) = LOWER({table})",
        D::quote(CHECKPOINTS)
    )
}

pub(crate) fn checkpoint_rows<D: Dialect>(
    schema: &Arc<Schema>,
    fence: &Fence,
    checkpoints: &Entries,
) -> Result<Rows> {
    let mut batch = BatchBuilder::new(schema.clone());
    for (Route { source, target }, checkpoint) in checkpoints {
        let [source, target] =
            [source, target].map(|it| if D::EMPTY_IS_NULL && it.is_empty() { BLANK } else { it });
        for (column, text) in
            batch.columns.iter_mut().zip([&*fence.pipeline, source, target, checkpoint])
        {
            column.push(Value::Text(text));
        }
    }
    Ok(batch.finish()?.rows)
}

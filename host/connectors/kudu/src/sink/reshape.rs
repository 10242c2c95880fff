//! Alters a table to follow its source.
//!
//! Each step first looks at the table as it is, so one that has been taken already, by another
//! shard or before a crash, does nothing. Kudu can change neither a key nor a column's type.

use tracing::{info, warn};
use weir_manifest::OnUnfit;
use weir_model::{Column, Error, Reshape, Reshaped, Result, Schema, Type, names};

use super::rewrite;
use crate::{
    catalog::{self, Cluster, MADE_BY_WEIR},
    cell,
    kind::Kind,
    proto::{
        self,
        master::{Description, Step},
        tablet::Predicate,
    },
    scan,
    table::Table,
};

/// Holds a column's values in their new type, until it takes that column's place.
const UNDERSTUDY: &str = "_weir_retyping";

pub(super) async fn follow(cluster: &Cluster, plan: &Reshape) -> Result<Reshaped> {
    let schema = &plan.table;
    catalog::check(schema)?;
    let Some(mut table) = cluster.find(&schema.name.table).await? else {
        return cluster.complete(schema).await.map(|_| Reshaped::NeedsResync);
    };
    if plan.rekeyed && !has_the_key(plan, &table) {
        return start_again(cluster, plan, &table, "its key").await;
    }
    let dropped = plan.dropped.iter().filter_map(|name| table.column(name));
    table = cluster.alter(&table, dropped.map(|it| Step::dropping(&it.name)).collect()).await?;
    table = cluster.alter(&table, renames(plan, &table)).await?;

    let mut outcome = Reshaped::Whole;
    for &index in &plan.retyped {
        let Column { name, ty, .. } = &schema.columns[index];
        let Some((column, kind)) = table.typed(name) else { continue };
        let is_roomy = ty.widens_to(kind.implied()) || kind == Kind::String && !is_own(&table);
        if kind == Kind::declare(*ty, column.is_key) || kind.takes(*ty) && is_roomy {
            continue;
        }
        if !column.is_key && kind.implied().widens_to(*ty) {
            table = retype(cluster, &table, column, *ty).await?;
        } else if kind.takes(*ty) && !is_own(&table) {
            // It is its owner's choice, and each value is checked as it comes.
        } else if column.is_key || plan.shared {
            return start_again(cluster, plan, &table, &format!("the type of `{name}`")).await;
        } else {
            table = cluster.alter(&table, vec![Step::dropping(&column.name)]).await?;
            outcome = Reshaped::NeedsResync;
        }
    }
    fill(cluster, plan, &cluster.complete(schema).await?).await.map(|()| outcome)
}

/// Gives these columns their types, where that keeps their values.
pub(super) async fn widen(cluster: &Cluster, schema: &Schema, columns: &[usize]) -> Result<()> {
    let Some(mut table) = cluster.find(&schema.name.table).await? else { return Ok(()) };
    for Column { name, ty, .. } in columns.iter().map(|&index| &schema.columns[index]) {
        let Some((column, kind)) = table.typed(name) else { continue };
        let grows = match kind {
            _ if column.is_key || kind == Kind::declare(*ty, false) => false,
            Kind::Int8 | Kind::Varchar { .. } | Kind::Binary => false,
            // It was made when it had had nothing but NULL.
            Kind::String if is_own(&table) => {
                let opened = Table::open(&cluster.client, table.clone()).await?;
                !scan::any(&cluster.client, &opened, vec![Predicate::not_null(column)]).await?
            }
            _ => kind.implied().widens_to(*ty) || *ty == Type::Text,
        };
        if grows {
            table = retype(cluster, &table, column, *ty).await?;
        }
    }
    Ok(())
}

/// The old column stays whole until one ALTER swaps the two.
async fn retype(
    cluster: &Cluster,
    table: &Description,
    column: &proto::Column,
    ty: Type,
) -> Result<Description> {
    let kind = Kind::declare(ty, false);
    info!("column `{}` of {} becomes {kind}", column.name, table.name);
    let leftover = table.column(UNDERSTUDY).map(|it| Step::dropping(&it.name));
    let steps = leftover.into_iter().chain([Step::adding(kind.column(UNDERSTUDY, false))]);
    let both = Table::open(&cluster.client, cluster.alter(table, steps.collect()).await?).await?;
    rewrite::copy(&cluster.client, both, column, (UNDERSTUDY, kind)).await?;
    let swap = vec![Step::dropping(&column.name), Step::renaming(UNDERSTUDY, &column.name)];
    cluster.alter(table, swap).await
}

/// Gives older rows the values that the source's have.
async fn fill(cluster: &Cluster, plan: &Reshape, table: &Description) -> Result<()> {
    let blanked = plan.blanked.iter().map(|name| (Column::new(name, Type::Text), None));
    let filled =
        plan.filled.iter().map(|(index, text)| (plan.table.columns[*index].clone(), Some(&**text)));
    for (column, value) in Vec::from_iter(blanked.chain(filled)) {
        let Some((_, kind)) = table.typed(&column.name) else { continue };
        let is_replaced =
            |text: &&str| cluster.plan.on_unfit == OnUnfit::Replace && cell::lacks_day(text, kind);
        if let Some(text) = value.filter(is_replaced) {
            warn!("older rows of {} get NULL for {text} in `{}`", table.name, column.name);
            continue;
        }
        let opened = Table::open(&cluster.client, table.clone()).await?;
        let predicates = scan::within(table, &plan.scope)?;
        rewrite::set(&cluster.client, opened, predicates, (&column, value)).await?;
    }
    Ok(())
}

/// Through passing names, in case two columns swap theirs.
fn renames(plan: &Reshape, table: &Description) -> Vec<Step> {
    let present =
        |(old, new): &(String, String)| Some((table.column(old)?.name.clone(), new.clone()));
    let moves = Vec::from_iter(plan.renamed.iter().filter_map(present));
    let passing = |nth| format!("_weir_renaming_{nth}");
    let away = moves.iter().enumerate().map(|(nth, (old, _))| Step::renaming(old, &passing(nth)));
    let back = moves.iter().enumerate().map(|(nth, (_, new))| Step::renaming(&passing(nth), new));
    away.chain(back).collect()
}

/// Whether the table's key is the new one, once the columns have their new names.
fn has_the_key(
    Reshape { table: schema, renamed, dropped, .. }: &Reshape,
    table: &Description,
) -> bool {
    let stays = |column: &proto::Column| {
        let nth = names::find(&column.name, renamed.iter().map(|(old, _)| old.as_str()));
        let name = nth.map_or(&column.name, |nth| &renamed[nth].1);
        names::find(&column.name, dropped.iter().map(String::as_str)).is_none()
            && schema.find(name).is_some_and(|index| schema.key.contains(&index))
    };
    table.key().count() == schema.key.len() && table.key().all(stays)
}

/// Drops the table and creates it again, if it holds nothing but what weir gave it.
async fn start_again(
    cluster: &Cluster,
    plan: &Reshape,
    table: &Description,
    change: &str,
) -> Result<Reshaped> {
    let is_known = |column: &proto::Column| {
        let old = plan.dropped.iter().chain(plan.renamed.iter().map(|(old, _)| old));
        let known = plan.table.columns.iter().map(|it| &it.name).chain(old);
        names::find(&column.name, known.map(String::as_str)).is_some()
    };
    let holds_more = plan.shared || plan.table.deleted_at.is_some();
    if holds_more || !is_own(table) || !table.schema.columns.iter().all(is_known) {
        return Err(Error::misconfigured(format!("{change} has changed, and Kudu cannot change that in place"))
            .help("weir did not create the table, or it holds more than this source's rows; create it again by hand"));
    }
    warn!("{} is created again, as {change} has changed", table.name);
    cluster.remove(&table.name).await?;
    cluster.complete(&plan.table).await.map(|_| Reshaped::NeedsResync)
}

fn is_own(table: &Description) -> bool {
    table.comment == MADE_BY_WEIR
}

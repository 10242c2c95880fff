//! Finds, creates, alters and drops tables. Each change returns once all tablets have it.

use tracing::info;
use weir_manifest::KuduLoaderPlan;
use weir_model::{Error, Result, Schema, names};

use crate::{
    client::{Client, Wait, declined},
    kind::Kind,
    proto::{
        Column, Columns, Request,
        master::{
            Alter, ColumnReference, Create, Delete, Describe, Description, Hash, Identifier,
            IsAltered, IsCreated, ListServers, ListTables, Partitioning, Progress, Range, Step,
        },
    },
    table::Table,
};

/// The comment by which weir knows a table that it could make again.
pub(crate) const MADE_BY_WEIR: &str = "Created by weir";
const MAX_NAME: usize = 256;
const TOO_FEW_SERVERS: &str = "start more tablet servers, or lower `replication` in the loader";

const TABLE_NOT_FOUND: i32 = 3;
const TABLE_ALREADY_PRESENT: i32 = 4;
const REPLICATION_TOO_HIGH: i32 = 8;

pub(crate) struct Cluster {
    pub client: Client,
    pub plan: KuduLoaderPlan,
}

impl Cluster {
    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let listing = self.client.master(&ListTables {}).await?.map_err(declined)?;
        Ok(listing.tables.into_iter().map(|it| it.name).collect())
    }

    /// In any letter case, where that is unambiguous.
    pub(crate) async fn find(&self, name: &str) -> Result<Option<Description>> {
        if let Some(exact) = self.describe(name).await? {
            return Ok(Some(exact));
        }
        let all = self.names().await?;
        match names::find(name, all.iter().map(String::as_str)) {
            Some(index) => self.describe(&all[index]).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn open(&self, name: &str) -> Result<Option<Table>> {
        let Some(description) = self.find(name).await? else { return Ok(None) };
        Table::open(&self.client, description).await.map(Some)
    }

    async fn describe(&self, name: &str) -> Result<Option<Description>> {
        match self.client.master(&Describe { table: named(name) }).await? {
            Err(fault) if fault.code == TABLE_NOT_FOUND => Ok(None),
            described => described.map(Some).map_err(declined),
        }
    }

    /// Finds what is sure to keep a table from being created.
    pub(crate) async fn check_room(&self) -> Result<()> {
        let servers = self.client.master(&ListServers {}).await?.map_err(declined)?.servers.len();
        let copies = self.plan.replication.unwrap_or(1);
        if servers >= copies.into() {
            return Ok(());
        }
        // A master that has just started has yet to hear from them.
        let message = format!("it needs {copies} tablet servers, and Kudu has {servers}");
        Err(Error::transient(message).help(TOO_FEW_SERVERS))
    }

    /// The key must come first. Another's table of that name will do as well.
    pub(crate) async fn create(&self, name: &str, columns: Vec<Column>) -> Result<Description> {
        let reference = |it: &Column| ColumnReference { id: None, name: Some(it.name.clone()) };
        let key = columns.iter().filter(|it| it.is_key).map(reference).collect();
        let hash = Hash { columns: key, buckets: self.plan.partitions.into(), seed: 0 };
        let hashes = Vec::from_iter((hash.buckets > 1).then_some(hash));
        let request = Create {
            name: name.to_owned(),
            schema: Columns { columns },
            replicas: self.plan.replication.map(i32::from),
            partitioning: Partitioning {
                hashes,
                range: Some(Range::default()),
                custom: Vec::new(),
            },
            comment: MADE_BY_WEIR.to_owned(),
        };
        match self.client.master(&request).await? {
            Err(fault) if fault.code == REPLICATION_TOO_HIGH => {
                return Err(Error::transient(fault.status.text()).help(TOO_FEW_SERVERS));
            }
            Err(fault) if fault.code != TABLE_ALREADY_PRESENT => return Err(declined(fault)),
            _ => self.wait_until(&IsCreated { table: named(name) }).await?,
        }
        let created = self.describe(name).await?;
        created.ok_or_else(|| Error::transient("it was dropped as it was being created"))
    }

    /// Creates the table, or the columns that it lacks.
    pub(crate) async fn complete(&self, schema: &Schema) -> Result<Description> {
        let name = &*schema.name.table;
        let Some(table) = self.find(name).await? else {
            let order = schema.key.iter().copied().chain(schema.besides_key());
            return self.create(name, order.map(|index| declare(schema, index)).collect()).await;
        };
        let missing =
            schema.besides_key().filter(|&it| table.column(&schema.columns[it].name).is_none());
        let add = |index: usize| {
            info!("adding the column `{}` to {name}", schema.columns[index].name);
            Step::adding(declare(schema, index))
        };
        self.alter(&table, missing.map(add).collect()).await
    }

    /// Takes all the steps, or none.
    pub(crate) async fn alter(&self, table: &Description, steps: Vec<Step>) -> Result<Description> {
        if !steps.is_empty() {
            let request = Alter { table: table.identifier(), steps };
            self.client.master(&request).await?.map_err(declined)?;
        }
        // Until then the masters describe it as it was, also after another's ALTER.
        self.wait_until(&IsAltered { table: table.identifier() }).await?;
        table.again(&self.client).await
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<()> {
        match self.client.master(&Delete { table: named(name) }).await? {
            Err(fault) if fault.code != TABLE_NOT_FOUND => Err(declined(fault)),
            _ => Ok(()),
        }
    }

    async fn wait_until(&self, request: &impl Request<Reply = Progress>) -> Result<()> {
        let mut wait = Wait::new();
        while !self.client.master(request).await?.map_err(declined)?.is_done {
            wait.after(Error::transient("some of its tablets are not ready")).await?;
        }
        Ok(())
    }
}

pub(crate) fn declare(schema: &Schema, index: usize) -> Column {
    let (column, in_key) = (&schema.columns[index], schema.key.contains(&index));
    Kind::declare(column.ty, in_key).column(&column.name, in_key)
}

/// Refuses a shape that no table in Kudu can have.
pub(crate) fn check(schema: &Schema) -> Result<()> {
    if schema.key.is_empty() {
        return Err(Error::misconfigured("it has no key, which every table in Kudu needs").help(
            "give it one with `key` under `tables`, or leave it out; `mode: append` cannot be used",
        ));
    }
    let mut names = schema.columns.iter().map(|it| &*it.name).chain([&*schema.name.table]);
    match names.find(|it| it.is_empty() || it.len() > MAX_NAME || it.contains('\0')) {
        Some(name) => Err(Error::misconfigured(format!("Kudu cannot hold the name {name:?}"))
            .help(format!("give it one of 1 to {MAX_NAME} bytes, with `to` or `rename`"))),
        None => Ok(()),
    }
}

fn named(name: &str) -> Identifier {
    Identifier { id: None, name: Some(name.to_owned()) }
}

//! What the engine asks of Kudu without writing to it.

use std::{fs::File, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;
use weir_keeper::{Catalog, Destination};
use weir_manifest::{KuduLoaderPlan, OnUnfit};
use weir_model::{
    Batch, Column, Placement, Result, Rows, Schema, Scope, Sink, Type, Typing, Unwritable,
};

use crate::{
    binding::{self, Binding},
    catalog::{self, Cluster},
    client::Client,
    kind::Kind,
    proto,
    scan::{self, Scanner},
    sink::KuduSink,
    unfit,
};

pub struct Kudu(Arc<Cluster>);

impl Kudu {
    pub fn new(plan: KuduLoaderPlan) -> Self {
        Self(Arc::new(Cluster { client: Client::new(plan.masters.clone()), plan }))
    }

    /// Whether it has rows.
    async fn check(&self, schema: &Arc<Schema>, may_widen: bool) -> Result<bool> {
        catalog::check(schema)?;
        let Some(table) = self.0.open(&schema.name.table).await? else {
            return self.0.check_room().await.map(|()| false);
        };
        let binding = Binding::new(schema, &table.description)?;
        if !may_widen {
            binding.check_types()?;
        }
        scan::any(&self.0.client, &table, Vec::new()).await
    }

    async fn read(
        &self,
        schema: &Arc<Schema>,
        scope: &Scope,
        to: mpsc::Sender<Rows>,
    ) -> Result<()> {
        let Some(table) = self.0.open(&schema.name.table).await? else { return Ok(()) };
        let binding = Binding::new(schema, &table.description)?;
        let predicates = binding::live_within(schema, &table.description, scope)?;
        let mut scanner = Scanner::new(&self.0.client, &table, &binding.layout, predicates);
        while let Some(cells) = scanner.next().await? {
            let rows = binding.rows(cells.chunks(binding.sources.len()))?;
            // The receiver goes away only with an error of its own to report.
            if to.send(rows).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Destination for Kudu {
    fn address(&self) -> String {
        let mut masters = self.0.plan.masters.clone();
        masters.sort();
        format!("kudu://{}", masters.join(","))
    }

    fn unwritable(&self) -> Unwritable {
        Unwritable::default()
    }

    fn keeps_tables_apart(&self) -> bool {
        true
    }

    fn open(&self, _: &str, _: Arc<File>) -> Option<Box<dyn Sink>> {
        Some(Box::new(KuduSink::new(self.0.clone())))
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        Some(self)
    }

    async fn as_stored(&self, batch: &Batch) -> Result<Batch> {
        let columns = &batch.schema.columns;
        let kinds = columns.iter().map(|it| Kind::declare(it.ty, false)).enumerate();
        let suspects = unfit::columns(batch, kinds);
        if suspects.is_empty() || self.0.plan.on_unfit == OnUnfit::Stop {
            return Ok(batch.clone());
        }
        // A table that was there already may keep them as text.
        let table = self.0.find(&batch.schema.name.table).await?;
        let stored = |(index, _): (usize, Kind)| {
            Some((index, table.as_ref()?.typed(&columns[index].name)?.1))
        };
        let unfit = Vec::from_iter(suspects.into_iter().filter_map(stored));
        Ok(Batch { rows: unfit::replace(&batch.rows, &unfit)?, ..batch.clone() })
    }
}

#[async_trait]
impl Catalog for Kudu {
    async fn names(&self) -> Result<Vec<String>> {
        self.0.names().await
    }

    async fn missing(&self, schema: &Schema) -> Result<Vec<usize>> {
        let Some(table) = self.0.find(&schema.name.table).await? else { return Ok(Vec::new()) };
        let is_missing = |&index: &usize| table.column(&schema.columns[index].name).is_none();
        Ok((0..schema.columns.len()).filter(is_missing).collect())
    }

    async fn place(&self, schema: &Arc<Schema>, may_widen: bool) -> Result<Placement> {
        let checked = self.check(schema, may_widen).await;
        let has_rows =
            checked.map_err(|it| it.within(format_args!("cannot load {}", schema.name)))?;
        Ok(Placement { group: schema.name.table.to_lowercase(), address: None, has_rows })
    }

    async fn describe(&self, given: &Schema) -> Result<Option<Schema>> {
        let Some(table) = self.0.find(&given.name.table).await? else { return Ok(None) };
        let column = |column: &proto::Column| {
            let made = given.find(&column.name);
            let made = made.map(|it| Kind::declare(given.columns[it].ty, column.is_key));
            let (ty, typing) = match Kind::of(column).filter(|&kind| Some(kind) != made) {
                Some(kind) => (kind.implied(), Typing::Target),
                None => (Type::Text, Typing::Untyped),
            };
            Column { typing, ..Column::new(&column.name, ty) }
        };
        let columns = table.schema.columns.iter().map(column).collect();
        Ok(Some(Schema::new(given.name.clone(), columns, (0..table.key().count()).collect())))
    }

    async fn scan(
        &self,
        schema: &Arc<Schema>,
        scope: &Scope,
        to: mpsc::Sender<Rows>,
    ) -> Result<()> {
        let read = self.read(schema, scope, to).await;
        read.map_err(|error| error.within(format_args!("cannot read {}", schema.name)))
    }
}

//! The transforms that one version of the logic comes to, table by table.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::Mutex;
use weir_model::{Loader, Placement, Result, Schema, TableName};

use super::Transform;
use crate::Logic;

/// A source table's transform, checked against the target.
pub(crate) struct Bound {
    pub transform: Transform,
    /// One for each of the transform's outputs.
    pub placements: Vec<Placement>,
}

/// One [`Logic`] at work. Dropping it frees its plugins whole.
pub(crate) struct Generation {
    pub logic: Arc<Logic>,
    pub loader: Arc<dyn Loader>,
    /// Each table under the last schema that it was seen with.
    tables: Mutex<BTreeMap<TableName, Arc<Bound>>>,
}

impl Generation {
    /// Binds the tables that are known beforehand, so that mistakes show before a row moves.
    pub(crate) async fn new(
        logic: Arc<Logic>,
        transforms: Vec<Transform>,
        loader: Arc<dyn Loader>,
    ) -> Result<Arc<Self>> {
        let bound = place(transforms, &logic, &*loader).await?;
        let tables = bound.into_iter().map(|table| (table.transform.input.name.clone(), table));
        Ok(Arc::new(Self { logic, loader, tables: Mutex::new(tables.collect()) }))
    }

    pub(crate) async fn of(
        logic: Arc<Logic>,
        tables: &[Arc<Schema>],
        loader: Arc<dyn Loader>,
    ) -> Result<Arc<Self>> {
        let transforms = Transform::all(&logic, tables, Some(&*loader)).await?;
        Self::new(logic, transforms, loader).await
    }

    pub(crate) async fn bind(&self, schema: &Arc<Schema>) -> Result<Arc<Bound>> {
        let mut tables = self.tables.lock().await;
        if let Some(known) = tables.get(&schema.name).filter(|it| it.transform.input == *schema) {
            return Ok(known.clone());
        }
        let transform =
            Transform::all(&self.logic, std::slice::from_ref(schema), Some(&*self.loader)).await?;
        let bound = place(transform, &self.logic, &*self.loader).await?.swap_remove(0);
        tables.insert(schema.name.clone(), bound.clone());
        Ok(bound)
    }

    pub(crate) async fn all(&self) -> Vec<Arc<Bound>> {
        self.tables.lock().await.values().cloned().collect()
    }
}

async fn place(
    transforms: Vec<Transform>,
    logic: &Logic,
    loader: &dyn Loader,
) -> Result<Vec<Arc<Bound>>> {
    let may_widen = logic.converter.is_some();
    let mut placements =
        loader.inspect(&Transform::targets(&transforms), may_widen).await?.into_iter();
    let bind = |transform: Transform| {
        let placements = placements.by_ref().take(transform.outputs.len()).collect();
        Arc::new(Bound { transform, placements })
    };
    Ok(transforms.into_iter().map(bind).collect())
}

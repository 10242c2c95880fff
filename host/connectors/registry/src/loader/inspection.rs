//! What `verify` sees of a registry: this pipeline's copies, and what it would make of a row.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use tokio::sync::{OnceCell, mpsc};
use weir_model::{Batch, Change, Result, Rows, Schema};

use super::{Shared, columns::Columns, edit::Occupants};
use crate::{
    instance::{Instance, Service, Spot},
    marks, protocol,
};

const SCANNED_ROWS: usize = 2000;

/// The registry is read once.
#[derive(Default)]
pub(super) struct Inspection(OnceCell<HashMap<Service, Folder>>);

struct Folder {
    spots: BTreeMap<Spot, Occupants>,
    keeps_twins: bool,
}

impl Inspection {
    async fn folders(&self, shared: &Shared) -> Result<&HashMap<Service, Folder>> {
        let read = async || {
            let (connection, mut folders) = (shared.visit().await?, HashMap::new());
            protocol::survey(&*connection, |folder, listing| {
                let spots = Occupants::of(listing.entries, &shared.marks);
                let keeps_twins = connection.keeps_twins(&folder);
                folders.insert(folder, Folder { spots, keeps_twins });
            })
            .await?;
            Ok(folders)
        };
        self.0.get_or_try_init(read).await
    }

    pub(super) async fn scan(
        &self,
        shared: &Shared,
        table: &Arc<Schema>,
        rows: mpsc::Sender<Rows>,
    ) -> Result<()> {
        let (columns, folders) = (Columns::of(table)?, self.folders(shared).await?);
        // Two processes may each have registered a copy.
        let own = Vec::from_iter(
            folders.values().flat_map(|it| it.spots.values()).filter_map(|it| it.own.first()),
        );
        for entries in own.chunks(SCANNED_ROWS) {
            let instances = Vec::from_iter(
                entries.iter().map(|it| marks::take_off(it.instance.clone(), &it.id)),
            );
            drop(rows.send(columns.write(table, &instances)?).await);
        }
        Ok(())
    }

    /// Leaves out the rows that rightly have no copy. One that is refused stays, and so is missed.
    pub(super) async fn as_stored(&self, shared: &Shared, batch: &Batch) -> Result<Batch> {
        let (columns, folders) = (Columns::of(&batch.schema)?, self.folders(shared).await?);
        let is_excluded = |folder: &Service, copy: &Instance| {
            folders.get(folder).is_some_and(|Folder { spots, keeps_twins }| {
                spots.get(&copy.spot()).is_some_and(|it| it.exclude(copy, *keeps_twins))
            })
        };
        let mut instances = Vec::new();
        let mut changes = Vec::new();
        let mut seen = HashSet::new();
        for (change, image) in
            batch.changes.iter().flat_map(|it| it.images().map(move |image| (it, image)))
        {
            let Ok(row) = columns.read(&batch.rows, image) else { continue };
            let folder = shared.folder(&row);
            let stored = match shared.copy(row.clone()) {
                Ok(Some((copy, _))) if !is_excluded(&folder, &copy) => marks::take_off(copy, ""),
                Ok(_) => continue,
                Err(_) => row,
            };
            if seen.insert((folder, stored.spot())) {
                changes.push(Change {
                    old: None,
                    new: Some(instances.len() as u32),
                    stamp: change.stamp,
                });
                instances.push(stored);
            }
        }
        Ok(Batch::new(batch.schema.clone(), columns.write(&batch.schema, &instances)?, changes))
    }
}

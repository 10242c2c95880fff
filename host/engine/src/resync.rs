//! Reads a table again while its stream goes on, then sweeps the rows that were not seen.
//!
//! While a resync runs, the key of each row written, copied or streamed, also goes to a table of
//! marks in the target, in the same transaction. So the marks survive a crash just as the rows do.
//! A row without a mark at the end was in neither the copy nor the stream, and so is not in the
//! source. A keyless table has no marks: it is emptied and copied whole, in one transaction. Nor
//! has a history, from which nothing is swept.

use std::sync::Arc;

use tracing::info;
use weir_model::{
    Batch, Change, Checkpoint, Column, CopyState, Result, Resync, Rows, Schema, TableName, Writer,
};

use crate::{stored::digest, transform::Output};

/// The schema of a route's marks. `None` if its table has no key.
pub(crate) fn marks(pipeline: &str, output: &Output) -> Option<Arc<Schema>> {
    let Output { route, table, .. } = output;
    let name = format!("_weir_seen_{}", digest([pipeline, &route.source, &route.target]));
    let column = |(nth, &index): (usize, &usize)| Column {
        name: format!("k{nth}"),
        ..table.columns[index].clone()
    };
    let columns: Vec<_> = table.key.iter().enumerate().map(column).collect();
    let key = Vec::from_iter(0..columns.len());
    (!key.is_empty()).then(|| Arc::new(Schema::new(TableName::new("", &name), columns, key)))
}

/// Takes effect when the checkpoint is committed.
pub(crate) async fn begin(
    pipeline: &str,
    output: &Output,
    checkpoint: &mut Checkpoint,
    writer: &mut dyn Writer,
) -> Result<()> {
    info!("resyncing {} from {}", output.route.target, output.route.source);
    if let Some(marks) = marks(pipeline, output) {
        writer.reset_marks(&output.table, &marks).await?;
    }
    (checkpoint.resync, checkpoint.copy) = (Resync::Running, CopyState::Begun(None));
    (checkpoint.stale, checkpoint.gap) = (false, true);
    Ok(())
}

/// The marks for the rows that a batch writes whole. A partial update may reach a row that has no
/// right to be there.
pub(crate) fn mark(marks: &Arc<Schema>, batch: &Batch) -> Batch {
    let key = batch.schema.key.iter().map(|&index| batch.rows.columns()[index].clone());
    let written = batch
        .changes
        .iter()
        .filter(|change| change.new.is_some_and(|it| batch.rows.absence(it).is_none()));
    let changes = written.map(|change| Change { old: None, ..*change }).collect();
    Batch::new(marks.clone(), Rows::new(key.collect()), changes)
}

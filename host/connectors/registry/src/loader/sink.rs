//! Turns a lane's writes into changes to what is wanted.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::Instant;
use weir_model::{Batch, Result, Schema, Sink, Write};

use super::{
    SETTLING, Shared,
    columns::Columns,
    wanted::{Key, Step},
};
use crate::protocol::lock;

pub(super) struct CopySink {
    shared: Arc<Shared>,
    pending: Vec<Step>,
    _vouching: Arc<()>,
}

impl CopySink {
    /// Any session but the first may follow an outage of the source.
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        lock(&shared.board)
            .wanted
            .be_wary_until(Instant::now() + SETTLING.min(shared.plan.guard.wait));
        Self { _vouching: shared.currency.clone(), shared, pending: Vec::new() }
    }

    fn steps(&self, batch: &Batch, is_copy: bool, steps: &mut Vec<Step>) -> Result<()> {
        let columns = Columns::of(&batch.schema)?;
        let read = |image: u32| -> Result<_> {
            let instance = columns.read(&batch.rows, image)?;
            let identity = batch.rows.identity(image, &batch.schema.key);
            Ok((
                Key { folder: self.shared.folder(&instance), identity: identity.as_slice().into() },
                instance,
            ))
        };
        for change in &batch.changes {
            // The guard must not count the rows that other pipelines have copied from this target.
            let new =
                change.new.map(read).transpose()?.filter(|(_, row)| self.shared.marks.admit(row));
            // An old image that cannot be read was never wanted.
            let old = change.old.and_then(|old| read(old).ok()).map(|(key, _)| key);
            steps.extend(
                old.filter(|old| new.as_ref().is_none_or(|(key, _)| key != old)).map(Step::Delete),
            );
            steps.extend(new.map(|(key, instance)| Step::Put {
                key,
                row: instance.row(),
                is_copy,
            }));
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for CopySink {
    async fn send(&mut self, writes: &[Write]) -> Result<()> {
        let mut steps = Vec::new();
        for write in writes {
            match write {
                Write::Changes(batch @ Batch { provenance: Some(provenance), .. }) => {
                    self.steps(batch, provenance.origin.is_copy(), &mut steps)?;
                }
                Write::Clear(clear) if clear.marks.is_some() => steps.push(Step::Sweep),
                Write::Clear(_) => steps.push(Step::Clear),
                Write::Changes(_) | Write::Displace { .. } => {}
            }
        }
        self.pending.append(&mut steps);
        Ok(())
    }

    async fn reset_marks(&mut self, _: &Schema) -> Result<()> {
        lock(&self.shared.board).wanted.doubt_all();
        Ok(())
    }

    fn abandon(&mut self) {
        self.pending.clear();
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            let steps = std::mem::take(&mut self.pending);
            self.shared.change(|board| board.wanted.apply(steps, Instant::now()));
        }
        Ok(())
    }
}

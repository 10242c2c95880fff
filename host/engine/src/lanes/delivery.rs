//! One route's share of a segment, and how the shares of one lane are put in order.

use weir_model::{Batch, Change, Placement, Write};

use crate::Tally;

pub(crate) struct Delivery {
    pub placement: Placement,
    pub tally: Tally,
    pub bytes: usize,
    /// Each with the `order` of the source change that it begins at.
    writes: Vec<(u32, Write)>,
}

impl Delivery {
    pub(crate) fn new(placement: Placement) -> Self {
        Self { placement, tally: Tally::default(), bytes: 0, writes: Vec::new() }
    }

    pub(crate) fn write(&mut self, batch: Batch) {
        let Some(first) = batch.changes.first() else { return };
        self.bytes += batch.rows.bytes() + batch.changes.capacity() * size_of::<Change>();
        self.writes.push((first.stamp.order, Write::Changes(batch)));
    }

    pub(crate) fn clear(&mut self, clear: Write, order: u32) {
        self.writes.push((order, clear));
    }

    /// Routes keep their own order. Those that meet in one table, or whose tables are tied by
    /// foreign keys, also keep the source's order between them.
    pub(super) fn merge(mut deliveries: Vec<Self>) -> Vec<Write> {
        deliveries.sort_by(|a, b| a.placement.group.cmp(&b.placement.group));
        let mut writes = Vec::new();
        for group in deliveries.chunk_by_mut(|a, b| a.placement.group == b.placement.group) {
            let alone = group.len() == 1;
            let taken = group.iter_mut().flat_map(|delivery| std::mem::take(&mut delivery.writes));
            match alone {
                true => writes.extend(taken.map(|(_, write)| write)),
                false => interleave(&taken.collect::<Vec<_>>(), &mut writes),
            }
        }
        writes
    }
}

/// Cuts batches into runs, so that their changes follow each other as they did in the source.
fn interleave(writes: &[(u32, Write)], out: &mut Vec<Write>) {
    let mut steps = Vec::new();
    for (index, (order, write)) in writes.iter().enumerate() {
        match write {
            Write::Changes(batch) => {
                steps.extend(batch.changes.iter().map(|it| (it.stamp.order, index, Some(*it))));
            }
            Write::Clear { .. } | Write::Sweep { .. } => steps.push((*order, index, None)),
        }
    }
    steps.sort_by_key(|&(order, index, _)| (order, index));
    for run in steps.chunk_by(|a, b| a.1 == b.1) {
        out.push(match &writes[run[0].1].1 {
            Write::Changes(Batch { schema, rows, .. }) => {
                let changes = run.iter().filter_map(|step| step.2).collect();
                Write::Changes(Batch { schema: schema.clone(), rows: rows.clone(), changes })
            }
            clear => clear.clone(),
        });
    }
}

//! Changes to one table, which point at row images.

use std::sync::Arc;

use crate::{Absence, ArrayBuilder, Provenance, Result, Rows, Schema};

/// Where a source change stands in its segment. Everything made from it carries the same stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// An index into the segment's transactions.
    pub transaction: u32,
    /// Rises with each change, across tables.
    pub order: u32,
}

/// An insert has only a new image, a delete only an old one, and an update both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub stamp: Stamp,
}

impl Change {
    /// The old one first.
    pub fn images(self) -> impl Iterator<Item = u32> {
        self.old.into_iter().chain(self.new)
    }
}

/// Changes to one table under one schema, in source order.
///
/// Old and new images share one set of columns. So a filter meets both in one call, and
/// dropping, pairing or folding changes moves indices, never values.
#[derive(Clone, Debug)]
pub struct Batch {
    pub schema: Arc<Schema>,
    pub rows: Rows,
    pub changes: Vec<Change>,
    /// Set on its way to a loader, unless it is weir's own.
    pub provenance: Option<Provenance>,
}

impl Batch {
    pub fn new(schema: Arc<Schema>, rows: Rows, changes: Vec<Change>) -> Self {
        Self { schema, rows, changes, provenance: None }
    }

    /// Other changes to the same images.
    #[must_use]
    pub fn with_changes(&self, changes: Vec<Change>) -> Self {
        Self {
            schema: self.schema.clone(),
            rows: self.rows.clone(),
            changes,
            provenance: self.provenance.clone(),
        }
    }

    /// These changes, with their images and no others.
    pub fn extract(&self, changes: &[Change]) -> Result<Self> {
        let mut images = Vec::new();
        let mut renumber = |image: Option<u32>| {
            images.extend(image);
            image.map(|_| images.len() as u32 - 1)
        };
        let changes = changes
            .iter()
            .map(|it| Change { old: renumber(it.old), new: renumber(it.new), ..*it })
            .collect();
        Ok(Self::new(self.schema.clone(), self.rows.take(&images)?, changes))
    }

    pub fn moves_key(&self, change: &Change) -> bool {
        let differs = |(old, new)| {
            self.schema.key.iter().any(|&it| self.rows.get(old, it) != self.rows.get(new, it))
        };
        change.old.zip(change.new).is_some_and(differs)
    }

    /// The memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.changes.capacity() * size_of::<Change>()
    }
}

/// What a decoder writes into: it pushes one value to each column, then ends the image.
pub struct BatchBuilder {
    schema: Arc<Schema>,
    pub columns: Vec<ArrayBuilder>,
    pub changes: Vec<Change>,
    images: u32,
    absences: Vec<(u32, Absence)>,
}

impl BatchBuilder {
    pub fn new(schema: Arc<Schema>) -> Self {
        let columns = schema.columns.iter().map(|c| ArrayBuilder::new(c.ty.layout())).collect();
        Self { schema, columns, changes: Vec::new(), images: 0, absences: Vec::new() }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Returns the index of the image just pushed.
    pub fn end_image(&mut self) -> u32 {
        self.images += 1;
        self.images - 1
    }

    /// Likewise, where NULL was pushed for the absent values.
    pub fn end_partial_image(&mut self, absence: Absence) -> u32 {
        self.absences.push((self.images, absence));
        self.end_image()
    }

    /// Ends the image as an insert that is in no place in a log, as a copy's rows are.
    pub fn end_row(&mut self) {
        let image = self.end_image();
        let stamp = Stamp { transaction: 0, order: image };
        self.changes.push(Change { old: None, new: Some(image), stamp });
    }

    pub fn finish(self) -> Result<Batch> {
        let Self { schema, columns, changes, absences, .. } = self;
        let finish = |(builder, column): (ArrayBuilder, &crate::Column)| {
            let subject = format_args!("column `{}` of {}", column.name, schema.name);
            builder.finish().map_err(|error| error.within(subject))
        };
        let columns =
            columns.into_iter().zip(&schema.columns).map(finish).collect::<Result<_>>()?;
        Ok(Batch::new(schema, Rows::new(columns).with_absences(absences), changes))
    }
}

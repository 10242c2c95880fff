//! Changes to one table, and the row images that they point at.

use std::sync::Arc;

use crate::{Array, ArrayBuilder, Result, Schema, Value};

/// Row images, as columns of equal length. Cloning shares them.
#[derive(Clone, Debug)]
pub struct Rows {
    columns: Arc<[Array]>,
}

impl Rows {
    pub fn new(columns: Vec<Array>) -> Self {
        Self { columns: columns.into() }
    }

    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, |column| column.arrow().len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn columns(&self) -> &[Array] {
        &self.columns
    }

    #[inline]
    pub fn get(&self, row: u32, column: usize) -> Value<'_> {
        self.columns[column].get(row as usize)
    }

    /// The memory that these rows keep alive.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.arrow().get_buffer_memory_size()).sum()
    }

    /// Appends bytes that are the same for two rows only if their `columns` are.
    pub fn write_identity(&self, row: u32, columns: &[usize], out: &mut Vec<u8>) {
        for &column in columns {
            self.get(row, column).write_identity(out);
        }
    }

    pub fn identity(&self, row: u32, columns: &[usize]) -> Vec<u8> {
        let mut identity = Vec::new();
        self.write_identity(row, columns, &mut identity);
        identity
    }

    /// Names a row in a message, as in `id = 7, kind = "a"`.
    pub fn describe(&self, row: u32, schema: &Schema) -> String {
        const SHOWN: usize = 4;
        let cell =
            |&index: &usize| format!("{} = {}", schema.columns[index].name, self.get(row, index));
        schema.identity().iter().take(SHOWN).map(cell).collect::<Vec<_>>().join(", ")
    }
}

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

/// Changes to one table under one schema, in source order.
///
/// Old and new images share one set of columns. So a filter meets both in one call, and
/// dropping, pairing or folding changes moves indices, never values.
#[derive(Clone, Debug)]
pub struct Batch {
    pub schema: Arc<Schema>,
    pub rows: Rows,
    pub changes: Vec<Change>,
}

/// What a decoder writes into: it pushes one value to each column, then ends the image.
pub struct BatchBuilder {
    schema: Arc<Schema>,
    pub columns: Vec<ArrayBuilder>,
    pub changes: Vec<Change>,
    images: u32,
}

impl BatchBuilder {
    pub fn new(schema: Arc<Schema>) -> Self {
        let columns = schema.columns.iter().map(|c| ArrayBuilder::new(c.ty.layout())).collect();
        Self { schema, columns, changes: Vec::new(), images: 0 }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Returns the index of the image just pushed.
    pub fn end_image(&mut self) -> u32 {
        self.images += 1;
        self.images - 1
    }

    pub fn finish(self) -> Result<Batch> {
        let Self { schema, columns, changes, .. } = self;
        let finish = |(builder, column): (ArrayBuilder, &crate::Column)| {
            let subject = format_args!("column `{}` of {}", column.name, schema.name);
            builder.finish().map_err(|error| error.within(subject))
        };
        let columns =
            columns.into_iter().zip(&schema.columns).map(finish).collect::<Result<_>>()?;
        Ok(Batch { rows: Rows::new(columns), schema, changes })
    }
}

//! Row images, held as columns.

use std::{fmt::Write, sync::Arc};

use arrow_array::UInt32Array;

use crate::{Array, Literal, Result, Schema, Value};

/// Columns of equal length. Cloning shares them.
#[derive(Clone, Debug)]
pub struct Rows {
    columns: Arc<[Array]>,
    /// By row, up to the last that has one. So they cost nothing in a log that has none.
    absences: Option<Arc<Vec<Option<Absence>>>>,
}

/// What a partial image lacks. Those cells hold NULL, or a stand-in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Absence {
    /// Ascending.
    pub columns: Arc<[usize]>,
    /// The image is an update's new one, and these columns keep the values that they had.
    pub unchanged: bool,
    /// A target that lacks the row must reject the change, as it may be the one that brings the row in.
    pub needs_row: bool,
    /// The image is an old one, whose values besides the key may be stand-ins.
    pub is_padded: bool,
}

impl Absence {
    pub fn of(columns: impl IntoIterator<Item = usize>) -> Self {
        Self {
            columns: columns.into_iter().collect(),
            unchanged: false,
            needs_row: false,
            is_padded: false,
        }
    }

    pub fn lacks(&self, column: usize) -> bool {
        self.columns.binary_search(&column).is_ok()
    }
}

impl Rows {
    pub fn new(columns: Vec<Array>) -> Self {
        Self { columns: columns.into(), absences: None }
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

    pub fn are_whole(&self) -> bool {
        self.absences.is_none()
    }

    /// `None` if the image is whole.
    pub fn absence(&self, row: u32) -> Option<&Absence> {
        self.absences.as_ref()?.get(row as usize)?.as_ref()
    }

    pub fn absences(&self) -> impl Iterator<Item = (u32, Absence)> {
        self.absences
            .iter()
            .flat_map(|all| (0..).zip(all.iter()))
            .filter_map(|(row, it)| Some((row, it.clone()?)))
    }

    pub fn has(&self, row: u32, column: usize) -> bool {
        self.absence(row).is_none_or(|absence| !absence.lacks(column))
    }

    /// The same cells, of which these are absent and no others.
    #[must_use]
    pub fn with_absences(self, absences: impl IntoIterator<Item = (u32, Absence)>) -> Self {
        let mut all = Vec::new();
        for (row, absence) in absences {
            all.resize(all.len().max(row as usize + 1), None);
            all[row as usize] = Some(absence);
        }
        Self { absences: (!all.is_empty()).then(|| all.into()), ..self }
    }

    /// Other cells, of which the same are absent.
    #[must_use]
    pub fn with_columns(&self, columns: Vec<Array>) -> Self {
        Self { columns: columns.into(), absences: self.absences.clone() }
    }

    /// The columns at these indices, followed by `added`.
    #[must_use]
    pub fn select(&self, kept: &[usize], added: Vec<Array>) -> Self {
        // Most partial images lack what the one before them did.
        let mut last = None::<[Arc<[usize]>; 2]>;
        let narrow = |(row, absence): (u32, Absence)| {
            last.take_if(|[wide, _]| !Arc::ptr_eq(wide, &absence.columns));
            let [_, narrow] = last.get_or_insert_with(|| {
                let narrow = (0..kept.len()).filter(|&index| absence.lacks(kept[index]));
                [absence.columns.clone(), narrow.collect()]
            });
            (row, Absence { columns: narrow.clone(), ..absence })
        };
        let columns = kept.iter().map(|&index| self.columns[index].clone()).chain(added);
        Self::new(columns.collect()).with_absences(self.absences().map(narrow))
    }

    /// These rows, in this order.
    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        let indices = UInt32Array::from(rows.to_vec());
        let columns = self.columns.iter().map(|column| column.take(&indices));
        let absences =
            (0..).zip(rows).filter_map(|(to, &from)| Some((to, self.absence(from)?.clone())));
        Ok(Self::new(columns.collect::<Result<_>>()?).with_absences(absences))
    }

    /// These rows, followed by others of the same layouts.
    pub fn concat(&self, more: &Self) -> Result<Self> {
        let columns = self.columns.iter().zip(more.columns()).map(|(a, b)| a.concat(b));
        let later = more.absences().map(|(row, absence)| (row + self.len() as u32, absence));
        Ok(Self::new(columns.collect::<Result<_>>()?).with_absences(self.absences().chain(later)))
    }

    /// The memory that these rows keep alive.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.arrow().get_buffer_memory_size()).sum()
    }

    /// Appends bytes that are the same for two rows only if their `columns` are.
    #[inline]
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

    pub fn literals(&self, row: u32, schema: &Schema) -> Vec<Literal> {
        let cell = |(index, column): (usize, &crate::Column)| match self.has(row, index) {
            true => Literal::of(self.get(row, index), column.ty),
            false => Literal::Absent,
        };
        schema.columns.iter().enumerate().map(cell).collect()
    }

    /// Names a row in a message, as in `id = 7, kind = "a"`.
    pub fn describe(&self, row: u32, schema: &Schema) -> String {
        let mut text = String::new();
        self.write_description(row, schema, &schema.identity(), &mut text);
        text
    }

    /// Likewise, by these columns.
    pub fn write_description(
        &self,
        row: u32,
        schema: &Schema,
        columns: &[usize],
        out: &mut String,
    ) {
        const SHOWN_WITHOUT_KEY: usize = 4;
        for (nth, &index) in
            columns.iter().take(SHOWN_WITHOUT_KEY.max(schema.key.len())).enumerate()
        {
            out.extend([if nth > 0 { ", " } else { "" }, &schema.columns[index].name, " = "]);
            _ = write!(out, "{}", self.get(row, index));
        }
    }
}

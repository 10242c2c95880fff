//! Statements gathered for one round trip.
//!
//! Values go in as literals, which each dialect escapes in one function. That is what lets any
//! mix of statements, of any number of rows, travel together.

use weir_model::{Error, Result, Type, Value};

use crate::{Dialect, Row, Table, TextRow};

/// Stands in a script's result for a row that a patch needed.
const NO_ROW: [&str; 3] = ["no", "such", "row"];

/// A statement takes no more rows once the script is this long.
const FULL_BYTES: usize = 512 << 10;
/// SQLite takes at most 32,766 parameters in a statement.
const MAX_VALUES: usize = 30_000;
/// SQLite nests a chain of ORs, and refuses a depth of 1,000.
const MAX_DELETED_KEYS: usize = 500;
/// A longer text is not worth writing twice.
const MAX_INDEXED_BYTES: usize = 255;

#[derive(Default)]
pub struct Script {
    pub sql: String,
    /// Values that the dialect has no exact literal for, or that are too large for one.
    pub parameters: Vec<Parameter>,
    /// The value just written is one that a plain statement cannot store.
    pub irregular: bool,
}

pub enum Parameter {
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Script {
    /// A longer value is better sent as a parameter. One of those fills a script.
    pub const LARGE: usize = FULL_BYTES;

    pub fn push(&mut self, sql: &str) {
        self.sql.push_str(sql);
    }

    pub fn push_integer(&mut self, value: impl itoa::Integer) {
        self.push(itoa::Buffer::new().format(value));
    }

    pub fn push_hex(&mut self, before: &str, bytes: &[u8], after: &str) {
        self.sql.reserve(2 * bytes.len());
        self.push(before);
        bytes.chunks(FULL_BYTES).for_each(|piece| self.push(&hex::encode(piece)));
        self.push(after);
    }

    pub(crate) fn statement(&mut self, sql: &str) {
        self.sql.extend([sql, ";"]);
    }

    pub(crate) fn is_full(&self) -> bool {
        let size = |parameter: &Parameter| match parameter {
            Parameter::Float(_) => 0,
            Parameter::Text(text) => text.len(),
            Parameter::Bytes(bytes) => bytes.len(),
        };
        self.sql.len() + self.parameters.last().map_or(0, size) >= FULL_BYTES
    }

    /// Adds one statement that writes the first of `rows`, and leaves the rest there.
    pub(crate) fn write<D: Dialect>(&mut self, table: &Table, rows: &mut &[Row<'_>]) -> Result<()> {
        let start = self.begin_writing();
        self.sql.extend(["INSERT INTO ", &table.with_columns(), " VALUES "]);
        self.each_row(rows, MAX_VALUES / table.columns.len(), ",", |script, row| {
            for column in 0..table.columns.len() {
                script.push(if column == 0 { "(" } else { "," });
                script.value::<D>(table, row, column)?;
            }
            script.push(")");
            Ok(())
        })?;
        self.statement(&if table.schema.key.is_empty() { String::new() } else { D::upsert(table) });
        self.end_writing::<D>(start);
        Ok(())
    }

    fn begin_writing(&mut self) -> usize {
        self.irregular = false;
        self.sql.len()
    }

    fn end_writing<D: Dialect>(&mut self, start: usize) {
        if self.irregular {
            let statement = D::regularise(self.sql.split_off(start));
            self.push(&statement);
        }
    }

    /// Adds one statement that deletes the first of `rows`, and leaves the rest there.
    pub(crate) fn delete<D: Dialect>(
        &mut self,
        table: &Table,
        rows: &mut &[Row<'_>],
    ) -> Result<()> {
        // One statement deletes in index order, which a table that refers to itself may not allow.
        let most = if table.tied { 1 } else { MAX_DELETED_KEYS };
        match table.schema.key[..] {
            [] => self.each_row(rows, 1, "", |script, row| script.delete_one::<D>(table, row))?,
            [key] => {
                self.sql.extend([
                    "DELETE FROM ",
                    &table.quoted,
                    " WHERE ",
                    &table.columns[key].quoted,
                    " IN (",
                ]);
                self.each_row(rows, most, ",", |script, row| script.value::<D>(table, row, key))?;
                self.push(")");
            }
            _ => {
                self.sql.extend(["DELETE FROM ", &table.quoted, " WHERE "]);
                self.each_row(rows, most, " OR ", |script, row| script.same_key::<D>(table, row))?;
            }
        }
        self.statement("");
        Ok(())
    }

    /// Deletes one of the rows with these values.
    fn delete_one<D: Dialect>(&mut self, table: &Table, row: Row<'_>) -> Result<()> {
        self.sql.extend(["DELETE FROM ", &table.quoted, " WHERE "]);
        if let Some(id) = D::ROW_ID {
            self.push(&format!("({id}) = (SELECT {id} FROM {} WHERE ", table.quoted));
        }
        self.same_values::<D>(table, row)?;
        self.push(if D::ROW_ID.is_some() { " LIMIT 1)" } else { " LIMIT 1" });
        Ok(())
    }

    /// Gives the row with `old`'s key the values of `new`, replacing any other row with that key.
    pub(crate) fn move_row<D: Dialect>(
        &mut self,
        table: &Table,
        old: Row<'_>,
        new: Row<'_>,
    ) -> Result<()> {
        self.sql.extend(["DELETE FROM ", &table.quoted, " WHERE "]);
        self.same_key::<D>(table, new)?;
        self.push(" AND NOT ");
        self.same_key::<D>(table, old)?;
        self.statement("");
        self.update::<D>(table, old, new)
    }

    pub(crate) fn patch<D: Dialect>(&mut self, table: &Table, row: Row<'_>) -> Result<()> {
        if row.rows.absence(row.index).is_some_and(|it| it.needs_row) {
            let words = NO_ROW.map(D::text).join(", ");
            self.push(&format!(
                "SELECT {words} FROM (SELECT COUNT(*) n FROM {} WHERE ",
                table.quoted
            ));
            self.same_key::<D>(table, row)?;
            self.statement(") counted WHERE n = 0");
        }
        self.update::<D>(table, row, row)
    }

    pub(crate) fn check_patches(result: Vec<TextRow>) -> Result<Vec<TextRow>> {
        match result.iter().any(|row| *row == NO_ROW) {
            true => Err(Error::rejected(
                "an update may bring a row into the table, but lacks some of its values",
            )
            .help("have the source send whole rows")),
            false => Ok(result),
        }
    }

    /// Gives the row with `old`'s key the values that `new` has.
    fn update<D: Dialect>(&mut self, table: &Table, old: Row<'_>, new: Row<'_>) -> Result<()> {
        let start = self.begin_writing();
        self.sql.extend(["UPDATE ", &table.quoted, " SET "]);
        let present = (0..table.columns.len()).filter(|&column| new.rows.has(new.index, column));
        let mut present = Vec::from_iter(present);
        // Oracle wants the values that may be long after all others.
        present.sort_by_key(|&column| table.columns[column].declared.ends_with("LOB"));
        self.assignments::<D>(table, new, present.into_iter(), ", ")?;
        self.push(" WHERE ");
        self.same_key::<D>(table, old)?;
        self.statement("");
        self.end_writing::<D>(start);
        Ok(())
    }

    /// Begins a statement that deletes the rows which would clash with this one in a unique index.
    pub(crate) fn delete_rivals<D: Dialect>(&mut self, table: &Table, row: Row<'_>) -> Result<()> {
        self.sql.extend(["DELETE FROM ", &table.quoted, " WHERE "]);
        for (nth, columns) in table.rival_keys.iter().enumerate() {
            self.push(if nth == 0 { "(" } else { " OR " });
            self.assignments::<D>(table, row, columns.iter().copied(), " AND ")?;
        }
        self.push(") AND NOT ");
        self.same_key::<D>(table, row)
    }

    fn each_row<'a>(
        &mut self,
        rows: &mut &[Row<'a>],
        most: usize,
        separator: &str,
        write: impl Fn(&mut Self, Row<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut count = 0;
        while let Some(&row) =
            rows.get(count).filter(|_| count == 0 || count < most && !self.is_full())
        {
            self.push(if count == 0 { "" } else { separator });
            write(self, row)?;
            count += 1;
        }
        *rows = &rows[count..];
        Ok(())
    }

    fn same_key<D: Dialect>(&mut self, table: &Table, row: Row<'_>) -> Result<()> {
        self.push("(");
        self.assignments::<D>(table, row, table.schema.key.iter().copied(), " AND ")?;
        self.push(")");
        Ok(())
    }

    fn assignments<D: Dialect>(
        &mut self,
        table: &Table,
        row: Row<'_>,
        columns: impl Iterator<Item = usize>,
        separator: &str,
    ) -> Result<()> {
        for (nth, column) in columns.enumerate() {
            self.sql.extend([
                if nth == 0 { "" } else { separator },
                &table.columns[column].quoted,
                " = ",
            ]);
            self.value::<D>(table, row, column)?;
        }
        Ok(())
    }

    fn same_values<D: Dialect>(&mut self, table: &Table, row: Row<'_>) -> Result<()> {
        for (nth, column) in table.schema.identity().into_iter().enumerate() {
            self.push(if nth == 0 { "" } else { " AND " });
            let binding = &table.columns[column];
            // The exact test of text can use no index. Any column can be compared with ASCII.
            let is_plain = matches!(row.get(column), Value::Text(text) if text.len() <= MAX_INDEXED_BYTES && text.is_ascii());
            if is_plain && binding.stored == Some(Type::Text) {
                self.assignments::<D>(table, row, [column].into_iter(), "")?;
                self.push(" AND ");
            }
            let (before, after) = match row.get(column) {
                Value::Null => (format!("{} IS ", binding.quoted), ""),
                _ => D::equals(binding),
            };
            self.push(&before);
            self.value::<D>(table, row, column)?;
            self.push(after);
        }
        Ok(())
    }

    #[inline]
    fn value<D: Dialect>(&mut self, table: &Table, row: Row<'_>, column: usize) -> Result<()> {
        match row.get(column) {
            Value::Null => self.push("NULL"),
            value => D::write_value(&table.columns[column], value, self)
                .map_err(|cause| table.reject(row, column, cause))?,
        }
        Ok(())
    }
}

//! All that differs between SQL databases.

use async_trait::async_trait;
use weir_model::{Column, Error, Result, Type, Value};

use crate::{Binding, Row, Scan, Script, Substitute, Table};

/// Where a database is.
#[async_trait]
pub trait Target: Send + Sync + 'static {
    type Connection: Connection;

    fn max_writers(&self) -> usize {
        4
    }

    /// For messages, and so without secrets.
    fn address(&self) -> String;

    /// Whether to use [`Dialect::substitute`].
    fn substitutes(&self) -> bool {
        false
    }

    /// Unless `to_write`, connecting must create nothing.
    async fn connect(&self, to_write: bool) -> Result<Self::Connection>;

    /// As [`Loader::leave`](weir_model::Loader::leave).
    async fn leave(&self) {}
}

/// A row of a result, with NULL as empty text.
pub type TextRow = Vec<String>;

#[async_trait]
pub trait Connection: Dialect + Sized + Send + 'static {
    /// Whether rows go to [`Self::put`] and [`Self::delete`], rather than into scripts.
    const BINDS_ARRAYS: bool = false;

    /// Runs the statements in one round trip, up to the first error, and returns all their rows.
    async fn run(&mut self, script: Script) -> Result<Vec<TextRow>>;

    /// Runs one SELECT, and hands over its rows as they come.
    async fn stream(&mut self, sql: String, scan: &mut Scan<'_>) -> Result<()>;

    /// Adds rows by the bulk path. If it returns false, whatever it wrote is rolled back and the
    /// rows go as statements, which replace existing keys and explain bad values.
    async fn append(&mut self, _table: &Table, _rows: &[Row<'_>]) -> Result<bool> {
        Ok(false)
    }

    fn can_append(&self, _table: &Table) -> bool {
        false
    }

    /// Writes the first of `rows` in bulk, each in place of any with its key. It leaves the rest there,
    /// from the first that needs a statement.
    async fn replace(&mut self, _table: &Table, _rows: &mut &[Row<'_>]) -> Result<()> {
        Ok(())
    }

    fn can_replace(&self, _table: &Table) -> bool {
        false
    }

    /// Writes rows in turn, each in place of any with its key.
    async fn put(&mut self, _table: &Table, _rows: &[Row<'_>]) -> Result<()> {
        Err(binds_no_arrays())
    }

    /// Deletes in turn the row with each one's key, or else one row with its values.
    async fn delete(&mut self, _table: &Table, _rows: &[Row<'_>]) -> Result<()> {
        Err(binds_no_arrays())
    }

    /// Gives a column another type, where [`Dialect::retype`] has no clause for that.
    async fn rebuild(&mut self, _table: &str, _column: &Binding, _declared: &str) -> Result<()> {
        Err(Error::misconfigured("the target cannot change a column's type"))
    }

    /// See [`Placement::address`](weir_model::Placement::address).
    fn address(&self, _table: &str) -> Option<String> {
        None
    }

    async fn close(self);

    async fn query(&mut self, sql: String) -> Result<Vec<TextRow>> {
        self.run(Script { sql, ..Script::default() }).await
    }
}

fn binds_no_arrays() -> Error {
    Error::fatal("internal error: this connection takes rows only in scripts")
}

/// What the loader asks a database about itself, with the columns of the answer.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// (name)
    Tables,
    /// (table, the table that it refers to)
    ForeignKeys,
    /// (name, declared type, 1 if it is generated)
    Columns(&'a str),
    /// (index, column), with no column for a part that is an expression or has a condition. They
    /// come index by index, and the primary key's first.
    UniqueKeys(&'a str),
    /// One row for each trigger.
    Triggers(&'a str),
    /// (problem, remedy), or an error, if weir could not write this table.
    CannotWrite(&'a str),
    /// Likewise, if weir could not add a column to it.
    CannotWiden(&'a str),
    /// Likewise, if weir could not create it.
    CannotCreate(&'a str),
}

/// How a column comes to another type.
pub enum Retype {
    Needless,
    /// A clause of ALTER TABLE.
    By(String),
    Impossible,
}

/// How a transaction keeps others from changing the rows that it has read.
pub enum Locking {
    /// By `SELECT … FOR UPDATE`, or by this clause if other readers may hold them too.
    Select { for_share: &'static str },
    /// By an UPDATE that changes nothing, which every database understands.
    Update,
    /// [`Dialect::BEGIN`] locks the whole database.
    Begin,
}

/// Of a column. The names are quoted.
pub struct Rename {
    pub old: String,
    pub new: String,
    pub declared: String,
}

pub trait Dialect {
    const BEGIN: &str = "BEGIN";
    /// Does nothing outside a transaction.
    const ROLLBACK: &str = "ROLLBACK";
    const LOCKING: Locking;
    /// The hidden columns that tell equal rows apart. Without any, DELETE must take a `LIMIT`.
    const ROW_ID: Option<&str> = None;
    /// The database stores NULL for an empty string.
    const EMPTY_IS_NULL: bool = false;
    /// Ends a CREATE TABLE.
    const TABLE_OPTIONS: &str = "";

    fn ask(question: Question<'_>) -> String;

    fn quote(name: &str) -> String {
        quote(name)
    }

    /// What to call a new table or column.
    fn spell(&self, name: &str) -> String {
        name.to_owned()
    }

    /// The longest name that is kept whole, in bytes.
    fn max_name(&self) -> usize {
        usize::MAX
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    /// Follows an ORDER BY, to keep only the first rows.
    fn limit(&self, rows: usize) -> String {
        format!(" LIMIT {rows}")
    }

    /// A query with one row if there is any `FROM` this, and else none.
    fn any_row(&self, from: &str) -> String {
        format!("SELECT 1 FROM {from} LIMIT 1")
    }

    /// A string literal.
    fn write_text(text: &str, sql: &mut String);

    fn text(text: &str) -> String {
        let mut sql = String::new();
        Self::write_text(text, &mut sql);
        sql
    }

    /// Writes a value that is not NULL, or says why the column cannot hold it.
    fn write_value(
        column: &Binding,
        value: Value<'_>,
        script: &mut Script,
    ) -> Result<(), &'static str>;

    /// What to store in place of a value that the database has no way to hold.
    fn substitute(_column: &Binding, _text: &str) -> Option<Substitute> {
        None
    }

    /// What to run in place of a statement that writes a value which set [`Script::irregular`].
    fn regularise(statement: String) -> String {
        statement
    }

    /// This statement, and whatever undoes a regularised one that was cut short.
    fn after_rejection(statement: &str) -> String {
        statement.to_owned()
    }

    /// An expression for a column's value as [`Scan::push`] takes it, with every digit.
    fn as_text(column: &Binding) -> String;

    /// The type of a new column.
    fn declare(&self, column: &Column, in_key: bool) -> String;

    /// A statement. The names are quoted.
    fn rename(&self, table: &str, old: &str, new: &str) -> String {
        format!("ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    }

    /// The clauses of one ALTER TABLE, where that is the only way to rename several atomically.
    fn rename_at_once(&self, _renames: &[Rename]) -> Option<String> {
        None
    }

    /// If `shared`, the column must keep all the room that it has.
    fn retype(&self, existing: &Binding, column: &Column, in_key: bool, shared: bool) -> Retype;

    /// Takes or gives back a lock that outlasts a commit, where DDL commits by itself. It answers
    /// 1 if it has been taken.
    fn lock_pipeline(_pipeline: &str, _take: bool) -> String {
        "SELECT 1".into()
    }

    /// Marks this session as one that writes for a pipeline, until it ends.
    fn mark_writer(_pipeline: &str) -> Option<String> {
        None
    }

    /// A query for the statements that end each marked session. A cell may be empty.
    fn evictions(_pipeline: &str) -> Option<String> {
        None
    }

    /// What a column of this declared type holds, if it is one of weir's types.
    fn stored_type(declared: &str) -> Option<Type>;

    /// What whoever declared a column so meant it to hold.
    fn implied_type(declared: &str) -> Option<Type> {
        Self::stored_type(declared)
    }

    /// Whether each of the column's values is either stored exactly or refused.
    fn holds(column: &Column, _in_key: bool, stored: &Binding) -> bool {
        stored.stored.is_none_or(|stored| holds(column.ty, stored))
    }

    /// Ends an INSERT so that it overwrites the row with the same key.
    fn upsert(table: &Table) -> String {
        upsert_excluded(table)
    }

    /// The text before and after a value, to test that a column holds exactly that.
    fn equals(column: &Binding) -> (String, &'static str) {
        (format!("{} = ", column.quoted), "")
    }
}

/// [`Dialect::quote`] as the standard has it.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// [`Dialect::holds`], for a dialect that checks each number's digits as it comes.
///
/// A key that ignores letter case in the target would merge rows that its source keeps apart.
pub fn holds_checked(column: &Column, stored: Option<Type>, is_caseless_key: bool) -> bool {
    let collation = column.in_mysql().and_then(|(_, collation)| collation);
    let merges_keys = is_caseless_key && collation.is_some_and(|it| !it.ends_with("_ci"));
    let is_checked = |stored| column.ty == Type::Number && matches!(stored, Type::Decimal { .. });
    !merges_keys && stored.is_none_or(|it| is_checked(it) || holds(column.ty, it))
}

/// False for the conversions in which databases round or reinterpret without an error.
fn holds(source: Type, stored: Type) -> bool {
    use Type::*;
    match (source, stored) {
        (Bytes, stored) => stored == Bytes,
        (Decimal { scale, .. }, Decimal { scale: kept, .. }) => scale <= kept,
        (Decimal { scale, .. }, Int16 | Int32 | Int64 | UInt64) => scale == 0,
        (Decimal { precision, .. }, Float64) => precision <= 15,
        (Decimal { .. } | Number | Int32 | Int64 | UInt64 | Float64, Float32)
        | (Number | Int64 | UInt64, Float64) => false,
        (Float32 | Float64 | Number | Text, Int16 | Int32 | Int64 | UInt64 | Decimal { .. })
        | (Text, Float32 | Float64) => false,
        (DateTime { .. } | Timestamp { .. }, Date | Time { .. }) => false,
        (Time { digits }, Time { digits: kept })
        | (
            DateTime { digits } | Timestamp { digits },
            DateTime { digits: kept } | Timestamp { digits: kept },
        ) => digits <= kept,
        _ => true,
    }
}

/// [`Dialect::upsert`] as PostgreSQL and SQLite spell it.
pub fn upsert_excluded(table: &Table) -> String {
    let key: Vec<_> = table.key().map(|column| column.quoted.as_str()).collect();
    let set: Vec<_> =
        table.columns.iter().map(|it| format!("{0} = excluded.{0}", it.quoted)).collect();
    format!(" ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), set.join(", "))
}

//! The SQL that the shared loader writes for any ODBC connection, which `commands` then reads.

use std::borrow::Cow;

use weir_model::{Column, Type, Value};
use weir_sql::{Binding, Dialect, Locking, Parameter, Question, Retype, Script, Substitute};

use crate::{
    Odbc,
    commands::{ASK, LOCK, UNLOCK},
    driver::Cell,
    types::Declared,
    values,
};

/// What a manifest's `dialect` chooses: the rules for values, which must be known with no connection.
pub(crate) trait Rules: Send + Sync + 'static {
    const EMPTY_IS_NULL: bool;
    /// Otherwise they are bound as text, like other numbers.
    const BINDS_FLOATS: bool;

    fn stored_type(declared: &Declared) -> Option<Type>;

    /// False if the column would alter such values in a way that no check of them foresees.
    fn is_safe(ty: Type, declared: &Declared) -> bool;

    /// Has the last word on a value that its column's [`Type`] holds.
    fn fit<'a>(declared: &Declared, text: Cow<'a, str>) -> Result<Cow<'a, str>, &'static str>;

    /// Whether a row could be found again by this value.
    fn check_key(_declared: &Declared, _text: &str) -> Result<(), &'static str> {
        Ok(())
    }

    /// An expression of the column's type, from a marker or a literal.
    fn convert(column: &Binding, value: &str) -> String;

    /// As [`Dialect::as_text`].
    fn as_text(column: &Binding) -> String;
}

impl<R: Rules> Dialect for Odbc<R> {
    const LOCKING: Locking = Locking::Update;
    const EMPTY_IS_NULL: bool = R::EMPTY_IS_NULL;

    /// Only the session knows which product's query that is.
    fn ask(question: Question<'_>) -> String {
        let (name, table) = match question {
            Question::Tables => ("Tables", ""),
            Question::ForeignKeys => ("ForeignKeys", ""),
            Question::Columns(table) => ("Columns", table),
            Question::UniqueKeys(table) => ("UniqueKeys", table),
            Question::Triggers(table) => ("Triggers", table),
            Question::CannotWrite(table) => ("CannotWrite", table),
            Question::CannotWiden(table) => ("CannotWiden", table),
            Question::CannotCreate(table) => ("CannotCreate", table),
        };
        format!("{ASK}{name} {}", Self::text(table))
    }

    /// As the database would fold it, so that users need no quotes. Other names need them anyway.
    fn spell(&self, name: &str) -> String {
        let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_$#".contains(&it));
        if is_plain && self.product.folds_upward { name.to_uppercase() } else { name.to_owned() }
    }

    fn max_name(&self) -> usize {
        self.product.max_name
    }

    fn has_transactional_ddl(&self) -> bool {
        self.product.has_transactional_ddl
    }

    fn limit(&self, rows: usize) -> String {
        self.product.limit.replace("{}", &rows.to_string())
    }

    fn any_row(&self, from: &str) -> String {
        // SQL Server has no limit without an order.
        format!("SELECT 1 FROM {from} ORDER BY 1{}", self.limit(1))
    }

    fn write_text(text: &str, sql: &mut String) {
        sql.extend(["'", &text.replace('\'', "''"), "'"]);
    }

    fn write_value(
        column: &Binding,
        value: Value<'_>,
        script: &mut Script,
    ) -> Result<(), &'static str> {
        let literal = match values::encode::<R>(column, &Declared::parse(&column.declared), value)?
        {
            Cell::Null => "NULL".to_owned(),
            Cell::Text(text) => Self::text(&text),
            Cell::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
            Cell::Float(value) => {
                script.parameters.push(Parameter::Float(value));
                "?".to_owned()
            }
        };
        script.push(&R::convert(column, &literal));
        Ok(())
    }

    fn substitute(column: &Binding, text: &str) -> Option<Substitute> {
        let how_and_why = match text {
            "" if R::EMPTY_IS_NULL => "by NULL, as Oracle has no empty value",
            _ if values::is_no_day(column.ty, text) => "by NULL, as the calendar has no such day",
            _ => return None,
        };
        Some(Substitute { text: None, how_and_why })
    }

    fn as_text(column: &Binding) -> String {
        match column.stored == Some(Type::Text) && Declared::parse(&column.declared).is_padded() {
            true => format!("RTRIM({})", column.quoted),
            false => R::as_text(column),
        }
    }

    fn declare(&self, column: &Column, in_key: bool) -> String {
        self.product.types.declare(column, in_key)
    }

    fn rename(&self, table: &str, old: &str, new: &str) -> String {
        (self.product.rename)(table, old, new)
    }

    fn retype(&self, existing: &Binding, column: &Column, in_key: bool, shared: bool) -> Retype {
        let wanted = self.declare(column, in_key);
        let [old, new] = [&existing.declared, &wanted].map(|it| Declared::parse(it));
        let is_as_roomy = match existing.stored {
            stored if stored != R::stored_type(&new) => false,
            Some(Type::Text | Type::Bytes) => {
                let [old, new] = [old, new].map(|it| it.length().unwrap_or(usize::MAX));
                old == new || shared && old > new
            }
            _ => true,
        };
        match (is_as_roomy, self.product.retype) {
            (true, _) => Retype::Needless,
            (false, Some(clause)) => Retype::By(clause(&existing.quoted, &wanted, in_key)),
            (false, None) => Retype::Impossible,
        }
    }

    fn lock_pipeline(pipeline: &str, take: bool) -> String {
        if take { format!("{LOCK}{}", Self::text(pipeline)) } else { UNLOCK.to_owned() }
    }

    fn stored_type(declared: &str) -> Option<Type> {
        R::stored_type(&Declared::parse(declared))
    }

    fn holds(column: &Column, in_key: bool, Binding { declared, stored, .. }: &Binding) -> bool {
        let ignores_case = declared.ends_with("_ci") || declared.contains("_CI_");
        R::is_safe(column.ty, &Declared::parse(declared))
            && weir_sql::holds_checked(column, *stored, in_key && ignores_case)
    }
}

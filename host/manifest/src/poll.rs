//! The keys of a source that is polled.

use std::{path::PathBuf, time::Duration};

use weir_model::{Error, Place, Result, TableName};

use crate::{
    DEFAULT_SCHEMA, DataSource, ServerUrl, TablePattern, TableRule, TableSet,
    endpoints::{MYSQL, POSTGRES, require},
    raw::{self, Either, Snapshot, Text},
    resolve::{Resolver, duration},
};

pub(crate) const KEYS: &[&str] =
    &["url", "path", "dialect", "snapshot", "cursor", "every", "window", "resync_every"];

const DEFAULT_EVERY: Duration = Duration::from_secs(1);
const DEFAULT_WINDOW: Duration = Duration::from_secs(10);
const DEFAULT_RESYNC_EVERY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub enum Polled {
    MySql(ServerUrl),
    Postgres(ServerUrl),
    Sqlite(PathBuf),
    Odbc(DataSource),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PollSourcePlan {
    pub database: Polled,
    /// For MySQL and PostgreSQL, every pattern names its database or schema.
    pub tables: TableSet,
    /// The first that matches a table names its cursor.
    pub cursors: Vec<(TablePattern, String)>,
    /// What the manifest's rules give as `key`, for a table that has none of its own.
    keys: Vec<(TablePattern, Vec<String>)>,
    pub snapshot: bool,
    pub every: Duration,
    /// How long after a row gets its cursor's value its transaction may commit.
    pub window: Duration,
    pub resync_every: Option<Duration>,
}

impl PollSourcePlan {
    /// With no secret in it.
    pub fn address(&self) -> String {
        match &self.database {
            Polled::MySql(url) | Polled::Postgres(url) => url.to_string(),
            Polled::Sqlite(path) => path.file_name().unwrap_or_default().display().to_string(),
            Polled::Odbc(source) => source.address(),
        }
    }

    pub fn cursor_of(&self, table: &TableName) -> Option<&str> {
        self.cursors.iter().find(|(pattern, _)| pattern.matches(table)).map(|it| &*it.1)
    }

    /// Empty if the manifest states none.
    pub fn key_of(&self, table: &TableName) -> &[String] {
        self.keys.iter().find(|(pattern, _)| pattern.matches(table)).map_or(&[], |it| &it.1)
    }

    pub(crate) fn reads_a_file(&self) -> bool {
        matches!(self.database, Polled::Sqlite(_))
    }
}

impl Resolver<'_> {
    pub(crate) fn poll_source(
        &self,
        source: &raw::Source,
        rules: &[TableRule],
        kind: &Place,
    ) -> Result<PollSourcePlan> {
        let database = self.polled(source, kind)?;
        if !matches!(database, Polled::Odbc(_)) {
            self.refuse(&[self.given("dialect", &source.dialect)], &[], "a source without ODBC")?;
        }
        let qualified = |text: &str| {
            let pattern = TablePattern::parse(text)?;
            match &database {
                Polled::MySql(url) => pattern.or_in(url.database().as_deref()),
                Polled::Postgres(_) => pattern.or_in(Some(DEFAULT_SCHEMA)),
                Polled::Sqlite(_) | Polled::Odbc(_) => Ok(pattern),
            }
        };
        let resync_every = self.read_optional(&source.resync_every, |text| match text {
            "never" => Ok(None),
            text => duration(text).map(Some),
        })?;
        let window = self.read_optional(&source.window, |text| match text {
            "0" | "0s" => Ok(Duration::ZERO),
            text => duration(text),
        })?;
        Ok(PollSourcePlan {
            tables: self.table_set(&source.tables, qualified).map_err(|error| error.at(kind))?,
            cursors: self.cursors(source, kind)?,
            keys: keys(rules),
            snapshot: source.snapshot.as_ref().is_none_or(|it| it.value.0 != Snapshot::Never),
            every: self.read_optional(&source.every, duration)?.unwrap_or(DEFAULT_EVERY),
            window: window.unwrap_or(DEFAULT_WINDOW),
            resync_every: resync_every.unwrap_or(Some(DEFAULT_RESYNC_EVERY)),
            database,
        })
    }

    fn polled(&self, source: &raw::Source, kind: &Place) -> Result<Polled> {
        if let Some(path) = &source.path {
            self.refuse(&[self.given("url", &source.url)], &[], "a poll source with a `path`")?;
            return self.file(path).map(Polled::Sqlite);
        }
        let url = require("url", source.url.as_ref(), kind)?;
        let text = self.read(url, |text| Ok(text.to_owned()))?;
        match text.split_once(':').filter(|(scheme, _)| !scheme.contains('=')) {
            Some((scheme, _)) if MYSQL.contains(&scheme) => self.url(url, MYSQL).map(Polled::MySql),
            Some((scheme, _)) if POSTGRES.contains(&scheme) => {
                self.database(url, POSTGRES).map(Polled::Postgres)
            }
            Some(("sqlite", path)) => {
                let path = self.variables.path(path.strip_prefix("//").unwrap_or(path));
                path.map(Polled::Sqlite).map_err(|error| error.at(&self.place(url)))
            }
            None if text.contains('=') => self.data_source(url, &source.dialect).map(Polled::Odbc),
            _ => Err(Error::invalid("this is not the URL of a database that weir can poll")
                .help("write `mysql://…`, `postgres://…`, `sqlite:PATH`, or an ODBC connection string such as `DSN=shop`")
                .at(&self.place(url))),
        }
    }

    fn cursors(&self, source: &raw::Source, kind: &Place) -> Result<Vec<(TablePattern, String)>> {
        let given = source.cursor.as_ref().ok_or_else(|| {
            Error::invalid("the key `cursor` is missing")
                .help("name the column that rises with each change, as in `cursor: updated_at`")
                .at(kind)
        })?;
        let entry = |glob: &str, column: &Text| {
            self.read(column, |column| match column {
                "" => Err(Error::invalid("a column's name cannot be empty")),
                column => Ok((TablePattern::parse(glob)?, column.to_owned())),
            })
        };
        match &given.value {
            Either::Word(column) => Ok(vec![entry("*", &given.with(column.clone()))?]),
            Either::Keys(columns) => columns.iter().map(|(glob, it)| entry(glob, it)).collect(),
        }
    }
}

/// Each rule's key by the source's names, and without the columns that the rule adds. Rules after
/// the last key are left out, so that editing them does not restart the pipeline.
fn keys(rules: &[TableRule]) -> Vec<(TablePattern, Vec<String>)> {
    let count = rules.iter().rposition(|rule| rule.key.is_some()).map_or(0, |last| last + 1);
    let key = |rule: &TableRule| {
        let is_own =
            |name: &&String| !rule.add.iter().any(|it| it.0.value.eq_ignore_ascii_case(name));
        let in_source = |name: &String| {
            let renamed = rule.rename.iter().find(|(_, new)| new.eq_ignore_ascii_case(name));
            renamed.map_or(name, |(old, _)| &old.value).clone()
        };
        rule.key.iter().flatten().map(|it| &it.value).filter(is_own).map(in_source).collect()
    };
    rules[..count].iter().map(|rule| (rule.pattern.value.clone(), key(rule))).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{Beside, Context, SourcePlan};

    fn plan(keys: &str) -> Result<PollSourcePlan> {
        let text = format!("source: {{type: poll, {keys}}}\nloader: {{type: sqlite, path: a.db}}");
        let library = Beside(Path::new("etc/a.yaml"));
        match crate::load_text(&text, &Context::of_file(library.0, &library))?.source.value {
            SourcePlan::Poll(plan) => Ok(plan),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_url_says_which_database_it_is() {
        let database = |url: &str| plan(&format!("url: '{url}', cursor: id")).unwrap().database;
        assert!(matches!(database("mysql://weir@db/shop"), Polled::MySql(_)));
        assert!(matches!(database("postgresql://weir@db/shop"), Polled::Postgres(_)));
        assert!(matches!(database("Driver=Oracle;DBQ=db:1521/shop"), Polled::Odbc(_)));
        assert_eq!(database("sqlite:shop.db"), Polled::Sqlite("etc/shop.db".into()));
        assert_eq!(database("sqlite:///var/shop.db"), Polled::Sqlite("/var/shop.db".into()));
    }

    #[test]
    fn the_first_glob_that_matches_names_the_cursor() {
        let plan = plan("path: s.db, cursor: {'log_*': id, '*': changed}, resync_every: never");
        let plan = plan.unwrap();
        let cursor = |table| plan.cursor_of(&TableName::new("main", table));
        assert_eq!((cursor("LOG_1"), cursor("users")), (Some("id"), Some("changed")));
        assert_eq!((plan.resync_every, plan.window), (None, DEFAULT_WINDOW));
    }

    #[test]
    fn mistakes_are_named() {
        for (keys, expected) in [
            ("path: s.db", "`cursor` is missing"),
            ("path: s.db, cursor: ''", "cannot be empty"),
            ("path: s.db, url: 'sqlite:s.db', cursor: id", "takes no `url`"),
            ("path: s.db, cursor: id, dialect: oracle", "takes no `dialect`"),
            ("path: s.db, cursor: id, every: 0s", "not a length of time"),
            ("path: s.db, cursor: id, window: 9000years", "over a year"),
            ("url: 'jdbc:mysql://db/shop?a=b', cursor: id", "not the URL of a database"),
            ("url: 'mysql://db', cursor: id", "no database is named"),
        ] {
            let message = plan(keys).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }
}

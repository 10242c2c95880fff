//! What kind of statement the binlog holds, and which tables it names.

use sqlparser::{
    dialect::MySqlDialect,
    tokenizer::{Token, Tokenizer},
};
use weir_model::TableName;

use super::words::Words;

#[derive(Debug, PartialEq)]
pub(super) enum Statement {
    Begin {
        xa: bool,
    },
    Commit,
    Savepoint(String),
    /// Undoes rows that were logged all the same: those after a savepoint, or all.
    Rollback(Option<String>),
    /// Each holds the transaction's id, as the server spells it.
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Truncate(TableName),
    Create {
        table: TableName,
        unless_exists: bool,
    },
    /// With the tokens of its clauses.
    Alter(TableName, Vec<Token>),
    /// Renames, drops or otherwise replaces these tables.
    Replace(Vec<TableName>),
    DropDatabase(String),
    /// Changes rows without logging them. Holds each name in it that could be what it writes through.
    Opaque(Vec<TableName>),
    Irrelevant,
}

impl Statement {
    pub(super) fn tables(&self) -> &[TableName] {
        match self {
            Self::Truncate(table) | Self::Create { table, .. } | Self::Alter(table, _) => {
                std::slice::from_ref(table)
            }
            Self::Replace(tables) | Self::Opaque(tables) => tables,
            _ => &[],
        }
    }
}

pub(super) fn read(sql: &str, database: &str) -> Statement {
    if sql == "BEGIN" {
        return Statement::Begin { xa: false };
    }
    // What precedes a token that cannot be read is enough to tell the statement and its table.
    let mut tokens = Vec::new();
    let whole =
        Tokenizer::new(&MySqlDialect {}, sql).tokenize_with_location_into_buf(&mut tokens).is_ok();
    let tokens =
        tokens.into_iter().map(|it| it.token).filter(|it| !matches!(it, Token::Whitespace(_)));
    match classify(Words { rest: &tokens.collect::<Vec<_>>(), database }) {
        // How the server read a backslash, or a comment for MariaDB alone, cannot be known here.
        Statement::Alter(table, _) if !whole || sql.contains('\\') || sql.contains("/*M!") => {
            Statement::Replace(vec![table])
        }
        Statement::Irrelevant if sql.contains("/*M!") => {
            read(&sql.replace("/*M!", "/*!"), database)
        }
        statement => statement,
    }
}

fn classify(mut words: Words<'_>) -> Statement {
    let xid = |words: Words<'_>| {
        words.rest.iter().take(5).map(Token::to_string).collect::<String>().to_lowercase()
    };
    while words.take("SET STATEMENT") {
        while !words.take("FOR") && words.next().is_some() {}
    }
    let statement = if words.take_any(&["BEGIN", "START TRANSACTION"]) {
        Some(Statement::Begin { xa: false })
    } else if words.take("COMMIT") {
        Some(Statement::Commit)
    } else if words.take("SAVEPOINT") {
        words.word().map(|name| Statement::Savepoint(name.to_lowercase()))
    } else if words.take_any(&["ROLLBACK TO", "ROLLBACK"]) {
        Some(Statement::Rollback(words.word().map(str::to_lowercase)))
    } else if words.take("XA START") {
        Some(Statement::Begin { xa: true })
    } else if words.take("XA END") {
        Some(Statement::XaEnd(xid(words)))
    } else if words.take("XA COMMIT") {
        Some(Statement::XaCommit(xid(words)))
    } else if words.take("XA ROLLBACK") {
        Some(Statement::XaRollback(xid(words)))
    } else if words.take_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
        words.name().map(Statement::Truncate)
    } else if words.take("CREATE TABLE") {
        let unless_exists = words.take("IF NOT EXISTS");
        words.name().map(|table| Statement::Create { table, unless_exists })
    } else if words.take("CREATE OR REPLACE TABLE") {
        words.name().map(|name| Statement::Replace(vec![name]))
    } else if words.take_any(&["ALTER TABLE", "ALTER ONLINE TABLE"]) {
        words.take("IF EXISTS");
        words.name().map(|table| alter(table, words))
    } else if words.take_any(&[
        "ALTER IGNORE",
        "ALTER ONLINE IGNORE",
        "REPAIR",
        "DROP TABLE",
        "DROP TABLES",
        "RENAME TABLE",
        "RENAME TABLES",
    ]) {
        Some(Statement::Replace(words.names()))
    } else if { words }.take("DROP INDEX") {
        drop_index(words)
    } else if words.take_any(&[
        "DROP DATABASE",
        "DROP SCHEMA",
        "CREATE OR REPLACE DATABASE",
        "CREATE OR REPLACE SCHEMA",
    ]) {
        words.take("IF EXISTS");
        words.word().map(|name| Statement::DropDatabase(name.to_owned()))
    } else if words.take_any(&["INSERT", "REPLACE"]) {
        while words.take_any(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO"]) {}
        Some(Statement::Opaque(Vec::from_iter(words.name())))
    } else if words.take_any(&["UPDATE", "DELETE", "LOAD", "WITH", "SELECT", "DO"]) {
        Some(Statement::Opaque(words.names()))
    } else {
        None
    };
    statement.unwrap_or(Statement::Irrelevant)
}

/// An ALTER that brings in a second table replaces both.
fn alter(table: TableName, words: Words<'_>) -> Statement {
    let other_table = |mut clause: Words<'_>| {
        let within = { clause }.take_any(&["RENAME COLUMN", "RENAME INDEX", "RENAME KEY"]);
        let reaches = !within
            && clause.take_any(&[
                "RENAME AS",
                "RENAME",
                "EXCHANGE PARTITION",
                "CONVERT PARTITION",
                "CONVERT TABLE",
            ]);
        if reaches { clause.names() } else { Vec::new() }
    };
    match Vec::from_iter(words.clauses().flat_map(other_table)) {
        others if others.is_empty() => Statement::Alter(table, words.rest.to_vec()),
        others => Statement::Replace([vec![table], others].concat()),
    }
}

/// `DROP INDEX i ON t` is `ALTER TABLE t DROP INDEX i`.
fn drop_index(mut words: Words<'_>) -> Option<Statement> {
    let mut clause = Vec::new();
    while !words.take("ON") {
        clause.push(words.next()?.clone());
    }
    Some(Statement::Alter(words.name()?, clause))
}

#[cfg(test)]
mod tests {
    use super::{Statement::*, *};

    fn samples() -> Vec<(&'static str, Statement)> {
        let name = |table| TableName::new("shop", table);
        let word = |text| Token::make_word(text, None);
        vec![
            ("/* app */ truncate `a``b`", Truncate(name("a`b"))),
            ("TRUNCATE TABLE other.2024_t", Truncate(TableName::new("other", "2024_t"))),
            (
                "CREATE TABLE IF NOT EXISTS t (a int)",
                Create { table: name("t"), unless_exists: true },
            ),
            ("/*M!100100 TRUNCATE t */", Truncate(name("t"))),
            ("ALTER IGNORE ONLINE TABLE t", Replace(["ONLINE", "TABLE", "t"].map(name).into())),
            (
                "REPLACE DELAYED INTO other.sums SELECT * FROM t",
                Opaque(vec![TableName::new("other", "sums")]),
            ),
            (
                "/*!40000 ALTER TABLE `t` FORCE */",
                Alter(name("t"), vec![Token::make_keyword("FORCE")]),
            ),
            ("ALTER TABLE t RENAME TO u", Replace(vec![name("t"), name("u")])),
            ("ALTER TABLE t ADD c int COMMENT 'ends in \\'", Replace(vec![name("t")])),
            ("RENAME TABLE a TO b, c TO a", Replace(["a", "b", "c", "a"].map(name).into())),
            ("DROP TABLE IF EXISTS `t` /* generated by server */", Replace(vec![name("t")])),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", Irrelevant),
            ("DROP SCHEMA IF EXISTS shop", DropDatabase("shop".into())),
            ("delete from t", Opaque(vec![name("from"), name("t")])),
            ("ROLLBACK TO `A`", Rollback(Some("a".into()))),
            ("XA COMMIT X'61',X'',1 ONE PHASE", XaCommit("x'61',x'',1".into())),
            ("SET STATEMENT lock_wait_timeout = 1 FOR TRUNCATE t", Truncate(name("t"))),
            ("GRANT INSERT ON t TO u", Irrelevant),
            ("DROP INDEX i ON t", Alter(name("t"), ["DROP", "INDEX", "i"].map(word).into())),
        ]
    }

    #[test]
    fn statements_are_told_apart_behind_comments_and_quotes() {
        for (sql, expected) in samples() {
            assert_eq!(read(sql, "shop"), expected, "{sql}");
        }
    }

    #[test]
    fn settings_may_be_nested_to_any_depth() {
        let sql = "SET STATEMENT a = 1 FOR ".repeat(50_000) + "COMMIT";
        assert_eq!(read(&sql, "shop"), Commit);
    }

    #[test]
    fn fuzz_statements() {
        let seeds = Vec::from_iter(samples().into_iter().map(|(sql, _)| sql));
        let mut words = Vec::from_iter(seeds.iter().flat_map(|sql| sql.split_inclusive(' ')));
        words.extend(["(", ")", "\"", "/*!", "-- ", "#", "@", "é", "EXCHANGE PARTITION "]);
        weir_fuzz::fuzz(&seeds, &words, |input| {
            let sql = String::from_utf8_lossy(input);
            let statement = read(&sql, "shop");
            assert_eq!(read(&format!("/* a client's note */ {sql}"), "shop"), statement);
            let kind = String::from_iter(format!("{statement:?}").chars().take(5));
            kind + &"t".repeat(statement.tables().len().min(8))
        });
    }
}

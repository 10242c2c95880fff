//! What a statement in the binlog means for the tables that are followed.

use sqlparser::{
    dialect::MySqlDialect,
    tokenizer::{Token, Tokenizer},
};
use weir_model::TableName;

/// How clauses of ALTER TABLE begin that change neither a row nor how it is read.
const HARMLESS: &[&str] = &[
    "ADD INDEX",
    "ADD KEY",
    "ADD UNIQUE",
    "ADD FULLTEXT",
    "ADD SPATIAL",
    "ALTER INDEX",
    "DISABLE KEYS",
    "ENABLE KEYS",
    "ALGORITHM",
    "LOCK",
    "AUTO_INCREMENT",
    "COMMENT",
    "FORCE",
];

/// Likewise, unless the index that they go on to name is the key.
const UNINDEXING: &[&str] = &["DROP INDEX", "DROP KEY", "RENAME INDEX", "RENAME KEY"];

#[derive(Debug, PartialEq)]
pub(super) enum Statement {
    Begin {
        xa: bool,
    },
    Commit,
    /// Undoes rows that were logged all the same.
    Rollback {
        to_savepoint: bool,
    },
    Truncate(TableName),
    Create(TableName),
    /// Alters, renames or drops these tables.
    Reshape(Vec<TableName>),
    /// Drops or renames these indexes of a table.
    Unindex(TableName, Vec<String>),
    DropDatabase(String),
    /// Changes rows without logging them. Holds each name in it that could be a table's.
    Opaque(Vec<TableName>),
    Irrelevant,
}

pub(super) fn read(sql: &str, database: &str) -> Statement {
    if sql == "BEGIN" {
        return Statement::Begin { xa: false };
    }
    // What precedes a token that cannot be read is enough to tell the statement and its table.
    let mut tokens = Vec::new();
    drop(Tokenizer::new(&MySqlDialect {}, sql).tokenize_with_location_into_buf(&mut tokens));
    let tokens =
        tokens.into_iter().map(|it| it.token).filter(|it| !matches!(it, Token::Whitespace(_)));
    Words { rest: &tokens.collect::<Vec<_>>(), database }.statement()
}

#[derive(Clone, Copy)]
struct Words<'a> {
    rest: &'a [Token],
    database: &'a str,
}

impl Words<'_> {
    fn statement(mut self) -> Statement {
        if self.take_any(&["BEGIN", "START TRANSACTION"]) {
            Statement::Begin { xa: false }
        } else if self.take("XA START") {
            Statement::Begin { xa: true }
        } else if self.take("COMMIT") {
            Statement::Commit
        } else if self.take("ROLLBACK") {
            Statement::Rollback { to_savepoint: self.take("TO") }
        } else if self.take_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
            self.name().map_or(Statement::Irrelevant, Statement::Truncate)
        } else if self.take_any(&["CREATE TABLE IF NOT EXISTS", "CREATE TABLE"]) {
            self.name().map_or(Statement::Irrelevant, Statement::Create)
        } else if self.take("DROP INDEX") {
            let (index, _, table) = (self.word(), self.take("ON"), self.name());
            table.map_or(Statement::Irrelevant, |table| {
                Statement::Unindex(table, Vec::from_iter(index))
            })
        } else if self.take("ALTER TABLE") {
            self.alter()
        } else if self.take_any(&["DROP TABLE", "DROP TABLES", "RENAME TABLE", "RENAME TABLES"]) {
            Statement::Reshape(self.names())
        } else if self.take_any(&["DROP DATABASE", "DROP SCHEMA"]) {
            self.take("IF EXISTS");
            self.word().map_or(Statement::Irrelevant, Statement::DropDatabase)
        } else if self
            .take_any(&["INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "WITH", "SELECT", "DO"])
        {
            Statement::Opaque(self.names())
        } else {
            Statement::Irrelevant
        }
    }

    fn alter(mut self) -> Statement {
        let (table, mut depth) = (self.name(), 0);
        let clauses = self.rest.split(|token| {
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            depth == 0 && *token == Token::Comma
        });
        let (mut harmful, mut indexes) = (Vec::new(), Vec::new());
        for mut clause in clauses.map(|rest| Self { rest, ..self }) {
            if clause.take_any(UNINDEXING) {
                indexes.extend(clause.word());
            } else if !clause.take_any(HARMLESS) {
                harmful.push(clause);
            }
        }
        if harmful.is_empty() {
            let table = table.filter(|_| !indexes.is_empty());
            return table.map_or(Statement::Irrelevant, |table| Statement::Unindex(table, indexes));
        }
        let other_table = |mut clause: Self| {
            let renames = !clause.take("RENAME COLUMN")
                && clause.take_any(&["RENAME TO", "RENAME AS", "RENAME"]);
            if renames || clause.take("EXCHANGE PARTITION") { clause.names() } else { Vec::new() }
        };
        Statement::Reshape(
            table.into_iter().chain(harmful.into_iter().flat_map(other_table)).collect(),
        )
    }

    /// Moves past these keywords, if they come next.
    fn take(&mut self, keywords: &str) -> bool {
        let mut tokens = self.rest.iter();
        let is_next = |keyword| {
            matches!(tokens.next(), Some(Token::Word(word))
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
        };
        let found = keywords.split(' ').all(is_next);
        if found {
            self.rest = tokens.as_slice();
        }
        found
    }

    fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.take(keywords))
    }

    fn word(&mut self) -> Option<String> {
        identifier(self.rest.split_off_first()?).map(str::to_owned)
    }

    fn name(&mut self) -> Option<TableName> {
        let (name, rest) = match self.rest {
            [database, Token::Period, table, rest @ ..] => {
                (TableName::new(identifier(database)?, identifier(table)?), rest)
            }
            [table, rest @ ..] => (TableName::new(self.database, identifier(table)?), rest),
            [] => return None,
        };
        self.rest = rest;
        Some(name)
    }

    fn names(mut self) -> Vec<TableName> {
        let mut names = Vec::new();
        while !self.rest.is_empty() {
            if !self.take_any(&["IF EXISTS", "TO"]) {
                match self.name() {
                    Some(name) => names.push(name),
                    None => self.rest = &self.rest[1..],
                }
            }
        }
        names
    }
}

fn identifier(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) => Some(&word.value),
        // Under ANSI_QUOTES.
        Token::DoubleQuotedString(name) => Some(name),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{Statement::*, *};

    #[test]
    fn statements_are_told_apart_behind_comments_and_quotes() {
        let name = |table| TableName::new("shop", table);
        for (sql, expected) in [
            ("/* app */ truncate `a``b`", Truncate(name("a`b"))),
            ("TRUNCATE TABLE other.2024_t", Truncate(TableName::new("other", "2024_t"))),
            ("CREATE TABLE IF NOT EXISTS t (a int)", Create(name("t"))),
            ("/*!40000 ALTER TABLE `t` DISABLE KEYS */", Irrelevant),
            ("ALTER TABLE t ADD INDEX i (a, b), ALGORITHM=INPLACE", Irrelevant),
            ("ALTER TABLE t ADD INDEX i (a), ADD `key` int", Reshape(vec![name("t")])),
            ("ALTER TABLE t DROP KEY i, ADD KEY j (a)", Unindex(name("t"), vec!["i".into()])),
            ("DROP INDEX `PRIMARY` ON t", Unindex(name("t"), vec!["PRIMARY".into()])),
            ("ALTER TABLE t RENAME TO u", Reshape(vec![name("t"), name("u")])),
            ("ALTER TABLE t ADD c int COMMENT 'ends in \\'", Reshape(vec![name("t")])),
            ("RENAME TABLE a TO b, c TO a", Reshape(["a", "b", "c", "a"].map(name).into())),
            ("DROP TABLE IF EXISTS `t` /* generated by server */", Reshape(vec![name("t")])),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", Irrelevant),
            ("DROP SCHEMA IF EXISTS shop", DropDatabase("shop".into())),
            ("delete from t", Opaque(vec![name("from"), name("t")])),
            ("ROLLBACK TO `a`", Rollback { to_savepoint: true }),
            ("GRANT INSERT ON t TO u", Irrelevant),
        ] {
            assert_eq!(read(sql, "shop"), expected, "{sql}");
        }
    }
}

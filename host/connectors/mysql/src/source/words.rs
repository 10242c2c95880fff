//! A cursor over a statement's tokens.

use sqlparser::tokenizer::Token;
use weir_model::TableName;

#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    pub rest: &'a [Token],
    /// That of a table that names none.
    pub database: &'a str,
}

impl<'a> Words<'a> {
    /// Moves past these keywords, if they come next.
    pub(super) fn take(&mut self, keywords: &str) -> bool {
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

    pub(super) fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.take(keywords))
    }

    pub(super) fn take_token(&mut self, token: &Token) -> bool {
        self.rest.first() == Some(token) && self.next().is_some()
    }

    pub(super) fn next(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first()
    }

    pub(super) fn word(&mut self) -> Option<&'a str> {
        identifier(self.next()?)
    }

    /// What stands within the parentheses that come next, if any do.
    pub(super) fn parenthesised(&mut self) -> Option<Self> {
        let mut depth = 0;
        let closes = |token: &Token| {
            depth += nesting(token);
            depth == 0
        };
        let end = self.rest.iter().position(closes).filter(|_| self.rest[0] == Token::LParen)?;
        let inner = Self { rest: &self.rest[1..end], ..*self };
        self.rest = &self.rest[end + 1..];
        Some(inner)
    }

    /// Splits at the commas that are not within parentheses.
    pub(super) fn clauses(self) -> impl Iterator<Item = Self> {
        let mut depth = 0;
        let separates = move |token: &Token| {
            depth += nesting(token);
            depth == 0 && *token == Token::Comma
        };
        self.rest.split(separates).map(move |rest| Self { rest, ..self })
    }

    pub(super) fn name(&mut self) -> Option<TableName> {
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

    /// Everything from here on that could name a table.
    pub(super) fn names(mut self) -> Vec<TableName> {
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

fn nesting(token: &Token) -> i32 {
    i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen)
}

fn identifier(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) => Some(&word.value),
        // Under ANSI_QUOTES.
        Token::DoubleQuotedString(name) => Some(name),
        _ => None,
    }
}

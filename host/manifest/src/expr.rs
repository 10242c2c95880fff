//! The part of SQL that `where` takes, reduced to a few forms.

use serde::Serialize;
use sqlparser::{
    ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator},
    dialect::GenericDialect,
    parser::Parser,
    tokenizer::{Token, Tokenizer},
};
use weir_model::{Error, Result};

/// Bounds how deep an expression can be. Literals and commas, and so `IN` lists, do not count.
const MAX_TERMS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Expr {
    Column(String),
    Null,
    Bool(bool),
    Number(String),
    Text(String),
    Not(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    IsNull(Box<Expr>),
    Compare(Box<Expr>, Comparison, Box<Expr>),
    In(Box<Expr>, Vec<Expr>),
    Like(Box<Expr>, String),
    Arithmetic(Box<Expr>, Arithmetic, Box<Expr>),
    Call(Function, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Function {
    Lower,
    Upper,
    CharLength,
    Coalesce,
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self> {
        let unreadable = |error: &dyn std::error::Error| {
            Error::invalid(format!("`where` is not an SQL expression: {error}"))
                .help("write it like `flag = 0 AND name <> 'test'`")
        };
        let tokens =
            Tokenizer::new(&GenericDialect, text).tokenize().map_err(|e| unreadable(&e))?;
        let is_term = |token: &&Token| {
            use Token::{Comma, Number, SingleQuotedString, Whitespace};
            !matches!(token, Comma | Number(..) | SingleQuotedString(_) | Whitespace(_))
        };
        if tokens.iter().filter(is_term).count() > MAX_TERMS {
            return Err(Error::invalid(format!(
                "`where` has over {MAX_TERMS} names and operators"
            ))
            .help("use `IN (…)` for many values, or a filter"));
        }
        let mut parser = Parser::new(&GenericDialect).with_tokens(tokens);
        let parsed = parser.parse_expr().map_err(|error| unreadable(&error))?;
        parser.expect_token(&Token::EOF).map_err(|error| unreadable(&error))?;
        lower(&parsed)
    }
}

fn lower(expr: &ast::Expr) -> Result<Expr> {
    use ast::Expr as Sql;
    let boxed = |expr| lower(expr).map(Box::new);
    let unless = |negated: bool, expr| if negated { Expr::Not(Box::new(expr)) } else { expr };
    Ok(match expr {
        Sql::Identifier(name) => Expr::Column(name.value.clone()),
        Sql::Nested(inner) | Sql::UnaryOp { op: UnaryOperator::Plus, expr: inner } => lower(inner)?,
        Sql::Value(value) | Sql::TypedString(ast::TypedString { value, .. }) => {
            match &value.value {
                ast::Value::Null => Expr::Null,
                ast::Value::Boolean(value) => Expr::Bool(*value),
                ast::Value::Number(digits, _) => Expr::Number(digits.clone()),
                ast::Value::SingleQuotedString(text) => Expr::Text(text.clone()),
                _ => return Err(unsupported(expr)),
            }
        }
        Sql::UnaryOp { op: UnaryOperator::Not, expr } => Expr::Not(boxed(expr)?),
        Sql::UnaryOp { op: UnaryOperator::Minus, expr } => {
            Expr::Arithmetic(Box::new(Expr::Number("0".into())), Arithmetic::Subtract, boxed(expr)?)
        }
        Sql::IsNull(expr) => Expr::IsNull(boxed(expr)?),
        Sql::IsNotNull(expr) => unless(true, Expr::IsNull(boxed(expr)?)),
        Sql::In { expr, target: ast::InTarget::List(list), negated, .. } => {
            unless(*negated, Expr::In(boxed(expr)?, list.iter().map(lower).collect::<Result<_>>()?))
        }
        Sql::Between { expr: value, negated, low, high } => {
            // The value is tested twice, so one at any depth within it would double the work again.
            if value.to_string().contains(" BETWEEN ") {
                return Err(unsupported(expr));
            }
            let above = Expr::Compare(boxed(value)?, Comparison::AtLeast, boxed(low)?);
            let below = Expr::Compare(boxed(value)?, Comparison::AtMost, boxed(high)?);
            unless(*negated, Expr::And(Box::new(above), Box::new(below)))
        }
        Sql::Like { negated, any: false, expr: value, pattern, escape_char: None } => {
            let Expr::Text(pattern) = lower(pattern)? else { return Err(unsupported(expr)) };
            unless(*negated, Expr::Like(boxed(value)?, pattern))
        }
        Sql::BinaryOp { left, op, right } => {
            binary(boxed(left)?, op, boxed(right)?).ok_or_else(|| unsupported(op))?
        }
        Sql::Function(call) => function(call)?,
        _ => return Err(unsupported(expr)),
    })
}

fn binary(left: Box<Expr>, op: &BinaryOperator, right: Box<Expr>) -> Option<Expr> {
    Some(match op {
        BinaryOperator::And => Expr::And(left, right),
        BinaryOperator::Or => Expr::Or(left, right),
        BinaryOperator::Eq => Expr::Compare(left, Comparison::Equal, right),
        BinaryOperator::NotEq => Expr::Compare(left, Comparison::NotEqual, right),
        BinaryOperator::Lt => Expr::Compare(left, Comparison::Less, right),
        BinaryOperator::LtEq => Expr::Compare(left, Comparison::AtMost, right),
        BinaryOperator::Gt => Expr::Compare(left, Comparison::Greater, right),
        BinaryOperator::GtEq => Expr::Compare(left, Comparison::AtLeast, right),
        BinaryOperator::Plus => Expr::Arithmetic(left, Arithmetic::Add, right),
        BinaryOperator::Minus => Expr::Arithmetic(left, Arithmetic::Subtract, right),
        BinaryOperator::Multiply => Expr::Arithmetic(left, Arithmetic::Multiply, right),
        BinaryOperator::Modulo => Expr::Arithmetic(left, Arithmetic::Remainder, right),
        _ => return None,
    })
}

fn function(call: &ast::Function) -> Result<Expr> {
    let FunctionArguments::List(list) = &call.args else { return Err(unsupported(call)) };
    let function = match (call.name.to_string().to_lowercase().as_str(), list.args.len()) {
        ("lower", 1) => Function::Lower,
        ("upper", 1) => Function::Upper,
        ("char_length", 1) => Function::CharLength,
        ("coalesce", 1..) | ("ifnull", 2) => Function::Coalesce,
        _ => return Err(unsupported(call)),
    };
    let argument = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => lower(expr),
        _ => Err(unsupported(call)),
    };
    Ok(Expr::Call(function, list.args.iter().map(argument).collect::<Result<_>>()?))
}

fn unsupported(part: &dyn std::fmt::Display) -> Error {
    Error::invalid(format!("`where` cannot use `{part}`")).help(
        "it takes comparisons, AND, OR, NOT, IS NULL, IN, BETWEEN, LIKE, + - * %, LOWER, UPPER, \
         CHAR_LENGTH and COALESCE; for more, write a filter",
    )
}

//! Some statements imply a query that the client did not write: `COPY t TO STDOUT` means `SELECT * FROM t`. Such a
//! query is built from tokens, so that no name is ever read as SQL.

use levee_error::Result;
use sqlparser::ast::{Expr, Query, SelectItem, SetExpr, TableFactor, TableVersion};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::Name;
use crate::grammar::{Levee, shape_clause};
use crate::tokens::Syntax;

fn query(tokens: Vec<Token>) -> Result<Box<Query>> {
    Parser::new(&Levee::Postgres).with_tokens(tokens).parse_query().syntax()
}

/// `SELECT columns FROM table [SCHEMA AS OF shape]`, where no columns means all.
pub(crate) fn select_columns(table: &Name, shape: Option<Expr>, columns: &[String]) -> Result<Box<Query>> {
    let joined = |names: &[String], sign: Token| {
        names.iter().flat_map(|name| [sign.clone(), Token::make_word(name, Some('"'))]).skip(1).collect::<Vec<_>>()
    };
    let list = if columns.is_empty() { vec![Token::Mul] } else { joined(columns, Token::Comma) };
    let keyword = |word| vec![Token::make_keyword(word)];
    let mut query = query([keyword("SELECT"), list, keyword("FROM"), joined(&table.0, Token::Period)].concat())?;
    if let SetExpr::Select(select) = &mut *query.body
        && let Some(TableFactor::Table { version, .. }) = select.from.first_mut().map(|from| &mut from.relation)
    {
        *version = shape.map(shape_clause).map(TableVersion::TimestampAsOf);
    }
    Ok(query)
}

/// `SELECT value, …`
pub(crate) fn select_values(values: Vec<Expr>) -> Result<Box<Query>> {
    let mut query = query(vec![Token::make_keyword("SELECT"), Token::make_keyword("NULL")])?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection = values.into_iter().map(SelectItem::UnnamedExpr).collect();
    }
    Ok(query)
}

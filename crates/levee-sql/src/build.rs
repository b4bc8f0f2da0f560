//! Queries that Levee makes up. They are built from tokens and trees, so that no name is ever read as SQL.

use levee_error::Result;
use sqlparser::ast::{Query, SetExpr, TableWithJoins};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::Name;
use crate::dialect::Levee;
use crate::tokens::Syntax;

fn query(tokens: Vec<Token>) -> Result<Box<Query>> {
    Parser::new(&Levee::Statement).with_tokens(tokens).parse_query().syntax()
}

/// `SELECT * FROM tables`
pub fn select_all(tables: Vec<TableWithJoins>) -> Result<Box<Query>> {
    let mut query = query(vec![Token::make_keyword("SELECT"), Token::Mul])?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.from = tables;
    }
    Ok(query)
}

/// `SELECT columns FROM table`, where no columns means all.
pub fn select_columns(table: &Name, columns: &[String]) -> Result<Box<Query>> {
    let joined = |names: &[String], sign: Token| {
        names.iter().flat_map(|name| [sign.clone(), Token::make_word(name, Some('"'))]).skip(1).collect::<Vec<_>>()
    };
    let list = if columns.is_empty() { vec![Token::Mul] } else { joined(columns, Token::Comma) };
    let keyword = |word| vec![Token::make_keyword(word)];
    query([keyword("SELECT"), list, keyword("FROM"), joined(&table.0, Token::Period)].concat())
}

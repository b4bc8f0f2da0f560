//! Splitting text into statements, and telling which kind each is.

use levee_schema::{Result, error};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Cursor;
use crate::dialect::Levee;
use crate::tokens::tokenize;
use crate::{Name, Parsed, Statement};

const MAX_NESTING: usize = 200;

/// Parses statements separated by semicolons. One that does not parse fails them all.
pub fn parse(text: &str) -> Result<Vec<Parsed>> {
    let tokens = tokenize(&Levee::Statement, text)?;
    let statements = tokens.split_inclusive(|token| token.token == Token::SemiColon);
    let blank = |token: &TokenWithSpan| matches!(token.token, Token::Whitespace(_) | Token::SemiColon);
    statements.filter(|tokens| !tokens.iter().all(blank)).map(parse_one).collect()
}

fn parse_one(tokens: &[TokenWithSpan]) -> Result<Parsed> {
    let number = |token: &TokenWithSpan| match &token.token {
        Token::Placeholder(name) => name.strip_prefix('$')?.parse::<u16>().ok(),
        _ => None,
    };
    let parameters = tokens.iter().filter_map(number).max().unwrap_or(0).into();
    let mut cursor = Cursor::over(tokens.to_vec());
    let statement = cursor.statement()?;
    cursor.refuse_any(&["RETURNING", "ON CONFLICT"])?;
    if !cursor.at_end() {
        return Err(cursor.expected("the end of the statement"));
    }
    Ok(Parsed { statement, notices: cursor.notices, parameters })
}

/// Parses a table's name that comes as a string.
pub fn parse_name(text: &str) -> Result<Name> {
    let name = tokenize(&Levee::Statement, text)
        .map(Cursor::over)
        .and_then(|mut cursor| Ok((cursor.name()?, cursor.at_end())));
    name.ok()
        .filter(|(_, whole)| *whole)
        .map(|(name, _)| name)
        .ok_or_else(|| error!(Syntax, "'{text}' is not a table's name."))
}

impl Cursor {
    fn over(tokens: Vec<TokenWithSpan>) -> Self {
        let parser =
            Parser::new(&Levee::Statement).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
        Self { parser, notices: Vec::new(), half_closed: false }
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.sees_query() || self.sees("(") {
            return self.query().map(Statement::Query);
        }
        if let Some(control) = self.control()? {
            return Ok(Statement::Control(control));
        }
        self.refuse_any(&["GRANT", "REVOKE", "PREPARE", "LISTEN", "LOCK", "CALL", "ANALYZE", "MSCK", "COPY INTO"])?;
        let unknown = self.expected("a statement");
        match self.parser.next_token().to_string().to_ascii_uppercase().as_str() {
            "DECLARE" => self.declare(),
            "EXPLAIN" => self.explain(),
            "CREATE" => self.create(),
            "DROP" => self.drop(),
            "ALTER" => self.alter(),
            "COMMENT" => self.comment_on(),
            "INSERT" => self.insert(),
            "MERGE" => self.merge(),
            "UPDATE" => self.update(),
            "DELETE" => self.delete(),
            "TRUNCATE" => self.truncate(),
            "COPY" => self.copy(),
            "DESCRIBE" | "DESC" => self.describe(),
            "SHOW" => self.show(),
            "OPTIMIZE" => self.optimize(),
            "REORG" => self.reorg(),
            "VACUUM" => self.vacuum(),
            "RESTORE" => self.restore(),
            _ => Err(unknown),
        }
    }

    pub(super) fn sees_query(&self) -> bool {
        ["SELECT", "WITH", "VALUES", "( SELECT", "( WITH", "( VALUES", "( ("].iter().any(|start| self.sees(start))
    }

    fn explain(&mut self) -> Result<Statement> {
        if self.eat("SCHEMA") {
            let refusal = self.here(error!(Unsupported, "EXPLAIN SCHEMA takes a write, CREATE TABLE or ALTER TABLE."));
            if self.sees("EXPLAIN") {
                return Err(refusal);
            }
            use Statement::*;
            return match self.statement()? {
                write @ (Insert(_)
                | Merge(_)
                | Modify(_)
                | CreateTable(_)
                | AlterTable { .. }
                | CommentOnColumn { .. }) => Ok(ExplainSchema(Box::new(write))),
                _ => Err(refusal),
            };
        }
        let analyze = self.eat_any(&["ANALYZE", "( ANALYZE )"]);
        if !self.sees_query() {
            return Err(self
                .here(error!(Unsupported, "EXPLAIN takes a query, and no option but ANALYZE."))
                .with_hint("EXPLAIN SCHEMA shows what a write or an ALTER TABLE would do to the schema."));
        }
        Ok(Statement::Explain { analyze, query: self.query()? })
    }
}

//! A client's message may hold several statements. This file splits it at the semicolons, tells each statement's kind
//! from its first words, and passes it to the parser for that kind.

use std::sync::Arc;

use levee_error::{Error, Result, error};
use levee_schema::{ColumnPath, DataType, Field};
use sqlparser::ast::{Expr, Query, SetExpr, With};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::Cursor;
use crate::tokens::{Syntax, tokenize};
use crate::{CreateTable, Dialect, Level, Lifetime, Maintenance, Name, Parsed, Shown, Statement};

/// Parses statements that are separated by semicolons, and skips empty ones.
///
/// If one does not parse, or uses a clause that Levee does not support, they all fail.
pub fn parse(text: &str, dialect: &Dialect) -> Result<Vec<Parsed>> {
    let statements = parse_tokens(&Arc::from(text), &tokenize(dialect, text, 0)?, dialect)?;
    let Shown { message, .. } = Shown::of(text, statements.iter().any(|parsed| parsed.statement.may_hold_secret()));
    Ok(in_message(statements, &message))
}

/// Parses a statement and those after it in its message again, in another dialect.
pub fn parse_again(first: &Parsed, dialect: &Dialect) -> Result<Vec<Parsed>> {
    let rest: String = first.text.chars().skip(usize::try_from(first.offset).unwrap_or(usize::MAX)).collect();
    let statements = parse_tokens(&first.text, &tokenize(dialect, &rest, first.offset)?, dialect)?;
    Ok(in_message(statements, &first.shown.message))
}

fn in_message(mut statements: Vec<Parsed>, message: &Arc<str>) -> Vec<Parsed> {
    statements.iter_mut().for_each(|parsed| parsed.shown.message = message.clone());
    statements
}

fn parse_tokens(text: &Arc<str>, tokens: &[TokenWithSpan], dialect: &Dialect) -> Result<Vec<Parsed>> {
    let (mut statements, mut rest) = (Vec::new(), tokens);
    // The text after so many characters.
    let (mut passed, mut unread) = (0, &**text);
    while !rest.is_empty() {
        let first;
        (first, rest) = rest.split_at(statement_length(rest));
        if !first.iter().all(|token| matches!(token.token, Token::Whitespace(_) | Token::SemiColon)) {
            let [start, end] =
                [first.first().map(|token| token.span.start), rest.first().map(|token| token.span.start)];
            let mut up_to = |place: Option<Location>| {
                let count = place.map_or(usize::MAX, |place| (place.column as usize).saturating_sub(1 + passed));
                let taken;
                (taken, unread) = unread.split_at(unread.char_indices().nth(count).map_or(unread.len(), |(at, _)| at));
                passed = passed.saturating_add(count);
                taken
            };
            up_to(start);
            statements.push(parse_one((text, up_to(end)), first, dialect)?);
        }
    }
    Ok(statements)
}

/// How many tokens the first statement has, with its semicolon. A body after BEGIN ATOMIC has one of its own.
fn statement_length(tokens: &[TokenWithSpan]) -> usize {
    let (mut is_in_body, mut follows_begin) = (false, false);
    for (position, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        let keyword = match token {
            Token::SemiColon if !std::mem::take(&mut is_in_body) => return position + 1,
            Token::Whitespace(_) => continue,
            Token::Word(word) => word.keyword,
            _ => Keyword::NoKeyword,
        };
        is_in_body |= follows_begin && keyword == Keyword::ATOMIC;
        follows_begin = keyword == Keyword::BEGIN;
    }
    tokens.len()
}

/// `own` is the statement's part of the message's `text`.
fn parse_one((text, own): (&Arc<str>, &str), tokens: &[TokenWithSpan], dialect: &Dialect) -> Result<Parsed> {
    let number = |token: &TokenWithSpan| match &token.token {
        Token::Placeholder(name) => name.strip_prefix('$')?.parse::<u16>().ok(),
        _ => None,
    };
    let parameters = tokens.iter().filter_map(number).max().unwrap_or(0).into();
    let mut cursor = Cursor::over(text.clone(), tokens.to_vec(), dialect);
    let prepared = cursor.after("PREPARE", Cursor::prepared_head)?;
    let mut statement = cursor.statement()?;
    // In a function's body, `$1` is the function's own parameter.
    let parameters = if matches!(statement, Statement::CreateFunction(_)) { 0 } else { parameters };
    if parameters > 0 && matches!(statement, Statement::CreateView(_)) {
        return Err(error!(Unsupported, "A view cannot hold a parameter."));
    }
    if matches!(statement, Statement::Insert(_) | Statement::Modify(_)) && cursor.eat("RETURNING") {
        let items = cursor.parser.parse_comma_separated(Parser::parse_select_item).syntax()?;
        statement = Statement::Returning { write: Box::new(statement), items };
    }
    cursor.refuse_any(&["RETURNING", "ON CONFLICT"])?;
    if !cursor.at_end() {
        return Err(cursor.expected("the end of the statement"));
    }
    let offset = tokens.first().map_or(0, |first| first.span.start.column.saturating_sub(1));
    let (shown, dialect) = (Shown::of(own, statement.may_hold_secret()), *dialect);
    let parsed = Parsed { statement, notices: cursor.notices, parameters, text: cursor.text, offset, shown, dialect };
    let Some((name, types)) = prepared else { return Ok(parsed) };
    let (text, shown) = (parsed.text.clone(), parsed.shown.clone());
    let statement = Statement::Prepare { name, types, prepared: Box::new(parsed) };
    Ok(Parsed { statement, notices: Vec::new(), parameters: 0, text, offset, shown, dialect })
}

/// `SELECT … INTO t` is `CREATE TABLE t AS SELECT …`.
fn query_or_select_into(mut query: Box<Query>) -> Statement {
    let into =
        if let SetExpr::Select(select) = &mut *query.body { select.into.take_if(|into| !into.unlogged) } else { None };
    let Some(into) = into else { return Statement::Query(query) };
    let table = Name::of(into.name.0.iter().filter_map(|part| part.as_ident()));
    let lifetime = if into.temporary { Lifetime::Connection } else { Lifetime::Lasting };
    Statement::CreateTable(Box::new(CreateTable { table, lifetime, query: Some(query), ..CreateTable::default() }))
}

/// Parses a dotted name that comes as a string, as in `'sales.orders'::regclass`. Any other text is a syntax error.
pub fn parse_name(text: &str) -> Result<Name> {
    Cursor::whole(text, &Dialect::MIXED, Cursor::name).map_err(|_| error!(Syntax, "'{text}' is not a name."))
}

/// Parses text that is exactly one query, such as a view's. The tree has no positions.
pub fn parse_query(text: &str, dialect: &Dialect) -> Result<Box<Query>> {
    Cursor::whole(text, dialect, Cursor::query)
}

/// The same for an expression, such as a function's.
pub fn parse_expression(text: &str, dialect: &Dialect) -> Result<Expr> {
    Cursor::whole(text, dialect, Cursor::expression)
}

/// Parses a list of names and types, such as `id INT, name STRING`. Any other text is an error.
pub fn parse_columns(text: &str) -> Result<Vec<Field>> {
    Cursor::whole(text, &Dialect::MIXED, |cursor| {
        cursor.separated(",", |cursor| {
            let name = cursor.word()?;
            cursor.eat(":");
            Ok(Field::new(name, cursor.data_type()?.plain()))
        })
    })
}

/// Parses a list of paths and types, such as `id INT, address.zip STRING`. Any other text is an error.
pub fn parse_hints(text: &str) -> Result<Vec<(ColumnPath, DataType)>> {
    Cursor::whole(text, &Dialect::MIXED, |cursor| {
        cursor.separated(",", |cursor| Ok((cursor.path()?, cursor.data_type()?.plain())))
    })
}

/// Parses text that is exactly one column type, such as `ARRAY<DECIMAL(5,2)>`.
pub fn parse_type(text: &str) -> Result<DataType> {
    Cursor::whole(text, &Dialect::MIXED, Cursor::data_type)
}

impl Cursor {
    fn statement(&mut self) -> Result<Statement> {
        // A busy server gets this one most often.
        if self.eat("INSERT") {
            return self.insert();
        } else if self.sees("WITH") {
            return self.after_with();
        } else if self.sees_query() || self.sees("(") {
            return self.query().map(query_or_select_into);
        }
        if let Some(control) = self.control()? {
            return Ok(Statement::Control(control));
        }
        if let Some(access) = self.access_control()? {
            return Ok(Statement::Access(access));
        }
        self.refuse_any(&["LISTEN", "CALL"])?;
        let unknown = self.expected("a statement");
        match self.parser.next_token().to_string().to_ascii_uppercase().as_str() {
            "DECLARE" => self.declare(),
            "EXECUTE" => self.execute(),
            "EXPLAIN" => self.explain(),
            "CREATE" => self.create(),
            "DROP" => self.drop(),
            "UNDROP" => self.undrop(),
            "ALTER" => self.alter(),
            "COMMENT" => self.comment_on(),
            "MERGE" => self.merge(),
            "UPDATE" => self.update(),
            "DELETE" => self.delete(),
            "TRUNCATE" => self.truncate(),
            "COPY" if self.eat("INTO") => self.copy_into(),
            "COPY" => self.copy(),
            "MSCK" => self.expect("REPAIR").and_then(|()| self.repair()),
            "REPAIR" => self.repair(),
            "DESCRIBE" | "DESC" => self.describe(),
            "SHOW" => self.show(),
            "OPTIMIZE" => self.optimize(),
            "REORG" => self.reorg(),
            "VACUUM" => self.vacuum(),
            "ANALYZE" | "ANALYSE" => self.analyze(),
            "LOCK" => self.lock(),
            "RESTORE" => self.restore(),
            "CONVERT" => self.convert(),
            _ => Err(unknown),
        }
    }

    /// WITH queries, and the query or the write that reads them.
    fn after_with(&mut self) -> Result<Statement> {
        let with_token = self.parser.next_token().into();
        let recursive = self.eat("RECURSIVE");
        let cte_tables =
            self.parser.parse_comma_separated(Parser::parse_cte).syntax().map_err(|cause| self.here(cause))?;
        let with = Some(With { with_token, recursive, cte_tables });
        let misplaced = self.expected("a query, INSERT, UPDATE, DELETE or MERGE");
        if !["SELECT", "VALUES", "(", "INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|start| self.sees(start)) {
            return Err(misplaced);
        }
        let mut statement = self.statement()?;
        match &mut statement {
            Statement::Query(query) => query.with = with,
            Statement::CreateTable(create) => create.query.iter_mut().for_each(|query| query.with.clone_from(&with)),
            Statement::Insert(insert) => insert.with = with,
            Statement::Modify(modify) => modify.with = with,
            Statement::Merge(merge) => merge.with = with,
            _ => return Err(misplaced),
        }
        Ok(statement)
    }

    pub(super) fn sees_query(&self) -> bool {
        ["SELECT", "WITH", "VALUES", "( SELECT", "( WITH", "( VALUES", "( ("].iter().any(|start| self.sees(start))
    }

    fn explain(&mut self) -> Result<Statement> {
        use Statement::*;
        if self.eat("SCHEMA") {
            let refusal = self.here(error!(Unsupported, "EXPLAIN SCHEMA takes a write, CREATE TABLE or ALTER TABLE."));
            return self.explained(refusal, |_| false).map(ExplainSchema);
        } else if self.eat("IMPACT") {
            let refusal =
                self.here(error!(Unsupported, "EXPLAIN IMPACT takes a write, ALTER TABLE, DROP TABLE or RESTORE."));
            let is_also_taken = |statement: &Statement| match statement {
                Naming(crate::Naming::Drop { level, .. } | crate::Naming::Rename { level, .. }) => {
                    matches!(level, Level::Table | Level::View)
                }
                Maintain { task, .. } => matches!(**task, Maintenance::Restore(_) | Maintenance::RestoreSchema { .. }),
                other => matches!(other, CopyFrom { .. }),
            };
            return self.explained(refusal, is_also_taken).map(ExplainImpact);
        }
        let analyze = self.eat_any(&["ANALYZE", "( ANALYZE )"]);
        let refusal = self
            .here(error!(Unsupported, "EXPLAIN takes a query or a write, and no option but ANALYZE for a query."))
            .with_hint("EXPLAIN SCHEMA shows what a write or an ALTER TABLE would do to the schema.");
        if !self.sees_query() && !["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|verb| self.sees(verb)) {
            return Err(refusal);
        }
        match self.statement()? {
            Query(query) => Ok(Explain { analyze, query }),
            write @ (Insert(_) | Modify(_) | Merge(_)) if !analyze => Ok(ExplainWrite(write.into())),
            _ => Err(refusal),
        }
    }

    /// A statement that may change a table's schema.
    fn explained(&mut self, refusal: Error, is_also_taken: impl Fn(&Statement) -> bool) -> Result<Box<Statement>> {
        use Statement::*;
        if self.sees("EXPLAIN") {
            return Err(refusal);
        }
        let statement = self.statement()?;
        let is_taken = matches!(
            statement,
            Insert(_)
                | Merge(_)
                | Modify(_)
                | Truncate { .. }
                | CreateTable(_)
                | AlterTable(_)
                | CommentOnColumn { .. }
        ) || matches!(&statement, CopyInto(copy) if copy.validation.is_none());
        if is_taken || is_also_taken(&statement) { Ok(Box::new(statement)) } else { Err(refusal) }
    }
}

//! A table's metadata holds its CHECK constraints and defaults as SQL text. Other engines evaluate that text too, so it
//! is kept in Spark's spelling: `"a b"::int` is stored as ``CAST(`a b` AS INT)``. This file writes and reads that
//! syntax. The binder, which knows the types, sees to what the operators and functions mean.

use std::ops::ControlFlow;

use levee_error::Result;
use levee_schema::ColumnPath;
use sqlparser::ast::{AccessExpr, CastKind, Expr, Ident, Value, visit_expressions, visit_expressions_mut};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::dialect::Dialect;
use crate::grammar::Levee;
use crate::tokens::{Syntax, tokenize};
use crate::types::pinned_types;

/// Ends an expression that has Spark's meaning in Levee too, although a client could mean something else by it.
pub const SPARKS: &str = " /* Spark SQL */";

/// Whether an expression from a table's metadata ends with [`SPARKS`].
pub fn is_marked_as_sparks(text: &str) -> bool {
    text.ends_with(SPARKS)
}

/// An expression with its names and strings quoted as Spark quotes them.
pub fn to_stored(expression: Expr) -> String {
    quoted(expression, '`', |text| text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn quoted(mut expression: Expr, quote: char, escape: fn(&str) -> String) -> String {
    let requote = |name: &mut Ident| name.quote_style = name.quote_style.map(|_| quote);
    let _ = visit_expressions_mut(&mut expression, |part| {
        match part {
            Expr::Identifier(name) => requote(name),
            Expr::CompoundIdentifier(names) => names.iter_mut().for_each(requote),
            Expr::Cast { kind: kind @ CastKind::DoubleColon, .. } => *kind = CastKind::Cast,
            Expr::Value(literal) => {
                if let Some(text) = literal.value.clone().into_string().filter(|_| is_text(&literal.value)) {
                    // A placeholder prints as it is, and sqlparser's own escaping of a string loses doubled quotes.
                    literal.value = Value::Placeholder(format!("'{}'", escape(&text)));
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    expression.to_string()
}

/// Rewrites an expression from a table's metadata, and keeps any mark. One that does not parse stays as it is.
fn rewritten(text: &str, rewrite: impl FnOnce(Expr) -> String) -> String {
    let mark = if is_marked_as_sparks(text) { SPARKS } else { "" };
    parse_stored(text).map_or_else(|_| text.to_owned(), |expression| rewrite(expression) + mark)
}

/// An expression from a table's metadata as a client of some dialect would write it.
pub fn shown_expression(text: &str, dialect: &Dialect) -> String {
    shown(text, dialect, |expression| expression)
}

/// The same for a CHECK, which in a table's metadata has to be true.
pub fn shown_check(text: &str, dialect: &Dialect) -> String {
    shown(text, dialect, |condition| match condition {
        _ if !dialect.null_passes_check => condition,
        Expr::IsNotFalse(inner) if let Expr::Nested(inner) = *inner.clone() => *inner,
        _ if is_never_null(&condition) => condition,
        _ => Expr::IsTrue(Expr::Nested(condition.into()).into()),
    })
}

/// An expression from a table's metadata as it has to be declared, in some dialect, to be stored with that meaning.
pub(crate) fn declared_expression(text: &str, dialect: &Dialect, is_check: bool) -> String {
    let declared = match dialect.has_postgres_names {
        true if is_check => shown_check(text, dialect),
        true => shown_expression(text, dialect),
        false if dialect.has_spark_strings => text.to_owned(),
        false => rewritten(text, |expression| quoted(expression, '`', |text| text.replace('\'', "''"))),
    };
    let would_round = dialect.casts_as_postgres && text.contains("CAST(") && !is_marked_as_sparks(text);
    declared + if would_round { SPARKS } else { "" }
}

fn shown(text: &str, dialect: &Dialect, adapt: impl FnOnce(Expr) -> Expr) -> String {
    if !dialect.has_postgres_names {
        return text.to_owned();
    }
    let adapted = |expression| pinned_types(adapt(expression), &Dialect::STORED, dialect);
    rewritten(text, |expression| quoted(adapted(expression), '"', |text| text.replace('\'', "''")))
}

fn is_never_null(condition: &Expr) -> bool {
    use Expr::*;
    match condition {
        Nested(inner) => is_never_null(inner),
        _ => matches!(condition, IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) | IsNull(_) | IsNotNull(_)),
    }
}

/// A CHECK's condition as one that has to be true.
pub(crate) fn stored_condition(condition: Expr, dialect: &Dialect) -> Expr {
    match condition {
        _ if !dialect.null_passes_check || is_never_null(&condition) => condition,
        Expr::Nested(inner) => stored_condition(*inner, dialect),
        _ => Expr::IsNotFalse(Expr::Nested(condition.into()).into()),
    }
}

/// An expression from a table's metadata, in which a column has another name.
pub fn with_column_renamed(text: &str, old: &str, new: &str) -> String {
    let is_plain = levee_schema::quote_identifier(new) == new;
    let new = if is_plain { Ident::new(new) } else { Ident::with_quote('`', new) };
    rewritten(text, |mut expression| {
        let mut members = Vec::new();
        let _ = visit_expressions(&expression, |part| {
            members.extend(members_of(part));
            ControlFlow::<()>::Continue(())
        });
        let _ = visit_expressions_mut(&mut expression, |part| {
            let first = match part {
                _ if members.contains(&std::ptr::from_ref(part)) => None,
                Expr::Identifier(name) => Some(name),
                Expr::CompoundIdentifier(names) => names.first_mut(),
                _ => None,
            };
            first
                .filter(|name| levee_schema::same_name(&name.value, old))
                .into_iter()
                .for_each(|name| name.clone_from(&new));
            ControlFlow::<()>::Continue(())
        });
        to_stored(expression)
    })
}

/// In `items[1].sku`, `sku` is not a column.
fn members_of(part: &Expr) -> Vec<*const Expr> {
    let Expr::CompoundFieldAccess { access_chain, .. } = part else { return Vec::new() };
    let dotted =
        |step: &AccessExpr| if let AccessExpr::Dot(name) = step { Some(std::ptr::from_ref(name)) } else { None };
    access_chain.iter().filter_map(dotted).collect()
}

fn is_text(value: &Value) -> bool {
    !matches!(value, Value::HexStringLiteral(_))
}

/// Parses an expression from a table's metadata, in which `"x"` is a string and a backslash escapes.
///
/// It fails unless the text is exactly one expression. The tree has no positions.
pub fn parse_stored(text: &str) -> Result<Expr> {
    let mut tokens = tokenize(&Dialect::DATABRICKS, text, 0)?;
    // Positions in stored text mean nothing in the client's statement.
    tokens.iter_mut().for_each(|token| token.span = sqlparser::tokenizer::Span::empty());
    let mut parser = Parser::new(&Levee::Spark).with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().syntax()?;
    parser.expect_token(&Token::EOF).syntax()?;
    Ok(expression)
}

/// The columns and struct fields that an expression names, once for each mention.
pub fn mentioned_paths(expression: &Expr) -> Vec<ColumnPath> {
    let (mut paths, mut members) = (Vec::new(), Vec::new());
    let _ = visit_expressions(expression, |part| {
        match part {
            _ if members.contains(&std::ptr::from_ref(part)) => {}
            Expr::Identifier(name) => paths.push(ColumnPath::of(&name.value)),
            Expr::CompoundIdentifier(names) => paths.push(ColumnPath(names.iter().map(|n| n.value.clone()).collect())),
            _ => members.extend(members_of(part)),
        }
        ControlFlow::<()>::Continue(())
    });
    paths
}

/// The same for an expression from a table's metadata. Fails if that does not parse.
pub fn stored_paths(text: &str) -> Result<Vec<ColumnPath>> {
    Ok(mentioned_paths(&parse_stored(text)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_expression_is_sparks_sql_and_reads_back() {
        let tokens = tokenize(&Dialect::MIXED, r#""a b"::int > 0 AND s.t <> 'it''''s \d'"#, 0).unwrap();
        let written = Parser::new(&Levee::Postgres).with_tokens_with_locations(tokens).parse_expr().unwrap();
        let stored = to_stored(written);
        assert_eq!(stored, r"CAST(`a b` AS INT) > 0 AND s.t <> 'it\'\'s \\d'");
        let read = parse_stored(&stored).unwrap();
        assert_eq!(mentioned_paths(&read).iter().map(ToString::to_string).collect::<Vec<_>>(), ["\"a b\"", "s.t"]);
        assert_eq!(to_stored(read), stored);
    }
}

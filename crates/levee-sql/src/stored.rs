//! A table's metadata holds its CHECK constraints and defaults as SQL text. Other engines evaluate that text too, so it
//! is kept in Spark's spelling: `"a b"::int` is stored as ``CAST(`a b` AS INT)``. This file writes and reads that
//! syntax. The binder, which knows the types, sees to what the operators and functions mean.

use std::ops::ControlFlow;

use levee_error::Result;
use levee_schema::ColumnPath;
use sqlparser::ast::{AccessExpr, CastKind, Expr, Ident, Value, visit_expressions, visit_expressions_mut};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::dialect::Levee;
use crate::tokens::{Syntax, tokenize};

/// An expression with its names and strings quoted as Spark quotes them.
pub fn to_stored(mut expression: Expr) -> String {
    let requote = |name: &mut Ident| name.quote_style = name.quote_style.map(|_| '`');
    let _ = visit_expressions_mut(&mut expression, |part| {
        match part {
            Expr::Identifier(name) => requote(name),
            Expr::CompoundIdentifier(names) => names.iter_mut().for_each(requote),
            Expr::Cast { kind: kind @ CastKind::DoubleColon, .. } => *kind = CastKind::Cast,
            Expr::Value(literal) => {
                if let Some(text) = literal.value.clone().into_string().filter(|_| is_text(&literal.value)) {
                    // A placeholder prints as it is, and sqlparser's own escaping of a string loses doubled quotes.
                    literal.value =
                        Value::Placeholder(format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")));
                }
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    expression.to_string()
}

fn is_text(value: &Value) -> bool {
    !matches!(value, Value::HexStringLiteral(_))
}

/// Parses an expression from a table's metadata, in which `"x"` is a string and a backslash escapes.
///
/// It fails unless the text is exactly one expression. The tree has no positions.
pub fn parse_stored(text: &str) -> Result<Expr> {
    let mut tokens = tokenize(&Levee::Stored, text)?;
    // Positions in stored text mean nothing in the client's statement.
    tokens.iter_mut().for_each(|token| token.span = sqlparser::tokenizer::Span::empty());
    let mut parser = Parser::new(&Levee::Stored).with_tokens_with_locations(tokens);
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
            // In `items[1].sku`, `sku` is not a column.
            Expr::CompoundFieldAccess { access_chain, .. } => {
                let dotted = access_chain
                    .iter()
                    .filter_map(|step| if let AccessExpr::Dot(name) = step { Some(name) } else { None });
                members.extend(dotted.map(std::ptr::from_ref));
            }
            _ => {}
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
        let tokens = tokenize(&Levee::Statement, r#""a b"::int > 0 AND s.t <> 'it''''s \d'"#).unwrap();
        let written = Parser::new(&Levee::Statement).with_tokens_with_locations(tokens).parse_expr().unwrap();
        let stored = to_stored(written);
        assert_eq!(stored, r"CAST(`a b` AS INT) > 0 AND s.t <> 'it\'\'s \\d'");
        let read = parse_stored(&stored).unwrap();
        assert_eq!(mentioned_paths(&read).iter().map(ToString::to_string).collect::<Vec<_>>(), ["\"a b\"", "s.t"]);
        assert_eq!(to_stored(read), stored);
    }
}

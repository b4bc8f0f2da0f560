//! This grammar tells sqlparser which queries and expressions Levee accepts.
//!
//! It is Postgres's syntax with some of Databricks's added: names in backticks, nested types, `array(…)`, `* EXCEPT`,
//! paths into variants and time travel. A second variant has Spark's strings.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, TableVersion};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::forms::mark;

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

/// Stands before the value of a `SCHEMA AS OF`. No client can send it.
pub(crate) const SHAPE_MARK: Token = Token::Char('\0');

/// Starts the name that stands for a window's EXCLUDE among the keys of its PARTITION BY.
pub const EXCLUSION_MARK: char = '\0';

pub(crate) fn shape_clause(value: Expr) -> Expr {
    mark("SCHEMA", value)
}

/// The version or the time, if what follows a table's name is a `SCHEMA AS OF`.
pub fn schema_as_of(clause: &TableVersion) -> Option<&Expr> {
    if let TableVersion::TimestampAsOf(Expr::Prefixed { value, .. }) = clause { Some(value) } else { None }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Levee {
    /// `"x"` is a name.
    Postgres,
    /// The same, with Postgres's reading where the two syntaxes clash.
    OnlyPostgres,
    /// `"x"` is a string, and a backslash escapes.
    Spark,
}

impl Levee {
    pub(crate) fn of(dialect: &crate::dialect::Dialect) -> &'static Self {
        match dialect {
            _ if dialect.has_spark_strings => &Self::Spark,
            _ if dialect.has_postgres_functions => &Self::OnlyPostgres,
            _ => &Self::Postgres,
        }
    }
}

/// Whether the operator DIV comes next, and not an alias of that name.
fn sees_div(parser: &Parser) -> bool {
    matches!(&parser.peek_token_ref().token, Token::Word(word) if word.keyword == Keyword::DIV)
        && match &parser.peek_nth_token_ref(1).token {
            Token::Word(next) => !RESERVED_FOR_COLUMN_ALIAS.contains(&next.keyword),
            next => !matches!(next, Token::Comma | Token::RParen | Token::SemiColon | Token::EOF),
        }
}

/// Whether a colon comes next that starts a path into a variant, as in `v:a.b`, and does not divide a slice's bounds.
fn sees_path(parser: &Parser) -> bool {
    parser.peek_token_ref().token == Token::Colon
        && matches!(parser.peek_nth_token_ref(1).token, Token::Word(_) | Token::LBracket)
        && !is_in_subscript((0..parser.index()).map(|at| &parser.token_at(at).token))
}

/// Whether the place after some tokens is directly within the brackets of a subscript.
pub(crate) fn is_in_subscript<'a>(before: impl DoubleEndedIterator<Item = &'a Token>) -> bool {
    let (mut before, mut depth) = (before.rev().filter(|token| !matches!(token, Token::Whitespace(_))), 0);
    let opening = before.find(|token| {
        depth += i32::from(matches!(token, Token::RParen | Token::RBracket));
        depth -= i32::from(matches!(token, Token::LParen | Token::LBracket));
        depth < 0
    });
    opening == Some(&Token::LBracket)
        && !matches!(before.next(), Some(Token::Word(word)) if word.keyword == Keyword::ARRAY)
}

macro_rules! switched_on {
    ($($switch:ident)*) => { $(fn $switch(&self) -> bool { true })* };
}

impl Dialect for Levee {
    /// sqlparser asks for Postgres by type in many places.
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || (c == '"' && *self != Self::Spark)
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        *self == Self::Spark
    }

    fn is_identifier_start(&self, c: char) -> bool {
        POSTGRES.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        POSTGRES.is_identifier_part(c)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        POSTGRES.is_reserved_for_identifier(keyword)
    }

    /// In `SELECT 1 ON CONFLICT` and `SELECT 1 FOR UPDATE`, the word starts a clause.
    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !RESERVED_FOR_COLUMN_ALIAS.contains(keyword) && !matches!(keyword, Keyword::ON | Keyword::FOR)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        if sees_div(parser) {
            Some(Ok(self.prec_value(Precedence::MulDivModOp)))
        } else if sees_path(parser) {
            Some(Ok(self.prec_value(Precedence::DoubleColon)))
        } else if *self == Self::Spark && parser.peek_token_ref().token == Token::Caret {
            Some(Ok(self.prec_value(Precedence::Pipe)))
        } else {
            POSTGRES.get_next_precedence(parser)
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if parser.consume_token(&SHAPE_MARK) {
            return Some(parser.parse_expr().map(shape_clause));
        }
        crate::forms::prefix(parser, self.prec_value(Precedence::Between))
    }

    /// Otherwise `a JOIN b JOIN c ON x ON y` joins `b` and `c` first, and so a JOIN needs its ON.
    fn supports_left_associative_joins_without_parens(&self) -> bool {
        *self != Self::OnlyPostgres
    }

    fn supports_bang_not_operator(&self) -> bool {
        *self == Self::Spark
    }

    fn supports_string_literal_concatenation(&self) -> bool {
        *self == Self::Spark
    }

    fn supports_string_literal_concatenation_with_newline(&self) -> bool {
        *self == Self::OnlyPostgres
    }

    /// `a DIV b`. And sqlparser would read `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        let node: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keyword(Keyword::DIV) {
            |left, right| Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right }
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| node(Box::new(left.clone()), Box::new(right))))
    }

    switched_on! {
        supports_struct_literal
        supports_map_literal_with_angle_brackets
        supports_table_versioning
        supports_select_wildcard_except
        supports_unicode_string_literal
        supports_filter_during_aggregation
        supports_group_by_expr
        allow_extract_custom
        allow_extract_single_quotes
        supports_bitwise_shift_operators
        supports_nested_comments
        supports_string_escape_constant
        supports_numeric_literal_underscores
        supports_array_typedef_with_brackets
        supports_comma_separated_trim
        supports_window_function_null_treatment_arg
        supports_values_as_table_factor
        supports_named_fn_args_with_assignment_operator
        supports_group_by_with_modifier
        supports_interval_options
        supports_select_item_multi_column_alias
    }
}

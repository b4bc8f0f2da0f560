//! Expressions that start with a keyword, and that sqlparser lacks or reads otherwise.

use sqlparser::ast::{
    Array, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, Interval,
    LambdaFunction, LambdaFunctionParameter, LambdaSyntax, ObjectName, OneOrManyWithParens, Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

type Parsed<T = Expr> = Result<T, ParserError>;

/// The functions that take a lambda, each with the position of the first. Elsewhere `->` is JSON's operator.
const HIGHER_ORDER: [(&str, usize); 12] = [
    ("aggregate", 2),
    ("array_sort", 1),
    ("exists", 1),
    ("filter", 1),
    ("forall", 1),
    ("map_filter", 1),
    ("map_zip_with", 2),
    ("reduce", 2),
    ("transform", 1),
    ("transform_keys", 1),
    ("transform_values", 1),
    ("zip_with", 2),
];

pub(crate) fn mark(word: &str, value: Expr) -> Expr {
    Expr::Prefixed { prefix: Ident::new(word), value: Box::new(value) }
}

/// The expression after a word such as VARIADIC, if that stands before it.
pub fn marked<'a>(word: &str, written: &'a Expr) -> Option<&'a Expr> {
    if let Expr::Prefixed { prefix, value } = written { Some(&**value).filter(|_| prefix.value == word) } else { None }
}

fn sees(parser: &Parser, ahead: usize, words: &[&str]) -> bool {
    matches!(&parser.peek_nth_token_ref(ahead).token,
        Token::Word(word) if word.quote_style.is_none() && words.iter().any(|known| word.value.eq_ignore_ascii_case(known)))
}

/// Nothing if what comes next is sqlparser's to read.
pub(crate) fn prefix(parser: &mut Parser, before_and: u8) -> Option<Parsed> {
    let is_call = parser.peek_nth_token_ref(1).token == Token::LParen;
    let follows = |keyword| matches!(&parser.get_current_token().token, Token::Word(word) if word.keyword == keyword);
    let word = match &parser.peek_token_ref().token {
        Token::Word(word) if word.quote_style.is_none() => word,
        Token::LParen if sees(parser, 1, &["VALUES"]) && parser.peek_nth_token_ref(2).token == Token::LParen => {
            return Some(enclosed(parser, |parser| parser.parse_query().map(Expr::Subquery)));
        }
        _ => return None,
    };
    let starts_query = || {
        let first = (2..).find(|ahead| parser.peek_nth_token_ref(*ahead).token != Token::LParen).unwrap_or(2);
        sees(parser, if word.keyword == Keyword::EXISTS { first } else { 2 }, &["SELECT", "WITH", "VALUES"])
    };
    let higher = HIGHER_ORDER.iter().find(|(name, _)| is_call && word.value.eq_ignore_ascii_case(name));
    Some(match word.keyword {
        _ if let Some((_, first_lambda)) = higher.filter(|_| !starts_query()) => with_lambdas(parser, *first_lambda),
        Keyword::CURRENT_USER
        | Keyword::SESSION_USER
        | Keyword::USER
        | Keyword::CURRENT_CATALOG
        | Keyword::CEIL
        | Keyword::FLOOR
            if is_call =>
        {
            parser.parse_object_name(false).and_then(|name| parser.parse_function(name))
        }
        Keyword::ARRAY if is_call && !starts_query() => {
            after_words(parser, 1, Parser::parse_expr).map(|elem| Expr::Array(Array { elem, named: true }))
        }
        Keyword::STRUCT if is_call && parser.peek_nth_token_ref(2).token == Token::Mul => {
            parser.parse_object_name(false).and_then(|name| parser.parse_function(name))
        }
        Keyword::ROLLUP if is_call => after_words(parser, 1, grouping_keys).map(Expr::Rollup),
        Keyword::CUBE if is_call => after_words(parser, 1, grouping_keys).map(Expr::Cube),
        Keyword::GROUPING if sees(parser, 1, &["SETS"]) => {
            after_words(parser, 2, grouping_keys).map(Expr::GroupingSets)
        }
        Keyword::DISTINCT if follows(Keyword::BY) => after_word(parser, "DISTINCT", 0),
        Keyword::SYMMETRIC if follows(Keyword::BETWEEN) => after_word(parser, "SYMMETRIC", before_and),
        Keyword::INTERVAL => return interval(parser),
        _ if sees(parser, 0, &["VARIADIC"]) && starts_value(parser) => after_word(parser, "VARIADIC", 0),
        _ => return None,
    })
}

fn starts_value(parser: &Parser) -> bool {
    matches!(parser.get_current_token().token, Token::LParen | Token::Comma)
        && matches!(
            parser.peek_nth_token_ref(1).token,
            Token::Word(_) | Token::SingleQuotedString(_) | Token::Placeholder(_)
        )
}

fn after_word(parser: &mut Parser, word: &str, precedence: u8) -> Parsed {
    parser.advance_token();
    parser.parse_subexpr(precedence).map(|value| mark(word, value))
}

fn enclosed<T>(parser: &mut Parser, inside: impl FnOnce(&mut Parser) -> Parsed<T>) -> Parsed<T> {
    parser.expect_token(&Token::LParen)?;
    let inside = inside(parser)?;
    parser.expect_token(&Token::RParen).map(|_| inside)
}

/// A list in parentheses, after so many words.
fn after_words<'a, T>(
    parser: &mut Parser<'a>,
    words: usize,
    item: impl FnMut(&mut Parser<'a>) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    (0..words).for_each(|_| parser.advance_token());
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated0(item, Token::RParen)?;
    parser.expect_token(&Token::RParen).map(|_| items)
}

fn grouping_keys(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    if parser.consume_tokens(&[Token::LParen, Token::RParen]) {
        Ok(Vec::new())
    } else {
        parser.parse_expr().map(|key| vec![key])
    }
}

fn with_lambdas(parser: &mut Parser, first_lambda: usize) -> Parsed {
    let (name, mut position) = (ObjectName::from(vec![parser.parse_identifier()?]), 0);
    let args = after_words(parser, 0, |parser| {
        position += 1;
        let names = if position > first_lambda { parser.maybe_parse(lambda_names)? } else { None };
        let mut value = parser.parse_expr()?;
        if let Some(names) = names {
            let params = names.into_iter().map(|name| LambdaFunctionParameter { name, data_type: None }).collect();
            let (params, body) = (OneOrManyWithParens::Many(params), value.into());
            value = Expr::Lambda(LambdaFunction { params, body, syntax: LambdaSyntax::Arrow });
        }
        Ok(FunctionArg::Unnamed(FunctionArgExpr::Expr(value)))
    })?;
    Ok(Expr::Function(Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }))
}

/// `x ->` or `(x, y) ->`
fn lambda_names(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    let names = match parser.peek_token_ref().token {
        Token::LParen => after_words(parser, 0, Parser::parse_identifier)?,
        _ => vec![parser.parse_identifier()?],
    };
    parser.expect_token(&Token::Arrow).map(|_| names)
}

/// Databricks's `INTERVAL 5 HOURS 30 SECONDS`, Postgres's `INTERVAL(0) '…'`, and a column that is called `interval`.
fn interval(parser: &mut Parser) -> Option<Parsed> {
    let of = |text: String, fractional_seconds_precision| {
        let value = Box::new(Expr::value(Value::SingleQuotedString(text)));
        let (leading_field, leading_precision, last_field) = Default::default();
        Expr::Interval(Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision })
    };
    let next = [1, 2, 3, 4].map(|ahead| &parser.peek_nth_token_ref(ahead).token);
    let (length, value) = match next {
        [Token::DoubleColon | Token::Comma | Token::RParen, ..] => {
            return Some(parser.parse_identifier().map(Expr::Identifier));
        }
        [Token::LParen, Token::Number(places, _), Token::RParen, Token::SingleQuotedString(text)] => {
            (5, of(text.clone(), Some(places.parse().ok()?)))
        }
        _ => {
            let (mut ahead, mut parts) = (1, Vec::new());
            while let Some((length, part)) = count_and_unit(parser, ahead) {
                ahead += length;
                parts.push(part);
            }
            (ahead, of(Some(parts).filter(|parts| parts.len() > 1)?.join(" "), None))
        }
    };
    (0..length).for_each(|_| parser.advance_token());
    Some(Ok(value))
}

/// How many tokens they take, and their text.
fn count_and_unit(parser: &Parser, ahead: usize) -> Option<(usize, String)> {
    const UNITS: [&str; 9] = ["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];
    let is_negative = parser.peek_nth_token_ref(ahead).token == Token::Minus;
    let signed = usize::from(is_negative);
    match [0, 1].map(|further| &parser.peek_nth_token_ref(ahead + signed + further).token) {
        [Token::Number(count, _) | Token::SingleQuotedString(count), Token::Word(unit)]
            if UNITS.contains(&unit.value.to_lowercase().trim_end_matches('s')) =>
        {
            Some((signed + 2, format!("{}{count} {}", if is_negative { "-" } else { "" }, unit.value)))
        }
        _ => None,
    }
}

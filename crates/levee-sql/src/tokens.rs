//! Parsing starts by cutting the text into tokens, each of which knows its position for error messages.
//!
//! A statement that chains too many operators is refused here, since the code that later walks its tree would overflow
//! the stack.

use levee_error::{Error, Result, error, refuse};
use sqlparser::keywords::Keyword;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use crate::dialect::Dialect;
use crate::grammar::{Levee, is_in_subscript};
use crate::respell::respell;

/// `a + b + c + …` nests as deep as it is long, with no parenthesis to count.
const MAX_CHAIN: usize = 2000;

/// Where a piece of a parsed statement starts, in characters from 1, as Postgres reports an error's position.
///
/// It is `None` for a piece that did not come from the client's text.
pub fn position(span: Span) -> Option<usize> {
    usize::try_from(span.start.column).ok().filter(|position| *position > 0)
}

/// Every token's location is given as a column of line 1, so that it is the position that Postgres reports.
///
/// sqlparser stops at a field whose name starts with `_`, as in `(row)._id`, and is started again after the period.
fn read(dialect: &Levee, mut text: &str, mut before: u64) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = Vec::new();
    loop {
        let first = tokens.len();
        let outcome = Tokenizer::new(dialect, text).tokenize_with_location_into_buf(&mut tokens);
        let breaks =
            outcome.as_ref().map_or_else(|cause| cause.location.line.saturating_sub(1) as usize, |()| usize::MAX);
        let ends = text.chars().zip(before + 1..).filter(|(letter, _)| *letter == '\n').map(|(_, end)| end);
        let starts: Vec<_> = std::iter::once(before).chain(ends.take(breaks)).collect();
        let flat =
            |at: Location| Location::new(1, starts.get(at.line.saturating_sub(1) as usize).unwrap_or(&0) + at.column);
        tokens[first..]
            .iter_mut()
            .for_each(|token| token.span = Span::new(flat(token.span.start), flat(token.span.end)));
        let Err(cause) = outcome else { return Ok(tokens) };
        let at = flat(cause.location);
        let stop = text.char_indices().nth(at.column.saturating_sub(before + 1) as usize);
        let Some((period, _)) = stop.filter(|(stop, _)| text[*stop..].starts_with("._")) else {
            return Err(error!(Syntax, "{}.", cause.message).at(usize::try_from(at.column).ok()));
        };
        tokens.push(TokenWithSpan::new(Token::Period, Span::new(at, Location::new(1, at.column + 1))));
        (text, before) = (&text[period + 1..], at.column);
    }
}

/// `before` is the number of characters that come before this text in the client's.
pub(crate) fn tokenize(dialect: &Dialect, text: &str, before: u64) -> Result<Vec<TokenWithSpan>> {
    let read = read(Levee::of(dialect), text, before)?;
    let mut tokens: Vec<TokenWithSpan> = Vec::with_capacity(read.len());
    // The keys of a path into a variant keep their case.
    let mut is_in_path = false;
    for mut token in read {
        is_in_path = match (tokens.last().map(|last| &last.token), &token.token) {
            (Some(Token::Colon), Token::Word(_) | Token::LBracket) => {
                dialect.folds_names && !is_in_subscript(tokens.iter().map(|token| &token.token))
            }
            (Some(Token::Period), Token::Word(_)) => is_in_path,
            (
                _,
                Token::Period | Token::LBracket | Token::RBracket | Token::Number(..) | Token::SingleQuotedString(_),
            ) => is_in_path,
            _ => false,
        };
        match (tokens.last().map(|last| &last.token), &mut token.token) {
            (Some(Token::Number(..)), Token::Word(suffix)) if let Some(name) = suffix_type(&suffix.to_string()) => {
                tokens.extend(
                    [Token::DoubleColon, Token::make_keyword(name)].map(|new| TokenWithSpan::new(new, token.span)),
                );
                continue;
            }
            (Some(Token::Word(prefix)), Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw))
                if dialect.has_spark_strings && matches!(&prefix.to_string()[..], "r" | "R") =>
            {
                let [first, end] = [token.span.start, token.span.end].map(|at| (at.column - before) as usize);
                *raw = text.chars().take(end - 2).skip(first).collect();
                tokens.pop();
            }
            (Some(Token::Question), Token::Pipe | Token::Ampersand) => {
                token.token = if token.token == Token::Pipe { Token::QuestionPipe } else { Token::QuestionAnd };
                tokens.pop();
            }
            (_, Token::Placeholder(name)) if name == "?" && !dialect.has_spark_strings => token.token = Token::Question,
            (_, Token::Word(word)) if dialect.folds_names && word.quote_style.is_none() && !is_in_path => {
                word.value.make_ascii_lowercase()
            }
            _ => {}
        }
        tokens.push(token);
    }
    check_depth(&tokens)?;
    respell(&mut tokens);
    Ok(tokens)
}

/// The type of a literal such as `2Y` or `1.5D`, which would otherwise be read as a number and its alias.
fn suffix_type(suffix: &str) -> Option<&'static str> {
    match suffix.to_ascii_uppercase().as_str() {
        "Y" => Some("TINYINT"),
        "S" => Some("SMALLINT"),
        "F" => Some("REAL"),
        "D" => Some("DOUBLE"),
        _ => None,
    }
}

fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open parenthesis, the operators since its last comma.
    let (mut chains, mut depth, mut queries) = (vec![0], 0, 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => {
                // `int[][]…` and `a[1][1]…` nest too.
                chains.last_mut().into_iter().for_each(|chain| *chain += 1);
                depth += 1;
                chains.push(0);
            }
            Token::RParen | Token::RBracket if chains.len() > 1 => depth -= chains.pop().unwrap_or(0),
            Token::Comma => depth -= chains.last_mut().map_or(0, std::mem::take),
            Token::SemiColon => (chains, depth, queries) = (vec![0], 0, 0),
            Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::VALUES) => {
                queries += 1;
            }
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            Token::Whitespace(_)
            | Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::DoubleQuotedString(_)
            | Token::Period => {}
            _ => {
                chains.last_mut().into_iter().for_each(|chain| *chain += 1);
                depth += 1;
            }
        }
        if depth + queries > MAX_CHAIN {
            refuse!(
                LimitExceeded,
                "The statement chains more than {MAX_CHAIN} operators or queries; use IN (…) or VALUES."
            );
        }
    }
    Ok(())
}

/// Gives sqlparser's failures Levee's form.
pub(crate) trait Syntax<T> {
    fn syntax(self) -> Result<T>;
}

impl<T> Syntax<T> for Result<T, ParserError> {
    fn syntax(self) -> Result<T> {
        self.map_err(|cause| match cause {
            ParserError::RecursionLimitExceeded => error!(LimitExceeded, "The statement is nested too deeply."),
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => located(&text),
        })
    }
}

fn located(text: &str) -> Error {
    let (message, position) = text.rsplit_once(" at Line: 1, Column: ").unwrap_or((text, ""));
    let message = message.replacen("Expected: ", "Expected ", 1).replacen(", found: ", ", but found ", 1);
    error!(Syntax, "{}.", message.replace("found EOF", "found the end of the statement")).at(position.parse().ok())
}

//! A [`Cursor`] is a position among a statement's tokens, with the small pieces of grammar that all statements share.
//!
//! Three verbs recur. `sees` looks at the next words, `eat` consumes them if they are there, and `expect` fails if they
//! are not.

use std::sync::Arc;

use levee_error::{Error, Notice, Result, error};
use levee_schema::ColumnPath;
use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Whitespace};

use crate::grammar::{Levee, SHAPE_MARK};
use crate::stored::{SPARKS, to_stored};
use crate::tokens::{Syntax, tokenize};
use crate::types::pinned_types;
use crate::{Counting, Dialect, Name, Options, position};

const MAX_NESTING: usize = 200;

pub(super) struct Cursor {
    /// The text that positions count in.
    pub text: Arc<str>,
    pub parser: Parser<'static>,
    pub dialect: Dialect,
    pub notices: Vec<Notice>,
    /// Whether the second half of a `>>` has yet to close a type.
    pub half_closed: bool,
    /// The expression of each `TYPE … USING` so far.
    pub conversions: Vec<Expr>,
    /// What has been said of serial and identity columns so far.
    pub numbered: Vec<(String, Counting)>,
    /// Whether an action of an ALTER TABLE has said CASCADE.
    pub cascade: bool,
}

impl Cursor {
    pub(super) fn over(text: Arc<str>, tokens: Vec<TokenWithSpan>, dialect: &Dialect) -> Self {
        let parser =
            Parser::new(Levee::of(dialect)).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
        let (notices, conversions, numbered) = Default::default();
        Self { text, parser, dialect: *dialect, notices, half_closed: false, conversions, numbered, cascade: false }
    }

    /// Parses a piece of SQL that comes as a string. Its positions would mean nothing in the client's statement.
    pub(super) fn whole<T>(text: &str, dialect: &Dialect, piece: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut tokens = tokenize(dialect, text, 0)?;
        tokens.iter_mut().for_each(|token| token.span = Span::empty());
        let mut cursor = Self::over(text.into(), tokens, dialect);
        let parsed = piece(&mut cursor)?;
        if *cursor.peek() == Token::EOF { Ok(parsed) } else { Err(cursor.expected("nothing more")) }
    }

    pub(super) fn peek(&self) -> &Token {
        &self.parser.peek_token_ref().token
    }

    pub(super) fn at_end(&self) -> bool {
        matches!(self.peek(), Token::EOF | Token::SemiColon)
    }

    /// Whether these words or signs, separated by spaces, come next.
    pub(super) fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| match &self.parser.peek_nth_token_ref(ahead).token {
            Token::Word(found) => found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word),
            sign => !word.starts_with(char::is_alphabetic) && sign.to_string() == word,
        })
    }

    pub(super) fn eat(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        words.split(' ').filter(|_| seen).for_each(|_| self.parser.advance_token());
        seen
    }

    pub(super) fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    /// Takes an optional keyword, unless it is the last word and so the name that it would stand before.
    pub(super) fn eat_before_name(&mut self, word: &str) -> bool {
        matches!(self.parser.peek_nth_token_ref(word.split(' ').count()).token, Token::Word(_)) && self.eat(word)
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    pub(super) fn expected(&self, wanted: &str) -> Error {
        let found = if self.at_end() { "the end of the statement".to_owned() } else { self.peek().to_string() };
        self.here(error!(Syntax, "Expected {wanted}, but found {found}."))
    }

    pub(super) fn here(&self, refusal: Error) -> Error {
        let last_end = usize::try_from(self.parser.get_current_token().span.end.column).ok().filter(|end| *end > 0);
        refusal.at(position(self.parser.peek_token_ref().span).or(last_end))
    }

    /// Refuses the first of these clauses that comes next: valid SQL elsewhere, which Levee cannot honour.
    pub(super) fn refuse_any(&self, clauses: &[&str]) -> Result<()> {
        match clauses.iter().find(|clause| self.sees(clause)) {
            Some(clause) => Err(self.here(error!(Unsupported, "Levee does not support {clause}."))),
            None => Ok(()),
        }
    }

    pub(super) fn identifier(&mut self) -> Result<Ident> {
        if matches!(self.peek(), Token::Word(_)) {
            self.parser.parse_identifier().syntax()
        } else {
            Err(self.expected("a name"))
        }
    }

    pub(super) fn word(&mut self) -> Result<String> {
        Ok(self.identifier()?.value)
    }

    pub(super) fn dotted(&mut self) -> Result<Vec<Ident>> {
        self.separated(".", Self::identifier)
    }

    pub(super) fn path(&mut self) -> Result<ColumnPath> {
        self.separated(".", Self::word).map(ColumnPath)
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        Ok(Name::of(&self.dotted()?))
    }

    /// `[ONLY] table`. No table has children, so the word changes nothing.
    pub(super) fn own_table(&mut self) -> Result<Name> {
        self.eat_before_name("ONLY");
        self.name()
    }

    /// The value of a `SCHEMA AS OF` after a table's name, if there is one.
    pub(super) fn shape(&mut self) -> Result<Option<Expr>> {
        self.after("SCHEMA AS OF", |cursor| {
            let _ = cursor.parser.consume_token(&SHAPE_MARK);
            cursor.expression()
        })
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let text = match self.peek() {
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) | Token::EscapedStringLiteral(text) => {
                text.clone()
            }
            Token::DollarQuotedString(quoted) => quoted.value.clone(),
            _ => return Err(self.expected("a string in single quotes")),
        };
        self.parser.advance_token();
        Ok(text)
    }

    /// A string, a number or a dotted word, as the text that it stands for.
    pub(super) fn scalar(&mut self) -> Result<String> {
        let sign = if self.eat("-") { "-" } else { "" };
        match self.peek().clone() {
            Token::Number(digits, _) => {
                self.parser.advance_token();
                Ok(format!("{sign}{digits}"))
            }
            Token::Word(_) if sign.is_empty() => Ok(self.path()?.0.join(".")),
            _ if sign.is_empty() => self.string().map_err(|_| self.expected("a value")),
            _ => Err(self.expected("a number")),
        }
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.parser.parse_expr().syntax().map_err(|cause| self.here(cause))
    }

    /// The expression that was just read, as a table's metadata would hold it. The binder has the last word on that.
    pub(super) fn stored(&self, expression: Expr) -> String {
        let mut ahead = (0..).map_while(|ahead| match self.parser.peek_nth_token_no_skip(ahead).token {
            Token::Whitespace(blank) => Some(blank),
            _ => None,
        });
        let is_marked =
            ahead.any(|blank| matches!(blank, Whitespace::MultiLineComment(_)) && blank.to_string() == SPARKS.trim());
        let mark = if is_marked || self.dialect.has_databricks_functions { SPARKS } else { "" };
        to_stored(pinned_types(expression, &self.dialect, &Dialect::STORED)) + mark
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        self.parser.parse_query().syntax().map_err(|cause| self.here(cause))
    }

    /// An item, and its text.
    pub(super) fn as_written<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let start = position(self.parser.peek_token_ref().span).unwrap_or(1);
        let item = item(self)?;
        let end = position(self.parser.peek_token_ref().span).unwrap_or(usize::MAX);
        Ok((item, self.text.chars().take(end - 1).skip(start - 1).collect::<String>().trim_end().to_owned()))
    }

    /// Parses an item if these words introduce it.
    pub(super) fn after<T>(&mut self, words: &str, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(words).then(|| item(self)).transpose()
    }

    pub(super) fn separated<T>(&mut self, sign: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(sign) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn enclosed<T>(&mut self, item: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let item = item(self)?;
        self.expect(")").map(|()| item)
    }

    /// `(a, b, …)`
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.enclosed(|cursor| cursor.separated(",", item))
    }

    /// `(key = value, …)`
    pub(super) fn options(&mut self) -> Result<Options> {
        self.list(|cursor| {
            let key = cursor.scalar()?;
            cursor.eat("=");
            Ok((key, cursor.scalar()?))
        })
    }
}

//! Spellings that sqlparser cannot read, rewritten as tokens that it can.

use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use crate::grammar::{EXCLUSION_MARK, SHAPE_MARK};

pub(crate) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    put_aliases_before_options(tokens);
    mark_shapes(tokens);
    let mut at = 0;
    while at < tokens.len() {
        Place { tokens, at }.respell();
        at += 1;
    }
}

/// A token among its statement's tokens.
struct Place<'a> {
    tokens: &'a mut Vec<TokenWithSpan>,
    at: usize,
}

impl Place<'_> {
    /// The position of the token so many before or after it, not counting spaces.
    fn nth(&self, offset: isize) -> Option<usize> {
        let is_solid = |at: &usize| !matches!(self.tokens[*at].token, Token::Whitespace(_));
        match usize::try_from(offset) {
            Ok(ahead) => (self.at..self.tokens.len()).filter(is_solid).nth(ahead),
            Err(_) => (0..=self.at).rev().filter(is_solid).nth(offset.unsigned_abs()),
        }
    }

    /// Whether these words or signs stand from that offset on. `a|b` is either.
    fn reads(&self, offset: isize, words: &str) -> bool {
        (offset..).zip(words.split(' ')).all(|(offset, choices)| {
            self.nth(offset).map(|at| &self.tokens[at].token).is_some_and(|token| match token {
                Token::Word(_) => choices.split('|').any(|word| is(token, word)),
                Token::LParen | Token::RParen | Token::Period | Token::SemiColon | Token::Comma => {
                    choices.split('|').any(|sign| token.to_string() == sign)
                }
                _ => false,
            })
        })
    }

    /// Makes spaces of so many tokens from an offset on.
    fn blank(&mut self, offset: isize, count: isize) {
        for at in (offset..offset + count).filter_map(|offset| self.nth(offset)).collect::<Vec<_>>() {
            self.tokens[at].token = Token::Whitespace(Whitespace::Space);
        }
    }

    fn insert(&mut self, at: usize, new: impl IntoIterator<Item = Token>) {
        let span = self.tokens[self.at].span;
        self.tokens.splice(at..at, new.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }

    fn becomes(&mut self, keyword: Keyword) {
        if let Token::Word(word) = &mut self.tokens[self.at].token {
            word.keyword = keyword;
        }
    }

    /// The tokens before a position that are directly within its parentheses, from the nearest to the opening one.
    fn siblings(&self, end: usize) -> Vec<usize> {
        let (mut depth, mut found) = (0, Vec::new());
        for at in (0..end).rev() {
            depth +=
                i32::from(self.tokens[at].token == Token::RParen) - i32::from(self.tokens[at].token == Token::LParen);
            found.extend((depth <= 0).then_some(at));
            if depth < 0 {
                break;
            }
        }
        found
    }

    /// The name of the call whose parentheses hold the token at an offset.
    fn callee(&self, offset: isize) -> Option<String> {
        let opening = *self.siblings(self.nth(offset)?).last()?;
        let name = self.tokens[..opening].iter().rfind(|token| !matches!(token.token, Token::Whitespace(_)))?;
        Some(name.to_string().to_lowercase())
    }

    fn respell(mut self) {
        let Token::Word(word) = &self.tokens[self.at].token else { return };
        let in_substring = |place: &Self| place.callee(0).is_some_and(|name| name == "substring");
        match word.keyword {
            // No table has children and no row has a lock, so each of these means the same without its middle words.
            Keyword::FOR if self.reads(1, "NO KEY UPDATE") => self.blank(1, 2),
            Keyword::FOR if self.reads(1, "KEY SHARE") => self.blank(1, 1),
            Keyword::FROM if self.reads(1, "ONLY") && self.reads(3, ".") => self.blank(1, 1),
            Keyword::FROM if self.reads(-3, "TRIM ( BOTH|LEADING|TRAILING") => self.blank(0, 1),
            Keyword::ALL if self.reads(-2, "GROUP BY") && self.reads(1, "ROLLUP|CUBE|GROUPING") => self.blank(0, 1),
            Keyword::SIMILAR if !self.reads(1, "TO") && in_substring(&self) => self.becomes(Keyword::FROM),
            Keyword::ESCAPE if in_substring(&self) && self.has_sibling("SIMILAR") => self.becomes(Keyword::FOR),
            // These are names where no parenthesis makes them time travel, and a function's after its schema's.
            Keyword::AT | Keyword::BEFORE | Keyword::CHANGES if !self.reads(1, "(|TIME") => {
                self.becomes(Keyword::NoKeyword)
            }
            Keyword::SUBSTRING
            | Keyword::SUBSTR
            | Keyword::POSITION
            | Keyword::OVERLAY
            | Keyword::CEIL
            | Keyword::FLOOR
                if self.reads(-1, ".") =>
            {
                self.becomes(Keyword::NoKeyword);
            }
            Keyword::TABLE if self.nth(-1).is_none() || self.reads(-1, ";|UNION|ALL|EXCEPT|INTERSECT") => {
                self.becomes(Keyword::FROM);
                self.insert(self.at, [Token::make_keyword("SELECT"), Token::Mul]);
            }
            // A function that gives records may have its columns listed without an alias.
            Keyword::AS if self.reads(-1, ") AS (") && self.callee(-1).is_some_and(|name| is_for_records(&name)) => {
                self.insert(self.at + 1, self.callee(-1).map(|name| Token::make_word(&name, None)));
            }
            Keyword::EXCLUDE => self.mark_exclusion(),
            _ => {}
        }
    }

    fn has_sibling(&self, word: &str) -> bool {
        self.siblings(self.at).into_iter().any(|at| is(&self.tokens[at].token, word))
    }

    /// A window's `EXCLUDE …` becomes a first key of its PARTITION BY that no client could write.
    fn mark_exclusion(&mut self) {
        let Some(what) =
            ["CURRENT ROW", "GROUP", "TIES", "NO OTHERS"].into_iter().find(|what| self.reads(1, &format!("{what} )")))
        else {
            return;
        };
        let is_any = |at: &usize, words: &[&str]| words.iter().any(|word| is(&self.tokens[*at].token, word));
        let siblings = self.siblings(self.at);
        let first_clause = siblings.iter().rfind(|at| is_any(at, &["PARTITION", "ORDER", "ROWS", "RANGE", "GROUPS"]));
        let Some(&clause) = first_clause.filter(|_| siblings.iter().any(|at| is_any(at, &["ROWS", "RANGE", "GROUPS"])))
        else {
            return;
        };
        self.blank(0, 1 + what.split(' ').count().cast_signed());
        let mut place = Place { tokens: self.tokens, at: clause };
        let mark = Token::make_word(&format!("{EXCLUSION_MARK}{what}"), Some('"'));
        match place.nth(2).filter(|_| place.reads(0, "PARTITION BY")) {
            Some(first_key) => place.insert(first_key, [mark, Token::Comma]),
            None => place.insert(clause, [Token::make_keyword("PARTITION"), Token::make_keyword("BY"), mark]),
        }
    }
}

fn is_for_records(function: &str) -> bool {
    function.starts_with("json") && function.contains("_record")
}

fn is(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// sqlparser is to read `t SCHEMA AS OF x` as `t TIMESTAMP AS OF x`, with a mark before `x` that tells the two apart.
fn mark_shapes(tokens: &mut Vec<TokenWithSpan>) {
    for at in (0..tokens.len()).rev() {
        if !is(&tokens[at].token, "SCHEMA") {
            continue;
        }
        let is_solid = |(_, token): &(usize, &TokenWithSpan)| !matches!(token.token, Token::Whitespace(_));
        let before = tokens[..at].iter().enumerate().rfind(is_solid).map(|(_, token)| &token.token);
        let after: Vec<_> = tokens.iter().enumerate().skip(at + 1).filter(is_solid).take(3).collect();
        // A column or a table that is called `schema` may have the alias `of`.
        let starts_list = |word| ["SELECT", "DISTINCT", "FROM", "JOIN"].iter().any(|start| is(word, start));
        let follows_name = matches!(before, Some(word @ Token::Word(_)) if !starts_list(word));
        let [(_, as_), (_, of), (value, next)] = after[..] else { continue };
        let starts_value = match &next.token {
            Token::Word(word) => !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword),
            other => !matches!(other, Token::Comma | Token::RParen | Token::SemiColon),
        };
        if follows_name && is(&as_.token, "AS") && is(&of.token, "OF") && starts_value {
            tokens.insert(value, TokenWithSpan::new(SHAPE_MARK, next.span));
            if let Token::Word(schema) = &mut tokens[at].token {
                schema.keyword = Keyword::TIMESTAMP;
            }
        }
    }
}

/// Databricks writes `STREAM(t) WITH (…) AS s`, and sqlparser wants `STREAM(t) AS s WITH (…)`.
fn put_aliases_before_options(tokens: &mut [TokenWithSpan]) {
    for start in 0..tokens.len() {
        if !is(&tokens[start].token, "STREAM") {
            continue;
        }
        let mut ahead = tokens
            .iter()
            .map(|token| &token.token)
            .enumerate()
            .skip(start + 1)
            .filter(|(_, token)| !matches!(token, Token::Whitespace(_)));
        let mut after_parentheses = || {
            ahead.next().filter(|(_, token)| **token == Token::LParen)?;
            ahead.find(|(_, token)| **token == Token::RParen).and(ahead.next())
        };
        let Some((options, _)) = after_parentheses().filter(|(_, token)| is(token, "WITH")) else { continue };
        let (first, last) = match after_parentheses() {
            Some((at, token)) if is(token, "AS") => (at, ahead.next().map_or(at, |(name, _)| name)),
            Some((at, Token::Word(name))) if name.keyword == Keyword::NoKeyword => (at, at),
            _ => continue,
        };
        tokens[options..=last].rotate_right(last + 1 - first);
    }
}

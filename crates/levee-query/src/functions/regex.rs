//! Regular expressions with Postgres's meaning, on Rust's engine.
//!
//! The two differ in some escapes, in their flags, and in which match wins: Postgres takes the longest of those that
//! start first, where Rust takes the first alternative that fits. Back references and look-around are refused.

use std::error::Error as _;

use levee_error::{Result, error, refuse};
use regex_automata::meta::{self, Config};
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};

pub(super) struct Regex {
    first: meta::Regex,
    /// Finds the longest match from a given start. A pattern with a lazy quantifier does not want that.
    longest: Option<meta::Regex>,
}

fn build(pattern: &str, syntax: syntax::Config, kind: MatchKind) -> Result<meta::Regex> {
    meta::Regex::builder().syntax(syntax).configure(Config::new().match_kind(kind)).build(pattern).map_err(|cause| {
        let full = cause.source().map_or_else(|| cause.to_string(), ToString::to_string);
        let reason = full.rsplit("error: ").next().unwrap_or_default();
        error!(InvalidValue, "Levee cannot read this regular expression: {reason}.")
    })
}

impl Regex {
    /// With Databricks's meaning, which is Rust's as far as Rust's goes.
    pub(super) fn databricks(pattern: &str) -> Result<Self> {
        Ok(Self { first: build(pattern, syntax::Config::new(), MatchKind::LeftmostFirst)?, longest: None })
    }

    pub(super) fn postgres(pattern: &str, flags: &str) -> Result<Self> {
        let (mut syntax, mut is_literal) = (syntax::Config::new().dot_matches_new_line(true), false);
        for flag in flags.chars() {
            syntax = match flag {
                'i' | 'c' => syntax.case_insensitive(flag == 'i'),
                'x' | 't' => syntax.ignore_whitespace(flag == 'x'),
                'n' | 'm' | 'p' | 's' | 'w' => {
                    syntax.dot_matches_new_line(matches!(flag, 's' | 'w')).multi_line(matches!(flag, 'n' | 'm' | 'w'))
                }
                'R' => syntax.crlf(true),
                'U' => syntax.swap_greed(true),
                'q' => {
                    is_literal = true;
                    syntax
                }
                _ => refuse!(InvalidValue, "This function takes no flag `{flag}` for its regular expression."),
            };
        }
        let (pattern, is_lazy) = match is_literal {
            true => (pattern.chars().map(literal).collect(), false),
            false => translated(pattern, syntax.get_dot_matches_new_line()),
        };
        let longest = (!is_lazy && !syntax.get_swap_greed()).then(|| build(&pattern, syntax, MatchKind::All));
        Ok(Self { longest: longest.transpose()?, first: build(&pattern, syntax, MatchKind::LeftmostFirst)? })
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.first.is_match(text)
    }

    pub(super) fn split<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.first.split(text).map(|span| &text[span.range()])
    }

    /// How many groups it has in brackets.
    pub(super) fn groups(&self) -> usize {
        self.first.captures_len() - 1
    }

    /// The matches from a byte on. One of no characters may directly follow another.
    pub(super) fn matches<'a>(&'a self, text: &'a str, from: usize) -> impl Iterator<Item = Captures> + 'a {
        let mut next = Some(from);
        std::iter::from_fn(move || {
            let mut input = Input::new(text).range(next?..);
            if self.longest.is_some() {
                input = input.clone().range(self.first.search(&input)?.start()..).anchored(Anchored::Yes);
            }
            let regex = self.longest.as_ref().unwrap_or(&self.first);
            let mut groups = regex.create_captures();
            regex.search_captures(&input, &mut groups);
            let found = groups.get_match()?;
            let step = if found.is_empty() { text[found.end()..].chars().next().map(char::len_utf8) } else { Some(0) };
            next = step.map(|step| found.end() + step);
            Some(groups)
        })
    }
}

fn literal(sign: char) -> String {
    format!("\\x{{{:x}}}", u32::from(sign))
}

/// A pattern of Postgres in Rust's spelling, and whether it has a lazy quantifier. `\b` stays the edge of a word.
fn translated(pattern: &str, spans_lines: bool) -> (String, bool) {
    let (mut spelled, mut rest, mut is_lazy, mut after_quantifier) = (String::new(), pattern, false, false);
    while let Some(sign) = take(&mut rest) {
        is_lazy |= sign == '?' && after_quantifier;
        after_quantifier = matches!(sign, '*' | '+' | '?' | '}');
        match sign {
            '\\' => spelled += &escape(take(&mut rest)),
            '[' => spelled += &bracket(&mut rest, spans_lines),
            '{' if !rest.starts_with(|next: char| next.is_ascii_digit()) && !ends_in_escape(&spelled) => {
                spelled += &literal(sign);
            }
            _ => spelled.push(sign),
        }
    }
    (spelled, is_lazy)
}

fn take(text: &mut &str) -> Option<char> {
    text.chars().next().inspect(|sign| *text = &text[sign.len_utf8()..])
}

/// Whether a brace would belong to an escape such as `\p{Greek}`.
fn ends_in_escape(spelled: &str) -> bool {
    ["\\p", "\\P", "\\x", "\\u", "\\b"].iter().any(|escape| spelled.ends_with(escape))
}

fn escape(sign: Option<char>) -> String {
    match sign {
        Some('m') => "\\b{start}".into(),
        Some('M') => "\\b{end}".into(),
        Some('y') => "\\b".into(),
        Some('Y') => "\\B".into(),
        Some('Z') => "\\z".into(),
        Some(sign) if sign.is_alphanumeric() => format!("\\{sign}"),
        Some(sign) => literal(sign),
        None => "\\".into(),
    }
}

/// The set whose `[` has been read. Postgres has no sets inside sets, and no operators on them.
fn bracket(rest: &mut &str, spans_lines: bool) -> String {
    let is_negated = rest.strip_prefix('^').map(|after| *rest = after).is_some();
    let mut members = String::new();
    while let Some(sign) = take(rest) {
        match sign {
            ']' if !members.is_empty() => {
                let newline = if is_negated && !spans_lines { "[\\n]" } else { "" };
                return format!("[{}[{members}]{newline}]", if is_negated { "^" } else { "" });
            }
            '[' if let Some((class, after)) = rest.strip_prefix(':').and_then(|class| class.split_once(":]")) => {
                members += &named_class(class);
                *rest = after;
            }
            '\\' => members += &escape(take(rest)),
            '-' if !members.is_empty() && !members.ends_with('-') && !rest.starts_with(']') => members.push('-'),
            '[' | ']' | '&' | '~' | '^' | '-' | ' ' | '#' => members += &literal(sign),
            _ => members.push(sign),
        }
    }
    format!("[{members}")
}

/// Rust's classes of these names hold only ASCII.
fn named_class(name: &str) -> String {
    match name {
        "alpha" | "upper" | "lower" | "space" => format!("\\p{{{name}}}"),
        "alnum" => "\\p{alpha}0-9".into(),
        "word" => "\\w".into(),
        "ascii" | "blank" | "cntrl" | "digit" | "graph" | "print" | "punct" | "xdigit" => format!("[:{name}:]"),
        _ => "\\p{unknown class}".into(),
    }
}

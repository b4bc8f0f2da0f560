//! Functions that take a LIKE pattern or a regular expression.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Result, refuse};
use regex_automata::util::captures::Captures;

use super::call::{Body, Call};
use super::dates::Cached;
use super::regex::Regex;

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("like_escape", like_escape),
    ("rlike", rlike),
    ("split", split),
    ("regexp_like", regexp_like),
    ("regexp_match", regexp_match),
    ("regexp_replace", regexp_replace),
    ("regexp_count", regexp_count),
    ("regexp_instr", regexp_instr),
    ("regexp_split_to_array", regexp_split_to_array),
    ("regexp_substring", regexp_substring),
];

/// The arguments of a function of Postgres in one row: a text, a pattern, and then texts and numbers.
struct Search<'a> {
    text: &'a str,
    regex: &'a Regex,
    /// Whether the flags have `g`.
    is_global: bool,
    numbers: Vec<i64>,
}

/// The last pattern that was compiled, with its flags.
#[derive(Default)]
struct Searcher(Option<(String, String, Regex)>);

impl Searcher {
    /// The flags are the text, if there is one, among the arguments from `flags_from` on.
    fn read<'a>(&'a mut self, call: &'a Call<'_>, row: usize, flags_from: usize) -> Result<Search<'a>> {
        let is_text = |argument: &usize| *call.arguments[*argument].data_type() == ArrowType::Utf8;
        let flags = (flags_from..call.arguments.len()).find(is_text).map_or("", |argument| call.text(argument, row));
        let numbers = (2..call.arguments.len()).filter(|argument| !is_text(argument));
        let (pattern, is_global) = (call.text(1, row), flags_from == AFTER_REPLACEMENT && flags.contains('g'));
        let known = match self.0.take() {
            Some(known) if known.0 == pattern && known.1 == flags => known,
            _ => {
                let others = if is_global { flags.replace('g', "") } else { flags.to_owned() };
                (pattern.to_owned(), flags.to_owned(), Regex::postgres(pattern, &others)?)
            }
        };
        let numbers = numbers.map(|argument| call.long(argument, row)).collect();
        Ok(Search { text: call.text(0, row), regex: &self.0.insert(known).2, is_global, numbers })
    }
}

const AFTER_PATTERN: usize = 2;
const AFTER_REPLACEMENT: usize = 3;

impl<'a> Search<'a> {
    /// One of the numbers. The least that it may be is also what it is if left out.
    fn number(&self, position: usize, least: usize, what: &str) -> Result<usize> {
        match self.numbers.get(position).map_or(Ok(least), |number| usize::try_from(*number)) {
            Ok(number) if number >= least => Ok(number),
            _ => refuse!(InvalidValue, "{what} must be at least {least}."),
        }
    }

    /// The matches from the character that the first number names.
    fn matches(&self) -> Result<impl Iterator<Item = Captures> + 'a> {
        let (text, regex, start) = (self.text, self.regex, self.number(0, 1, "The start of a search")?);
        let from = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(start - 1);
        Ok(from.into_iter().flat_map(move |from| regex.matches(text, from)))
    }

    fn group(&self, found: &Captures, number: usize) -> Option<&'a str> {
        found.get_group(number).map(|span| &self.text[span.range()])
    }
}

fn searched<A, T>(
    call: &Call<'_>,
    flags_from: usize,
    value: impl Fn(Search<'_>, usize) -> Result<Option<T>>,
) -> Result<ArrayRef>
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    let mut searcher = Searcher::default();
    call.map::<A, T>(|row| value(searcher.read(call, row, flags_from)?, row))
}

/// An array of texts for each row in which no argument is NULL.
fn lists(
    call: &Call<'_>,
    mut append: impl FnMut(usize, &mut ListBuilder<StringBuilder>) -> Result<()>,
) -> Result<ArrayRef> {
    let (mut lists, nulls) = (ListBuilder::new(StringBuilder::new()), call.nulls());
    for row in 0..call.rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            lists.append_null()
        } else {
            append(row, &mut lists)?
        }
    }
    Ok(Arc::new(lists.finish()))
}

/// A pattern of `LIKE … ESCAPE c`, spelled with the backslash that Arrow knows.
fn like_escape(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        let (mut spelled, mut signs, escape) = (String::new(), call.text(0, row).chars(), call.text(1, row));
        if escape.chars().count() > 1 {
            refuse!(InvalidValue, "ESCAPE takes one character, not '{escape}'.");
        }
        while let Some(sign) = signs.next() {
            match escape.starts_with(sign).then(|| signs.next()) {
                Some(None) => refuse!(InvalidValue, "A LIKE pattern cannot end with its escape character."),
                Some(Some(literal)) => spelled.extend(['\\', literal]),
                None => spelled.extend((sign == '\\').then_some('\\').into_iter().chain([sign])),
            }
        }
        Ok(Some(spelled))
    })
}

fn rlike(call: &Call<'_>) -> Result<ArrayRef> {
    let mut patterns = Cached::new();
    call.map::<BooleanArray, _>(|row| {
        Ok(Some(patterns.get(call.text(1, row), Regex::databricks)?.is_match(call.text(0, row))))
    })
}

fn split(call: &Call<'_>) -> Result<ArrayRef> {
    let mut separators = Cached::new();
    lists(call, |row, lists| {
        let parts = separators.get(call.text(1, row), Regex::databricks)?.split(call.text(0, row));
        lists.append_value(parts.filter(|part| !call.text(1, row).is_empty() || !part.is_empty()).map(Some));
        Ok(())
    })
}

fn regexp_like(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<BooleanArray, _>(call, AFTER_PATTERN, |search, _| Ok(Some(search.regex.is_match(search.text))))
}

fn regexp_count(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<Int64Array, _>(call, AFTER_PATTERN, |search, _| Ok(i64::try_from(search.matches()?.count()).ok()))
}

/// The numbers are the start, which match, whether its end is wanted, and which group. The third is left out if the
/// flags stand in its place.
fn regexp_instr(call: &Call<'_>) -> Result<ArrayRef> {
    let has_end = call.arguments.get(4).is_some_and(|fifth| *fifth.data_type() == ArrowType::Int64);
    searched::<Int64Array, _>(call, AFTER_PATTERN, |search, _| {
        let wants_end = match search.numbers.get(2).filter(|_| has_end) {
            None | Some(0) => false,
            Some(1) => true,
            Some(_) => refuse!(InvalidValue, "`regexp_instr` takes 0 for the start of a match, or 1 for its end."),
        };
        let group = search.number(2 + usize::from(has_end), 0, "The number of a group")?;
        let found = search.matches()?.nth(search.number(1, 1, "The number of a match")? - 1);
        let span = found.and_then(|found| found.get_group(group));
        let position =
            span.map(|span| search.text[..if wants_end { span.end } else { span.start }].chars().count() + 1);
        Ok(i64::try_from(position.unwrap_or(0)).ok())
    })
}

/// `substring(text FROM pattern)`: the first group of the match, or all of it if there is no group.
fn regexp_substring(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<StringArray, _>(call, AFTER_PATTERN, |search, _| {
        Ok(search
            .matches()?
            .next()
            .and_then(|found| search.group(&found, search.regex.groups().min(1)))
            .map(str::to_owned))
    })
}

fn regexp_match(call: &Call<'_>) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    lists(call, |row, lists| {
        let search = searcher.read(call, row, AFTER_PATTERN)?;
        let groups = search.regex.groups().min(1)..=search.regex.groups();
        let (found, search) = (search.matches()?.next(), &search);
        lists.append_option(found.map(|found| groups.map(move |number| search.group(&found, number))));
        Ok(())
    })
}

/// A match of no characters does not split at either end of the text, or just after another match.
fn regexp_split_to_array(call: &Call<'_>) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    lists(call, |row, lists| {
        let (search, mut start) = (searcher.read(call, row, AFTER_PATTERN)?, 0);
        for found in search.matches()?.filter_map(|found| found.get_match()) {
            if found.start() < search.text.len() && found.end() > start {
                lists.values().append_value(&search.text[start..found.start()]);
                start = found.end();
            }
        }
        lists.values().append_value(&search.text[start..]);
        lists.append(true);
        Ok(())
    })
}

/// The numbers are the start, and which match, with 0 for all.
fn regexp_replace(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<StringArray, _>(call, AFTER_REPLACEMENT, |search, row| {
        let first_or_all = usize::from(!search.is_global);
        let which = if search.numbers.len() > 1 { search.number(1, 0, "The number of a match")? } else { first_or_all };
        let matches = search.matches()?.skip(which.saturating_sub(1)).take(if which == 0 { usize::MAX } else { 1 });
        let (mut replaced, mut start) = (String::new(), 0);
        for (span, found) in matches.filter_map(|found| Some((found.get_group(0)?, found))) {
            replaced += &search.text[start..span.start];
            expand(call.text(2, row), &search, &found, &mut replaced);
            start = span.end;
        }
        Ok(Some(replaced + &search.text[start..]))
    })
}

/// `\1` is a group and `\&` the match. In a replacement without a backslash, `$1` and `${1}` are a group too, if the
/// pattern has it.
fn expand(replacement: &str, search: &Search<'_>, found: &Captures, out: &mut String) {
    let (mut rest, takes_dollars) = (replacement.as_bytes(), !replacement.contains('\\'));
    let is_group = |digit: &u8| {
        takes_dollars && digit.is_ascii_digit() && search.regex.groups() >= usize::from(digit - b'0').max(1)
    };
    while !rest.is_empty() {
        let group = |digit: &u8| search.group(found, usize::from(digit - b'0')).unwrap_or_default();
        let plain = &replacement[replacement.len() - rest.len()..];
        let (text, length) = match rest {
            [b'\\', b'\\', ..] => ("\\", 2),
            [b'\\', b'&', ..] => (group(&b'0'), 2),
            [b'\\', digit @ b'1'..=b'9', ..] => (group(digit), 2),
            [b'$', digit, ..] if is_group(digit) => (group(digit), 2),
            [b'$', b'{', digit, b'}', ..] if is_group(digit) => (group(digit), 4),
            _ => (&plain[..plain.ceil_char_boundary(1)], plain.ceil_char_boundary(1)),
        };
        out.push_str(text);
        rest = &rest[length..];
    }
}

//! Functions that take a LIKE pattern or a regular expression.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType as ArrowType;
use levee_error::{Result, refuse};

use super::call::{Body, Cached, Call};
use super::regex::{Groups, Regex, of_similar, whole};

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
    ("regexp_substr", regexp_substr),
    ("regexp_matches", regexp_matches),
    ("regexp_extract_all", regexp_extract_all),
    ("similar_to_escape", |call| {
        call.map::<StringArray, _>(|row| of_similar(call.text(0, row), call.text(1, row)).map(Some))
    }),
];

/// The arguments of a function of Postgres in one row: a text, a pattern, and then texts and numbers.
struct Search<'a> {
    text: &'a str,
    regex: &'a Regex,
    /// Whether the flags have `g`.
    is_global: bool,
    /// Whether they have `J`, for Java's meaning.
    is_java: bool,
    numbers: Vec<i64>,
}

/// The last pattern that was compiled, with its flags.
#[derive(Default)]
struct Searcher(Option<(String, String, Regex)>);

impl Searcher {
    /// The flags are the text, if there is one, among the arguments from `flags_from` on.
    fn read<'a>(&'a mut self, call: &'a Call<'_>, row: usize, (flags_from, takes_global): Flags) -> Result<Search<'a>> {
        let is_text = |argument: &usize| *call.arguments[*argument].data_type() == ArrowType::Utf8;
        let flags = (flags_from..call.arguments.len()).find(is_text).map_or("", |argument| call.text(argument, row));
        let numbers = (2..call.arguments.len()).filter(|argument| !is_text(argument));
        let (pattern, is_global) = (call.text(1, row), takes_global && flags.contains('g'));
        let known = match self.0.take() {
            Some(known) if known.0 == pattern && known.1 == flags => known,
            _ => {
                let others = if is_global { flags.replace('g', "") } else { flags.to_owned() };
                (pattern.to_owned(), flags.to_owned(), Regex::postgres(pattern, &others)?)
            }
        };
        let numbers = numbers.map(|argument| call.long(argument, row)).collect();
        Ok(Search {
            text: call.text(0, row),
            regex: &self.0.insert(known).2,
            is_global,
            is_java: flags.contains('J'),
            numbers,
        })
    }
}

/// The first argument that may be the flags, and whether those may have `g`.
type Flags = (usize, bool);

const AFTER_PATTERN: Flags = (2, false);
const AFTER_REPLACEMENT: Flags = (3, true);

impl<'a> Search<'a> {
    /// One of the numbers. The least that it may be is also what it is if left out.
    fn number(&self, position: usize, least: usize, what: &str) -> Result<usize> {
        match self.numbers.get(position).map_or(Ok(least), |number| usize::try_from(*number)) {
            Ok(number) if number >= least => Ok(number),
            _ => refuse!(InvalidValue, "{what} must be at least {least}."),
        }
    }

    /// At most so many matches, from the character that the first number names.
    fn matches(&self, most: usize) -> Result<Vec<Groups>> {
        let start = self.number(0, 1, "The start of a search")?;
        let from = self.text.char_indices().map(|(at, _)| at).chain([self.text.len()]).nth(start - 1);
        from.map_or(Ok(Vec::new()), |from| self.regex.matches(self.text, from, most))
    }

    /// Where a group lies in the match that the second number names.
    fn span(&self, group: usize) -> Result<Option<std::ops::Range<usize>>> {
        let which = self.number(1, 1, "The number of a match")?;
        let group = if group == 1 && self.regex.groups() == 0 { 0 } else { group };
        Ok(self.matches(which)?.get(which - 1).and_then(|found| found.get(group)?.clone()))
    }

    fn group(&self, found: &Groups, number: usize) -> Option<&'a str> {
        Some(&self.text[found.get(number)?.clone()?])
    }

    /// The groups of a match, or the match itself if there is none.
    fn groups(&self, found: &Groups) -> Vec<Option<String>> {
        let numbers = self.regex.groups().min(1)..=self.regex.groups();
        numbers.map(|number| self.group(found, number).map(str::to_owned)).collect()
    }
}

fn searched<A, T>(
    call: &Call<'_>,
    flags: Flags,
    value: impl Fn(Search<'_>, usize) -> Result<Option<T>>,
) -> Result<ArrayRef>
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    let mut searcher = Searcher::default();
    call.map::<A, T>(|row| value(searcher.read(call, row, flags)?, row))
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
        patterns.get(call.text(1, row), Regex::databricks)?.is_match(call.text(0, row)).map(Some)
    })
}

/// Into at most so many parts, if the third argument is positive. An empty match does not split at the start.
fn split(call: &Call<'_>) -> Result<ArrayRef> {
    let mut separators = Cached::new();
    call.lists(|row| {
        let (text, separator, mut start) = (call.text(0, row), call.text(1, row), 0);
        let found = separators.get(separator, Regex::databricks)?.matches(text, 0, usize::MAX)?;
        let cuts =
            found.iter().map(whole).filter(|cut| cut.end > 0 && !(separator.is_empty() && cut.end == text.len()));
        let most = usize::try_from(i64::from(call.int(2, row)) - 1).unwrap_or(usize::MAX);
        let mut parts: Vec<_> =
            cuts.take(most).map(|cut| Some(&text[std::mem::replace(&mut start, cut.end)..cut.start])).collect();
        parts.push(Some(&text[start..]));
        Ok(Some(parts))
    })
}

/// One group of each match, under Java's meaning. A group that took no part is empty.
fn regexp_extract_all(call: &Call<'_>) -> Result<ArrayRef> {
    let mut patterns = Cached::new();
    call.lists(|row| {
        let (text, regex, number) =
            (call.text(0, row), patterns.get(call.text(1, row), Regex::databricks)?, call.int(2, row));
        let group = |found: Groups| match usize::try_from(number).ok().and_then(|number| found.get(number)) {
            Some(span) => Ok(Some(&text[span.clone().unwrap_or_default()])),
            None => {
                refuse!(InvalidValue, "The regular expression has {} groups, and so no group {number}.", regex.groups())
            }
        };
        regex.matches(text, 0, usize::MAX)?.into_iter().map(group).collect::<Result<_>>().map(Some)
    })
}

fn regexp_like(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<BooleanArray, _>(call, AFTER_PATTERN, |search, _| search.regex.is_match(search.text).map(Some))
}

fn regexp_count(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<Int64Array, _>(
        call,
        AFTER_PATTERN,
        |search, _| Ok(i64::try_from(search.matches(usize::MAX)?.len()).ok()),
    )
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
        let span = search.span(search.number(2 + usize::from(has_end), 0, "The number of a group")?)?;
        let position =
            span.map(|span| search.text[..if wants_end { span.end } else { span.start }].chars().count() + 1);
        Ok(i64::try_from(position.unwrap_or(0)).ok())
    })
}

/// The numbers are the start, which match, and which group.
fn regexp_substr(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<StringArray, _>(call, AFTER_PATTERN, |search, _| {
        Ok(search.span(search.number(2, 0, "The number of a group")?)?.map(|span| search.text[span].to_owned()))
    })
}

/// `substring(text FROM pattern)`: the first group of the match, or all of it if there is no group.
fn regexp_substring(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<StringArray, _>(call, AFTER_PATTERN, |search, _| {
        Ok(search.span(1)?.map(|span| search.text[span].to_owned()))
    })
}

fn regexp_match(call: &Call<'_>) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    call.lists(|row| {
        let search = searcher.read(call, row, AFTER_PATTERN)?;
        Ok(search.matches(1)?.first().map(|found| search.groups(found)))
    })
}

/// The groups of the first match, or under the flag `g` of each.
fn regexp_matches(call: &Call<'_>) -> Result<ArrayRef> {
    let (mut searcher, nulls) = (Searcher::default(), call.nulls());
    let mut lists = ListBuilder::new(ListBuilder::new(StringBuilder::new()));
    for row in 0..call.rows {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            let search = searcher.read(call, row, (AFTER_PATTERN.0, true))?;
            let found = search.matches(if search.is_global { usize::MAX } else { 1 })?;
            found.iter().for_each(|found| lists.values().append_value(search.groups(found)));
        }
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}

/// A match of no characters does not split at either end of the text, or just after another match.
fn regexp_split_to_array(call: &Call<'_>) -> Result<ArrayRef> {
    let mut searcher = Searcher::default();
    call.lists(|row| {
        let (text, mut parts, mut start) = (call.text(0, row), Vec::new(), 0);
        for found in searcher.read(call, row, AFTER_PATTERN)?.matches(usize::MAX)?.iter().map(whole) {
            if found.start < text.len() && found.end > start {
                parts.push(Some(&text[std::mem::replace(&mut start, found.end)..found.start]));
            }
        }
        parts.push(Some(&text[start..]));
        Ok(Some(parts))
    })
}

/// The numbers are the start, and which match, with 0 for all.
fn regexp_replace(call: &Call<'_>) -> Result<ArrayRef> {
    searched::<StringArray, _>(call, AFTER_REPLACEMENT, |search, row| {
        let first_or_all = usize::from(!search.is_global);
        let which = if search.numbers.len() > 1 { search.number(1, 0, "The number of a match")? } else { first_or_all };
        let matches = search.matches(if which == 0 { usize::MAX } else { which })?;
        let (mut replaced, mut start) = (String::new(), 0);
        for (span, found) in matches.iter().skip(which.saturating_sub(1)).map(|found| (whole(found), found)) {
            replaced += &search.text[start..span.start];
            expand(call.text(2, row), &search, found, &mut replaced);
            start = span.end;
        }
        Ok(Some(replaced + &search.text[start..]))
    })
}

/// `\1` is a group and `\&` the match. In a replacement without a backslash, `$1` and `${1}` are a group too, if the
/// pattern has it. In Java's, only those are, and a backslash escapes any character.
fn expand(replacement: &str, search: &Search<'_>, found: &Groups, out: &mut String) {
    let (mut rest, takes_dollars) = (replacement.as_bytes(), search.is_java || !replacement.contains('\\'));
    let is_group = |digit: &u8| {
        takes_dollars
            && digit.is_ascii_digit()
            && search.regex.groups() >= usize::from(digit - b'0').max(usize::from(!search.is_java))
    };
    while !rest.is_empty() {
        let group = |digit: &u8| search.group(found, usize::from(digit - b'0')).unwrap_or_default();
        let plain = &replacement[replacement.len() - rest.len()..];
        let (text, length) = match rest {
            [b'\\', _, ..] if search.is_java => (&plain[1..plain.ceil_char_boundary(2)], plain.ceil_char_boundary(2)),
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

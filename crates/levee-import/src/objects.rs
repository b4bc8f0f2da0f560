//! Taking JSON text apart into objects and their members. Values stay text, so that a number keeps all its digits.
//!
//! Objects may follow each other, on one line each or on several, or stand in an array. A malformed one among those
//! that follow each other is a bad row, which ends before the next line that could start one. In an array nothing tells
//! where it ends, so there it makes the file unreadable.

use std::borrow::Cow;
use std::sync::LazyLock;

use levee_error::{Error, Result, error};
use memchr::{memchr, memchr2, memchr3, memmem, memrchr2};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::Chunk;
use crate::dialect::count_lines;

/// A JSON value's text, or nothing for `null`.
pub(crate) type Value<'a> = Option<&'a str>;
/// An object's members in their order, repeated ones too.
pub(crate) type Members<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

/// A string, or outside one what Python writes for a float that JSON lacks.
static STRING_OR_NON_FINITE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\\n]|\\.)*"|(-?Infinity\b|NaN\b)"#).ok());

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Gives the last member's value.
struct Collector<'m, 'a>(&'m mut Members<'a>);

impl<'a> Visitor<'a> for Collector<'_, 'a> {
    type Value = Option<&'a str>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut last = None;
        while let Some((Text(name), value)) = object.next_entry::<_, &RawValue>()? {
            last = Some(value.get());
            self.0.push((name, last.filter(|value| *value != "null")));
        }
        Ok(last)
    }
}

/// Puts the members of the object at the start of a text in `members`, and returns its length.
pub(crate) fn split_object<'a>(text: &'a str, members: &mut Members<'a>) -> serde_json::Result<usize> {
    members.clear();
    let last = serde_json::Deserializer::from_str(text).deserialize_map(Collector(members))?;
    let after_last = last.map_or(0, |value| value.as_ptr().addr() + value.len() - text.as_ptr().addr());
    Ok(text[after_last..].find('}').map_or(text.len(), |closing| after_last + closing + 1))
}

/// The elements of an array. Nothing for any other value.
pub(crate) fn elements(value: &str) -> Option<impl Iterator<Item = Value<'_>>> {
    let elements = serde_json::from_str::<Vec<Option<&RawValue>>>(value).ok()?;
    Some(elements.into_iter().map(|element| element.map(RawValue::get)))
}

/// A string's characters, or any other value's JSON. Nothing for a string with half of a surrogate pair.
#[inline]
pub(crate) fn unquoted(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if memchr(b'\\', inside.as_bytes()).is_some() => {
            serde_json::from_str(value).ok().map(|Text(text)| text)
        }
        inside => Some(inside.unwrap_or(value).into()),
    }
}

/// The text with each bare `NaN` or `Infinity` as a string, which is how Levee itself writes them.
pub(crate) fn with_quoted_non_finite(text: &str) -> Cow<'_, str> {
    let has_one = ["NaN", "Infinity"].iter().any(|word| memmem::find(text.as_bytes(), word.as_bytes()).is_some());
    let quoted =
        |found: &Captures<'_>| found.get(1).map_or(found[0].to_owned(), |word| format!("\"{}\"", word.as_str()));
    let Some(pattern) = has_one.then(|| STRING_OR_NON_FINITE.as_ref()).flatten() else { return text.into() };
    pattern.replace_all(text, quoted)
}

/// Where the last whole object ends, in a text that starts before one.
pub(crate) fn last_boundary(text: &[u8]) -> Option<usize> {
    // No string holds a line break, and inside a value an object comes only after one of three signs.
    let starts_object = |at: &usize| {
        text.get(at + 1) == Some(&b'{')
            && text[..*at].trim_ascii_end().last().is_some_and(|sign| !b",:[".contains(sign))
    };
    let last_break = |end: usize| memrchr2(b'\n', b'\r', &text[..end]);
    let by_line = std::iter::successors(last_break(text.len()), |at| last_break(*at)).find(starts_object);
    by_line.map(|at| at + 1).or_else(|| last_closing_brace(text))
}

fn last_closing_brace(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth, mut found) = (0, 0_usize, None);
    while let Some(next) = text.get(at..).and_then(|rest| memchr3(b'{', b'}', b'"', rest)) {
        at += next + 1;
        match text[at - 1] {
            b'{' => depth += 1,
            b'}' => {
                depth = depth.saturating_sub(1);
                found = (depth == 0 && at < text.len()).then_some(at).or(found);
            }
            _ => loop {
                let Some(next) = text.get(at..).and_then(|rest| memchr3(b'"', b'\\', b'\n', rest)) else {
                    return found;
                };
                at += next + 1;
                if text[at - 1] != b'\\' {
                    break;
                }
                at += 1;
            },
        }
    }
    found
}

/// A position among the objects of a chunk.
pub(crate) struct Objects<'a> {
    text: &'a str,
    is_array: bool,
    /// Whether the text has to end with the array's closing bracket.
    ends_array: bool,
    /// Where the present one starts.
    start: usize,
    pub line: u64,
    pub written: &'a str,
    pub members: Members<'a>,
    /// Why it is no object.
    pub fault: Option<Error>,
}

impl<'a> Objects<'a> {
    /// `text` is the chunk's, [with its non-finite numbers quoted](with_quoted_non_finite).
    pub(crate) fn new(text: &'a str, chunk: &Chunk, is_array: bool) -> Self {
        let ends_array = is_array && chunk.last;
        Self { text, is_array, ends_array, start: 0, line: chunk.line, written: "", members: Vec::new(), fault: None }
    }

    /// Has the present object be the one member of a row, if it is given a name for that.
    pub(crate) fn make_single(&mut self, name: Option<&str>) {
        if let Some(name) = name.filter(|_| self.fault.is_none()) {
            self.members = vec![(name.to_owned().into(), Some(self.written))];
        }
    }

    /// Moves to the next one, and returns whether there is one. Fails if an array is malformed.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        let is_between =
            |sign: char| sign.is_ascii_whitespace() || sign == ',' || (self.is_array && "[]".contains(sign));
        let rest = self.text[self.start + self.written.len()..].trim_start_matches(is_between);
        let start = self.text.len() - rest.len();
        self.line += count_lines(&self.text.as_bytes()[self.start..start]);
        (self.start, self.written, self.fault) = (start, "", None);
        if rest.is_empty() {
            if self.ends_array && !self.text.trim_ascii_end().ends_with(']') {
                return Err(error!(BadCopyData, "The array is never closed: the file ends on line {}.", self.line));
            }
            return Ok(false);
        }
        let length = match split_object(rest, &mut self.members) {
            Ok(length) => length,
            Err(cause) => self.pass_over(rest, &cause)?,
        };
        self.written = &rest[..length];
        Ok(true)
    }

    /// Notes why the text at the present position is no object, and returns its length.
    fn pass_over(&mut self, rest: &str, cause: &serde_json::Error) -> Result<usize> {
        self.members.clear();
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        let other_value = values.next().and_then(Result::ok).filter(|_| !rest.starts_with('{'));
        let (line, words) = (self.line, cause.to_string());
        let fault = match rest.starts_with('{') {
            true => {
                let what = words.rsplit_once(" at line ").map_or(&*words, |(what, _)| what);
                error!(BadCopyData, "The JSON object that starts on line {line} is malformed: {what}.")
            }
            false => error!(BadCopyData, "What stands on line {line} is not a JSON object.").with_hint(
                "Each row is an object such as {\"id\": 1}. If a title stands above them, set the option skipRows.",
            ),
        };
        let length = match other_value {
            _ if !self.is_array => self.malformed_length(rest),
            Some(value) => value.get().len(),
            None => return Err(fault),
        };
        self.fault = Some(fault);
        Ok(length)
    }

    /// A malformed object has its line, and any that follow which are indented or start with a name or a closing sign.
    fn malformed_length(&self, rest: &str) -> usize {
        let end_of_line =
            |from: usize| memchr2(b'\n', b'\r', &rest.as_bytes()[from..]).map_or(rest.len(), |at| from + at);
        let indentation = self.text[..self.start].bytes().rev().take_while(|byte| b" \t".contains(byte)).count();
        let mut end = end_of_line(0);
        loop {
            let line = rest[end..].trim_start_matches(['\n', '\r']);
            let filled = line.trim_start_matches([' ', '\t']);
            if !rest.starts_with('{')
                || (line.len() - filled.len() <= indentation && !filled.starts_with(['"', '}', ']']))
            {
                return end;
            }
            end = end_of_line(rest.len() - filled.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value as Json, json};

    use super::*;

    fn objects(text: &str, line: u64, is_array: bool) -> Vec<(u64, String)> {
        let chunk = Chunk { text: String::new(), line, first: false, last: false };
        let (mut objects, mut found) = (Objects::new(text, &chunk, is_array), Vec::new());
        while objects.advance().unwrap() {
            found.push((objects.line, objects.written.to_owned()));
        }
        found
    }

    fn object() -> impl Strategy<Value = Json> {
        let value = "[a{}\"\\\\,\n]{0,4}".prop_map(Json::from).prop_recursive(3, 8, 3, |inner| {
            prop_oneof![
                inner.clone().prop_map(|one| json!({"k": one})),
                prop::collection::vec(inner, 0..3).prop_map(Json::from)
            ]
        });
        value.prop_map(|value| json!({"a": value}))
    }

    #[test]
    fn a_malformed_object_takes_no_other_with_it() {
        let found = objects("{\"a\":\n{\"b\": 1}\nno\n{\n  \"c\": [\n    {\"d\" 2}\n  ]\n}\n{}", 1, false);
        assert_eq!(found.iter().map(|(line, _)| *line).collect::<Vec<_>>(), [1, 2, 3, 4, 9]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cut_changes_no_object(rows in prop::collection::vec(object(), 1..5), layout in 0..6_usize, seen in any::<prop::sample::Index>()) {
            let written = |row: &Json| if layout % 2 == 0 { row.to_string() } else { format!("{row:#}").replace("  ", "") };
            let text = rows.iter().map(written).collect::<Vec<_>>().join(["\n", "", ",\n"][layout / 2]);
            let (text, is_array) = if layout / 2 == 2 { (format!("[{text}]"), true) } else { (text, false) };
            let (before, after) = text.split_at(last_boundary(&text.as_bytes()[..=seen.index(text.len())]).unwrap_or(0));
            let apart = [objects(before, 1, is_array), objects(after, 1 + count_lines(before.as_bytes()), is_array)].concat();
            prop_assert_eq!(apart.iter().map(|(_, row)| serde_json::from_str(row).unwrap()).collect::<Vec<Json>>(), rows);
            prop_assert_eq!(apart, objects(&text, 1, is_array));
        }
    }
}

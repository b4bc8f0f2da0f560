//! Taking lines of delimited text apart into fields.
//!
//! This is Postgres's CSV and not a library's: an empty field is NULL and a quoted empty one is not, and a quote that
//! is never closed is an error. So `1,,"","a ""b"""` has the fields `1`, NULL, the empty string and `a "b"`.

use std::borrow::Cow;

use levee_error::{Error, error};
use memchr::{memchr_iter, memchr2};

use crate::dialect::{break_length, closing_quote, count_lines, escapes};
use crate::{Dialect, Quoting};

/// A position among the records of a chunk.
pub struct Records<'a> {
    dialect: &'a Dialect,
    /// The bytes at which the scan of a field stops, each repeated to fill a word.
    special: [u64; 4],
    text: &'a str,
    at: usize,
    next_line: u64,
    /// The line that the present record starts on.
    pub line: u64,
    /// The present record as it stands in the text, without its line break.
    pub written: &'a str,
    /// Its fields, without quotes or escapes. NULL is `None`.
    pub fields: Vec<Option<Cow<'a, str>>>,
    /// Why it is malformed: a quote is never closed, text follows a closing quote, or an escape is not UTF-8.
    pub fault: Option<Error>,
}

impl<'a> Records<'a> {
    /// The position before the first record of a text that starts on this line.
    pub fn new(text: &'a str, line: u64, dialect: &'a Dialect) -> Self {
        let marker = match dialect.quoting {
            Quoting::None => b'\n',
            Quoting::Backslash => b'\\',
            Quoting::Quotes { quote, .. } => quote,
        };
        let special = [dialect.delimiter, b'\n', b'\r', marker].map(|byte| u64::from_le_bytes([byte; 8]));
        Self { dialect, special, text, at: 0, next_line: line, line: 0, written: "", fields: Vec::new(), fault: None }
    }

    /// Moves to the next record, and returns whether there is one.
    pub fn advance(&mut self) -> bool {
        let bytes = self.text.as_bytes();
        let start = self.at;
        if start >= bytes.len() {
            return false;
        }
        self.line = self.next_line;
        self.fields.clear();
        self.fault = None;
        loop {
            let end = self.next_special();
            if !self.dialect.is_padded && bytes.get(end).is_some_and(|byte| self.dialect.ends_field(*byte)) {
                let plain = &self.text[std::mem::replace(&mut self.at, end)..end];
                let is_null = self.dialect.nulls.iter().any(|null| null == plain);
                self.fields.extend([(!is_null).then_some(Cow::Borrowed(plain))]);
            } else {
                let field = self.field();
                self.fields.push(field);
            }
            if bytes.get(self.at) != Some(&self.dialect.delimiter) {
                break;
            }
            self.at += 1;
        }
        self.written = &self.text[start..self.at];
        self.at += break_length(&bytes[self.at..]);
        self.next_line += 1;
        true
    }

    /// Moves to the next record that is a row. Excel saves an empty row as delimiters alone, which is one only if the
    /// reader `keeps_nulls`.
    pub(crate) fn advance_to_row(&mut self, keeps_nulls: bool) -> bool {
        while self.advance() {
            if !self.is_blank() && (keeps_nulls || !self.is_only_delimiters()) {
                return true;
            }
        }
        false
    }

    /// Whether the present record has nothing but delimiters, and so is NULL throughout.
    pub fn is_only_delimiters(&self) -> bool {
        self.written.len() < self.fields.len() && self.fields.iter().all(Option::is_none)
    }

    /// Whether the present record is a line of nothing but white space.
    pub fn is_blank(&self) -> bool {
        self.fields.len() == 1 && self.written.trim_ascii().is_empty()
    }

    /// The text after this record.
    pub fn rest(&self) -> &str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The fields as a header's names.
    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|name| name.as_deref().unwrap_or_default().trim()).collect()
    }

    /// The error for a record with another number of fields than `wanted`. `hint` serves if no other delimiter fits.
    pub fn field_count_error(&self, wanted: usize, hint: &str) -> Error {
        let separates = |(other, _): &(Dialect, _)| {
            memchr_iter(other.delimiter, self.written.as_bytes()).count() + 1 >= wanted.max(2)
        };
        let hint = match self.dialect.lookalikes().find(separates) {
            Some((_, "','")) if self.dialect.quoting == Quoting::Backslash => {
                "It looks like CSV: add the option FORMAT csv.".to_owned()
            }
            Some((_, spelled)) => {
                format!("Its values seem to be separated by {spelled}: set the option DELIMITER to {spelled}.")
            }
            None => hint.to_owned(),
        };
        error!(
            BadCopyData,
            "There are {} values on line {}, where {wanted} are expected.",
            self.fields.len(),
            self.line
        )
        .with_hint(hint)
    }

    /// Looks at eight bytes at a time. Most fields are too short for `memchr` to pay.
    #[inline]
    fn next_special(&self) -> usize {
        const ONES: u64 = u64::from_le_bytes([1; 8]);
        let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        let (words, tail) = self.text.as_bytes()[self.at..].as_chunks::<8>();
        for (number, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
            let found = self.special.iter().fold(0, |found, special| found | zero_bytes(word ^ special));
            if found != 0 {
                return self.at + number * 8 + found.trailing_zeros() as usize / 8;
            }
        }
        let is_special = |byte: &u8| self.special.iter().any(|special| *special as u8 == *byte);
        self.text.len() - tail.len() + tail.iter().position(is_special).unwrap_or(tail.len())
    }

    /// Takes a field of any kind.
    #[inline(never)]
    fn field(&mut self) -> Option<Cow<'a, str>> {
        let bytes = self.text.as_bytes();
        while self.dialect.is_padded && self.dialect.delimiter != b' ' && bytes.get(self.at) == Some(&b' ') {
            self.at += 1;
        }
        let start = self.at;
        let mut escaped = false;
        loop {
            self.at = self.next_special();
            match (bytes.get(self.at), self.dialect.quoting) {
                (Some(b'\\'), Quoting::Backslash) => (escaped, self.at) = (true, bytes.len().min(self.at + 2)),
                (Some(byte), Quoting::Quotes { quote, escape }) if *byte == quote => {
                    if self.dialect.opens_field(bytes, self.at)
                        && let Some(field) = self.quoted(quote, escape)
                    {
                        return Some(field);
                    }
                    self.at += 1;
                }
                _ => break,
            }
        }
        let field = &self.text[start..self.at];
        if self.dialect.nulls.iter().any(|null| null == field) {
            return None;
        } else if !escaped {
            return Some(field.into());
        }
        self.next_line += count_lines(field.as_bytes());
        let plain = String::from_utf8(unescape(field.as_bytes())).ok().filter(|plain| !plain.contains('\0'));
        if plain.is_none() {
            self.fault.get_or_insert(error!(InvalidEncoding, "An escape on line {} is not UTF-8 text.", self.line));
        }
        plain.map(Cow::Owned)
    }

    /// Nothing, and a fault, unless the quote is closed where a field ends.
    fn quoted(&mut self, quote: u8, escape: u8) -> Option<Cow<'a, str>> {
        let bytes = self.text.as_bytes();
        let closing = closing_quote(bytes, self.at, quote, escape);
        let mut inside = &self.text[self.at + 1..closing.unwrap_or(self.at + 1)];
        let has_breaks = memchr2(b'\n', b'\r', inside.as_bytes()).is_some();
        let end = closing.map(|closing| self.dialect.past_padding(bytes, closing));
        let Some(end) = end.filter(|end| bytes.get(*end).is_none_or(|next| self.dialect.ends_field(*next))) else {
            let unclosed = || error!(BadCopyData, "The quote in the row on line {} is never closed.", self.line);
            let fault = || end.filter(|_| !has_breaks).map_or_else(unclosed, |end| self.text_after_quote(end, quote));
            self.fault = self.fault.clone().or_else(|| Some(fault()));
            return None;
        };
        self.at = end;
        if has_breaks {
            self.next_line += count_lines(inside.as_bytes());
        }
        let mut plain = Cow::Borrowed("");
        while let Some(at) = memchr2(quote, escape, inside.as_bytes()) {
            let literal = at + usize::from(escapes(&inside.as_bytes()[at..], quote, escape));
            plain.to_mut().extend([&inside[..at], &inside[literal..=literal]]);
            inside = &inside[literal + 1..];
        }
        Some(plain + inside)
    }

    /// The error for a quoted value that goes on at `at`.
    fn text_after_quote(&self, at: usize, quote: u8) -> Error {
        let bytes = self.text.as_bytes();
        let line = bytes[self.at..at].rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let fits = |other: u8| other == bytes[at] || line.windows(2).any(|pair| pair == [other, quote]);
        let hint = match self.dialect.lookalikes().find(|(other, _)| fits(other.delimiter)) {
            Some((_, spelled)) => {
                format!("Its values seem to be separated by {spelled}: set the option DELIMITER to {spelled}.")
            }
            None => "Write a quote inside quotes twice, or set the option ESCAPE to what stands before it.".to_owned(),
        };
        error!(BadCopyData, "More text follows a quoted value on line {}.", self.line).with_hint(hint)
    }
}

/// The text format's backslash escapes.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let mut rest = field.iter().copied().peekable();
    while let Some(byte) = rest.next() {
        let Some(escaped) = (byte == b'\\').then(|| rest.next()).flatten() else {
            plain.push(byte);
            continue;
        };
        let mut digits = |first: u32, radix: u32| {
            let next = std::iter::from_fn(|| {
                char::from(rest.next_if(|digit| char::from(*digit).is_digit(radix))?).to_digit(radix)
            });
            next.take(2).fold((first, 0), |(value, count), digit| (value * radix + digit, count + 1))
        };
        plain.push(match escaped {
            b'0'..=b'7' => digits(u32::from(escaped - b'0'), 8).0 as u8,
            b'x' => Some(digits(0, 16)).filter(|(_, count)| *count > 0).map_or(b'x', |(value, _)| value as u8),
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            other => other,
        });
    }
    plain
}

//! The rules of delimited text: where a record ends, and how a field is written.
//!
//! A line break inside quotes or after a backslash does not end a record. `Dialect::last_boundary` finds the end of the
//! last whole record without taking any field apart, and it must agree exactly with `Records`, which does. A property
//! test in `chunks.rs` checks that no cut changes a record.
//!
//! A quote that is not closed where a field ends makes its record malformed. It is then only a character, so that the
//! record ends with its line and takes no good one with it.

use bytes::BufMut;
use memchr::{memchr, memchr_iter, memchr2, memrchr2};
use serde::{Deserialize, Serialize};

const SEPARATORS: [(u8, &str); 4] = [(b',', "','"), (b';', "';'"), (b'\t', "E'\\t'"), (b'|', "'|'")];

/// How a field can hold a delimiter or a line break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quoting {
    /// Every line is a record.
    None,
    /// COPY's text format.
    Backslash,
    /// CSV's way: such a field stands between quotes.
    Quotes {
        /// What opens and closes a quoted field.
        quote: u8,
        /// What makes a quote literal inside one. It is usually the quote itself.
        escape: u8,
    },
}

/// How delimited text separates its records and fields, and writes NULL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    /// The ASCII character between fields.
    pub delimiter: u8,
    /// How special characters within a field are protected.
    pub quoting: Quoting,
    /// What stands for NULL, without quotes. The first is the one that is written.
    pub nulls: Vec<String>,
    /// Whether the spaces before a field are no part of it.
    pub is_padded: bool,
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

/// The length of the line break at the start of a text that has one there.
pub(crate) fn break_length(text: &[u8]) -> usize {
    1 + usize::from(text.starts_with(b"\r\n"))
}

/// Whether the byte at the start makes the next one literal, inside quotes.
pub(crate) fn escapes(text: &[u8], quote: u8, escape: u8) -> bool {
    matches!(*text, [first, next, ..] if (first == quote || first == escape) && (next == quote || (first, next) == (escape, escape)))
}

pub(crate) fn closing_quote(text: &[u8], opening: usize, quote: u8, escape: u8) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr2(quote, escape, &text[at..])?;
        match escapes(&text[at..], quote, escape) {
            true => at += 2,
            false if text[at] == quote => return Some(at),
            false => at += 1,
        }
    }
}

impl Dialect {
    /// A quote within a word, as in 5" disk, is only a character. Else it would swallow the lines up to the next.
    pub(crate) fn opens_field(&self, text: &[u8], at: usize) -> bool {
        let before = text[..at].iter().rfind(|byte| **byte != b' ' || self.delimiter == b' ');
        before.is_none_or(|byte| self.ends_field(*byte))
    }

    pub(crate) fn ends_field(&self, byte: u8) -> bool {
        [self.delimiter, b'\n', b'\r'].contains(&byte)
    }

    /// The position after a closing quote and any spaces.
    pub(crate) fn past_padding(&self, text: &[u8], closing: usize) -> usize {
        closing + 1 + text[closing + 1..].iter().take_while(|byte| **byte == b' ' && self.delimiter != b' ').count()
    }

    /// Where the last whole record ends, in a text that starts with one.
    pub(crate) fn last_boundary(&self, text: &[u8]) -> Option<usize> {
        let last_break =
            |span: std::ops::Range<usize>| memrchr2(b'\n', b'\r', &text[span.clone()]).map(|at| span.start + at);
        let found = match self.quoting {
            Quoting::None => last_break(0..text.len()),
            Quoting::Backslash => {
                let escaped = |at: &usize| text[..*at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
                std::iter::successors(last_break(0..text.len()), |at| last_break(0..*at)).find(|at| !escaped(at))
            }
            Quoting::Quotes { quote, escape } => {
                let mut from = Some(0);
                let mut found = None;
                while let Some(start) = from {
                    let next = memchr(quote, &text[start..]).map(|at| start + at);
                    found = last_break(start..next.unwrap_or(text.len())).or(found);
                    let end = |at| match self.opens_field(text, at) {
                        false => Some(at),
                        true => {
                            let closing = closing_quote(text, at, quote, escape)?;
                            let follower = *text.get(self.past_padding(text, closing))?;
                            Some(if self.ends_field(follower) { closing } else { at })
                        }
                    };
                    from = next.and_then(end).map(|at| at + 1);
                }
                found
            }
        };
        found.map(|at| at + 1)
    }

    /// The dialects that a file of this one might really have, each with its delimiter as SQL spells it.
    pub fn lookalikes(&self) -> impl Iterator<Item = (Self, &'static str)> {
        let others = SEPARATORS.into_iter().filter(|(other, _)| *other != self.delimiter);
        others.map(|(delimiter, spelled)| (Self { delimiter, ..self.clone() }, spelled))
    }

    /// Writes one field, quoted or escaped if it needs that in order to read back the same.
    pub fn write_field(&self, text: Option<&str>, out: &mut impl BufMut) {
        let Some(text) = text else { return out.put_slice(self.nulls[0].as_bytes()) };
        let holds = |special: [u8; 2]| {
            text.bytes().any(|byte| special.contains(&byte) || [self.delimiter, b'\n', b'\r'].contains(&byte))
        };
        match self.quoting {
            Quoting::Backslash if holds([b'\\', b'\t']) => text.bytes().for_each(|byte| match byte {
                b'\n' => out.put_slice(b"\\n"),
                b'\r' => out.put_slice(b"\\r"),
                b'\t' => out.put_slice(b"\\t"),
                _ if byte == b'\\' || byte == self.delimiter => out.put_slice(&[b'\\', byte]),
                _ => out.put_u8(byte),
            }),
            Quoting::Quotes { quote, escape }
                if holds([quote; 2]) || text == "\\." || self.nulls.iter().any(|null| null == text) =>
            {
                write_quoted(text, quote, escape, out)
            }
            _ => out.put_slice(text.as_bytes()),
        }
    }
}

pub(crate) fn write_quoted(text: &str, quote: u8, escape: u8, out: &mut impl BufMut) {
    out.put_u8(quote);
    for byte in text.bytes() {
        if byte == quote || byte == escape {
            out.put_u8(escape);
        }
        out.put_u8(byte);
    }
    out.put_u8(quote);
}

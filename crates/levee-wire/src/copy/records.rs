//! Cutting text or CSV into records, a byte at a time.

use levee_schema::{Result, error, refuse};

use super::options::{CopyFormat, Kind};

const MAX_RECORD: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// One record's fields, end to end.
#[derive(Default)]
pub(super) struct Record {
    /// The line on which it starts.
    pub line: u64,
    pub bytes: Vec<u8>,
    /// Where each field ends, and whether it is NULL.
    pub ends: Vec<(usize, bool)>,
}

impl Record {
    pub(super) fn fields(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let starts = std::iter::once(0).chain(self.ends.iter().map(|(end, _)| *end));
        starts.zip(&self.ends).map(|(start, (end, null))| (!null).then(|| &self.bytes[start..*end]))
    }

    pub(super) fn restart(&mut self, line: u64) {
        self.line = line;
        self.bytes.clear();
        self.ends.clear();
    }

    fn open_field(&self) -> &[u8] {
        &self.bytes[self.ends.last().map_or(0, |(end, _)| *end)..]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Plain,
    /// After a backslash in the text format.
    Backslash,
    Quoted,
    /// After the escape character inside quotes. If that is the quote itself, it may have closed them.
    Escape,
    /// After `\.` on a line of its own.
    Ended,
}

pub(super) struct Splitter {
    format: CopyFormat,
    state: State,
    record: Record,
    was_quoted: bool,
    previous: u8,
    line: u64,
    offset: usize,
}

pub(super) type Sink<'a> = dyn FnMut(&Record) -> Result<()> + 'a;

impl Splitter {
    pub(super) fn new(format: CopyFormat) -> Self {
        let record = Record { line: 1, ..Record::default() };
        Self { format, state: State::Plain, record, was_quoted: false, previous: 0, line: 1, offset: 0 }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        for &byte in bytes {
            let second_of_crlf = byte == b'\n' && self.previous == b'\r';
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !second_of_crlf));
            if !(second_of_crlf && self.state == State::Plain && self.is_between_records()) {
                self.step(byte, sink)?;
            }
            self.previous = byte;
            self.offset += 1;
            if self.offset == BYTE_ORDER_MARK.len() && self.record.bytes == BYTE_ORDER_MARK {
                self.record.bytes.clear();
            }
        }
        if self.record.bytes.len() + self.record.ends.len() > MAX_RECORD {
            refuse!(
                LimitExceeded,
                "The row that starts on line {} is over {MAX_RECORD} bytes; is a quote left open?",
                self.record.line
            );
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        match self.state {
            State::Escape if self.format.escape == self.format.quote => self.end_record(sink),
            State::Quoted | State::Escape => {
                Err(error!(BadCopyData, "The quote in the row on line {} is never closed.", self.record.line))
            }
            State::Plain | State::Backslash if !self.is_between_records() => self.end_record(sink),
            _ => Ok(()),
        }
    }

    fn is_between_records(&self) -> bool {
        self.record.bytes.is_empty() && self.record.ends.is_empty() && !self.was_quoted
    }

    fn step(&mut self, byte: u8, sink: &mut Sink<'_>) -> Result<()> {
        let CopyFormat { kind, delimiter, quote, escape, .. } = self.format;
        match self.state {
            State::Ended if byte.is_ascii_whitespace() => {}
            State::Ended => {
                refuse!(BadCopyData, "There is more on line {}, after the \\. that ends the data.", self.line)
            }
            State::Quoted if byte == escape => self.state = State::Escape,
            State::Quoted if byte == quote => self.state = State::Plain,
            State::Quoted => self.record.bytes.push(byte),
            State::Escape if escape == quote && byte != quote => {
                self.state = State::Plain;
                self.step(byte, sink)?;
            }
            State::Escape => {
                self.record.bytes.extend((byte != quote && byte != escape).then_some(escape).into_iter().chain([byte]));
                self.state = State::Quoted;
            }
            State::Backslash => {
                self.record.bytes.push(byte);
                self.state = State::Plain;
            }
            State::Plain if byte == delimiter => self.end_field(),
            State::Plain if byte == b'\n' || byte == b'\r' => self.end_record(sink)?,
            // A quote within a word, as in 5" disk, is only a character. Else it would swallow the lines up to the next.
            State::Plain if kind == Kind::Csv && byte == quote && self.record.open_field().trim_ascii().is_empty() => {
                (self.state, self.was_quoted) = (State::Quoted, true);
            }
            State::Plain => {
                self.record.bytes.push(byte);
                if kind == Kind::Text && byte == b'\\' {
                    self.state = State::Backslash;
                }
            }
        }
        Ok(())
    }

    fn end_field(&mut self) {
        let field = self.record.open_field();
        let null = !std::mem::take(&mut self.was_quoted) && field == self.format.null.as_bytes();
        if self.format.kind == Kind::Text && field.contains(&b'\\') {
            let (start, plain) = (self.record.bytes.len() - field.len(), unescape(field));
            self.record.bytes.splice(start.., plain);
        }
        self.record.ends.push((self.record.bytes.len(), null));
    }

    fn end_record(&mut self, sink: &mut Sink<'_>) -> Result<()> {
        if !self.was_quoted && self.record.ends.is_empty() && self.record.bytes == b"\\." {
            self.state = State::Ended;
            return Ok(());
        }
        self.end_field();
        sink(&self.record)?;
        self.record.restart(self.line);
        Ok(())
    }
}

/// The text format's backslash escapes.
fn unescape(field: &[u8]) -> Vec<u8> {
    let (mut plain, mut rest) = (Vec::new(), field.iter().copied().peekable());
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

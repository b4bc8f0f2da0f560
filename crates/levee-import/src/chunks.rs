//! A file's bytes as text, cut where records end, so that the pieces can be parsed apart from each other.
//!
//! Only decoding and cutting are done in order. Each chunk knows the line that it starts on, so an error names the same
//! line however the file was cut.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use levee_error::{Error, Result, error, refuse};
use levee_schema::{OptionList, fold};

use crate::dialect::{break_length, count_lines};
use crate::{Dialect, Quoting};

pub(crate) const CHUNK_BYTES: usize = 512 << 10;
pub(crate) const MAX_RECORD: usize = 64 << 20;

/// Asking reads several files, which a load of many small ones would feel.
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Whole records. Each chunk but the last holds some text, and has some after it.
pub struct Chunk {
    /// The records, as UTF-8.
    pub text: String,
    /// The line that it starts on.
    pub line: u64,
    /// Whether it starts the file, and so holds any header.
    pub first: bool,
    /// Whether it ends the file.
    pub last: bool,
}

/// How a file's bytes make records.
#[derive(Clone, Debug)]
pub struct Layout {
    /// How records and fields are separated, as far as the options say.
    pub dialect: Dialect,
    /// The encoding, unless a byte-order mark says otherwise.
    encoding: &'static Encoding,
    /// The lines before the header or the first row, if the user has said.
    pub(crate) skip_rows: Option<u64>,
    /// Whether the user has left it to the file to show its delimiter.
    pub(crate) guesses_delimiter: bool,
    /// The same for how it escapes a quote.
    pub(crate) guesses_escape: bool,
    /// The same for whether spaces follow its delimiters.
    pub(crate) guesses_padding: bool,
}

/// A file that is being decoded.
pub struct Text<'a> {
    /// The bytes that are yet to come. Nothing once they have ended.
    bytes: Option<BoxStream<'a, Result<Bytes>>>,
    decoder: Decoder,
    skip_rows: u64,
    pending: String,
    /// The line that `pending` starts on.
    line: u64,
    first: bool,
}

impl Layout {
    /// Reads the options `encoding`, `skipRows` and `ignoreLeadingWhiteSpace`. Fails with `IllegalOption` if one is
    /// unusable.
    pub fn new(dialect: Dialect, given: OptionList<'_>) -> Result<Self> {
        // Postgres says WIN1252 for windows-1252.
        let find = |name: &str| {
            let label = fold(name).replace("windows-", "win").replace("win", "windows-");
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| error!(IllegalOption, "There is no encoding '{name}'."))
        };
        let encoding = given.text("encoding").map_or(Ok(UTF_8), find)?;
        let is_csv = matches!(dialect.quoting, Quoting::Quotes { .. });
        let is_open = |keys: &[&str]| is_csv && keys.iter().all(|key| given.text(key).is_none());
        Ok(Self {
            guesses_delimiter: is_open(&["delimiter", "sep"]),
            guesses_escape: is_open(&["escape"]),
            guesses_padding: is_open(&["ignoreLeadingWhiteSpace"]),
            dialect: Dialect { is_padded: given.flag("ignoreLeadingWhiteSpace")? == Some(true), ..dialect },
            encoding,
            skip_rows: given.count("skipRows")?,
        })
    }

    /// Whether this is UTF-8 with no lines or spaces to skip, the only layout that Levee writes.
    pub fn is_plain(&self) -> bool {
        self.encoding == UTF_8 && self.skip_rows.unwrap_or(0) == 0 && !self.dialect.is_padded
    }

    /// Decodes the start of a file. A byte-order mark is dropped, and decides the encoding.
    ///
    /// Decoding fails at a NUL, and at bytes that are not of the encoding.
    pub async fn open<'a>(&self, bytes: BoxStream<'a, Result<Bytes>>) -> Result<Text<'a>> {
        let (decoder, skip_rows) = (self.encoding.new_decoder(), self.skip_rows.unwrap_or(0));
        let mut text = Text { bytes: Some(bytes), decoder, skip_rows, pending: String::new(), line: 1, first: true };
        text.fill(CHUNK_BYTES).await.map(|()| text)
    }
}

impl<'a> Text<'a> {
    /// Its first lines: all of a small file, and else at least those of its first chunk.
    pub fn head(&self) -> &str {
        let last_break = self.pending.rfind(['\n', '\r']).filter(|_| self.bytes.is_some());
        &self.pending[..last_break.unwrap_or(self.pending.len())]
    }

    /// All of it, cut between the records of a dialect. The stream fails at a record of over 64 MiB.
    pub fn records(self, dialect: Dialect) -> BoxStream<'a, Result<Chunk>> {
        self.chunks(move |text| dialect.last_boundary(text))
    }

    /// `last_boundary` says where the last whole record ends, in a text that starts with one.
    pub(crate) fn chunks(
        self,
        last_boundary: impl Fn(&[u8]) -> Option<usize> + Send + Sync + 'a,
    ) -> BoxStream<'a, Result<Chunk>> {
        let next = |state: Option<(Self, _)>| async move {
            let Some((mut text, last_boundary)) = state else { return Ok(None) };
            let chunk = text.cut(&last_boundary).await?;
            let rest = (!chunk.last).then_some((text, last_boundary));
            Ok(Some((chunk, rest)))
        };
        stream::try_unfold(Some((self, last_boundary)), next).boxed()
    }

    /// Decodes until so much text is pending, or the bytes end.
    async fn fill(&mut self, length: usize) -> Result<()> {
        while self.pending.len() < length
            && let Some(bytes) = &mut self.bytes
        {
            let piece = bytes.try_next().await?;
            self.decode(piece.as_deref().unwrap_or_default(), piece.is_none())?;
            self.bytes.take_if(|_| piece.is_none());
        }
        Ok(())
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> Result<()> {
        // Apart from `pending`, since the decoder touches all the room that it is given.
        let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0);
        let mut text = String::with_capacity(room);
        let (outcome, _) = self.decoder.decode_to_string_without_replacement(bytes, &mut text, last);
        let nul = memchr::memchr(0, text.as_bytes());
        self.pending.push_str(&text[..nul.unwrap_or(text.len())]);
        if outcome != DecoderResult::InputEmpty || nul.is_some() {
            let line = self.line + count_lines(self.pending.as_bytes());
            return Err(error!(InvalidEncoding, "What stands on line {line} is not {} text.", self.decoder.encoding().name())
                .with_hint("Set the option ENCODING, for example to 'windows-1252' or 'utf-16le'. A workbook must be saved as CSV."));
        }
        while self.line <= self.skip_rows {
            let bytes = self.pending.as_bytes();
            // A carriage return at the very end may yet be followed by its line feed.
            let Some(at) = memchr::memchr2(b'\n', b'\r', bytes).filter(|at| at + 1 < bytes.len()) else { break };
            self.pending.drain(..at + break_length(&bytes[at..]));
            self.line += 1;
        }
        if last && self.line <= self.skip_rows {
            self.pending.clear();
        }
        Ok(())
    }

    async fn cut(&mut self, last_boundary: &(impl Fn(&[u8]) -> Option<usize> + Sync)) -> Result<Chunk> {
        let mut length = CHUNK_BYTES;
        loop {
            self.fill(length).await?;
            if self.bytes.is_none() {
                return Ok(self.take(self.pending.len(), true));
            }
            let filled = self.pending.trim_ascii_end().as_bytes();
            let is_inside = |end: &usize| *end < filled.len() && !filled[..*end].trim_ascii().is_empty();
            if let Some(end) = last_boundary(filled).filter(is_inside) {
                return Ok(self.take(end, false));
            } else if self.pending.len() > MAX_RECORD {
                refuse!(
                    LimitExceeded,
                    "The row that starts on line {} is over {MAX_RECORD} bytes; is a quote or a brace left open?",
                    self.line
                );
            }
            length = (self.pending.len() * 2).min(MAX_RECORD + 1);
        }
    }

    fn take(&mut self, end: usize, last: bool) -> Chunk {
        let rest = self.pending.split_off(end);
        let text = std::mem::replace(&mut self.pending, rest);
        let line = self.line;
        self.line += count_lines(text.as_bytes());
        Chunk { text, line, first: std::mem::take(&mut self.first), last }
    }
}

/// Parses several chunks at once, and gives the results in their order.
pub fn in_parallel<'a, C: Send + 'static, T: Send + 'static>(
    chunks: impl Stream<Item = Result<C>> + Send + 'a,
    parse: impl Fn(&C) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'a, Result<T>> {
    let parse = Arc::new(parse);
    let start = move |chunk: Result<C>| {
        let parse = parse.clone();
        let task = tokio::task::spawn_blocking(move || parse(&chunk?));
        async { task.await.unwrap_or_else(|fault| Err::<T, Error>(error!(Internal, "{fault}"))) }
    };
    chunks.map(start).buffered(*CORES + 1).boxed()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Records;

    type Row = (u64, Result<Vec<Option<String>>>);

    fn rows(text: &str, line: u64, dialect: &Dialect) -> Vec<Row> {
        let (mut records, mut rows) = (Records::new(text, line, dialect), Vec::new());
        while records.advance() {
            let fields = records.fields.iter().map(|field| field.as_deref().map(str::to_owned)).collect();
            rows.push((records.line, records.fault.take().map_or(Ok(fields), Err)));
        }
        rows
    }

    fn dialects() -> impl Strategy<Value = Dialect> {
        let quotings = [b'"', b'\\'].map(|escape| Quoting::Quotes { quote: b'"', escape });
        let dialect = |quoting| Dialect { delimiter: b',', quoting, nulls: vec!["\\N".to_owned()], is_padded: false };
        prop::sample::select([&quotings[..], &[Quoting::Backslash]].concat()).prop_map(dialect)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cut_changes_no_record(head in "[aé,\"\\\\\n ]{0,12}a", tail in "[a,\"\\\\\n ]{0,6}", dialect in dialects()) {
            let text = head.clone() + &tail;
            let (before, after) = text.split_at(dialect.last_boundary(head.as_bytes()).unwrap_or(0));
            let apart = [rows(before, 1, &dialect), rows(after, 1 + count_lines(before.as_bytes()), &dialect)].concat();
            prop_assert_eq!(apart, rows(&text, 1, &dialect));
        }

        #[test]
        fn a_written_record_reads_back(fields in prop::collection::vec(prop::option::of("[aN,\"\\\\\r\n ]{0,5}"), 2..4), dialect in dialects()) {
            let mut line = Vec::new();
            for field in &fields {
                dialect.write_field(field.as_deref(), &mut line);
                line.push(b',');
            }
            line.pop();
            prop_assert_eq!(rows(std::str::from_utf8(&line).unwrap(), 1, &dialect), vec![(1, Ok(fields))]);
        }
    }
}

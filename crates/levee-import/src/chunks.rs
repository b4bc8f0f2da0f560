//! A file's bytes as text, cut where records end, so that the pieces can be parsed apart from each other.
//!
//! Only decoding and cutting are done in order. Each chunk knows the line that it starts on, so an error names the same
//! line however the file was cut.

use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use levee_error::{Error, Result, error, refuse};
use levee_schema::{OptionList, fold};

use crate::Dialect;
use crate::dialect::{break_length, count_lines};

const CHUNK_BYTES: usize = 512 << 10;
const MAX_RECORD: usize = 64 << 20;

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
    /// How records and fields are separated.
    pub dialect: Dialect,
    /// The encoding, unless a byte-order mark says otherwise.
    pub encoding: &'static Encoding,
    /// The lines before the header or the first row.
    pub skip_rows: u64,
}

struct Chunker {
    layout: Layout,
    decoder: Decoder,
    pending: String,
    /// The line that `pending` starts on.
    line: u64,
    /// How much text is gathered before a cut is tried.
    cut_threshold: usize,
    first: bool,
}

impl Layout {
    /// Reads the options `encoding` and `skipRows`. Fails with `IllegalOption` if either is unusable.
    pub fn new(dialect: Dialect, given: OptionList<'_>) -> Result<Self> {
        // Postgres says WIN1252 for windows-1252.
        let find = |name: &str| {
            let label = fold(name).replace("windows-", "win").replace("win", "windows-");
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| error!(IllegalOption, "There is no encoding '{name}'."))
        };
        let encoding = given.text("encoding").map_or(Ok(UTF_8), find)?;
        Ok(Self { dialect, encoding, skip_rows: given.count("skipRows")?.unwrap_or(0) })
    }

    /// Whether this is UTF-8 with no lines to skip, the only layout that Levee writes.
    pub fn is_plain(&self) -> bool {
        self.encoding == UTF_8 && self.skip_rows == 0
    }

    /// Decodes bytes and cuts them into chunks. A byte-order mark is dropped, and decides the encoding.
    ///
    /// The stream fails at a NUL, at bytes that are not of the encoding, and at a record of over 64 MiB.
    pub fn chunks<'a>(&self, bytes: BoxStream<'a, Result<Bytes>>) -> BoxStream<'a, Result<Chunk>> {
        let layout = self.clone();
        let decoder = self.encoding.new_decoder();
        let chunker =
            Chunker { layout, decoder, pending: String::new(), line: 1, cut_threshold: CHUNK_BYTES, first: true };
        let next = |state: Option<(Chunker, BoxStream<'a, Result<Bytes>>)>| async move {
            let Some((mut chunker, mut bytes)) = state else { return Ok(None) };
            while let Some(piece) = bytes.try_next().await? {
                chunker.decode(&piece, false)?;
                if let Some(chunk) = chunker.cut()? {
                    return Ok(Some((chunk, Some((chunker, bytes)))));
                }
            }
            chunker.decode(&[], true)?;
            Ok(Some((chunker.take(chunker.pending.len(), true), None)))
        };
        stream::try_unfold(Some((chunker, bytes)), next).boxed()
    }
}

impl Chunker {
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
        while self.line <= self.layout.skip_rows {
            let bytes = self.pending.as_bytes();
            // A carriage return at the very end may yet be followed by its line feed.
            let Some(at) = memchr::memchr2(b'\n', b'\r', bytes).filter(|at| at + 1 < bytes.len()) else { break };
            self.pending.drain(..at + break_length(&bytes[at..]));
            self.line += 1;
        }
        if last && self.line <= self.layout.skip_rows {
            self.pending.clear();
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<Option<Chunk>> {
        if self.pending.len() < self.cut_threshold {
            return Ok(None);
        }
        let filled = self.pending.trim_ascii_end();
        let boundary = self.layout.dialect.last_boundary(filled.as_bytes());
        if let Some(end) = boundary.filter(|end| !filled[..*end].trim_ascii().is_empty()) {
            self.cut_threshold = CHUNK_BYTES;
            return Ok(Some(self.take(end, false)));
        }
        if self.pending.len() > MAX_RECORD {
            refuse!(
                LimitExceeded,
                "The row that starts on line {} is over {MAX_RECORD} bytes; is a quote left open?",
                self.line
            );
        }
        self.cut_threshold = (self.pending.len() * 2).min(MAX_RECORD + 1);
        Ok(None)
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
pub fn in_parallel<'a, T: Send + 'static>(
    chunks: impl Stream<Item = Result<Chunk>> + Send + 'a,
    parse: impl Fn(&Chunk) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'a, Result<T>> {
    let parse = Arc::new(parse);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let start = move |chunk: Result<Chunk>| {
        let parse = parse.clone();
        let task = tokio::task::spawn_blocking(move || parse(&chunk?));
        async { task.await.unwrap_or_else(|fault| Err::<T, Error>(error!(Internal, "{fault}"))) }
    };
    chunks.map(start).buffered(cores + 1).boxed()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Quoting, Records};

    type Row = (u64, Vec<Option<String>>);

    fn rows(text: &str, line: u64, dialect: &Dialect) -> Result<Vec<Row>> {
        let chunk = Chunk { text: text.to_owned(), line, first: true, last: true };
        let mut records = Records::new(&chunk, dialect);
        let mut rows = Vec::new();
        while records.advance()? {
            rows.push((records.line, records.fields.iter().map(|field| field.as_deref().map(str::to_owned)).collect()));
        }
        Ok(rows)
    }

    fn dialects() -> impl Strategy<Value = Dialect> {
        let quotings = [b'"', b'\\'].map(|escape| Quoting::Quotes { quote: b'"', escape });
        let dialect = |quoting| Dialect { delimiter: b',', quoting, nulls: vec!["\\N".to_owned()] };
        prop::sample::select([&quotings[..], &[Quoting::Backslash]].concat()).prop_map(dialect)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cut_changes_no_record(head in "[aé,\"\\\\\n ]{0,12}a", tail in "[a,\"\\\\\n ]{0,6}", dialect in dialects()) {
            let text = head.clone() + &tail;
            let (before, after) = text.split_at(dialect.last_boundary(head.as_bytes()).unwrap_or(0));
            let apart = rows(before, 1, &dialect)
                .and_then(|first| Ok([first, rows(after, 1 + count_lines(before.as_bytes()), &dialect)?].concat()));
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
            prop_assert_eq!(rows(std::str::from_utf8(&line).unwrap(), 1, &dialect), Ok(vec![(1, fields)]));
        }
    }
}

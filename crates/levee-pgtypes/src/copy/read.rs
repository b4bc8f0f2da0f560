//! `COPY … FROM STDIN` turns the bytes that a client sends into typed batches. Text and CSV are cut into chunks of
//! whole rows, which are parsed in parallel. Binary data is read in sequence.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use levee_error::{Notice, Result};
use levee_import::{Cells, Clues, Findings, Handling, in_parallel, sniff, survey_dates};
use levee_schema::Field;
use levee_values::Arrow;

use super::binary::Tuples;
use super::lines::Lines;
use super::options::{CopyFormat, Header, Kind};

impl CopyFormat {
    /// Reads the client's bytes as rows of these columns, with each row's [trace](levee_import::Trace) after them. The
    /// pieces may be cut anywhere, even inside a value. `notices` gets what the data shows that the options do not say.
    ///
    /// Without a quarantine, the stream yields an error for a malformed row, or for a value that is not of its column's
    /// type.
    pub fn read<'a>(
        self,
        columns: Vec<Field>,
        bytes: BoxStream<'a, Result<Bytes>>,
        notices: &'a mut Vec<Notice>,
    ) -> BoxStream<'a, Result<RecordBatch>> {
        if self.kind == Kind::Binary {
            let (mut tuples, pieces) =
                (Tuples::new(columns.clone()), bytes.map_ok(Some).chain(stream::iter([Ok(None)])));
            let cells = pieces.try_filter_map(move |piece| future::ready(tuples.feed(piece.as_deref())));
            return cells.map(move |cells| self.batch(cells?, &columns, &Findings::default())).boxed();
        }
        let rows = async move {
            let text = self.layout.open(bytes).await?;
            let clues = Clues { has_header: self.header != Header::Absent, columns: &columns, trusts_width: true };
            let dialect = sniff(text.head(), &self.layout, clues)?;
            let (findings, chunks) =
                survey_dates(text.records(dialect.clone()), dialect.clone(), &columns, &self.spelling).await?;
            notices.extend(findings.notices(&self.layout.dialect));
            let batches = in_parallel(chunks, move |chunk| {
                let lines = Lines { columns: &columns, header: self.header, dialect: &dialect };
                let (cells, empty_line) = lines.parse(chunk)?;
                Ok((self.batch(cells, &columns, &findings)?, empty_line))
            });
            let mut untold = Some(notices);
            Result::Ok(batches.map_ok(move |(batch, empty_line)| {
                if let Some(line) = empty_line
                    && let Some(notices) = untold.take()
                {
                    notices.push(Notice::new(format!(
                        "Line {line} has nothing but delimiters. Each such line is loaded as a row of NULLs."
                    )));
                }
                batch
            }))
        };
        stream::once(rows).try_flatten().boxed()
    }

    fn batch(&self, cells: Cells, columns: &[Field], findings: &Findings) -> Result<RecordBatch> {
        let rows =
            cells.parse(columns, &self.spelling, findings)?.settle(columns, Handling::of_client(self.tracing))?;
        RecordBatch::try_from_iter(rows.columns.into_iter().chain(rows.trace).map(|column| ("", column))).or_internal()
    }
}

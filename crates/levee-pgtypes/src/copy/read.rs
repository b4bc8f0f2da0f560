//! `COPY … FROM STDIN` turns the bytes that a client sends into typed batches. Text and CSV are cut into chunks of
//! whole rows, which are parsed in parallel. Binary data is read in sequence.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use levee_error::Result;
use levee_import::in_parallel;
use levee_schema::Field;

use super::binary::Tuples;
use super::lines::Lines;
use super::options::{CopyFormat, Kind};

impl CopyFormat {
    /// Reads the client's bytes as rows of these columns. The pieces may be cut anywhere, even inside a value.
    ///
    /// The stream yields an error for a malformed row, or for a value that is not of its column's type.
    pub fn read<'a>(
        self,
        columns: Vec<Field>,
        bytes: BoxStream<'a, Result<Bytes>>,
    ) -> BoxStream<'a, Result<RecordBatch>> {
        if self.kind == Kind::Binary {
            let (mut tuples, pieces) =
                (Tuples::new(columns, self.spelling), bytes.map_ok(Some).chain(stream::iter([Ok(None)])));
            return pieces.try_filter_map(move |piece| future::ready(tuples.feed(piece.as_deref()))).boxed();
        }
        let (chunks, lines) = (self.layout.chunks(bytes), Lines { columns, format: self });
        in_parallel(chunks, move |chunk| lines.parse(chunk))
    }
}

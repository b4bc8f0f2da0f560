//! Avro's container files: a header with the schema, and then blocks of rows that each end in the header's marker.
//!
//! The blocks are gathered here into runs, which `arrow-avro` decodes on all cores. Walking them also shows a file that
//! is cut short or damaged, which the library would read as far as it goes.

use std::fmt::Display;
use std::io::Cursor;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{AsyncAvroFileReader, read_header_info};
use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_error::{Error, Result, error, refuse};

use crate::chunks::{CHUNK_BYTES, MAX_RECORD};

/// A header is looked for in so many bytes.
const HEADER_BYTES: usize = 2 << 20;
const RUN_ROWS: u64 = 8192;

/// A file whose header has been read.
pub(crate) struct AvroFile {
    /// The bytes that are yet to come. Nothing once they have ended.
    bytes: Option<BoxStream<'static, Result<Bytes>>>,
    pending: BytesMut,
    header: Bytes,
    marker: [u8; 16],
    rows: u64,
}

/// Some whole blocks, as a file of their own.
pub(crate) struct Run {
    file: Bytes,
    /// The positions of its rows in the whole file, from 1.
    pub positions: std::ops::Range<u64>,
}

fn damaged(cause: impl Display) -> Error {
    error!(Corrupt, "The Avro data is damaged: {cause}.")
}

/// The number at the start of some bytes, which is moved past. Nothing if it is cut short or negative.
fn count(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1;
    let zigzag = bytes.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F));
    (zigzag % 2 == 0).then_some(zigzag / 2)
}

async fn reader(file: Bytes, rows: usize) -> Result<AsyncAvroFileReader<Cursor<Bytes>>> {
    let size = file.len() as u64;
    let reader = AsyncAvroFileReader::builder(Cursor::new(file), size, rows.max(1)).try_build().await;
    reader.map_err(|cause| error!(Unsupported, "Levee cannot read the Avro schema: {cause}."))
}

impl AvroFile {
    pub(crate) async fn open(bytes: BoxStream<'static, Result<Bytes>>) -> Result<Self> {
        let mut file =
            Self { bytes: Some(bytes), pending: BytesMut::new(), header: Bytes::new(), marker: [0; 16], rows: 0 };
        file.fill(HEADER_BYTES).await?;
        let header = read_header_info(&file.pending[..]).map_err(damaged)?;
        if matches!(header.compression(), Err(_) | Ok(Some(CompressionCodec::Bzip2 | CompressionCodec::Xz))) {
            refuse!(Unsupported, "Levee reads compressed Avro only if its codec is deflate, snappy or zstandard.");
        }
        (file.header, file.marker) = (file.pending.split_to(header.header_len() as usize).freeze(), header.sync());
        Ok(file)
    }

    pub(crate) async fn schema(&mut self) -> Result<SchemaRef> {
        Ok(reader(self.header.clone(), 0).await?.schema())
    }

    pub(crate) fn runs(self) -> BoxStream<'static, Result<Run>> {
        stream::try_unfold(self, |mut file| async move { Ok(file.next_run().await?.map(|run| (run, file))) }).boxed()
    }

    async fn fill(&mut self, length: usize) -> Result<()> {
        while self.pending.len() < length
            && let Some(bytes) = &mut self.bytes
        {
            match bytes.try_next().await? {
                Some(piece) => self.pending.extend_from_slice(&piece),
                None => self.bytes = None,
            }
        }
        Ok(())
    }

    async fn next_run(&mut self) -> Result<Option<Run>> {
        let (mut file, before) = (BytesMut::from(&self.header[..]), self.rows);
        while (self.rows == before || file.len() < CHUNK_BYTES)
            && self.rows - before < RUN_ROWS
            && let Some((rows, block)) = self.next_block().await?
        {
            file.extend_from_slice(if rows > 0 { &block } else { &[] });
            self.rows += rows;
        }
        Ok((self.rows > before).then(|| Run { file: file.freeze(), positions: before + 1..self.rows + 1 }))
    }

    /// A block is its count of rows, its length, its data and the marker.
    async fn next_block(&mut self) -> Result<Option<(u64, BytesMut)>> {
        self.fill(2 * size_of::<u128>()).await?;
        let (mut rest, row) = (&self.pending[..], self.rows + 1);
        if rest.is_empty() {
            return Ok(None);
        }
        let broken = || damaged(format_args!("the block that starts at row {row} is cut short or garbled"));
        let (rows, size) = count(&mut rest).zip(count(&mut rest)).ok_or_else(broken)?;
        if size.max(rows) > MAX_RECORD as u64 {
            refuse!(LimitExceeded, "The block that starts at row {row} is over {MAX_RECORD} bytes.");
        }
        let length = self.pending.len() - rest.len() + size as usize + self.marker.len();
        self.fill(length).await?;
        match self.pending.get(..length) {
            Some(block) if block.ends_with(&self.marker) => Ok(Some((rows, self.pending.split_to(length)))),
            _ => Err(broken()),
        }
    }
}

impl Run {
    /// All its rows. This blocks, though it waits for nothing.
    pub(crate) fn decode(&self) -> Result<RecordBatch> {
        let rows = self.positions.clone().count();
        let batch = futures::executor::block_on(async {
            reader(self.file.clone(), rows).await?.try_next().await.map_err(damaged)
        });
        batch?.filter(|batch| batch.num_rows() == rows).ok_or_else(|| damaged("a block has fewer rows than it counts"))
    }
}

//! Decoding some row groups of a Parquet file, so that each row keeps its position in the file.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanBufferBuilder, RecordBatch, UInt64Array};
use futures::StreamExt;
use futures::stream::BoxStream;
use levee_delta::{DataFile, StoredFile};
use levee_error::Result;
use levee_values::Arrow;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, RowSelection};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::file::metadata::RowGroupMetaData;
use roaring::RoaringTreemap;

use crate::footers::read_error;
use crate::sieve::selecting;

/// Wide rows come fewer at a time.
const BATCH_BYTES: usize = 2 << 20;

/// Live rows of one file, and where in it each lies.
pub struct Rows {
    /// The rows, with the reader's columns.
    pub batch: RecordBatch,
    /// Each row's position from 0, counting deleted rows and skipped row groups too.
    pub positions: UInt64Array,
}

/// Some columns of some row groups.
pub(crate) struct Groups {
    indices: Vec<usize>,
    /// The positions of each one's rows.
    spans: VecDeque<Range<u64>>,
    sizes: Vec<GroupSize>,
    columns: ProjectionMask,
    /// Unless all their rows are read.
    selection: Option<RowSelection>,
}

impl Groups {
    /// Those that start within a range of bytes and are not `skipped`, so that ranges which tile a file have each once.
    pub(crate) fn within(
        footer: &ArrowReaderMetadata,
        bytes: Range<u64>,
        skipped: &BTreeSet<usize>,
        columns: Vec<usize>,
    ) -> Self {
        let columns = ProjectionMask::roots(footer.parquet_schema(), columns);
        let mut groups =
            Self { indices: Vec::new(), spans: VecDeque::new(), sizes: Vec::new(), columns, selection: None };
        let mut first = 0;
        for (index, group) in footer.metadata().row_groups().iter().enumerate() {
            let span = first..first + group.num_rows().unsigned_abs();
            first = span.end;
            if !skipped.contains(&index)
                && bytes.contains(&group.columns().first().map_or(0, |column| column.byte_range().0))
            {
                groups.indices.push(index);
                groups.spans.push_back(span);
                groups.sizes.push(GroupSize::of(group, &groups.columns));
            }
        }
        groups
    }

    /// Only the rows at these positions.
    pub(crate) fn only(self, wanted: &RoaringTreemap) -> Self {
        let (indices, spans, sizes) = Default::default();
        let mut kept = Self { indices, spans, sizes, columns: self.columns, selection: None };
        let (mut selected, mut before) = (Vec::new(), 0);
        for ((index, span), size) in self.indices.into_iter().zip(self.spans).zip(self.sizes) {
            let (mut rows, earlier) = (wanted.iter(), kept.spans.len());
            rows.advance_to(span.start);
            for row in rows.take_while(|row| *row < span.end) {
                match kept.spans.range_mut(earlier..).next_back().filter(|run| run.end == row) {
                    Some(run) => run.end += 1,
                    None => kept.spans.push_back(row..row + 1),
                }
            }
            if kept.spans.len() > earlier {
                let offset = |row: u64| before + (row - span.start) as usize;
                selected.extend(kept.spans.range(earlier..).map(|run| offset(run.start)..offset(run.end)));
                before += size.rows;
                kept.indices.push(index);
                kept.sizes.push(size);
            }
        }
        Self { selection: Some(RowSelection::from_consecutive_ranges(selected.into_iter(), before)), ..kept }
    }

    pub(crate) fn decoded_bytes(&self) -> usize {
        self.sizes.iter().map(|size| size.decoded).sum()
    }

    pub(crate) fn largest_stored_bytes(&self) -> usize {
        self.sizes.iter().map(|size| size.stored).max().unwrap_or(0)
    }

    /// How many of their rows make a batch, if that is not more than `max_rows`.
    pub(crate) fn batch_rows(&self, max_rows: usize) -> usize {
        let widest_row = self.sizes.iter().map(|size| size.decoded / size.rows.max(1)).max().unwrap_or(0);
        // A power of two is the same for most sets of columns, so their queries share the cache's blocks.
        max_rows.min(1 << (BATCH_BYTES / widest_row.max(1)).max(1).ilog2())
    }

    /// Each one's number and the positions of its rows, unless [only](Self::only) some are read.
    pub(crate) fn whole(&self) -> Option<Vec<(usize, Range<u64>)>> {
        self.selection.is_none().then(|| self.indices.iter().copied().zip(self.spans.iter().cloned()).collect())
    }

    /// Their rows as they are stored, at most `max_rows` at a time.
    pub(crate) fn read(
        self,
        (source, footer): (StoredFile, ArrowReaderMetadata),
        file: Arc<DataFile>,
        max_rows: usize,
    ) -> Result<BoxStream<'static, Result<Rows>>> {
        let batch_rows = self.batch_rows(max_rows);
        let Self { indices, mut spans, columns, selection, .. } = self;
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(source, footer);
        let builder = selection.into_iter().fold(builder, ParquetRecordBatchStreamBuilder::with_row_selection);
        let batches = builder.with_projection(columns).with_row_groups(indices).with_batch_size(batch_rows).build();
        let rows = batches.map_err(|cause| read_error(&file, cause))?.map(move |batch| {
            let batch = batch.map_err(|cause| read_error(&file, cause))?;
            Ok(Rows { positions: next_positions(&mut spans, batch.num_rows()).into(), batch })
        });
        Ok(rows.boxed())
    }
}

/// The bytes of some columns of a row group.
struct GroupSize {
    rows: usize,
    stored: usize,
    /// As far as the footer tells.
    decoded: usize,
}

impl GroupSize {
    fn of(group: &RowGroupMetaData, columns: &ProjectionMask) -> Self {
        let mut size = Self { rows: group.num_rows().unsigned_abs() as usize, stored: 0, decoded: 0 };
        for (_, chunk) in group.columns().iter().enumerate().filter(|(leaf, _)| columns.leaf_included(*leaf)) {
            let values = chunk
                .num_values()
                .saturating_mul(4)
                .saturating_add(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
            size.stored = size.stored.saturating_add(chunk.compressed_size().unsigned_abs() as usize);
            size.decoded = size.decoded.saturating_add(values.max(chunk.uncompressed_size()).unsigned_abs() as usize);
        }
        size
    }
}

/// Takes the first `count` positions off some spans.
fn next_positions(spans: &mut VecDeque<Range<u64>>, count: usize) -> Vec<u64> {
    let mut positions = Vec::with_capacity(count);
    while positions.len() < count
        && let Some(span) = spans.pop_front()
    {
        let end = span.end.min(span.start + (count - positions.len()) as u64);
        positions.extend(span.start..end);
        if end < span.end {
            spans.push_front(end..span.end);
        }
    }
    positions
}

impl Rows {
    pub(crate) fn without(self, deleted: &RoaringTreemap) -> Result<Self> {
        let positions = self.positions.values();
        let (Some(first), Some(last), false) = (positions.first(), positions.last(), deleted.is_empty()) else {
            return Ok(self);
        };
        let mut live = BooleanBufferBuilder::new(positions.len());
        let mut gone = deleted.iter();
        live.append_n(positions.len(), true);
        gone.advance_to(*first);
        for position in gone.take_while(|position| position <= last) {
            positions.binary_search(&position).into_iter().for_each(|row| live.set_bit(row, false));
        }
        let live = selecting(&live.finish());
        let positions = live.filter(&self.positions).or_internal()?.as_primitive().clone();
        Ok(Self { batch: live.filter_record_batch(&self.batch).or_internal()?, positions })
    }
}

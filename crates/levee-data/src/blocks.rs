//! Reading a large file for a query, in blocks of a few thousand rows.
//!
//! ```text
//!                  ┌ tested columns ──▶ tests ──▶ blocks with a row left ──▶ other columns ┐
//! a row group's ───┤                                                                       ├──▶ the rows that are left
//!    blocks        └ all columns, if each block of the last group had a row left ──▶ tests ┘
//! ```
//!
//! Each column of a block comes from the cache or is decoded. It stays [packed](crate::packed) until the rows are
//! known, so a deleted or unwanted row is never copied.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{BooleanBufferBuilder, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use levee_delta::{DataFile, StoredFile};
use levee_error::{Result, error};
use levee_values::batch_of;
use parquet::arrow::arrow_reader::{RowSelection, RowSelectionPolicy};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use roaring::RoaringTreemap;

use crate::block_cache;
use crate::footers::{KnownFile, read_error};
use crate::groups::Rows;
use crate::packed::Packed;
use crate::sieve::{StoredTest, Witness, selecting};

/// Tested columns beyond so many bytes are not held until the others come, but fetched again with them.
const MAX_HELD_BYTES: usize = 8 << 20;

/// Some columns of one file, and what drops rows from them.
pub(crate) struct BlockReader {
    pub source: StoredFile,
    pub known: Arc<KnownFile>,
    pub file: Arc<DataFile>,
    /// The positions of the columns in the file, rising, and the schema that they are given in.
    pub columns: (Vec<usize>, SchemaRef),
    pub block_rows: usize,
    pub uses_cache: bool,
    pub deleted: RoaringTreemap,
    pub tests: Vec<StoredTest>,
    pub witness: Option<Arc<dyn Witness>>,
    /// Whether each block of the last row group had a row left.
    pub is_dense: AtomicBool,
}

/// A row group's number, and the positions of its rows.
pub(crate) type Group = (usize, Range<u64>);

struct Block {
    rows: Range<u64>,
    kept: BooleanBuffer,
    /// Those that have been fetched.
    columns: Vec<Option<Arc<Packed>>>,
}

impl Block {
    fn column(&self, at: usize) -> Result<&Packed> {
        self.columns[at].as_deref().ok_or_else(|| error!(Internal, "A column was not fetched."))
    }

    fn has_rows(&self) -> bool {
        self.kept.set_indices().next().is_some()
    }
}

impl BlockReader {
    /// The live rows of some row groups, as they are stored. Those that fail a test may be left out.
    pub(crate) fn read(self, groups: Vec<Group>) -> BoxStream<'static, Result<Rows>> {
        let reader = Arc::new(self);
        stream::iter(groups).then(move |group| reader.clone().read_group(group)).try_flatten().boxed()
    }

    async fn read_group(self: Arc<Self>, group: Group) -> Result<BoxStream<'static, Result<Rows>>> {
        if self.uses_cache {
            block_cache::tidy();
        }
        let starts = group.1.clone().step_by(self.block_rows);
        let blocks = starts.map(|start| self.live_block(start..group.1.end.min(start + self.block_rows as u64)));
        let mut blocks: Vec<_> = blocks.filter(Block::has_rows).collect();
        let is_tested = !self.is_dense.swap(true, Relaxed);
        if is_tested {
            blocks = self.with_a_row_left(&group, blocks).await?;
        }
        let whole = self.fetch(&group, blocks, (0..self.columns.0.len()).collect())?;
        let rows = whole.try_filter_map(move |block| {
            let left = if is_tested { Ok(Some(block)) } else { self.tested(block) };
            std::future::ready(left.and_then(|left| left.map(|block| self.rows_of(&block)).transpose()))
        });
        Ok(rows.boxed())
    }

    fn live_block(&self, rows: Range<u64>) -> Block {
        let count = (rows.end - rows.start) as usize;
        let (mut live, mut gone) = (BooleanBufferBuilder::new(count), self.deleted.iter());
        live.append_n(count, true);
        gone.advance_to(rows.start);
        gone.take_while(|row| *row < rows.end).for_each(|row| live.set_bit((row - rows.start) as usize, false));
        Block { rows, kept: live.finish(), columns: vec![None; self.columns.0.len()] }
    }

    fn worthwhile_tests(&self) -> impl Iterator<Item = &StoredTest> {
        self.tests.iter().filter(|stored| stored.test.is_worthwhile())
    }

    async fn with_a_row_left(self: &Arc<Self>, group: &Group, blocks: Vec<Block>) -> Result<Vec<Block>> {
        let mut wanted: Vec<_> = self.worthwhile_tests().flat_map(|test| &test.inputs).map(|(at, _)| *at).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let (mut fetched, mut left, mut held) = (self.fetch(group, blocks, wanted)?, Vec::new(), 0);
        while let Some(block) = fetched.try_next().await? {
            let Some(mut block) = self.tested(block)? else { continue };
            held += block.columns.iter().flatten().map(|values| values.bytes()).sum::<usize>();
            if held > MAX_HELD_BYTES {
                block.columns.fill(None);
            }
            left.push(block);
        }
        Ok(left)
    }

    /// Nothing if no row is left.
    fn tested(&self, mut block: Block) -> Result<Option<Block>> {
        let live = block.kept.count_set_bits();
        for test in self.worthwhile_tests() {
            if block.has_rows() {
                let inputs = test.inputs.iter().map(|(at, _)| block.column(*at)).collect::<Result<Vec<_>>>()?;
                block.kept = test.narrow(&block.kept, &inputs)?;
            }
        }
        self.witness.iter().for_each(|witness| witness.count_dropped(live - block.kept.count_set_bits()));
        self.is_dense.fetch_and(block.has_rows(), Relaxed);
        Ok(Some(block).filter(Block::has_rows))
    }

    fn rows_of(&self, block: &Block) -> Result<Rows> {
        let count = block.kept.count_set_bits();
        let some = (count < block.kept.len()).then(|| selecting(&block.kept));
        let columns = self.columns.1.fields().iter().enumerate().map(|(at, field)| match field.data_type() {
            DataType::Dictionary(..) => block.column(at)?.coded_values(some.as_ref()),
            _ => block.column(at)?.values(some.as_ref()),
        });
        let mut positions = Vec::with_capacity(count);
        for (start, end) in block.kept.set_slices() {
            positions.extend(block.rows.start + start as u64..block.rows.start + end as u64);
        }
        let batch = batch_of(self.columns.1.clone(), columns.collect::<Result<_>>()?, count)?;
        Ok(Rows { batch, positions: UInt64Array::from(positions) })
    }

    /// The blocks, each with the `wanted` columns. Those are rising positions among this reader's.
    fn fetch(
        self: &Arc<Self>,
        group: &Group,
        mut blocks: Vec<Block>,
        mut wanted: Vec<usize>,
    ) -> Result<BoxStream<'static, Result<Block>>> {
        for block in blocks.iter_mut().filter(|_| self.uses_cache) {
            for &at in &wanted {
                let cached = || block_cache::find(&self.known, self.columns.0[at], &block.rows);
                block.columns[at] = block.columns[at].take().or_else(cached);
            }
        }
        wanted.retain(|at| blocks.iter().any(|block| block.columns[*at].is_none()));
        if wanted.is_empty() {
            return Ok(stream::iter(blocks).map(Ok).boxed());
        }
        let lacks = |block: &Block, wanted: &[usize]| wanted.iter().any(|at| block.columns[*at].is_none());
        let decoded = self.decode(group, blocks.iter().filter(|block| lacks(block, &wanted)), &wanted)?;
        let state = (self.clone(), blocks.into_iter(), decoded, wanted);
        let fetched = stream::try_unfold(state, move |(reader, mut blocks, mut decoded, wanted)| async move {
            let Some(mut block) = blocks.next() else { return Ok(None) };
            if lacks(&block, &wanted) {
                reader.fill(&mut block, &wanted, decoded.try_next().await?)?;
            }
            Ok(Some((block, (reader, blocks, decoded, wanted))))
        });
        Ok(fetched.boxed())
    }

    /// A batch for each of the blocks.
    fn decode<'a>(
        &self,
        (number, rows): &Group,
        blocks: impl Iterator<Item = &'a Block>,
        columns: &[usize],
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (footer, file) = (self.known.with_dictionaries.clone(), self.file.clone());
        let offset = |row: u64| (row - rows.start) as usize;
        let ranges = blocks.map(|block| offset(block.rows.start)..offset(block.rows.end));
        let selection = RowSelection::from_consecutive_ranges(ranges, offset(rows.end));
        let columns = ProjectionMask::roots(footer.parquet_schema(), columns.iter().map(|at| self.columns.0[*at]));
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(self.source.clone(), footer);
        if selection.skipped_row_count() > 0 {
            builder = builder.with_row_selection(selection).with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let batches = builder.with_projection(columns).with_row_groups(vec![*number]).with_batch_size(self.block_rows);
        let batches = batches.build().map_err(|cause| read_error(&file, cause))?;
        Ok(batches.map_err(move |cause| read_error(&file, cause)).boxed())
    }

    fn fill(&self, block: &mut Block, columns: &[usize], decoded: Option<RecordBatch>) -> Result<()> {
        let short = || read_error(&self.file, ParquetError::EOF("a row group has too few rows".to_owned()));
        let (_, decoded, _) =
            decoded.filter(|batch| batch.num_rows() == block.kept.len()).ok_or_else(short)?.into_parts();
        for (&at, values) in columns.iter().zip(decoded) {
            block.columns[at] = Some(match Packed::new(values)? {
                values if self.uses_cache => block_cache::keep(&self.known, self.columns.0[at], &block.rows, values),
                values => Arc::new(values),
            });
        }
        Ok(())
    }
}

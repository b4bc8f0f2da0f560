//! Encoding a column chunk that has few distinct values, in a fraction of the time that the Parquet library takes.
//!
//! ```text
//! dictionary page    each distinct value, plain
//! data pages         length │ runs of "has a value" │ bit width │ runs of codes
//! ```
//!
//! The library would hash each value, compare it with both bounds, and look for a run after each code. Here the
//! [`Coder`] finds the codes, the bounds come from the dictionary, and codes are packed eight at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use bytes::Bytes;
use levee_delta::MAX_BOUND_BYTES;
use levee_error::{Error, Result, error};
use levee_values::{Arrow, Coder};
use parquet::basic::{Compression, Encoding, PageType, Type};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::BATCH_ROWS;

/// The most groups of eight in one packed run, as in Spark's files.
const MAX_PACKED_GROUPS: usize = 63;
/// Fewer equal groups than this are packed with their neighbours.
const MIN_REPEATED_GROUPS: usize = 3;

/// A column's values as codes.
pub(crate) struct Coded {
    /// Without NULL.
    dictionary: ArrayRef,
    /// For each row, 1 if it has a value and else 0.
    levels: Vec<u16>,
    /// For each row that has a value.
    codes: Vec<u16>,
}

/// A column chunk, with Snappy and pages of the first version.
pub(crate) struct Chunk {
    pub bytes: Bytes,
    pub description: ColumnCloseResult,
}

pub(crate) fn encoding_error(cause: ParquetError) -> Error {
    error!(Internal, "Cannot encode a Parquet file: {cause}")
}

impl Coded {
    /// Nothing if too many values differ, all are NULL, or their type or length needs the library.
    pub(crate) fn new(data_type: &DataType, parts: &[ArrayRef], column: &ColumnDescPtr) -> Result<Option<Self>> {
        if !Coder::takes(data_type) || column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY {
            return Ok(None);
        }
        let (mut coder, mut levels, mut codes) = (Coder::new(data_type), Vec::new(), Vec::new());
        for part in parts {
            let present = match part.nulls() {
                Some(nulls) if nulls.null_count() > 0 => {
                    levels.extend(nulls.iter().map(u16::from));
                    filter(part, &is_not_null(part).or_internal()?).or_internal()?
                }
                _ => {
                    levels.resize(levels.len() + part.len(), 1);
                    part.clone()
                }
            };
            let Some(new) = coder.code(&present)? else { return Ok(None) };
            codes.extend(new);
        }
        let dictionary = coder.values().clone();
        let texts = dictionary.as_string_opt::<i32>();
        let needs_cutting = texts.is_some_and(|texts| texts.offsets().lengths().any(|length| length > MAX_BOUND_BYTES));
        Ok((!dictionary.is_empty() && !needs_cutting).then_some(Self { dictionary, levels, codes }))
    }

    pub(crate) fn into_chunk(self, column: ColumnDescPtr) -> Result<Chunk> {
        let (plain, statistics) = self.plain_dictionary(column.physical_type())?;
        let (mut pages, mut index) = (Pages::new(), OffsetIndexBuilder::new());
        let first = pages.write(&plain, |buf| Page::DictionaryPage {
            buf,
            num_values: self.dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        let width = (self.dictionary.len() - 1).max(1).ilog2() as usize + 1;
        let lengths: Option<Vec<_>> =
            self.dictionary.as_string_opt::<i32>().map(|texts| texts.offsets().lengths().collect());
        let (mut codes, mut all_text_bytes) = (&self.codes[..], None);
        for levels in self.levels.chunks(BATCH_ROWS) {
            let own;
            (own, codes) = codes.split_at(levels.iter().filter(|level| **level == 1).count());
            let written = pages.write(&data_page(levels, own, width), |buf| Page::DataPage {
                buf,
                num_values: levels.len() as u32,
                encoding: Encoding::RLE_DICTIONARY,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            })?;
            let text_bytes =
                lengths.as_ref().map(|lengths| own.iter().map(|code| lengths[usize::from(*code)] as i64).sum());
            index.append_row_count(levels.len() as i64);
            index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            index.append_unencoded_byte_array_data_bytes(text_bytes);
            all_text_bytes = text_bytes.map(|bytes| bytes + all_text_bytes.unwrap_or(0));
        }
        let (bytes, rows) = (pages.sink.into_inner().map_err(encoding_error)?, self.levels.len());
        let used = |page_type, encoding, count| PageEncodingStats { page_type, encoding, count };
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_page_encoding_stats(vec![
                used(PageType::DICTIONARY_PAGE, Encoding::PLAIN, 1),
                used(PageType::DATA_PAGE, Encoding::RLE_DICTIONARY, rows.div_ceil(BATCH_ROWS) as i32),
            ])
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(pages.uncompressed_bytes as i64)
            .set_unencoded_byte_array_data_bytes(all_text_bytes)
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(first.compressed_size as i64)
            .set_statistics(statistics);
        let description = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata: metadata.build().map_err(encoding_error)?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(index.build()),
        };
        Ok(Chunk { bytes: bytes.into(), description })
    }

    /// The dictionary page's content, and the chunk's statistics.
    fn plain_dictionary(&self, stored: Type) -> Result<(Vec<u8>, Statistics)> {
        let nulls = Some((self.levels.len() - self.codes.len()) as u64);
        if let Some(texts) = self.dictionary.as_string_opt::<i32>() {
            let texts = || texts.iter().flatten();
            let plain = texts().flat_map(|text| (text.len() as u32).to_le_bytes().into_iter().chain(text.bytes()));
            let (low, high) = (texts().min().map(ByteArray::from), texts().max().map(ByteArray::from));
            return Ok((plain.collect(), Statistics::byte_array(low, high, None, nulls, false)));
        }
        let numbers = match self.dictionary.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => Arc::new(decimals.unary::<_, Int64Type>(|unscaled| unscaled as i64)),
            None => cast(&self.dictionary, &DataType::Int64).or_internal()?,
        };
        let numbers = || numbers.as_primitive::<Int64Type>().values().iter().copied();
        Ok(if stored == Type::INT32 {
            let numbers = || numbers().map(|number| number as i32);
            (numbers().flat_map(i32::to_le_bytes).collect(), signed(numbers().min(), numbers().max(), nulls).into())
        } else {
            (numbers().flat_map(i64::to_le_bytes).collect(), signed(numbers().min(), numbers().max(), nulls).into())
        })
    }
}

/// Older readers look for the bounds of signed numbers in fields of their own.
fn signed<T>(low: Option<T>, high: Option<T>, nulls: Option<u64>) -> ValueStatistics<T> {
    ValueStatistics::new(low, high, None, nulls, false).with_backwards_compatible_min_max(true)
}

struct Pages {
    sink: TrackedWrite<Vec<u8>>,
    snappy: snap::raw::Encoder,
    uncompressed_bytes: usize,
}

impl Pages {
    fn new() -> Self {
        Self { sink: TrackedWrite::new(Vec::new()), snappy: snap::raw::Encoder::new(), uncompressed_bytes: 0 }
    }

    fn write(&mut self, content: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageWriteSpec> {
        let compressed = self.snappy.compress_vec(content).map_err(|cause| error!(Internal, "{cause}"))?;
        let page = CompressedPage::new(page(compressed.into()), content.len());
        let written = SerializedPageWriter::new(&mut self.sink).write_page(page).map_err(encoding_error)?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(written)
    }
}

fn data_page(levels: &[u16], codes: &[u16], width: usize) -> Vec<u8> {
    let mut level_runs = Vec::new();
    write_runs(levels, 1, &mut level_runs);
    let mut page = [&(level_runs.len() as u32).to_le_bytes()[..], &level_runs, &[width as u8]].concat();
    write_runs(codes, width, &mut page);
    page
}

/// Parquet's hybrid of repeated and bit-packed runs. Only the last run may end within a group of eight.
fn write_runs(values: &[u16], width: usize, out: &mut Vec<u8>) {
    let (groups, rest) = values.as_chunks::<8>();
    let (mut written, mut at) = (0, 0);
    while let Some([value, ..]) = groups.get(at) {
        let repeated = groups[at..].iter().take_while(|group| **group == [*value; 8]).count();
        if repeated >= MIN_REPEATED_GROUPS {
            write_packed(&groups[written..at], width, out);
            write_varint((8 * repeated) << 1, out);
            out.extend(&value.to_le_bytes()[..width.div_ceil(8)]);
            written = at + repeated;
        }
        at += repeated.max(1);
    }
    write_packed(&groups[written..], width, out);
    if !rest.is_empty() {
        write_packed(&[std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))], width, out);
    }
}

fn write_packed(groups: &[[u16; 8]], width: usize, out: &mut Vec<u8>) {
    let half = |values: &[u16]| values.iter().rev().fold(0, |bits, value| bits << width | u64::from(*value));
    for run in groups.chunks(MAX_PACKED_GROUPS) {
        write_varint(run.len() << 1 | 1, out);
        for group in run {
            let bits = u128::from(half(&group[..4])) | u128::from(half(&group[4..])) << (4 * width);
            out.extend(bits.to_le_bytes());
            out.truncate(out.len() - size_of::<u128>() + width);
        }
    }
}

fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, RecordBatch};
    use arrow::compute::concat_batches;
    use arrow::datatypes::TimeUnit;
    use levee_delta::{parquet_options, parquet_properties};
    use parquet::arrow::ArrowWriter;
    use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
    use parquet::file::metadata::PageIndexPolicy;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn writer(rows: &RecordBatch) -> ArrowWriter<Vec<u8>> {
        let options = parquet_options(parquet_properties(&Default::default()).set_offset_index_disabled(false));
        ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap()
    }

    fn coded_file(rows: &RecordBatch) -> Option<Bytes> {
        let (mut file, _) = writer(rows).into_serialized_writer().unwrap();
        let (column, values, cut) = (file.schema_descr().column(0), rows.column(0), rows.num_rows() / 3);
        let parts = [values.slice(0, cut), values.slice(cut, values.len() - cut)];
        let chunk = Coded::new(values.data_type(), &parts, &column).unwrap()?.into_chunk(column).unwrap();
        let mut group = file.next_row_group().unwrap();
        group.append_column(&chunk.bytes, chunk.description).unwrap();
        group.close().unwrap();
        Some(file.into_inner().unwrap().into())
    }

    /// The rows after the first few, which the reader finds by the offset index, and what the footer says of all.
    fn read(file: Bytes, rows: &RecordBatch, skipped: usize) -> (RecordBatch, Option<Statistics>, Option<i64>) {
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Required);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).unwrap();
        let (chunk, schema) = (reader.metadata().row_group(0).column(0).clone(), reader.schema().clone());
        let wanted = RowSelection::from_consecutive_ranges(std::iter::once(skipped..rows.num_rows()), rows.num_rows());
        let batches: Vec<_> = reader.with_row_selection(wanted).build().unwrap().map(Result::unwrap).collect();
        let found = concat_batches(&schema, &batches).unwrap();
        (found, chunk.statistics().cloned(), chunk.unencoded_byte_array_data_bytes())
    }

    fn one_column(values: &Int64Array, data_type: &DataType) -> RecordBatch {
        RecordBatch::try_from_iter_with_nullable([("c", cast(values, data_type).unwrap(), true)]).unwrap()
    }

    fn types() -> impl Strategy<Value = DataType> {
        use DataType::*;
        let moment = Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        prop::sample::select(vec![Int8, Int16, Int32, Int64, Date32, moment, Decimal128(9, 2), Decimal128(18, 9), Utf8])
    }

    /// Runs of one value, of NULL, or of values in turn, with as many distinct ones as each width holds.
    fn values() -> impl Strategy<Value = Int64Array> {
        let lengths = prop_oneof![4 => 1..40_i64, 1 => 500..9000_i64];
        let runs = prop::collection::vec((prop::option::weighted(0.8, 0..4096_i64), 0..2_i64, lengths), 1..20);
        (0..=12_u32, runs).prop_map(|(width, runs)| {
            let run = |(first, step, length): (Option<i64>, i64, i64)| {
                (0..length).map(move |row| Some((first? + step * row) % (1_i64 << width) - 100_i64))
            };
            runs.into_iter().flat_map(run).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), cases: 150, ..Default::default() })]

        #[test]
        fn a_chunk_reads_like_the_librarys_own(values in values(), data_type in types(), part in 0..3_usize) {
            let (rows, skipped) = (one_column(&values, &data_type), values.len() * part / 3);
            let mut library = writer(&rows);
            library.write(&rows).unwrap();
            let wanted = read(library.into_inner().unwrap().into(), &rows, skipped);
            let has_values = rows.column(0).null_count() < rows.num_rows();
            prop_assert_eq!(coded_file(&rows).map(|file| read(file, &rows, skipped)), has_values.then_some(wanted));
        }
    }

    #[test]
    fn many_values_and_wide_decimals_are_left_to_the_library() {
        assert_eq!(coded_file(&one_column(&(0..4097).collect(), &DataType::Int64)), None);
        assert_eq!(coded_file(&one_column(&(0..9).collect(), &DataType::Decimal128(19, 0))), None);
    }
}

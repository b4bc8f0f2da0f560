//! Encoding some rows as a Parquet row group, apart from any file, so that several cores can each take one.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use bytes::Bytes;
use levee_delta::{Statistics, parquet_options, parquet_properties};
use levee_error::{Error, Result, error};
use levee_schema::{Definition, KeyKind, Source};
use levee_values::{Arrow, batch_of, read_as, reshape};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowWriterOptions, compute_leaves};
use parquet::basic::Encoding;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::groups::BATCH_ROWS;
use crate::layout::stored_fields;
use crate::statistics::StatisticsCollector;

/// How many of a column's values tell whether a dictionary pays.
const DICTIONARY_SAMPLE_ROWS: usize = 1024;
/// Fewer rows than this never get one, nor a Bloom filter.
const MIN_DICTIONARY_ROWS: usize = 64;
/// What the Parquet writer may hold back.
const WRITER_BUFFER_BYTES: usize = 8 << 10;

pub(crate) struct GroupEncoder {
    definition: Arc<Definition>,
    stored: SchemaRef,
    sources: Vec<Source>,
    /// The physical names of the columns that get Bloom filters.
    indexed: Vec<String>,
}

pub(crate) struct RowGroup {
    chunks: Vec<ArrowColumnChunk>,
    statistics: StatisticsCollector,
}

/// A file that takes row groups, and gives its bytes as they are made.
pub(crate) struct OpenFile {
    parquet: SerializedFileWriter<Vec<u8>>,
    statistics: StatisticsCollector,
}

fn encoding_error(cause: ParquetError) -> Error {
    error!(Internal, "Cannot encode a Parquet file: {cause}")
}

/// Whether a dictionary would hold nearly every value, and so only cost time.
fn is_mostly_distinct(values: &ArrayRef) -> Result<bool> {
    let sample = values.slice(0, values.len().min(DICTIONARY_SAMPLE_ROWS));
    let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())]).or_internal()?;
    let rows = converter.convert_columns(&[sample]).or_internal()?;
    Ok(rows.iter().collect::<HashSet<_>>().len() * 10 > rows.num_rows() * 9)
}

/// Whether Parquet stores a type as integers, and so can store their differences in few bits.
fn is_whole_number(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Int32 | DataType::Int64 | DataType::Timestamp(..) | DataType::Decimal128(2..=18, _))
}

impl GroupEncoder {
    pub(crate) fn new(definition: Arc<Definition>) -> Self {
        let columns = definition.columns.iter().enumerate();
        let (fields, sources) =
            stored_fields(columns.filter(|(_, column)| !definition.is_partition_column(&column.name)));
        let indexes = definition.properties.keys().filter(|key| key.kind == KeyKind::Index);
        let indexed =
            indexes.flat_map(|key| definition.columns_of(&key)).map(|column| column.physical_name().to_owned());
        Self { stored: Arc::new(Schema::new(fields)), sources, indexed: indexed.collect(), definition }
    }

    pub(crate) fn open_file(&self) -> Result<OpenFile> {
        let writer =
            ArrowWriter::try_new_with_options(Vec::new(), self.stored.clone(), parquet_options(self.properties()));
        let (parquet, _) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(encoding_error)?;
        Ok(OpenFile { parquet, statistics: StatisticsCollector::new(&self.definition) })
    }

    /// Takes rows that have the table's columns.
    pub(crate) fn encode(&self, batches: Vec<RecordBatch>) -> Result<RowGroup> {
        let stored = batches.iter().map(|rows| self.as_stored(rows)).collect::<Result<Vec<_>>>()?;
        let writer =
            ArrowWriter::try_new_with_options(std::io::sink(), self.stored.clone(), self.options_for(&stored)?);
        let columns = writer.and_then(|writer| writer.into_serialized_writer()?.1.create_column_writers(0));
        let mut columns = columns.map_err(encoding_error)?;
        let mut statistics = StatisticsCollector::new(&self.definition);
        for (rows, stored) in batches.into_iter().zip(stored) {
            statistics.observe(rows.columns(), rows.num_rows())?;
            let mut writers = columns.iter_mut();
            for (field, values) in self.stored.fields().iter().zip(stored.columns()) {
                let leaves = compute_leaves(field, values).map_err(encoding_error)?;
                leaves
                    .iter()
                    .zip(&mut writers)
                    .try_for_each(|(leaf, writer)| writer.write(leaf))
                    .map_err(encoding_error)?;
            }
        }
        let chunks =
            columns.into_iter().map(|column| column.close().map_err(encoding_error)).collect::<Result<Vec<_>>>()?;
        chunks.iter().try_for_each(|chunk| statistics.observe_chunk(&chunk.close().metadata))?;
        Ok(RowGroup { chunks, statistics })
    }

    fn as_stored(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.sources.iter().zip(self.stored.fields()).map(|(source, field)| match source {
            Some((index, shape)) => reshape(rows.column(*index), shape, field.data_type(), read_as),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        });
        batch_of(self.stored.clone(), columns.collect::<Result<_>>()?, rows.num_rows())
    }

    /// A page has the rows of one block, and the footer says where it lies. So one row is read without the others.
    fn properties(&self) -> WriterPropertiesBuilder {
        let properties = parquet_properties(&self.definition.properties);
        properties.set_data_page_row_count_limit(BATCH_ROWS).set_offset_index_disabled(false)
    }

    fn options_for(&self, batches: &[RecordBatch]) -> Result<ArrowWriterOptions> {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let mut properties = self.properties().set_dictionary_enabled(rows >= MIN_DICTIONARY_ROWS);
        let largest =
            batches.iter().max_by_key(|batch| batch.num_rows()).filter(|batch| batch.num_rows() >= MIN_DICTIONARY_ROWS);
        for (field, values) in self.stored.fields().iter().zip(largest.map_or(&[][..], RecordBatch::columns)) {
            if !field.data_type().is_nested() && is_mostly_distinct(values)? {
                let column = ColumnPath::from(vec![field.name().clone()]);
                properties = properties.set_column_dictionary_enabled(column.clone(), false);
                if rows >= BATCH_ROWS
                    && is_whole_number(field.data_type())
                    && !self.definition.properties.keeps_to_parquet_1()
                {
                    properties = properties.set_column_encoding(column, Encoding::DELTA_BINARY_PACKED);
                }
            }
        }
        for column in self.indexed.iter().filter(|_| rows >= MIN_DICTIONARY_ROWS) {
            properties = properties.set_column_bloom_filter_max_ndv(vec![column.clone()].into(), rows as u64);
        }
        Ok(parquet_options(properties))
    }
}

impl OpenFile {
    pub(crate) fn append(&mut self, RowGroup { chunks, statistics }: RowGroup) -> Result<Bytes> {
        self.statistics.merge(statistics);
        let size: i64 = chunks.iter().map(|chunk| chunk.close().metadata.compressed_size()).sum();
        self.parquet.inner_mut().reserve_exact(size.unsigned_abs() as usize + WRITER_BUFFER_BYTES);
        let mut group = self.parquet.next_row_group().map_err(encoding_error)?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(encoding_error)?;
        group.close().map_err(encoding_error)?;
        let mut bytes = std::mem::take(self.parquet.inner_mut());
        bytes.shrink_to_fit();
        Ok(bytes.into())
    }

    pub(crate) fn size(&self) -> usize {
        self.parquet.bytes_written()
    }

    /// The file's last bytes, its whole length, and its statistics.
    pub(crate) fn finish(mut self) -> Result<(Bytes, u64, Statistics)> {
        self.parquet.finish().map_err(encoding_error)?;
        let rest = std::mem::take(self.parquet.inner_mut());
        Ok((rest.into(), self.size() as u64, Statistics::new(&self.statistics.to_json())))
    }
}

//! Encoding some rows as a Parquet row group, apart from any file, so that several cores can each take one.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use bytes::Bytes;
use levee_delta::{Statistics, codec, parquet_options, parquet_properties};
use levee_error::Result;
use levee_schema::{Definition, KeyKind, Source};
use levee_values::{Arrow, batch_of, read_as, reshape};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use crate::BATCH_ROWS;
use crate::dictionary::{Chunk, Coded, encoding_error};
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
    chunks: Vec<Encoded>,
    statistics: StatisticsCollector,
}

/// A file that takes row groups, and gives its bytes as they are made.
pub(crate) struct OpenFile {
    parquet: SerializedFileWriter<Vec<u8>>,
    statistics: StatisticsCollector,
}

/// One leaf column of a row group.
enum Encoded {
    Coded(Chunk),
    ByLibrary(ArrowColumnChunk),
}

/// How a column's values vary, as far as a sample shows.
#[derive(Clone, Copy, PartialEq)]
enum Variety {
    /// A dictionary would hold nearly every value, and so only cost time.
    Distinct,
    Rising,
    Repeating,
    /// The column is nested, or has too few rows.
    Unknown,
}

impl Encoded {
    fn metadata(&self) -> &ColumnChunkMetaData {
        match self {
            Self::Coded(chunk) => &chunk.description.metadata,
            Self::ByLibrary(chunk) => &chunk.close().metadata,
        }
    }
}

impl Variety {
    fn of(values: &ArrayRef) -> Result<Self> {
        if values.data_type().is_nested() || values.len() < MIN_DICTIONARY_ROWS {
            return Ok(Self::Unknown);
        }
        let sample = values.slice(0, values.len().min(DICTIONARY_SAMPLE_ROWS));
        let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())]).or_internal()?;
        let rows = converter.convert_columns(&[sample]).or_internal()?;
        Ok(match rows.iter().collect::<HashSet<_>>().len() {
            distinct if distinct * 10 > rows.num_rows() * 9 => Self::Distinct,
            2.. if rows.iter().is_sorted() => Self::Rising,
            _ => Self::Repeating,
        })
    }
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
        let mut statistics = StatisticsCollector::new(&self.definition);
        let (mut columns, mut rows) = (vec![Vec::new(); self.sources.len()], 0);
        for batch in batches {
            statistics.observe(batch.columns(), batch.num_rows())?;
            rows += batch.num_rows();
            columns.iter_mut().zip(self.as_stored(&batch)?).for_each(|(parts, part)| parts.push(part));
        }
        let largest = columns.iter().map(|parts| parts.iter().max_by_key(|part| part.len()));
        let varieties: Vec<_> =
            largest.map(|part| part.map_or(Ok(Variety::Unknown), Variety::of)).collect::<Result<_>>()?;
        let options = self.options_for(rows, &varieties);
        let writer = ArrowWriter::try_new_with_options(std::io::sink(), self.stored.clone(), options);
        let (file, writers) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(encoding_error)?;
        let mut writers = VecDeque::from(writers.create_column_writers(0).map_err(encoding_error)?);
        let mut chunks = Vec::new();
        for ((field, parts), variety) in self.stored.fields().iter().zip(columns).zip(varieties) {
            let leaf = file.schema_descr().column(chunks.len());
            if self.may_code(field, rows, variety)
                && let Some(coded) = Coded::new(field.data_type(), &parts, &leaf)?
            {
                writers.pop_front();
                chunks.push(Encoded::Coded(coded.into_chunk(leaf)?));
            } else {
                chunks.extend(by_library(field, parts, &mut writers).map_err(encoding_error)?);
            }
        }
        chunks.iter().try_for_each(|chunk| statistics.observe_chunk(chunk.metadata()))?;
        Ok(RowGroup { chunks, statistics })
    }

    /// Whether a column is worth trying as a [`Coded`] chunk, and needs nothing that those lack.
    fn may_code(&self, field: &Field, rows: usize, variety: Variety) -> bool {
        let properties = &self.definition.properties;
        rows >= DICTIONARY_SAMPLE_ROWS
            && matches!(variety, Variety::Rising | Variety::Repeating)
            && codec(properties).0 == Compression::SNAPPY
            && !properties.writes_parquet_2()
            && !self.indexed.contains(field.name())
    }

    fn as_stored(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns = self.sources.iter().zip(self.stored.fields()).map(|(source, field)| match source {
            Some((index, shape)) => reshape(rows.column(*index), shape, field.data_type(), read_as),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        });
        Ok(batch_of(self.stored.clone(), columns.collect::<Result<_>>()?, rows.num_rows())?.into_parts().1)
    }

    /// A page has the rows of one block, and the footer says where it lies. So one row is read without the others.
    fn properties(&self) -> WriterPropertiesBuilder {
        let properties = parquet_properties(&self.definition.properties);
        properties.set_data_page_row_count_limit(BATCH_ROWS).set_offset_index_disabled(false)
    }

    fn options_for(&self, rows: usize, varieties: &[Variety]) -> ArrowWriterOptions {
        let mut properties = self.properties().set_dictionary_enabled(rows >= MIN_DICTIONARY_ROWS);
        let may_subtract = rows >= BATCH_ROWS && !self.definition.properties.keeps_to_parquet_1();
        for (field, variety) in self.stored.fields().iter().zip(varieties) {
            let column = || ColumnPath::from(vec![field.name().clone()]);
            let subtracts = may_subtract
                && is_whole_number(field.data_type())
                && matches!(variety, Variety::Distinct | Variety::Rising);
            if subtracts {
                properties = properties.set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
            }
            if subtracts || *variety == Variety::Distinct {
                properties = properties.set_column_dictionary_enabled(column(), false);
            }
        }
        for column in self.indexed.iter().filter(|_| rows >= MIN_DICTIONARY_ROWS) {
            properties = properties.set_column_bloom_filter_max_ndv(vec![column.clone()].into(), rows as u64);
        }
        parquet_options(properties)
    }
}

/// A chunk for each of a column's leaves, from the first of the `writers`.
fn by_library(
    field: &Field,
    parts: Vec<ArrayRef>,
    writers: &mut VecDeque<ArrowColumnWriter>,
) -> Result<Vec<Encoded>, ParquetError> {
    let mut used = 0;
    for part in parts {
        let leaves = compute_leaves(field, &part)?;
        leaves.iter().zip(&mut *writers).try_for_each(|(leaf, writer)| writer.write(leaf))?;
        used = leaves.len();
    }
    writers.drain(..used).map(|writer| writer.close().map(Encoded::ByLibrary)).collect()
}

impl OpenFile {
    pub(crate) fn append(&mut self, RowGroup { chunks, statistics }: RowGroup) -> Result<Bytes> {
        self.statistics.merge(statistics);
        let size: i64 = chunks.iter().map(|chunk| chunk.metadata().compressed_size()).sum();
        self.parquet.inner_mut().reserve_exact(size.unsigned_abs() as usize + WRITER_BUFFER_BYTES);
        let mut group = self.parquet.next_row_group().map_err(encoding_error)?;
        let append = |chunk| match chunk {
            Encoded::Coded(Chunk { bytes, description }) => group.append_column(&bytes, description),
            Encoded::ByLibrary(chunk) => chunk.append_to_row_group(&mut group),
        };
        chunks.into_iter().try_for_each(append).map_err(encoding_error)?;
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

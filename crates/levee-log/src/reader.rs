//! Reading a data file under the table's present schema, whatever schema it was written under.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, UInt64Array, new_null_array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use levee_rows::{Arrow, Zone, arrow_schema, batch_of, column_type, read_as, reshape};
use levee_schema::{Definition, Error, Field, Result, Shape, error};
use levee_store::{Folder, Path};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::layout::{find_stored, holds_more};
use crate::{CHANGE_TYPE, DataFile, change_type_field, deleted_rows, partition_values};

const BATCH_ROWS: usize = 8192;
const FOOTER_GUESS: usize = 64 << 10;

/// Reads some columns of a table's files.
#[derive(Clone, Debug)]
pub struct FileReader {
    table: Folder,
    definition: Arc<Definition>,
    columns: Vec<Field>,
    zone: Zone,
    schema: SchemaRef,
    batch_rows: usize,
}

/// Live rows of one file, and where in it each lies.
pub struct Rows {
    pub batch: RecordBatch,
    pub positions: UInt64Array,
}

/// Where one file has the values of one column.
enum Origin {
    Stored(usize, Shape),
    Partition(ArrayRef),
    Missing,
}

impl FileReader {
    pub fn new(table: Folder, definition: Arc<Definition>, columns: Vec<Field>, zone: Zone) -> Self {
        Self { schema: arrow_schema(&columns, &zone), table, definition, columns, zone, batch_rows: BATCH_ROWS }
    }

    pub fn with_batch_rows(self, batch_rows: usize) -> Self {
        Self { batch_rows, ..self }
    }

    pub fn of_all_columns(table: Folder, definition: Arc<Definition>, zone: Zone) -> Self {
        Self::new(table, definition.clone(), definition.columns.clone(), zone)
    }

    pub async fn read(&self, file: &Arc<DataFile>) -> Result<BoxStream<'static, Result<Rows>>> {
        self.read_part(file, 0..u64::MAX).await
    }

    /// Reads the row groups that start within a range of bytes, so that ranges which tile a file read it once.
    pub async fn read_part(&self, file: &Arc<DataFile>, bytes: Range<u64>) -> Result<BoxStream<'static, Result<Rows>>> {
        let (source, footer) = self.open(file).await?;
        let deleted = deleted_rows(&self.table, file).await?;
        let (origins, roots) = self.origins(file, &footer)?;
        let (mut groups, mut spans, mut first) = (Vec::new(), Vec::new(), 0);
        for (index, group) in footer.metadata().row_groups().iter().enumerate() {
            let span = first..first + group.num_rows().unsigned_abs();
            first = span.end;
            if bytes.contains(&group.columns().first().map_or(0, |column| column.byte_range().0)) {
                groups.push(index);
                spans.push(span);
            }
        }
        let mask = ProjectionMask::roots(footer.parquet_schema(), roots);
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(source, footer);
        let batches = builder.with_projection(mask).with_row_groups(groups).with_batch_size(self.batch_rows).build();
        let (schema, file, mut positions) = (self.schema.clone(), file.clone(), spans.into_iter().flatten());
        let batches = batches.map_err(|cause| unreadable(&file, cause))?;
        let rows = batches.map(move |stored| {
            let batch = assemble(&stored.map_err(|cause| unreadable(&file, cause))?, &origins, &schema)?;
            let positions = positions.by_ref().take(batch.num_rows());
            if deleted.is_empty() {
                return Ok(Rows { positions: UInt64Array::from_iter_values(positions), batch });
            }
            let positions: Vec<_> = positions.collect();
            let live = BooleanArray::from_iter(positions.iter().map(|position| Some(!deleted.contains(*position))));
            let positions = positions.into_iter().zip(live.values()).filter_map(|(at, live)| live.then_some(at));
            let positions = UInt64Array::from_iter_values(positions);
            Ok(Rows { batch: filter_record_batch(&batch, &live).or_internal()?, positions })
        });
        Ok(rows.boxed())
    }

    /// The rows in a file, deleted ones included.
    pub async fn stored_rows(&self, file: &DataFile) -> Result<u64> {
        match file.stored_rows() {
            Some(rows) => Ok(rows),
            None => Ok(self.open(file).await?.1.metadata().file_metadata().num_rows().unsigned_abs()),
        }
    }

    /// The columns that a file holds.
    pub async fn stored_columns(&self, file: &DataFile) -> Result<Vec<Field>> {
        let (_, footer) = self.open(file).await?;
        let column = |field: &FieldRef| {
            let data_type = match field.data_type() {
                DataType::Time32(_) | DataType::Time64(_) => levee_schema::DataType::String,
                DataType::UInt64 => levee_schema::DataType::Decimal(20, 0),
                other => column_type(other).map_err(|cause| cause.in_column(field.name()))?,
            };
            Ok(Field::new(field.name(), data_type.plain()))
        };
        footer.schema().fields().iter().map(column).collect()
    }

    /// Whether a file holds a column or field that the table has dropped.
    pub async fn holds_dropped_data(&self, file: &DataFile) -> Result<bool> {
        let (_, footer) = self.open(file).await?;
        let mut known = self.definition.columns.clone();
        // Spark leaves this column, all NULL, in the data files of a table with a change data feed.
        known.extend(levee_schema::find_field(&known, CHANGE_TYPE).is_none().then(change_type_field));
        Ok(holds_more(footer.schema().fields(), &known, self.definition.properties.mapping()))
    }

    async fn open(&self, file: &DataFile) -> Result<(StoredFile, ArrowReaderMetadata)> {
        let path = self.table.resolve(file.path())?;
        let size = match file.size() {
            0 => self.table.head(&path).await?.map_or(0, |found| found.size),
            size => size,
        };
        let mut source = StoredFile { table: self.table.clone(), path, size };
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = ArrowReaderMetadata::load_async(&mut source, options.clone()).await;
        let footer = footer.map_err(|cause| unreadable(file, cause))?;
        if footer.parquet_schema().columns().iter().all(|leaf| leaf.physical_type() != parquet::basic::Type::INT96) {
            return Ok((source, footer));
        }
        let schema = Arc::new(Schema::new(footer.schema().fields().iter().map(in_microseconds).collect::<Vec<_>>()));
        let footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options.with_schema(schema));
        Ok((source, footer.map_err(|cause| unreadable(file, cause))?))
    }

    /// Each wanted column's origin, and the stored columns to decode.
    fn origins(&self, file: &Arc<DataFile>, footer: &ArrowReaderMetadata) -> Result<(Vec<Origin>, Vec<usize>)> {
        let origin = |column: &Field| {
            if self.definition.is_partition_column(&column.name) {
                return partition_values(std::slice::from_ref(file), column, &self.zone).map(Origin::Partition);
            }
            let found = find_stored(footer.schema().fields(), column, self.definition.properties.mapping());
            Ok(found.map_or(Origin::Missing, |(index, shape)| Origin::Stored(index, shape)))
        };
        let mut origins = self.columns.iter().map(origin).collect::<Result<Vec<_>>>()?;
        let stored =
            origins.iter().filter_map(|origin| if let Origin::Stored(index, _) = origin { Some(*index) } else { None });
        let roots: Vec<_> = stored.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        for origin in &mut origins {
            if let Origin::Stored(index, _) = origin {
                *index = roots.partition_point(|root| root < index);
            }
        }
        Ok((origins, roots))
    }
}

fn assemble(stored: &RecordBatch, origins: &[Origin], schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = stored.num_rows();
    let column = |(origin, field): (&Origin, &FieldRef)| match origin {
        Origin::Stored(index, shape) => {
            reshape(stored.column(*index), shape, field.data_type(), read_as).map_err(|bad| bad.in_column(field.name()))
        }
        Origin::Partition(value) => take(value, &UInt32Array::from(vec![0; rows]), None).or_internal(),
        Origin::Missing => Ok(new_null_array(field.data_type(), rows)),
    };
    batch_of(schema.clone(), origins.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?, rows)
}

/// INT96 is read as nanoseconds unless asked otherwise, and those wrap outside the years 1677 to 2262.
fn in_microseconds(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, None) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(in_microseconds).collect()),
        DataType::List(item) => DataType::List(in_microseconds(item)),
        DataType::Map(entry, sorted) => DataType::Map(in_microseconds(entry), *sorted),
        other => other.clone(),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

fn unreadable(file: &DataFile, cause: ParquetError) -> Error {
    let own = if let ParquetError::External(inner) = &cause { inner.downcast_ref::<Error>().cloned() } else { None };
    own.unwrap_or_else(|| error!(Corrupt, "The data file {} is damaged: {cause}.", file.key()))
}

struct StoredFile {
    table: Folder,
    path: Path,
    size: u64,
}

type Fetch<'a, T> = BoxFuture<'a, parquet::errors::Result<T>>;

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> Fetch<'_, Bytes> {
        self.get_byte_ranges(vec![range]).map(|fetched| Ok(fetched?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> Fetch<'_, Vec<Bytes>> {
        async move { self.table.get_ranges(&self.path, &ranges).await.map_err(|e| ParquetError::External(e.into())) }
            .boxed()
    }

    fn get_metadata<'a>(&'a mut self, _: Option<&'a ArrowReaderOptions>) -> Fetch<'a, Arc<ParquetMetaData>> {
        let (reader, size) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_GUESS)), self.size);
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}

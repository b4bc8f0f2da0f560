//! Writing rows into new data files, one open file for each partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use levee_rows::{Arrow, batch_of, read_as, reshape};
use levee_schema::{Definition, Error, Result, Source, error};
use levee_store::new_id;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::action::Add;
use crate::layout::stored_fields;
use crate::partition::{Partition, partition_folder, partition_texts};
use crate::statistics::Collector;
use crate::{DataFile, Scratch, now_millis};

/// Past this many bytes in open files, the largest is closed early.
const MAX_BUFFERED: usize = 256 << 20;

pub struct FileWriter {
    scratch: Scratch,
    definition: Arc<Definition>,
    /// The folder that the files go under, ending in `/`, or nothing.
    prefix: String,
    stored: SchemaRef,
    sources: Vec<Source>,
    open: BTreeMap<Partition, OpenFile>,
    buffered: usize,
    written: Vec<Arc<DataFile>>,
}

struct OpenFile {
    parquet: ArrowWriter<Vec<u8>>,
    statistics: Collector,
    buffered: usize,
}

pub fn parquet_options() -> ArrowWriterOptions {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true)
}

fn unwritable(cause: ParquetError) -> Error {
    error!(Internal, "Cannot encode a Parquet file: {cause}")
}

impl FileWriter {
    pub fn new(scratch: Scratch, definition: Arc<Definition>) -> Self {
        Self::under(String::new(), scratch, definition)
    }

    pub(crate) fn under(prefix: String, scratch: Scratch, definition: Arc<Definition>) -> Self {
        let columns = definition.columns.iter().enumerate();
        let (fields, sources) =
            stored_fields(columns.filter(|(_, column)| !definition.is_partition_column(&column.name)));
        let stored = Arc::new(Schema::new(fields));
        Self { scratch, definition, prefix, stored, sources, open: BTreeMap::new(), buffered: 0, written: Vec::new() }
    }

    /// Takes rows that have the table's columns and have passed its constraints.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (partition, rows) in self.split(batch)? {
            if self.append(&partition, &rows)? >= self.definition.properties.target_file_size() {
                self.close(partition).await?;
            }
            while let Some(largest) = self.overflowing() {
                self.close(largest).await?;
            }
        }
        Ok(())
    }

    /// Stores what is still open, and returns every file written.
    pub async fn finish(mut self) -> Result<Vec<Arc<DataFile>>> {
        let partitions: Vec<_> = self.open.keys().cloned().collect();
        for partition in partitions {
            self.close(partition).await?;
        }
        Ok(self.written)
    }

    /// The partition with the largest open file, while the open files hold too much.
    fn overflowing(&self) -> Option<Partition> {
        let open = self.open.iter().take_while(|_| self.buffered > MAX_BUFFERED);
        open.max_by_key(|(_, file)| file.buffered).map(|(partition, _)| partition.clone())
    }

    fn split(&self, batch: &RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
        let indices = self.definition.partition_indices();
        if indices.is_empty() {
            return Ok(Vec::from_iter((batch.num_rows() > 0).then(|| (Partition::new(), batch.clone()))));
        }
        let texts =
            indices.into_iter().map(|index| partition_texts(batch.column(index), &self.definition.columns[index]));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let mut rows: BTreeMap<Vec<Option<&str>>, Vec<u64>> = BTreeMap::new();
        for row in 0..batch.num_rows() {
            let values = texts.iter().map(|column| column.is_valid(row).then(|| column.value(row)));
            rows.entry(values.collect()).or_default().push(row as u64);
        }
        let part = |(values, rows): (Vec<Option<&str>>, Vec<u64>)| {
            let partition = values.into_iter().map(|value| value.map(str::to_owned)).collect();
            Ok((partition, take_record_batch(batch, &UInt64Array::from(rows)).or_internal()?))
        };
        rows.into_iter().map(part).collect()
    }

    /// Returns the size that the partition's file has reached.
    fn append(&mut self, partition: &Partition, rows: &RecordBatch) -> Result<u64> {
        let columns = self.sources.iter().flatten().zip(self.stored.fields());
        let columns =
            columns.map(|((index, shape), field)| reshape(rows.column(*index), shape, field.data_type(), read_as));
        let stored = batch_of(self.stored.clone(), columns.collect::<Result<_>>()?, rows.num_rows())?;
        let file = match self.open.entry(partition.clone()) {
            std::collections::btree_map::Entry::Occupied(open) => open.into_mut(),
            std::collections::btree_map::Entry::Vacant(slot) => {
                let parquet = ArrowWriter::try_new_with_options(Vec::new(), self.stored.clone(), parquet_options());
                let statistics = Collector::new(&self.definition);
                slot.insert(OpenFile { parquet: parquet.map_err(unwritable)?, statistics, buffered: 0 })
            }
        };
        file.parquet.write(&stored).map_err(unwritable)?;
        file.statistics.observe(rows.columns(), rows.num_rows())?;
        self.buffered -= file.buffered;
        file.buffered = file.parquet.bytes_written() + file.parquet.memory_size();
        self.buffered += file.buffered;
        Ok((file.parquet.bytes_written() + file.parquet.in_progress_size()) as u64)
    }

    async fn close(&mut self, partition: Partition) -> Result<()> {
        let Some(file) = self.open.remove(&partition) else { return Ok(()) };
        self.buffered -= file.buffered;
        let bytes = file.parquet.into_inner().map_err(unwritable)?;
        let names = self.definition.partition_indices().into_iter().map(|i| self.definition.columns[i].physical_name());
        let values: Vec<_> = names.map(str::to_owned).zip(partition).collect();
        let folders: String = values.iter().map(|(name, value)| partition_folder(name, value.as_deref())).collect();
        // The time leads, so that files of one millisecond still sort in the order of their writing.
        let name = format!("part-{:x}-{}.snappy.parquet", levee_store::now_micros(), new_id());
        let add = Add {
            path: format!("{}{folders}{name}", self.prefix),
            partition_values: values.into_iter().collect(),
            size: bytes.len() as u64,
            modification_time: now_millis(),
            data_change: self.prefix.is_empty(),
            stats: self.prefix.is_empty().then(|| file.statistics.to_json()),
            ..Add::default()
        };
        self.scratch.put(&add.path, bytes.into()).await?;
        self.written.push(DataFile::new(add));
        Ok(())
    }
}

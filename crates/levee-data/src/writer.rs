//! Writing rows into new data files, in the order in which they come.
//!
//! ```text
//! rows ──by partition──▶ buffered ──on all cores──▶ row groups ──in order──▶ open files ──meanwhile──▶ store
//! ```
//!
//! Each stage holds a bounded number of bytes. A small write starts no task.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::LazyLock;

use arrow::array::{Array, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use futures::future::{BoxFuture, OptionFuture};
use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::{Add, DataFile};
use levee_error::{Result, error};
use levee_schema::Definition;
use levee_store::{new_id, now_millis};
use levee_values::Arrow;
use tokio::task::JoinHandle;

use crate::Scratch;
use crate::partition::{Partition, partition_folder, partition_texts};
use crate::row_group::{GroupEncoder, OpenFile, RowGroup};

const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
/// Past this many bytes of buffered rows, the largest partition's are encoded early.
const MAX_BUFFERED_BYTES: usize = 128 << 20;
/// Past this many bytes in open files, the largest is closed early.
const MAX_OPEN_BYTES: usize = 192 << 20;
/// A last row group of fewer bytes is not worth another thread.
const SMALL_GROUP: usize = 256 << 10;
/// What an array takes besides its values.
const ARRAY_BYTES: usize = 256;
const PARALLEL_PUTS: usize = 16;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Writes rows to Parquet files of about the table's target size, each of one partition.
///
/// The files belong to its [`Scratch`], so they are deleted again unless a commit claims them.
pub struct FileWriter {
    scratch: Scratch,
    definition: Arc<Definition>,
    /// The folder that the files go under, ending in `/`, or nothing.
    prefix: String,
    encoder: Arc<GroupEncoder>,
    buffers: BTreeMap<Partition, RowBuffer>,
    buffered_bytes: usize,
    encoding: VecDeque<(Partition, JoinHandle<Result<RowGroup>>)>,
    open: BTreeMap<Partition, OpenFile>,
    open_bytes: usize,
    storing: Option<JoinHandle<Result<()>>>,
    written: Vec<Arc<DataFile>>,
}

#[derive(Default)]
struct RowBuffer {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

async fn outcome<T>(task: JoinHandle<Result<T>>) -> Result<T> {
    task.await.unwrap_or_else(|fault| Err(error!(Internal, "Cannot write a data file: {fault}")))
}

/// Not the size of its buffers, which a slice shares with others.
fn size_of_rows(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|values| Ok(ARRAY_BYTES + values.to_data().get_slice_memory_size().or_internal()?)).sum()
}

impl FileWriter {
    /// A writer of data files for a table of this definition.
    pub fn new(scratch: Scratch, definition: Arc<Definition>) -> Self {
        Self::with_prefix(String::new(), scratch, definition)
    }

    pub(crate) fn with_prefix(prefix: String, scratch: Scratch, definition: Arc<Definition>) -> Self {
        let encoder = Arc::new(GroupEncoder::new(definition.clone()));
        Self {
            scratch,
            definition,
            prefix,
            encoder,
            buffers: BTreeMap::new(),
            buffered_bytes: 0,
            encoding: VecDeque::new(),
            open: BTreeMap::new(),
            open_bytes: 0,
            storing: None,
            written: Vec::new(),
        }
    }

    /// Takes rows that have the table's columns and have passed its constraints.
    ///
    /// Encoding and storing go on in the background, so a failure may come from an earlier batch.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let group_bytes = GROUP_BYTES.min(self.file_size());
        for (partition, rows) in self.split(batch)? {
            let bytes = size_of_rows(&rows)?;
            let group = self.buffers.entry(partition.clone()).or_default();
            self.buffered_bytes += bytes;
            group.bytes += bytes;
            group.rows += rows.num_rows();
            group.batches.push(rows);
            if group.rows >= GROUP_ROWS || group.bytes >= group_bytes {
                self.start_encoding(partition).await?;
            }
            while self.buffered_bytes > MAX_BUFFERED_BYTES
                && let Some((largest, _)) = self.buffers.iter().max_by_key(|(_, group)| group.bytes)
            {
                self.start_encoding(largest.clone()).await?;
            }
        }
        Ok(())
    }

    /// Stores what is still open, and returns every file written.
    pub async fn finish(mut self) -> Result<Vec<Arc<DataFile>>> {
        let large = self.buffers.iter().filter(|(_, group)| group.bytes >= SMALL_GROUP);
        for partition in large.map(|(partition, _)| partition.clone()).collect::<Vec<_>>() {
            self.start_encoding(partition).await?;
        }
        self.drain_encoding(0).await?;
        for (partition, group) in std::mem::take(&mut self.buffers) {
            self.append(partition, self.encoder.encode(group.batches)?).await?;
        }
        let puts = std::mem::take(&mut self.open).into_iter().map(|(partition, file)| self.close(partition, file));
        let puts = puts.collect::<Result<Vec<_>>>()?;
        stream::iter(puts).buffer_unordered(PARALLEL_PUTS).try_collect::<()>().await?;
        self.wait_for_store().await.map(|()| self.written)
    }

    fn file_size(&self) -> usize {
        usize::try_from(self.definition.properties.target_file_size()).unwrap_or(usize::MAX)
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

    async fn start_encoding(&mut self, partition: Partition) -> Result<()> {
        let group = self.buffers.remove(&partition).unwrap_or_default();
        let encoder = self.encoder.clone();
        self.buffered_bytes -= group.bytes;
        self.encoding.push_back((partition, tokio::task::spawn_blocking(move || encoder.encode(group.batches))));
        self.drain_encoding(*CORES).await
    }

    /// Waits for the oldest row groups, until at most `count` are left.
    async fn drain_encoding(&mut self, count: usize) -> Result<()> {
        while self.encoding.len() > count
            && let Some((partition, task)) = self.encoding.pop_front()
        {
            self.append(partition, outcome(task).await?).await?;
        }
        Ok(())
    }

    async fn append(&mut self, partition: Partition, group: RowGroup) -> Result<()> {
        let mut file = self.take_open(&partition).map_or_else(|| self.encoder.open_file(), Ok)?;
        file.append(group)?;
        if file.size() >= self.file_size() {
            return self.start_storing(partition, file).await;
        }
        self.open_bytes += file.size();
        self.open.insert(partition, file);
        while self.open_bytes > MAX_OPEN_BYTES
            && let Some(largest) = self.open.iter().max_by_key(|(_, file)| file.size()).map(|(key, _)| key.clone())
            && let Some(file) = self.take_open(&largest)
        {
            self.start_storing(largest, file).await?;
        }
        Ok(())
    }

    fn take_open(&mut self, partition: &Partition) -> Option<OpenFile> {
        self.open.remove(partition).inspect(|file| self.open_bytes -= file.size())
    }

    async fn start_storing(&mut self, partition: Partition, file: OpenFile) -> Result<()> {
        self.wait_for_store().await?;
        self.storing = Some(tokio::spawn(self.close(partition, file)?));
        Ok(())
    }

    async fn wait_for_store(&mut self) -> Result<()> {
        OptionFuture::from(self.storing.take().map(outcome)).await.unwrap_or(Ok(()))
    }

    /// Names a file, and returns the put that stores it.
    fn close(&mut self, partition: Partition, file: OpenFile) -> Result<BoxFuture<'static, Result<()>>> {
        let (pieces, statistics) = file.finish()?;
        let names = self.definition.partition_indices().into_iter().map(|i| self.definition.columns[i].physical_name());
        let values: Vec<_> = names.map(str::to_owned).zip(partition).collect();
        let folders: String = values.iter().map(|(name, value)| partition_folder(name, value.as_deref())).collect();
        // The time leads, so that files of one millisecond still sort in the order of their writing.
        let name = format!("part-{:x}-{}.snappy.parquet", levee_store::now_micros(), new_id());
        let add = Add {
            path: format!("{}{folders}{name}", self.prefix),
            partition_values: values.into_iter().collect(),
            size: pieces.iter().map(|piece| piece.len() as u64).sum(),
            modification_time: now_millis(),
            data_change: self.prefix.is_empty(),
            stats: self.prefix.is_empty().then_some(statistics),
            ..Add::default()
        };
        let scratch = self.scratch.clone();
        let path = add.path.clone();
        self.written.push(DataFile::new(add));
        levee_metrics::METRICS.written_files.inc();
        Ok(Box::pin(async move { scratch.put(&path, pieces).await }))
    }
}

//! Writing rows into new data files, in the order in which they come.
//!
//! ```text
//! rows ──by partition──▶ buffered ──on all cores──▶ row groups ──in order──▶ open files ──meanwhile──▶ store
//! ```
//!
//! A file is stored as it grows, so it is never whole in memory. What the stages hold counts against the statement's
//! share of the memory limit. Short of room, the writer makes smaller row groups, and then closes files early. A small
//! write starts no task.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use futures::future::{BoxFuture, OptionFuture};
use futures::{StreamExt, TryStreamExt, stream};
use levee_delta::{Add, DataFile, codec};
use levee_error::{Result, error};
use levee_memory::{CORES, Reservation, Share};
use levee_schema::Definition;
use levee_store::{Upload, new_id, now_millis};
use levee_values::Arrow;
use tokio::task::JoinHandle;

use crate::Scratch;
use crate::partition::{Partition, partition_folder, partition_texts};
use crate::row_group::{GroupEncoder, OpenFile, RowGroup};

/// How many rows a row group is given.
pub const GROUP_ROWS: usize = 128 << 10;
/// Smaller row groups have narrower bounds, which is what clustering is for.
const CLUSTERED_GROUP_ROWS: usize = 32 << 10;
const GROUP_BYTES: usize = 32 << 20;
/// A writer may always hold the first, and has no use for more than the second.
const ROOM: RangeInclusive<usize> = 24 << 20..=320 << 20;
/// What an open file takes besides its bytes.
const FILE_BYTES: usize = 16 << 10;
/// A last row group of fewer bytes is not worth another thread.
const SMALL_GROUP: usize = 256 << 10;
/// What an array takes besides its values.
const ARRAY_BYTES: usize = 256;
const PARALLEL_PUTS: usize = 16;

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
    /// Oldest first, each with the bytes of its rows.
    encoding: VecDeque<(Partition, usize, JoinHandle<Result<RowGroup>>)>,
    open: BTreeMap<Partition, Target>,
    open_bytes: usize,
    memory: Reservation,
    storing: Option<JoinHandle<Result<()>>>,
    written: Vec<Arc<DataFile>>,
}

/// An open file, and where its bytes go.
struct Target {
    file: OpenFile,
    upload: Upload,
    add: Add,
    /// What it held in memory when it last took bytes.
    held_bytes: usize,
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

fn fullest<T>(held: &BTreeMap<Partition, T>, bytes: impl Fn(&T) -> usize) -> Option<Partition> {
    held.iter().max_by_key(|(_, one)| bytes(one)).map(|(partition, _)| partition.clone())
}

/// Not the size of its buffers, which a slice shares with others.
fn size_of_rows(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|values| Ok(ARRAY_BYTES + values.to_data().get_slice_memory_size().or_internal()?)).sum()
}

impl FileWriter {
    /// A writer of data files for a table of this definition.
    pub fn new(scratch: Scratch, definition: Arc<Definition>, memory: &Share) -> Self {
        Self::with_prefix(String::new(), scratch, definition, memory)
    }

    pub(crate) fn with_prefix(prefix: String, scratch: Scratch, definition: Arc<Definition>, memory: &Share) -> Self {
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
            memory: memory.reservation(),
            storing: None,
            written: Vec::new(),
        }
    }

    /// Takes rows that have the table's columns and have passed its constraints.
    ///
    /// Encoding and storing go on in the background, so a failure may come from an earlier batch.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.memory.share().admit(size_of_rows(batch)?).await?;
        let room = self.room();
        let group_bytes = GROUP_BYTES.min(self.file_size()).min(room / 4);
        let group_rows = if self.definition.clustering.is_empty() { GROUP_ROWS } else { CLUSTERED_GROUP_ROWS };
        for (partition, rows) in self.split(batch)? {
            let bytes = size_of_rows(&rows)?;
            let group = self.buffers.entry(partition.clone()).or_default();
            self.buffered_bytes += bytes;
            group.bytes += bytes;
            group.rows += rows.num_rows();
            group.batches.push(rows);
            if group.rows >= group_rows || group.bytes >= group_bytes {
                self.start_encoding(partition).await?;
            }
        }
        self.fit_in(room).await
    }

    /// The most that it may hold now. Half of the statement's share is left to its query.
    fn room(&self) -> usize {
        (self.memory.share().capacity().1 / 2).clamp(*ROOM.start(), *ROOM.end())
    }

    fn held_bytes(&self) -> usize {
        self.buffered_bytes + self.encoding.iter().map(|(_, bytes, _)| bytes).sum::<usize>() + self.open_bytes
    }

    async fn fit_in(&mut self, room: usize) -> Result<()> {
        while self.held_bytes() > room {
            if !self.encoding.is_empty() {
                self.drain_encoding(self.encoding.len() - 1).await?;
            } else if self.open_bytes > room * 3 / 4
                && let Some(partition) = fullest(&self.open, |open| open.held_bytes)
                && let Some(target) = self.take_open(&partition)
            {
                self.start_storing(target).await?;
            } else if let Some(partition) = fullest(&self.buffers, |group| group.bytes) {
                self.start_encoding(partition).await?;
            }
        }
        self.memory.set(self.held_bytes());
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
        let puts = std::mem::take(&mut self.open).into_values().map(|target| self.close(target));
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
        self.encoding.push_back((
            partition,
            group.bytes,
            tokio::task::spawn_blocking(move || encoder.encode(group.batches)),
        ));
        self.drain_encoding(*CORES).await
    }

    /// Waits for the oldest row groups, until at most `count` are left.
    async fn drain_encoding(&mut self, count: usize) -> Result<()> {
        while self.encoding.len() > count
            && let Some((partition, _, task)) = self.encoding.pop_front()
        {
            self.append(partition, outcome(task).await?).await?;
        }
        Ok(())
    }

    async fn append(&mut self, partition: Partition, group: RowGroup) -> Result<()> {
        let mut target = self.take_open(&partition).map_or_else(|| self.open_file(&partition), Ok)?;
        target.upload.write(target.file.append(group)?).await?;
        if target.file.size() >= self.file_size() {
            return self.start_storing(target).await;
        }
        target.held_bytes = FILE_BYTES + target.upload.held_bytes();
        self.open_bytes += target.held_bytes;
        self.open.insert(partition, target);
        Ok(())
    }

    fn open_file(&self, partition: &Partition) -> Result<Target> {
        let names = self.definition.physical_partition_columns().into_iter();
        let values: Vec<_> = names.map(str::to_owned).zip(partition.iter().cloned()).collect();
        let folders: String = values.iter().map(|(name, value)| partition_folder(name, value.as_deref())).collect();
        let (_, codec) = codec(&self.definition.properties);
        // The time leads, so that files of one millisecond still sort in the order of their writing.
        let path = format!("{}{folders}part-{:x}-{}.{codec}.parquet", self.prefix, levee_store::now_micros(), new_id());
        let upload = self.scratch.upload(&path)?;
        let add = Add {
            path,
            partition_values: values.into_iter().collect(),
            data_change: self.prefix.is_empty(),
            ..Add::default()
        };
        Ok(Target { file: self.encoder.open_file()?, upload, add, held_bytes: 0 })
    }

    fn take_open(&mut self, partition: &Partition) -> Option<Target> {
        self.open.remove(partition).inspect(|target| self.open_bytes -= target.held_bytes)
    }

    async fn start_storing(&mut self, target: Target) -> Result<()> {
        self.wait_for_store().await?;
        self.storing = Some(tokio::spawn(self.close(target)?));
        Ok(())
    }

    async fn wait_for_store(&mut self) -> Result<()> {
        OptionFuture::from(self.storing.take().map(outcome)).await.unwrap_or(Ok(()))
    }

    /// Describes a file, and returns the work that stores the rest of it.
    fn close(&mut self, Target { file, mut upload, add, .. }: Target) -> Result<BoxFuture<'static, Result<()>>> {
        let (rest, size, statistics) = file.finish()?;
        let stats = self.prefix.is_empty().then_some(statistics);
        self.written.push(DataFile::new(Add { size, modification_time: now_millis(), stats, ..add }));
        levee_metrics::METRICS.written_files.inc();
        let scratch = self.scratch.clone();
        Ok(Box::pin(async move {
            upload.write(rest).await?;
            scratch.finish(upload).await
        }))
    }
}

//! The cache of files' keys. A large file is held in segments, so that no one entry has to be as large.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch};
use futures::TryStreamExt;
use levee_delta::{Add, DataFile};
use levee_error::{Result, error};
use levee_memory::{BUDGET, Cached};
use levee_schema::{DataType, Definition, Field, compared_type};
use levee_store::Folder;
use levee_values::Zone;
use quick_cache::sync::Cache;

use super::fingerprint::{Entry, add_entries};
use super::sorted::computed;
use crate::FileReader;
use crate::unsharded::unsharded;

/// Its part of the memory limit is one in so many.
const PART: usize = 6;
/// A segment has the row groups that start within so many bytes of its file.
const SEGMENT_BYTES: u64 = 32 << 20;
/// What a segment takes besides its entries.
const OVERHEAD_BYTES: usize = 400;
const EXPECTED_SEGMENTS: usize = 1024;

/// The sorted entries of a segment's rows, deleted ones included.
pub(super) type Segment = Arc<Vec<Entry>>;

/// The table and the columns, the file's path and size, and the segment's number.
type Name = (Arc<str>, String, u64, u64);

static SEGMENTS: LazyLock<Cache<Name, Segment, SegmentSize>> =
    LazyLock::new(|| unsharded(EXPECTED_SEGMENTS, BUDGET.limit() / PART, SegmentSize));
static HELD: LazyLock<Cached> = LazyLock::new(Cached::default);

#[derive(Clone)]
struct SegmentSize;

impl quick_cache::Weighter<Name, Segment> for SegmentSize {
    fn weight(&self, _: &Name, segment: &Segment) -> u64 {
        (segment.capacity() * size_of::<Entry>() + OVERHEAD_BYTES) as u64
    }
}

pub(super) fn segment_count(file: &DataFile) -> u64 {
    file.size().div_ceil(SEGMENT_BYTES).max(1)
}

/// Reads some columns of a table's files as keys.
#[derive(Clone, Debug)]
pub(super) struct KeyReader {
    pub reader: FileReader,
    pub columns: Vec<Field>,
    label: Arc<str>,
}

impl KeyReader {
    pub(super) fn new(table: &Folder, definition: &Arc<Definition>, columns: Vec<Field>) -> Self {
        let meaning = |column: &Field| {
            let is_padded = matches!(column.data_type, DataType::Char(_));
            (column.physical_name().to_owned(), column.id(), compared_type(&column.data_type), is_padded)
        };
        let label = format!("{}{:?}", table.url(), columns.iter().map(meaning).collect::<Vec<_>>()).into();
        Self {
            reader: FileReader::new(table.clone(), definition.clone(), columns.clone(), Zone::utc()),
            columns,
            label,
        }
    }

    fn name(&self, file: &DataFile, number: u64) -> Name {
        (self.label.clone(), file.path().to_owned(), file.size(), number)
    }

    pub(super) async fn segment(&self, file: &DataFile, number: u64) -> Result<Segment> {
        let name = self.name(file, number);
        if let Some(segment) = SEGMENTS.get(&name) {
            return Ok(segment);
        }
        let segment = SEGMENTS.get_or_insert_async(&name, Box::pin(self.read(file, number))).await;
        HELD.set(SEGMENTS.weight() as usize);
        segment
    }

    async fn read(&self, file: &DataFile, number: u64) -> Result<Segment> {
        let whole = DataFile::new(Add { deletion_vector: None, ..file.add.clone() });
        let mut batches = self.reader.read_part(&whole, number * SEGMENT_BYTES..(number + 1) * SEGMENT_BYTES).await?;
        // Fresh memory costs more than sorting does, so the entries are never moved.
        let rows = whole.stored_rows().filter(|_| segment_count(file) == 1);
        let mut entries = Vec::with_capacity(rows.unwrap_or(0).min(SEGMENT_BYTES) as usize);
        while let Some(rows) = batches.try_next().await? {
            if rows.positions.values().last().is_some_and(|last| u32::try_from(*last).is_err()) {
                return Err(error!(LimitExceeded, "A table with a key may have {} rows in one file.", u32::MAX));
            }
            add_entries(&mut entries, (rows.batch.columns(), &self.columns), |row| rows.positions.value(row) as u32)?;
        }
        computed(entries.len(), || sorted(entries)).await
    }
}

fn sorted(mut entries: Vec<Entry>) -> Segment {
    entries.sort_unstable();
    entries.shrink_to_fit();
    entries.into()
}

/// Caches the keys of a small file from the rows that it was just written of, so that it need not be read back.
pub fn remember_keys(table: &Folder, definition: &Arc<Definition>, file: &DataFile, rows: &RecordBatch) -> Result<()> {
    for key in definition.properties.enforced_keys().filter(|key| key.is_unique() && segment_count(file) == 1) {
        let reader = KeyReader::new(table, definition, definition.columns_of(&key));
        let mut entries = Vec::new();
        add_entries(&mut entries, (&values_of(rows, &reader.columns, definition), &reader.columns), |row| row as u32)?;
        SEGMENTS.insert(reader.name(file, 0), sorted(entries));
        HELD.set(SEGMENTS.weight() as usize);
    }
    Ok(())
}

/// Some columns of rows that have all the table's.
pub(super) fn values_of(rows: &RecordBatch, columns: &[Field], table: &Definition) -> Vec<ArrayRef> {
    let position = |column: &Field| levee_schema::find_field(&table.columns, &column.name);
    columns.iter().filter_map(position).map(|position| rows.column(position).clone()).collect()
}

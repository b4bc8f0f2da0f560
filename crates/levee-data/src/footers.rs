//! The cache of large data files' footers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};

use arrow::datatypes::DataType;
use levee_delta::{DataFile, StoredFile};
use levee_error::{Error, Result};
use levee_memory::{BUDGET, Cached};
use levee_store::Folder;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Encoding;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use quick_cache::sync::Cache;

use crate::BATCH_ROWS;
use crate::packed::coded_schema;
use crate::unsharded::unsharded;

/// Its part of the memory limit is one in so many.
const PART: usize = 32;

/// A location, a size and a time. A file that a log names never changes.
type Key = (String, u64, i64);

static FOOTERS: LazyLock<Cache<Key, Arc<KnownFile>, FooterSize>> =
    LazyLock::new(|| unsharded(1024, BUDGET.limit() / PART, FooterSize));
static HELD: LazyLock<Cached> = LazyLock::new(Cached::default);

/// A large file that has been opened.
pub(crate) struct KnownFile {
    /// No other has it, and nor will this file if it is opened anew.
    pub number: u64,
    pub footer: ArrowReaderMetadata,
    /// The same, for a reader that leaves texts in their dictionaries.
    pub with_dictionaries: ArrowReaderMetadata,
    /// As the snapshot has it that it was last read for.
    listed: Mutex<Weak<DataFile>>,
}

#[derive(Clone)]
struct FooterSize;

impl<K> quick_cache::Weighter<K, Arc<KnownFile>> for FooterSize {
    fn weight(&self, _: &K, file: &Arc<KnownFile>) -> u64 {
        file.footer.metadata().memory_size() as u64
    }
}

impl KnownFile {
    fn new(footer: ArrowReaderMetadata) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let with_dictionaries = with_dictionaries(&footer).unwrap_or_else(|| footer.clone());
        Arc::new(Self { number: NEXT.fetch_add(1, Relaxed), footer, with_dictionaries, listed: Mutex::default() })
    }

    pub(crate) fn note_read_as(&self, file: &Arc<DataFile>) {
        *self.listed.lock() = Arc::downgrade(file);
    }

    /// Whether some snapshot in memory still has it.
    pub(crate) fn is_in_a_table(&self) -> bool {
        self.listed.lock().strong_count() > 0
    }
}

/// The first row group decides. A later one that has no dictionary is read all the same, but more slowly.
fn with_dictionaries(footer: &ArrowReaderMetadata) -> Option<ArrowReaderMetadata> {
    let is_coded = |chunk: &ColumnChunkMetaData| {
        let coded = [Encoding::PLAIN_DICTIONARY, Encoding::RLE_DICTIONARY];
        chunk.page_encoding_stats_mask().is_some_and(|used| coded.into_iter().any(|encoding| used.is_only(encoding)))
    };
    let mut texts = Vec::new();
    for (leaf, chunk) in footer.metadata().row_groups().first()?.columns().iter().enumerate() {
        let column = footer.parquet_schema().get_column_root_idx(leaf);
        if *footer.schema().fields().get(column)?.data_type() == DataType::Utf8 && is_coded(chunk) {
            texts.push(column);
        }
    }
    let options = ArrowReaderOptions::new().with_schema(coded_schema(footer.schema(), &texts));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options).ok()
}

pub(crate) async fn footer(stored: &mut StoredFile, file: &DataFile) -> Result<ArrowReaderMetadata> {
    stored.footer().await.map_err(|cause| read_error(file, cause))
}

/// Whether a query reads a file in blocks, which pays only if it has many bytes or many rows.
///
/// A file whose log gives it no time is not, since the caches could mistake it for another.
pub fn is_read_in_blocks(file: &DataFile) -> bool {
    let is_large = StoredFile::is_large(file.size()) || file.stored_rows().is_some_and(|rows| rows > BATCH_ROWS as u64);
    is_large && file.add.modification_time != 0
}

/// Nothing unless the file [is read in blocks](is_read_in_blocks).
///
/// This does not show that the file is still there.
pub(crate) async fn known_file(table: &Folder, stored: &StoredFile, file: &DataFile) -> Result<Option<Arc<KnownFile>>> {
    if !is_read_in_blocks(file) {
        return Ok(None);
    }
    let key = (format!("{}{}", table.url(), file.path()), file.size(), file.add.modification_time);
    let open = async { footer(&mut stored.clone().with_page_offsets(), file).await.map(KnownFile::new) };
    let found = FOOTERS.get_or_insert_async(&key, open).await;
    HELD.set(FOOTERS.weight() as usize);
    found.map(Some)
}

pub(crate) fn read_error(file: &DataFile, cause: ParquetError) -> Error {
    StoredFile::error(format_args!("The data file {}", file.key()), cause)
}

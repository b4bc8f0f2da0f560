//! The cache of large data files' footers.

use std::sync::LazyLock;

use levee_delta::{DataFile, StoredFile};
use levee_error::{Error, Result};
use levee_memory::{BUDGET, Cached};
use levee_store::Folder;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::errors::ParquetError;
use quick_cache::sync::Cache;

/// Its part of the memory limit is one in so many.
const PART: usize = 32;

/// By location, size and time. A file that a log names never changes.
static FOOTERS: LazyLock<Cache<(String, u64, i64), ArrowReaderMetadata, FooterSize>> =
    LazyLock::new(|| Cache::with_weighter(1024, (BUDGET.limit() / PART) as u64, FooterSize));
static HELD: LazyLock<Cached> = LazyLock::new(Cached::default);

#[derive(Clone)]
struct FooterSize;

impl<K> quick_cache::Weighter<K, ArrowReaderMetadata> for FooterSize {
    fn weight(&self, _: &K, footer: &ArrowReaderMetadata) -> u64 {
        footer.metadata().memory_size() as u64
    }
}

pub(crate) async fn footer(stored: &mut StoredFile, file: &DataFile) -> Result<ArrowReaderMetadata> {
    stored.footer().await.map_err(|cause| read_error(file, cause))
}

/// This does not show that the file is still there. One whose log gives it no time could be mistaken for another.
pub(crate) async fn cached_footer(
    table: &Folder,
    stored: &mut StoredFile,
    file: &DataFile,
) -> Result<ArrowReaderMetadata> {
    if stored.is_whole() || file.add.modification_time == 0 {
        return footer(stored, file).await;
    }
    let key = (format!("{}{}", table.url(), file.path()), file.size(), file.add.modification_time);
    let found = FOOTERS.get_or_insert_async(&key, footer(stored, file)).await;
    HELD.set(FOOTERS.weight() as usize);
    found
}

pub(crate) fn read_error(file: &DataFile, cause: ParquetError) -> Error {
    StoredFile::error(format_args!("The data file {}", file.key()), cause)
}

//! Fetching the parts of a Parquet file, in as few requests as its size allows.
//!
//! A small file is fetched whole, in one request. Of a larger one, the footer is fetched and cached, and then only the
//! column chunks that a read needs.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use levee_delta::{DataFile, reader_metadata};
use levee_error::{Error, Result, error};
use levee_store::{Folder, Path};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use quick_cache::sync::Cache;

/// A file up to this size is fetched whole.
const WHOLE_FETCH_BYTES: u64 = 256 << 10;
const FOOTER_PREFETCH_BYTES: usize = 128 << 10;
const CACHED_BYTES: u64 = 64 << 20;

/// By location, size and time. A file that a log names never changes.
static FOOTERS: LazyLock<Cache<(String, u64, i64), ArrowReaderMetadata, FooterSize>> =
    LazyLock::new(|| Cache::with_weighter(1024, CACHED_BYTES, FooterSize));

#[derive(Clone)]
struct FooterSize;

impl<K> quick_cache::Weighter<K, ArrowReaderMetadata> for FooterSize {
    fn weight(&self, _: &K, footer: &ArrowReaderMetadata) -> u64 {
        footer.metadata().memory_size() as u64
    }
}

pub(crate) struct StoredFile {
    table: Folder,
    path: Path,
    size: u64,
    whole: Option<Bytes>,
}

impl StoredFile {
    pub(crate) async fn open(table: &Folder, file: &DataFile) -> Result<Self> {
        let path = table.resolve(file.path())?;
        let size = match file.size() {
            0 => table.head(&path).await?.map_or(0, |found| found.size),
            size => size,
        };
        let whole = if size <= WHOLE_FETCH_BYTES { Some(table.get(&path).await?) } else { None };
        Ok(Self { table: table.clone(), path, size, whole })
    }

    pub(crate) async fn footer(&mut self, file: &DataFile) -> Result<ArrowReaderMetadata> {
        self.get_metadata(None).await.and_then(reader_metadata).map_err(|cause| read_error(file, cause))
    }

    /// This does not show that the file is still there. A loose file has no time, and may be overwritten.
    pub(crate) async fn cached_footer(&mut self, file: &DataFile) -> Result<ArrowReaderMetadata> {
        if self.whole.is_some() || file.add.modification_time == 0 {
            return self.footer(file).await;
        }
        let key = (self.table.location_of(&self.path), self.size, file.add.modification_time);
        FOOTERS.get_or_insert_async(&key, self.footer(file)).await
    }
}

pub(crate) fn read_error(file: &DataFile, cause: ParquetError) -> Error {
    let own = if let ParquetError::External(inner) = &cause { inner.downcast_ref::<Error>().cloned() } else { None };
    own.unwrap_or_else(|| error!(Corrupt, "The data file {} is damaged: {cause}.", file.key()))
}

type Fetch<'a, T> = BoxFuture<'a, parquet::errors::Result<T>>;

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> Fetch<'_, Bytes> {
        self.get_byte_ranges(vec![range]).map(|fetched| Ok(fetched?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> Fetch<'_, Vec<Bytes>> {
        Box::pin(async move {
            let Some(whole) = &self.whole else {
                return self.table.get_ranges(&self.path, &ranges).await.map_err(|e| ParquetError::External(e.into()));
            };
            let part = |range: Range<u64>| {
                whole.get(range.start as usize..range.end as usize).map(|part| whole.slice_ref(part))
            };
            ranges.into_iter().map(part).collect::<Option<_>>().ok_or(ParquetError::EOF("it is cut short".to_owned()))
        })
    }

    fn get_metadata<'a>(&'a mut self, _: Option<&'a ArrowReaderOptions>) -> Fetch<'a, Arc<ParquetMetaData>> {
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_PREFETCH_BYTES));
        let size = self.size;
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}

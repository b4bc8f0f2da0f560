//! Fetching the parts of a Parquet file, in as few requests as its size allows.
//!
//! A small file is fetched whole, in one request. Of a larger one, the footer is fetched, and then only the column
//! chunks that a read needs, one row group at a time.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use levee_error::{Error, Result, error};
use levee_store::{Folder, Path};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use crate::parquet_footer::reader_metadata;

/// A file up to this size is fetched whole.
const WHOLE_FETCH_BYTES: u64 = 256 << 10;
const FOOTER_PREFETCH_BYTES: usize = 128 << 10;

/// A data file or a checkpoint, as the Parquet library reads it.
#[derive(Clone)]
pub struct StoredFile {
    folder: Folder,
    path: Path,
    size: u64,
    whole: Option<Bytes>,
    page_offsets: PageIndexPolicy,
}

impl StoredFile {
    /// Whether a file of this size is fetched in parts.
    pub fn is_large(size: u64) -> bool {
        size > WHOLE_FETCH_BYTES
    }

    /// Fetches the file if it is small. A `size` of 0 is unknown.
    pub async fn open(folder: &Folder, path: Path, size: u64) -> Result<Self> {
        let size = if size == 0 { folder.head(&path).await?.map_or(0, |found| found.size) } else { size };
        let whole = if Self::is_large(size) { None } else { Some(folder.get(&path).await?) };
        Ok(Self { folder: folder.clone(), path, size, whole, page_offsets: PageIndexPolicy::Skip })
    }

    /// Has its footer come with the places of its pages, if it has those, so that a few rows are fetched alone.
    pub fn with_page_offsets(self) -> Self {
        Self { page_offsets: PageIndexPolicy::Optional, ..self }
    }

    /// Its footer, with the Arrow schema by which it is read.
    pub async fn footer(&mut self) -> parquet::errors::Result<ArrowReaderMetadata> {
        self.get_metadata(None).await.and_then(reader_metadata)
    }

    /// The store's own error if the store has failed, and else that `what` is damaged.
    pub fn error(what: impl Display, cause: ParquetError) -> Error {
        let own =
            if let ParquetError::External(inner) = &cause { inner.downcast_ref::<Error>().cloned() } else { None };
        own.unwrap_or_else(|| error!(Corrupt, "{what} is damaged: {cause}."))
    }
}

type Fetch<'a, T> = BoxFuture<'a, parquet::errors::Result<T>>;

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> Fetch<'_, Bytes> {
        self.get_byte_ranges(vec![range]).map(|fetched| Ok(fetched?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> Fetch<'_, Vec<Bytes>> {
        Box::pin(async move {
            let Some(whole) = &self.whole else {
                return self.folder.get_ranges(&self.path, &ranges).await.map_err(|e| ParquetError::External(e.into()));
            };
            let part = |range: Range<u64>| {
                whole.get(range.start as usize..range.end as usize).map(|part| whole.slice_ref(part))
            };
            ranges.into_iter().map(part).collect::<Option<_>>().ok_or(ParquetError::EOF("it is cut short".to_owned()))
        })
    }

    fn get_metadata<'a>(&'a mut self, _: Option<&'a ArrowReaderOptions>) -> Fetch<'a, Arc<ParquetMetaData>> {
        let reader = ParquetMetaDataReader::new()
            .with_prefetch_hint(Some(FOOTER_PREFETCH_BYTES))
            .with_offset_index_policy(self.page_offsets);
        let size = self.size;
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}

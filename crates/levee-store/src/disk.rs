//! The local disk as an object store whose writes survive a power cut.
//!
//! `LocalFileSystem` never syncs. Syncing after its put would be too late, as the file is visible by then. So a put
//! here writes a hidden file, syncs it, gives it its name, and syncs the directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use uuid::Uuid;

/// The local file system, where a put returns only once the file and its name are synced.
///
/// It refuses copies, multipart uploads and conditional updates, none of which Levee needs.
#[derive(Debug, Default)]
pub struct DurableDisk(LocalFileSystem);

impl std::fmt::Display for DurableDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("disk")
    }
}

/// Among a put's extensions, this says that nobody looks for the file until the put has returned. It is then written
/// under its own name, which saves the file system one commit of its journal.
#[derive(Clone)]
pub(crate) struct WriteInPlace;

fn write_new(path: &std::path::Path, payload: &PutPayload) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    payload.iter().try_for_each(|chunk| file.write_all(chunk))?;
    file.sync_all()
}

fn write_durably(path: &std::path::Path, payload: &PutPayload, options: &PutOptions) -> io::Result<()> {
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let mode = &options.mode;
    create_directory(directory)?;
    if options.extensions.get::<WriteInPlace>().is_some() {
        return write_new(path, payload).and_then(|()| File::open(directory)?.sync_all());
    }
    // `LocalFileSystem` leaves names that end in `#<digits>` out of listings.
    let staging = directory.join(format!(".{}#1", Uuid::new_v4()));
    let published = write_new(&staging, payload).and_then(|()| {
        if *mode == PutMode::Create { fs::hard_link(&staging, path) } else { fs::rename(&staging, path) }
    });
    fs::remove_file(&staging).ok();
    published?;
    File::open(directory)?.sync_all()
}

/// Creates a directory and any missing parents, syncing each new entry.
pub(crate) fn create_directory(directory: &std::path::Path) -> io::Result<()> {
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else { return Ok(()) };
    create_directory(parent)?;
    fs::create_dir_all(directory)?;
    File::open(parent)?.sync_all()
}

fn unsupported(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.to_owned(), implementer: "disk".to_owned() }
}

#[async_trait]
impl ObjectStore for DurableDisk {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if matches!(options.mode, PutMode::Update(_)) {
            return Err(unsupported("a conditional update"));
        }
        let path = self.0.path_to_filesystem(location)?;
        match tokio::task::spawn_blocking(move || write_durably(&path, &payload, &options)).await? {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: location.to_string(), source: cause.into() })
            }
            Err(cause) => Err(Error::Generic { store: "disk", source: cause.into() }),
        }
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported("a multipart upload"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("a copy"))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        // Most gets probe for a log's next entry, which is absent. That costs less than a change of threads.
        if let Ok(false) = self.0.path_to_filesystem(location)?.try_exists() {
            return Err(Error::NotFound {
                path: location.to_string(),
                source: io::Error::from(ErrorKind::NotFound).into(),
            });
        }
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }
}

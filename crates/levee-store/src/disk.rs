//! The local disk as an object store whose writes survive a power cut.
//!
//! `LocalFileSystem` never syncs. Syncing after its put would be too late, as the file is visible by then. So it only
//! reads here, and writes go by the [steps](crate::Step).

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;

use crate::steps::{Disk, Naming, NewFile};
use crate::{Step, StepRunner, Syncing};

const PARALLEL_DELETES: usize = 4;
const STORED: PutResult = PutResult { e_tag: None, version: None };

/// The local file system, where a put returns only once the file and its name are synced.
///
/// It takes neither copies nor conditional updates. The parts of an upload must be sent one at a time. A
/// `Naming` among the extensions of a put says how its file gets its name, and a [`Syncing`] what has to be durable
/// before it does.
#[derive(Clone)]
pub struct DurableDisk {
    reader: Arc<LocalFileSystem>,
    disk: Disk,
}

impl Default for DurableDisk {
    fn default() -> Self {
        Self::with_runner(Arc::new(Step::run))
    }
}

impl DurableDisk {
    /// The disk with each of its changes handed to `runner`.
    pub fn with_runner(runner: StepRunner) -> Self {
        Self { reader: Arc::default(), disk: Disk(runner) }
    }

    async fn at<T: Send + 'static>(
        &self,
        location: &Path,
        work: impl FnOnce(Disk, std::path::PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let disk = self.disk.clone();
        let path = self.reader.path_to_filesystem(location)?;
        blocking(location.clone(), move || work(disk, path)).await
    }
}

impl std::fmt::Display for DurableDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("disk")
    }
}

impl std::fmt::Debug for DurableDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// Among the extensions of a request for a head, this asks that a file's bytes or a folder's names be made durable.
#[derive(Clone)]
pub(crate) struct MakeDurable;

async fn blocking<T: Send + 'static>(path: Path, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Error::AlreadyExists { path: path.into(), source: cause.into() },
        _ => Error::Generic { store: "disk", source: cause.into() },
    })
}

fn absent(location: &Path) -> Error {
    Error::NotFound { path: location.to_string(), source: io::Error::from(ErrorKind::NotFound).into() }
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

fn unsupported(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.to_owned(), implementer: "disk".to_owned() }
}

struct DiskUpload {
    location: Path,
    file: Arc<Mutex<NewFile>>,
}

impl std::fmt::Debug for DiskUpload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.location.fmt(f)
    }
}

#[async_trait]
impl MultipartUpload for DiskUpload {
    fn put_part(&mut self, bytes: PutPayload) -> UploadPart {
        let file = self.file.clone();
        blocking(self.location.clone(), move || file.lock().append(bytes)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let file = self.file.clone();
        blocking(self.location.clone(), move || file.lock().finish()).await.map(|()| STORED)
    }

    /// Dropping the upload removes its file.
    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl ObjectStore for DurableDisk {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let naming = match options.mode {
            PutMode::Update(_) => return Err(unsupported("a conditional update")),
            PutMode::Create => Naming::IfAbsent,
            PutMode::Overwrite => options.extensions.get().copied().unwrap_or(Naming::Replacing),
        };
        let write =
            move |disk: Disk, path| disk.create(path, naming).and_then(|file| file.append(payload).map(|()| file));
        let Some(earlier) = options.extensions.get::<Syncing>() else {
            return self.at(location, |disk, path| write(disk, path)?.finish()).await.map(|()| STORED);
        };
        let mut file =
            self.at(location, |disk, path| write(disk, path).and_then(|file| file.sync().map(|()| file))).await?;
        earlier.wait().await.map_err(|cause| Error::Generic { store: "disk", source: cause.into() })?;
        blocking(location.clone(), move || file.name()).await.map(|()| STORED)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let naming = options.extensions.get().copied().unwrap_or(Naming::Replacing);
        let file = self.at(location, move |disk, path| disk.create(path, naming)).await?;
        Ok(Box::new(DiskUpload { location: location.clone(), file: Arc::new(file.into()) }))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported("a copy"))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        if options.extensions.get::<MakeDurable>().is_some() {
            self.at(location, |disk, path| unless_absent(disk.perform(Step::Sync(path)))).await?;
            return Err(absent(location));
        }
        // Most gets probe for a log's next entry, which is absent. That costs less than a change of threads.
        if let Ok(false) = self.reader.path_to_filesystem(location)?.try_exists() {
            return Err(absent(location));
        }
        self.reader.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.reader.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |location: Path| {
            let store = store.clone();
            async move {
                store
                    .at(&location, |disk, path| unless_absent(disk.perform(Step::Remove(path))))
                    .await
                    .map(|()| location)
            }
        };
        locations.map_ok(delete).try_buffered(PARALLEL_DELETES).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }
}

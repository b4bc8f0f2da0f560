//! Reading checkpoints of every kind: in one file, in several parts, and V2 ones with sidecars.
//!
//! A checkpoint holds the actions that rebuild one snapshot, and the removals that are still within the table's
//! retention. Its rows are converted to JSON lines, and then parsed by the same code as a log entry's. Only one row
//! group is in memory at a time.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use levee_error::{Class, Error, Result};
use levee_store::{Folder, ObjectMeta, Path};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use serde::Deserialize;

use crate::log::Listing;
use crate::{Commit, DataFile, Log, Snapshot, StoredFile, Version};

pub(crate) const LAST_CHECKPOINT: &str = "_last_checkpoint";
pub(crate) const SIDECARS: &str = "_sidecars";
pub(crate) const BATCH_ROWS: usize = 1024;

/// What `_last_checkpoint` says. It is only a hint, so a damaged one means version 0.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct LastCheckpoint {
    pub version: u64,
    /// In actions.
    pub size: u64,
}

/// One file of a checkpoint, or a sidecar.
pub(crate) enum CheckpointPart {
    Json(Path, Bytes),
    Parquet(Path, Box<StoredFile>, ArrowReaderMetadata),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Projection {
    Sidecars,
    Removes,
    /// All that a snapshot holds.
    State,
}

impl CheckpointPart {
    async fn open(folder: &Folder, path: Path, size: u64) -> Result<Self> {
        if path.extension() == Some("json") {
            return folder.get(&path).await.map(|bytes| Self::Json(path, bytes));
        }
        let mut file = StoredFile::open(folder, path.clone(), size).await?;
        let footer = AssertUnwindSafe(file.footer()).catch_unwind().await;
        let footer = unless_panicked(footer).map_err(|cause| damaged(&path, cause))?;
        Ok(Self::Parquet(path, file.into(), footer))
    }

    /// The actions, some at a time. Others than the wanted ones may be among them.
    pub(crate) fn actions(&self, wanted: Projection) -> Result<BoxStream<'static, Result<Commit>>> {
        let parse = |lines: &[u8], path: &Path| {
            let mut actions = Commit::default();
            actions.read(lines, path).map(|()| actions)
        };
        let (path, file, footer) = match self {
            Self::Json(path, bytes) => return Ok(stream::iter([parse(bytes, path)]).boxed()),
            Self::Parquet(path, file, footer) => (path.clone(), (**file).clone(), footer),
        };
        let leaves = footer.parquet_schema().columns().iter().enumerate();
        let leaves: Vec<_> =
            leaves.filter(|(_, leaf)| wanted.has(leaf.path().parts())).map(|(index, _)| index).collect();
        if leaves.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer.clone());
        let builder = builder.with_projection(ProjectionMask::leaves(footer.parquet_schema(), leaves));
        let batches = builder.with_batch_size(BATCH_ROWS).build().map_err(|cause| damaged(&path, cause))?;
        let lines = batches.map(|batch| {
            let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
            lines.write(&batch?)?;
            lines.finish()?;
            Ok(lines.into_inner())
        });
        let parsed = move |lines: std::thread::Result<Result<Vec<u8>, _>>| {
            parse(&unless_panicked(lines).map_err(|cause| damaged(&path, cause))?, &path)
        };
        // Decoding takes long, and the thread's other tasks get their turn between batches.
        let paced = |actions| tokio::task::yield_now().map(|()| actions);
        Ok(AssertUnwindSafe(lines).catch_unwind().map(parsed).then(paced).boxed())
    }
}

impl Projection {
    fn has(self, leaf: &[String]) -> bool {
        let needed_by = match leaf.first().map(String::as_str) {
            Some("remove") => Self::Removes,
            Some("sidecar") => Self::Sidecars,
            _ => Self::State,
        };
        needed_by == self && !leaf.iter().any(|name| name == "partitionValues_parsed")
    }
}

fn damaged(path: &Path, cause: ParquetError) -> Error {
    StoredFile::error(format_args!("The checkpoint {path}"), cause)
}

/// The Parquet library panics on some damaged files, and that must fail one table and no more.
fn unless_panicked<T>(outcome: std::thread::Result<Result<T, ParquetError>>) -> Result<T, ParquetError> {
    outcome.unwrap_or_else(|_| Err(ParquetError::General("it does not decode".to_owned())))
}

impl Log {
    pub(crate) async fn last_checkpoint(&self) -> Result<LastCheckpoint> {
        let bytes = self.folder.get_if_present(&self.folder.file(LAST_CHECKPOINT)).await?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// What `read` makes of the newest checkpoint up to a version, and that one's version.
    ///
    /// A checkpoint only saves time, so a damaged one gives way to an older one, or to the entries from 0 on.
    pub(crate) async fn newest_checkpoint<T, F: Future<Output = Result<T>>>(
        &self,
        listing: &Listing,
        version: Version,
        read: impl Fn(Vec<ObjectMeta>) -> F,
    ) -> Result<Option<(Version, T)>> {
        let Some((&newest, files)) = listing.checkpoints.range(..=version).next_back() else { return Ok(None) };
        let damage = match read(files.clone()).await {
            Err(damage) if damage.class == Class::Corrupt => damage,
            outcome => return outcome.map(|found| Some((newest, found))),
        };
        tracing::warn!(cause = damage.message, "passing over a checkpoint");
        let whole = self.list(Version(0)).await?;
        for (&older, files) in whole.checkpoints.range(..newest).rev() {
            match read(files.clone()).await {
                Err(too) if too.class == Class::Corrupt => {}
                outcome => return outcome.map(|found| Some((older, found))),
            }
        }
        if whole.commits.contains_key(&Version(0)) { Ok(None) } else { Err(damage) }
    }

    /// A checkpoint's own files, and the sidecars that they name.
    pub(crate) async fn checkpoint_parts(&self, files: Vec<ObjectMeta>) -> Result<Vec<CheckpointPart>> {
        let mut parts = Vec::new();
        let mut sidecars = Vec::new();
        let folder = self.folder.child(SIDECARS)?;
        for file in files {
            let part = CheckpointPart::open(&self.folder, file.location, file.size).await?;
            sidecars.extend(part.actions(Projection::Sidecars)?.map_ok(|actions| actions.sidecars).try_concat().await?);
            parts.push(part);
        }
        for sidecar in sidecars {
            parts.push(CheckpointPart::open(&folder, folder.resolve(&sidecar.path)?, 0).await?);
        }
        Ok(parts)
    }

    /// The sidecars that a checkpoint's file names.
    pub(crate) async fn sidecars_of(&self, file: ObjectMeta) -> Result<Vec<Path>> {
        let (folder, part) =
            (self.folder.child(SIDECARS)?, CheckpointPart::open(&self.folder, file.location, file.size).await?);
        let named = part.actions(Projection::Sidecars)?.map_ok(|actions| actions.sidecars).try_concat().await?;
        named.iter().map(|sidecar| folder.resolve(&sidecar.path)).collect()
    }

    /// The snapshot that a checkpoint holds, not yet validated and without its version.
    pub(crate) async fn read_checkpoint(&self, files: Vec<ObjectMeta>) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        for part in self.checkpoint_parts(files).await? {
            let mut batches = part.actions(Projection::State)?;
            while let Some(actions) = batches.try_next().await? {
                snapshot.apply(Version(0), &Commit { removes: Vec::new(), ..actions });
                snapshot.check_fits()?;
            }
        }
        // A NULL partition value has lost its key on the way through JSON.
        if let Ok(table) = snapshot.metadata.definition() {
            let columns = table.physical_partition_columns();
            let lacking = snapshot.files.values().filter(|file| file.add.partition_values.len() < columns.len());
            for file in lacking.cloned().collect::<Vec<_>>() {
                let mut add = file.add.clone();
                add.partition_values =
                    columns.iter().map(|name| ((*name).to_owned(), None)).chain(add.partition_values).collect();
                snapshot.add_file(DataFile::new(add));
            }
        }
        Ok(snapshot)
    }
}

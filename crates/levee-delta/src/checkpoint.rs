//! Reading checkpoints of every kind: in one file, in several parts, and V2 ones with sidecars.
//!
//! A checkpoint holds the actions that rebuild one snapshot, and the removals that are still within the table's
//! retention. Its rows are converted to JSON lines, and then parsed by the same code as a log entry's.

use arrow::error::ArrowError;
use bytes::Bytes;
use levee_error::{Class, Result, error};
use levee_store::{ObjectMeta, Path};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::ParquetMetaDataReader;
use serde::Deserialize;

use crate::action::Metadata;
use crate::log::Listing;
use crate::{Commit, DataFile, Log, Version, reader_metadata};

pub(crate) const LAST_CHECKPOINT: &str = "_last_checkpoint";
pub(crate) const BATCH_ROWS: usize = 4096;

/// What `_last_checkpoint` says. It is only a hint, so a damaged one means version 0.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct LastCheckpoint {
    pub version: u64,
    /// In actions.
    pub size: u64,
}

/// One file of a checkpoint, or a sidecar.
pub(crate) struct CheckpointPart {
    path: Path,
    bytes: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Projection {
    Sidecars,
    Removes,
    /// All that a snapshot holds.
    State,
}

impl CheckpointPart {
    /// Hands over the actions, some at a time. Others than the wanted ones may be among them.
    pub(crate) fn decode(&self, wanted: Projection, mut take: impl FnMut(Commit) -> Result<()>) -> Result<()> {
        let mut take_lines = |lines: &[u8]| {
            let mut actions = Commit::default();
            actions.read(lines, &self.path).and_then(|()| take(actions))
        };
        if self.path.extension() == Some("json") {
            return take_lines(&self.bytes);
        }
        let damaged =
            |cause: &dyn std::fmt::Display| error!(Corrupt, "The checkpoint {} is damaged: {cause}.", self.path);
        let mut batches = catch_panic(|| self.batches(wanted)).map_err(|cause| damaged(&cause))?;
        let mut next_lines = || -> Result<_, ArrowError> {
            let Some(batch) = batches.as_mut().and_then(Iterator::next) else { return Ok(None) };
            let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
            lines.write(&batch?).and_then(|()| lines.finish()).map(|()| Some(lines.into_inner()))
        };
        while let Some(lines) = catch_panic(&mut next_lines).map_err(|cause| damaged(&cause))? {
            take_lines(&lines)?;
        }
        Ok(())
    }

    /// Nothing if the file has no column that is wanted.
    fn batches(&self, wanted: Projection) -> parquet::errors::Result<Option<ParquetRecordBatchReader>> {
        let footer = reader_metadata(ParquetMetaDataReader::new().parse_and_finish(&self.bytes)?.into())?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), footer);
        let is_wanted = |path: &[String]| match path.first().map(String::as_str) {
            Some("remove") => wanted == Projection::Removes,
            Some("sidecar") => wanted == Projection::Sidecars,
            _ => wanted == Projection::State,
        } && !path.iter().any(|name| name == "partitionValues_parsed");
        let leaves = builder.parquet_schema().columns().iter().enumerate();
        let leaves: Vec<_> =
            leaves.filter(|(_, leaf)| is_wanted(leaf.path().parts())).map(|(index, _)| index).collect();
        let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves.iter().copied());
        (!leaves.is_empty()).then(|| builder.with_projection(mask).with_batch_size(BATCH_ROWS).build()).transpose()
    }
}

/// The Parquet library panics on some damaged files, and that must fail one table and no more.
fn catch_panic<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.map_err(|_| "it does not decode".to_owned())?.map_err(|cause| cause.to_string())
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
        let folder = self.folder.child("_sidecars")?;
        for file in files {
            let part = CheckpointPart { path: file.location.clone(), bytes: self.folder.get(&file.location).await? };
            part.decode(Projection::Sidecars, |actions| {
                sidecars.extend(actions.sidecars);
                Ok(())
            })?;
            parts.push(part);
        }
        for sidecar in sidecars {
            let path = folder.resolve(&sidecar.path)?;
            parts.push(CheckpointPart { bytes: folder.get(&path).await?, path });
        }
        Ok(parts)
    }

    pub(crate) async fn read_checkpoint(&self, files: Vec<ObjectMeta>) -> Result<Commit> {
        let mut state = Commit::default();
        for part in self.checkpoint_parts(files).await? {
            part.decode(Projection::State, |mut actions| {
                (state.protocol, state.metadata) =
                    (actions.protocol.or(state.protocol.take()), actions.metadata.or(state.metadata.take()));
                state.txns.append(&mut actions.txns);
                state.domains.append(&mut actions.domains);
                state.adds.append(&mut actions.adds);
                Ok(())
            })?;
        }
        // A NULL partition value has lost its key on the way through JSON.
        if let Some(Ok(table)) = state.metadata.as_ref().map(Metadata::definition) {
            let columns: Vec<_> =
                table.partition_indices().into_iter().map(|at| table.columns[at].physical_name()).collect();
            for file in state.adds.iter_mut().filter(|file| file.add.partition_values.len() < columns.len()) {
                let mut add = file.add.clone();
                add.partition_values =
                    columns.iter().map(|name| ((*name).to_owned(), None)).chain(add.partition_values).collect();
                *file = DataFile::new(add);
            }
        }
        Ok(state)
    }
}

//! Checkpoints: reading every kind, and writing classic ones.
//!
//! A checkpoint's rows are actions, so they pass through the same JSON form as a log entry's lines.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use bytes::Bytes;
use levee_error::{Error, Result, error};
use levee_store::{ObjectMeta, Path, now_millis};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use serde::Deserialize;
use serde_json::json;

use crate::action::Metadata;
use crate::tombstones::Tombstones;
use crate::{Commit, DataFile, Log, Snapshot, parquet_options, parquet_properties};

const LAST_CHECKPOINT: &str = "_last_checkpoint";
const ROWS_AT_ONCE: usize = 4096;

/// What `_last_checkpoint` says. It is only a hint, so a damaged one means version 0.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Hint {
    pub version: u64,
    /// In actions.
    pub size: u64,
}

/// One file of a checkpoint, or a sidecar.
pub(crate) struct Part {
    path: Path,
    bytes: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Sidecars,
    Removes,
    /// All that a snapshot holds.
    State,
}

impl Part {
    /// Hands over the actions, some at a time. Others than the wanted ones may be among them.
    pub(crate) fn decode(&self, wanted: Wanted, mut take: impl FnMut(Commit) -> Result<()>) -> Result<()> {
        let mut take_lines = |lines: &[u8]| {
            let mut actions = Commit::default();
            actions.read(lines, &self.path).and_then(|()| take(actions))
        };
        if self.path.extension() == Some("json") {
            return take_lines(&self.bytes);
        }
        let damaged =
            |cause: &dyn std::fmt::Display| error!(Corrupt, "The checkpoint {} is damaged: {cause}.", self.path);
        let mut batches = contained(|| self.batches(wanted)).map_err(|cause| damaged(&cause))?;
        let mut next_lines = || -> Result<_, ArrowError> {
            let Some(batch) = batches.as_mut().and_then(Iterator::next) else { return Ok(None) };
            let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
            lines.write(&batch?).and_then(|()| lines.finish()).map(|()| Some(lines.into_inner()))
        };
        while let Some(lines) = contained(&mut next_lines).map_err(|cause| damaged(&cause))? {
            take_lines(&lines)?;
        }
        Ok(())
    }

    /// Nothing if the file has no column that is wanted.
    fn batches(&self, wanted: Wanted) -> parquet::errors::Result<Option<ParquetRecordBatchReader>> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(self.bytes.clone(), options)?;
        let is_wanted = |path: &[String]| match path.first().map(String::as_str) {
            Some("remove") => wanted == Wanted::Removes,
            Some("sidecar") => wanted == Wanted::Sidecars,
            _ => wanted == Wanted::State,
        } && !path.iter().any(|name| name == "partitionValues_parsed");
        let leaves = builder.parquet_schema().columns().iter().enumerate();
        let leaves: Vec<_> =
            leaves.filter(|(_, leaf)| is_wanted(leaf.path().parts())).map(|(index, _)| index).collect();
        let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves.iter().copied());
        (!leaves.is_empty()).then(|| builder.with_projection(mask).with_batch_size(ROWS_AT_ONCE).build()).transpose()
    }
}

/// The Parquet library panics on some damaged files, and that must fail one table and no more.
fn contained<T, E: ToString>(work: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.map_err(|_| "it does not decode".to_owned())?.map_err(|cause| cause.to_string())
}

impl Log {
    pub(crate) async fn last_checkpoint(&self) -> Result<Hint> {
        let bytes = self.folder.get_if_present(&self.folder.file(LAST_CHECKPOINT)).await?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// A checkpoint's own files, and the sidecars that they name.
    pub(crate) async fn checkpoint_parts(&self, files: &[ObjectMeta]) -> Result<Vec<Part>> {
        let (mut parts, mut sidecars, folder) = (Vec::new(), Vec::new(), self.folder.child("_sidecars")?);
        for file in files {
            let part = Part { path: file.location.clone(), bytes: self.folder.get(&file.location).await? };
            part.decode(Wanted::Sidecars, |actions| {
                sidecars.extend(actions.sidecars);
                Ok(())
            })?;
            parts.push(part);
        }
        for sidecar in sidecars {
            let path = folder.resolve(&sidecar.path)?;
            parts.push(Part { bytes: folder.get(&path).await?, path });
        }
        Ok(parts)
    }

    pub(crate) async fn read_checkpoint(&self, files: &[ObjectMeta]) -> Result<Commit> {
        let mut state = Commit::default();
        for part in self.checkpoint_parts(files).await? {
            part.decode(Wanted::State, |mut actions| {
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

    /// Writes a classic checkpoint, which the protocol allows on every table.
    pub async fn write_checkpoint(&self, snapshot: &Snapshot) -> Result<()> {
        let retention = i64::try_from(snapshot.definition.properties.file_retention().as_millis()).unwrap_or(i64::MAX);
        let oldest = now_millis().saturating_sub(retention);
        let tombstones = self.tombstones(snapshot).await?;
        let state = Commit {
            protocol: Some((*snapshot.protocol).clone()),
            metadata: Some((*snapshot.metadata).clone()),
            txns: snapshot.txns.values().cloned().collect(),
            domains: snapshot.domains.values().filter(|domain| !domain.removed).cloned().collect(),
            adds: snapshot.files.values().cloned().collect(),
            ..Commit::default()
        };
        let encoded = tokio::task::spawn_blocking(move || to_parquet(&state, tombstones, oldest)).await;
        let (bytes, rows) = encoded.unwrap_or_else(|fault| Err(unwritable(fault)))?;
        self.folder.put(&self.path(snapshot.version, ".checkpoint.parquet"), bytes).await?;
        let hint = json!({"version": snapshot.version.0, "size": rows});
        self.folder.put(&self.folder.file(LAST_CHECKPOINT), hint.to_string().into()).await
    }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    error!(Internal, "Cannot encode a checkpoint: {cause}")
}

/// The state, and the removals since the time `oldest`. Returns the file and its number of actions.
fn to_parquet(state: &Commit, tombstones: Tombstones, oldest: i64) -> Result<(Bytes, usize)> {
    let (schema, mut rows) = (Arc::new(schema()), 0);
    let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder().map_err(unwritable)?;
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, parquet_options(parquet_properties()))
        .map_err(unwritable)?;
    let mut write = |commit: &Commit| {
        let mut actions = commit.actions();
        loop {
            decoder.serialize(&actions.by_ref().take(ROWS_AT_ONCE).collect::<Vec<_>>()).map_err(unwritable)?;
            let Some(batch) = decoder.flush().map_err(unwritable)? else { return Ok(()) };
            writer.write(&batch).map_err(unwritable)?;
            rows += batch.num_rows();
        }
    };
    write(state)?;
    tombstones.visit(|mut removes| {
        removes.retain(|remove| remove.deletion_timestamp.unwrap_or(0) > oldest);
        write(&Commit { removes, ..Commit::default() })
    })?;
    Ok((writer.into_inner().map_err(unwritable)?.into(), rows))
}

fn schema() -> Schema {
    let text = |name| Field::new(name, DataType::Utf8, true);
    let int = |name| Field::new(name, DataType::Int32, true);
    let long = |name| Field::new(name, DataType::Int64, true);
    let flag = |name| Field::new(name, DataType::Boolean, true);
    let list = |name| Field::new_list(name, text("element"), true);
    let map = |name| Field::new_map(name, "key_value", text("key").with_nullable(false), text("value"), false, true);
    let group = |name, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let vector =
        vec![text("storageType"), text("pathOrInlineDv"), int("offset"), int("sizeInBytes"), long("cardinality")];
    let file = |own: Vec<Field>| {
        let shared = [text("path"), map("partitionValues"), long("size"), flag("dataChange")];
        shared.into_iter().chain(own).chain([group("deletionVector", vector.clone())]).collect()
    };
    let format = group("format", vec![text("provider"), map("options")]);
    let metadata = [text("id"), text("name"), text("description"), format, text("schemaString")];
    let metadata = metadata.into_iter().chain([list("partitionColumns"), map("configuration"), long("createdTime")]);
    let versions = [int("minReaderVersion"), int("minWriterVersion")];
    Schema::new(vec![
        group("txn", vec![text("appId"), long("version"), long("lastUpdated")]),
        group("add", file(vec![long("modificationTime"), text("stats"), map("tags")])),
        group("remove", file(vec![long("deletionTimestamp"), flag("extendedFileMetadata")])),
        group("metaData", metadata.collect()),
        group("protocol", versions.into_iter().chain([list("readerFeatures"), list("writerFeatures")]).collect()),
        group("domainMetadata", vec![text("domain"), text("configuration"), flag("removed")]),
    ])
}

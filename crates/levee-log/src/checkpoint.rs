//! Checkpoints: reading every kind, and writing classic ones.
//!
//! A checkpoint's rows are actions, so they pass through the same JSON form as a log entry's lines.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use levee_schema::{Result, error};
use levee_store::{ObjectMeta, Path};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use serde_json::{Value, json};

use crate::action::Metadata;
use crate::writer::parquet_options;
use crate::{Commit, DataFile, Log, Snapshot, Version, now_millis};

const LAST_CHECKPOINT: &str = "_last_checkpoint";
const ROWS_AT_ONCE: usize = 4096;

type Failure = Box<dyn std::error::Error + Send + Sync>;

impl Log {
    /// Where `_last_checkpoint` says that listing may start. It is only a hint, so a damaged one means version 0.
    pub(crate) async fn last_checkpoint(&self) -> Result<Version> {
        let bytes = self.folder.get_if_present(&self.folder.file(LAST_CHECKPOINT)).await?;
        let hint = bytes.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        Ok(Version(hint.and_then(|hint| hint["version"].as_u64()).unwrap_or(0)))
    }

    pub(crate) async fn read_checkpoint(&self, parts: &[ObjectMeta]) -> Result<Commit> {
        let mut state = Commit::default();
        for part in parts {
            self.read_actions(&part.location, &mut state).await?;
        }
        let sidecars = self.folder.child("_sidecars")?;
        for sidecar in std::mem::take(&mut state.sidecars) {
            self.read_actions(&sidecars.resolve(&sidecar.path)?, &mut state).await?;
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

    async fn read_actions(&self, path: &Path, state: &mut Commit) -> Result<()> {
        let bytes = self.folder.get(path).await?;
        if path.extension() == Some("json") {
            return state.read(&bytes, path);
        }
        let lines =
            to_json_lines(bytes).map_err(|cause| error!(Corrupt, "The checkpoint {path} is damaged: {cause}."))?;
        state.read(&lines, path)
    }

    /// Writes a classic checkpoint, which the protocol allows on every table.
    pub async fn write_checkpoint(&self, snapshot: &Snapshot) -> Result<()> {
        let retention = i64::try_from(snapshot.definition.properties.file_retention().as_millis()).unwrap_or(i64::MAX);
        let oldest = now_millis().saturating_sub(retention);
        let recent = snapshot.tombstones.values().filter(|remove| remove.deletion_timestamp.unwrap_or(0) > oldest);
        let state = Commit {
            protocol: Some((*snapshot.protocol).clone()),
            metadata: Some((*snapshot.metadata).clone()),
            txns: snapshot.txns.values().cloned().collect(),
            domains: snapshot.domains.values().filter(|domain| !domain.removed).cloned().collect(),
            removes: recent.map(|remove| (**remove).clone()).collect(),
            adds: snapshot.files.values().cloned().collect(),
            ..Commit::default()
        };
        let encoded = tokio::task::spawn_blocking(move || to_parquet(&state)).await.unwrap_or_else(|e| Err(e.into()));
        let (bytes, rows) = encoded.map_err(|cause| error!(Internal, "Cannot encode a checkpoint: {cause}"))?;
        self.folder.put(&self.path(snapshot.version, ".checkpoint.parquet"), bytes).await?;
        let hint = json!({"version": snapshot.version.0, "size": rows});
        self.folder.put(&self.folder.file(LAST_CHECKPOINT), hint.to_string().into()).await
    }
}

fn to_json_lines(parquet: Bytes) -> Result<Vec<u8>, Failure> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(parquet)?;
    let leaves = builder.parquet_schema().columns().iter().enumerate();
    let needed = leaves.filter(|(_, leaf)| !leaf.path().parts().iter().any(|name| name == "partitionValues_parsed"));
    let mask = ProjectionMask::leaves(builder.parquet_schema(), needed.map(|(index, _)| index));
    let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
    for batch in builder.with_projection(mask).build()? {
        lines.write(&batch?)?;
    }
    lines.finish()?;
    Ok(lines.into_inner())
}

fn to_parquet(state: &Commit) -> Result<(Bytes, usize), Failure> {
    let schema = Arc::new(schema());
    let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder()?;
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, parquet_options())?;
    let (mut actions, mut rows) = (state.actions(), 0);
    loop {
        decoder.serialize(&actions.by_ref().take(ROWS_AT_ONCE).collect::<Vec<_>>())?;
        let Some(batch) = decoder.flush()? else { return Ok((writer.into_inner()?.into(), rows)) };
        writer.write(&batch)?;
        rows += batch.num_rows();
    }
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

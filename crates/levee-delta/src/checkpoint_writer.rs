//! Writing classic checkpoints: one Parquet file, and then `_last_checkpoint`.
//!
//! The hint is written second, so it never names a checkpoint that is not there yet.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use levee_error::{Error, Result, error};
use levee_store::now_millis;
use parquet::arrow::ArrowWriter;
use serde_json::json;

use crate::checkpoint::{BATCH_ROWS, LAST_CHECKPOINT};
use crate::tombstones::Tombstones;
use crate::{Commit, Log, Snapshot, parquet_options, parquet_properties};

impl Log {
    /// Writes a classic checkpoint, which the protocol allows on every table.
    ///
    /// Each file is put whole, so a failure leaves the table readable.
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
        let (bytes, rows) = encoded.unwrap_or_else(|fault| Err(encoding_error(fault)))?;
        self.folder.put(&self.path(snapshot.version, ".checkpoint.parquet"), bytes).await?;
        let hint = json!({"version": snapshot.version.0, "size": rows});
        self.folder.put(&self.folder.file(LAST_CHECKPOINT), hint.to_string().into()).await
    }
}

fn encoding_error(cause: impl std::fmt::Display) -> Error {
    error!(Internal, "Cannot encode a checkpoint: {cause}")
}

/// The state, and the removals since the time `oldest`. Returns the file and its number of actions.
fn to_parquet(state: &Commit, tombstones: Tombstones, oldest: i64) -> Result<(Bytes, usize)> {
    let schema = Arc::new(schema());
    let mut rows = 0;
    let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder().map_err(encoding_error)?;
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, parquet_options(parquet_properties()))
        .map_err(encoding_error)?;
    let mut write = |commit: &Commit| {
        let mut actions = commit.actions();
        loop {
            decoder.serialize(&actions.by_ref().take(BATCH_ROWS).collect::<Vec<_>>()).map_err(encoding_error)?;
            let Some(batch) = decoder.flush().map_err(encoding_error)? else { return Ok(()) };
            writer.write(&batch).map_err(encoding_error)?;
            rows += batch.num_rows();
        }
    };
    write(state)?;
    tombstones.visit(|mut removes| {
        removes.retain(|remove| remove.deletion_timestamp.unwrap_or(0) > oldest);
        write(&Commit { removes, ..Commit::default() })
    })?;
    Ok((writer.into_inner().map_err(encoding_error)?.into(), rows))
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

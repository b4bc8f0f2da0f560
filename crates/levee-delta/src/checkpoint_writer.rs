//! Writing checkpoints: one Parquet file under the classic name, and then `_last_checkpoint`.
//!
//! Under `delta.checkpointPolicy = v2` the file has the one action more that the second specification asks for. It has
//! no sidecars, and keeps the name by which older readers find out that they cannot read the table.
//!
//! The hint is written second, so it never names a checkpoint that is not there yet. Actions are encoded and stored as
//! they come, so the memory that this takes does not grow with the table or with its removed files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::{Error, Result, error};
use levee_memory::Share;
use levee_schema::Definition;
use levee_store::millis_ago;
use parquet::arrow::ArrowWriter;
use serde_json::json;

use crate::action::{Action, CheckpointMetadata};
use crate::checkpoint::{BATCH_ROWS, LAST_CHECKPOINT};
use crate::typed_statistics::with_typed_statistics;
use crate::{Commit, DataFile, Log, Remove, Snapshot, parquet_options, parquet_properties};

const GROUP_BYTES: usize = 4 << 20;
/// An open row group, the parts of the upload, and the removals since the last checkpoint.
const WORKING_BYTES: usize = 32 << 20;

impl Log {
    /// Writes a checkpoint of a snapshot.
    ///
    /// Each file appears whole, so a failure leaves the table readable.
    pub async fn write_checkpoint(&self, snapshot: &Snapshot) -> Result<()> {
        let oldest = millis_ago(snapshot.definition.properties.file_retention());
        let tombstones = self.tombstones(snapshot).await?;
        let recent = move |mut removes: Vec<Remove>| {
            removes.retain(|remove| remove.deletion_timestamp.unwrap_or(0) > oldest);
            removes
        };
        self.write_checkpoint_with(snapshot, tombstones.removes().map_ok(recent).boxed()).await
    }

    pub(crate) async fn write_checkpoint_with(
        &self,
        snapshot: &Snapshot,
        removes: BoxStream<'_, Result<Vec<Remove>>>,
    ) -> Result<()> {
        let mut memory = Share::unqueued().reservation();
        memory.set(WORKING_BYTES.min(snapshot.memory_size() * 4));
        let head = Commit {
            protocol: Some((*snapshot.protocol).clone()),
            metadata: Some((*snapshot.metadata).clone()),
            txns: snapshot.txns.values().cloned().collect(),
            domains: snapshot.domains.values().filter(|domain| !domain.removed).cloned().collect(),
            ..Commit::default()
        };
        let files: Vec<_> = snapshot.files.values().cloned().collect();
        let adds = stream::iter(files).chunks(BATCH_ROWS).map(|adds| Ok(Commit { adds, ..Commit::default() }));
        let removes = removes.map_ok(|removes| Commit { removes, ..Commit::default() });
        let mut actions = stream::iter([Ok(head)]).chain(adds).chain(removes).boxed();

        let mut encoder = Encoder::new(snapshot.definition.clone())?;
        if snapshot.definition.properties.v2_checkpoints() {
            let checkpoint_metadata = Some(CheckpointMetadata { version: snapshot.version.0 });
            encoder.write_actions(&[Action { checkpoint_metadata, ..Action::default() }], &[])?;
        }
        let mut upload = self.folder.upload(self.path(snapshot.version, ".checkpoint.parquet"));
        while let Some(some) = actions.try_next().await? {
            let encoding = tokio::task::spawn_blocking(move || encoder.write(&some).map(|()| encoder));
            encoder = encoding.await.map_err(encoding_error)??;
            upload.write(std::mem::take(encoder.parquet.inner_mut()).into()).await?;
        }
        upload.write(Bytes::from(encoder.parquet.into_inner().map_err(encoding_error)?)).await?;
        upload.finish().await?;
        let hint = json!({"version": snapshot.version.0, "size": encoder.rows});
        self.folder.put(&self.folder.file(LAST_CHECKPOINT), hint.to_string().into()).await
    }
}

fn encoding_error(cause: impl std::fmt::Display) -> Error {
    error!(Internal, "Cannot encode a checkpoint: {cause}")
}

struct Encoder {
    table: Arc<Definition>,
    decoder: arrow::json::reader::Decoder,
    parquet: ArrowWriter<Vec<u8>>,
    rows: usize,
}

impl Encoder {
    fn new(table: Arc<Definition>) -> Result<Self> {
        let plain = Arc::new(schema(table.properties.v2_checkpoints()));
        let decoder = arrow::json::ReaderBuilder::new(plain.clone()).build_decoder().map_err(encoding_error)?;
        let stored = with_typed_statistics(RecordBatch::new_empty(plain), &[], &table).map_err(encoding_error)?;
        let options = parquet_options(parquet_properties(&table.properties));
        let parquet =
            ArrowWriter::try_new_with_options(Vec::new(), stored.schema(), options).map_err(encoding_error)?;
        Ok(Self { table, decoder, parquet, rows: 0 })
    }

    /// Takes one batch of files, or any other actions.
    fn write(&mut self, actions: &Commit) -> Result<()> {
        self.write_actions(&actions.actions().collect::<Vec<_>>(), &actions.adds)
    }

    fn write_actions(&mut self, actions: &[Action], files: &[Arc<DataFile>]) -> Result<()> {
        self.decoder.serialize(actions).map_err(encoding_error)?;
        let Some(batch) = self.decoder.flush().map_err(encoding_error)? else { return Ok(()) };
        let batch = with_typed_statistics(batch, files, &self.table).map_err(encoding_error)?;
        self.rows += batch.num_rows();
        self.parquet.write(&batch).map_err(encoding_error)?;
        if self.parquet.in_progress_size() > GROUP_BYTES {
            self.parquet.flush().map_err(encoding_error)?;
        }
        Ok(())
    }
}

fn schema(is_v2: bool) -> Schema {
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
        let last = [group("deletionVector", vector.clone()), long("baseRowId"), long("defaultRowCommitVersion")];
        shared.into_iter().chain(own).chain(last).collect()
    };
    let format = group("format", vec![text("provider"), map("options")]);
    let metadata = [text("id"), text("name"), text("description"), format, text("schemaString")];
    let metadata = metadata.into_iter().chain([list("partitionColumns"), map("configuration"), long("createdTime")]);
    let versions = [int("minReaderVersion"), int("minWriterVersion")];
    let mut actions = vec![
        group("txn", vec![text("appId"), long("version"), long("lastUpdated")]),
        group("add", file(vec![long("modificationTime"), text("stats"), map("tags"), text("clusteringProvider")])),
        group("remove", file(vec![long("deletionTimestamp"), flag("extendedFileMetadata")])),
        group("metaData", metadata.collect()),
        group("protocol", versions.into_iter().chain([list("readerFeatures"), list("writerFeatures")]).collect()),
        group("domainMetadata", vec![text("domain"), text("configuration"), flag("removed")]),
    ];
    if is_v2 {
        actions.push(group("checkpointMetadata", vec![long("version"), map("tags")]));
        actions.push(group("sidecar", vec![text("path"), long("sizeInBytes"), long("modificationTime"), map("tags")]));
    }
    Schema::new(actions)
}

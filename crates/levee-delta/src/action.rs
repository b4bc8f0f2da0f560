//! The actions of a log entry, as they are spelled in JSON. Fields that Levee does not know are ignored, as the
//! protocol asks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{DeletionVector, Protocol, Statistics};

/// The operation of an entry that stands in place of an erased one.
pub(crate) const ERASED: &str = "ERASED";

/// A JSON object of strings, any of which may be null.
pub type StringMap = BTreeMap<String, Option<String>>;

/// An `add` action. A `cdc` action is a subset of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Add {
    /// A URI, usually relative to the table's folder.
    pub path: String,
    /// The value of each partition column as text, by the column's physical name.
    pub partition_values: StringMap,
    /// The file's length in bytes.
    pub size: u64,
    /// When the file was written, in milliseconds.
    pub modification_time: i64,
    /// False if the file holds only rows that were already in the table, as after OPTIMIZE.
    pub data_change: bool,
    /// The row count and the columns' bounds and null counts, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<Statistics>,
    /// Only in checkpoints, which may hold statistics in this form alone.
    #[serde(rename = "stats_parsed", skip_serializing)]
    pub stats_parsed: Option<Box<RawValue>>,
    /// Other writers' notes on the file, which Levee carries along.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<StringMap>,
    /// The rows of the file that are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    /// Under row tracking, the id of its first row. A file gets this and the next when it is first committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// The version that first added it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    /// The program that has clustered it, if one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<Box<str>>,
}

/// A `remove` action. It takes out the file that has both this path and this deletion vector.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Remove {
    /// The URI by which the file was added.
    pub path: String,
    /// When the file was removed, in milliseconds. VACUUM counts its retention from then.
    pub deletion_timestamp: Option<i64>,
    /// False if the file's rows stay in the table, in other files.
    pub data_change: bool,
    /// Whether `partition_values` and `size` are given.
    pub extended_file_metadata: Option<bool>,
    /// As in the file's `add` action.
    pub partition_values: Option<StringMap>,
    /// The file's length in bytes.
    pub size: Option<u64>,
    /// The deletion vector that the file had until now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    /// As in the file's `add` action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// Likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

/// A `metaData` action, which replaces the table's whole definition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    /// Tells this table from another that later takes its place in the same folder.
    pub id: String,
    /// A name that another writer gave the table. Levee's names are in its catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The table's comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The encoding of the data files.
    pub format: Format,
    /// The columns, as JSON.
    pub schema_string: String,
    /// The logical names of the partition columns, in order.
    pub partition_columns: Vec<String>,
    /// The table's properties.
    pub configuration: Option<StringMap>,
    /// When the table was created, in milliseconds.
    pub created_time: Option<i64>,
}

/// The encoding of a table's data files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    /// Always `parquet` in practice.
    pub provider: String,
    /// The provider's options, which Levee carries along and does not read.
    pub options: Option<StringMap>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".to_owned(), options: Some(StringMap::new()) }
    }
}

/// A `txn` action: how far an application has written. It lets a load that is run again skip what it has done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    /// Names the application, such as one stream or one loaded file.
    pub app_id: String,
    /// The application's own count, which need not be a version of this table.
    pub version: i64,
    /// When this was written, in milliseconds. Under a retention for these records, Spark drops one without a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

/// A `domainMetadata` action. Levee keeps those that it does not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    /// The name under which the configuration is kept.
    pub domain: String,
    /// Text that only the domain's owner understands.
    pub configuration: String,
    /// Whether this action deletes the domain.
    pub removed: bool,
}

/// A `sidecar` action, by which a V2 checkpoint names a file that holds some of its actions.
#[derive(Clone, Debug, Deserialize)]
pub struct Sidecar {
    /// A URI, usually relative to `_delta_log/_sidecars`.
    pub path: String,
}

/// One line of an entry, or one row of a checkpoint. One field is set.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_info: Option<CommitInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<Txn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_metadata: Option<Domain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Remove>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<Add>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Add>,
    #[serde(skip_serializing)]
    pub sidecar: Option<Sidecar>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub checkpoint_metadata: Option<CheckpointMetadata>,
}

/// The action that makes a checkpoint one of the second specification.
#[derive(Debug, Serialize)]
pub(crate) struct CheckpointMetadata {
    pub version: u64,
}

/// What a writer says about its commit. The protocol lets this be any JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitInfo(pub Value);

impl CommitInfo {
    /// When the commit was made, in milliseconds, if its writer says. An in-commit timestamp comes first.
    pub fn timestamp(&self) -> Option<i64> {
        self.0["inCommitTimestamp"].as_i64().or(self.0["timestamp"].as_i64())
    }

    /// When the commit took its place in the log, if it says. Levee stamps each try anew. Others stamp when they began,
    /// which after a lost race is earlier than the commit before.
    pub(crate) fn landed_at(&self) -> Option<i64> {
        if self.is_by_levee() { self.timestamp() } else { self.0["inCommitTimestamp"].as_i64() }
    }

    /// Whether Levee wrote the commit.
    pub fn is_by_levee(&self) -> bool {
        self.0["engineInfo"].as_str().is_some_and(|engine| engine.starts_with("Levee/"))
            || ["PREPARE", "ABORT"].iter().any(|marker| self.0["operation"] == *marker)
    }

    pub(crate) fn is_erased(&self) -> bool {
        self.0["operation"] == ERASED
    }

    pub(crate) fn is_blind_append(&self) -> bool {
        self.0["isBlindAppend"] == true
    }
}

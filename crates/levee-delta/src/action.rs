//! The actions of a log entry, as they are spelled in JSON. Fields that Levee does not know are ignored, as the
//! protocol asks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{DeletionVector, Protocol};

pub type StringMap = BTreeMap<String, Option<String>>;

/// An `add` action. A `cdc` action is a subset of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Add {
    pub path: String,
    pub partition_values: StringMap,
    pub size: u64,
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// Only in checkpoints, which may hold statistics in this form alone.
    #[serde(rename = "stats_parsed", skip_serializing)]
    pub stats_parsed: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<StringMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<StringMap>,
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Format,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    pub configuration: Option<StringMap>,
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    pub provider: String,
    pub options: Option<StringMap>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".to_owned(), options: Some(StringMap::new()) }
    }
}

/// How far an application has written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    pub domain: String,
    pub configuration: String,
    pub removed: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Sidecar {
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
}

/// What a writer says about its commit. The protocol lets this be any JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitInfo(pub Value);

impl CommitInfo {
    pub fn timestamp(&self) -> Option<i64> {
        self.0["inCommitTimestamp"].as_i64().or(self.0["timestamp"].as_i64())
    }

    pub(crate) fn is_blind_append(&self) -> bool {
        self.0["isBlindAppend"] == true
    }
}

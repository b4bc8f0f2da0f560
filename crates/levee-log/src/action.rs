//! The actions of a log entry, as they are spelled in JSON. Fields that Levee does not know are ignored, as the
//! protocol asks.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use levee_schema::{Result, error};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{DataFile, Protocol};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl Version {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) type Strings = BTreeMap<String, Option<String>>;

/// An `add` action. A `cdc` action is a subset of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Add {
    pub path: String,
    pub partition_values: Strings,
    pub size: u64,
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// Only in checkpoints, which may hold statistics in this form alone.
    #[serde(rename = "stats_parsed", skip_serializing)]
    pub stats_parsed: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Strings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<Strings>,
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Format,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    pub configuration: Option<Strings>,
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Format {
    pub provider: String,
    pub options: Option<Strings>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".to_owned(), options: Some(Strings::new()) }
    }
}

/// How far an application has written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Txn {
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub domain: String,
    pub configuration: String,
    pub removed: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Sidecar {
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

/// One statement, as the history shows it.
#[derive(Clone, Debug)]
pub struct Operation {
    pub name: &'static str,
    pub(crate) parameters: Map<String, Value>,
    pub(crate) metrics: BTreeMap<&'static str, u64>,
}

impl Operation {
    pub fn new(name: &'static str) -> Self {
        Self { name, parameters: Map::new(), metrics: BTreeMap::new() }
    }

    pub fn with(mut self, parameter: &str, value: impl ToString) -> Self {
        self.parameters.insert(parameter.to_owned(), value.to_string().into());
        self
    }

    pub fn counting(mut self, metric: &'static str, count: u64) -> Self {
        self.metrics.insert(metric, count);
        self
    }
}

/// The actions of one version.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub info: CommitInfo,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) metadata: Option<Metadata>,
    pub(crate) txns: Vec<Txn>,
    pub(crate) domains: Vec<Domain>,
    pub(crate) removes: Vec<Remove>,
    pub(crate) adds: Vec<Arc<DataFile>>,
    pub(crate) change_files: Vec<Arc<DataFile>>,
    pub(crate) sidecars: Vec<Sidecar>,
}

impl Commit {
    /// Adds the actions in JSON lines. `source` names them in an error.
    pub(crate) fn read(&mut self, lines: &[u8], source: &dyn fmt::Display) -> Result<()> {
        for action in serde_json::Deserializer::from_slice(lines).into_iter::<Action>() {
            let action = action.map_err(|cause| error!(Corrupt, "The log file {source} is damaged: {cause}."))?;
            self.info = action.commit_info.unwrap_or(std::mem::take(&mut self.info));
            self.protocol = action.protocol.or(self.protocol.take());
            self.metadata = action.meta_data.or(self.metadata.take());
            self.txns.extend(action.txn);
            self.domains.extend(action.domain_metadata);
            self.removes.extend(action.remove);
            self.adds.extend(action.add.map(DataFile::new));
            self.change_files.extend(action.cdc.map(DataFile::new));
            self.sidecars.extend(action.sidecar);
        }
        Ok(())
    }

    /// Every action but the commit's own information.
    pub(crate) fn actions(&self) -> impl Iterator<Item = Action> {
        let blank = Action::default;
        (self.protocol.iter().map(move |protocol| Action { protocol: Some(protocol.clone()), ..blank() }))
            .chain(self.metadata.iter().map(move |metadata| Action { meta_data: Some(metadata.clone()), ..blank() }))
            .chain(self.txns.iter().map(move |txn| Action { txn: Some(txn.clone()), ..blank() }))
            .chain(self.domains.iter().map(move |domain| Action { domain_metadata: Some(domain.clone()), ..blank() }))
            .chain(self.removes.iter().map(move |remove| Action { remove: Some(remove.clone()), ..blank() }))
            .chain(self.adds.iter().map(move |file| Action { add: Some(file.add.clone()), ..blank() }))
            .chain(self.change_files.iter().map(move |file| Action { cdc: Some(file.add.clone()), ..blank() }))
    }

    pub(crate) fn to_bytes(&self) -> Result<Bytes> {
        let info = Action { commit_info: Some(self.info.clone()), ..Action::default() };
        let mut bytes = Vec::new();
        for action in std::iter::once(info).chain(self.actions()) {
            serde_json::to_writer(&mut bytes, &action).map_err(|cause| error!(Internal, "{cause}"))?;
            bytes.push(b'\n');
        }
        Ok(bytes.into())
    }

    pub fn added_files(&self) -> &[Arc<DataFile>] {
        &self.adds
    }
}

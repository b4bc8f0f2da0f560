//! A Parquet file of a table, as the log describes it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use levee_store::now_millis;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::DeletionVector;
use crate::action::{Add, Remove};

/// An `add` action, with its statistics ready for lookup. Snapshots share these, so one never changes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DataFile {
    /// The action as it stands in the log.
    pub add: Add,
    /// Parsed on first use, so that loading a table costs nothing for statistics that no query needs.
    #[serde(skip)]
    statistics: OnceLock<HashMap<Vec<String>, String>>,
}

/// A path with its escapes undone: writers differ in what they escape.
pub(crate) fn file_key(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

impl DataFile {
    /// The file that an action describes. Statistics that a checkpoint gave as a struct become JSON text.
    pub fn new(mut add: Add) -> Arc<Self> {
        let parsed = add.stats_parsed.take();
        add.stats = add.stats.or(parsed.map(|raw| raw.get().to_owned()));
        Arc::new(Self { add, statistics: OnceLock::new() })
    }

    /// A Parquet file that no log names.
    pub fn unlogged(file: &levee_store::ObjectMeta) -> Arc<Self> {
        let path = percent_encoding::utf8_percent_encode(file.location.as_ref(), percent_encoding::NON_ALPHANUMERIC);
        Self::new(Add { path: format!("/{path}"), size: file.size, ..Add::default() })
    }

    /// Describes one of the file's row groups as if it were a file, so that a [`crate::FileFilter`] can judge it. The
    /// keys of `statistics` are those of [`Self::statistic`].
    pub fn row_group(&self, statistics: HashMap<Vec<String>, String>) -> Arc<Self> {
        let add = Add { partition_values: self.add.partition_values.clone(), ..Add::default() };
        Arc::new(Self { add, statistics: statistics.into() })
    }

    /// The URI as the log spells it. To compare two, use [`Self::key`].
    pub fn path(&self) -> &str {
        &self.add.path
    }

    /// The path with its escapes undone, which identifies the file whichever program wrote the action.
    pub fn key(&self) -> String {
        file_key(&self.add.path)
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.add.size
    }

    /// The rows in the file, deleted ones included, if its statistics say.
    pub fn stored_rows(&self) -> Option<u64> {
        self.statistic(&["numRecords".to_owned()])?.parse().ok()
    }

    /// The rows that are not deleted, if its statistics say.
    pub fn live_rows(&self) -> Option<u64> {
        self.stored_rows()?.checked_sub(self.deleted_rows())
    }

    /// The number of rows that its deletion vector hides.
    pub fn deleted_rows(&self) -> u64 {
        self.add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    /// Whether reading the file also takes reading a deletion vector.
    pub fn has_deletion_vector(&self) -> bool {
        self.add.deletion_vector.is_some()
    }

    /// Whether both are the same file with the same rows deleted.
    pub fn is_same(&self, other: &Self) -> bool {
        self.key() == other.key() && self.add.deletion_vector == other.add.deletion_vector
    }

    /// A statistic as text, by its path in the JSON: `["minValues", "s", "a"]`.
    pub fn statistic(&self, path: &[String]) -> Option<&str> {
        let statistics = self.statistics.get_or_init(|| {
            let mut flat = HashMap::new();
            flatten(self.add.stats.as_deref().unwrap_or("null"), &mut Vec::new(), &mut flat);
            flat
        });
        statistics.get(path).map(String::as_str)
    }

    /// The same file, marked as holding new rows or only moved ones.
    pub fn with_data_change(self: &Arc<Self>, data_change: bool) -> Arc<Self> {
        if self.add.data_change == data_change {
            self.clone()
        } else {
            Self::new(Add { data_change, ..self.add.clone() })
        }
    }

    /// The same file under a new deletion vector. Its bounds still hold, but may no longer be reached.
    pub fn with_deletion_vector(&self, vector: DeletionVector, stored_rows: u64) -> Arc<Self> {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Statistics {
            num_records: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            min_values: Option<Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            max_values: Option<Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            null_count: Option<Box<RawValue>>,
            tight_bounds: bool,
        }
        let old: Statistics =
            self.add.stats.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let stats = serde_json::to_string(&Statistics { num_records: stored_rows, tight_bounds: false, ..old }).ok();
        Self::new(Add { deletion_vector: Some(vector), stats, ..self.add.clone() })
    }

    /// The action that removes this file now. `data_change` says whether its rows leave the table.
    pub fn removal(&self, data_change: bool) -> Remove {
        Remove {
            path: self.add.path.clone(),
            deletion_timestamp: Some(now_millis()),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.add.partition_values.clone()),
            size: Some(self.add.size),
            deletion_vector: self.add.deletion_vector.clone(),
        }
    }
}

/// Numbers stay text, since a decimal may have more digits than a float holds. What does not parse is unknown.
fn flatten(json: &str, path: &mut Vec<String>, flat: &mut HashMap<Vec<String>, String>) {
    if json.trim_start().starts_with('{') {
        for (name, value) in serde_json::from_str::<HashMap<String, &RawValue>>(json).unwrap_or_default() {
            path.push(name);
            flatten(value.get(), path, flat);
            path.pop();
        }
    } else if json != "null" {
        flat.insert(path.clone(), serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()));
    }
}

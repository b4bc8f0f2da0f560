//! A Parquet file of a table, as the log describes it.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use levee_store::now_millis;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::action::{Add, Remove};
use crate::{DeletionVector, Statistics};

/// An `add` action. Snapshots share these, so one never changes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DataFile {
    /// The action as it stands in the log.
    pub add: Add,
}

/// A path with its escapes undone: writers differ in what they escape.
pub(crate) fn file_key(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

impl DataFile {
    /// The file that an action describes. Statistics that a checkpoint gave as a struct become JSON text.
    pub fn new(mut add: Add) -> Arc<Self> {
        let parsed = add.stats_parsed.take();
        add.stats = add.stats.or(parsed.map(|raw| Statistics::new(raw.get())));
        Arc::new(Self { add })
    }

    /// A Parquet file that no log names.
    pub fn unlogged(file: &levee_store::ObjectMeta) -> Arc<Self> {
        let path = utf8_percent_encode(file.location.as_ref(), NON_ALPHANUMERIC);
        Self::new(Add { path: format!("/{path}"), size: file.size, ..Add::default() })
    }

    /// The path of a file as the log spells it, from the names that lead to it within its table's folder.
    pub fn uri_of(names: &[impl AsRef<str>]) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'=');
        names.iter().map(|name| utf8_percent_encode(name.as_ref(), ESCAPED).to_string()).collect::<Vec<_>>().join("/")
    }

    /// Describes one of the file's row groups as if it were a file, so that a [`crate::FileFilter`] can judge it.
    pub fn row_group(&self, statistics: Statistics) -> Arc<Self> {
        Self::new(Add {
            partition_values: self.add.partition_values.clone(),
            stats: Some(statistics),
            ..Add::default()
        })
    }

    /// Roughly the bytes that it takes in a snapshot.
    pub(crate) fn memory_size(&self) -> usize {
        /// A map's smallest node, and an allocation for each of its texts.
        const MAP_BYTES: usize = 640;
        let Add { path, partition_values, stats, tags, .. } = &self.add;
        let maps =
            usize::from(!partition_values.is_empty()) + usize::from(tags.as_ref().is_some_and(|tags| !tags.is_empty()));
        // The path is also the key, in a tree that is about half full.
        size_of::<Self>() + 2 * path.len() + 128 + maps * MAP_BYTES + stats.as_ref().map_or(0, Statistics::memory_size)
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
        static PATH: LazyLock<[String; 1]> = LazyLock::new(|| ["numRecords".to_owned()]);
        self.statistic(&*PATH)?.parse().ok()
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
    pub fn statistic(&self, path: &[String]) -> Option<Cow<'_, str>> {
        self.add.stats.as_ref()?.get(path)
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
        Self::new(Add { deletion_vector: Some(vector), ..self.counted(stored_rows) })
    }

    /// Its action with statistics that have its row count, and loose bounds.
    pub fn counted(&self, stored_rows: u64) -> Add {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Sections {
            num_records: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            min_values: Option<Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            max_values: Option<Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            null_count: Option<Box<RawValue>>,
            tight_bounds: bool,
        }
        let old = self.add.stats.as_ref().and_then(|old| serde_json::from_str(&old.to_string()).ok());
        let new = Sections { num_records: stored_rows, tight_bounds: false, ..old.unwrap_or_default() };
        let stats = serde_json::to_string(&new).ok().as_deref().map(Statistics::new);
        Add { stats, ..self.add.clone() }
    }

    /// The file that an action removes, as far as that tells of it.
    pub fn removed_by(remove: &Remove) -> Arc<Self> {
        Self::new(Add {
            path: remove.path.clone(),
            partition_values: remove.partition_values.clone().unwrap_or_default(),
            size: remove.size.unwrap_or(0),
            deletion_vector: remove.deletion_vector.clone(),
            base_row_id: remove.base_row_id,
            default_row_commit_version: remove.default_row_commit_version,
            ..Add::default()
        })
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
            base_row_id: self.add.base_row_id,
            default_row_commit_version: self.add.default_row_commit_version,
        }
    }
}

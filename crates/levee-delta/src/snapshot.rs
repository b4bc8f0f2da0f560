//! A table at one version.
//!
//! A snapshot never changes once it is shared. Its collections are persistent, so the next one costs the size of
//! the commit and not of the table.

use std::sync::Arc;

use imbl::OrdMap;
use levee_error::{Result, error};
use levee_memory::{BUDGET, out_of_memory};
use levee_schema::{Definition, Properties, check_recorded_changes, schema_from_json, schema_to_json};
use levee_store::{new_id, now_millis};

use crate::action::{Domain, Metadata, Remove, Txn};
use crate::data_file::file_key;
use crate::{Commit, DataFile, Protocol, Version};

/// A table's protocol, definition and live files at one version. A clone shares the list of files.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The last commit that is applied.
    pub version: Version,
    /// When the version was committed, in milliseconds.
    pub timestamp: i64,
    /// The features that a reader or writer of the table must know.
    pub protocol: Arc<Protocol>,
    /// The columns, partitioning and properties, parsed from `metadata`.
    pub definition: Arc<Definition>,
    /// The last `metaData` action.
    pub metadata: Arc<Metadata>,
    pub(crate) files: OrdMap<String, Arc<DataFile>>,
    /// The memory that `files` takes.
    files_memory: usize,
    pub(crate) txns: OrdMap<String, Txn>,
    pub(crate) domains: OrdMap<String, Domain>,
}

impl Snapshot {
    /// The snapshot after the next commit.
    ///
    /// Fails if that commit gives the table a feature that Levee cannot read, or a schema that does not parse.
    pub fn after_commit(&self, version: Version, commit: &Commit) -> Result<Self> {
        let mut next = self.clone();
        next.apply(version, commit);
        let clusters = commit.domains.iter().any(Domain::is_clustering);
        if commit.metadata.is_some() || commit.protocol.is_some() || clusters { next.validated() } else { Ok(next) }
    }

    /// Applies actions without judging them: a later commit may drop a feature that Levee lacks.
    pub(crate) fn apply(&mut self, version: Version, commit: &Commit) {
        self.version = version;
        self.timestamp = commit.info.timestamp().unwrap_or(self.timestamp);
        self.protocol = commit.protocol.clone().map_or(self.protocol.clone(), Arc::new);
        self.metadata = commit.metadata.clone().map_or(self.metadata.clone(), Arc::new);
        self.txns.extend(commit.txns.iter().map(|txn| (txn.app_id.clone(), txn.clone())));
        self.domains.extend(commit.domains.iter().map(|domain| (domain.domain.clone(), domain.clone())));
        for remove in &commit.removes {
            let key = file_key(&remove.path);
            if self.files.get(&key).is_some_and(|file| file.add.deletion_vector == remove.deletion_vector) {
                self.remove_key(&key);
            }
        }
        commit.adds.iter().for_each(|file| self.add_file(file.clone()));
    }

    /// Roughly the bytes that it takes in memory.
    pub fn memory_size(&self) -> usize {
        /// A schema is held as text, and as fields with a map each.
        const BYTES_PER_SCHEMA_BYTE: usize = 6;
        const TXN_BYTES: usize = 400;
        self.files_memory + self.metadata.schema_string.len() * BYTES_PER_SCHEMA_BYTE + self.txns.len() * TXN_BYTES
    }

    /// Fails with `OutOfMemory` if it alone is over the server's limit.
    pub(crate) fn check_fits(&self) -> Result<()> {
        if self.memory_size() > BUDGET.limit() {
            return Err(out_of_memory(format_args!("The table lists over {} files.", self.files.len())));
        }
        Ok(())
    }

    /// Checks that Levee can read the table, and parses its definition.
    pub(crate) fn validated(mut self) -> Result<Self> {
        self.protocol.check_readable()?;
        let definition = self.metadata.definition()?;
        check_recorded_changes(&definition.columns)?;
        let mut definition = if self.protocol.supports_mapping() { definition } else { definition.unmapped() };
        definition.clustering =
            self.clustering().into_iter().filter(|path| definition.logical_path(path).is_some()).collect();
        self.definition = Arc::new(definition);
        Ok(self)
    }

    /// The live files, oldest first.
    pub fn files(&self) -> Vec<Arc<DataFile>> {
        let mut files: Vec<_> = self.files.values().cloned().collect();
        files.sort_by_key(|file| file.add.modification_time);
        files
    }

    /// The live files in any order.
    pub fn unordered_files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.files.values()
    }

    /// The live files that another snapshot of the table lacks, or has with other rows deleted.
    pub fn files_not_in(&self, other: &Self) -> Vec<Arc<DataFile>> {
        if self.files.ptr_eq(&other.files) {
            return Vec::new();
        }
        let is_there = |key, file: &DataFile| {
            other.files.get(key).is_some_and(|theirs| theirs.add.deletion_vector == file.add.deletion_vector)
        };
        self.files.iter().filter(|(key, file)| !is_there(*key, file)).map(|(_, file)| file.clone()).collect()
    }

    /// Whether this very file is live, with the same rows deleted.
    pub fn contains(&self, file: &DataFile) -> bool {
        self.files.get(&file.key()).is_some_and(|live| live.is_same(file))
    }

    /// The last version that an application has recorded with a `txn` action.
    pub fn app_version(&self, application: &str) -> Option<i64> {
        self.txns.get(application).map(|txn| txn.version)
    }

    /// The ids of the applications that have recorded one.
    pub fn applications(&self) -> impl Iterator<Item = &str> {
        self.txns.keys().map(String::as_str)
    }

    /// Adds a file to a transaction's own copy of a snapshot, in place of any with the same path.
    pub fn add_file(&mut self, file: Arc<DataFile>) {
        self.files_memory += file.memory_size();
        self.files_memory -= self.files.insert(file.key(), file).map_or(0, |replaced| replaced.memory_size());
    }

    /// Takes a file out of a transaction's own copy of a snapshot.
    pub fn remove_file(&mut self, file: &DataFile) {
        self.remove_key(&file.key());
    }

    fn remove_key(&mut self, key: &str) {
        self.files_memory -= self.files.remove(key).map_or(0, |removed| removed.memory_size());
    }

    /// The live file that has the path of this one, under whatever deletion vector.
    pub fn file_like(&self, file: &DataFile) -> Option<&Arc<DataFile>> {
        self.files.get(&file.key())
    }

    /// The live file that an action removes, if it is one of these.
    pub fn file_removed_by(&self, remove: &Remove) -> Option<&Arc<DataFile>> {
        self.files.get(&file_key(&remove.path)).filter(|file| file.add.deletion_vector == remove.deletion_vector)
    }

    /// Gives a transaction's own copy of a snapshot a new definition, and the lowest protocol that serves it.
    ///
    /// Fails, and changes nothing, if Levee could not write the table that results.
    pub fn set_definition(&mut self, mut definition: Definition) -> Result<()> {
        let protocol = self.protocol.upgraded_for(&mut definition)?;
        protocol.check_writable(&definition)?;
        self.protocol = Arc::new(protocol);
        self.metadata = Arc::new(self.metadata.redefined(&definition));
        self.definition = Arc::new(definition);
        Ok(())
    }

    /// Takes a feature out of the protocol of a transaction's own copy of a snapshot, whose table no longer uses it.
    pub fn drop_feature(&mut self, feature: &str) {
        self.protocol = Arc::new(self.protocol.without(feature));
    }

    /// The features of its protocol that a new table of the same definition would not get.
    pub fn idle_features(&self) -> Result<Vec<String>> {
        let needed = Protocol::default().upgraded_for(&mut (*self.definition).clone())?.features();
        Ok(self.protocol.features().difference(&needed).cloned().collect())
    }

    /// Gives a transaction's own copy of a snapshot the protocol and the definition of a later one.
    pub fn adopt_definition(&mut self, later: &Self) {
        self.protocol = later.protocol.clone();
        self.metadata = later.metadata.clone();
        self.definition = later.definition.clone();
    }

    /// The id in the table's metadata.
    pub fn id(&self) -> &str {
        &self.metadata.id
    }

    /// When the table was created, in milliseconds, if its metadata says.
    pub fn created_at(&self) -> Option<i64> {
        self.metadata.created_time
    }

    /// Fails with `UnwritableFeature` if writing the table needs a feature that Levee lacks.
    pub fn check_writable(&self) -> Result<()> {
        self.protocol.check_writable(&self.definition)
    }
}

impl Metadata {
    /// Parses the schema and the properties. Fails if the schema is missing or damaged, or has a type that Levee lacks.
    ///
    /// The clustering columns are no part of the metadata, so only a snapshot's definition has them.
    pub fn definition(&self) -> Result<Definition> {
        if self.schema_string.is_empty() {
            return Err(error!(Corrupt, "The table's log has no metadata."));
        }
        let definition = Definition {
            columns: schema_from_json(&self.schema_string)?,
            partition_columns: self.partition_columns.clone(),
            clustering: Vec::new(),
            properties: self.properties(),
            comment: self.description.clone(),
        };
        Ok(definition.loaded())
    }

    pub(crate) fn properties(&self) -> Properties {
        Properties(self.configuration.iter().flatten().filter_map(|(k, v)| Some((k.clone(), v.clone()?))).collect())
    }

    /// The same table under another definition.
    pub(crate) fn redefined(&self, definition: &Definition) -> Self {
        let new = self.id.is_empty();
        Self {
            id: if new { new_id().to_string() } else { self.id.clone() },
            created_time: if new { Some(now_millis()) } else { self.created_time },
            description: definition.comment.clone(),
            schema_string: schema_to_json(&definition.columns),
            partition_columns: definition.partition_columns.clone(),
            configuration: Some(definition.properties.0.iter().map(|(k, v)| (k.clone(), Some(v.clone()))).collect()),
            ..self.clone()
        }
    }
}

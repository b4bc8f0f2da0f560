//! The change data feed.
//!
//! A commit tells its changes in one of two ways: by its change data files if it has any, and otherwise by the data
//! files that it adds and removes.
//!
//! An append or a delete of whole files therefore needs no extra file. An UPDATE does, since the files alone would show
//! each row that it rewrote as deleted and inserted, changed or not.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt};
use levee_delta::{CHANGE_DATA_FOLDER, Commit, DataFile, Log, Snapshot, Version};
use levee_error::{Result, error, refuse};
use levee_memory::Share;
use levee_schema::{ChangeKind, Definition, Field, diff};
use levee_values::{Arrow, Zone};

use crate::{ChangeType, FileReader, FileWriter, Scratch, change_type_field};

/// Writes change data files.
pub struct ChangeWriter(FileWriter);

impl ChangeWriter {
    /// A writer for a table of this definition. The files go under `_change_data/`.
    pub fn new(scratch: Scratch, definition: &Definition, memory: &Share) -> Self {
        let mut definition = definition.clone();
        definition.columns.push(change_type_field());
        Self(FileWriter::with_prefix(format!("{CHANGE_DATA_FOLDER}/"), scratch, Arc::new(definition), memory))
    }

    /// Records rows that have the table's columns as one kind of change.
    pub async fn write(&mut self, rows: &RecordBatch, change: ChangeType) -> Result<()> {
        let columns = rows.columns().iter().cloned().chain([change.column(rows.num_rows())]);
        self.0.write(&RecordBatch::try_from_iter(columns.map(|column| ("", column))).or_internal()?).await
    }

    /// Records rows whose last column is their kind of change.
    pub async fn write_typed(&mut self, rows: &RecordBatch) -> Result<()> {
        self.0.write(rows).await
    }

    /// Records every live row of a data file as one kind of change.
    pub async fn copy(&mut self, reader: &FileReader, file: &Arc<DataFile>, change: ChangeType) -> Result<()> {
        let mut rows = reader.read(file).await?;
        while let Some(rows) = rows.try_next().await? {
            self.write(&rows.batch, change).await?;
        }
        Ok(())
    }

    /// Stores what is still buffered, and returns every file written.
    pub async fn finish(self) -> Result<Vec<Arc<DataFile>>> {
        self.0.finish().await
    }
}

/// A file that holds changes of one commit.
#[derive(Clone, Debug)]
pub struct ChangeFile {
    /// A change data file, or a data file that the commit adds or removes.
    pub file: Arc<DataFile>,
    /// What happened to its rows, or nothing if its own `_change_type` column says.
    pub change: Option<ChangeType>,
    /// The same file under another deletion vector. The rows that are live there too did not change.
    pub except: Option<Arc<DataFile>>,
    /// The commit that made the changes.
    pub version: Version,
    /// When that was, in milliseconds.
    pub timestamp: i64,
}

impl ChangeFile {
    /// A data file whose rows a version has inserted, at a time in milliseconds.
    pub fn inserted(file: Arc<DataFile>, version: Version, timestamp: i64) -> Self {
        Self { file, change: Some(ChangeType::Insert), except: None, version, timestamp }
    }

    /// The changed rows: the table's columns, then `_change_type`.
    pub async fn read(
        &self,
        log: &Log,
        definition: &Arc<Definition>,
        zone: &Zone,
    ) -> Result<futures::stream::BoxStream<'static, Result<Vec<ArrayRef>>>> {
        let mut columns = definition.columns.clone();
        columns.push(change_type_field());
        let reader = FileReader::new(log.table.clone(), definition.clone(), columns, zone.clone());
        let deleted_in_other = match &self.except {
            Some(other) => Some(crate::deleted_rows(&log.table, other).await?),
            None => None,
        };
        let change = self.change;
        let changed = reader.read(&self.file).await?.map(move |rows| {
            let crate::Rows { mut batch, positions } = rows?;
            if let Some(gone) = &deleted_in_other {
                let differs = arrow::array::BooleanArray::from_unary(&positions, |position| gone.contains(position));
                batch = arrow::compute::filter_record_batch(&batch, &differs).or_internal()?;
            }
            let mut columns = batch.columns().to_vec();
            if let (Some(change), Some(last)) = (change, columns.last_mut()) {
                *last = change.column(batch.num_rows());
            }
            Ok(columns)
        });
        Ok(changed.boxed())
    }
}

/// The files that tell the changes from version `first` up to the snapshot `last`.
///
/// Fails with `MissingChangeData` if the feed was off at any of those versions, and with `ChangeDataSchema` if one of
/// them dropped a column, changed the partitioning, or changed a type so that older files cannot be read.
pub async fn change_files(log: &Log, first: Version, last: &Snapshot) -> Result<Vec<ChangeFile>> {
    let mut definition = log.load_version(first, last.version).await?.definition;
    let mut commits = log.read_commits(first.0..=last.version.0).boxed();
    let mut files = Vec::new();
    while let Some((version, commit)) = commits.try_next().await? {
        let removes_rows = commit.change_files.is_empty() && commit.removes.iter().any(|remove| remove.data_change);
        // The files that the first commit removes were written under the definition before it.
        if version == first && first > Version(0) && removes_rows && commit.metadata.is_some() {
            definition = log.load_version(Version(first.0 - 1), last.version).await?.definition;
        }
        let before = definition.clone();
        definition = commit.metadata.as_ref().map_or(Ok(before.clone()), |new| new.definition().map(Arc::new))?;
        check_feed_is_on(&definition, version)?;
        check_readable(&before, &definition, version).map_err(|refusal| {
            let resume = if removes_rows { version.next() } else { version };
            refusal.with_hint(format!(
                "Read the changes before version {version}, and those from version {resume}, apart."
            ))
        })?;
        files.extend(commit_changes(log, (version, &commit), &before, last.version).await?);
    }
    Ok(files)
}

/// Fails with `MissingChangeData` unless a table that has this definition at a version records its changes.
pub fn check_feed_is_on(definition: &Definition, version: Version) -> Result<()> {
    if definition.properties.change_data_feed() {
        return Ok(());
    }
    Err(error!(MissingChangeData, "Changes were not recorded for version {version}.")
        .with_hint("Start at or after the version that set delta.enableChangeDataFeed."))
}

/// The files that tell the changes of one commit, to a table that was as `before`. The log goes at least to `latest`.
pub async fn commit_changes(
    log: &Log,
    (version, commit): (Version, &Commit),
    before: &Definition,
    latest: Version,
) -> Result<Vec<ChangeFile>> {
    let mut files = Vec::new();
    let timestamp = log.landed_at(version, commit).await?;
    let entry =
        |file: &Arc<DataFile>, change, except| ChangeFile { file: file.clone(), change, except, version, timestamp };
    if !commit.change_files.is_empty() {
        return Ok(commit.change_files.iter().map(|file| entry(file, None, None)).collect());
    }
    let mut removed: Vec<_> =
        commit.removes.iter().filter(|remove| remove.data_change).map(DataFile::removed_by).collect();
    // A `remove` need not repeat the partition values of its `add`.
    if removed.iter().any(|file| file.add.partition_values.len() < before.partition_columns.len()) {
        let earlier = log.load_version(Version(version.0.saturating_sub(1)), latest).await?;
        removed = removed.iter().filter_map(|file| earlier.file_like(file).cloned()).collect();
    }
    let keyed = |files: &[Arc<DataFile>]| -> std::collections::HashMap<_, _> {
        files.iter().map(|file| (file.key(), file.clone())).collect()
    };
    let added: Vec<_> = commit.adds.iter().filter(|file| file.add.data_change).cloned().collect();
    for (these, others, change) in [(&removed, &added, ChangeType::Delete), (&added, &removed, ChangeType::Insert)] {
        let others = keyed(others);
        files.extend(these.iter().map(|file| entry(file, Some(change), others.get(&file.key()).cloned())));
    }
    Ok(files)
}

/// Changes are shown under the last schema, so nothing that was recorded earlier may have lost its place in it.
fn check_readable(before: &Definition, after: &Definition, version: Version) -> Result<()> {
    let type_at =
        |definition: &Definition, path: &[String]| Field::at(&definition.columns, path).map(|f| f.data_type.clone());
    for change in diff(&before.columns, &after.columns) {
        let readable = match (change.kind, type_at(before, &change.old_path.0), type_at(after, &change.path.0)) {
            (ChangeKind::Retype, Some(old), Some(new)) => old.is_readable_as(&new),
            (kind, ..) => kind != ChangeKind::Drop,
        };
        if !readable {
            refuse!(ChangeDataSchema, "Changes cannot be read across version {version}: {change}.");
        }
    }
    if before.physical_partition_columns() != after.physical_partition_columns() {
        refuse!(ChangeDataSchema, "Changes cannot be read across version {version}, which changed the partitioning.");
    }
    Ok(())
}

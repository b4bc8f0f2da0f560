//! What a commit means to a stream of a table's new rows.
//!
//! ```text
//!        catching up                   following
//! n ──────────────────▶ latest at the start ──────────────────▶
//!   rows are read under the start's schema,   any change of that schema
//!   unless they predate a break in it         ends the stream
//! ```
//!
//! A commit is judged before any of its rows is sent, so a stream that ends can resume at that very version.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use levee_error::{Class, Error, Result, error};
use levee_schema::{Change, ChangeKind, Definition, Field, Mapping, diff};

use crate::{Commit, DataFile, Log, Snapshot, Version};

/// Which commits that take rows away a stream passes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipMode {
    /// Any such commit ends the stream.
    Nothing,
    /// A commit that only removes files is skipped. One that also adds rows ends the stream.
    Deletes,
    /// Every such commit is skipped, together with the rows that it adds.
    Changes,
}

/// Decides for each commit which rows a stream sends, or that the stream ends there.
#[derive(Clone, Debug)]
pub struct StreamRules {
    /// The latest version when the stream was opened.
    pub start: Version,
    /// The table's id at `start`.
    pub id: String,
    /// The table's definition at `start`, under which all rows are sent.
    pub definition: Arc<Definition>,
    skipping: SkipMode,
    /// The last version up to `start` that older rows cannot be read across.
    last_break: Option<(ResumePoint, String)>,
}

/// Where a stream that has ended can go on.
#[derive(Clone, Copy, Debug)]
pub struct ResumePoint {
    /// The version at which a new stream should start.
    pub version: Version,
    /// Whether that commit takes rows away, and so has to be skipped.
    pub removes_rows: bool,
}

impl Commit {
    fn removes_rows(&self) -> bool {
        self.removes.iter().any(|remove| remove.data_change)
    }

    fn new_rows(&self) -> Vec<Arc<DataFile>> {
        self.adds.iter().filter(|file| file.add.data_change).cloned().collect()
    }

    /// Whether the commit adds or removes rows, and does not only move them between files.
    pub fn changes_rows(&self) -> bool {
        self.removes_rows() || self.adds.iter().any(|file| file.add.data_change)
    }
}

impl StreamRules {
    /// The rules for a stream that is opened at this snapshot.
    pub fn new(latest: &Snapshot, skipping: SkipMode) -> Self {
        let id = latest.id().to_owned();
        let definition = latest.definition.clone();
        Self { start: latest.version, id, definition, skipping, last_break: None }
    }

    /// Prepares to catch up from the earlier version `first`, by finding the last schema change since then that older
    /// rows cannot be read across. Fails if the log no longer holds those versions.
    pub async fn find_breaking_changes(&mut self, log: &Log, first: Version) -> Result<()> {
        let mut later = log.read_commits(first.0 + 1..=self.start.0).boxed();
        let mut before = None;
        while let Some((version, commit)) = later.try_next().await? {
            let Some(metadata) = &commit.metadata else { continue };
            let old = match before {
                Some(known) => known,
                None => log.load_version(Version(version.0 - 1), self.start).await?.definition,
            };
            let new = Arc::new(metadata.definition()?);
            if let Some(what) = breaking_change(&old, &new) {
                self.last_break = Some((ResumePoint { version, removes_rows: commit.removes_rows() }, what));
            }
            before = Some(new);
        }
        Ok(())
    }

    /// The files whose rows the stream sends for a commit, or why it ends there.
    pub fn files_to_send(&self, version: Version, commit: &Commit) -> Result<Vec<Arc<DataFile>>, (Error, ResumePoint)> {
        let files = commit.new_rows();
        let removes_rows = commit.removes_rows();
        let here = ResumePoint { version, removes_rows };
        if version > self.start {
            self.check_schema(version, commit).map_err(|end| (end, here))?;
        }
        match (self.skipping, &self.last_break) {
            (SkipMode::Changes, _) if removes_rows => Ok(Vec::new()),
            _ if removes_rows && !files.is_empty() => Err((
                error!(StreamRowsChanged, "Version {version} changes rows, and a stream tells only of new ones."),
                here,
            )),
            (SkipMode::Nothing, _) if removes_rows => Err((
                error!(StreamRowsDeleted, "Version {version} deletes rows, and a stream tells only of new ones."),
                here,
            )),
            (_, Some((at, what))) if version < at.version && !files.is_empty() => {
                let message =
                    format!("The rows of version {version} cannot be read across version {}: {what}.", at.version);
                Err((Error::new(Class::StreamIncompatible, message), *at))
            }
            _ => Ok(files),
        }
    }

    fn check_schema(&self, version: Version, commit: &Commit) -> Result<()> {
        let Some(metadata) = &commit.metadata else { return Ok(()) };
        let old = &self.definition;
        let new = metadata.definition()?;
        if metadata.id != self.id {
            return Err(error!(StreamOtherTable, "From version {version} on, the log is another table's."));
        }
        let mut changes = diff(&old.columns, &new.columns);
        changes.retain(|change| change.kind != ChangeKind::Comment);
        let loses_a_name = changes.iter().any(|change| matches!(change.kind, ChangeKind::Rename | ChangeKind::Drop));
        let mapped = new.properties.mapping() != Mapping::None;
        let class = if loses_a_name && mapped { Class::StreamIncompatible } else { Class::StreamSchemaChanged };
        let what: Vec<_> = changes.iter().map(Change::to_string).chain(repartitioning(old, &new)).collect();
        if what.is_empty() {
            return Ok(());
        }
        Err(Error::new(class, format!("The schema changed at version {version}: {}.", what.join(", "))))
    }
}

/// The first change that does more than add, move, widen or make nullable.
fn breaking_change(old: &Definition, new: &Definition) -> Option<String> {
    let breaks = |change: &&Change| match (
        change.kind,
        Field::at(&old.columns, &change.old_path.0),
        Field::at(&new.columns, &change.path.0),
    ) {
        (ChangeKind::Retype, Some(old), Some(new)) => !old.data_type.is_readable_as(&new.data_type),
        (ChangeKind::Nullability, _, Some(new)) => !new.nullable,
        (kind, ..) => matches!(kind, ChangeKind::Rename | ChangeKind::Drop),
    };
    diff(&old.columns, &new.columns).iter().find(breaks).map(Change::to_string).or_else(|| repartitioning(old, new))
}

fn repartitioning(old: &Definition, new: &Definition) -> Option<String> {
    let stored = |of: &Definition| -> Vec<_> {
        of.partition_indices().into_iter().map(|index| of.columns[index].physical_name().to_owned()).collect()
    };
    (stored(old) != stored(new)).then(|| format!("partition by ({})", new.partition_columns.join(", ")))
}

//! What a commit means to a stream of a table's new rows.
//!
//! ```text
//!        catching up                   following
//! n ──────────────────▶ latest at the start ──────────────────▶
//!   rows are read under the start's schema,   any change of that schema
//!   unless they predate a break in it         ends the stream
//! ```
//!
//! On an online table, a stream keeps the columns that it started with. Only the drop or the retyping of one that it
//! uses ends it, or a change of how rows are stored.
//!
//! A commit is judged before any of its rows is sent, so a stream that ends can resume at that very version.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use levee_error::{Class, Error, Result, error};
use levee_schema::{Change, ChangeKind, ColumnPath, Definition, Field, Mapping, diff};

use crate::{Commit, Continuity, DataFile, Log, Snapshot, Version};

/// Which commits that take rows away a stream passes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipMode {
    /// Any such commit ends the stream.
    Nothing,
    /// A commit that only removes files is skipped. One that also adds rows ends the stream.
    Deletes,
    /// Every such commit is skipped, together with the rows that it adds.
    Changes,
    /// None is skipped and none ends the stream, which is of the change feed.
    Feed,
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
    /// The columns and fields of `definition` that its query selects or filters by.
    pub used: Vec<ColumnPath>,
    skipping: SkipMode,
    /// The last version up to `start` that older rows cannot be read across.
    last_break: Option<(ResumePoint, Version, String)>,
}

/// Where a stream that has ended can go on.
#[derive(Clone, Copy, Debug)]
pub struct ResumePoint {
    /// The version at which a new stream should start.
    pub version: Version,
    /// Whether that commit takes rows away, and so has to be skipped.
    pub removes_rows: bool,
}

impl StreamRules {
    /// The rules for a stream that is opened at this snapshot.
    pub fn new(latest: &Snapshot, skipping: SkipMode) -> Self {
        let id = latest.id().to_owned();
        let definition = latest.definition.clone();
        let used = Field::names(&definition.columns).map(ColumnPath::of).collect();
        Self { start: latest.version, id, definition, used, skipping, last_break: None }
    }

    /// Prepares to catch up from the earlier version `first`, by finding the last schema change since then that older
    /// rows cannot be read across. Fails if the log no longer holds those versions.
    pub async fn find_breaking_changes(&mut self, log: &Log, first: Version) -> Result<()> {
        // The change feed also reads the files that a commit removes, which were written before it.
        let from = if self.is_feed() { first.0.max(1) } else { first.0 + 1 };
        let mut later = log.read_commits(from..=self.start.0).boxed();
        let mut before = None;
        while let Some((version, commit)) = later.try_next().await? {
            let Some(metadata) = &commit.metadata else { continue };
            let old = match before {
                Some(known) => known,
                None => log.load_version(Version(version.0 - 1), self.start).await?.definition,
            };
            let new = Arc::new(metadata.definition()?);
            let is_online = self.definition.properties.is_online() && commit.continuity() != Continuity::Broken;
            if let Some(what) = breaking_change(&old, &new).filter(|_| !(is_online && new.reads_files_of(&old))) {
                let reads_old_files = self.is_feed() && commit.removes_rows();
                let resume = if reads_old_files { version.next() } else { version };
                self.last_break = Some((self.resuming_at(resume, &commit), version, what));
            }
            before = Some(new);
        }
        Ok(())
    }

    /// Whether the stream is of the change feed.
    pub fn is_feed(&self) -> bool {
        self.skipping == SkipMode::Feed
    }

    fn resuming_at(&self, version: Version, commit: &Commit) -> ResumePoint {
        ResumePoint { version, removes_rows: commit.removes_rows() && !self.is_feed() }
    }

    /// The files that hold a commit's new rows, or why the stream ends there. `present` is the table's definition as
    /// the stream has last met it, and is kept up to date.
    pub fn files_to_send(
        &self,
        version: Version,
        commit: &Commit,
        present: &mut Arc<Definition>,
    ) -> Result<Vec<Arc<DataFile>>, (Error, ResumePoint)> {
        let files = commit.new_rows();
        let here @ ResumePoint { removes_rows, .. } = self.resuming_at(version, commit);
        let has_rows = if self.is_feed() { commit.changes_rows() } else { !files.is_empty() };
        if version > self.start {
            self.check_schema(version, commit, present).map_err(|end| (end, here))?;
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
            (_, Some((resume, at, what))) if version < resume.version && has_rows => {
                let message = format!("The rows of version {version} cannot be read across version {at}: {what}.");
                Err((Error::new(Class::StreamIncompatible, message), *resume))
            }
            _ => Ok(files),
        }
    }

    /// Whether a commit that takes rows away ends the stream. That may depend on whether it `adds_files` too.
    pub fn ends_at_removal(&self, adds_files: bool) -> bool {
        self.skipping == SkipMode::Nothing || (self.skipping == SkipMode::Deletes && adds_files)
    }

    fn check_schema(&self, version: Version, commit: &Commit, present: &mut Arc<Definition>) -> Result<()> {
        let Some(metadata) = &commit.metadata else { return Ok(()) };
        let old = &std::mem::replace(present, Arc::new(metadata.definition()?));
        let new = &**present;
        if metadata.id != self.id {
            return Err(error!(StreamOtherTable, "From version {version} on, the log is another table's."));
        }
        let is_online = commit.continuity() == Continuity::Kept && new.is_online_change_from(old);
        let mut changes = diff(if is_online { &self.definition.columns } else { &old.columns }, &new.columns);
        changes.retain(|change| match change.kind {
            ChangeKind::Comment => false,
            ChangeKind::Drop | ChangeKind::Retype if is_online => {
                self.used.iter().any(|path| change.affects_readers_of(path))
            }
            _ => !is_online,
        });
        let loses_a_name = changes.iter().any(|change| matches!(change.kind, ChangeKind::Rename | ChangeKind::Drop));
        let mapped = new.properties.mapping() != Mapping::None;
        let class = if loses_a_name && mapped { Class::StreamIncompatible } else { Class::StreamSchemaChanged };
        let what: Vec<_> = changes.iter().map(Change::to_string).chain(repartitioning(old, new)).collect();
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
    let differs = old.physical_partition_columns() != new.physical_partition_columns();
    differs.then(|| format!("partition by ({})", new.partition_columns.join(", ")))
}

//! Following a table's log for a stream. A follower holds a position and nothing else, however far behind it is.

use std::sync::{Arc, Weak};
use std::time::Duration;

use levee_catalog::TableEntry;
use levee_data::{ChangeFile, check_feed_is_on, commit_changes};
use levee_delta::{Commit, ResumePoint, StreamRules, Version};
use levee_error::{Class, Error, Result, error};
use levee_schema::Definition;
use uuid::Uuid;

use crate::{Table, Warehouse};

/// How often the store is asked for other writers' commits. This server's own are seen at once.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_BATCH_COMMITS: u64 = 256;

/// A stream's position in one table's log.
pub struct Follower {
    /// Asked, while the stream waits, whether the table still exists.
    pub warehouse: Arc<Warehouse>,
    /// The table's entry when the stream was opened.
    pub entry: TableEntry,
    /// The table that is followed.
    pub table: Arc<Table>,
    /// What each commit means to the stream.
    pub rules: Arc<StreamRules>,
    /// The table's definition as the stream has last met it.
    pub definition: Arc<Definition>,
    /// The first version that the stream has not had.
    pub next: Version,
    /// Whether it goes on past the version that was the latest at its start.
    pub endless: bool,
}

/// What a run of commits brings.
#[derive(Default)]
pub struct StreamBatch {
    /// The files that hold new rows, or changes, oldest first.
    pub files: Vec<ChangeFile>,
    /// Whether any of them changed rows, sent or skipped.
    pub changed_rows: bool,
    /// Why the stream ends after these files.
    pub end: Option<(Error, ResumePoint)>,
}

/// Lets other connections see what a stream follows, for as long as it runs.
#[derive(Clone, Debug)]
pub struct OpenStream(Uuid, Weak<StreamRules>);

impl OpenStream {
    /// Whether it still runs.
    pub fn is_open(&self) -> bool {
        self.1.strong_count() > 0
    }

    /// Its rules, if it follows the table with this id.
    pub fn rules_for(&self, table: Uuid) -> Option<Arc<StreamRules>> {
        self.1.upgrade().filter(|_| self.0 == table)
    }
}

impl Follower {
    /// The stream as others see it.
    pub fn show(&self) -> OpenStream {
        OpenStream(self.entry.id, Arc::downgrade(&self.rules))
    }

    /// Waits for the next commits. Nothing once a stream that is not endless has had them all.
    ///
    /// Fails with `VersionNotFound` if the log was cleaned up past the stream's position, and with `StreamOtherTable`
    /// if the table was dropped or replaced.
    pub async fn next(&mut self) -> Result<Option<StreamBatch>> {
        let last = match self.next <= self.rules.start {
            true => self.rules.start,
            false if self.endless => self.wait().await?,
            false => return Ok(None),
        };
        let mut batch = StreamBatch::default();
        for version in (self.next.0..=last.0.min(self.next.0 + MAX_BATCH_COMMITS)).map(Version) {
            let Some(commit) = self.table.commit_at(version).await? else {
                return Err(error!(VersionNotFound, "Version {version} is no longer in the table's log."));
            };
            match self.rules.files_to_send(version, &commit, &mut self.definition) {
                Ok(_) if self.rules.is_feed() => match self.changes(version, &commit, last).await {
                    Ok(files) => batch.files.extend(files),
                    Err(cause) if cause.class != Class::MissingChangeData => return Err(cause),
                    Err(off) => {
                        return Ok(Some(StreamBatch {
                            end: Some((off, ResumePoint { version, removes_rows: false })),
                            ..batch
                        }));
                    }
                },
                Ok(files) => batch.files.extend(files.into_iter().map(|file| ChangeFile::inserted(file, version, 0))),
                Err(end) => return Ok(Some(StreamBatch { end: Some(end), ..batch })),
            }
            batch.changed_rows |= commit.changes_rows();
            self.next = version.next();
        }
        Ok(Some(batch))
    }

    async fn changes(&self, version: Version, commit: &Commit, latest: Version) -> Result<Vec<ChangeFile>> {
        commit.metadata.iter().try_for_each(|metadata| check_feed_is_on(&metadata.definition()?, version))?;
        commit_changes(&self.table.log, (version, commit), &self.rules.definition, latest).await
    }

    /// Returns the latest version once that is one which the stream has not had.
    async fn wait(&self) -> Result<Version> {
        let gone = || {
            error!(StreamOtherTable, "{} was dropped after version {}.", self.entry.name, self.next.0.saturating_sub(1))
                .with_hint("If another table has taken its place, start a new stream of that.")
        };
        let mut new_version = self.table.new_version.subscribe();
        loop {
            // The name first, so that every commit from before a DROP is sent.
            let named = self.warehouse.names().await?.by_oid(self.entry.oid).is_some_and(|now| now.id == self.entry.id);
            let latest =
                self.table.committed_snapshot().await.map(|latest| (latest.version, latest.id() == self.rules.id));
            match latest {
                Ok((version, true)) if version >= self.next => return Ok(version),
                Ok((_, true)) if named => drop(tokio::time::timeout(POLL_INTERVAL, new_version.changed()).await),
                Err(cause) if cause.class != Class::FileNotFound => return Err(cause),
                _ => return Err(gone()),
            }
        }
    }
}

//! The `_delta_log` folder: finding its entries, replaying them, and adding the next.
//!
//! To load a table, read `_last_checkpoint` for a hint, list the folder from there, read the newest complete
//! checkpoint, and apply the commits after it. To commit, create the next version's file if it is absent.
//!
//! Invariants:
//! - Of all writers that try one version exactly one succeeds. Its entry is never changed, but by `erase.rs`.
//! - Old entries may be deleted at any moment, once a later checkpoint covers them. So a missing entry was either never
//!   written or cleaned up, and only a caller that has seen the log's end recently can tell which.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use levee_error::{Class, Error, Result, error, refuse};
use levee_store::{CreateOutcome, Folder, ObjectMeta, Path, Probed, Syncing};

use crate::{Commit, Snapshot, Version};

/// How many entries are fetched at once.
pub(crate) const PARALLEL_READS: usize = 16;

/// The log of one table. It caches nothing, so every call asks the store.
///
/// A call fails with `Corrupt` if a file that it reads does not parse, and with `Storage` if the store fails.
#[derive(Clone, Debug)]
pub struct Log {
    /// The table's folder.
    pub table: Folder,
    pub(crate) folder: Folder,
}

/// The log's files, by version.
#[derive(Default)]
pub(crate) struct Listing {
    pub commits: BTreeMap<Version, ObjectMeta>,
    /// Complete checkpoints only, each with all its parts.
    pub checkpoints: BTreeMap<Version, Vec<ObjectMeta>>,
    /// Every file whose name starts with a version, in order of that.
    pub all: Vec<(Version, ObjectMeta)>,
}

impl Listing {
    pub(crate) fn latest(&self) -> Option<Version> {
        self.commits.keys().next_back().max(self.checkpoints.keys().next_back()).copied()
    }

    /// The oldest version that can still be rebuilt.
    pub(crate) fn earliest(&self) -> Option<Version> {
        self.commits.get_key_value(&Version(0)).map(|(zero, _)| zero).or(self.checkpoints.keys().next()).copied()
    }
}

fn erased(version: Version) -> Error {
    error!(VersionNotFound, "Version {version} was erased.").with_hint(
        "DESCRIBE HISTORY shows the first version that is left. A stream can take that as its startingVersion.",
    )
}

impl Log {
    /// The log in a table's folder. This makes no request, and the log need not exist.
    pub fn new(table: Folder) -> Result<Self> {
        Ok(Self { folder: table.child("_delta_log")?, table })
    }

    pub(crate) fn path(&self, version: Version, suffix: &str) -> Path {
        self.folder.file(&format!("{:020}{suffix}", version.0))
    }

    /// The commit of a version, if it is there. Fails with `VersionNotFound` if it was erased.
    pub async fn read_commit(&self, version: Version) -> Result<Option<Commit>> {
        match self.read_entry(version).await? {
            Some(entry) if entry.info.is_erased() => Err(erased(version)),
            found => Ok(found),
        }
    }

    pub(crate) async fn read_entry(&self, version: Version) -> Result<Option<Commit>> {
        let path = self.path(version, ".json");
        match self.folder.probe(&path).await? {
            Probed::Absent => Ok(None),
            Probed::Small(bytes) => self.parse(version, &bytes).map(Some),
            Probed::Large => Box::pin(self.read_by_lines(&path)).await.map(Some),
        }
    }

    /// An entry's text takes several times the memory that its actions do.
    async fn read_by_lines(&self, path: &Path) -> Result<Commit> {
        let mut commit = Commit::default();
        let mut unread = Vec::new();
        let mut pieces = self.folder.stream(path).await?;
        while let Some(piece) = pieces.try_next().await? {
            let whole_lines = memchr::memrchr(b'\n', &piece).map_or(0, |end| unread.len() + end + 1);
            unread.extend_from_slice(&piece);
            commit.read(&unread[..whole_lines], path)?;
            unread.drain(..whole_lines);
        }
        commit.read(&unread, path).map(|()| commit)
    }

    fn parse(&self, version: Version, bytes: &[u8]) -> Result<Commit> {
        let mut commit = Commit::default();
        let path = self.path(version, ".json");
        if bytes.is_empty() {
            refuse!(Corrupt, "The log file {path} is empty.");
        }
        commit.read(bytes, &path).map(|()| commit)
    }

    /// The commits of these versions, in their order, several being fetched at once. One that is missing gives
    /// `VersionNotFound`.
    pub fn read_commits(
        &self,
        versions: impl IntoIterator<Item = u64, IntoIter: Send>,
    ) -> impl Stream<Item = Result<(Version, Commit)>> + Send {
        let fetch = |version| {
            let log = self.clone();
            async move {
                let missing = || error!(VersionNotFound, "Version {version} is missing from the table's log.");
                Ok((version, log.read_commit(version).await?.ok_or_else(missing)?))
            }
        };
        stream::iter(versions).map(Version).map(fetch).buffered(PARALLEL_READS)
    }

    /// The last version that a listing shows, if the log still holds a snapshot's own and everything after it.
    pub async fn last_contiguous_version(&self, snapshot: &Snapshot) -> Result<Option<Version>> {
        let listing = self.list(snapshot.version).await?;
        let is_contiguous = |end: &Version| {
            listing.commits.contains_key(&snapshot.version)
                && listing.commits.len() as u64 == end.0 - snapshot.version.0 + 1
        };
        let Some(end) = listing.latest().filter(is_contiguous) else { return Ok(None) };
        Ok(self.contains_snapshot(snapshot).await?.then_some(end))
    }

    /// The last version that a listing from this one on shows.
    pub async fn last_version(&self, from: Version) -> Result<Version> {
        Ok(self.list(from).await?.latest().unwrap_or(from))
    }

    /// Writes a version if it is free, once its `files` are durable. Otherwise returns the commit that took it.
    ///
    /// After `CommitUnknown` the entry may have been written, or may yet appear. Fails with `VersionNotFound` if the
    /// commit that took it was erased.
    pub async fn try_commit(&self, version: Version, commit: &Commit, files: Syncing) -> Result<Option<Commit>> {
        match self.folder.create_after(&self.path(version, ".json"), commit.to_bytes()?, files).await? {
            CreateOutcome::Created => Ok(None),
            CreateOutcome::Exists(bytes) => match self.parse(version, &bytes)? {
                winner if !winner.info.is_erased() => Ok(Some(winner)),
                own if own.info.0["txnId"] == commit.info.0["txnId"] => Ok(None),
                _ => Err(erased(version)),
            },
        }
    }

    pub(crate) async fn list(&self, from: Version) -> Result<Listing> {
        self.list_if(from, |_, _| true).await
    }

    /// The files from a version on. Of the entries it has only those that are `wanted`.
    pub(crate) async fn list_if(
        &self,
        from: Version,
        mut wanted: impl FnMut(Version, &ObjectMeta) -> bool,
    ) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut parts: BTreeMap<(Version, usize), Vec<ObjectMeta>> = BTreeMap::new();
        let mut files = self.folder.scan_after(&self.path(from, ""));
        while let Some(file) = files.try_next().await? {
            let [name] = &self.folder.relative(&file.location)[..] else { continue };
            let words: Vec<_> = name.split('.').collect();
            let Some(version) = words[0].parse().ok().filter(|_| words[0].len() == 20).map(Version) else { continue };
            match words[1..] {
                ["json"] if !wanted(version, &file) => continue,
                ["json"] => drop(listing.commits.insert(version, file.clone())),
                _ if file.size == 0 => {}
                ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                    let known = listing.checkpoints.entry(version).or_insert_with(|| vec![file.clone()]);
                    // Whatever the order of the listing, the classic one is taken.
                    known
                        .iter_mut()
                        .filter(|known| known.location < file.location)
                        .for_each(|known| known.clone_from(&file));
                }
                ["checkpoint", _, of, "parquet"] => {
                    parts.entry((version, of.parse().unwrap_or(0))).or_default().push(file.clone());
                }
                _ => {}
            }
            listing.all.push((version, file));
        }
        listing.all.sort_by_key(|(version, _)| *version);
        let complete = parts.into_iter().filter(|((_, of), files)| files.len() == *of);
        listing.checkpoints.extend(complete.map(|((version, _), files)| (version, files)));
        Ok(listing)
    }

    /// The latest snapshot, or nothing if there is no log.
    ///
    /// Fails with `UnreadableFeature` if the table needs a feature that Levee lacks.
    pub async fn load(&self) -> Result<Option<Snapshot>> {
        match self.load_listed().await {
            // A clean-up came between the listing and the reads. It has left a newer checkpoint.
            Err(gone) if matches!(gone.class, Class::VersionNotFound | Class::FileNotFound) => self.load_listed().await,
            outcome => outcome,
        }
    }

    async fn load_listed(&self) -> Result<Option<Snapshot>> {
        let hint = Version(self.last_checkpoint().await?.version);
        let mut listing = self.list(hint).await?;
        if hint > Version(0) && listing.checkpoints.is_empty() {
            listing = self.list(Version(0)).await?;
        }
        match listing.latest() {
            Some(latest) => self.replay(&listing, latest).await.map(Some),
            None => Ok(None),
        }
    }

    /// The snapshot at a version no later than `latest`.
    ///
    /// Fails with `VersionNotFound` if it is later, or if the log has been cleaned up past it.
    pub async fn load_version(&self, version: Version, latest: Version) -> Result<Snapshot> {
        let listing = self.list(Version(0)).await?;
        let earliest = listing.earliest().unwrap_or(latest);
        if !(earliest..=latest).contains(&version) {
            refuse!(VersionNotFound, "There is no version {version}; the table has versions {earliest} to {latest}.");
        }
        self.replay(&listing, version).await
    }

    pub(crate) async fn replay(&self, listing: &Listing, version: Version) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        let mut first = Version(0);
        if let Some((at, state)) = self.newest_checkpoint(listing, version, |files| self.read_checkpoint(files)).await?
        {
            snapshot = state;
            snapshot.version = at;
            if let Some(entry) = listing.commits.get(&at).filter(|_| at == version) {
                let stamped = self.read_commit(at).await?.and_then(|commit| commit.info.timestamp());
                snapshot.timestamp = stamped.unwrap_or(entry.last_modified.timestamp_millis());
            }
            first = at.next();
        }
        let mut commits = std::pin::pin!(self.read_commits(first.0..=version.0));
        while let Some((version, commit)) = commits.try_next().await? {
            snapshot.apply(version, &commit);
            snapshot.check_fits()?;
        }
        snapshot.validated()
    }

    /// Whether a snapshot's own commit is still there. A table that was made anew has others under the same numbers.
    pub async fn contains_snapshot(&self, snapshot: &Snapshot) -> Result<bool> {
        let entry = self.read_entry(snapshot.version).await?.filter(|entry| !entry.info.is_erased());
        Ok(entry.is_some_and(|entry| entry.info.timestamp().is_none_or(|at| at == snapshot.timestamp)))
    }

    /// Makes the entries that can be seen durable, even those whose writers have yet to answer.
    pub async fn sync(&self) -> Result<()> {
        self.folder.sync().await
    }
}

//! Reading the log as a history: who did what, and which version was current when.

use std::future::ready;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use levee_error::{Class, Result, refuse};
use levee_schema::Definition;

use crate::log::Listing;
use crate::{Commit, CommitInfo, Log, Version};

/// Where a moment falls in a table's history.
pub enum AsOf {
    /// Before the oldest version that can be read, which was committed then.
    Before(i64),
    /// While this version was the latest.
    During(Version),
    /// After the latest version, which was committed then.
    After(i64),
}

/// A commit's information, and when it took its place in the log. Unless it says, that is its file's time.
fn time_and_info(listing: &Listing, version: Version, commit: &Commit) -> (i64, CommitInfo) {
    let written = listing.commits.get(&version).map_or(0, |file| file.last_modified.timestamp_millis());
    (commit.info.landed_at().unwrap_or(written), commit.info.clone())
}

impl Log {
    async fn timestamp(&self, listing: &Listing, version: Version) -> Result<i64> {
        Ok(time_and_info(listing, version, &self.read_commit(version).await?.unwrap_or_default()).0)
    }

    /// Up to `limit` commits from `latest` back, each with its time.
    pub async fn history(&self, latest: Version, limit: usize) -> Result<Vec<(Version, i64, CommitInfo)>> {
        let listing = self.list(Version(0)).await?;
        let versions: Vec<_> =
            listing.commits.range(..=latest).rev().take(limit).map(|(version, _)| version.0).collect();
        let entry = |(version, commit)| {
            let (timestamp, info) = time_and_info(&listing, version, &commit);
            (version, timestamp, info)
        };
        // What is gone meanwhile, or erased, is older than all that is left.
        let is_kept =
            |read: &Result<_>| ready(!read.as_ref().is_err_and(|cause| cause.class == Class::VersionNotFound));
        self.read_commits(versions).take_while(is_kept).map_ok(entry).boxed().try_collect().await
    }

    /// When a commit took its place in the log, in milliseconds.
    pub async fn landed_at(&self, version: Version, commit: &Commit) -> Result<i64> {
        if let Some(known) = commit.info.landed_at() {
            return Ok(known);
        }
        Ok(self
            .folder
            .head(&self.path(version, ".json"))
            .await?
            .map_or(0, |file| file.last_modified.timestamp_millis()))
    }

    /// The oldest definition that the log still holds, and each later one up to `latest`.
    pub async fn definitions(&self, latest: Version) -> Result<Vec<(Version, i64, CommitInfo, Arc<Definition>)>> {
        let listing = self.list(Version(0)).await?;
        let earliest = listing.earliest().unwrap_or(latest);
        let (timestamp, info) =
            time_and_info(&listing, earliest, &self.read_commit(earliest).await?.unwrap_or_default());
        let mut found = vec![(earliest, timestamp, info, self.replay(&listing, earliest).await?.definition)];
        let mut commits = self.read_commits(earliest.0 + 1..=latest.0).boxed();
        while let Some((version, commit)) = commits.try_next().await? {
            if let Some(metadata) = &commit.metadata {
                let (timestamp, info) = time_and_info(&listing, version, &commit);
                found.push((version, timestamp, info, Arc::new(metadata.definition()?)));
            }
        }
        Ok(found)
    }

    /// Whether the log shows that Levee has made the commit since which every definition, up to `latest`, `holds`
    /// something.
    pub async fn levee_introduced(&self, latest: Version, holds: impl Fn(&Definition) -> bool) -> Result<bool> {
        let mut by_levee = false;
        let mut commits = self.read_commits((0..=latest.0).rev()).boxed();
        loop {
            match commits.try_next().await {
                Ok(Some((_, Commit { metadata: None, .. }))) => {}
                Ok(Some((_, Commit { metadata: Some(metadata), info, .. }))) if holds(&metadata.definition()?) => {
                    by_levee = info.is_by_levee();
                }
                Ok(_) => return Ok(by_levee),
                Err(gone) if gone.class == Class::VersionNotFound => return Ok(false),
                Err(cause) => return Err(cause),
            }
        }
    }

    /// Finds a moment, in milliseconds, by bisection, since commit times never go back.
    ///
    /// Fails with `VersionNotFound` if the log holds no commit that can be read.
    pub async fn as_of(&self, moment: i64, latest: Version) -> Result<AsOf> {
        let listing = self.list(Version(0)).await?;
        let earliest = listing.earliest().unwrap_or(latest);
        let versions: Vec<_> = listing.commits.keys().copied().filter(|v| (earliest..=latest).contains(v)).collect();
        let Some(&first) = versions.first() else { refuse!(VersionNotFound, "The table's log holds no commit.") };
        let start = self.timestamp(&listing, first).await?;
        let end = self.timestamp(&listing, latest).await?;
        if !(start..=end).contains(&moment) {
            return Ok(if moment < start { AsOf::Before(start) } else { AsOf::After(end) });
        }
        let mut low = 0;
        let mut high = versions.len();
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.timestamp(&listing, versions[middle]).await? <= moment { low = middle } else { high = middle }
        }
        Ok(AsOf::During(versions[low]))
    }
}

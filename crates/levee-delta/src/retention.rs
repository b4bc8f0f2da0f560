//! What may be deleted: data files that no recent version needs, and log entries past the table's retention.
//!
//! A removed file stays in the folder, since older versions and running queries still read it. VACUUM may delete it
//! once it has been removed for longer than the retention. A file that no log names, such as one from a failed write,
//! counts from when it was written, so the retention also protects open transactions.
//!
//! Hidden files, and folders that hold another table's log, are never offered for deletion.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use levee_error::{Result, refuse};
use levee_store::{ObjectMeta, Path, millis_ago};

use crate::action::Remove;
use crate::checkpoint::SIDECARS;
use crate::{DataFile, DeletionVector, Log, Snapshot, Version};

/// The folder, within a table's, of its change data files.
pub const CHANGE_DATA_FOLDER: &str = "_change_data";

const MIN_SIDECAR_AGE: Duration = Duration::from_secs(2 * 24 * 60 * 60);

impl Log {
    /// No entry younger than this is cleaned up. A server that has seen the tip more recently can therefore trust
    /// that a missing next entry was never written.
    pub const MIN_ENTRY_AGE: Duration = Duration::from_secs(60 * 60);

    /// The files that `latest` does not use, and that were removed, or else written, at least `retention` ago.
    pub async fn unreferenced_files(&self, latest: &Snapshot, retention: Duration) -> Result<Vec<Path>> {
        let cutoff = millis_ago(retention);
        let mut removed_at: HashMap<String, i64> = HashMap::new();
        // Checkpoints forget a removal after the table's own retention, which an explicit one may exceed.
        let mut forgotten = Vec::new();
        if retention > latest.definition.properties.file_retention() {
            let entries = self.list(Version(0)).await?.commits.into_iter();
            let recent = entries.filter(|(_, file)| file.last_modified.timestamp_millis() > cutoff);
            let removes = self.read_commits(recent.map(|(version, _)| version.0).collect::<Vec<_>>());
            forgotten = removes.map_ok(|(_, commit)| commit.removes).boxed().try_concat().await?;
        }
        let mut note = |removes: Vec<Remove>| {
            for remove in removes {
                for path in self.paths(&remove.path, &remove.deletion_vector).into_iter().flatten() {
                    let at = removed_at.entry(folded(&path)).or_default();
                    *at = remove.deletion_timestamp.unwrap_or(0).max(*at);
                }
            }
        };
        note(forgotten);
        let tombstones = self.tombstones(latest).await?;
        let mut removes = tombstones.removes();
        while let Some(some) = removes.try_next().await? {
            note(some);
        }
        let is_expired = |file: &ObjectMeta| {
            removed_at.get(&folded(&file.location)).copied().unwrap_or(file.last_modified.timestamp_millis()) <= cutoff
        };
        self.unused_by(latest, self.own_files().await?.into_iter().filter(is_expired).collect())
    }

    /// The files in the table's folder, without hidden ones and those of tables in its subfolders.
    pub async fn own_files(&self) -> Result<Vec<ObjectMeta>> {
        let mut files = Vec::new();
        let mut inner_tables = HashSet::new();
        let mut all = self.table.scan_after(&Path::default());
        while let Some(file) = all.try_next().await? {
            let path = self.table.relative(&file.location);
            let log_depth = path.iter().position(|name| name == "_delta_log").filter(|depth| *depth > 0);
            inner_tables.extend(log_depth.map(|depth| path[..depth].to_vec()));
            files.extend((!is_hidden(&path)).then_some(file));
        }
        files.retain(|file| inner_tables.iter().all(|table| !self.table.relative(&file.location).starts_with(table)));
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// Those of some files that are no part of a snapshot.
    pub fn unused_by(&self, snapshot: &Snapshot, files: Vec<ObjectMeta>) -> Result<Vec<Path>> {
        let mut live = HashSet::new();
        for file in snapshot.files.values() {
            live.extend(self.paths(&file.add.path, &file.add.deletion_vector)?.iter().map(folded));
        }
        Ok(files.into_iter().map(|file| file.location).filter(|path| !live.contains(&folded(path))).collect())
    }

    /// A data file, and the file of its deletion vector.
    fn paths(&self, file: &str, vector: &Option<DeletionVector>) -> Result<Vec<Path>> {
        let vector = vector.as_ref().map(|vector| vector.file(&self.table)).transpose()?.flatten();
        Ok([self.table.resolve(file)?].into_iter().chain(vector).collect())
    }

    /// Fails with `FileNotFound` if a data file or its deletion vector is gone, as after a VACUUM.
    pub async fn check_file_exists(&self, file: &DataFile) -> Result<()> {
        for path in self.paths(&file.add.path, &file.add.deletion_vector)? {
            if self.table.head(&path).await?.is_none() {
                refuse!(FileNotFound, "The file {path} no longer exists; VACUUM deletes what only old versions need.");
            }
        }
        Ok(())
    }

    /// Deletes the log files before the newest checkpoint that is past the table's retention. Every version within
    /// the retention can still be rebuilt.
    pub async fn delete_expired_entries(&self, latest: &Snapshot) -> Result<()> {
        let properties = &latest.definition.properties;
        if !properties.log_cleanup() || latest.pending_prepare().is_some() {
            return Ok(());
        }
        let cutoff = millis_ago(properties.log_retention().max(Self::MIN_ENTRY_AGE));
        let mut first_kept = Version(u64::MAX);
        let is_expired = |version, entry: &ObjectMeta| {
            let is_expired = entry.last_modified.timestamp_millis() <= cutoff;
            first_kept = if is_expired { first_kept } else { first_kept.min(version) };
            is_expired
        };
        let listing = self.list_if(Version(0), is_expired).await?;
        let Some((&last_expired, _)) = listing.commits.range(..first_kept).next_back() else { return Ok(()) };
        let Some((&kept, _)) = listing.checkpoints.range(..=last_expired).next_back() else { return Ok(()) };
        let protected = Version(properties.protected_before());
        if kept < protected {
            return Ok(());
        }
        // One at a time and oldest first, so that a crash leaves no hole. A protected checkpoint outlasts its entries.
        let (mut expired, later): (Vec<_>, Vec<_>) = listing.all.into_iter().partition(|(version, _)| *version < kept);
        expired.sort_by_key(|(version, file)| *version <= protected && is_checkpoint(file));
        for (_, file) in expired {
            self.folder.delete(vec![file.location]).await?;
        }
        if latest.protocol.lists("v2Checkpoint") {
            self.delete_unused_sidecars(later.into_iter().map(|(_, file)| file).filter(is_checkpoint).collect())
                .await?;
        }
        Ok(())
    }

    /// A young sidecar may be part of a checkpoint that another program is still writing.
    async fn delete_unused_sidecars(&self, checkpoints: Vec<ObjectMeta>) -> Result<()> {
        let (mut unused, cutoff) = (self.folder.child(SIDECARS)?.list().await?, millis_ago(MIN_SIDECAR_AGE));
        unused.retain(|file| file.last_modified.timestamp_millis() <= cutoff);
        for checkpoint in checkpoints {
            let used = if unused.is_empty() { Vec::new() } else { self.sidecars_of(checkpoint).await? };
            unused.retain(|file| !used.contains(&file.location));
        }
        self.folder.delete(unused.into_iter().map(|file| file.location).collect()).await
    }
}

fn is_checkpoint(file: &ObjectMeta) -> bool {
    let name = file.location.filename().unwrap_or_default();
    name.contains(".checkpoint.") && (name.ends_with(".json") || name.ends_with(".parquet"))
}

/// The same for all spellings that a store may take for one file. Some ignore case, and a dot at the end of a folder.
fn folded(path: &Path) -> String {
    path.parts().map(|part| part.as_ref().trim_end_matches('.').to_lowercase() + "/").collect()
}

fn is_hidden(path: &[String]) -> bool {
    let hidden = |name: &String| name.starts_with(['_', '.']);
    let Some((file, folders)) = path.split_last() else { return true };
    hidden(file) || folders.iter().any(|name| hidden(name) && !name.contains('=') && name != CHANGE_DATA_FOLDER)
}

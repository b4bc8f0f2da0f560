//! Finishing what was left undone: by a DROP on purpose, and by a crash. Any server may do this at any time.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use levee_catalog::Edit;
use levee_delta::{Log, Version};
use levee_error::Result;
use levee_store::millis_ago;
use uuid::Uuid;

use crate::Warehouse;
use crate::warehouse::{COUNTERS, delete_folder};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long the files of a table without a name stay, for the queries that still read them or write them.
const UNNAMED_RETENTION: Duration = DAY.saturating_mul(7);
/// A transaction must name its new table within this time, so it never names one that a sweep has taken.
pub(crate) const MAX_UNNAMED_AGE: Duration = DAY.saturating_mul(6);
/// So many milliseconds lie between the last chance to undrop a table and the deleting of its files.
const UNDROP_MARGIN: i64 = 60 * 60 * 1000;
/// A server that starts looks for unpublished transactions among so many of the catalog's last entries.
const ENTRIES_AT_START: u64 = 1000;
const PARALLEL_PUBLISHES: usize = 8;

pub(crate) fn is_expired(moment: i64) -> bool {
    moment <= millis_ago(UNNAMED_RETENTION)
}

impl Warehouse {
    /// Publishes the transactions over several tables that the catalog commits from the entry `from` on, or lately.
    /// Returns where to go on. A table that fails is logged, and left to whoever uses it next.
    pub async fn publish_decided(&self, from: Option<u64>) -> Result<u64> {
        let names = self.names().await?;
        let end = names.position();
        let decided = self.journal.decided_tables(from.unwrap_or(end.saturating_sub(ENTRIES_AT_START))..end).await?;
        let publish = |entry: levee_catalog::TableEntry| async move {
            if let Err(cause) = async { self.table(&entry)?.committed_snapshot().await }.await {
                tracing::warn!(table = %entry.name, cause = ?cause.message, "a transaction may be unpublished");
            }
        };
        let tables: Vec<_> = names.all_tables().filter(|entry| decided.contains(&entry.id)).cloned().collect();
        stream::iter(tables).for_each_concurrent(PARALLEL_PUBLISHES, publish).await;
        Ok(end)
    }

    /// Deletes the files of managed tables that have been without a name for a week: those that were dropped, and
    /// those whose creation never committed. The same goes for sequences.
    pub async fn delete_unnamed_tables(&self) -> Result<()> {
        let folders = self.folder.child("tables")?.subfolders().await?;
        let names = self.names().await?;
        let known: HashSet<_> =
            names.all_tables().map(|entry| entry.id).chain(names.retired().map(|(id, _)| id)).collect();
        let dropped: Vec<_> = names.retired().filter(|(_, at)| is_expired(*at + UNDROP_MARGIN)).collect();
        for (id, _) in dropped {
            self.delete_managed(id).await?;
            self.journal.commit(&[Edit::Forget(id)]).await?;
        }
        let unknown: BTreeSet<Uuid> =
            folders.iter().filter_map(|name| name.parse().ok()).filter(|id| !known.contains(id)).collect();
        for id in unknown {
            if self.is_abandoned(id).await? {
                self.delete_managed(id).await?;
            }
        }
        self.delete_unnamed_counters().await
    }

    /// Deletes the counts that no sequence has, once they have not moved for a week.
    async fn delete_unnamed_counters(&self) -> Result<()> {
        let counters = self.folder.child(COUNTERS)?;
        let (folders, names) = (counters.subfolders().await?, self.names().await?);
        let sequences = names.all_tables().chain(names.dropped_sequences()).filter_map(|entry| entry.sequence());
        let known: HashSet<_> = sequences.map(|sequence| sequence.counter).collect();
        for id in folders.iter().filter_map(|name| name.parse::<Uuid>().ok()).filter(|id| !known.contains(id)) {
            let folder = counters.child(&id.to_string())?;
            let files = folder.list().await?;
            if !files.is_empty() && files.iter().all(|file| is_expired(file.last_modified.timestamp_millis())) {
                delete_folder(&folder).await?;
                self.counters.lock().remove(&id);
            }
        }
        Ok(())
    }

    /// Whether a folder that the catalog does not know is what a failed creation leaves. A table that has had a commit
    /// since, or is older than the catalog, is not: then it is the catalog that was lost.
    async fn is_abandoned(&self, id: Uuid) -> Result<bool> {
        let log = Log::new(self.managed_folder(id)?)?;
        let files = log.table.list().await?;
        let in_log = files
            .iter()
            .filter(|file| log.table.relative(&file.location).first().is_some_and(|name| name == "_delta_log"));
        match in_log.count() {
            _ if files.is_empty() || !files.iter().all(|file| is_expired(file.last_modified.timestamp_millis())) => {
                Ok(false)
            }
            0 => Ok(true),
            1 => {
                let created = log.read_commit(Version(0)).await?.and_then(|first| first.info.timestamp());
                Ok(created >= Some(self.journal.started_at().await?))
            }
            _ => Ok(false),
        }
    }
}

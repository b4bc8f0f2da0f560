//! Committing a compaction without making an open transaction block fail. `pins.rs` has the rules.

use std::sync::Arc;

use levee_delta::{DataFile, Version};
use levee_error::Result;

use crate::pins::Merge;
use crate::{Draft, Swap, Table, TableChange};

impl Table {
    /// Sorts some of a draft's files into groups, each of which can be merged without making a transaction block on this
    /// server fail.
    pub async fn mergeable(&self, draft: &Draft, files: Vec<Arc<DataFile>>) -> Vec<Vec<Arc<DataFile>>> {
        self.pins.lock().await.mergeable(files, draft.judges_rows())
    }

    /// Commits swaps that only move rows, unless that would make a transaction block on this server fail.
    pub async fn commit_compaction(self: &Arc<Self>, mut draft: Draft, change: TableChange) -> Result<()> {
        let merge = |swap: &Swap| Merge {
            removed: swap.removed.clone(),
            added: swap.added.iter().map(|file| file.with_data_change(false)).collect(),
        };
        let mut merges: Vec<_> = change.swaps.iter().map(merge).collect();
        draft.stage(change).await?;
        let (mut pins, by_rows) = (self.pins.lock().await, draft.judges_rows());
        if !pins.allow(&merges, by_rows) {
            return Ok(());
        }
        let version = self.commit(draft, None, None).await?;
        if by_rows {
            // One that has taken in a deletion is no longer these merges.
            let before = self.snapshot_at(Version(version.0 - 1), version).await;
            if !before.is_ok_and(|before| merges.iter().all(|merge| merge.is_seen_whole_by(&before))) {
                merges.clear();
            }
        }
        pins.announce(version, &merges);
        Ok(())
    }
}

//! Erasing a table's past: every version but a new one, and every file that the new one does not use.
//!
//! The new version restates the definition, so each transaction that began before it fails to commit. The files that
//! were there before it can therefore go at once, however young they are.

use std::sync::Arc;
use std::time::SystemTime;

use levee_delta::Operation;
use levee_error::Result;

use crate::{Draft, Table};

impl Table {
    /// Commits a draft that rewrites the files which still hold what is to go, and erases all that came before. Returns
    /// how many data files it has deleted.
    ///
    /// If it fails the table is whole, and running it again does the rest.
    pub async fn erase_past(self: Arc<Self>, purge: Draft) -> Result<usize> {
        let user = purge.user.clone();
        if !purge.is_empty() {
            self.commit(purge, None, None).await?;
        }
        let _no_restore = self.vacuum_lock.write().await;
        let _no_checkpoint = self.checkpointer.lock().await;
        let started = SystemTime::now();
        let files = self.log.own_files().await?;

        let mut barrier = Draft::new(&self.log, Some(self.resolved_snapshot().await?), &user);
        barrier.touch_metadata(Operation::new("ERASE"));
        let version = self.commit(barrier, None, None).await?;
        let first = match self.cached_snapshot() {
            Some(tip) if tip.version == version => tip,
            _ => self.snapshot_at(version, version).await?,
        };

        self.log.erase_before(&first).await?;
        self.forget_tip();
        let unused = self.log.unused_by(&first, files)?;
        let count = unused.len();
        self.log.table.delete(unused).await?;
        self.log.table.remove_unlisted(started).await.map(|()| count)
    }
}

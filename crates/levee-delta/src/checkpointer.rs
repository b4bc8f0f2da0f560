//! When to write a checkpoint, and when to clean up the log. Both cost more as a table grows, and so come more seldom.

use levee_error::Result;
use levee_store::now_millis;

use crate::{Log, Snapshot};

/// A checkpoint's actions for each commit that it has to save a reader.
const ACTIONS_PER_COMMIT: u64 = 20;
/// No reader replays more commits than this.
const MAX_REPLAYED_COMMITS: u64 = 20_000;
/// In milliseconds. Cleaning up lists the whole log.
const CLEAN_UP_INTERVAL: i64 = 60 * 60 * 1000;

/// Keeps one table's log quick to load. It remembers only when it last cleaned up.
#[derive(Debug, Default)]
pub struct Checkpointer {
    cleaned_at: i64,
}

impl Checkpointer {
    /// Writes a checkpoint of the snapshot if enough commits have come since the last, and at most once an hour deletes
    /// expired entries. A table that sets its own checkpoint interval gets both each time.
    ///
    /// A failure loses nothing, and the next call makes up for it.
    pub async fn run(&mut self, log: &Log, snapshot: &Snapshot) -> Result<()> {
        let last = log.last_checkpoint().await?;
        let gap = snapshot.version.0.saturating_sub(last.version);
        let has_own_interval = snapshot.definition.properties.get("delta.checkpointInterval").is_some();
        if has_own_interval || gap >= (last.size / ACTIONS_PER_COMMIT).min(MAX_REPLAYED_COMMITS) {
            log.write_checkpoint(snapshot).await?;
        }
        if has_own_interval || now_millis() - self.cleaned_at >= CLEAN_UP_INTERVAL {
            self.cleaned_at = now_millis();
            log.delete_expired_entries(snapshot).await?;
        }
        Ok(())
    }
}

//! Automatic compaction: the one kind of version that Levee adds by itself.
//!
//! Only files of like size are merged, so a row is rewritten a few times in all, however long the table grows.
//! It merges only what this server's open transactions can adopt, and so never makes one fail.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use levee_delta::{DataFile, Operation};
use levee_error::Result;
use levee_memory::Share;
use levee_schema::Field;
use levee_store::now_millis;
use levee_txn::{Draft, Table, TableChange};
use parking_lot::Mutex;

use crate::optimize::{Rewriter, by_partition, is_small};

const MANY: usize = 50;
/// Files are of like size within this factor.
const SPREAD: u64 = 16;
/// Lets a burst of commits pass, so that they cost one look at the table and not one each.
const PAUSE: Duration = Duration::from_millis(100);
/// How long it leaves a table whose small files open transactions hold back.
const HELD_BACK_PAUSE: Duration = Duration::from_millis(400);

/// Merges small files in the background.
///
/// It holds, for each table that is being looked at, whether that has had a commit since the look began.
#[derive(Debug, Default)]
pub struct Compactor(Mutex<HashMap<String, bool>>);

impl Compactor {
    /// Looks at a table that has had a commit, in the background.
    pub fn consider(self: &Arc<Self>, table: Arc<Table>) {
        let key = table.log.table.url().to_string();
        if self.0.lock().insert(key.clone(), true).is_some() {
            return;
        }
        // Weak, so that the task ends with the server.
        let compactor = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(PAUSE).await;
                if !compactor.upgrade().is_some_and(|compactor| compactor.take_turn(&key)) {
                    return;
                }
                match compact(&table).await {
                    Ok(Turn::Done) => {}
                    Ok(Turn::Unfinished) => {
                        compactor.upgrade().iter().for_each(|compactor| compactor.consider(table.clone()))
                    }
                    Err(cause) => tracing::info!(table = key, %cause, "automatic compaction was dropped"),
                }
            }
        });
    }

    /// Whether the table needs another look. If not, it is forgotten.
    fn take_turn(&self, key: &str) -> bool {
        let mut tables = self.0.lock();
        let due = tables.get_mut(key).is_some_and(std::mem::take);
        if !due {
            tables.remove(key);
        }
        due
    }
}

enum Turn {
    Done,
    /// Transactions may have held some files back, or merged files may be many in their turn.
    Unfinished,
}

async fn compact(table: &Arc<Table>) -> Result<Turn> {
    let no_vacuum = table.vacuum_lock.read().await;
    let snapshot = table.cached_snapshot();
    let Some(snapshot) = snapshot.filter(|snapshot| snapshot.definition.properties.auto_compact()) else {
        return Ok(Turn::Done);
    };
    let small = snapshot.files().into_iter().filter(|file| is_small(file, &snapshot.definition)).collect();
    let mut due = by_partition(small, &snapshot.definition)?;
    due.retain(|files| of_like_size(files.clone()).is_some());
    if due.is_empty() {
        return Ok(Turn::Done);
    }
    let stored = snapshot.definition.with_hidden(now_millis()).map_or_else(|| snapshot.definition.clone(), Arc::new);
    let draft = Draft::new(&table.log, Some(snapshot), "levee");
    let rewriter = Rewriter { scratch: &draft.scratch, definition: &stored, memory: &Share::queued() };
    let mut swaps = Vec::new();
    for partition in due {
        for files in table.mergeable(&draft, partition).await.into_iter().filter_map(of_like_size) {
            swaps.push(rewriter.merge(files).await?);
        }
    }
    if swaps.is_empty() {
        drop(no_vacuum);
        tokio::time::sleep(HELD_BACK_PAUSE).await;
        return Ok(Turn::Unfinished);
    } else if swaps.iter().any(|swap| swap.added.len() >= swap.removed.len()) {
        // Files that do not get fewer would be merged again and again.
        return Ok(Turn::Done);
    }
    let operation = Some(Operation::new("OPTIMIZE").with_parameter("auto", true));
    table
        .commit_compaction(
            draft,
            TableChange { swaps, kept_columns: Some(Field::ids(&stored.columns)), operation, ..TableChange::default() },
        )
        .await?;
    Ok(Turn::Unfinished)
}

/// The smallest files of like size, if there are many.
fn of_like_size(mut files: Vec<Arc<DataFile>>) -> Option<Vec<Arc<DataFile>>> {
    let mut sizes: Vec<_> = files.iter().map(|file| file.size()).collect();
    sizes.sort_unstable();
    let least = sizes.windows(MANY).find(|run| run[MANY - 1] <= run[0] * SPREAD)?[0];
    files.retain(|file| file.size() <= least * SPREAD);
    Some(files)
}

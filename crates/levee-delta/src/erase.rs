//! Erasing a log's past, which holds values too: in bounds, in partition values and in the text of conditions.
//!
//! ```text
//! before    0   1   2   checkpoint 2   3        4        5
//! after                                ERASED   ERASED   5, checkpoint 5
//! ```
//!
//! An entry of the last hour cannot just go. A server that trusts its cached version would take the gap for the log's
//! end, and commit into it. So such an entry gives way to one that says it is erased, and whoever meets that loads the
//! table anew. To other programs it is a protocol that they do not know, so none can pass it and miss a change.

use futures::{StreamExt, TryStreamExt, stream};
use levee_error::Result;
use levee_store::millis_ago;
use serde_json::json;

use crate::action::ERASED;
use crate::log::PARALLEL_READS;
use crate::{Log, Snapshot, Version};

impl Log {
    /// Leaves nothing in the log from before a snapshot's version. If this fails, the table is whole, and some of its
    /// past may be left.
    pub async fn erase_before(&self, snapshot: &Snapshot) -> Result<()> {
        self.write_checkpoint_with(snapshot, stream::empty().boxed()).await?;
        let listing = self.list(Version(0)).await?;
        let young = millis_ago(Self::MIN_ENTRY_AGE);
        let past = listing.all.iter().filter(|(version, _)| *version < snapshot.version);
        let (entries, others): (Vec<_>, Vec<_>) =
            past.partition(|(version, file)| *version > Version(0) && file.location == self.path(*version, ".json"));

        // What a replay can start from goes first.
        self.folder.delete(others.into_iter().map(|(_, file)| file.location.clone()).collect()).await?;
        if listing
            .checkpoints
            .range(snapshot.version..)
            .all(|(at, parts)| parts[0].location == self.path(*at, ".checkpoint.parquet"))
        {
            let sidecars = self.folder.child(crate::checkpoint::SIDECARS)?.list().await?;
            self.folder.delete(sidecars.into_iter().map(|file| file.location).collect()).await?;
        }
        let (recent, old): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(_, file)| file.last_modified.timestamp_millis() > young);
        self.folder.delete(old.into_iter().map(|(_, file)| file.location.clone()).collect()).await?;
        let blanking: Vec<_> = recent.into_iter().map(|(version, _)| self.blank(*version)).collect();
        stream::iter(blanking).buffer_unordered(PARALLEL_READS).try_collect().await
    }

    /// The entry keeps its id, by which its writer may still be finding out whether its put has landed.
    async fn blank(&self, version: Version) -> Result<()> {
        let Some(entry) = self.read_entry(version).await?.filter(|entry| !entry.info.is_erased()) else {
            return Ok(());
        };
        let info = json!({"commitInfo": {"timestamp": entry.info.timestamp(), "operation": ERASED, "txnId": entry.info.0["txnId"]}});
        let features = ["erasedVersion"];
        let protocol = json!({"protocol":
            {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}});
        self.folder.put(&self.path(version, ".json"), format!("{info}\n{protocol}\n").into()).await
    }
}

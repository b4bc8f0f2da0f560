//! A table's removed files. Only VACUUM and checkpoints need them, and a busy table has very many. So they are read
//! from the log when they are needed, and no snapshot holds them.

use std::collections::BTreeMap;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::Result;

use crate::action::Remove;
use crate::checkpoint::{BATCH_ROWS, CheckpointPart, Projection};
use crate::data_file::file_key;
use crate::{Commit, DeletionVector, Log, Snapshot, Version};

pub(crate) struct Tombstones {
    snapshot: Snapshot,
    /// The last checkpoint, not yet read.
    checkpoint: Vec<CheckpointPart>,
    later: BTreeMap<(String, Option<DeletionVector>), Remove>,
}

impl Log {
    pub(crate) async fn tombstones(&self, snapshot: &Snapshot) -> Result<Tombstones> {
        let hint = Version(self.last_checkpoint().await?.version);
        let mut listing = self.list(hint.min(snapshot.version)).await?;
        if hint > Version(0) && listing.checkpoints.range(..=snapshot.version).next().is_none() {
            listing = self.list(Version(0)).await?;
        }
        let newest = self.newest_checkpoint(&listing, snapshot.version, |files| self.checkpoint_parts(files)).await?;
        let (first, checkpoint) = newest.map_or((Version(0), Vec::new()), |(at, parts)| (at.next(), parts));
        drop(listing);
        let mut later = BTreeMap::new();
        let mut commits = self.read_commits(first.0..=snapshot.version.0).boxed();
        while let Some((_, commit)) = commits.try_next().await? {
            later.extend(
                commit
                    .removes
                    .into_iter()
                    .map(|remove| ((file_key(&remove.path), remove.deletion_vector.clone()), remove)),
            );
        }
        Ok(Tombstones { snapshot: snapshot.clone(), checkpoint, later })
    }
}

impl Tombstones {
    /// Each removal that still stands, some at a time.
    pub(crate) fn removes(&self) -> BoxStream<'_, Result<Vec<Remove>>> {
        let is_added_again = |remove: &Remove| {
            let live = self.snapshot.files.get(&file_key(&remove.path));
            live.is_some_and(|file| file.add.deletion_vector == remove.deletion_vector)
        };
        let is_repeated =
            |remove: &Remove| self.later.contains_key(&(file_key(&remove.path), remove.deletion_vector.clone()));
        let parts: Vec<_> = self.checkpoint.iter().map(|part| part.actions(Projection::Removes)).collect();
        let earlier = stream::iter(parts).try_flatten().map_ok(move |Commit { mut removes, .. }| {
            removes.retain(|remove| !is_repeated(remove));
            removes
        });
        let later = stream::iter(self.later.values().cloned()).chunks(BATCH_ROWS).map(Ok);
        let standing = move |mut removes: Vec<Remove>| {
            removes.retain(|remove| !is_added_again(remove));
            removes
        };
        earlier.chain(later).map_ok(standing).boxed()
    }
}

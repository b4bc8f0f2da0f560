//! UPDATEs, DELETEs and MERGEs that wait together and share one version, where conflicts go [by rows](crate::rows).
//!
//! The first is the committer's job. Each of the others is judged against the log, and then against those before it as
//! if they had committed. One that fails the second test only waits for the next turn.

use std::sync::Arc;

use futures::future::join_all;
use levee_data::Scratch;
use levee_delta::Snapshot;
use levee_error::Result;

use crate::queue::{Job, Verdict};
use crate::{Draft, Table};

/// The jobs that go with another.
pub(crate) struct Companions {
    joined: Vec<Job>,
    left_behind: Vec<Job>,
    /// Whether an entry that holds their changes may have landed.
    are_aboard: bool,
}

impl Companions {
    pub(crate) fn new(joined: Vec<Job>) -> Self {
        Self { joined, left_behind: Vec::new(), are_aboard: false }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.joined.is_empty()
    }

    /// A sealed draft with the changes of `first`, which has been brought to `latest`, and of all who can follow it.
    pub(crate) async fn joint(&mut self, table: &Arc<Table>, first: &Draft, latest: &Arc<Snapshot>) -> Result<Draft> {
        let mut joint = first.sealed().await?;
        let bring = |mut job: Job| async move {
            let brought = async {
                job.draft.seal().await?;
                table.bring(&mut job.draft, latest, None).await
            };
            (brought.await, job)
        };
        for (brought, job) in
            join_all(std::mem::take(&mut self.joined).into_iter().map(bring).collect::<Vec<_>>()).await
        {
            match brought {
                Err(cause) => job.answer(Err(table.refusal(cause))),
                Ok(false) => job.answer(Ok(None)),
                Ok(true) => match joint.followed_by(&job.draft).await {
                    Some(both) => {
                        joint = both;
                        self.joined.push(job);
                    }
                    None => self.left_behind.push(job),
                },
            }
        }
        joint.store_vectors().await.map(|()| joint)
    }

    /// Call this just before the put. Returns the owners of all the entry's files.
    pub(crate) fn board<'a>(&'a mut self, first: &'a Scratch) -> Vec<&'a Scratch> {
        self.are_aboard = true;
        [first].into_iter().chain(self.joined.iter().map(|job| &job.draft.scratch)).collect()
    }

    /// Call this if the put is sure to have lost.
    pub(crate) fn leave(&mut self) {
        self.are_aboard = false;
    }

    /// Gives the first job's verdict to those who share it, and returns the others, which have yet to be tried.
    pub(crate) fn part(mut self, verdict: &Verdict) -> Vec<Job> {
        match self.are_aboard {
            true => self.joined.into_iter().for_each(|job| job.answer(verdict.clone())),
            false => self.left_behind.append(&mut self.joined),
        }
        self.left_behind
    }
}

impl Draft {
    /// One draft for both, if the other can come after this in the same version.
    async fn followed_by(&self, other: &Self) -> Option<Self> {
        let is_alike = self.is_alike(other) && self.records_changes() == other.records_changes();
        if !is_alike || other.has_read_changes_of(self).await.ok()? {
            return None;
        }
        let mut both = self.clone();
        both.absorb_rows(other).await.ok()?;
        both.change_files.extend(other.change_files.iter().cloned());
        other.online.kept.iter().for_each(|ids| both.online.note_rewrite(ids));
        both.absorb_record(other);
        Some(both)
    }
}

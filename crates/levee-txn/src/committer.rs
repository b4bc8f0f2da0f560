//! The one place that writes to a table's log.
//!
//! ```text
//! drafts ──▶ queue ──▶ group, and write its file ──▶ judge against each commit since ──▶ put entry N+1 if absent
//!                      (while the last group is put)              ▲                              │ taken
//!                                                                 └───────── the winner ◀────────┘
//! ```
//!
//! Invariants:
//! - A draft becomes version N+1 only if it was judged against every commit from its snapshot up to N.
//! - Every file that an entry names is durable before the entry is put.
//! - Entry N+1 is not started before N is known, so the log has no holes.
//! - Nothing follows a pending prepare but its resolution.
//! - The committer is a task of its own. A client that cancels or vanishes cannot stop a commit half-way.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use levee_delta::{Commit, DataFile, Footprint, Snapshot, Ticket, Version};
use levee_error::{Class, Error, Result, error, refuse};
use levee_metrics::METRICS;
use tokio::sync::oneshot;

use crate::pins::Merge;
use crate::queue::Job;
use crate::{Draft, Table, TableChange};

impl Table {
    /// Commits a draft, or under a ticket prepares it, and returns once that is durable.
    pub(crate) async fn commit(self: &Arc<Self>, draft: Draft, ticket: Option<Ticket>) -> Result<Version> {
        let (reply, outcome) = oneshot::channel();
        let was_idle = self.queue.lock().push(draft, ticket, reply);
        if was_idle {
            tokio::spawn(self.clone().run());
        }
        outcome.await.unwrap_or_else(|_| Err(error!(CommitUnknown, "The committer stopped before it answered.")))
    }

    /// Sorts files into groups, each of which can be merged without making a transaction block on this server fail.
    pub async fn mergeable(&self, files: Vec<Arc<DataFile>>) -> Vec<Vec<Arc<DataFile>>> {
        self.pins.lock().await.mergeable(files)
    }

    /// Commits swaps that only move rows, unless that would make a transaction block on this server fail.
    pub async fn commit_compaction(self: &Arc<Self>, mut draft: Draft, change: TableChange) -> Result<()> {
        let merges: Vec<_> = change
            .swaps
            .iter()
            .map(|swap| Merge {
                removed: swap.removed.clone(),
                added: swap.added.iter().map(|file| file.with_data_change(false)).collect(),
            })
            .collect();
        draft.stage(change).await?;
        let mut pins = self.pins.lock().await;
        if pins.allow(&merges) {
            pins.announce(self.commit(draft, None).await?, &merges);
        }
        Ok(())
    }

    async fn run(self: Arc<Self>) {
        loop {
            let Some(job) = self.queue.lock().next_group() else { return };
            // Even a panic leaves the queue served.
            AssertUnwindSafe(self.start(job)).catch_unwind().await.ok();
        }
    }

    /// Writes a job's files, and returns as soon as it is the job's turn at the log.
    async fn start(self: &Arc<Self>, mut job: Job) {
        if let Err(cause) = job.draft.seal().await {
            return job.answer(&Err(cause));
        }
        let table = self.clone();
        let put_lock = self.put_lock.clone().lock_owned().await;
        tokio::spawn(async move {
            let outcome =
                if job.draft.base().is_some() { table.append(&job).await } else { table.create(&job.draft).await };
            let outcome = outcome.map_err(|cause| table.erased_as_conflict(cause));
            drop(put_lock);
            if let Some(lost) = outcome.as_ref().err().filter(|cause| cause.class.sqlstate() == "40001") {
                METRICS.conflicts.with_label_values(&[lost.class.name()]).inc();
            }
            job.answer(&outcome);
        });
    }

    async fn create(&self, draft: &Draft) -> Result<Version> {
        let commit = draft.to_commit(None);
        match self.put(draft, &commit, &commit, Version(0)).await? {
            None => Ok(Version(0)),
            Some(winner) => draft.footprint().check_against(Version(0), &winner).map(|()| Version(0)),
        }
    }

    async fn append(self: &Arc<Self>, Job { draft, ticket, .. }: &Job) -> Result<Version> {
        let mut latest = self.trusted_tip().await?;
        let footprint = draft.footprint();
        let mut checked = pinned_version(draft, &latest)?;
        let mut losses = 0;
        loop {
            latest = self.resolve_pending(latest).await?;
            self.judge(&footprint, checked, latest.version).await?;
            latest.check_writable()?;
            let staged = draft.to_commit(Some(&latest));
            let prepare = ticket.map(|ticket| staged.prepare(ticket, &latest)).transpose()?;
            let start = self.start_put();
            let Some(winner) =
                self.put(draft, &staged, prepare.as_ref().unwrap_or(&staged), latest.version.next()).await?
            else {
                let version = self.advance_by_own(&latest, prepare.unwrap_or(staged))?.version;
                self.confirm(start, version);
                return Ok(version);
            };
            // The verdict comes first, since the winner may have left a table that Levee cannot read.
            let verdict = footprint.check_against(latest.version.next(), &winner);
            let advanced = self.advance(&latest, winner);
            latest = verdict.and(advanced)?;
            (checked, losses) = (latest.version, losses + 1);
            // This server may be far behind, and reading entries costs less than losing to each.
            if losses % 2 == 0 {
                latest = self.probe_tip().await?;
            }
        }
    }

    /// Checks a transaction against each commit after one version, up to another.
    async fn judge(&self, footprint: &Footprint<'_>, after: Version, last: Version) -> Result<()> {
        for version in (after.0 + 1..=last.0).map(Version) {
            let Some(winner) = self.commit_at(version).await? else {
                refuse!(MetadataChanged, "The log was cleaned up past the version that this transaction used.")
            };
            footprint.check_against(version, &winner)?;
        }
        Ok(())
    }

    /// Checks what a transaction has only read against all that was committed since, and against a pending prepare.
    pub(crate) async fn check_reads(self: &Arc<Self>, draft: &Draft) -> Result<()> {
        let latest = self.probe_tip().await?;
        let footprint = draft.footprint();
        self.judge(&footprint, pinned_version(draft, &latest)?, latest.version)
            .await
            .map_err(|cause| self.erased_as_conflict(cause))?;
        match self.prepared(&latest).await? {
            Some(pending) => footprint.check_against(pending.version, &pending.staged),
            None => Ok(()),
        }
    }

    /// A commit that is erased cannot be judged. But the erasing came after it, and conflicts with everything.
    fn erased_as_conflict(&self, cause: Error) -> Error {
        if cause.class != Class::VersionNotFound {
            return cause;
        }
        self.forget_tip();
        error!(MetadataChanged, "The table's past was erased after this transaction first used it.")
            .with_hint("Run the transaction again.")
    }

    /// Puts an entry that is `staged` or holds it. Returns the commit that took the version, if another did.
    async fn put(&self, draft: &Draft, staged: &Commit, entry: &Commit, version: Version) -> Result<Option<Commit>> {
        let claimed = draft.scratch.claim(staged);
        let outcome = self.log.try_commit(version, entry).await;
        let may_have_landed =
            outcome.as_ref().map_or_else(|cause| cause.class == Class::CommitUnknown, Option::is_none);
        if may_have_landed {
            METRICS.commits.inc();
        } else {
            draft.scratch.release(claimed);
        }
        outcome
    }

    /// Puts the resolution of a prepare, unless another writer is first. Returns a later snapshot.
    pub(crate) async fn put_resolution(
        self: &Arc<Self>,
        latest: &Snapshot,
        resolution: Commit,
    ) -> Result<Arc<Snapshot>> {
        match self.log.try_commit(latest.version.next(), &resolution).await {
            Ok(None) => self.advance_by_own(latest, resolution).inspect(|_| METRICS.commits.inc()),
            Ok(Some(winner)) => self.advance(latest, winner),
            Err(erased) if erased.class == Class::VersionNotFound => self.probe_tip().await,
            // Whether it landed does not matter to whoever asked, since their own commit has not been tried.
            Err(cause) => Err(cause.reclassify(Class::CommitUnknown, Class::Storage)),
        }
    }

    /// Checkpoints only speed up loading, so they are written off the commit path, and a failure is only logged.
    fn advance_by_own(&self, before: &Snapshot, commit: Commit) -> Result<Arc<Snapshot>> {
        let after = self.advance(before, commit)?;
        let due = after.version.0.is_multiple_of(after.definition.properties.checkpoint_interval());
        if let Some(mut checkpointer) = due.then(|| self.checkpointer.clone().try_lock_owned().ok()).flatten() {
            let log = self.log.clone();
            let snapshot = after.clone();
            tokio::spawn(async move {
                if let Err(cause) = checkpointer.run(&log, &snapshot).await {
                    tracing::warn!(table = log.table.location(), %cause, "checkpoint or log clean-up failed");
                }
            });
        }
        Ok(after)
    }
}

/// The version that a draft has seen, if `latest` is still of the same table.
fn pinned_version(draft: &Draft, latest: &Snapshot) -> Result<Version> {
    match draft.base() {
        Some(base) if base.id() == latest.id() && base.version <= latest.version => Ok(base.version),
        _ => refuse!(MetadataChanged, "The table was replaced after this transaction first used it."),
    }
}

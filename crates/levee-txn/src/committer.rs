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
use levee_delta::{Commit, Snapshot, Ticket, Version};
use levee_error::{Class, Result, error, refuse};
use levee_metrics::METRICS;
use tokio::sync::oneshot;

use crate::queue::Job;
use crate::{Draft, Table};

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

    /// Commits housekeeping, unless that could make an open transaction fail. Returns whether it did.
    pub async fn commit_if_unused(self: &Arc<Self>, draft: Draft) -> Result<bool> {
        // Held throughout, so that no transaction pins the version that this one replaces.
        let open_blocks = self.open_blocks.lock().await;
        if Arc::strong_count(&open_blocks) > 1 {
            return Ok(false);
        }
        self.commit(draft, None).await.map(|_| true)
    }

    /// Whether a transaction block on this server has the table pinned.
    pub async fn is_in_use(&self) -> bool {
        Arc::strong_count(&*self.open_blocks.lock().await) > 1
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
        let Some(base) = draft.base().filter(|base| base.id() == latest.id() && base.version <= latest.version) else {
            refuse!(MetadataChanged, "The table was replaced after this transaction first used it.")
        };
        let footprint = draft.footprint();
        let mut checked = base.version;
        let mut losses = 0;
        loop {
            latest = self.resolve_pending(latest).await?;
            while checked < latest.version {
                checked = checked.next();
                let Some(winner) = self.commit_at(checked).await? else {
                    refuse!(MetadataChanged, "The log was cleaned up past the version that this transaction used.")
                };
                footprint.check_against(checked, &winner)?;
            }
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

    /// Puts the resolution of a prepare, unless another writer is first. Returns the snapshot one version on.
    pub(crate) async fn put_resolution(
        self: &Arc<Self>,
        latest: &Snapshot,
        resolution: Commit,
    ) -> Result<Arc<Snapshot>> {
        match self.log.try_commit(latest.version.next(), &resolution).await {
            Ok(None) => self.advance_by_own(latest, resolution).inspect(|_| METRICS.commits.inc()),
            Ok(Some(winner)) => self.advance(latest, winner),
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

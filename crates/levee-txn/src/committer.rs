//! The one place that writes to a table's log.
//!
//! ```text
//! drafts ──▶ queue ──▶ group, and write its file ──▶ judge against each commit since ──▶ put entry N+1 if absent
//!                      (while the last group is put)              ▲                              │ taken
//!                                                                 └───────── the winner ◀────────┘
//! ```
//!
//! Invariants:
//! - A draft becomes version N+1 only if it was judged against every commit from its snapshot up to N, and its
//!   [keys](crate::keys) against their rows.
//! - Every file that an entry names is durable before the entry is put.
//! - Entry N+1 is not started before N is known, so the log has no holes.
//! - Nothing follows a pending prepare but its resolution.
//! - The committer is a task of its own. A client that cancels or vanishes cannot stop a commit half-way.
//!
//! On an online table a draft is also [carried](crate::carry) to the version that it follows. If that takes work on
//! rows, the draft is sent back to do it, so that nobody waits for that. It cannot be overtaken for ever, though. Once
//! little is left to do, it *insists*, and does the rest during its turn. And if other servers keep taking the next
//! version, it reserves that with an empty prepare.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use levee_catalog::Decision;
use levee_delta::{Commit, DataFile, Footprint, Snapshot, Ticket, Version};
use levee_error::{Class, Error, Result, error, refuse};
use levee_metrics::METRICS;
use levee_store::new_id;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::carry::CatchUp;
use crate::pins::Merge;
use crate::queue::{Job, Verdict};
use crate::{Draft, RuleBinder, Table, TableChange};

/// A draft that was sent back insists if its last round of work took less than this.
const MAX_TURN: Duration = Duration::from_millis(100);
/// And in any case after so many rounds.
const MAX_ROUNDS: u32 = 8;
/// How often it may then lose to other servers before it makes a reservation.
const MAX_LOSSES: u32 = 2;

impl Table {
    /// Commits a draft, or under a ticket prepares it, and returns once that is durable. Without `rules`, a draft that
    /// needs work on rows fails.
    pub(crate) async fn commit(
        self: &Arc<Self>,
        mut draft: Draft,
        ticket: Option<Ticket>,
        rules: Option<&Arc<dyn RuleBinder>>,
    ) -> Result<Version> {
        let (mut insists, mut rounds) = (None, 0);
        loop {
            let (reply, verdict) = oneshot::channel();
            let job = Job { draft: draft.clone(), ticket, insists, claims: draft.claims()?, replies: vec![reply] };
            let was_idle = self.queue.lock().push(job);
            if was_idle {
                tokio::spawn(self.clone().run());
            }
            let stopped = |_| error!(CommitUnknown, "The committer stopped before it answered.");
            if let Some(version) = verdict.await.map_err(stopped)?? {
                return Ok(version);
            }
            let Some(rules) = rules else {
                refuse!(MetadataChanged, "A concurrent commit changed the schema or properties.")
            };
            let started = Instant::now();
            Box::pin(self.catch_up_draft(&mut draft, &**rules)).await?;
            rounds += 1;
            insists = (rounds >= MAX_ROUNDS || (rounds > 1 && started.elapsed() < MAX_TURN)).then(|| rules.clone());
        }
    }

    /// Judges a draft against all that is committed, and carries it there, outside the committer.
    pub(crate) async fn catch_up_draft(self: &Arc<Self>, draft: &mut Draft, rules: &dyn RuleBinder) -> Result<()> {
        let brought = async { self.bring(draft, &self.probe_tip().await?, Some(rules)).await };
        brought.await.map(drop).map_err(|cause| counted(self.erased_as_conflict(cause)))
    }

    /// The same up to a version. Returns false if that takes work on rows, for which there are no `rules`.
    async fn bring(
        self: &Arc<Self>,
        draft: &mut Draft,
        latest: &Arc<Snapshot>,
        rules: Option<&dyn RuleBinder>,
    ) -> Result<bool> {
        let arrived = self.judge(draft, &mut draft.footprint(), latest).await?;
        let seen = draft.caught_up().cloned();
        let is_brought = CatchUp { table: self, latest, arrived, rules }.bring(draft).await?;
        if let Some(seen) = seen.filter(|_| is_brought) {
            draft.check_keys(&seen, latest).await?;
        }
        Ok(is_brought)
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
            pins.announce(self.commit(draft, None, None).await?, &merges);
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
        if job.insists.is_none()
            && let Err(cause) = job.draft.seal().await
        {
            return job.answer(Err(cause));
        }
        let table = self.clone();
        let put_lock = self.put_lock.clone().lock_owned().await;
        tokio::spawn(async move {
            let mut reserved = None;
            let verdict = match job.draft.base() {
                Some(_) => table.append(&mut job, &mut reserved).await,
                None => table.create(&job.draft).await.map(Some),
            };
            if let Some(version) = reserved.filter(|_| verdict.is_err()) {
                table.finish(version, Decision::Aborted).await.ok();
            }
            drop(put_lock);
            job.answer(verdict.map_err(|cause| counted(table.erased_as_conflict(cause))));
        });
    }

    async fn create(&self, draft: &Draft) -> Result<Version> {
        let commit = draft.to_commit(None);
        match self.put(draft, &commit, &commit, Version(0)).await? {
            None => Ok(Version(0)),
            Some(winner) => draft.footprint().check_against(Version(0), &winner).map(|()| Version(0)),
        }
    }

    /// `reserved` gets the version of the job's reservation, if it makes one.
    async fn append(
        self: &Arc<Self>,
        Job { draft, ticket, insists, .. }: &mut Job,
        reserved: &mut Option<Version>,
    ) -> Verdict {
        let mut latest = self.trusted_tip().await?;
        let mut losses = 0;
        loop {
            reserved.take_if(|version| latest.pending_prepare() != Some(*version));
            if reserved.is_none() {
                latest = self.resolve_pending(latest).await?;
            }
            if insists.is_some() && losses >= MAX_LOSSES && reserved.is_none() && !self.external {
                (latest, *reserved) = Box::pin(self.reserve(&draft.user, &latest)).await?;
                continue;
            }
            if !self.bring(draft, &latest, insists.as_deref()).await? {
                return Ok(None);
            }
            latest.check_writable()?;
            let sealed = if insists.is_some() { &Box::pin(draft.sealed()).await? } else { &*draft };
            let staged = sealed.to_commit(Some(&latest));
            let entry = ticket.map_or(Ok(None), |ticket| staged.prepare(ticket, &latest).map(Some))?;
            let entry = match *reserved {
                Some(version) => Some(entry.unwrap_or_else(|| staged.clone()).releasing(version)),
                None => entry,
            };
            let start = self.start_put();
            let Some(winner) =
                self.put(draft, &staged, entry.as_ref().unwrap_or(&staged), latest.version.next()).await?
            else {
                let version = self.advance_by_own(&latest, entry.unwrap_or(staged))?.version;
                self.confirm(start, version);
                return Ok(Some(version));
            };
            // The verdict comes first, since the winner may have left a table that Levee cannot read.
            let verdict = draft.footprint().check_against(latest.version.next(), &winner);
            let advanced = self.advance(&latest, winner);
            latest = verdict.and(advanced)?;
            losses += 1;
            // This server may be far behind, and reading entries costs less than losing to each.
            if losses % 2 == 0 {
                latest = self.probe_tip().await?;
            }
        }
    }

    /// Tries to make other servers' writers wait. Returns a later snapshot, and its version if that is the reservation.
    async fn reserve(self: &Arc<Self>, user: &str, latest: &Snapshot) -> Result<(Arc<Snapshot>, Option<Version>)> {
        let ticket = Ticket { id: new_id(), since: self.journal.cached().position() };
        let reservation = Commit::reservation(user, ticket, latest)?;
        let outcome = self.log.try_commit(latest.version.next(), &reservation).await;
        match outcome.map_err(|cause| cause.reclassify(Class::CommitUnknown, Class::Storage))? {
            None => self.advance_by_own(latest, reservation).map(|after| (after, Some(latest.version.next()))),
            Some(winner) => Ok((self.advance(latest, winner).and(self.probe_tip().await)?, None)),
        }
    }

    /// Checks a draft against each commit that it has not seen, up to `latest`. If it changes an online table's
    /// definition, this returns the files that they add.
    async fn judge(
        &self,
        draft: &Draft,
        footprint: &mut Footprint<'_>,
        latest: &Snapshot,
    ) -> Result<Vec<Arc<DataFile>>> {
        let mut arrived = Vec::new();
        let seen = match draft.caught_up() {
            Some(seen) if seen.id() == latest.id() && seen.version <= latest.version => seen,
            _ => refuse!(MetadataChanged, "The table was replaced after this transaction first used it."),
        };
        for version in (seen.version.0 + 1..=latest.version.0).map(Version) {
            let Some(winner) = self.commit_at(version).await? else {
                refuse!(MetadataChanged, "The log was cleaned up past the version that this transaction used.")
            };
            footprint.check_against(version, &winner)?;
            if draft.sets_metadata && seen.definition.properties.is_online() {
                arrived.extend(winner.adds.iter().cloned());
            }
        }
        Ok(arrived)
    }

    /// Checks what a transaction has only read against all that was committed since, and against a pending prepare.
    pub(crate) async fn check_reads(self: &Arc<Self>, draft: &Draft) -> Result<()> {
        let latest = self.probe_tip().await?;
        let mut footprint = draft.footprint();
        self.judge(draft, &mut footprint, &latest).await.map_err(|cause| self.erased_as_conflict(cause))?;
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

/// Counts a lost race.
fn counted(cause: Error) -> Error {
    if cause.class.sqlstate() == "40001" {
        METRICS.conflicts.with_label_values(&[cause.class.name()]).inc();
    }
    cause
}

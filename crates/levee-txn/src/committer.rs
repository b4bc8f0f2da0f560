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
//! - Every file that an entry names is durable before the entry appears.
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
use levee_data::Scratch;
use levee_delta::{Commit, Snapshot, Ticket, Version};
use levee_error::{Class, Result, error, refuse};
use levee_metrics::METRICS;
use levee_store::{Syncing, new_id};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::companions::Companions;
use crate::queue::{Job, Verdict};
use crate::{Draft, RuleBinder, Table};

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
            self.enqueue(Job::new(draft.clone(), ticket, insists, reply)?);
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

    fn enqueue(self: &Arc<Self>, job: Job) {
        let was_idle = self.queue.lock().push(job);
        if was_idle {
            tokio::spawn(self.clone().run());
        }
    }

    async fn run(self: Arc<Self>) {
        loop {
            // A disk syncs a group's file beside its entry. So nothing is gained by writing it early, and more may join.
            if self.log.table.is_local() {
                drop(self.put_lock.lock().await);
            }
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
        let mut companions = Companions::new(self.queue.lock().companions_of(&job));
        tokio::spawn(async move {
            let mut reserved = None;
            let verdict = match job.draft.base() {
                Some(_) => table.append(&mut job, &mut companions, &mut reserved).await,
                None => table.create(&job.draft).await.map(Some),
            };
            if let Some(version) = reserved.filter(|_| verdict.is_err()) {
                table.finish(version, Decision::Aborted).await.ok();
            }
            drop(put_lock);
            let verdict = verdict.map_err(|cause| table.refusal(cause));
            companions.part(&verdict).into_iter().for_each(|job| table.enqueue(job));
            job.answer(verdict);
        });
    }

    async fn create(&self, draft: &Draft) -> Result<Version> {
        let commit = draft.to_commit(None)?.following(None)?;
        match self.put(&[&draft.scratch], &commit, &commit, Version(0)).await? {
            None => Ok(Version(0)),
            Some(winner) => draft.footprint().check_against(Version(0), &winner).map(|()| Version(0)),
        }
    }

    /// `reserved` gets the version of the job's reservation, if it makes one.
    async fn append(
        self: &Arc<Self>,
        Job { draft, ticket, insists, .. }: &mut Job,
        companions: &mut Companions,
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
            let is_ready = insists.is_none() && companions.is_empty() && draft.unstored_vectors().is_empty();
            let sealed = if is_ready { &*draft } else { &Box::pin(companions.joint(self, draft, &latest)).await? };
            let staged = sealed.to_commit(Some(&latest))?;
            let entry = match ticket {
                Some(ticket) => staged.prepare(*ticket, &latest)?,
                None => staged.clone().following(Some(&latest))?,
            };
            let entry = reserved.iter().fold(entry, |entry, version| entry.releasing(*version));
            let start = self.start_put();
            let scratches = companions.board(&draft.scratch);
            let Some(winner) = self.put(&scratches, &staged, &entry, latest.version.next()).await? else {
                let version = self.advance_by_own(&latest, entry)?.version;
                self.confirm(start, version);
                return Ok(Some(version));
            };
            companions.leave();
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
        let outcome = self.log.try_commit(latest.version.next(), &reservation, Syncing::default()).await;
        match outcome.map_err(|cause| cause.reclassify(Class::CommitUnknown, Class::Storage))? {
            None => self.advance_by_own(latest, reservation).map(|after| (after, Some(latest.version.next()))),
            Some(winner) => Ok((self.advance(latest, winner).and(self.probe_tip().await)?, None)),
        }
    }

    /// Puts an entry that is `staged` or holds it. Returns the commit that took the version, if another did.
    async fn put(
        &self,
        owners: &[&Scratch],
        staged: &Commit,
        entry: &Commit,
        version: Version,
    ) -> Result<Option<Commit>> {
        let claimed: Vec<_> = owners.iter().map(|scratch| scratch.claim(staged)).collect();
        let mut files = Syncing::default();
        owners.iter().for_each(|scratch| files.extend(scratch.syncing()));
        let outcome = self.log.try_commit(version, entry, files).await;
        let may_have_landed =
            outcome.as_ref().map_or_else(|cause| cause.class == Class::CommitUnknown, Option::is_none);
        if may_have_landed {
            METRICS.commits.inc();
        } else {
            owners.iter().zip(claimed).for_each(|(scratch, files)| scratch.release(files));
        }
        outcome
    }

    /// Puts the resolution of a prepare, unless another writer is first. Returns a later snapshot.
    pub(crate) async fn put_resolution(
        self: &Arc<Self>,
        latest: &Snapshot,
        resolution: Commit,
    ) -> Result<Arc<Snapshot>> {
        match self.log.try_commit(latest.version.next(), &resolution, Syncing::default()).await {
            Ok(None) => self.advance_by_own(latest, resolution).inspect(|_| METRICS.commits.inc()),
            Ok(Some(winner)) => self.advance(latest, winner),
            Err(erased) if erased.class == Class::VersionNotFound => self.probe_tip().await,
            // Whether it landed does not matter to whoever asked, since their own commit has not been tried.
            Err(cause) => Err(cause.reclassify(Class::CommitUnknown, Class::Storage)),
        }
    }

    /// Checkpoints only speed up loading, so they are written off the commit path, and a failure is only logged.
    fn advance_by_own(&self, before: &Snapshot, commit: Commit) -> Result<Arc<Snapshot>> {
        // With a checkpoint, a reader that lacks a dropped feature need not read the entries that used it.
        let drops_feature =
            commit.protocol.as_ref().is_some_and(|new| !new.features().is_superset(&before.protocol.features()));
        let after = self.advance(before, commit)?;
        let due = drops_feature || after.version.0.is_multiple_of(after.definition.properties.checkpoint_interval());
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

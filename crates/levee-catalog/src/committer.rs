//! The one place that writes to a table's log.
//!
//! ```text
//! drafts ──▶ queue ──▶ judge against each commit since its snapshot ──▶ group ──▶ put entry N+1 if absent
//!                                      ▲                                                  │ taken
//!                                      └──────────────── the winner ◀─────────────────────┘
//! ```
//!
//! Invariants:
//! - A draft becomes version N+1 only if it was judged against every commit from its snapshot up to N.
//! - Every file that an entry names is durable before the entry is put.
//! - Entry N+1 is not started before N is known, so the log has no holes.
//! - The committer is a task of its own. A client that cancels or vanishes cannot stop a commit half-way.

use std::collections::VecDeque;
use std::sync::Arc;

use levee_log::{Draft, Snapshot, Version};
use levee_schema::{Class, Result, error, refuse};
use tokio::sync::oneshot;

use crate::Table;

type Reply = oneshot::Sender<Result<Version>>;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    waiting: VecDeque<(Draft, Reply)>,
    running: bool,
}

impl Table {
    /// Commits a draft, and returns once it is durable.
    pub(crate) async fn commit(self: &Arc<Self>, draft: Draft) -> Result<Version> {
        let (reply, outcome) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            queue.waiting.push_back((draft, reply));
            if !std::mem::replace(&mut queue.running, true) {
                tokio::spawn(self.clone().run());
            }
        }
        outcome.await.unwrap_or_else(|_| Err(error!(CommitUnknown, "The committer stopped before it answered.")))
    }

    /// Commits housekeeping, unless that could make an open transaction fail. Returns whether it did.
    pub async fn commit_if_unused(self: &Arc<Self>, draft: Draft) -> Result<bool> {
        // Held throughout, so that no transaction pins the version that this one replaces.
        let users = self.users.lock().await;
        if Arc::strong_count(&users) > 1 {
            return Ok(false);
        }
        self.commit(draft).await.map(|_| true)
    }

    /// Whether a transaction block on this server has the table pinned.
    pub async fn is_in_use(&self) -> bool {
        Arc::strong_count(&*self.users.lock().await) > 1
    }

    async fn run(self: Arc<Self>) {
        loop {
            let waiting = {
                let mut queue = self.queue.lock();
                queue.running = !queue.waiting.is_empty();
                std::mem::take(&mut queue.waiting)
            };
            if waiting.is_empty() {
                return;
            }
            // In a task of its own, so that even a panic leaves the queue served.
            tokio::spawn(self.clone().commit_all(waiting)).await.ok();
        }
    }

    async fn commit_all(self: Arc<Self>, mut waiting: VecDeque<(Draft, Reply)>) {
        while let Some((mut draft, reply)) = waiting.pop_front() {
            let mut replies = vec![reply];
            let outcome = async {
                if draft.base().is_none() {
                    return self.create(draft).await;
                }
                let latest = self.trusted().await?;
                self.judge(&draft, &latest).await?;
                for (other, reply) in std::mem::take(&mut waiting) {
                    if other.only_holds_rows() && self.judge(&other, &latest).await.is_ok() && draft.take_in(&other) {
                        replies.push(reply);
                    } else {
                        waiting.push_back((other, reply));
                    }
                }
                self.append(draft, latest).await
            };
            let outcome = outcome.await;
            for reply in replies {
                reply.send(outcome.clone()).ok();
            }
        }
    }

    async fn judge(&self, draft: &Draft, latest: &Snapshot) -> Result<()> {
        let Some(base) = draft.base().filter(|base| base.id() == latest.id() && base.version <= latest.version) else {
            refuse!(MetadataChanged, "The table was replaced after this transaction first used it.")
        };
        for version in (base.version.0 + 1..=latest.version.0).map(Version) {
            let Some(winner) = self.commit_at(version).await? else {
                refuse!(MetadataChanged, "The log was cleaned up past the version that this transaction used.")
            };
            draft.check_against(version, &winner)?;
        }
        Ok(())
    }

    async fn create(&self, mut draft: Draft) -> Result<Version> {
        draft.seal().await?;
        match self.put(&draft, None).await? {
            Attempt::Won(_) => Ok(Version(0)),
            Attempt::Lost(winner) => draft.check_against(Version(0), &winner).map(|()| Version(0)),
        }
    }

    async fn append(self: &Arc<Self>, mut draft: Draft, mut latest: Arc<Snapshot>) -> Result<Version> {
        draft.seal().await?;
        loop {
            latest.check_writable()?;
            match self.put(&draft, Some(&latest)).await? {
                Attempt::Won(commit) => {
                    let committed = self.advance(&latest, commit)?;
                    self.checkpoint_if_due(&committed);
                    return Ok(committed.version);
                }
                Attempt::Lost(winner) => {
                    let verdict = draft.check_against(latest.version.next(), &winner);
                    let advanced = self.advance(&latest, winner);
                    latest = verdict.and(advanced)?;
                }
            }
        }
    }

    async fn put(&self, draft: &Draft, latest: Option<&Snapshot>) -> Result<Attempt> {
        let commit = draft.to_commit(latest);
        let claimed = draft.scratch.claim(&commit);
        let outcome = self.log.try_commit(latest.map_or(Version(0), |latest| latest.version.next()), &commit).await;
        let may_have_landed =
            outcome.as_ref().map_or_else(|cause| cause.class == Class::CommitUnknown, Option::is_none);
        if !may_have_landed {
            draft.scratch.release(claimed);
        }
        Ok(outcome?.map_or(Attempt::Won(commit), Attempt::Lost))
    }

    /// Checkpoints only speed up loading, so they are written off the commit path, and a failure is only logged.
    fn checkpoint_if_due(&self, snapshot: &Arc<Snapshot>) {
        let due = snapshot.version.0.is_multiple_of(snapshot.definition.properties.checkpoint_interval());
        let Some(turn) = due.then(|| self.checkpointing.clone().try_lock_owned().ok()).flatten() else { return };
        let (log, snapshot) = (self.log.clone(), snapshot.clone());
        tokio::spawn(async move {
            let written = async { log.write_checkpoint(&snapshot).await.and(log.clean_up(&snapshot).await) };
            if let Err(cause) = written.await {
                tracing::warn!(table = log.table.location(), %cause, "checkpoint or log clean-up failed");
            }
            drop(turn);
        });
    }
}

enum Attempt {
    Won(levee_log::Commit),
    Lost(levee_log::Commit),
}

//! The drafts that wait for a table's committer.
//!
//! Blind appends that wait together are merged into one job, so they share one file and one put. The slower the store,
//! the more of them share it. Two that bring the same unique key are kept apart, so that the second is refused alone.
//! Changes of different rows keep their own files, and share a put as [companions](crate::companions).

use std::collections::VecDeque;
use std::sync::Arc;

use levee_delta::{Ticket, Version};
use levee_error::{Class, Result};
use tokio::sync::oneshot;

use crate::draft_keys::Claims;
use crate::{Draft, RuleBinder};

/// The version that a draft has become, or nothing if it is sent back to catch up with its table.
pub(crate) type Verdict = Result<Option<Version>>;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    waiting: VecDeque<Job>,
    running: bool,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub draft: Draft,
    /// Set if the draft is only to be prepared.
    pub ticket: Option<Ticket>,
    /// Set if the draft is not to be sent back again. It then does its work on rows while the others wait.
    pub insists: Option<Arc<dyn RuleBinder>>,
    /// The unique keys of its rows, if it may share a commit.
    pub claims: Option<Claims>,
    pub replies: Vec<oneshot::Sender<Verdict>>,
}

impl Job {
    pub(crate) fn new(
        draft: Draft,
        ticket: Option<Ticket>,
        insists: Option<Arc<dyn RuleBinder>>,
        reply: oneshot::Sender<Verdict>,
    ) -> Result<Self> {
        Ok(Self { claims: draft.claims()?, draft, ticket, insists, replies: vec![reply] })
    }

    pub(crate) fn answer(self, verdict: Verdict) {
        // A draft that cannot be carried, or that breaks a key, must not take the others with it. Each is judged alone.
        let may_be_one = |class| match class {
            Class::MetadataChanged => self.draft.online.is_on,
            _ => matches!(class, Class::UniqueViolated | Class::ForeignKeyViolated | Class::ConcurrentKey),
        };
        let verdict = match verdict {
            Err(lost) if self.replies.len() > 1 && may_be_one(lost.class) => Ok(None),
            other => other,
        };
        self.replies.into_iter().for_each(|reply| drop(reply.send(verdict.clone())));
    }

    fn may_share(&self) -> bool {
        self.ticket.is_none() && self.insists.is_none()
    }

    /// Takes over another job, if the two can share a version and a file.
    fn try_merge(&mut self, other: &mut Self) -> bool {
        let may_share = self.may_share() && other.may_share();
        let (Some(ours), Some(theirs)) = (&mut self.claims, &other.claims) else { return false };
        let merges = may_share && ours.is_disjoint(theirs) && self.draft.try_merge(&other.draft);
        if merges {
            ours.extend(theirs);
            self.replies.append(&mut other.replies);
        }
        merges
    }
}

impl Queue {
    /// Adds a job, and returns whether the caller has to start the committer.
    pub(crate) fn push(&mut self, job: Job) -> bool {
        self.waiting.push_back(job);
        !std::mem::replace(&mut self.running, true)
    }

    /// Takes out the jobs that may share a version with one whose turn has come.
    pub(crate) fn companions_of(&mut self, first: &Job) -> Vec<Job> {
        let may_join = |job: &Job| job.may_share() && job.draft.only_changes_rows() && job.draft.is_alike(&first.draft);
        if !may_join(first) {
            return Vec::new();
        }
        let (companions, others): (Vec<_>, Vec<_>) = self.waiting.drain(..).partition(may_join);
        self.waiting = others.into();
        companions
    }

    /// The first job, joined by every other that can share its version and its file.
    pub(crate) fn next_group(&mut self) -> Option<Job> {
        self.running = !self.waiting.is_empty();
        let mut group = self.waiting.pop_front()?;
        self.waiting.retain_mut(|other| !group.try_merge(other));
        Some(group)
    }
}

//! The drafts that wait for a table's committer.
//!
//! Blind appends that wait together are merged into one job, so they share one file and one put. The slower the store,
//! the more of them share it.

use std::collections::VecDeque;
use std::sync::Arc;

use levee_delta::{Ticket, Version};
use levee_error::Result;
use tokio::sync::oneshot;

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
    pub replies: Vec<oneshot::Sender<Verdict>>,
}

impl Job {
    pub(crate) fn answer(self, verdict: Verdict) {
        // A draft that cannot be carried must not take the others with it, so each is judged alone.
        let is_shared = self.replies.len() > 1 && self.draft.online.is_on;
        let verdict = match verdict {
            Err(lost) if is_shared && lost.class == levee_error::Class::MetadataChanged => Ok(None),
            other => other,
        };
        self.replies.into_iter().for_each(|reply| drop(reply.send(verdict.clone())));
    }

    fn may_share(&self) -> bool {
        self.ticket.is_none() && self.insists.is_none()
    }
}

impl Queue {
    /// Adds a job, and returns whether the caller has to start the committer.
    pub(crate) fn push(&mut self, job: Job) -> bool {
        self.waiting.push_back(job);
        !std::mem::replace(&mut self.running, true)
    }

    /// The first job, joined by every other that can share its version and its file.
    pub(crate) fn next_group(&mut self) -> Option<Job> {
        self.running = !self.waiting.is_empty();
        let mut group = self.waiting.pop_front()?;
        self.waiting.retain_mut(|other| {
            let joins = group.may_share() && other.may_share() && group.draft.try_merge(&other.draft);
            if joins {
                group.replies.append(&mut other.replies);
            }
            !joins
        });
        Some(group)
    }
}

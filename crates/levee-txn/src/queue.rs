//! The drafts that wait for a table's committer.
//!
//! Blind appends that wait together are merged into one job, so they share one file and one put. The slower the store,
//! the more of them share it.

use std::collections::VecDeque;

use levee_delta::{Ticket, Version};
use levee_error::Result;
use tokio::sync::oneshot;

use crate::Draft;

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
    replies: Vec<oneshot::Sender<Result<Version>>>,
}

impl Job {
    pub(crate) fn answer(self, outcome: &Result<Version>) {
        self.replies.into_iter().for_each(|reply| drop(reply.send(outcome.clone())));
    }
}

impl Queue {
    /// Adds a draft, and returns whether the caller has to start the committer.
    pub(crate) fn push(
        &mut self,
        draft: Draft,
        ticket: Option<Ticket>,
        reply: oneshot::Sender<Result<Version>>,
    ) -> bool {
        self.waiting.push_back(Job { draft, ticket, replies: vec![reply] });
        !std::mem::replace(&mut self.running, true)
    }

    /// The first job, joined by every other that can share its version and its file.
    pub(crate) fn next_group(&mut self) -> Option<Job> {
        self.running = !self.waiting.is_empty();
        let mut group = self.waiting.pop_front()?;
        self.waiting.retain_mut(|other| {
            let joins = group.ticket.is_none() && other.ticket.is_none() && group.draft.try_merge(&other.draft);
            if joins {
                group.replies.append(&mut other.replies);
            }
            !joins
        });
        Some(group)
    }
}

//! The statements that have ended lately on this server, for `levee.query_history`.

use std::collections::VecDeque;
use std::sync::Arc;

use levee_catalog::User;
use parking_lot::Mutex;

const KEPT: usize = 10_000;

/// A statement that has ended.
#[derive(Clone, Debug)]
pub(crate) struct Ended {
    /// Microseconds since 1970.
    pub started: i64,
    pub micros: i64,
    pub user: Arc<User>,
    pub statement: Arc<str>,
    pub ending: Ending,
}

/// How a statement has ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// Well, and after giving or changing so many rows if it counts them.
    Done(Option<u64>),
    /// With an error of this SQLSTATE.
    Failed(&'static str),
}

#[derive(Debug, Default)]
pub(crate) struct History(Mutex<VecDeque<Ended>>);

impl History {
    pub(crate) fn record(&self, statement: Ended) {
        let mut kept = self.0.lock();
        if kept.len() == KEPT {
            kept.pop_front();
        }
        kept.push_back(statement);
    }

    /// The oldest first.
    pub(crate) fn statements(&self) -> Vec<Ended> {
        self.0.lock().iter().cloned().collect()
    }
}

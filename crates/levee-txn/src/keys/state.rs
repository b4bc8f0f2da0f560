//! What a draft and a transaction keep track of for the sake of keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use levee_catalog::Oid;
use levee_delta::Snapshot;
use levee_error::Result;
use levee_schema::{Key, Timing, fold};

use super::delta::{Contents, Staged};
use crate::change::Touched;

/// Part of a draft.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyState {
    /// By all its statements together.
    pub touched: Touched,
    /// Whether it has to be committed even if it is empty, since the transaction relies on the table's rows.
    pub is_guard: bool,
    pub expects_repeats: bool,
    /// Set once its transaction commits.
    pub rivals: Option<Arc<dyn Rivals>>,
}

/// Checks a committing draft against what others have committed.
pub(crate) trait Rivals: fmt::Debug + Send + Sync {
    /// It was last checked at `seen`. Fails if it would break a key by following `latest`.
    fn check<'a>(&'a self, ours: Staged, seen: &'a Snapshot, latest: &'a Snapshot) -> BoxFuture<'a, Result<()>>;
}

/// Part of a transaction.
#[derive(Clone, Debug, Default)]
pub(crate) struct Checks {
    /// The tables that the present statement has changed.
    pub unchecked: BTreeMap<Oid, Unchecked>,
    /// Those for which a check was deferred.
    pub postponed: BTreeSet<Oid>,
    /// What SET CONSTRAINTS has said of all deferrable keys: whether they are deferred.
    pub all: Option<bool>,
    /// And since then of some, by folded name.
    pub named: BTreeMap<String, bool>,
}

/// Changes to one table.
#[derive(Clone, Debug)]
pub(crate) struct Unchecked {
    pub before: Contents,
    pub touched: Touched,
    pub validated: Vec<String>,
}

impl Checks {
    pub(crate) fn defers(&self, key: &Key) -> bool {
        let set = || self.named.get(&fold(&key.name)).copied().or(self.all);
        key.timing != Timing::Immediate && set().unwrap_or(key.timing == Timing::Deferred)
    }
}

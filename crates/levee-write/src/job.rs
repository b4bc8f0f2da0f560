//! What the steps of one write share.

use levee_data::Scratch;
use levee_plan::Count;
use levee_query::Executor;

use crate::departures::Departures;
use crate::returned::Returned;

pub(crate) struct Job<'a> {
    pub executor: &'a Executor,
    /// Owns the new files until they are committed.
    pub scratch: Scratch,
    /// Where the rows are kept for RETURNING, if they are.
    pub returned: Option<Returned>,
    /// And the keys that depart, if a foreign key follows those.
    pub departures: Option<Departures>,
}

impl Job<'_> {
    /// Whether it keeps some of the rows, and so has to see them all on this server.
    pub(crate) fn keeps_rows(&self) -> bool {
        self.returned.is_some() || self.departures.is_some()
    }
}

/// How much a write has done.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub quarantined: u64,
    pub removed_files: usize,
    pub added_files: usize,
}

impl Counts {
    /// The count of a command tag.
    pub fn rows(&self) -> u64 {
        self.inserted + self.updated + self.deleted
    }

    pub(crate) fn of(&self, count: Count) -> u64 {
        match count {
            Count::Inserted => self.inserted,
            Count::Updated => self.updated,
            Count::Deleted => self.deleted,
        }
    }
}

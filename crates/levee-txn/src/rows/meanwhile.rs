//! What the commits that a draft has not seen did to rows.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use levee_delta::{Commit, DataFile, Footprint, Snapshot, Version, lost_to};
use levee_error::{Class, Result};

use super::part::Part;
use crate::Draft;

/// The conditions are tried on so many parts at once.
const MAX_UNCHECKED_PARTS: usize = 1024;

/// It is told of each commit in order.
pub(crate) struct Meanwhile<'a> {
    draft: &'a Draft,
    seen: &'a Snapshot,
    /// The files that they have added, by key. A `remove` action has no statistics, and these do.
    added: HashMap<String, Arc<DataFile>>,
    unchecked: Vec<Part>,
    /// The commit that each of those is from.
    authors: Vec<(Version, Arc<Commit>)>,
    moves: Moves,
}

/// The keys of the files that rows were moved between.
#[derive(Default)]
pub(crate) struct Moves {
    pub from: BTreeSet<String>,
    pub to: BTreeSet<String>,
}

impl<'a> Meanwhile<'a> {
    pub(crate) fn new(draft: &'a Draft, seen: &'a Snapshot) -> Self {
        let (added, unchecked, authors, moves) = Default::default();
        Self { draft, seen, added, unchecked, authors, moves }
    }

    /// Fails, now or in [`Self::finish`], if the commit has added or taken away a row that the draft has read.
    pub(crate) async fn add(&mut self, version: Version, winner: &Arc<Commit>, ours: &Footprint<'_>) -> Result<()> {
        let mut removed = Vec::new();
        for remove in &winner.removes {
            let named = DataFile::removed_by(remove);
            let later = self.added.remove(&named.key()).filter(|file| file.is_same(&named));
            match remove.data_change {
                true => removed.push(later.or_else(|| self.seen.file_removed_by(remove).cloned()).unwrap_or(named)),
                false => drop(self.moves.from.insert(named.key())),
            }
        }
        let (added, moved): (Vec<_>, Vec<_>) = winner.adds.iter().cloned().partition(|file| file.add.data_change);
        self.moves.to.extend(moved.iter().map(|file| file.key()));
        if self.draft.has_read() {
            self.added.extend(winner.adds.iter().map(|file| (file.key(), file.clone())));
            if !ours.may_precede(winner) {
                self.unchecked.extend(Part::all_of(&removed, &added));
                self.authors.resize(self.unchecked.len(), (version, winner.clone()));
            }
        }
        if self.unchecked.len() < MAX_UNCHECKED_PARTS { Ok(()) } else { self.check(ours).await }
    }

    async fn check(&mut self, ours: &Footprint<'_>) -> Result<()> {
        let (parts, authors) = (std::mem::take(&mut self.unchecked), std::mem::take(&mut self.authors));
        if parts.is_empty() {
            return Ok(());
        }
        let Some(position) = self.draft.find_read(&parts, ours.has_stale_types()).await? else { return Ok(()) };
        let (class, what) = match parts[position].are_new {
            true => (Class::ConcurrentAppend, "added a row that this transaction would have read"),
            false => (Class::ConcurrentDeleteRead, "changed or deleted a row that this transaction read"),
        };
        let (version, winner) = &authors[position];
        Err(lost_to(*version, &winner.info, class, what))
    }

    pub(crate) async fn finish(mut self, ours: &Footprint<'_>) -> Result<Moves> {
        self.check(ours).await.map(|()| self.moves)
    }
}

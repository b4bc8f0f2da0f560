//! Which drafts may share a version.

use std::sync::Arc;

use crate::Draft;

impl Draft {
    /// Whether this is a blind append that has written no file yet.
    pub(crate) fn is_buffered_append(&self) -> bool {
        self.is_blind_append()
            && !self.sets_metadata
            && self.adds.is_empty()
            && self.change_files.is_empty()
            && self.txns.is_empty()
    }

    /// Whether it updates or deletes rows, is judged by those, and leaves every key as it is.
    pub(crate) fn only_changes_rows(&self) -> bool {
        let (definition, touched) = (&self.snapshot.definition, &self.keys.touched);
        let mut keys = definition.properties.enforced_keys();
        self.judges_rows()
            && !(self.removes.is_empty() || self.moves_rows() || self.keys.is_guard)
            && self.txns.is_empty()
            && !keys.any(|key| touched.deletes || touched.gains(&definition.columns_of(&key)))
    }

    /// Whether one entry could speak for both.
    pub(crate) fn is_alike(&self, other: &Self) -> bool {
        self.user == other.user
            && self.note() == other.note()
            && self.online.is_on == other.online.is_on
            && (Arc::ptr_eq(&self.snapshot.metadata, &other.snapshot.metadata)
                || (self.snapshot.id() == other.snapshot.id() && self.snapshot.definition == other.snapshot.definition))
    }

    /// Takes over what the entry has to say of another draft.
    pub(crate) fn absorb_record(&mut self, other: &Self) {
        self.raise_isolation(other.isolation);
        self.online.filled.extend(&other.online.filled);
        self.operations.extend(other.operations.iter().cloned());
        self.taken = self.taken.joined(&other.taken, &self.snapshot.definition);
    }

    /// Takes over the rows of another blind append, if the two can share a version and a file.
    pub(crate) fn try_merge(&mut self, other: &Self) -> bool {
        // Each was last judged at its own version, and both have to be from the earlier.
        let seen = [self.caught_up(), other.caught_up()].into_iter().flatten().min_by_key(|seen| seen.version);
        let shares = self.is_buffered_append() && other.is_buffered_append() && self.is_alike(other);
        if shares {
            self.online.caught_up = seen.cloned();
            self.buffered.extend(other.buffered.iter().cloned());
            self.absorb_record(other);
        }
        shares
    }
}

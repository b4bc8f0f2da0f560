//! Conflicts by row, on a table with row tracking and deletion vectors.
//!
//! There, a commit that has touched the same files as a draft need not be in its way. Two things are left to do:
//!
//! 1. `meanwhile`: the draft's conditions are tried on the very rows that such commits have added and taken away.
//! 2. `rebase`: the draft's actions are made to fit the files as they are now.
//!
//! ```text
//!              the draft has           meanwhile            the draft commits
//! DELETE       a, less row 1           a lost row 2         a, less rows 1 and 2
//! DELETE       a, less row 1           a + b became c       c, less the row with that id
//! OPTIMIZE     a + b become c          a lost row 2         c, less the row with that id
//! ```
//!
//! Invariant: a row is deleted at most once. Whoever comes second, and misses the row that it meant, fails.

mod meanwhile;
mod part;
mod rebase;

pub(crate) use meanwhile::{Meanwhile, Moves};

use crate::Draft;

impl Draft {
    /// Whether it is judged by rows. One that changes the definition or replaces all rows still goes by files, and so
    /// does one that both moves rows and changes them.
    pub(crate) fn judges_rows(&self) -> bool {
        let moves = self.removes.values().filter(|(_, changes_data)| !changes_data).count();
        self.base.as_ref().is_some_and(|base| base.definition.properties.conflicts_by_row())
            && !(self.sets_metadata || self.replaces_all_rows || self.mixes_moved_rows)
            && (moves == 0 || moves == self.removes.len())
    }

    /// Whether it takes files out only to put their rows in others.
    pub(crate) fn moves_rows(&self) -> bool {
        self.removes.values().any(|(_, changes_data)| !changes_data)
    }
}

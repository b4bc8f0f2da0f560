//! The rows that a table has gained and lost between two states.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use imbl::Vector;
use levee_data::RowSet;
use levee_delta::{DataFile, Snapshot};
use levee_schema::Definition;
use levee_store::Folder;

use crate::change::Touched;

type Files = Vec<Arc<DataFile>>;

/// A table as a transaction has it at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    pub table: Folder,
    pub snapshot: Snapshot,
    /// The rows that are in no file yet.
    pub buffered: Vector<RecordBatch>,
}

/// A row that was only moved to another file is on both sides.
pub(crate) struct Delta {
    pub added: Arc<RowSet>,
    pub removed: Arc<RowSet>,
}

/// What a draft would commit.
#[derive(Clone, Debug)]
pub(crate) struct Staged {
    pub table: Folder,
    pub definition: Arc<Definition>,
    pub added: Files,
    pub removed: Files,
    pub rows: Vec<RecordBatch>,
    pub touched: Touched,
    pub is_guard: bool,
    /// Whether it gives old rows new values by a conversion.
    pub converts: bool,
}

impl Contents {
    pub(crate) fn rows(&self) -> Arc<RowSet> {
        let (files, rows) =
            (self.snapshot.unordered_files().cloned().collect(), self.buffered.iter().cloned().collect());
        Arc::new(RowSet::new(self.table.clone(), self.snapshot.definition.clone(), files, rows))
    }

    pub(super) fn since(&self, before: &Self) -> Delta {
        let is_same =
            |(a, b): &(&RecordBatch, &RecordBatch)| a.columns().iter().zip(b.columns()).all(|(a, b)| Arc::ptr_eq(a, b));
        let shared = self.buffered.iter().zip(&before.buffered).take_while(is_same).count();
        let only_in = |own: &Self, other: &Self| {
            let rows = own.buffered.iter().skip(shared).cloned().collect();
            (own.snapshot.definition.clone(), own.snapshot.files_not_in(&other.snapshot), rows)
        };
        Delta::of(&self.table, only_in(self, before), only_in(before, self))
    }
}

impl Delta {
    /// Each side is its definition, its files and its other rows.
    pub(super) fn of(
        table: &Folder,
        (new, added, added_rows): (Arc<Definition>, Files, Vec<RecordBatch>),
        (old, removed, removed_rows): (Arc<Definition>, Files, Vec<RecordBatch>),
    ) -> Self {
        Self {
            added: Arc::new(RowSet::new(table.clone(), new, added.clone(), added_rows).without(&removed)),
            removed: Arc::new(RowSet::new(table.clone(), old, removed, removed_rows).without(&added)),
        }
    }

    /// As if all these rows were new.
    pub(super) fn adding(rows: &Arc<RowSet>) -> Self {
        Self { added: rows.clone(), removed: Arc::new(rows.emptied()) }
    }
}

impl Staged {
    /// The rows that the table would have if this followed a version.
    pub(super) fn after(&self, latest: &Snapshot) -> Arc<RowSet> {
        let files = self.untouched(latest.unordered_files().cloned()).chain(self.added.iter().cloned()).collect();
        Arc::new(RowSet::new(self.table.clone(), self.definition.clone(), files, self.rows.clone()))
    }

    /// Some of the table's files, each without the rows that this deletes.
    pub(super) fn left_of(&self, files: Files) -> Files {
        let keys: HashSet<_> = files.iter().map(|file| file.key()).collect();
        let marked = self.added.iter().filter(|file| keys.contains(&file.key())).cloned();
        self.untouched(files.into_iter()).chain(marked).collect()
    }

    /// Those of some files that it leaves as they are.
    fn untouched(&self, files: impl Iterator<Item = Arc<DataFile>>) -> impl Iterator<Item = Arc<DataFile>> {
        let own: HashSet<_> = self.removed.iter().chain(&self.added).map(|file| file.key()).collect();
        files.filter(move |file| own.is_empty() || !own.contains(&file.key()))
    }
}

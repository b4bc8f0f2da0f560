//! What one statement does to one table. It is the only thing that a transaction stages.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use levee_delta::{Continuity, DataFile, Marks, Operation};
use levee_schema::{Definition, Field};

use crate::Conversion;

/// Rows wait in memory up to this size, so that many small writes can share one file.
pub(crate) const MAX_BUFFERED_BYTES: usize = 4 << 20;

/// The parts of a change, in the order in which they take effect. Its files are written, and nothing refers to them
/// yet.
#[derive(Default)]
pub struct TableChange {
    /// Whether all present rows go. That counts as reading all of them.
    pub replaces_all: bool,
    /// Files that take the place of others.
    pub swaps: Vec<Swap>,
    /// The table's new definition, under which the new files and rows were made.
    pub definition: Option<Arc<Definition>>,
    /// A few appended rows that are in no file yet. [`Self::can_hold`] says how few.
    pub rows: Option<RecordBatch>,
    /// How far applications have written to the table, each in its own count.
    pub app_versions: Vec<(String, i64)>,
    /// What the new definition does to the columns.
    pub continuity: Continuity,
    /// If old rows were written to the new files: the ids of the columns and fields that they still have, dropped ones
    /// included.
    pub kept_columns: Option<BTreeSet<i64>>,
    /// On an online table, the ids of the columns and fields in which the statement has put a value.
    pub filled: BTreeSet<i64>,
    /// What has to be done with the files that others commit before this does.
    pub arrivals: Option<Arrivals>,
    /// The statement, as the history will show it.
    pub operation: Option<Operation>,
    /// What it does to rows, if that is less than its files suggest.
    pub touched: Option<Touched>,
    /// The names of the keys that all the table's rows are checked against, whoever wrote them.
    pub validated_keys: Vec<String>,
    /// How far its rows have taken Databricks's identity columns, if they were not numbered here.
    pub marks: Marks,
    /// The feature that leaves the protocol.
    pub dropped_feature: Option<String>,
    /// Whether it would deal with a repeated key if it ran again. Losing a race for one is then SQLSTATE 40001.
    pub expects_repeats: bool,
}

/// What some changes may have done to a table's rows. A key that they have left alone needs no check.
#[derive(Clone, Debug, Default)]
pub struct Touched {
    /// Whether rows were added.
    pub inserts: bool,
    /// Whether rows were taken away.
    pub deletes: bool,
    /// The physical names of the columns that were assigned in rows that stay.
    pub updates: BTreeSet<String>,
}

impl Touched {
    pub(crate) fn include(&mut self, other: &Self) {
        self.inserts |= other.inserts;
        self.deletes |= other.deletes;
        self.updates.extend(other.updates.iter().cloned());
    }

    pub(crate) fn updates_any(&self, columns: &[Field]) -> bool {
        columns.iter().any(|column| self.updates.contains(column.physical_name()))
    }

    /// Whether a table of this definition may have lost a key that a foreign key could refer to.
    pub fn may_lose_keys(&self, table: &Definition) -> bool {
        let mut keys = table.properties.enforced_keys().filter(|key| key.is_unique());
        keys.any(|key| self.deletes || self.updates_any(&table.columns_of(&key)))
    }

    /// Whether the table may have new values in these columns.
    pub(crate) fn gains(&self, columns: &[Field]) -> bool {
        self.inserts || self.updates_any(columns)
    }
}

impl TableChange {
    pub(crate) fn touches(&self) -> Touched {
        let changing = || self.swaps.iter().filter(|swap| !matches!(swap.rows, DataChange::None));
        self.touched.clone().unwrap_or_else(|| Touched {
            inserts: self.rows.is_some() || changing().any(|swap| !swap.added.is_empty()),
            deletes: self.replaces_all || changing().any(|swap| !swap.removed.is_empty()),
            updates: BTreeSet::new(),
        })
    }

    /// Whether rows are few enough to be staged without a file.
    pub fn can_hold(rows: &RecordBatch) -> bool {
        rows.get_array_memory_size() <= MAX_BUFFERED_BYTES
    }
}

/// What a statement that has gone through every row needs of the rows that arrive before its commit.
///
/// On an online table that is seen to at the commit. On any other, the statement counts as having read everything.
#[derive(Clone, Debug)]
pub enum Arrivals {
    /// They have to meet the new constraints.
    Checked,
    /// The same, for the undo of a change.
    Restored {
        /// The paths to the columns and fields that go, and must have no value.
        emptied: Vec<Vec<Field>>,
        /// The ids of those that return, and must not lose theirs.
        returning: Vec<i64>,
    },
    /// They are converted too. The change has a swap for each group of files that was.
    Converted(Conversion),
}

/// Some of a table's files, and those that come in their place. Either list may be empty.
///
/// The added files hold only inserted rows if the removed ones did, or if there are none.
pub struct Swap {
    /// Files that the table has, as the transaction sees it.
    pub removed: Vec<Arc<DataFile>>,
    /// Files that it lacks.
    pub added: Vec<Arc<DataFile>>,
    /// What that means for its rows.
    pub rows: DataChange,
}

impl Swap {
    /// Deletes the rows of some files, and inserts those of others.
    pub fn of_rows(removed: Vec<Arc<DataFile>>, added: Vec<Arc<DataFile>>) -> Self {
        Self { removed, added, rows: DataChange::WholeFiles }
    }
}

/// What a swap of files means for the table's rows, and so for its change data feed.
pub enum DataChange {
    /// The same rows in other files.
    None,
    /// The removed files' rows are deleted and the added files' rows inserted.
    WholeFiles,
    /// Some rows changed, as these change data files tell.
    Rows(Vec<Arc<DataFile>>),
}

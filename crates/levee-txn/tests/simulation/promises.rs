//! Which value each cell of an online table must hold, given what its writers and those who altered it were told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use levee_schema::{Definition, Field};
use parking_lot::Mutex;

use crate::ledger::Ledger;
use crate::rules::{STEP, forbidding};

/// Starts the names of the columns that writers add. Several may add one, and nobody renames or drops it.
pub(crate) const EVOLVED: &str = "evolved";

/// What a column is known by, whatever it is called.
pub(crate) fn identity(column: &Field) -> String {
    if column.name.starts_with(EVOLVED) { &column.name } else { column.physical_name() }.to_owned()
}

/// How often a table was converted, which its comment says.
pub(crate) fn generation(definition: &Definition) -> i64 {
    definition.comment.as_ref().map_or(0, |count| count.parse().unwrap())
}

/// When a commit was asked for, and when it was acknowledged, if it was.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub asked: i64,
    pub acknowledged: Option<i64>,
}

impl Span {
    fn precedes(self, other: Self) -> bool {
        self.acknowledged.is_some_and(|end| end < other.asked)
    }
}

/// One row, as its writer has made it.
#[derive(Debug)]
pub(crate) struct Written {
    /// By identity, for each column that the writer knew.
    pub cells: BTreeMap<String, Option<i64>>,
    pub commit: Span,
}

#[derive(Debug, Default)]
pub(crate) struct Promises {
    pub ledger: Arc<Ledger>,
    clock: AtomicI64,
    /// By table and number.
    pub rows: Mutex<BTreeMap<(&'static str, i64), Written>>,
    /// By identity, the commits that add a column and those that drop one.
    pub added: Mutex<BTreeMap<String, Span>>,
    pub dropped: Mutex<Vec<(String, Span)>>,
}

impl Promises {
    /// A number that is greater than any before it.
    pub(crate) fn tick(&self) -> i64 {
        self.clock.fetch_add(1, Ordering::SeqCst) + 1
    }

    /// Judges a table's rows, each of which has a value for each column.
    pub(crate) fn check(&self, table: &'static str, definition: &Definition, rows: &[Vec<Option<i64>>]) {
        let (written, added) = (self.rows.lock(), self.added.lock());
        for row in rows {
            let (number, amount) = (row[0].unwrap(), row[1].unwrap());
            assert_eq!(amount, number % STEP + STEP * generation(definition), "row {number} is converted otherwise");
            let broken = definition.properties.checks().find(|(_, text)| *text == forbidding(amount % STEP));
            assert_eq!(broken, None, "row {number} breaks a constraint");
            let Written { cells, commit } = &written[&(table, number)];
            for (column, found) in definition.columns.iter().zip(row).skip(2) {
                let default = column.default().map(|text| text.parse().unwrap());
                let allowed = match (cells.get(&identity(column)), added.get(&identity(column))) {
                    (Some(cell), _) => [*cell; 2],
                    (None, Some(adding)) if adding.precedes(*commit) => [default; 2],
                    (None, Some(adding)) if commit.precedes(*adding) => [None; 2],
                    (None, _) => [None, default],
                };
                assert!(allowed.contains(found), "row {number} has {found:?} in {}, not {allowed:?}", column.name);
            }
            for (identity, drop) in &*self.dropped.lock() {
                let is_lost = drop.precedes(*commit)
                    && cells.get(identity).is_some_and(|cell| cell.is_some_and(|value| value > 0));
                assert!(!is_lost, "row {number} was taken with a value for a column that was gone");
            }
        }
    }
}

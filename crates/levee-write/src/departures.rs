//! The keys that an UPDATE or a DELETE takes from its table, for the foreign keys that follow them.

use arrow::array::{ArrayRef, RecordBatch};
use levee_error::Result;
use levee_memory::Share;
use levee_plan::{Assignment, Departed};
use levee_schema::{Definition, Field};
use levee_values::Arrow;

use crate::returned::Returned;

/// Some columns of the rows that were deleted so far, and of those in which one of them was assigned.
#[derive(Clone)]
pub(crate) struct Departures {
    columns: Vec<Field>,
    deleted: Returned,
    updated: Returned,
}

impl Departures {
    pub(crate) fn new(columns: Vec<Field>, memory: &Share) -> Self {
        let kept = || Returned::new(memory, "keys that other tables refer to");
        Self { columns, deleted: kept(), updated: kept() }
    }

    fn positions(&self, stored: &Definition) -> Vec<usize> {
        let position = |column: &Field| stored.columns.iter().position(|own| own.is_same_column(column));
        self.columns.iter().filter_map(position).collect()
    }

    /// The rows have the columns of `stored`.
    pub(crate) fn note_deleted(&self, old: &RecordBatch, stored: &Definition) -> Result<()> {
        self.deleted.keep(&old.project(&self.positions(stored)).or_internal()?)
    }

    pub(crate) fn note_updated(
        &self,
        rows: [&RecordBatch; 2],
        assignments: &[Assignment],
        stored: &Definition,
    ) -> Result<()> {
        let positions = self.positions(stored);
        if !assignments
            .iter()
            .filter_map(|assignment| assignment.path.first())
            .any(|assigned| positions.contains(assigned))
        {
            return Ok(());
        }
        let columns =
            rows.iter().flat_map(|rows| positions.iter().map(|position| ("", ArrayRef::clone(rows.column(*position)))));
        self.updated.keep(&RecordBatch::try_from_iter(columns).or_internal()?)
    }

    pub(crate) fn take(self) -> Vec<Departed> {
        let departed = |(rows, is_update): (Returned, bool)| Departed {
            columns: self.columns.clone(),
            rows: rows.take(),
            is_update,
        };
        [(self.deleted.clone(), false), (self.updated.clone(), true)].map(departed).into()
    }
}

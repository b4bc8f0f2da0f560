//! How far a transaction has taken the identity columns that Databricks makes.

use std::sync::Arc;

use levee_delta::Marks;
use levee_schema::Definition;
use parking_lot::Mutex;

/// Shared, since a statement notes its numbers while it runs. A mark that is too far only leaves a gap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Taken(Arc<Mutex<Marks>>);

impl Taken {
    pub(crate) fn marks(&self) -> Marks {
        self.0.lock().clone()
    }

    /// Moves the marks of a table's columns on, and never back.
    pub(crate) fn note(&self, marks: Marks, table: &Definition) {
        for (column, mark) in marks {
            if let Some(identity) = table.physical_column(&column).and_then(|column| column.delta_identity()) {
                self.0.lock().entry(column).and_modify(|known| *known = identity.further(*known, mark)).or_insert(mark);
            }
        }
    }

    /// New marks that cover both.
    pub(crate) fn joined(&self, other: &Self, table: &Definition) -> Self {
        let both = Self(Arc::new(Mutex::new(self.marks())));
        both.note(other.marks(), table);
        both
    }
}

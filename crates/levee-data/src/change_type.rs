//! The column that says what happened to a row of the change data feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use levee_schema::{DataType, Field};

/// The name of the column.
pub const CHANGE_TYPE: &str = "_change_type";

/// What happened to a row. An update gives two rows, one from before it and one from after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeType {
    /// Shown as `insert`.
    Insert,
    /// Shown as `delete`.
    Delete,
    /// Shown as `update_preimage`.
    BeforeUpdate,
    /// Shown as `update_postimage`.
    AfterUpdate,
}

impl ChangeType {
    /// A `_change_type` column that has this value in each of its rows.
    pub fn column(self, rows: usize) -> ArrayRef {
        let name = match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
            Self::BeforeUpdate => "update_preimage",
            Self::AfterUpdate => "update_postimage",
        };
        Arc::new(StringArray::from_iter_values(std::iter::repeat_n(name, rows)))
    }
}

/// The `_change_type` column, which follows the table's own in a change data file.
pub fn change_type_field() -> Field {
    Field::new(CHANGE_TYPE, DataType::String)
}

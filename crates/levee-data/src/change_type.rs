//! The column that says what happened to a row of the change data feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use levee_schema::{DataType, Field};

pub const CHANGE_TYPE: &str = "_change_type";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeType {
    Insert,
    Delete,
    BeforeUpdate,
    AfterUpdate,
}

impl ChangeType {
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

pub fn change_type_field() -> Field {
    Field::new(CHANGE_TYPE, DataType::String)
}

//! This file finds the code that makes a system table's rows, by the table's name.

use super::rows::Contents;
use super::{information, relations, routines, sequences, server};
use crate::SystemTable;

/// A table of things that Levee does not have is empty.
pub(crate) fn contents_of(table: &SystemTable) -> Contents {
    let found = relations::contents(table.name).or_else(|| server::contents(table.name));
    let found = found.or_else(|| routines::contents(table.name));
    found.or_else(|| sequences::contents(table.name)).or_else(|| information::contents(table.name)).unwrap_or_default()
}

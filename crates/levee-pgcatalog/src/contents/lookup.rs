//! This file finds the code that makes a system table's rows, by the table's name.

use super::rows::Contents;
use super::{information, relations, roles, routines, sequences, server};
use crate::SystemTable;

/// A table of things that Levee does not have is empty.
pub(crate) fn contents_of(table: &SystemTable) -> Contents {
    let files = [
        relations::contents,
        server::contents,
        roles::contents,
        routines::contents,
        sequences::contents,
        information::contents,
    ];
    files.into_iter().find_map(|contents| contents(table.name)).unwrap_or_default()
}

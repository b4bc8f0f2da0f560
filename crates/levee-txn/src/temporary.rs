//! A connection's temporary tables and views.
//!
//! Such a table is a draft that is never committed. Each transaction borrows the drafts, and hands them back if it
//! commits. Their files lie in the server's temporary folder, and go when the last draft does.

use std::collections::BTreeMap;
use std::sync::Arc;

use levee_catalog::{Edit, NameKey, Names, Oid};
use levee_error::Result;
use levee_store::{Folder, parse_location, temporary_file_error, temporary_folder};
use tempfile::TempDir;

use crate::Participant;

/// One connection's temporary tables and views. The default has none.
#[derive(Clone, Debug)]
pub struct TemporaryTables {
    pub(crate) names: Names,
    pub(crate) tables: BTreeMap<NameKey, Participant>,
    /// The tables that end with the transaction.
    pub on_commit_drop: Vec<Oid>,
}

impl Default for TemporaryTables {
    fn default() -> Self {
        Self { names: Names::temporary(), tables: BTreeMap::new(), on_commit_drop: Vec::new() }
    }
}

impl TemporaryTables {
    /// What is left after a commit.
    pub fn committed(mut self) -> Self {
        for oid in std::mem::take(&mut self.on_commit_drop) {
            let gone = self.names.with_dependent_views(oid).into_iter().chain(self.names.sequences_of(oid));
            for entry in gone.cloned().collect::<Vec<_>>() {
                self.tables.remove(&entry.name.key());
                self.names.apply(&Edit::Drop(entry.name, entry.id)).ok();
            }
        }
        self
    }
}

pub(crate) fn new_folder() -> Result<(Folder, Arc<TempDir>)> {
    let directory = TempDir::with_prefix_in("table-", temporary_folder()?).map_err(temporary_file_error)?;
    Ok((Folder::open(parse_location(&directory.path().to_string_lossy())?)?, Arc::new(directory)))
}

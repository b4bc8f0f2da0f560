//! A connection's temporary tables and views.
//!
//! Such a table is a draft that is never committed. Each transaction borrows the drafts, and hands them back if it
//! commits. Their files lie in the machine's folder for temporary files, and go when the last draft does.

use std::collections::BTreeMap;
use std::sync::Arc;

use levee_schema::{Result, error};
use levee_store::{Folder, parse_location};
use tempfile::TempDir;

use crate::entry::Key;
use crate::{Edit, Names, Oid, Participant};

#[derive(Clone, Debug)]
pub struct Temporary {
    pub(crate) names: Names,
    pub(crate) tables: BTreeMap<Key, Participant>,
    /// The tables that end with the transaction.
    pub on_commit_drop: Vec<Oid>,
}

impl Default for Temporary {
    fn default() -> Self {
        Self { names: Names::temporary(), tables: BTreeMap::new(), on_commit_drop: Vec::new() }
    }
}

impl Temporary {
    /// What is left after a commit.
    pub fn committed(mut self) -> Self {
        for oid in std::mem::take(&mut self.on_commit_drop) {
            for entry in self.names.with_readers(oid).into_iter().cloned().collect::<Vec<_>>() {
                self.tables.remove(&entry.name.key());
                self.names.apply(&Edit::Drop(entry.name, entry.id)).ok();
            }
        }
        self
    }
}

pub(crate) fn new_folder() -> Result<(Folder, Arc<TempDir>)> {
    let directory = TempDir::with_prefix("levee-");
    let directory = directory.map_err(|cause| error!(Storage, "Cannot make a temporary folder: {cause}"))?;
    Ok((Folder::open(parse_location(&directory.path().to_string_lossy())?)?, Arc::new(directory)))
}

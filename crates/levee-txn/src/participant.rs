//! One table as a transaction uses it.

use std::sync::Arc;

use levee_catalog::{Edit, Kind, TableEntry};
use levee_delta::{Log, Operation, Snapshot};
use levee_error::{Result, error};
use levee_schema::Key;
use levee_store::now_millis;
use tempfile::TempDir;
use tokio::sync::OwnedRwLockReadGuard;

use crate::pins::Pin;
use crate::{Draft, Table};

/// A table that a transaction uses.
#[derive(Clone, Debug)]
pub struct Participant {
    /// The catalog's entry, under the name that the table has in this transaction.
    pub entry: TableEntry,
    /// The server's handle on the table.
    pub table: Arc<Table>,
    /// The pinned snapshot, and what the transaction has read and staged.
    pub draft: Draft,
    /// When the transaction first used it, in milliseconds.
    pub(crate) since: i64,
    /// Only in a transaction block.
    pub(crate) pin: Option<Arc<Pin>>,
    /// By FOR UPDATE or LOCK TABLE.
    pub(crate) is_locked: bool,
    pub(crate) no_vacuum: Option<Arc<OwnedRwLockReadGuard<()>>>,
    pub(crate) _temporary_folder: Option<Arc<TempDir>>,
}

impl Participant {
    pub(crate) fn new(entry: TableEntry, table: Arc<Table>, draft: Draft) -> Self {
        Self {
            entry,
            table,
            draft,
            since: now_millis(),
            pin: None,
            is_locked: false,
            no_vacuum: None,
            _temporary_folder: None,
        }
    }

    /// The table's log, and the version that the transaction has pinned. Fails if the table has no version yet.
    pub fn committed(&self) -> Result<(Log, Arc<Snapshot>)> {
        let name = &self.entry.name;
        let until = if name.schema.is_temporary() { "as it is temporary" } else { "until this transaction commits" };
        let pinned = self.draft.base().ok_or_else(|| error!(VersionNotFound, "{name} has no version {until}."))?;
        Ok((self.table.log.clone(), pinned.clone()))
    }

    /// Call this before choosing files to rewrite or remove. The draft takes in what this server's compaction has done,
    /// and that leaves its files alone until the transaction ends.
    pub async fn block_compaction(&mut self) {
        if let Some(pin) = &self.pin {
            let compactions = self.table.pins.lock().await.freeze(pin);
            compactions.iter().for_each(|(version, merges)| self.draft.adopt(*version, merges));
        }
    }

    /// The same before an UPDATE, a DELETE or a MERGE, which need not if conflicts go by rows.
    pub async fn prepare_to_change_rows(&mut self) {
        if !self.draft.judges_rows() {
            self.block_compaction().await;
        }
    }

    /// Keeps this server's VACUUM off the table until the transaction ends.
    pub async fn block_vacuum(&mut self) {
        self.no_vacuum = Some(Arc::new(self.table.vacuum_lock.clone().read_owned().await));
    }

    /// The keys that its rows are held to. A foreign key of an external table is not, since that takes no guard.
    pub fn enforced_keys(&self) -> Vec<Key> {
        let holds = |key: &Key| key.is_unique() || !matches!(self.entry.kind, Kind::External(_));
        self.draft.snapshot.definition.properties.enforced_keys().filter(holds).collect()
    }

    /// Gives the table a part in the commit even if it does not change, so that its rows are checked there.
    pub(crate) fn guard(&mut self) {
        if self.draft.is_empty() {
            self.draft.operations.push_back(Operation::new("CHECK FOREIGN KEY"));
        }
        self.draft.keys.is_guard = true;
    }

    /// Has the commit fail if another has changed what the transaction reads of this table, whatever its isolation.
    pub fn lock(&mut self) {
        self.is_locked = true;
    }

    /// Whoever reads a table and then takes its name away means to replace it. A write that came between would be lost.
    pub(crate) fn needs_write_barrier(&self) -> bool {
        self.entry.kind == Kind::Managed
            && self.draft.base().is_some()
            && self.draft.has_read()
            && self.draft.check_writable().is_ok()
    }

    pub(crate) fn with_write_barrier(mut self, operation: &'static str) -> Self {
        self.draft.touch_metadata(Operation::new(operation));
        self
    }

    pub(crate) fn summary_update(&self) -> Option<Edit> {
        self.entry.summary_update(&self.draft.definition())
    }

    pub(crate) fn changes_existing_table(&self) -> bool {
        self.draft.base().is_some() && !self.draft.is_empty()
    }
}

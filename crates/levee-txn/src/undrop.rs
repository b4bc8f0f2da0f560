//! Giving a dropped managed table its name back, while its files are still there.

use levee_catalog::{Edit, TableEntry};
use levee_error::{Result, refuse};

use crate::sweep::is_expired;
use crate::{Transaction, Warehouse};

impl Transaction {
    /// The tables that can be undropped, each with when it was dropped, the latest first.
    pub fn dropped(&self) -> Vec<(&TableEntry, i64)> {
        self.names().dropped().into_iter().filter(|(_, at)| !is_expired(*at)).collect()
    }

    /// Brings one of them back. Fails as [`Self::edit`] does.
    pub fn undrop(&mut self, entry: TableEntry) -> Result<()> {
        let id = entry.id;
        if self.exists(&entry.name) {
            refuse!(TableExists, "The table {} already exists.", entry.name);
        }
        self.edit(Edit::Create(entry))?;
        self.edit(Edit::Forget(id))
    }
}

impl Warehouse {
    /// Refuses to commit the undrop of a table whose files may be on their way out by now.
    pub(crate) fn check_undrop(&self, edits: &[Edit]) -> Result<()> {
        for pair in edits.windows(2) {
            if let [Edit::Create(entry), Edit::Forget(id)] = pair
                && !edits.iter().any(|edit| matches!(edit, Edit::Retire(dropped, _) if dropped == id))
                && !self.journal.cached().retired().any(|(retired, at)| retired == *id && !is_expired(at))
            {
                refuse!(TableNotFound, "{} can no longer be undropped.", entry.name);
            }
        }
        Ok(())
    }
}

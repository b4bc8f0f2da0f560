//! Giving a dropped managed table its name back, while its files are still there.

use levee_catalog::{Edit, TableEntry, TableName};
use levee_delta::Operation;
use levee_error::{Notice, Result, refuse};
use levee_schema::{Definition, Key, free_name, quote_name};

use crate::sweep::is_expired;
use crate::{Participant, Transaction, Warehouse};

impl Transaction {
    /// The tables that can be undropped, each with when it was dropped, the latest first.
    pub fn dropped(&self) -> Vec<(&TableEntry, i64)> {
        self.names().dropped().into_iter().filter(|(_, at)| !is_expired(*at)).collect()
    }

    /// Brings one of them back with its sequences, and returns what the client is told. Fails as [`Self::edit`] does.
    ///
    /// Its parents have not been kept for it meanwhile. So each enforced foreign key comes back as NOT VALID, or not at
    /// all if its parent's key is gone.
    pub async fn undrop(&mut self, entry: TableEntry) -> Result<Vec<Notice>> {
        let (name, mut notices) = (entry.name.clone(), Vec::new());
        if self.exists(&name) {
            refuse!(TableExists, "The table {name} already exists.");
        }
        let own = self.names().dropped_sequences().filter(|sequence| sequence.owner() == Some(entry.oid));
        let sequences: Vec<_> = own.cloned().collect();
        self.edit(Edit::Create(entry.clone()))?;
        self.edit(Edit::Forget(entry.id))?;
        for mut sequence in sequences {
            let is_taken = |free: &str| self.exists(&TableName { name: free.to_owned(), ..name.clone() });
            sequence.name = TableName { name: free_name(&sequence.name.name, is_taken), ..name.clone() };
            self.edit(Edit::Create(sequence))?;
        }
        let definition = self.table(&name).await?.draft.definition();
        definition.relied_on().into_iter().try_for_each(|relied| self.link(&entry, relied))?;
        for key in definition.properties.enforced_keys().collect::<Vec<_>>() {
            let Some(oid) = key.reference().map(|reference| reference.oid).filter(|oid| *oid != entry.oid) else {
                continue;
            };
            let parent = match self.by_oid(oid).map(|parent| parent.name.clone()) {
                Some(parent) => Some(self.table(&parent).await?),
                None => None,
            };
            let parent =
                parent.filter(|parent| parent.draft.definition().parent_columns("", &definition, &key).is_ok());
            let (is_kept, constraint) = (parent.map(Participant::guard).is_some(), quote_name(&key.name));
            notices.push(match is_kept {
                true => Notice::warning(
                    format!(
                        "The foreign key {constraint} is NOT VALID, since parents may have been deleted meanwhile."
                    ),
                    Some(format!("ALTER TABLE {name} VALIDATE CONSTRAINT {constraint}")),
                ),
                false => Notice::warning(
                    format!("The foreign key {constraint} is gone, as is the key that it referred to."),
                    None,
                ),
            });
            let restore = |table: &mut Definition| match is_kept {
                true => table.properties.put_key(&Key { not_valid: true, ..key }),
                false => drop(table.properties.remove_key(&key.name)),
            };
            self.amend(&name, Operation::new("UNDROP TABLE"), restore).await?;
        }
        Ok(notices)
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

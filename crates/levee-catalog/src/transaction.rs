//! A transaction: pinned snapshots, staged drafts and staged edits of names.
//!
//! It becomes visible by exactly one put, which is what makes it atomic:
//! - changes to one existing table, by that table's next log entry;
//! - new tables and changes of names, by the catalog's next entry. New tables are written first, under ids that
//!   nobody else knows.
//!
//! Anything that would need two such puts is refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use levee_log::{Draft, now_millis};
use levee_schema::{Class, Isolation, Result, error, refuse};
use levee_store::Folder;
use tokio::sync::OwnedRwLockReadGuard;
use uuid::Uuid;

use crate::names::Key;
use crate::{Edit, Names, Table, TableEntry, TableName, Warehouse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// One statement, which the server can run again.
    Statement,
    /// Several, which only the client can.
    Block,
}

/// A table that a transaction uses.
#[derive(Clone, Debug)]
pub struct Participant {
    pub entry: TableEntry,
    pub table: Arc<Table>,
    pub draft: Draft,
    _in_use: Option<Arc<()>>,
    no_vacuum: Option<Arc<OwnedRwLockReadGuard<()>>>,
}

/// A clone is a savepoint.
#[derive(Clone, Debug)]
pub struct Transaction {
    warehouse: Arc<Warehouse>,
    user: String,
    scope: Scope,
    isolation: Isolation,
    names: Names,
    edits: Vec<Edit>,
    participants: BTreeMap<Key, Participant>,
}

impl Transaction {
    pub fn new(warehouse: Arc<Warehouse>, user: &str, scope: Scope) -> Self {
        let (names, edits, participants) = Default::default();
        Self { warehouse, user: user.to_owned(), scope, isolation: Isolation::default(), names, edits, participants }
    }

    pub fn raise_isolation(&mut self, isolation: Isolation) {
        self.isolation = self.isolation.max(isolation);
    }

    /// Starts a statement by catching up with the catalog. A clash with our own edits is left for the commit.
    pub async fn refresh_names(&mut self) -> Result<()> {
        let mut names = self.warehouse.names().await?;
        if self.edits.iter().all(|edit| names.apply(edit).is_ok()) {
            self.names = names;
        }
        Ok(())
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn exists(&self, name: &TableName) -> bool {
        self.entry(name).is_ok()
    }

    fn entry(&self, name: &TableName) -> Result<&TableEntry> {
        let pinned = self.participants.get(&name.key()).map(|participant| &participant.entry);
        pinned.or(self.names.table(name)).ok_or_else(|| self.names.no_table(name))
    }

    /// A table as this transaction sees it. The first call pins its snapshot.
    pub async fn table(&mut self, name: &TableName) -> Result<&mut Participant> {
        if !self.participants.contains_key(&name.key()) {
            let entry = self.entry(name)?.clone();
            let table = self.warehouse.table(&entry)?;
            let in_use = if self.scope == Scope::Block { Some(table.users.lock().await.clone()) } else { None };
            let draft = Draft::new(&table.log, Some(table.latest().await?), &self.user);
            self.participants.insert(name.key(), Participant { entry, table, draft, _in_use: in_use, no_vacuum: None });
        }
        self.participants.get_mut(&name.key()).ok_or_else(|| self.names.no_table(name))
    }

    pub fn edit(&mut self, edit: Edit) -> Result<()> {
        self.names.apply(&edit)?;
        self.edits.push(edit);
        Ok(())
    }

    /// Names a new table. Its draft has no base, unless `location` already holds a Delta table.
    pub async fn create_table(&mut self, name: &TableName, location: Option<&Folder>) -> Result<&mut Participant> {
        let location_url = location.map(|folder| folder.url().to_string());
        let entry = TableEntry { id: Uuid::new_v4(), name: name.clone(), location: location_url };
        self.edit(Edit::CreateTable(entry.clone()))?;
        let table = self.warehouse.private_table(&entry)?;
        let base = if location.is_some() { table.log.load().await?.map(Arc::new) } else { None };
        if let (Some(folder), None) = (location, &base)
            && !folder.list().await?.is_empty()
        {
            return Err(error!(LocationNotEmpty, "{} holds files, but no Delta log.", folder.location())
                .with_hint("Use an empty folder: VACUUM would delete files that are not the table's."));
        }
        let draft = Draft::new(&table.log, base, &self.user);
        Ok(self
            .participants
            .entry(name.key())
            .insert_entry(Participant { entry, table, draft, _in_use: None, no_vacuum: None })
            .into_mut())
    }

    pub fn drop_table(&mut self, name: &TableName) -> Result<()> {
        let entry = self.entry(name)?.clone();
        self.edit(Edit::DropTable(entry.clone()))?;
        let dropped = self.participants.remove(&name.key());
        if entry.location.is_some() && dropped.is_some_and(|dropped| dropped.changes_existing_table()) {
            refuse!(Unsupported, "One transaction cannot both change and drop the external table {name}.");
        }
        if entry.location.is_none() { self.edit(Edit::Retire(entry.id, now_millis())) } else { Ok(()) }
    }

    pub fn rename_table(&mut self, name: &TableName, new: &TableName) -> Result<()> {
        let entry = self.entry(name)?.clone();
        let renamed = TableEntry { name: new.clone(), ..entry.clone() };
        // The name may be free in the catalog and yet, to this transaction, still that of a table that it has pinned.
        if new.key() != name.key() && self.exists(new) {
            refuse!(TableExists, "The table {new} already exists.");
        }
        self.edit(Edit::DropTable(entry))?;
        self.edit(Edit::CreateTable(renamed.clone()))?;
        let moved = self.participants.remove(&name.key());
        self.participants.extend(moved.map(|moved| (new.key(), Participant { entry: renamed, ..moved })));
        Ok(())
    }

    /// Drops what was staged since a savepoint. Tables that were pinned since then stay pinned.
    pub fn roll_back_to(&mut self, savepoint: &Self) {
        let later = std::mem::replace(self, savepoint.clone());
        let undone = later.edits.get(self.edits.len()..).unwrap_or_default();
        for (key, pinned) in later.participants {
            if !undone.iter().any(|edit| matches!(edit, Edit::CreateTable(named) if named.id == pinned.entry.id)) {
                self.participants.entry(key).or_insert_with(|| Participant { draft: pinned.draft.cleared(), ..pinned });
            }
        }
    }

    /// Refuses what one put could not make visible.
    pub fn check_atomic(&self) -> Result<()> {
        let mut changed = self.participants.values().filter(|participant| participant.changes_existing_table());
        let Some(first) = changed.next() else { return Ok(()) };
        let other = match changed.next() {
            Some(second) => format!("change {}", second.entry.name),
            None if self.edits.is_empty() => return Ok(()),
            None => "create, drop or rename anything".to_owned(),
        };
        Err(error!(Unsupported, "A transaction that changes {} cannot also {other}.", first.entry.name)
            .with_detail("The two could not be committed at once, and a transaction is never committed in parts.")
            .with_hint("Use separate transactions. Statements that are sent in one message form one transaction."))
    }

    /// Commits, and returns the existing managed table that got a new version, if one did.
    pub async fn commit(self) -> Result<Option<Arc<Table>>> {
        self.check_atomic()?;
        let committed = tokio::spawn(async move {
            if self.edits.is_empty() { self.commit_table().await } else { self.commit_names().await.map(|()| None) }
        });
        committed.await.unwrap_or_else(|cause| Err(error!(CommitUnknown, "The commit was interrupted: {cause}")))
    }

    async fn commit_table(self) -> Result<Option<Arc<Table>>> {
        let changed = self.participants.into_values().find(Participant::changes_existing_table);
        let Some(Participant { entry, table, mut draft, _in_use, no_vacuum: _no_vacuum }) = changed else {
            return Ok(None);
        };
        if self.warehouse.names().await?.table(&entry.name).is_none_or(|present| present.id != entry.id) {
            refuse!(MetadataChanged, "{} was dropped or renamed after this transaction first used it.", entry.name);
        }
        draft.raise_isolation(self.isolation);
        table.commit(draft).await?;
        Ok(entry.location.is_none().then_some(table))
    }

    async fn commit_names(self) -> Result<()> {
        let mut new: Vec<_> = self.participants.into_values().filter(|table| table.draft.base().is_none()).collect();
        // An external log cannot be taken back, so those go last.
        new.sort_by_key(|table| table.entry.location.is_some());
        let managed: Vec<_> = new.iter().filter(|new| new.entry.location.is_none()).map(|new| new.entry.id).collect();
        let outcome = async {
            for Participant { table, draft, .. } in new {
                table.commit(draft).await?;
            }
            self.warehouse.commit(self.edits).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(|cause| cause.class != Class::CommitUnknown) {
            for id in managed {
                self.warehouse.delete_managed(id).await.ok();
            }
        }
        outcome
    }
}

impl Participant {
    /// Keeps this server's VACUUM off the table until the transaction ends.
    pub async fn hold_off_vacuum(&mut self) {
        self.no_vacuum = Some(Arc::new(self.table.sweeping.clone().read_owned().await));
    }

    fn changes_existing_table(&self) -> bool {
        self.draft.base().is_some() && !self.draft.is_empty()
    }
}

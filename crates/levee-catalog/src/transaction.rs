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

use levee_log::{Draft, Log, now_millis};
use levee_schema::{Class, Isolation, Result, error, refuse};
use tempfile::TempDir;
use tokio::sync::OwnedRwLockReadGuard;

use crate::entry::Key;
use crate::{Edit, Kind, Names, Oid, SchemaName, Survey, Table, TableEntry, TableName, Temporary, Warehouse};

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
    _temporary_folder: Option<Arc<TempDir>>,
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
    pub temporary: Temporary,
}

impl Transaction {
    pub fn new(warehouse: Arc<Warehouse>, user: &str, scope: Scope, temporary: Temporary) -> Self {
        let (isolation, names, edits, participants) = Default::default();
        Self { warehouse, user: user.to_owned(), scope, isolation, names, edits, participants, temporary }
    }

    pub fn raise_isolation(&mut self, isolation: Isolation) {
        self.isolation = self.isolation.max(isolation);
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// Whether it has pinned a table or changed a name.
    pub fn has_begun(&self) -> bool {
        !self.participants.is_empty() || !self.edits.is_empty()
    }

    /// Starts a statement by catching up with the catalog. A clash with our own edits is left for the commit.
    pub async fn refresh_names(&mut self) -> Result<()> {
        let mut names = self.warehouse.names().await?;
        if self.edits.iter().all(|edit| names.apply_in_place(edit).is_ok()) {
            self.names = names;
        }
        Ok(())
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The names that a schema is among.
    pub fn names_of(&self, schema: &SchemaName) -> &Names {
        if schema.is_temporary() { &self.temporary.names } else { &self.names }
    }

    fn participants_of(&mut self, name: &TableName) -> &mut BTreeMap<Key, Participant> {
        if name.schema.is_temporary() { &mut self.temporary.tables } else { &mut self.participants }
    }

    pub fn exists(&self, name: &TableName) -> bool {
        self.find(name).is_some()
    }

    pub fn find(&self, name: &TableName) -> Option<&TableEntry> {
        let pinned = self.participants.get(&name.key()).map(|participant| &participant.entry);
        pinned.or(self.names_of(&name.schema).table(name))
    }

    pub fn entry(&self, name: &TableName) -> Result<&TableEntry> {
        self.find(name).ok_or_else(|| self.names_of(&name.schema).no_table(name))
    }

    pub fn by_oid(&self, oid: Oid) -> Option<&TableEntry> {
        let mut pinned = self.participants.values().map(|participant| &participant.entry);
        pinned.find(|entry| entry.oid == oid).or(self.temporary.names.by_oid(oid)).or(self.names.by_oid(oid))
    }

    pub fn survey(&self) -> Survey {
        let own = self.participants.values().chain(self.temporary.tables.values());
        let own = own.map(|table| (table.entry.oid, Arc::new(table.draft.staged().clone())));
        Survey {
            warehouse: self.warehouse.clone(),
            names: self.names.clone(),
            temporary: self.temporary.names.clone(),
            own: own.collect(),
            seen: Default::default(),
        }
    }

    /// A table as this transaction sees it. The first call pins its snapshot.
    pub async fn table(&mut self, name: &TableName) -> Result<&mut Participant> {
        if !self.participants_of(name).contains_key(&name.key()) {
            let entry = self.entry(name)?.clone();
            let table = self.warehouse.table(&entry)?;
            let in_use = if self.scope == Scope::Block { Some(table.users.lock().await.clone()) } else { None };
            let draft = Draft::new(&table.log, Some(table.latest().await?), &self.user);
            self.participants
                .insert(name.key(), Participant { _in_use: in_use, ..Participant::new(entry, table, draft) });
        }
        self.participants_of(name).get_mut(&name.key()).ok_or_else(|| error!(Internal, "{name} was not pinned."))
    }

    pub fn edit(&mut self, edit: Edit) -> Result<()> {
        if let Edit::Create(TableEntry { name, .. })
        | Edit::Redefine(TableEntry { name, .. })
        | Edit::Drop(name, _)
        | Edit::Rename(name, ..) = &edit
            && name.schema.is_temporary()
        {
            return self.temporary.names.apply(&edit);
        }
        self.names.apply(&edit)?;
        self.edits.push(edit);
        Ok(())
    }

    /// Names a new table. Its draft has no base, unless its location already holds a Delta table.
    pub async fn create_table(&mut self, entry: TableEntry) -> Result<&mut Participant> {
        self.edit(Edit::Create(entry.clone()))?;
        let (table, temporary_folder) = match entry.kind {
            Kind::Temporary => {
                let (folder, kept) = crate::temporary::new_folder()?;
                (Table::new(Log::new(folder)?, false), Some(kept))
            }
            _ => (self.warehouse.private_table(&entry)?, None),
        };
        let external = matches!(entry.kind, Kind::External(_));
        let base = if external { table.log.load().await?.map(Arc::new) } else { None };
        if external && base.is_none() && !table.log.table.list().await?.is_empty() {
            return Err(error!(LocationNotEmpty, "{} holds files, but no Delta log.", table.log.table.location())
                .with_hint("Use an empty folder: VACUUM would delete files that are not the table's."));
        }
        let (name, draft) = (entry.name.clone(), Draft::new(&table.log, base, &self.user));
        let created = Participant { _temporary_folder: temporary_folder, ..Participant::new(entry, table, draft) };
        Ok(self.participants_of(&name).entry(name.key()).insert_entry(created).into_mut())
    }

    /// Drops a table or a view.
    pub fn drop_table(&mut self, name: &TableName) -> Result<()> {
        let entry = self.entry(name)?.clone();
        self.edit(Edit::Drop(entry.name, entry.id))?;
        let dropped = self.participants_of(name).remove(&name.key());
        match entry.kind {
            Kind::External(_) if dropped.is_some_and(|dropped| dropped.changes_existing_table()) => {
                refuse!(Unsupported, "One transaction cannot both change and drop the external table {name}.")
            }
            Kind::Managed => self.edit(Edit::Retire(entry.id, now_millis())),
            _ => Ok(()),
        }
    }

    pub fn rename_table(&mut self, name: &TableName, new: &TableName) -> Result<()> {
        let entry = self.entry(name)?.clone();
        if name.schema.is_temporary() != new.schema.is_temporary() {
            refuse!(Unsupported, "A rename cannot move a table into or out of pg_temp.");
        }
        // The name may be free in the catalog and yet, to this transaction, still that of a table that it has pinned.
        if new.key() != name.key() && self.exists(new) {
            refuse!(TableExists, "The table {new} already exists.");
        }
        self.edit(Edit::Rename(entry.name.clone(), entry.id, new.clone()))?;
        let (entry, participants) = (TableEntry { name: new.clone(), ..entry }, self.participants_of(name));
        let moved = participants.remove(&name.key());
        participants.extend(moved.map(|moved| (new.key(), Participant { entry, ..moved })));
        Ok(())
    }

    /// Drops what was staged since a savepoint. Tables that were pinned since then stay pinned.
    pub fn roll_back_to(&mut self, savepoint: &Self) {
        let later = std::mem::replace(self, savepoint.clone());
        let undone = later.edits.get(self.edits.len()..).unwrap_or_default();
        for (key, pinned) in later.participants {
            let named_it = |edit: &Edit| matches!(edit, Edit::Create(TableEntry { id, .. }) | Edit::Rename(_, id, _) if *id == pinned.entry.id);
            if !undone.iter().any(named_it) {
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
        let Some(Participant { entry, table, mut draft, _in_use, no_vacuum: _no_vacuum, .. }) = changed else {
            return Ok(None);
        };
        let names = self.warehouse.names().await?;
        let Some(present) = names.table(&entry.name).filter(|present| present.id == entry.id) else {
            refuse!(MetadataChanged, "{} was dropped or renamed after this transaction first used it.", entry.name)
        };
        let definition = draft.definition();
        draft.raise_isolation(self.isolation);
        table.commit(draft).await?;
        if let Some(edit) = present.summarizing(&definition)
            && let Err(cause) = self.warehouse.commit(vec![edit]).await
        {
            tracing::warn!(table = %entry.name, %cause, "listings show the table's old comment and keys");
        }
        Ok((entry.kind == Kind::Managed).then_some(table))
    }

    async fn commit_names(mut self) -> Result<()> {
        let named = self.participants.values().filter(|table| {
            self.edits.iter().any(|edit| matches!(edit, Edit::Create(created) if created.id == table.entry.id))
        });
        let summaries: Vec<_> = named.filter_map(|table| table.entry.summarizing(&table.draft.definition())).collect();
        self.edits.extend(summaries);
        let mut new: Vec<_> = self.participants.into_values().filter(|table| table.draft.base().is_none()).collect();
        // An external log cannot be taken back, so those go last.
        new.sort_by_key(|table| table.entry.kind != Kind::Managed);
        let managed: Vec<_> =
            new.iter().filter(|new| new.entry.kind == Kind::Managed).map(|new| new.entry.id).collect();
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
    fn new(entry: TableEntry, table: Arc<Table>, draft: Draft) -> Self {
        Self { entry, table, draft, _in_use: None, no_vacuum: None, _temporary_folder: None }
    }

    /// Keeps this server's VACUUM off the table until the transaction ends.
    pub async fn hold_off_vacuum(&mut self) {
        self.no_vacuum = Some(Arc::new(self.table.sweeping.clone().read_owned().await));
    }

    fn changes_existing_table(&self) -> bool {
        self.draft.base().is_some() && !self.draft.is_empty()
    }
}

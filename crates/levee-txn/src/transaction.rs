//! A transaction: pinned snapshots, staged drafts and staged edits of names.
//!
//! A table is pinned when the transaction first uses it, and from then on shows only the transaction's own changes.
//! Nothing is visible to others before the commit, and dropping the transaction rolls it back.
//!
//! Its first pin fixes a *horizon* in the catalog's log. It sees each transaction over several tables that was decided
//! before that, and no part of any later one. So if it reads `a`, and another then moves an amount from `a` to `b`, it
//! still finds `b` without that amount.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use levee_catalog::{Authority, Edit, Kind, NameKey, Names, Oid, RightsEdit, SchemaName, TableEntry, TableName, User};
use levee_delta::{Log, Snapshot};
use levee_error::{Result, error, refuse};
use levee_schema::Isolation;
use levee_store::now_millis;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::keys::Checks;
use crate::pins::Pin;
use crate::{CatalogSnapshot, Draft, Participant, Table, TemporaryTables, Warehouse};

/// How much a transaction covers, which decides who can retry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionScope {
    /// One statement, which the server can run again.
    Statement,
    /// Several, which only the client can.
    Block,
}

/// The reads and uncommitted changes of one client. A clone is a savepoint, and dropping it rolls back.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub(crate) warehouse: Arc<Warehouse>,
    user: Arc<User>,
    pub(crate) scope: TransactionScope,
    pub(crate) isolation: Isolation,
    names: Names,
    horizon: Option<u64>,
    /// Snapshots that were found fresh at the start of this statement, by table id.
    probed: Vec<(Uuid, Arc<Snapshot>)>,
    pub(crate) edits: Vec<Edit>,
    pub(crate) participants: BTreeMap<NameKey, Participant>,
    /// Tables that it has read and then dropped.
    pub(crate) dropped_tables: Vec<Participant>,
    pub(crate) checks: Checks,
    /// A schema that is created when something is first put in it.
    pub implicit_schema: Option<SchemaName>,
    pub(crate) shown: Arc<Mutex<Vec<(Uuid, Draft)>>>,
    /// The connection's temporary tables, which the session takes back after a commit.
    pub temporary: TemporaryTables,
    /// Whether a lone statement starts from the server's cached snapshot, without a probe for newer commits. Set this
    /// only for one that is sure to put an entry, which shows what it has missed, and that is run again if it fails.
    pub skips_probe: bool,
}

impl Transaction {
    /// Begins a transaction without a request to the store. Call [`Self::refresh_names`] before each statement.
    pub fn new(
        warehouse: Arc<Warehouse>,
        user: Arc<User>,
        scope: TransactionScope,
        temporary: TemporaryTables,
    ) -> Self {
        Self {
            names: warehouse.journal.cached(),
            warehouse,
            user,
            scope,
            isolation: Isolation::default(),
            horizon: None,
            probed: Vec::new(),
            edits: Vec::new(),
            participants: BTreeMap::new(),
            dropped_tables: Vec::new(),
            checks: Checks::default(),
            implicit_schema: None,
            shown: Arc::default(),
            temporary,
            skips_probe: false,
        }
    }

    /// Commits every table at this level at least, whatever the table's own property says.
    pub fn raise_isolation(&mut self, isolation: Isolation) {
        self.isolation = self.isolation.max(isolation);
    }

    /// Whether this is one statement or a block.
    pub fn scope(&self) -> TransactionScope {
        self.scope
    }

    /// It sees the transactions over several tables that so many entries of the catalog's log decide.
    pub(crate) fn horizon(&self) -> u64 {
        self.horizon.unwrap_or(self.names.position())
    }

    /// Whether it has pinned a table or changed a name.
    pub fn has_begun(&self) -> bool {
        !self.participants.is_empty() || !self.edits.is_empty()
    }

    /// Starts a statement by catching up with the catalog. A clash with our own edits is left for the commit.
    ///
    /// The tables that the statement is `expected` to use are probed at the same time, which saves a round trip.
    pub async fn refresh_names(&mut self, expected: &[TableName]) -> Result<()> {
        let known = self.names.position();
        let is_autocommit = self.scope == TransactionScope::Statement;
        let tables = expected.iter().filter(|_| is_autocommit).filter_map(|name| self.names.table(name));
        let tables: Vec<_> = tables.filter_map(|entry| Some((entry.id, self.warehouse.table(entry).ok()?))).collect();
        let probes =
            join_all(tables.into_iter().map(|(id, table)| probe(id, table, self.skips_probe)).collect::<Vec<_>>());
        let (names, probed) = futures::join!(self.warehouse.names(), probes);
        let mut names = names?;
        // A newer catalog may hold a decision whose prepares came after the probes.
        self.probed = probed.into_iter().flatten().filter(|_| names.position() == known).collect();
        if names.position() == known {
            return self.authority().check_exists();
        }
        let is_past_horizon = self.horizon.is_some_and(|horizon| names.last_compound() >= horizon);
        let clashes = self.edits.iter().filter(|edit| names.apply(edit).is_err()).count();
        if is_past_horizon || clashes > 0 {
            // A REVOKE reaches even a transaction that keeps its older names.
            self.names.adopt_rights(&names);
        } else {
            self.names = names;
        }
        self.authority().check_exists()
    }

    /// What its user may do.
    pub fn authority(&self) -> Authority<'_> {
        Authority::new(&self.user, &self.names)
    }

    /// Its user.
    pub fn user(&self) -> &Arc<User> {
        &self.user
    }

    /// The tables that it has pinned.
    pub fn pinned(&self) -> impl Iterator<Item = &TableEntry> {
        self.participants.values().map(|participant| &participant.entry)
    }

    /// The warehouse's names with this transaction's edits, and without the temporary ones.
    pub fn names(&self) -> &Names {
        &self.names
    }

    /// The names that a schema is among.
    pub fn names_of(&self, schema: &SchemaName) -> &Names {
        if schema.is_temporary() { &self.temporary.names } else { &self.names }
    }

    fn participants_of(&mut self, name: &TableName) -> &mut BTreeMap<NameKey, Participant> {
        if name.schema.is_temporary() { &mut self.temporary.tables } else { &mut self.participants }
    }

    /// Whether [`Self::find`] finds this name.
    pub fn exists(&self, name: &TableName) -> bool {
        self.find(name).is_some()
    }

    /// The table or view that a name means here. A pinned table keeps its name even if another transaction drops it.
    pub fn find(&self, name: &TableName) -> Option<&TableEntry> {
        let pinned = self.participants.get(&name.key()).map(|participant| &participant.entry);
        pinned.or(self.names_of(&name.schema).table(name))
    }

    /// Like [`Self::find`], but fails with `TableNotFound`.
    pub fn entry(&self, name: &TableName) -> Result<&TableEntry> {
        self.find(name).ok_or_else(|| self.names_of(&name.schema).no_table(name, |entry| self.authority().sees(entry)))
    }

    /// The table or view that has this OID here, temporary ones included.
    pub fn by_oid(&self, oid: Oid) -> Option<&TableEntry> {
        let mut pinned = self.participants.values().map(|participant| &participant.entry);
        pinned.find(|entry| entry.oid == oid).or(self.temporary.names.by_oid(oid)).or(self.names.by_oid(oid))
    }

    /// All tables as this transaction would see them, without pinning any. With a time, they have the shapes of then.
    pub fn catalog_snapshot(&self, schema_as_of: Option<i64>) -> CatalogSnapshot {
        let own = self.participants.values().chain(self.temporary.tables.values());
        let own = own.map(|table| (table.entry.oid, Arc::new(table.draft.unflushed_snapshot().clone())));
        CatalogSnapshot {
            warehouse: self.warehouse.clone(),
            names: self.names.clone(),
            temporary: self.temporary.names.clone(),
            own: own.collect(),
            horizon: self.horizon(),
            seen: Default::default(),
            schema_as_of,
        }
    }

    /// A table as this transaction sees it. The first call pins its snapshot.
    ///
    /// Fails if the name is not that of a Delta table, or if its log cannot be read.
    pub async fn table(&mut self, name: &TableName) -> Result<&mut Participant> {
        if !self.participants_of(name).contains_key(&name.key()) {
            let entry = self.entry(name)?.clone();
            let table = self.warehouse.table(&entry)?;
            let horizon = *self.horizon.get_or_insert(self.names.position());
            let probed = self.probed.iter().find(|(id, _)| *id == entry.id).map(|(_, probed)| probed.clone());
            let pinned = Box::pin(pin(&table, probed, horizon, self.scope)).await;
            let (pinned, pin) = pinned.map_err(|cause| cause.adding(format_args!("The table is {name}.")))?;
            let mut draft = Draft::new(&table.log, Some(pinned), &self.user.name);
            // A change that it has missed may have been acknowledged before it began.
            draft.online.is_on &= !self.skips_probe;
            self.participants.insert(name.key(), Participant { pin, ..Participant::new(entry, table, draft) });
        }
        self.participants_of(name).get_mut(&name.key()).ok_or_else(|| error!(Internal, "{name} was not pinned."))
    }

    /// Stages a change of names, and has the user own what it makes. Fails if the edit does not apply.
    pub fn edit(&mut self, edit: Edit) -> Result<()> {
        if let Edit::Create(TableEntry { name, .. })
        | Edit::Redefine(TableEntry { name, .. })
        | Edit::Drop(name, _)
        | Edit::Rename(name, ..) = &edit
            && name.schema.is_temporary()
        {
            return self.temporary.names.apply(&edit);
        }
        if let Edit::Create(TableEntry { name, .. }) | Edit::Rename(_, _, name) = &edit
            && self.lacks_implicit_schema(&name.schema)
        {
            self.edit(Edit::EnsureSchema(name.schema.clone(), self.names.free_oid()))?;
        }
        self.names.apply(&edit)?;
        let made = edit.made().filter(|_| self.owns_what_it_makes(&edit));
        self.edits.push(edit);
        made.map_or(Ok(()), |oid| self.edit(Edit::Rights(RightsEdit::Own(oid, self.user.name.clone()))))
    }

    /// A table that is undropped has its former owner. An administrator is recorded only where there are users and
    /// grants, so that any other warehouse keeps its format.
    fn owns_what_it_makes(&self, edit: &Edit) -> bool {
        let is_back = matches!(edit, Edit::Create(entry) if self.names.retired().any(|(id, _)| id == entry.id));
        let is_recorded = self.names.rights().are_in_use() && !self.user.accounts.is_empty();
        !is_back && (is_recorded || !self.authority().administers())
    }

    /// Whether a schema is the [implicit](Self::implicit_schema) one, and has not been created yet.
    pub fn lacks_implicit_schema(&self, schema: &SchemaName) -> bool {
        self.implicit_schema.as_ref().is_some_and(|implicit| implicit.key() == schema.key())
            && self.names.schema_oid(schema).is_none()
    }

    /// Names a new table. Its draft has no base, unless its location already holds a Delta table.
    ///
    /// Fails as [`Self::edit`] does, or if an external location is not allowed or holds files but no log.
    pub async fn create_table(&mut self, entry: TableEntry) -> Result<&mut Participant> {
        self.edit(Edit::Create(entry.clone()))?;
        let (table, temporary_folder) = match entry.kind {
            Kind::Temporary => {
                let (folder, kept) = crate::temporary::new_folder()?;
                (Table::new(Log::new(folder)?, self.warehouse.journal.clone(), false), Some(kept))
            }
            _ => (self.warehouse.private_table(&entry)?, None),
        };
        let external = matches!(entry.kind, Kind::External(_));
        let base = if external { table.log.load().await?.map(Arc::new) } else { None };
        if external && base.is_none() && !table.log.table.list().await?.is_empty() {
            return Err(error!(LocationNotEmpty, "{} holds files, but no Delta log.", table.log.table.location())
                .with_hint("Use an empty folder: VACUUM would delete files that are not the table's."));
        }
        let name = entry.name.clone();
        let draft = Draft::new(&table.log, base, &self.user.name);
        let created = Participant { _temporary_folder: temporary_folder, ..Participant::new(entry, table, draft) };
        Ok(self.participants_of(&name).entry(name.key()).insert_entry(created).into_mut())
    }

    /// Makes a table of files an external Delta table, whose first version has yet to be staged.
    ///
    /// Fails as [`Self::edit`] does, or if its folder has a log.
    pub async fn convert_table(&mut self, entry: TableEntry) -> Result<&mut Participant> {
        self.edit(Edit::Redefine(entry.clone()))?;
        let table = self.warehouse.private_table(&entry)?;
        if table.log.load().await?.is_some() {
            return Err(error!(LocationNotEmpty, "{} already has a Delta log.", table.log.table.location())
                .with_hint("Drop the table, which keeps its files, and create it again with only its LOCATION."));
        }
        let (key, draft) = (entry.name.key(), Draft::new(&table.log, None, &self.user.name));
        Ok(self.participants.entry(key).insert_entry(Participant::new(entry, table, draft)).into_mut())
    }

    /// Drops a table, a view or a sequence. A table takes its own sequences with it.
    ///
    /// Fails as [`Self::edit`] does, or if the transaction has also changed this external table.
    pub fn drop_table(&mut self, name: &TableName) -> Result<()> {
        let entry = self.entry(name)?.clone();
        self.edit(Edit::Drop(entry.name, entry.id))?;
        for sequence in self.names_of(&name.schema).sequences_of(entry.oid).cloned().collect::<Vec<_>>() {
            self.edit(Edit::Drop(sequence.name, sequence.id))?;
            if let Kind::External(_) = entry.kind {
                self.edit(Edit::Forget(sequence.id))?;
            }
        }
        let dropped = self.participants_of(name).remove(&name.key());
        match entry.kind {
            Kind::External(_) if dropped.as_ref().is_some_and(|dropped| dropped.changes_existing_table()) => {
                refuse!(Unsupported, "One transaction cannot both change and drop the external table {name}.")
            }
            // It has never had a version, so there is nothing to undrop.
            Kind::Managed if dropped.as_ref().is_some_and(|dropped| dropped.draft.base().is_none()) => {
                self.edit(Edit::Forget(entry.id))
            }
            Kind::Managed => {
                let cleared = dropped.map(|dropped| Participant { draft: dropped.draft.without_changes(), ..dropped });
                self.dropped_tables.extend(
                    cleared
                        .filter(Participant::needs_write_barrier)
                        .map(|dropped| dropped.with_write_barrier("DROP TABLE")),
                );
                self.edit(Edit::Retire(entry.id, now_millis()))
            }
            _ => Ok(()),
        }
    }

    /// Renames a table or a view, and keeps what is staged for it.
    ///
    /// Fails as [`Self::edit`] does, or if only one of the names is temporary.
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
        let entry = TableEntry { name: new.clone(), ..entry };
        let participants = self.participants_of(name);
        let moved = participants
            .remove(&name.key())
            .map(|moved| if moved.needs_write_barrier() { moved.with_write_barrier("RENAME TABLE") } else { moved });
        participants.extend(moved.map(|moved| (new.key(), Participant { entry, ..moved })));
        Ok(())
    }

    /// Drops what was staged since a savepoint. Tables that were pinned since then stay pinned.
    pub fn roll_back_to(&mut self, savepoint: &Self) {
        let later = std::mem::replace(self, savepoint.clone());
        self.horizon = later.horizon;
        let undone = later.edits.get(self.edits.len()..).unwrap_or_default();
        for (key, pinned) in later.participants {
            let named_it = |edit: &Edit| matches!(edit, Edit::Create(TableEntry { id, .. }) | Edit::Rename(_, id, _) if *id == pinned.entry.id);
            if !undone.iter().any(named_it) {
                self.participants
                    .entry(key)
                    .or_insert_with(|| Participant { draft: pinned.draft.without_changes(), ..pinned });
            }
        }
        self.show_writes();
    }

    /// Refuses what could not be committed at once.
    pub fn check_committable(&self) -> Result<()> {
        let changed: Vec<_> = self
            .participants
            .values()
            .chain(&self.dropped_tables)
            .filter(|table| table.changes_existing_table())
            .collect();
        let is_alone = changed.is_empty() || (changed.len() == 1 && self.edits.is_empty());
        let mut written = self.participants.values().filter(|table| !table.draft.is_empty());
        match written.find(|table| !is_alone && table.entry.kind != Kind::Managed) {
            None => Ok(()),
            Some(external) => Err(error!(
                Unsupported,
                "A transaction that changes the external table {} can change nothing else.", external.entry.name
            )
            .with_detail("Other programs write its log, and would not wait while the transaction is decided.")
            .with_hint("Use separate transactions. Statements that are sent in one message form one transaction.")),
        }
    }
}

async fn probe(id: Uuid, table: Arc<Table>, skips_probe: bool) -> Option<(Uuid, Arc<Snapshot>)> {
    Some((id, if skips_probe { table.trusted_tip().await } else { table.probe_tip().await }.ok()?))
}

/// The snapshot that a transaction gets. That of a block is made known to compaction.
async fn pin(
    table: &Arc<Table>,
    probed: Option<Arc<Snapshot>>,
    horizon: u64,
    scope: TransactionScope,
) -> Result<(Arc<Snapshot>, Option<Arc<Pin>>)> {
    let latest = match probed {
        Some(probed) => probed,
        None => table.probe_tip().await?,
    };
    let mut pinned = table.apply_horizon(latest, horizon).await?;
    if scope == TransactionScope::Statement {
        return Ok((pinned, None));
    }
    let mut pins = table.pins.lock().await;
    if pinned.version < pins.last_compaction {
        pinned = Box::pin(table.apply_horizon(table.probe_tip().await?, horizon)).await?;
    }
    let pin = pins.add(&pinned);
    Ok((pinned, Some(pin)))
}

//! Declaring what a statement uses.
//!
//! Each use is put to the user's [`Authority`](levee_catalog::Authority) as it is declared, so that a refusal comes
//! before any error that could show a column or a value. Two things keep a statement from forgetting one:
//! - A table's log is opened only by [`Binder::participant`], where a use that was not declared counts as a SELECT.
//! - [`Binder::declare_action`] works out what an action changes from the action itself. Its matches have no
//!   catch-all, so a new kind of action does not compile until it says what it needs.

use levee_catalog::{Access, Actor, Edit, Kind, Need, Object, RightsEdit, Securable, TableName};
use levee_delta::Continuity;
use levee_error::Result;
use levee_schema::Privilege;
use levee_sql::{Name, When};
use levee_store::Folder;
use levee_txn::Participant;

use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Dropped};
use crate::typed::{Column, ColumnId};
use crate::writes::{Change, Effect, Replaced, Work, Write};

impl Binder<'_> {
    /// Declares a use. Fails with `InsufficientPermissions` unless it is allowed.
    pub(crate) fn require(&mut self, object: Object, need: impl Into<Need>) -> Result<()> {
        let access = Access { object, need: need.into(), actor: self.actor.clone() };
        self.transaction.authority().require(&access).map(|()| self.accesses.push(access))
    }

    /// The same for a table, a view or a sequence, if there is one of this name.
    pub(crate) fn access(&mut self, table: &TableName, need: impl Into<Need>) -> Result<()> {
        self.transaction.find(table).map(Object::from).map_or(Ok(()), |object| self.require(object, need))
    }

    /// The same for several privileges, by a name as it was written.
    pub(crate) fn access_each(&mut self, table: &Name, privileges: &[Privilege]) -> Result<()> {
        let table = self.table_name(table)?;
        privileges.iter().try_for_each(|privilege| self.access(&table, *privilege))
    }

    /// Declares that something of this name is made, or with `replaces` perhaps replaced.
    pub(crate) fn access_new(&mut self, name: &TableName, replaces: bool) -> Result<()> {
        match replaces && self.transaction.exists(name) {
            true => self.access(name, Need::Ownership),
            false => self.require(Object::Schema(name.schema.clone()), Privilege::Create),
        }
    }

    /// A table as the transaction has it, which pins its snapshot.
    pub(crate) fn participant(&mut self, table: &TableName) -> Result<&mut Participant> {
        let oid = self.transaction.entry(table)?.oid;
        let is_it = |Access { object, actor, .. }: &Access| {
            matches!(object, Object::Relation { oids: (own, _), .. } if *own == oid) && *actor == self.actor
        };
        if !self.accesses.iter().rev().any(is_it) {
            self.access(table, Privilege::Select)?;
        }
        self.executor.interrupt.wait_for(self.transaction.table(table))
    }

    /// The folder at a location that the statement names.
    pub(crate) fn location(&mut self, written: &str, privilege: Privilege) -> Result<Folder> {
        let folder = self.warehouse.external_folder(written)?;
        self.access_files(folder.url().as_str(), privilege).map(|()| folder)
    }

    /// A right to files is no way around the rights to an external table that has them.
    pub(crate) fn access_files(&mut self, url: &str, privilege: Privilege) -> Result<()> {
        self.require(Object::Location(url.to_owned()), privilege)?;
        if !self.transaction.authority().is_restricted() {
            return Ok(());
        }
        let overlaps =
            |kind: &Kind| matches!(kind, Kind::External(own) if own.starts_with(url) || url.starts_with(own));
        let tables = self.transaction.names().all_tables().filter(|entry| overlaps(&entry.kind));
        let need = if privilege == Privilege::ReadFiles { Privilege::Select.into() } else { Need::Ownership };
        tables.map(Object::from).collect::<Vec<_>>().into_iter().try_for_each(|table| self.require(table, need))
    }

    /// Binds something with another's rights.
    pub(crate) fn acting<T>(&mut self, actor: Actor, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let around = std::mem::replace(&mut self.actor, actor);
        let bound = bind(self);
        self.actor = around;
        bound
    }

    /// Has the first mention of one of these columns declare a SELECT on their table.
    pub(crate) fn watch_target(&mut self, table: &TableName, columns: &[std::rc::Rc<Column>]) -> Result<()> {
        let object = self.transaction.entry(table)?.into();
        let read = Access { object, need: Privilege::Select.into(), actor: self.actor.clone() };
        self.target = Some((columns.iter().map(|column| column.id.clone()).collect(), read));
        Ok(())
    }

    /// No value of the column is known while the statement is bound, so the decision can wait until it is.
    pub(crate) fn note_mention(&mut self, column: &ColumnId) {
        self.accesses.extend(self.target.take_if(|(columns, _)| columns.contains(column)).map(|(_, read)| read));
    }

    /// Declares all that an action changes.
    pub(crate) fn declare_action(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::Nothing | Action::Query(_) | Action::Explain(..) | Action::Inspect(_) | Action::Impact(_) => Ok(()),
            Action::Validate(..) => Ok(()),
            Action::Write(write, _) => self.declare_write(write),
            Action::Writes(writes) => writes.iter().try_for_each(|write| self.declare_write(write)),
            Action::AddFile(insert) => self.access(&insert.name, Privilege::Insert),
            Action::Export(export) => self.access_files(export.file.url().as_str(), Privilege::WriteFiles),
            Action::Vacuum { tables, .. } => tables.iter().try_for_each(|table| self.access(table, Need::Ownership)),
            Action::Erase(table) => self.access(table, Need::Ownership),
            Action::Catalog(change) => self.declare_change(change),
            Action::Rights(edits, _) => edits.iter().try_for_each(|edit| self.declare_edit(edit)),
        }
    }

    fn declare_write(&mut self, write: &Write) -> Result<()> {
        write.quarantine.iter().try_for_each(|second| self.declare_write(second))?;
        match &write.creates {
            Some(new) => self.access_new(&new.entry.name, new.is_converted),
            None => needs_of(write).into_iter().try_for_each(|need| self.access(&write.target.table, need)),
        }
    }

    fn declare_change(&mut self, change: &CatalogChange) -> Result<()> {
        match change {
            CatalogChange::Edit(edit) => self.declare_edit(edit),
            CatalogChange::Register(entry) | CatalogChange::Undrop(entry) => self.access_new(&entry.name, false),
            CatalogChange::CreateCatalog { .. } => self.require(Object::Warehouse, Need::Ownership),
            CatalogChange::CreateSchema { name, .. } => {
                self.require(Object::Catalog(name.catalog.clone()), Privilege::Create)
            }
            CatalogChange::Rename { from, to, .. } => {
                self.access(from, Need::Ownership)?;
                if from.schema.key() == to.schema.key() { Ok(()) } else { self.access_new(to, false) }
            }
            CatalogChange::Drop { objects, .. } => objects.iter().try_for_each(|object| match object {
                Dropped::Catalog(name) if self.transaction.names().catalog_oid(name).is_none() => Ok(()),
                Dropped::Catalog(name) => self.require(Object::Catalog(name.clone()), Need::Ownership),
                Dropped::Schema(name) if self.transaction.names().schema_oid(name).is_none() => Ok(()),
                Dropped::Schema(name) => self.require(Object::Schema(name.clone()), Need::Ownership),
                Dropped::Relation(name) => self.access(name, Need::Ownership),
            }),
        }
    }

    /// An edit that needs nothing less is for administrators.
    fn declare_edit(&mut self, edit: &Edit) -> Result<()> {
        let (names, user) = (self.transaction.names(), self.connection.user());
        let object = match edit {
            Edit::Create(entry) => return self.access_new(&entry.name, false),
            Edit::Redefine(entry) => return self.access(&entry.name, Need::Ownership),
            Edit::EnsureSchema(schema, _) => Some(Object::Catalog(schema.catalog.clone())),
            Edit::Summarize(oid, _) => names.object(&Securable::Object(*oid)),
            Edit::Rights(RightsEdit::Expect(..)) => return Ok(()),
            Edit::Rights(RightsEdit::SetPassword(name, _)) if name == user => return Ok(()),
            Edit::Rights(RightsEdit::IssueToken(token) | RightsEdit::DropToken(token)) if token.user == user => {
                return Ok(());
            }
            Edit::Rights(RightsEdit::Own(oid, _)) => names.object(&Securable::Object(*oid)),
            Edit::Rights(RightsEdit::Grant(on, ..) | RightsEdit::Revoke(on, ..)) => names.object(on),
            _ => None,
        };
        self.require(object.unwrap_or(Object::Warehouse), Need::Ownership)
    }
}

/// The privileges for a MERGE's clause or the like, which either deletes or assigns.
pub(crate) fn privilege_for(when: When, deletes: bool) -> Privilege {
    match when {
        When::NotMatched => Privilege::Insert,
        _ if deletes => Privilege::Delete,
        _ => Privilege::Update,
    }
}

/// What a write needs on a table that is there already.
fn needs_of(write: &Write) -> Vec<Need> {
    let of_change = |change: &Change| {
        let acting = change.rules.iter().filter(|rule| !matches!(rule.effect, Effect::Nothing));
        acting.map(|rule| privilege_for(rule.when, matches!(rule.effect, Effect::Delete))).collect::<Vec<_>>()
    };
    let is_redefined = write.sets_definition && write.continuity != Continuity::Kept;
    let mut privileges = match &write.work {
        _ if is_redefined || !write.edits.is_empty() || !write.validated_keys.is_empty() => {
            return vec![Need::Ownership];
        }
        Work::Load(_) if matches!(write.replaced, Replaced::Nothing) => vec![Privilege::Insert],
        Work::Load(_) => vec![Privilege::Insert, Privilege::Delete],
        Work::Change(_) => Vec::new(),
        // That of an INSERT which finds that it has run before.
        Work::Validate(tests) if tests.is_empty() && !write.sets_definition => vec![Privilege::Insert],
        Work::Optimize(..) | Work::Purge(_) => Privilege::MODIFY.into(),
        Work::Validate(_)
        | Work::Rewrite(_)
        | Work::Clone(..)
        | Work::Adopt(_)
        | Work::SyncIdentity(_)
        | Work::Restore(_)
        | Work::Undo(_)
        | Work::Convert(..) => return vec![Need::Ownership],
    };
    privileges.extend(write.change().into_iter().flat_map(of_change));
    privileges.extend(write.sets_definition.then_some(Privilege::EvolveSchema));
    privileges.into_iter().map(Need::from).collect()
}

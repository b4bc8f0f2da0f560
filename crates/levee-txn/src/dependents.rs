//! What relies on a table or a sequence: foreign keys, defaults, and the sequences that belong to a column.
//!
//! A table's own log says what it relies on. The catalog has the links the other way, and gets them in the same commit.

use std::sync::Arc;

use levee_catalog::{Edit, Kind, Oid, TableEntry, TableName};
use levee_delta::Operation;
use levee_error::Result;
use levee_schema::{Definition, Key};

use crate::{TableChange, Transaction};

/// An enforced foreign key, as the table that it refers to sees it.
#[derive(Clone, Debug)]
pub struct Referrer {
    /// The table that has it.
    pub table: TableName,
    /// The key.
    pub key: Key,
}

impl Transaction {
    /// The tables that may rely on a table or a sequence, itself among them. This opens none.
    pub fn dependents(&self, entry: &TableEntry) -> Vec<TableName> {
        if entry.name.schema.is_temporary() {
            let relies = |table: &&crate::Participant| table.draft.definition().relied_on().contains(&entry.oid);
            return self.temporary.tables.values().filter(relies).map(|table| table.entry.name.clone()).collect();
        }
        let linked = self
            .names()
            .linked_to(entry.oid)
            .map(|(table, _)| table)
            .chain(entry.sequence().is_none().then_some(entry));
        linked.filter_map(|table| Some(self.by_oid(table.oid)?.name.clone())).collect()
    }

    /// The enforced foreign keys that refer to a table. This pins their tables.
    pub async fn referrers(&mut self, name: &TableName) -> Result<Vec<Referrer>> {
        let (entry, mut referrers) = (self.entry(name)?.clone(), Vec::new());
        for table in self.dependents(&entry) {
            let keys = self.table(&table).await?.enforced_keys().into_iter();
            let keys = keys.filter(|key| key.reference().is_some_and(|reference| reference.oid == entry.oid));
            referrers.extend(keys.map(|key| Referrer { table: table.clone(), key }));
        }
        Ok(referrers)
    }

    /// Changes a table's definition on behalf of a statement about another.
    pub async fn amend(
        &mut self,
        name: &TableName,
        operation: Operation,
        change: impl FnOnce(&mut Definition),
    ) -> Result<()> {
        let mut definition = Arc::unwrap_or_clone(self.table(name).await?.draft.definition());
        change(&mut definition);
        let change = TableChange {
            definition: Some(Arc::new(definition)),
            operation: Some(operation),
            ..TableChange::default()
        };
        self.stage(name, change).await
    }

    /// Lets a table or a sequence be dropped before a table that relies on it, and that is about to be dropped too.
    pub fn unlink(&mut self, table: &TableName, relied: Oid) -> Result<()> {
        let oid = self.entry(table)?.oid;
        if table.schema.is_temporary() { Ok(()) } else { self.edit(Edit::Unlink(oid, relied)) }
    }

    /// Brings the catalog in step with a table's new definition. One that `is_replaced` keeps only the sequences it uses.
    pub(crate) fn follow_definition(
        &mut self,
        name: &TableName,
        [old, new]: [&Definition; 2],
        is_replaced: bool,
    ) -> Result<()> {
        let entry = self.entry(name)?.clone();
        let (before, after) = (old.relied_on(), new.relied_on());
        for relied in before.difference(&after).filter(|relied| **relied != entry.oid) {
            self.unlink(name, *relied)?;
        }
        // A second key to the same parent is linked again, since whoever changes the parent has to learn of it.
        let new_keys = new.properties.enforced_keys().filter(|key| !new.inherits_key(key, old));
        let parents: Vec<_> = new_keys.filter_map(|key| Some(key.reference()?.oid)).collect();
        for relied in after.into_iter().filter(|relied| !before.contains(relied) || parents.contains(relied)) {
            self.link(&entry, relied)?;
        }
        let is_orphaned = |sequence: &&TableEntry| {
            let Some(owner) = sequence.sequence().and_then(|sequence| sequence.owner.as_ref()) else { return false };
            let is_used = |column: &levee_schema::Field| {
                column.numbering().is_some_and(|numbering| numbering.sequence == sequence.oid)
            };
            new.physical_column(&owner.column)
                .is_none_or(|column| (owner.is_identity || is_replaced) && !is_used(column))
        };
        let orphaned = self.names_of(&name.schema).sequences_of(entry.oid).filter(is_orphaned);
        for sequence in orphaned.cloned().collect::<Vec<_>>() {
            self.edit(Edit::Drop(sequence.name, sequence.id))?;
        }
        Ok(())
    }

    /// A temporary table has no links, nor has any table to itself or to what is gone.
    pub(crate) fn link(&mut self, table: &TableEntry, relied: Oid) -> Result<()> {
        let has_link = table.kind != Kind::Temporary && relied != table.oid && self.names().by_oid(relied).is_some();
        if has_link { self.edit(Edit::Link(table.oid, relied)) } else { Ok(()) }
    }
}

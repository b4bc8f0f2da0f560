//! Checking keys against a transaction's own view: at the end of a statement, or later if they are deferred.

use std::sync::Arc;

use levee_catalog::{Oid, SchemaName, TableName};
use levee_delta::Continuity;
use levee_error::{Class, Result, error, refuse};
use levee_schema::{Key, Reaction, Timing, fold, same_name};

use super::check::Outcome;
use super::delta::{Contents, Delta};
use super::state::Unchecked;
use crate::{Referrer, TableChange, Transaction};

/// Which keys a round of checks is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    /// All, for the changes of one statement.
    Statement,
    /// The deferrable ones, for those of the whole transaction.
    Deferred,
}

/// One table in a round.
struct Checked {
    oid: Oid,
    table: Outcome,
    delta: Delta,
    changes: Unchecked,
    round: Round,
}

impl Transaction {
    /// Stages a statement's change to a table. Once the statement has staged them all, call [`Self::check_keys`].
    ///
    /// Fails as [`crate::Draft::stage`] does.
    pub async fn stage(&mut self, name: &TableName, mut change: TableChange) -> Result<()> {
        let (touched, validated) = (change.touches(), std::mem::take(&mut change.validated_keys));
        let replaces_table = change.replaces_all && change.continuity == Continuity::Broken;
        let table = self.table(name).await?;
        let (oid, before) = (table.entry.oid, table.draft.contents());
        table.draft.stage(change).await?;
        let (old, new) = (before.snapshot.definition.clone(), table.draft.definition());
        if !Arc::ptr_eq(&old, &new) {
            self.follow_definition(name, [&old, &new], replaces_table)?;
        }
        let has_keys = [old, new].iter().any(|definition| definition.properties.enforced_keys().next().is_some());
        if has_keys {
            let first = Unchecked { before, touched: touched.clone(), validated };
            self.checks.unchecked.entry(oid).or_insert(first).touched.include(&touched);
        }
        Ok(())
    }

    /// Ends a statement. Fails with SQLSTATE 23505 or 23503 if what it has staged breaks a key that is not deferred.
    pub async fn check_keys(&mut self) -> Result<()> {
        while let Some((oid, changes)) = self.checks.unchecked.pop_first() {
            Box::pin(self.check_table(oid, changes, Round::Statement)).await?;
        }
        Ok(())
    }

    /// SET CONSTRAINTS, for the keys of some names or with none for all. Those that it no longer defers are checked now.
    pub async fn defer_keys(&mut self, names: &[String], is_deferred: bool) -> Result<()> {
        if names.is_empty() {
            (self.checks.all, self.checks.named) = (Some(is_deferred), Default::default());
        }
        self.checks.named.extend(names.iter().map(|name| (fold(name), is_deferred)));
        for oid in std::mem::take(&mut self.checks.postponed) {
            let Some(name) = self.by_oid(oid).map(|entry| entry.name.clone()) else { continue };
            let draft = &self.table(&name).await?.draft;
            let snapshot = draft.base().map(|base| (**base).clone()).unwrap_or_default();
            let before = Contents { snapshot, buffered: Default::default(), ..draft.contents() };
            let changes = Unchecked { before, touched: draft.keys.touched.clone(), validated: Vec::new() };
            Box::pin(self.check_table(oid, changes, Round::Deferred)).await?;
        }
        Ok(())
    }

    /// Fails unless a temporary table, or one in these schemas, has a deferrable key of this name.
    pub async fn check_deferrable(&self, name: &str, schemas: &[SchemaName]) -> Result<()> {
        let (tables, mut is_known) = (self.catalog_snapshot(None), false);
        for schema in [SchemaName::temporary()].iter().chain(schemas) {
            for entry in tables.names_of(schema).tables(schema) {
                let definition = tables.definition(entry).await?;
                if definition.properties.key(name).is_some_and(|key| key.timing != Timing::Immediate) {
                    return Ok(());
                }
                is_known |= definition.has_constraint(name);
            }
        }
        if is_known {
            refuse!(WrongObjectType, "The constraint `{name}` is not deferrable.");
        }
        refuse!(ConstraintNotFound, "No table on the search path has a constraint `{name}`.")
    }

    pub(super) async fn outcome(&mut self, name: &TableName) -> Result<Outcome> {
        Ok(Outcome { name: name.clone(), rows: self.table(name).await?.draft.contents().rows() })
    }

    /// The table that a foreign key refers to.
    pub(super) async fn parent(&mut self, key: &Key) -> Result<Outcome> {
        let Some(parent) = key.reference().and_then(|reference| self.by_oid(reference.oid)) else {
            refuse!(InvalidForeignKey, "The table that the foreign key `{}` refers to was dropped.", key.name)
        };
        self.outcome(&parent.name.clone()).await
    }

    async fn check_table(&mut self, oid: Oid, changes: Unchecked, round: Round) -> Result<()> {
        let Some(name) = self.by_oid(oid).map(|entry| entry.name.clone()) else { return Ok(()) };
        let participant = self.table(&name).await?;
        let (keys, after) = (participant.enforced_keys(), participant.draft.contents());
        let is_redefined = !Arc::ptr_eq(&after.snapshot.definition, &changes.before.snapshot.definition);
        let may_lose = changes.touched.may_lose_keys(&after.snapshot.definition);
        let (table, delta) = (Outcome { name: name.clone(), rows: after.rows() }, after.since(&changes.before));
        let checked = Checked { oid, table, delta, changes, round };
        for key in &keys {
            self.check_own(&checked, key).await?;
        }
        if is_redefined || may_lose {
            for referrer in self.referrers(&name).await? {
                self.check_referrer(&checked, &referrer).await?;
            }
        }
        Ok(())
    }

    /// Whether a key is checked in this round. If it is to be later, that is noted.
    fn is_due(&mut self, checked: &Checked, key: &Key) -> bool {
        let is_deferred = self.checks.defers(key);
        self.checks.postponed.extend(is_deferred.then_some(checked.oid));
        !is_deferred && (checked.round == Round::Statement || key.timing != Timing::Immediate)
    }

    async fn check_own(&mut self, checked: &Checked, key: &Key) -> Result<()> {
        let Checked { table, delta, changes, round, .. } = checked;
        let definition = &table.rows.definition;
        let is_new = !definition.inherits_key(key, &changes.before.snapshot.definition);
        let is_whole = (is_new && !key.not_valid) || changes.validated.iter().any(|name| same_name(name, &key.name));
        let is_validated = (is_new || is_whole) && *round == Round::Statement;
        let is_due = changes.touched.gains(&definition.columns_of(key)) && self.is_due(checked, key);
        if !is_validated && !is_due {
            return Ok(());
        }
        let everything = is_whole.then(|| Delta::adding(&table.rows));
        let delta = everything.as_ref().unwrap_or(delta);
        if key.is_unique() {
            return table.check_unique(key, delta).await;
        }
        let parent = self.parent(key).await?;
        table.check_parents(key, delta, &parent).await?;
        if is_new {
            self.table(&parent.name).await?.guard();
        }
        Ok(())
    }

    async fn check_referrer(&mut self, checked: &Checked, Referrer { table: name, key }: &Referrer) -> Result<()> {
        let (Checked { table, delta, changes, .. }, child) = (checked, self.outcome(name).await?);
        let referenced = table.referenced_by(&child, key).map_err(|cause| match cause.class {
            Class::InvalidForeignKey => error!(
                DependentObjects,
                "The foreign key `{}` of {name} needs the key that this takes from {}.", key.name, table.name
            )
            .with_hint("Drop that foreign key first, or add CASCADE."),
            _ => cause,
        })?;
        let Some(reference) = key.reference() else { return Ok(()) };
        let events = [
            (changes.touched.deletes, reference.on_delete),
            (changes.touched.updates_any(referenced.columns()), reference.on_update),
        ];
        let reactions: Vec<_> =
            events.into_iter().filter_map(|(happens, reaction)| happens.then_some(reaction)).collect();
        let is_due = reactions.contains(&Reaction::Restrict) || (!reactions.is_empty() && self.is_due(checked, key));
        if is_due && table.check_children(delta, &child, key).await? {
            self.table(name).await?.guard();
        }
        Ok(())
    }
}

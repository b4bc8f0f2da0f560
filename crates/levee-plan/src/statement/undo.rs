//! Taking a change back: RESTORE of a table's rows or of its schema alone, and UNDROP.

use std::sync::Arc;

use levee_catalog::{Need, Object, TableEntry, TableName};
use levee_delta::{Continuity, Operation, Snapshot};
use levee_error::{Class, Result, error, refuse};
use levee_schema::{Dropped, Field};
use levee_sql::{Lifetime, Moment, Name};

use crate::binder::Binder;
use crate::bound::{Action, CatalogChange, Report};
use crate::writes::{Redefinition, Undo, Work, Write};

impl Binder<'_> {
    pub(super) fn restore_rows(&mut self, target: Redefinition, moment: &Moment) -> Result<Action> {
        let (target, old) = self.restored_version(target, moment)?;
        let operation = Operation::new("RESTORE").with_parameter("version", old.version);
        Ok(Action::Write(Write::new(target, Work::Restore(old.into()), operation, &[]).into(), Report::Files))
    }

    /// With `force`, it does not ask whether values are lost.
    pub(super) fn restore_schema(&mut self, target: Redefinition, moment: &Moment, force: bool) -> Result<Action> {
        let (mut target, old) = self.restored_version(target, moment)?;
        let ((log, latest), name) = (self.committed(&target.table)?, target.table.to_string());
        let mut departures = self.wait(log.departures(&old, latest.version)).map_err(|cause| match cause.class {
            Class::ShapeReplaced => cause
                .with_hint(format!("To take the rows back too: RESTORE TABLE {name} TO VERSION AS OF {}", old.version)),
            _ => cause,
        })?;
        let dropped = departures.iter().map(|departure| departure.dropped.clone()).collect();
        target.new = Arc::new(target.old.restored_to(&old.definition, dropped, &name, self.notices)?);
        self.validate_expressions(&target.new)?;
        self.warn_of_broken_views(&target, Continuity::Kept)?;

        let mut undo = Undo { validations: self.validations(&target)?, returning: Vec::new(), emptied: Vec::new() };
        if !force {
            departures.retain(|departure| departure.dropped.find_in(&target.new.columns).is_some());
            (undo.returning, undo.emptied) = (departures, emptied(&target));
        }
        let operation =
            Operation::new("RESTORE SCHEMA").with_parameter("version", old.version).with_parameter("force", force);
        let write = Write { sets_definition: true, ..Write::new(target, Work::Undo(undo.into()), operation, &[]) };
        Ok(Action::Write(write.into(), Report::Nothing))
    }

    fn restored_version(&mut self, mut target: Redefinition, moment: &Moment) -> Result<(Redefinition, Snapshot)> {
        target.shape = self.shape_of(&target.table, None)?;
        target.require_present()?;
        let (_, old) = self.snapshot_at(&target.table, moment).map_err(|cause| {
            cause
                .reclassify(Class::VersionNotFound, Class::RestoreVersion)
                .reclassify(Class::TimestampTooEarly, Class::RestoreTooEarly)
                .reclassify(Class::TimestampTooLate, Class::RestoreTooLate)
        })?;
        Ok((target, old))
    }

    /// A bare name may have been in any schema of the search path.
    pub(super) fn undrop(&mut self, written: &Name) -> Result<Action> {
        let path = self.search_path();
        let own = path.new_table(written, Lifetime::Lasting)?;
        let on_path = self.connection.search_path().into_iter().filter(|_| written.0.len() == 1);
        let mut names = vec![own.clone()];
        for schema in on_path {
            names.push(TableName { schema: path.schema(&Name(vec![schema]))?, name: own.name.clone() });
        }
        if self.transaction.exists(&own) {
            return Err(error!(TableExists, "The table {own} already exists.").with_hint("Rename it first."));
        }
        self.undrop_where(&own.to_string(), |entry| names.iter().any(|name| name.key() == entry.name.key()))
    }

    pub(super) fn undrop_by_id(&mut self, id: &str) -> Result<Action> {
        self.undrop_where(&format!("with the id '{id}'"), |entry| entry.id.to_string().eq_ignore_ascii_case(id))
    }

    /// Whether the user owned a table when it was dropped.
    pub(super) fn has_owned(&self, dropped: &TableEntry) -> bool {
        let owner = self.transaction.names().rights().former_owner(dropped.id);
        owner.is_some_and(|owner| self.transaction.authority().acts_as(owner))
    }

    fn undrop_where(&mut self, what: &str, is_meant: impl Fn(&TableEntry) -> bool) -> Result<Action> {
        let Some(entry) =
            self.transaction.dropped().into_iter().map(|(entry, _)| entry).find(|entry| is_meant(entry)).cloned()
        else {
            refuse!(TableNotFound, "There is no dropped table {what}; SHOW TABLES DROPPED lists those that can return.")
        };
        if !self.has_owned(&entry) {
            self.require(Object::Schema(entry.name.schema.clone()), Need::Ownership)?;
        }
        Ok(Action::Catalog(CatalogChange::Undrop(entry.into())))
    }
}

/// The fields that lead to each column or field that the new definition lacks.
fn emptied(Redefinition { old, new, .. }: &Redefinition) -> Vec<Vec<Field>> {
    let along = |dropped: &Dropped| Some(dropped.find_in(&old.columns)?.into_iter().cloned().collect());
    Dropped::between(&old.columns, &new.columns).iter().filter_map(along).collect()
}

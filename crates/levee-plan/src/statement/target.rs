//! The table that a statement changes, and what a write does to its schema.

use std::sync::Arc;

use futures::FutureExt;
use levee_catalog::{Need, TableName};
use levee_error::{Notice, Result, refuse};
use levee_schema::{ChangeKind, DataType, Definition, Dependency, Dependent, Field, Privilege, diff};
use levee_sql::tree::Expr as Sql;
use levee_sql::{Name, stored_paths};
use levee_txn::Participant;

use crate::binder::Binder;
use crate::writes::Redefinition;

/// The name by which a statement's expressions call its target.
pub(super) fn qualifier(table: &TableName, alias: Option<&str>) -> Vec<String> {
    alias.map_or_else(|| crate::table::qualifier(table), |alias| vec![alias.to_owned()])
}

/// The paths that a table's CHECK constraints and generated columns mention.
pub(super) fn dependencies(definition: &Definition) -> Result<Vec<Dependency>> {
    let mut found = Vec::new();
    let checks = definition.properties.checks().map(|(name, text)| (Dependent::Check(name.to_owned()), text));
    let columns = definition
        .columns
        .iter()
        .filter_map(|column| column.generation().map(|text| (Dependent::Column(column.clone()), text)));
    for (dependent, text) in checks.chain(columns) {
        found.extend(stored_paths(text)?.into_iter().map(|path| Dependency { dependent: dependent.clone(), path }));
    }
    Ok(found)
}

impl Binder<'_> {
    /// The Delta table that a name means.
    pub(super) fn delta_table(&mut self, name: &Name) -> Result<&mut Participant> {
        let name = self.table_name(name)?;
        if self.system_table(&name).is_some() {
            refuse!(WrongObjectType, "{name} is a system table, which can only be queried.");
        }
        self.participant(&name)
    }

    /// Starts a statement that writes to a table. As yet it changes nothing in the definition.
    ///
    /// `shape` is the value of its `SCHEMA AS OF`.
    pub(super) fn target(&mut self, name: &Name, shape: Option<&Sql>) -> Result<Redefinition> {
        let target = self.stored_target(name)?;
        Ok(Redefinition { shape: self.shape_of(&target.table, shape)?, ..target })
    }

    /// The same for an UPDATE, a DELETE or a MERGE.
    pub(super) fn change_target(&mut self, name: &Name, shape: Option<&Sql>) -> Result<Redefinition> {
        let interrupt = self.executor.interrupt.clone();
        interrupt.wait_for(self.delta_table(name)?.prepare_to_change_rows().map(Ok))?;
        self.append_target(name, shape)
    }

    /// The same for a statement that only adds rows, and so leaves the table's files to compaction.
    pub(super) fn append_target(&mut self, name: &Name, shape: Option<&Sql>) -> Result<Redefinition> {
        let target = self.writable(name)?;
        Ok(Redefinition { shape: self.shape_of(&target.table, shape)?, ..target })
    }

    /// The same for one that works on the table as it is stored, whatever shape the connection asks for.
    pub(super) fn stored_target(&mut self, name: &Name) -> Result<Redefinition> {
        let interrupt = self.executor.interrupt.clone();
        interrupt.wait_for(self.delta_table(name)?.block_compaction().map(Ok))?;
        self.writable(name)
    }

    /// A table as it is stored, for a statement that only adds rows.
    pub(super) fn writable(&mut self, name: &Name) -> Result<Redefinition> {
        let Participant { entry, table, draft, .. } = self.delta_table(name)?;
        draft.check_writable()?;
        let target = Redefinition::of(entry.name.clone(), draft.definition());
        self.authorship = draft.base().and_then(|base| table.authorship(base.version));
        self.written = Some(target.table.clone());
        Ok(target)
    }

    /// Gives a write's target the columns that its rows need.
    pub(super) fn evolve(&mut self, target: &mut Redefinition, columns: Vec<Field>) -> Result<()> {
        if columns != target.seen_before().columns {
            target.require_present()?;
            let evolved = target.old.evolved(columns, &dependencies(&target.old)?, &target.table.to_string())?;
            self.redefine(target, evolved, Privilege::EvolveSchema.into())?;
        }
        Ok(())
    }

    /// Gives a write's target a new definition, and tells the client each change.
    pub(super) fn redefine(&mut self, target: &mut Redefinition, new: Definition, need: Need) -> Result<()> {
        target.new = Arc::new(new);
        if self.is_dry || target.old == target.new {
            return Ok(());
        }
        self.access(&target.table, need)?;
        for step in diff(&target.old.columns, &target.new.columns) {
            self.notices.push(Notice::new(format!("The schema of {} changes: {step}.", target.table)));
            let added = Field::at(&target.new.columns, &step.path.0).filter(|_| step.kind == ChangeKind::Add);
            if added.is_some_and(|added| added.data_type.contains(&|inner| *inner == DataType::Void)) {
                let message = format!(
                    "{} holds the type void until a value gives it another; some Delta readers refuse void.",
                    step.path
                );
                let hint = Some("Give a NULL a type, as in CAST(NULL AS STRING).".to_owned());
                self.notices.push(Notice { hint, ..Notice::new(message) });
            }
        }
        Ok(())
    }
}

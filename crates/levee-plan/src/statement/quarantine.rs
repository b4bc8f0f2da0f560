//! The options `quarantine` and `maxErrors`: a second write, of a load's bad rows to another table.
//!
//! Both writes are staged in the statement's transaction, which commits all its tables or none. So after any crash each
//! row is in exactly one of the two, or the load has not happened.

use arrow::temporal_conversions::timestamp_us_to_datetime;
use levee_catalog::{Kind, TableEntry, TableName};
use levee_delta::Operation;
use levee_error::{Result, error, refuse};
use levee_schema::{Definition, Evolution, Field, Matching, OptionList, Privilege, find_field, fit_insert};
use levee_sql::Name;

use super::insert::OUTPUT_ROWS;
use crate::binder::Binder;
use crate::rows::Quarantine;
use crate::writes::{Input, NewTable, Redefinition, Work, Write};

impl Binder<'_> {
    /// A load, with the quarantine that its options ask for.
    pub(super) fn with_quarantine(&mut self, mut write: Write, given: OptionList<'_>) -> Result<Write> {
        if let (Some((quarantine, second)), Work::Load(load)) =
            (self.quarantine_of(&write.target.table, given)?, &mut write.work)
        {
            (load.quarantine, write.quarantine) = (Some(quarantine), Some(second.into()));
        }
        Ok(write)
    }

    /// What a load into `target` needs to know of its quarantine, and the write that takes the rows there.
    pub(super) fn quarantine_of(
        &mut self,
        target: &TableName,
        given: OptionList<'_>,
    ) -> Result<Option<(Quarantine, Write)>> {
        let (max_errors, Some(written)) = (given.count("maxErrors")?, given.text("quarantine")) else {
            return given.text("maxErrors").map_or(Ok(None), |_| {
                Err(error!(IllegalOption, "`maxErrors` needs a `quarantine` for the bad rows to go to."))
            });
        };
        let written = levee_sql::parse_name(written)?;
        let table = self.table_name(&written)?;
        if table.key() == target.key() {
            refuse!(WrongObjectType, "{table} cannot be its own quarantine.");
        }
        let is_external = |name: &&TableName| {
            self.transaction.find(name).is_some_and(|entry| matches!(entry.kind, Kind::External(_)))
        };
        if let Some(external) = [target, &table].into_iter().find(is_external) {
            return Err(error!(
                Unsupported,
                "A table and its quarantine change in one transaction, which the external table {external} cannot join."
            )
            .with_hint("Load into a managed table, and insert from that."));
        }
        let (second, creates) = match self.transaction.exists(&table) {
            true => (self.present_quarantine(&written, &table)?, None),
            false => self.new_quarantine(&table).map(|(second, new)| (second, Some(new)))?,
        };
        let columns = Quarantine::columns();
        let sources =
            fit_insert(&second.new, &table.to_string(), &columns, 0, &Matching::Name, Evolution::Off)?.sources;
        let load = self.load(&second, Input::Client(columns), sources)?;
        let operation = match creates {
            Some(_) => Operation::new("CREATE TABLE AS SELECT"),
            None => Operation::new("WRITE").with_parameter("mode", "Append"),
        };
        let quarantine = Quarantine {
            table: table.to_string(),
            target: target.to_string(),
            failed_at: timestamp_us_to_datetime(self.now).map(|moment| format!("{moment} UTC")),
            max_errors,
            zone: self.executor.zone.clone(),
        };
        Ok(Some((quarantine, Write { creates, ..Write::new(second, Work::Load(load.into()), operation, OUTPUT_ROWS) })))
    }

    fn present_quarantine(&mut self, written: &Name, table: &TableName) -> Result<Redefinition> {
        self.access(table, Privilege::Insert)?;
        let wanted = Quarantine::columns();
        let unfit = |what: &str| {
            error!(WrongObjectType, "{table} cannot be a quarantine, since it {what}.")
                .with_hint(format!("Name a table that does not exist yet, or one with {}.", Field::list(&wanted)))
        };
        if self.transaction.entry(table)?.declared_definition().is_some() {
            return Err(unfit("is no Delta table"));
        }
        let second = self.writable(written)?;
        let columns = &second.old.columns;
        let is_there = |column: &Field| {
            find_field(columns, &column.name).is_some_and(|at| columns[at].data_type == column.data_type)
        };
        if columns.len() != wanted.len() || !wanted.iter().all(is_there) {
            return Err(unfit(&format!("has the columns {}", Field::list(columns))));
        }
        Ok(second)
    }

    fn new_quarantine(&mut self, table: &TableName) -> Result<(Redefinition, NewTable)> {
        self.access_new(table, false)?;
        let declared = Definition {
            columns: Quarantine::columns(),
            properties: self.connection.table_defaults()?,
            ..Definition::default()
        };
        let blank = Redefinition::of(table.clone(), Default::default());
        let new = blank.old.replaced_by(declared, &table.to_string())?.into();
        let kind = if table.schema.is_temporary() { Kind::Temporary } else { Kind::Managed };
        let entry = TableEntry::new(self.transaction.names().free_oid(), table.clone(), kind);
        Ok((Redefinition { new, ..blank }, NewTable { entry, is_converted: false, on_commit_drop: false }))
    }
}

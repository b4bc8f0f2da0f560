//! TRUNCATE and LOCK, which each take several whole tables.

use levee_catalog::{Edit, TableName};
use levee_delta::Operation;
use levee_error::{Notice, Result, refuse};
use levee_schema::Privilege;
use levee_sql::{Name, SequenceOptions, Verb};
use levee_txn::TransactionScope;

use super::modify::history_of;
use super::sequence::with_options;
use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::names::full_name;
use crate::writes::{Work, Write};

impl Binder<'_> {
    /// With `restarts` their sequences start again, and with `cascade` the tables that refer to them are emptied too.
    pub(super) fn truncate(&mut self, tables: &[Name], restarts: bool, cascade: bool) -> Result<Action> {
        let mut names = tables.iter().map(|table| self.table_name(table)).collect::<Result<Vec<_>>>()?;
        let mut writes: Vec<Write> = Vec::new();
        while let Some(name) = names.pop() {
            if writes.iter().any(|write| write.target.table.key() == name.key()) {
                continue;
            }
            self.access(&name, Privilege::Delete)?;
            let target = self.target(&full_name(&name), None)?;
            let work = Work::Change(self.delete_where(&target, None)?.into());
            let edits = if restarts { self.restarted_sequences(&name)? } else { Vec::new() };
            writes.push(Write {
                edits,
                ..Write::new(target, work, Operation::new("TRUNCATE"), history_of(&Verb::Delete).1)
            });
            let interrupt = self.executor.interrupt.clone();
            for referrer in if cascade { interrupt.wait_for(self.transaction.referrers(&name))? } else { Vec::new() } {
                let mut known = names.iter().chain(writes.iter().map(|write| &write.target.table));
                if known.all(|known| known.key() != referrer.table.key()) {
                    self.notices.push(Notice::new(format!("{} is truncated too.", referrer.table)));
                    names.push(referrer.table);
                }
            }
        }
        Ok(match <[_; 1]>::try_from(writes) {
            Ok([only]) => Action::Write(only.into(), Report::Nothing),
            Err(writes) => Action::Writes(writes),
        })
    }

    fn restarted_sequences(&self, table: &TableName) -> Result<Vec<Edit>> {
        let own = self.transaction.names_of(&table.schema).sequences_of(self.transaction.entry(table)?.oid);
        let restart = SequenceOptions { restart: Some(None), ..SequenceOptions::default() };
        own.map(|sequence| with_options(sequence, &restart).map(Edit::Redefine)).collect()
    }

    /// Any mode pins the tables. One that `excludes_writers` also counts as having read all their rows.
    pub(super) fn lock_tables(&mut self, tables: &[Name], excludes_writers: bool) -> Result<()> {
        if self.transaction.scope() == TransactionScope::Statement {
            refuse!(NoActiveTransaction, "LOCK TABLE has an effect only after BEGIN.");
        }
        for table in tables {
            let name = self.table_name(table)?;
            self.access(&name, if excludes_writers { Privilege::Update } else { Privilege::Select })?;
            if excludes_writers {
                let Some(locked) = self.lock(&name)? else {
                    refuse!(WrongObjectType, "{name} is no Delta table, and so cannot be locked.")
                };
                locked.draft.reads.record_everything();
            } else if self.transaction.entry(&name)?.declared_definition().is_none() {
                self.participant(&name)?;
            }
        }
        Ok(())
    }
}

//! `SYNC IDENTITY`: having an identity column go on after the values that it was given.

use levee_delta::Operation;
use levee_error::{Result, refuse};
use levee_query::Extra;
use levee_schema::{DataType, find_by_any_name, no_column};

use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::function::aggregate_call;
use crate::plans::aggregate;
use crate::typed::Typed;
use crate::writes::{IdentitySync, Redefinition, Work, Write};

impl Binder<'_> {
    pub(super) fn sync_identity(&mut self, target: Redefinition, name: &str) -> Result<Action> {
        let columns = &target.old.columns;
        let position =
            find_by_any_name(columns, name).ok_or_else(|| no_column(name, columns, &target.table.to_string()))?;
        let column = columns[position].clone();
        let entry = column.numbering().map(|numbering| self.sequence_of(&column, numbering)).transpose()?;
        let of_sequence = entry.as_ref().and_then(|entry| Some(entry.sequence()?.increment));
        let Some(step) = column.delta_identity().map(|identity| identity.step).or(of_sequence) else {
            refuse!(WrongState, "`{name}` is not an identity column.")
        };
        let table = self.current(&target.table, Extra::None)?;
        let rows = self.delta_scan(&target.table.name, table)?;
        let value = self.cast(rows.columns[position].value(), &DataType::Long)?;
        let furthest =
            Typed::new(aggregate_call(if step > 0 { "max" } else { "min" }, vec![value.expr])?, DataType::Long);
        let furthest = aggregate(rows.plan, Vec::new(), vec![self.output("furthest", furthest)])?;
        let sequence = entry.map(|entry| self.warehouse.counter(&entry).map(|counter| (counter, entry))).transpose()?;
        let (sets_definition, operation) =
            (sequence.is_none(), Operation::new("CHANGE COLUMN").with_parameter("syncIdentity", name));
        let write =
            Write::new(target, Work::SyncIdentity(IdentitySync { column, furthest, sequence }.into()), operation, &[]);
        Ok(Action::Write(Write { sets_definition, ..write }.into(), Report::Nothing))
    }
}

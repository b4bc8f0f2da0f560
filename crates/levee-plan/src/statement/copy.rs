//! `COPY … FROM STDIN`, which is an INSERT with a column list.

use levee_delta::Operation;
use levee_error::{Result, refuse};
use levee_schema::{
    DataType, Evolution, Field, Matching, OptionList, Privilege, find_by_any_name, fit_insert, no_column,
};
use levee_sql::tree::Expr as Sql;
use levee_sql::{Name, Options};

use super::insert::OUTPUT_ROWS;
use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::rows::Origins;
use crate::types::as_sent;
use crate::writes::{Input, Load, Redefinition, Work, Write};

impl Binder<'_> {
    /// Only the `options` of the quarantine are looked at. The others are the protocol's.
    pub(super) fn copy_from(
        &mut self,
        table: &Name,
        shape: Option<&Sql>,
        listed: &[String],
        options: &Options,
    ) -> Result<Action> {
        self.access_each(table, &[Privilege::Insert])?;
        let target = self.append_target(table, shape)?;
        let (columns, name) = (self.listed_columns(&target, listed)?, target.table.to_string());
        let matching = Matching::Columns(Field::names(&columns).map(str::to_owned).collect());
        let sources = fit_insert(target.seen(), &name, &columns, 0, &matching, Evolution::Off)?.sources;
        let load = Load { origins: Some(Origins::Client), ..self.load(&target, Input::Client(columns), sources)? };
        self.executor.interrupt.start_copy(self.transaction.entry(&target.table)?.oid, None);
        let operation = Operation::new("WRITE").with_parameter("mode", "Append");
        let write = Write::new(target, Work::Load(load.into()), operation, OUTPUT_ROWS);
        Ok(Action::Write(self.with_quarantine(write, OptionList::among_others(options))?.into(), Report::Nothing))
    }

    /// The columns that a COPY lists after its table's name, or else all.
    pub(super) fn listed_columns(&mut self, target: &Redefinition, listed: &[String]) -> Result<Vec<Field>> {
        let (all, name) = (&target.seen().columns, target.table.to_string());
        let column = |listed: &String| {
            let column = &all[find_by_any_name(all, listed).ok_or_else(|| no_column(listed, all, &name))?];
            self.note_alias(column.alias_use(listed));
            Ok(Field::new(if column.has_alias(listed) { listed } else { &column.name }, as_sent(&column.data_type)))
        };
        let columns = if listed.is_empty() {
            let sent = |column: &Field| match column.data_type.contains(&DataType::is_formatted_text) {
                true => Field { data_type: as_sent(&column.data_type), ..column.plain_with_aliases() },
                false => column.plain_with_aliases(),
            };
            all.iter().map(sent).collect()
        } else {
            listed.iter().map(column).collect::<Result<Vec<_>>>()?
        };
        if columns.is_empty() {
            refuse!(InsertArity, "{name} has no columns to copy into.");
        }
        Ok(columns)
    }
}

//! `INSERT … ON CONFLICT`.
//!
//! The load takes out the rows whose keys are there, and inserts the others. DO UPDATE is then an `UPDATE … FROM` the
//! rows that were taken out, which go by the name `excluded`.

use futures::FutureExt;
use levee_error::{Result, error, refuse};
use levee_query::{HIDDEN, buffered, folded_schema};
use levee_schema::{DataType, Field, Key, Timing, find_by_any_name, no_column, same_name};
use levee_sql::tree::{BinaryOperator, Expr as Sql};
use levee_sql::{ConflictTarget, Verb};
use tokio::sync::oneshot;

use super::modify::{Joined, chained, column_of};
use crate::binder::Binder;
use crate::scope::Namespace;
use crate::writes::{OnConflict, Redefinition, Upsert};

const EXCLUDED: &str = "excluded";

impl Binder<'_> {
    pub(super) fn on_conflict(
        &mut self,
        target: &Redefinition,
        alias: Option<&str>,
        written: &levee_sql::OnConflict,
    ) -> Result<OnConflict> {
        if target.shape.is_some() {
            refuse!(OldShape, "ON CONFLICT works on today's schema of {}, and not on an earlier one.", target.table);
        }
        let keys = arbiters(target, written.target.as_ref())?;
        let update = match keys.first().filter(|_| !written.assignments.is_empty()) {
            Some(key) => Some(self.upsert(target, alias.unwrap_or(&target.table.name), key, written)?),
            None => None,
        };
        Ok(OnConflict { arbiters: keys.into_iter().map(|key| key.name).collect(), update })
    }

    fn upsert(
        &mut self,
        target: &Redefinition,
        alias: &str,
        key: &Key,
        written: &levee_sql::OnConflict,
    ) -> Result<Upsert> {
        let (sender, rows) = oneshot::channel();
        let rows = rows.map(|rows| rows.map_err(|_| error!(Internal, "The load left no rows to update with.")));
        let columns = [&target.new.columns[..], &[Field::new(format!("{HIDDEN}position"), DataType::Long)]].concat();
        let mut excluded =
            self.scan(EXCLUDED, buffered(folded_schema(&columns, &self.executor.zone), rows)?, &columns)?;
        let ordinal = excluded.columns.pop().map(|column| column.value().into());
        let joined =
            Joined::Rows(excluded.plan.into(), Namespace::of(vec![EXCLUDED.to_owned()], excluded.columns), ordinal);

        let is_same = |name: &String| chained([column_of(alias, name), column_of(EXCLUDED, name)], BinaryOperator::Eq);
        let wanted = written.condition.clone().map(|condition| Sql::Nested(condition.into()));
        let condition = chained(key.columns.iter().filter_map(is_same).chain(wanted), BinaryOperator::And);
        let verb = Verb::Update(written.assignments.clone());
        Ok(Upsert { change: self.change_where(target, Some(alias), &verb, joined, condition.as_ref())?, rows: sender })
    }
}

/// The keys that a target means. Without one, that is every unique key.
fn arbiters(Redefinition { table, new, .. }: &Redefinition, target: Option<&ConflictTarget>) -> Result<Vec<Key>> {
    let mut keys: Vec<_> = new.properties.keys().filter(Key::is_unique).collect();
    match target {
        None if keys.is_empty() => return Ok(keys),
        None => {}
        Some(ConflictTarget::Constraint(name)) if !new.has_constraint(name) => {
            refuse!(ConstraintNotFound, "{table} has no constraint `{name}`.")
        }
        Some(ConflictTarget::Constraint(name)) => keys.retain(|key| same_name(&key.name, name)),
        Some(ConflictTarget::Columns(listed)) => {
            let real = |name: &String| match find_by_any_name(&new.columns, name) {
                Some(position) => Ok(new.columns[position].name.as_str()),
                None => Err(no_column(name, &new.columns, &table.to_string())),
            };
            let names = listed.iter().map(real).collect::<Result<Vec<_>>>()?;
            keys.retain(|key| key.has_columns(names.iter().copied()));
        }
    }
    if let Some(recorded) =
        keys.iter().find(|key| !key.enforced).filter(|_| target.is_none() || keys.iter().all(|key| !key.enforced))
    {
        return Err(error!(
            NoConflictKey,
            "ON CONFLICT needs an enforced key, and `{}` of {table} is only recorded.", recorded.name
        )
        .with_hint("Drop it and add it again with ENFORCED, or use MERGE."));
    }
    keys.retain(|key| key.enforced);
    match keys.iter().find(|key| key.timing != Timing::Immediate) {
        _ if keys.is_empty() => {
            refuse!(NoConflictKey, "{table} has no PRIMARY KEY or UNIQUE that matches this ON CONFLICT.")
        }
        Some(key) => refuse!(WrongState, "ON CONFLICT cannot use `{}`, since that is deferrable.", key.name),
        None => Ok(keys),
    }
}

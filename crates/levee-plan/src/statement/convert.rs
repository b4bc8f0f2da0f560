//! `ALTER COLUMN … TYPE … USING` and `ADD COLUMN … DEFAULT`: how each old row becomes a new one.
//!
//! A statement may convert several columns, and do more besides. Each expression sees the row as it was before all
//! that.

use std::sync::Arc;

use levee_error::{Result, refuse};
use levee_query::{DeltaTable, Extra};
use levee_schema::{
    ColumnPath, Evolution, Field, Shape, Source, Tracked, find_by_any_name, fit_assignment, pair_columns,
};
use levee_sql::tree::Expr as Sql;

use super::rules::one_row_with_aliases;
use crate::binder::{Binder, located};
use crate::rows::{Assignment, RowRecipe, Supply};
use crate::scope::Clause;
use crate::writes::{Redefinition, Work};

/// The fields that a path leads through. They are found again by those after a rename or a move.
pub(super) fn fields_along(mut fields: &[Field], path: &ColumnPath) -> Vec<Field> {
    let step = |name: &String| {
        let field = &fields[find_by_any_name(fields, name)?];
        fields = field.data_type.parts();
        Some(field.clone())
    };
    path.0.iter().map_while(step).collect()
}

/// Where those fields are among some columns, and the last of them as it is there.
fn locate<'a>(mut fields: &'a [Field], along: &[Field]) -> Option<(Vec<usize>, &'a Field)> {
    let (mut positions, mut last) = (Vec::new(), None);
    for wanted in along {
        let (position, field) = fields.iter().enumerate().find(|(_, field)| field.is_same_column(wanted))?;
        positions.push(position);
        (fields, last) = (field.data_type.parts(), Some(field));
    }
    Some((positions, last?))
}

/// Has the place at these positions take nothing from the old row.
fn leave_out(sources: &mut [Source], positions: &[usize]) {
    match (&mut sources[positions[0]], &positions[1..]) {
        (Some((_, Shape::Parts(inner))), rest @ [_, ..]) => leave_out(inner, rest),
        (source, _) => *source = None,
    }
}

impl Binder<'_> {
    /// Each conversion is the fields that lead to its place, and its expression. New columns that are to be `filled`
    /// get the defaults that they have there.
    pub(super) fn conversion(
        &mut self,
        target: &Redefinition,
        conversions: Vec<(Vec<Field>, Sql)>,
        filled: &[Field],
    ) -> Result<Work> {
        let (from, to) = (Arc::new(target.old.with_tracking()), Arc::new(target.new.with_tracking()));
        let (mut sources, mut converted) = (pair_columns(&from.columns, &to.columns), Vec::<Assignment>::new());
        for (along, written) in &conversions {
            let path = ColumnPath(along.iter().map(|field| field.name.clone()).collect());
            let Some((positions, field)) = locate(&target.new.columns, along) else {
                refuse!(ConflictingAssignments, "The statement both converts and drops {path}.")
            };
            if converted.iter().any(|other| other.path.iter().zip(&positions).all(|(a, b)| a == b)) {
                refuse!(ConflictingAssignments, "The statement converts {path} twice.");
            }
            let row = vec![one_row_with_aliases(&target.old)];
            let value = self.in_scope(row, Clause::CONVERSION, |binder| binder.expression(written))?;
            let value = located(self.stored(value, Some(&field.data_type)), written)?;
            let shape = fit_assignment(&field.data_type, &value.data_type, &path, Evolution::Off)?;
            leave_out(&mut sources, &positions);
            let supply = Supply::Conversion(self.compile_on_row(value.expr, &target.old)?);
            converted.push(self.assignment(positions, field, supply, shape));
        }
        let kept = |(position, (column, source)): (usize, (&Field, Source))| {
            let (supply, shape) = match (source, filled.iter().find(|new| new.is_same_column(column))) {
                _ if column.tracked() == Some(Tracked::CommitVersion) => (Supply::Null, Shape::Cast),
                (Some((old, shape)), _) => (Supply::Input(old), shape),
                (None, Some(new)) => (self.default_supply(new)?, Shape::Cast),
                (None, None) => (Supply::Null, Shape::Cast),
            };
            Ok(self.assignment(vec![position], column, supply, shape))
        };
        let kept = to.columns.iter().zip(sources).enumerate().map(kept);
        let assignments = kept.chain(converted.into_iter().map(Ok)).collect::<Result<_>>()?;
        let mut rules = self.row_rules(&to)?;
        // An old one stays as it is, in whatever time zone it was computed.
        rules.generated.retain(|own| filled.iter().any(|new| new.is_same_column(&to.columns[own.position])));
        let files = DeltaTable { definition: from, ..self.current(&target.table, Extra::None)? };
        Ok(Work::Convert(files, RowRecipe { assignments, rules }.into()))
    }
}

//! The assignments of an UPDATE or a MERGE, checked against the schema before any row is read.

use levee_error::{Result, refuse, suggestion};
use levee_schema::{ColumnPath, Evolution, Field, find_field, fit_assignment, no_column, same_name};

use super::values::is_default;
use crate::binder::{Binder, located};
use crate::rows::{Assignment, Supply, Unsupplied};
use crate::typed::Typed;
use crate::writes::{Change, Redefinition};

/// Binds the assignments of a statement's rules, and collects the values that its query must compute for them.
pub(super) struct Assigner<'a> {
    pub target: &'a Redefinition,
    pub evolution: Evolution,
    /// Each with the number of its rule.
    pub values: Vec<(usize, Typed)>,
    /// The number of the rule that is being bound.
    pub rule: usize,
}

/// An assignment's left side without the target's alias. A struct column may have the alias's name.
pub(super) fn unaliased(path: &ColumnPath, alias: &str, columns: &[Field]) -> ColumnPath {
    match &path.0[..] {
        [_, rest @ ..] if Field::at(columns, rest).is_none() && Field::at(columns, &path.0).is_some() => path.clone(),
        [first, rest @ ..] if !rest.is_empty() && same_name(first, alias) => ColumnPath(rest.to_vec()),
        _ => path.clone(),
    }
}

impl<'a> Assigner<'a> {
    pub(super) fn new(target: &'a Redefinition, evolution: Evolution) -> Self {
        Self { target, evolution, values: Vec::new(), rule: 0 }
    }

    /// The positions that lead to a path, and the field there.
    fn locate(&self, path: &ColumnPath) -> Result<(Vec<usize>, &'a Field)> {
        let columns = &self.target.new.columns;
        let first = find_field(columns, &path.0[0])
            .ok_or_else(|| no_column(&path.0[0], columns, &self.target.table.to_string()))?;
        let (mut positions, mut field) = (vec![first], &columns[first]);
        for name in &path.0[1..] {
            if field.data_type.is_collection() {
                refuse!(
                    AssignmentInCollection,
                    "{path} lies inside the array or map `{}`, which is assigned only whole.",
                    field.name
                );
            }
            let parts = field.data_type.parts();
            let Some(position) = find_field(parts, name) else {
                refuse!(
                    FieldNotFound,
                    "There is no field `{name}` in `{}`.{}",
                    field.name,
                    suggestion(name, Field::names(parts))
                )
            };
            positions.push(position);
            field = &parts[position];
        }
        Ok((positions, field))
    }

    /// `path = value, …`, in the innermost scope.
    pub(super) fn written(
        &mut self,
        binder: &mut Binder<'_>,
        list: &[levee_sql::Assignment],
    ) -> Result<Vec<Assignment>> {
        let mut assignments = Vec::new();
        for (index, levee_sql::Assignment { path, value }) in list.iter().enumerate() {
            let (positions, field) = self.locate(path)?;
            if let Some(earlier) = list[..index].iter().find(|earlier| earlier.path.overlaps(path)) {
                refuse!(ConflictingAssignments, "{} and {path} are both assigned.", earlier.path);
            }
            assignments.push(if is_default(value) {
                binder.filled(positions, field)?
            } else {
                located(
                    binder.expression(value).and_then(|bound| self.computed(binder, path, bound, Unsupplied::Null)),
                    value,
                )?
            });
        }
        Ok(assignments)
    }

    pub(super) fn computed(
        &mut self,
        binder: &mut Binder<'_>,
        path: &ColumnPath,
        value: Typed,
        unsupplied: Unsupplied,
    ) -> Result<Assignment> {
        let (positions, field) = self.locate(path)?;
        let value = binder.stored(value, Some(&field.data_type))?;
        let shape = fit_assignment(&field.data_type, &value.data_type, path, self.evolution)?;
        self.values.push((self.rule, value));
        Ok(Assignment {
            unsupplied,
            ..binder.assignment(positions, field, Supply::Input(Change::ROW + self.values.len()), shape)
        })
    }

    /// Adds an assignment for each column that an insert leaves out.
    pub(super) fn fill_the_rest(&self, binder: &mut Binder<'_>, assignments: &mut Vec<Assignment>) -> Result<()> {
        let assigned: std::collections::HashSet<_> = assignments.iter().map(|assignment| assignment.path[0]).collect();
        for (position, column) in
            self.target.new.columns.iter().enumerate().filter(|(position, _)| !assigned.contains(position))
        {
            assignments.push(binder.filled(vec![position], column)?);
        }
        Ok(())
    }
}

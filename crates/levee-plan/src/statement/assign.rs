//! The assignments of an UPDATE or a MERGE, checked against the schema before any row is read.

use levee_error::{Result, refuse, suggestion};
use levee_schema::{
    ColumnPath, Evolution, Field, Identity, Shape, alias_in_use, find_field, fit_assignment, no_column, same_name,
    supplied_twice,
};

use super::place::Places;
use super::sequence::generated_always;
use super::values::is_default;
use crate::binder::{Binder, located};
use crate::rows::{Assignment, Supply, Unsupplied};
use crate::typed::Typed;
use crate::writes::{Change, Redefinition};

/// Binds the assignments of a statement's rules, and collects the values that its query must compute for them.
pub(super) struct Assigner<'a> {
    pub target: &'a Redefinition,
    pub places: Places,
    pub evolution: Evolution,
    /// Each with the number of its rule.
    pub values: Vec<(usize, Typed)>,
    /// The number of the rule that is being bound.
    pub rule: usize,
}

/// Whether there is a column or field that goes by these names or aliases.
pub(super) fn has_path(columns: &[Field], names: &[String]) -> bool {
    Field::at(columns, &Field::real_path(columns, &ColumnPath(names.to_vec())).0.0).is_some()
}

/// An assignment's left side without the target's alias. A struct column may have the alias's name.
pub(super) fn unaliased(path: &ColumnPath, alias: &str, columns: &[Field]) -> ColumnPath {
    match &path.0[..] {
        [_, rest @ ..] if !has_path(columns, rest) && has_path(columns, &path.0) => path.clone(),
        [first, rest @ ..] if !rest.is_empty() && same_name(first, alias) => ColumnPath(rest.to_vec()),
        _ => path.clone(),
    }
}

impl<'a> Assigner<'a> {
    pub(super) fn new(target: &'a Redefinition, places: Places, evolution: Evolution) -> Self {
        Self { target, places, evolution, values: Vec::new(), rule: 0 }
    }

    /// The positions that lead to a path, and the field there.
    fn locate(&self, path: &ColumnPath) -> Result<(Vec<usize>, &'a Field)> {
        let columns = &self.target.seen().columns;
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
        let (mut assignments, mut assigned) = (Vec::new(), Vec::<(ColumnPath, &ColumnPath)>::new());
        for levee_sql::Assignment { path: written, value } in list {
            let (path, alias) = Field::real_path(&self.target.seen().columns, written);
            binder.note_alias(alias);
            let (positions, field) = self.locate(&path)?;
            match assigned.iter().find(|(earlier, _)| earlier.overlaps(&path)) {
                Some((real, earlier)) if real.0.len() == path.0.len() && !earlier.overlaps(written) => {
                    return Err(supplied_twice(&earlier.to_string(), &written.to_string()));
                }
                Some((_, earlier)) => refuse!(ConflictingAssignments, "{earlier} and {written} are both assigned."),
                None => assigned.push((path.clone(), written)),
            }
            assignments.push(if is_default(value) {
                let supply = binder.default_supply(field)?;
                binder.placed(&self.places, &positions, supply, Shape::Cast)
            } else {
                located(
                    binder.expression(value).and_then(|bound| self.computed(binder, &path, bound, Unsupplied::Null)),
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
        if field.identity() == Some(Identity::Always) {
            return Err(generated_always(field));
        }
        let value = binder.stored(value, Some(&field.data_type))?;
        let shape = fit_assignment(&field.data_type, &value.data_type, path, self.evolution)?;
        if let Shape::Parts(sources) = &shape {
            binder.note_alias(alias_in_use(field.data_type.parts(), value.data_type.parts(), sources));
        }
        self.values.push((self.rule, value));
        let supply = Supply::Input(Change::ROW + self.values.len());
        Ok(Assignment { unsupplied, ..binder.placed(&self.places, &positions, supply, shape) })
    }
}

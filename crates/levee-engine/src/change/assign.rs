//! What a rule writes: its assignments, checked against the schema before any row is read.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType as ArrowType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use levee_error::{Class, Result, refuse, suggestion};
use levee_schema::{ColumnPath, DataType, Evolution, Field, Shape, find_field, fit_assignment, no_column, same_name};
use levee_sql::{Assignment, tree};
use levee_values::{arrow_type, cast, keep_unsupplied, reshape, set_field};
use serde::{Deserialize, Serialize};

use super::plan::check_not_aggregate;
use crate::bind::is_default;
use crate::context::{Context, Redefinition};
use crate::write::Filler;

#[derive(Serialize, Deserialize)]
pub(super) enum Effect {
    Nothing,
    Delete,
    /// The steps change the old row. For an insert they cover every column.
    Write(Vec<Step>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    /// The column's position, then each field's.
    path: Vec<usize>,
    value: Value,
}

#[derive(Serialize, Deserialize)]
enum Value {
    Filled(Filler),
    Computed {
        /// The query computes it, so whoever applies the changes needs only its place.
        #[serde(skip)]
        expression: Expr,
        shape: Shape,
        #[serde(with = "levee_query::portable::data_type")]
        to: ArrowType,
        unsupplied: Unsupplied,
    },
}

/// What becomes of the struct fields that a value lacks.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Unsupplied {
    Null,
    Kept,
}

/// Plans the assignments of one rule.
pub(super) struct Assigner<'a> {
    pub change: &'a Redefinition,
    /// The columns that the rule's expressions see.
    pub visible: &'a DFSchema,
    pub evolution: Evolution,
}

/// An assignment's left side without the target's alias. A struct column may have the alias's name.
pub(super) fn unaliased(path: &ColumnPath, alias: &str, columns: &[Field]) -> ColumnPath {
    match &path.0[..] {
        [_, rest @ ..] if Field::at(columns, rest).is_none() && Field::at(columns, &path.0).is_some() => path.clone(),
        [first, rest @ ..] if !rest.is_empty() && same_name(first, alias) => ColumnPath(rest.to_vec()),
        _ => path.clone(),
    }
}

impl Assigner<'_> {
    /// The positions that lead to a path, and the field there.
    fn locate(&self, path: &ColumnPath) -> Result<(Vec<usize>, &Field)> {
        let columns = &self.change.new.columns;
        let index = find_field(columns, &path.0[0])
            .ok_or_else(|| no_column(&path.0[0], columns, &self.change.table.to_string()))?;
        let (mut positions, mut field) = (vec![index], &columns[index]);
        for name in &path.0[1..] {
            if field.data_type.is_collection() {
                refuse!(
                    AssignmentInCollection,
                    "{path} lies inside the array or map `{}`, which is assigned only whole.",
                    field.name
                );
            }
            let parts = field.data_type.parts();
            let Some(index) = find_field(parts, name) else {
                refuse!(
                    FieldNotFound,
                    "There is no field `{name}` in `{}`.{}",
                    field.name,
                    suggestion(name, Field::names(parts))
                )
            };
            positions.push(index);
            field = &parts[index];
        }
        Ok((positions, field))
    }

    pub(super) async fn steps(&self, context: &mut Context<'_>, assignments: &[Assignment]) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (index, Assignment { path, value }) in assignments.iter().enumerate() {
            self.locate(path)?;
            if let Some(earlier) = assignments[..index].iter().find(|earlier| earlier.path.overlaps(path)) {
                refuse!(ConflictingAssignments, "{} and {path} are both assigned.", earlier.path);
            }
            steps.push(self.step(context, path, value).await?);
        }
        Ok(steps)
    }

    async fn step(&self, context: &mut Context<'_>, path: &ColumnPath, value: &tree::Expr) -> Result<Step> {
        let (positions, field) = self.locate(path)?;
        if is_default(value) {
            return Ok(Step { path: positions, value: Value::Filled(context.filler(field).await?) });
        }
        let expression = context.plan_expression(value, self.visible).await?;
        check_not_aggregate(&expression, "An assignment")?;
        context.binder.expect(&expression, &field.data_type);
        let from = context.type_of(&expression, self.visible)?;
        self.computed(context, path, expression, &from, Unsupplied::Null)
    }

    pub(super) fn computed(
        &self,
        context: &Context<'_>,
        path: &ColumnPath,
        expression: Expr,
        from: &DataType,
        unsupplied: Unsupplied,
    ) -> Result<Step> {
        let (positions, field) = self.locate(path)?;
        let shape = fit_assignment(&field.data_type, from, path, self.evolution)?;
        let to = arrow_type(&field.data_type, &context.executor.zone);
        Ok(Step { path: positions, value: Value::Computed { expression, shape, to, unsupplied } })
    }

    /// Adds a step for each column that an insert does not assign.
    pub(super) async fn fill_the_rest(&self, context: &mut Context<'_>, steps: &mut Vec<Step>) -> Result<()> {
        for (index, column) in self.change.new.columns.iter().enumerate() {
            if steps.iter().all(|step| step.path[0] != index) {
                steps.push(Step { path: vec![index], value: Value::Filled(context.filler(column).await?) });
            }
        }
        Ok(())
    }
}

impl Effect {
    fn steps(&self) -> &[Step] {
        if let Self::Write(steps) = self { steps } else { &[] }
    }

    /// The expressions that the query must compute for this effect.
    pub(super) fn values(&self) -> impl Iterator<Item = &Expr> {
        self.steps().iter().filter_map(|step| {
            if let Value::Computed { expression, .. } = &step.value { Some(expression) } else { None }
        })
    }

    /// Whether the new row takes anything from the old one, in a table of so many columns.
    pub(super) fn needs_old_row(&self, columns: usize) -> bool {
        let replaces_column = |step: &&Step| {
            step.path.len() == 1
                && !matches!(&step.value, Value::Computed { unsupplied: Unsupplied::Kept, shape: Shape::Parts(_), .. })
        };
        matches!(self, Self::Write(steps) if steps.iter().filter(replaces_column).count() < columns)
    }

    /// The columns of the new rows. `values` holds the results of [`Self::values`].
    pub(super) fn build(&self, old: &RecordBatch, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let (mut columns, mut values) = (old.columns().to_vec(), values.iter());
        for Step { path, value } in self.steps() {
            let column = &mut columns[path[0]];
            let value = match value {
                Value::Filled(filler) => filler.fill(old.num_rows())?,
                Value::Computed { shape, to, unsupplied, .. } => {
                    let Some(value) = values.next() else { refuse!(Internal, "An assigned value was not computed.") };
                    let value = reshape(value, shape, to, cast).map_err(|bad| {
                        bad.in_column(old.schema_ref().field(path[0]).name())
                            .reclassify(Class::CastOverflow, Class::CastOverflowInWrite)
                    })?;
                    if *unsupplied == Unsupplied::Kept { keep_unsupplied(column, value, shape)? } else { value }
                }
            };
            *column = set_field(column, &path[1..], value)?;
        }
        Ok(columns)
    }
}

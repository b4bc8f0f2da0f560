//! The row pipeline: from a write's values to rows that its table may hold.
//!
//! 1. Each assignment reshapes and casts its value, and puts it in its place. A default is such a value too.
//! 2. Each column is held to its NOT NULLs and its lengths.
//! 3. Each check must be true of each row.
//!
//! An insert assigns every column, and an update only some of an old row's. The first row that fails a step fails the
//! statement.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use futures::TryStreamExt;
use levee_data::{FileWriter, Scratch};
use levee_error::{Class, Error, Result, error};
use levee_memory::Share;
use levee_plan::{Assignment, Check, RowRules, Supply, Unsupplied};
use levee_query::{RowStream, Written};
use levee_schema::{ColumnPath, Definition, Field};
use levee_values::{Style, batch_of, cast, empty_as_null, enforce_limits, keep_unsupplied, render, reshape, set_field};

/// A new row for each row of `input`. With `old`, which has as many, the assignments change those.
///
/// `overflow` is the class of error for a number that its column cannot hold.
pub(crate) fn make_rows(
    rules: &RowRules,
    assignments: &[Assignment],
    input: &RecordBatch,
    old: Option<&RecordBatch>,
    overflow: Class,
) -> Result<RecordBatch> {
    let mut columns: Vec<Option<ArrayRef>> =
        old.map_or(vec![None; rules.schema.fields().len()], |old| old.columns().iter().cloned().map(Some).collect());
    for assignment in assignments {
        let (column, name) = (&mut columns[assignment.path[0]], rules.schema.field(assignment.path[0]).name());
        let value =
            value_of(assignment, input).map_err(|bad| bad.in_column(name).reclassify(Class::CastOverflow, overflow))?;
        *column = Some(match column.as_ref() {
            None => value,
            Some(old) if assignment.unsupplied == Unsupplied::Kept => keep_unsupplied(old, value, &assignment.shape)?,
            Some(old) => set_field(old, &assignment.path[1..], value)?,
        });
    }
    let limited = |(values, column): (Option<ArrayRef>, &Field)| {
        let values = values.ok_or_else(|| error!(Internal, "Nothing assigns `{}`.", column.name))?;
        let values =
            if rules.definition.is_partition_column(&column.name) { empty_as_null(values, column)? } else { values };
        enforce_limits(&values, column, &ColumnPath::of(&column.name))
    };
    let columns = columns.into_iter().zip(&rules.definition.columns).map(limited).collect::<Result<_>>()?;
    let rows = batch_of(rules.schema.clone(), columns, input.num_rows())?;
    for check in &rules.checks {
        if let Some(row) = check.test.holds(&rows)?.values().iter().position(|holds| !holds) {
            return Err(violation(check, &rows, row)?);
        }
    }
    Ok(rows)
}

fn value_of(Assignment { supply, shape, to, .. }: &Assignment, input: &RecordBatch) -> Result<ArrayRef> {
    let value = match supply {
        Supply::Null => return Ok(new_null_array(to, input.num_rows())),
        Supply::Input(position) => input.column(*position).clone(),
        Supply::Expression(value) => {
            value.evaluate(&batch_of(Arc::new(Schema::empty()), Vec::new(), input.num_rows())?)?
        }
    };
    reshape(&value, shape, to, cast)
}

/// It shows the values that the check has looked at.
fn violation(Check { constraint, text, columns, .. }: &Check, rows: &RecordBatch, row: usize) -> Result<Error> {
    let value = |at: &usize| {
        Ok(format!("{} = {}", rows.schema_ref().field(*at).name(), render(rows.column(*at), row, Style::Json)?))
    };
    let refusal = match constraint {
        Some(name) => error!(CheckViolated, "A row violates the constraint `{name}`: CHECK ({text})."),
        None => error!(ReplaceWhereMismatch, "A new row does not satisfy REPLACE WHERE {text}."),
    };
    Ok(refusal.with_detail(format_args!(
        "The row has {}.",
        columns.iter().map(value).collect::<Result<Vec<_>>>()?.join(", ")
    )))
}

/// Writes finished rows to files that nothing refers to yet.
pub(crate) async fn write_files(
    mut rows: RowStream<'_>,
    scratch: &Scratch,
    definition: &Arc<Definition>,
    memory: &Share,
) -> Result<Written> {
    let (mut writer, mut inserted) = (FileWriter::new(scratch.clone(), definition.clone(), memory), 0);
    while let Some(batch) = rows.try_next().await? {
        writer.write(&batch).await?;
        inserted += batch.num_rows() as u64;
    }
    Ok(Written { added: writer.finish().await?, inserted, ..Written::default() })
}

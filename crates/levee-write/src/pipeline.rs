//! The row pipeline: from a write's values to rows that its table may hold.
//!
//! 1. Each assignment reshapes and casts its value, and puts it in its place. A default is such a value too. If the
//!    statement sees the place otherwise than it is stored, the value first takes the type that is seen.
//! 2. Each column is held to its NOT NULLs and its lengths.
//! 3. Generated columns are computed from the others.
//! 4. Each check must be true of each row.
//!
//! An insert assigns every column, and an update only some of an old row's. The `Sieve` says whether the first row that
//! fails a step fails the statement, or is noted and goes on.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use futures::TryStreamExt;
use levee_data::{FileWriter, Scratch};
use levee_error::{Class, Error, Result, error};
use levee_memory::Share;
use levee_plan::{Assignment, Check, RowRecipe, RowRules, Supply};
use levee_query::{RowStream, Written};
use levee_schema::{ColumnPath, Definition, Field};
use levee_txn::RowStep;
use levee_values::{Style, Zone, batch_of, cast, empty_as_null, enforce_limits, render, reshape};

use crate::generated::Due;
use crate::place::{as_stored, note_filled, put};
use crate::sieve::Sieve;

/// What a commit does to rows that it has to check again: the recipe's assignments change them, and its rules hold.
pub fn checking_step(RowRecipe { assignments, rules }: RowRecipe, zone: Zone) -> RowStep {
    let apply = move |rows: &RecordBatch| {
        make_rows(
            &rules,
            &assignments,
            rows,
            Some(rows),
            Class::CastOverflowInInsert,
            &mut BTreeSet::new(),
            &mut Sieve::Strict,
        )
    };
    RowStep { zone, apply: Arc::new(apply) }
}

/// What `TYPE … USING` does to rows: the recipe's assignments make new ones of them.
pub(crate) fn converting_step(RowRecipe { assignments, rules }: RowRecipe, zone: Zone) -> RowStep {
    let apply = move |rows: &RecordBatch| {
        make_rows(&rules, &assignments, rows, None, Class::CastOverflow, &mut BTreeSet::new(), &mut Sieve::Strict)
    };
    RowStep { zone, apply: Arc::new(apply) }
}

/// A new row for each row of `input`. With `old`, which has as many, the assignments change those.
///
/// `overflow` is the class of error for a number that its column cannot hold. On an online table, `filled` gets the id
/// of each column and field that is given a value.
pub(crate) fn make_rows(
    rules: &RowRules,
    assignments: &[Assignment],
    input: &RecordBatch,
    old: Option<&RecordBatch>,
    overflow: Class,
    filled: &mut BTreeSet<i64>,
    sieve: &mut Sieve,
) -> Result<RecordBatch> {
    let mut columns: Vec<Option<ArrayRef>> =
        old.map_or(vec![None; rules.schema.fields().len()], |old| old.columns().iter().cloned().map(Some).collect());
    let is_online = rules.definition.properties.is_online();
    for assignment in assignments {
        let in_column =
            |bad: Error| bad.in_column(seen_name(rules, assignment)).reclassify(Class::CastOverflow, overflow);
        let supplied = supplied(assignment, input).map_err(in_column)?;
        let value = sieve.column(supplied.len(), |rows| {
            as_stored(
                assignment,
                reshape(&part(&supplied, rows), &assignment.shape, &assignment.to, cast).map_err(in_column)?,
            )
        })?;
        let Some(&position) = assignment.path.first() else { continue };
        if is_online && !matches!(assignment.supply, Supply::Default(_)) {
            note_filled(&rules.definition.columns, &assignment.path, &value, filled)?;
        }
        columns[position] = Some(match &columns[position] {
            None => value,
            Some(old) => put(assignment, &rules.definition.columns, old, value)?,
        });
    }
    let due: Vec<_> = rules.generated.iter().filter_map(|generated| Due::of(generated, assignments)).collect();
    let is_partition = |column: &Field| rules.definition.is_partition_column(&column.name);
    let limited = |(position, (values, column)): (usize, (Option<ArrayRef>, &Field))| {
        let values = values.ok_or_else(|| error!(Internal, "Nothing assigns `{}`.", column.name))?;
        if due.iter().any(|due| due.generated.position == position) {
            return Ok(values);
        }
        let values = if is_partition(column) { empty_as_null(values, column)? } else { values };
        let path = ColumnPath::of(&column.name);
        sieve.column(values.len(), |rows| enforce_limits(&part(&values, rows), column, &path))
    };
    let columns = columns.into_iter().zip(&rules.definition.columns).enumerate().map(limited).collect::<Result<_>>()?;
    let mut rows = batch_of(rules.schema.clone(), columns, input.num_rows())?;
    for due in due {
        let (mut columns, column) = (rows.columns().to_vec(), &rules.definition.columns[due.generated.position]);
        columns[due.generated.position] = due.values(&visible(rules, &rows)?, column, is_partition(column), sieve)?;
        rows = batch_of(rules.schema.clone(), columns, input.num_rows())?;
    }
    if !rules.checks.is_empty() {
        let rows = visible(rules, &rows)?;
        for check in &rules.checks {
            let test =
                |span: Range<usize>| Ok(Arc::new(check.test.holds(&rows.slice(span.start, span.len()))?) as ArrayRef);
            for row in (!sieve.column(rows.num_rows(), test)?.as_boolean().values()).set_indices() {
                sieve.refuse(row, || violation(check, &rows, row))?;
            }
        }
    }
    Ok(rows)
}

/// Stored rows without their hidden columns.
pub(crate) fn visible(rules: &RowRules, rows: &RecordBatch) -> Result<RecordBatch> {
    rules.visible.as_ref().map_or_else(|| Ok(rows.clone()), |projection| projection.apply(rows))
}

/// The name by which the statement knows the column or field that it assigns.
pub(crate) fn seen_name<'a>(rules: &'a RowRules, assignment: &'a Assignment) -> &'a str {
    match (&assignment.placement, assignment.path.first()) {
        (Some(placement), _) => &placement.seen.name,
        (None, position) => rules.schema.field(position.copied().unwrap_or_default()).name(),
    }
}

fn part(values: &ArrayRef, rows: Range<usize>) -> ArrayRef {
    if rows.len() == values.len() { values.clone() } else { values.slice(rows.start, rows.len()) }
}

fn supplied(Assignment { supply, to, .. }: &Assignment, input: &RecordBatch) -> Result<ArrayRef> {
    match supply {
        Supply::Null | Supply::Generated => Ok(new_null_array(to, input.num_rows())),
        Supply::Input(position) => Ok(input.column(*position).clone()),
        Supply::Conversion(value) => value.evaluate(input),
        Supply::Expression(value) | Supply::Default(value) => {
            value.evaluate(&batch_of(Arc::new(Schema::empty()), Vec::new(), input.num_rows())?)
        }
    }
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

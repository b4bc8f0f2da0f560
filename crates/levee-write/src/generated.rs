//! The step of the row pipeline that computes generated columns, and checks the values that they are given.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, make_comparator};
use levee_error::{Error, Result, error};
use levee_plan::{Assignment, Generated, Supply};
use levee_schema::{ColumnPath, Field};
use levee_values::{Arrow, Style, cast, empty_as_null, enforce_limits, render};

use crate::sieve::Sieve;

/// A generated column that some assignments bear on.
pub(crate) struct Due<'a> {
    pub generated: &'a Generated,
    /// Whether they give it a value.
    is_given: bool,
}

impl<'a> Due<'a> {
    /// Nothing if they assign neither the column nor what it is made of.
    pub(crate) fn of(generated: &'a Generated, assignments: &[Assignment]) -> Option<Self> {
        let assigning = |position: &usize| assignments.iter().find(|own| own.path.first() == Some(position));
        let own = assigning(&generated.position);
        let is_given = own.is_some_and(|own| !matches!(own.supply, Supply::Generated));
        (own.is_some() || generated.inputs.iter().any(|input| assigning(input).is_some()))
            .then_some(Self { generated, is_given })
    }

    /// The column's values for some rows without hidden columns.
    pub(crate) fn values(
        &self,
        rows: &RecordBatch,
        column: &Field,
        is_partition: bool,
        sieve: &mut Sieve,
    ) -> Result<ArrayRef> {
        let (given, path) = (rows.column(self.generated.position), ColumnPath::of(&column.name));
        let stored = |values: ArrayRef, column: &Field| {
            enforce_limits(&if is_partition { empty_as_null(values, column)? } else { values }, column, &path)
        };
        let compute = |span: Range<usize>| {
            let values = self.generated.value.evaluate(&rows.slice(span.start, span.len()));
            stored(
                values
                    .and_then(|values| cast(&values, given.data_type()))
                    .map_err(|bad| bad.in_column(&column.name))?,
                column,
            )
        };
        let computed = sieve.column(rows.num_rows(), compute)?;
        if self.is_given {
            let nullable = Field { nullable: true, ..column.clone() };
            let given = sieve.column(given.len(), |span| stored(given.slice(span.start, span.len()), &nullable))?;
            let order = make_comparator(&given, &computed, Default::default()).or_internal()?;
            let is_wrong =
                |row: &usize| order(*row, *row).is_ne() && self.generated.default_rows.binary_search(row).is_err();
            for row in (0..given.len()).filter(is_wrong) {
                sieve.refuse(row, || mismatch(column, [&given, &computed], row))?;
            }
        }
        Ok(computed)
    }
}

fn mismatch(column: &Field, values: [&ArrayRef; 2], row: usize) -> Result<Error> {
    let [given, computed] = values.map(|values| render(values, row, Style::Json));
    let (name, text) = (&column.name, column.generation().unwrap_or_default());
    Ok(error!(CheckViolated, "`{name}` is generated as {text}, and a row gives it another value.")
        .with_detail(format_args!("The row has {}, and that would be {}.", given?, computed?))
        .with_hint("Leave the column out, or write DEFAULT."))
}

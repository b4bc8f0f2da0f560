//! A statement's condition on single rows of a table, for a commit that has to tell whether it would have read them.

use arrow::array::RecordBatch;
use datafusion::logical_expr::Expr;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use levee_delta::{NumberedBatches, RowFilter};
use levee_error::Result;
use levee_schema::{Definition, Field, find_field, fold};
use levee_values::Zone;

use crate::evaluator::{Evaluator, LazyCondition};
use crate::expressions::all_of;

/// The terms of a condition that look only at a table's own row.
#[derive(Debug)]
pub(crate) struct RowTest(LazyCondition);

impl RowTest {
    /// Nothing if there is no such term.
    pub(crate) fn new(evaluator: &Evaluator, table: &Definition, terms: &[Expr]) -> Option<Self> {
        let is_own =
            |term: &&Expr| term.column_refs().iter().all(|column| find_field(&table.columns, &column.name).is_some());
        let condition = all_of(terms.iter().filter(is_own).cloned())?;
        let named: Vec<_> = condition.column_refs().iter().map(|column| column.name.clone()).collect();
        let columns = table.columns.iter().filter(|column| named.contains(&fold(&column.name))).cloned().collect();
        Some(Self(LazyCondition::new(evaluator, columns, condition)))
    }

    /// A row for which the condition fails with an error counts as selected.
    fn selects_any(&self, rows: &RecordBatch) -> bool {
        let selected = self.0.compiled().and_then(|test| test.holds(rows).ok());
        selected.map_or(rows.num_rows(), |selected| selected.true_count()) > 0
    }
}

impl RowFilter for RowTest {
    fn columns(&self) -> (&[Field], &Zone) {
        (&self.0.columns, &self.0.evaluator.zone)
    }

    fn find<'a>(&'a self, mut batches: NumberedBatches<'a>) -> BoxFuture<'a, Result<Option<usize>>> {
        let find = async move {
            while let Some((number, rows)) = batches.try_next().await? {
                if self.selects_any(&rows) {
                    return Ok(Some(number));
                }
            }
            Ok(None)
        };
        find.boxed()
    }
}

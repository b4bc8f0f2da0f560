//! The terms of a query's condition that a scan can test itself, before it decodes a row's other columns.
//!
//! The filter above the scan still applies them all, so a scan may skip any.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use datafusion::logical_expr::Expr;
use levee_data::Test;
use levee_error::Result;
use levee_schema::{Field, same_name};
use levee_values::batch_of;

use crate::evaluator::{Evaluator, LazyCondition};
use crate::expressions::{all_of, may_fail};

/// The terms that look at the same columns.
#[derive(Debug)]
pub(crate) struct Condition {
    positions: Vec<usize>,
    terms: LazyCondition,
}

impl Condition {
    /// The tests for a scan of these columns. Those that look at fewer come first.
    pub(crate) fn tests(evaluator: &Evaluator, scanned: &[&Field], terms: &[Expr]) -> Vec<Arc<dyn Test>> {
        let mut by_columns: BTreeMap<_, Vec<Expr>> = BTreeMap::new();
        for term in terms.iter().filter(|term| is_worth_testing_twice(term) && !may_fail(term)) {
            let named = term.column_refs().into_iter();
            let positions = named.map(|named| scanned.iter().position(|column| same_name(&column.name, &named.name)));
            if let Some(mut positions) = positions.collect::<Option<Vec<_>>>().filter(|found| !found.is_empty()) {
                positions.sort_unstable();
                by_columns.entry((positions.len(), positions)).or_default().push(term.clone());
            }
        }
        let test = |((_, positions), terms): ((usize, Vec<usize>), Vec<Expr>)| {
            let columns = positions.iter().map(|at| scanned[*at].clone()).collect();
            Some(Arc::new(Self { positions, terms: LazyCondition::new(evaluator, columns, all_of(terms)?) }) as _)
        };
        by_columns.into_iter().filter_map(test).collect()
    }
}

/// NOT LIKE is slow, and most rows pass it.
fn is_worth_testing_twice(term: &Expr) -> bool {
    !matches!(term, Expr::Not(_)) && !matches!(term, Expr::Like(like) if like.negated)
}

impl Test for Condition {
    fn columns(&self) -> &[usize] {
        &self.positions
    }

    fn passes(&self, columns: Vec<ArrayRef>) -> Result<BooleanBuffer> {
        let rows = columns[0].len();
        match self.terms.compiled() {
            Some(test) => Ok(test.holds(&batch_of(test.schema.clone(), columns, rows)?)?.into_parts().0),
            None => Ok(BooleanBuffer::new_set(rows)),
        }
    }
}

//! The mark on a view that hides rows from its reader.
//!
//! A condition that can fail must not see a hidden row, since its error would tell of that row. So such a view's plan
//! ends in a filter that is always true, and `filters` moves only conditions that cannot fail past it.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Volatility};

use crate::functions::closure;

const NAME: &str = "view_barrier";

/// The condition of that filter.
pub fn barrier() -> Expr {
    let is_true = closure(NAME, DataType::Boolean, Volatility::Stable, |call| {
        Ok(Arc::new(BooleanArray::from(vec![true; call.rows])))
    });
    is_true.call(Vec::new())
}

pub(super) fn is_barrier(condition: &Expr) -> bool {
    matches!(condition, Expr::ScalarFunction(call) if call.name() == NAME)
}

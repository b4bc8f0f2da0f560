//! Small questions about DataFusion's expressions, and ways to put them together.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Volatility};

/// `a AND b AND …`, or nothing if there is no term.
pub fn all_of(terms: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    balanced(terms.into_iter().collect(), Expr::and)
}

/// `a OR b OR …`, or nothing if there is no term.
pub fn any_of(terms: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    balanced(terms.into_iter().collect(), Expr::or)
}

/// A chain would be as deep as it is long, and DataFusion walks some trees once for each level.
fn balanced(mut terms: Vec<Expr>, join: fn(Expr, Expr) -> Expr) -> Option<Expr> {
    if terms.len() < 2 {
        return terms.pop();
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    Some(join(balanced(terms, join)?, balanced(right, join)?))
}

/// The expression with each column that has a replacement replaced.
pub fn replace_columns(expression: Expr, mut replacement: impl FnMut(&Column) -> Option<Expr>) -> Expr {
    let replace =
        |part: Expr| Ok(part.try_as_col().and_then(&mut replacement).map_or(Transformed::no(part), Transformed::yes));
    expression.transform_up(replace).map(|replaced| replaced.data).unwrap_or_default()
}

/// Whether its value follows from its columns alone: it holds no subquery, and no function such as `random()`.
pub fn is_immutable(expression: &Expr) -> bool {
    let varies = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
    };
    expression.exists(varies).is_ok_and(|varies| !varies)
}

/// Only a function can fail: every cast and operator of DataFusion's that the binder uses is total.
pub fn may_fail(term: &Expr) -> bool {
    use crate::functions::Operation::{self, Field, Key, Unpad};
    let fails = |part: &Expr| {
        matches!(part, Expr::ScalarFunction(_)) && !matches!(Operation::of(part), Some((Key | Field(_) | Unpad, _)))
    };
    term.exists(|part| Ok(fails(part))).unwrap_or(true)
}

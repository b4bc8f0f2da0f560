//! Stopping an operator that would otherwise run on after its query is gone.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ScalarUDF, Volatility};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use levee_error::refuse;
use tokio_util::sync::CancellationToken;

use crate::functions::{Call, closure};

pub(crate) const UNLESS_ABANDONED: &str = "unless_abandoned";

/// Passes a condition on, or fails once the query is abandoned. Each server makes its own.
pub(crate) fn unless_abandoned(abandoned: CancellationToken) -> Arc<ScalarUDF> {
    let pass = move |call: &Call<'_>| match abandoned.is_cancelled() {
        true => refuse!(Cancelled, "The query was abandoned."),
        false => Ok(call.arguments[0].clone()),
    };
    closure(UNLESS_ABANDONED, DataType::Boolean, Volatility::Immutable, pass)
}

/// A nested-loop join that finds no pair never yields, so dropping it cannot stop it. Its filter is made to.
pub(crate) fn stoppable(
    node: Arc<dyn ExecutionPlan>,
    state: &SessionState,
    abandoned: &CancellationToken,
) -> datafusion::common::Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let join = node.downcast_ref::<NestedLoopJoinExec>();
    let Some((join, filter)) = join.and_then(|join| Some((join, join.filter()?))) else {
        return Ok(Transformed::no(node));
    };
    let function = unless_abandoned(abandoned.clone());
    let test = vec![filter.expression().clone()];
    let test = ScalarFunctionExpr::try_new(function, test, filter.schema(), state.config_options().clone())?;
    let filter = JoinFilter::new(Arc::new(test), filter.column_indices().to_vec(), filter.schema().clone());
    let projection = join.projection().as_ref().map(|columns| columns.to_vec());
    let join = NestedLoopJoinExec::try_new(
        join.left().clone(),
        join.right().clone(),
        Some(filter),
        join.join_type(),
        projection,
    )?;
    Ok(Transformed::yes(Arc::new(join)))
}

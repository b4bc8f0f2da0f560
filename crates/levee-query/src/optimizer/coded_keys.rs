//! Leaving a grouping key in the dictionaries that its files store it in, so that no row's text is ever spelled out.
//!
//! Levee's functions take only plain texts. So this holds only for a column that nothing looks at on its way up.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::physical::Plan;
use crate::scan::Scan;

type Value = Arc<dyn PhysicalExpr>;

/// The `input` with the column that `key` is in dictionaries. `readers` are all that is computed from it, the key too.
///
/// Nothing unless the column comes from a scan, through filters and projections.
pub(super) fn with_coded(input: &Plan, key: &Value, readers: &[Value]) -> Result<Option<Plan>> {
    match key.downcast_ref::<Column>().map(Column::index) {
        Some(column) if readers.iter().filter(|reader| reads(reader, column)).count() == 1 => coded(input, column),
        _ => Ok(None),
    }
}

fn reads(value: &Value, column: usize) -> bool {
    collect_columns(value).iter().any(|read| read.index() == column)
}

fn coded(plan: &Plan, column: usize) -> Result<Option<Plan>> {
    if let Some(scan) = plan.downcast_ref::<Scan>() {
        Ok(scan.changed(|table| table.coded(column)))
    } else if let Some(yielding) = plan.downcast_ref::<CooperativeExec>() {
        Ok(coded(yielding.input(), column)?.map(|input| Arc::new(CooperativeExec::new(input)) as Plan))
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let values: Vec<_> = projection.expr().iter().map(|item| item.expr.clone()).collect();
        let Some(input) = with_coded(projection.input(), &values[column], &values)? else { return Ok(None) };
        Ok(Some(Arc::new(ProjectionExec::try_new(projection.expr().to_vec(), input)?)))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>().filter(|filter| filter.fetch().is_none()) {
        let passed = filter.projection().as_deref();
        let own = passed.map_or(column, |passed| passed[column]);
        if reads(filter.predicate(), own) || passed.into_iter().flatten().filter(|at| **at == own).count() > 1 {
            return Ok(None);
        }
        let Some(input) = coded(filter.input(), own)? else { return Ok(None) };
        // Waiting to fill a batch, it would hold a whole dictionary for each few rows that pass.
        Ok(Some(Arc::new(FilterExecBuilder::from(filter).with_input(input).with_batch_size(1).build()?)))
    } else if let Some(dealer) = plan.downcast_ref::<RepartitionExec>()
        && let order @ Partitioning::RoundRobinBatch(_) = dealer.partitioning()
        && !dealer.preserve_order()
        && !dealer.input().exists(|node| Ok(node.is::<FilterExec>()))?
    {
        let Some(input) = coded(dealer.input(), column)? else { return Ok(None) };
        Ok(Some(Arc::new(RepartitionExec::try_new(input, order.clone())?)))
    } else {
        Ok(None)
    }
}

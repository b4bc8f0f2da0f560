//! Two rules for hash joins that run on one server. Such a join builds a table of its left side, and probes that with
//! its right.
//!
//! ```text
//!             join ON p.id = l.part
//!            ╱                     ╲
//!     GatherKeys ── p.id ──┐        aggregate by l.part
//!          │               │                 │
//!     scan of p            └────────▶ scan of l, which drops the rows whose part is not among them
//! ```

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::Volatility;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::gather::GatherKeys;
use super::padding::Opaque;
use super::physical::{Plan, bytes};
use crate::functions::closure;
use crate::join_keys::{JoinKeys, is_key_type};
use crate::scan::Scan;

/// An input's position, and that of one of its columns.
type Place = (usize, usize);

/// Has all cores probe one table, unless building it on one takes longer than dealing both sides out by their keys.
pub(super) fn share_tables(plan: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    let idle_cores = config.execution.target_partitions.saturating_sub(2) as u64;
    plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
        Some(join) if join.mode == PartitionMode::Auto && bytes(&join.left) * idle_cores <= bytes(&join.right) => {
            join.builder().with_partition_mode(PartitionMode::CollectLeft).build_exec().map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    })
}

/// Tells the scans on each join's right side of the keys on its left.
pub(super) fn pass_keys(plan: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    plan.transform_down(|node| match node.downcast_ref::<HashJoinExec>() {
        // Its inputs run again and again.
        _ if node.is::<RecursiveQueryExec>() => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
        Some(join) if needs_only_matches(join) => {
            let (mut left, mut right) = (join.left.clone(), join.right.clone());
            for (built, probed) in key_columns(join) {
                let keys = JoinKeys::new(
                    left.output_partitioning().partition_count(),
                    join.mode == PartitionMode::CollectLeft,
                );
                if let Transformed { data, transformed: true, .. } = among(right.clone(), probed, &keys, config)? {
                    (left, right) = (Arc::new(GatherKeys { input: left, column: built, keys }), data);
                }
            }
            let mut inputs = [left, right].into_iter();
            node.map_children(|old| Ok(inputs.next().map_or(Transformed::no(old), Transformed::yes)))
        }
        _ => Ok(Transformed::no(node)),
    })
}

/// Whether a right row without a partner makes no difference.
fn needs_only_matches(join: &HashJoinExec) -> bool {
    use JoinType::*;
    matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | RightSemi) && !join.null_aware
}

/// The pairs of a left and a right column of whole numbers that a join compares.
fn key_columns(join: &HashJoinExec) -> Vec<(usize, usize)> {
    let pairs =
        join.on.iter().filter_map(|(left, right)| Some((column_of(left, &join.left)?, column_of(right, &join.right)?)));
    pairs.collect()
}

/// The column of whole numbers that an expression is, perhaps in a wider type.
fn column_of(value: &Arc<dyn PhysicalExpr>, input: &Plan) -> Option<usize> {
    let schema = input.schema();
    let own = value.data_type(&schema).ok().filter(is_key_type)?;
    let Some(cast) = value.downcast_ref::<CastExpr>() else { return Some(value.downcast_ref::<Column>()?.index()) };
    let is_widening = cast.expr().data_type(&schema).ok()?.primitive_width() < own.primitive_width();
    column_of(cast.expr(), input).filter(|_| is_widening)
}

/// The plan without some of the rows whose `column` is not among `keys`.
fn among(plan: Plan, column: usize, keys: &Arc<JoinKeys>, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    if let Some(scan) = plan.downcast_ref::<Scan>() {
        return Ok(scan.changed(|table| table.among(column, keys)).map_or(Transformed::no(plan), Transformed::yes));
    }
    let (places, mut input) = (sources(&plan, column).unwrap_or_default(), 0..);
    let plan = plan.map_children(|child| {
        let own = input.next();
        match places.iter().find(|(input, _)| Some(*input) == own) {
            Some((_, column)) => among(child, *column, keys, config),
            None => Ok(Transformed::no(child)),
        }
    })?;
    match plan.data.downcast_ref::<AggregateExec>() {
        Some(aggregate) if plan.transformed && aggregate.mode().output_mode() == AggregateOutputMode::Final => {
            plan.map_data(|groups| only_whole_groups(groups, column, keys.clone(), config))
        }
        _ => Ok(plan),
    }
}

/// A group whose key has no partner may have lost some of its rows, and so no expression must see it.
fn only_whole_groups(groups: Plan, column: usize, keys: Arc<JoinKeys>, config: &ConfigOptions) -> Result<Plan> {
    let function = closure("among_keys", DataType::Boolean, Volatility::Stable, move |call| {
        Ok(Arc::new(BooleanArray::new(keys.may_match(&call.arguments[0])?, None)))
    });
    let schema = groups.schema();
    let key = Arc::new(Column::new(schema.field(column).name(), column));
    let test = ScalarFunctionExpr::try_new(function, vec![key], &schema, Arc::new(config.clone()))?;
    Ok(Arc::new(FilterExec::try_new(Arc::new(test), groups)?))
}

/// The columns of a node's inputs where dropping a row costs only rows that have the same value in `column`.
fn sources(node: &Plan, column: usize) -> Option<Vec<Place>> {
    let mut is_random = false;
    let look = node.apply_expressions(&mut |value| {
        is_random |= is_volatile(value);
        Ok(TreeNodeRecursion::Continue)
    });
    if look.is_err() || is_random || node.fetch().is_some() {
        return None;
    }
    let projected = |projection: Option<&[usize]>| projection.map_or(column, |columns| columns[column]);
    let own = if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        return join_sources(join, projected(join.projection.as_deref()));
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr, projection.input())?
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        projected(filter.projection().as_deref())
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let groups =
            Some(aggregate.group_expr()).filter(|groups| groups.is_single() && aggregate.limit_options().is_none());
        column_of(&groups?.expr().get(column)?.0, aggregate.input())?
    } else {
        let moves_rows = node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>();
        (moves_rows || node.is::<CooperativeExec>() || node.is::<Opaque>()).then_some(column)?
    };
    Some(vec![(0, own)])
}

fn join_sources(join: &HashJoinExec, column: usize) -> Option<Vec<Place>> {
    use JoinType::*;
    let own = match (join.join_type, column.checked_sub(join.left.schema().fields().len())) {
        (RightSemi | RightAnti, _) => (1, column),
        (Inner | Left | LeftSemi | LeftAnti, None) => (0, column),
        (Inner | Right, Some(column)) => (1, column),
        _ => return None,
    };
    let partner = |(left, right)| match own {
        (0, column) => (column == left).then_some((1, right)),
        (_, column) => (column == right).then_some((0, left)),
    };
    let needs_both = matches!(join.join_type, Inner | LeftSemi | RightSemi);
    Some(key_columns(join).into_iter().find_map(partner).filter(|_| needs_both).into_iter().chain([own]).collect())
}

//! This optimizer rule carries a filter across a join of system tables.
//!
//! Clients ask for one table's columns as `pg_class c JOIN pg_attribute a ON a.attrelid = c.oid WHERE c.relname = …`.
//! The filter reaches only `pg_class`, so `pg_attribute` would open every log. But which relations pass that filter is
//! known from names alone, and this rule tells the other scan.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, Result};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use levee_catalog::Oid;

use crate::scan::SystemScan;

type Oids = Arc<HashSet<Oid>>;

/// The rule that limits a system table's scan to the relations that the other side of a join can match.
#[derive(Debug)]
pub struct NarrowByJoins;

impl OptimizerRule for NarrowByJoins {
    fn name(&self) -> &str {
        "narrow_by_joins"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
        let mut changed = false;
        for (left, right) in join.on.clone() {
            let (Expr::Column(left), Expr::Column(right)) = (left, right) else { continue };
            let mut carry = |from: &LogicalPlan, from_column, to: &mut Arc<LogicalPlan>, to_column| {
                if let Some(narrower) = known(from, from_column).and_then(|oids| narrowed(to, to_column, &oids)) {
                    (*to, changed) = (Arc::new(narrower), true);
                }
            };
            if matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::LeftSemi) {
                carry(&join.left, &left, &mut join.right, &right);
            }
            if matches!(join.join_type, JoinType::Inner | JoinType::Right | JoinType::LeftSemi) {
                carry(&join.right, &right, &mut join.left, &left);
            }
        }
        Ok(Transformed::new_transformed(LogicalPlan::Join(join), changed))
    }
}

/// The input that a column comes from, and its name there. Only through nodes where dropping an input's row costs no
/// more than the rows that carry its value.
fn source(plan: &LogicalPlan, column: &Column) -> Option<(usize, Column)> {
    let index = plan.schema().maybe_index_of_column(column)?;
    match plan {
        LogicalPlan::Projection(projection) => {
            Some((0, projection.expr[index].clone().unalias().try_as_col()?.clone()))
        }
        LogicalPlan::SubqueryAlias(alias) => Some((0, alias.input.schema().qualified_field(index).into())),
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
            Some((plan.inputs().iter().position(|input| input.schema().has_column(column))?, column.clone()))
        }
        _ => None,
    }
}

/// The scan, if `column` is its relations' OID.
fn by_relation(scan: &TableScan, column: &Column) -> Option<SystemScan> {
    let system = source_as_provider(&scan.source).ok()?.downcast_ref::<SystemScan>()?.clone();
    (system.contents.per_relation?.oid_column == column.name).then_some(system)
}

/// All the values that a column can have, if it holds OIDs of some relations and not all.
fn known(plan: &LogicalPlan, column: &Column) -> Option<Oids> {
    let LogicalPlan::TableScan(scan) = plan else {
        let (input, column) = source(plan, column)?;
        return known(plan.inputs()[input], &column);
    };
    let system = by_relation(scan, column).filter(|system| system.contents.listed.is_none())?;
    if scan.filters.is_empty() {
        return system.only;
    }
    let candidates = system.candidates(&system.contents.per_relation?, &scan.filters).ok()?;
    Some(Arc::new(candidates.iter().map(|(relation, _)| relation.oid).collect()))
}

/// The plan without rows whose `column` is another OID, if that is fewer.
fn narrowed(plan: &LogicalPlan, column: &Column, oids: &Oids) -> Option<LogicalPlan> {
    let LogicalPlan::TableScan(scan) = plan else {
        let (at, column) = source(plan, column)?;
        let mut inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
        inputs[at] = narrowed(&inputs[at], &column, oids)?;
        let mut inputs = inputs.into_iter();
        let replace = |old| Ok(Transformed::yes(inputs.next().unwrap_or(old)));
        return datafusion::common::tree_node::TreeNode::map_children(plan.clone(), replace).ok().map(|plan| plan.data);
    };
    let mut system = by_relation(scan, column)?;
    system.only = Some(match &system.only {
        Some(before) if before.is_subset(oids) => return None,
        Some(before) => Arc::new(&**before & oids),
        None => oids.clone(),
    });
    Some(LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(system)), ..scan.clone() }))
}

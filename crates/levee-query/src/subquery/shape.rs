//! Telling the subqueries that DataFusion can turn into joins from those that it cannot.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::expr_fn::array_agg;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{merge_schema, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery};

use super::dependent::{dependent, refers_outside, subquery_of};
use crate::Executor;
use crate::functions::{ARRAY_OF_ROWS, is_subquery, only_element};

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Elsewhere,
    SelectList,
    InsideWhere,
    /// One of the terms that WHERE joins by AND.
    WhereTerm,
}

/// Rewrites each subquery into one that gives the right answer.
pub(crate) fn settle(plan: LogicalPlan, executor: &Executor) -> Result<LogicalPlan> {
    let settled = plan.transform_up(|node| {
        if !node.expressions().iter().any(holds_subquery) {
            return Ok(Transformed::no(node));
        }
        let place = match node {
            LogicalPlan::Filter(_) => Place::WhereTerm,
            LogicalPlan::Projection(_) => Place::SelectList,
            _ => Place::Elsewhere,
        };
        let (outer, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        node.map_expressions(|expression| {
            let name = names.save(&expression);
            Ok(Transformed::yes(name.restore(settle_expression(expression, place, &outer, executor)?)))
        })
    });
    Ok(settled?.data)
}

pub(super) fn holds_subquery(expression: &Expr) -> bool {
    expression.exists(|part| Ok(is_subquery(part))).unwrap_or(true)
}

fn settle_expression(expression: Expr, place: Place, outer: &DFSchema, executor: &Executor) -> Result<Expr> {
    if matches!(&expression, Expr::ScalarFunction(call) if call.name() == ARRAY_OF_ROWS) {
        return dependent(expression, outer, executor);
    }
    let is_and = matches!(&expression, Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }));
    let inside = if is_and { place } else { place.min(Place::InsideWhere) };
    let settle_part = |part| settle_expression(part, inside, outer, executor).map(Transformed::yes);
    let mut expression = expression.map_children(settle_part)?.data;
    if !is_subquery(&expression) {
        return Ok(expression);
    }
    if !becomes_a_join(&expression, place) {
        return dependent(expression, outer, executor);
    }
    if let Some(subquery) = subquery_of(&mut expression) {
        subquery.subquery = Arc::new(settle((*subquery.subquery).clone(), executor)?);
    }
    match expression {
        Expr::ScalarSubquery(ref scalar) if aggregated(&scalar.subquery).is_some() => Ok(expression),
        Expr::ScalarSubquery(scalar) if is_correlated(&scalar.subquery) => gathered(scalar),
        // In a plan that is spread this becomes a join too, which would not mind a second row.
        Expr::ScalarSubquery(scalar) if executor.has_peers() => {
            let two = LogicalPlanBuilder::from(scalar.subquery.clone()).limit(0, Some(2))?.build()?;
            gathered(scalar.with_plan(Arc::new(two)))
        }
        other => Ok(other),
    }
}

fn becomes_a_join(expression: &Expr, place: Place) -> bool {
    match expression {
        Expr::ScalarSubquery(Subquery { subquery: plan, .. }) => {
            let rows = aggregated(plan).unwrap_or(plan);
            !is_correlated(plan) || (place >= Place::SelectList && filters_only(rows, is_equality))
        }
        Expr::Exists(exists) => place >= Place::InsideWhere && filters_only(&exists.subquery.subquery, |_| true),
        Expr::InSubquery(test) => {
            let plan = &test.subquery.subquery;
            let joinable = place == Place::WhereTerm && test.expr.any_column_refs() && !test.expr.contains_outer();
            joinable
                && if test.negated {
                    !is_correlated(plan)
                } else {
                    !refers_outside(plan) || filters_only(plan, |_| true)
                }
        }
        _ => false,
    }
}

/// Whether anything in a plan, or in its own subqueries, refers to an outer query.
fn is_correlated(plan: &LogicalPlan) -> bool {
    let stop_at_one = |node: &LogicalPlan| {
        Ok(if node.contains_outer_reference() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    plan.apply_with_subqueries(stop_at_one).is_ok_and(|walk| walk == TreeNodeRecursion::Stop)
}

/// The rows that a plan aggregates into one.
fn aggregated(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        _ if plan.contains_outer_reference() || plan.expressions().iter().any(holds_subquery) => None,
        LogicalPlan::Projection(projection) => aggregated(&projection.input),
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => Some(&aggregate.input),
        _ => None,
    }
}

/// Whether outer values are used only by WHERE terms that pass `allowed`, with nothing above that counts rows.
fn filters_only(plan: &LogicalPlan, allowed: fn(&Expr) -> bool) -> bool {
    match plan {
        _ if !is_correlated(plan) => true,
        _ if plan.expressions().iter().any(holds_subquery) => false,
        LogicalPlan::Filter(filter) => {
            split_conjunction(&filter.predicate).into_iter().all(|term| !term.contains_outer() || allowed(term))
                && !is_correlated(&filter.input)
        }
        LogicalPlan::Projection(projection) => {
            !plan.contains_outer_reference() && filters_only(&projection.input, allowed)
        }
        _ => false,
    }
}

/// `column = something of the outer query alone`
fn is_equality(term: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { return false };
    let joins = |inner: &Expr, outer: &Expr| matches!(inner, Expr::Column(_)) && !outer.any_column_refs();
    joins(left, right) || joins(right, left)
}

/// DataFusion takes a correlated scalar subquery only if it aggregates. So one that does not gathers its rows, and
/// the outer query takes the only one.
fn gathered(subquery: Subquery) -> Result<Expr> {
    let rows = subquery.subquery.schema().columns().into_iter().map(|column| array_agg(Expr::Column(column)));
    let plan = LogicalPlanBuilder::from(subquery.subquery.clone()).aggregate(Vec::<Expr>::new(), rows)?.build()?;
    Ok(only_element(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan)))))
}

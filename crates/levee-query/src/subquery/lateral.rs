//! `FROM t, unnest(t.items)` and its like: a lateral query that reads no table is computed on the rows to its left.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, NullHandling, Result, TableReference};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Subquery, SubqueryAlias, lit};

pub(crate) fn flatten_laterals(plan: LogicalPlan) -> Result<LogicalPlan> {
    let flatten = |node: LogicalPlan| {
        if let LogicalPlan::Join(join) = &node
            && let Some((alias, query)) = lateral(&join.right)
            && query.outer_ref_columns.iter().any(|outer| column_of(outer, join.left.schema()).is_some())
        {
            return Ok(flattened(join, alias, &query.subquery)?.map_or(Transformed::no(node), Transformed::yes));
        }
        // Any other refers only to a query further out, as any part of a subquery may.
        node.map_children(|input| match lateral(&input) {
            Some((alias, query)) => {
                let plain = SubqueryAlias::try_new(query.subquery.clone(), alias.clone())?;
                Ok(Transformed::yes(LogicalPlan::SubqueryAlias(plain)))
            }
            None => Ok(Transformed::no(input)),
        })
    };
    Ok(plan.transform_down_with_subqueries(flatten)?.data)
}

fn lateral(plan: &LogicalPlan) -> Option<(&TableReference, &Subquery)> {
    let LogicalPlan::SubqueryAlias(aliased) = plan else { return None };
    if let LogicalPlan::Subquery(query) = &*aliased.input { Some((&aliased.alias, query)) } else { None }
}

fn column_of<'a>(expression: &'a Expr, left: &DFSchema) -> Option<&'a Column> {
    let Expr::OuterReferenceColumn(_, column) = expression else { return None };
    left.has_column(column).then_some(column)
}

fn flattened(join: &Join, alias: &TableReference, query: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let condition = equalities.chain(join.filter.clone()).reduce(Expr::and);
    let unconditional = condition.as_ref().is_none_or(|condition| *condition == lit(true));
    let empties = match join.join_type {
        JoinType::Inner => NullHandling::Drop,
        JoinType::Left if unconditional => NullHandling::PreserveAndExpandEmpty,
        _ => return Ok(None),
    };
    let Some(rows) = on_each(&join.left, query, Some(alias), empties)? else { return Ok(None) };
    rows.filter(condition.unwrap_or(lit(true)))?.build().map(Some)
}

/// The rows of `left`, each followed by the rows that `query` gives for it, if that only projects and unnests.
fn on_each(
    left: &Arc<LogicalPlan>,
    query: &LogicalPlan,
    alias: Option<&TableReference>,
    empties: NullHandling,
) -> Result<Option<LogicalPlanBuilder>> {
    let below = |input| on_each(left, input, None, empties);
    match query {
        LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(Some(LogicalPlanBuilder::from(left.clone()))),
        LogicalPlan::Unnest(unnest) if alias.is_none() => {
            let options = datafusion::common::UnnestOptions { null_handling: empties, ..unnest.options.clone() };
            below(&unnest.input)?
                .map(|rows| rows.unnest_columns_with_options(unnest.exec_columns.clone(), options))
                .transpose()
        }
        LogicalPlan::Projection(projection) if !projection.expr.iter().any(super::shape::holds_subquery) => {
            let mut columns: Vec<_> = left.schema().columns().into_iter().map(Expr::Column).collect();
            for (expression, field) in projection.expr.iter().zip(projection.schema.fields()) {
                let bound = expression.clone().unalias().transform_up(|part| {
                    let own = column_of(&part, left.schema()).cloned().map(Expr::Column);
                    Ok(own.map_or(Transformed::no(part), Transformed::yes))
                });
                columns.push(bound?.data.alias_qualified(alias.cloned(), field.name()));
            }
            below(&projection.input)?.map(|rows| rows.project(columns)).transpose()
        }
        _ => Ok(None),
    }
}

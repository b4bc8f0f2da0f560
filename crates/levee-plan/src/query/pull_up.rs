//! Taking a correlated subquery apart, into rows that do not depend on the outer query and conditions that do.
//!
//! ```text
//! SELECT i.a + o.b FROM i WHERE i.k = o.k AND i.a > 0     rows: i WHERE i.a > 0     terms: i.k = o.k     value: i.a + o.b
//! ```
//!
//! A condition rises through projections, filters and joins. It cannot pass a limit, an aggregate or a window, and then
//! the subquery stays whole.

use std::collections::{HashMap, HashSet};

use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use levee_error::Result;
use levee_query::expressions::{all_of, replace_columns};

use crate::plans::{filter, free_columns, join};
use crate::typed::ColumnId;

/// The columns of the rows that a subquery is asked for.
pub(super) struct Outer(HashSet<ColumnId>);

impl Outer {
    pub(super) fn of(plan: &LogicalPlan) -> Self {
        Self(plan.schema().columns().into_iter().collect())
    }

    pub(super) fn is_in(&self, expression: &Expr) -> bool {
        expression.column_refs().iter().any(|column| self.0.contains(column))
    }

    pub(super) fn is_used_by(&self, plan: &LogicalPlan) -> bool {
        free_columns(plan).iter().any(|column| self.0.contains(column))
    }
}

/// The columns of projections that were taken out, as expressions of the columns that are left.
#[derive(Default)]
pub(super) struct Values(pub HashMap<ColumnId, Expr>);

impl Values {
    pub(super) fn resolve(&self, expression: Expr) -> Expr {
        replace_columns(expression, |column| self.0.get(column).cloned())
    }

    /// The columns of a projection on top of these.
    pub(super) fn through(&self, projection: &Projection) -> Self {
        let values = projection.expr.iter().map(|value| self.resolve(value.clone().unalias()));
        Self(projection.schema.columns().into_iter().zip(values).collect())
    }
}

pub(super) struct Pulled {
    /// It uses no outer column.
    pub plan: LogicalPlan,
    /// A row of it belongs to an outer row if all these hold.
    pub terms: Vec<Expr>,
    pub values: Values,
}

impl Pulled {
    /// Takes the terms of a condition that use outer columns, and gives the rest.
    fn divide(&mut self, condition: Option<&Expr>, outer: &Outer) -> Option<Expr> {
        let terms =
            condition.into_iter().flat_map(|condition| split_conjunction_owned(self.values.resolve(condition.clone())));
        let (correlated, own): (Vec<_>, Vec<_>) = terms.partition(|term| outer.is_in(term));
        self.terms.extend(correlated);
        all_of(own)
    }
}

/// Nothing if the plan cannot be taken apart. It must not be volatile.
pub(super) fn pull_up(plan: &LogicalPlan, outer: &Outer) -> Result<Option<Pulled>> {
    if !outer.is_used_by(plan) {
        return Ok(Some(Pulled { plan: plan.clone(), terms: Vec::new(), values: Values::default() }));
    }
    Ok(match plan {
        LogicalPlan::Projection(node) => {
            pull_up(&node.input, outer)?.map(|pulled| Pulled { values: pulled.values.through(node), ..pulled })
        }
        LogicalPlan::Filter(node) => pull_up(&node.input, outer)?.map(|mut pulled| {
            let own = pulled.divide(Some(&node.predicate), outer);
            Pulled { plan: filter(pulled.plan, own), ..pulled }
        }),
        LogicalPlan::Join(node)
            if matches!(node.join_type, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) =>
        {
            let (Some(mut left), Some(right)) = (pull_up(&node.left, outer)?, pull_up(&node.right, outer)?) else {
                return Ok(None);
            };
            let (is_right_correlated, before) = (outer.is_used_by(&node.right), left.terms.len());
            left.values.0.extend(right.values.0);
            let own = left.divide(node.filter.as_ref(), outer);
            if node.join_type != JoinType::Inner && (is_right_correlated || left.terms.len() > before) {
                return Ok(None);
            }
            left.terms.extend(right.terms);
            Some(Pulled { plan: join(left.plan, right.plan, node.join_type, own)?, ..left })
        }
        _ => None,
    })
}

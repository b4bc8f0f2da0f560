//! Putting equal values into groups, for GROUP BY, DISTINCT and the set operations.
//!
//! Rows are grouped by their values' keys. Mostly a key is the value. Where it is not, as an interval's length is not,
//! the group keeps one of its values to show.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_error::Result;
use levee_query::Planned;
use levee_schema::DataType;

use crate::binder::Binder;
use crate::expression::when;
use crate::function::aggregate_call;
use crate::plans::{Output, aggregate};
use crate::typed::{ColumnId, Typed};
use crate::types::Use;

/// The parts of an aggregation by some values.
pub(super) struct Grouping {
    /// It has a column for each key.
    pub input: LogicalPlan,
    pub keys: Vec<Output>,
    /// The aggregates that keep a value for each group.
    pub calls: Vec<Output>,
    /// For each value: the position of its key, and what gives that value above the aggregation.
    pub values: HashMap<Expr, (usize, Expr)>,
}

impl Binder<'_> {
    pub(super) fn grouping_by(&mut self, input: LogicalPlan, values: &[Typed]) -> Result<Grouping> {
        let (mut keys, mut calls, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        let mut seen = HashSet::new();
        let values: Vec<_> = values.iter().filter(|value| seen.insert(&value.expr)).collect();
        for value in &values {
            keys.push(if value.data_type == DataType::Void {
                self.null(&DataType::Boolean)?
            } else {
                self.key((*value).clone(), Use::Equality)?
            });
        }
        let input = self.computed(input, keys.iter_mut().map(|key| ("key", key)).collect(), true)?;
        let mut outputs = Vec::new();
        for (value, key) in values.into_iter().zip(keys) {
            let shown = if value.data_type == DataType::Void {
                self.null(&DataType::Void)?.expr
            } else if key.data_type == value.data_type && !value.data_type.contains(&|inner| *inner == DataType::Jsonb)
            {
                key.expr.clone()
            } else {
                let kept = self.output(
                    "value",
                    Typed::new(aggregate_call("first_value", vec![value.expr.clone()])?, value.data_type.clone()),
                );
                calls.push(kept.clone());
                // Under grouping sets the key may be NULL where the values are not.
                when(key.expr.clone().is_not_null(), kept.column())
            };
            known.insert(value.expr.clone(), (outputs.len(), shown));
            outputs.extend(key.expr.try_as_col().map(|id| Output::passing(id.clone(), self.arrow(&key.data_type))));
        }
        Ok(Grouping { input, keys: outputs, calls, values: known })
    }

    /// One row for each group, with these aggregates. Each of `values` becomes its value in that row.
    pub(super) fn group_rows(
        &mut self,
        input: LogicalPlan,
        values: &mut [Typed],
        calls: Vec<Output>,
    ) -> Result<LogicalPlan> {
        let grouping = self.grouping_by(input, values)?;
        values.iter_mut().for_each(|value| value.expr = grouping.values[&value.expr].1.clone());
        aggregate(grouping.input, grouping.keys, [grouping.calls, calls].concat())
    }
}

/// An expression with each part that has a replacement replaced, and the first column of `hidden` that is then left.
///
/// A constant stays, since some functions need it to be one.
pub(super) fn replace_parts(
    expression: Expr,
    replacement: impl Fn(&Expr) -> Option<Expr>,
    hidden: &HashSet<ColumnId>,
) -> Result<(Expr, Option<ColumnId>)> {
    let mut left = None;
    let replaced = expression.transform_down(|part| {
        if let Some(other) = Some(&part).filter(|part| part.as_literal().is_none()).and_then(&replacement) {
            return Ok(Transformed::new(other, true, TreeNodeRecursion::Jump));
        }
        left = left.take().or(part.try_as_col().filter(|column| hidden.contains(column)).cloned());
        Ok(Transformed::no(part))
    });
    Ok((replaced.classified()?.data, left))
}

//! Joining an item of FROM to those before it, whose columns it may use.
//!
//! Such a *lateral* item means a query for each row on its left. Four ways give that meaning, and the first that fits
//! is taken:
//! 1. It reads no table, as `unnest(t.tags)` does not. Its steps are put on top of the left side.
//! 2. It is an aggregate that is correlated by equality. All its groups are computed at once, and joined.
//! 3. The conditions that use the left side can be pulled up, and become the join's.
//! 4. It is run as a subquery, which gives an array of its rows.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::{JoinType, NullHandling};
use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_error::{Result, refuse};
use levee_query::Question;
use levee_query::expressions::all_of;
use levee_query::functions::Operation;
use levee_schema::DataType;

use super::pull_up::{Outer, Values, pull_up};
use crate::binder::Binder;
use crate::plans::{Output, extend, filter, is_volatile, join, outputs, unnest};
use crate::scope::{FromItem, Presence};
use crate::typed::{Column, Typed};

impl Binder<'_> {
    pub(super) fn join_plans(
        &mut self,
        left: LogicalPlan,
        right: &mut FromItem,
        kind: JoinType,
        condition: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let plan = std::mem::take(&mut right.plan);
        let Some(outer) = right.may_be_lateral.then(|| Outer::of(&left)).filter(|outer| outer.is_used_by(&plan)) else {
            return join(left, plan, kind, condition);
        };
        if !matches!(kind, JoinType::Inner | JoinType::Left) {
            refuse!(InvalidQuery, "Only in an inner or a left join can the right side use the left one's columns.");
        }
        let is_inner = kind == JoinType::Inner;
        if (is_inner || condition.is_none() && is_one_function(&plan))
            && let Some(joined) = on_top(&left, &plan, is_inner)?
        {
            return Ok(filter(joined, condition));
        } else if is_volatile(&plan) {
            return self.by_arrays(left, plan, right, is_inner, condition);
        } else if (is_inner || condition.is_none())
            && let Some((joined, values)) = self.join_aggregate(&left, &plan, &outer)?
        {
            return Ok(filter(with_values(joined, &plan, &values)?, condition));
        }
        // A padded row must be NULL in every column, which a value that is computed after the join would not be.
        let is_padded_right =
            |values: &Values| values.0.values().all(|value| value.try_as_col().is_some() && !outer.is_in(value));
        match pull_up(&plan, &outer)?.filter(|pulled| is_inner || is_padded_right(&pulled.values)) {
            Some(pulled) => {
                let condition =
                    all_of(pulled.terms.into_iter().chain(condition.map(|condition| pulled.values.resolve(condition))));
                with_values(join(left, pulled.plan, kind, condition)?, &plan, &pulled.values)
            }
            None => self.by_arrays(left, plan, right, is_inner, condition),
        }
    }

    fn by_arrays(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        item: &mut FromItem,
        is_inner: bool,
        condition: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let marked = item
            .namespace
            .tables
            .iter()
            .filter_map(|table| if let Presence::Marked(id) = &table.presence { Some(id) } else { None });
        let marks = marked.map(|id| Rc::new(Column::new("", id.clone(), DataType::Boolean)));
        let lists = item.namespace.tables.iter().map(|table| &table.columns).chain([&item.namespace.columns]);
        let mut seen = HashSet::new();
        let columns: Vec<_> = lists
            .flat_map(|list| list.list.clone())
            .chain(marks)
            .filter(|column| seen.insert(column.id.clone()))
            .collect();

        let record = DataType::record(columns.iter().map(|column| column.data_type.clone()));
        let row = self.apply(Operation::Struct, columns.iter().map(Column::value), record.clone());
        let rows = self.ask_about(filter(right, condition), row, Question::Array)?;
        let rows = self.output("rows", rows);
        let field = |(position, column): (usize, &Rc<Column>)| {
            let value = self.apply(
                Operation::Field(position),
                [Typed::new(rows.column(), record.clone())],
                column.data_type.clone(),
            );
            Output { id: column.id.clone(), value: value.expr, arrow: self.arrow(&column.data_type) }
        };
        let (fields, id) = (columns.iter().enumerate().map(field).collect(), rows.id.clone());
        extend(unnest(extend(left, vec![rows])?, vec![id], empties(is_inner))?, fields)
    }
}

fn empties(is_inner: bool) -> NullHandling {
    if is_inner { NullHandling::Drop } else { NullHandling::PreserveAndExpandEmpty }
}

/// Whether it is a function in FROM, all of whose columns are NULL if it gives no row.
fn is_one_function(plan: &LogicalPlan) -> bool {
    let has_rows_inside = |input: &LogicalPlan| {
        std::iter::successors(Some(input), |node| node.inputs().first().copied())
            .any(|node| !matches!(node, LogicalPlan::Projection(_) | LogicalPlan::EmptyRelation(_)))
    };
    matches!(plan, LogicalPlan::Unnest(node) if node.exec_columns.len() == node.schema.fields().len() && !has_rows_inside(&node.input))
}

/// The steps of a plan that reads no table, made on each row of `left`.
fn on_top(left: &LogicalPlan, plan: &LogicalPlan, is_inner: bool) -> Result<Option<LogicalPlan>> {
    let below = |input: &Arc<LogicalPlan>| on_top(left, input, is_inner);
    match plan {
        LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => Ok(Some(left.clone())),
        LogicalPlan::Filter(node) => Ok(below(&node.input)?.map(|input| filter(input, Some(node.predicate.clone())))),
        LogicalPlan::Unnest(node) => {
            below(&node.input)?.map(|input| unnest(input, node.exec_columns.clone(), empties(is_inner))).transpose()
        }
        LogicalPlan::Projection(node) => {
            let computed = outputs(plan).into_iter().zip(&node.expr).filter(|(_, value)| value.try_as_col().is_none());
            let added = computed.map(|(output, value)| Output { value: value.clone().unalias(), ..output }).collect();
            below(&node.input)?.map(|input| extend(input, added)).transpose()
        }
        _ => Ok(None),
    }
}

/// Gives a join the columns that `right` had before it was taken apart.
fn with_values(joined: LogicalPlan, right: &LogicalPlan, values: &Values) -> Result<LogicalPlan> {
    let missing = outputs(right).into_iter().filter(|output| !joined.schema().has_column(&output.id));
    let added = missing.map(|output| Output { value: values.resolve(output.column()), ..output }).collect();
    extend(joined, added)
}

//! DataFusion's plan nodes, built with schemas that the binder states.
//!
//! DataFusion's own builders work a schema out from the input's, and so could not take a column of an outer query.
//! Here such a column is an ordinary one that no input has: a *free* column.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, JoinConstraint, JoinType, NullEquality, TableReference};
use datafusion::common::{NullHandling, UnnestOptions};
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, Limit, LogicalPlan, Projection, Sort, SortExpr, Union, Unnest,
    Window, lit,
};
use levee_error::{Result, error};
use levee_query::Planned;

use crate::typed::ColumnId;

/// A column of a node, and what it holds.
#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub id: ColumnId,
    pub value: Expr,
    pub arrow: ArrowType,
}

impl Output {
    /// An input's column, as it is.
    pub(crate) fn passing(id: ColumnId, arrow: ArrowType) -> Self {
        Self { value: Expr::Column(id.clone()), id, arrow }
    }

    /// What a node above reads it by.
    pub(crate) fn column(&self) -> Expr {
        Expr::Column(self.id.clone())
    }

    fn field(&self) -> (Option<TableReference>, FieldRef) {
        (self.id.relation.clone(), Arc::new(Field::new(&self.id.name, self.arrow.clone(), true)))
    }

    fn named(self) -> Expr {
        match self.value.try_as_col() {
            Some(column) if *column == self.id => self.value,
            _ => self.value.alias_qualified(self.id.relation, self.id.name),
        }
    }
}

pub(crate) fn schema<'a>(outputs: impl IntoIterator<Item = &'a Output>) -> Result<DFSchemaRef> {
    DFSchema::new_with_metadata(outputs.into_iter().map(Output::field).collect(), HashMap::new())
        .map(Arc::new)
        .classified()
}

/// All the columns of a plan, as they are.
pub(crate) fn outputs(plan: &LogicalPlan) -> Vec<Output> {
    plan.schema()
        .iter()
        .map(|(table, field)| Output::passing((table, field).into(), field.data_type().clone()))
        .collect()
}

/// What a query without FROM reads.
pub(crate) fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

pub(crate) fn project(input: LogicalPlan, outputs: Vec<Output>) -> Result<LogicalPlan> {
    let schema = schema(&outputs)?;
    let values = outputs.into_iter().map(Output::named).collect();
    Projection::try_new_with_schema(values, Arc::new(input), schema).map(LogicalPlan::Projection).classified()
}

/// The input's columns, and then these.
pub(crate) fn extend(input: LogicalPlan, more: Vec<Output>) -> Result<LogicalPlan> {
    if more.is_empty() {
        return Ok(input);
    }
    let all = outputs(&input).into_iter().chain(more).collect();
    project(input, all)
}

pub(crate) fn filter(input: LogicalPlan, condition: Option<Expr>) -> LogicalPlan {
    match condition {
        Some(condition) => LogicalPlan::Filter(Filter::new(condition, Arc::new(input))),
        None => input,
    }
}

/// The optimizer finds the keys in the condition.
pub(crate) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    condition: Option<Expr>,
) -> Result<LogicalPlan> {
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
        .classified()
}

/// Groups by `keys`, which are columns of the input.
pub(crate) fn aggregate(input: LogicalPlan, keys: Vec<Output>, calls: Vec<Output>) -> Result<LogicalPlan> {
    let groups = keys.iter().map(|key| key.value.clone()).collect();
    aggregate_by(input, groups, keys, calls)
}

/// The same for any grouping, which gives the columns `keys`.
pub(crate) fn aggregate_by(
    input: LogicalPlan,
    groups: Vec<Expr>,
    keys: Vec<Output>,
    calls: Vec<Output>,
) -> Result<LogicalPlan> {
    if groups.is_empty() && calls.is_empty() {
        return Ok(one_row());
    }
    let schema = schema(keys.iter().chain(&calls))?;
    let calls = calls.into_iter().map(Output::named).collect();
    Aggregate::try_new_with_schema(Arc::new(input), groups, calls, schema).map(LogicalPlan::Aggregate).classified()
}

/// Adds window functions that share their partitions and their order.
pub(crate) fn window(input: LogicalPlan, calls: Vec<Output>) -> Result<LogicalPlan> {
    let schema = schema(outputs(&input).iter().chain(&calls))?;
    let calls = calls.into_iter().map(Output::named).collect();
    Window::try_new_with_schema(calls, Arc::new(input), schema).map(LogicalPlan::Window).classified()
}

/// A row for each position in these columns, which are arrays. The shorter ones are padded with NULLs.
pub(crate) fn unnest(input: LogicalPlan, arrays: Vec<ColumnId>, empties: NullHandling) -> Result<LogicalPlan> {
    let options = UnnestOptions { null_handling: empties, ..UnnestOptions::default() };
    Unnest::try_new(Arc::new(input), arrays, options).map(LogicalPlan::Unnest).classified()
}

pub(crate) fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() { input } else { LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(input), fetch: None }) }
}

pub(crate) fn limit(input: LogicalPlan, rows: Option<i64>) -> LogicalPlan {
    LogicalPlan::Limit(Limit { skip: None, fetch: rows.map(|rows| Box::new(lit(rows))), input: Arc::new(input) })
}

/// The rows of all these plans, which have the same columns.
pub(crate) fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    match &inputs[..] {
        [first, _, ..] => Ok(LogicalPlan::Union(Union {
            schema: first.schema().clone(),
            inputs: inputs.into_iter().map(Arc::new).collect(),
        })),
        _ => inputs.pop().ok_or_else(|| error!(Internal, "A union has no input.")),
    }
}

/// The columns that a plan takes from outside, each once.
pub(crate) fn free_columns(plan: &LogicalPlan) -> Vec<ColumnId> {
    let (mut free, mut seen) = (Vec::new(), HashSet::new());
    visit_expressions(plan, |node, expressions| {
        let inputs = node.inputs().into_iter().flat_map(|input| input.schema().iter());
        let given: HashSet<_> = inputs.map(|(table, field)| (table, field.name())).collect();
        let mut used: Vec<_> = expressions.iter().flat_map(|expression| expression.column_refs()).collect();
        used.retain(|column| !given.contains(&(column.relation.as_ref(), &column.name)));
        used.sort();
        free.extend(used.into_iter().filter(|column| seen.insert((*column).clone())).cloned());
    });
    free
}

/// Whether two runs of a plan may differ by a function such as `random()`.
pub(crate) fn is_volatile(plan: &LogicalPlan) -> bool {
    let mut volatile = false;
    visit_expressions(plan, |_, expressions| volatile |= expressions.iter().any(Expr::is_volatile));
    volatile
}

fn visit_expressions(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan, &[Expr])) {
    // The closure never fails.
    let _ = plan.apply(|node| {
        Some(node.expressions())
            .filter(|expressions| !expressions.is_empty())
            .inspect(|expressions| visit(node, expressions));
        Ok(TreeNodeRecursion::Continue)
    });
}

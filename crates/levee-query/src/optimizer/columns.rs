//! Dropping the columns that nothing reads, as early as each is last needed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, LogicalPlan, Projection, TableScan, Union, Unnest, Window, build_join_schema,
};

type Needed = HashSet<Column>;

pub(super) fn prune_columns(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    exactly(plan, &columns)
}

/// A plan with these columns, in this order.
fn exactly(plan: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
    selected(prune(plan, &columns.iter().cloned().collect())?, columns)
}

fn selected(plan: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
    let present = plan.schema().columns();
    if present == columns {
        return Ok(plan);
    }
    let positions: HashMap<_, _> = present.iter().zip(0..).collect();
    let schema = fields(plan.schema(), columns.iter().filter_map(|column| positions.get(column).copied()))?;
    let values = columns.iter().cloned().map(Expr::Column).collect();
    Projection::try_new_with_schema(values, Arc::new(plan), schema).map(LogicalPlan::Projection)
}

/// A plan with those of its columns that are needed, and no other.
fn narrow(plan: Arc<LogicalPlan>, needed: &Needed) -> Result<Arc<LogicalPlan>> {
    let pruned = prune(Arc::unwrap_or_clone(plan), needed)?;
    let columns: Vec<_> = pruned.schema().columns().into_iter().filter(|column| needed.contains(column)).collect();
    selected(pruned, &columns).map(Arc::new)
}

fn fields(schema: &DFSchema, positions: impl Iterator<Item = usize>) -> Result<DFSchemaRef> {
    let field = |position| (schema.qualified_field(position).0.cloned(), schema.field(position).clone());
    DFSchema::new_with_metadata(positions.map(field).collect(), HashMap::new()).map(Arc::new)
}

/// The positions of a schema's columns that are needed.
fn positions(schema: &DFSchema, needed: &Needed) -> Vec<usize> {
    schema.columns().iter().enumerate().filter(|(_, column)| needed.contains(column)).map(|(at, _)| at).collect()
}

fn read_by<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Needed {
    expressions.into_iter().flat_map(Expr::column_refs).cloned().collect()
}

/// A plan that has at least those of its columns that are needed.
fn prune(plan: LogicalPlan, needed: &Needed) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::TableScan(scan) => scan_of(scan, needed),
        LogicalPlan::Projection(projection) => project(projection, needed),
        LogicalPlan::Aggregate(aggregate) => aggregate_of(aggregate, needed),
        LogicalPlan::Window(window) => window_of(window, needed),
        LogicalPlan::Union(Union { inputs, schema }) => {
            let schema = fields(&schema, positions(&schema, needed).into_iter())?;
            let columns = schema.columns();
            let inputs = inputs.into_iter().map(|input| exactly(Arc::unwrap_or_clone(input), &columns).map(Arc::new));
            Ok(LogicalPlan::Union(Union { inputs: inputs.collect::<Result<_>>()?, schema }))
        }
        LogicalPlan::Unnest(Unnest { input, exec_columns, options, .. }) => {
            let input = narrow(input, &needed.iter().chain(&exec_columns).cloned().collect())?;
            Unnest::try_new(input, exec_columns, options).map(LogicalPlan::Unnest)
        }
        LogicalPlan::Join(_) | LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
            pass_on(plan, needed)
        }
        // Its inputs pair up with its columns by position.
        other => Ok(other.map_children(|input| prune_columns(input).map(Transformed::yes))?.data),
    }
}

/// For a node that passes its inputs' columns on.
fn pass_on(plan: LogicalPlan, needed: &Needed) -> Result<LogicalPlan> {
    let mut needed = needed.clone();
    plan.apply_expressions(|expression| {
        needed.extend(expression.column_refs().into_iter().cloned());
        Ok(TreeNodeRecursion::Continue)
    })?;
    let pruned =
        plan.map_children(|input| Ok(Transformed::yes(Arc::unwrap_or_clone(narrow(Arc::new(input), &needed)?))));
    match pruned?.data {
        LogicalPlan::Join(mut join) => {
            join.schema = Arc::new(build_join_schema(join.left.schema(), join.right.schema(), &join.join_type)?);
            Ok(LogicalPlan::Join(join))
        }
        other => Ok(other),
    }
}

fn scan_of(scan: TableScan, needed: &Needed) -> Result<LogicalPlan> {
    let kept = positions(&scan.projected_schema, needed);
    let projected_schema = fields(&scan.projected_schema, kept.iter().copied())?;
    let projection = kept.into_iter().map(|at| scan.projection.as_ref().map_or(at, |earlier| earlier[at])).collect();
    Ok(LogicalPlan::TableScan(TableScan { projection: Some(projection), projected_schema, ..scan }))
}

/// A volatile column is computed even if nothing reads it, since it may have an effect.
fn project(Projection { expr, input, schema, .. }: Projection, needed: &Needed) -> Result<LogicalPlan> {
    let outputs = schema.columns().into_iter().zip(expr).enumerate();
    let kept = outputs.filter(|(_, (column, value))| needed.contains(column) || value.is_volatile());
    let (positions, values): (Vec<_>, Vec<_>) = kept.map(|(position, (_, value))| (position, value)).unzip();
    let input = prune(Arc::unwrap_or_clone(input), &read_by(&values))?;
    if values.iter().all(|value| value.try_as_col().is_some()) {
        return Ok(input);
    }
    let schema = fields(&schema, positions.into_iter())?;
    Projection::try_new_with_schema(values, Arc::new(input), schema).map(LogicalPlan::Projection)
}

fn aggregate_of(
    Aggregate { input, group_expr, aggr_expr, schema, .. }: Aggregate,
    needed: &Needed,
) -> Result<LogicalPlan> {
    let (keys, calls) = kept_calls(&schema, aggr_expr, needed);
    if group_expr.is_empty() && calls.is_empty() {
        return Ok(LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: true,
            schema: DFSchema::empty().into(),
        }));
    }
    let (positions, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
    let input = narrow(input, &read_by(group_expr.iter().chain(&calls)))?;
    let schema = fields(&schema, (0..keys).chain(positions))?;
    Aggregate::try_new_with_schema(input, group_expr, calls, schema).map(LogicalPlan::Aggregate)
}

fn window_of(Window { input, window_expr, schema }: Window, needed: &Needed) -> Result<LogicalPlan> {
    let (positions, calls): (Vec<_>, Vec<_>) = kept_calls(&schema, window_expr, needed).1.into_iter().unzip();
    let input = narrow(input, &(needed | &read_by(&calls)))?;
    if calls.is_empty() {
        return Ok(Arc::unwrap_or_clone(input));
    }
    let schema = input.schema().join(&*fields(&schema, positions.into_iter())?)?;
    Window::try_new_with_schema(calls, input, Arc::new(schema)).map(LogicalPlan::Window)
}

/// For calls that fill a schema's last columns: how many columns come before, and the needed calls with their positions.
fn kept_calls(schema: &DFSchema, calls: Vec<Expr>, needed: &Needed) -> (usize, Vec<(usize, Expr)>) {
    let first = schema.fields().len() - calls.len();
    (
        first,
        (first..).zip(calls).filter(|(at, _)| needed.contains(&Column::from(schema.qualified_field(*at)))).collect(),
    )
}

//! Choosing the order of joins, and the side of each that is held in memory.
//!
//! Inner joins that follow one another form a *cluster*. Of its inputs, the two whose join gives the fewest rows are
//! joined first, and so on until one is left. Each join has its smaller side on the left. A join stays as it was
//! written if the size of one of its sides is not known.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, FetchType, Join, LogicalPlan, Projection};

use super::estimate::Estimator;
use crate::expressions::all_of;

/// The search takes time by the cube of a cluster's inputs, so a longer run of joins becomes several clusters.
const MAX_INPUTS: usize = 24;

/// Some of a cluster's inputs, one bit for each.
type Inputs = u32;

/// Inputs with their rows, and the conditions between them. A lone plan is a cluster too.
struct Cluster {
    inputs: Vec<(LogicalPlan, Option<f64>)>,
    keys: Vec<(Expr, Expr)>,
    terms: Vec<Expr>,
    /// The columns in the order in which the plan around it has them.
    schema: DFSchemaRef,
}

/// Some inputs that have been joined.
struct Part {
    plan: LogicalPlan,
    rows: f64,
    inputs: Inputs,
}

/// A cluster's conditions, each with the inputs that it looks at.
struct Links {
    keys: Vec<[(Expr, Inputs); 2]>,
    terms: Vec<(Expr, Inputs)>,
}

pub(super) fn order_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
        return Ok(plan);
    }
    Ok(ordered(plan, &mut Estimator::default())?.0)
}

fn ordered(plan: LogicalPlan, estimator: &mut Estimator) -> Result<(LogicalPlan, Option<f64>)> {
    cluster(plan, estimator)?.joined(estimator)
}

fn cluster(plan: LogicalPlan, estimator: &mut Estimator) -> Result<Cluster> {
    let LogicalPlan::Join(join) = plan else {
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let (input, rows) = ordered(input, estimator)?;
            inputs.push(rows);
            Ok(Transformed::yes(input))
        })?;
        let rows = inputs.into_iter().sum::<Option<f64>>().and_then(|input| rows_of(&plan.data, input, estimator));
        return Ok(Cluster::of(plan.data, rows));
    };
    let is_free = join.join_type == JoinType::Inner
        && join.null_equality == NullEquality::NullEqualsNothing
        && !join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter).any(Expr::is_volatile);
    let mut left = cluster(Arc::unwrap_or_clone(join.left), estimator)?;
    let right = cluster(Arc::unwrap_or_clone(join.right), estimator)?;
    let is_known = left.inputs.iter().chain(&right.inputs).all(|(_, rows)| rows.is_some());
    if is_free && is_known && left.inputs.len() + right.inputs.len() <= MAX_INPUTS {
        left.inputs.extend(right.inputs);
        left.keys.extend(right.keys.into_iter().chain(join.on));
        left.terms.extend(right.terms.into_iter().chain(join.filter.into_iter().flat_map(split_conjunction_owned)));
        return Ok(Cluster { schema: join.schema, ..left });
    }
    let ((left, left_rows), (right, right_rows)) = (left.joined(estimator)?, right.joined(estimator)?);
    let join = Join { left: Arc::new(left), right: Arc::new(right), ..join };
    let Some(sides) = left_rows.zip(right_rows) else { return Ok(Cluster::of(LogicalPlan::Join(join), None)) };
    let (rows, schema) = (join_rows(&join, sides, estimator), join.schema.clone());
    Ok(Cluster::of(in_order(smaller_on_left(join, sides)?, schema)?, Some(rows)))
}

/// The rows of a node that is no join, given those of all its inputs.
fn rows_of(plan: &LogicalPlan, input: f64, estimator: &mut Estimator) -> Option<f64> {
    Some(match plan {
        LogicalPlan::TableScan(scan) => estimator.scan(scan)?,
        LogicalPlan::Values(values) => values.values.len() as f64,
        LogicalPlan::EmptyRelation(_) => 1.0,
        LogicalPlan::Filter(filter) => input * estimator.selectivity(&filter.predicate),
        LogicalPlan::Aggregate(aggregate) => estimator.distinct(&aggregate.group_expr).unwrap_or(input).min(input),
        LogicalPlan::Limit(limit) if let Ok(FetchType::Literal(Some(most))) = limit.get_fetch_type() => {
            input.min(most as f64)
        }
        LogicalPlan::Projection(projection) => {
            estimator.note_names(projection);
            input
        }
        LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_) | LogicalPlan::Extension(_) => return None,
        _ => input,
    })
}

fn join_rows(join: &Join, (left, right): (f64, f64), estimator: &mut Estimator) -> f64 {
    let passing = join.filter.as_ref().map_or(1.0, |condition| estimator.selectivity(condition));
    let matches = estimator.matches((left, right), &join.on) * passing;
    match join.join_type {
        JoinType::Inner => matches,
        JoinType::Left => matches.max(left),
        JoinType::Right => matches.max(right),
        JoinType::Full => matches.max(left).max(right),
        JoinType::LeftSemi => matches.min(left),
        JoinType::RightSemi => matches.min(right),
        JoinType::LeftAnti | JoinType::LeftMark => left,
        JoinType::RightAnti | JoinType::RightMark => right,
    }
}

fn smaller_on_left(join: Join, (left_rows, right_rows): (f64, f64)) -> Result<LogicalPlan> {
    if left_rows <= right_rows || join.null_aware {
        return Ok(LogicalPlan::Join(join));
    }
    let Join { left, right, on, filter, join_type, join_constraint, null_equality, .. } = join;
    let on = on.into_iter().map(|(left, right)| (right, left)).collect();
    Join::try_new(right, left, on, filter, join_type.swap(), join_constraint, null_equality, false)
        .map(LogicalPlan::Join)
}

fn in_order(plan: LogicalPlan, schema: DFSchemaRef) -> Result<LogicalPlan> {
    if plan.schema().columns() == schema.columns() {
        return Ok(plan);
    }
    let columns = schema.columns().into_iter().map(Expr::Column).collect();
    Projection::try_new_with_schema(columns, Arc::new(plan), schema).map(LogicalPlan::Projection)
}

impl Cluster {
    fn of(plan: LogicalPlan, rows: Option<f64>) -> Self {
        Self { schema: plan.schema().clone(), inputs: vec![(plan, rows)], keys: Vec::new(), terms: Vec::new() }
    }

    fn joined(mut self, estimator: &mut Estimator) -> Result<(LogicalPlan, Option<f64>)> {
        if self.inputs.len() == 1 {
            return Ok(self.inputs.remove(0));
        }
        let input_of = |column: &Column| self.inputs.iter().position(|(plan, _)| plan.schema().has_column(column));
        let located = |value: Expr| {
            let inputs = value.column_refs().into_iter().filter_map(input_of).fold(0, |bits, at| bits | 1 << at);
            (value, inputs)
        };
        let mut links = Links {
            keys: self.keys.into_iter().map(|(left, right)| [located(left), located(right)]).collect(),
            terms: self.terms.into_iter().map(located).collect(),
        };
        let part = |((plan, rows), at): ((LogicalPlan, Option<f64>), u32)| Part {
            plan,
            rows: rows.unwrap_or(0.0),
            inputs: 1 << at,
        };
        let mut parts: Vec<_> = self.inputs.into_iter().zip(0..).map(part).collect();
        while let Some((first, second, rows)) = links.best_pair(&parts, estimator) {
            let (right, left) = (parts.remove(second), parts.remove(first));
            parts.insert(first, links.join(left, right, rows)?);
        }
        let Part { plan, rows, .. } = parts.remove(0);
        Ok((in_order(plan, self.schema)?, Some(rows)))
    }
}

impl Links {
    /// The keys and the other terms of a join of two parts.
    fn between(&self, left: Inputs, right: Inputs) -> (Vec<(Expr, Expr)>, Option<Expr>) {
        let is_within = |some: Inputs, all: Inputs| some != 0 && some & !all == 0;
        let (mut keys, mut terms) = (Vec::new(), Vec::new());
        for [(a, of_a), (b, of_b)] in self.keys.iter().filter(|[a, b]| (a.1 | b.1) & !(left | right) == 0) {
            match () {
                () if is_within(*of_a, left) && is_within(*of_b, right) => keys.push((a.clone(), b.clone())),
                () if is_within(*of_b, left) && is_within(*of_a, right) => keys.push((b.clone(), a.clone())),
                () => terms.push(a.clone().eq(b.clone())),
            }
        }
        terms.extend(self.terms.iter().filter(|(_, own)| own & !(left | right) == 0).map(|(term, _)| term.clone()));
        (keys, all_of(terms))
    }

    /// Two parts, and the rows of their join. One with a key goes before any without.
    fn best_pair(&self, parts: &[Part], estimator: &mut Estimator) -> Option<(usize, usize, f64)> {
        let pairs = (0..parts.len()).flat_map(|first| (first + 1..parts.len()).map(move |second| (first, second)));
        let judged = pairs.map(|(first, second)| {
            let (keys, filter) = self.between(parts[first].inputs, parts[second].inputs);
            let passing = filter.map_or(1.0, |condition| estimator.selectivity(&condition));
            let rows = estimator.matches((parts[first].rows, parts[second].rows), &keys) * passing;
            (keys.is_empty(), (first, second, rows))
        });
        judged.min_by(|a, b| a.0.cmp(&b.0).then(a.1.2.total_cmp(&b.1.2))).map(|(_, best)| best)
    }

    fn join(&mut self, left: Part, right: Part, rows: f64) -> Result<Part> {
        let ((keys, filter), inputs) = (self.between(left.inputs, right.inputs), left.inputs | right.inputs);
        self.keys.retain(|[a, b]| (a.1 | b.1) & !inputs != 0);
        self.terms.retain(|(_, own)| own & !inputs != 0);
        let (plans, nulls) = ((Arc::new(left.plan), Arc::new(right.plan)), NullEquality::NullEqualsNothing);
        let join = Join::try_new(plans.0, plans.1, keys, filter, JoinType::Inner, JoinConstraint::On, nulls, false)?;
        Ok(Part { plan: smaller_on_left(join, (left.rows, right.rows))?, rows, inputs })
    }
}

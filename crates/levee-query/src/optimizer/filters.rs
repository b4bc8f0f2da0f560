//! Moving each condition as far towards the scans as it means the same.
//!
//! A condition is a list of terms that are joined by AND. The terms sink through the plan one node at a time, and each
//! stays above the first node that it cannot pass. A volatile term never moves, so that it is evaluated once for each
//! row that SQL says it is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, Result};
use datafusion::logical_expr::utils::{split_binary, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, Join, LogicalPlan, Operator, Projection, TableProviderFilterPushDown, TableScan, Window,
    binary_expr, build_join_schema, lit,
};

use super::barrier::is_barrier;
use super::simplify::{Simplifier, common_terms};
use crate::expressions::{all_of, any_of, may_fail, replace_columns};

type Terms = Vec<Expr>;

pub(super) fn push_filters(plan: LogicalPlan, simplifier: &Simplifier) -> Result<LogicalPlan> {
    Pusher { simplifier, is_behind_barrier: false }.push(plan, Terms::new())
}

#[derive(Clone, Copy)]
struct Pusher<'a> {
    simplifier: &'a Simplifier,
    /// Whether the plan is that of a view which hides rows. There, no term may come to be one that can fail.
    is_behind_barrier: bool,
}

impl Pusher<'_> {
    /// The rows of `plan` for which all of `terms` hold.
    fn push(&self, plan: LogicalPlan, terms: Terms) -> Result<LogicalPlan> {
        let (sinking, staying): (Terms, Terms) = match &plan {
            LogicalPlan::Filter(_) | LogicalPlan::Union(_) => (terms, Terms::new()),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => (terms, Terms::new()),
            LogicalPlan::Projection(projection) => self.through_projection(projection, terms),
            // Under grouping sets a key may be NULL above and not below.
            LogicalPlan::Aggregate(aggregate) => only_of(terms, &plain_columns(&aggregate.group_expr)),
            LogicalPlan::Window(window) => only_of(terms, &partition_columns(window)),
            LogicalPlan::Unnest(unnest) => {
                let columns = unnest.schema.columns();
                only_of(terms, &columns.iter().filter(|column| !unnest.exec_columns.contains(column)).collect())
            }
            LogicalPlan::Join(_) | LogicalPlan::TableScan(_) => (terms, Terms::new()),
            _ => (Terms::new(), terms),
        };
        let pushed = match plan {
            LogicalPlan::Filter(filter) => self.filter(filter, sinking)?,
            LogicalPlan::Join(join) => self.join(join, sinking)?,
            LogicalPlan::TableScan(scan) => scanned(scan, sinking)?,
            other => other.map_children(|input| self.push(input, sinking.clone()).map(Transformed::yes))?.data,
        };
        filtered(pushed, staying)
    }

    fn filter(&self, Filter { predicate, input, .. }: Filter, above: Terms) -> Result<LogicalPlan> {
        if is_barrier(&predicate) {
            let (fallible, total) = above.into_iter().partition(may_fail);
            let view = Self { is_behind_barrier: true, ..*self }.push(Arc::unwrap_or_clone(input), total)?;
            return filtered(LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(view))?), fallible);
        }
        let (volatile, mut own): (Terms, Terms) = terms_of(predicate).into_iter().partition(Expr::is_volatile);
        own.extend(above);
        filtered(self.push(Arc::unwrap_or_clone(input), own)?, volatile)
    }

    /// A term on a computed column passes as a term on its expression, unless that is volatile or runs a query.
    fn through_projection(&self, projection: &Projection, terms: Terms) -> (Terms, Terms) {
        if terms.is_empty() {
            return Default::default();
        }
        let outputs = projection.schema.columns().into_iter().zip(&projection.expr);
        let may_inline = |value: &Expr| is_repeatable(value) && !(self.is_behind_barrier && may_fail(value));
        let values: HashMap<_, _> = outputs.filter(|(_, value)| may_inline(value)).collect();
        // A large term must not grow, or it could double in each of a chain of projections.
        let passes = |term: &Expr| {
            let (may_grow, columns) = (is_small(term), term.column_refs());
            columns.iter().all(|column| values.get(column).is_some_and(|value| may_grow || is_plain(value)))
        };
        let (sinking, staying): (Terms, Terms) = terms.into_iter().partition(passes);
        let inlined = |term| replace_columns(term, |column| values.get(column).map(|value| (*value).clone().unalias()));
        (
            sinking
                .into_iter()
                .flat_map(|term| split_conjunction_owned(self.simplifier.expression(inlined(term))))
                .collect(),
            staying,
        )
    }

    fn join(&self, mut join: Join, above: Terms) -> Result<LogicalPlan> {
        let (left, right) = (Side::of(join.left.schema()), Side::of(join.right.schema()));
        join.join_type = narrowed(join.join_type, left.must_match(&above), right.must_match(&above));
        let mut own = join.filter.take().map(terms_of).unwrap_or_default();
        let mut staying = Terms::new();
        let (mut to_left, mut to_right) = (Terms::new(), Terms::new());
        // Which sides a term may go to: one from above, and one of the join's own.
        let (above_passes, own_passes) = match join.join_type {
            JoinType::Inner => ((true, true), (true, true)),
            JoinType::LeftSemi => ((true, false), (true, true)),
            JoinType::RightSemi => ((false, true), (true, true)),
            JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => ((true, false), (false, true)),
            JoinType::Right | JoinType::RightAnti | JoinType::RightMark => ((false, true), (true, false)),
            JoinType::Full => ((false, false), (false, false)),
        };
        let mut divide = |terms: Terms, passes: (bool, bool), rest: &mut Terms| {
            for term in terms {
                if passes.0 && left.has(&term) {
                    to_left.push(term);
                } else if passes.1 && right.has(&term) {
                    to_right.push(term);
                } else {
                    to_left.extend(left.implied_by(&term).filter(|_| passes.0));
                    to_right.extend(right.implied_by(&term).filter(|_| passes.1));
                    rest.push(term);
                }
            }
        };
        divide(std::mem::take(&mut own), own_passes, &mut own);
        divide(above, above_passes, if join.join_type == JoinType::Inner { &mut own } else { &mut staying });
        let pairs = equal_columns(&join, &own, &left);
        let (across_right, across_left) =
            (carried(&to_left, pairs.iter().cloned()), carried(&to_right, pairs.iter().map(|(a, b)| (*b, *a))));
        to_right.extend(across_right.into_iter().filter(|_| own_passes.1));
        to_left.extend(across_left.into_iter().filter(|_| own_passes.0));
        join.left = Arc::new(self.push(Arc::unwrap_or_clone(join.left), to_left)?);
        join.right = Arc::new(self.push(Arc::unwrap_or_clone(join.right), to_right)?);
        join.schema = Arc::new(build_join_schema(join.left.schema(), join.right.schema(), &join.join_type)?);
        join.filter = all_of(distinct(own));
        filtered(LogicalPlan::Join(join), staying)
    }
}

/// The columns of one side of a join.
struct Side(HashSet<Column>);

impl Side {
    fn of(schema: &DFSchema) -> Self {
        Self(schema.columns().into_iter().collect())
    }

    fn has(&self, term: &Expr) -> bool {
        !term.is_volatile() && term.column_refs().into_iter().all(|column| self.0.contains(column))
    }

    /// Whether some term is never true for a row that an outer join has padded on this side.
    fn must_match(&self, terms: &[Expr]) -> bool {
        let is_own = |operand: &Expr| match operand {
            Expr::Cast(cast) => cast.expr.try_as_col().is_some_and(|column| self.0.contains(column)),
            other => other.try_as_col().is_some_and(|column| self.0.contains(column)),
        };
        terms.iter().any(|term| match term {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                use Operator::*;
                matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq) && (is_own(left) || is_own(right))
            }
            Expr::InList(list) => is_own(&list.expr),
            Expr::Like(like) => is_own(&like.expr),
            Expr::IsNotNull(value) => is_own(value),
            _ => false,
        })
    }

    /// From `(a = 1 AND x = 2) OR (a = 3 AND x = 4)` follows `a = 1 OR a = 3`.
    fn implied_by(&self, term: &Expr) -> Option<Expr> {
        let branches = Some(split_binary(term, Operator::Or)).filter(|branches| branches.len() > 1)?;
        let own = |branch| {
            all_of(split_conjunction(branch).into_iter().filter(|term| self.has(term) && !may_fail(term)).cloned())
        };
        any_of(branches.into_iter().map(own).collect::<Option<Vec<_>>>()?)
    }
}

/// An outer join whose padded rows are all filtered out need not make them.
fn narrowed(join: JoinType, left_must_match: bool, right_must_match: bool) -> JoinType {
    match (join, left_must_match, right_must_match) {
        (JoinType::Left, _, true) | (JoinType::Right, true, _) | (JoinType::Full, true, true) => JoinType::Inner,
        (JoinType::Full, true, false) => JoinType::Left,
        (JoinType::Full, false, true) => JoinType::Right,
        _ => join,
    }
}

/// The pairs of a left and a right column that are equal wherever rows match.
fn equal_columns<'a>(join: &'a Join, own: &'a [Expr], left: &Side) -> Vec<(&'a Column, &'a Column)> {
    let keys = join.on.iter().map(|(a, b)| (a, b));
    let terms = own.iter().filter_map(|term| match term {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some((&**left, &**right)),
        _ => None,
    });
    let columns = keys.chain(terms).filter_map(|(a, b)| a.try_as_col().zip(b.try_as_col()));
    let across = columns.filter(|(a, b)| left.0.contains(a) != left.0.contains(b));
    across.map(|(a, b)| if left.0.contains(a) { (a, b) } else { (b, a) }).collect()
}

/// From `a = 5` and the pair `a = b` follows `b = 5`, which can skip files on the other side too.
fn carried<'a>(terms: &[Expr], pairs: impl Iterator<Item = (&'a Column, &'a Column)>) -> Terms {
    let pairs: HashMap<_, _> = pairs.collect();
    let carry = |term: &Expr| {
        use Operator::*;
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) = term else {
            return None;
        };
        let other = Expr::Column((*pairs.get(left.try_as_col()?)?).clone());
        Some(binary_expr(other, *op, lit(right.as_literal()?.clone())))
    };
    terms.iter().filter_map(carry).collect()
}

fn terms_of(condition: Expr) -> Terms {
    let mut terms = split_conjunction_owned(condition);
    terms.extend(terms.iter().flat_map(common_terms).filter(|term| !may_fail(term)).collect::<Terms>());
    terms
}

/// Divides terms into those that name some of these columns and no other, and the rest.
fn only_of(terms: Terms, columns: &HashSet<&Column>) -> (Terms, Terms) {
    terms.into_iter().partition(|term| term.any_column_refs() && term.column_refs().is_subset(columns))
}

fn plain_columns(expressions: &[Expr]) -> HashSet<&Column> {
    expressions.iter().filter_map(Expr::try_as_col).collect()
}

/// The columns by which all of a node's windows are partitioned.
fn partition_columns(window: &Window) -> HashSet<&Column> {
    let partitions = window.window_expr.iter().map(|call| match call {
        Expr::Alias(alias) if let Expr::WindowFunction(call) = &*alias.expr => plain_columns(&call.params.partition_by),
        _ => HashSet::new(),
    });
    partitions.reduce(|shared, next| &shared & &next).unwrap_or_default()
}

/// Small enough to copy, and the same each time.
fn is_repeatable(value: &Expr) -> bool {
    is_small(value) && crate::expressions::is_immutable(value)
}

fn is_small(value: &Expr) -> bool {
    const MAX_PARTS: usize = 64;
    let mut parts = 0;
    let too_large = value.exists(|_| {
        parts += 1;
        Ok(parts > MAX_PARTS)
    });
    too_large.is_ok_and(|too_large| !too_large)
}

fn is_plain(value: &Expr) -> bool {
    match value {
        Expr::Alias(alias) => is_plain(&alias.expr),
        other => matches!(other, Expr::Column(_) | Expr::Literal(..)),
    }
}

fn distinct(terms: Terms) -> Terms {
    let mut seen = HashSet::new();
    terms.into_iter().filter(|term| *term != lit(true) && (term.is_volatile() || seen.insert(term.clone()))).collect()
}

/// A term that may fail sees only the rows that passed the others, so that `b <> 0 AND a / b > 1` works.
fn filtered(plan: LogicalPlan, terms: Terms) -> Result<LogicalPlan> {
    const MAX_STEPS: usize = 8;
    let (mut fallible, total): (Terms, Terms) = distinct(terms).into_iter().partition(may_fail);
    let rest = all_of(fallible.split_off(fallible.len().min(MAX_STEPS)));
    let mut steps = all_of(total).into_iter().chain(fallible).chain(rest);
    steps.try_fold(plan, |plan, step| Filter::try_new(step, Arc::new(plan)).map(LogicalPlan::Filter))
}

/// A scan is told of the terms, by which it may skip files. They are still applied to its rows.
fn scanned(mut scan: TableScan, terms: Terms) -> Result<LogicalPlan> {
    let terms = distinct(terms);
    let answers = scan.source.supports_filters_pushdown(&terms.iter().collect::<Vec<_>>())?;
    let taken = terms.iter().zip(answers).filter(|(_, answer)| *answer != TableProviderFilterPushDown::Unsupported);
    scan.filters = taken.map(|(term, _)| term.clone()).collect();
    filtered(LogicalPlan::TableScan(scan), terms)
}

//! Turning the common shapes of subquery into joins.
//!
//! A subquery is bound as a call that runs its plan for each distinct outer row. That is always right, so whatever is not
//! recognised here simply stays so.
//!
//! | Subquery | Becomes |
//! |---|---|
//! | EXISTS or IN, as a term of WHERE | A semi join, or an anti join under NOT |
//! | An aggregate that is correlated by equality | A left join with its groups. A missing group counts 0 |
//! | Any other value or EXISTS that is correlated by equality | A left join with each group's count and first row |

use std::collections::HashMap;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit};
use levee_error::Result;
use levee_query::expressions::all_of;
use levee_query::functions::{Comparison, Operation};
use levee_query::{Planned, Question, Subquery, external};
use levee_schema::DataType;

use super::pull_up::{Outer, Pulled, Values, pull_up};
use crate::binder::Binder;
use crate::expression::when;
use crate::function::aggregate_call;
use crate::plans::{Output, aggregate, extend, filter, free_columns, is_volatile, join, outputs};
use crate::typed::Typed;

/// The aggregates that are NULL for no rows. Of the others, only `count` is joined.
const NULL_WHEN_EMPTY: [&str; 10] =
    ["sum", "avg", "min", "max", "bool_and", "bool_or", "array_agg", "string_agg", "first_value", "last_value"];

fn has_subquery(expression: &Expr) -> bool {
    expression.exists(|part| Ok(Subquery::of(part).is_some())).unwrap_or(false)
}

/// The question, the operands and the plan of a subquery call that a join may stand for.
fn joinable(call: &Expr) -> Result<Option<(Question, &[Expr], LogicalPlan)>> {
    match Subquery::of(call) {
        Some((subquery, operands, values))
            if !call.is_volatile()
                && !is_volatile(&subquery.plan)
                && values.iter().all(|value| value.try_as_col().is_some()) =>
        {
            Ok(Some((subquery.question, operands, subquery.applied_to(values)?)))
        }
        _ => Ok(None),
    }
}

/// Whether there is any row does not depend on their order, or on a limit that lets one through.
fn for_existence(plan: &LogicalPlan) -> &LogicalPlan {
    match plan {
        LogicalPlan::Limit(limit) if limit.fetch.as_deref().is_some_and(|rows| *rows != lit(0_i64)) => {
            for_existence(&limit.input)
        }
        LogicalPlan::Sort(sort) => for_existence(&sort.input),
        other => other,
    }
}

impl Binder<'_> {
    /// The rows of a plan for which a condition holds.
    pub(crate) fn filtered(&mut self, input: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
        let Some(condition) = condition.as_ref().filter(|condition| has_subquery(condition)) else {
            return Ok(filter(input, condition));
        };
        let (asking, plain): (Vec<_>, Vec<_>) =
            split_conjunction_owned(condition.clone()).into_iter().partition(has_subquery);
        let (mut plan, mut rest) = (filter(input, all_of(plain)), Vec::new());
        for term in asking {
            match self.semi_join(&plan, &term)? {
                Some(joined) => plan = joined,
                None => rest.push(term),
            }
        }
        let plan = self.decorrelated(plan, rest.iter_mut())?;
        Ok(filter(plan, all_of(rest)))
    }

    fn semi_join(&mut self, input: &LogicalPlan, term: &Expr) -> Result<Option<LogicalPlan>> {
        let (call, kind) =
            if let Expr::Not(call) = term { (&**call, JoinType::LeftAnti) } else { (term, JoinType::LeftSemi) };
        let Some((question, operands, rows)) = joinable(call)? else { return Ok(None) };
        let outer = Outer::of(input);
        let is_correlated = outer.is_used_by(&rows);
        let (whole, comparison) = match question {
            Question::Exists if is_correlated || self.executor.has_peers() => (for_existence(&rows), Comparison::Equal),
            Question::Any(comparison) if is_correlated || comparison == Comparison::Equal => (&rows, comparison),
            _ => return Ok(None),
        };
        let Some(Pulled { plan, terms, values }) = pull_up(whole, &outer)? else { return Ok(None) };
        let compare = |(operand, column): (&Expr, Output)| {
            binary_expr(operand.clone(), comparison.operator(), values.resolve(column.column()))
        };
        let test = all_of(operands.iter().zip(outputs(&rows)).map(compare));
        match (kind, test, operands) {
            (JoinType::LeftAnti, Some(test), [operand]) if !is_correlated => {
                self.not_in(input, rows, operand, test).map(Some)
            }
            (JoinType::LeftAnti, Some(_), _) if !is_correlated => Ok(None),
            // A comparison that is unknown keeps the outer row out of NOT IN, just as one that is true does.
            (_, test, _) => {
                let test = test.map(|test| if kind == JoinType::LeftAnti { test.is_not_false() } else { test });
                join(input.clone(), plan, kind, all_of(terms.into_iter().chain(test))).map(Some)
            }
        }
    }

    /// `x NOT IN (rows)` holds if there is no row, or if none equals `x` and no NULL was compared.
    fn not_in(
        &mut self,
        input: &LogicalPlan,
        rows: LogicalPlan,
        operand: &Expr,
        is_equal: Expr,
    ) -> Result<LogicalPlan> {
        let (all, known) = (self.counting(lit(1_i64))?, self.counting(outputs(&rows)[0].column())?);
        let is_decided =
            all.column().eq(lit(0_i64)).or(all.column().eq(known.column()).and(operand.clone().is_not_null()));
        let unmatched = join(input.clone(), rows.clone(), JoinType::LeftAnti, Some(is_equal))?;
        join(unmatched, aggregate(rows, Vec::new(), vec![all, known])?, JoinType::LeftSemi, Some(is_decided))
    }

    fn counting(&mut self, value: Expr) -> Result<Output> {
        Ok(self.output("count", Typed::new(aggregate_call("count", vec![value])?, DataType::Long)))
    }

    /// Joins a plan to the subqueries in some expressions of its columns, and rewrites those to read the join.
    pub(crate) fn decorrelated<'e>(
        &mut self,
        mut plan: LogicalPlan,
        expressions: impl Iterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut joined: HashMap<Expr, Expr> = HashMap::new();
        for expression in expressions.filter(|expression| has_subquery(expression)) {
            let replaced = std::mem::take(expression).transform_up(|part| {
                if Subquery::of(&part).is_some()
                    && !joined.contains_key(&part)
                    && let Some((wider, value)) = self.join_value(&plan, &part).map_err(external)?
                {
                    plan = wider;
                    joined.insert(part.clone(), value);
                }
                Ok(Transformed::yes(Subquery::of(&part).and_then(|_| joined.get(&part).cloned()).unwrap_or(part)))
            });
            *expression = replaced.classified()?.data;
        }
        Ok(plan)
    }

    /// One that is not correlated runs once as it is. But only a join can be spread over a cluster.
    fn join_value(&mut self, input: &LogicalPlan, call: &Expr) -> Result<Option<(LogicalPlan, Expr)>> {
        let Some((question @ (Question::Value | Question::Exists), _, rows)) = joinable(call)? else { return Ok(None) };
        let outer = Outer::of(input);
        let is_worth_a_join = outer.is_used_by(&rows) || self.executor.has_peers() && free_columns(&rows).is_empty();
        if !is_worth_a_join {
            return Ok(None);
        }
        let value = outputs(&rows).first().filter(|_| question == Question::Value).cloned();
        if let Some(value) = &value
            && let Some((joined, values)) = self.join_aggregate(input, &rows, &outer)?
        {
            return Ok(Some((joined, values.resolve(value.column()))));
        }
        let Some(pulled) = pull_up(if value.is_some() { &rows } else { for_existence(&rows) }, &outer)? else {
            return Ok(None);
        };
        // The value is computed after the join, and so only for the rows that ask for it.
        let expression = value.as_ref().map(|value| pulled.values.resolve(value.column()));
        let (count, mut firsts) = (self.counting(lit(1_i64))?, Values::default());
        let mut calls = vec![count.clone()];
        for inner in outputs(&pulled.plan)
            .into_iter()
            .filter(|inner| expression.iter().any(|value| value.column_refs().contains(&inner.id)))
        {
            let id = self.new_column(&inner.id.name, inner.arrow.clone());
            calls.push(Output {
                id: id.clone(),
                value: aggregate_call("first_value", vec![inner.column()])?,
                arrow: inner.arrow,
            });
            firsts.0.insert(inner.id, Expr::Column(id));
        }
        let Some(joined) = self.join_groups(input, pulled, calls, &outer)? else { return Ok(None) };
        let exists = count.column().gt(lit(0_i64)).is_true();
        let Some((expression, value)) = expression.zip(value) else { return Ok(Some((joined, exists))) };
        let only = Operation::OnlyRow.call(
            vec![count.column(), when(exists, firsts.resolve(expression))],
            &levee_values::value_type(&value.arrow)?,
            &self.executor.zone,
        );
        Ok(Some((joined, only)))
    }

    /// Joins a plan to a subquery that is an aggregate without GROUP BY. Gives the subquery's columns too.
    pub(super) fn join_aggregate(
        &mut self,
        input: &LogicalPlan,
        rows: &LogicalPlan,
        outer: &Outer,
    ) -> Result<Option<(LogicalPlan, Values)>> {
        let node = match rows {
            LogicalPlan::Projection(node) => {
                return Ok(self
                    .join_aggregate(input, &node.input, outer)?
                    .map(|(joined, values)| (joined, values.through(node))));
            }
            LogicalPlan::Aggregate(node) if node.group_expr.is_empty() => node,
            _ => return Ok(None),
        };
        let Some(pulled) = pull_up(&node.input, outer)? else { return Ok(None) };
        let (mut calls, mut values) = (Vec::new(), Values::default());
        for (old, call) in outputs(rows).into_iter().zip(&node.aggr_expr) {
            let call = pulled.values.resolve(call.clone().unalias());
            let name =
                if let Expr::AggregateFunction(call) = &call { call.func.name().to_owned() } else { String::new() };
            let new = Output { id: self.new_column(&name, old.arrow.clone()), value: call, arrow: old.arrow };
            let value = match name.as_str() {
                _ if outer.is_in(&new.value) => return Ok(None),
                "count" => {
                    Operation::Coalesce.call(vec![new.column(), lit(0_i64)], &DataType::Long, &self.executor.zone)
                }
                name if NULL_WHEN_EMPTY.contains(&name) => new.column(),
                _ => return Ok(None),
            };
            values.0.insert(old.id, value);
            calls.push(new);
        }
        Ok(self.join_groups(input, pulled, calls, outer)?.map(|joined| (joined, values)))
    }

    /// Gives each outer row these aggregates of the rows that belong to it, if equalities say which those are.
    fn join_groups(
        &mut self,
        input: &LogicalPlan,
        pulled: Pulled,
        calls: Vec<Output>,
        outer: &Outer,
    ) -> Result<Option<LogicalPlan>> {
        let (inner, mut keys, mut conditions) = (Outer::of(&pulled.plan), Vec::new(), Vec::new());
        for term in pulled.terms {
            let (own, theirs) = match term {
                _ if !inner.is_in(&term) => {
                    conditions.push(term);
                    continue;
                }
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if inner.is_in(&left) => (*left, *right),
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => (*right, *left),
                _ => return Ok(None),
            };
            // The type is unknown if the expression uses a column from outside.
            let Some(arrow) =
                own.get_type(pulled.plan.schema()).ok().filter(|_| !outer.is_in(&own) && !inner.is_in(&theirs))
            else {
                return Ok(None);
            };
            let key = Output { id: self.new_column("key", arrow.clone()), value: own, arrow };
            conditions.push(theirs.eq(key.column()));
            keys.push(key);
        }
        let columns = keys.iter().map(|key| Output::passing(key.id.clone(), key.arrow.clone())).collect();
        let kind = if conditions.is_empty() { JoinType::Inner } else { JoinType::Left };
        join(input.clone(), aggregate(extend(pulled.plan, keys)?, columns, calls)?, kind, all_of(conditions)).map(Some)
    }
}

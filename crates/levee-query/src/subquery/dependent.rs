//! A subquery as a function of the outer row. It is planned and run anew for each distinct set of outer values.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, BooleanArray, new_empty_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit};
use futures::TryStreamExt;
use levee_error::{Result, refuse};
use levee_schema::common_type;
use levee_values::{Arrow, arrow_type, cast, column_type};
use parking_lot::Mutex;

use crate::functions::kernel;
use crate::{Executor, Planned, external};

/// Past this many remembered answers, they are forgotten.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Clone, Copy)]
enum Question {
    Value,
    /// All its values, in their order.
    Array,
    Exists,
    /// Whether the operand stands in this relation to any row.
    Any(Operator),
}

/// What a subquery returned for one set of outer values.
enum Answer {
    One(ArrayRef),
    /// Its values as bytes that sort alike, and whether one was NULL.
    Many(BTreeSet<Vec<u8>>, bool),
}

struct Dependent {
    executor: Executor,
    plan: LogicalPlan,
    question: Question,
    /// The outer columns. Their values are the function's arguments, after the operand.
    columns: Vec<Column>,
    /// The type of the subquery's values, as they are returned or compared.
    values: DataType,
    answers: Mutex<HashMap<Vec<ScalarValue>, Arc<Answer>>>,
}

pub(super) fn subquery_of(expression: &mut Expr) -> Option<&mut Subquery> {
    match expression {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(test) => Some(&mut test.subquery),
        Expr::InSubquery(test) => Some(&mut test.subquery),
        Expr::SetComparison(test) => Some(&mut test.subquery),
        _ => None,
    }
}

/// The call that stands for a subquery expression over the columns of `outer`.
pub(super) fn dependent(expression: Expr, outer: &DFSchema, executor: &Executor) -> datafusion::common::Result<Expr> {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let (subquery, question, operand, negated) = match expression {
        Expr::ScalarSubquery(subquery) => (subquery, Question::Value, lit(true), false),
        Expr::ScalarFunction(ref call) if let [Expr::ScalarSubquery(subquery)] = &call.args[..] => {
            (subquery.clone(), Question::Array, lit(true), false)
        }
        Expr::Exists(test) => (test.subquery, Question::Exists, lit(true), test.negated),
        Expr::InSubquery(test) => (test.subquery, Question::Any(Operator::Eq), *test.expr, test.negated),
        // `x > ALL (…)` is `NOT (x <= ANY (…))`.
        Expr::SetComparison(test) => {
            let all = test.quantifier == SetQuantifier::All;
            (test.subquery, Question::Any(test.op.negate().filter(|_| all).unwrap_or(test.op)), *test.expr, all)
        }
        other => return Ok(other),
    };
    let (plan, mut references) = (Arc::unwrap_or_clone(subquery.subquery), Vec::<(Column, Expr)>::new());
    map_outer(plan.clone(), &DFSchema::empty(), &mut |column, reference| {
        if references.iter().all(|(known, _)| known != column) {
            // A column of a query further out stays a reference, for that query's own subquery to fill in.
            let value = if outer.has_column(column) { Expr::Column(column.clone()) } else { reference.clone() };
            references.push((column.clone(), value));
        }
        reference.clone()
    })?;
    let returned = plan.schema().fields().first().map_or(DataType::Null, |field| field.data_type().clone());
    let values = match question {
        Question::Any(_) => compared_as(&operand.get_type(outer)?, &returned, executor).map_err(external)?,
        Question::Value | Question::Array | Question::Exists => returned,
    };
    let result = match question {
        Question::Value => values.clone(),
        Question::Array => DataType::new_list(values.clone(), true),
        Question::Exists | Question::Any(_) => DataType::Boolean,
    };
    let (columns, arguments): (_, Vec<_>) = references.into_iter().unzip();
    let function = Dependent { executor: executor.clone(), plan, question, columns, values, answers: Mutex::default() };
    let name = format!("subquery_{}", CALLS.fetch_add(1, Ordering::Relaxed));
    let call = kernel(name, move |_| Ok(result.clone()), move |arguments, to| function.evaluate(arguments, to));
    let call = call.call([vec![operand], arguments].concat());
    Ok(if negated { !call } else { call })
}

fn compared_as(operand: &DataType, returned: &DataType, executor: &Executor) -> Result<DataType> {
    let (left, right) = (column_type(operand)?, column_type(returned)?);
    let parsed = || {
        [(&left, &right), (&right, &left)].into_iter().find(|(text, _)| text.is_text()).map(|(_, other)| other.clone())
    };
    match common_type(&left, &right).or_else(parsed) {
        Some(common) => Ok(arrow_type(&common, &executor.zone)),
        None => refuse!(TypeMismatch, "A value of type {left} cannot be compared with a subquery of type {right}."),
    }
}

/// Whether a plan needs any value of an outer query. What its own subqueries take from it does not count.
pub(super) fn refers_outside(plan: &LogicalPlan) -> bool {
    let mut found = false;
    let walked = map_outer(plan.clone(), &DFSchema::empty(), &mut |_, reference| {
        found = true;
        reference.clone()
    });
    found || walked.is_err()
}

/// Replaces each reference to a query outside `plan`, also in its own subqueries. `inner` are the columns of the
/// queries in between, which hide outer ones of the same names.
fn map_outer(
    plan: LogicalPlan,
    inner: &DFSchema,
    replace: &mut dyn FnMut(&Column, &Expr) -> Expr,
) -> datafusion::common::Result<LogicalPlan> {
    let mapped = plan.transform_up(|node| {
        let (mut hiding, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        hiding.merge(inner);
        let mut map_part = |mut part: Expr| {
            if let Some(subquery) = subquery_of(&mut part) {
                let plan = map_outer((*subquery.subquery).clone(), &hiding, replace)?;
                (subquery.outer_ref_columns, subquery.subquery) = (plan.all_out_ref_exprs(), Arc::new(plan));
            }
            Ok(Transformed::yes(match &part {
                Expr::OuterReferenceColumn(_, column) if !inner.has_column(column) => replace(column, &part),
                _ => part,
            }))
        };
        node.map_expressions(|expression| {
            let name = names.save(&expression);
            Ok(expression.transform_up(&mut map_part)?.update_data(|mapped| name.restore(mapped)))
        })
    });
    Ok(mapped?.data)
}

impl Dependent {
    fn evaluate(&self, arguments: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
        let operands = matches!(self.question, Question::Any(_)).then(|| self.sortable(&arguments[0])).transpose()?;
        let (nulls, mut results) = (arguments[0].logical_nulls(), vec![new_empty_array(to)]);
        for row in 0..arguments[0].len() {
            let outer = arguments[1..].iter().map(|values| ScalarValue::try_from_array(values, row).classified());
            results.push(match (&*self.answer(outer.collect::<Result<_>>()?)?, self.question, &operands) {
                (Answer::One(value), ..) => value.clone(),
                (Answer::Many(values, has_null), Question::Any(relation), Some(operands)) => {
                    let operand =
                        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| operands.row(row).data());
                    Arc::new(BooleanArray::from(vec![any(operand, relation, values, *has_null)]))
                }
                _ => refuse!(Internal, "A subquery answered another question."),
            });
        }
        concat(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()
    }

    fn sortable(&self, values: &ArrayRef) -> Result<Rows> {
        let converter = RowConverter::new(vec![SortField::new(self.values.clone())]).or_internal()?;
        converter.convert_columns(&[cast(values, &self.values)?]).or_internal()
    }

    fn answer(&self, outer: Vec<ScalarValue>) -> Result<Arc<Answer>> {
        if let Some(known) = self.answers.lock().get(&outer) {
            return Ok(known.clone());
        }
        let answer = Arc::new(self.executor.interrupt.wait_for(self.ask(&outer))?);
        let mut answers = self.answers.lock();
        if answers.len() == MAX_REMEMBERED {
            answers.clear();
        }
        Ok(answers.entry(outer).or_insert(answer).clone())
    }

    async fn ask(&self, outer: &[ScalarValue]) -> Result<Answer> {
        let mut bind = |column: &Column, reference: &Expr| {
            self.columns.iter().position(|known| known == column).map_or(reference.clone(), |at| lit(outer[at].clone()))
        };
        let plan = LogicalPlanBuilder::from(map_outer(self.plan.clone(), &DFSchema::empty(), &mut bind).classified()?);
        let needs_all = matches!(self.question, Question::Any(_) | Question::Array);
        let plan = if needs_all { Ok(plan) } else { plan.limit(0, Some(2)) };
        let mut batches = self.executor.run(&plan.and_then(LogicalPlanBuilder::build).classified()?).await?;
        let (mut count, mut parts, mut values, mut has_null) =
            (0, vec![new_empty_array(&self.values)], BTreeSet::new(), false);
        while let Some(batch) = batches.try_next().await? {
            count += batch.num_rows();
            let Some(column) = batch.columns().first().filter(|column| !column.is_empty()) else { continue };
            if matches!(self.question, Question::Value | Question::Array) {
                parts.push(cast(column, &self.values)?);
            }
            if matches!(self.question, Question::Any(_)) {
                let (rows, nulls) = (self.sortable(column)?, column.logical_nulls());
                let valid =
                    rows.iter().enumerate().filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
                values.extend(valid.map(|(_, value)| value.data().to_vec()));
                has_null |= column.logical_null_count() > 0;
            }
        }
        Ok(match self.question {
            Question::Exists => Answer::One(Arc::new(BooleanArray::from(vec![count > 0]))),
            Question::Any(_) => Answer::Many(values, has_null),
            Question::Value if count > 1 => return Err(crate::failure::too_many_rows()),
            Question::Value => Answer::One(parts.get(1).cloned().unwrap_or_else(|| new_null_array(&self.values, 1))),
            Question::Array => {
                let items = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()?;
                Answer::One(Arc::new(SingleRowListArrayBuilder::new(items).build_list_array()))
            }
        })
    }
}

/// `operand <relation> ANY (values)`, in SQL's logic of three values.
fn any(operand: Option<&[u8]>, relation: Operator, values: &BTreeSet<Vec<u8>>, has_null: bool) -> Option<bool> {
    let Some(operand) = operand else { return (values.is_empty() && !has_null).then_some(false) };
    // For any relation but equality, if it holds for some value it holds for the least or the greatest.
    let mut ends = values.first().into_iter().chain(values.last()).map(|value| operand.cmp(value));
    let found = match relation {
        Operator::Eq => values.contains(operand),
        Operator::Lt => ends.any(std::cmp::Ordering::is_lt),
        Operator::LtEq => ends.any(std::cmp::Ordering::is_le),
        Operator::Gt => ends.any(std::cmp::Ordering::is_gt),
        Operator::GtEq => ends.any(std::cmp::Ordering::is_ge),
        _ => ends.any(std::cmp::Ordering::is_ne),
    };
    (found || !has_null).then_some(found)
}

//! A subquery as a function of the outer row, which is how SQL defines it.
//!
//! The columns that its plan takes from outside are its parameters. A call passes their values, so to everything else
//! a subquery is an ordinary expression of the outer query's columns:
//!
//! ```text
//! x IN (SELECT y FROM u WHERE u.k = t.k)      becomes      subquery_1(x, t.k)
//! ```
//!
//! The plan runs once for each distinct set of those values, and only for rows that reach the call. That is right for
//! every shape, and slow for many values, so the binder turns the common shapes into joins.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, new_empty_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility, lit,
};
use futures::TryStreamExt;
use levee_error::Result;
use levee_memory::{BUDGET, Reservation};
use levee_values::Arrow;
use parking_lot::Mutex;

use crate::error::too_many_rows;
use crate::expressions::replace_columns;
use crate::functions::{Call, Comparison};
use crate::{Executor, Planned};

/// Past this many remembered answers, or half a turn of them, they are forgotten.
const MAX_REMEMBERED: usize = 10_000;
/// What a value takes in a set, besides its bytes.
const KEY_PART_BYTES: usize = 80;

/// What is asked of a subquery's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// The value in the only one, or NULL.
    Value,
    /// The values in all of them, in their order.
    Array,
    /// Whether there is any.
    Exists,
    /// Whether the operands compare so with any. There is an operand for each column, and only `=` takes several.
    Any(Comparison),
}

/// The function that stands for a subquery.
#[derive(Debug)]
pub struct Subquery {
    /// It has exactly the columns that the question is about.
    pub plan: LogicalPlan,
    /// The columns that the plan takes from outside.
    pub parameters: Vec<Column>,
    /// What the call gives.
    pub question: Question,
    name: String,
    result: DataType,
    signature: Signature,
    executor: Executor,
    answers: Mutex<HashMap<Vec<ScalarValue>, Arc<Slot>>>,
    remembered_bytes: AtomicUsize,
}

/// The first caller to ask fills it, and the others wait for that.
type Slot = OnceLock<Result<(Answer, Reservation)>>;

/// A row as bytes that sort like its values, with nothing for a NULL.
type Key = Vec<Option<Vec<u8>>>;

#[derive(Debug)]
enum Answer {
    Value(ArrayRef),
    Rows { complete: BTreeSet<Key>, with_nulls: BTreeSet<Key> },
}

impl Subquery {
    /// The call that answers a question about a plan. `name` must be the statement's only one.
    ///
    /// As in Postgres, a plan without parameters runs once even if it is `volatile`.
    pub fn call(
        (name, executor): (String, &Executor),
        (plan, parameters, volatile): (LogicalPlan, Vec<Column>, bool),
        question: Question,
        operands: Vec<Expr>,
    ) -> Expr {
        let value = || plan.schema().field(0).data_type().clone();
        let result = match question {
            Question::Value => value(),
            Question::Array => DataType::new_list(value(), true),
            Question::Exists | Question::Any(_) => DataType::Boolean,
        };
        let volatility = if volatile && !parameters.is_empty() { Volatility::Volatile } else { Volatility::Stable };
        let signature = Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], volatility);
        let arguments = operands.into_iter().chain(parameters.iter().cloned().map(Expr::Column)).collect();
        let (executor, answers) = (executor.clone(), Mutex::default());
        ScalarUDF::from(Self {
            plan,
            parameters,
            question,
            name,
            result,
            signature,
            executor,
            answers,
            remembered_bytes: 0.into(),
        })
        .call(arguments)
    }

    /// If the expression is such a call: the subquery, the operands, and the parameters' values.
    pub fn of(expression: &Expr) -> Option<(&Self, &[Expr], &[Expr])> {
        let Expr::ScalarFunction(call) = expression else { return None };
        let subquery: &Self = (call.func.inner().as_ref() as &dyn Any).downcast_ref()?;
        let (operands, values) = call.args.split_at(call.args.len() - subquery.parameters.len());
        Some((subquery, operands, values))
    }

    /// Its plan with these values for its parameters.
    pub fn applied_to(&self, values: &[Expr]) -> Result<LogicalPlan> {
        let value = |column: &Column| Some(values[self.parameters.iter().position(|known| known == column)?].clone());
        let fill = |node: LogicalPlan| {
            node.map_expressions(|expression| Ok(Transformed::yes(replace_columns(expression, value))))
        };
        Ok(self.plan.clone().transform_up(fill).classified()?.data)
    }

    fn evaluate(&self, call: &Call<'_>) -> Result<ArrayRef> {
        let (operands, outer) = call.arguments.split_at(call.arguments.len() - self.parameters.len());
        let mut operands = keys(operands)?.into_iter();
        let (mut values, mut truths) = (vec![new_empty_array(call.result)], Vec::new());
        for row in 0..call.rows {
            let outer = outer.iter().map(|values| ScalarValue::try_from_array(values, row).classified());
            let outer = outer.collect::<Result<Vec<_>>>()?;
            let remembered = self.remembered(&outer);
            let ask = || {
                let mut memory = self.executor.memory.reservation();
                let answer = self.executor.interrupt.wait_for(self.ask(outer, &mut memory))?;
                self.remembered_bytes.fetch_add(memory.bytes(), Relaxed);
                Ok((answer, memory))
            };
            let answer =
                remembered.get().unwrap_or_else(|| tokio::task::block_in_place(|| remembered.get_or_init(ask)));
            match (&answer.as_ref().map_err(Clone::clone)?.0, self.question, operands.next()) {
                (Answer::Rows { complete, with_nulls }, Question::Any(comparison), Some(operand)) => {
                    truths.push(any(&operand, comparison, complete, with_nulls));
                }
                (Answer::Value(value), ..) => values.push(value.clone()),
                _ => {}
            }
        }
        if matches!(self.question, Question::Any(_)) {
            return Ok(Arc::new(BooleanArray::from(truths)));
        }
        concatenated(&values)
    }

    fn remembered(&self, outer: &[ScalarValue]) -> Arc<Slot> {
        let mut answers = self.answers.lock();
        if let Some(known) = answers.get(outer).filter(|_| self.signature.volatility != Volatility::Volatile) {
            return known.clone();
        } else if answers.len() == MAX_REMEMBERED || self.remembered_bytes.load(Relaxed) > BUDGET.turn_size() / 2 {
            answers.clear();
            self.remembered_bytes.store(0, Relaxed);
        }
        answers.entry(outer.to_vec()).insert_entry(Arc::default()).get().clone()
    }

    async fn ask(&self, outer: Vec<ScalarValue>, memory: &mut Reservation) -> Result<Answer> {
        let plan = LogicalPlanBuilder::from(self.applied_to(&outer.into_iter().map(lit).collect::<Vec<_>>())?);
        let plan = match self.question {
            Question::Value => plan.limit(0, Some(2)),
            Question::Exists => plan.limit(0, Some(1)),
            Question::Array | Question::Any(_) => Ok(plan),
        };
        let mut rows = self.executor.run(&plan.and_then(LogicalPlanBuilder::build).classified()?).await?;
        let (mut batches, mut complete, mut with_nulls) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        while let Some(batch) = rows.try_next().await? {
            if !matches!(self.question, Question::Any(_)) {
                memory.try_grow(batch.get_array_memory_size(), "a subquery's rows")?;
                batches.extend((batch.num_rows() > 0).then_some(batch));
                continue;
            }
            let mut added = 0;
            for key in keys(batch.columns())? {
                let bytes: usize = key.iter().map(|part| KEY_PART_BYTES + part.as_ref().map_or(0, Vec::len)).sum();
                added +=
                    bytes * usize::from(if key.contains(&None) { &mut with_nulls } else { &mut complete }.insert(key));
            }
            memory.try_grow(added, "a subquery's rows")?;
        }
        let count: usize = batches.iter().map(RecordBatch::num_rows).sum();
        Ok(Answer::Value(match self.question {
            Question::Any(_) => return Ok(Answer::Rows { complete, with_nulls }),
            Question::Exists => Arc::new(BooleanArray::from(vec![count > 0])),
            Question::Value if count > 1 => return Err(too_many_rows()),
            Question::Value => {
                batches.first().map_or_else(|| new_null_array(&self.result, 1), |only| only.column(0).clone())
            }
            Question::Array => {
                let none = new_empty_array(self.plan.schema().field(0).data_type());
                let items: Vec<_> = batches.iter().map(|batch| batch.column(0).clone()).chain([none]).collect();
                Arc::new(SingleRowListArrayBuilder::new(concatenated(&items)?).build_list_array())
            }
        }))
    }
}

fn concatenated(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()
}

fn keys(columns: &[ArrayRef]) -> Result<Vec<Key>> {
    let mut keys = vec![Key::new(); columns.first().map_or(0, |first| first.len())];
    for column in columns {
        let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())]).or_internal()?;
        let (rows, nulls) =
            (converter.convert_columns(std::slice::from_ref(column)).or_internal()?, column.logical_nulls());
        for (row, key) in keys.iter_mut().enumerate() {
            key.push(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| rows.row(row).data().to_vec()));
        }
    }
    Ok(keys)
}

/// `operand <comparison> ANY (rows)`, in SQL's logic of three values.
fn any(operand: &Key, comparison: Comparison, complete: &BTreeSet<Key>, with_nulls: &BTreeSet<Key>) -> Option<bool> {
    // Two rows may be equal unless they differ in a column that both have a value in.
    let is_unknown = |row: &Key| operand.iter().zip(row).all(|(a, b)| a.is_none() || b.is_none() || a == b);
    if operand.contains(&None) {
        return (!complete.iter().chain(with_nulls).any(is_unknown)).then_some(false);
    }
    // Any comparison but equality holds for some value only if it holds for the least or the greatest.
    let found = match comparison {
        Comparison::Equal => complete.contains(operand),
        _ => complete.first().into_iter().chain(complete.last()).any(|row| comparison.holds(operand.cmp(row))),
    };
    (found || !with_nulls.iter().any(is_unknown)).then_some(found)
}

impl ScalarUDFImpl for Subquery {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let varies = call.number_rows == 0 || self.signature.volatility == Volatility::Volatile;
        Call::run(&call, varies, |call| self.evaluate(call))
    }
}

impl PartialEq for Subquery {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Subquery {}

impl Hash for Subquery {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

//! The libraries' aggregates, as they run over a window.
//!
//! Left to itself, DataFusion saves a sort by running a window backwards, which reverses an `array_agg`. And it moves
//! a frame by subtracting the rows that leave, after which a float sum still shows the NaN or the 1e20 that it once
//! held. A framed aggregate is never reversed, and subtracts only where that is exact.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

/// Those from which a row can be taken out again without a trace, besides a sum of exact numbers.
const RETRACTABLE: [&str; 5] = ["count", "min", "max", "median", "array_agg"];

/// The form of an aggregate that stands before OVER.
pub fn framed(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Framed { name: format!("framed_{}", inner.name()), inner }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Framed {
    name: String,
    inner: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for Framed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, arguments: &[ArrowType]) -> Result<Vec<ArrowType>> {
        self.inner.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[ArrowType]) -> Result<ArrowType> {
        self.inner.return_type(arguments)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(arguments)
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    fn default_value(&self, result: &ArrowType) -> Result<ScalarValue> {
        self.inner.default_value(result)
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let name = self.inner.name();
        if RETRACTABLE.contains(&name) || name == "sum" && !call.return_type().is_floating() {
            return self.inner.create_sliding_accumulator(call);
        }
        let builder = AggregateExprBuilder::new(self.inner.clone(), call.exprs.to_vec());
        let builder = builder.schema(Arc::new(Schema::clone(call.schema))).alias(call.name);
        let aggregate = builder.with_distinct(call.is_distinct).build()?;
        Ok(Box::new(Queue { aggregate, older: VecDeque::new(), newer: Vec::new(), all_newer: None }))
    }
}

/// One row of each argument.
type Row = Vec<ArrayRef>;
/// What an accumulator has made of some rows, in the form that another can merge.
type State = Vec<ArrayRef>;

/// A moving frame as a queue of two stacks. It only ever merges, and each row costs a constant number of merges.
#[derive(Debug)]
struct Queue {
    aggregate: AggregateFunctionExpr,
    /// For each of the older rows, the state of that row and of the older rows after it.
    older: VecDeque<State>,
    /// The rows that came after those.
    newer: Vec<Row>,
    all_newer: Option<State>,
}

impl Queue {
    fn state_of(&self, before: Option<&State>, rows: &[ArrayRef], after: Option<&State>) -> Result<State> {
        let mut accumulator = self.aggregate.create_accumulator()?;
        before.map_or(Ok(()), |state| accumulator.merge_batch(state))?;
        accumulator.update_batch(rows)?;
        after.map_or(Ok(()), |state| accumulator.merge_batch(state))?;
        accumulator.state()?.iter().map(ScalarValue::to_array).collect()
    }

    fn age_all_rows(&mut self) -> Result<()> {
        self.all_newer = None;
        while let Some(row) = self.newer.pop() {
            self.older.push_front(self.state_of(None, &row, self.older.front())?);
        }
        Ok(())
    }
}

impl Accumulator for Queue {
    fn update_batch(&mut self, rows: &[ArrayRef]) -> Result<()> {
        self.all_newer = Some(self.state_of(self.all_newer.as_ref(), rows, None)?);
        self.newer.extend((0..rows[0].len()).map(|row| rows.iter().map(|values| values.slice(row, 1)).collect()));
        Ok(())
    }

    fn retract_batch(&mut self, rows: &[ArrayRef]) -> Result<()> {
        for _ in 0..rows[0].len() {
            if self.older.is_empty() {
                self.age_all_rows()?;
            }
            self.older.pop_front();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.aggregate.create_accumulator()?;
        self.older.front().into_iter().chain(&self.all_newer).try_for_each(|state| accumulator.merge_batch(state))?;
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        let states = self.older.iter().chain(&self.all_newer).flatten();
        states.map(|part| part.get_array_memory_size()).sum::<usize>() + self.newer.len() * size_of::<Row>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("A window's frame is not computed in parts.")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}

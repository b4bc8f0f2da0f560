//! An aggregate over a window frame that leaves out the current row, its peers, or both.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{filter, partition};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{AggregateUDF, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

/// What follows EXCLUDE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exclusion {
    /// The current row.
    Row,
    /// It and the rows that tie with it.
    Group,
    /// Only those.
    Ties,
}

/// The window function for an aggregate of so many arguments. After those it takes the condition of FILTER, and then
/// the keys of the window's order.
pub fn excluding(
    aggregate: Arc<AggregateUDF>,
    arguments: usize,
    exclusion: Exclusion,
    result: DataType,
) -> Arc<WindowUDF> {
    let (name, signature) =
        (format!("{}_without_{exclusion:?}", aggregate.name()), Signature::variadic_any(Volatility::Immutable));
    Arc::new(Excluding { name, signature, aggregate, arguments, exclusion, result }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Excluding {
    name: String,
    signature: Signature,
    aggregate: Arc<AggregateUDF>,
    arguments: usize,
    exclusion: Exclusion,
    result: DataType,
}

impl WindowUDFImpl for Excluding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs<'_>) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), self.result.clone(), true)))
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs<'_>) -> Result<Box<dyn PartitionEvaluator>> {
        let fields = &call.input_fields()[..self.arguments];
        // A constant stays one, since some aggregates need that.
        let argument = |(at, given): (usize, &Arc<dyn datafusion::physical_expr::PhysicalExpr>)| {
            match datafusion::physical_expr::utils::collect_columns(given).is_empty() {
                true => given.clone(),
                false => Arc::new(datafusion::physical_expr::expressions::Column::new(fields[at].name(), at)) as _,
            }
        };
        let arguments = call.input_exprs()[..self.arguments].iter().enumerate().map(argument).collect();
        let builder = AggregateExprBuilder::new(self.aggregate.clone(), arguments);
        let aggregate = builder.schema(Arc::new(Schema::new(fields.to_vec()))).alias(&self.name).build()?;
        Ok(Box::new(Frames {
            aggregate,
            arguments: self.arguments,
            exclusion: self.exclusion,
            row: 0,
            groups: Vec::new(),
        }))
    }
}

/// It is asked for each row of a partition in turn, and computes the aggregate anew.
#[derive(Debug)]
struct Frames {
    aggregate: AggregateFunctionExpr,
    arguments: usize,
    exclusion: Exclusion,
    row: usize,
    /// The runs of rows that tie.
    groups: Vec<Range<usize>>,
}

impl PartitionEvaluator for Frames {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let (arguments, rest) = values.split_at(self.arguments);
        if self.groups.is_empty() {
            let keys = Some(&rest[1..]).filter(|keys| !keys.is_empty());
            self.groups = keys
                .map_or(Ok(Vec::from_iter(Some(0..rest[0].len()))), |keys| partition(keys).map(|runs| runs.ranges()))?;
        }
        let own = self.row..self.row + 1;
        let group = self.groups[self.groups.partition_point(|group| group.end <= self.row)].clone();
        let (left_out, kept) = match self.exclusion {
            Exclusion::Row => (own, 0..0),
            Exclusion::Group => (group, 0..0),
            Exclusion::Ties => (group, own),
        };
        self.row += 1;
        let mut accumulator = self.aggregate.create_accumulator()?;
        for rows in [0..left_out.start, kept, left_out.end..usize::MAX] {
            let rows = rows.start.max(frame.start)..rows.end.min(frame.end);
            if !rows.is_empty() {
                let passes = rest[0].as_boolean().slice(rows.start, rows.len());
                let passed = arguments.iter().map(|values| filter(&values.slice(rows.start, rows.len()), &passes));
                accumulator.update_batch(&passed.collect::<Result<Vec<_>, _>>()?)?;
            }
        }
        accumulator.evaluate()
    }
}

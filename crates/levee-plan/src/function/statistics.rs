//! Aggregates that compute: sums that cannot wrap, means that round, and extremes by SQL's order.

use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::cast;
use levee_error::Result;
use levee_query::functions::{Arithmetic, Operation};
use levee_schema::DataType;

use crate::binder::{Binder, refuse_any};
use crate::scope::Modifiers;
use crate::typed::{Ordered, Typed};
use crate::types::Use;

/// A sum has this many more digits than its terms, and a mean this many more places.
const SUM_DIGITS: u8 = 10;
const MEAN_PLACES: u8 = 4;

impl Binder<'_> {
    pub(super) fn statistic(
        &mut self,
        name: &str,
        mut arguments: Vec<Typed>,
        modifiers: Modifiers,
        result: Option<DataType>,
    ) -> Result<Typed> {
        if modifiers.distinct && arguments[0].data_type.is_float() {
            arguments[0] = self.key(arguments[0].clone(), Use::Equality)?;
        }
        match name {
            "sum" => self.sum(arguments.remove(0), &modifiers),
            "avg" if arguments[0].data_type != DataType::Double => self.mean(arguments.remove(0), modifiers),
            "min" | "max" => self.extreme(name, arguments.remove(0), modifiers),
            // The library says 0 for one value, even if that is NaN or infinite. Then this difference is NaN.
            "var_pop" | "stddev_pop" => {
                let (mean, spread) = (
                    self.aggregate_of("avg", arguments.clone(), &modifiers, None)?,
                    self.aggregate_of(name, arguments, &modifiers, result)?,
                );
                let zero = self.arithmetic(mean.clone(), Arithmetic::Subtract, mean)?;
                self.arithmetic(spread, Arithmetic::Add, zero)
            }
            _ => self.aggregate_of(name, arguments, &modifiers, result),
        }
    }

    /// The library's sums wrap, so each is taken in a type that cannot fill up, and then cast.
    fn sum(&mut self, term: Typed, modifiers: &Modifiers) -> Result<Typed> {
        let (wide, result) = match term.data_type {
            DataType::Interval => return self.sum_of_intervals(term, modifiers),
            DataType::Long => (ArrowType::Decimal128(20, 0), DataType::Long),
            DataType::Decimal(precision, scale) if precision + SUM_DIGITS > DataType::MAX_PRECISION => (
                ArrowType::Decimal256(precision + SUM_DIGITS, scale.cast_signed()),
                DataType::Decimal(DataType::MAX_PRECISION, scale),
            ),
            DataType::Decimal(precision, scale) => {
                (self.arrow(&term.data_type), DataType::Decimal(precision + SUM_DIGITS, scale))
            }
            DataType::Float | DataType::Double => (ArrowType::Float64, DataType::Double),
            _ => (ArrowType::Int64, DataType::Long),
        };
        let widened = match &wide {
            same if *same == self.arrow(&term.data_type) => term.expr,
            decimal if decimal.is_decimal() => Operation::widened(term.expr, wide.clone()),
            _ => cast(term.expr, wide.clone()),
        };
        let total = self.library_aggregate("sum", vec![(widened, wide)], modifiers)?;
        self.conformed(total, Some(result))
    }

    fn sum_of_intervals(&mut self, term: Typed, modifiers: &Modifiers) -> Result<Typed> {
        refuse_any([(modifiers.distinct, "DISTINCT in a sum of intervals")])?;
        let mut total = |field: i32| {
            let field = self.apply_named("interval_field", [term.clone(), Typed::int(field)], DataType::Long)?;
            self.sum(field, modifiers)
        };
        let (months, days, micros, zero) = (total(0)?, total(1)?, total(2)?, || Typed::long(0));
        let seconds = self.arithmetic(
            micros,
            Arithmetic::Divide,
            Typed::new(datafusion::logical_expr::lit(1e6), DataType::Double),
        )?;
        self.call("make_interval", vec![zero(), months, zero(), days, zero(), zero(), seconds])
    }

    fn mean(&mut self, term: Typed, modifiers: Modifiers) -> Result<Typed> {
        let total = self.sum(term.clone(), &modifiers)?;
        let count = self.count(vec![term.clone()], modifiers)?;
        let DataType::Decimal(precision, scale) = term.data_type else {
            return self.arithmetic(total, Arithmetic::Divide, count);
        };
        let [precision, scale] = [precision, scale].map(|digits| (digits + MEAN_PLACES).min(DataType::MAX_PRECISION));
        let count = self.cast(count, &DataType::Decimal(20, 0))?;
        Ok(self.apply(Operation::Arithmetic(Arithmetic::Divide), [total, count], DataType::Decimal(precision, scale)))
    }

    fn extreme(&mut self, name: &str, value: Typed, modifiers: Modifiers) -> Result<Typed> {
        let (key, result) = (self.key(value.clone(), Use::Order)?, value.data_type.clone());
        if result.is_float() {
            // The library's result would depend on where among the rows a NaN stands.
            let double = self.cast(key, &DataType::Double)?;
            let rank = self.apply_named("float_rank", [double], DataType::Long)?;
            let extreme = self.aggregate_of(name, vec![rank], &modifiers, None)?;
            let double = self.apply_named("ranked_float", [extreme], DataType::Double)?;
            self.cast(double, &result)
        } else if key.expr == value.expr && !result.is_nested() && result != DataType::Void {
            self.aggregate_of(name, vec![value], &modifiers, Some(result))
        } else if modifiers.window.is_none() {
            let order = vec![Ordered { value: value.clone(), ascending: name == "min", nulls_first: false }];
            self.aggregate_of("first_value", vec![value], &Modifiers { order, ..modifiers }, Some(result))
        } else {
            refuse_any([(key.expr != value.expr, &format!("`{name}` of {result} over a window"))])?;
            self.aggregate_of(name, vec![value], &modifiers, Some(result))
        }
    }
}

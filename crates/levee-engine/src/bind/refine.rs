//! Where DataFusion's typing would give a wrong answer or none: integer overflow, mixed numbers and CHAR padding.

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::expr_fn::rtrim;
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use levee_exec::functions::{Arithmetic, MAP, checked, decimal_arithmetic, interval_length};
use levee_rows::column_type;
use levee_schema::{DataType, common_type};
use levee_sql::tree::BinaryOperator;

use super::intrinsic::Intrinsics;

/// Nothing where a name is not resolved yet, or the type is one that only DataFusion has.
fn type_of(expression: &Expr, schema: &DFSchema) -> Option<DataType> {
    column_type(&expression.get_type(schema).ok()?).ok()
}

fn is_interval(expression: &Expr, schema: &DFSchema) -> bool {
    matches!(expression.get_type(schema), Ok(ArrowType::Interval(_) | ArrowType::Duration(_)))
}

/// The precision and scale of a decimal or an integer. A literal has only the digits that it shows.
fn digits(number: &Expr, schema: &DFSchema) -> Option<(u8, u8)> {
    match (number, type_of(number, schema)?) {
        (Expr::Literal(ScalarValue::Int32(Some(value)), _), _) => {
            Some((value.unsigned_abs().max(1).ilog10() as u8 + 1, 0))
        }
        (_, DataType::Decimal(precision, scale)) => Some((precision, scale)),
        (_, other) => Some((other.integer_digits()?, 0)),
    }
}

impl Intrinsics {
    pub(super) fn refine_operator(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> PlannerResult<RawBinaryExpr> {
        use BinaryOperator::*;
        let operands = vec![&mut raw.left, &mut raw.right];
        let arithmetic = match raw.op {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship => {
                self.compare(operands, schema);
                return PlannerResult::Original(raw);
            }
            Plus => Some(Arithmetic::Add),
            Minus => Some(Arithmetic::Subtract),
            Multiply => Some(Arithmetic::Multiply),
            Divide => Some(Arithmetic::Divide),
            Modulo => None,
            _ => return PlannerResult::Original(raw),
        };
        if operands.iter().any(|operand| is_interval(operand, schema)) {
            // A date plus an hour is no date.
            let dates = operands.into_iter().filter(|operand| type_of(operand, schema) == Some(DataType::Date));
            self.convert(dates.collect(), &DataType::TimestampNtz, schema);
            return PlannerResult::Original(raw);
        }
        let common = self.common(&operands, schema).filter(DataType::is_number);
        let is_decimal = operands.iter().any(|operand| matches!(type_of(operand, schema), Some(DataType::Decimal(..))));
        if let (Some(operation), true, [Some(left), Some(right)]) =
            (arithmetic, is_decimal, [0, 1].map(|side| digits(operands[side], schema)))
        {
            return PlannerResult::Planned(decimal_arithmetic(operation, [raw.left, raw.right], [left, right]));
        }
        match (arithmetic, common) {
            (Some(operation), Some(integer)) if integer.integer_digits().is_some() => {
                return PlannerResult::Planned(checked(operation, raw.left, raw.right, &integer));
            }
            (_, Some(DataType::Double)) => self.convert(operands, &DataType::Double, schema),
            _ => {}
        }
        PlannerResult::Original(raw)
    }

    pub(super) fn refine(&self, mut expression: Expr, schema: &DFSchema) -> Result<Expr> {
        match &mut expression {
            Expr::InList(list) => self.compare([&mut *list.expr].into_iter().chain(&mut list.list).collect(), schema),
            Expr::Between(between) => {
                self.compare(vec![&mut between.expr, &mut between.low, &mut between.high], schema)
            }
            Expr::BinaryExpr(distinct) => self.compare(vec![&mut distinct.left, &mut distinct.right], schema),
            Expr::Case(case) => {
                let results = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
                self.unify(results.map(|result| &mut **result).collect(), schema);
            }
            Expr::Negative(value)
                if let Some(integer) = type_of(value, schema).filter(|t| t.integer_digits().is_some()) =>
            {
                return Ok(checked(Arithmetic::Subtract, lit(0), (**value).clone(), &integer));
            }
            Expr::ScalarFunction(call) => match call.func.name() {
                "make_array" | "coalesce" | "nvl" | "nullif" | "greatest" | "least" => {
                    self.unify(call.args.iter_mut().collect(), schema)
                }
                "if" => self.unify(call.args.iter_mut().skip(1).collect(), schema),
                "to_timestamp" => return Ok(self.cast(expression, &DataType::Timestamp)),
                "power" | "log" => self.convert(call.args.iter_mut().collect(), &DataType::Double, schema),
                "array_has" if let [array, item] = &call.args[..] => {
                    type_of(item, schema).into_iter().for_each(|item| self.infer(array, &DataType::array(item)));
                }
                MAP => (0..2).for_each(|side| self.unify(call.args.iter_mut().skip(side).step_by(2).collect(), schema)),
                _ => {}
            },
            Expr::AggregateFunction(call) if call.func.name() == "sum" && wraps(&call.params.args, schema) => {
                call.params.args = widened(&call.params.args);
                return Ok(self.cast(expression, &DataType::Long));
            }
            Expr::WindowFunction(call) if call.fun.name() == "sum" && wraps(&call.params.args, schema) => {
                call.params.args = widened(&call.params.args);
                return Ok(self.cast(expression, &DataType::Long));
            }
            _ => {}
        }
        Ok(expression)
    }

    /// The type that holds all these values. It also becomes the type of any untyped parameter among them.
    fn common(&self, values: &[&mut Expr], schema: &DFSchema) -> Option<DataType> {
        let common =
            values.iter().try_fold(DataType::Void, |common, value| common_type(&common, &type_of(value, schema)?))?;
        values.iter().for_each(|value| self.infer(value, &common));
        Some(common)
    }

    fn convert(&self, values: Vec<&mut Expr>, to: &DataType, schema: &DFSchema) {
        for value in values {
            match type_of(value, schema) {
                Some(from) if from == *to => {}
                // DataFusion's own cast is exact here, and file skipping sees through it.
                Some(DataType::Float | DataType::Int) if *to == DataType::Double => {
                    *value = cast(value.clone(), ArrowType::Float64)
                }
                _ => *value = self.cast(value.clone(), to),
            }
        }
    }

    pub(super) fn unify(&self, values: Vec<&mut Expr>, schema: &DFSchema) {
        if let Some(common) = self.common(&values, schema).filter(|common| *common != DataType::Void) {
            self.convert(values, &common, schema);
        }
    }

    /// DataFusion would compare a double and a decimal as decimals, and times at nanoseconds and outside the zone.
    fn compare(&self, mut values: Vec<&mut Expr>, schema: &DFSchema) {
        if values.iter().any(|value| is_interval(value, schema)) {
            return values.into_iter().for_each(|value| *value = interval_length(value.clone()));
        }
        let is_string = |value: &Expr| matches!(value, Expr::Literal(ScalarValue::Utf8(Some(_)), _));
        let length = values.iter().find_map(|value| *self.padding.lock().get(&value.try_as_col()?.name)?);
        // Against literals alone the column can stay as it is, so that its statistics still skip files.
        let computed = values.iter().filter(|value| !is_string(value)).count();
        if length.is_some()
            && computed > 1
            && values.iter().all(|value| type_of(value, schema) == Some(DataType::String))
        {
            return values.into_iter().for_each(|value| *value = rtrim(vec![value.clone()]));
        }
        for value in &mut values {
            if let (Expr::Literal(ScalarValue::Utf8(Some(text)), _), Some(length)) = (&mut **value, length) {
                text.truncate(text.trim_end_matches(' ').len());
                text.push_str(&" ".repeat((length as usize).saturating_sub(text.chars().count())));
            }
        }
        let (strings, typed): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| is_string(value));
        match self.common(&typed, schema) {
            Some(common) if common == DataType::Double || common.is_temporal() => {
                self.convert(typed.into_iter().chain(strings).collect(), &common, schema);
            }
            Some(common @ (DataType::Boolean | DataType::Binary)) => self.convert(strings, &common, schema),
            _ => {}
        }
    }
}

/// DataFusion's sum of BIGINTs wraps, so they are summed as decimals.
fn wraps(summands: &[Expr], schema: &DFSchema) -> bool {
    matches!(summands, [summand] if type_of(summand, schema) == Some(DataType::Long))
}

fn widened(summands: &[Expr]) -> Vec<Expr> {
    summands.iter().map(|summand| cast(summand.clone(), ArrowType::Decimal128(20, 0))).collect()
}

//! The types of `+`, `-`, `*`, `/` and `%`.
//!
//! Two integers or floats take their common type. Decimals take Databricks's result types: a result that would need
//! more than 38 digits gives up decimal places, down to six. Dates, times and intervals combine as in Postgres.

use datafusion::common::ScalarValue;
use levee_error::{Result, error, refuse};
use levee_query::functions::{Arithmetic, Operation};
use levee_schema::{DataType, common_type};

use crate::binder::Binder;
use crate::typed::{Origin, Typed};

impl Binder<'_> {
    pub(crate) fn arithmetic(&mut self, left: Typed, operator: Arithmetic, right: Typed) -> Result<Typed> {
        let (left_type, right_type) =
            (operand_type(&left, operator, &right, true), operand_type(&right, operator, &left, false));
        let [left, right] = [(left, left_type), (right, right_type)].map(|(value, to)| match to {
            Some(to) => self.cast(value, &to),
            None => Ok(value),
        });
        let (left, right) = (left?, right?);
        let (a, b) = (left.data_type.clone(), right.data_type.clone());
        let mismatch = || error!(TypeMismatch, "The operator {} does not take {a} and {b}.", sign(operator));
        if !a.is_number() || !b.is_number() {
            return self.temporal(left, operator, right)?.ok_or_else(mismatch);
        }
        let is_decimal = |data_type: &DataType| matches!(data_type, DataType::Decimal(..));
        let (operands, result) = match (digits(&left), digits(&right)) {
            (Some(x), Some(y)) if is_decimal(&a) || is_decimal(&b) => {
                ([x, y].map(|(whole, scale)| DataType::Decimal(whole + scale, scale)), decimal_result(x, operator, y))
            }
            _ => {
                let common = common_type(&a, &b).ok_or_else(mismatch)?.plain();
                ([common.clone(), common.clone()], common)
            }
        };
        let operands = [self.cast(left, &operands[0])?, self.cast(right, &operands[1])?];
        Ok(self.apply(Operation::Arithmetic(operator), operands, result))
    }

    /// `/`, which for two integers means what the dialect says.
    pub(super) fn divide(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        if left.data_type == DataType::Interval && right.data_type == DataType::Interval {
            return self.call("_interval_ratio", vec![left, right]);
        }
        let is_whole = |value: &Typed| value.data_type.integer_digits().is_some() || value.is_untyped();
        let is_exact = self.lexical.dialect.divides_exactly && is_whole(&left) && is_whole(&right);
        let left = if is_exact { self.cast(left, &DataType::Double)? } else { left };
        self.arithmetic(left, Arithmetic::Divide, right)
    }

    /// `DIV`: the quotient without its fraction, as a BIGINT.
    pub(super) fn divide_whole(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        if left.data_type == DataType::Interval && right.data_type == DataType::Interval {
            return self.divide(left, right).and_then(|ratio| self.cast(ratio, &DataType::Long));
        }
        if let Some(other) =
            [&left, &right].into_iter().find(|value| !value.is_untyped() && value.data_type.digits().is_none())
        {
            refuse!(TypeMismatch, "DIV takes integers and decimals, not {}.", other.data_type);
        }
        let left =
            if matches!(left.data_type, DataType::Decimal(..)) { left } else { self.cast(left, &DataType::Long)? };
        let quotient = self.once(vec![left, right], |binder, operands| {
            let [left, right] = [0, 1].map(|at| operands[at].clone());
            let rest = binder.arithmetic(left.clone(), Arithmetic::Modulo, right.clone())?;
            let multiple = binder.arithmetic(left, Arithmetic::Subtract, rest)?;
            binder.arithmetic(multiple, Arithmetic::Divide, right)
        })?;
        self.cast(quotient, &DataType::Long)
    }

    /// Nothing if the operator does not take these types.
    fn temporal(&mut self, left: Typed, operator: Arithmetic, right: Typed) -> Result<Option<Typed>> {
        use Arithmetic::*;
        use DataType::*;
        let (a, b) = (left.data_type.clone(), right.data_type.clone());
        let is_integer = |data_type: &DataType| data_type.integer_digits().is_some();
        let (operands, result) = match (&a, operator, &b) {
            (Date, Add | Subtract, _) if is_integer(&b) => ([Date, Long], Date),
            (Date, Subtract, Date) => ([Date, Date], Long),
            (Date, Add | Subtract, Interval | Time) | (TimestampNtz, Add | Subtract, Interval | Time) => {
                ([TimestampNtz, Interval], TimestampNtz)
            }
            (Timestamp, Add | Subtract, Interval | Time) => ([Timestamp, Interval], Timestamp),
            (_, Subtract, _)
                if a.is_temporal()
                    && let Some(common) = common_type(&a, &b) =>
            {
                ([common.clone(), common], Interval)
            }
            (Time, Subtract, Time) => ([Time, Time], Interval),
            (Time | Interval, Add | Subtract, Interval) => ([a.clone(), Interval], a.clone()),
            (Interval, Multiply | Divide, _) if b.is_number() => ([Interval, Double], Interval),
            (Interval | Time, Add, _) if b.is_temporal() || (a == Interval && b == Time) => {
                return self.temporal(right, operator, left);
            }
            (_, Add, Date) if is_integer(&a) => return self.temporal(right, operator, left),
            (_, Multiply, Interval) if a.is_number() => return self.temporal(right, operator, left),
            _ => return Ok(None),
        };
        let operands = [self.cast(left, &operands[0])?, self.cast(right, &operands[1])?];
        Ok(Some(self.apply(Operation::Arithmetic(operator), operands, result)))
    }

    pub(crate) fn negate(&mut self, value: Typed) -> Result<Typed> {
        let to = match &value.data_type {
            DataType::Void => DataType::Int,
            text if text.is_text() => DataType::Double,
            own if own.is_number() || *own == DataType::Interval => own.plain(),
            other => refuse!(TypeMismatch, "The operator - does not take {other}."),
        };
        let value = self.cast(value, &to)?;
        Ok(self.apply(Operation::Negate, [value], to))
    }
}

/// The type that NULL, a parameter or text is read as beside another operand. Any other value keeps its own.
fn operand_type(value: &Typed, operator: Arithmetic, other: &Typed, is_left: bool) -> Option<DataType> {
    use DataType::*;
    if !value.is_untyped() && !value.data_type.is_text() {
        return None;
    }
    let spells_integer = matches!(value.origin, Origin::Text)
        && value.constant_text().is_some_and(|text| text.trim().parse::<i32>().is_ok());
    Some(match (&other.data_type, operator) {
        (Interval, Arithmetic::Multiply | Arithmetic::Divide) => Double,
        (Date, _) if spells_integer => Int,
        (Date | Timestamp | TimestampNtz | Time, Arithmetic::Add) => Interval,
        (Timestamp | TimestampNtz | Date, _) if !is_left && is_interval(value) => Interval,
        (Void, _) if value.data_type == Void => Int,
        _ if other.is_untyped() || other.data_type.is_text() => Double,
        (number, _) if !value.is_untyped() && number.is_number() => Double,
        (Decimal(..), _) if value.data_type != Void || matches!(value.origin, Origin::Parameter(_)) => {
            Decimal(DataType::MAX_PRECISION, 18)
        }
        (own, _) => own.plain(),
    })
}

/// Whether a literal such as that of `now() - '1 day'` is no date.
fn is_interval(value: &Typed) -> bool {
    matches!(value.origin, Origin::Text)
        && value.constant_text().is_some_and(|text| levee_values::parse_moment(text.trim()).is_none())
}

/// The digits before and after the point. An integer literal has only those that it shows.
fn digits(number: &Typed) -> Option<(u8, u8)> {
    match (&number.origin, number.constant()) {
        (Origin::Number, Some(ScalarValue::Int32(Some(value)))) => {
            Some((value.unsigned_abs().max(1).ilog10() as u8 + 1, 0))
        }
        _ => number.data_type.digits(),
    }
}

fn decimal_result((whole_a, scale_a): (u8, u8), operator: Arithmetic, (whole_b, scale_b): (u8, u8)) -> DataType {
    const MIN_SCALE: u8 = 6;
    let (whole, scale) = match operator {
        Arithmetic::Add | Arithmetic::Subtract => (whole_a.max(whole_b) + 1, scale_a.max(scale_b)),
        Arithmetic::Multiply => (whole_a + whole_b + 1, scale_a + scale_b),
        Arithmetic::Divide => (whole_a + scale_b, MIN_SCALE.max(scale_a + whole_b + scale_b + 1)),
        Arithmetic::Modulo => (whole_a.min(whole_b), scale_a.max(scale_b)),
    };
    let scale = scale.min(DataType::MAX_PRECISION.saturating_sub(whole).max(MIN_SCALE));
    DataType::Decimal((whole + scale).clamp(1, DataType::MAX_PRECISION), scale)
}

fn sign(operator: Arithmetic) -> char {
    match operator {
        Arithmetic::Add => '+',
        Arithmetic::Subtract => '-',
        Arithmetic::Multiply => '*',
        Arithmetic::Divide => '/',
        Arithmetic::Modulo => '%',
    }
}

//! `+`, `-`, `*`, `/` and `%`, which fail where the processor's would wrap or give an infinity.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use arrow::error::ArrowError;
use levee_error::{Error, Result, error, refuse};
use levee_values::value_type;

use super::call::{Arithmetic, Call};
use super::{decimal, intervals};

pub(super) fn binary(call: &Call<'_>, operator: Arithmetic) -> Result<ArrayRef> {
    let (left, right) = (&call.arguments[0], &call.arguments[1]);
    if !left.data_type().is_numeric() {
        return intervals::arithmetic(call, operator);
    } else if left.data_type().is_decimal() {
        return decimal::arithmetic(call, operator);
    }
    let outcome = match operator {
        Arithmetic::Add => numeric::add(left, right),
        Arithmetic::Subtract => numeric::sub(left, right),
        Arithmetic::Multiply => numeric::mul(left, right),
        Arithmetic::Divide => numeric::div(left, right),
        Arithmetic::Modulo => numeric::rem(left, right),
    };
    let values = outcome.map_err(|cause| failure(&cause, call.result))?;
    match call.result {
        ArrowType::Float32 => check_floats::<Float32Type>(call, operator, values),
        ArrowType::Float64 => check_floats::<Float64Type>(call, operator, values),
        _ => Ok(values),
    }
}

pub(super) fn negate(call: &Call<'_>) -> Result<ArrayRef> {
    numeric::neg(&call.arguments[0]).map_err(|cause| failure(&cause, call.result))
}

fn failure(cause: &ArrowError, result: &ArrowType) -> Error {
    match cause {
        ArrowError::DivideByZero => error!(DivideByZero, "Division by zero."),
        _ => out_of_range(result).with_detail(cause).with_hint("Cast an operand to BIGINT or DECIMAL."),
    }
}

fn out_of_range(result: &ArrowType) -> Error {
    value_type(result)
        .map_or_else(|unknown| unknown, |name| error!(ArithmeticOverflow, "The result is out of range for {name}."))
}

/// A result may be infinite or NaN only if an operand was.
fn check_floats<T>(call: &Call<'_>, operator: Arithmetic, values: ArrayRef) -> Result<ArrayRef>
where
    T: ArrowPrimitiveType<Native: Into<f64>>,
{
    let results = values.as_primitive::<T>();
    if results.values().iter().all(|result| (*result).into().is_finite()) {
        return Ok(Arc::clone(&values));
    }
    let operand = |side: usize, row| -> f64 { call.arguments[side].as_primitive::<T>().value(row).into() };
    for (row, result) in results.iter().enumerate() {
        let (left, right) = (operand(0, row), operand(1, row));
        if result.is_none_or(|result| result.into().is_finite()) || left.is_nan() {
            continue;
        } else if right == 0.0 && matches!(operator, Arithmetic::Divide | Arithmetic::Modulo) {
            refuse!(DivideByZero, "Division by zero.");
        } else if left.is_finite() && right.is_finite() {
            return Err(out_of_range(call.result));
        }
    }
    Ok(values)
}

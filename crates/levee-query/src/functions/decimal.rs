//! Decimal arithmetic as Databricks has it: a result that would need more than 38 digits gives up decimal places, down
//! to six, and is rounded half away from zero. Arrow would cut, or fail on `100::numeric / 3`.

use std::sync::Arc;

use arrow::array::Array;
use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, i256};
use datafusion::logical_expr::Expr;
use levee_error::{Result, error, refuse};
use levee_values::cast;

use super::Arithmetic;
use super::Recipe;
use super::kernel::kernel;

const MAX: i32 = 38;
const MIN_SCALE: i32 = 6;

/// Precision and scale.
type Digits = (u8, u8);

pub fn decimal_arithmetic(operation: Arithmetic, operands: [Expr; 2], digits: [Digits; 2]) -> Expr {
    let [(p1, s1), (p2, s2)] = digits.map(|(precision, scale)| (i32::from(precision), i32::from(scale)));
    let (whole, wanted) = match operation {
        Arithmetic::Add | Arithmetic::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Arithmetic::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Arithmetic::Divide => (p1 - s1 + s2, MIN_SCALE.max(s1 + p2 + 1)),
    };
    let scale = wanted.min((MAX - whole).max(MIN_SCALE));
    let precision = (whole + scale).min(MAX);
    let exact = move |a: i256, b: i256| match operation {
        Arithmetic::Add => {
            rounded(shifted(a, wanted - s1)?.checked_add(shifted(b, wanted - s2)?)?, ten_to(wanted - scale)?)
        }
        Arithmetic::Subtract => {
            rounded(shifted(a, wanted - s1)?.checked_sub(shifted(b, wanted - s2)?)?, ten_to(wanted - scale)?)
        }
        Arithmetic::Multiply => rounded(a.checked_mul(b)?, ten_to(wanted - scale)?),
        Arithmetic::Divide => rounded(shifted(a, scale + s2 - s1)?, shifted(b, s1 - s2 - scale)?),
    };
    // Most operands fit in 64 bits. Unless the result is rounded, 128 then hold every step.
    let factors = [s1, s2].map(|own| 10_i64.checked_pow((wanted - own).unsigned_abs()).filter(|_| wanted == scale));
    let quick = move |a: i128, b: i128| {
        let [a, b, left, right] =
            [a.try_into().ok()?, b.try_into().ok()?, factors[0]?, factors[1]?].map(|small: i64| i128::from(small));
        match operation {
            Arithmetic::Add => Some(a * left + b * right),
            Arithmetic::Subtract => Some(a * left - b * right),
            Arithmetic::Multiply => Some(a * b),
            Arithmetic::Divide => None,
        }
    };
    let limit = 10_u128.pow(precision.unsigned_abs());
    let value = move |a: i128, b: i128| {
        if b == 0 && matches!(operation, Arithmetic::Divide) {
            refuse!(DivideByZero, "Division by zero.");
        }
        let result = exact(a.into(), b.into()).and_then(i256::to_i128).filter(|result| result.unsigned_abs() < limit);
        result.ok_or_else(|| error!(ArithmeticOverflow, "The result is out of range for decimal({precision},{scale})."))
    };
    let body = move |arguments: &[ArrayRef], to: &ArrowType| {
        let side = |index: usize| {
            cast(&arguments[index], &ArrowType::Decimal128(digits[index].0, digits[index].1.cast_signed()))
        };
        let (left, right) = (side(0)?, side(1)?);
        let (left, right) = (left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>());
        let mut all_quick = true;
        let attempt = |(a, b): (&i128, &i128)| {
            let result = quick(*a, *b).filter(|result| result.unsigned_abs() < limit);
            all_quick &= result.is_some();
            result.unwrap_or(0)
        };
        let results = left.values().iter().zip(right.values()).map(attempt).collect();
        let mut values = Decimal128Array::new(results, arrow::buffer::NullBuffer::union(left.nulls(), right.nulls()));
        if !all_quick {
            values = left
                .iter()
                .zip(right)
                .map(|(a, b)| a.zip(b).map(|(a, b)| value(a, b)).transpose())
                .collect::<Result<_>>()?;
        }
        Ok(Arc::new(values.with_data_type(to.clone())) as ArrayRef)
    };
    let name = format!("{operation:?}_{p1}_{s1}_{p2}_{s2}").to_lowercase();
    let function = kernel(name, move |_| Ok(ArrowType::Decimal128(precision as u8, scale as i8)), body);
    // So that a literal is cast once, and not for each row.
    let typed = |(operand, (precision, scale)): (Expr, Digits)| match &operand {
        Expr::Literal(value, None)
            if let Ok(typed) = value.cast_to(&ArrowType::Decimal128(precision, scale.cast_signed())) =>
        {
            if value.data_type().is_integer() { Expr::Literal(typed, None) } else { operand }
        }
        _ => operand,
    };
    Recipe::Decimal(operation, digits).making(function).call(operands.into_iter().zip(digits).map(typed).collect())
}

/// 1 for a power below zero.
fn ten_to(power: i32) -> Option<i256> {
    i256::from(10).checked_pow(power.max(0).unsigned_abs())
}

fn shifted(value: i256, places: i32) -> Option<i256> {
    if places <= 0 { Some(value) } else { value.checked_mul(ten_to(places)?) }
}

fn rounded(dividend: i256, divisor: i256) -> Option<i256> {
    if divisor == i256::ONE {
        return Some(dividend);
    }
    let half = divisor.checked_abs()? >> 1_u8;
    (if dividend.is_negative() { dividend.checked_sub(half) } else { dividend.checked_add(half) })?.checked_div(divisor)
}

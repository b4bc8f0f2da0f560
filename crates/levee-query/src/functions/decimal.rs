//! Decimal arithmetic: exact in 256 bits, then rounded half away from zero to the result's scale. Arrow would cut, or
//! fail on `100::numeric / 3`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Decimal256Type, Int64Type, i256};
use levee_error::{Result, error, refuse};

use super::call::{Arithmetic, Call};

/// An operator with the scales of its operands and its result.
#[derive(Clone, Copy)]
struct Scaled {
    operator: Arithmetic,
    left: i32,
    right: i32,
    result: i32,
}

pub(super) fn arithmetic(call: &Call<'_>, operator: Arithmetic) -> Result<ArrayRef> {
    let [left, right] = [0, 1].map(|side| call.arguments[side].as_primitive::<Decimal128Type>());
    let &ArrowType::Decimal128(precision, scale) = call.result else {
        refuse!(Internal, "Decimal arithmetic was typed as {}.", call.result)
    };
    let scaled = Scaled { operator, left: left.scale().into(), right: right.scale().into(), result: scale.into() };
    let limit = 10_u128.pow(precision.into());
    let exact = |a: i128, b: i128| {
        if b == 0 && matches!(operator, Arithmetic::Divide | Arithmetic::Modulo) {
            refuse!(DivideByZero, "Division by zero.");
        }
        let result = scaled.exact(a.into(), b.into()).and_then(i256::to_i128);
        (result.filter(|result| result.unsigned_abs() < limit))
            .ok_or_else(|| error!(ArithmeticOverflow, "The result is out of range for decimal({precision},{scale})."))
    };
    let values = match scaled.narrow(left, right, limit) {
        Some(values) => Decimal128Array::new(values.into(), call.nulls()),
        None => {
            let pairs = left.iter().zip(right).map(|(a, b)| a.zip(b));
            pairs.map(|pair| pair.map(|(a, b)| exact(a, b)).transpose()).collect::<Result<_>>()?
        }
    };
    Ok(Arc::new(values.with_data_type(call.result.clone())) as Arc<dyn Array>)
}

pub(super) fn widen(call: &Call<'_>) -> Result<ArrayRef> {
    let (values, to) = (&call.arguments[0], call.result.clone());
    Ok(match values.as_primitive_opt::<Int64Type>() {
        Some(whole) => Arc::new(whole.unary::<_, Decimal128Type>(i128::from).with_data_type(to)),
        None => Arc::new(
            values.as_primitive::<Decimal128Type>().unary::<_, Decimal256Type>(i256::from_i128).with_data_type(to),
        ),
    })
}

/// Applies a step to operands of 64 bits. Nothing if one has more, or a result reaches the limit.
fn in_64_bits(left: &[i128], right: &[i128], limit: u128, step: impl Fn(i128, i128) -> i128) -> Option<Vec<i128>> {
    let (mut results, mut lost, mut greatest) = (vec![0; left.len()], 0, 0);
    for ((result, a), b) in results.iter_mut().zip(left).zip(right) {
        let (small_a, small_b) = (i128::from(*a as i64), i128::from(*b as i64));
        *result = step(small_a, small_b);
        lost |= (small_a ^ a) | (small_b ^ b);
        // No less than the greatest magnitude, and cheaper.
        greatest |= result.unsigned_abs();
    }
    (lost == 0 && (greatest < limit || results.iter().all(|result| result.unsigned_abs() < limit))).then_some(results)
}

impl Scaled {
    /// The scale at which the result needs no rounding.
    fn natural(self) -> i32 {
        if self.operator == Arithmetic::Multiply { self.left + self.right } else { self.left.max(self.right) }
    }

    fn exact(self, a: i256, b: i256) -> Option<i256> {
        let natural = self.natural();
        let aligned = || Some((shifted(a, natural - self.left)?, shifted(b, natural - self.right)?));
        let unrounded = match self.operator {
            Arithmetic::Add => aligned().and_then(|(a, b)| a.checked_add(b))?,
            Arithmetic::Subtract => aligned().and_then(|(a, b)| a.checked_sub(b))?,
            Arithmetic::Modulo => aligned().and_then(|(a, b)| a.checked_rem(b))?,
            Arithmetic::Multiply => a.checked_mul(b)?,
            Arithmetic::Divide => {
                let places = self.result + self.right - self.left;
                return rounded(shifted(a, places)?, shifted(b, -places)?);
            }
        };
        rounded(unrounded, ten_to(natural - self.result)?)
    }

    /// Most operands fit in 64 bits. Unless the result is rounded, 128 then hold every step.
    fn narrow(self, left: &Decimal128Array, right: &Decimal128Array, limit: u128) -> Option<Vec<i128>> {
        let factor = |own: i32| 10_i64.checked_pow((self.result - own).unsigned_abs());
        let (left, right) = (left.values(), right.values());
        let (left_factor, right_factor) = match self.operator {
            _ if self.natural() != self.result => return None,
            Arithmetic::Add => (factor(self.left)?, factor(self.right)?),
            Arithmetic::Subtract => (factor(self.left)?, -factor(self.right)?),
            Arithmetic::Multiply => return in_64_bits(left, right, limit, |a, b| a * b),
            Arithmetic::Divide | Arithmetic::Modulo => return None,
        };
        in_64_bits(left, right, limit, |a, b| a * i128::from(left_factor) + b * i128::from(right_factor))
    }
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

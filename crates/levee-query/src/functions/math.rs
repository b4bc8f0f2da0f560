//! Functions of doubles that are not defined everywhere. Outside their domain they fail, as in Postgres.

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use levee_error::{Result, refuse};

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("sqrt", |call| unary(call, "sqrt", f64::sqrt)),
    ("exp", |call| unary(call, "exp", f64::exp)),
    ("ln", |call| unary(call, "ln", f64::ln)),
    ("log2", |call| unary(call, "log2", f64::log2)),
    ("log10", |call| unary(call, "log10", f64::log10)),
    ("asin", |call| unary(call, "asin", f64::asin)),
    ("acos", |call| unary(call, "acos", f64::acos)),
    ("acosh", |call| unary(call, "acosh", f64::acosh)),
    ("log", log),
    ("power", power),
    ("float_rank", |call| {
        call.map::<Int64Array, _>(|row| Ok(Some(flipped(call.double(0, row).to_bits().cast_signed()))))
    }),
    ("ranked_float", |call| {
        call.map::<Float64Array, _>(|row| Ok(Some(f64::from_bits(flipped(call.long(0, row)).cast_unsigned()))))
    }),
];

/// A double's bits as an integer that orders as the double does, with NaN greatest. It is its own inverse.
fn flipped(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn unary(call: &Call<'_>, name: &str, function: fn(f64) -> f64) -> Result<ArrayRef> {
    call.map::<Float64Array, _>(|row| defined(name, &[call.double(0, row)], function(call.double(0, row))))
}

fn log(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<Float64Array, _>(|row| {
        let (base, value) = (call.double(0, row), call.double(1, row));
        let result = if base == 0.0 { f64::NAN } else { value.log10() / base.log10() };
        defined("log", &[base, value], result)
    })
}

fn power(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<Float64Array, _>(|row| {
        let (base, exponent) = (call.double(0, row), call.double(1, row));
        defined("power", &[base, exponent], base.powf(exponent))
    })
}

fn defined(name: &str, arguments: &[f64], result: f64) -> Result<Option<f64>> {
    let invented_nan = result.is_nan() && !arguments.iter().any(|argument| argument.is_nan());
    let invented_infinity = result.is_infinite() && arguments.iter().all(|argument| argument.is_finite());
    if !invented_nan && !invented_infinity {
        return Ok(Some(result));
    }
    let shown = arguments.iter().map(|argument| format!("{argument:?}")).collect::<Vec<_>>().join(", ");
    if invented_infinity && matches!(name, "exp" | "power") && arguments[0] != 0.0 {
        refuse!(ArithmeticOverflow, "{name}({shown}) is out of range for double.");
    }
    refuse!(InvalidValue, "{name}({shown}) is not defined.")
}

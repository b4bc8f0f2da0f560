//! Functions of doubles that are not defined everywhere. Outside their domain they fail, as in Postgres.

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};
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
    ("log1p", |call| unary(call, "log1p", f64::ln_1p)),
    ("sind", |call| unary(call, "sind", sine_of_degrees)),
    ("conv", conv),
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

/// Exact where the result is 0, a half or 1.
fn sine_of_degrees(degrees: f64) -> f64 {
    let turned = degrees.abs() % 360.0;
    let acute = (turned % 180.0).min(180.0 - turned % 180.0);
    let sine = if acute == 30.0 { 0.5 } else { acute.to_radians().sin() };
    if (turned > 180.0) != (degrees < 0.0) { 0.0 - sine } else { sine }
}

/// A number's digits in another base. It has 64 bits, and a sign only if that base is negative.
fn conv(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        let (text, from, to) = (call.text(0, row).trim(), call.int(1, row).cast_unsigned(), call.int(2, row));
        let base = to.unsigned_abs();
        if text.is_empty() || [from, base].iter().any(|base| !(2..=36).contains(base)) {
            return Ok(None);
        }
        let mut digits = text.strip_prefix('-').unwrap_or(text).chars().map_while(|digit| digit.to_digit(from));
        let Some(value) =
            digits.try_fold(0_u64, |value, digit| value.checked_mul(from.into())?.checked_add(digit.into()))
        else {
            refuse!(ArithmeticOverflow, "{text} does not fit 64 bits.")
        };
        let value = if text.starts_with('-') { value.wrapping_neg() } else { value };
        let is_negative = to < 0 && value.cast_signed() < 0;
        let rests = std::iter::successors(Some(if is_negative { value.wrapping_neg() } else { value }), |rest| {
            Some(rest / u64::from(base)).filter(|rest| *rest > 0)
        });
        let digits: Vec<_> = rests.filter_map(|rest| char::from_digit((rest % u64::from(base)) as u32, base)).collect();
        Ok(Some(
            is_negative.then_some('-').into_iter().chain(digits.into_iter().rev()).collect::<String>().to_uppercase(),
        ))
    })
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

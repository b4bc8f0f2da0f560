//! Strings into values of a scalar type.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringArray};
use arrow::datatypes::*;
use levee_error::{Error, Result, error};

use crate::interval::{Fields, parse_interval};
use crate::time::{instant, parse_moment, parse_time, rules};
use crate::{Arrow, value_type};

/// An error shows so many characters of a value.
const SHOWN: usize = 100;

pub(crate) fn parse(strings: &StringArray, to: &DataType) -> Result<ArrayRef> {
    match to {
        DataType::Int8 => each::<Int8Type>(strings, to, |text| text.parse().ok()),
        DataType::Int16 => each::<Int16Type>(strings, to, |text| text.parse().ok()),
        DataType::Int32 => each::<Int32Type>(strings, to, |text| text.parse().ok()),
        DataType::Int64 => each::<Int64Type>(strings, to, |text| text.parse().ok()),
        DataType::UInt32 => each::<UInt32Type>(strings, to, |text| text.parse().ok()),
        DataType::Float32 => floats::<Float32Type>(strings, to, f32::is_infinite),
        DataType::Float64 => floats::<Float64Type>(strings, to, f64::is_infinite),
        DataType::Decimal128(precision, scale) => {
            each::<Decimal128Type>(strings, to, |text| parse_decimal(text, *precision, *scale))
        }
        DataType::Date32 => {
            each::<Date32Type>(strings, to, |text| Some(Date32Type::from_naive_date(parse_moment(text)?.0.date())))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let zone = zone.as_deref().map(rules).transpose()?;
            each::<TimestampMicrosecondType>(strings, to, |text| match (parse_moment(text)?, zone) {
                ((local, named), Some(zone)) => instant(local, &named.unwrap_or(zone)),
                ((local, _), None) => Some(local.and_utc().timestamp_micros()),
            })
        }
        DataType::Time64(_) => each::<Time64MicrosecondType>(strings, to, parse_time),
        DataType::Interval(_) => {
            each::<IntervalMonthDayNanoType>(strings, to, |text| parse_interval(text, Fields::ANY))
        }
        DataType::Boolean => {
            let value = |text: &str| parse_boolean(text.trim()).ok_or_else(|| invalid(text, to));
            Ok(Arc::new(strings.iter().map(|text| text.map(value).transpose()).collect::<Result<BooleanArray>>()?))
        }
        _ => arrow::compute::cast(strings, to).or_internal(),
    }
}

fn each<T: ArrowPrimitiveType>(
    strings: &StringArray,
    to: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let value = |text: &str| parse(text.trim()).ok_or_else(|| invalid(text, to));
    let values = strings.iter().map(|text| text.map(value).transpose()).collect::<Result<PrimitiveArray<T>>>()?;
    Ok(Arc::new(values.with_data_type(to.clone())))
}

/// Digits that are too many for the type would read as infinity.
fn floats<T: ArrowPrimitiveType<Native: FromStr>>(
    strings: &StringArray,
    to: &DataType,
    is_infinite: fn(T::Native) -> bool,
) -> Result<ArrayRef> {
    let values = each::<T>(strings, to, |text| text.parse().ok())?;
    let infinite = values.as_primitive::<T>().values().iter().enumerate().filter(|(_, value)| is_infinite(**value));
    match infinite.map(|(row, _)| strings.value(row)).find(|text| text.contains(|c: char| c.is_ascii_digit())) {
        Some(text) => Err(error!(CastOverflow, "{text:.SHOWN$} is out of range for {}.", value_type(to)?)),
        None => Ok(values),
    }
}

fn invalid(text: &str, to: &DataType) -> Error {
    let shown: String = text.chars().take(SHOWN).collect();
    let name = value_type(to).map_or_else(|_| to.to_string(), |to| to.to_string());
    let refusal = error!(CastInvalidInput, "'{shown}' is not a value of type {name}.");
    match to {
        DataType::Date32 | DataType::Timestamp(..) => {
            refusal.with_hint("Write a date that exists with the year first, as in 2026-01-31 or 2026-01-31 17:45:00.")
        }
        _ if to.is_numeric() && text.contains(',') => {
            refusal.with_hint("Write a number with a decimal point and without thousands separators.")
        }
        _ => refusal,
    }
}

/// Any of Postgres's spellings, such as `t`, `yes` and `1`.
pub fn parse_boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let truth = among(["t", "true", "y", "yes", "on", "1"]);
    (truth || among(["f", "false", "n", "no", "off", "0"])).then_some(truth)
}

/// The unscaled value of a number such as `-1.005` or `2e3`, rounded half away from zero, if it fits.
pub fn parse_decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    if let Some(value) = short_decimal(text, precision, scale) {
        return Some(value);
    }
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, i64::from(exponent.parse::<i16>().ok()?)),
        None => (text, 0),
    };
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let Ok(kept) = usize::try_from(i64::try_from(whole.len()).ok()? + exponent + i64::from(scale)) else {
        return Some(0);
    };
    let mut padded = digits().map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let value =
        padded.by_ref().take(kept).try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit))?;
    let value = value.checked_add(i128::from(padded.next()? >= 5))?;
    (value < 10_i128.pow(precision.into())).then_some(if number.starts_with('-') { -value } else { value })
}

/// The same for the usual number, which has few digits and no exponent, and needs no rounding. Nothing for any other.
#[inline]
pub fn short_decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    const MAX_DIGITS: usize = 18;
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (mut value, mut point) = (0_u64, None);
    for (position, digit) in digits.iter().enumerate().take(MAX_DIGITS) {
        match digit {
            b'0'..=b'9' => value = value * 10 + u64::from(digit - b'0'),
            b'.' if point.is_none() => point = Some(position),
            _ => return None,
        }
    }
    let (whole, places) = point.map_or((digits.len(), 0), |point| (point, digits.len() - point - 1));
    let missing = usize::try_from(scale).ok()?.checked_sub(places)?;
    let fits = (1..=MAX_DIGITS).contains(&digits.len()) && whole > 0 && whole + places + missing <= precision.into();
    let unscaled = i128::from(value) * i128::from(10_u64.checked_pow(missing as u32).filter(|_| fits)?);
    Some(if text.starts_with('-') { -unscaled } else { unscaled })
}

/// A UUID in any of its spellings, as it is stored and printed.
pub fn uuid_text(text: &str) -> Result<String> {
    let parsed =
        uuid::Uuid::try_parse(text).map_err(|_| error!(CastInvalidInput, "'{text}' is not a value of type uuid."));
    Ok(parsed?.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn decimals_round_half_away_from_zero() {
        let cases = [("1.005", 101), ("-1.005", -101), (".994", 99), ("1e2", 10_000), ("5e-3", 1), ("1e-9", 0)];
        for (text, unscaled) in cases {
            assert_eq!(parse_decimal(text, 5, 2), Some(unscaled), "{text}");
        }
        for text in ["", ".", "-", "1e", "1.2.3", "999.995", "1,5", "NaN", "--1"] {
            assert_eq!(parse_decimal(text, 5, 2), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_printed_decimal_parses_back(value in -(10_i128.pow(38) - 1)..10_i128.pow(38), scale in 0_i8..=38) {
            prop_assert_eq!(parse_decimal(&Decimal128Type::format_decimal(value, 38, scale), 38, scale), Some(value));
        }
    }
}

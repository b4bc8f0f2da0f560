//! Intervals as Postgres has them: their parts, their length, and `age`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, Decimal128Type, IntervalMonthDayNano, IntervalUnit, TimestampMicrosecondType};
use chrono::{DateTime, Datelike, NaiveDateTime};
use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_error::{Result, refuse};
use levee_schema::fold;
use levee_values::{DAY_NANOS, cast, intervals};

use super::Recipe;
use super::time::wall_clock;
use super::{kernel, taking};

/// An interval in nanoseconds, with months of 30 days as in Postgres. Arrow would rank a day above any number of hours.
pub fn interval_length(interval: Expr) -> Expr {
    const LENGTH: DataType = DataType::Decimal128(38, 0);
    let body = |arguments: &[ArrayRef], _: &DataType| {
        let lengths = intervals(&arguments[0])?.unary::<_, Decimal128Type>(|span| {
            (i128::from(span.months) * 30 + i128::from(span.days)) * i128::from(DAY_NANOS)
                + i128::from(span.nanoseconds)
        });
        Ok(Arc::new(lengths.with_data_type(LENGTH)) as ArrayRef)
    };
    Recipe::IntervalLength.making(kernel("interval_length", |_| Ok(LENGTH), body)).call(vec![interval])
}

pub fn interval_part(part: Expr, interval: Expr) -> Expr {
    let body = |arguments: &[ArrayRef], _: &DataType| {
        let (parts, spans) = (cast(&arguments[0], &DataType::Utf8)?, intervals(&arguments[1])?);
        let pairs = parts.as_string::<i32>().iter().zip(&spans);
        let values = pairs.map(|(part, span)| part.zip(span).map(|(part, span)| part_of(part, span)).transpose());
        Ok(Arc::new(values.collect::<Result<Float64Array>>()?) as ArrayRef)
    };
    Recipe::IntervalPart.making(kernel("interval_part", |_| Ok(DataType::Float64), body)).call(vec![part, interval])
}

fn part_of(part: &str, IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> Result<f64> {
    const MINUTE: i64 = 60_000_000_000;
    let (years, months, within_minute) =
        (f64::from(months / 12), f64::from(months % 12), (nanoseconds % MINUTE) as f64);
    Ok(match fold(part).trim_end_matches('s') {
        "epoch" => (years * 365.25 + months * 30.0 + f64::from(days)) * 86_400.0 + nanoseconds as f64 / 1e9,
        "year" => years,
        "month" => months,
        "day" => days.into(),
        "hour" => (nanoseconds / MINUTE / 60) as f64,
        "minute" => (nanoseconds / MINUTE % 60) as f64,
        "second" => within_minute / 1e9,
        "millisecond" => within_minute / 1e6,
        "microsecond" => within_minute / 1e3,
        _ => refuse!(InvalidValue, "An interval has no part `{part}`."),
    })
}

pub(super) fn age() -> ScalarUDF {
    kernel("age", taking(2, DataType::Interval(IntervalUnit::MonthDayNano)), |arguments, _| {
        let (ends, starts) = (wall_clock(&arguments[0])?, wall_clock(&arguments[1])?);
        let moment = |micros: Option<i64>| Some(DateTime::from_timestamp_micros(micros?)?.naive_utc());
        let pairs = ends
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .zip(starts.as_primitive::<TimestampMicrosecondType>());
        Ok(Arc::new(
            pairs.map(|(end, start)| between(moment(start)?, moment(end)?)).collect::<IntervalMonthDayNanoArray>(),
        ))
    })
}

/// Field by field. A borrowed month has as many days as the earlier moment's.
fn between(start: NaiveDateTime, end: NaiveDateTime) -> Option<IntervalMonthDayNano> {
    if end < start {
        return between(end, start).map(IntervalMonthDayNano::wrapping_neg);
    }
    let time = (end.time() - start.time()).num_nanoseconds()?;
    let days = end.day().cast_signed() - start.day().cast_signed() - i32::from(time < 0);
    let months = (end.year() - start.year()) * 12 + end.month().cast_signed()
        - start.month().cast_signed()
        - i32::from(days < 0);
    let borrowed = if days < 0 { start.num_days_in_month().into() } else { 0 };
    Some(IntervalMonthDayNano::new(months, days + borrowed, time.rem_euclid(DAY_NANOS)))
}

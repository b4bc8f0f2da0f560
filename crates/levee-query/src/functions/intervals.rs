//! Intervals as Postgres has them, and arithmetic on dates and times.
//!
//! An interval is months, days and a time, kept apart since neither a month nor a day has one length.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array, IntervalMonthDayNanoArray, Time64MicrosecondArray};
use arrow::datatypes::{DataType as ArrowType, Date32Type, IntervalMonthDayNano, Time64MicrosecondType};
use chrono::{Datelike, Months, NaiveDateTime, TimeDelta};
use levee_error::{Error, Result, error, refuse};
use levee_values::{Clock, DAY_NANOS, Unit, fractional_interval, truncated_interval};

use super::call::{Arithmetic, Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("age", age),
    ("make_interval", make),
    ("interval_field", field),
    ("justify_days", |call| intervals(call, |row| justified(call.interval(0, row), true, false))),
    ("justify_hours", |call| intervals(call, |row| justified(call.interval(0, row), false, true))),
    ("justify_interval", |call| intervals(call, |row| justified(call.interval(0, row), true, true))),
    ("interval_trunc", truncate),
    ("round_seconds", round_seconds),
];

const DAY_MICROS: i64 = DAY_NANOS / 1000;

pub(super) fn out_of_range() -> Error {
    error!(ArithmeticOverflow, "The date, time or interval is out of range.")
}

/// Timestamps of the call's result type.
pub(super) fn timestamps(call: &Call<'_>, mut value: impl FnMut(usize) -> Result<Option<i64>>) -> Result<ArrayRef> {
    let micros = call.map::<Int64Array, _>(|row| value(row)?.ok_or_else(out_of_range).map(Some))?;
    let micros = micros
        .as_primitive::<arrow::datatypes::Int64Type>()
        .reinterpret_cast::<arrow::datatypes::TimestampMicrosecondType>();
    Ok(Arc::new(micros.with_data_type(call.result.clone())))
}

fn intervals(call: &Call<'_>, value: impl Fn(usize) -> Option<IntervalMonthDayNano>) -> Result<ArrayRef> {
    call.map::<IntervalMonthDayNanoArray, _>(|row| value(row).ok_or_else(out_of_range).map(Some))
}

/// Months and days move the wall clock, and the time then passes. So a day keeps the hour over a change of summer time.
pub(super) fn shifted(micros: i64, by: IntervalMonthDayNano, clock: &Clock) -> Option<i64> {
    let mut moved = micros;
    if by.months != 0 || by.days != 0 {
        let (local, months) = (clock.local(micros)?, Months::new(by.months.unsigned_abs()));
        let local = if by.months < 0 { local.checked_sub_months(months) } else { local.checked_add_months(months) }?;
        moved = clock.micros(local.checked_add_signed(TimeDelta::try_days(by.days.into())?)?)?;
    }
    moved.checked_add(by.nanoseconds / 1000)
}

/// The binder puts a number or an interval second, and gives two timestamps one type.
pub(super) fn arithmetic(call: &Call<'_>, operator: Arithmetic) -> Result<ArrayRef> {
    use ArrowType::{Date32, Float64, Interval, Time64, Timestamp};
    let subtracts = operator == Arithmetic::Subtract;
    let span = |row| if subtracts { call.interval(1, row).checked_neg() } else { Some(call.interval(1, row)) };
    let day = |side: usize, row| i64::from(call.arguments[side].as_primitive::<Date32Type>().value(row));
    let time = |side: usize, row| call.arguments[side].as_primitive::<Time64MicrosecondType>().value(row);
    match (call.arguments[0].data_type(), call.arguments[1].data_type()) {
        (Timestamp(..), Interval(_)) => {
            let clock = Clock::of(call.result)?;
            timestamps(call, |row| Ok(span(row).and_then(|span| shifted(call.micros(0, row), span, &clock))))
        }
        (Timestamp(..), _) => intervals(call, |row| elapsed(call.micros(0, row).checked_sub(call.micros(1, row))?)),
        (Date32, Date32) => call.map::<Int64Array, _>(|row| Ok(Some(day(0, row) - day(1, row)))),
        (Date32, _) => call.map::<Date32Array, _>(|row| {
            let days = if subtracts {
                day(0, row).checked_sub(call.long(1, row))
            } else {
                day(0, row).checked_add(call.long(1, row))
            };
            days.and_then(|days| i32::try_from(days).ok()).ok_or_else(out_of_range).map(Some)
        }),
        (Time64(_), Time64(_)) => {
            intervals(call, |row| Some(IntervalMonthDayNano::new(0, 0, (time(0, row) - time(1, row)) * 1000)))
        }
        (Time64(_), _) => call.map::<Time64MicrosecondArray, _>(|row| {
            Ok(span(row).map(|span| (time(0, row) + span.nanoseconds / 1000).rem_euclid(DAY_MICROS)))
        }),
        (_, Float64) => scale(call, operator),
        _ => intervals(call, |row| call.interval(0, row).checked_add(span(row)?)),
    }
}

/// With its whole days set apart.
fn elapsed(micros: i64) -> Option<IntervalMonthDayNano> {
    Some(IntervalMonthDayNano::new(0, (micros / DAY_MICROS).try_into().ok()?, micros % DAY_MICROS * 1000))
}

fn scale(call: &Call<'_>, operator: Arithmetic) -> Result<ArrayRef> {
    call.map::<IntervalMonthDayNanoArray, _>(|row| {
        let (span, factor) = (call.interval(0, row), call.double(1, row));
        if operator == Arithmetic::Divide && factor == 0.0 {
            refuse!(DivideByZero, "Division by zero.");
        }
        let scaled = |part: f64| if operator == Arithmetic::Divide { part / factor } else { part * factor };
        let [months, days, micros] =
            [span.months.into(), span.days.into(), (span.nanoseconds / 1000) as f64].map(scaled);
        // As in Postgres, what a fraction hands down to the next unit has six places.
        let six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let more_days = six_places(months.fract() * 30.0);
        let seconds = six_places((days.fract() + more_days.fract()) * 86_400.0);
        let days = days.trunc() + more_days.trunc() + (seconds / 86_400.0).trunc();
        fractional_interval(months.trunc(), days, micros + seconds % 86_400.0 * 1e6).ok_or_else(out_of_range).map(Some)
    })
}

/// `make_interval(years, months, weeks, days, hours, minutes, seconds)`, of which any last ones may be left out.
fn make(call: &Call<'_>) -> Result<ArrayRef> {
    intervals(call, |row| {
        let whole = |at: usize| if at < call.arguments.len() { call.long(at, row) as f64 } else { 0.0 };
        let seconds = if call.arguments.len() == 7 { call.double(6, row) } else { 0.0 };
        let micros = ((whole(4) * 60.0 + whole(5)) * 60.0 + seconds) * 1e6;
        fractional_interval(whole(0) * 12.0 + whole(1), whole(2) * 7.0 + whole(3), micros)
    })
}

/// The months (0), the days (1) or the microseconds (2) of an interval.
fn field(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<Int64Array, _>(|row| {
        let span = call.interval(0, row);
        Ok([span.months.into(), span.days.into(), span.nanoseconds / 1000].get(call.int(1, row) as usize).copied())
    })
}

/// With each 30 days as a month, each 24 hours as a day, or both. The parts that it evens out get one sign.
fn justified(span: IntervalMonthDayNano, by_months: bool, by_days: bool) -> Option<IntervalMonthDayNano> {
    let (mut months, mut days, mut nanos) =
        (i128::from(span.months), i128::from(span.days), i128::from(span.nanoseconds));
    if by_months {
        (months, days) = (0, days + months * 30);
    }
    if by_days {
        let whole = days * i128::from(DAY_NANOS) + nanos;
        (days, nanos) = (whole / i128::from(DAY_NANOS), whole % i128::from(DAY_NANOS));
    }
    if by_months {
        (months, days) = (days / 30, days % 30);
    }
    Some(IntervalMonthDayNano::new(months.try_into().ok()?, days.try_into().ok()?, nanos.try_into().ok()?))
}

fn truncate(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<IntervalMonthDayNanoArray, _>(|row| {
        let (name, mut span) = (call.text(0, row), call.interval(1, row));
        let Some(unit) = Unit::named(name).filter(|unit| *unit <= Unit::Microsecond && *unit != Unit::Week) else {
            refuse!(InvalidValue, "An interval cannot be truncated to `{name}`.")
        };
        span.nanoseconds -= unit.micros().map_or(0, |length| span.nanoseconds % (length * 1000));
        Ok(Some(truncated_interval(span, unit)))
    })
}

/// An interval, a time or a timestamp, with its seconds rounded to so many places.
fn round_seconds(call: &Call<'_>) -> Result<ArrayRef> {
    let rounded = |micros: i64, row| levee_values::round_micros(micros, call.int(1, row).unsigned_abs());
    match call.result {
        ArrowType::Interval(_) => intervals(call, |row| {
            let span = call.interval(0, row);
            let micros = rounded(span.nanoseconds.checked_abs()? / 1000, row) * span.nanoseconds.signum();
            Some(IntervalMonthDayNano { nanoseconds: micros.checked_mul(1000)?, ..span })
        }),
        ArrowType::Time64(_) => call.map::<Time64MicrosecondArray, _>(|row| {
            let micros = rounded(call.arguments[0].as_primitive::<Time64MicrosecondType>().value(row), row);
            Some(micros).filter(|micros| *micros < DAY_MICROS).ok_or_else(out_of_range).map(Some)
        }),
        _ => timestamps(call, |row| Ok(Some(rounded(call.micros(0, row), row)))),
    }
}

fn age(call: &Call<'_>) -> Result<ArrayRef> {
    let clock = Clock::of(call.arguments[0].data_type())?;
    intervals(call, |row| between(clock.local(call.micros(1, row))?, clock.local(call.micros(0, row))?))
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

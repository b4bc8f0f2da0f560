//! Dates, times and numbers as text, by a pattern or in Postgres's many spellings.

use arrow::array::{ArrayRef, Date32Array, StringArray, Time64MicrosecondArray};
use arrow::datatypes::{DataType as ArrowType, Date32Type};
use chrono::NaiveDateTime;
use levee_error::{Result, error, refuse};
use levee_values::{Arrow, parse_moment, round_text, value_type};
use levee_values::{Clock, DAY_NANOS, DatePattern, LooseMoment, NumberPattern, Place, Rounding, SparkNumberPattern};

use super::call::{Body, Cached, Call};
use super::intervals::{out_of_range, timestamps};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("date_format", |call| print(call, DatePattern::java)),
    ("to_char", to_char),
    ("to_timestamp", |call| parse(call, DatePattern::either, false)),
    ("java_timestamp", |call| parse(call, DatePattern::java, false)),
    ("postgres_timestamp", |call| parse(call, DatePattern::postgres, true)),
    ("postgres_moment", loose),
    ("postgres_number_text", |call| by_pattern(call, NumberPattern::read, NumberPattern::print)),
    ("postgres_number", |call| by_pattern(call, NumberPattern::read, NumberPattern::parse)),
    ("spark_number_text", |call| by_pattern(call, SparkNumberPattern::read, SparkNumberPattern::print)),
    ("spark_number", |call| by_pattern(call, SparkNumberPattern::read, SparkNumberPattern::parse)),
    ("format_number", grouped),
    ("bround", |call| round(call, Rounding::HalfEven)),
    ("ceil", |call| round(call, Rounding::Ceiling)),
    ("floor", |call| round(call, Rounding::Floor)),
];

fn print(call: &Call<'_>, compile: fn(&str) -> Result<DatePattern>) -> Result<ArrayRef> {
    let (of, mut patterns) = (call.arguments[0].data_type(), Cached::new());
    let (clock, place) = (Clock::of(of)?, matches!(of, ArrowType::Timestamp(_, Some(_))).then(|| Place::of(call.zone)));
    call.map::<StringArray, _>(|row| {
        let micros = call.micros(0, row);
        let (local, utc) = clock.local(micros).zip(Clock::default().local(micros)).ok_or_else(out_of_range)?;
        patterns.get(call.text(1, row), compile)?.print(local, place.map(|place| place.at(utc))).map(Some)
    })
}

/// An empty pattern gives NULL.
fn to_char(call: &Call<'_>) -> Result<ArrayRef> {
    let is_empty = arrow::compute::kernels::cmp::eq(&call.arguments[1], &StringArray::new_scalar("")).or_internal()?;
    arrow::compute::nullif(&print(call, DatePattern::postgres)?, &is_empty).or_internal()
}

/// The instant or the wall clock that a text shows. Only Postgres's own reading `is_lenient`.
fn parse(call: &Call<'_>, compile: fn(&str) -> Result<DatePattern>, is_lenient: bool) -> Result<ArrayRef> {
    let (clock, own, mut patterns) = (Clock::of(call.result)?, Place::of(call.zone), Cached::new());
    timestamps(call, |row| {
        let (local, named) = patterns.get(call.text(1, row), compile)?.parse(call.text(0, row), is_lenient)?;
        Ok(placed(call, local, named.or(is_lenient.then_some(own))).or_else(|| clock.micros(local)))
    })
}

/// The instant of a wall clock in a zone, if there is one and the call is for an instant.
fn placed(call: &Call<'_>, local: NaiveDateTime, place: Option<Place>) -> Option<i64> {
    place.filter(|_| matches!(call.result, ArrowType::Timestamp(_, Some(_))))?.micros(local)
}

fn loose(call: &Call<'_>) -> Result<ArrayRef> {
    let (to, own) = (value_type(call.result)?, Place::of(call.zone));
    let invalid = |row| error!(CastInvalidInput, "'{:.100}' is not a value of type {to}.", call.text(0, row));
    // The usual spelling, with at most microseconds, has a faster reader.
    let usual = |row| {
        let text = Some(call.text(0, row)).filter(|text| text.len() <= "2026-01-31 17:45:00.123456".len())?;
        parse_moment(text).filter(|(_, zone)| zone.is_none()).map(|(local, _)| local)
    };
    let read = |row| LooseMoment::read(call.text(0, row), true);
    match call.result {
        ArrowType::Date32 => call.map::<Date32Array, _>(|row| {
            let day = usual(row).map(|local| local.date()).or_else(|| read(row)?.date());
            day.map(|day| Some(Date32Type::from_naive_date(day))).ok_or_else(|| invalid(row))
        }),
        ArrowType::Time64(_) => call.map::<Time64MicrosecondArray, _>(|row| {
            let time = LooseMoment::read(call.text(0, row), false).and_then(|moment| moment.time());
            time.filter(|micros| *micros < DAY_NANOS / 1000).map(Some).ok_or_else(|| invalid(row))
        }),
        _ => timestamps(call, |row| {
            let loose = || read(row).and_then(|moment| Some((moment.local()?, moment.place)));
            let (local, named) = usual(row).map(|local| (local, None)).or_else(loose).ok_or_else(|| invalid(row))?;
            Ok(placed(call, local, named.or(Some(own))).or(Some(local.and_utc().timestamp_micros())))
        }),
    }
}

/// From one text to another, of which one is a number's plain digits.
fn by_pattern<P>(
    call: &Call<'_>,
    compile: fn(&str) -> Result<P>,
    apply: fn(&P, &str) -> Result<String>,
) -> Result<ArrayRef> {
    let mut patterns = Cached::new();
    call.map::<StringArray, _>(|row| apply(patterns.get(call.text(1, row), compile)?, call.text(0, row)).map(Some))
}

/// A number's text, rounded to the places that the second argument gives.
fn rounded(call: &Call<'_>, row: usize, rounding: Rounding) -> Result<String> {
    const MAX_PLACES: i16 = 1000;
    match i16::try_from(call.int(1, row)).ok().filter(|places| places.unsigned_abs() <= MAX_PLACES.unsigned_abs()) {
        Some(places) => round_text(call.text(0, row), places, rounding),
        None => refuse!(InvalidValue, "A number is rounded to at most {MAX_PLACES} places."),
    }
}

fn round(call: &Call<'_>, rounding: Rounding) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| rounded(call, row, rounding).map(Some))
}

/// With a comma between thousands.
fn grouped(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        let mut text = rounded(call, row, Rounding::HalfEven)?;
        if call.text(0, row).starts_with('-') && !text.starts_with('-') {
            text.insert(0, '-');
        }
        let digits = text
            .find(|sign: char| sign.is_ascii_digit())
            .map_or(0..0, |first| first..text.find('.').unwrap_or(text.len()));
        digits.skip(1).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
        Ok(Some(text).filter(|_| call.int(1, row) >= 0))
    })
}

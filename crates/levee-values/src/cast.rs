//! ANSI casts: a value that does not fit is an error, never NULL and never wrapped.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, make_array, new_null_array};
use arrow::compute;
use arrow::datatypes::DataType::*;
use arrow::datatypes::TimeUnit::Microsecond;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use levee_error::{Result, error};
use levee_schema::Shape;

use crate::parse::{parse, parse_decimal};
use crate::parts::part_count;
use crate::standard::{standard, whole_micros};
use crate::text::render_all;
use crate::time::{instant, rules, wall_clock};
use crate::variant::{
    each_variant, from_variants, is_variant, read_variants, store_variants, stored_variant_type, to_variants,
};
use crate::{Arrow, Style, render, reshape, value_type};

const MICROS: i64 = 1_000_000;

/// Casts to a type from [`arrow_type`](crate::arrow_type). Parts of nested types go by position. The pair must pass
/// `can_cast`.
pub fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match array.data_type() {
        from if from == to => Ok(array.clone()),
        Null => Ok(new_null_array(to, array.len())),
        from if is_variant(from) => from_variants(&each_variant(array)?, to, cast),
        _ if is_variant(to) => to_variants(array),
        _ if to.is_nested() => {
            let by_position = (0..part_count(to)).map(|index| Some((index, Shape::Cast))).collect();
            reshape(array, &Shape::Parts(by_position), to, cast)
        }
        _ => cast_scalar(&standard(array)?, to),
    }
}

/// Reads what a file holds as its column's present type. A stored timestamp is an instant or a wall clock as the
/// table says, whatever the file says.
pub fn read_as(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (Timestamp(_, zone), Timestamp(..)) => {
            relabel(&lossless(&whole_micros(array), &Timestamp(Microsecond, zone.clone()))?, to)
        }
        (from @ Struct(_), Struct(_)) if is_variant(to) && !is_variant(from) => read_variants(array),
        (from, Struct(_)) if is_variant(from) && *to == stored_variant_type() => store_variants(array),
        (Float32, Float64) | (Binary, Utf8) => lossless(array, to),
        _ => cast(array, to),
    }
}

fn cast_scalar(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Binary, Utf8) => lossless(array, to).map_err(|_| error!(CastInvalidInput, "The bytes are not UTF-8 text.")),
        (_, Utf8) => Ok(Arc::new(render_all(array, Style::Cast)?)),
        (Utf8, _) => parse(array.as_string(), to),
        (Timestamp(..), Time64(_)) => {
            let local = cast_scalar(array, &Timestamp(Microsecond, None))?;
            let micros = local.as_primitive::<TimestampMicrosecondType>();
            relabel(&micros.unary::<_, Int64Type>(|micros| micros.rem_euclid(86_400 * MICROS)), to)
        }
        (Interval(_), Time64(_)) => {
            let spans = array.as_primitive::<IntervalMonthDayNanoType>();
            relabel(&spans.unary::<_, Int64Type>(|span| (span.nanoseconds / 1000).rem_euclid(86_400 * MICROS)), to)
        }
        (Time64(_), Interval(_)) => {
            let span = |micros: i64| IntervalMonthDayNano::new(0, 0, micros * 1000);
            Ok(Arc::new(array.as_primitive::<Time64MicrosecondType>().unary::<_, IntervalMonthDayNanoType>(span)))
        }
        // Through the shortest text that means the float, so that 1.005e0 rounds as it is written.
        (Float32 | Float64, Decimal128(precision, scale)) => {
            let texts = render_all(array, Style::Cast)?;
            let values: Decimal128Array = texts.iter().map(|text| parse_decimal(text?, *precision, *scale)).collect();
            without_loss(array, Arc::new(values.with_data_type(to.clone())))
        }
        // Arrow divides two rounded floats, which can miss the nearest one.
        (Decimal128(16.., _), Float64) | (Decimal128(..), Float32) => parse(&render_all(array, Style::Cast)?, to),
        (Boolean, Decimal128(..)) => lossless(&lossless(array, &Int8)?, to),
        (Decimal128(..), Boolean) => lossless(&lossless(array, &Float64)?, to),
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => relabel(array, to),
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => without_loss(array, by_wall_clock(array, to)?),
        (Timestamp(..), _) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            let seconds: ArrayRef = match to.is_integer() {
                true => Arc::new(micros.unary::<_, Int64Type>(|micros| micros.div_euclid(MICROS))),
                false => Arc::new(micros.unary::<_, Decimal128Type>(i128::from).with_data_type(Decimal128(19, 6))),
            };
            cast_scalar(&seconds, to)
        }
        (_, Timestamp(..)) => {
            let seconds = cast_scalar(array, &Decimal128(18, 6))?;
            let micros = seconds.as_primitive::<Decimal128Type>();
            relabel(&micros.unary_opt::<_, Int64Type>(|micros| micros.try_into().ok()), to)
        }
        _ => lossless(array, to),
    }
}

/// Between dates and timestamps, keeping what a clock on the wall shows.
fn by_wall_clock(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let zone_of = |data_type: &DataType| match data_type {
        Timestamp(_, Some(zone)) => rules(zone).map(Some),
        _ => Ok(None),
    };
    let (from_zone, to_zone) = (zone_of(array.data_type())?, zone_of(to)?);
    let micros = match array.as_primitive_opt::<Date32Type>() {
        Some(days) => days.unary_opt(|days| i64::from(days).checked_mul(86_400 * MICROS)),
        None => array.as_primitive::<TimestampMicrosecondType>().clone(),
    };
    let local = |micros| wall_clock(micros, from_zone.as_ref()).map(|(local, _)| local);
    if *to == Date32 {
        return Ok(Arc::new(
            micros.unary_opt::<_, Date32Type>(|m| Some(Date32Type::from_naive_date(local(m)?.date()))),
        ));
    }
    let converted = micros.unary_opt::<_, Int64Type>(|micros| match &to_zone {
        Some(zone) => instant(local(micros)?, zone),
        None => Some(local(micros)?.and_utc().timestamp_micros()),
    });
    relabel(&converted, to)
}

/// The same bits under another type.
fn relabel(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    array.to_data().into_builder().data_type(to.clone()).build().map(make_array).or_internal()
}

/// Arrow's own cast, which turns what does not fit into NULL.
fn lossless(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    without_loss(array, compute::cast(array, to).map_err(|cause| error!(NoCast, "{cause}"))?)
}

fn without_loss(before: &ArrayRef, after: ArrayRef) -> Result<ArrayRef> {
    if after.logical_null_count() == before.logical_null_count() {
        return Ok(after);
    }
    let row = (0..before.len()).find(|&row| after.is_null(row) && before.is_valid(row)).unwrap_or(0);
    let value = match before.data_type() {
        Binary | Decimal256(..) | Timestamp(..) => "A value".to_owned(),
        _ => render(before, row, Style::Cast)?,
    };
    Err(error!(CastOverflow, "{value} is out of range for {}.", value_type(after.data_type())?))
}

//! Arrow has many representations for some types. Levee uses one for each.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, DurationMicrosecondType, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit::Microsecond,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use levee_error::{Result, error};

use crate::interval::DAY_NANOS;
use crate::{Zone, arrow_type, value_type};

/// The same values in Levee's representation. What has no type of Levee's becomes text.
pub(crate) fn standard(array: &ArrayRef) -> Result<ArrayRef> {
    let to = match array.data_type() {
        DataType::Timestamp(_, zone) => DataType::Timestamp(Microsecond, zone.clone()),
        DataType::Duration(_) => return durations(array),
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        nested if nested.is_nested() => return Ok(array.clone()),
        other => value_type(other).map_or(DataType::Utf8, |own| arrow_type(&own, &Zone::utc())),
    };
    converted(&whole_micros(array), &to)
}

/// Timestamps in nanoseconds, rounded down to microseconds. Arrow would round those before 1970 up.
pub(crate) fn whole_micros(array: &ArrayRef) -> ArrayRef {
    let Some(nanos) = array.as_primitive_opt::<TimestampNanosecondType>() else { return array.clone() };
    let micros = nanos.unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000));
    Arc::new(micros.with_timezone_opt(nanos.timezone()))
}

fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(|cause| {
        let name = value_type(to).map_or_else(|_| to.to_string(), |own| own.to_string());
        error!(CastOverflow, "A value is out of range for {name}.").with_detail(cause)
    })
}

/// A duration has its whole days set apart.
fn durations(array: &ArrayRef) -> Result<ArrayRef> {
    let (micros, day) = (converted(array, &DataType::Duration(Microsecond))?, DAY_NANOS / 1000);
    let span = |micros: i64| IntervalMonthDayNano::new(0, (micros / day) as i32, micros % day * 1000);
    Ok(Arc::new(micros.as_primitive::<DurationMicrosecondType>().unary::<_, IntervalMonthDayNanoType>(span)))
}

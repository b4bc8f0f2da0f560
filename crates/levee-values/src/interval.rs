//! Intervals, which only a query holds.

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, DurationMicrosecondType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use levee_error::{Result, error};

pub const DAY_NANOS: i64 = 86_400_000_000_000;

/// Any kind of interval as months, days and a time. The difference of two moments has its whole days set apart.
pub fn intervals(values: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    let as_type = |to| {
        cast_with_options(values, &to, &CastOptions { safe: false, ..Default::default() })
            .map_err(|cause| error!(CastInvalidInput, "{cause}"))
    };
    if !matches!(values.data_type(), DataType::Duration(_)) {
        return Ok(as_type(DataType::Interval(IntervalUnit::MonthDayNano))?.as_primitive().clone());
    }
    let (micros, day) = (as_type(DataType::Duration(TimeUnit::Microsecond))?, DAY_NANOS / 1000);
    Ok(micros
        .as_primitive::<DurationMicrosecondType>()
        .unary(|micros| IntervalMonthDayNano::new(0, (micros / day) as i32, micros % day * 1000)))
}

/// As Postgres prints them: `1 year 2 mons 3 days 04:05:06.7`.
pub(crate) fn interval_texts(values: &ArrayRef) -> Result<StringArray> {
    Ok(intervals(values)?.iter().map(|span| span.map(spelled)).collect())
}

fn spelled(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> String {
    let (mut words, mut after_negative) = (Vec::new(), false);
    for (count, unit) in
        [(months / 12, "year"), (months % 12, "mon"), (days, "day")].into_iter().filter(|(count, _)| *count != 0)
    {
        let (sign, plural) = (if after_negative && count > 0 { "+" } else { "" }, if count == 1 { "" } else { "s" });
        words.push(format!("{sign}{count} {unit}{plural}"));
        after_negative = count < 0;
    }
    if nanoseconds != 0 || words.is_empty() {
        let sign = if nanoseconds < 0 {
            "-"
        } else if after_negative {
            "+"
        } else {
            ""
        };
        let (seconds, fraction) =
            (nanoseconds.unsigned_abs() / 1_000_000_000, format!(".{:09}", nanoseconds.unsigned_abs() % 1_000_000_000));
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        words.push(format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    }
    words.join(" ")
}

//! Dates and times: their parts, and patterns to print and parse them by.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{DataType, Int32Type, TimeUnit, TimestampMicrosecondType};
use datafusion::logical_expr::ScalarUDF;
use levee_error::{Result, refuse};
use levee_schema::can_cast;
use levee_values::{Arrow, DatePattern, cast, column_type};

use super::databricks::taking;
use super::kernel::kernel;

const NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(super) fn functions() -> impl Iterator<Item = ScalarUDF> {
    let parts = [
        ("year", DatePart::Year),
        ("quarter", DatePart::Quarter),
        ("month", DatePart::Month),
        ("weekofyear", DatePart::WeekISO),
        ("day", DatePart::Day),
        ("dayofmonth", DatePart::Day),
        ("dayofyear", DatePart::DayOfYear),
        ("dayofweek", DatePart::DayOfWeekSunday0),
    ];
    let patterned = [
        printer("date_format", DatePattern::java),
        printer("to_char", DatePattern::postgres),
        parser("to_date", DataType::Date32),
        parser("to_timestamp", NTZ),
    ];
    parts.into_iter().map(part_of_date).chain(patterned).chain([super::interval::age()])
}

pub(super) fn wall_clock(values: &ArrayRef) -> Result<ArrayRef> {
    match column_type(values.data_type())? {
        from if can_cast(&from, &levee_schema::DataType::TimestampNtz) => cast(values, &NTZ),
        from => refuse!(TypeMismatch, "The function takes a date or timestamp, not {from}."),
    }
}

fn part_of_date((name, part): (&str, DatePart)) -> ScalarUDF {
    kernel(name, taking(1, DataType::Int32), move |arguments, _| {
        let parts = date_part(&wall_clock(&arguments[0])?, part).or_internal()?;
        let from_one = i32::from(part == DatePart::DayOfWeekSunday0);
        Ok(Arc::new(parts.as_primitive::<Int32Type>().unary::<_, Int32Type>(|part| part + from_one)))
    })
}

fn printer(name: &str, compile: fn(&str) -> Result<DatePattern>) -> ScalarUDF {
    kernel(name, taking(2, DataType::Utf8), move |arguments, _| {
        let (moments, patterns) = (wall_clock(&arguments[0])?, cast(&arguments[1], &DataType::Utf8)?);
        let moments = moments.as_primitive::<TimestampMicrosecondType>();
        let print = |(row, pattern): (usize, Option<&str>)| {
            let moment = moments.is_valid(row).then(|| moments.value_as_datetime(row)).flatten();
            let Some((moment, pattern)) = moment.zip(pattern) else { return Ok(None) };
            compile(pattern)?.print(moment).map(Some)
        };
        Ok(Arc::new(patterns.as_string::<i32>().iter().enumerate().map(print).collect::<Result<StringArray>>()?))
    })
}

fn parser(name: &str, result: DataType) -> ScalarUDF {
    kernel(name, taking(2, result), |arguments, to| {
        let (texts, patterns) = (cast(&arguments[0], &DataType::Utf8)?, cast(&arguments[1], &DataType::Utf8)?);
        let pairs = texts.as_string::<i32>().iter().zip(patterns.as_string::<i32>());
        let moments = pairs.map(|(text, pattern)| {
            text.zip(pattern).map(|(text, pattern)| DatePattern::either(pattern)?.parse(text)).transpose()
        });
        cast(&(Arc::new(moments.collect::<Result<TimestampMicrosecondArray>>()?) as ArrayRef), to)
    })
}

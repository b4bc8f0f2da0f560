//! Dates and times: their parts, patterns to print and parse them by, and the length of an interval.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{
    DataType, Decimal128Type, Int32Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit, TimestampMicrosecondType,
};
use chrono::format::{Parsed, StrftimeItems};
use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_rows::{Arrow, cast, column_type};
use levee_schema::{Result, can_cast, error, refuse};

use super::databricks::taking;
use super::kernel::kernel;

const NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Each pattern's fields with strftime's letter for them, the longer of two that start alike first.
const JAVA: &str = "yyyy=Y yy=y y=Y MMMM=B MMM=b MM=m M=-m dd=d d=-d D=-j EEEE=A EEE=a E=a HH=H H=-H hh=I h=-I \
                    mm=M m=-M ss=S s=-S SSSSSS=6f SSS=3f a=p";
const POSTGRES: &str = "YYYY=Y yyyy=Y YY=y yy=y FMMonth=B Mon=b MM=m mm=m DDD=j DD=d dd=d FMDay=A Dy=a HH24=H hh24=H \
                        HH12=I hh12=I HH=I hh=I MI=M mi=M SS=S ss=S MS=3f US=6f AM=p PM=p IW=V IYYY=G";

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
        printer("date_format", JAVA),
        printer("to_char", POSTGRES),
        parser("to_date", DataType::Date32),
        parser("to_timestamp", NTZ),
    ];
    parts.into_iter().map(part_of_date).chain(patterned)
}

fn wall_clock(values: &ArrayRef) -> Result<ArrayRef> {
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

fn printer(name: &str, fields: &'static str) -> ScalarUDF {
    kernel(name, taking(2, DataType::Utf8), move |arguments, _| {
        let (moments, patterns) = (wall_clock(&arguments[0])?, cast(&arguments[1], &DataType::Utf8)?);
        let moments = moments.as_primitive::<TimestampMicrosecondType>();
        let print = |(row, pattern): (usize, Option<&str>)| {
            let moment = moments.is_valid(row).then(|| moments.value_as_datetime(row)).flatten();
            let Some((moment, pattern)) = moment.zip(pattern) else { return Ok(None) };
            let mut text = String::new();
            write!(text, "{}", moment.format(&strftime(pattern, fields)?))
                .map_err(|cause| error!(InvalidValue, "{cause}"))?;
            Ok(Some(text))
        };
        Ok(Arc::new(patterns.as_string::<i32>().iter().enumerate().map(print).collect::<Result<StringArray>>()?))
    })
}

fn parser(name: &str, result: DataType) -> ScalarUDF {
    kernel(name, taking(2, result), |arguments, to| {
        let (texts, patterns) = (cast(&arguments[0], &DataType::Utf8)?, cast(&arguments[1], &DataType::Utf8)?);
        let pairs = texts.as_string::<i32>().iter().zip(patterns.as_string::<i32>());
        let moments =
            pairs.map(|(text, pattern)| text.zip(pattern).map(|(text, pattern)| parse(text, pattern)).transpose());
        cast(&(Arc::new(moments.collect::<Result<TimestampMicrosecondArray>>()?) as ArrayRef), to)
    })
}

/// Both systems have `to_date` and `to_timestamp`. Only Java's patterns put a small `yy` beside a capital `M`.
fn parse(text: &str, pattern: &str) -> Result<i64> {
    let format = strftime(
        pattern,
        if pattern.contains("yy") && pattern.contains("M") && !pattern.contains("MI") { JAVA } else { POSTGRES },
    )?;
    let mut parsed = Parsed::new();
    let moment = chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(&format)).and_then(|()| {
        // What the pattern leaves out is the first of its kind. Setting a field that it gave fails, and changes nothing.
        let _ = (parsed.set_minute(0), parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0)));
        let _ = parsed.ordinal().is_none().then(|| (parsed.set_month(1), parsed.set_day(1)));
        parsed.to_naive_datetime_with_offset(0)
    });
    let moment =
        moment.map_err(|cause| error!(CastInvalidInput, "'{text}' does not fit the pattern '{pattern}': {cause}."))?;
    Ok(moment.and_utc().timestamp_micros())
}

fn strftime(pattern: &str, fields: &str) -> Result<String> {
    let (mut format, mut rest, quote) = (String::new(), pattern, if fields == JAVA { '\'' } else { '"' });
    while let Some(next) = rest.chars().next() {
        let known = fields
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .find(|(field, _)| rest.starts_with(field));
        let literal;
        (literal, rest) = match known {
            // `Month` is not `Mon` and then `th`.
            Some((field, letter)) if !rest.starts_with("Month") => {
                format.extend(["%", letter]);
                ("", &rest[field.len()..])
            }
            _ if next == quote => rest[1..].split_once(quote).unwrap_or((&rest[1..], "")),
            _ if next.is_ascii_alphabetic() => {
                refuse!(Unsupported, "Levee knows no date pattern that starts like `{rest}`.")
            }
            _ => rest.split_at(next.len_utf8()),
        };
        format.push_str(&literal.replace('%', "%%"));
    }
    Ok(format)
}

/// An interval in nanoseconds, with months of 30 days as in Postgres. Arrow would rank a day above any number of hours.
pub fn interval_length(interval: Expr) -> Expr {
    const LENGTH: DataType = DataType::Decimal128(38, 0);
    let body = |arguments: &[ArrayRef], _: &DataType| {
        let intervals = arrow::compute::cast_with_options(
            &arguments[0],
            &DataType::Interval(IntervalUnit::MonthDayNano),
            &arrow::compute::CastOptions { safe: false, ..Default::default() },
        );
        let intervals = intervals.map_err(|cause| error!(CastInvalidInput, "{cause}"))?;
        let lengths = intervals.as_primitive::<IntervalMonthDayNanoType>().unary::<_, Decimal128Type>(|interval| {
            (i128::from(interval.months) * 30 + i128::from(interval.days)) * 86_400_000_000_000
                + i128::from(interval.nanoseconds)
        });
        Ok(Arc::new(lengths.with_data_type(LENGTH)) as ArrayRef)
    };
    kernel("interval_length", |_| Ok(LENGTH), body).call(vec![interval])
}

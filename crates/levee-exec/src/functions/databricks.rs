//! The common Databricks functions. Where Postgres has one of the same name, Postgres's meaning stands.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringArray, StringBuilder};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{DataType, Int32Type, TimeUnit, TimestampMicrosecondType};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::ScalarUDF;
use levee_rows::{Arrow, Style, cast, column_type, render};
use levee_schema::{Result, error, refuse};
use regex::Regex;

use super::kernel::kernel;
use super::nested::{element_at, map};

const ALIASES: [(&str, &str); 9] = [
    ("rand", "random"),
    ("lcase", "lower"),
    ("ucase", "upper"),
    ("len", "character_length"),
    ("ceiling", "ceil"),
    ("sign", "signum"),
    ("unix_timestamp", "to_unixtime"),
    ("sort_array", "array_sort"),
    ("rlike", "regexp_like"),
];

const NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(crate) fn register(state: &mut SessionState) -> datafusion::common::Result<()> {
    for function in datafusion_spark::all_default_scalar_functions() {
        if function.aliases().iter().map(String::as_str).chain([function.name()]).all(|name| state.udf(name).is_err()) {
            state.register_udf(function)?;
        }
    }
    for function in datafusion_spark::all_default_aggregate_functions() {
        if state.udaf(function.name()).is_err() {
            state.register_udaf(function)?;
        }
    }
    for (alias, name) in ALIASES {
        state.register_udf(Arc::new((*state.udf(name)?).clone().with_aliases([alias])))?;
    }
    let date_parts = [
        ("year", DatePart::Year),
        ("quarter", DatePart::Quarter),
        ("month", DatePart::Month),
        ("weekofyear", DatePart::WeekISO),
        ("day", DatePart::Day),
        ("dayofmonth", DatePart::Day),
        ("dayofyear", DatePart::DayOfYear),
        ("dayofweek", DatePart::DayOfWeekSunday0),
    ];
    let own = [map(), element_at(), type_of(), to_json(), split(), date_format()];
    own.into_iter()
        .chain(date_parts.map(part_of_date))
        .try_for_each(|function| state.register_udf(function.into()).map(drop))
}

/// The typing of a function that takes so many arguments, and casts them as it needs.
fn taking(count: usize, result: DataType) -> impl Fn(&[DataType]) -> Result<DataType> {
    move |arguments| match arguments.len() {
        given if given == count => Ok(result.clone()),
        given => refuse!(TypeMismatch, "The function takes {count} arguments, and gets {given}."),
    }
}

fn wall_clock(values: &ArrayRef) -> Result<ArrayRef> {
    match column_type(values.data_type())? {
        from if levee_schema::can_cast(&from, &levee_schema::DataType::TimestampNtz) => cast(values, &NTZ),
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

fn type_of() -> ScalarUDF {
    kernel("typeof", taking(1, DataType::Utf8), |arguments, _| {
        let name = column_type(arguments[0].data_type())?.to_string();
        Ok(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(name, arguments[0].len()))))
    })
}

fn to_json() -> ScalarUDF {
    kernel("to_json", taking(1, DataType::Utf8), |arguments, _| {
        let json = |row| arguments[0].is_valid(row).then(|| render(&arguments[0], row, Style::Json)).transpose();
        Ok(Arc::new((0..arguments[0].len()).map(json).collect::<Result<StringArray>>()?))
    })
}

fn split() -> ScalarUDF {
    kernel("split", taking(2, DataType::new_list(DataType::Utf8, true)), |arguments, _| {
        let (texts, patterns) = (cast(&arguments[0], &DataType::Utf8)?, cast(&arguments[1], &DataType::Utf8)?);
        let (mut lists, mut last) = (ListBuilder::new(StringBuilder::new()), None::<Regex>);
        for (text, pattern) in texts.as_string::<i32>().iter().zip(patterns.as_string::<i32>()) {
            let Some((text, pattern)) = text.zip(pattern) else {
                lists.append_null();
                continue;
            };
            let compiled = last.take().filter(|last| last.as_str() == pattern).map_or_else(|| Regex::new(pattern), Ok);
            let separator = last.insert(compiled.map_err(|cause| error!(InvalidValue, "{cause}"))?);
            lists.append_value(separator.split(text).filter(|part| !pattern.is_empty() || !part.is_empty()).map(Some));
        }
        Ok(Arc::new(lists.finish()))
    })
}

fn date_format() -> ScalarUDF {
    kernel("date_format", taking(2, DataType::Utf8), |arguments, _| {
        let (moments, patterns) = (wall_clock(&arguments[0])?, cast(&arguments[1], &DataType::Utf8)?);
        let moments = moments.as_primitive::<TimestampMicrosecondType>();
        let format = |(row, pattern): (usize, Option<&str>)| {
            let moment = moments.is_valid(row).then(|| moments.value_as_datetime(row)).flatten();
            let Some((moment, pattern)) = moment.zip(pattern) else { return Ok(None) };
            let mut text = String::new();
            write!(text, "{}", moment.format(&strftime(pattern)?)).map_err(|cause| error!(InvalidValue, "{cause}"))?;
            Ok(Some(text))
        };
        Ok(Arc::new(patterns.as_string::<i32>().iter().enumerate().map(format).collect::<Result<StringArray>>()?))
    })
}

/// Java's pattern letters as strftime's.
fn strftime(pattern: &str) -> Result<String> {
    let (mut format, mut quoted) = (String::new(), false);
    for run in pattern.chars().collect::<Vec<_>>().chunk_by(|a, b| a == b).map(String::from_iter) {
        if run.starts_with('\'') {
            quoted ^= run.len() % 2 == 1;
            format.push_str(&"'".repeat(run.len() / 2));
            continue;
        }
        format.push_str(&match run.as_str() {
            literal if quoted || !literal.starts_with(|c: char| c.is_ascii_alphabetic()) => literal.replace('%', "%%"),
            letters => format!("%{}", specifier(letters)?),
        });
    }
    Ok(format)
}

fn specifier(letters: &str) -> Result<&'static str> {
    let known = "yyyy=Y y=Y yy=y MMMM=B MMM=b MM=m M=-m dd=d d=-d D=-j EEEE=A EEE=a E=a HH=H H=-H hh=I h=-I \
                 mm=M m=-M ss=S s=-S SSS=3f SSSSSS=6f a=p";
    let found = known.split_whitespace().find_map(|pair| pair.strip_prefix(letters)?.strip_prefix('='));
    found.ok_or_else(|| error!(Unsupported, "date_format has no pattern `{letters}`."))
}

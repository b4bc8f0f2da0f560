//! The common Databricks functions. Where Postgres has one of the same name, Postgres's meaning stands.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::ScalarUDF;
use levee_error::{Result, error, refuse};
use levee_values::{Style, cast, column_type, render};
use regex::Regex;

use super::kernel::kernel;
use super::nested::{element_function, map};

const ALIASES: [(&str, &str); 13] = [
    ("array_size", "array_length"),
    ("iff", "if"),
    ("gen_random_uuid", "uuid"),
    ("sequence", "generate_series"),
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
    let own = [map(), element_function(), type_of(), to_json(), split()];
    own.into_iter()
        .chain(super::time::functions())
        .chain(super::arrays::functions())
        .chain(super::text::functions())
        .try_for_each(|function| state.register_udf(function.into()).map(drop))
}

/// The typing of a function that takes so many arguments, and casts them as it needs.
pub fn taking(count: usize, result: DataType) -> impl Fn(&[DataType]) -> Result<DataType> {
    move |arguments| match arguments.len() {
        given if given == count => Ok(result.clone()),
        given => refuse!(TypeMismatch, "The function takes {count} arguments, and gets {given}."),
    }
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

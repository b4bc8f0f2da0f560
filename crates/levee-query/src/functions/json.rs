//! The functions of `json` and `jsonb`, which are held as text.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use levee_error::{Result, error};
use levee_values::{Style, jsonb_key, jsonb_text, parse_json, render, value_type};
use serde_json::Value;
use serde_json::value::RawValue;

use super::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("to_json", to_json),
    ("from_json", from_json),
    ("json_object_of", object),
    ("json_part", part),
    ("json_text", unquoted),
];

pub(super) fn validate(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| parse_json(call.text(0, row)).map(|_| Some(call.text(0, row))))
}

pub(super) fn normalize(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| jsonb_text(call.text(0, row)).map(Some))
}

pub(super) fn key(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| jsonb_key(call.text(0, row)).map(Some))
}

/// An object's member by its name, an array's element by its position, or what a path of both leads to.
fn part(call: &Call<'_>) -> Result<ArrayRef> {
    let steps = &call.arguments[1];
    call.map::<StringArray, _>(|row| {
        let whole = call.text(0, row);
        Ok(match steps.data_type() {
            DataType::Utf8 => member(whole, call.text(1, row)),
            DataType::Int64 => element(whole, steps.as_primitive::<Int64Type>().value(row)),
            _ => {
                let path = steps.as_list::<i32>().value(row);
                let step =
                    |value, name: Option<&str>| member(value, name?).or_else(|| element(value, name?.parse().ok()?));
                path.as_string::<i32>().iter().try_fold(whole, step)
            }
        })
    })
}

fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    Some(serde_json::from_str::<HashMap<String, &RawValue>>(object).ok()?.get(name)?.get())
}

/// A negative position counts from the end.
fn element(array: &str, position: i64) -> Option<&str> {
    let items: Vec<&RawValue> = serde_json::from_str(array).ok()?;
    let position = if position < 0 { position + i64::try_from(items.len()).ok()? } else { position };
    Some(items.get(usize::try_from(position).ok()?)?.get())
}

/// A string without its quotes, NULL for `null`, and any other value as it is written.
fn unquoted(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        let text = call.text(0, row);
        Ok(serde_json::from_str::<Option<String>>(text).unwrap_or_else(|_| Some(text.to_owned())))
    })
}

fn to_json(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| render(&call.arguments[0], row, Style::Json).map(Some))
}

fn from_json(call: &Call<'_>) -> Result<ArrayRef> {
    levee_import::parse_json(call.arguments[0].as_string(), &value_type(call.result)?, call.zone)
}

/// An object of names, each followed by a value that is JSON already.
fn object(call: &Call<'_>) -> Result<ArrayRef> {
    let member = |pair: &[ArrayRef], row| {
        let [name, value] = [0, 1].map(|at| pair[at].is_valid(row).then(|| pair[at].as_string::<i32>().value(row)));
        let name = name.ok_or_else(|| error!(NullMapKey, "A key cannot be NULL."))?;
        Ok(format!("{}:{}", Value::from(name), value.unwrap_or("null")))
    };
    let object = |row| {
        let members = call.arguments.chunks(2).map(|pair| member(pair, row)).collect::<Result<Vec<_>>>()?;
        Ok(Some(format!("{{{}}}", members.join(","))))
    };
    Ok(Arc::new((0..call.rows).map(object).collect::<Result<StringArray>>()?))
}

//! Between JSON and values of other types, and laying JSON out on several lines.

use arrow::array::{ArrayRef, AsArray, StringArray};
use levee_error::{Result, error, refuse};
use levee_import::ValueFormat;
use levee_values::{DatePattern, Style, render_all, value_type};
use serde_json::Value;

use super::node::Node;
use crate::functions::call::{Body, Call};

pub(super) const FUNCTIONS: &[(&str, Body)] = &[
    ("to_json", |call| Ok(std::sync::Arc::new(render_all(&call.arguments[0], Style::Json)?))),
    ("from_json", from_json),
    ("json_object_of", object),
    ("json_lines", |call| {
        call.map::<StringArray, _>(|row| {
            Ok(Some(laid_out(call.text(0, row), |parts| parts.join(",\n "), str::to_owned, ":")))
        })
    }),
    ("jsonb_pretty", |call| call.map::<StringArray, _>(|row| Ok(Some(pretty(call.text(0, row), 0))))),
];

/// The second and third arguments are constants: the patterns of dates and of timestamps, or NULL.
fn from_json(call: &Call<'_>) -> Result<ArrayRef> {
    let pattern = |at| (call.rows > 0).then(|| call.nullable_text(at, 0)).flatten().map(DatePattern::java).transpose();
    let spelling = ValueFormat::with_patterns([pattern(1)?, pattern(2)?], call.zone.clone());
    levee_import::parse_json(call.arguments[0].as_string(), &value_type(call.result)?, &spelling)
}

/// An object of an array of names, and one of values that are JSON already.
fn object(call: &Call<'_>) -> Result<ArrayRef> {
    call.map::<StringArray, _>(|row| {
        let (names, values) = (call.texts(0, row), call.texts(1, row));
        if names.len() != values.len() {
            refuse!(InvalidValue, "There are {} keys and {} values.", names.len(), values.len());
        }
        let member = |(name, value): (Option<&str>, Option<&str>)| {
            let name = name.ok_or_else(|| error!(NullMapKey, "A key cannot be NULL."))?;
            Ok(format!("{} : {}", Value::from(name), value.unwrap_or("null")))
        };
        Ok(Some(format!("{{{}}}", names.into_iter().zip(values).map(member).collect::<Result<Vec<_>>>()?.join(", "))))
    })
}

/// A value with each of its own parts `spelled`, and those `joined`.
fn laid_out(
    text: &str,
    joined: impl Fn(Vec<String>) -> String,
    spelled: impl Fn(&str) -> String,
    colon: &str,
) -> String {
    match Node::of(text) {
        Node::Object(members) => {
            let parts =
                members.iter().map(|(name, value)| format!("{}{colon}{}", Value::from(&**name), spelled(value)));
            format!("{{{}}}", joined(parts.collect()))
        }
        Node::Array(items) => format!("[{}]", joined(items.iter().map(|item| spelled(item)).collect())),
        Node::Scalar(scalar) => scalar.to_owned(),
    }
}

fn pretty(text: &str, depth: usize) -> String {
    let start = format!("\n{}", "    ".repeat(depth));
    let lines = |parts: Vec<String>| {
        parts.iter().map(|part| format!("{start}    {part}")).collect::<Vec<_>>().join(",") + &start
    };
    laid_out(text, lines, |part| pretty(part, depth + 1), ": ")
}
